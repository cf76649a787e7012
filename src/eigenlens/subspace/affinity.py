"""How strongly each pair of unit points seems to share a subspace, and clusters from that."""

import warnings

import numpy as np
from scipy import linalg
from scipy.sparse.linalg import eigsh
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

from eigenlens.subspace.span import leading_eigenpairs, principal_axes, reciprocal, unit_rows

# Few neighbours a point can cut one subspace into pieces; this much dense affinity joins them.
_DENSE_SHARE = 0.1
_LARGEST_DENSE_EIGENPROBLEM = 1000


def ridge_affinity(X: np.ndarray, alpha: float, n_neighbors: int) -> np.ndarray:
    """Write each point as a ridge regression on the others, and keep its largest coefficients."""
    scores = _shrunk_scores(X, alpha)
    weights = np.abs(scores @ scores.T)
    np.fill_diagonal(weights, 0)
    floor = np.partition(weights, -n_neighbors, axis=1)[:, -n_neighbors, None]
    weights[weights < floor * (1 - 1e-9)] = 0  # ties stay, so the order of the points is irrelevant
    weights = unit_rows(weights)
    background = shape_affinity(X, alpha) ** 2
    background *= _DENSE_SHARE * weights.sum() / len(X) * reciprocal(background.sum(axis=1))
    weights += background
    return weights + weights.T


def shape_affinity(X: np.ndarray, alpha: float) -> np.ndarray:
    """Cosines of the points' whitened coordinates, to the fourth power."""
    scores = unit_rows(_shrunk_scores(X, alpha))
    cosines = scores @ scores.T
    np.fill_diagonal(cosines, 0)
    return np.square(np.square(cosines, out=cosines), out=cosines)


def _shrunk_scores(X: np.ndarray, alpha: float) -> np.ndarray:
    """``U s / sqrt(s^2 + alpha)``, from the SVD of ``X``."""
    energies, axes = leading_eigenpairs(X.T @ X)
    return X @ (axes / np.sqrt(energies + alpha))


def rssc_affinity(X: np.ndarray, n_neighbors: int) -> np.ndarray:
    """R-SSC: code each point on its nearest neighbours' low-rank parts, with weights of sum 1."""
    low_rank = robust_pca(X)
    distances = np.sum(low_rank**2, axis=1) - 2 * X @ low_rank.T
    np.fill_diagonal(distances, np.inf)
    neighbors = np.argsort(distances, axis=1)[:, :n_neighbors]
    offsets = low_rank[neighbors] - X[:, None]
    gram = offsets @ offsets.transpose(0, 2, 1)
    ridge = 0.01 * np.trace(gram, axis1=1, axis2=2) + 1e-12
    gram += ridge[:, None, None] * np.eye(neighbors.shape[1])
    weights = np.linalg.solve(gram, np.ones((*neighbors.shape, 1)))[..., 0]
    codes = np.zeros_like(distances)
    np.put_along_axis(codes, neighbors, np.abs(weights / weights.sum(axis=1)[:, None]), axis=1)
    return codes + codes.T


def robust_pca(X: np.ndarray) -> np.ndarray:
    """The ``L`` of least ``|L|_* + |X - L|_1 / sqrt(max(n, d))``, by augmented Lagrangians."""
    step = np.linalg.norm(X) / 1.25
    sparse_part, multipliers, low_rank = np.zeros((3, *X.shape))
    for _ in range(60):
        target = X - sparse_part + multipliers
        energies, axes = leading_eigenpairs(target.T @ target)
        low_rank = target @ (axes * (1 - step / np.sqrt(energies)).clip(0)) @ axes.T
        target = X - low_rank + multipliers
        limit = step / np.sqrt(max(X.shape))
        sparse_part = target - target.clip(-limit, limit)
        residual = X - low_rank - sparse_part
        if np.linalg.norm(residual) <= 1e-5 * np.linalg.norm(X):
            break
        multipliers, step = (multipliers + residual) / 1.5, step / 1.5
    return low_rank


def spectral_labels(affinity: np.ndarray, n_clusters: int, seed: int) -> np.ndarray:
    """Ng, Jordan and Weiss's spectral clustering."""
    n = len(affinity)
    scale = np.sqrt(reciprocal(affinity.sum(axis=1)))
    normalized = affinity * scale * scale[:, None]
    if n <= max(_LARGEST_DENSE_EIGENPROBLEM, 20 * n_clusters):
        vectors = linalg.eigh(normalized, subset_by_index=(n - n_clusters, n - 1))[1]
    else:
        start = np.random.default_rng(seed).standard_normal(n)
        normalized[np.diag_indices(n)] += 1  # Lanczos cannot start on a matrix of zeros
        vectors = eigsh(normalized, n_clusters, which="LA", v0=start, tol=1e-6)[1]
    with warnings.catch_warnings():  # repeated points may leave clusters empty
        warnings.simplefilter("ignore", ConvergenceWarning)
        return KMeans(n_clusters, n_init=10, random_state=seed).fit_predict(unit_rows(vectors))


def subspace_silhouette(X: np.ndarray, labels: np.ndarray, n_clusters: int, alpha: float) -> float:
    """From -1 to 1: how much better a point's cluster reconstructs it than the next best does.

    Each point is left out of its own cluster, and each cluster counts equally (an empty one as
    -1), so neither a giant cluster nor a tiny one is rewarded.
    """
    members = labels == np.arange(n_clusters)[:, None]
    costs = np.empty(members.shape)
    for cost, member in zip(costs, members, strict=True):
        axes = principal_axes(X[member])
        along = (X @ axes.T) ** 2
        energies = along[member].sum(axis=0)
        cost[:] = (np.sum(X**2, axis=1) - along @ (energies / (energies + alpha))).clip(0) / alpha
    own = costs[labels, np.arange(len(X))]
    own /= np.maximum(1 - own, 1e-12)
    other = np.where(members, np.inf, costs).min(axis=0)
    widths = (other - own) * reciprocal(np.maximum(own, other))
    return float(np.mean([widths[member].mean() if member.any() else -1 for member in members]))
