"""The anomaly detector beside PaDiM and PatchCore, on the sets in MVTec's layout under defects/.

    python -m benchmarks.anomalies accuracy | robustness | speed | figure | page

Each step stores its cells, and ``page`` writes them into docs/results/anomalies.md.
"""

import argparse
import os
import statistics
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

import eigenlens
from benchmarks.harness import (
    DOCS,
    Store,
    data_path,
    eigenlens_command,
    markdown_table,
    run_process,
    stopwatch,
    update_page,
)
from eigenlens.datasets.defects import masks_of
from eigenlens.datasets.washers import DEFECTS, write_demo_washers
from eigenlens.evaluation.anomalies import pixel_auroc
from eigenlens.evaluation.roc import auroc

SETS = ("mvtec_bottle", "wood", "kolektor_sdd", "magnetic_tile")
METHODS = ("eigenlens", "PaDiM", "PatchCore")
TIMED_SET, N_TIMED = "mvtec_bottle", 200
RUNTIMES = ("float", "int8")
CHANGES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "none": lambda x: x,
    "exposure x0.7": lambda x: np.uint8(x * 0.7),
    "exposure x1.25": lambda x: np.uint8(np.minimum(x * 1.25, 255)),
    "shifted by 1%": lambda x: _shifted(x, min(x.shape[:2]) // 100),
    "shifted by 2%": lambda x: _shifted(x, min(x.shape[:2]) // 50),
}
CONTAMINATED = "5% defective in training"


def find(name: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The good training images, the test images, and their labels."""
    folder = data_path("defects", name)
    return eigenlens.find_images(folder)[0], *eigenlens.find_images(folder, split="test")


def second_half(labels: np.ndarray) -> np.ndarray:
    """Every second test image: those by which none of the detector's constants was chosen."""
    return np.concatenate([np.flatnonzero(labels == label)[1::2] for label in np.unique(labels)])


def accuracy(name: str, method: str) -> dict[str, Any]:
    """Image and pixel AUROC, on all test images and on the second half."""
    good, paths, labels = find(name)
    facts = {}
    if method == "eigenlens":
        detector = eigenlens.AnomalyDetector().fit(good)
        maps = np.concatenate([part.cell_maps for part in detector.assess(paths)])
        scores = maps.max(axis=(1, 2))
        is_flagged = scores > detector.threshold_
        thirds = np.array_split(np.arange(len(good)), 3)
        facts = {
            "choice": "{}, {}x{}".format(detector.layout_, *detector.image_size_),
            "false_alarms": [is_flagged[labels == "good"].sum(), (labels == "good").sum()],
            "in_training": [sum(map(partial(_false_alarms, good), thirds)), len(good)],
            "caught": [is_flagged[labels != "good"].sum(), (labels != "good").sum()],
        }
    else:
        from benchmarks.rivals import patches

        rival = getattr(patches, method)(patches.Network(1)).fit(good)
        scores, maps = map(np.array, zip(*map(rival.score, paths), strict=True))
    shapes, masks = np.array([_read(path).shape[:2] for path in paths]), np.array(masks_of(paths))
    for part, rows in ("all", np.arange(len(paths))), ("half", second_half(labels)):
        pixels = pixel_auroc(maps[rows], shapes[rows], masks[rows], -1)
        facts[part] = [auroc(labels[rows] != "good", scores[rows]), pixels]
    return facts


def robustness(name: str) -> dict[str, list[float]]:
    """AUROC, false alarms and recall on changed test images, and with defects in training."""
    good, paths, labels = find(name)
    rows = second_half(labels)
    detector, images = eigenlens.AnomalyDetector().fit(good), list(map(_read, paths[rows]))
    results = {
        change: eigenlens.evaluate(detector, list(map(function, images)), labels[rows])
        for change, function in CHANGES.items()
    }
    others = np.setdiff1d(np.flatnonzero(labels != "good"), rows)
    strays = np.random.default_rng(0).choice(paths[others], round(len(good) / 19), replace=False)
    results[CONTAMINATED] = eigenlens.evaluate(detector.fit([*good, *strays]), images, labels[rows])
    return {
        change: [one.auroc, one.false_alarm_rate, one.recall] for change, one in results.items()
    }


def speed() -> dict[str, Any]:
    """Seconds to train and to score one file, in one warm process with every core."""
    from benchmarks.rivals import patches

    good, paths, _ = find(TIMED_SET)
    good, times = good[:N_TIMED], {}

    def latency(score: Callable[[str], Any]) -> float:
        return statistics.median(stopwatch(partial(score, path))[1] for path in paths[:40])

    detector = eigenlens.AnomalyDetector().fit(good[:10])
    seconds = stopwatch(partial(detector.fit, good))[1]
    times["eigenlens"] = [seconds, latency(lambda path: detector.score_samples([path]))]
    for runtime in RUNTIMES:
        calibration = good[:8] if runtime == "int8" else ()
        # Training has a thread for each image, and scoring has them all for one.
        serial, parallel = (patches.Network(n, calibration) for n in (1, os.cpu_count() or 1))
        for method in METHODS[1:]:
            rival, seconds = stopwatch(partial(getattr(patches, method)(serial).fit, good))
            rival.network = parallel
            times[f"{method}, {runtime}"] = [seconds, latency(rival.score)]
    return times


def footprint(name: str) -> list[float]:
    """The model's size and the peak memory of ``train``, in MB."""
    with tempfile.TemporaryDirectory() as folder:
        model, good = Path(folder, "m.model"), data_path("defects", name, "train")
        done = run_process(eigenlens_command("train", good, "--anomaly", "-o", model))
        return [model.stat().st_size / 1e6, done.peak_bytes / 1e6]


def draw_figure() -> None:
    """The README's picture: a good washer and three damaged ones, over their heat maps."""
    with tempfile.TemporaryDirectory() as scratch:
        write_demo_washers(folder := Path(scratch, "washers"))
        detector = eigenlens.AnomalyDetector().fit(eigenlens.find_images(folder)[0])
        paths = [folder / "test" / label / "000.jpg" for label in ("good", *DEFECTS)]
        rows = eigenlens.predict(detector, paths, heatmaps=Path(scratch, "maps")).rows
        sheet = np.hstack([np.vstack([_read(row.path), _read(row.heatmap)]) for row in rows])
    Image.fromarray(sheet).save(DOCS / "figures" / "defects.jpg", quality=88, subsampling=0)


def write_page(store: Store) -> None:
    def with_mean(cells: list[list[float]], digits: int = 1) -> list[str]:
        each = [*cells, np.mean(cells, axis=0)]
        return [" / ".join(f"{100 * value:.{digits}f}" for value in cell) for cell in each]

    areas = [
        [f"{method}{words}", *with_mean([store.get(("accuracy", n, method))[part] for n in SETS])]
        for part, words in (("all", ""), ("half", ", second half"))
        for method in METHODS
    ]
    verdicts = []
    for name in SETS:
        own = store.get(("accuracy", name, "eigenlens"))
        counts = ("{} of {}".format(*own[key]) for key in ("in_training", "false_alarms", "caught"))
        sizes = "{:.1f} MB|{:.0f} MB".format(*store.get(("footprint", name))).split("|")
        verdicts.append([name, own["choice"], *counts, *sizes])
    changed = [
        [change, *with_mean([store.get(("robustness", name))[change] for name in SETS], 0)]
        for change in (*CHANGES, CONTAMINATED)
    ]
    times = store.get(("speed",))
    training, scoring = times["eigenlens"]
    timed = [
        [
            method,
            f"{fit:.2f} s",
            f"{fit / training:.1f}",
            f"{1e3 * one:.1f} ms",
            f"{one / scoring:.1f}",
        ]
        for method, (fit, one) in times.items()
    ]
    tables = {
        "auroc": (["Image / pixel AUROC", *SETS, "Mean"], areas),
        "verdicts": (
            ["Set", "Chosen", "Thirds", "False alarms", "Caught", "Model", "Peak memory"],
            verdicts,
        ),
        "robustness": (["AUROC / false alarms / caught", *SETS, "Mean"], changed),
        "speed": (["Method", "Training", "Ratio", "Scoring one", "Ratio"], timed),
    }
    sections = {name: markdown_table(*table) for name, table in tables.items()}
    update_page(DOCS / "results" / "anomalies.md", sections)


def _false_alarms(good: np.ndarray, held_out: np.ndarray) -> int:
    detector = eigenlens.AnomalyDetector().fit(np.delete(good, held_out))
    return int((detector.predict(good[held_out]) == -1).sum())


def _read(path: Any) -> np.ndarray:
    with Image.open(path) as image:
        return np.asarray(image)


def _shifted(image: np.ndarray, pixels: int) -> np.ndarray:
    rows, columns = (np.maximum(np.arange(length) - pixels, 0) for length in image.shape[:2])
    return image[rows][:, columns]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("step", choices=["accuracy", "robustness", "speed", "figure", "page"])
    step, store = parser.parse_args().step, Store("anomalies")
    for name in SETS:
        for method in METHODS if step == "accuracy" else ():
            print(name, method, store.cell((step, name, method), partial(accuracy, name, method)))
        if step == "accuracy":
            store.cell(("footprint", name), partial(footprint, name))
        if step == "robustness":
            print(name, store.cell((step, name), partial(robustness, name)))
    if step == "speed":
        store.put((step,), times := speed())
        print(times)
    elif step == "figure":
        draw_figure()
    elif step == "page":
        write_page(store)


if __name__ == "__main__":
    main()
