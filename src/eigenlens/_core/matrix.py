"""The feature matrix as heads and transforms see it, whatever its storage."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, groupby, pairwise
from typing import Any, Self

import numpy as np
from scipy import sparse

from eigenlens._core.products import add_gram, for_rows, product
from eigenlens._core.state import Saveable, expect, expect_array

_FULL_ENOUGH = 0.03  # of entries non-zero, above which dense slabs beat a sparse product
_SLAB_VALUES = 2**26


class FeatureMatrix(ABC):
    """An (n samples, d features) matrix, which need never exist as an array."""

    shape: tuple[int, int]

    def __len__(self) -> int:
        return self.shape[0]

    @abstractmethod
    def take(self, rows: np.ndarray) -> "FeatureMatrix":
        """The given rows, held in memory in their most compact form."""

    @abstractmethod
    def to_array(self) -> Any:
        """Every row, as a dense or a CSR array. Meant for a few rows at a time."""

    @abstractmethod
    def dot(self, weights: np.ndarray) -> np.ndarray:
        """``X @ weights``, for weights of shape (d, m)."""

    @abstractmethod
    def transpose_dot(self, weights: np.ndarray) -> np.ndarray:
        """``X.T @ weights``, for weights of shape (n, m)."""

    @abstractmethod
    def gram(self, other: "FeatureMatrix | None" = None) -> np.ndarray:
        """``X @ other.T``, or ``X @ X.T``, as a dense array."""

    @abstractmethod
    def squared_norms(self) -> np.ndarray:
        """Each row's squared length."""


class StoredMatrix(FeatureMatrix, Saveable):
    """A feature matrix kept in arrays whose first axis runs over the samples.

    One kept in float16 is only for taking rows from, which come as float32.
    """

    @abstractmethod
    def arrays(self) -> list[Any]:
        """Those arrays."""

    @abstractmethod
    def with_arrays(self, arrays: Iterator[Any]) -> Self:
        """A matrix of this kind on other samples; it consumes as many arrays as it has."""

    @abstractmethod
    def with_threads(self, n_jobs: int | None) -> Self:
        """The same matrix, whose products use ``n_jobs`` threads."""

    def take(self, rows: np.ndarray) -> Self:
        taken = (array[rows] for array in self.arrays())
        return self.with_arrays(a.astype(np.float32) if a.dtype == np.float16 else a for a in taken)


