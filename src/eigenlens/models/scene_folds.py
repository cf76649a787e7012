"""Folds for labelled pixels that hold out whole regions or blocks, and share no window."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from eigenlens.features.surroundings import WINDOW_SIZES

_FEWEST_FOLDS, _MOST_FOLDS = 4, 16
_PIXELS_IN_ALL_FOLDS = 16_000  # a small sample can afford more folds, and loses less to each
_DENSE = 0.25  # with this share of the pixels labelled, regions touch and cannot be held apart
_MIDDLING_WINDOW, _ENOUGH = 16, 0.4


class Folds(NamedTuple):
    """For each pixel of a sample."""

    kind: str  # of the groups: "scene", "region" or "block"
    groups: np.ndarray
    folds: np.ndarray
    distances: np.ndarray  # (n_folds, n): to each fold's nearest pixel, along the longer axis

    @property
    def numbers(self) -> range:
        return range(len(self.distances))

    def training(self, fold: int, window_size: int) -> np.ndarray:
        """The pixels whose windows overlap none of those of a fold."""
        return (self.distances[fold] >= window_size) & (self.folds != fold)


def make_folds(
    places: np.ndarray,
    labels: np.ndarray,
    class_counts: np.ndarray,
    labelled_share: float,
    scenes: np.ndarray | None,
) -> Folds:
    """``places`` are (n, 2) in pixels; ``scenes`` is given if those show different ground."""
    n_folds, tried = (
        int(np.clip(_PIXELS_IN_ALL_FOLDS // len(labels), _FEWEST_FOLDS, _MOST_FOLDS)),
        [],
    )
    for kind, groups in _groupings(places, labels, class_counts, labelled_share, scenes):
        groups = np.unique(groups, return_inverse=True)[1]
        folds = np.unique(_deal(groups, labels, n_folds), return_inverse=True)[1][groups]
        trees = (KDTree(places[folds == fold]) for fold in range(folds.max() + 1))
        nearest = [t.query(places, p=np.inf, distance_upper_bound=WINDOW_SIZES[-1]) for t in trees]
        found = Folds(kind, groups, folds, np.array([distances for distances, _ in nearest]))
        if (kept := _share_kept(found, labels)) >= _ENOUGH:
            return found
        tried.append((kept, found))
    return max(tried, key=lambda pair: pair[0])[1]


def _groupings(
    places: np.ndarray,
    labels: np.ndarray,
    class_counts: np.ndarray,
    labelled_share: float,
    scenes: np.ndarray | None,
) -> Iterator[tuple[str, np.ndarray]]:
    """Ways to group the pixels, best first. Later ones lose fewer to the gaps between the folds."""
    if scenes is not None and len(np.unique(scenes)) >= _FEWEST_FOLDS:
        yield "scene", scenes
    quarters, regions = np.zeros((2, len(labels)), int)
    for label in np.unique(labels):
        own = labels == label
        quarters[own] = _blocks(places[own], 2) + 4 * label
    if labelled_share < _DENSE:
        kind = "region"
        for label in np.unique(labels):
            own = labels == label
            found = _regions(places[own], math.sqrt(class_counts[label] / own.sum()))
            if not found.any():  # held out whole, a class's only region could never be right
                kind, found = "block", quarters[own] % 4
            regions[own] = found + regions.max() + 1
        yield kind, regions
        sizes = np.bincount(regions)[regions]  # a region goes whole to the block of its centre
        centres = np.column_stack([np.bincount(regions, x)[regions] / sizes for x in places.T])
        yield from (("block", _blocks(centres, n)) for n in (4, 2))
    yield from (("block", _blocks(places, n)) for n in (4, 2))
    yield "block", quarters


def _share_kept(folds: Folds, labels: np.ndarray) -> float:
    """How much of a held-out pixel's class is left to learn from, under a middling window."""
    counts = np.bincount(labels)
    kept = [np.bincount(labels, folds.training(k, _MIDDLING_WINDOW)) for k in folds.numbers]
    return float(np.mean(np.array(kept)[folds.folds, labels] / counts[labels]))


def _regions(places: np.ndarray, spacing: float) -> np.ndarray:
    """Number the connected regions of which ``places`` are a sample, ``spacing`` apart."""
    side = 1 if spacing <= 1 else 2 * spacing
    cells, which = np.unique(np.floor(places / side + 1e-6), axis=0, return_inverse=True)
    pairs = KDTree(cells).query_pairs(1, p=np.inf, output_type="ndarray")
    graph = coo_array((np.ones(len(pairs)), tuple(pairs.T)), (len(cells), len(cells)))
    return connected_components(graph, directed=False)[1][which.ravel()]


def _blocks(places: np.ndarray, n_halvings: int) -> np.ndarray:
    """Number the boxes that come of halving ``places`` again and again, each across its length."""
    blocks = np.zeros(len(places), int)
    if n_halvings and len(places) > 1:
        along = places[:, np.ptp(places, axis=0).argmax()]
        is_beyond = along > min(np.median(along), along.max() - 0.5)
        blocks[~is_beyond] = _blocks(places[~is_beyond], n_halvings - 1)
        blocks[is_beyond] = _blocks(places[is_beyond], n_halvings - 1) + 2 ** (n_halvings - 1)
    return blocks


def _deal(groups: np.ndarray, labels: np.ndarray, n_folds: int) -> np.ndarray:
    """Each group's fold: largest first, to the fold that has least of the group's classes."""
    shares = coo_array((1 / np.bincount(labels)[labels], (groups, labels))).toarray()
    held, folds = np.zeros((n_folds, shares.shape[1])), np.empty(len(shares), int)
    for group in np.argsort(-shares.sum(axis=1), kind="stable"):
        folds[group] = np.argmin(held @ (shares[group] + 1e-6))
        held[folds[group]] += shares[group]
    return folds
