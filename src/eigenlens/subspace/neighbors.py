"""Clustering by nearest neighbours under a learned metric, for classes that are no subspaces.

Like the paper's clustering, it alternates between grouping the points and learning a linear map
from the groups. Here a group is a point and its neighbours, so a wrong cluster cannot teach the
map its own mistake. Only landmarks are compared pair by pair, which keeps the cost linear.
"""

import numpy as np
from scipy import linalg, sparse

from eigenlens._core.parallel import map_chunks, spans
from eigenlens.subspace.span import reciprocal, unit_rows
from eigenlens.subspace.spectral import k_means

_METRIC_NEIGHBORS = 4
_SMOOTHING_STEPS = 3
_ROWS_AT_ONCE = 128


def steadiest_axes(
    points: np.ndarray, changes: np.ndarray, count: int, shrinkage: float
) -> np.ndarray:
    """A (d, count) map onto the axes where centred ``points`` vary most against ``changes``.

    Each axis is scaled halfway to unit variance: strong axes would hide the rest, and full
    whitening would raise the noise. ``shrinkage`` is the share of a mean axis's variance that
    counts as change in every direction.
    """
    covariance = points.T @ points / len(points)
    d = len(covariance)
    noise = changes.T @ changes / max(len(changes), 1)
    noise += shrinkage * (np.trace(covariance) / d or 1) * np.eye(d)
    ratios, axes = linalg.eigh(covariance, noise)
    ratios, axes = ratios[::-1][:count], axes[:, ::-1][:, :count]
    return axes * reciprocal(ratios * (ratios > 1e-9 * ratios[0])) ** 0.25


def neighbor_labels(
    points: np.ndarray,
    n_landmarks: int,
    n_clusters: int,
    n_rounds: int,
    seed: int,
    n_jobs: int | None,
) -> np.ndarray:
    """Cluster the directions of ``points``, of which the first ``n_landmarks`` are a fair sample.

    Each round shrinks the directions in which neighbours differ. The landmarks are then averaged
    over their neighbours, which draws each dense region together, and divided by k-means. Any
    other point joins the cluster nearest to the mean of its neighbours among them.
    """
    points = unit_rows(points).astype(np.float32)
    n_landmarks = min(n_landmarks, len(points))
    for _ in range(n_rounds):
        landmarks = points[:n_landmarks]
        rows, others = _neighbor_graph(landmarks, None, _METRIC_NEIGHBORS, n_jobs).nonzero()
        points = unit_rows(points @ _whitening(landmarks[rows] - landmarks[others]))
        points = points.astype(np.float32)

    landmarks, rest = np.split(points, [n_landmarks])
    n_neighbors = int(np.clip(n_landmarks / n_clusters / 3, 4, 24))
    n_neighbors = max(1, min(n_neighbors, n_landmarks // n_clusters - 1))
    graph = _neighbor_graph(landmarks, None, n_neighbors, n_jobs)
    # A neighbour that returns the choice counts 8 times: one-sided links often bridge two classes.
    graph = (graph + graph.T).power(3) + sparse.eye_array(n_landmarks, dtype=np.float32)
    smoothed = landmarks
    for _ in range(_SMOOTHING_STEPS if n_landmarks >= 2 * n_clusters else 0):
        smoothed = graph @ smoothed / graph.sum(axis=1)[:, None]
    smoothed = unit_rows(smoothed).astype(np.float32)
    clusters = k_means(smoothed, n_clusters, seed)
    if len(rest) == 0:
        return clusters.labels_
    means = _neighbor_graph(landmarks, rest, n_neighbors, n_jobs) @ smoothed
    return np.concatenate([clusters.labels_, clusters.predict(unit_rows(means).astype(np.float32))])


def _whitening(differences: np.ndarray) -> np.ndarray:
    """The inverse square root of their scatter, shrunk halfway to a sphere."""
    energies, axes = np.linalg.eigh((differences.T @ differences).astype(np.float64))
    return (axes / np.sqrt(energies + (energies.mean() or 1))).astype(np.float32)


def _neighbor_graph(
    landmarks: np.ndarray, queries: np.ndarray | None, count: int, n_jobs: int | None
) -> sparse.csr_array:
    """A 1 at each unit query's nearest landmarks; without queries, at each landmark's others."""
    points, count = landmarks if queries is None else queries, min(count, len(landmarks) - 1)

    def nearest(rows: range) -> np.ndarray:
        cosines = points[rows.start : rows.stop] @ landmarks.T
        if queries is None:
            cosines[range(len(rows)), rows] = -np.inf
        return np.argpartition(cosines, -count, axis=1)[:, -count:].copy()

    columns = np.vstack(list(map_chunks(nearest, spans(len(points), _ROWS_AT_ONCE), n_jobs=n_jobs)))
    entries = np.ones(columns.size, np.float32), columns.ravel(), np.arange(len(points) + 1) * count
    return sparse.csr_array(entries, shape=(len(points), len(landmarks)))
