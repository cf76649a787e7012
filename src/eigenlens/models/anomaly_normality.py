"""From cells to anomaly maps and a threshold, all measured on held-out good images."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import log, prod
from typing import NamedTuple

import numpy as np

from eigenlens._core.parallel import map_chunks, spans
from eigenlens._core.state import Saveable, expect, expect_array, expect_type
from eigenlens.features.energies import feature_weights, smooth
from eigenlens.heads.gaussians import Gaussians, MixtureGaussians, Moments, ZoneGaussians

LAYOUTS: dict[str, tuple[type[Gaussians], ...]] = {
    "aligned": (ZoneGaussians,),
    "free": (ZoneGaussians, MixtureGaussians),  # even textures differ by place, if only at edges
}
_N_FOLDS = 6
_CELLS_AT_ONCE = 2**13
_POOLED_SPREAD = 0.25  # so that a place which never varied, such as a backdrop, is not hair-trigger
_LEAST_SPREAD = 0.05  # for images that are all alike
_FENCE = 6  # interquartile ranges above the upper quartile
_MOST_SUSPECTS = 0.1
_FEWEST_FOR_SUSPECTS = 10


@dataclass(frozen=True)
class Normality(Saveable):
    """The Gaussians, and what the sum of their distances is like on good images.

    Attributes
    ----------
    gaussians : tuple of ZoneGaussians and MixtureGaussians
    centre, spread : ndarray of shape (h, w)
        The mean and the standard deviation at each cell, over held-out images.
    """

    gaussians: tuple[Gaussians, ...]
    centre: np.ndarray
    spread: np.ndarray

    def maps(self, cells: np.ndarray) -> np.ndarray:
        """(n, h, w): how many standard deviations further out than usual each cell lies."""
        return self.standardised([part.distances(cells) for part in self.gaussians])

    def standardised(self, distances: list[np.ndarray]) -> np.ndarray:
        """The maps, from the distances that each of the Gaussians gave."""
        return (smooth(np.sum(distances, axis=0)) - self.centre) / self.spread

    def check_state(self) -> None:
        expect_array("the centre", self.centre, (None, None))
        expect_array("the spread", self.spread, self.centre.shape)
        expect((self.spread > 0).all(), "a spread is not above 0")
        expect_type("the list of Gaussians", self.gaussians, tuple)
        kinds = tuple(map(type, self.gaussians))
        expect(kinds in LAYOUTS.values(), "its Gaussians are of no known layout")


class CrossFit(NamedTuple):
    """Gaussians of all the images, and each image's distances from those of the other folds."""

    gaussians: Gaussians
    distances: np.ndarray  # (n, h, w), smoothed


def one_of_each_first(groups: np.ndarray) -> np.ndarray:
    """An order of the images whose every beginning has as many groups as it can."""
    firsts = np.unique(groups, return_index=True)[1]
    return np.argsort(~np.isin(np.arange(len(groups)), firsts), kind="stable")


def folds_of(groups: np.ndarray) -> np.ndarray:
    """Each image's fold. Groups take turns as they first appear, whatever their names."""
    _, firsts, inverse = np.unique(groups, return_index=True, return_inverse=True)
    return firsts.argsort().argsort()[inverse] % _N_FOLDS


def cross_fit(
    kind: type[Gaussians], cells: np.ndarray, folds: np.ndarray, n_jobs: int | None
) -> CrossFit:
    """``folds`` has each image's fold, or -1 for one to leave out."""
    start = kind.start(cells, np.flatnonzero(folds >= 0))
    members = [np.flatnonzero(folds == fold) for fold in np.unique(folds[folds >= 0])]
    distances, weights = np.zeros(cells.shape[:3], np.float32), feature_weights(cells.shape[3])

    def batches(rows: np.ndarray) -> list[np.ndarray]:
        size = max(1, _CELLS_AT_ONCE // prod(cells.shape[1:3]))
        return [rows[span.start : span.stop] for span in spans(len(rows), size)]

    def sum_up(rows: np.ndarray) -> Moments:
        return Moments.total(start.moments(cells[batch]) for batch in batches(rows))

    def hold_out(rows: np.ndarray) -> None:
        others = (part for part, own in zip(moments, members, strict=True) if own is not rows)
        gaussians = start.refitted(Moments.total(others), weights)
        for batch in batches(rows):
            distances[batch] = smooth(gaussians.distances(cells[batch]))

    moments = list(map_chunks(sum_up, members, n_jobs=n_jobs))
    list(map_chunks(hold_out, members, n_jobs=n_jobs))
    return CrossFit(start.refitted(Moments.total(moments), weights), distances)


def calibrate(
    fits: Sequence[CrossFit], folds: np.ndarray, n_originals: int
) -> tuple[Normality, np.ndarray]:
    """The model, and each image's score under a model and a scale that its fold had no part in.

    The images after the first ``n_originals`` are changed copies.
    """
    distances, scores = np.sum([fit.distances for fit in fits], axis=0), np.full(len(folds), np.nan)
    is_original = np.arange(len(folds)) < n_originals

    def scale(is_used: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        originals = distances[is_used & is_original]
        # The copies' full spread would blunt every edge; none of it would forgive no change.
        spread = np.sqrt(_spread(originals) * _spread(distances[is_used]))
        return originals.mean(axis=0), spread

    for fold in np.unique(folds[folds >= 0]):
        centre, spread = scale((folds >= 0) & (folds != fold))
        scores[folds == fold] = ((distances[folds == fold] - centre) / spread).max(axis=(1, 2))
    return Normality(tuple(fit.gaussians for fit in fits), *scale(folds >= 0)), scores


def suspects(scores: np.ndarray) -> np.ndarray:
    """Which scores lie so far above the rest that their images are probably not good."""
    if len(scores) < _FEWEST_FOR_SUSPECTS:
        return np.zeros(len(scores), bool)
    lower, upper, limit = np.nanquantile(scores, [0.25, 0.75, 1 - _MOST_SUSPECTS])
    return scores > max(upper + _FENCE * (upper - lower), limit)


def threshold_for(scores: np.ndarray, rate: float) -> float:
    """The score that a new good image exceeds with a probability of ``rate``.

    A new image is as likely to fall in one gap between n sorted scores as in any other. Beyond the
    highest, at rates under 1 / (n + 1), the tail is taken to be exponential.
    """
    threshold = float(np.quantile(scores, 1 - rate, method="weibull"))
    tail = np.sort(scores)[-max(len(scores) // 4, 4) :]
    return threshold + float(np.mean(tail[1:] - tail[0])) * max(-log(rate * (len(scores) + 1)), 0)


def _spread(distances: np.ndarray) -> np.ndarray:
    variances = smooth(distances.var(axis=0))
    variances = (1 - _POOLED_SPREAD) * variances + _POOLED_SPREAD * variances.mean()
    return np.sqrt(variances + _LEAST_SPREAD**2)
