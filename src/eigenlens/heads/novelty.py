"""Telling samples unlike the training set, by their distance from it in feature space."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from eigenlens._core.matrix import FeatureMatrix, Quantised, centred, merged
from eigenlens._core.parallel import serial_blas
from eigenlens._core.state import Saveable, expect, expect_array, expect_type
from eigenlens.heads.folds import LEAST_GROUPS, held_out_folds, spread_sample
from eigenlens.heads.kernel import Kernel

_FALSE_ALARMS = 0.04
_SAMPLE, _WIDE_SAMPLE = 768, 128
_WIDE = 2**16  # features, past which products are dear and there is room for few prototypes
_PROTOTYPES, _PROTOTYPE_VALUES = 48, 2**18  # unless there are more classes
_MOST_VALUES = 2**21
_ROUNDS = 4
_N_NEIGHBOURS = 5
ROUNDING = 1e-3  # a squared distance, as a share of the width, that counts as none


@dataclass(frozen=True, eq=False)
class Prototypes(Saveable):
    """Means of clusters of training samples, each as its offset from the mean of all."""

    mean: np.ndarray
    offsets: Quantised  # (features, prototypes)
    width: float  # the unit of squared distance

    @property
    def shape(self) -> tuple[int, ...]:
        """Prototypes and features."""
        return self.offsets.shape[::-1]

    @cached_property
    def points(self) -> np.ndarray:
        """(features, prototypes)."""
        return self.offsets.array + self.mean[:, None]

    @cached_property
    def squared_norms(self) -> np.ndarray:
        return np.square(self.points, dtype=np.float64).sum(axis=0)

    def distances(self, X: FeatureMatrix) -> np.ndarray:
        """Squared, in units of the width."""
        squares = X.squared_norms()[:, None] + self.squared_norms - 2 * X.dot(self.points)
        return squares / self.width

    def check_state(self) -> None:
        expect_type("the prototypes", self.offsets, Quantised)
        expect_array("the prototypes' mean", self.mean, self.offsets.shape[:1])
        expect(min(self.shape) > 0, "there are no prototypes")
        expect(isinstance(self.width, float) and self.width > 1e-30, "a bad width")


@dataclass(frozen=True, eq=False)
class Novelty(Saveable):
    """How far from the reference familiar samples lie. In format 1 it is training samples."""

    reference: Prototypes | Kernel
    spacings: np.ndarray  # the usual distance near each prototype or landmark
    threshold: float = 1.0

    @property
    def holds_samples(self) -> bool:
        """Whether the features of single training samples are in it."""
        return isinstance(self.reference, Kernel)

    def scores(self, features: FeatureMatrix) -> np.ndarray:
        """The novelty score of each row, on a scale on which above 1 is unfamiliar."""
        if isinstance(self.reference, Prototypes):
            return self.of_distances(self.reference.distances(merged(features)))
        return self.of_distances(-np.log(self.reference(features).astype(np.float64).clip(1e-30)))

    def of_distances(self, distances: np.ndarray) -> np.ndarray:
        """The least distance, over the root of the spacing there.

        A distance means more where samples lie close together, though not in proportion: their
        spacing is itself uncertain.
        """
        count = min(_N_NEIGHBOURS if self.holds_samples else 1, len(self.spacings))
        spacing = self.spacings[np.argpartition(distances, count - 1)[:, :count]].mean(axis=1)
        return distances.min(axis=1).clip(ROUNDING) / np.sqrt(spacing) / self.threshold

    def check_state(self) -> None:
        expect_type("the novelty score's reference", self.reference, Prototypes | Kernel)
        expect_array("the spacings", self.spacings, self.reference.shape[:1])
        expect((self.spacings > 1e-9).all(), "a spacing is not positive")
        expect(isinstance(self.threshold, float) and self.threshold > 1e-9, "a bad threshold")


@serial_blas()
def fit_novelty(
    features: FeatureMatrix, labels: np.ndarray, groups: np.ndarray
) -> tuple[Novelty, np.ndarray]:
    """Also returns each row's score as a new sample, without its group; NaN if not measured."""
    rows = spread_sample(labels, _SAMPLE if features.shape[1] <= _WIDE else _WIDE_SAMPLE)
    sample, groups = merged(features.take(rows)), groups[rows]
    groups = groups if np.ptp(groups) else np.arange(len(rows))
    gram = centred(sample)[0].gram()
    variance = gram.diagonal().mean(dtype=np.float64) - gram.mean(dtype=np.float64)
    width = float(max(variance, 1e-2 * sample.squared_norms().mean(), 1e-20))  # well over rounding
    members = _cluster(gram, labels[rows], groups, features.shape[1])
    distances = _distances(gram, members)
    for fold in held_out_folds(members.argmax(axis=1), groups):
        others = members.copy()
        others[fold] = 0
        distances[fold] = _distances(gram, others)[fold]
    distances /= width
    nearest, least = distances.argmin(axis=1), distances.min(axis=1).clip(ROUNDING)
    counts, sums = (np.bincount(nearest, w, members.shape[1]) for w in (None, least))
    spacings = (sums + 2 * least.mean()) / (counts + 2)
    shares = members / members.sum(axis=0)
    means = sample.transpose_dot(np.column_stack([np.full(len(rows), 1 / len(rows)), shares]))
    offsets = Quantised.of(means[:, 1:] - means[:, :1], np.int8)
    unscaled = Novelty(Prototypes(means[:, 0].astype(np.float32), offsets, width), spacings)
    scores = np.full(len(labels), np.nan)
    scores[rows] = unscaled.of_distances(distances)
    # A new familiar sample passes this rank with a chance of _FALSE_ALARMS at most.
    rank = min(int(np.ceil((len(rows) + 1) * (1 - _FALSE_ALARMS))), len(rows))
    threshold = 1.001 * float(np.sort(scores[rows])[rank - 1])
    return replace(unscaled, threshold=threshold), scores / threshold


def _cluster(
    gram: np.ndarray, labels: np.ndarray, groups: np.ndarray, n_features: int
) -> np.ndarray:
    """(samples, clusters) memberships by k-means, which starts from the classes."""
    counts = np.bincount(labels)
    wanted = min(_PROTOTYPE_VALUES // n_features, _PROTOTYPES, len(gram) // (2 * LEAST_GROUPS))
    n_pieces = np.maximum(counts * wanted // len(gram), 1)
    homes = (n_pieces.cumsum() - n_pieces)[labels] + groups % n_pieces[labels]
    homes = homes % max(1, _MOST_VALUES // n_features)
    for _ in range(_ROUNDS):
        homes = _distances(gram, _memberships(homes, groups)).argmin(axis=1)
    return _memberships(homes, groups)


def _memberships(homes: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """No cluster is of so few unrelated samples as to show one; at worst, all form one."""
    n_groups = np.bincount(np.unique(np.column_stack([homes, groups]), axis=0)[:, 0])
    members = homes[:, None] == np.flatnonzero(n_groups >= LEAST_GROUPS)
    return (members if members.size else np.ones((len(homes), 1))).astype(np.float32)


def _distances(gram: np.ndarray, members: np.ndarray) -> np.ndarray:
    """Squared, from each sample to each cluster's mean; very large for an empty cluster."""
    counts = members.sum(axis=0)
    shares = members / np.maximum(counts, 1)
    products = gram @ shares
    squares = gram.diagonal()[:, None] - 2 * products + (shares * products).sum(axis=0)
    return np.where(counts > 0, squares, 4 * gram.diagonal().max()).astype(np.float64)
