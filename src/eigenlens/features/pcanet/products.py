"""Kernels for products of sparse histograms, given as the ``entries`` that `pooling` lists.

Entries are three arrays: values, columns, and where each cell of each row starts in those.
"""

from typing import Any

import numpy as np

from eigenlens._core.jit import inlined, kernel
from eigenlens._core.simd import LANES, element, load, multiply_add, splat, store

TILE = 4 * LANES
HALF_TILE = TILE // 2


@kernel
def add_gram(
    left: Any, right: Any, n_cells: int, n_bins: int, lower_only: bool, tiles: np.ndarray
) -> None:
    """``tiles[t, i, j] += left[i] . right[t * TILE + j]``.

    One cell of a tile of right rows is spread into a small dense table, so that each non-zero bin
    on the left costs one vector row of it.
    """
    values, columns, starts = left
    right_values, right_columns, right_starts = right
    n_left, n_right = tiles.shape[1], (len(right_starts) - 1) // n_cells
    table = np.zeros(n_bins * TILE, np.float32)
    for tile in range(len(tiles)):
        for cell in range(n_cells):
            origin = -cell * n_bins * TILE
            for at in range(len(table)):
                table[at] = 0
            for j in range(min(TILE, n_right - tile * TILE)):
                own = (tile * TILE + j) * n_cells + cell
                for entry in range(right_starts[own], right_starts[own + 1]):
                    at = origin + element(right_columns, entry) * TILE + j
                    table[np.uint64(at)] = element(right_values, entry)
            for i in range(tile * TILE if lower_only else 0, n_left):
                span = element(starts, i * n_cells + cell), element(starts, i * n_cells + cell + 1)
                out = (tile * n_left + i) * TILE
                _add_rows(values, columns, span, table, origin, TILE, True, tiles, out)


@kernel
def add_weighted(
    entries: Any, n_cells: int, weights: np.ndarray, n_outputs: int, totals: np.ndarray
) -> None:
    """``totals += entries @ weights``, for flat weights with ``n_outputs`` to a row.

    Rows of ``totals`` are whole half tiles long, and so ``weights`` is read up to that far past its
    last row.
    """
    values, columns, starts = entries
    n_rows, width = totals.shape
    for first in range(0, width, TILE):
        is_whole = width - first >= TILE
        for i in range(n_rows):
            span = element(starts, i * n_cells), element(starts, (i + 1) * n_cells)
            out = i * width + first
            _add_rows(values, columns, span, weights, first, n_outputs, is_whole, totals, out)


@inlined
def _add_rows(
    values: np.ndarray,
    columns: np.ndarray,
    span: tuple[int, int],
    table: np.ndarray,
    origin: int,
    stride: int,
    is_whole: bool,
    totals: np.ndarray,
    out: int,
) -> None:
    """Add to a tile of ``totals``, or half of one, each entry times its row of ``table``."""
    a = b = c = d = splat(0)
    for entry in range(span[0], span[1]):
        at, value = origin + element(columns, entry) * stride, splat(element(values, entry))
        a = multiply_add(value, load(table, at), a)
        b = multiply_add(value, load(table, at + LANES), b)
        if is_whole:
            c = multiply_add(value, load(table, at + 2 * LANES), c)
            d = multiply_add(value, load(table, at + 3 * LANES), d)
    store(totals, out, load(totals, out) + a)
    store(totals, out + LANES, load(totals, out + LANES) + b)
    if is_whole:
        store(totals, out + 2 * LANES, load(totals, out + 2 * LANES) + c)
        store(totals, out + 3 * LANES, load(totals, out + 3 * LANES) + d)
