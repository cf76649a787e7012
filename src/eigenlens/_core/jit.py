"""How every kernel is compiled: serial, without the GIL, and cached where that is possible."""

import pickle
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
from numba.core.caching import FunctionCache


class _OptionalCache(FunctionCache):
    """Numba's cache, less its habit of failing the program over a full disk or a damaged file."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except (OSError, EOFError, pickle.UnpicklingError):
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError, EOFError, pickle.UnpicklingError):
            super().save_overload(signature, compiled)


def kernel(function: Callable[..., Any]) -> Any:
    """Compile ``function`` on its first call. Kernels do not check bounds: callers must."""
    dispatcher: Any = numba.njit(nogil=True, error_model="numpy")(function)
    with suppress(RuntimeError):  # Numba found no folder that it may write to
        dispatcher._cache = _OptionalCache(function)
    return dispatcher


def inlined(function: Callable[..., Any]) -> Any:
    """A piece of a kernel, merged into its callers so that calling it costs nothing."""
    options: dict[str, Any] = {"forceinline": True, "no_cpython_wrapper": True}
    return numba.njit(error_model="numpy", **options)(function)
