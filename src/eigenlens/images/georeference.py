"""Where a raster lies on the Earth. GDAL, through rasterio, is the only judge of that."""

import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

import numpy as np

from eigenlens._core.errors import InputError

_GDAL_CACHE_BYTES = 200_000_000  # its default grows with the machine's memory
_EQUAL_AREA = "+proj=laea +datum=WGS84 +lon_0={} +lat_0={}"


def has_geo() -> bool:
    """Whether the ``geo`` extra is installed."""
    return all(map(find_spec, ("rasterio", "pyogrio")))


def require_geo(task: str) -> None:
    """Refuse ``task``, such as "Reading a.gpkg", without the ``geo`` extra."""
    if not has_geo():
        raise InputError(f"{task} needs the extra eigenlens[geo].")


@contextmanager
def gdal() -> Iterator[Any]:
    """rasterio, with a bounded cache, and silent about rasters that lie nowhere."""
    import rasterio

    with warnings.catch_warnings(), rasterio.Env(GDAL_CACHEMAX=_GDAL_CACHE_BYTES):
        warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
        warnings.simplefilter("ignore", PendingDeprecationWarning)  # its own use of affine
        yield rasterio


@dataclass(frozen=True, eq=False)
class Georeference:
    """A raster's place, by a transform or, as in raw radar scenes, by control points.

    Attributes
    ----------
    crs : rasterio.crs.CRS or None
    transform : affine.Affine
        From (column, row) to the CRS; the best fit, where there are control points.
    control_points : list of rasterio.control.GroundControlPoint
    """

    crs: Any
    transform: Any
    control_points: list[Any]

    @classmethod
    def of(cls, path: str) -> "Georeference | None":
        """That of a file, with its sidecars; None if it has none."""
        with gdal() as rasterio, rasterio.open(path) as dataset:
            points, crs = dataset.gcps
            if not dataset.transform.is_identity or (dataset.crs and not points):
                return cls(dataset.crs, dataset.transform, [])
            return cls(crs, rasterio.transform.from_gcps(points), points) if points else None

    def matches(self, other: "Georeference") -> bool:
        """Whether two grids coincide to a hundredth of a pixel, as far as their CRSs are known."""
        corners = np.array([0, 0, 1000]), np.array([0, 1000, 0])
        is_same_crs = not (self.crs and other.crs) or self.crs == other.crs
        return is_same_crs and np.allclose(
            other.places(*self.coordinates(*corners)), corners, 0, 0.01
        )

    def of_cells(self, origin: tuple[int, int], size: tuple[int, int]) -> "Georeference":
        """That of a grid whose cells of ``size`` (height, width) start at the pixel ``origin``."""
        from rasterio.control import GroundControlPoint

        a, b, _, d, e, _ = self.transform[:6]
        (top, left), (height, width) = origin, size
        x, y = self.coordinates(top, left)
        points = [
            GroundControlPoint((p.row - top) / height, (p.col - left) / width, p.x, p.y, p.z)
            for p in self.control_points
        ]
        transform = type(self.transform)(a * width, b * height, x, d * width, e * height, y)
        return Georeference(self.crs, transform, points)

    def coordinates(self, rows: Any, columns: Any) -> tuple[Any, Any]:
        """The x and y of places in the raster, whose top left corner is (0, 0)."""
        a, b, c, d, e, f = self.transform[:6]
        return a * columns + b * rows + c, d * columns + e * rows + f

    def places(self, x: Any, y: Any) -> tuple[Any, Any]:
        """The rows and columns at these coordinates."""
        a, b, c, d, e, f = (~self.transform)[:6]
        return d * x + e * y + f, a * x + b * y + c

    def pixel_areas(self, rows: np.ndarray, column: float) -> np.ndarray | None:
        """The square metres of ground under a pixel in each of ``rows``, if the CRS tells.

        That is not the transform's own figure where the CRS is in degrees, or stretches the ground
        as Web Mercator does.
        """
        if not self.crs or not (self.crs.is_projected or self.crs.is_geographic):
            return None
        nominal = abs(self.transform.determinant) * self.crs.units_factor[1] ** 2
        corners = self.coordinates(rows[:, None] + [0, 0, 1], np.array([0, 1, 0]) + column)
        lon_lat = reproject(self.crs, "EPSG:4326", *(values.ravel() for values in corners))
        if lon_lat is not None:
            local = _EQUAL_AREA.format(lon_lat[0][0], lon_lat[1][0])
            if (ground := reproject("EPSG:4326", local, *lon_lat)) is not None:
                (dx, dy) = (values.reshape(-1, 3)[:, 1:] - values[::3, None] for values in ground)
                areas = np.abs(dx[:, 0] * dy[:, 1] - dx[:, 1] * dy[:, 0])
                # Within 1%, as in UTM, people expect 30 m pixels to count as 900 square metres.
                if not (self.crs.is_projected and math.isclose(areas[0], nominal, rel_tol=0.01)):
                    return areas
        return np.full(len(rows), nominal) if self.crs.is_projected else None


def reproject(source: Any, target: Any, x: Any, y: Any) -> tuple[np.ndarray, np.ndarray] | None:
    """Coordinates in another CRS; None if no way leads there, or they lie outside its reach."""
    from rasterio import warp

    try:
        with gdal():
            x, y = np.array(warp.transform(source, target, x, y))
    except Exception:  # GDAL's errors have no public class
        return None
    return (x, y) if np.isfinite(x + y).all() else None
