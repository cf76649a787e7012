"""Pieces of kernels that work on one image's planes, in scratch where the edges are repeated.

Rows start on a cache line, and lie ``stride`` apart. A plane is known by the index of its first
pixel. Lanes past a row's end hold anything, and never leave the scratch.
"""

from typing import Any

import numpy as np

from eigenlens._core.jit import inlined
from eigenlens._core.simd import (
    LANES,
    aligned_zeros,
    element,
    load,
    load_interleaved,
    load_some,
    multiply_add,
    splat,
    store,
    whole_vectors,
)


@inlined
def padded_planes(n_planes: int, height: int, width: int) -> tuple[np.ndarray, int, int, int]:
    """The scratch, its first pixel, its stride, and the step from one plane to the next."""
    stride = whole_vectors(width + 2)
    step = (height + 2) * stride
    return aligned_zeros(n_planes * step + 3 * LANES), LANES + stride, stride, step


@inlined
def mix_channels(
    planes: np.ndarray, image: int, axes: np.ndarray, out: np.ndarray, where: Any
) -> None:
    """A plane for each row of ``axes``: an image's channels times that row's weights.

    ``where`` is what `padded_planes` gave beside the scratch.
    """
    (n_channels, height, width), (first, stride, step) = planes.shape[1:], where
    for y in range(height):
        for axis in range(len(axes)):
            row = first + axis * step + y * stride
            for channel in range(0, n_channels, 3):  # three at a time, as most images have them
                a, p = _channel(planes, image, y, axes, axis, channel)
                b, q = _channel(planes, image, y, axes, axis, channel + 1)
                c, r = _channel(planes, image, y, axes, axis, channel + 2)
                for x in range(0, width, LANES):
                    mixed = load(out, row + x) if channel else splat(0)
                    mixed = multiply_add(load_some(planes, a + x, width - x), p, mixed)
                    mixed = multiply_add(load_some(planes, b + x, width - x), q, mixed)
                    store(out, row + x, multiply_add(load_some(planes, c + x, width - x), r, mixed))
    for axis in range(len(axes)):
        repeat_edges(out, first + axis * step, stride, height, width)


@inlined
def _channel(
    planes: np.ndarray, image: int, y: int, axes: np.ndarray, axis: int, channel: int
) -> tuple[int, Any]:
    """Where a channel's row starts, and its weight; past the last channel, 0."""
    n_channels, height, width = planes.shape[1:]
    own = min(channel, n_channels - 1)
    weight = element(axes, axis * n_channels + own) if own == channel else np.float32(0)
    return ((image * n_channels + own) * height + y) * width, splat(weight)


@inlined
def repeat_edges(padded: np.ndarray, first: int, stride: int, height: int, width: int) -> None:
    """Fill the margin of one pixel."""
    last = first + (height - 1) * stride
    for x in range(0, width, LANES):
        store(padded, first - stride + x, load(padded, first + x))
        store(padded, last + stride + x, load(padded, last + x))
    for at in range(first - stride, last + 2 * stride, stride):
        padded[np.uint64(at - 1)] = element(padded, at)
        padded[np.uint64(at + width)] = element(padded, at + width - 1)


@inlined
def halve_in_place(padded: np.ndarray, first: int, stride: int, height: int, width: int) -> None:
    """Means of 2x2 pixels, of which there are ``height`` by ``width``."""
    for y in range(height):
        for x in range(0, width, LANES):
            a, b = load_interleaved(padded, first + 2 * (y * stride + x), 2)
            c, d = load_interleaved(padded, first + 2 * (y * stride + x) + stride, 2)
            store(padded, first + y * stride + x, splat(0.25) * ((a + c) + (b + d)))
    repeat_edges(padded, first, stride, height, width)


@inlined
def gradient(padded: np.ndarray, at: int, stride: int) -> tuple[Any, Any]:
    """Central differences, down and across."""
    down = load(padded, at + stride) - load(padded, at - stride)
    return down, load(padded, at + 1) - load(padded, at - 1)
