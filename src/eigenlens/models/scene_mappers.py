"""How each kind of model judges the cells in a block of a scene."""

from typing import Any, Protocol

import numpy as np

from eigenlens._core.errors import InputError
from eigenlens._core.text import count
from eigenlens.features.surroundings import CELL, Surroundings, between
from eigenlens.images.raster import Raster
from eigenlens.images.reading import Reading
from eigenlens.images.source import check_bands
from eigenlens.models.scene_grid import Axis, Block, Verdicts
from eigenlens.models.scene_tiles import TileMapper

_FAR_BRIGHTER, _FAR_DARKER = 8, 32  # than the training data's bright end


class Mapper(Protocol):
    reading: Reading
    tile: tuple[int, int] | None  # by default; None if it judges single pixels
    block_side: int  # in pixels
    is_shifted: bool  # whether `prepare` found the scene as a whole unlike the training data

    def prepare(self, scene: Raster, axes: tuple[Axis, Axis]) -> None:
        """Refuse a scene that has other bands, or is on another scale, than the model's."""

    def reach(self, axis: Axis, cells: range) -> slice:
        """The pixels that the verdicts on these cells depend on."""

    def judge(self, block: Block, pixels: np.ndarray, missing: np.ndarray | None) -> Verdicts:
        """The labels count from 0. ``pixels`` has its gaps filled in."""


def mapper_for(model: Any) -> Mapper:
    if hasattr(model, "surroundings_"):
        return PixelMapper(model)
    if hasattr(model, "union_") and hasattr(model, "classes_"):
        return TileMapper(model)
    raise InputError(
        f"A map takes a fitted ImageClassifier or SceneClassifier, not this {type(model).__name__}."
    )


class PixelMapper:
    """A `SceneClassifier` gives each cell the class of the pixel in its middle."""

    tile: tuple[int, int] | None = None
    is_shifted = False

    def __init__(self, model: Any) -> None:
        self.model, self.reading = model, Reading(bands=check_bands(model.bands))
        self.block_side = block_side(model.surroundings_)

    def prepare(self, scene: Raster, axes: tuple[Axis, Axis]) -> None:
        sample = checked_sample(self.model.surroundings_, scene)
        self.is_shifted = sample is not None and self.model.surroundings_.is_shifted(sample)

    def reach(self, axis: Axis, cells: range) -> slice:
        start, stop = axis.edges[[cells.start, cells.stop]].tolist()
        return self.model.surroundings_.reach(start, stop, axis.length)

    def judge(self, block: Block, pixels: np.ndarray, missing: np.ndarray | None) -> Verdicts:
        maps = self.model.surroundings_.encode(pixels)
        ys, xs = ((edges[:-1] + edges[1:]) // 2 for edges in block.edges())
        own = maps.pixels[:, ys[0] : ys[-1] + 1, xs[0] : xs[-1] + 1]
        if own.shape[1:] != (len(ys), len(xs)):
            own = maps.pixels[:, ys[:, None], xs]
        down, across = map(between, (ys, xs), (CELL, CELL), maps.cells.shape)
        labels, confidence = self.model.head_.decide_grid(own, maps.cells, down, across)
        novelty = self.model.surroundings_.novelty(own)
        return Verdicts(labels, confidence, novelty > self.model.novelty_limit_)


def block_side(surroundings: Surroundings) -> int:
    """Large enough to outweigh its margins, small enough that many threads fit in memory."""
    return (512 if surroundings.window_size <= 128 else 640) // (1 + (surroundings.n_bands > 32))


def checked_sample(surroundings: Surroundings, scene: Raster) -> np.ndarray | None:
    """A scene's typical pixels. Other bands are refused, and so are values in other units."""
    if (n_bands := len(scene.bands or range(scene.n_bands))) != surroundings.n_bands:
        raise InputError(
            f"The model takes {count(surroundings.n_bands, 'band')}, "
            f"but {scene.name} has {n_bands}."
        )
    if (sample := scene.typical_pixels()) is None:
        return None
    sizes = np.abs(sample, dtype=float)
    bright = max(np.abs(surroundings.white).max(), np.abs(surroundings.black).max())
    if (
        (sample.dtype == np.uint8 and bright > 255)
        or np.median(sizes) > _FAR_BRIGHTER * bright
        or (sample.dtype.kind == "f" and 0 < sizes.max() < 2 < bright / _FAR_DARKER)
    ):
        raise InputError(
            f"The model was trained on values up to about {bright:.4g}, but {scene.name} holds "
            f"{sample.dtype} values from {sample.min():g} to {sample.max():g}. If some of those "
            "mark missing pixels, give the no-data value."
        )
    return sample
