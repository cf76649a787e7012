"""Windows of a TIFF of any size, a GeoTIFF or a slide's pyramid, decoding only what they touch."""

from contextlib import ExitStack
from functools import lru_cache
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from eigenlens.images.layout import looks_transparent
from eigenlens.images.limits import admit
from eigenlens.images.missing import either_missing, find_missing
from eigenlens.images.raster import Raster
from eigenlens.images.reading import Reading
from eigenlens.images.tiff import declared_no_data, is_measured, mask_page, to_plain_colours

_PLACING_TAGS = ("ModelTiepointTag", "ModelTransformationTag")
_CACHE_BYTES = 64_000_000
_CACHED_ROWS = 1100  # of strips, which every window in a row of windows needs again


def open_tiff(
    path: str, reading: Reading, as_indices: bool, stack: ExitStack
) -> tuple[Raster | None, bool]:
    """The raster, or None for a layout that must be decoded whole; and whether it is placed."""
    tiff = stack.enter_context(tifffile.TiffFile(Path(path)))
    pages = [page for page in (page.aspage() for page in tiff.pages) if not page.is_mask]
    if not pages:
        raise ValueError("the file is truncated")
    first = max(pages, key=lambda page: page.imagelength * page.imagewidth)
    is_placed = any(tag in first.tags for tag in _PLACING_TAGS)
    pages = [page for page in pages if page.shape == first.shape]  # the others are its pyramid
    n_pages = max(first.imagedepth, (tiff.imagej_metadata or {}).get("images", len(pages)))
    is_one_image = n_pages == len(pages) and (n_pages == 1 or tiff.series[0].axes == "CYX")
    is_subsampled = first.photometric == PHOTOMETRIC.YCBCR and first.compression != COMPRESSION.JPEG
    is_packed = first.bitspersample < 8 and not as_indices
    if not is_one_image or is_subsampled or is_packed or first.tags.valueof("Orientation", 1) != 1:
        return None, is_placed
    mask = mask_page(tiff, first)
    if mask is None and Path(f"{path}.msk").is_file():
        mask = stack.enter_context(tifffile.TiffFile(Path(f"{path}.msk"))).pages.first
    raster = TiffRaster(pages, mask, declared_no_data(first, path), reading, as_indices)
    raster.is_placed = is_placed
    for page in filter(None, (*raster.planes, raster.mask)):
        stack.callback(page.segment.cache_clear)
    return raster, is_placed


class TiffRaster(Raster):
    """The pages that hold a scene's bands."""

    def __init__(
        self, pages: list[Any], mask: Any, no_data: float | None, reading: Reading, as_indices: bool
    ) -> None:
        self.page = page = pages[0]
        self.name = page.parent.filehandle.path
        self.shape = page.imagelength, page.imagewidth
        self.planes = [_Page(page) for page in pages]
        self.mask = _Page(mask) if mask is not None and mask.shape[-2:] == self.shape else None
        n_stored = len(pages) * page.samplesperpixel
        self.is_raw = as_indices or is_measured(page.parent, page, n_stored)
        self.stored_no_data, self.has_alpha = no_data, False
        corner = self.planes[0].read(slice(0, 1), slice(0, 1))
        is_converted = not self.is_raw and to_plain_colours(corner, page) is not corner
        self.no_data = None if is_converted else no_data
        self.n_bands = self._read(slice(0, 1), slice(0, 1))[0].shape[2]
        is_marked = page.extrasamples and page.extrasamples[-1] != EXTRASAMPLE.UNSPECIFIED
        if is_marked and reading.alpha != "band" and self.n_bands not in (reading.bands or ()):
            self.has_alpha = reading.alpha == "transparency" or self._ends_in_transparency()
            self.n_bands -= self.has_alpha

    def _ends_in_transparency(self) -> bool:
        last = np.concatenate([window.pixels[..., -1] for window in self.sample()])
        return looks_transparent(last) or bool(((last == 0) | (last == 255)).all())

    def _read(self, rows: slice, columns: slice) -> tuple[np.ndarray, np.ndarray | None]:
        parts = [page.read(rows, columns) for page in self.planes]
        pixels = parts[0] if len(parts) == 1 else np.dstack(parts)
        masked: Any = None if self.mask is None else ~self.mask.read(rows, columns).all(axis=2)
        colours = pixels if self.is_raw else to_plain_colours(pixels, self.page)
        if colours is not pixels and self.stored_no_data is not None:
            masked = either_missing(masked, find_missing(pixels, self.stored_no_data))
        if self.has_alpha:
            return colours[..., :-1], either_missing(masked, colours[..., -1] == 0)
        return colours, masked


