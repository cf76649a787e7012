"""Subspace clustering that alternates with learning the transform (section 2.1 of the paper)."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from scipy import optimize
from sklearn.base import BaseEstimator, ClusterMixin

from eigenlens._core.checks import check_integer, check_option, check_positive
from eigenlens._core.errors import InputError
from eigenlens._core.inputs import check_samples
from eigenlens._core.matrix import ArrayMatrix, FeatureMatrix, dense
from eigenlens._core.progress import reporting
from eigenlens._core.state import Saveable, expect, expect_array
from eigenlens.subspace import affinity, inputs
from eigenlens.subspace.fitting import Solver, fit_transform_matrix
from eigenlens.subspace.span import content_order, span_of, unit_rows
from eigenlens.subspace.spectral import in_order_of_appearance, spectral_labels

_LANDMARKS, _LANDMARKS_A_CLUSTER, _MAX_LANDMARKS = 4096, 20, 10_000
_MAX_DIMENSIONS = 512
DEFAULT_ALPHAS = {"ridge": 0.5, "shape": 3e-3, "rssc": 0.5}
# The labels are guesses, so the transform is held back more than it is for true labels.
_SOLVER = Solver("fast", ridge=20, power=0, n_steps=2, trusts_labels=False)


class LowRankSubspaceClustering(ClusterMixin, BaseEstimator, Saveable):
    """Cluster points that lie near a union of subspaces.

    An inner method clusters the points, a low-rank transform is learned from those labels, and
    the inner method clusters the transformed points again. The round kept is the one whose
    clusters best reconstruct their own untransformed points.

    Of more than 4,096 points (or 20 a cluster, up to 10,000), that many landmarks are clustered,
    and each other point joins the cluster that reconstructs it best. Time then grows linearly.

    Parameters
    ----------
    n_clusters : int, default=8
    method : {"ridge", "shape", "rssc"} or callable, default="ridge"
        The inner method's affinity: the largest ridge self-expression coefficients (for images),
        whitened cosines (for clean, low-dimensional data such as trajectories), or the paper's
        R-SSC. A callable maps unit points (n, d) to a non-negative affinity (n, n).
    alpha : float, optional
        The energy below which a direction counts as noise: 0.003 for "shape", otherwise 0.5.
    n_neighbors : int, optional
        The coefficients that "ridge" and "rssc" keep a point: by default 4 to 8, by cluster size.
    affine : bool, default=False
        Whether the subspaces may miss the origin.
    max_iter : int, default=3
        The most rounds with a transform. 0 runs the inner method alone.
    random_state : int or RandomState, default=0
        Seeds k-means.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        Clusters are numbered in order of first appearance.
    silhouettes_ : ndarray of shape (n_iter,)
        The label-free score, from -1 to 1, of the inner method alone and of each round.
    n_iter_ : int
        The runs of the inner method.

    Examples
    --------
    >>> X = [[1, 0], [2, 0], [-3, 0], [0, 1], [0, -2], [0, 3]]
    >>> LowRankSubspaceClustering(n_clusters=2).fit_predict(X)
    array([0, 0, 0, 1, 1, 1])
    """

    def __init__(
        self,
        *,
        n_clusters: int = 8,
        method: str | Callable[[np.ndarray], np.ndarray] = "ridge",
        alpha: float | None = None,
        n_neighbors: int | None = None,
        affine: bool = False,
        max_iter: int = 3,
        random_state: Any = 0,
    ) -> None:
        self.n_clusters = n_clusters
        self.method = method
        self.alpha = alpha
        self.n_neighbors = n_neighbors
        self.affine = affine
        self.max_iter = max_iter
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Cluster the samples.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : ignored

        Returns
        -------
        self
        """
        alpha = self._check_settings()
        matrix = check_samples(self, X, reset=True)
        n_landmarks = landmark_count(len(matrix), self.n_clusters)
        seed = inputs.draw_seeds(self.random_state, 1)[0]
        matrix = inputs.at_safe_scale(matrix)[0]
        chosen = _fair_sample(matrix, n_landmarks)
        points = _unit_points(matrix, chosen, self.affine)
        labels, scores = np.zeros(len(points), dtype=np.int64), [0.0]
        if self.n_clusters > 1 and points[chosen].any():
            chosen = chosen[
                content_order(points[chosen])
            ]  # the input's order must not steer k-means
            landmarks = points[chosen]
            # Fit is judged at one cluster's share of the noise, which is usually far below alpha.
            weak_energy = np.quantile(np.linalg.eigvalsh(landmarks.T @ landmarks), 0.25)
            noise = max(weak_energy / self.n_clusters, 0.002 * alpha)
            rounds, scores = self._alternate(landmarks, alpha, noise, seed)
            best = rounds[np.argmax(scores)]
            if len(chosen) < len(points):
                clusters = (landmarks[best == label] for label in range(best.max() + 1))
                labels = np.argmin([affinity.coding_costs(points, c, noise) for c in clusters], 0)
            labels[chosen] = best
        self.labels_ = in_order_of_appearance(labels)
        self.silhouettes_ = np.array(scores)
        return self

    @property
    def n_iter_(self) -> int:
        return len(self.silhouettes_)

    def _alternate(
        self, points: np.ndarray, alpha: float, noise: float, seed: int
    ) -> tuple[list[np.ndarray], list[float]]:
        rounds: list[np.ndarray] = []
        scores = []
        with reporting("Clustering", self.max_iter + 1) as advance:
            for _ in range(self.max_iter + 1):
                view = _transformed(points, rounds[-1], alpha) if rounds else (points, alpha)
                found = spectral_labels(self._affinity(*view), self.n_clusters, seed)
                labels = in_order_of_appearance(found)
                settled = any(np.array_equal(labels, earlier) for earlier in rounds)
                rounds.append(labels)
                scores.append(affinity.subspace_silhouette(points, labels, self.n_clusters, noise))
                advance(1)
                if settled or not labels.any():
                    break
        return rounds, scores

    def _affinity(self, points: np.ndarray, alpha: float) -> np.ndarray:
        n = len(points)
        usual = int(np.clip(np.log(n / self.n_clusters), 4, 8))
        n_neighbors = min(self.n_neighbors or usual, n - 1)
        if callable(self.method):
            weights = np.asarray(dense(self.method(points)), dtype=np.float64)
            if weights.shape != (n, n) or not np.all((weights >= 0) & (weights < np.inf)):
                raise InputError(
                    f"The method must return finite, non-negative affinities of shape {(n, n)}; "
                    f"these have shape {weights.shape}."
                )
            return weights + weights.T
        if self.method == "ridge":
            return affinity.self_expression_affinity(points, alpha, n_neighbors)
        if self.method == "rssc":
            return affinity.rssc_affinity(points, n_neighbors)
        return affinity.shape_affinity(points, alpha)

    def _check_settings(self) -> float:
        """Returns alpha."""
        check_integer("n_clusters", self.n_clusters)
        check_integer("max_iter", self.max_iter, 0)
        inputs.check_optional_integer("n_neighbors", self.n_neighbors)
        check_option("affine", self.affine, (False, True))
        method = "ridge" if callable(self.method) else self.method
        check_option("method", method, DEFAULT_ALPHAS)
        return check_positive("alpha", DEFAULT_ALPHAS[method] if self.alpha is None else self.alpha)

    def check_state(self) -> None:
        self._check_settings()
        inputs.expect_count("n_features_in_", self.n_features_in_)
        expect_array("silhouettes_", self.silhouettes_, (None,))
        expect_array("labels_", self.labels_, (None,), "i")
        in_range = all(0 <= label < self.n_clusters for label in self.labels_.tolist())
        expect(in_range, f"labels_ are not from 0 to {self.n_clusters - 1}")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def landmark_count(n_samples: int, n_clusters: int) -> int:
    """How many of the samples to compare pair by pair; refuses too many clusters."""
    if n_samples < n_clusters:
        raise InputError(f"{n_samples} samples cannot form {n_clusters} clusters.")
    if n_clusters > _MAX_LANDMARKS:
        raise InputError(f"n_clusters must be at most {_MAX_LANDMARKS}, not {n_clusters}.")
    return min(n_samples, max(_LANDMARKS, _LANDMARKS_A_CLUSTER * n_clusters), _MAX_LANDMARKS)


