"""Limits, and checks of settings and saved state, that the four estimators share."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_random_state

from eigenlens._core.checks import check_integer
from eigenlens._core.errors import InputError
from eigenlens._core.matrix import ArrayMatrix, FeatureMatrix
from eigenlens._core.state import expect

MAX_RANK = 10_000  # an eigenproblem of this size takes minutes and gigabytes
MAX_ENTRIES = 2**29


def check_size(X: FeatureMatrix) -> None:
    """Refuse samples whose span could be too large to decompose."""
    if min(X.shape) > MAX_RANK:
        raise InputError(
            f"At most {MAX_RANK} samples or at most {MAX_RANK} features are supported, "
            f"not {X.shape[0]} samples of {X.shape[1]} features."
        )


def check_matrix_size(n_rows: int, n_features: int) -> None:
    """Refuse to learn a dense matrix of gigabytes."""
    if n_rows * n_features > MAX_ENTRIES:
        raise InputError(
            f"{n_rows} rows of {n_features} features are over the limit of {MAX_ENTRIES} values: "
            f"compress to at most {MAX_ENTRIES // n_features} components."
        )


def check_optional_integer(name: str, value: Any, low: int = 1) -> int | None:
    """Return None as it is, and anything else as an int of at least ``low``."""
    return None if value is None else check_integer(name, value, low)


def draw_seeds(random_state: Any, count: int) -> list[int]:
    """Seeds for ``count`` pieces of work, drawn before any of them starts."""
    try:
        return check_random_state(random_state).randint(2**31 - 1, size=count).tolist()
    except ValueError:
        raise InputError(
            f"random_state must be None, a seed or a RandomState, not {random_state!r}."
        ) from None


def at_safe_scale(X: FeatureMatrix) -> tuple[FeatureMatrix, float]:
    """``X`` over a power of two such that sums of squares neither overflow nor vanish; and that."""
    if not isinstance(X, ArrayMatrix):
        return X, 1.0
    values = X.array.data if sparse.issparse(X.array) else X.array
    largest = float(max(values.max(initial=0), -values.min(initial=0)))
    if largest == 0 or 1e-6 < largest < 1e6:
        return X, 1.0
    scale = 2.0 ** float(np.floor(np.log2(largest)))
    return ArrayMatrix(X.array / scale), scale


def expect_count(name: str, value: Any, low: int = 1) -> None:
    """Refuse a loaded value that is not a whole number of at least ``low``."""
    expect(type(value) is int and value >= low, f"{name} is not a whole number of at least {low}")
