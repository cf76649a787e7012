"""`ImageClusterer` with its defaults: agreement with the true classes, and time beside training."""

import argparse
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.metrics import normalized_mutual_info_score

from benchmarks import harness
from benchmarks.harness import Store, eigenlens_command, markdown_table, run_process
from benchmarks.low_rank.clustering import error
from benchmarks.tiles import write_tiles
from eigenlens import ImageClusterer, find_images

N_FILES = (1_000, 10_000, 100_000)


def folder(name: str, splits: str, classes: slice = slice(None)) -> tuple[np.ndarray, np.ndarray]:
    found = (find_images(harness.data_path("folders", name, split)) for split in splits.split())
    paths, labels = map(np.concatenate, zip(*found, strict=True))
    rows = np.isin(labels, np.unique(labels)[classes])
    return paths[rows], labels[rows]


def arrays(name: str, rows: slice) -> tuple[np.ndarray, np.ndarray]:
    found = harness.load_arrays(name)
    return found["images"][rows], found["labels"][rows]


SETS = {
    "EuroSAT": partial(folder, "eurosat", "train test"),
    "UC Merced": partial(folder, "ucmerced", "train test"),
    "UC Merced, test images": partial(folder, "ucmerced", "test"),
    "NEU": partial(folder, "neu", "test"),
    "X-SDD": partial(folder, "xsdd", "train test"),
    "Yale B": partial(folder, "yaleb", "test"),
    "Traffic signs": partial(folder, "gtsrb", "train"),
    "Flowers": partial(folder, "flowers", "train test"),
    "MNIST, a seventh": partial(arrays, "mnist", slice(None, None, 7)),
    "USPTex": partial(folder, "usptex", "test"),
    "Chest X-rays": partial(folder, "chest_xray", "train test"),
    "Caltech-101 at 32 px, a third": partial(arrays, "caltech101_32", slice(None, None, 3)),
}


def agreement(name: str, seed: int) -> dict[str, Any]:
    images, labels = SETS[name]()
    model = ImageClusterer(len(set(labels)), random_state=seed).fit(images)
    return {
        "size": f"{len(labels):,} / {len(set(labels))}",
        "features": model.features_,
        "right": 100 - error(labels, model.labels_),
        "nmi": normalized_mutual_info_score(labels, model.labels_),
    }


def times(n_files: int) -> list[str]:
    with tempfile.TemporaryDirectory() as scratch:
        data = write_tiles(Path(scratch, "data"), n_files, 64)
        cluster = run_process(eigenlens_command("cluster", data, "-k", 21))
        train = run_process(eigenlens_command("train", data, "-o", Path(scratch, "model")))
    figures = (f"{done.seconds:.1f} s, {done.peak_bytes / 1e9:.2f} GB" for done in (cluster, train))
    return [f"{n_files:,}", *figures, f"{cluster.seconds / train.seconds:.2f}"]


def main(words: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", nargs="*", choices=SETS, default=list(SETS))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--files", nargs="*", type=int, default=N_FILES, help="sizes to time")
    parser.add_argument("--fresh", action="store_true", help="first forget every stored cell")
    arguments = parser.parse_args(words)
    store, rows = Store("clustering", fresh=arguments.fresh), []
    for name in arguments.sets:
        cells = [store.cell((name, n), partial(agreement, name, n)) for n in range(arguments.seeds)]
        scores = (
            harness.mean_and_spread([cell[score] for cell in cells], digits=digits)
            for score, digits in (("right", 1), ("nmi", 2))
        )
        rows.append([name, cells[0]["size"], cells[0]["features"], *scores])
    header = "Set", "Images / classes", "Features", "In the right cluster (%)", "NMI"
    print(markdown_table(header, rows), end="\n\n")
    rows = [store.cell((n_files,), partial(times, n_files)) for n_files in arguments.files]
    print(markdown_table(["JPEG tiles of 64 px", "`cluster`", "`train`", "Ratio"], rows))


if __name__ == "__main__":
    main()
