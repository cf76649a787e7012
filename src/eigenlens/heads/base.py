"""What the heads share: scores for every class, and scores of samples held out in fitting."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from eigenlens._core.errors import InputError
from eigenlens._core.inputs import check_groups, check_labels, check_samples
from eigenlens._core.matrix import FeatureMatrix
from eigenlens._core.state import Saveable


class Head(ClassifierMixin, BaseEstimator, Saveable):
    """A classifier on a feature matrix that can validate itself far faster than by refitting."""

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Learn from samples ``X`` of shape (n_samples, n_features) and their labels ``y``.

        Samples that share a value of ``groups`` are only ever held out together.
        """
        self.check_parameters()
        matrix = check_samples(self, X, reset=True)
        classes, labels = check_labels(y, len(matrix))
        if len(classes) < 2:
            raise InputError(f"Training needs two classes or more, not 1 class: {classes[0]}.")
        self.classes_ = classes
        self._fit(matrix, labels, check_groups(groups, len(matrix)))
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

    def _fit(self, X: FeatureMatrix, labels: np.ndarray, groups: np.ndarray) -> None:
        raise NotImplementedError

    def _scores(self, X: FeatureMatrix) -> np.ndarray:
        raise NotImplementedError

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
