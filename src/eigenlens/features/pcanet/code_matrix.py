"""Block histograms kept as the codes that they count, which take a hundredth of the room.

Every product expands a slab of cells at a time into sparse rows, and throws it away.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
from scipy import sparse

from eigenlens._core.checks import check_integer, check_option, check_pair
from eigenlens._core.errors import InputError
from eigenlens._core.matrix import FeatureMatrix, StoredMatrix, dense
from eigenlens._core.parallel import map_chunks, spans
from eigenlens._core.simd import LANES
from eigenlens._core.state import expect, expect_array
from eigenlens.features.histograms import block_histograms
from eigenlens.features.pcanet.pooling import Pair, block_corners, cell_histograms, list_cells
from eigenlens.features.pcanet.products import (
    HALF_TILE,
    TILE,
    add_gram,
    add_weighted,
    add_weights_of_codes,
    add_weights_to_codes,
)
from eigenlens.features.pcanet.settings import MAX_BLOCK_PIXELS, MAX_FEATURES, MAX_HASHED_FILTERS

_SLAB_ENTRIES = 2**18
_GRAM_ROWS = 2048
_FEW_BLOCKS = 256  # of a plane, which are quickest summed from their pieces
_FEW_ROWS, _PLANE_BYTES = 8, 2**19
# On a flat background a sum by pixels rounds the same way each time, so it must be short.
_ROWS_BY_PIXELS, _BLOCK_BY_PIXELS = 256, 64
_GRAM_SHARES = 4  # fixed, so that the order of the sums does not depend on the threads


@dataclass(eq=False)
class CodeMatrix(StoredMatrix):
    """The histograms of ``codes`` (n, planes, H, W), each row times its own factor."""

    codes: np.ndarray
    row_factors: np.ndarray
    n_bins: int
    block: Pair
    stride: Pair
    pyramid: bool
    sqrt: bool
    n_jobs: int | None = -1
    device: str = "cpu"

    @property
    def shape(self) -> tuple[int, int]:  # type: ignore[override]
        return len(self.codes), len(self.cells) * self.n_bins

    def arrays(self) -> list[Any]:
        return [self.codes, self.row_factors]

    def with_arrays(self, arrays: Iterator[Any]) -> Self:
        return replace(self, codes=next(arrays), row_factors=next(arrays))

    def with_threads(self, n_jobs: int | None) -> Self:
        return replace(self, n_jobs=n_jobs)

    def to_array(self) -> Any:
        # Counting first lets each thread write straight into the result.
        chunks = spans(len(self), max(1, 4 * _SLAB_ENTRIES // self._entries(self.cells)))
        counts = np.concatenate([[0], *self._map(self._count_entries, chunks)])
        index_type = np.int32 if counts.sum() < 2**31 else np.int64
        indptr = np.cumsum(counts, dtype=index_type)
        columns, values = np.empty(indptr[-1], index_type), np.empty(indptr[-1], np.float32)

        def fill(rows: range) -> None:
            own = slice(indptr[rows.start], indptr[rows.stop])
            self._expand(rows, self.cells, columns[own], values[own])
            for row in rows if (self.row_factors != 1).any() else ():
                values[indptr[row] : indptr[row + 1]] *= self.row_factors[row]

        list(self._map(fill, chunks))
        return sparse.csr_array((values, columns, indptr), shape=self.shape)

    def to_dense(self) -> np.ndarray:
        """For a few rows of few features."""
        if self.pyramid or len(self.cells) > _FEW_BLOCKS * self.codes.shape[1]:
            counts = self._slab(range(len(self)), range(len(self.cells))).toarray()
        else:
            tops, lefts = map(block_corners, self.codes.shape[2:], self.block, self.stride)
            counts = block_histograms(self.codes, self.n_bins, tops, lefts, self.block)
            counts = np.sqrt(counts, out=counts) if self.sqrt else counts
        return counts.reshape(len(self), -1) * self.row_factors[:, None]

    def dot(self, weights: np.ndarray) -> np.ndarray:
        if len(weights) != self.shape[1]:
            raise InputError(f"There are {self.shape[1]} features, but weights for {len(weights)}.")
        weights = np.ascontiguousarray(weights, np.float32)
        if self.device != "cpu":
            from eigenlens.features.pcanet import gpu

            return gpu.dot(self, weights)
        flat, n_outputs = weights.reshape(-1), weights.shape[1]
        if self._skips_histograms(n_outputs) and len(self) >= _FEW_ROWS:
            return self._dot_by_pixels(weights)

        def product(rows: range, cells: range) -> np.ndarray:
            columns = self._columns(cells)
            start, stop = columns.start * n_outputs, columns.stop * n_outputs + HALF_TILE
            own = flat[start:stop] if stop <= len(flat) else np.pad(flat[start:], (0, HALF_TILE))
            totals = np.zeros((len(rows), n_outputs + -n_outputs % HALF_TILE), np.float32)
            add_weighted(self._entries_of(rows, cells), len(cells), own, n_outputs, totals)
            return totals[:, :n_outputs]

        return self._sum_over_slabs(product, 1)

    def transpose_dot(self, weights: np.ndarray) -> np.ndarray:
        weights = np.ascontiguousarray(weights * self.row_factors[:, None], np.float32)
        result = np.zeros((self.shape[1], weights.shape[1]), np.float32)
        if self._skips_histograms(weights.shape[1]) and len(self) <= _ROWS_BY_PIXELS:
            self._transpose_dot_by_pixels(weights, result)
            return result

        def fill(cells: range) -> None:
            for rows in spans(len(self), _GRAM_ROWS):
                slab = self._slab(rows, cells)
                result[self._columns(cells)] += slab.T @ weights[rows.start : rows.stop]

        list(self._map(fill, self._slabs(range(len(self.cells)), min(len(self), _GRAM_ROWS))))
        return result

    def squared_norms(self) -> np.ndarray:
        def squares(rows: range, cells: range) -> np.ndarray:
            slab = self._slab(rows, cells)
            np.square(slab.data, out=slab.data)
            return slab @ np.ones((slab.shape[1], 1), np.float32)

        return self._sum_over_slabs(squares, 2)[:, 0]

    def gram(self, other: FeatureMatrix | None = None) -> np.ndarray:
        right = self if other is None else other
        if not isinstance(right, CodeMatrix) or right._layout != self._layout:
            return self.dot(dense(right.to_array()).T)
        if self.device == "cpu":
            return self._gram(right)
        from eigenlens.features.pcanet import gpu

        return gpu.gram(self, right)

    def check_state(self) -> None:
        expect_array("the codes", self.codes, (None,) * 4, "u")
        expect_array("the codes' factors", self.row_factors, (len(self.codes),))
        n_bins = check_integer("n_bins", self.n_bins, 2, 2**MAX_HASHED_FILTERS)
        expect(self.codes.itemsize <= 2 and self.codes.max() < n_bins, "a code has no bin")
        for name in ("block", "stride"):
            pair = getattr(self, name)
            expect(pair == check_pair(name, pair) and max(pair) < 2**16, f"the {name} is {pair}")
        fits = np.less_equal(self.block, self.codes.shape[2:]).all()
        expect(fits and math.prod(self.block) <= MAX_BLOCK_PIXELS, "the blocks are too large")
        check_option("pyramid", self.pyramid, (False, True))
        check_option("sqrt", self.sqrt, (False, True))
        expect(self.shape[1] <= MAX_FEATURES, "it has too many features")

    @property
    def _layout(self) -> tuple[Any, ...]:
        return self.codes.shape[1:], self.block, self.stride, self.pyramid, self.n_bins

    @property
    def cells(self) -> np.ndarray:
        """One row for each histogram, as `pooling` describes them."""
        return list_cells(*self._layout[:-1])

    def _map(self, function: Callable[[Any], Any], chunks: list[Any]) -> Iterator[Any]:
        return map_chunks(function, chunks, n_jobs=self.n_jobs)

    def _skips_histograms(self, n_outputs: int) -> bool:
        """Raw counts are linear in the pixels, and a few sums a pixel cost less than counting."""
        is_small = n_outputs <= 2 * LANES and math.prod(self.block) <= _BLOCK_BY_PIXELS
        return is_small and not (self.sqrt or self.pyramid)

    def _pixels(self, plane: int) -> Iterator[tuple[slice, tuple[np.ndarray, ...]]]:
        """Runs of rows that fit in the cache, each with the arguments that locate its blocks."""
        _, n_planes, height, width = self.codes.shape
        corners = self.cells[: len(self.cells) // n_planes, 1:3] @ [width, 1]
        offsets = np.add.outer(np.arange(self.block[0]) * width, np.arange(self.block[1])).ravel()
        for span in spans(len(self), max(_FEW_ROWS, _PLANE_BYTES // (height * width))):
            rows = slice(span.start, span.stop)
            codes = np.ascontiguousarray(self.codes[rows, plane]).reshape(len(span), -1)
            yield rows, (codes, corners, offsets)

    def _dot_by_pixels(self, weights: np.ndarray) -> np.ndarray:
        n_planes, n_outputs = self.codes.shape[1], weights.shape[1]
        by_plane = weights.reshape(n_planes, -1, self.n_bins, n_outputs)

        def product(planes: range) -> np.ndarray:
            totals = np.zeros((len(self), n_outputs + -n_outputs % LANES), np.float32)
            for rows, pixels in self._pixels(planes[0]):
                add_weights_of_codes(*pixels, by_plane[planes[0]], totals[rows])
            return totals[:, :n_outputs]

        totals = sum(self._map(product, spans(n_planes, 1)), np.zeros((len(self), n_outputs)))
        return (totals * self.row_factors[:, None]).astype(np.float32)

    def _transpose_dot_by_pixels(self, weights: np.ndarray, result: np.ndarray) -> None:
        n_planes, n_outputs = self.codes.shape[1], weights.shape[1]
        by_plane = result.reshape(n_planes, -1, self.n_bins, n_outputs)
        padded = np.pad(weights, ((0, 0), (0, -n_outputs % LANES)))

        def fill(planes: range) -> None:
            for rows, pixels in self._pixels(planes[0]):
                add_weights_to_codes(*pixels, padded[rows], by_plane[planes[0]])

        list(self._map(fill, spans(n_planes, 1)))

    def _entries(self, cells: Any) -> int:
        """The most non-zero bins that one image can have in ``cells``."""
        return len(cells) * (
            self.n_bins if self.pyramid else min(self.n_bins, math.prod(self.block))
        )

    def _slabs(self, cells: range, n_rows: int) -> list[range]:
        size = max(1, _SLAB_ENTRIES // (n_rows * self._entries([0])))
        return [cells[span.start : span.stop] for span in spans(len(cells), size)]

    def _columns(self, cells: range) -> slice:
        return slice(cells.start * self.n_bins, cells.stop * self.n_bins)

    def _expand(self, rows: range, cells: np.ndarray, columns: Any, values: Any) -> np.ndarray:
        starts = np.empty(len(rows) * len(cells) + 1, np.int32)
        geometry = cells, self.block, self.stride, self.n_bins
        codes = self.codes[rows.start : rows.stop]
        cell_histograms(codes, *geometry, self.sqrt, starts, columns, values)
        return starts

    def _count_entries(self, rows: range) -> np.ndarray:
        starts = self._expand(rows, self.cells, np.empty(0, np.int32), np.empty(0, np.float32))
        return np.diff(starts[:: len(self.cells)])

    def _entries_of(self, rows: range, cells: range) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Values and columns, before the row factors, and where each cell starts in them."""
        size = len(rows) * self._entries(cells)
        columns, values = np.empty(size, np.int32), np.empty(size, np.float32)
        starts = self._expand(rows, self.cells[cells.start : cells.stop], columns, values)
        return values[: starts[-1]], columns[: starts[-1]], starts

    def _slab(self, rows: range, cells: range) -> Any:
        values, columns, starts = self._entries_of(rows, cells)
        shape = len(rows), len(cells) * self.n_bins
        return sparse.csr_array((values, columns, starts[:: len(cells)].copy()), shape=shape)

    def _sum_over_slabs(self, function: Callable[[range, range], Any], degree: int) -> np.ndarray:
        def total(rows: range) -> np.ndarray:
            slabs = self._slabs(range(len(self.cells)), len(rows))
            terms = (function(rows, cells) for cells in slabs)
            return sum(terms, np.zeros((len(rows), 1)))

        size = -(-len(self) // (2 * -(-len(self) // 512)))  # an even number of equal chunks
        totals = np.concatenate(list(self._map(total, spans(len(self), max(size, 8)))))
        return (totals * self.row_factors[:, None] ** degree).astype(np.float32)

    def _gram(self, right: "CodeMatrix") -> np.ndarray:
        shares = spans(len(self.cells), -(-len(self.cells) // _GRAM_SHARES))
        tasks = [
            (rows, others, cells)
            for rows in spans(len(self), _GRAM_ROWS)
            for others in spans(len(right), _GRAM_ROWS)
            if right is not self or others.start <= rows.start
            for cells in shares
        ]
        result = np.zeros((len(self), len(right)), np.float32)
        products = self._map(partial(self._gram_share, right), tasks)
        for (rows, others, _), product in zip(tasks, products, strict=True):
            result[rows.start : rows.stop, others.start : others.stop] += product
        if right is self:
            for row in range(len(self)):
                result[row, row:] = result[row:, row]
        result *= self.row_factors[:, None]
        result *= right.row_factors
        return result

    def _gram_share(self, right: "CodeMatrix", task: tuple[range, range, range]) -> np.ndarray:
        rows, others, share = task
        is_square = right is self and rows == others
        tiles = np.zeros((-(-len(others) // TILE), len(rows), TILE), np.float32)
        for cells in self._slabs(share, max(len(rows), len(others))):
            left = self._entries_of(rows, cells)
            entries = left if is_square else right._entries_of(others, cells)
            add_gram(left, entries, len(cells), self.n_bins, is_square, tiles)
        return tiles.transpose(1, 0, 2).reshape(len(rows), -1)[:, : len(others)]
