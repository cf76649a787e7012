"""The ingredients that the default classifier blends, and the named recipes made of them."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

from eigenlens.classifier.sizing import Sizing
from eigenlens.core.checks import check_option
from eigenlens.core.state import Saveable, expect
from eigenlens.features.networks import Network, PCANet, QPCANet

INGREDIENTS = {
    "texture": "texture in any orientation",
    "detail": "fine detail in any orientation",
    "upright": "texture whose orientation matters",
    "color": "colour and brightness",
    "layout": "the layout of aligned images",
    "fine-layout": "the fine layout of aligned images",
    "pyramid": "the coarse arrangement of objects",
}
RECIPES = {
    "texture": {"texture": 0.85, "color": 0.15},
    "oriented": {"upright": 0.6, "texture": 0.3, "color": 0.1},
    "layout": {"layout": 1.0},
    "object": {"texture": 0.55, "pyramid": 0.35, "color": 0.1},
    "color": {"color": 1.0},
}
_TEXTURE_SIDE, _LAYOUT_SIDE = 128, 40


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
        shares = sorted(self.weights.items(), key=lambda item: -item[1])
        parts = [
            f"{share:.0%} {INGREDIENTS[name]} ({self.sizings[name]})" for name, share in shares
        ]
        return f"the {self.name} recipe: {', '.join(parts)}"

    def check_state(self) -> None:
        check_option("The recipe", self.name, RECIPES)
        expect(self.weights and self.weights.keys() == self.sizings.keys(), "the recipe is amiss")
        for name, weight in self.weights.items():
            check_option("An ingredient", name, INGREDIENTS)
            expect(isinstance(weight, float) and 0 < weight <= 1, f"{name} weighs {weight!r}")
            expect(isinstance(self.sizings[name], Sizing), f"{name} has no size")


def sizings_for(typical: tuple[int, int], wanted: tuple[int, int] | None) -> dict[str, Sizing]:
    """Each ingredient's size, for images typically of one (height, width) or wanted at another."""
    height, width = wanted or typical
    native = math.sqrt(height * width)

    def orderless(side: float) -> Sizing:
        return Sizing(side=8 * round(min(max(side, 16), 2048) / 8))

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
        "layout": aligned(min(native, 96 if wanted else _LAYOUT_SIDE)),
        "pyramid": aligned(min(side, 64)),
    }
    if not wanted and native >= 0.75 * side:
        sizings["detail"] = orderless(2 * side)
    if not wanted and native >= 1.5 * _LAYOUT_SIDE:
        sizings["fine-layout"] = aligned(min(native, 2 * _LAYOUT_SIDE))
    return sizings


def network_for(ingredient: str, sizing: Sizing, n_channels: int, **run_time: Any) -> Network:
    """The unfitted network of one ingredient."""
    is_quaternion = n_channels in (3, 4)
    kind = QPCANet if is_quaternion else PCANet
    common = {"sqrt": True, "normalize": "block", **run_time}
    if ingredient in ("layout", "fine-layout"):
        block = max(4, round(math.sqrt(math.prod(sizing.shape_for((1, 1)))) / 5))
        return PCANet(
            color="gray",
            n_filters=8,
            patch_size=5,
            block_size=min(block, 8),
            block_overlap=0.5 if ingredient == "layout" else 0,
            **common,
        )
    if ingredient == "pyramid":
        block = min(sizing.shape_for((1, 1))) // 2
        return kind(n_filters=6, block_size=block, block_overlap=0.5, contrast=True, **common)
    common["pooling"] = "image"
    if ingredient == "color":
        return kind(n_filters=(), color_histogram=True, **common)
    return kind(
        n_filters=6 if is_quaternion else 8,
        n_scales=1 if ingredient == "detail" else 3,
        symmetric=ingredient != "upright",
        max_pixels=2**14 if is_quaternion else 2**16,
        contrast=True,
        contrast_covariance=ingredient == "texture",
        **common,
    )
