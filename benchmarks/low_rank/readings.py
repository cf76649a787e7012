"""One tree on Yale B under each reading of what the paper leaves open."""

from collections.abc import Callable

import numpy as np
from scipy import stats
from sklearn.preprocessing import normalize

from benchmarks.low_rank import datasets
from benchmarks.low_rank.table import tree

N_DRAWS = 20
OWN_SPLIT = "Each subject draws its own 32 lightings"


def _rows(images: np.ndarray) -> np.ndarray:
    return images.reshape(len(images), -1).astype(np.float32)


def _point_sampled() -> np.ndarray:
    columns = np.linspace(1, 40, 16).round().astype(int)
    return _rows(datasets.yale(datasets.LARGE).images[:, 1::3][..., columns])


READINGS: dict[str, Callable[[], np.ndarray]] = {
    "Raw pixels at unit length, as in table 1": datasets.pixels,
    OWN_SPLIT: datasets.pixels,
    "Resized by picking pixels, with no smoothing": _point_sampled,
    "Logarithms of the pixels": lambda: np.log1p(_rows(datasets.yale().images)),
    "Histograms equalised": lambda: stats.rankdata(_rows(datasets.yale().images), axis=1),
}


def cell(reading: str) -> dict[str, list[float]]:
    """Each draw's accuracy on all the test faces, and on those outside the darkest tenth."""
    X, faces = normalize(READINGS[reading]()), datasets.yale()
    brightness = faces.images.mean(axis=(1, 2))
    is_lit = brightness > np.quantile(brightness, 0.1)
    scores: dict[str, list[float]] = {"all": [], "lit": []}
    for seed in range(N_DRAWS):
        train = datasets.split(seed).train
        if reading == OWN_SPLIT:
            draws = np.random.default_rng(seed).random((38, 64)).argsort(axis=1) < 32
            train = draws[faces.labels, faces.lighting]
        is_right = tree(seed).fit(X[train], faces.labels[train]).predict(X) == faces.labels
        scores["all"].append(100 * is_right[~train].mean())
        scores["lit"].append(100 * is_right[~train & is_lit].mean())
    return scores
