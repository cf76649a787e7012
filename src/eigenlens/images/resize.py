"""Antialiased resizing of (H, W, C) arrays, in kernels that release the GIL."""

from functools import lru_cache

import numpy as np

from eigenlens._core.jit import inlined, kernel
from eigenlens.images.layout import read_only
from eigenlens.images.levels import eight_bit_twin

_TAPS_AT_ONCE = 4
_STRIP = 32  # output rows made together, so that their floats stay in the cache
_TILE = 8  # rows transposed together


def resize(image: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Resize an (H, W, C) or (H, W) image to ``size`` (height, width) with a bicubic filter.

    The filter is Pillow's, widened when shrinking. uint8 stays uint8; all else becomes float32.
    """
    height, width = size
    if image.shape[:2] == (height, width):
        return image
    dtype = np.uint8 if image.dtype == np.uint8 else np.float32
    rows = read_only(np.ascontiguousarray(image, dtype).reshape(len(image), -1))
    n_channels = rows.shape[1] // image.shape[1]
    result = np.empty((height, width * n_channels), dtype)
    down, across = _bicubic_taps(len(image), height), _bicubic_taps(image.shape[1], width)
    _resample(rows, *down, *across, result, dtype == np.uint8)
    return result.reshape(height, width, *image.shape[2:])


def shrink(image: np.ndarray, factor: int) -> np.ndarray:
    """Average blocks of ``factor`` x ``factor`` pixels, keeping the type and the scale.

    An 8-bit picture in a wider type stays one, so that it remains equal to its uint8 twin.
    """
    pixels, white = eight_bit_twin(image) or (image, 255)
    rows = np.ascontiguousarray(
        pixels, pixels.dtype if pixels.dtype in (np.uint8, np.uint16) else np.float32
    )
    height, width, n_channels = image.shape
    means = np.empty((-(-height // factor), -(-width // factor), n_channels))
    _block_means(read_only(rows.reshape(height, -1)), factor, means)
    if pixels.dtype.kind != "f":
        means = np.floor(means + 0.5)
    return (means if white == 255 else means * white / 255).astype(image.dtype)


@lru_cache(maxsize=1024)
def _bicubic_taps(n_in: int, n_out: int) -> tuple[np.ndarray, np.ndarray]:
    """For each output row, the input rows that it mixes and their weights: (n_out, taps) each."""
    stretch = max(n_in / n_out, 1.0)
    centres = (np.arange(n_out)[:, None] + 0.5) * (n_in / n_out)
    n_taps = _TAPS_AT_ONCE * int(np.ceil(4 * stretch / _TAPS_AT_ONCE))
    sources = np.floor(centres - 2 * stretch + 0.5).astype(np.int64) + np.arange(n_taps)
    x = np.abs(sources + 0.5 - centres) / stretch
    weights = np.where(x < 1, (1.5 * x - 2.5) * x * x + 1, ((2.5 - 0.5 * x) * x - 4) * x + 2)
    weights[(x >= 2) | (sources < 0) | (sources >= n_in)] = 0
    weights /= weights.sum(axis=1, keepdims=True)
    return sources.clip(0, n_in - 1).astype(np.uint64), weights.astype(np.float32)


@kernel
def _resample(
    rows: np.ndarray,
    row_sources: np.ndarray,
    row_weights: np.ndarray,
    column_sources: np.ndarray,
    column_weights: np.ndarray,
    out: np.ndarray,
    to_levels: bool,
) -> None:
    """Mix rows, then columns as the rows of the transpose, so that both passes run along memory."""
    width = len(column_sources)
    n_channels = out.shape[1] // width
    tile = np.zeros((_TILE, rows.shape[1]), np.float32)
    columns = np.zeros((rows.shape[1] // n_channels, n_channels * _STRIP), np.float32)
    mixed = np.empty((width, n_channels * _STRIP), np.float32)
    flat_columns, flat_mixed = columns.reshape(-1), mixed.reshape(-1)
    for top in range(0, len(out), _STRIP):
        n_rows = min(_STRIP, len(out) - top)
        for first in range(0, n_rows, _TILE):
            span = slice(top + first, top + first + _TILE)
            _mix_rows(rows, row_sources[span], row_weights[span], tile)
            target = flat_columns[first:]
            for x in range(tile.shape[1]):
                for y in range(_TILE):
                    target[x * _STRIP + y] = tile[y, x]
        _mix_rows(columns, column_sources, column_weights, mixed)
        if to_levels:
            for i in range(flat_mixed.size):
                value = flat_mixed[i] + np.float32(0.5)
                flat_mixed[i] = min(max(value, np.float32(0)), np.float32(255))
        for y in range(n_rows):
            source, row = flat_mixed[y:], out[top + y]
            for x in range(row.size):
                row[x] = source[x * _STRIP]


@inlined
def _mix_rows(rows: np.ndarray, sources: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    """out[i] = sum over t of weights[i, t] * rows[sources[i, t]]."""
    for i in range(len(sources)):
        for x in range(out.shape[1]):
            out[i, x] = 0
        for t in range(0, sources.shape[1], _TAPS_AT_ONCE):
            a, b, c, d = sources[i, t], sources[i, t + 1], sources[i, t + 2], sources[i, t + 3]
            wa, wb, wc, wd = weights[i, t], weights[i, t + 1], weights[i, t + 2], weights[i, t + 3]
            for x in range(out.shape[1]):
                near = wa * np.float32(rows[a, x]) + wb * np.float32(rows[b, x])
                far = wc * np.float32(rows[c, x]) + wd * np.float32(rows[d, x])
                out[i, x] += near + far


@kernel
def _block_means(rows: np.ndarray, factor: int, out: np.ndarray) -> None:
    """Means of the blocks of an image given as (H, W * C); those at the far edges may be short."""
    n_channels = out.shape[2]
    width = rows.shape[1] // n_channels
    sums = np.empty(rows.shape[1])
    for i in range(out.shape[0]):
        top, bottom = i * factor, min((i + 1) * factor, rows.shape[0])
        for x in range(sums.size):
            sums[x] = 0
        for y in range(top, bottom):
            for x in range(sums.size):
                sums[x] += rows[y, x]
        for j in range(out.shape[1]):
            left, right = j * factor, min((j + 1) * factor, width)
            for c in range(n_channels):
                total = 0.0
                for x in range(left, right):
                    total += sums[x * n_channels + c]
                out[i, j, c] = total / ((bottom - top) * (right - left))
