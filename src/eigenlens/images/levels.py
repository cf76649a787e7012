"""Recognise 8-bit pictures that are stored in wider types."""

import numpy as np

from eigenlens._core.jit import kernel
from eigenlens.images.layout import read_only

_RUN = 1024  # values between looks at whether to give up


def as_levels(image: np.ndarray, white: int) -> np.ndarray | None:
    """``image`` as uint8 if it holds only the 256 even levels from 0 to ``white``, else None."""
    tolerance = 1e-3  # of a level: what storing k / 255 loses
    if image.dtype not in (np.float64, np.float32, np.uint16, np.int64):
        tolerance = 0.07 if image.dtype == np.float16 and white == 1 else tolerance
        image = image.astype(np.float32)
    levels = np.empty(image.shape, np.uint8)
    found = _round_to_levels(read_only(image.ravel()), 255 / white, tolerance, levels.ravel())
    return levels if found else None


def eight_bit_twin(image: np.ndarray) -> tuple[np.ndarray, int] | None:
    """The uint8 picture that ``image`` holds exactly, and the value that stands for white."""
    if image.dtype == np.uint8:
        return image, 255
    for white in (1, 255) if image.dtype.kind == "f" else (255, 65535):
        if (levels := as_levels(image, white)) is not None:
            return levels, white
    return None


@kernel
def _round_to_levels(values: np.ndarray, scale: float, tolerance: float, out: np.ndarray) -> bool:
    """out = round(scale * values), unless any of those is not close to one of 0..255."""
    for start in range(0, values.size, _RUN):
        run, levels = values[start : start + _RUN], out[start : start + _RUN]
        n_close = 0
        for i in range(run.size):
            scaled = run[i] * scale
            level = min(max(np.rint(scaled), 0.0), 255.0)
            n_close += abs(scaled - level) <= tolerance
            levels[i] = level
        if n_close < run.size:
            return False
    return True
