"""Counting codes over a whole image, or over a few large blocks of it."""

import math
from functools import lru_cache

import numpy as np

from eigenlens._core.jit import kernel
from eigenlens._core.simd import element


def image_histograms(codes: np.ndarray, n_bins: int) -> np.ndarray:
    """Counts (..., n_bins) over the last axis of ``codes``, as float32."""
    edges = np.array([0, 1]), np.array([0, codes.shape[-1]])
    return _count(codes[..., None, :], n_bins, *edges)[..., 0, 0, :]


def block_histograms(
    codes: np.ndarray, n_bins: int, tops: range, lefts: range, block: tuple[int, int]
) -> np.ndarray:
    """Counts (..., tops, lefts, n_bins) over the last two axes. Blocks share their pieces."""
    (ys, down), (xs, across) = _pieces(tops, block[0]), _pieces(lefts, block[1])
    counts = across @ _count(codes, n_bins, ys, xs)
    blocks = down @ counts.reshape(*counts.shape[:-2], -1)
    return blocks.reshape(*blocks.shape[:-1], len(lefts), n_bins)


@lru_cache(maxsize=16)
def _pieces(corners: range, side: int) -> tuple[np.ndarray, np.ndarray]:
    """The edges of all the blocks along one axis, and which pieces between them each block has."""
    starts = np.array(corners)[:, None]
    edges = np.union1d(starts, starts + side)
    return edges, ((edges[:-1] >= starts) & (edges[1:] <= starts + side)).astype(np.float32)


def _count(codes: np.ndarray, n_bins: int, ys: np.ndarray, xs: np.ndarray) -> np.ndarray:
    counts = np.empty((*codes.shape[:-2], len(ys) - 1, len(xs) - 1, n_bins), np.float32)
    planes = np.ascontiguousarray(codes).reshape(math.prod(codes.shape[:-2]), *codes.shape[-2:])
    _count_pieces(planes, ys, xs, counts.reshape(-1, n_bins))
    return counts


@kernel
def _count_pieces(codes: np.ndarray, ys: np.ndarray, xs: np.ndarray, counts: np.ndarray) -> None:
    # Neighbours often share a code, and must not wait for each other's increments.
    (n_planes, height, width), n_bins = codes.shape, counts.shape[1]
    tallies, out = np.zeros((4, n_bins + 16), np.int32), 0  # padded against collisions in cache
    a, b, c, d = tallies[0], tallies[1], tallies[2], tallies[3]
    for plane in range(n_planes):
        for row in range(len(ys) - 1):
            for column in range(len(xs) - 1):
                length = xs[column + 1] - xs[column]
                for y in range(ys[row], ys[row + 1]):
                    first = (plane * height + y) * width + xs[column]
                    for at in range(first, first + length - 3, 4):
                        a[element(codes, at)] += 1
                        b[element(codes, at + 1)] += 1
                        c[element(codes, at + 2)] += 1
                        d[element(codes, at + 3)] += 1
                    for at in range(first + length - length % 4, first + length):
                        a[element(codes, at)] += 1
                for code in range(n_bins):
                    counts[out, code] = np.float32(a[code] + b[code] + c[code] + d[code])
                    a[code] = b[code] = c[code] = d[code] = 0
                out += 1
