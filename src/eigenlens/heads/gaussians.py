"""What the cells of good images look like: Gaussians by position, or by appearance.

Cells are float32 (n, h, w, features). Both kinds are fitted alike: `start` places rough means,
`moments` sums cells about them, and `refitted` turns sums into Gaussians. Sums add, so the models
that each leave out a fold cost one pass between them.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce
from math import sqrt
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg.lapack import dtrtri

from eigenlens._core.state import Saveable, expect, expect_array

_N_ZONES = 100  # at most; each has a covariance, so this bounds the model's size
_LEAST_ZONE = 4  # cells a side
_N_COMPONENTS = 12
_LEAST_IMAGES = 3  # in a component
_CLUSTERED_CELLS = 4096
_K_MEANS_ROUNDS = 6
_PRIOR_CELLS = 320  # how many of a Gaussian's own cells the pooled covariance counts for
_LEAST_POOLED = 0.1
_RIDGE = 0.06  # of each feature's variance
_LEAST_VARIANCE = 0.0025  # of the median feature's, for one that never varied
_CELLS_AT_ONCE = 1024


class Moments(NamedTuple):
    """Sums of deviations from the means of each of G Gaussians, which cover c positions each."""

    counts: np.ndarray  # (G,): how many cells each position has had
    sums: np.ndarray  # (G, c, features)
    products: np.ndarray  # (G, features, features)

    @classmethod
    def total(cls, parts: Iterable[Self]) -> Self:
        return reduce(lambda a, b: cls(*map(np.add, a, b)), parts)


@dataclass(frozen=True)
class ZoneGaussians(Saveable):
    """A mean for each cell, and a covariance for each zone of cells.

    Attributes
    ----------
    means : ndarray of shape (h, w, features)
    whiteners : ndarray of shape (zones down, zones across, features, features)
        A cell's distance is the length of ``(cell - mean) @ whitener``.
    """

    means: np.ndarray
    whiteners: np.ndarray

    @classmethod
    def start(cls, cells: np.ndarray, images: np.ndarray) -> Self:
        _, height, width, depth = cells.shape
        down = _zone_count(height, sqrt(_N_ZONES * height / width))
        across = _zone_count(width, min(sqrt(_N_ZONES * width / height), _N_ZONES / down))
        identities = np.broadcast_to(np.eye(depth, dtype=np.float32), (down, across, depth, depth))
        return cls(cells[images[:8]].mean(axis=0), identities)

    def moments(self, cells: np.ndarray) -> Moments:
        deviations = self._deviations(cells)
        n_zones, depth = deviations.shape[0] * deviations.shape[1], cells.shape[3]
        rows = deviations.reshape(n_zones, -1, depth)
        sums = rows.reshape(n_zones, len(cells), -1, depth).sum(axis=1)
        return Moments(np.full(n_zones, len(cells)), sums, rows.mT @ rows)

    def refitted(self, moments: Moments, weights: np.ndarray) -> Self:
        shifts, whiteners = _solve(moments, weights)
        zones = self._by_zone(self.means[None])
        shifts = shifts.reshape(zones.shape).transpose(2, 0, 3, 1, 4, 5).reshape(self.means.shape)
        return type(self)(self.means + shifts, whiteners.reshape(self.whiteners.shape))

    def distances(self, cells: np.ndarray) -> np.ndarray:
        """Mahalanobis distances, (n, h, w)."""
        deviations = self._deviations(cells)
        white = deviations.reshape(*deviations.shape[:2], -1, cells.shape[3]) @ self.whiteners
        lengths = np.sqrt(np.einsum("...i,...i", white, white)).reshape(deviations.shape[:5])
        return lengths.transpose(2, 0, 3, 1, 4).reshape(cells.shape[:3])

    def check_state(self) -> None:
        expect_array("the cells' means", self.means, (None, None, None))
        height, width, depth = self.means.shape
        expect_array("the zones' whiteners", self.whiteners, (None, None, depth, depth))
        down, across = self.whiteners.shape[:2]
        expect(height % down == width % across == 0, "the zones do not tile the cells")

    def _deviations(self, cells: np.ndarray) -> np.ndarray:
        return np.subtract(self._by_zone(cells), self._by_zone(self.means[None]), order="C")

    def _by_zone(self, cells: np.ndarray) -> np.ndarray:
        """A view of shape (zones down, zones across, n, zone's rows, zone's columns, features)."""
        (n_images, height, width, depth), (down, across) = cells.shape, self.whiteners.shape[:2]
        zones = cells.reshape(n_images, down, height // down, across, width // across, depth)
        return zones.transpose(1, 3, 0, 2, 4, 5)


@dataclass(frozen=True)
class MixtureGaussians(Saveable):
    """A Gaussian for each kind of cell, wherever it lies. The nearest gives a cell's distance.

    Attributes
    ----------
    means : ndarray of shape (components, features)
    whiteners : ndarray of shape (components, features, features)
    """

    means: np.ndarray
    whiteners: np.ndarray

    @classmethod
    def start(cls, cells: np.ndarray, images: np.ndarray) -> Self:
        """K-means on standardised cells of the ``images``."""
        rng, size = np.random.default_rng(0), _CLUSTERED_CELLS
        down, across = (rng.integers(length, size=size) for length in cells.shape[1:3])
        owners = rng.choice(images, size)
        rows = cells[owners, down, across]
        variances = rows.var(axis=0)
        scaling = np.diag((variances + _floor(variances)) ** -0.5)
        model = cls(rows[:_N_COMPONENTS], np.stack([scaling] * _N_COMPONENTS))
        for _ in range(_K_MEANS_ROUNDS):
            members = np.eye(_N_COMPONENTS, dtype=np.float32)[model._nearest(rows)]
            members = members[:, members.any(axis=0)]
            means = members.T @ rows / members.sum(axis=0)[:, None]
            model = cls(means, model.whiteners[: len(means)])
        # What only one or two images show may be a defect, and the model must not keep it.
        is_common = [len(set(owners[own > 0])) >= _LEAST_IMAGES for own in members.T]
        means = means[is_common] if any(is_common) else rows.mean(axis=0, keepdims=True)
        return cls(means, model.whiteners[: len(means)])

    def moments(self, cells: np.ndarray) -> Moments:
        rows = cells[:, ::2, ::2].reshape(-1, cells.shape[3])  # neighbours' windows overlap
        nearest = self._nearest(rows)
        parts = [rows[nearest == number] - mean for number, mean in enumerate(self.means)]
        return Moments(
            np.array([len(part) for part in parts]),
            np.stack([part.sum(axis=0, keepdims=True) for part in parts]),
            np.stack([part.T @ part for part in parts]),
        )

    def refitted(self, moments: Moments, weights: np.ndarray) -> Self:
        # A kind that only left-out images had must not make them look normal.
        is_seen = moments.counts > 0
        shifts, whiteners = _solve(Moments(*(values[is_seen] for values in moments)), weights)
        return type(self)(self.means[is_seen] + shifts[:, 0], whiteners)

    def distances(self, cells: np.ndarray) -> np.ndarray:
        """Mahalanobis distances, (n, h, w)."""
        rows = cells.reshape(-1, cells.shape[3])
        squares = np.full(len(rows), np.inf, np.float32)
        for start in range(0, len(rows), _CELLS_AT_ONCE):
            some, least = (values[start : start + _CELLS_AT_ONCE] for values in (rows, squares))
            for mean, whitener in zip(self.means, self.whiteners, strict=True):
                white = (some - mean) @ whitener
                np.minimum(least, np.einsum("...i,...i", white, white), out=least)
        return np.sqrt(squares).reshape(cells.shape[:3])

    def check_state(self) -> None:
        expect_array("the components' means", self.means, (None, None))
        n_components, depth = self.means.shape
        expect(n_components > 0, "the mixture is empty")
        expect_array("the components' whiteners", self.whiteners, (n_components, depth, depth))

    def _nearest(self, rows: np.ndarray) -> np.ndarray:
        """Under the scaling that `start` gives to every component."""
        centre, scaling = self.means.mean(axis=0), np.diagonal(self.whiteners[0])
        means = (self.means - centre) * scaling
        return ((rows - centre) @ (means * scaling).T - np.square(means).sum(axis=1) / 2).argmax(1)


Gaussians = ZoneGaussians | MixtureGaussians


def _zone_count(n_cells: int, most: float) -> int:
    limit = max(1, int(min(most, n_cells / _LEAST_ZONE)))
    return max(count for count in range(1, limit + 1) if n_cells % count == 0)


def _floor(variances: np.ndarray) -> float:
    return max(_LEAST_VARIANCE * float(np.median(variances)), 1e-8)


def _solve(moments: Moments, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How far the means move, and whiteners for covariances shrunk toward the pooled one.

    Whiteners are triangular, so a weight applies to what the earlier features do not explain.
    """
    counts = moments.counts[:, None, None].astype(np.float32)
    shifts = moments.sums / counts
    scatters = (moments.products - shifts.mT @ moments.sums).astype(np.float64)
    freedoms = np.maximum(counts - 1, 1) * shifts.shape[1]
    pooled = scatters.sum(axis=0) / freedoms.sum()
    share = np.maximum(_PRIOR_CELLS / (_PRIOR_CELLS + freedoms), _LEAST_POOLED)
    covariances = (1 - share) / freedoms * scatters + share * pooled
    covariances += np.diag(_RIDGE * np.diagonal(pooled) + _floor(np.diagonal(pooled)))
    inverses = [dtrtri(factor.T)[0] for factor in np.linalg.cholesky(covariances)]
    return shifts, np.array(inverses, np.float32) * weights
