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

DEFAULT = "Default"
CONTROLS = (
    "Random QPCANet-1",
    "Wide PCANet-1",
    "Channel PCANet-1",
    "Random QPCANet-2",
    "Wide PCANet-2",
)
CONTROL_PATCHES = 3, 5
FILTER_COUNTS = range(2, 10)
PARTS = "tables", "causes", "controls", "figure2", "mnist", "default"


class Cell(NamedTuple):
    data: str
    network: str
    patch: int = 0
    n_last: int = 8  # filters in the last stage


def cells_of(part: str) -> Iterator[Cell]:
    if part == "figure2":
        for network in ("QPCANet-1", "QPCANet-2"):
            yield from (Cell("caltech101", network, k, n) for k in PATCHES for n in FILTER_COUNTS)
    if part == "mnist":
        yield Cell("mnist", "Grey PCANet-2", 7)
    for data, protocol in PROTOCOLS.items():
        if data == "mnist":
            continue
        if part == "tables":
            yield from (Cell(data, network, k) for network in protocol.networks for k in PATCHES)
        if part == "controls":
            stages = {network[-1] for network in protocol.networks}
            controls = [network for network in CONTROLS if network[-1] in stages]
            yield from (Cell(data, network, k) for network in controls for k in CONTROL_PATCHES)
        if part == "default":
            yield Cell(data, DEFAULT)


def relative_cost(cell: Any) -> float:
    """A rough figure, used only to run cheap cells first."""
    maps = (4 if "QPCANet" in cell.network or "Wide" in cell.network else 1) * (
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
    match kind:
        case "QPCANet":
            return eigenlens.QPCANet(**settings)
        case "RGB PCANet":
            return eigenlens.PCANet(color="rgb", **settings)
        case "Grey PCANet":
            return eigenlens.PCANet(color="gray", **settings)
        case "Random QPCANet":
            return eigenlens.QPCANet(filters="random", random_state=seed, **settings)
        case "Wide PCANet":
            # Four times the bins or the maps; 3x3 colour patches have only 24 directions.
            widest = min(32, 3 * (cell.patch**2 - 1))
            settings["n_filters"] = (10,) if stages == "1" else (widest, 8)
            return eigenlens.PCANet(color="rgb", **settings)
        case "Channel PCANet":
            # A real filter leaves R, G and B apart, so nothing of quaternions remains.
            banks = eigenlens.PCANet(color="gray", **settings).fit(images).filters_
            real = [bank * np.array([1.0, 0, 0, 0]) for bank in banks]
            return eigenlens.QPCANet(filters=real, **settings)
    raise ValueError(f"There is no network called {cell.network!r}.")


def run_cell(cell: Cell, split: int, *, n_jobs: int = -1) -> dict[str, float]:
    images, labels = datasets.load(cell.data)
    train, test = split_rows(cell.data, split)
    start = time.process_time()
    if cell.network == DEFAULT:
        model = eigenlens.ImageClassifier(n_jobs=n_jobs)
    else:
        network = build_network(cell, images[train], seed=split, n_jobs=n_jobs)
        # Validation serves the probabilities and the estimate; it changes no prediction.
        model = eigenlens.ImageClassifier(
            features=network, head="svm", validate=False, n_jobs=n_jobs
        )
    predicted = model.fit(images[train], labels[train]).predict(images[test])
    return {
        "accuracy": 100 * np.mean(predicted == labels[test]),
        "class_accuracy": 100 * balanced_accuracy_score(labels[test], predicted),
        "cpu_seconds": time.process_time() - start,
    }


def stored(store: Store, cell: Any, measure: str = "accuracy") -> dict[int, float]:
    """A measure for each split that has been run."""
    results = {split: store.get((*cell, split)) for split in range(PROTOCOLS[cell.data].n_splits)}
    return {split: result[measure] for split, result in results.items() if result}
