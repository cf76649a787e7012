"""Recognise 8-bit pictures that are stored in wider types."""

import numpy as np

SIXTEEN_BIT_STEP = 257  # 65535 / 255


def as_levels(image: np.ndarray, white: int) -> np.ndarray | None:
    """``image`` as uint8 if it holds only the 256 even levels from 0 to ``white``, else None."""
    if image.size > 2**14 and len(image) > 16 and as_levels(image[:: len(image) // 4], white) is None:
        return None  # a few rows settle most deep images
    if image.min() < 0 or image.max().item() > white:
        return None
    return nearest_levels(image, white)


def nearest_levels(image: np.ndarray, white: int) -> np.ndarray | None:
    """`as_levels`, for an image that is known to lie within 0 to ``white``."""
    if image.dtype.kind != "f" and white == 255:
        return image.astype(np.uint8)
    scaled = np.multiply(image, 255 / white, dtype=np.float32)
    levels = np.rint(scaled)
    scaled -= levels
    tolerance = 0.07 if image.dtype == np.float16 else 1e-3  # what storing k / 255 loses
    return levels.astype(np.uint8) if np.abs(scaled, out=scaled).max() <= tolerance else None


def eight_bit_twin(image: np.ndarray) -> tuple[np.ndarray, int] | None:
    """The uint8 picture that ``image`` holds exactly, and the value that stands for white."""
    if image.dtype == np.uint8:
        return image, 255
    for white in (1, 255) if image.dtype.kind == "f" else (255, 65535):
        if (levels := as_levels(image, white)) is not None:
            return levels, white
    return None
