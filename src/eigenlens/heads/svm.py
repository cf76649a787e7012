"""The QPCANet paper's head."""

import math
from typing import Any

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
    """A linear SVM that never needs its features as an array.

    >>> LinearSVMClassifier().fit([[0, 0], [0, 1], [3, 0], [3, 1]], list("aabb")).predict([[4, 0]])
    array(['b'], dtype='<U1')

    It minimises the squared hinge, as scikit-learn's ``LinearSVC`` does, on features that are
    centred and scaled as a whole to a total variance of 1, so ``C`` is the same on any scale.

    Parameters
    ----------
    C : float, default=1000
        The weight of the errors. The default is nearly a hard margin.
    multi_class : "ovr" or "ovo", default="ovr"
        A machine for each class against the rest, or, as in LIBSVM, one for each pair of classes
        and a vote. With few samples a class, "ovo" can be far less accurate.
    class_weight : dict or "balanced", optional
        Multiplies ``C`` class by class. "balanced" gives every class the same total weight.
    solver : "auto", "gram", "streamed" or "primal", default="auto"
        "gram" is exact and holds the Gram matrix. "streamed" is linear in the number of samples,
        and stops when the margins are right to about 2%. "primal" is ``LinearSVC``. "auto" takes
        "primal" for over 2,048 samples of at most 2,048 features, then "gram" up to 6,000 samples.
    validate : bool, default=False
        Also compute ``held_out_scores_``, by 5-fold cross-validation.
    n_jobs : int, default=-1
        Threads; -1 is every core.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    coef_ : ndarray of shape (n_machines, n_features)
        A row for each class, or for each pair: 0 against 1, 0 against 2, and so on.
    intercept_ : ndarray of shape (n_machines,)
    held_out_scores_ : ndarray of shape (n_samples, n_classes)
        NaN for samples that were never held out. Not saved.
    """

    def __init__(
        self,
        *,
        C: float = 1000.0,
        multi_class: str = "ovr",
        class_weight: Any = None,
        solver: str = "auto",
        validate: bool = False,
        n_jobs: int | None = -1,
    ) -> None:
        self.C = C
        self.multi_class = multi_class
        self.class_weight = class_weight
        self.solver = solver
        self.validate = validate
        self.n_jobs = n_jobs

    @property
    def coef_(self) -> np.ndarray:
        return self.weights_.T

    def check_parameters(self) -> None:
        """:meta private:"""
        check_between("C", self.C, 1e-9, 1e9)
        check_option("multi_class", self.multi_class, ("ovr", "ovo"))
        check_option("solver", self.solver, ("auto", "gram", "streamed", "primal"))

    def check_state(self) -> None:
        """:meta private:"""
        self.check_parameters()
        expect_classes(self.classes_)
        expect_array("the weights", self.weights_, (self.n_features_in_, self._n_machines))
        expect_array("the intercepts", self.intercept_, (self._n_machines,))

    def _fit(
        self, X: FeatureMatrix, labels: np.ndarray, groups: np.ndarray, weights: np.ndarray
    ) -> None:
        check_weight_count(X.shape[1], len(self.classes_))
        if self.multi_class == "ovo" and max(X.shape) * self._n_machines > MAX_WEIGHTS:
            raise InputError(
                f"One-vs-one needs {self._n_machines:,} machines, too many for {len(X):,} samples "
                f"of {X.shape[1]:,} features: use one-vs-rest, or fewer features."
            )
        X, mean = centred(X)
        solver, everything = (
            self._solver(X, self.sides()[labels], self.C * weights),
            np.arange(len(X)),
        )
        self.held_out_scores_ = np.full((len(X), len(self.classes_)), np.nan)
        for rows in held_out_folds(labels, groups) if self.validate else ():
            solver.solve(np.setdiff1d(everything, rows), _FOLD_TOLERANCE)
            self.held_out_scores_[rows] = self._votes(solver.scores(rows))
        solver.solve(everything, _TOLERANCE)
        self.weights_, self.intercept_ = solver.weights()
        if mean is not None:
            self.intercept_ = self.intercept_ - mean.astype(np.float64) @ self.weights_

    def _solver(self, X: FeatureMatrix, signs: np.ndarray, costs: np.ndarray) -> DualSolver:
        solvers = {"gram": GramSolver, "streamed": StreamedSolver, "primal": _PrimalSolver}
        name = "gram" if len(X) <= _GRAM_SAMPLES else "streamed"
        if X.shape[1] <= _FEW_FEATURES < len(X):
            name = "primal"
        kind = solvers[name if self.solver == "auto" else self.solver]
        return kind(X, signs, costs, self.n_jobs)

    def _scores(self, X: FeatureMatrix) -> np.ndarray:
        return self._votes(X.dot(self.weights_) + self.intercept_)

    @property
    def _n_machines(self) -> int:
        return math.comb(len(self.classes_), 2) if self.multi_class == "ovo" else len(self.classes_)

    def sides(self) -> np.ndarray:
        """Each class's sign in each machine, or 0 where it is left out.

        :meta private:
        """
        own = np.eye(len(self.classes_))
        if self.multi_class == "ovr":
            return 2 * own - 1
        first, second = np.triu_indices(len(own), 1)
        return own[:, first] - own[:, second]

    def _votes(self, margins: np.ndarray) -> np.ndarray:
        """Class scores. Pairs give wins, and their summed margins, kept below 1/3, break ties."""
        if self.multi_class == "ovr":
            return margins
        sides = self.sides().T
        totals = margins @ sides
        return (np.sign(margins) @ sides + len(self.classes_) - 1) / 2 + totals / (
            3 * abs(totals) + 3
        )


def check_weight_count(n_features: int, n_classes: int) -> None:
    """Refuse a model too large to hold."""
    if n_features * n_classes > MAX_WEIGHTS:
        raise InputError(
            f"{n_features:,} features for {n_classes} classes are over the limit of "
            f"{MAX_WEIGHTS:,} weights: lower the image size, block_overlap or n_filters."
        )


class _PrimalSolver(DualSolver):
    """With few features the classes overlap, and descent on the dual crawls."""

    def _prepare(self) -> None:
        array = dense(self.X.to_array()).astype(np.float64)
        self.mean = self.shares @ array
        array -= self.mean
        self.scale = np.sqrt(np.einsum("ij,ij,i", array, array, self.shares)) or np.inf
        self.array = array / self.scale

    def solve(self, rows: np.ndarray, tolerance: float) -> None:
        from sklearn.svm import LinearSVC  # slow to import, and seldom needed

        def fit(signs: np.ndarray) -> np.ndarray:
            own = rows[signs[rows] != 0]
            svm = LinearSVC(dual=False, tol=tolerance / 100, max_iter=100_000)
            svm.fit(self.array[own], signs[own], sample_weight=0.5 / self.loading[own])
            return np.append(svm.coef_, svm.intercept_)

        if self.signs.shape[1] == 2:  # two classes' machines mirror each other
            solutions = np.outer(fit(self.signs[:, 1]), [-1, 1])
        else:
            solutions = np.column_stack([*map(fit, self.signs.T)])
        self.matrix, self.offsets = solutions[:-1], solutions[-1]

    def scores(self, rows: np.ndarray) -> np.ndarray:
        return self.array[rows] @ self.matrix + self.offsets

    def weights(self) -> tuple[np.ndarray, np.ndarray]:
        matrix = np.ascontiguousarray(self.matrix / self.scale)
        return matrix, self.offsets - self.mean @ matrix
