"""From features to scores: the optional compression and the head, whoever made them."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.utils import get_tags

from eigenlens.core.errors import InputError
from eigenlens.core.matrix import ArrayMatrix, FeatureMatrix, dense
from eigenlens.core.state import Saveable, expect
from eigenlens.heads.base import Head
from eigenlens.heads.folds import held_out_folds, spread_sample

MAX_FOREIGN_BYTES = 2**33  # of the array that an estimator of another library is handed
_COMPRESSION_SAMPLE = 4096
_ENOUGH_REFITTED = 800  # held-out samples; fewer than usual, since each fold costs a whole fit


@dataclass(frozen=True, eq=False)
class Decider(Saveable):
    """A fitted compression, or None, and a head fitted on the classes' positions."""

    state_tag: ClassVar[str] = "decider"

    compressor: Any
    head: Any

    def compress(self, features: FeatureMatrix) -> FeatureMatrix:
        """What the head sees."""
        if self.compressor is None:
            return features
        compressed = self.compressor.transform(_input_for(self.compressor, features))
        is_sparse = sparse.issparse(compressed)
        return ArrayMatrix(sparse.csr_array(compressed) if is_sparse else np.asarray(compressed))

    def scores(self, compressed: FeatureMatrix) -> np.ndarray:
        """(n, classes), highest for the class that the head predicts."""
        if isinstance(self.head, Head):
            return self.head.class_scores(compressed)
        X = _input_for(self.head, compressed)
        if hasattr(self.head, "decision_function"):
            scores = self.head.decision_function(X)
            if scores.ndim == 1:
                return np.column_stack([-scores, scores])
            if getattr(self.head, "decision_function_shape", None) != "ovo":
                return scores
        if hasattr(self.head, "predict_proba"):
            return self.head.predict_proba(X)
        return (self.head.predict(X)[:, None] == self.head.classes_).astype(float)

    def check_state(self) -> None:
        expect(hasattr(self.head, "predict"), "the head is no classifier")
        numbers = np.arange(len(self.head.classes_))
        expect(np.array_equal(self.head.classes_, numbers), "the head has other classes")
        expect(
            self.compressor is None or hasattr(self.compressor, "components_"),
            "compression is amiss",
        )


def fit_decider(
    template: Decider,
    features: FeatureMatrix,
    labels: np.ndarray,
    groups: np.ndarray,
    validate: bool,
) -> tuple[Decider, np.ndarray]:
    """Fit copies of the template's estimators; also return held-out scores, NaN where there are none."""
    # Compression sees the labels, so the head's own validation would be too kind after it.
    validates_itself = isinstance(template.head, Head) and template.compressor is None
    decider = _fit(template, features, labels, groups, validate and validates_itself)
    if validate and validates_itself:
        return decider, decider.head.held_out_scores_
    held_out = np.full((len(labels), labels.max() + 1), np.nan)
    for rows in held_out_folds(labels, groups, _ENOUGH_REFITTED) if validate else ():
        rest = np.setdiff1d(np.arange(len(labels)), rows)
        try:
            fold = _fit(template, features.take(rest), labels[rest], groups[rest], False)
            held_out[rows] = fold.scores(fold.compress(features.take(rows)))
        except (
            ValueError
        ):  # a setting, such as a number of neighbours, that only the whole set meets
            continue
    return decider, held_out


def _fit(
    template: Decider,
    features: FeatureMatrix,
    labels: np.ndarray,
    groups: np.ndarray,
    validate: bool,
) -> Decider:
    compressor, head = None, clone(template.head)
    if template.compressor is not None:
        rows = spread_sample(labels, _COMPRESSION_SAMPLE)
        sample = features if len(rows) == len(labels) else features.take(rows)
        compressor = clone(template.compressor)
        compressor.fit(_input_for(compressor, sample), labels[rows])
    decider = Decider(compressor, head)
    X = _input_for(head, decider.compress(features))
    if isinstance(head, Head):
        if hasattr(head, "validate"):
            head.validate = validate
        head.fit(X, labels, groups)
    else:
        head.fit(X, labels)
    return decider


def _input_for(estimator: Any, features: FeatureMatrix) -> Any:
    """Our estimators take the feature matrix; others an array, sparse if they can."""
    if isinstance(estimator, Saveable):
        return features
    first = features.take(np.arange(min(8, len(features)))).to_array()
    stays_sparse = sparse.issparse(first) and get_tags(estimator).input_tags.sparse
    row_bytes = 8 * first.nnz / first.shape[0] if stays_sparse else 4 * features.shape[1]
    if row_bytes * len(features) > MAX_FOREIGN_BYTES:
        raise InputError(
            f"{type(estimator).__name__} needs the features as one array of "
            f"{row_bytes * len(features) / 2**30:.0f} GB, over the limit of "
            f"{MAX_FOREIGN_BYTES >> 30} GB: set compress, or use head='svm'."
        )
    array = features.to_array()
    return array if stays_sparse else dense(array)
