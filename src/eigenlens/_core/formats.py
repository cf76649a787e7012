"""Know an image file's format by its first bytes or by its name, without decoding it."""

import re

# Format: the start of a file, and its suffixes.
_READ = {
    "JPEG": (rb"\xff\xd8\xff", "jpg jpeg jpe jfif"),
    "PNG": (rb"\x89PNG\r\n\x1a\n", "png"),
    "TIFF": (rb"II[*+]\0(?!.{4}CR\x02)|MM\0[*+]", "tif tiff"),
    "BMP": (rb"BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\0\0\0", "bmp"),
    "DIB": (
        rb"(?:\x0c\0\0\0.{4}|[\x28\x34\x38\x40\x6c\x7c]\0\0\0.{8})\x01\0[\x01\x04\x08\x10\x18\x20]\0",
        "dib",
    ),
    "WebP": (rb"RIFF.{4}WEBP", "webp"),
    "GIF": (rb"GIF8[79]a", "gif"),
    "PNM": (rb"P[1-6f](?:\s|#[^\r\n]*[\r\n])+\d+(?:\s|#[^\r\n]*[\r\n])+\d", "pgm ppm pbm pnm"),
    "AVIF": (rb".{4}ftyp(?:.{4}){0,6}?avi[fs]", "avif"),
    "HEIC": (rb".{4}ftyp(?:hei[cxms]|hev[cx]|m[is]f1)", "heic heif hif"),
    "JPEG 2000": (rb"\0\0\0\x0cjP  |\xff\x4f\xff\x51", "jp2 j2k jpx jpf j2c"),
}
# Files with these suffixes are found too, so that they are reported and do not vanish.
_UNREAD = {
    "JPEG XL": (rb"\xff\x0a|\0\0\0\x0cJXL ", "jxl"),
    "DICOM": (rb".{128}DICM", "dcm"),
    "OpenEXR": (rb"\x76\x2f\x31\x01", "exr"),
    "TGA": (
        rb".[\0\x01][\x01\x02\x03\x09\x0a\x0b].{4}[\0\x0f\x10\x18\x20].{8}[\x08\x0f\x10\x18\x20]",
        "tga",
    ),
    "JPEG XR": (rb"II\xbc", "jxr"),
    "QOI": (rb"qoif", "qoi"),
    # These lie beside photographs as often as in their place, so their suffixes are not sought.
    "Photoshop": (rb"8BPS", ""),
    "Canon raw": (rb"II\*\0.{4}CR\x02|.{4}ftypcrx ", ""),
    "FITS": (rb"SIMPLE  =", ""),
    "Radiance HDR": (rb"#\?(?:RADIANCE|RGBE)", ""),
    "Zeiss CZI": (rb"ZISRAWFILE", ""),
    "Nikon ND2": (rb"\xda\xce\xbe\x0a", ""),
    "NumPy": (rb"\x93NUMPY", ""),
    "HDF5": (rb"\x89HDF", ""),
    "PAM": (rb"P7\s", ""),
    "PCX": (rb"\x0a[\0\x02-\x05]\x01[\x01\x02\x04\x08]", ""),
    "Windows icon": (rb"\0\0\x01\0[^\0]\0", ""),
    "PDF": (rb"%PDF-", ""),
    "PostScript": (rb"%!PS", ""),
    "SVG": (rb"(?:<\?xml.{0,300}?)?<svg", ""),
    "video": (rb".{4}ftyp|RIFF.{4}AVI |\x1a\x45\xdf\xa3", ""),
}
_FORMATS = _READ | _UNREAD
_SUFFIXES = tuple(f".{suffix}" for _, names in _FORMATS.values() for suffix in names.split())

READ_FORMATS = tuple(_READ)
HEAD_BYTES = 1024  # enough to know any of them


def image_format(head: bytes) -> str | None:
    """The name of the format that a file's first bytes show, if they show one."""
    matching = (name for name, (start, _) in _FORMATS.items() if re.match(start, head, re.DOTALL))
    return next(matching, None)


def has_image_suffix(name: str) -> bool:
    """Whether a file's name says that it is an image."""
    return name.lower().endswith(_SUFFIXES)
