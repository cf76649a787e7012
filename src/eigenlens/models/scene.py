"""Classify a scene block by block, with any model that can judge a block's cells."""

import math
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from eigenlens._core.checks import check_integer, check_pair
from eigenlens._core.errors import InputError
from eigenlens._core.parallel import map_chunks, spans
from eigenlens._core.text import class_names
from eigenlens.images.georeference import Georeference, require_geo
from eigenlens.images.preview import preview
from eigenlens.images.raster import Raster
from eigenlens.images.raster_files import open_raster
from eigenlens.models.scene_grid import Axis, Block, Verdicts, VerdictStore
from eigenlens.models.scene_mappers import Mapper, mapper_for

MAX_STRIDE = 4096
PREVIEW_SIDE = 1400
_AREA_SAMPLES = 65


class _Judged(NamedTuple):
    rows: range
    packed: list[bytes]
    n_pixels: np.ndarray  # (rows, 1 + n_classes)
    n_tiles: np.ndarray  # (1 + n_classes,)
    n_unfamiliar: int
    corner: list[int]  # of the next two in the overview
    overview: np.ndarray
    missing: np.ndarray | bool


@dataclass(frozen=True, eq=False, repr=False)
class ClassifiedScene:
    """The verdicts on a scene's cells, and their totals by class."""

    names: list[str]
    axes: tuple[Axis, Axis]
    store: VerdictStore
    n_tiles: np.ndarray
    n_pixels: np.ndarray
    square_metres: np.ndarray | None
    n_unfamiliar: int
    is_shifted: bool
    georeference: Georeference | None  # of the scene's own pixels
    is_placed: bool
    path: str | None
    overview: np.ndarray
    has_data: np.ndarray  # of the overview

    def commonest_first(self) -> list[int]:
        """The classes that occur, as positions in ``names``.

        :meta private:
        """
        order = np.argsort(-self.n_pixels, kind="stable")
        return order[self.n_pixels[order] > 0].tolist()

    def required_georeference(self) -> Georeference | None:
        """For an output that would be wrong without the scene's coordinates.

        :meta private:
        """
        if self.is_placed:
            require_geo(f"Reading where {self.path} lies")
        return self.georeference

    def picture(self) -> np.ndarray:
        """The scene as a small RGB image.

        :meta private:
        """
        return preview(self.overview, PREVIEW_SIDE, self.has_data)


