"""Checks of the samples, labels and groups that estimators are given."""

from typing import Any

import numpy as np
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d, validate_data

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
    return np.unique(groups.astype(str) if groups.dtype == object else groups, return_inverse=True)[
        1
    ]


def expect_classes(classes: Any) -> None:
    """Refuse loaded classes that are not a list of distinct labels."""
    expect(isinstance(classes, np.ndarray) and classes.ndim == 1, "the classes are not a list")
    expect(len(set(classes.tolist())) == len(classes) > 1, "the classes are not distinct")
