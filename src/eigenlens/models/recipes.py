"""The ingredients that the default classifier blends, and the named recipes made of them."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any, ClassVar

from eigenlens._core.checks import check_option
from eigenlens._core.state import Saveable, expect
from eigenlens.features.pcanet.networks import Network, PCANet, QPCANet
from eigenlens.features.pcanet.settings import MAX_PATCH_VALUES
from eigenlens.models.sizing import Sizing

INGREDIENTS = {
    "texture": "texture in any orientation",
    "grain": "fine grain in any orientation",
    "detail": "fine detail in any orientation",
    "upright": "texture whose orientation matters",
    "color": "colour and brightness",
    "layout": "the layout of aligned images",
    "fine-layout": "the fine layout of aligned images",
    "pyramid": "the coarse arrangement of objects",
}
RECIPES = {  # shares, of which those that apply are scaled to sum to 1
    "texture": {"texture": 0.92, "grain": 0.4, "color": 0.08},
    "oriented": {"upright": 0.6, "texture": 0.3, "color": 0.1},
    "layout": {"layout": 0.4, "fine-layout": 0.6},
    "object": {"texture": 0.55, "pyramid": 0.35, "color": 0.1},
    "color": {"color": 1.0},
}
MAX_RECIPE_SIDE = 1024
_TEXTURE_SIDE, _LAYOUT_SIDE, _FINE_LAYOUT_SIDE = 128, 40, 96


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

    state_tag: ClassVar[str] = "recipe"

    name: str
    weights: dict[str, float]
    sizings: dict[str, Sizing]

    def describe(self) -> str:
        """The blend in plain words."""
        names = sorted(self.weights, key=lambda name: -self.weights[name])
        # Rounding the running total keeps the sum at 100.
        totals = [round(100 * total) for total in accumulate(map(self.weights.__getitem__, names))]
        parts = [
            f"{total - before}% {INGREDIENTS[name]} ({self.sizings[name]})"
            for name, (before, total) in zip(names, pairwise([0, *totals]), strict=True)
        ]
        return f"the {self.name} recipe: {', '.join(parts)}"

    def check_state(self) -> None:
        check_option("The recipe", self.name, RECIPES)
        expect(self.weights and self.weights.keys() == self.sizings.keys(), "the recipe is amiss")
        for name, weight in self.weights.items():
            check_option("An ingredient", name, INGREDIENTS)
            expect(isinstance(weight, float) and 0 < weight <= 1, f"{name} weighs {weight!r}")
            expect(isinstance(self.sizings[name], Sizing), f"{name} has no size")


def sizings_for(
    typical: tuple[int, int], wanted: tuple[int, int] | None, is_grey: bool = False
) -> dict[str, Sizing]:
    """Each ingredient's size, for images typically of one (height, width) or wanted at another."""
    height, width = wanted or typical
    native = math.sqrt(height * width)

    def orderless(side: float) -> Sizing:
        return Sizing(side=8 * round(max(side, 24) / 8))

    def aligned(side: float) -> Sizing:
        # Blocks need some room, so very long images are squeezed.
        stretch = min(max(math.sqrt(height / width), 0.5), 2)
        return Sizing(shape=(max(16, round(side * stretch)), max(16, round(side / stretch))))

    # Tiny images are enlarged, which leaves room for three scales.
    side = native if wanted else min(max(native, min(2 * native, 64)), _TEXTURE_SIDE)
    sizings = {
        "texture": orderless(side),
        "upright": orderless(side),
        "color": orderless(min(side, 64)),
        "layout": aligned(min(native, _LAYOUT_SIDE)),
        "pyramid": aligned(min(side, 64)),
    }
    if is_grey:  # one real code says less than four quaternion ones, and leaves time for another
        sizings["grain"] = orderless(side)
    if not wanted and native >= 0.75 * side:
        sizings["detail"] = orderless(2 * side)
    if native >= 1.5 * _LAYOUT_SIDE:
        sizings["fine-layout"] = aligned(min(native, _FINE_LAYOUT_SIDE))
    return sizings


def available(weights: dict[str, float], ingredients: Collection[str]) -> dict[str, float]:
    """``weights`` on those of the ingredients that apply to the images, in order."""
    total = sum(weights.get(name, 0) for name in ingredients)
    return {name: min(1.0, weights[name] / total) for name in ingredients if name in weights}


def network_for(ingredient: str, sizing: Sizing, n_channels: int, **run_time: Any) -> Network:
    """The unfitted network of one ingredient."""
    shortest = min(sizing.shape_for((1, 1)))
    # A quaternion code holds four times as much as a real one, and costs eight times as much.
    colorful = {"n_filters": 6, "patch_size": 3, "contrast": True}
    kind: type[Network] = QPCANet
    filters = colorful
    if n_channels not in (3, 4):
        patch_size = 5 if n_channels == 1 else 3 if 9 * n_channels <= MAX_PATCH_VALUES else 2
        kind, filters = PCANet, {**colorful, "n_filters": 8, "patch_size": patch_size}
    orderless = {**filters, "pooling": "image", "max_pixels": 2**16 if n_channels == 1 else 12_288}
    regional = {**filters, "n_filters": 4} if kind is QPCANet else filters
    aligned = {"color": "gray", "n_filters": 8, "patch_size": 5}
    menu: dict[str, dict[str, Any]] = {
        "texture": {**orderless, "n_scales": 3, "symmetric": True, "contrast_covariance": True},
        "grain": {**orderless, "n_scales": 3, "symmetric": True, "patch_size": 3},
        "detail": {**orderless, "symmetric": True},
        "upright": {**orderless, "n_scales": 3},
        "color": {"n_filters": (), "pooling": "image", "color_histogram": True},
        "layout": {**aligned, "block_size": 2 * round(shortest / 7.5), "block_overlap": 0.5},
        "fine-layout": {**aligned, "block_size": 8, "block_overlap": 0},
        "pyramid": {**regional, "block_size": shortest // 4 * 2, "block_overlap": 0.5},
    }
    settings = menu[ingredient]
    return (PCANet if "color" in settings else kind)(
        sqrt=True, normalize="block", **settings, **run_time
    )
