"""Antialiased resizing of (H, W, C) arrays, in kernels that release the GIL."""

from functools import lru_cache
from itertools import groupby
from typing import Any

import numpy as np

from eigenlens._core.jit import inlined, kernel
from eigenlens._core.simd import (
    LANES,
    aligned_zeros,
    element,
    interleaved,
    load,
    load_some,
    load_tile,
    maximum,
    minimum,
    multiply_add,
    splat,
    store,
    store_some,
    store_tile,
    whole_vectors,
)
from eigenlens.images.layout import read_only
from eigenlens.images.levels import eight_bit_twin

_TAPS_AT_ONCE = 4
_BATCH_BYTES = 2**19


def resize(image: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Resize an (H, W, C) or (H, W) image to ``size`` (height, width) with a bicubic filter.

    The filter is Pillow's, widened when shrinking. uint8 stays uint8; all else becomes float32.
    """
    return resize_each([image], size)[0]


def resize_each(images: list[np.ndarray], size: tuple[int, int]) -> list[np.ndarray]:
    """`resize` each image. Small neighbours of one shape and type share a call."""
    resized: list[np.ndarray] = []
    for (shape, dtype), group in groupby(images, key=lambda image: (image.shape, image.dtype)):
        run = list(group)
        if shape[:2] == size:
            resized += run
            continue
        taps = *_bicubic_taps(shape[0], size[0]), *_bicubic_taps(shape[1], size[1])
        kind, count = (
            np.uint8 if dtype == np.uint8 else np.float32,
            _BATCH_BYTES // run[0].nbytes + 1,
        )
        for start in range(0, len(run), count):
            own = run[start : start + count]
            batch = np.ascontiguousarray(own if len(own) > 1 else own[0], kind)
            batch = batch.reshape(len(own), *shape[:2], -1)
            out = np.empty((len(own), *size, batch.shape[3]), kind)
            _resample(read_only(batch), *taps, dtype == np.uint8, out)
            resized.extend(out.reshape(len(own), *size, *shape[2:]))
    return resized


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
    return sources.clip(0, n_in - 1), weights.astype(np.float32)


@kernel
def _resample(
    images: np.ndarray,
    row_sources: np.ndarray,
    row_weights: np.ndarray,
    column_sources: np.ndarray,
    column_weights: np.ndarray,
    to_levels: bool,
    out: np.ndarray,
) -> None:
    """Mix rows, then columns as the rows of the transpose, so that both passes run along memory."""
    n, height, width, n_channels = out.shape
    n_in, n_out = images.shape[2] * n_channels, width * n_channels
    stride = (whole_vectors(n_in) // LANES | 1) * LANES  # odd, so that rows do not collide in cache
    strip, columns = aligned_zeros(LANES * stride), aligned_zeros(stride * LANES)
    square, mixed = aligned_zeros(LANES * LANES), aligned_zeros(whole_vectors(n_out) * LANES)
    for image in range(n):
        for top in range(0, height, LANES):
            n_rows = min(LANES, height - top)
            for y in range(n_rows):
                where = image * images.shape[1] * n_in, n_in, n_in
                _mix(images, where, row_sources, row_weights, top + y, strip, y * stride)
            for x in range(0, n_in, LANES):
                store_tile(
                    columns, x * LANES, LANES, interleaved(load_tile(strip, x, stride, LANES))
                )
            for x in range(width):
                where = 0, n_channels * LANES, n_channels * LANES
                _mix(columns, where, column_sources, column_weights, x, mixed, x * where[1])
            for at in range(0, n_out * LANES if to_levels else 0, LANES):
                store(
                    mixed, at, minimum(maximum(load(mixed, at) + splat(0.5), splat(0)), splat(255))
                )
            for x in range(0, n_out, LANES):
                store_tile(square, 0, LANES, interleaved(load_tile(mixed, x * LANES, LANES, LANES)))
                for y in range(n_rows):
                    at = (image * height + top + y) * n_out + x
                    store_some(out, at, load(square, y * LANES), n_out - x)


@inlined
def _mix(
    rows: np.ndarray,
    where: Any,
    sources: np.ndarray,
    weights: np.ndarray,
    i: int,
    out: np.ndarray,
    at: int,
) -> None:
    """``out[at:]`` becomes the sum over ``t`` of ``weights[i, t] * rows[sources[i, t]]``.

    ``where`` is the first row's place, the step between rows, and their length.
    """
    (first, step, length), n_taps = where, sources.shape[1]
    for tap in range(i * n_taps, (i + 1) * n_taps, _TAPS_AT_ONCE):
        a, p = first + element(sources, tap) * step, splat(element(weights, tap))
        b, q = first + element(sources, tap + 1) * step, splat(element(weights, tap + 1))
        c, r = first + element(sources, tap + 2) * step, splat(element(weights, tap + 2))
        d, s = first + element(sources, tap + 3) * step, splat(element(weights, tap + 3))
        for x in range(0, length, LANES):
            total = load(out, at + x) if tap > i * n_taps else splat(0)
            total = multiply_add(load_some(rows, a + x, length - x), p, total)
            total = multiply_add(load_some(rows, b + x, length - x), q, total)
            total = multiply_add(load_some(rows, c + x, length - x), r, total)
            store(out, at + x, multiply_add(load_some(rows, d + x, length - x), s, total))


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
