"""Judge a scene's cells with an `ImageClassifier`, by the tiles around them."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from eigenlens._core.errors import InputError
from eigenlens._core.matrix import StackedMatrix, stack
from eigenlens._core.parallel import spans
from eigenlens.features.base import Extractor
from eigenlens.features.cells import Cells
from eigenlens.features.planes import as_planes
from eigenlens.images.missing import fill_missing
from eigenlens.images.preprocess import Sizing, resize_all
from eigenlens.images.raster import Raster
from eigenlens.images.reading import shrink_factor
from eigenlens.images.resize import shrink
from eigenlens.models.planning import share_run_time
from eigenlens.models.scene_grid import Axis, Block, Verdicts

_MOST_TILES_A_SIDE, _MOST_PIXELS_A_SIDE = 32, 2048  # of a block
_MOST_WORKING_SIDE = 1024
_TILES_AT_ONCE = 128
_LEAST_SHARING = 3  # tiles over each pixel, from which on they share their sums


class TileMapper:
    """See `Mapper`. Tiles that overlap much are pooled from the cells of one encoded block."""

    is_shifted = False
    block_side: int
    rescale: Callable[[np.ndarray], np.ndarray]

    def __init__(self, model: Any) -> None:
        share_run_time(model, model.union_)
        self.model, self.union, self.tile = model, model.union_, model.typical_shape_
        self.reading = model.preprocessor_.source([np.zeros((1, 1))]).reading

    def prepare(self, scene: Raster, axes: tuple[Axis, Axis]) -> None:
        if (sample := scene.typical_pixels()) is not None:
            preprocessor, is_array = self.model.preprocessor_, scene.is_array
            try:
                self.rescale = preprocessor.for_parts(sample, scene.name, is_array=is_array)
            except InputError as error:
                shape = *scene.shape, sample.shape[2]
                raise InputError(str(error).replace(str(sample.shape), str(shape))) from None
        self.size = size = axes[0].tile, axes[1].tile
        self.is_dense = math.prod(axis.tile / axis.stride for axis in axes) >= _LEAST_SHARING
        zoom = math.sqrt(max(own.area() for own in self.union.sizings) / math.prod(size))
        stride = min(axis.stride for axis in axes)
        self.block_side = min(
            _MOST_TILES_A_SIDE * stride, _MOST_PIXELS_A_SIDE, int(_MOST_WORKING_SIDE / zoom)
        )

    def reach(self, axis: Axis, cells: range) -> slice:
        first, last = axis.starts[[cells.start, cells.stop - 1]].tolist()
        start, stop = axis.edges[[cells.start, cells.stop]].tolist()
        return slice(min(first, start), max(last + axis.tile, stop))

    def judge(self, block: Block, pixels: np.ndarray, missing: np.ndarray | None) -> Verdicts:
        (tops, rows), (lefts, columns) = (np.unique(s, return_inverse=True) for s in block.starts())
        features = self._features(self.rescale(pixels), missing, tops, lefts)
        index = rows[:, None] * len(lefts) + columns
        found = zip(*map(self.model.judge_features, features), strict=True)
        return Verdicts(*(np.concatenate(column)[index] for column in found))

    def _features(
        self, pixels: np.ndarray, missing: np.ndarray | None, tops: np.ndarray, lefts: np.ndarray
    ) -> Iterator[StackedMatrix]:
        """Of the tiles, a few rows of them at a time."""
        pools = self._pools(pixels, tops, lefts) if self.is_dense else None
        for rows in spans(len(tops), max(1, _TILES_AT_ONCE // len(lefts))):
            if pools is None:
                corners = product(tops[rows], lefts)
                yield self.union([self._tile(pixels, missing, *corner) for corner in corners])
            else:
                yield self.union.reweigh(stack([own for pool in pools for own in pool(rows)]))

    def _tile(self, pixels: np.ndarray, missing: np.ndarray | None, top: int, left: int) -> Any:
        """As its own file would be read."""
        box = slice(top, top + self.size[0]), slice(left, left + self.size[1])
        if missing is not None and 0 < np.count_nonzero(missing[box]) < missing[box].size:
            return self._shrunk(fill_missing(pixels[box], missing[box]))
        return self._shrunk(pixels[box])

    def _shrunk(self, pixels: np.ndarray) -> np.ndarray:
        factor, pixels = (
            shrink_factor(self.size, self.reading.min_side),
            np.ascontiguousarray(pixels),
        )
        return shrink(pixels, factor) if factor > 1 else pixels

    def _pools(
        self, pixels: np.ndarray, tops: np.ndarray, lefts: np.ndarray
    ) -> list[Callable[[range], list[Any]]]:
        """For each extractor, what gives the segments of some rows of tiles.

        The block is resized once, as each of its tiles would be.
        """
        pixels = pixels[tops[0] : tops[-1] + self.size[0], lefts[0] : lefts[-1] + self.size[1]]
        tiles = [sizing.shape_for(self.size) for sizing in self.union.sizings]
        shapes = [np.rint(np.multiply(tile, pixels.shape[:2]) / self.size) for tile in tiles]
        sizings = [Sizing(shape=(int(height), int(width))) for height, width in shapes]
        starts, resized = (
            (tops - tops[0], lefts - lefts[0]),
            resize_all([self._shrunk(pixels)], sizings),
        )
        return [
            _Pool(own, as_planes(images)[0], starts, self.size, tile)
            if own.has_cell_sums and not own.needs_one_size
            else partial(_extract_tiles, own, images[0], starts, self.size, tile)
            for own, images, tile in zip(self.union.extractors, resized, tiles, strict=True)
        ]


def _extract_tiles(
    extractor: Extractor,
    block: np.ndarray,
    starts: tuple[np.ndarray, np.ndarray],
    size: tuple[int, int],
    tile: tuple[int, int],
    rows: range,
) -> list[Any]:
    """Features that are no sums, or are tied to positions, need each tile by itself."""
    tops, lefts = (
        np.minimum(np.rint(own * side / whole).astype(int), length - side)
        for own, side, whole, length in zip(starts, tile, size, block.shape[:2], strict=True)
    )
    corners = product(tops[rows], lefts)
    return extractor.extract([block[y : y + tile[0], x : x + tile[1]] for y, x in corners]).segments


class _Pool:
    """An extractor's sums over the cells into which the edges of a block's tiles cut it."""

    def __init__(
        self,
        extractor: Extractor,
        planes: np.ndarray,
        starts: tuple[np.ndarray, np.ndarray],
        size: tuple[int, int],
        tile: tuple[int, int],
    ) -> None:
        self.extractor, self.covers, edges = extractor, [], []
        for own, side, length in zip(starts, size, planes.shape[1:], strict=True):
            cuts = np.union1d(own, own + side)
            offsets = cuts[:-1] - own[:, None]
            self.covers.append(((offsets >= 0) & (offsets < side)).astype(np.float32))
            edges.append(cuts * (length / cuts[-1]))
        self.sums = extractor.cell_sums(planes, Cells(edges[0], edges[1], tile))

    def __call__(self, rows: range) -> list[Any]:
        """The segments of some rows of tiles."""
        down, across = self.covers[0][rows], self.covers[1]
        first, last = np.flatnonzero(down.any(axis=0))[[0, -1]]
        near = slice(first, last + 1)
        totals = (across @ np.tensordot(down[:, near], sums[near], 1) for sums in self.sums)
        return self.extractor.from_sums([own.reshape(-1, own.shape[2]) for own in totals])
