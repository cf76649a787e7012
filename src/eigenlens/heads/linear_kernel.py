"""The compact head's linear part, as a kernel with the landmarks and as weights of the features."""

from typing import Any

import numpy as np

from eigenlens._core.matrix import ArrayMatrix, FeatureMatrix, centred, merged
from eigenlens._core.products import add_gram, product
from eigenlens.heads.nuisance import removal


class LinearKernel:
    """Products with the landmarks: centred, with the nuisance shrunk, at a total variance of 1."""

    def __init__(self, landmarks: Any, nuisance: np.ndarray, n_jobs: int | None) -> None:
        landmarks, self.origin = centred(landmarks.with_threads(n_jobs))
        self.landmarks, self.n_jobs = merged(landmarks), n_jobs
        shares = np.full((len(landmarks), 1), 1 / len(landmarks))
        mean = landmarks.transpose_dot(shares)[:, 0] if self.origin is None else self.origin
        self.mean = mean.astype(np.float64)
        gram = self.landmarks.gram()
        variance = gram.diagonal().mean(dtype=np.float64) - gram.mean(dtype=np.float64)
        is_rounding = variance <= 200 * np.finfo(gram.dtype).eps * gram.diagonal().mean()
        self.removal = removal(ArrayMatrix(nuisance, n_jobs).gram(), nuisance, variance, n_jobs)
        self.removed = self._remove(self.landmarks)
        add_gram(gram, self.removed, n_jobs, subtract=True)
        self.column_means = gram.mean(axis=0, dtype=np.float64).astype(gram.dtype)
        left = float(gram.diagonal().mean(dtype=np.float64) - self.column_means.mean())
        self.scale = 0.0 if is_rounding or left < 1e-25 else 1 / left
        self.gram = self._normalise(gram)

    def __call__(self, X: FeatureMatrix) -> np.ndarray:
        X = X if self.origin is None else ArrayMatrix(X.to_array() - self.origin)
        return self._normalise(X.gram(self.landmarks) - self._remove(X) @ self.removed.T)

    def weights(self, duals: np.ndarray) -> np.ndarray:
        """The (features, outputs) weights that stand for coefficients of the landmarks."""
        if not duals.size:
            return np.empty((len(self.mean), 0), np.float32)
        weights = self.landmarks.transpose_dot((duals - duals.mean(axis=0)) * self.scale)
        removed = product(self.removal, weights, self.n_jobs)
        return weights - product(self.removal.T, removed, self.n_jobs)

    def centred_dot(self, weights: np.ndarray) -> np.ndarray:
        """The landmarks less their mean, times (features, outputs) weights."""
        if not weights.size:
            return np.empty((len(self.gram), 0), np.float32)
        products = self.landmarks.dot(weights)
        return products - products.mean(axis=0)

    def _remove(self, X: FeatureMatrix) -> np.ndarray:
        return X.dot(self.removal.T) if len(self.removal) else np.empty((len(X), 0), np.float32)

    def _normalise(self, products: np.ndarray) -> np.ndarray:
        products -= self.column_means
        products -= products.mean(axis=1, keepdims=True)
        products *= self.scale
        return products
