"""Read TIFF with tifffile, which keeps the depths and bands that Pillow would drop."""

from contextlib import ExitStack
from typing import Any, BinaryIO

import numpy as np
import tifffile
from PIL import Image, TiffImagePlugin
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from eigenlens.images.layout import on_white, upright, white_level
from eigenlens.images.limits import admit

_PLAIN = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB)


def decode_tiff(
    file: BinaryIO, bands: tuple[int, ...] | None, reading: ExitStack
) -> np.ndarray | Image.Image:
    """The upright (H, W, C) pixels, or a PIL image where Pillow converts the colours better."""
    try:
        tiff = tifffile.TiffFile(file, name="image")
    except tifffile.TiffFileError:
        raise ValueError(
            "the file is truncated or damaged, or of another kind: "
            "it is not a whole JPEG, PNG, TIFF, BMP, WebP, GIF, PGM or PPM image"
        ) from None
    with tiff:
        pages = _band_pages(tiff)
        page = pages[0]
        n_bands = page.samplesperpixel * len(pages)
        admit(page.imagelength, page.imagewidth, n_bands, -(-page.bitspersample // 8), reading)
        for part in pages:
            ends = np.add(part.dataoffsets, part.databytecounts)
            if ends.max() > tiff.filehandle.size:
                raise ValueError("the file is truncated")
        if page.bitspersample < 8 or (page.bitspersample == 8 and page.photometric not in _PLAIN):
            file.seek(0)
            return TiffImagePlugin.TiffImageFile(file)
        planes = [_samples(part) for part in pages]
        pixels = planes[0] if len(planes) == 1 else np.concatenate(planes, axis=2)
        orientation = page.tags.valueof("Orientation", 1)
        return upright(_to_plain_colours(_without_alpha(pixels, page, bands), page), orientation)


def _band_pages(tiff: tifffile.TiffFile) -> list[Any]:
    """The image's page, or one for each channel where the file says that is what they are."""
    pages: list[Any] = [page.aspage() for page in tiff.pages]
    pages = [page for page in pages if not (page.is_reduced or page.is_mask)] or pages[:1]
    if not pages:
        raise ValueError("the file is truncated")
    n_pages = max(len(pages), pages[0].imagedepth, (tiff.imagej_metadata or {}).get("images", 1))
    if n_pages > 1 and (n_pages != len(pages) or tiff.series[0].axes != "CYX"):
        raise ValueError(
            f"it is a stack of {n_pages} pages, so save each page as a file, "
            "or all as the bands of one page"
        )
    return pages


def _samples(page: Any) -> np.ndarray:
    planes, _, height, width, _ = page.shaped
    pixels = page.asarray(squeeze=False, maxworkers=1).reshape(planes, height, width, -1)
    return pixels[0] if planes == 1 else np.moveaxis(pixels[..., 0], 0, -1)


def _without_alpha(pixels: np.ndarray, page: Any, bands: tuple[int, ...] | None) -> np.ndarray:
    kinds = page.extrasamples
    if len(kinds) != 1 or kinds[0] == EXTRASAMPLE.UNSPECIFIED or pixels.shape[2] in (bands or ()):
        return pixels
    alpha = pixels[..., -1:]
    if kinds[0] == EXTRASAMPLE.UNASSALPHA and not _is_transparency(alpha):
        return pixels
    return on_white(pixels[..., :-1], alpha, premultiplied=kinds[0] == EXTRASAMPLE.ASSOCALPHA)


def _is_transparency(alpha: np.ndarray) -> bool:
    """GDAL and tifffile mark any fourth band as alpha by default, near-infrared included.

    Real transparency is wholly opaque or wholly clear over much of an image. So is a band with a
    wide margin of no data, but next to none of the rest of that is opaque.
    """
    n_opaque, n_shown = np.count_nonzero(alpha == white_level(alpha.dtype)), np.count_nonzero(alpha)
    n_clear = alpha.size - n_shown
    return bool(n_opaque + n_clear >= alpha.size / 4 and n_opaque >= n_shown / 50)


def _to_plain_colours(pixels: np.ndarray, page: Any) -> np.ndarray:
    if page.photometric in _PLAIN:
        return pixels
    white = white_level(pixels.dtype)
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        return white - pixels
    if page.photometric == PHOTOMETRIC.SEPARATED and pixels.shape[2] == 4:
        colour = (white - pixels[..., :3]) * (1 - pixels[..., 3:] / np.float32(white))
        return (colour if pixels.dtype.kind == "f" else np.rint(colour)).astype(pixels.dtype)
    if page.photometric == PHOTOMETRIC.PALETTE:
        return page.colormap.T[pixels[..., 0]]
    kind = getattr(page.photometric, "name", page.photometric)
    raise ValueError(f"{page.bitspersample}-bit {kind} colour is not supported, so save it as RGB")
