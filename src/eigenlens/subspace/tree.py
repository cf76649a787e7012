"""The paper's classification tree, and what it shares with a forest."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from operator import add
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from eigenlens._core.checks import check_between, check_option, check_positive
from eigenlens._core.errors import InputError
from eigenlens._core.inputs import check_labels, check_samples, check_weights
from eigenlens._core.matrix import FeatureMatrix, dense
from eigenlens._core.parallel import map_chunks, serial_blas, spans
from eigenlens._core.state import Saveable, expect, expect_array
from eigenlens.subspace import inputs
from eigenlens.subspace.growing import Settings, grow
from eigenlens.subspace.learners import LEARNERS, Learner, lda, low_rank, low_rank_textbook
from eigenlens.subspace.routing import Tree
from eigenlens.subspace.solvers import SOLVERS
from eigenlens.subspace.span import span_of

_ROWS_AT_A_TIME = 2048


class TreesClassifier(ClassifierMixin, BaseEstimator, Saveable):
    """Fitting, prediction and saved state for one tree or for many."""

    n_jobs: int | None = None

    def _grow(
        self, X: np.ndarray, labels: np.ndarray, weights: np.ndarray, settings: Settings
    ) -> list[Tree]:
        raise NotImplementedError

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the trees.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional
            Each sample's share in the transforms, dictionaries and leaves; 0 leaves it out. The
            ridge and the atoms follow the number of samples, so a weight of 2 is not quite a copy.

        Returns
        -------
        self
        """
        settings = self._settings()
        matrix = check_samples(self, X, reset=True)
        inputs.check_size(matrix)
        inputs.check_matrix_size(min(matrix.shape), matrix.shape[1])
        self.classes_, labels = check_labels(y, len(matrix))
        weights = check_weights(sample_weight, self.class_weight, self.classes_, labels)
        if not weights.all():
            rows = np.flatnonzero(weights)
            matrix, labels, weights = matrix.take(rows), labels[rows], weights[rows]
        weights /= weights.mean()
        matrix, scale = inputs.at_safe_scale(matrix)
        dtype = matrix.take(np.arange(1)).to_array().dtype
        self.basis_ = None
        if matrix.shape[1] > 2 * len(matrix) and matrix.squared_norms().any():
            span = span_of(matrix)
            self.basis_ = span.lift(np.eye(len(span.energies))).astype(dtype, order="C")
        self.trees_ = [
            replace(
                tree,
                factors=(tree.factors / scale).astype(dtype),
                offsets=tree.offsets.astype(dtype),
            )
            for tree in self._grow(self._coordinates(matrix), labels, weights, settings)
        ]
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Each class's posterior, of shape (n_samples, n_classes), in the order of ``classes_``."""
        check_is_fitted(self)
        matrix = check_samples(self, X, reset=False)

        def average(rows: range) -> np.ndarray:
            whole = len(rows) == len(matrix)
            samples = self._coordinates(matrix if whole else matrix.take(np.asarray(rows)))
            total = reduce(add, (tree.predict_proba(samples) for tree in self.trees_))
            return total / len(self.trees_)

        chunks = spans(len(matrix), _ROWS_AT_A_TIME)
        with serial_blas():
            return np.vstack(list(map_chunks(average, chunks, n_jobs=self.n_jobs)))

    def predict(self, X: Any) -> np.ndarray:
        """Each sample's most probable class."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def _coordinates(self, X: FeatureMatrix) -> np.ndarray:
        return dense(X.to_array()) if self.basis_ is None else X.dot(self.basis_.T)

    def check_parameters(self) -> None:
        """Refuse impossible settings, before there are any samples.

        :meta private:
        """
        self._settings()

    def _settings(self) -> Settings:
        if not callable(self.learner):
            check_option("learner", self.learner, LEARNERS)
        check_option("solver", self.solver, SOLVERS)
        learner = self.learner if callable(self.learner) else LEARNERS[self.learner]
        if self.learner == "low_rank" and self.solver == "subgradient":
            learner = low_rank_textbook
        by_depth = isinstance(self.n_components, tuple | list)
        sizes = self.n_components if by_depth else [self.n_components]
        if not sizes:
            raise InputError(f"n_components must hold a size for the root, not {sizes!r}.")
        return Settings(
            max_depth=inputs.check_optional_integer("max_depth", self.max_depth),
            n_components=tuple(inputs.check_optional_integer("n_components", r) for r in sizes),
            learner=learner,
            whiten=learner in (low_rank, lda),  # the learners that have a ridge
            ridge=check_positive("ridge", self.ridge),
            n_atoms=inputs.check_optional_integer("n_atoms", self.n_atoms),
            n_nonzero=inputs.check_optional_integer("n_nonzero", self.n_nonzero),
            softness=check_between("softness", self.softness, 0, 1),
        )

    def check_state(self) -> None:
        self._settings()
        expect_array("classes_", self.classes_, (None,), "biufUO")
        inputs.expect_count("n_features_in_", self.n_features_in_)
        width = self.n_features_in_
        if self.basis_ is not None:
            expect_array("basis_", self.basis_, (None, width))
            width = len(self.basis_)
        expect(isinstance(self.trees_, list | tuple) and self.trees_, "trees_ is not a list")
        for tree in self.trees_:
            expect(isinstance(tree, Tree), "trees_ holds something other than trees")
            tree.check_state()
            expect_array("factors", tree.factors, (None, width))
            expect_array("posteriors", tree.posteriors, (None, len(self.classes_)))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class TransformTreeClassifier(TreesClassifier):
    """A classification tree whose splits are learned low-rank transforms.

    Each split divides its classes at random into two groups, learns a transform and a dictionary
    for each group, and sends a sample to the group that reconstructs it better.

    Parameters
    ----------
    max_depth : int, optional
        The deepest split; the root has depth 1. By default the tree grows until leaves are pure.
    n_components : int or sequence, optional
        The rows of each transform; None compresses nothing. A sequence gives them by depth, and
        its last entry holds from there on: ``(48, None)`` compresses the root alone, and
        ``(None, None, 128)`` every split below depth 2. A split keeps at least 2, one a group.
    learner : {"low_rank", "identity", "pca", "lda", "random"} or callable, default="low_rank"
        What learns a split's transform. A callable takes a node, with the attributes ``X``
        (n, d), ``left`` (n bools), ``labels``, ``n_components``, ``ridge`` and ``rng``, and
        returns an array of shape (rows, d).
    solver : {"fast", "subgradient"}, default="fast"
        How the low-rank learner solves for the transform: in closed form, or the textbook way.
    ridge : float, default=0.5
        How much noise the fast solver and LDA allow for. Raise it if the tree overfits.
    n_atoms : int, optional
        The atoms in each dictionary, at most half the rows. By default a third of the rows, or
        1.25 times the square root of the samples at the split if that is less.
    n_nonzero : int, optional
        The atoms that K-SVD may use for one sample. By default all, which needs no iteration.
    softness : float, default=0.8
        In prediction, a sample goes down both branches if its margin is under this share of the
        split's median training margin. 0 is the paper's hard routing.
    class_weight : dict or "balanced", optional
        Multiplies the samples' weights class by class. "balanced" gives all the same total.
    random_state : int or RandomState, optional
        Seeds the grouping of classes.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    trees_ : list
        The one tree, as plain arrays.
    basis_ : ndarray of shape (rank, n_features) or None
        With over twice as many features as samples, the tree works in this basis of their span.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True)
    >>> TransformTreeClassifier(random_state=0).fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.9
    True
    """

    def __init__(
        self,
        *,
        max_depth: int | None = None,
        n_components: int | Sequence[int | None] | None = None,
        learner: str | Learner = "low_rank",
        solver: str = "fast",
        ridge: float = 0.5,
        n_atoms: int | None = None,
        n_nonzero: int | None = None,
        softness: float = 0.8,
        class_weight: Any = None,
        random_state: Any = None,
    ) -> None:
        self.max_depth = max_depth
        self.n_components = n_components
        self.learner = learner
        self.solver = solver
        self.ridge = ridge
        self.n_atoms = n_atoms
        self.n_nonzero = n_nonzero
        self.softness = softness
        self.class_weight = class_weight
        self.random_state = random_state

    def _grow(
        self, X: np.ndarray, labels: np.ndarray, weights: np.ndarray, settings: Settings
    ) -> list[Tree]:
        rng = np.random.default_rng(inputs.draw_seeds(self.random_state, 1))
        with serial_blas():  # matrices this small are slower on several threads
            return [grow(X, labels, weights, len(self.classes_), settings, rng)]
