"""Decode JPEG with libjpeg-turbo, shrunk as it is decoded, and refuse a damaged one."""

import re
from contextlib import ExitStack

import simplejpeg
from PIL import ExifTags, Image

from eigenlens.images.layout import upright
from eigenlens.images.limits import admit
from eigenlens.images.reading import Raw, shrink_factor

START, END = b"\xff\xd8\xff", b"\xff\xd9"
LARGEST_SHRINK = 8

_DAMAGE = re.compile("premature end|bad Huffman|bad arithmetic|instead of RST", re.IGNORECASE)
_SPARE_BYTES = re.compile(r"(\d+) extraneous bytes before marker 0x(d[0-79a]|c4)")  # after a scan
_MOST_SPARE_BYTES = 16  # cameras round their frames up
_HOLE = bytes(48)
_LONG_HOLE = bytes(160)  # more than the refining bits that an encoder holds back at once
_DETAIL_SCAN = re.compile(rb"\xff\xda\0\x08\x01..[\x01-\x3f]", re.DOTALL)  # progressive, AC
_SCAN = re.compile(rb"\xff\xda\0[\x08\x0a\x0c\x0e][\x01-\x04]")
_WHOLE_SCAN = re.compile(rb"\xff\xda\0(?:\x08\x01..|\x0c\x03.{6})\0\x3f\0", re.DOTALL)
_ZEROS_MEAN_FLAT = re.compile(rb"\x10(?!\0\0\0)[\0-\x02][\0-\x04][\0-\x08].{13}\0", re.DOTALL)
_XMP_ORIENTATION = re.compile(rb'tiff:Orientation(?:="|>)(\d)')


def decode_jpeg(data: bytes, min_side: int | None, turn: ExitStack) -> Raw | None:
    """The upright pixels; or None for the rare kinds, such as CMYK, that are left to Pillow."""
    try:
        height, width, colours, _ = simplejpeg.decode_jpeg_header(data)
    except (ValueError, KeyError):  # the second, for an unusual subsampling
        _check_for_holes(data)
        return None
    admit(height, width, 1 if colours == "Gray" else 3, 1, turn)
    factor = min(shrink_factor((height, width), min_side), LARGEST_SHRINK)
    size = -(-height // factor), -(-width // factor)
    is_ink = colours in ("CMYK", "YCCK")
    try:
        pixels = simplejpeg.decode_jpeg(
            data,
            "CMYK" if is_ink else "GRAY" if colours == "Gray" else "RGB",
            min_height=size[0],
            min_width=size[1],
        )
    except ValueError as error:
        _check_for_holes(_without_padding(data, str(error)))
        return None
    _check_for_holes(data)
    if is_ink or pixels.shape[:2] != size or max(size) < 8:  # tiny sizes fit other scales too
        return None
    if (orientation := _orientation(data)) == 1:
        return Raw(pixels, (height, width))
    is_turned = orientation in (5, 6, 7, 8)
    return Raw(upright(pixels, orientation), (width, height) if is_turned else (height, width))


def _without_padding(data: bytes, complaint: str) -> bytes:
    """Raise, unless libjpeg's complaint is of the kind that sound files from cameras draw."""
    if spare := _SPARE_BYTES.search(complaint):
        if (n_spare := int(spare[1])) <= _MOST_SPARE_BYTES:
            return data
        end = data.rfind(END)
        if spare[2] == "d9" and len(set(data[end - n_spare : end])) == 1:
            return data[: end - n_spare] + END
    elif not _DAMAGE.search(complaint):
        return data
    raise OSError(complaint)


def _check_for_holes(data: bytes) -> None:
    """Zeros are valid codes, so libjpeg now and then decodes a zeroed stretch without a word.

    A sound scan has such a stretch only if its shortest code stands for a flat block, and a
    progressive scan of detail never, since it counts its flat blocks.
    """
    hole = 0
    while (hole := data.find(_LONG_HOLE, hole)) > 0:
        start = data.rfind(b"\xff\xda", 0, hole)
        if start > 0 and _DETAIL_SCAN.match(data, start) and data.find(END, start, hole) < 0:
            raise OSError(f"it holds only zeros from byte {hole}")
        hole = data.find(b"\xff\xda", hole)
    start = 0
    while (scan := _WHOLE_SCAN.search(data, start)) and (hole := data.find(_HOLE, scan.end())) > 0:
        end = data.find(END, scan.end())
        if hole < end and not _ZEROS_MEAN_FLAT.search(data, start, scan.start()):
            raise OSError(f"it holds only zeros from byte {hole}")
        start = max(end, scan.end())  # that may have been the scan of a thumbnail


def _orientation(data: bytes) -> int:
    scan = _SCAN.search(data)
    header_end = scan.start() if scan else len(data)
    if data.find(b"\xff\xe1", 0, header_end) < 0:  # the segment of both EXIF and XMP
        return 1
    if (start := data.find(b"Exif\0\0", 0, header_end)) > 0:
        exif = Image.Exif()
        try:
            exif.load(data[start : start - 2 + int.from_bytes(data[start - 2 : start])])
            if ExifTags.Base.Orientation in exif:
                return exif[ExifTags.Base.Orientation]
        except Exception:  # damaged metadata does not spoil the pixels
            return 1
    stated = _XMP_ORIENTATION.search(data, 0, 2**18)
    return int(stated[1]) if stated else 1
