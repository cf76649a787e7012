"""Clustering error on Yale B and Hopkins155, beside the inner method alone."""

import warnings
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.cluster import SpectralClustering
from sklearn.metrics.cluster import contingency_matrix

from benchmarks.low_rank import datasets
from eigenlens import LowRankSubspaceClustering

SUBJECTS = {"Yale B, 1 to 10": 0, "Yale B, 11 to 20": 10, "Yale B, 21 to 30": 20}
HOPKINS = "Hopkins155"
CASES = [(data, method) for data in SUBJECTS for method in ("ridge", "rssc")] + [(HOPKINS, "shape")]


def error(truth: np.ndarray, found: np.ndarray) -> float:
    """The percentage of points misplaced under the best matching of clusters to classes."""
    counts = contingency_matrix(truth, found)
    return 100 * float(1 - counts[linear_sum_assignment(-counts)].sum() / len(truth))


def problems(data: str) -> list[tuple[np.ndarray, np.ndarray]]:
    if data == HOPKINS:
        return list(datasets.hopkins().values())
    labels = datasets.yale().labels
    chosen = (labels >= SUBJECTS[data]) & (labels < SUBJECTS[data] + 10)
    return [(datasets.pixels()[chosen], labels[chosen])]


def cell(data: str, method: str) -> dict[str, list[float]]:
    """Each problem's error, by way of clustering."""
    errors: dict[str, list[float]] = {}
    for X, y in problems(data):
        k = len(np.unique(y))
        settings: dict[str, Any] = {"n_clusters": k, "method": method, "affine": data == HOPKINS}
        ways = {
            "transform": LowRankSubspaceClustering(**settings),
            "alone": LowRankSubspaceClustering(**settings, max_iter=0),
            "spectral": SpectralClustering(k, affinity="nearest_neighbors", random_state=0),
        }
        for name, model in ways.items():
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Graph is not fully connected")
                errors.setdefault(name, []).append(error(y, model.fit_predict(X)))
    return errors
