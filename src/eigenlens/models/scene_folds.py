"""Folds for labelled pixels that hold out whole regions or blocks, and share no window."""

import math
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

N_FOLDS = 4
_DENSE = 0.25  # with this share of the pixels labelled, regions touch and cannot be held apart
_BLOCK_HALVINGS = 4


class Folds(NamedTuple):
    """For each pixel of a sample."""

    kind: str  # of the groups: "scene", "region" or "block"
    groups: np.ndarray
    folds: np.ndarray
    distances: np.ndarray  # (N_FOLDS, n): to each fold's nearest pixel, along the longer axis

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
    if scenes is not None and len(np.unique(scenes)) >= N_FOLDS:
        kind, groups = "scene", scenes
    elif labelled_share >= _DENSE:
        kind, groups = "block", _blocks(places, _BLOCK_HALVINGS)
    else:
        kind, groups = "region", np.zeros(len(labels), int)
        for label, n_pixels in enumerate(class_counts):
            if len(own := np.flatnonzero(labels == label)):
                regions = _regions(places[own], math.sqrt(n_pixels / len(own)))
                if not regions.any():  # held out whole, a class's only region could never be right
                    kind, regions = "block", _blocks(places[own], 2)
                groups[own] = regions + groups.max() + 1
    groups = np.unique(groups, return_inverse=True)[1]
    folds = _deal(groups, labels)[groups]
    distances = np.full((N_FOLDS, len(labels)), np.inf)
    for fold in np.unique(folds):
        distances[fold] = KDTree(places[folds == fold]).query(places, p=np.inf)[0]
    return Folds(kind, groups, folds, distances)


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


def _deal(groups: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each group's fold: largest first, to the fold that has least of the group's classes."""
    shares = coo_array((1 / np.bincount(labels)[labels], (groups, labels))).toarray()
    held, folds = np.zeros((N_FOLDS, shares.shape[1])), np.empty(len(shares), int)
    for group in np.argsort(-shares.sum(axis=1), kind="stable"):
        folds[group] = np.argmin(held @ (shares[group] + 1e-6))
        held[folds[group]] += shares[group]
    return folds
