"""Antialiased resizing of (H, W, C) arrays, in kernels that release the GIL."""

from functools import lru_cache

import numpy as np

from eigenlens.core.jit import kernel
from eigenlens.images.levels import eight_bit_twin

_TAPS_AT_ONCE = 4


def resize(image: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Resize an (H, W, C) or (H, W) image to ``size`` (height, width) with a bicubic filter.

    The filter is Pillow's, widened when shrinking. uint8 stays uint8; all else becomes float32.
    """
    height, width = size
    if image.shape[:2] == (height, width):
        return image
    dtype = np.uint8 if image.dtype == np.uint8 else np.float32
    rows = _read_only(np.ascontiguousarray(image, dtype).reshape(len(image), -1))
    n_channels = rows.shape[1] // image.shape[1]
    shorter = np.empty((height, rows.shape[1]), np.float32)
    _mix_rows(rows, *_bicubic_taps(len(image), height), shorter)
    # Columns are mixed as the rows of the transpose, so that both passes run along memory.
    columns = np.empty((image.shape[1], n_channels * height), np.float32)
    _transpose(shorter, columns.reshape(-1, height), False)
    narrower = np.empty((width, n_channels * height), np.float32)
    _mix_rows(_read_only(columns), *_bicubic_taps(image.shape[1], width), narrower)
    result = np.empty((height, width * n_channels), dtype)
    _transpose(narrower.reshape(-1, height), result, dtype == np.uint8)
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
    _block_means(_read_only(rows.reshape(height, -1)), factor, means)
    if pixels.dtype.kind != "f":
        means = np.floor(means + 0.5)
    return (means if white == 255 else means * white / 255).astype(image.dtype)


def _read_only(array: np.ndarray) -> np.ndarray:
    """Decoders give read-only arrays; making all so saves compiling each kernel twice."""
    view = array.view()
    view.flags.writeable = False
    return view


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
    return sources.clip(0, n_in - 1), weights.astype(np.float32)


@kernel
def _mix_rows(rows: np.ndarray, sources: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    """out[i] = sum over t of weights[i, t] * rows[sources[i, t]]."""
    for i in range(out.shape[0]):
        mixed = out[i]
        for x in range(mixed.size):
            mixed[x] = 0
        for t in range(0, sources.shape[1], _TAPS_AT_ONCE):
            a, b = rows[sources[i, t]], rows[sources[i, t + 1]]
            c, d = rows[sources[i, t + 2]], rows[sources[i, t + 3]]
            wa, wb, wc, wd = weights[i, t], weights[i, t + 1], weights[i, t + 2], weights[i, t + 3]
            for x in range(mixed.size):
                mixed[x] += (wa * np.float32(a[x]) + wb * np.float32(b[x])) + (
                    wc * np.float32(c[x]) + wd * np.float32(d[x])
                )


@kernel
def _transpose(values: np.ndarray, out: np.ndarray, to_levels: bool) -> None:
    """out = values.T, rounded and clipped to 0..255 if ``to_levels``."""
    if to_levels:
        flat = values.reshape(-1)
        for i in range(flat.size):
            flat[i] = min(max(flat[i] + np.float32(0.5), np.float32(0)), np.float32(255))
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            out[i, j] = values[j, i]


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
