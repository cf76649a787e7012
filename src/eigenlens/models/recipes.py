"""The ingredients that the default blends, and the named recipes made of them.

To add an extractor to the default, give it a row in `INGREDIENTS`: selection then tries it.
"""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

from eigenlens._core.checks import check_option
from eigenlens._core.state import Saveable, expect, expect_type
from eigenlens.features.base import Extractor
from eigenlens.features.color import ColorHistogram
from eigenlens.features.covariance import ContrastCovariance
from eigenlens.features.fisher import GradientFisherVectors
from eigenlens.features.pcanet.networks import PCANet, QPCANet
from eigenlens.features.pcanet.settings import MAX_PATCH_VALUES
from eigenlens.images.preprocess import Sizing
from eigenlens.models.named_recipes import RECIPES

MAX_RECIPE_SIDE = 1024
BACKBONE = "backbone"  # the ingredient that is there only if the user names a network
_TEXTURE_SIDE, _LAYOUT_SIDE, _FINE_LAYOUT_SIDE = 128, 40, 96
_HISTOGRAMS: dict[str, Any] = {"sqrt": True, "normalize": "block"}


class Images(NamedTuple):
    """What the sizes of the ingredients follow."""

    shape: tuple[int, int]  # the typical one, or the one that the user wants
    is_wanted: bool
    is_grey: bool
    may_be_aligned: bool = True

    @property
    def native(self) -> float:
        return math.sqrt(math.prod(self.shape))

    @property
    def side(self) -> float:
        """The working size. Tiny images are enlarged, which leaves room for three scales."""
        enlarged = max(self.native, min(2 * self.native, 64))
        return self.native if self.is_wanted else min(enlarged, _TEXTURE_SIDE)

    def aligned(self, side: float) -> Sizing:
        """One shape for all. Blocks need some room, so very long images are squeezed."""
        stretch = min(max(math.sqrt(self.shape[0] / self.shape[1]), 0.5), 2)
        return Sizing(shape=(max(16, round(side * stretch)), max(16, round(side / stretch))))


class Ingredient(NamedTuple):
    """An extractor that a recipe can name."""

    words: str
    make: Callable[[int, int], Extractor]  # from the number of channels and the shorter side
    sizing: Callable[[Images], Sizing]
    suits: Callable[[Images], bool] = lambda images: True


def _any_shape(side: float) -> Sizing:
    return Sizing(side=8 * round(max(side, 24) / 8))


def _network(n_channels: int, **settings: Any) -> Extractor:
    """A quaternion code holds four times as much as a real one, and costs eight times as much."""
    if n_channels in (3, 4):
        return QPCANet(**{"n_filters": 6, "contrast": True, **_HISTOGRAMS, **settings})
    patch_size = 5 if n_channels == 1 else 3 if 9 * n_channels <= MAX_PATCH_VALUES else 2
    settings = {"patch_size": patch_size, **settings, "n_filters": 8}
    return PCANet(contrast=True, **_HISTOGRAMS, **settings)


def _orderless(**settings: Any) -> Callable[[int, int], Extractor]:
    def make(n_channels: int, side: int) -> Extractor:
        n_scales = 2 if side < 80 else 3  # down to about 32 px
        size = {"n_scales": n_scales, "max_pixels": 2**14 if n_channels == 1 else 2**13}
        return _network(n_channels, pooling="image", **size | settings)

    return make


def _code_size(images: Images) -> Sizing:
    """Colour codes cost most, and gain little from the finest scale."""
    return _any_shape(images.side if images.is_grey else max(images.side / 2, min(images.side, 64)))


def _grey_blocks(block_size: int, overlap: float) -> Extractor:
    blocks: dict[str, Any] = {"block_size": block_size, "block_overlap": overlap}
    return PCANet(color="gray", n_filters=8, patch_size=5, **blocks, **_HISTOGRAMS)


def _shapes(symmetric: bool) -> Callable[[int, int], Extractor]:
    return lambda _, side: GradientFisherVectors(
        cell_size=min(max(round(side / 32), 2), 4), symmetric=symmetric, chequered=True
    )


