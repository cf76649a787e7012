"""The colours of a map's classes, which are the same in its figure and in its GeoTIFF."""

import colorsys
import re
from collections.abc import Mapping, Sequence
from itertools import chain, count
from typing import Any

import numpy as np
from PIL import ImageColor

from eigenlens._core.errors import InputError

# No greys, which would not show over the grey scene.
_PALETTE = "e6194b 4363d8 ffd21f 3cb44b f58231 911eb4 42d4f4 f032e6 9a6324 bfef45 469990 fabed4"
_CONVENTIONS = {
    "4363d8": "water sea ocean lake river sealake",
    "1b7a34": "forest trees tree woodland",
    "3cb44b": "vegetation",
    "bfef45": "grass grassland herbaceous pasture meadow",
    "ffd21f": "crop crops cropland agriculture agricultural farmland",
    "e6194b": "urban built building buildings residential",
    "d9a866": "barren bare soil sand land desert",
}


def class_colors(names: Sequence[str], chosen: Mapping[Any, str] | None = None) -> np.ndarray:
    """(n_classes, 3) bytes. Water is blue, and a class that is named by a colour has that one."""
    given = {str(name): _parse(color) for name, color in (chosen or {}).items()}
    if unknown := [name for name in given if name not in names]:
        raise InputError(f"There is no class {unknown[0]!r} to colour, only {', '.join(names)}.")
    for name in names:
        usual = [
            f"#{color}" for color, words in _CONVENTIONS.items() if name.lower() in words.split()
        ]
        for color in [name] if re.fullmatch("#[0-9a-f]{6}", name) else usual:
            if _parse(color) not in given.values():
                given.setdefault(name, _parse(color))
    hues = (colorsys.hsv_to_rgb(i * 0.618 % 1, 1 - i % 2 / 2, 255 - i % 3 * 64) for i in count())
    palette = chain((_parse(f"#{color}") for color in _PALETTE.split()), hues)
    unused = (color for color in palette if color not in given.values())
    return np.array([given.get(name) or next(unused) for name in names]).astype(np.uint8)


def _parse(color: str) -> tuple[int, ...]:
    try:
        return ImageColor.getrgb(color)[:3]
    except (ValueError, TypeError, AttributeError):
        raise InputError(f"{color!r} is not a colour, such as navy or #1b7a34.") from None
