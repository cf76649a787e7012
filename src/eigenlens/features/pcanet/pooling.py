"""Histograms of codes: equation 12, and the spatial pyramid.

A *cell* is the unit that yields one histogram: one block, or for the pyramid a rectangle of
blocks, of whose histograms it takes the maximum. It is a row of five numbers: the plane of codes,
the top and left of its first block, and how many blocks it has down and across.
"""

from functools import lru_cache
from itertools import product

import numpy as np

from eigenlens._core.jit import inlined, kernel
from eigenlens._core.simd import count_bits, element, nonzero_bits, store_shifted

PYRAMID_SIDES = (4, 2, 1)
_WORD = 64  # bins tested for zero at once
_GROUP_BINS = 2048
_SET_BITS = np.array(  # of each byte, first in its row
    [sorted(range(8), key=lambda bit: not byte >> bit & 1) for byte in range(256)], np.int32
)

Pair = tuple[int, int]


def block_corners(length: int, block: int, stride: int) -> range:
    """Where blocks start along one axis; a partial block is dropped."""
    return range(0, length - block + 1, stride)


@lru_cache(maxsize=16)
def list_cells(shape: tuple[int, ...], block: Pair, stride: Pair, pyramid: bool) -> np.ndarray:
    """The cells of codes of ``shape`` (planes, H, W), in the order of the features."""
    spans = []
    for side in PYRAMID_SIDES if pyramid else (None,):
        down, across = (_spans(*axis, side) for axis in zip(shape[1:], block, stride, strict=True))
        spans += [(top, left, m, n) for (top, m), (left, n) in product(down, across)]
    planes = np.repeat(np.arange(shape[0]), len(spans))
    return np.column_stack([planes, np.tile(spans, (shape[0], 1))]).astype(np.int64)


def _spans(length: int, block: int, stride: int, side: int | None) -> list[Pair]:
    """The first corner and the number of blocks of each cell along one axis."""
    corners = block_corners(length, block, stride)
    if side is None:
        return [(corner, 1) for corner in corners]
    homes = [(2 * corner + block) * side // (2 * length) for corner in corners]
    return [
        (corners[homes.index(cell)], homes.count(cell)) if cell in homes else (0, 0)
        for cell in range(side)
    ]


@kernel
def cell_histograms(
    codes: np.ndarray,
    cells: np.ndarray,
    block: Pair,
    stride: Pair,
    n_bins: int,
    sqrt: bool,
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
) -> None:
    """The non-zero bins of each cell of each image, as the ``columns`` and ``values`` of a CSR.

    Cell ``c`` of image ``i`` fills them from ``starts[i * len(cells) + c]``, and ``starts`` gets
    one more entry for the end. With empty ``values``, only ``starts`` is written.
    """
    n_images, n_planes, height, width = codes.shape
    # Cells are counted a group at a time: reading a count just after its last increment stalls.
    group = max(1, _GROUP_BINS // n_bins)
    counts, spare = np.zeros(group * n_bins + _WORD, np.uint16), np.zeros(n_bins, np.uint16)
    used, offsets = (
        np.empty(group * n_bins + _WORD, np.int32),
        np.empty(block[0] * block[1], np.int32),
    )
    for pixel in range(len(offsets)):
        offsets[pixel] = pixel // block[1] * width + pixel % block[1]
    end = 0
    for image in range(n_images):
        for first in range(0, len(cells), group):
            last, n_used = min(first + group, len(cells)), 0
            for cell in range(first, last):
                at = ((image * n_planes + cells[cell, 0]) * height + cells[cell, 1]) * width
                at, origin = at + cells[cell, 2], (cell - first) * n_bins
                n_down, n_across = cells[cell, 3], cells[cell, 4]
                if n_down * n_across == 1:
                    _count_block(codes, at, offsets, counts, origin)
                    continue
                for member in range(n_down * n_across):
                    step = member // n_across * stride[0] * width + member % n_across * stride[1]
                    _count_block(codes, at + step, offsets, spare, 0)
                    for code in range(n_bins):
                        slot = np.uint64(origin + code)
                        counts[slot] = max(counts[slot], spare[code])
                        spare[code] = 0
            for cell in range(first, last):
                starts[image * len(cells) + cell] = end + n_used
                n_used = _list_used(
                    counts, (cell - first) * n_bins, n_bins, used, n_used, len(values) > 0
                )
            for i in range(n_used if len(values) else 0):
                columns[np.uint64(end + i)] = first * n_bins + used[i]
            for i in range(n_used if len(values) else 0):
                values[np.uint64(end + i)] = counts[np.uint32(used[i])]
            for i in range(n_used if len(values) and sqrt else 0):
                values[np.uint64(end + i)] = np.sqrt(values[np.uint64(end + i)])
            end += n_used
            for code in range(len(counts)):
                counts[code] = 0
    starts[n_images * len(cells)] = end


@inlined
def _count_block(
    codes: np.ndarray, at: int, offsets: np.ndarray, counts: np.ndarray, origin: int
) -> None:
    n_pixels = len(offsets)
    for pixel in range(0, n_pixels - 3, 4):
        for step in range(4):  # unrolled, which a loop of unknown length is not
            counts[np.uint64(origin + element(codes, at + element(offsets, pixel + step)))] += 1
    for pixel in range(n_pixels - n_pixels % 4, n_pixels):
        counts[np.uint64(origin + element(codes, at + element(offsets, pixel)))] += 1


@inlined
def _list_used(
    counts: np.ndarray, origin: int, n_bins: int, used: np.ndarray, n_used: int, writes: bool
) -> int:
    """Append one cell's non-zero bins, 8 at a time: a branch on each would mostly guess wrong."""
    own = ~np.uint64(0) >> np.uint64(max(0, _WORD - n_bins))
    for first in range(origin, origin + n_bins, _WORD):
        bits = nonzero_bits(counts, first) & own
        if not writes:
            n_used += count_bits(bits)
        elif bits:
            for shift in range(0, _WORD, 8):
                byte = (bits >> np.uint64(shift)) & np.uint64(255)
                store_shifted(used, n_used, _SET_BITS, byte, first + shift)
                n_used += count_bits(byte)
    return n_used
