"""A short cut for small, ordinary JPEGs, which Pillow takes longer to open than to decode.

Both libraries decode with libjpeg-turbo. Whatever is at all unusual is left to Pillow.
"""

import struct
from typing import BinaryIO

import numpy as np

_MAX_FILE_BYTES = 2**17
_MAX_PIXELS = 2**20
_FRAMES = (0xFFC0, 0xFFC2)  # baseline, progressive
_HARMLESS = (0xFFE0, 0xFFE2, 0xFFDB, 0xFFC4, 0xFFDD, 0xFFFE)  # JFIF, ICC, tables, comment; no EXIF
_START_OF_SCAN = 0xFFDA


def decode_plain_jpeg(file: BinaryIO, min_side: int | None) -> np.ndarray | None:
    """The (H, W, C) pixels of a whole grey or colour JPEG that needs no turning or shrinking."""
    if file.read(2) != b"\xff\xd8":
        return None
    data = b"\xff\xd8" + file.read(_MAX_FILE_BYTES)
    # libjpeg would fill in the rest of a truncated file without a word.
    if len(data) > _MAX_FILE_BYTES or not data.endswith(b"\xff\xd9"):
        return None
    import imagecodecs

    try:
        bits, height, width, n_channels = _frame(data)
        is_small = height * width <= _MAX_PIXELS and min(height, width) < 2 * (min_side or 2**16)
        if bits != 8 or n_channels not in (1, 3) or not is_small:
            return None
        return imagecodecs.jpeg8_decode(data).reshape(height, width, n_channels)
    except (struct.error, imagecodecs.Jpeg8Error):
        return None


def _frame(data: bytes) -> tuple[int, ...]:
    """Bits, height, width and channels; zeros if the header holds anything unusual."""
    frame, position = (0, 0, 0, 0), 2
    while True:
        marker, length = struct.unpack_from(">HH", data, position)
        if marker == _START_OF_SCAN:
            return frame
        if marker in _FRAMES:
            frame = struct.unpack_from(">BHHB", data, position + 4)
        elif marker not in _HARMLESS:
            return 0, 0, 0, 0
        position += 2 + length