@dataclass(eq=False)
class ArrayMatrix(StoredMatrix):
    """A dense or CSR array of floats."""

    array: Any
    n_jobs: int | None = 1

    def __post_init__(self) -> None:
        self.shape = self.array.shape

    def arrays(self) -> list[Any]:
        return [self.array]

    def with_arrays(self, arrays: Iterator[Any]) -> Self:
        return replace(self, array=next(arrays))

    def with_threads(self, n_jobs: int | None) -> Self:
        return replace(self, n_jobs=n_jobs)

    def check_state(self) -> None:
        values = self.array.data[None] if sparse.issparse(self.array) else self.array
        expect_array("a feature matrix", values, (None, None))

    def to_array(self) -> Any:
        return self.array

    def dot(self, weights: np.ndarray) -> np.ndarray:
        return self._times(self.array, weights)

    def transpose_dot(self, weights: np.ndarray) -> np.ndarray:
        return self._times(self.array.T, weights)

    def gram(self, other: FeatureMatrix | None = None) -> np.ndarray:
        left, right = self.array, (self if other is None else other).to_array()
        if other is None and _is_dense(self):
            return add_gram(np.zeros((len(left), len(left)), left.dtype), left, self.n_jobs)
        are_sparse = sparse.issparse(left) and sparse.issparse(right)
        if not are_sparse or left.nnz < _FULL_ENOUGH * left.shape[0] * left.shape[1]:
            return dense(left @ right.T)

        def of_slab(columns: slice) -> np.ndarray:
            slab = left[:, columns].toarray()
            return slab @ (slab if right is left else right[:, columns].toarray()).T

        width = max(1, _SLAB_VALUES // max(left.shape[0], right.shape[0]))
        return _total(of_slab(slice(at, at + width)) for at in range(0, left.shape[1], width))

    def squared_norms(self) -> np.ndarray:
        if sparse.issparse(self.array):
            return np.ravel(self.array.power(2).sum(axis=1))
        return np.einsum("ij,ij->i", self.array, self.array)

    def _times(self, array: Any, weights: np.ndarray) -> np.ndarray:
        weights = weights.astype(array.dtype, copy=False)
        return product(array, weights, self.n_jobs) if _is_dense(self) else array @ weights


@dataclass(eq=False)
class StackedMatrix(StoredMatrix):
    """Segments side by side, each times a factor."""

    segments: list[StoredMatrix]
    factors: list[float]

    def __post_init__(self) -> None:
        self.shape = len(self.segments[0]), sum(segment.shape[1] for segment in self.segments)

    def arrays(self) -> list[Any]:
        return [array for segment in self.segments for array in segment.arrays()]

    def with_arrays(self, arrays: Iterator[Any]) -> Self:
        return replace(self, segments=[segment.with_arrays(arrays) for segment in self.segments])

    def with_threads(self, n_jobs: int | None) -> Self:
        return replace(self, segments=[segment.with_threads(n_jobs) for segment in self.segments])

    def to_array(self) -> Any:
        if len(self.segments) == 1 and self.factors[0] == 1:
            return self.segments[0].to_array()
        arrays = [segment.to_array() * factor for segment, factor in self._scaled()]
        if any(map(sparse.issparse, arrays)):
            return sparse.hstack([sparse.csr_array(array) for array in arrays], format="csr")
        return np.hstack(arrays)

    def dot(self, weights: np.ndarray) -> np.ndarray:
        edges = np.cumsum([segment.shape[1] for segment in self.segments])[:-1]
        pieces = zip(self._scaled(), np.split(weights, edges), strict=True)
        return _total(segment.dot(piece) * factor for (segment, factor), piece in pieces)

    def transpose_dot(self, weights: np.ndarray) -> np.ndarray:
        return np.vstack([segment.transpose_dot(weights * f) for segment, f in self._scaled()])

    def gram(self, other: FeatureMatrix | None = None) -> np.ndarray:
        if other is None:
            return _total(segment.gram() * factor**2 for segment, factor in self._scaled())
        if not isinstance(other, StackedMatrix):
            return self.dot(dense(other.to_array()).T)
        pairs = zip(self._scaled(), other._scaled(), strict=True)
        return _total(a.gram(b) * (f * g) for (a, f), (b, g) in pairs)

    def squared_norms(self) -> np.ndarray:
        return _total(segment.squared_norms() * factor**2 for segment, factor in self._scaled())

    def check_state(self) -> None:
        expect(
            all(isinstance(segment, StoredMatrix) for segment in self.segments),
            "a segment is no matrix",
        )
        expect(
            len({len(segment) for segment in self.segments}) == 1, "the segments differ in length"
        )
        expect_array("the segments' factors", np.array(self.factors), (len(self.segments),))

    def _scaled(self) -> Iterator[tuple[StoredMatrix, float]]:
        return zip(self.segments, self.factors, strict=True)


@dataclass(frozen=True, eq=False)
class Quantised(Saveable):
    """A matrix of weights kept as small integers, with a scale for each column."""

    values: np.ndarray
    scales: np.ndarray

    @classmethod
    def of(cls, array: np.ndarray, dtype: Any) -> "Quantised":
        scales = (np.abs(array).max(axis=0, initial=0) / np.iinfo(dtype).max).astype(np.float32)
        values = np.rint(array / np.where(scales > 1e-30, scales, np.float32(1)))
        return cls(np.ascontiguousarray(values, dtype), scales)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    @cached_property
    def array(self) -> np.ndarray:
        return np.multiply(self.values, self.scales, dtype=np.float32)

    def check_state(self) -> None:
        expect_array("a matrix of weights", self.values, (None, None), "i")
        expect_array("the weights' scales", self.scales, self.shape[1:])


def _total(terms: Iterator[np.ndarray]) -> np.ndarray:
    total = next(terms)
    for term in terms:
        total += term
    return total


def stack(segments: list[StoredMatrix]) -> StackedMatrix:
    """Segments side by side, as they are."""
    return StackedMatrix(segments, [1.0] * len(segments))


def split(X: FeatureMatrix, widths: list[int], factors: list[float]) -> list[Any]:
    """The segments of ``X`` without their factors, also if it has been written out as an array."""
    if isinstance(X, StackedMatrix):
        return list(X.segments)
    if len(widths) == 1 and factors[0] == 1:
        return [X]
    array, edges = X.to_array(), pairwise(accumulate(widths, initial=0))
    return [ArrayMatrix(array[:, a:b] / (f or 1)) for (a, b), f in zip(edges, factors, strict=True)]


def merged(X: FeatureMatrix) -> FeatureMatrix:
    """The same matrix with each run of dense segments as one, whose products are one call."""
    if not isinstance(X, StackedMatrix):
        return X
    pairs: list[tuple[StoredMatrix, float]] = []
    for is_dense, run in groupby(X._scaled(), key=lambda pair: _is_dense(pair[0])):
        own = list(run)
        pairs += [(_joined(own), 1.0)] if is_dense else own
    segments, factors = map(list, zip(*pairs, strict=True))
    return segments[0] if factors == [1.0] else StackedMatrix(segments, factors)


def _joined(pairs: list[tuple[Any, float]], means: list[np.ndarray] | None = None) -> ArrayMatrix:
    """Dense segments, less their ``means`` and times their factors, as one."""
    arrays, n_jobs = [segment.array for segment, _ in pairs], pairs[0][0].n_jobs
    edges = [*accumulate((array.shape[1] for array in arrays), initial=0)]
    joined = np.empty((len(arrays[0]), edges[-1]), np.result_type(*arrays))

    def fill(rows: slice) -> None:
        for number, (array, (_, factor)) in enumerate(zip(arrays, pairs, strict=True)):
            own = joined[rows, edges[number] : edges[number + 1]]
            values = np.subtract(array[rows], means[number], out=own) if means else array[rows]
            np.multiply(values, factor, out=own)

    for_rows(fill, len(joined), n_jobs)
    return ArrayMatrix(joined, n_jobs)


def _is_dense(X: FeatureMatrix) -> bool:
    return isinstance(X, ArrayMatrix) and isinstance(X.array, np.ndarray)


def segments_of(X: FeatureMatrix) -> tuple[list[Any], list[float]]:
    """The segments of any feature matrix, and their factors."""
    return (list(X.segments), X.factors) if isinstance(X, StackedMatrix) else ([X], [1.0])


def concatenate(
    chunks: Iterable[StoredMatrix], n_rows: int, places: np.ndarray | None = None
) -> Any:
    """Join chunks of ``n_rows`` rows in all as they arrive, so that none is held twice.

    ``places`` says where each row goes, if they do not come in order.
    """
    start = 0
    for chunk in chunks:
        if len(chunk) == n_rows and places is None:
            return chunk
        if start == 0:
            arrays = [np.empty((n_rows, *a.shape[1:]), a.dtype) for a in chunk.arrays()]
        own = slice(start, start + len(chunk))
        for whole, piece in zip(arrays, chunk.arrays(), strict=True):
            whole[own if places is None else places[own]] = piece
        start += len(chunk)
    return chunk.with_arrays(iter(arrays))


def total_variance(X: FeatureMatrix) -> float:
    """The mean squared distance of the rows from their mean; 0 where that is only rounding."""
    if _is_dense(X):
        rows = X.to_array() - X.to_array()[0]  # exactly 0 where all are equal
        rows -= rows.mean(axis=0)
        return float(ArrayMatrix(rows).squared_norms().mean(dtype=np.float64))
    mean_square = float(X.squared_norms().mean(dtype=np.float64))
    mean = X.transpose_dot(np.full((len(X), 1), 1 / len(X)))
    variance = mean_square - float(np.square(mean, dtype=np.float64).sum())
    return variance if variance > 200 * np.finfo(mean.dtype).eps * mean_square else 0.0


def centred(X: FeatureMatrix) -> tuple[Any, np.ndarray | None]:
    """A dense matrix less its mean, in one segment, and that mean; any other as it is, and None.

    Products of features far from 0 lose their differences to rounding. Counts are never that far.
    """
    pairs = list(zip(*segments_of(X), strict=True))
    if not all(_is_dense(segment) for segment, _ in pairs):
        return X, None
    arrays = (segment.array for segment, _ in pairs)
    means = [array.mean(axis=0, dtype=np.float64).astype(array.dtype) for array in arrays]
    scaled = [mean * factor for mean, (_, factor) in zip(means, pairs, strict=True)]
    return _joined(pairs, means), np.concatenate(scaled)


def dense(array: Any) -> np.ndarray:
    """A dense or sparse array as a dense one."""
    return array.toarray() if sparse.issparse(array) else array
