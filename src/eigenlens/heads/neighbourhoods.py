"""Prototypes that follow a class's shape closely, yet are each a mean of unrelated samples."""

import numpy as np

from eigenlens.heads.folds import LEAST_GROUPS

_ROWS_AT_ONCE = 1024  # of a class, among which neighbours are sought
_CANDIDATES = 64
_COPY = 0.9999  # a cosine


def neighbourhood_means(points: np.ndarray, labels: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Means of `LEAST_GROUPS` near samples of one class, each of another group.

    ``points`` have unit length. No sample is in two means, so none can be solved for.
    """
    means = []
    for label in np.unique(labels):
        members = np.flatnonzero(labels == label)
        for rows in np.array_split(members, -(-len(members) // _ROWS_AT_ONCE)):
            means += [
                points[rows[own]].mean(axis=0) for own in _bundles(points[rows], groups[rows])
            ]
    return np.array(means, np.float32).reshape(len(means), points.shape[1])


def _bundles(points: np.ndarray, groups: np.ndarray) -> list[np.ndarray]:
    """The tightest neighbourhoods choose first."""
    likeness = points @ points.T
    is_free = ~np.triu(likeness > _COPY, 1).any(axis=0)  # a mean of copies would be the sample
    likeness[groups[:, None] == groups] = -2
    np.fill_diagonal(likeness, 2)
    nearest, bundles = np.argsort(-likeness, axis=1), []
    tightness = np.take_along_axis(likeness, nearest[:, :LEAST_GROUPS], axis=1).min(axis=1)
    for row in np.argsort(-tightness, kind="stable"):
        if is_free[row]:
            near = nearest[row, is_free[nearest[row]]][:_CANDIDATES]
            firsts = np.sort(np.unique(groups[near], return_index=True)[1])[:LEAST_GROUPS]
            if len(firsts) == LEAST_GROUPS:
                bundles.append(near[firsts])
                is_free[near[firsts]] = False
    return bundles
