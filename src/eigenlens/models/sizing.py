"""The rule by which a model resizes images."""

import math
from dataclasses import dataclass
from typing import ClassVar

from eigenlens._core.checks import check_integer, check_pair
from eigenlens._core.state import Saveable, expect

MAX_SIDE = 4096
_STEP = 4  # sides stay whole through two halvings
_LEAST = 20  # leaves 5 pixels at the third scale
_MAX_STRETCH = 3  # squared, the longest aspect ratio that is kept


@dataclass(frozen=True)
class Sizing(Saveable):
    """One ``shape`` for every image, or the area of a square of ``side`` in its own shape."""

    state_tag: ClassVar[str] = "sizing"

    shape: tuple[int, int] | None = None
    side: int | None = None
    least: int = _LEAST  # of the sides that follow from ``side``

    def shape_for(self, original: tuple[int, ...]) -> tuple[int, int]:
        """The (height, width) to which an image of the ``original`` shape is resized."""
        if self.side is None:
            assert self.shape is not None
            return self.shape
        stretch = min(max(math.sqrt(original[0] / original[1]), 1 / _MAX_STRETCH), _MAX_STRETCH)
        height, width = (
            max(self.least, _STEP * round(self.side * factor / _STEP))
            for factor in (stretch, 1 / stretch)
        )
        return height, width

    def area(self) -> int:
        """About how many pixels that is."""
        return math.prod(self.shape_for((1, 1)))

    def __str__(self) -> str:
        return "{}x{} px".format(*self.shape) if self.shape else f"about {self.side} px"

    def check_state(self) -> None:
        expect((self.shape is None) != (self.side is None), "the resizing rule is amiss")
        if self.shape is not None:
            expect(self.shape == check_pair("The size", self.shape), "the size is not a pair")
        for length in (*(self.shape or (self.side,)), self.least):
            check_integer("Each side of image_size", length, 1, MAX_SIDE)
