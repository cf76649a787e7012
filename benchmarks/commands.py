"""How well ``train --report`` finds wrong labels, ``map`` reads a mosaic, and ``cluster`` sorts."""

import csv
import json
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from scipy.optimize import linear_sum_assignment
from sklearn.metrics.cluster import contingency_matrix

import eigenlens
from benchmarks import harness

# The set, its split, and the classes to take.
CLUSTERINGS = [
    ("yaleb", "test", slice(10)),
    ("yaleb", "test", slice(None)),
    ("neu", "test", slice(None)),
    ("usptex", "test", slice(100, 130)),
    ("ucmerced", "test", slice(None)),
]


def result_of(*arguments: Any) -> dict[str, Any]:
    return json.loads(harness.run_process(harness.eigenlens_command(*arguments, "--json")).stdout)


def write_list(file: Path, paths: Any, labels: Any) -> Path:
    with file.open("w", encoding="utf-8", newline="") as text:
        csv.writer(text).writerows([("path", "label"), *zip(paths, labels, strict=True)])
    return file


def flipped_labels(scratch: Path, seed: int) -> list[str]:
    paths, labels = eigenlens.find_images(harness.data_path("folders", "ucmerced", "train"))
    rng, classes = np.random.default_rng(seed), np.unique(labels)
    flipped = rng.choice(len(paths), round(0.05 * len(paths)), replace=False)
    labels[flipped] = [rng.choice(classes[classes != label]) for label in labels[flipped]]
    listed = write_list(scratch / "flipped.csv", paths, labels)
    result = result_of("train", listed, "-o", scratch / "model", "--report", scratch / "page.html")
    top = [suspect["path"] for suspect in result["suspects"][: len(flipped)]]
    share = np.isin(paths[flipped], top).mean()
    return [f"ucmerced, seed {seed}: flipped among the top {len(flipped)}", f"{share:.1%}"]


def mosaic(scratch: Path) -> list[str]:
    folder = harness.data_path("folders", "usptex")
    paths, labels = eigenlens.find_images(folder / "test")
    grid = np.random.default_rng(0).choice(len(paths), (20, 20), replace=False)
    rows = [np.hstack(list(eigenlens.load_images(paths[row]))) for row in grid]
    Image.fromarray(np.vstack(rows)).save(scratch / "mosaic.bmp")
    result_of("train", folder / "train", "-o", scratch / "model")
    outputs = "-o", scratch / "map.png", "--csv", scratch / "tiles.csv"
    result_of("map", scratch / "model", scratch / "mosaic.bmp", *outputs)
    with (scratch / "tiles.csv").open(encoding="utf-8", newline="") as file:
        found = [tile["label"] for tile in csv.DictReader(file)]
    return ["usptex, 20x20 mosaic: tiles right", f"{np.mean(found == labels[grid].ravel()):.1%}"]


def clustering(scratch: Path, name: str, split: str, part: slice) -> list[str]:
    paths, labels = eigenlens.find_images(harness.data_path("folders", name, split))
    classes = np.unique(labels)[part]
    rows = np.isin(labels, classes)
    listed = write_list(scratch / "unlabelled.csv", paths[rows], [""] * rows.sum())
    result = result_of("cluster", listed, "-k", str(len(classes)))
    table = contingency_matrix(labels[rows], [row["cluster"] for row in result["clusters"]])
    share = table[linear_sum_assignment(-table)].sum() / rows.sum()
    what = f"{name}, {rows.sum()} images of {len(classes)} classes, by {result['features']}"
    return [f"{what}: in the right cluster", f"{share:.1%}"]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        rows = [flipped_labels(scratch, seed) for seed in range(2)]
        rows += [mosaic(scratch), *(clustering(scratch, *case) for case in CLUSTERINGS)]
    print(harness.markdown_table(["Measure", "Result"], rows))


if __name__ == "__main__":
    main()
