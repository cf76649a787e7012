"""Sums over the cells of a grid. Those of any window are then the total of its cells'."""

import math
from typing import NamedTuple

import numpy as np

from eigenlens._core.jit import kernel
from eigenlens._core.simd import element


class Cells(NamedTuple):
    """A grid over an image's planes. Places count pixels from the top left corner."""

    ys: np.ndarray  # the edges, rising; they need not be whole, nor reach the image's own
    xs: np.ndarray
    tile: tuple[int, int]  # the working size, which the planes exceed if they hold many tiles

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.ys) - 1, len(self.xs) - 1

    def homes(self, ys: np.ndarray, xs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The row and the column that hold each place; -1 outside the grid."""
        rows, columns = (
            np.searchsorted(edges, places, "right") % len(edges) - 1
            for edges, places in ((self.ys, ys), (self.xs, xs))
        )
        return rows, columns

    def histograms(
        self, codes: np.ndarray, n_bins: int, ys: np.ndarray, xs: np.ndarray
    ) -> np.ndarray:
        """(rows, columns, planes, n_bins) counts of (planes, len(ys), len(xs)) codes."""
        counts = np.zeros((*self.shape, len(codes), n_bins), np.float32)
        _count(np.ascontiguousarray(codes), *self.homes(ys, xs), counts)
        return counts

    def outer(
        self, left: np.ndarray, right: np.ndarray, ys: np.ndarray, xs: np.ndarray
    ) -> np.ndarray:
        """(rows, columns, a, b) sums of the outer products of (n, a) and (n, b) samples."""
        rows, columns = self.homes(ys, xs)
        numbers = np.where((rows < 0) | (columns < 0), -1, rows * self.shape[1] + columns)
        order = np.argsort(numbers, kind="stable")
        sums = np.zeros((*self.shape, left.shape[1], right.shape[1]), np.float32)
        ends = np.searchsorted(numbers[order], np.arange(math.prod(self.shape) + 1))
        _sum_products(left, right, order, ends, sums.reshape(-1, *sums.shape[2:]))
        return sums

    def shares(self, ys: np.ndarray, xs: np.ndarray) -> np.ndarray:
        """(rows, columns, n): how much of each of n boxes, given by (n, 2) ends, each cell has."""
        down, across = (
            np.diff(
                ((edges[:, None] - ends[:, 0]) / np.ptp(ends, axis=1).clip(1e-9)).clip(0, 1), axis=0
            )
            for edges, ends in ((self.ys, ys), (self.xs, xs))
        )
        return (down[:, None] * across).astype(np.float32)


def middles(n: int, side: int = 1) -> np.ndarray:
    """The places of a map's ``n`` rows or columns, each of which stands for ``side`` pixels."""
    return (np.arange(n) + 0.5) * side


@kernel
def _count(codes: np.ndarray, rows: np.ndarray, columns: np.ndarray, counts: np.ndarray) -> None:
    n_planes, height, width = codes.shape
    _, n_columns, _, n_bins = counts.shape
    flat, half = counts.ravel(), width // 2
    # Places outside the grid count nothing, in a cell inside it.
    firsts, ones = np.maximum(columns, 0) * n_planes * n_bins, (columns >= 0).astype(np.float32)
    for plane in range(n_planes):
        for y in range(height):
            if rows[y] < 0:
                continue
            source, target = (
                (plane * height + y) * width,
                (rows[y] * n_columns * n_planes + plane) * n_bins,
            )
            for left in range(half):  # neighbours share codes, and would wait for each other
                for x in (left, left + half):
                    at = np.uint64(target + element(firsts, x) + element(codes, source + x))
                    flat[at] += element(ones, x)
            for x in range(2 * half, width):
                flat[target + firsts[x] + codes[plane, y, x]] += ones[x]


@kernel
def _sum_products(
    left: np.ndarray, right: np.ndarray, order: np.ndarray, ends: np.ndarray, out: np.ndarray
) -> None:
    """``out[i] = left[own].T @ right[own]``, where ``own = order[ends[i] : ends[i + 1]]``."""
    most = np.max(ends[1:] - ends[:-1])
    lefts = np.empty((most, left.shape[1]), np.float32)
    rights = np.empty((most, right.shape[1]), np.float32)
    for cell in range(len(out)):
        n = ends[cell + 1] - ends[cell]
        for row in range(n):
            sample = order[ends[cell] + row]
            for i in range(left.shape[1]):
                lefts[row, i] = left[sample, i]
            for i in range(right.shape[1]):
                rights[row, i] = right[sample, i]
        if n:
            np.dot(lefts[:n].T, rights[:n], out[cell])
