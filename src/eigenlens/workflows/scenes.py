"""Map a scene, or a folder of scenes."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from eigenlens._core.cautions import Caution
from eigenlens._core.errors import InputError
from eigenlens._core.progress import reporting
from eigenlens._core.results import Result, Skipped, Table, unreadable_facts
from eigenlens._core.text import class_names, percent
from eigenlens.images.georeference import Georeference
from eigenlens.labels.scenes import find_scenes
from eigenlens.models.scene import ClassifiedScene, classify_scene
from eigenlens.report.map_colors import class_colors
from eigenlens.storage.atomic import StrPath
from eigenlens.storage.geotiff import TIFF_SUFFIXES, write_geotiff
from eigenlens.storage.outputs import check_outputs, csv_output
from eigenlens.workflows.kinds import kind_of

TILE_COLUMNS = ("row", "column", "x", "y", "width", "height", "label", "confidence", "unfamiliar")
MAX_CSV_ROWS = 10_000_000
_FIGURE_SUFFIXES = ("", ".png", ".jpg", ".jpeg", ".svg", ".pdf")
_SUFFIXES_IN_A_FOLDER = {"output": ".tif", "confidence": ".tif", "preview": ".png", "csv": ".csv"}
_SHIFT = (
    "Most of the scene is unlike the training data, as after a change of season or sensor, "
    "so doubt its map: train on labels from scenes like it."
)


@dataclass(frozen=True, eq=False, repr=False)
class SceneMap(ClassifiedScene, Result):
    """The classes of a scene's cells, from `map_scene`. It shows itself in a notebook.

    A large map waits in a temporary file, and its arrays are read only when they are asked for.

    Attributes
    ----------
    names : list of str
        The model's classes.
    labels : ndarray of shape (rows, columns)
        Each cell's class, counted from 1 in the order of ``names``; 0 where there is no data.
    confidence : ndarray of shape (rows, columns)
        The probability of that class.
    unfamiliar : ndarray of bool, shape (rows, columns)
        Whether a cell is unlike the training data.
    n_tiles, n_pixels : ndarray of shape (n_classes,)
        How much of the scene each class has.
    square_metres : ndarray of shape (n_classes,), or None
        The same on the ground, if the scene's CRS is known.
    colors : ndarray of shape (n_classes, 3)
        RGB bytes.
    """

    colors: np.ndarray

    @cached_property
    def labels(self) -> np.ndarray:
        return self.store.whole("labels")

    @cached_property
    def confidence(self) -> np.ndarray:
        return self.store.whole("confidence")

    @cached_property
    def unfamiliar(self) -> np.ndarray:
        return self.store.whole("unfamiliar")

    @property
    def cautions(self) -> list[Caution]:  # type: ignore[override]
        if not self.n_tiles.any():
            return [Caution("no_data", "The scene holds no data, so its map is empty.")]
        return [Caution("shift", _SHIFT)] if self.is_shifted else []

    def write(self, path: StrPath, *, confidence: bool = False) -> None:
        """Write the map, whole or not at all.

        Parameters
        ----------
        path : path
            A GeoTIFF (``.tif``), or a figure (``.png``, ``.jpg``, ``.svg`` or ``.pdf``).
        confidence : bool, default=False
            Write that in place of the classes; in a GeoTIFF, as percentages.
        """
        if not _is_raster(path):
            from eigenlens.report.rendering import save_figure

            return save_figure(self._figure(confidence), os.fspath(path))
        check_outputs({"picture": path}, [self.path])
        (down, across), place = self.axes, self.required_georeference()
        if place is not None:
            place = place.of_cells((down.origin, across.origin), (down.stride, across.stride))
        write = partial(write_geotiff, path, shape=(len(down), len(across)), georeference=place)
        if confidence:
            return write(self._percentages, description="confidence (%)")
        strips = partial(self.store.strips, "labels")
        return write(strips, description="class", names=self.names, colors=self.colors)

    def write_csv(self, path: StrPath) -> None:
        """Write a row for each tile. An empty one has no label.

        Parameters
        ----------
        path : path
        """
        place = self.required_georeference()
        with csv_output(path, TILE_COLUMNS + ("map_x", "map_y") * (place is not None)) as write:
            write(self._rows(place))

    def plot(self, *, confidence: bool = False, ax: Any = None) -> Any:
        """Draw the classes over the scene, with a legend.

        Parameters
        ----------
        confidence : bool, default=False
            Draw that in place of the classes.
        ax : matplotlib.axes.Axes, optional
            By default, the axes of a new pyplot figure.

        Returns
        -------
        ax : matplotlib.axes.Axes
        """
        from eigenlens.report.axes import axes_or_new
        from eigenlens.report.map_plots import draw_map

        return draw_map(self, self.colors, axes_or_new(ax), confidence=confidence)

    def tables(self) -> list[Table]:
        """:meta private:"""
        order, areas = self.commonest_first(), self.square_metres
        columns = {
            "Class": [self.names[label] for label in order],
            "Value": [label + 1 for label in order],
            "Tiles": [f"{n:,}" for n in self.n_tiles[order]],
            "Pixels": [f"{n:,}" for n in self.n_pixels[order]],
            "Share": [percent(n / self.n_pixels.sum()) for n in self.n_pixels[order]],
        }
        if self.axes[0].tile == self.axes[1].tile == 1:
            del columns["Tiles"]
        if areas is not None:
            unit, size = ("km2", 1e6) if areas.sum() >= 1e7 else ("ha", 1e4)
            unit, size = (unit, size) if areas.sum() >= 1e5 else ("m2", 1)
            columns[f"Area ({unit})"] = [f"{area / size:,.2f}" for area in areas[order]]
        rows = list(zip(*columns.values(), strict=True))
        return [Table(rows, "<" + ">" * (len(columns) - 1), tuple(columns))]

    def facts(self) -> dict[str, Any]:
        """:meta private:"""
        order, grid = self.commonest_first(), [len(axis.distinct) for axis in self.axes]

        def by_class(values: np.ndarray) -> dict[str, Any]:
            return {self.names[label]: values[label].item() for label in order}

        place = self.georeference
        return {
            "n_tiles": grid[0] * grid[1],
            "grid": grid,
            "tile_size": [axis.tile for axis in self.axes],
            "stride": [axis.stride for axis in self.axes],
            "n_empty": grid[0] * grid[1] - int(self.n_tiles.sum()),
            "n_unfamiliar": self.n_unfamiliar,
            "classes": self.names,
            "counts": by_class(self.n_tiles),
            "pixels": by_class(self.n_pixels),
            "areas_m2": None if self.square_metres is None else by_class(self.square_metres),
            "crs": str(place.crs) if place is not None and place.crs else None,
        }

    def _repr_html_(self) -> str:
        from eigenlens.report.rendering import figure_url

        return f'<img alt="The map" src="{figure_url(self._figure(False))}">{super()._repr_html_()}'

    def _figure(self, confidence: bool) -> Any:
        from eigenlens.report.map_plots import map_figure

        return map_figure(self, self.colors, confidence=confidence)

    def _percentages(self, step: int) -> Iterator[np.ndarray]:
        for strip in self.store.strips("confidence", step):
            yield np.maximum(np.rint(100 * strip), strip > 0).astype(np.uint8)

    def _rows(self, place: Georeference | None) -> Iterator[tuple[Any, ...]]:
        (down, across), names = self.axes, [None, *self.names]
        own = slice(across.distinct.start, across.distinct.stop)
        lefts, size = across.starts[own], (across.tile, down.tile)
        fields = ("labels", "confidence", "unfamiliar")
        lines = zip(*(chain.from_iterable(self.store.strips(name)) for name in fields), strict=True)
        for cell, line in enumerate(lines):
            if cell not in down.distinct:
                continue
            row, top = cell - down.distinct.start, int(down.starts[cell])
            middles = place.coordinates(top + size[1] / 2, lefts + size[0] / 2) if place else ()
            # NumPy's own floats keep their decimals, which degrees need.
            columns = [values[own].tolist() for values in line] + [m.round(9) for m in middles]
            for column, (label, sure, odd, *middle) in enumerate(zip(*columns, strict=True)):
                verdict = (names[label], sure, odd) if label else (None, None, None)
                yield row, column, lefts[column], top, *size, *verdict, *middle


@dataclass(frozen=True, eq=False, repr=False)
class FolderMaps(Result):
    """The totals of a folder's maps, from `map_scene`.

    Attributes
    ----------
    scenes : dict of str to dict
        For each scene's path, what ``eigenlens map --json`` prints for one scene.
    cautions : list of Caution
    skipped : list of Skipped
        The scenes that could not be mapped.
    """

    scenes: dict[str, dict[str, Any]]
    summaries: list[Table]
    cautions: list[Caution]
    skipped: list[Skipped]

    def tables(self) -> list[Table]:
        """:meta private:"""
        return self.summaries

    def facts(self) -> dict[str, Any]:
        """:meta private:"""
        scenes = [{"scene": path} | facts for path, facts in self.scenes.items()]
        return {"n_scenes": len(scenes), "scenes": scenes} | unreadable_facts(self.skipped)


def map_scene(
    model: Any,
    scene: Any,
    output: StrPath | None = None,
    *,
    stride: Any = None,
    tile_size: Any = None,
    overlap: float = 0.0,
    no_data: float | None = None,
    colors: Mapping[Any, str] | None = None,
    confidence: StrPath | None = None,
    preview: StrPath | None = None,
    csv: StrPath | None = None,
) -> Any:
    """Classify a scene of any size, cell by cell.

    Parameters
    ----------
    model : fitted SceneClassifier or ImageClassifier
    scene : path, PIL image, array of shape (H, W) or (H, W, C), or folder
        NaN and masked values are missing. For a folder, each output names a folder too, and gets a
        file for each scene.
    output : path, optional
        The map to write; see `SceneMap.write`.
    stride : int or (height, width), optional
        The size of the map's cells, in the scene's pixels. By default 1 for a `SceneClassifier`,
        and the size of the tiles for an `ImageClassifier`.
    tile_size : int or (height, width), optional
        What an `ImageClassifier` sees around each cell. By default, the typical size of its
        training images.
    overlap : float, default=0.0
        In place of ``stride``: the share of a tile that its neighbour covers too, below 1.
    no_data : float, optional
        The value of missing pixels, in place of the one that the scene declares.
    colors : dict of class to str, optional
        Such as ``{"water": "navy", "forest": "#1b7a34"}``.
    confidence : path, optional
        Also write the confidence, as a GeoTIFF or a figure.
    preview : path, optional
        Also draw the map as a figure.
    csv : path, optional
        Also write a row for each tile.

    Returns
    -------
    result : SceneMap, or FolderMaps for a folder
    """
    kind_of(model, "map_scene", "ImageClassifier", "SceneClassifier")
    palette = class_colors(class_names(model), colors)
    outputs = {"output": output, "confidence": confidence, "preview": preview, "csv": csv}
    paths = {kind: os.fspath(path) for kind, path in outputs.items() if path is not None}
    settings = {"stride": stride, "tile_size": tile_size, "overlap": overlap, "no_data": no_data}
    map_one = partial(_map_one, model, palette, settings)
    if isinstance(scene, str | os.PathLike) and Path(scene).is_dir():
        return _map_folder(map_one, os.fspath(scene), paths)
    _check_paths([paths], find_scenes(scene) if isinstance(scene, str | os.PathLike) else [])
    return map_one(scene, paths)


def _map_one(
    model: Any, colors: np.ndarray, settings: dict[str, Any], scene: Any, paths: dict[str, str]
) -> SceneMap:
    is_placed = any(kind == "csv" or _is_raster(path) for kind, path in paths.items())
    limits: dict[str, Any] = {"most_tiles": MAX_CSV_ROWS} if "csv" in paths else {}
    found = classify_scene(model, scene, needs_georeference=is_placed, **settings, **limits)
    result = SceneMap(**vars(found), colors=colors)
    for kind, path in paths.items():
        with reporting("Writing"):
            if kind == "csv":
                result.write_csv(path)
            else:
                result.write(path, confidence=kind == "confidence")
    return result


def _map_folder(map_one: Any, folder: str, outputs: dict[str, str]) -> FolderMaps:
    if not outputs:
        raise InputError(f"{folder} is a folder of scenes, so name a folder for their maps.")
    homes = [Path(output).resolve() for output in outputs.values()]
    for home in homes:
        if home.is_file() or home.suffix.lower() in (*TIFF_SUFFIXES, *_FIGURE_SUFFIXES[1:]):
            raise InputError(f"The maps of a folder go in a folder, not in the file {home}.")
        if Path(folder).resolve().is_relative_to(home):
            raise InputError(f"The maps need a folder of their own, but {home} holds the scenes.")
    scenes = [
        s for s in find_scenes(folder) if not any(map(Path(s).resolve().is_relative_to, homes))
    ]
    plans = [
        {
            kind: str(Path(output, os.path.relpath(scene, folder)).with_suffix(suffix))
            for kind, suffix in _SUFFIXES_IN_A_FOLDER.items()
            if (output := outputs.get(kind))
        }
        for scene in scenes
    ]
    for path in (path for paths in plans for path in paths.values()):
        Path(path).parent.mkdir(parents=True, exist_ok=True)
    _check_paths(plans, scenes)
    maps = FolderMaps({}, [], [], [])
    with reporting("Scenes", len(scenes)) as advance:
        for scene, paths in zip(scenes, plans, strict=True):
            try:
                found = map_one(scene, paths)
            except InputError as error:
                maps.skipped.append(Skipped.of(scene, error))
            else:
                maps.scenes[scene] = found.facts()
                maps.summaries.append(found.tables()[0]._replace(title=scene))
                maps.cautions.extend(
                    Caution(c.kind, f"{scene}: {c.message}") for c in found.cautions
                )
            advance(1)
    if not maps.scenes:
        why = f": {maps.skipped[0].reason}" if maps.skipped else "."
        raise InputError(f"No scene in {folder} could be mapped{why}")
    return maps


def _check_paths(plans: list[dict[str, str]], scenes: list[str]) -> None:
    pictures = [path for paths in plans for kind, path in paths.items() if kind != "csv"]
    check_outputs({"picture": pictures, "table": [paths.get("csv") for paths in plans]}, scenes)
    for path in pictures:
        if not _is_raster(path) and Path(path).suffix.lower() not in _FIGURE_SUFFIXES:
            raise InputError(
                f"Cannot write {path}: its name must end in .tif, .png, .jpg, .svg or .pdf."
            )


def _is_raster(path: StrPath) -> bool:
    return os.fspath(path).lower().endswith(TIFF_SUFFIXES)
