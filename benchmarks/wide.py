"""Every command and estimator, on inputs from tiny to large, beside what its input must cost."""

import argparse
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

import eigenlens
from benchmarks.harness import (
    DOCS,
    Store,
    eigenlens_command,
    markdown_table,
    run_process,
    stopwatch,
    update_page,
)
from benchmarks.tiles import cut_tiles, write_tiles
from eigenlens import ImageClassifier, PCANet, QPCANet

FOLDERS = {  # images, size, classes, grey
    "100 of 16 px, 2 classes, grey": (100, 16, 2, True),
    "100 of 200 px, 2 classes": (100, 200, 2, False),
    "40 of 12 megapixels, 2 classes": (40, (4000, 3000), 2, False),
    "1,000 of 96 px, 200 classes": (1000, 96, 200, False),
    "10,000 of 64 px, 21 classes": (10_000, 64, 21, False),
}
COMMANDS = [
    "train",
    "predict",
    "evaluate --report",
    "features",
    "cluster",
    "predict one",
    "inspect --plot",
    "map",
]
ESTIMATORS = {  # a maker, and the side of its images
    "QPCANet-2, 3x3, 32 px": (QPCANet, 32),
    "QPCANet-1, 4x7, blocks 5x9, 45 px": (
        partial(QPCANet, n_filters=7, patch_size=(4, 7), block_size=(5, 9)),
        45,
    ),
    "RGB PCANet-2, 5x5, 16 px": (partial(PCANet, patch_size=5), 16),
    "Grey PCANet-1, 11 filters, pyramid, 50 px": (
        partial(PCANet, color="gray", n_filters=11, patch_size=5, pooling="pyramid"),
        50,
    ),
    "Default classifier, 48 px": (ImageClassifier, 48),
    "QPCANet-1 and SVM, 32 px": (partial(ImageClassifier, features=QPCANet(n_filters=8)), 32),
    "Compressed to 64, one tree, 48 px": (partial(ImageClassifier, compress=64, head="tree"), 48),
}


def decode_all(paths: list[Path]) -> None:
    for path in paths:
        with Image.open(path) as image:
            image.load()


def time_commands(n_images: int, side: Any, n_classes: int, grey: bool) -> list[float]:
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch)
        data, model = write_tiles(out / "data", n_images, side, n_classes, grey), out / "model"
        paths, scene = (
            sorted(data.glob("*/*")),
            write_tiles(out / "scene", 1, (4000, 3000), 1, grey),
        )
        if isinstance(side, int):  # about 500 tiles
            scene = write_tiles(scene, 1, (26 * side, 20 * side), 1, grey)
        commands = [
            ["train", data, "-o", model],
            ["predict", model, data, "-o", out / "labels.csv"],
            ["evaluate", model, data, "--report", out / "report.html"],
            ["features", model, data, "-o", out / "features.npz"],
            ["cluster", data, "-k", n_classes, "-o", out / "clusters.csv"],
            ["predict", model, paths[0]],
            ["inspect", model, "--plot", out / "filters.png"],
            ["map", model, scene / "class0" / "0.jpg", "-o", out / "map.png"],
        ]
        seconds = [run_process(eigenlens_command(*words)).seconds for words in commands]
        return [stopwatch(partial(decode_all, paths))[1], *seconds]


def time_estimator(make: Any, side: int) -> list[float]:
    images, labels = cut_tiles(10_000, side)
    make().fit(images[:100], labels[:100])  # loads the compiled kernels
    fits = [stopwatch(partial(make().fit, images[:n], labels[:n])) for n in (100, 1000)]
    model = fits[-1][0]
    use = model.predict if hasattr(model, "predict") else model.transform
    use(images[:1])
    uses = [stopwatch(partial(use, images[:n]))[1] / n for n in (1, 100, 10_000)]
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "model")
        storing = stopwatch(partial(eigenlens.save, model, path))[1]
        loading = stopwatch(partial(eigenlens.load, path))[1]
    return [*(seconds for _, seconds in fits), *np.multiply(1e3, [*uses, storing, loading])]


def main(words: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fresh", action="store_true", help="forget earlier results")
    store = Store("wide", fresh=parser.parse_args(words).fresh)

    def rows(cases: dict[str, Any], timer: Any, digits: int) -> list[list[str]]:
        cells = {name: store.cell((name,), partial(timer, *case)) for name, case in cases.items()}
        return [[name, *(f"{value:.{digits}f}" for value in cell)] for name, cell in cells.items()]

    uses = [f"Use on {n} (ms each)" for n in ("1", "100", "10,000")]
    tables = {
        "commands": markdown_table(
            ["JPEG files", "Pillow's decoding", *(f"`{name}`" for name in COMMANDS)],
            rows(FOLDERS, time_commands, 1),
        ),
        "estimators": markdown_table(
            ["Estimator", "Fit 100 (s)", "Fit 1,000 (s)", *uses, "Save (ms)", "Load (ms)"],
            rows(ESTIMATORS, time_estimator, 2),
        ),
    }
    print(*tables.values(), sep="\n\n")
    update_page(DOCS / "results" / "scale.md", tables)


if __name__ == "__main__":
    main()
