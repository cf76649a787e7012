"""Clusters from an affinity matrix, and the k-means that ends every clustering."""

import warnings

import numpy as np
from scipy import linalg
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

from eigenlens.subspace.span import reciprocal, unit_rows

_LARGEST_DENSE_EIGENPROBLEM = 1000
_SPARE_VECTORS = 10
_MAX_ROUNDS, _MAX_DEGREE = 20, 25
_MAX_GROWTH = 1e3  # of one vector against another in a round, which single precision can bear
_TOLERANCE = 1e-4


def spectral_labels(affinity: np.ndarray, n_clusters: int, seed: int) -> np.ndarray:
    """Ng, Jordan and Weiss's spectral clustering. It overwrites ``affinity``."""
    n = len(affinity)
    scale = np.sqrt(reciprocal(affinity.sum(axis=1, dtype=np.float64)))
    affinity *= scale
    affinity *= scale[:, None]
    if n <= max(_LARGEST_DENSE_EIGENPROBLEM, 20 * n_clusters):
        subset = n - n_clusters, n - 1
        vectors = linalg.eigh(affinity.astype(np.float64), subset_by_index=subset)[1]
    else:
        vectors = leading_vectors(affinity.astype(np.float32, copy=False), n_clusters, seed)
    return k_means(unit_rows(vectors), n_clusters, seed).labels_


def k_means(points: np.ndarray, n_clusters: int, seed: int) -> KMeans:
    """The best of several starts, fitted."""
    # Among many clusters, a start's lucky and unlucky picks even out, so a few starts are enough.
    n_starts = int(np.clip(400 // n_clusters, 2, 10))
    with warnings.catch_warnings():  # repeated points may leave clusters empty
        warnings.simplefilter("ignore", ConvergenceWarning)
        return KMeans(n_clusters, n_init=n_starts, random_state=seed).fit(points)


def in_order_of_appearance(labels: np.ndarray) -> np.ndarray:
    """The same clusters, numbered from 0 as they first occur."""
    _, first, inverse = np.unique(labels, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[inverse].astype(np.int64)


def leading_vectors(matrix: np.ndarray, count: int, seed: int) -> np.ndarray:
    """The top eigenvectors of a symmetric matrix whose eigenvalues are from -1 to 1.

    Each separate cluster has the eigenvalue 1, and Lanczos's method can miss repeated ones. Here a
    whole block is multiplied by Chebyshev polynomials that are small below its least eigenvalue.
    """
    shape = len(matrix), count + _SPARE_VECTORS
    block = np.random.default_rng(seed).standard_normal(shape, matrix.dtype)
    for _ in range(_MAX_ROUNDS):
        basis = np.linalg.qr(block)[0]
        image = matrix @ basis
        values, turn = np.linalg.eigh(basis.T @ image)
        basis, image = basis @ turn, image @ turn
        if np.linalg.norm((image - basis * values)[:, -count:], axis=0).max() < _TOLERANCE:
            break
        radius = (1 + float(np.clip(values[0], 0, 0.999))) / 2  # of the range that is damped
        degree = min(_MAX_DEGREE, int(np.arccosh(_MAX_GROWTH) / np.arccosh(2 / radius - 1)))
        before, block = basis, (image + basis) / radius - basis
        for _ in range(degree - 1):
            before, block = block, 2 * ((matrix @ block + block) / radius - block) - before
    return basis[:, -count:].astype(np.float64)
