"""One cell: a network trained and tested on one seeded split."""

import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import balanced_accuracy_score

import eigenlens
from benchmarks.harness import Store
from benchmarks.qpcanet import datasets
from benchmarks.qpcanet.protocols import PATCHES, PROTOCOLS

FILTER_COUNTS = range(2, 10)
PARTS = "tables", "variants", "figure2", "mnist"
SETS = [name for name in PROTOCOLS if name != "mnist"]
# Changes to a cell at 3x3, each with the networks that it is tried on.
VARIANTS = {
    "principal axes": ("QPCANet-1", "QPCANet-2"),
    "random filters": ("QPCANet-1", "QPCANet-2"),
    "real filters": ("QPCANet-1",),
    "channel means": ("RGB PCANet-1", "RGB PCANet-2"),
    "wide": ("RGB PCANet-1", "RGB PCANet-2"),
    "one-vs-one": ("RGB PCANet-1", "Grey PCANet-1"),
    "loose blocks": ("QPCANet-1",),
}


class Cell(NamedTuple):
    data: str
    network: str
    patch: int
    n_last: int = 8  # filters in the last stage
    variant: str = ""


def cells_of(part: str) -> Iterator[Cell]:
    if part == "figure2":
        for network in ("QPCANet-1", "QPCANet-2"):
            yield from (Cell("caltech101", network, k, n) for k in PATCHES for n in FILTER_COUNTS)
    if part == "mnist":
        yield Cell("mnist", "Grey PCANet-2", 7)
    for data, network in [(own, name) for own in SETS for name in PROTOCOLS[own].networks]:
        if part == "tables":
            yield from (Cell(data, network, k) for k in PATCHES)
        if part == "variants":
            variants = (name for name, networks in VARIANTS.items() if network in networks)
            cells = (Cell(data, network, 3, variant=name) for name in variants)
            yield from (cell for cell in cells if _is_tried(cell))


def _is_tried(cell: Cell) -> bool:
    """Pairs need few classes, and loose blocks ask only about the crop of the faces."""
    if cell.variant == "one-vs-one":
        return cell.data in ("ucmerced", "gtfaces", "rotated")
    return cell.variant != "loose blocks" or cell.data == "gtfaces"


def relative_cost(cell: Cell) -> float:
    """A rough figure, used only to run cheap cells first."""
    maps = (4 if "QPCANet" in cell.network or cell.variant == "wide" else 1) * (
        8 if cell.network.endswith("2") else 1
    )
    return maps * datasets.load(cell.data)[0][..., 0].size * (cell.patch + 8)


def split_rows(data: str, split: int) -> tuple[np.ndarray, np.ndarray]:
    """Training and test rows. The seed is the split's number, and every network shares it."""
    labels, n_train = datasets.load(data)[1], PROTOCOLS[data].n_train
    is_train = np.zeros(len(labels), bool)
    if n_train is None:
        is_train[: datasets.MNIST_TRAINING] = True
    else:
        rng = np.random.default_rng(split)
        for label in np.unique(labels):
            is_train[rng.permutation(np.flatnonzero(labels == label))[:n_train]] = True
    return np.flatnonzero(is_train), np.flatnonzero(~is_train)


def build_network(cell: Cell, images: np.ndarray, *, seed: int = 0, n_jobs: int = -1) -> Any:
    """The cell's network, not yet fitted; one control takes its filters from ``images``."""
    protocol, (kind, _, stages) = PROTOCOLS[cell.data], cell.network.rpartition("-")
    settings: dict[str, Any] = {
        "n_filters": (8, cell.n_last)[-int(stages) :],
        "patch_size": cell.patch,
        "block_size": protocol.block_size,
        "block_overlap": protocol.block_overlap,
        "n_jobs": n_jobs,
    }
    match cell.variant:
        case "principal axes":
            settings["principal_axes"] = True
        case "random filters":
            settings |= {"filters": "random", "random_state": seed}
        case "real filters":  # they leave R, G and B apart, so nothing of quaternions remains
            banks = eigenlens.PCANet(color="gray", **settings).fit(images).filters_
            settings["filters"] = [bank * np.array([1.0, 0, 0, 0]) for bank in banks]
        case "wide":  # four times the bins or the maps, as far as a colour patch has directions
            widest = min(32, 3 * cell.patch**2 - 1)
            settings["n_filters"] = (10,) if stages == "1" else (widest, 8)
        case "loose blocks":
            settings |= {"block_size": 16, "block_overlap": 0.75}
    if kind == "QPCANet":
        return eigenlens.QPCANet(**settings)
    if kind == "Grey PCANet":
        return eigenlens.PCANet(color="gray", **settings)
    patch_mean = "channel" if cell.variant == "channel means" else "joint"
    return eigenlens.PCANet(patch_mean=patch_mean, **settings)


def run_cell(cell: Cell, split: int, *, n_jobs: int = -1) -> dict[str, float]:
    images, labels = datasets.load(cell.data)
    train, test = split_rows(cell.data, split)
    start = time.process_time()
    network = build_network(cell, images[train], seed=split, n_jobs=n_jobs)
    multi_class = "ovo" if cell.variant == "one-vs-one" else "ovr"
    head = eigenlens.LinearSVMClassifier(multi_class=multi_class, n_jobs=n_jobs)
    # Validation serves the probabilities and the estimate; it changes no prediction.
    model = eigenlens.ImageClassifier(features=network, head=head, validate=False, n_jobs=n_jobs)
    predicted = model.fit(images[train], labels[train]).predict(images[test])
    return {
        "accuracy": 100 * np.mean(predicted == labels[test]),
        "class_accuracy": 100 * balanced_accuracy_score(labels[test], predicted),
        "cpu_seconds": time.process_time() - start,
    }


def stored(store: Store, cell: Cell, measure: str = "accuracy") -> dict[int, float]:
    """A measure for each split that has been run."""
    results = {split: store.get((*cell, split)) for split in range(PROTOCOLS[cell.data].n_splits)}
    return {split: result[measure] for split, result in results.items() if result}
