"""One nearest neighbour after the fat transform, beside PCA, LDA and no compression."""

from typing import Any

import numpy as np
from scipy import linalg
from sklearn.decomposition import PCA
from sklearn.neighbors import KNeighborsClassifier

from benchmarks.low_rank import datasets
from benchmarks.qpcanet import datasets as colour_sets
from benchmarks.qpcanet.cells import split_rows
from eigenlens import LowRankTransform, PCANet, QPCANet

ROWS, N_TEST, N_SPLITS = 256, 1000, 2
NETWORKS = {
    "UC Merced, PCANet-2": ("ucmerced", PCANet()),
    "UC Merced, QPCANet-1, square roots": ("ucmerced", QPCANet(n_filters=8, sqrt=True)),
    "Caltech-101, QPCANet-1": ("caltech101", QPCANet(n_filters=8)),
}
SETS = (*NETWORKS, "Yale B, pixels", "MNIST, pixels")
WAYS = "Uncompressed", "PCA", "LDA", "Low-rank transform"


def problem(name: str, seed: int) -> tuple[np.ndarray, ...]:
    """Training rows and labels, then test rows and labels."""
    rng = np.random.default_rng(seed)
    if name.startswith("Yale"):
        X, y, split = datasets.pixels(), datasets.yale().labels, datasets.split(seed)
        return X[split.train], y[split.train], X[split.test], y[split.test]
    if name.startswith("MNIST"):
        images, y = colour_sets.load("mnist")
        train, test = np.split(rng.permutation(len(y))[: 3 * N_TEST], [2 * N_TEST])
        return tuple(
            array
            for rows in (train, test)
            for array in (images[rows].reshape(len(rows), -1) / 255, y[rows])
        )
    data, network = NETWORKS[name]
    (images, y), (train, test) = colour_sets.load(data), split_rows(data, seed)
    test = rng.permutation(test)[:N_TEST]
    network.fit(images[train])
    known, new = (network.extract(list(images[rows])) for rows in (train, test))
    # Coordinates in the training span give all four ways the answers that the counts would.
    energies, vectors = np.linalg.eigh(known.gram().astype(float))
    kept = energies > 1e-7 * energies[-1]
    lengths, vectors = np.sqrt(energies[kept]), vectors[:, kept]
    return vectors * lengths, y[train], new.gram(known) @ vectors / lengths, y[test]


def fisher(X: np.ndarray, y: np.ndarray, shrinkage: float) -> np.ndarray:
    """LDA's directions, one fewer than the classes, with the within-class scatter shrunk."""
    classes, labels = np.unique(y, return_inverse=True)
    means = np.array([X[y == label].mean(axis=0) for label in classes])
    within = (X - means[labels]).T @ (X - means[labels])
    within += shrinkage * within.diagonal().mean() * np.eye(len(within))
    means -= X.mean(axis=0)
    directions = linalg.solve(within, means.T, assume_a="pos")
    values, mixes = np.linalg.eigh(means @ directions)
    return directions @ (mixes[:, 1:] / np.sqrt(values[1:]))


def accuracy(X: Any, y: Any, X_test: Any, y_test: Any, metric: str = "euclidean") -> float:
    return 100 * KNeighborsClassifier(1, metric=metric).fit(X, y).score(X_test, y_test)


def cell(name: str, seed: int) -> dict[str, list[float]]:
    """Each way's accuracy by Euclidean distance and by cosine. Split 0 shaped the transform."""
    X, y, X_test, y_test = problem(name, seed + 1)
    held = np.random.default_rng(0).random(len(y)) < 0.25

    def validation(shrinkage: float) -> float:
        Z = X @ fisher(X[~held], y[~held], shrinkage)
        return accuracy(Z[~held], y[~held], Z[held], y[held])

    directions = fisher(X, y, max((0.01, 0.1, 1, 10), key=validation))
    maps = (
        np.asarray,
        PCA(ROWS, random_state=0).fit(X).transform,
        lambda rows: (rows - X.mean(axis=0)) @ directions,
        LowRankTransform(n_components=ROWS).fit(X, y).transform,
    )
    return {
        way: [accuracy(to(X), y, to(X_test), y_test, metric) for metric in ("euclidean", "cosine")]
        for way, to in zip(WAYS, maps, strict=True)
    }
