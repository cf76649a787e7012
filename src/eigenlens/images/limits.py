"""How large one image may be. Sizes are checked from the header, before any pixel is decoded."""

import threading
from contextlib import ExitStack

MAX_PIXELS = 210_000_000  # the largest phone cameras give 200 megapixels
MAX_DECODED_BYTES = 1_000_000_000
MAX_BANDS = 256

_LARGE_BYTES = 100_000_000
_large_image_turn = threading.Lock()


def admit(height: int, width: int, n_bands: int, sample_bytes: int, reading: ExitStack) -> None:
    """Raise a ValueError that gives the reason, if an image is empty or past a limit.

    Large images take turns, each until its ``reading`` ends, so memory does not grow with threads.
    """
    n_bytes = height * width * n_bands * sample_bytes
    if n_bytes == 0:
        raise ValueError("it has no pixels")
    if height * width > MAX_PIXELS:
        raise ValueError(
            f"its {width} x {height} pixels are past the limit of {MAX_PIXELS // 10**6} "
            "megapixels, so shrink it or cut it into tiles"
        )
    if n_bands > MAX_BANDS:
        raise ValueError(f"its {n_bands} bands are past the limit of {MAX_BANDS}")
    if n_bytes > MAX_DECODED_BYTES:
        raise ValueError(
            f"its {width} x {height} x {n_bands} values take {n_bytes // 10**6} MB, past the limit "
            f"of {MAX_DECODED_BYTES // 10**6} MB, so shrink it or cut it into tiles"
        )
    if n_bytes > _LARGE_BYTES:
        reading.enter_context(_large_image_turn)