INGREDIENTS = {
    "texture": Ingredient("texture in any orientation", _orderless(symmetric=True), _code_size),
    "upright": Ingredient("texture whose orientation matters", _orderless(), _code_size),
    "contrast": Ingredient(
        "how edges, spots and colours go together",
        lambda *_: ContrastCovariance(),
        lambda images: _any_shape(images.side),
    ),
    "shapes": Ingredient(
        "local shapes in any orientation", _shapes(True), lambda images: _any_shape(images.side)
    ),
    "upright-shapes": Ingredient(
        "local shapes whose orientation matters",
        _shapes(False),
        lambda images: _any_shape(images.side),
    ),
    "color": Ingredient(
        "colour and brightness",
        lambda *_: ColorHistogram(),
        lambda images: _any_shape(min(images.side, 64)),
    ),
    "layout": Ingredient(
        "the layout of aligned images",
        lambda _, side: _grey_blocks(2 * round(side / 7.5), 0.5),
        lambda images: images.aligned(min(images.native, _LAYOUT_SIDE)),
    ),
    "pyramid": Ingredient(
        "the coarse arrangement of objects",
        lambda n_channels, side: _network(n_channels, n_filters=4, block_size=side // 4 * 2),
        lambda images: images.aligned(min(images.side, 64)),
    ),
    "grain": Ingredient(  # one real code says less than four quaternion ones
        "fine grain in any orientation",
        _orderless(symmetric=True, patch_size=3, max_pixels=2**13),
        lambda images: _any_shape(images.side),
        lambda images: images.is_grey,
    ),
    "detail": Ingredient(
        "fine detail in any orientation",
        _orderless(symmetric=True, n_scales=1),
        lambda images: _any_shape(images.side),
        lambda images: not images.is_grey and images.side > 80,
    ),
    "fine-layout": Ingredient(
        "the fine layout of aligned images",
        lambda *_: _grey_blocks(8, 0),
        lambda images: images.aligned(min(images.native, _FINE_LAYOUT_SIDE)),
        lambda images: images.may_be_aligned and images.native >= 1.5 * _LAYOUT_SIDE,
    ),
}


@dataclass(frozen=True, eq=False)
class Recipe(Saveable):
    """A blend of ingredients, at a working size.

    Attributes
    ----------
    name : str
        The named recipe that the blend started from.
    weights : dict of str to float
        Each ingredient's share.
    sizings : dict of str to Sizing
        The size at which each ingredient sees the images.
    """

    name: str
    weights: dict[str, float]
    sizings: dict[str, Sizing]

    def describe(self) -> str:
        """The blend in plain words."""
        names = sorted(self.weights, key=lambda name: -self.weights[name])
        # Rounding the running total keeps the sum at 100.
        totals = [round(100 * total) for total in accumulate(map(self.weights.__getitem__, names))]
        parts = [
            f"{total - before}% {_words(name)} ({self.sizings[name]})"
            for name, (before, total) in zip(names, pairwise([0, *totals]), strict=True)
        ]
        return f"the {self.name} recipe: {', '.join(parts)}"

    def check_state(self) -> None:
        check_option("The recipe", self.name, RECIPES)
        expect(
            self.weights and self.weights.keys() == self.sizings.keys(), "each share needs a size"
        )
        for name, weight in self.weights.items():
            check_option("An ingredient", name, (*INGREDIENTS, BACKBONE))
            expect(isinstance(weight, float) and 0 < weight <= 1, f"{name} weighs {weight!r}")
            expect_type(f"the size of {name}", self.sizings[name], Sizing)


def _words(name: str) -> str:
    return "the pretrained backbone" if name == BACKBONE else INGREDIENTS[name].words


def available(weights: dict[str, float], ingredients: Collection[str]) -> dict[str, float]:
    """``weights`` on those of the ingredients that apply to the images, in order."""
    total = sum(weights.get(name, 0) for name in ingredients)
    return {name: min(1.0, weights[name] / total) for name in ingredients if name in weights}
