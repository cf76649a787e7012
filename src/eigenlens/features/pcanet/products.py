"""Kernels for products of sparse histograms, given as the ``entries`` that `pooling` lists.

Entries are three arrays: values, columns, and where each cell of each row starts in those.
"""

from typing import Any

import numpy as np

from eigenlens._core.jit import inlined, kernel
from eigenlens._core.simd import LANES, aligned_zeros, element, load, multiply_add, splat, store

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
    table = aligned_zeros(n_bins * TILE)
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


@kernel
def add_weights_of_codes(
    codes: np.ndarray,
    corners: np.ndarray,
    offsets: np.ndarray,
    weights: np.ndarray,
    totals: np.ndarray,
) -> None:
    """``totals += counts @ weights``, as the sum of one row of weights for each pixel of a block.

    ``codes`` is one plane, (n, pixels), in which a block's pixels are its corner plus ``offsets``.
    ``weights`` is (blocks, bins, outputs), and ``totals`` (n, outputs rounded up to whole vectors).
    """
    (n_blocks, n_bins, n_outputs), n_pixels = weights.shape, len(offsets)
    table = aligned_zeros(n_bins * LANES)
    for block in range(n_blocks):
        for first in range(0, n_outputs, LANES):
            for code in range(n_bins):
                at = (block * n_bins + code) * n_outputs + first
                if at + LANES <= weights.size:  # the spare lanes end in the padding of the totals
                    store(table, code * LANES, load(weights, at))
                else:
                    for lane in range(min(LANES, n_outputs - first)):
                        table[code * LANES + lane] = element(weights, at + lane)
            for row in range(len(codes)):
                at, out = row * codes.shape[1] + corners[block], row * totals.shape[1] + first
                a = b = c = d = splat(0)
                for pixel in range(0, n_pixels - 3, 4):
                    a = a + load(table, _bin(codes, at, offsets, pixel))
                    b = b + load(table, _bin(codes, at, offsets, pixel + 1))
                    c = c + load(table, _bin(codes, at, offsets, pixel + 2))
                    d = d + load(table, _bin(codes, at, offsets, pixel + 3))
                for pixel in range(n_pixels - n_pixels % 4, n_pixels):
                    a = a + load(table, _bin(codes, at, offsets, pixel))
                store(totals, out, load(totals, out) + ((a + b) + (c + d)))


@kernel
def add_weights_to_codes(
    codes: np.ndarray,
    corners: np.ndarray,
    offsets: np.ndarray,
    weights: np.ndarray,
    totals: np.ndarray,
) -> None:
    """``totals += counts.T @ weights``: the transpose of `add_weights_of_codes`."""
    (n_blocks, n_bins, n_outputs), n_pixels = totals.shape, len(offsets)
    table, flat = aligned_zeros(n_bins * LANES), totals.reshape(-1)
    for block in range(n_blocks):
        for first in range(0, n_outputs, LANES):
            for row in range(len(codes)):
                at = row * codes.shape[1] + corners[block]
                weight = load(weights, row * weights.shape[1] + first)
                for pixel in range(0, n_pixels - 3, 4):
                    for step in range(4):  # unrolled, which a loop of unknown length is not
                        out = _bin(codes, at, offsets, pixel + step)
                        store(table, out, load(table, out) + weight)
                for pixel in range(n_pixels - n_pixels % 4, n_pixels):
                    out = _bin(codes, at, offsets, pixel)
                    store(table, out, load(table, out) + weight)
            for code in range(n_bins):
                for lane in range(min(LANES, n_outputs - first)):
                    out = (block * n_bins + code) * n_outputs + first + lane
                    flat[np.uint64(out)] += element(table, code * LANES + lane)
                store(table, code * LANES, splat(0))


@inlined
def _bin(codes: np.ndarray, corner: int, offsets: np.ndarray, pixel: int) -> np.intp:
    return np.intp(element(codes, corner + element(offsets, pixel))) * LANES
