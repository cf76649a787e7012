"""How an object checks the values that a model file gave it."""

from typing import Any

import numpy as np

from eigenlens._core.errors import ModelFileError


class Saveable:
    """An estimator or a dataclass that has a row in the model file's schema.

    Its saved values may be None, bools, numbers, strings, arrays, and lists, tuples or other
    Saveables of those.
    """

    def check_state(self) -> None:
        """Raise an InputError unless the loaded values are sound and fit each other."""
        raise NotImplementedError


def expect(condition: Any, complaint: str) -> None:
    """Refuse a loaded state unless ``condition`` holds."""
    if not condition:
        raise ModelFileError(complaint)


def expect_type(name: str, value: Any, kind: Any) -> None:
    """Refuse a loaded value that is not an instance of ``kind``."""
    expect(isinstance(value, kind), f"{name} is a {type(value).__name__}")


def expect_array(name: str, value: Any, shape: tuple[int | None, ...], kinds: str = "f") -> None:
    """Refuse a loaded array of another shape (None is any length) or dtype kind, or not finite."""
    expect(isinstance(value, np.ndarray), f"{name} is not an array")
    expect(value.dtype.kind in kinds, f"{name} holds {value.dtype} values")
    fits = value.ndim == len(shape) and all(
        wanted in (None, found) for wanted, found in zip(shape, value.shape, strict=True)
    )
    expect(fits, f"{name} has shape {value.shape}, not {shape}")
    expect(value.dtype.kind != "f" or np.isfinite(value).all(), f"{name} is not finite")
