"""How every kernel is compiled: serial, without the GIL, and cached where that is possible.

Numba's cache notices only edits to a kernel's own file, and numbers a kernel's signatures in an
index, which a failed write leaves pointing at other machine code. So each signature is cached under
a name of its own, which also covers everything else that the machine code depends on.
"""

import hashlib
import pickle
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache, update_wrapper
from pathlib import Path
from types import FunctionType
from typing import Any

import numba
import numpy as np
from llvmlite.binding import get_host_cpu_name

from eigenlens import __version__

_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_CACHE_ERRORS = (OSError, EOFError, pickle.UnpicklingError)
_compiling = threading.Lock()


def kernel(function: Any) -> Callable[..., Any]:
    """Compile ``function`` on its first call. Kernels do not check bounds: callers must.

    A kernel is called from Python. What it calls in turn is `inlined`.
    """
    compiled: dict[Any, Any] = {}

    def call(*arguments: Any) -> Any:
        key = _types_of(arguments)
        if key not in compiled:
            with _compiling:  # threads reach a kernel together, and each would load it
                if key not in compiled:
                    compiled[key] = _compile(function, tuple(map(numba.typeof, arguments)))
        return compiled[key](*arguments)

    return update_wrapper(call, function)


def inlined(function: Callable[..., Any]) -> Any:
    """A piece of a kernel, merged into its callers so that calling it costs nothing."""
    options: dict[str, Any] = {
        "forceinline": True,
        "no_cpython_wrapper": True,
        "no_cfunc_wrapper": True,
    }
    return numba.njit(error_model="numpy", **options)(function)


def _types_of(values: tuple[Any, ...]) -> tuple[Any, ...]:
    """What tells signatures apart, at a tenth of the cost of ``numba.typeof``."""
    return tuple(
        [
            (value.dtype, value.ndim, (flags := value.flags).c_contiguous, flags.writeable)
            if isinstance(value, np.ndarray)
            else _types_of(value)
            if isinstance(value, tuple)
            else type(value)
            for value in values
        ]
    )


def _compile(function: Any, signature: tuple[Any, ...]) -> Any:
    with suppress(OSError, RuntimeError):  # a full disk, or no folder that Numba may write to
        cached: Any = numba.njit(cache=True, **_OPTIONS)(_renamed(function, signature))
        try:
            cached.compile(signature)
        except _CACHE_ERRORS:
            with suppress(*_CACHE_ERRORS):
                cached.recompile()  # empties a damaged index
                cached.compile(signature)
        if cached.signatures:
            return cached
    return numba.njit(**_OPTIONS)(function)


def _renamed(function: Any, signature: tuple[Any, ...]) -> Any:
    pieces = [own.py_func for own in function.__globals__.values() if hasattr(own, "py_func")]
    files = {piece.__code__.co_filename for piece in (function, *pieces)}
    sources = [_digest(file) for file in (*sorted(files), Path(__file__).with_name("simd.py"))]
    facts = __version__, numba.__version__, get_host_cpu_name(), sources, str(signature)
    copy = FunctionType(function.__code__, function.__globals__, argdefs=function.__defaults__)
    copy.__qualname__ += "_" + hashlib.sha256(repr(facts).encode()).hexdigest()[:16]
    return copy


@cache
def _digest(path: str | Path) -> str:
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()
