"""The feature matrix as heads and transforms see it, whatever its storage."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from scipy import sparse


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


class ArrayMatrix(FeatureMatrix):
    """A dense or CSR array of floats."""

    def __init__(self, array: Any) -> None:
        self.array = array
        self.shape = array.shape

    def take(self, rows: np.ndarray) -> "ArrayMatrix":
        return ArrayMatrix(self.array[rows])

    def to_array(self) -> Any:
        return self.array

    def dot(self, weights: np.ndarray) -> np.ndarray:
        return self.array @ weights.astype(self.array.dtype, copy=False)

    def transpose_dot(self, weights: np.ndarray) -> np.ndarray:
        return self.array.T @ weights.astype(self.array.dtype, copy=False)

    def gram(self, other: FeatureMatrix | None = None) -> np.ndarray:
        return dense(self.array @ (self if other is None else other).to_array().T)

    def squared_norms(self) -> np.ndarray:
        if sparse.issparse(self.array):
            return np.ravel(self.array.power(2).sum(axis=1))
        return np.einsum("ij,ij->i", self.array, self.array)


def as_feature_matrix(X: Any) -> FeatureMatrix:
    """Wrap a validated array; a feature matrix passes through."""
    return X if isinstance(X, FeatureMatrix) else ArrayMatrix(X)


def dense(array: Any) -> np.ndarray:
    """A dense or sparse array as a dense one."""
    return array.toarray() if sparse.issparse(array) else array
