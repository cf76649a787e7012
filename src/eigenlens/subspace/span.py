"""Coordinates in the span of the samples, so that no cost grows with the features squared."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from eigenlens._core.matrix import FeatureMatrix, dense


@dataclass(frozen=True)
class Span:
    """Samples on their principal axes, which are not centred."""

    coordinates: np.ndarray  # (n, rank), with orthogonal columns
    energies: np.ndarray  # (rank,), each column's squared length, falling
    lift: Callable[[np.ndarray], np.ndarray]  # rows over the axes -> rows over the features

    def noise(self, ridge: float, n_samples: int, n_kept: int | None = None) -> float:
        """The energy along each axis that is taken to be noise.

        A low quartile ignores features in large units; sampling error falls as rank / samples.
        Where only ``n_kept`` directions will be chosen, the choice itself can overfit, so the
        axes beyond that count are noise too (never the first 16, which may differ just in unit).
        """
        rank = len(self.energies)
        dropped = self.energies[max(n_kept or rank, 16) :].max(initial=0)
        return ridge * float(max(self.energies[3 * rank // 4], 4 * dropped)) * rank / n_samples


def span_of(X: FeatureMatrix, max_rank: int | None = None, gram: np.ndarray | None = None) -> Span:
    """The span of the rows, or its leading axes, from the smaller of the two Gram matrices.

    A caller that has ``X.gram()`` already may pass it.
    """
    if X.shape[1] <= len(X):
        rows = dense(X.to_array()).astype(np.float64, copy=False)
        energies, axes = _strongest_eigenpairs(rows.T @ rows, max_rank)
        return Span(rows @ axes, energies, lambda T: T @ axes.T)
    energies, vectors = _strongest_eigenpairs(X.gram() if gram is None else gram, max_rank)
    lengths = np.sqrt(energies)
    return Span(vectors * lengths, energies, lambda T: X.transpose_dot(vectors @ (T / lengths).T).T)


def _strongest_eigenpairs(gram: np.ndarray, count: int | None) -> tuple[np.ndarray, np.ndarray]:
    """Exact, or by subspace iteration where ``count`` is a small share of the whole."""
    precision = np.finfo(gram.dtype).eps
    gram = gram.astype(np.float64, copy=False)
    if count is None or len(gram) < 3 * count:
        values, vectors = leading_eigenpairs(gram, precision)
        return values[:count], vectors[:, :count]
    # The start is chosen by content, so that the order of the samples is irrelevant.
    spread = np.linspace(0, len(gram) - 1, count + count // 4).astype(int)
    basis = gram[np.argsort(gram.sum(axis=1))[spread]].T
    for _ in range(2):
        basis = gram @ linalg.lu(basis, permute_l=True, check_finite=False)[0]
    basis = linalg.qr(basis, mode="economic", check_finite=False)[0]
    values, vectors = leading_eigenpairs(basis.T @ (gram @ basis), precision)
    return values[:count], basis @ vectors[:, :count]


def leading_eigenpairs(
    matrix: np.ndarray, precision: float | np.floating = 0.0
) -> tuple[np.ndarray, np.ndarray]:
    """A Gram matrix's eigenvalues that stand above rounding error, falling, and their vectors."""
    values, vectors = np.linalg.eigh(matrix)
    floor = max(precision, 4 * len(values) * np.finfo(matrix.dtype).eps) * values.max(initial=0)
    kept = np.flatnonzero(values > floor)[::-1]
    return values[kept], vectors[:, kept]


def principal_axes(rows: np.ndarray) -> np.ndarray:
    """Orthonormal rows with the same span as ``rows``, the strongest first."""
    if rows.shape[1] <= len(rows):
        return leading_eigenpairs(rows.T @ rows)[1].T
    energies, vectors = leading_eigenpairs(rows @ rows.T)
    return (vectors / np.sqrt(energies)).T @ rows


def square_root(scatter: np.ndarray) -> np.ndarray:
    """At most d rows ``R`` with ``R.T @ R == scatter``, to stand in for any number of samples."""
    lengths = np.sqrt(np.diag(scatter))
    inverse = reciprocal(lengths)  # the pivots are then judged free of each feature's unit
    factor, pivots, rank, _ = linalg.lapack.dpstrf(scatter * inverse * inverse[:, None])
    return np.triu(factor[:rank])[:, np.argsort(pivots)] * lengths


def content_order(rows: np.ndarray) -> np.ndarray:
    """An order of the rows that does not depend on their given order, scale or axes."""
    rows = rows.astype(np.float64, copy=False)
    keys = np.einsum("ij,ij->i", rows @ (rows.T @ rows), rows)
    return np.lexsort((*rows.T, np.round(keys / (keys.max() or 1), 9)))


def reciprocal(values: np.ndarray) -> np.ndarray:
    """``1 / values`` in double precision, and 0 for 0."""
    return np.divide(1.0, values, out=np.zeros(values.shape), where=values > 0, dtype=np.float64)


def unit_rows(rows: np.ndarray) -> np.ndarray:
    """Each row at length 1; a zero row stays zero."""
    return rows * reciprocal(np.linalg.norm(rows, axis=1, keepdims=True))
