"""Telling samples unlike the training set, by their distance from it in feature space."""

from dataclasses import dataclass, replace

import numpy as np

from eigenlens._core.matrix import FeatureMatrix
from eigenlens._core.state import Saveable, expect, expect_array, expect_type
from eigenlens.heads.folds import spread_sample
from eigenlens.heads.kernel import Kernel, fit_kernel
from eigenlens.heads.kernel_ridge import DEFAULT_GAMMA

_FALSE_ALARMS = 0.04
_N_NEIGHBOURS = 5
_N_LANDMARKS = 256


@dataclass(frozen=True, eq=False)
class Novelty(Saveable):
    """How far from the kernel's landmarks familiar samples lie."""

    kernel: Kernel
    spacings: np.ndarray  # each landmark's distance from the nearest one outside its group
    threshold: float = 1.0

    def scores(self, features: FeatureMatrix) -> np.ndarray:
        """The novelty score of each row, on a scale on which above 1 is unfamiliar."""
        return self.of_similarities(self.kernel(features))

    def of_similarities(self, similarities: np.ndarray) -> np.ndarray:
        """From the distance to the nearest landmark.

        A distance means more among landmarks that lie close together, though not in proportion:
        their spacing is itself uncertain.
        """
        n_neighbours = min(_N_NEIGHBOURS, len(self.spacings))
        neighbours = np.argpartition(similarities, -n_neighbours)[:, -n_neighbours:]
        spacing = self.spacings[neighbours].mean(axis=1)
        return _nearest_distance(similarities) / np.sqrt(spacing) / self.threshold

    def check_state(self) -> None:
        expect_type("the novelty score's kernel", self.kernel, Kernel)
        expect_array("the landmarks' spacings", self.spacings, self.kernel.shape[:1])
        expect((self.spacings > 1e-9).all(), "a spacing is not positive")
        expect(isinstance(self.threshold, float) and self.threshold > 1e-9, "a bad threshold")


def fit_novelty(
    features: FeatureMatrix, labels: np.ndarray, groups: np.ndarray, n_jobs: int | None
) -> tuple[Novelty, np.ndarray]:
    """Also returns the score of each row as a new sample, without its group; NaN for some."""
    rows = spread_sample(labels, _N_LANDMARKS)
    landmarks, groups = features.take(rows), groups[rows]
    kernel = fit_kernel(landmarks, DEFAULT_GAMMA)
    if len(set(groups.tolist())) == 1:
        groups = np.arange(len(groups))
    similarities = np.where(groups[:, None] == groups, 0, kernel.among(landmarks, n_jobs))
    unscaled = Novelty(kernel, _nearest_distance(similarities))
    scores = np.full(len(labels), np.nan)
    scores[rows] = unscaled.of_similarities(similarities)
    # A new familiar sample passes this rank with a chance of _FALSE_ALARMS at most.
    rank = int(np.ceil((len(rows) + 1) * (1 - _FALSE_ALARMS)))
    threshold = 1.001 * float(np.sort(scores[rows])[min(rank, len(rows)) - 1])
    return replace(unscaled, threshold=threshold), scores / threshold


def _nearest_distance(similarities: np.ndarray) -> np.ndarray:
    """Squared, in units of the kernel's width; what is only rounding counts as a small constant."""
    return -np.log(similarities.max(axis=1).astype(np.float64).clip(1e-30, 0.999))
