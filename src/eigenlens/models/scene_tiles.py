"""Judge a scene's cells with an `ImageClassifier`, by the tiles around them."""

from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np

from eigenlens._core.parallel import spans
from eigenlens.images.missing import fill_missing
from eigenlens.images.raster import Raster
from eigenlens.images.reading import shrink_factor
from eigenlens.images.resize import shrink
from eigenlens.models.planning import share_run_time
from eigenlens.models.scene_grid import Axis, Block, Verdicts


class TileMapper:
    """See `Mapper`."""

    is_shifted = False
    rescale: Callable[[np.ndarray], np.ndarray]

    def __init__(self, model: Any) -> None:
        share_run_time(model, model.union_)
        self.model, self.tile = model, model.typical_shape_
        self.reading = model.preprocessor_.source([np.zeros((1, 1))]).reading
        self.block_side = 512

    def prepare(self, scene: Raster, axes: tuple[Axis, Axis]) -> None:
        if (sample := scene.typical_pixels()) is not None:
            preprocessor, is_array = self.model.preprocessor_, scene.is_array
            self.rescale = preprocessor.for_parts(sample, scene.name, is_array=is_array)

    def reach(self, axis: Axis, cells: range) -> slice:
        first, last = axis.starts[[cells.start, cells.stop - 1]].tolist()
        start, stop = axis.edges[[cells.start, cells.stop]].tolist()
        return slice(min(first, start), max(last + axis.tile, stop))

    def judge(self, block: Block, pixels: np.ndarray, missing: np.ndarray | None) -> Verdicts:
        pixels, (height, width) = self.rescale(pixels), (axis.tile for axis in block.axes)
        (tops, rows), (lefts, columns) = (np.unique(s, return_inverse=True) for s in block.starts())
        tiles = []
        for top, left in product(tops, lefts):
            box = slice(top, top + height), slice(left, left + width)
            tile = pixels[box]
            if missing is not None and 0 < np.count_nonzero(missing[box]) < height * width:
                tile = fill_missing(tile, missing[box])
            factor = shrink_factor(tile.shape, self.reading.min_side)
            tiles.append(shrink(tile, factor) if factor > 1 else np.ascontiguousarray(tile))
        found = []
        for span in spans(len(tiles), 64):
            features = self.model.union_(tiles[span.start : span.stop])
            proba = self.model._probabilities(features)
            found.append((proba.argmax(1), proba.max(1), self.model.novelty_.scores(features) > 1))
        index = rows[:, None] * len(lefts) + columns
        return Verdicts(*(np.concatenate(column)[index] for column in zip(*found, strict=True)))
