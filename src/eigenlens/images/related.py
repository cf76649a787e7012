"""Finding copies of one picture, so that validation never sees one on each side."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from eigenlens._core.inputs import can_be_validated
from eigenlens._core.parallel import spans
from eigenlens.images.layout import luma
from eigenlens.images.resize import resize

_SIDE = 12
_WINDOW = 2048  # neighbours on each side, along the main axis, among which copies are sought
_MAX_COPIES = 16
_SAME = 1e-5  # squared distance between thumbnails of length 1
_CLOSE = 0.02  # the same, and also as a share of that to the next images
_FLAT = 1.5  # levels of deviation, below which a thumbnail says nothing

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
    """Thumbnails that saving again, resizing, brightening, flipping or turning hardly change."""
    thumbnails = np.array([resize(image, (_SIDE, _SIDE)) for image in images], np.float32)
    grey = (luma(thumbnails) if thumbnails.shape[3] == 3 else thumbnails.mean(axis=3)).reshape(
        len(images), -1
    )
    prints = np.sort(grey[:, _ORBITS], axis=2).reshape(len(images), -1)
    prints -= prints.mean(axis=1, keepdims=True)
    deviations = prints.std(axis=1, keepdims=True)
    return prints / np.where(deviations > _FLAT, deviations * prints.shape[1] ** 0.5, np.inf)


def join_copies(
    groups: np.ndarray, labels: np.ndarray, digests: np.ndarray, prints: np.ndarray
) -> np.ndarray:
    """``groups`` merged wherever they share a picture, exactly or nearly."""
    n, usable = len(groups), np.flatnonzero(prints.any(axis=1))
    first, second = _close_pairs(prints, usable, is_strict=True)
    copies = _merge(digests, _components(first, second, n))
    distinct = np.intersect1d(usable, np.unique(copies, return_index=True)[1])
    first, second = _close_pairs(prints, distinct, is_strict=False)
    # A class that is all one cluster has lookalikes by nature: they are what it is told by.
    is_varied = can_be_validated(labels, _merge(copies, _components(first, second, n)))
    kept = is_varied[first] & is_varied[second]
    copies = _merge(copies, _components(first[kept], second[kept], n))
    # A picture in many groups, such as a blank tile, leaves them: it would chain them all together.
    n_homes = np.bincount(np.unique(np.column_stack([copies, groups]), axis=0)[:, 0])
    return _merge(np.where(n_homes[copies] > 2, -1 - copies, groups), copies)


def _close_pairs(prints: np.ndarray, rows: np.ndarray, is_strict: bool) -> Any:
    """Pairs of ``rows`` that are the same; or else far closer to each other than to the rest."""
    pairs = [np.empty((2, 0), int)]
    main_axis = np.linalg.eigh(prints.T @ prints)[1][:, -1]
    order = rows[np.argsort(prints[rows] @ main_axis, kind="stable")]
    window = 64 if is_strict else _WINDOW
    for span in spans(len(order), 256):
        own = order[span.start : span.stop]
        others = order[max(0, span.start - window) : span.stop + window]
        distances = 2 - 2 * prints[own] @ prints[others].T
        limits = np.full(len(own), _SAME if is_strict else _CLOSE)
        if not is_strict:
            crowded = np.count_nonzero(distances < _CLOSE, axis=1) > 1
            rank = min(_MAX_COPIES, len(others) - 1)
            limits[crowded] *= np.partition(distances[crowded], rank)[:, rank].clip(max=1)
        close = distances < limits[:, None]
        found = np.flatnonzero(close.any(axis=1))
        # Linking each to its first and last match joins a cluster without listing every pair.
        for match in (close.argmax(axis=1), -1 - close[:, ::-1].argmax(axis=1)):
            pairs.append(np.array([own[found], others[match[found]]]))
    return np.hstack(pairs)


def _components(first: np.ndarray, second: np.ndarray, n_nodes: int) -> np.ndarray:
    links = sparse.coo_array((np.ones(len(first), bool), (first, second)), (n_nodes, n_nodes))
    return connected_components(links, directed=False)[1]


def _merge(groups: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The finest grouping that keeps both together, numbered in order of appearance."""
    firsts = [np.unique(g, return_index=True, return_inverse=True) for g in (groups, others)]
    leaders = np.concatenate([first[inverse] for _, first, inverse in firsts])
    return _components(np.tile(np.arange(len(groups)), 2), leaders, len(groups))