def classify_scene(
    model: Any,
    scene: Any,
    *,
    stride: Any = None,
    tile_size: Any = None,
    overlap: float = 0.0,
    no_data: float | None = None,
    needs_georeference: bool = False,
    most_tiles: float = math.inf,
) -> ClassifiedScene:
    """See `map_scene`."""
    mapper = mapper_for(model)
    names = class_names(model)
    store = VerdictStore(len(names))
    with open_raster(scene, mapper.reading, no_data=no_data) as raster:
        raster.require_georeference(needs_georeference)
        axes = _lay_grid(mapper, raster.shape, stride, tile_size, overlap)
        if (n := len(axes[0].distinct) * len(axes[1].distinct)) > most_tiles:
            raise InputError(
                f"The CSV would have {n:,} rows, over the limit of {most_tiles:,}: "
                "raise the stride."
            )
        mapper.prepare(raster, axes)
        step = -(-max(raster.shape) // PREVIEW_SIDE)
        sample = raster.read(slice(0, 1), slice(0, 1)).pixels[0, 0, :3]
        has_data = np.zeros([-(-side // step) for side in raster.shape], bool)
        overview = np.zeros((*has_data.shape, len(sample)), sample.dtype)
        n_pixels, n_tiles = np.zeros((len(axes[0]), 1 + len(names))), np.zeros(1 + len(names), int)
        n_unfamiliar = 0
        parts = (spans(len(axis), max(1, mapper.block_side // axis.stride)) for axis in axes)
        for judged in map_chunks(
            partial(_judge, mapper, len(names), step),
            (_read_block(mapper, raster, axes, cells) for cells in product(*parts)),
            n_jobs=model.n_jobs,
            task="Mapping",
            total=len(axes[0]) * len(axes[1]),
            remote=True,
        ):
            store.append(judged.rows, judged.packed)
            n_pixels[judged.rows] += judged.n_pixels
            n_tiles += judged.n_tiles
            n_unfamiliar += judged.n_unfamiliar
            (top, left), (height, width) = judged.corner, judged.overview.shape[:2]
            overview[top : top + height, left : left + width] = judged.overview
            has_data[top : top + height, left : left + width] = np.logical_not(judged.missing)
    areas = _pixel_areas(raster.georeference, axes)
    return ClassifiedScene(
        names=names,
        axes=axes,
        store=store,
        n_tiles=n_tiles[1:],
        n_pixels=n_pixels.sum(axis=0)[1:].astype(np.int64),
        square_metres=None if areas is None else areas @ n_pixels[:, 1:],
        n_unfamiliar=n_unfamiliar,
        is_shifted=mapper.is_shifted or 2 * n_unfamiliar > n_tiles[1:].sum(),
        georeference=raster.georeference,
        is_placed=raster.is_placed,
        path=raster.path,
        overview=overview,
        has_data=has_data,
    )


def _lay_grid(
    mapper: Mapper, shape: tuple[int, int], stride: Any, tile_size: Any, overlap: float
) -> tuple[Axis, Axis]:
    if not 0 <= overlap < 1:
        raise InputError(f"The overlap must be at least 0 and below 1, not {overlap!r}.")
    if stride is not None:
        sides = check_pair("The stride", stride)
        stride = [check_integer("The stride", side, 1, MAX_STRIDE) for side in sides]
        if overlap:
            raise InputError("Give the stride or the overlap, not both.")
    if mapper.tile is None:
        if tile_size is not None or overlap:
            raise InputError("This model judges pixels: it takes a stride, but no tiles.")
        stride = stride or (1, 1)
        down, across = map(Axis, shape, map(min, stride, shape), stride)
        return down, across
    tile = mapper.tile if tile_size is None else check_pair("The tile size", tile_size)
    if tile[0] > shape[0] or tile[1] > shape[1]:
        raise InputError(
            "A tile of {}x{} px does not fit in an image of {}x{} px: ".format(*tile, *shape)
            + "use predict, or a smaller tile size."
        )
    steps = stride or [max(1, round(side * (1 - overlap))) for side in tile]
    down, across = map(Axis if stride else Axis.from_corner, shape, tile, steps)
    return down, across


def _read_block(
    mapper: Mapper, raster: Raster, axes: tuple[Axis, ...], cells: tuple[range, ...]
) -> Block:
    reach = tuple(map(mapper.reach, axes, cells))
    return Block(axes, cells, reach, raster.read(*reach))


def _judge(mapper: Mapper, n_classes: int, step: int, block: Block) -> _Judged:
    pixels, missing = block.window.filled()
    n_valid = block.n_valid(missing)
    labels = np.zeros(n_valid.shape, np.min_scalar_type(n_classes))
    confidence, unfamiliar = np.zeros(n_valid.shape, np.float32), np.zeros(n_valid.shape, bool)
    if pixels is not None and (has_data := n_valid > 0).any():
        found = mapper.judge(block, pixels, missing)
        labels[...] = (found.labels + 1) * has_data
        confidence, unfamiliar = found.confidence * has_data, found.unfamiliar & has_data
    by_row = labels + (1 + n_classes) * np.arange(len(labels))[:, None]
    n_pixels = np.bincount(by_row.ravel(), n_valid.ravel(), len(labels) * (1 + n_classes))
    tiles = tuple(
        slice(max(0, axis.distinct.start - own.start), max(0, axis.distinct.stop - own.start))
        for axis, own in zip(block.axes, block.cells, strict=True)
    )
    corner, shown = [], []
    for edges, span in zip(block.edges(), block.reach, strict=True):
        corner.append(-(-(edges[0] + span.start) // step))
        shown.append(slice(corner[-1] * step - span.start, edges[-1], step))
    return _Judged(
        block.cells[0],
        Verdicts(labels, confidence, unfamiliar).packed(),
        n_pixels.reshape(len(labels), -1),
        np.bincount(labels[tiles].ravel(), minlength=1 + n_classes),
        int(np.count_nonzero(unfamiliar[tiles])),
        corner,
        block.window.pixels[tuple(shown)][..., :3].copy(),
        False if missing is None else missing[tuple(shown)],
    )


def _pixel_areas(place: Georeference | None, axes: tuple[Axis, Axis]) -> np.ndarray | None:
    """The square metres of a pixel in each row of cells."""
    rows = np.linspace(0, axes[0].length - 1, _AREA_SAMPLES)
    if place is None or (areas := place.pixel_areas(rows, axes[1].length / 2)) is None:
        return None
    return np.interp((axes[0].edges[:-1] + axes[0].edges[1:] - 1) / 2, rows, areas)
