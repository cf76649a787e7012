"""Open a scene with the reader that suits it, and find where it lies."""

import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from eigenlens._core.errors import InputError
from eigenlens._core.formats import READ_FORMATS, image_format
from eigenlens.images.decode import decode_file, from_pillow, open_with_pillow
from eigenlens.images.georeference import Georeference, gdal, has_geo, require_geo
from eigenlens.images.raster import ArrayRaster, GdalRaster, Raster
from eigenlens.images.reading import Reading
from eigenlens.images.source import as_source, decoding

GDAL_SUFFIXES: tuple[str, ...] = (
    ".vrt",
    ".img",
    ".jp2",
    ".bil",
    ".bip",
    ".bsq",
    ".pix",
    ".ntf",
    ".rst",
    ".asc",
)
_HEAD = 512


@contextmanager
def open_raster(
    scene: Any,
    reading: Reading = Reading(),  # noqa: B008  (it is immutable)
    *,
    no_data: float | None = None,
    as_indices: bool = False,
    name: str = "the scene",
) -> Iterator[Raster]:
    """Open a path, a PIL image or an (H, W) or (H, W, C) array, which may be masked.

    ``no_data`` replaces the value that the scene declares. With ``as_indices``, an image with a
    palette gives its numbers, not their colours.
    """
    with ExitStack() as stack:
        raster: Raster
        if isinstance(scene, str | os.PathLike):
            with decoding(path := os.fspath(scene)):
                raster = _open_file(path, reading, as_indices, stack)
                name = raster.path = path
                raster.is_placed = raster.is_placed or _has_sidecar(Path(path))
                if raster.is_placed and has_geo():
                    raster.georeference = Georeference.of(os.path.abspath(path))  # noqa: PTH100
                    raster.is_placed = raster.georeference is not None
        elif isinstance(scene, Image.Image):
            with decoding(name):
                raster = _from_pillow(scene, as_indices)
        else:
            if (pixels := np.asanyarray(scene)).ndim < 2:
                raise InputError(f"Give {name} as a path, a PIL image or an array, not {scene!r}.")
            as_source([pixels])  # refuses what is not laid out as an image
            raster = ArrayRaster(
                pixels.view(np.uint8) if as_indices and pixels.dtype == bool else pixels
            )
            raster.is_array = True
        if reading.bands is not None and max(reading.bands) > raster.n_bands:
            raise InputError(
                f"Band {max(reading.bands)} is wanted, but {raster.name} has {raster.n_bands}."
            )
        raster.name, raster.bands = name, reading.bands
        raster.no_data = raster.no_data if no_data is None else no_data
        yield raster


def _open_file(path: str, reading: Reading, as_indices: bool, stack: ExitStack) -> Raster:
    with Path(path).open("rb") as file:
        kind = image_format(file.read(_HEAD))
    if path.lower().endswith(GDAL_SUFFIXES) and (kind not in READ_FORMATS or has_geo()):
        require_geo(f"Reading {path}")
        with gdal() as rasterio:
            raster: Raster = GdalRaster(stack.enter_context(rasterio.open(Path(path).absolute())))
        raster.is_placed = True
        return raster
    is_placed = False
    if kind == "TIFF":
        from eigenlens.images.tiff_raster import open_tiff

        windowed, is_placed = open_tiff(path, reading, as_indices, stack)
        if windowed is not None:
            return windowed
    with Path(path).open("rb", buffering=0) as file, ExitStack() as turn:
        whole = decode_file(file, Reading(bands=reading.bands, alpha=reading.alpha), turn)
    raster = ArrayRaster(whole.pixels, whole.masked)
    if kind in ("PNG", "GIF", "WebP", "BMP"):
        with Path(path).open("rb") as file:
            raster = _from_pillow(open_with_pillow(file, kind), as_indices, whole.pixels)
    raster.no_data, raster.is_placed = whole.no_data, is_placed
    return raster


def _from_pillow(image: Image.Image, as_indices: bool, pixels: np.ndarray | None = None) -> Raster:
    """What is wholly transparent is missing, unless all of the picture is."""
    masked = None
    if image.has_transparency_data:
        masked = np.asarray(ImageOps.exif_transpose(image).convert("RGBA").getchannel("A")) == 0
    if as_indices and image.mode == "P":
        pixels = np.asarray(ImageOps.exif_transpose(image))
    pixels = from_pillow(image) if pixels is None else pixels
    return ArrayRaster(pixels, None if masked is None or masked.all() else masked)


def _has_sidecar(path: Path) -> bool:
    """Whether a world file, or GDAL's notes with a place in them, lie beside a raster."""
    ending, notes = path.suffix[1:], Path(f"{path}.aux.xml")
    if notes.is_file() and re.search(rb"<GeoTransform|<GCPList", notes.read_bytes()):
        return True
    endings = (f"{ending[:1]}{ending[-1:]}w", f"{ending}w", "wld")
    return any(path.with_suffix(f".{e}").exists() for e in (*endings, *map(str.upper, endings)))
