"""Readings of the paper other than ours, tried on the cells where we fall short of it."""

import time
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import SVC

from benchmarks.qpcanet import datasets
from benchmarks.qpcanet.cells import Cell, build_network, split_rows
from benchmarks.qpcanet.protocols import PATCHES, PROTOCOLS

SAME, JOINT_MEAN, LOOSE_BLOCKS = "ours", "one mean for R, G and B", "16x16 blocks, overlap 0.75"


class Reading(NamedTuple):
    """A cell, with other features; it is scored with both kinds of multi-class SVM."""

    data: str
    network: str
    patch: int
    features: str

    @property
    def cell(self) -> Cell:
        return Cell(self.data, self.network, self.patch)


READINGS = [
    Reading("caltech101", "RGB PCANet-1", 3, JOINT_MEAN),
    *(Reading("caltech101", "RGB PCANet-2", k, JOINT_MEAN) for k in PATCHES[1:]),
    Reading("ucmerced", "QPCANet-2", 3, SAME),
    *(Reading("ucmerced", f"Grey PCANet-{stages}", 3, SAME) for stages in (1, 2)),
    *(Reading("ucmerced", f"RGB PCANet-{s}", k, JOINT_MEAN) for s in (1, 2) for k in PATCHES),
    Reading("gtfaces", "QPCANet-1", 3, SAME),
    *(Reading("gtfaces", network, 3, LOOSE_BLOCKS) for network in PROTOCOLS["gtfaces"].networks),
    Reading("gtfaces", "RGB PCANet-1", 3, JOINT_MEAN),
    Reading("rotated", "QPCANet-2", 3, SAME),
    *(Reading("rotated", f"RGB PCANet-{stages}", 3, JOINT_MEAN) for stages in (1, 2)),
    *(Reading("usptex", f"RGB PCANet-{stages}", 3, JOINT_MEAN) for stages in (1, 2)),
]


def run_reading(reading: Reading, split: int, *, n_jobs: int = -1) -> dict[str, float]:
    images, labels = datasets.load(reading.data)
    train, test = split_rows(reading.data, split)
    start = time.process_time()
    network = build_network(reading.cell, images[train], n_jobs=n_jobs)
    if reading.features == LOOSE_BLOCKS:
        network.set_params(block_size=16, block_overlap=0.75)
    ordered = images[np.concatenate([train, test])]
    if reading.features == JOINT_MEAN:
        X = joint_mean_network(network, images[train]).transform(ordered, n_threads=1)
    else:
        X = network.fit(images[train]).transform(ordered)
    known, unknown = np.split(gram_with_first(X, len(train)), [len(train)])
    svm = SVC(kernel="precomputed", C=1000 / known.diagonal().mean())
    heads = {"accuracy": OneVsRestClassifier(svm), "one_vs_one": svm}
    scores = {
        name: 100 * head.fit(known, labels[train]).score(unknown, labels[test])
        for name, head in heads.items()
    }
    return {**scores, "cpu_seconds": time.process_time() - start}


def joint_mean_network(network: Any, images: np.ndarray) -> Any:
    """RGB PCANet with one mean taken from a whole colour patch, which leaves it its hue."""
    from benchmarks.rivals.torch_network import TorchNetwork  # nothing else here needs PyTorch

    def in_torch(banks: list[np.ndarray]) -> TorchNetwork:
        blocks = {"block_size": network.block_size, "overlap": network.block_overlap}
        return TorchNetwork(banks, quaternion=False, mean_axes=(1, 2, 3), **blocks)

    banks = [joint_mean_filters(images[::4], network.patch_size)]
    if len(network.n_filters) == 2:
        maps = in_torch(banks * 2).parent_maps(images[::16]).numpy()
        banks.append(joint_mean_filters(maps, network.patch_size))
    return in_torch(banks)


def joint_mean_filters(maps: np.ndarray, k: int) -> np.ndarray:
    """Eight filters of shape (k, k, channels) from maps of shape (n, H, W, channels)."""
    shape = k, k, maps.shape[-1]
    moments = 0.0
    for one in maps:
        patches = sliding_window_view(one.astype(float), shape).reshape(-1, np.prod(shape))
        patches = patches - patches.mean(axis=1, keepdims=True)
        moments += patches.T @ patches
    return np.linalg.eigh(moments)[1].T[::-1][:8].reshape(8, *shape)


def gram_with_first(X: Any, n_first: int) -> np.ndarray:
    """``X @ X[:n_first].T`` for a CSR matrix, by dense slabs of columns."""
    columns, gram = X.tocsc(), np.zeros((X.shape[0], n_first))
    for start in range(0, X.shape[1], 4096):
        slab = columns[:, start : start + 4096].toarray()
        first, rest = slab[:n_first], slab[n_first:]
        gram[:n_first] += first @ first.T
        gram[n_first:] += rest @ first.T
    return gram
