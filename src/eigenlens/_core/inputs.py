"""Checks of the samples, labels and groups that estimators are given."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d, validate_data

from eigenlens._core.checks import check_option
from eigenlens._core.errors import InputError
from eigenlens._core.matrix import ArrayMatrix, FeatureMatrix
from eigenlens._core.state import expect


def check_samples(estimator: Any, X: Any, *, reset: bool) -> FeatureMatrix:
    """Finite floats, dense or CSR, or a feature matrix; of the fitted width unless ``reset``."""
    try:
        if isinstance(X, FeatureMatrix):
            return validate_data(estimator, X, reset=reset, skip_check_array=True)
        floats = [np.float64, np.float32]
        return ArrayMatrix(
            validate_data(estimator, X, reset=reset, accept_sparse="csr", dtype=floats)
        )
    except ValueError as error:
        raise InputError(str(error)) from None


def check_labels(y: Any, n_samples: int) -> tuple[np.ndarray, np.ndarray]:
    """The sorted classes, and each sample's position among them."""
    if y is None:
        raise InputError("This estimator requires y to be passed, but the target y is None.")
    try:
        y = column_or_1d(y, warn=True)
        if y.dtype.kind == "f" and not np.isfinite(y).all():
            raise ValueError("Labels must be finite, but y holds NaN or infinity.")
        classes, labels = np.unique(y, return_inverse=True)
        check_classification_targets(classes[:, None].repeat(3, axis=1).ravel())
    except TypeError:
        kinds = " and ".join(sorted({type(label).__name__ for label in y}))
        raise InputError(f"Labels must be all strings or all numbers, not {kinds}.") from None
    except ValueError as error:
        raise InputError(str(error)) from None
    if len(y) != n_samples:
        raise InputError(f"There are {n_samples} samples but {len(y)} labels.")
    return classes, labels


def check_groups(groups: Any, n_samples: int) -> np.ndarray:
    """Each sample's group as a number from 0. With no groups, each sample is its own."""
    if groups is None:
        return np.arange(n_samples)
    groups = np.asarray(groups)
    if groups.shape != (n_samples,):
        raise InputError(f"There are {n_samples} samples, but groups has shape {groups.shape}.")
    names = groups.astype(str) if groups.dtype == object else groups
    numbers = np.unique(names, return_inverse=True)[1]
    missing = [row for row, group in enumerate(groups.tolist()) if group is None or group != group]
    numbers[missing] = n_samples + np.arange(len(missing))  # related to no other
    return np.unique(numbers, return_inverse=True)[1]


def can_be_validated(labels: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Whether each sample's class is still there when the sample's group is held out."""
    classes_of_groups = np.unique(np.column_stack([labels, groups]), axis=0)[:, 0]
    return np.bincount(classes_of_groups)[labels] > 1


def check_weights(
    sample_weight: Any, class_weight: Any, classes: np.ndarray, labels: np.ndarray
) -> np.ndarray:
    """Each sample's own weight times that of its class."""
    try:
        weights = np.ones(len(labels)) if sample_weight is None else np.array(sample_weight, float)
    except (TypeError, ValueError):
        raise InputError(f"sample_weight must be numbers, not {sample_weight!r:.60}.") from None
    if weights.shape != labels.shape:
        raise InputError(
            f"There are {len(labels)} samples, but sample_weight has shape {weights.shape}."
        )
    if isinstance(class_weight, Mapping):
        if unknown := [label for label in class_weight if label not in classes.tolist()]:
            raise InputError(f"class_weight names {unknown[0]!r}, which is not a class.")
        weights *= np.array([class_weight.get(label, 1.0) for label in classes.tolist()])[labels]
    elif class_weight is not None:
        check_option("class_weight", class_weight, ("balanced",))
        totals = np.bincount(labels, weights)
        weights *= totals.mean() / np.where(totals, totals, 1)[labels]
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
        raise InputError("Each weight must be finite and at least zero, and some above zero.")
    return weights


def expect_classes(classes: Any) -> None:
    """Refuse loaded classes that are not a list of distinct labels."""
    expect(isinstance(classes, np.ndarray) and classes.ndim == 1, "the classes are not a list")
    expect(len(set(classes.tolist())) == len(classes) > 1, "the classes are not distinct")
