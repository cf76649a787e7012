"""How every kernel is compiled: serial, without the GIL, and cached where that is possible."""

from collections.abc import Callable
from typing import Any

import numba


def kernel(function: Callable[..., Any]) -> Any:
    """Compile ``function`` on its first call. Kernels do not check bounds: callers must."""
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy"}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # Numba found no folder that it may write to
        return numba.njit(**options)(function)


def inlined(function: Callable[..., Any]) -> Any:
    """A piece of a kernel, merged into its callers so that calling it costs nothing."""
    options: dict[str, Any] = {"forceinline": True, "no_cpython_wrapper": True}
    return numba.njit(error_model="numpy", **options)(function)
