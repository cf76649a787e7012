"""What the heads share: scores for every class, and scores of samples held out in fitting."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from eigenlens._core.errors import InputError
from eigenlens._core.inputs import check_groups, check_labels, check_samples, check_weights
from eigenlens._core.matrix import FeatureMatrix
from eigenlens._core.state import Saveable


class Head(ClassifierMixin, BaseEstimator, Saveable):
    """A classifier on a feature matrix that can validate itself far faster than by refitting."""

    held_out_scores_: np.ndarray

    def fit(self, X: Any, y: Any, groups: Any = None, sample_weight: Any = None) -> Self:
        """Train.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        groups : array-like of shape (n_samples,), optional
            Samples that share a value are only ever held out together.
        sample_weight : array-like of shape (n_samples,), optional
            How much each sample's error counts. A sample of weight 0 is left out.

        Returns
        -------
        self
        """
        return self._fit_checked(X, y, groups, sample_weight)

    def _fit_checked(self, X: Any, y: Any, groups: Any, sample_weight: Any, **more: Any) -> Self:
        self.check_parameters()
        matrix = check_samples(self, X, reset=True)
        classes, labels = check_labels(y, len(matrix))
        weights = check_weights(sample_weight, getattr(self, "class_weight", None), classes, labels)
        groups, rows = check_groups(groups, len(matrix)), np.flatnonzero(weights)
        present, labels = np.unique(labels[rows], return_inverse=True)
        if len(present) < 2:
            raise InputError(
                f"Training needs two classes or more, not 1 class: {classes[present[0]]}."
            )
        self.classes_ = classes[present]
        self._fit(
            matrix if weights.all() else matrix.take(rows),
            labels,
            groups[rows],
            weights[rows],
            **more,
        )
        if not weights.all():
            held_out = np.full((len(weights), len(present)), np.nan)
            held_out[rows] = self.held_out_scores_
            self.held_out_scores_ = held_out
        return self

    def decision_function(self, X: Any) -> np.ndarray:
        """Scores (n_samples, n_classes); with two classes, the second's lead (n_samples,)."""
        scores = self.class_scores(X)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: Any) -> np.ndarray:
        """The class with the highest score."""
        best = self.class_scores(X).argmax(axis=1)
        return self.classes_[best]

    def class_scores(self, X: Any) -> np.ndarray:
        """Scores (n_samples, n_classes), even with two classes."""
        check_is_fitted(self)
        return self._scores(check_samples(self, X, reset=False))

    def check_parameters(self) -> None:
        """Refuse impossible settings, before there are any samples.

        :meta private:
        """
        raise NotImplementedError

    def _fit(
        self, X: FeatureMatrix, labels: np.ndarray, groups: np.ndarray, weights: np.ndarray
    ) -> None:
        raise NotImplementedError

    def _scores(self, X: FeatureMatrix) -> np.ndarray:
        raise NotImplementedError

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
