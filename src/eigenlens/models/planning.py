"""From an estimator's parameters to fitted extractors: the user's own, or the ingredients."""

from dataclasses import dataclass, replace
from typing import Any

from eigenlens._core.checks import check_option, check_pair
from eigenlens._core.devices import check_device
from eigenlens._core.errors import InputError
from eigenlens._core.parallel import serial_blas
from eigenlens.features.base import Extractor
from eigenlens.features.edges import alignment
from eigenlens.features.pretrained import PretrainedFeatures
from eigenlens.features.transformer import as_extractor
from eigenlens.features.union import WeightedUnion
from eigenlens.images.preprocess import Sizing
from eigenlens.images.scan import Scan
from eigenlens.images.source import ImageSource, as_source
from eigenlens.models.named_recipes import RECIPES
from eigenlens.models.recipes import (
    BACKBONE,
    INGREDIENTS,
    MAX_RECIPE_SIDE,
    Images,
    Recipe,
    available,
)

Weights = dict[str, float]

_USUAL_SIDE = 128
_RECIPE_SAMPLE = 64  # images from which the ingredients' small filters are learned
_UNALIGNED = 0.01  # below this alignment, selection spares itself the finest layout


@dataclass(frozen=True)
class Plan:
    """Fitted extractors by name, and the blends of them that selection may start from."""

    union: WeightedUnion
    names: list[str]
    starts: dict[str, Weights]  # the first is the default
    is_recipe: bool
    is_settled: bool  # there is nothing to select

    def numbers(self, weights: Weights) -> list[int]:
        """The places in ``union`` of a blend's extractors."""
        return [self.names.index(name) for name in weights]

    def recipe(self, start: str, weights: Weights) -> Recipe | None:
        """The blend as the user sees it; None for extractors of their own."""
        sizings = dict(zip(weights, self.union.subset(self.numbers(weights)).sizings, strict=True))
        return Recipe(start, weights, sizings) if self.is_recipe else None


