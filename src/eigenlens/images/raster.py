"""Scenes, read window by window whatever holds them: an array, a TIFF or another GDAL format."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from eigenlens._core.parallel import spans
from eigenlens.images.georeference import Georeference, gdal, require_geo
from eigenlens.images.missing import either_missing, fill_missing, find_missing
from eigenlens.images.source import as_numbers, decoding

_SAMPLES_ACROSS, _SAMPLE_SIDE = 7, 32


class Window(NamedTuple):
    """Pixels as they are stored, with what the scene says of its gaps."""

    pixels: np.ndarray  # (h, w, C)
    masked: np.ndarray | None  # (h, w)
    no_data: float | None

    def missing(self) -> np.ndarray | None:
        """The (h, w) pixels that hold no data; None if all do."""
        missing = either_missing(find_missing(self.pixels, self.no_data), self.masked)
        return missing if missing is not None and missing.any() else None

    def valid_pixels(self) -> np.ndarray:
        """The (n, C) pixels that hold data."""
        missing = self.missing()
        return (
            self.pixels.reshape(-1, self.pixels.shape[2])
            if missing is None
            else self.pixels[~missing]
        )

    def filled(self) -> tuple[np.ndarray | None, np.ndarray | None]:
        """The pixels with their gaps filled in, or None if there are only gaps; and `missing`."""
        if (missing := self.missing()) is None:
            return self.pixels, None
        return None if missing.all() else fill_missing(self.pixels, missing), missing


class Raster(ABC):
    """An open scene. One thread at a time may read it."""

    name = "the scene"
    path: str | None = None
    is_array = False
    shape: tuple[int, int]
    n_bands: int
    bands: tuple[int, ...] | None = None  # those that `read` gives, counted from 1
    no_data: float | None = None
    georeference: Georeference | None = None
    is_placed = False  # whether the file has a georeference, which only the geo extra reads

    def read(self, rows: slice, columns: slice) -> Window:
        """A window that lies inside the scene. Do not write to it."""
        with decoding(self.name):
            pixels, masked = self._read(rows, columns)
            if self.bands is not None:
                pixels = pixels[..., [band - 1 for band in self.bands]]
            if type(pixels) is not np.ndarray:
                masked, pixels = np.any(np.ma.getmaskarray(pixels), axis=2), np.asarray(pixels)
            return Window(as_numbers(pixels), masked, self.no_data)

    def sample(self) -> Iterator[Window]:
        """Small windows from all over the scene."""
        side = _SAMPLE_SIDE
        downs, acrosses = (
            np.unique(np.linspace(0, max(0, length - side), _SAMPLES_ACROSS).astype(int))
            for length in self.shape
        )
        for top in downs.tolist():
            rows = slice(top, min(top + side, self.shape[0]))
            for left in acrosses.tolist():
                yield self.read(rows, slice(left, min(left + side, self.shape[1])))

    def typical_pixels(self) -> np.ndarray | None:
        """(n, 1, C) pixels that hold data, from all over the scene; None if it has none."""
        found = [window.valid_pixels() for window in self.sample()]
        if any(map(len, found)):
            return np.concatenate(found)[:, None]
        everywhere = (self.read(*block).valid_pixels() for block in self.blocks())
        return next((pixels[:, None] for pixels in everywhere if len(pixels)), None)

    def blocks(self, side: int = 1024) -> Iterator[tuple[slice, ...]]:
        """The rows and columns of windows that cover the scene, from the top down."""
        parts = ([slice(s.start, s.stop) for s in spans(length, side)] for length in self.shape)
        return product(*parts)

    def require_georeference(self, is_needed: bool = True) -> None:
        """Refuse to go on without coordinates that the file has, and only the geo extra reads."""
        if is_needed and self.is_placed:
            require_geo(f"Reading where {self.name} lies")

    @abstractmethod
    def _read(self, rows: slice, columns: slice) -> tuple[np.ndarray, np.ndarray | None]:
        """Every band, and where a mask says that there is no data."""


class ArrayRaster(Raster):
    """A scene that is in memory, or mapped to it."""

    def __init__(self, pixels: np.ndarray, masked: np.ndarray | None = None) -> None:
        self.pixels, self.masked = pixels if pixels.ndim == 3 else pixels[..., None], masked
        self.shape, self.n_bands = self.pixels.shape[:2], self.pixels.shape[2]

    def _read(self, rows: slice, columns: slice) -> tuple[np.ndarray, np.ndarray | None]:
        masked = None if self.masked is None else self.masked[rows, columns]
        return self.pixels[rows, columns], masked


class GdalRaster(Raster):
    """A rasterio dataset."""

    def __init__(self, dataset: Any) -> None:
        from rasterio.enums import ColorInterp, MaskFlags

        kinds = enumerate(dataset.colorinterp, 1)
        self.indexes = [index for index, kind in kinds if kind != ColorInterp.alpha]
        if not self.indexes:
            raise ValueError("it has no bands of its own, so stack its layers with gdalbuildvrt")
        self.dataset, self.shape, self.n_bands = dataset, dataset.shape, len(self.indexes)
        self.no_data = dataset.nodata
        self.has_mask = MaskFlags.per_dataset in dataset.mask_flag_enums[0]

    def _read(self, rows: slice, columns: slice) -> tuple[np.ndarray, np.ndarray | None]:
        window = (rows.start, rows.stop), (columns.start, columns.stop)
        with gdal():
            pixels = np.dstack([self.dataset.read(index, window=window) for index in self.indexes])
            return pixels, self.dataset.read_masks(1, window=window) == 0 if self.has_mask else None
