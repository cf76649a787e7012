"""A detector in plain values and words, and how well its maps match masks."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from eigenlens._core.parallel import map_chunks, spans
from eigenlens._core.text import count
from eigenlens.evaluation.description import image_facts, image_words
from eigenlens.images.resize import resize
from eigenlens.images.source import as_source

_LAYOUT_WORDS = {
    "aligned": "each place is compared with that place in good images",
    "free": "each place is also compared with places that look alike anywhere",
}
_N_BINS = 2**14
_BINS_A_UNIT = 1000  # of asinh(map), so bins are fine near 0 and reach past 100,000
_LOWEST = -3.0


def detector_facts(detector: Any) -> dict[str, Any]:
    """What ``--json`` says of a detector."""
    return {
        "kind": "anomaly",
        "n_training_images": detector.n_images_,
        "layout": detector.layout_,
        "image_size": list(detector.image_size_),
        "threshold": detector.threshold_,
        "stated_false_alarm_rate": float(detector.false_alarm_rate),
        **image_facts(detector),
        "holds_training_features": False,
    }


def detector_summary(detector: Any) -> list[tuple[str, str]]:
    """Headings and sentences, for the terminal and the report."""
    size, rate = "{}x{} px".format(*detector.image_size_), 100 * detector.false_alarm_rate
    return [
        ("Trained on", f"{count(detector.n_images_, 'good image')}, to find anomalies"),
        ("Images", image_words(detector)),
        ("Features", f"{detector.extractor_.describe()}, at {size}"),
        ("Layout", f"{detector.layout_}: {_LAYOUT_WORDS[detector.layout_]}"),
        ("Privacy", "holds no features of single training images"),
        ("Threshold", f"{detector.threshold_:.2f}, for {rate:g}% false alarms on held-out images"),
    ]


def pixel_auroc(
    cell_maps: np.ndarray, shapes: np.ndarray, masks: Sequence[Any], n_jobs: int | None
) -> float | None:
    """The chance that a pixel of a defect is stranger than another, over all images together.

    Each mask is a path or an array, or None for an image of ``shapes`` that has no defect. Pixels
    are counted in narrow bins, so memory does not grow with their number.
    """

    def count_pixels(rows: range) -> np.ndarray:
        counts = np.zeros(2 * _N_BINS, np.int64)
        for row in rows:
            mask = np.zeros(shapes[row], bool) if masks[row] is None else _read_mask(masks[row])
            values = np.arcsinh(resize(cell_maps[row], mask.shape))
            bins = np.clip((values - _LOWEST) * _BINS_A_UNIT, 0, _N_BINS - 1).astype(np.intp)
            bins[mask] += _N_BINS
            counts += np.bincount(bins.ravel(), minlength=len(counts))
        return counts

    parts = map_chunks(count_pixels, spans(len(masks), 8), n_jobs=n_jobs)
    sound, damaged = sum(parts, np.zeros(2 * _N_BINS)).reshape(2, -1)
    if not sound.any() or not damaged.any():
        return None
    return float(damaged @ (sound.cumsum() - sound / 2) / (damaged.sum() * sound.sum()))


def _read_mask(mask: Any) -> np.ndarray:
    """White on black, with soft edges or not; or small numbers on 0."""
    values = as_source([mask]).read(0).max(axis=2)
    return values > (values.max() / 2 if values.max() > 127 else 0)
