"""Finding copies of one picture, so that validation never sees one on each side."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from eigenlens.core.parallel import spans
from eigenlens.heads.folds import can_be_validated
from eigenlens.images.resize import resize

_SIDE = 12
_WINDOW = 512  # neighbours in brightness among which copies are sought
_MAX_COPIES = 16
_CLOSE = 0.01  # squared distance, as a share of the thumbnail's variance and of that to others

_GRID = np.arange(_SIDE * _SIDE).reshape(_SIDE, _SIDE)
_ORBITS = np.stack(
    [
        np.rot90(grid, turns)[np.triu_indices(_SIDE // 2)]
        for grid in (_GRID, _GRID.T)
        for turns in range(4)
    ],
    axis=1,
)


def fingerprints(images: list[np.ndarray]) -> np.ndarray:
    """Grey thumbnails that saving again, resizing, flipping or turning hardly changes."""
    thumbnails = np.array([resize(image, (_SIDE, _SIDE)) for image in images], np.float32)
    grey = thumbnails.mean(axis=3).reshape(len(images), -1)
    return np.sort(grey[:, _ORBITS], axis=2).reshape(len(images), -1)


def join_copies(
    groups: np.ndarray, labels: np.ndarray, digests: np.ndarray, prints: np.ndarray
) -> np.ndarray:
    """``groups`` merged wherever they share a picture, exactly or nearly."""
    exact = _merge(groups, np.unique(digests, return_inverse=True)[1])
    first, second = _near_copies(prints)
    # A class that is all one cluster has lookalikes by nature: they are what it is told by.
    is_varied = can_be_validated(labels, _merge(exact, _components(first, second, len(groups))))
    kept = is_varied[first] & is_varied[second]
    return _merge(exact, _components(first[kept], second[kept], len(groups)))


def _near_copies(prints: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pairs that are far closer to each other than to the rest."""
    order = np.argsort(prints.mean(axis=1), kind="stable")
    pairs = []
    for span in spans(len(order), _WINDOW):
        own = order[span.start : span.stop]
        others = order[max(0, span.start - _WINDOW // 2) : span.stop + _WINDOW // 2]
        a, b = prints[own].astype(np.float64), prints[others].astype(np.float64)
        distances = np.square(a).sum(axis=1)[:, None] + np.square(b).sum(axis=1) - 2 * a @ b.T
        rank = min(_MAX_COPIES, len(others) - 1)
        scale = np.minimum(np.partition(distances, rank)[:, rank], a.var(axis=1) * a.shape[1])
        rows, columns = np.nonzero(distances < _CLOSE * scale[:, None])
        pairs.append([own[rows], others[columns]])
    first, second = np.hstack(pairs)
    return first, second


def _components(first: np.ndarray, second: np.ndarray, n_nodes: int) -> np.ndarray:
    links = sparse.coo_array((np.ones(len(first), bool), (first, second)), (n_nodes, n_nodes))
    return connected_components(links, directed=False)[1]


def _merge(groups: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The finest grouping that keeps both together, numbered in order of appearance."""
    firsts = [np.unique(g, return_index=True, return_inverse=True) for g in (groups, others)]
    leaders = np.concatenate([first[inverse] for _, first, inverse in firsts])
    return _components(np.tile(np.arange(len(groups)), 2), leaders, len(groups))
