"""Write a map as a tiled, compressed GeoTIFF, strip by strip and whole or not at all."""

import io
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any
from xml.sax.saxutils import escape

import numpy as np
import tifffile

from eigenlens._core.text import printable
from eigenlens.images.georeference import Georeference, gdal
from eigenlens.storage.atomic import StrPath, atomic_write

TIFF_SUFFIXES = (".tif", ".tiff", ".gtif")
_TILE = 256
_SMALLEST_OVERVIEW = 1024
_CLASSIC_LIMIT = 3_000_000_000  # bytes before compression
_GEO_TAGS = (33550, 33922, 34264, 34735, 34736, 34737)
_GDAL_METADATA, _GDAL_NODATA = 42112, 42113


def write_geotiff(
    path: StrPath,
    strips: Callable[[int], Iterable[np.ndarray]],
    shape: tuple[int, int],
    georeference: Georeference | None,
    *,
    description: str,
    names: Sequence[str] = (),
    colors: np.ndarray | None = None,
) -> None:
    """Write one band of whole numbers, in which 0 is no data.

    ``strips(step)`` gives every ``step``-th row and column from the top down. ``names`` and the
    RGB bytes in ``colors`` belong to the values from 1 on. GIS programs take names only from a
    sidecar, so that is written too.
    """
    dtype = np.min_scalar_type(len(names))
    options: dict[str, Any] = {"dtype": dtype, "tile": (_TILE, _TILE), "compression": "zlib"}
    options |= {"compressionargs": {"level": 3}, "metadata": None, "software": "eigenlens"}
    if colors is not None:
        table = np.zeros((3, 256**dtype.itemsize), np.uint16)
        table[:, 1 : len(colors) + 1] = colors.T.astype(np.uint16) * 257
        options |= {"photometric": "palette", "colormap": table}
    texts = [escape(printable(name)) for name in names]
    # GDAL unescapes the text of these items twice.
    items = [f'name="CLASS_{i}">{escape(text)}' for i, text in enumerate(texts, 1)]
    items.append(f'name="DESCRIPTION" role="description">{description}')
    metadata = "".join(f'<Item sample="0" {item}</Item>' for item in items)
    tags = [
        *_geo_tags(georeference),
        (_GDAL_METADATA, "s", 0, f"<GDALMetadata>{metadata}</GDALMetadata>".encode(), True),
        (_GDAL_NODATA, "s", 0, "0", True),
    ]
    categories = "".join(f"<Category>{text}</Category>" for text in ("", *texts))
    band = f"<CategoryNames>{categories}</CategoryNames>" if names else ""
    is_big = shape[0] * shape[1] * dtype.itemsize > _CLASSIC_LIMIT
    with (
        atomic_write(f"{os.fspath(path)}.aux.xml", "w") as sidecar,
        atomic_write(path) as file,
        tifffile.TiffWriter(file, bigtiff=is_big) as tiff,
    ):
        sidecar.write(f'<PAMDataset><PAMRasterBand band="1">{band}</PAMRasterBand></PAMDataset>\n')
        tiff.write(_tiles(strips(1)), shape=shape, extratags=tags, **options)
        step = 4
        while max(shape) >= _SMALLEST_OVERVIEW * step:
            reduced = tuple(-(-side // step) for side in shape)
            tiff.write(_tiles(strips(step)), shape=reduced, subfiletype=1, **options)
            step *= 4
    Path(f"{os.fspath(path)}.ovr").unlink(missing_ok=True)  # a GIS's pyramid of the earlier map


def _tiles(strips: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    def cut(rows: np.ndarray) -> Iterator[np.ndarray]:
        return (rows[:, left : left + _TILE] for left in range(0, rows.shape[1], _TILE))

    rest = None
    for strip in strips:
        rest = strip if rest is None else np.vstack([rest, strip])
        while len(rest) >= _TILE:
            yield from cut(rest[:_TILE])
            rest = rest[_TILE:]
    if rest is not None and len(rest):
        yield from cut(rest)


def _geo_tags(place: Georeference | None) -> list[Any]:
    """The tags in which GDAL itself writes this georeference."""
    if place is None:
        return []
    where = (
        {"gcps": place.control_points} if place.control_points else {"transform": place.transform}
    )
    with gdal() as rasterio, rasterio.MemoryFile() as memory:
        memory.open("GTiff", 1, 1, 1, place.crs, dtype="uint8", **where).close()
        with tifffile.TiffFile(io.BytesIO(memory.read())) as tiff:
            return [tag.astuple() for tag in tiff.pages.first.tags if tag.code in _GEO_TAGS]
