"""A classifier's evidence, as heat maps."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from eigenlens._core.errors import InputError
from eigenlens.images.source import ImageSource
from eigenlens.models.evidence import Evidence
from eigenlens.report.heatmaps import Heatmap, HeatmapFolder
from eigenlens.storage.atomic import StrPath


class EvidenceFolder:
    """Writes a PNG for each image, under the evidence for a class."""

    def __init__(self, folder: StrPath, model: Any) -> None:
        self._evidence = Evidence(model)
        self._folder = HeatmapFolder(folder, model.preprocessor_, model.n_jobs)

    def write(self, entries: Sequence[tuple[str, Any, int]]) -> list[str]:
        """Each entry has an image's name, a batch of that image alone, and a class's position."""
        found = self._evidence.each(
            [entry[1] for entry in entries], [entry[2] for entry in entries]
        )
        pairs = zip(entries, found, strict=True)
        return self._folder.write([(*entry[:2], _heatmap(gains)) for entry, (gains, _) in pairs])


def evidence_by_position(
    model: Any, source: ImageSource, positions: np.ndarray, labels: np.ndarray
) -> dict[int, Heatmap]:
    """Empty if the model's evidence cannot be mapped, or if a file has gone since it was scored."""
    try:
        found = Evidence(model).each(source.take(positions).chunks(1), labels.tolist())
    except InputError:
        return {}
    return {int(at): _heatmap(gains) for at, (gains, _) in zip(positions, found, strict=True)}


def _heatmap(gains: np.ndarray) -> Heatmap:
    """Red is each image's own strongest evidence."""
    return Heatmap(gains, 0, max(float(gains.max()), 1e-9))
