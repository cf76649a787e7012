"""Judge a scene's cells with an `ImageClassifier`, by the tiles around them."""

import math
from collections.abc import Callable, Iterator
from itertools import product
from typing import Any

import numpy as np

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
            self.rescale = preprocessor.for_parts(sample, scene.name, is_array=is_array)
        self.size = size = axes[0].tile, axes[1].tile
        is_dense = math.prod(axis.tile / axis.stride for axis in axes) >= _LEAST_SHARING
        self.is_shared = [
            is_dense and own.has_cell_sums and not own.needs_one_size
            for own in self.union.extractors
        ]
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
        members = list(zip(self.union.extractors, self.union.sizings, self.is_shared, strict=True))
        shared = [(own, sizing) for own, sizing, is_shared in members if is_shared]
        pools = self._pools(shared, pixels, tops, lefts) if shared else []
        alone = [sizing for _, sizing, is_shared in members if not is_shared]
        for rows in spans(len(tops), max(1, _TILES_AT_ONCE // len(lefts))):
            corners = product(tops[rows], lefts) if alone else ()
            tiles = [self._tile(pixels, missing, *corner) for corner in corners]
            resized, pooled = iter(resize_all(tiles, alone)), (pool(rows) for pool in pools)
            segments: list[Any] = []
            for extractor, _, is_shared in members:
                segments += next(pooled) if is_shared else extractor.extract(next(resized)).segments
            yield self.union.reweigh(stack(segments))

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
        self,
        members: list[tuple[Extractor, Sizing]],
        pixels: np.ndarray,
        tops: np.ndarray,
        lefts: np.ndarray,
    ) -> list["_Pool"]:
        """Each extractor's sums over the block, resized as its tiles would be."""
        pixels = pixels[tops[0] : tops[-1] + self.size[0], lefts[0] : lefts[-1] + self.size[1]]
        tiles = [sizing.shape_for(self.size) for _, sizing in members]
        shapes = [np.rint(np.multiply(tile, pixels.shape[:2]) / self.size) for tile in tiles]
        sizings = [Sizing(shape=(int(height), int(width))) for height, width in shapes]
        starts = tops - tops[0], lefts - lefts[0]
        return [
            _Pool(extractor, as_planes(images)[0], starts, self.size, tile)
            for (extractor, _), images, tile in zip(
                members, resize_all([self._shrunk(pixels)], sizings), tiles, strict=True
            )
        ]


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
