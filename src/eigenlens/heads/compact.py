"""The default head, whose size is bounded however many the samples, and which keeps none."""

from contextlib import nullcontext
from functools import lru_cache, partial
from typing import Any, Self

import numpy as np

from eigenlens._core.checks import check_between, check_integer
from eigenlens._core.errors import InputError
from eigenlens._core.inputs import can_be_validated, check_groups, expect_classes
from eigenlens._core.matrix import (
    FeatureMatrix,
    Quantised,
    StoredMatrix,
    merged,
    segments_of,
    total_variance,
)
from eigenlens._core.parallel import map_chunks, serial_blas
from eigenlens._core.products import add_gram, for_rows, product
from eigenlens._core.state import expect, expect_array, expect_type
from eigenlens.heads.base import Head
from eigenlens.heads.folds import LEAST_GROUPS, balanced_blocks, one_held_out_fold, spread_sample
from eigenlens.heads.kernel import MANY_FEATURES
from eigenlens.heads.linear_kernel import LinearKernel
from eigenlens.heads.neighbourhoods import neighbourhood_means
from eigenlens.heads.nuisance import whitening
from eigenlens.heads.ridge import ExactRidge, Nystroem, best_fit, log_losses

GAMMA = 4.5  # of the Gaussian kernel around a prototype
_ALPHAS = (0.02, 0.1, 0.5, 2.5)
_EXACT_SAMPLES, _LANDMARKS, _ALPHA_SAMPLE = 4096, 2048, 512
_WORTH_THREADS = 2048  # samples; to factor fewer, BLAS's threads would spin longer than they work
_ROWS_AT_ONCE = 512
_PROJECTION_VALUES = 2**20
_N_DIRECTIONS, _PROTOTYPES = 2048, 2048
_NONLINEARITY = 0.6
_EVENING = 0.2  # the power of a component's variance that it is divided by; 0.5 would whiten
_RANDOM_SHARE, _NEARNESS_SHARE = 0.45, 12.0  # beside the variance of the components


