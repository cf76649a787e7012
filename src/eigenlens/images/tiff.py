"""Read TIFF with tifffile, which keeps the depths and bands that Pillow would drop."""

import re
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import tifffile
from PIL import Image
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from eigenlens.images.layout import looks_transparent, upright, white_level, without_transparency
from eigenlens.images.limits import MAX_BANDS, admit
from eigenlens.images.missing import either_missing
from eigenlens.images.reading import Alpha, Raw, Reading

_PLAIN = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB)
_DISPLAY_ONLY = (PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.PALETTE)
_PILLOW_MODES = {PHOTOMETRIC.SEPARATED: "CMYK", PHOTOMETRIC.CIELAB: "LAB"}
_MAP_TAGS = ("GeoKeyDirectoryTag", "ModelTiepointTag", "ModelTransformationTag")
_FEW_BANDS = 16
_LARGEST_THUMBNAIL = 0.7  # of the image's side; a scan's pages differ by less


def decode_tiff(file: BinaryIO, reading: Reading, turn: ExitStack) -> Raw | None:
    """The image with what the file says of its gaps; or None for what only Pillow can read."""
    with tifffile.TiffFile(file, name="image") as tiff:
        pages = _without_previews([page.aspage() for page in tiff.pages])
        page = pages[0]
        shape, rows_are_pages = _shape(tiff, pages)
        if any(max(np.add(p.dataoffsets, p.databytecounts)) > tiff.filehandle.size for p in pages):
            raise ValueError("the file is truncated")
        if page.photometric == PHOTOMETRIC.YCBCR and page.compression != COMPRESSION.JPEG:
            return None
        admit(*shape, -(-page.bitspersample // 8), turn)
        if reading.as_displayed and _needs_a_viewer(page):
            pages = pages[:1]
        if rows_are_pages:
            pixels = _series(tiff, page).asarray(maxworkers=1).reshape(shape)
        else:
            pixels = _samples(page) if len(pages) == 1 else np.dstack([_samples(p) for p in pages])
        path = file.name if isinstance(getattr(file, "name", None), str) else None
        no_data, masked = declared_no_data(page, path), _mask(tiff, page, path)
        if reading.as_displayed or not is_measured(tiff, page, shape[2]):
            colours = to_plain_colours(pixels, page)
            if colours is not pixels and no_data is not None:  # which is a value as stored
                masked, no_data = either_missing(masked, (pixels == no_data).all(axis=2)), None
            pixels = colours
        pixels, alpha, hidden = _without_alpha(pixels, page, len(pages), reading)
        orientation = page.tags.valueof("Orientation", 1)
        pixels = upright(pixels, orientation)
        if (masked := either_missing(masked, hidden)) is not None:
            masked = upright(masked, orientation)
        return Raw(pixels, pixels.shape[:2], no_data, masked, alpha)


def is_measured(tiff: tifffile.TiffFile, page: Any, n_bands: int) -> bool:
    """Whether a colour map or an inverted scale says only how to show the file's measurements."""
    return page.photometric in _DISPLAY_ONLY and bool(
        tiff.is_ome or tiff.is_imagej or n_bands - _has_alpha(page) > 1
    )


def mask_page(tiff: tifffile.TiffFile, page: Any) -> Any:
    """The page that is zero where ``page`` has no data, or None."""
    others = (other.aspage() for other in tiff.pages)
    return next((p for p in others if p.is_mask and _size(p) == _size(page)), None)


def declared_no_data(page: Any, path: str | None = None) -> float | None:
    """The value that marks missing pixels: from GDAL's tag, or its sidecar beside ``path``."""
    text = page.tags.valueof("GDAL_NODATA")
    if path is not None:
        with suppress(OSError):
            stated = re.search(rb"<NoDataValue[^>]*>([^<]+)", Path(f"{path}.aux.xml").read_bytes())
            text = stated[1].decode() if stated else text
    try:
        return None if text is None else float(str(text).replace(",", "."))
    except ValueError:
        return None


def _without_previews(pages: list[Any]) -> list[Any]:
    """The pages that are no mask, overview or thumbnail, whether or not those are marked so."""
    pages = [page for page in pages if not (page.is_reduced or page.is_mask)] or pages[:1]
    if not pages:
        raise ValueError("the file is truncated")
    longest = max(max(_size(page)) for page in pages)
    large = [page for page in pages if max(_size(page)) > _LARGEST_THUMBNAIL * longest]
    small_shapes = {page.shape for page in pages if page not in large}
    return large if len(small_shapes) == len(pages) - len(large) else pages


def _shape(tiff: tifffile.TiffFile, pages: list[Any]) -> tuple[tuple[int, int, int], bool]:
    """Height, width and bands; and whether each page is a row of the image, not a band."""
    page = pages[0]
    n_pages = max(len(pages), page.imagedepth, (tiff.imagej_metadata or {}).get("images", 1))
    if n_pages == 1:
        return (*_size(page), page.samplesperpixel), False
    series = _series(tiff, page)
    if n_pages == len(pages) == series.shape[0]:
        if series.axes in ("CYX", "CYXS"):
            return (*_size(page), n_pages * page.samplesperpixel), False
        # Told nothing, tifffile writes (H, W, C) as H pages that are C pixels wide.
        if series.axes in ("YXC", "YXS") or (
            series.axes == "QYX" and _ends_in_bands(*series.shape)
        ):
            return (n_pages, *_size(page)), True
    raise ValueError(
        f"it is a stack of {n_pages} pages, so save each page as a file, "
        "or all as the bands of one page"
    )


def _series(tiff: tifffile.TiffFile, page: Any) -> Any:
    """The pages that the file's metadata puts with this one. A thumbnail may come first."""
    return next((each for each in tiff.series if each.keyframe.shape == page.shape), tiff.series[0])


def _ends_in_bands(height: int, width: int, last: int) -> bool:
    """Whether the last axis is too short for a frame's width, or the others make a square."""
    is_short = last < min(width, _FEW_BANDS + 1) or 2 * last < min(height, width)
    return last <= MAX_BANDS and (is_short or height == width != last)


def _size(page: Any) -> tuple[int, int]:
    return page.imagelength, page.imagewidth


def _has_alpha(page: Any) -> bool:
    return bool(page.extrasamples) and page.extrasamples[-1] != EXTRASAMPLE.UNSPECIFIED


def _needs_a_viewer(page: Any) -> bool:
    return page.bitspersample < 8 or (page.bitspersample == 8 and page.photometric not in _PLAIN)


def _samples(page: Any) -> np.ndarray:
    planes, _, height, width, _ = page.shaped
    pixels = page.asarray(squeeze=False, maxworkers=1).reshape(planes, height, width, -1)
    if page.bitspersample < 8 and page.photometric != PHOTOMETRIC.PALETTE:
        pixels = pixels * np.uint8(255 // (2**page.bitspersample - 1))
    return pixels[0] if planes == 1 else np.moveaxis(pixels[..., 0], 0, -1)


def _mask(tiff: tifffile.TiffFile, page: Any, path: str | None) -> np.ndarray | None:
    """Where GDAL's mask, inside the file or beside it, says that there is no data."""
    if (mask := mask_page(tiff, page)) is not None:
        return _samples(mask).min(axis=2) == 0
    if path is not None and Path(f"{path}.msk").is_file():
        with tifffile.TiffFile(f"{path}.msk") as sidecar:
            if _size(sidecar.pages.first) == _size(page):
                return _samples(sidecar.pages.first).min(axis=2) == 0
    return None


def _without_alpha(
    pixels: np.ndarray, page: Any, n_pages: int, reading: Reading
) -> tuple[np.ndarray, Alpha | None, np.ndarray | None]:
    """The colour; what the marked band looks like; and, in a map, where that hides the ground."""
    if not _has_alpha(page) or n_pages > 1 or pixels.shape[2] in (reading.bands or ()):
        return pixels, None, None
    is_map = not reading.as_displayed and any(tag in page.tags for tag in _MAP_TAGS)
    if len(page.extrasamples) > 1 and not is_map:
        return pixels, None, None
    alpha = pixels[..., -1]
    is_premultiplied = page.extrasamples[-1] == EXTRASAMPLE.ASSOCALPHA
    is_alpha = is_premultiplied or looks_transparent(alpha)
    is_alpha = is_alpha or (is_map and bool(((alpha == 0) | (alpha == 255)).all()))  # at any depth
    is_alpha, seen = reading.judge_alpha(alpha, is_alpha)
    if not is_alpha:
        return pixels, seen, None
    if is_map:
        is_unused = seen == reading.alpha == "auto" and pixels.any()
        return pixels[..., :-1], seen, None if is_unused else alpha == 0
    colour = without_transparency(
        pixels, premultiplied=is_premultiplied, as_displayed=reading.as_displayed
    )
    return colour, seen, None


def to_plain_colours(pixels: np.ndarray, page: Any) -> np.ndarray:
    """A page's (H, W, C) samples as grey or RGB, followed by its alpha if it has one."""
    kind = page.photometric
    if kind in _PLAIN or (kind == PHOTOMETRIC.YCBCR and page.compression == COMPRESSION.JPEG):
        return pixels
    if _has_alpha(page):
        return np.dstack([_converted(pixels[..., :-1], page), pixels[..., -1:]])
    return _converted(pixels, page)


def _converted(pixels: np.ndarray, page: Any) -> np.ndarray:
    kind = page.photometric
    if kind == PHOTOMETRIC.PALETTE:
        colours = page.colormap.T if page.bitspersample > 8 else (page.colormap.T >> 8).astype("u1")
        result = np.empty((*pixels.shape[:2], 3), colours.dtype)
        for indices, row in zip(pixels[..., 0], result, strict=True):  # take widens its indices
            colours.take(indices, axis=0, out=row, mode="clip")
        return result
    white = white_level(pixels.dtype)
    if kind == PHOTOMETRIC.MINISWHITE:
        return white - pixels
    mode = _PILLOW_MODES.get(kind)
    if mode is not None and pixels.shape[2] == Image.getmodebands(mode):
        if pixels.itemsize == 1:
            image = Image.frombytes(mode, pixels.shape[1::-1], pixels.tobytes())
            return np.asarray(image.convert("RGB"))
        if mode == "CMYK":
            colour = (white - pixels[..., :3]) * (1 - pixels[..., 3:] / np.float32(white))
            return (colour if pixels.dtype.kind == "f" else np.rint(colour)).astype(pixels.dtype)
    name = getattr(kind, "name", kind)
    raise ValueError(f"{page.bitspersample}-bit {name} colour is not supported, so save it as RGB")
