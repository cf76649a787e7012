"""The exact kernel head, which keeps the features of its training samples."""

from functools import partial
from typing import Any

import numpy as np

from eigenlens._core.checks import check_between, check_integer, check_positive
from eigenlens._core.inputs import can_be_validated, expect_classes
from eigenlens._core.matrix import FeatureMatrix
from eigenlens._core.parallel import map_chunks
from eigenlens._core.state import expect, expect_array
from eigenlens.heads.base import Head
from eigenlens.heads.folds import balanced_blocks, one_held_out_fold, spread_sample
from eigenlens.heads.kernel import Kernel, fit_kernel
from eigenlens.heads.ridge import ALPHAS, ExactRidge, Nystroem, RidgeFit, best_fit

DEFAULT_GAMMA = 1.5
_ROWS_AT_ONCE = 512
_CANDIDATES_A_LANDMARK, _FIRST_ALPHA = 3, 0.03
_BALANCING_POWERS = (0.5, 0.25, 0.75, 0.0)  # in order of preference


class KernelRidgeClassifier(Head):
    """Kernel ridge regression on one-hot labels, regularised by closed-form leave-one-out.

    >>> KernelRidgeClassifier().fit([[0], [1], [5], [6]], list("aabb")).predict([[7]])
    array(['b'], dtype='<U1')

    The kernel is Gaussian; features that come in segments, as `ImageClassifier`'s do, get a sum of
    kernels, one a segment. In an unbalanced set, the scores of rare classes are raised as far as
    the held-out scores support. A sample or group that is over 2% of its class is left out along
    with one from each other class, which keeps the classes in balance.

    Parameters
    ----------
    alpha : float, optional
        The ridge. By default, the one from 0.001 to 10 with the least held-out error.
    gamma : float, default=1.5
        The kernel is ``exp(-gamma)`` at the mean squared distance between samples. A segment
        of over 4,096 features, such as histograms of small blocks, gets one four times as wide.
    max_landmarks : int, default=4096
        With more samples than this, the fit is on that many Nystroem features, takes time linear in
        the samples, and holds one fold of them out in place of leave-one-out.
    class_weight : dict or "balanced", optional
        A factor on the errors of each class.
    n_jobs : int, default=-1
        Threads; -1 is every core.

    Attributes
    ----------
    alpha_ : float
    dual_coef_ : ndarray of shape (n_landmarks, n_classes)
    intercept_ : ndarray of shape (n_classes,)
    held_out_scores_ : ndarray of shape (n_samples, n_classes)
        NaN for samples that were never held out. Not saved.
    """

    def __init__(
        self,
        *,
        alpha: float | None = None,
        gamma: float = DEFAULT_GAMMA,
        max_landmarks: int = 4096,
        class_weight: Any = None,
        n_jobs: int | None = -1,
    ) -> None:
        self.alpha = alpha
        self.gamma = gamma
        self.max_landmarks = max_landmarks
        self.class_weight = class_weight
        self.n_jobs = n_jobs

    def check_parameters(self) -> None:
        """:meta private:"""
        if self.alpha is not None:
            check_between("alpha", self.alpha, 1e-9, 1e9)
        check_between("gamma", self.gamma, 1e-6, 1e6)
        check_integer("max_landmarks", self.max_landmarks, 2)

    def check_state(self) -> None:
        """:meta private:"""
        expect_classes(self.classes_)
        expect(isinstance(self.kernel_, Kernel), "the kernel is missing")
        expect(self.kernel_.shape[1] == self.n_features_in_, "the landmarks have another width")
        check_positive("alpha_", self.alpha_)
        expect_array("dual_coef_", self.dual_coef_, (self.kernel_.shape[0], len(self.classes_)))
        expect_array("intercept_", self.intercept_, (len(self.classes_),))

    def _fit(
        self, X: FeatureMatrix, labels: np.ndarray, groups: np.ndarray, weights: np.ndarray
    ) -> None:
        alphas = ALPHAS if self.alpha is None else (float(self.alpha),)
        priors = np.bincount(labels, weights) / weights.sum()
        targets = (labels[:, None] == np.arange(len(priors))) - priors
        if len(X) <= self.max_landmarks:
            gram = self._set_landmarks(X, np.arange(len(X)))
            fit = best_fit(
                partial(
                    ExactRidge, gram, targets, balanced_blocks(labels, groups), weights=weights
                ),
                alphas,
            )
        else:
            fit = self._fit_nystroem(X, labels, targets, groups, weights, alphas)
        held_out = fit.held_out + priors
        held_out[~can_be_validated(labels, groups)] = np.nan
        boosts = _balance(held_out, labels, priors) if (weights == 1).all() else 1
        self.alpha_, self.held_out_scores_ = fit.alpha, held_out * boosts
        self.dual_coef_, self.intercept_ = fit.coefficients * boosts, priors * boosts

    def _set_landmarks(self, X: FeatureMatrix, rows: np.ndarray) -> np.ndarray:
        """Fit the kernel on ``rows``, and return their similarities."""
        landmarks = X.take(rows)
        self.kernel_ = fit_kernel(landmarks, self.gamma)
        return self.kernel_.among(landmarks, self.n_jobs)

    def _fit_nystroem(
        self,
        X: FeatureMatrix,
        labels: np.ndarray,
        targets: np.ndarray,
        groups: np.ndarray,
        weights: np.ndarray,
        alphas: tuple[float, ...],
    ) -> RidgeFit:
        """Half the landmarks are a fair sample, and half those that it explains worst."""
        held = one_held_out_fold(labels, groups)
        pool = np.random.default_rng(0).permutation(np.setdiff1d(np.arange(len(X)), held))
        fair = pool[spread_sample(labels[pool], self.max_landmarks // 2)]
        candidates = pool[~np.isin(pool, fair)][: _CANDIDATES_A_LANDMARK * self.max_landmarks]
        gram = self._set_landmarks(X, fair)
        first = ExactRidge(gram, targets[fair], np.arange(len(fair)), _FIRST_ALPHA).coefficients
        errors = np.square(self._times_kernel(X, candidates, first) - targets[candidates]).sum(
            axis=1
        )
        # Held samples only fill up, unranked: choosing by their labels would flatter their scores.
        rows = np.concatenate([fair, candidates[np.argsort(-errors)], held])[: self.max_landmarks]
        gram = self._set_landmarks(X, rows)
        return Nystroem(X, targets, weights, self.kernel_, [gram], held, self.n_jobs).solve(alphas)

    def _scores(self, X: FeatureMatrix) -> np.ndarray:
        return self._times_kernel(X, np.arange(len(X)), self.dual_coef_) + self.intercept_

    def _times_kernel(self, X: FeatureMatrix, rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
        chunks = np.array_split(rows, len(rows) // _ROWS_AT_ONCE + 1)
        products = map_chunks(
            lambda chunk: self.kernel_(X.take(chunk)) @ weights,
            filter(len, chunks),
            n_jobs=self.n_jobs,
        )
        return np.vstack([np.empty((0, weights.shape[1])), *products])


def _balance(held_out: np.ndarray, labels: np.ndarray, priors: np.ndarray) -> np.ndarray:
    """Factors on the classes' scores that do best by accuracy plus balanced accuracy."""
    known = ~np.isnan(held_out[:, 0])
    worth = 1 + 1 / (len(priors) * priors[labels[known]])
    options = [(priors.max() / priors) ** power for power in _BALANCING_POWERS]
    return max(
        options, key=lambda f: worth @ ((held_out[known] * f).argmax(axis=1) == labels[known])
    )
