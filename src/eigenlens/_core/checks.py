"""Checks of single settings, with errors that quote the value."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np

from eigenlens._core.errors import InputError


def check_integer(name: str, value: Any, low: int = 1, high: float = math.inf) -> int:
    """Return ``value`` as an int from ``low`` to ``high``, both included."""
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        span = f"of at least {low}" if high == math.inf else f"from {low} to {high}"
        raise InputError(f"{name} must be a whole number {span}, not {value!r}.")
    return int(value)


def check_positive(name: str, value: Any) -> float:
    """Return ``value`` as a finite float above zero."""
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise InputError(f"{name} must be a number above 0, not {value!r}.")
    return float(value)


def check_between(name: str, value: Any, low: float, high: float) -> float:
    """Return ``value`` as a float from ``low`` to ``high``, both included."""
    if isinstance(value, bool) or not isinstance(value, Real) or not low <= float(value) <= high:
        raise InputError(f"{name} must be a number from {low} to {high}, not {value!r}.")
    return float(value)


def check_option(name: str, value: Any, options: Collection[Any]) -> None:
    """Refuse a ``value`` that is not one of ``options``."""
    if not isinstance(value, str | bool | np.bool_ | None) or value not in options:
        raise InputError(f"{name} must be one of {', '.join(map(repr, options))}, not {value!r}.")


def check_pair(name: str, value: Any) -> tuple[int, int]:
    """Return a size, given as one number or as (height, width), as a pair."""
    sides = tuple(value) if isinstance(value, tuple | list) else (value, value)
    if len(sides) != 2:
        raise InputError(f"{name} must be a number or (height, width), not {value!r}.")
    return check_integer(name, sides[0]), check_integer(name, sides[1])