def _fair_sample(X: FeatureMatrix, count: int) -> np.ndarray:
    """Rows spread evenly along a fixed random direction, whatever their order."""
    if count == len(X):
        return np.arange(count)
    heights = X.dot(np.random.default_rng(0).standard_normal((X.shape[1], 1)))[:, 0]
    return np.argsort(heights)[(2 * np.arange(count) + 1) * len(X) // (2 * count)]


def _unit_points(X: FeatureMatrix, landmarks: np.ndarray, affine: bool) -> np.ndarray:
    if X.shape[1] <= min(len(X), _MAX_DIMENSIONS):
        points = dense(X.to_array()).astype(np.float64)
    elif len(landmarks) == len(X):
        points = span_of(X, _MAX_DIMENSIONS).coordinates
    else:
        rank = min(_MAX_DIMENSIONS, inputs.MAX_ENTRIES // X.shape[1])
        span = span_of(X.take(landmarks), rank)
        points = X.dot(span.lift(np.eye(len(span.energies))).T).astype(np.float64)
    if affine:
        points = points - points.mean(axis=0)
        radius = np.sqrt(np.sum(points**2) / len(points))
        points = np.column_stack([points, np.full(len(points), radius)])
    return unit_rows(points)


def _transformed(points: np.ndarray, labels: np.ndarray, alpha: float) -> tuple[np.ndarray, float]:
    """Unit ``T y``, and the alpha that leaves them as many degrees of freedom as the points had.

    ``T`` flattens the spectrum, so under the old alpha the inner method would fit noise.
    """
    T = fit_transform_matrix(ArrayMatrix(points), labels, min(points.shape), _SOLVER)[0]
    images = unit_rows(points @ T.T)
    before, after = (np.linalg.eigvalsh(rows.T @ rows).clip(0) for rows in (points, images))
    freedom = np.sum(before / (before + alpha))
    found = optimize.minimize_scalar(
        lambda shift: abs(np.sum(after / (after + alpha * np.exp(shift))) - freedom),
        bounds=(-10, 20),
    )
    return images, alpha * np.exp(found.x)
