"""The low-rank transform as an estimator."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from eigenlens._core.checks import check_between, check_option, check_positive
from eigenlens._core.errors import InputError
from eigenlens._core.inputs import check_labels, check_samples
from eigenlens._core.state import Saveable, expect, expect_array
from eigenlens.subspace import inputs
from eigenlens.subspace.fitting import Solver, fit_transform_matrix
from eigenlens.subspace.solvers import SOLVERS


class LowRankTransform(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator, Saveable):
    """A linear map under which each class has low rank and the classes are nearly orthogonal.

    It lowers ``sum_c |T Y_c|_* - |T Y|_*`` subject to ``|T|_2 = 1`` (Qiu and Sapiro, equation 1).
    With about as many features as samples, or more, the fast solver also mixes in a regression on
    the labels, so that new samples land near the training samples of their class.

    Parameters
    ----------
    n_components : int, optional
        The rows of ``T``. At most, and by default, the smaller of n_samples and n_features.
    solver : {"fast", "subgradient"}, default="fast"
        The fast solver is a closed form, refined by L-BFGS if there are over two classes. The
        other is the textbook reference: steps of 0.02 from the leading principal axes.
    ridge : float, default=2.0
        How much noise the fast solver allows for. Larger values keep more of the input's geometry.
    concentration : float, optional
        From 0 to 0.9: how strongly the fast solver favours the directions that separate best. By
        default 0.5 for two classes, and 0 for more, where it would shrink the harder classes.
    max_iter : int, optional
        The solver's steps: by default 3 of L-BFGS (25 if ``T`` is tiny), or 100 subgradient steps.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        ``T``, with spectral norm 1. Rows beyond the rank of the samples are zero.
    objective_history_ : ndarray of shape (n_iter,)
        Equation 1 at the start and after each step, for rows scaled to a mean square length of 1.
    gap_history_ : ndarray of shape (n_iter,)
        The same over ``|T Y|_*``, which shrinking ``T`` cannot lower. 0 means orthogonal classes.
    n_iter_ : int
        The start, and each step taken.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> LowRankTransform(n_components=16).fit(*load_digits(return_X_y=True)).components_.shape
    (16, 64)
    """

    def __init__(
        self,
        *,
        n_components: int | None = None,
        solver: str = "fast",
        ridge: float = 2.0,
        concentration: float | None = None,
        max_iter: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.solver = solver
        self.ridge = ridge
        self.concentration = concentration
        self.max_iter = max_iter

    def fit(self, X: Any, y: Any) -> Self:
        """Learn the transform.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)

        Returns
        -------
        self
        """
        matrix = check_samples(self, X, reset=True)
        inputs.check_size(matrix)
        classes, labels = check_labels(y, len(matrix))
        if len(classes) < 2:
            raise InputError(f"The transform needs two classes or more, not 1 class: {classes[0]}.")
        solver = self._solver(len(classes))
        n_rows = min(*matrix.shape, self.n_components or len(matrix))
        inputs.check_matrix_size(n_rows, matrix.shape[1])
        T, history = fit_transform_matrix(inputs.at_safe_scale(matrix)[0], labels, n_rows, solver)
        single = matrix.take(np.arange(1)).squared_norms().dtype == np.float32
        self.components_ = T.astype(np.float32 if single else np.float64, order="C")
        self.objective_history_ = np.array([terms.objective for terms in history])
        self.gap_history_ = np.array([terms.gap for terms in history])
        return self

    def transform(self, X: Any) -> np.ndarray:
        """``X @ components_.T``, of shape (n_samples, n_components)."""
        check_is_fitted(self)
        return check_samples(self, X, reset=False).dot(self.components_.T)

    @property
    def n_iter_(self) -> int:
        return len(self.gap_history_)

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def _solver(self, n_classes: int = 2) -> Solver:
        inputs.check_optional_integer("n_components", self.n_components)
        check_option("solver", self.solver, SOLVERS)
        usual_power = 0.5 if n_classes == 2 else 0
        power = usual_power if self.concentration is None else self.concentration
        return Solver(
            self.solver,
            check_positive("ridge", self.ridge),
            check_between("concentration", power, 0, 0.9),
            inputs.check_optional_integer("max_iter", self.max_iter, 0),
        )

    def check_state(self) -> None:
        self._solver()
        inputs.expect_count("n_features_in_", self.n_features_in_)
        expect_array("components_", self.components_, (None, self.n_features_in_))
        expect(len(self.components_), "components_ has no rows")
        expect(np.abs(self.components_).max() <= 1.01, "components_ has a norm above 1")
        expect_array("gap_history_", self.gap_history_, (None,))
        expect_array("objective_history_", self.objective_history_, (self.n_iter_,))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
