"""Turn an image file or a PIL image into an upright (H, W, C) array of its own depth."""

import threading
from contextlib import ExitStack
from typing import Any, BinaryIO

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from eigenlens.images.jpeg import decode_plain_jpeg
from eigenlens.images.layout import on_white, upright
from eigenlens.images.limits import admit

# TIFF is left to tifffile. Formats that Pillow reads by running other programs stay out.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "WEBP")
_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_DEEP_MODES = ("I", "F", "I;16", "I;16B", "I;16L", "I;16N")
_LARGEST_DRAFT = 8
_opening = threading.Lock()

Decoded = tuple[np.ndarray, tuple[int, int]]  # the pixels, and the full image's (H, W)


def shrink_factor(shape: tuple[int, ...], min_side: int | None) -> int:
    """The largest power of two that leaves the shorter side at or above ``min_side``.

    JPEG decoders can shrink only by those, and every format must give the same size.
    """
    if min_side is None:
        return 1
    return 1 << max(0, (min(shape[:2]) // min_side).bit_length() - 1)


def decode_file(
    file: BinaryIO, min_side: int | None, bands: tuple[int, ...] | None, reading: ExitStack
) -> Decoded:
    """Decode an open file. A JPEG may come back already shrunk, by `shrink_factor` at most."""
    if (plain := decode_plain_jpeg(file, min_side)) is not None:
        return plain, plain.shape[:2]
    file.seek(0)
    image = _open(file)
    if image is None:
        from eigenlens.images.tiff import decode_tiff

        pixels = decode_tiff(file, bands, reading)
        if isinstance(pixels, Image.Image):
            pixels = from_pillow(pixels)
        return pixels, pixels.shape[:2]
    width, height = image.size
    is_deep = _has_deep_colour(image)
    admit(height, width, len(image.getbands()), 2 if is_deep else 1, reading)
    # A camera's JPEG may carry previews or depth maps, which Pillow counts as frames.
    if image.format != "MPO" and getattr(image, "is_animated", False):
        raise ValueError(f"it is an animation of {image.n_frames} frames, not one image")
    if is_deep:
        pixels = _decode_png(file, image) if image.format == "PNG" else _decode_ppm(file, image)
        return pixels, pixels.shape[:2]
    factor = min(shrink_factor((height, width), min_side), _LARGEST_DRAFT)
    if factor > 1:
        image.draft(None, (width // factor, height // factor))
    pixels = from_pillow(image)
    is_turned = _orientation(image) in (5, 6, 7, 8)
    return pixels, (width, height) if is_turned else (height, width)


def from_pillow(image: Image.Image) -> np.ndarray:
    """A PIL image as grey or RGB, upright, with transparency laid on white."""
    image.load()
    orientation = _orientation(image)
    if image.mode in _DEEP_MODES:
        pixels = np.asarray(image)
        if image.format == "PPM" and image.mode == "I":
            pixels = pixels.astype(np.uint16)
        return upright(pixels[..., None], orientation)
    mode = "L" if image.mode in ("1", "L", "LA", "La") else "RGB"
    if image.has_transparency_data:
        pixels = np.asarray(image if image.mode == mode + "A" else image.convert(mode + "A"))
        pixels = on_white(pixels[..., :-1], pixels[..., -1:])
    else:
        pixels = np.asarray(image if image.mode == mode else image.convert(mode))
    return upright(pixels.reshape(*pixels.shape[:2], -1), orientation)


def is_image(path: str, *, may_be_tiff: bool) -> bool:
    """Whether Pillow knows the file's header."""
    try:
        with open(path, "rb") as file:  # noqa: PTH123
            if may_be_tiff and file.peek(4).startswith(_TIFF_STARTS):
                return True
            return _open(file) is not None
    except Exception:  # a note that happens to start like an image, or a file closed to us
        return False


def _open(file: BinaryIO) -> Any:
    """Pillow's reader for the file, or None.

    Pillow's own size limit is lower than ours and is a global setting, so it is lifted while the
    header is read. `admit` applies ours before any pixel is.
    """
    if not file.read(1):
        raise ValueError("the file is empty")
    with _opening:
        limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
        try:
            return Image.open(file, formats=_FORMATS)
        except UnidentifiedImageError:
            file.seek(0)
            return None
        finally:
            Image.MAX_IMAGE_PIXELS = limit


def _orientation(image: Image.Image) -> int:
    if image.format == "TIFF":  # Pillow turns these itself, as it loads them
        return 1
    if not any(key in image.info for key in ("exif", "xmp", "Raw profile type exif")):
        return 1
    try:
        return image.getexif().get(ExifTags.Base.Orientation, 1)
    except Exception:  # damaged metadata does not spoil the pixels
        return 1


def _has_deep_colour(image: Any) -> bool:
    """Whether this is a PNG or PPM of more than 8 bits, which Pillow might cut to 8."""
    if image.format == "PNG":
        return ";16" in image.tile[0][3]
    if image.format == "PPM" and image.mode == "RGB":
        arguments = image.tile[0][3]
        return image.tile[0][0] != "raw" and arguments[-1] > 255
    return False


def _decode_png(file: BinaryIO, image: Image.Image) -> np.ndarray:
    import imagecodecs

    file.seek(0)
    pixels = np.atleast_3d(imagecodecs.png_decode(file.read()))
    if pixels.shape[2] in (2, 4):
        pixels = on_white(pixels[..., :-1], pixels[..., -1:])
    return upright(pixels, _orientation(image))


def _decode_ppm(file: BinaryIO, image: Any) -> np.ndarray:
    decoder, _, offset, (_, white) = image.tile[0]
    file.seek(offset)
    count = 3 * image.height * image.width
    if decoder == "ppm_plain":
        values = np.array(file.read().split()[:count], np.uint16)
    else:
        values = np.frombuffer(file.read(2 * count), ">u2")
    if len(values) < count:
        raise ValueError("the file is truncated")
    if white != 65535:  # as Pillow does for grey
        values = np.rint(np.minimum(values, white) * np.float32(65535 / white))
    return values.astype(np.uint16).reshape(image.height, image.width, 3)