class CompactRidgeClassifier(Head):
    """Ridge regression on the features, and on random features of their principal components.

    >>> CompactRidgeClassifier().fit([[0], [1], [5], [6]], list("aabb")).predict([[7]])
    array(['b'], dtype='<U1')

    It is about as accurate as `KernelRidgeClassifier`, but holds weights where that holds the
    training samples. Up to 4,096 samples it is exact, and validates itself by leave-one-out. Beyond
    that its time is linear in the samples, and it holds one fold of them out. It then also has a
    Gaussian kernel on up to 2,048 prototypes, each a mean of four samples from different groups.

    Parameters
    ----------
    alpha : float, optional
        The penalty, for features of total variance 1. By default, the one from 0.02 to 2.5 with the
        least held-out error.
    nonlinearity : float, optional
        The weight of the principal components and their random features; 0 is a linear head. By
        default 0.6, and less as far as the variance lies in segments of over 4,096 features, such
        as histograms of small blocks, unless there are over 4,096 samples.
    n_components : int, default=128
        The most principal components. There are at most half as many as samples, and fewer for
        over 8,192 features.
    class_weight : dict or "balanced", optional
        A factor on the errors of each class.
    n_jobs : int, default=-1
        Threads; -1 is every core.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    alpha_ : float
    held_out_scores_ : ndarray of shape (n_samples, n_classes)
        NaN for samples that were never held out. Not saved.
    batch_scores_ : ndarray of shape (n_samples, n_classes), or None
        The same with each of ``batches`` held out, for up to 4,096 samples. Not saved.
    """

    def __init__(
        self,
        *,
        alpha: float | None = None,
        nonlinearity: float | None = None,
        n_components: int = 128,
        class_weight: Any = None,
        n_jobs: int | None = -1,
    ) -> None:
        self.alpha = alpha
        self.nonlinearity = nonlinearity
        self.n_components = n_components
        self.class_weight = class_weight
        self.n_jobs = n_jobs

    def fit(
        self,
        X: Any,
        y: Any,
        groups: Any = None,
        sample_weight: Any = None,
        *,
        nuisance: Any = None,
        batches: Any = None,
    ) -> Self:
        """Train.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        groups : array-like of shape (n_samples,), optional
            Samples that share a value are only ever held out together.
        sample_weight : array-like of shape (n_samples,), optional
            How much each sample's error counts. A sample of weight 0 is left out.
        nuisance : array-like of shape (m, n_features), optional
            Differences that must not change the class. Their directions are shrunk.
        batches : array-like of shape (n_samples,), optional
            Coarser groups, for ``batch_scores_``.

        Returns
        -------
        self
        """
        return self._fit_checked(X, y, groups, sample_weight, nuisance=nuisance, batches=batches)

    def check_parameters(self) -> None:
        if self.alpha is not None:
            check_between("alpha", self.alpha, 1e-9, 1e9)
        if self.nonlinearity is not None:
            check_between("nonlinearity", self.nonlinearity, 0, 1e3)
        check_integer("n_components", self.n_components, 1, 1024)

    def check_state(self) -> None:
        expect_classes(self.classes_)
        for name in ("weights_", "projection_", "prototypes_", "hidden_weights_"):
            expect_type(name, getattr(self, name), Quantised)
        n_classes, (n_features, n_components) = len(self.classes_), self.projection_.shape
        expect(self.prototypes_.shape[0] == n_components, "the prototypes do not fit")
        n_hidden = sum(self.prototypes_.shape) + _N_DIRECTIONS if n_components else 0
        expect(n_features == self.n_features_in_ and n_components <= 1024, "a bad projection")
        expect(self.weights_.shape == (n_features, n_classes), "the weights have another shape")
        expect(self.hidden_weights_.shape == (n_hidden, n_classes), "the hidden weights do not fit")
        expect_array("the projection's centre", self.centre_, (n_components,))
        expect_array("the intercepts", self.intercept_, (n_classes,))

    def _fit(
        self,
        X: FeatureMatrix,
        labels: np.ndarray,
        groups: np.ndarray,
        weights: np.ndarray,
        nuisance: Any = None,
        batches: Any = None,
    ) -> None:
        is_exact = len(X) <= _EXACT_SAMPLES
        rows, members, held = _landmarks_members_and_held(labels, groups, is_exact)
        landmarks = X if is_exact and not _is_halved(X) else X.take(rows)
        with serial_blas():
            strength = self._strength(landmarks, is_exact)
            linear = LinearKernel(landmarks, _check_nuisance(nuisance, X.shape[1]), self.n_jobs)
            self._fit_projection(linear, strength)
            self._fit_prototypes(X, members, labels, groups)
            hidden = self._hidden(linear.centred_dot(self.projection_.array), self.n_jobs)
        hidden_mean, scales = hidden.mean(axis=0), self._hidden_scales(hidden, strength)
        priors = np.bincount(labels, weights) / weights.sum()
        targets = (labels[:, None] == np.arange(len(priors))) - priors
        alphas = _ALPHAS if self.alpha is None else (float(self.alpha),)

        def design(chunk: FeatureMatrix) -> np.ndarray:
            chunk = merged(chunk)
            own = (self._hidden(self._components(chunk)) - hidden_mean) * scales
            return np.hstack([linear(chunk), own, np.ones((len(own), 1), np.float32)])

        if is_exact:
            hidden -= hidden_mean
            hidden *= scales
            gram = add_gram(linear.gram, hidden, self.n_jobs)
            solved = _solve_exactly(gram, targets, labels, groups, weights, alphas, self.n_jobs)
            duals = solved.coefficients
            with serial_blas():
                hidden_weights, constant = hidden.T @ duals, duals.sum(axis=0)
        else:
            kernels = [linear.gram, self._nearness(self.prototypes_.array.T)]
            solver = Nystroem(X, targets, weights, design, kernels, held, self.n_jobs)
            solved = solver.solve(alphas, log_losses)
            duals, hidden_weights, (constant,) = np.split(solved.coefficients, [len(rows), -1])
        with serial_blas():
            self.weights_ = Quantised.of(linear.weights(duals), np.int16)
            self.hidden_weights_ = Quantised.of(hidden_weights * scales[:, None], np.int16)
            at_mean = linear.mean @ self.weights_.array + hidden_mean @ self.hidden_weights_.array
        self.alpha_, self.intercept_ = solved.alpha, priors + constant - at_mean
        self.held_out_scores_ = solved.held_out + priors
        self.held_out_scores_[~can_be_validated(labels, groups)] = np.nan
        self.batch_scores_ = None
        if is_exact and batches is not None:
            self.batch_scores_ = solved.leave_out(check_groups(batches, len(X))) + priors

    def directions(self) -> np.ndarray:
        """(components, random features).

        :meta private:
        """
        return _random_directions(len(self.centre_), _N_DIRECTIONS)

    def _strength(self, X: FeatureMatrix, is_exact: bool) -> float:
        """With few samples, aligned images are told apart best along straight lines."""
        if self.nonlinearity is not None:
            return float(self.nonlinearity)
        pairs = list(zip(*segments_of(X), strict=True))
        if not is_exact or not (
            wide := [pair for pair in pairs if pair[0].shape[1] > MANY_FEATURES]
        ):
            return _NONLINEARITY
        in_wide, in_all = (sum(total_variance(s) * f**2 for s, f in own) for own in (wide, pairs))
        narrow_share = 1 - in_wide / (in_all or 1)
        return _NONLINEARITY * narrow_share**3 if narrow_share > 0.5 else 0.0

    def _fit_projection(self, linear: LinearKernel, strength: float) -> None:
        n_samples, n_features = linear.landmarks.shape
        most = min(self.n_components, n_samples // 2, n_features, _PROJECTION_VALUES // n_features)
        duals = _principal_duals(linear.gram, most if strength else 0, self.n_jobs)
        self.projection_ = Quantised.of(linear.weights(duals), np.int8)
        self.centre_ = (linear.mean @ self.projection_.array).astype(np.float32)

    def _components(self, X: FeatureMatrix) -> np.ndarray:
        if not len(self.centre_):
            return np.empty((len(X), 0), np.float32)
        return X.dot(self.projection_.array) - self.centre_

    def _fit_prototypes(
        self, X: FeatureMatrix, rows: np.ndarray, labels: np.ndarray, groups: np.ndarray
    ) -> None:
        means = np.empty((0, len(self.centre_)), np.float32)
        if len(rows) and len(self.centre_):
            chunks = np.array_split(rows, len(rows) // _ROWS_AT_ONCE + 1)
            found = map_chunks(
                lambda own: self._components(X.take(own)), chunks, n_jobs=self.n_jobs
            )
            means = neighbourhood_means(_unit_rows(np.vstack([*found])), labels[rows], groups[rows])
        self.prototypes_ = Quantised.of(_unit_rows(means).T, np.int8)

    def _nearness(self, points: np.ndarray) -> np.ndarray:
        """A Gaussian kernel with each prototype, for points of unit length."""
        return np.exp(GAMMA * (points @ self.prototypes_.array - 1))

    def _hidden(self, components: np.ndarray, n_jobs: int | None = 1) -> np.ndarray:
        """Of the components ``z``, at unit length: nearness, ``z``, and random ``|z . u|``."""
        if not components.shape[1]:
            return components
        points, edges = _unit_rows(components), np.cumsum(self.prototypes_.shape[::-1])
        hidden = np.empty((len(points), edges[1] + _N_DIRECTIONS), points.dtype)

        def fill(rows: slice) -> None:
            near, own, random = np.split(hidden[rows], edges, axis=1)
            near[:], own[:] = self._nearness(points[rows]), points[rows]
            np.abs(points[rows] @ self.directions(), out=random)

        for_rows(fill, len(points), n_jobs)
        return hidden

    def _hidden_scales(self, hidden: np.ndarray, strength: float) -> np.ndarray:
        spread = float(hidden[:_ALPHA_SAMPLE, -_N_DIRECTIONS:].var(axis=0).sum())
        shares = np.full(hidden.shape[1], strength, np.float32)
        shares[: self.prototypes_.shape[1]] *= _NEARNESS_SHARE
        shares[-_N_DIRECTIONS:] *= _RANDOM_SHARE / max(spread, 1.0)
        return np.sqrt(shares)

    def _scores(self, X: FeatureMatrix) -> np.ndarray:
        X = merged(X)
        hidden = self._hidden(self._components(X)) @ self.hidden_weights_.array
        return X.dot(self.weights_.array) + hidden + self.intercept_


@lru_cache(maxsize=4)
def _random_directions(n_components: int, n_directions: int) -> np.ndarray:
    """Not saved with a model: NumPy promises that this generator's numbers never change."""
    values = np.random.RandomState(0).standard_normal((n_components, n_directions))
    return values.astype(np.float32)


def _principal_duals(gram: np.ndarray, n_components: int, n_jobs: int | None) -> np.ndarray:
    """Coefficients of the leading components, by subspace iteration, and partly whitened."""
    basis = np.random.default_rng(0).standard_normal((len(gram), n_components)).astype(gram.dtype)
    for _ in range(3):
        basis = product(gram, basis, n_jobs).astype(float)  # repeated samples make it dependent
        basis = (basis @ whitening(basis.T @ basis, 1e-12).T).astype(gram.dtype)
    images = product(gram, basis, n_jobs)
    mixing = whitening(basis.T @ images, 1e-5 * len(gram)).T
    duals, components = basis @ mixing, images @ mixing.astype(gram.dtype)
    variances, axes = np.linalg.eigh(np.float64(components.T @ components) / len(gram))
    return duals @ (axes * (variances + 1e-4) ** -_EVENING) @ axes.T


def _unit_rows(rows: np.ndarray) -> np.ndarray:
    return rows / np.sqrt(np.einsum("ij,ij->i", rows, rows) + 1e-6)[:, None]


def _landmarks_members_and_held(
    labels: np.ndarray, groups: np.ndarray, is_exact: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows that span the linear part, those that prototypes are made of, and a held fold."""
    rows = np.arange(len(labels))
    if is_exact:
        return rows, rows[:0], rows[:0]
    held = one_held_out_fold(labels, groups)
    pool = np.random.default_rng(0).permutation(np.setdiff1d(rows, held))
    sizes = _LANDMARKS, LEAST_GROUPS * _PROTOTYPES
    landmarks, members = (pool[spread_sample(labels[pool], size)] for size in sizes)
    return landmarks, members, held


def _solve_exactly(
    gram: np.ndarray,
    targets: np.ndarray,
    labels: np.ndarray,
    groups: np.ndarray,
    weights: np.ndarray,
    alphas: tuple[float, ...],
    n_jobs: int | None,
) -> Any:
    """The penalty is chosen on a sample, since each try costs a factorisation."""
    gram += 1  # the intercept, without which centred rows would give a left-out one away

    def ridge_on(rows: Any, own: np.ndarray) -> Any:
        blocks = balanced_blocks(labels[rows], groups[rows])
        return partial(ExactRidge, own, targets[rows], blocks, weights=weights[rows], n_jobs=n_jobs)

    if len(alphas) > 1:
        rows = spread_sample(labels, max(_ALPHA_SAMPLE, 4 * targets.shape[1]))
        with serial_blas():
            best = best_fit(ridge_on(rows, gram[np.ix_(rows, rows)]), alphas)
        if len(rows) == len(gram):
            return best
        alphas = alphas[alphas.index(best.alpha) :]
    with serial_blas() if len(gram) <= _WORTH_THREADS else nullcontext():
        return best_fit(ridge_on(slice(None), gram), alphas, stop_at_once=True)


def _is_halved(X: FeatureMatrix) -> bool:
    return isinstance(X, StoredMatrix) and any(a.dtype == np.float16 for a in X.arrays())


def _check_nuisance(nuisance: Any, n_features: int) -> np.ndarray:
    rows = np.empty((0, n_features)) if nuisance is None else np.asarray(nuisance)
    if rows.shape[1:] != (n_features,) or not np.isfinite(rows).all():
        raise InputError(f"nuisance must be finite rows of {n_features} values, not {rows.shape}.")
    return rows.astype(np.float32, copy=False)