class Planner:
    """Checks the parameters that the image estimators share, before any image is read."""

    def __init__(self, estimator: Any) -> None:
        self.estimator, self.recipe = estimator, estimator.recipe
        self.own = [as_extractor(extractor) for extractor in _listed(estimator.features)]
        wanted = estimator.image_size
        self.size = None if wanted is None else check_pair("image_size", wanted)
        check_device(estimator.device)
        if estimator.features is not None and not self.own:
            raise InputError("features is an empty list: leave it out for the default features.")
        if self.own and self.recipe is not None:
            raise InputError(f"Give either features or recipe={self.recipe!r}, not both.")
        if not isinstance(self.recipe, Recipe):
            check_option("recipe", self.recipe, (None, *RECIPES))
        elif wanted is not None:
            raise InputError(f"An earlier recipe has its own size, not image_size={wanted}.")
        name = getattr(estimator, "backbone", None)
        self.backbone = None if name is None else PretrainedFeatures(name)
        if isinstance(self.recipe, Recipe) and BACKBONE in self.recipe.weights and name is None:
            raise InputError("That recipe has a share for a backbone: give backbone too.")
        if self.backbone is not None:
            self.backbone.check_parameters()
            self.backbone.sizing_for((1, 1))  # a wrong name shows before any image is read
        for extractor in self.own:
            extractor.check_parameters()
        if self.size is not None:
            self._check_size(*self.size)

    def source(self, X: Any) -> ImageSource:
        """The training images, to be read no larger than they are needed."""
        source = as_source(X, bands=self.estimator.bands)
        if self.own and self.size is None and source.all_arrays:
            return source
        sides = [*(self.size or ())]
        if self.own or self.backbone is not None:
            return as_source(source, min_side=2 * max([_USUAL_SIDE, *sides]))
        if isinstance(self.recipe, Recipe):
            sides = [max(sizing.shape_for((1, 1))) for sizing in self.recipe.sizings.values()]
        # JPEG decodes far faster at half size, which is worth falling a few pixels short.
        return as_source(source, min_side=max([_USUAL_SIDE, *sides]) * 15 // 16)

    @serial_blas()
    def plan(self, found: Scan, *, may_select: bool = True) -> Plan:
        """Fit the extractors that may be needed. ``found`` is in content order."""
        plan = self._own(found) if self.own else self._ingredients(found, may_select)
        if self.backbone is not None and BACKBONE not in plan.names:
            plan = _with_backbone(plan, self.backbone)
        share_run_time(self.estimator, plan.union)
        sample = found.source if self.own else found.source.take(slice(_RECIPE_SAMPLE))
        plan.union.learn(sample, self.estimator.n_jobs)
        return plan

    def _check_size(self, height: int, width: int) -> None:
        Sizing(shape=(height, width)).check_state()
        for extractor in self.own:
            extractor.check_size(height, width)
        if not self.own and height * width > MAX_RECIPE_SIDE**2:
            raise InputError(
                f"An image_size of {height}x{width} is over a recipe's limit, the area of "
                f"{MAX_RECIPE_SIDE}x{MAX_RECIPE_SIDE}: lower it, or train on tiles."
            )

    def _own(self, found: Scan) -> Plan:
        typical, shape = found.typical_shape, self.size
        if shape is None and found.source.all_arrays and (found.shapes == typical).all():
            shape = typical
        sizings = [Sizing(shape=shape) if shape else own.sizing_for(typical) for own in self.own]
        for extractor, sizing in zip(self.own, sizings, strict=True):
            sizing.check_state()
            extractor.check_size(*sizing.shape_for(typical))
        names = [str(number) for number in range(len(self.own))]
        even = {"even": dict.fromkeys(names, 1 / len(names))}
        union = WeightedUnion(found.preprocessor, self.own, sizings)
        return Plan(union, names, even, is_recipe=False, is_settled=len(names) == 1)

    def _ingredients(self, found: Scan, may_select: bool) -> Plan:
        is_settled = self.recipe is not None or not may_select
        sample = found.source.take(slice(_RECIPE_SAMPLE))
        may_be_aligned = is_settled or alignment(found.preprocessor, sample) > _UNALIGNED
        shape = self.size or found.typical_shape
        images = Images(shape, self.size is not None, found.is_grey, may_be_aligned)
        if isinstance(self.recipe, Recipe):
            sizings, starts = self.recipe.sizings, {self.recipe.name: self.recipe.weights}
        else:
            sizings = {n: row.sizing(images) for n, row in INGREDIENTS.items() if row.suits(images)}
            starts = {name: available(shares, sizings) for name, shares in RECIPES.items()}
        if is_settled:
            name = self.recipe if isinstance(self.recipe, str) else next(iter(starts))
            starts, sizings = {name: starts[name]}, {n: sizings[n] for n in starts[name]}
        preprocessor = found.preprocessor.as_grey() if found.is_grey else found.preprocessor
        extractors: list[Extractor] = [
            self.backbone
            if name == BACKBONE and self.backbone is not None
            else INGREDIENTS[name].make(preprocessor.n_channels, min(sizing.shape_for((1, 1))))
            for name, sizing in sizings.items()
        ]
        union = WeightedUnion(preprocessor, extractors, [*sizings.values()])
        return Plan(union, [*sizings], starts, is_recipe=True, is_settled=is_settled)


def _with_backbone(plan: Plan, backbone: Extractor) -> Plan:
    """Every start gives the backbone half, from which selection moves if validation says so."""
    union = replace(
        plan.union,
        extractors=[*plan.union.extractors, backbone],
        sizings=[*plan.union.sizings, backbone.sizing_for((1, 1))],
    )
    starts = {
        start: {name: share / 2 for name, share in weights.items()} | {BACKBONE: 0.5}
        for start, weights in plan.starts.items()
    }
    return Plan(union, [*plan.names, BACKBONE], starts, plan.is_recipe, is_settled=False)


def share_run_time(estimator: Any, union: WeightedUnion) -> None:
    """Give the extractors the estimator's ``device`` and ``n_jobs``, unless they have their own."""
    given = [*_listed(estimator.features), *[None] * len(union.extractors)]
    for extractor, own in zip(union.extractors, given, strict=False):
        for name, default in (("device", "cpu"), ("n_jobs", -1)):
            if name in vars(extractor):
                value = getattr(own, name, default)
                setattr(extractor, name, getattr(estimator, name) if value == default else value)
        check_device(extractor.device)


def _listed(features: Any) -> list[Any]:
    return (
        list(features)
        if isinstance(features, list | tuple)
        else []
        if features is None
        else [features]
    )
