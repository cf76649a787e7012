"""Turn an image file or a PIL image into an upright (H, W, C) array of its own depth."""

import io
import struct
import threading
from contextlib import ExitStack
from functools import cache
from typing import Any, BinaryIO

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from eigenlens._core.formats import READ_FORMATS, image_format
from eigenlens.images import jpeg
from eigenlens.images.layout import looks_transparent, upright, without_transparency
from eigenlens.images.limits import admit
from eigenlens.images.reading import Raw, Reading, shrink_factor

# Naming them keeps out the formats that Pillow reads by running other programs.
_PILLOW_NAMES = {"PNM": "PPM", "WebP": "WEBP", "HEIC": "HEIF"}
_DEEP_MODES = ("I", "F", "I;16", "I;16B", "I;16L", "I;16N")
_FIRST_READ = 2**17  # most files need no second
_PNG_BIT_DEPTH = 24  # the byte that holds it
_opening = threading.Lock()

Decoded = tuple[np.ndarray, tuple[int, int]]  # the pixels, and the full image's (H, W)


def decode_file(file: BinaryIO, reading: Reading, turn: ExitStack) -> Raw:
    """Decode an open file, which needs no buffer. A large image holds ``turn`` until it closes."""
    head = file.read(_FIRST_READ)
    if head.startswith(jpeg.START):
        is_whole = len(head) < _FIRST_READ and head.endswith(jpeg.END)
        data = head if is_whole else head + file.read()
        decoded = jpeg.decode_jpeg(data, reading.min_side, turn)
        return decoded or _decode_with_pillow(io.BytesIO(data), "JPEG", head, reading, turn)
    kind = image_format(head)
    if kind not in READ_FORMATS:
        raise ValueError(_why_unread(kind, head))
    if kind == "JPEG 2000":
        return _decode_jpeg_2000(head + file.read(), reading, turn)
    file.seek(0)
    buffered: Any = io.BufferedReader(file) if isinstance(file, io.RawIOBase) else file
    turn.callback(buffered.close)
    if kind == "TIFF":
        from eigenlens.images.tiff import decode_tiff

        if (decoded := decode_tiff(buffered, reading, turn)) is not None:
            return decoded
    return _decode_with_pillow(buffered, kind, head, reading, turn)


def from_pillow(image: Image.Image, *, as_displayed: bool = False) -> np.ndarray:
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
        pixels = without_transparency(pixels, as_displayed=as_displayed)
    else:
        pixels = np.asarray(image if image.mode == mode else image.convert(mode))
    return upright(pixels.reshape(*pixels.shape[:2], -1), orientation)


def _why_unread(kind: str | None, head: bytes) -> str:
    if not head:
        return "the file is empty"
    if kind is not None:
        return f"it is in {kind} format, which is not read, so convert it to PNG or TIFF"
    if head.startswith(b"version https://git-lfs"):
        return "it is a Git LFS pointer, not the image itself, so run git lfs pull"
    return (
        "the file is truncated or damaged, or of another kind: "
        f"it is not a whole {', '.join(READ_FORMATS[:-1])} or {READ_FORMATS[-1]} image"
    )


def _decode_with_pillow(
    file: BinaryIO, kind: str, head: bytes, reading: Reading, turn: ExitStack
) -> Raw:
    image = open_with_pillow(file, kind)
    width, height = image.size
    may_be_deep = image.mode not in _DEEP_MODES and (
        head[_PNG_BIT_DEPTH] == 16 if kind == "PNG" else kind == "PNM"
    )
    admit(height, width, len(image.getbands()), 2 if may_be_deep else 1, turn)
    # A camera's file may carry previews or depth maps, which Pillow counts as frames.
    if kind not in ("JPEG", "HEIC", "TIFF") and getattr(image, "is_animated", False):
        raise ValueError(f"it is an animation of {image.n_frames} frames, not one image")
    if may_be_deep and (pixels := _deep_colour(file, kind, image, reading)) is not None:
        return Raw(pixels, pixels.shape[:2])
    factor = min(shrink_factor((height, width), reading.min_side), jpeg.LARGEST_SHRINK)
    if kind == "JPEG" and factor > 1:
        image.draft(None, (width // factor, height // factor))
    pixels = from_pillow(image, as_displayed=reading.as_displayed)
    shape = (width, height) if _orientation(image) in (5, 6, 7, 8) else (height, width)
    # In deep grey, a transparent value is how GDAL declares no data.
    return Raw(pixels, shape, image.info.get("transparency") if image.mode in _DEEP_MODES else None)


def open_with_pillow(file: BinaryIO, kind: str) -> Any:
    """Pillow's reader for the file.

    Pillow's size limit is lower than ours and can only be set for the whole process, so it is
    lifted while the header is read. `admit` applies ours before any pixel is.
    """
    if kind == "HEIC":
        _register_heic()
    with _opening:
        limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
        try:
            return Image.open(file, formats=[_PILLOW_NAMES.get(kind, kind)])
        except UnidentifiedImageError:
            raise OSError(f"its {kind} header cannot be read") from None
        finally:
            Image.MAX_IMAGE_PIXELS = limit


@cache
def _register_heic() -> None:
    try:
        import pillow_heif
    except ImportError:
        raise ValueError("it is in HEIC format, which needs the extra eigenlens[heic]") from None
    pillow_heif.register_heif_opener()


def _orientation(image: Image.Image) -> int:
    if image.format == "TIFF":  # Pillow turns these itself, as it loads them
        return 1
    if not any(key in image.info for key in ("exif", "xmp", "Raw profile type exif")):
        return 1
    try:
        return image.getexif().get(ExifTags.Base.Orientation, 1)
    except Exception:  # damaged metadata does not spoil the pixels
        return 1


def _deep_colour(file: BinaryIO, kind: str, image: Any, reading: Reading) -> np.ndarray | None:
    """The pixels of a file whose colour Pillow would cut to 8 bits; None if it has no more."""
    file.seek(0)
    if kind == "PNM":
        return _deep_ppm(file) if image.mode == "RGB" else None
    import imagecodecs

    pixels = np.atleast_3d(imagecodecs.png_decode(file.read()))
    if pixels.shape[2] in (2, 4):
        pixels = without_transparency(pixels, as_displayed=reading.as_displayed)
    return upright(pixels, _orientation(image))


def _deep_ppm(file: BinaryIO) -> np.ndarray | None:
    import netpbmfile

    with netpbmfile.NetpbmFile(file) as ppm:
        if (white := ppm.maxval) <= 255:
            return None
        values = ppm.asarray()
    if white != 65535:  # as Pillow does for grey
        values = np.rint(np.minimum(values, white) * np.float32(65535 / white))
    return values.astype(np.uint16)


def _decode_jpeg_2000(data: bytes, reading: Reading, turn: ExitStack) -> Raw:
    """Pillow would cut its depth, and refuse more than four bands."""
    import imagecodecs

    sizes = struct.unpack_from(">8x4I16xHB", data, data.find(b"\xff\x4f\xff\x51"))
    right, bottom, left, top, n_bands, depth = sizes
    admit(bottom - top, right - left, n_bands, depth % 128 // 8 + 1, turn)
    pixels, seen = np.atleast_3d(imagecodecs.jpeg2k_decode(data, planar=False)), None
    if pixels.shape[2] in (2, 4) and pixels.shape[2] not in (reading.bands or ()):
        is_alpha, seen = reading.judge_alpha(pixels[..., -1], looks_transparent(pixels[..., -1]))
        pixels = without_transparency(pixels) if is_alpha else pixels
    return Raw(pixels, pixels.shape[:2], alpha=seen)
