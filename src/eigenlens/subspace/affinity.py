"""How strongly each pair of unit points seems to share a subspace, and how well clusters fit."""

import numpy as np

from eigenlens._core.parallel import spans
from eigenlens.subspace.span import leading_eigenpairs, principal_axes, reciprocal, unit_rows

# Few neighbours a point can cut one subspace into pieces; this much dense affinity joins them.
_DENSE_SHARE = 0.1
_ROWS_AT_ONCE = 128


def self_expression_affinity(X: np.ndarray, alpha: float, n_neighbors: int) -> np.ndarray:
    """Write each point as a ridge regression on the others, and keep its largest coefficients."""
    n, scores = len(X), _shrunk_scores(X, alpha)
    to_cosines = reciprocal(np.linalg.norm(scores, axis=1))
    nearest, background = np.empty((n, n), np.float32), np.empty((n, n), np.float32)
    for rows in spans(n, _ROWS_AT_ONCE):
        weights = np.abs(scores[rows] @ scores.T)
        weights[range(len(rows)), rows] = 0
        powers = weights * to_cosines * to_cosines[rows, None]
        for _ in range(3):
            powers *= powers
        background[rows] = powers * reciprocal(powers.sum(axis=1))[:, None]
        floor = np.partition(weights, -n_neighbors, axis=1)[:, -n_neighbors, None]
        weights *= weights >= floor * (1 - 1e-9)  # ties stay, whatever the order of the points
        nearest[rows] = unit_rows(weights)
    background *= _DENSE_SHARE * nearest.sum(dtype=np.float64) / n
    nearest += background
    return np.add(nearest, nearest.T, out=background)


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
    """R-SSC: code each point on its nearest neighbours' low-rank estimates; weights sum to 1."""
    low_rank = robust_pca(X)
    distances = np.sum(low_rank**2, axis=1) - 2 * X @ low_rank.T
    np.fill_diagonal(distances, np.inf)
    neighbors = np.argsort(distances, axis=1)[:, :n_neighbors]
    offsets = low_rank[neighbors] - X[:, None]
    gram = offsets @ offsets.transpose(0, 2, 1)
    loading = 0.01 * np.trace(gram, axis1=1, axis2=2) + 1e-12
    gram += loading[:, None, None] * np.eye(neighbors.shape[1])
    weights = np.linalg.solve(gram, np.ones((*neighbors.shape, 1)))[..., 0]
    codes = np.zeros_like(distances)
    np.put_along_axis(codes, neighbors, np.abs(weights / weights.sum(axis=1)[:, None]), axis=1)
    return codes + codes.T


def robust_pca(X: np.ndarray) -> np.ndarray:
    """The ``L`` of least ``|L|_* + |X - L|_1 / sqrt(max(n, d))``, by augmented Lagrangians."""
    step = np.linalg.norm(X) / 1.25
    outliers, multipliers, low_rank = np.zeros((3, *X.shape))
    for _ in range(60):
        target = X - outliers + multipliers
        energies, axes = leading_eigenpairs(target.T @ target)
        low_rank = target @ (axes * (1 - step / np.sqrt(energies)).clip(0)) @ axes.T
        target = X - low_rank + multipliers
        limit = step / np.sqrt(max(X.shape))
        outliers = target - target.clip(-limit, limit)
        residual = X - low_rank - outliers
        if np.linalg.norm(residual) <= 1e-5 * np.linalg.norm(X):
            break
        multipliers, step = (multipliers + residual) / 1.5, step / 1.5
    return low_rank


def coding_costs(X: np.ndarray, cluster: np.ndarray, alpha: float) -> np.ndarray:
    """The least ``|x - c A|^2 / alpha + |c|^2`` of each row ``x``, for a cluster's rows ``A``."""
    axes = principal_axes(cluster)
    energies = np.sum((cluster @ axes.T) ** 2, axis=0)
    explained = (X @ axes.T) ** 2 @ (energies / (energies + alpha))
    return (np.einsum("ij,ij->i", X, X) - explained).clip(0) / alpha


def subspace_silhouette(X: np.ndarray, labels: np.ndarray, n_clusters: int, alpha: float) -> float:
    """From -1 to 1: how much better a point's cluster reconstructs it than the next best does.

    Each point is left out of its own cluster, and each cluster counts equally (an empty one as
    -1), so neither a giant cluster nor a tiny one is rewarded.
    """
    members = labels == np.arange(n_clusters)[:, None]
    costs = np.array([coding_costs(X, X[member], alpha) for member in members])
    own = costs[labels, np.arange(len(X))]
    own /= np.maximum(1 - own, 1e-12)
    other = np.where(members, np.inf, costs).min(axis=0)
    widths = (other - own) * reciprocal(np.maximum(own, other))
    return float(np.mean([widths[member].mean() if member.any() else -1 for member in members]))
