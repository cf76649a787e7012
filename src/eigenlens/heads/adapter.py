"""Fitting and scoring a compression and a head on a feature matrix, whoever made them."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.utils import check_array, get_tags
from sklearn.utils.validation import has_fit_parameter

from eigenlens._core.errors import InputError
from eigenlens._core.matrix import ArrayMatrix, FeatureMatrix, dense
from eigenlens._core.state import Saveable
from eigenlens.heads.base import Head
from eigenlens.heads.folds import held_out_folds, spread_sample
from eigenlens.heads.table import head_name

MAX_FOREIGN_BYTES = 2**33  # of the array that an estimator of another library is handed
_COMPRESSION_SAMPLE = 4096
_NARROW = 2**16
_FLOATS = [np.float64, np.float32]
_ENOUGH_REFITTED = 800  # held-out samples; fewer than usual, since each fold costs a whole fit


class Samples(NamedTuple):
    """Training rows. Labels are positions among the classes."""

    features: FeatureMatrix
    labels: np.ndarray
    groups: np.ndarray
    weights: np.ndarray

    def take(self, rows: np.ndarray) -> "Samples":
        return Samples(self.features.take(rows), *(column[rows] for column in self[1:]))


def fit_head(
    compressor: Any, head: Any, samples: Samples, validate: bool, **options: Any
) -> tuple[Any, Any, np.ndarray]:
    """Fitted copies of the two estimators, and each row's held-out scores, or NaN.

    ``options`` go to the head's ``fit``.
    """
    # Compression sees the labels, so the head's own validation would be too kind after it.
    if validate and isinstance(head, Head) and compressor is None:
        fitted = _fit(None, head, samples, True, **options)
        return *fitted, fitted[1].held_out_scores_
    labels = samples.labels
    fitted, held_out = (
        _fit(compressor, head, samples, **options),
        np.full((len(labels), labels.max() + 1), np.nan),
    )
    for rows in held_out_folds(labels, samples.groups, _ENOUGH_REFITTED) if validate else ():
        rest = samples.take(np.setdiff1d(np.arange(len(labels)), rows))
        try:
            fold_compressor, fold_head = _fit(compressor, head, rest)
            compressed = compress(fold_compressor, samples.features.take(rows))
            held_out[rows] = class_scores(fold_head, compressed)
        except ValueError:  # a setting, such as a number of neighbours, that only all rows meet
            continue
    return *fitted, held_out


def compress(compressor: Any, features: FeatureMatrix) -> FeatureMatrix:
    """What the head sees."""
    if compressor is None:
        return features
    compressed = compressor.transform(_input_for(compressor, features))
    return ArrayMatrix(check_array(compressed, accept_sparse="csr", dtype=_FLOATS))


def class_scores(head: Any, features: FeatureMatrix) -> np.ndarray:
    """(n, classes), highest for the class that the head predicts. Probabilities, if it has them."""
    if isinstance(head, Head):
        return head.class_scores(features)
    X = _input_for(head, features)
    return head.predict_proba(X) if head_name(head) else _foreign_scores(head, X)


def _fit(
    compressor: Any, head: Any, samples: Samples, validate: bool = False, **options: Any
) -> tuple[Any, Any]:
    features, labels, groups, weights = samples
    if compressor is not None:
        rows = spread_sample(labels, _COMPRESSION_SAMPLE)
        sample = features if len(rows) == len(labels) else features.take(rows)
        compressor = clone(compressor)
        compressor.fit(_input_for(compressor, sample), labels[rows])
    head = clone(head)
    if (weights != 1).any():
        options["sample_weight"] = weights
    if isinstance(head, Head):
        options["groups"] = groups
        if hasattr(head, "validate"):
            head.validate = validate
    elif options and not has_fit_parameter(head, "sample_weight"):
        raise InputError(f"{type(head).__name__} takes no sample_weight, and so no class_weight.")
    head.fit(_input_for(head, compress(compressor, features)), labels, **options)
    return compressor, head


def _foreign_scores(head: Any, X: Any) -> np.ndarray:
    """Its own scores where they are one a class, reordered wherever its predictions differ."""
    predicted, n_classes = head.predict(X), len(head.classes_)
    scores: np.ndarray = np.zeros((len(predicted), n_classes))
    for method in ("predict_proba", "decision_function"):
        found = getattr(head, method)(X) if hasattr(head, method) else np.empty(0)
        if found.shape == (len(predicted),) and n_classes == 2:
            found = np.column_stack([-found, found])
        if found.shape == scores.shape and np.isfinite(found).all():
            scores = found.astype(np.float64)
            break
    rows = np.flatnonzero(scores.argmax(axis=1) != predicted)
    best, wanted = scores[rows].argmax(axis=1), predicted[rows]
    highest, lead = scores[rows, best], 1e-3 * (np.ptp(scores[rows], axis=1) + 1e-3)
    scores[rows, best] = scores[rows, wanted]
    scores[rows, wanted] = highest + lead
    return scores


def _input_for(estimator: Any, features: FeatureMatrix) -> Any:
    """Our estimators take the feature matrix; others an array, sparse if they can."""
    if isinstance(estimator, Saveable):
        return features
    first = features.take(np.arange(min(8, len(features)))).to_array()
    tags = get_tags(estimator)
    # Some transformers that take sparse input do less with it. Their width decides, so that
    # fitting and predicting get the same form.
    is_narrow = tags.transformer_tags and not tags.classifier_tags and features.shape[1] <= _NARROW
    stays_sparse = sparse.issparse(first) and tags.input_tags.sparse and not is_narrow
    row_bytes = 8 * first.nnz / first.shape[0] if stays_sparse else 4 * features.shape[1]
    if row_bytes * len(features) > MAX_FOREIGN_BYTES:
        raise InputError(
            f"{type(estimator).__name__} needs the features as one array of "
            f"{row_bytes * len(features) / 2**30:.0f} GB, over the limit of "
            f"{MAX_FOREIGN_BYTES >> 30} GB: set compress, or use head='svm'."
        )
    array = features.to_array()
    return array if stays_sparse else dense(array)
