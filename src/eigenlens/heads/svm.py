"""The QPCANet paper's head."""

import numpy as np

from eigenlens._core.checks import check_between, check_option
from eigenlens._core.errors import InputError
from eigenlens._core.inputs import expect_classes
from eigenlens._core.matrix import FeatureMatrix, centred, dense
from eigenlens._core.state import expect_array
from eigenlens.heads.base import Head
from eigenlens.heads.dual import DualSolver, GramSolver, StreamedSolver
from eigenlens.heads.folds import held_out_folds

MAX_WEIGHTS = 2**28
_GRAM_SAMPLES = 6000  # above this, streaming is quicker
_FEW_FEATURES = 2048
_TOLERANCE, _FOLD_TOLERANCE = 1e-5, 1e-2


class LinearSVMClassifier(Head):
    """A one-vs-rest linear SVM that never needs its features as an array.

    >>> LinearSVMClassifier().fit([[0, 0], [0, 1], [3, 0], [3, 1]], list("aabb")).predict([[4, 0]])
    array(['b'], dtype='<U1')

    It minimises the squared hinge, as scikit-learn's ``LinearSVC`` does, on features that are
    centred and scaled as a whole to a total variance of 1, so ``C`` is the same on any scale.

    Parameters
    ----------
    C : float, default=1000
        The weight of the errors. The default is nearly a hard margin.
    solver : "auto", "gram", "streamed" or "primal", default="auto"
        "gram" is exact and holds the Gram matrix. "streamed" is linear in the number of samples,
        and stops when the margins are right to about 2%. "primal" is ``LinearSVC``. "auto" takes
        "primal" for over 2,048 samples of at most 2,048 features, then "gram" up to 6,000 samples.
    validate : bool, default=False
        Also compute ``held_out_scores_``, by 5-fold cross-validation.
    n_jobs : int, default=-1

    Attributes
    ----------
    coef_ : ndarray of shape (n_classes, n_features)
    intercept_ : ndarray of shape (n_classes,)
    held_out_scores_ : ndarray of shape (n_samples, n_classes)
        NaN for samples that were never held out. Not saved.
    """

    def __init__(
        self,
        *,
        C: float = 1000.0,
        solver: str = "auto",
        validate: bool = False,
        n_jobs: int | None = -1,
    ) -> None:
        self.C = C
        self.solver = solver
        self.validate = validate
        self.n_jobs = n_jobs

    @property
    def coef_(self) -> np.ndarray:
        return self.weights_.T

    def check_parameters(self) -> None:
        """:meta private:"""
        check_between("C", self.C, 1e-9, 1e9)
        check_option("solver", self.solver, ("auto", "gram", "streamed", "primal"))

    def check_state(self) -> None:
        """:meta private:"""
        expect_classes(self.classes_)
        expect_array("the weights", self.weights_, (self.n_features_in_, len(self.classes_)))
        expect_array("the intercepts", self.intercept_, (len(self.classes_),))

    def _fit(
        self, X: FeatureMatrix, labels: np.ndarray, groups: np.ndarray, weights: np.ndarray
    ) -> None:
        if (weights != 1).any():
            raise InputError("LinearSVMClassifier takes no weights.")
        check_weight_count(X.shape[1], len(self.classes_))
        signs = np.where(labels[:, None] == np.arange(len(self.classes_)), 1.0, -1.0)
        X, mean = centred(X)
        solver, everything = self._solver(X, signs), np.arange(len(X))
        self.held_out_scores_ = np.full(signs.shape, np.nan)
        for rows in held_out_folds(labels, groups) if self.validate else ():
            solver.solve(np.setdiff1d(everything, rows), _FOLD_TOLERANCE)
            self.held_out_scores_[rows] = solver.scores(rows)
        solver.solve(everything, _TOLERANCE)
        self.weights_, self.intercept_ = solver.weights()
        if mean is not None:
            self.intercept_ = self.intercept_ - mean.astype(np.float64) @ self.weights_

    def _solver(self, X: FeatureMatrix, signs: np.ndarray) -> DualSolver:
        solvers = {"gram": GramSolver, "streamed": StreamedSolver, "primal": _PrimalSolver}
        name = "gram" if len(X) <= _GRAM_SAMPLES else "streamed"
        if X.shape[1] <= _FEW_FEATURES < len(X):
            name = "primal"
        kind = solvers[name if self.solver == "auto" else self.solver]
        return kind(X, signs, self.C, self.n_jobs)

    def _scores(self, X: FeatureMatrix) -> np.ndarray:
        return X.dot(self.weights_) + self.intercept_


def check_weight_count(n_features: int, n_classes: int) -> None:
    """Refuse a model too large to hold."""
    if n_features * n_classes > MAX_WEIGHTS:
        raise InputError(
            f"{n_features:,} features for {n_classes} classes are over the limit of "
            f"{MAX_WEIGHTS:,} weights: lower the image size, block_overlap or n_filters."
        )


class _PrimalSolver(DualSolver):
    """With few features the classes overlap, and descent on the dual crawls."""

    def __init__(self, X: FeatureMatrix, signs: np.ndarray, C: float, n_jobs: int | None) -> None:
        super().__init__(X, signs, C, n_jobs)
        array = dense(X.to_array()).astype(np.float64)
        self.mean = array.mean(axis=0)
        self.scale = np.sqrt(array.var(axis=0).sum()) or np.inf
        self.array = (array - self.mean) / self.scale

    def solve(self, rows: np.ndarray, tolerance: float) -> None:
        from sklearn.svm import LinearSVC  # slow to import, and seldom needed

        svm = LinearSVC(C=0.5 / self.ridge, dual=False, tol=tolerance / 100, max_iter=100_000)
        svm.fit(self.array[rows], self.signs[rows].argmax(axis=1))
        self.matrix, self.offsets = svm.coef_.T, svm.intercept_
        if self.signs.shape[1] == 2:
            self.matrix, self.offsets = self.matrix * [-1, 1], self.offsets * [-1, 1]

    def scores(self, rows: np.ndarray) -> np.ndarray:
        return self.array[rows] @ self.matrix + self.offsets

    def weights(self) -> tuple[np.ndarray, np.ndarray]:
        matrix = np.ascontiguousarray(self.matrix / self.scale)
        return matrix, self.offsets - self.mean @ matrix
