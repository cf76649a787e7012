"""Classify a large scene tile by tile."""

import math
from collections import Counter
from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from eigenlens._core.checks import check_pair
from eigenlens._core.errors import InputError
from eigenlens._core.text import class_names
from eigenlens.images.layout import luma
from eigenlens.images.source import as_source
from eigenlens.report.thumbnails import preview

TILE_COLUMNS = ("row", "column", "x", "y", "width", "height", "label", "confidence", "unfamiliar")
MAX_TILES = 1_000_000
_PREVIEW_SIDE = 1400


@dataclass(frozen=True, eq=False)
class SceneMap:
    """The verdicts on a grid of tiles. Sizes are (height, width), in the scene's pixels."""

    names: list[str]
    shape: tuple[int, int]
    tile: tuple[int, int]
    stride: tuple[int, int]
    tops: np.ndarray
    lefts: np.ndarray
    labels: np.ndarray  # (rows, columns), as positions in names
    confidence: np.ndarray
    unfamiliar: np.ndarray
    preview: np.ndarray

    def counts(self) -> dict[int, int]:
        """The tiles of each class that occurs, commonest first."""
        return dict(Counter(np.sort(self.labels, axis=None).tolist()).most_common())

    def rows(self) -> Iterator[tuple[Any, ...]]:
        """Each tile's `TILE_COLUMNS`."""
        for at in np.ndindex(self.labels.shape):
            box = int(self.lefts[at[1]]), int(self.tops[at[0]]), *self.tile[::-1]
            label = self.names[self.labels[at]]
            yield *at, *box, label, float(self.confidence[at]), bool(self.unfamiliar[at])


def classify_scene(
    model: Any, image: Any, *, tile_size: Any = None, overlap: float = 0.0
) -> SceneMap:
    """Tiles cover the whole image: the last of a row or column lies flush with the edge."""
    check_is_fitted(model)
    tile = model.typical_shape_ if tile_size is None else check_pair("The tile size", tile_size)
    if not 0 <= overlap < 1:
        raise InputError(f"The overlap must be at least 0 and below 1, not {overlap!r}.")
    scene = _read_scene(model, image)
    shape = scene.shape[0], scene.shape[1]
    if tile[0] > shape[0] or tile[1] > shape[1]:
        raise InputError(
            "A tile of {}x{} px does not fit in an image of {}x{} px: ".format(*tile, *shape)
            + "use predict, or a smaller tile size."
        )
    down, across = (max(1, round(side * (1 - overlap))) for side in tile)
    tops, lefts = _starts(shape[0] - tile[0], down), _starts(shape[1] - tile[1], across)
    grid = len(tops), len(lefts)
    if math.prod(grid) > MAX_TILES:
        raise InputError(
            f"There would be {math.prod(grid):,} tiles, over the limit of {MAX_TILES:,}: "
            "raise the tile size or lower the overlap."
        )
    tiles = [scene[y : y + tile[0], x : x + tile[1]] for y in tops for x in lefts]
    columns = []
    model = copy(model)  # the bands are already chosen
    model.union_ = replace(model.union_, preprocessor=replace(model.preprocessor_, bands=None))
    for part in model.assess(tiles):
        for error in part.errors.values():
            raise InputError(f"A tile cannot be classified. {error}")
        columns.append((part.proba.argmax(axis=1), part.proba.max(axis=1), part.unfamiliar))
    labels, confidence, unfamiliar = (
        np.concatenate(column).reshape(grid) for column in zip(*columns, strict=True)
    )
    return SceneMap(
        names=class_names(model),
        shape=shape,
        tile=tile,
        stride=(down, across),
        tops=tops,
        lefts=lefts,
        labels=labels,
        confidence=confidence,
        unfamiliar=unfamiliar,
        preview=preview(scene, _PREVIEW_SIDE),
    )


def _starts(last: int, stride: int) -> np.ndarray:
    return np.append(np.arange(0, last, stride), last)


def _read_scene(model: Any, image: Any) -> np.ndarray:
    """The scene as an array that the model reads as it would the file: arrays get no leeway."""
    source, rule = as_source([image], bands=model.bands), model.preprocessor_
    scene = source.read(0)
    scaled = rule.apply(scene, source.name(0), is_array=source.is_array(0))
    if scaled.dtype == np.uint8:
        return scaled
    if (rule.low, rule.high) == (0, 1):
        return np.divide(scaled, 255, out=scaled)
    if scene.shape[2] == rule.n_channels:
        return scene
    return luma(scene) if rule.n_channels == 1 else scene.repeat(3, axis=2)