class _Page:
    """Windows of one page, pieced together from its tiles or strips."""

    def __init__(self, page: Any) -> None:
        self.page, self.file = page, page.parent.filehandle
        self.n_planes, _, self.height, self.width, self.n_samples = page.shaped
        if np.add(page.dataoffsets, page.databytecounts).max() > self.file.size:
            raise ValueError("the file is truncated")
        # Uncompressed rows can be fetched one by one, however tall the file says a strip is.
        self.is_flat = page.is_final and not page.is_tiled
        rows = max(1, 2**16 // self.width) if self.is_flat else page.rowsperstrip
        self.size = (page.tilelength, page.tilewidth) if page.is_tiled else (rows, self.width)
        self.grid = -(-self.height // self.size[0]), -(-self.width // self.size[1])
        with ExitStack() as turn:
            admit(*self.size, self.n_planes * self.n_samples, page.dtype.itemsize, turn)
        n_bytes = self.size[0] * self.size[1] * self.n_samples * page.dtype.itemsize
        n_strips = 0 if page.is_tiled else self.n_planes * (_CACHED_ROWS // rows + 2)
        self.segment = lru_cache(max(_CACHE_BYTES // n_bytes, n_strips, 4))(self._decode)

    def read(self, rows: slice, columns: slice) -> np.ndarray:
        shape = rows.stop - rows.start, columns.stop - columns.start, self.n_planes, self.n_samples
        out = np.empty(shape, self.page.dtype)
        down, across = map(_overlaps, (rows, columns), self.size)
        for (row, *ys), (column, *xs), plane in product(down, across, range(self.n_planes)):
            out[ys[0], xs[0], plane] = self.segment(plane, row, column)[ys[1], xs[1]]
        return out.reshape(*shape[:2], -1)

    def _decode(self, plane: int, row: int, column: int) -> np.ndarray:
        page = self.page
        if self.is_flat:
            top, row_size = row * self.size[0], self.width * self.n_samples
            skipped = (plane * self.height + top) * row_size * page.dtype.itemsize
            self.file.seek(page.dataoffsets[0] + skipped)
            n_rows = min(self.size[0], self.height - top)
            values = self.file.read_array(
                page.parent.byteorder + page.dtype.char, n_rows * row_size
            )
            return values.reshape(n_rows, self.width, self.n_samples)
        index = (plane * self.grid[0] + row) * self.grid[1] + column
        if not page.databytecounts[index]:  # GDAL leaves out the empty tiles of a sparse file
            return np.full((*self.size, self.n_samples), page.nodata, page.dtype)
        self.file.seek(page.dataoffsets[index])
        data = self.file.read(page.databytecounts[index])
        return page.decode(data, index, jpegtables=page.jpegtables, jpegheader=page.jpegheader)[0][
            0
        ]


def _overlaps(span: slice, size: int) -> list[tuple[Any, ...]]:
    """Each segment of ``size`` that ``span`` touches, and their overlap within the two of them."""
    found = []
    for index in range(span.start // size, -(-span.stop // size)):
        start, stop = max(span.start, index * size), min(span.stop, (index + 1) * size)
        within = (slice(start - origin, stop - origin) for origin in (span.start, index * size))
        found.append((index, *within))
    return found
