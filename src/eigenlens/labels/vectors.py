"""Polygons and points with a class field, and the pixels of a scene that they cover."""

import io
import json
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from eigenlens._core.errors import InputError
from eigenlens.images.georeference import gdal, reproject, require_geo
from eigenlens.images.raster import Raster

VECTOR_SUFFIXES = (".gpkg", ".geojson", ".json", ".shp", ".fgb", ".kml", ".gml", ".zip")
_CLASS_FIELDS = ("class", "class_name", "classname", "label", "category", "class_id", "classid")


@dataclass(frozen=True, eq=False)
class Vectors:
    """The shapes of a file that have a class. A shape of several parts counts as several."""

    path: str
    crs: str | None
    classes: np.ndarray
    labels: np.ndarray  # (n_shapes,), as positions in classes
    kinds: list[str]  # as GeoJSON names them
    rings: list[list[np.ndarray]]  # for each shape, its (n, 2) runs of vertices

    @classmethod
    def read(cls, path: str, field: str | None, layer: str | None) -> "Vectors":
        require_geo(f"Reading {path}")
        import pyogrio

        try:
            with warnings.catch_warnings(action="ignore"):
                source, layer = Path(path).absolute(), _choose_layer(path, layer)
                field = _choose_field(path, field, pyogrio.read_info(source, layer)["fields"])
                about, _, shapes, (values,) = pyogrio.raw.read(
                    source, layer, columns=[field], force_2d=True
                )
                geometries = _as_geojson(shapes)
        except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as error:
            raise InputError(f"Cannot read {path}: {error}") from None
        parts = [
            (value, *part)
            for value, geometry in zip(map(_class_of, values.tolist()), geometries, strict=True)
            if value is not None
            for part in _simple_parts(geometry)
        ]
        if not parts:
            raise InputError(f"No shape in {path} has a value in the field {field!r}.")
        values, kinds, rings = zip(*parts, strict=True)
        classes, labels = np.unique(values, return_inverse=True)
        return cls(path, about["crs"], classes, labels, list(kinds), list(rings))

    def over(self, scene: Raster) -> "Outlines":
        """The shapes in a scene's pixels, which are the coordinates of one that lies nowhere."""
        runs = [ring for rings in self.rings for ring in rings]
        x, y = np.concatenate(runs).T
        if (place := scene.georeference) is not None:
            if place.crs and self.crs is None:
                raise InputError(
                    f"The CRS of {self.path} is unknown, and {scene.name} is in {place.crs}: "
                    "assign one, such as by restoring a shapefile's .prj."
                )
            if place.crs and place.crs != self.crs:
                if (moved := reproject(self.crs, place.crs, x, y)) is None:
                    raise InputError(
                        f"The coordinates in {self.path}, such as {x[0]:.8g}, {y[0]:.8g}, cannot "
                        f"be taken from its CRS, {str(self.crs)[:60]}, to that of "
                        f"{scene.name}: its CRS is unknown or wrongly declared."
                    )
                x, y = moved
            y, x = place.places(x, y)
        ends = np.cumsum([len(run) for run in runs])
        moved_runs = iter(np.split(np.column_stack([x, y]), ends[:-1]))
        return Outlines(self, [[next(moved_runs) for _ in rings] for rings in self.rings])


class Outlines:
    """Shapes in a scene's pixels. Where they overlap, the smaller one lies on top."""

    def __init__(self, vectors: Vectors, rings: list[list[np.ndarray]]) -> None:
        self.vectors, self.rings = vectors, rings
        self.lows = np.array([own[0].min(axis=0) for own in rings])
        self.highs = np.array([own[0].max(axis=0) for own in rings])

    def read(self, rows: slice, columns: slice) -> tuple[np.ndarray, np.ndarray] | None:
        """A window's labels, and where it has any; None if no shape is near it."""
        corner, far_corner = (columns.start, rows.start), (columns.stop, rows.stop)
        near = np.flatnonzero(((self.highs >= corner) & (self.lows <= far_corner)).all(axis=1))
        if not len(near):
            return None
        from rasterio.features import rasterize

        near = near[np.argsort(-np.prod(self.highs[near] - self.lows[near], axis=1), kind="stable")]
        shapes = [
            (self._geometry(i, corner), int(self.vectors.labels[i]) + 1) for i in near.tolist()
        ]
        with gdal():
            size = rows.stop - rows.start, columns.stop - columns.start
            burned = rasterize(shapes, size, dtype="int32")
        return burned - 1, burned > 0

    def _geometry(self, index: int, corner: tuple[int, int]) -> dict[str, Any]:
        kind, rings = self.vectors.kinds[index], self.rings[index]
        if (self.highs[index] - self.lows[index]).max() < 1:  # it might cover no pixel's centre
            kind, rings = "Point", [rings[0].mean(axis=0)]
        runs = [(ring - corner).tolist() for ring in rings]
        return {"type": kind, "coordinates": runs if kind == "Polygon" else runs[0]}


def _choose_layer(path: str, layer: str | None) -> str:
    import pyogrio

    names = [
        str(name) for name, kind in pyogrio.list_layers(Path(path).absolute()) if kind is not None
    ]
    if layer in names or (layer is None and len(names) == 1):
        return layer or names[0]
    lack = "several layers" if layer is None else f"no layer {layer!r}"
    raise InputError(
        f"{path} has {lack}: choose the layer among {', '.join(names)}."
        if names
        else f"{path} holds no shapes."
    )


def _choose_field(path: str, field: str | None, fields: np.ndarray) -> str:
    names = fields.tolist()
    by_lower = {name.lower(): name for name in names}
    wanted = _CLASS_FIELDS if field is None else (field.lower(),)
    found = [field] if field in names else [by_lower[key] for key in wanted if key in by_lower]
    if found or (field is None and len(names) == 1):
        return str((found or names)[0])
    choice = f"choose the class field among {', '.join(names)}" if names else "it has none at all"
    raise InputError(f"{path} has no field {field or 'class'!r}: {choice}.")


def _class_of(value: Any) -> Any:
    """None for a blank. A column of whole numbers is read as floats if it has one."""
    if isinstance(value, float):
        return None if value != value else int(value) if value.is_integer() else value
    return value if isinstance(value, int | None) else str(value).strip() or None


def _as_geojson(shapes: np.ndarray) -> list[Any]:
    """Well-known binary as dicts, through GDAL's own writer."""
    from pyogrio.raw import write

    text = io.BytesIO()
    write(text, shapes, [], [], driver="GeoJSON", geometry_type="Unknown")
    return [feature["geometry"] for feature in json.loads(text.getvalue())["features"]]


def _simple_parts(geometry: Any) -> Iterator[tuple[str, list[np.ndarray]]]:
    """The points, lines and polygons in a geometry, without the degenerate ones."""
    if geometry is None:
        return
    kind, coordinates = geometry["type"].removeprefix("Multi"), geometry.get("coordinates", [])
    for member in geometry.get("geometries", ()):
        yield from _simple_parts(member)
    for part in coordinates if kind != geometry["type"] else [coordinates]:
        runs = [np.reshape(run, (-1, 2)) for run in (part if kind == "Polygon" else [part])]
        if runs and len(runs[0]) >= {"Polygon": 4, "LineString": 2}.get(kind, 1):
            yield kind, runs
