"""Which networks a classifier gets, and at what size: the user's own, or a recipe's."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone

from eigenlens.features.pcanet.cascade import LEAST_SAMPLE, SAMPLE_PATCHES
from eigenlens.features.pcanet.networks import Network
from eigenlens.images.related import join_copies
from eigenlens.models.extraction import Extractor, by_network, extract_all, fit_networks
from eigenlens.models.recipes import RECIPES, Recipe, available, network_for, sizings_for
from eigenlens.models.selection import choice_sample, choose
from eigenlens.models.sizing import Sizing
from eigenlens.models.training_set import TrainingSet

Size = tuple[int, int] | None

_PAPER_SIDE, _WHOLE_IMAGE_SIDE = 32, 128
_RECIPE_SAMPLE_PIXELS = 2**24
_RECIPE_SAMPLE = 96  # images from which a recipe's small filters are learned


def plan_network(data: TrainingSet, network: Network, size: Size, **run_time: Any) -> Extractor:
    """Fit a copy of the user's network."""
    network = clone(network).set_params(**run_time)
    settings, (height, width) = network.settings(), data.typical_shape
    if size is not None or data.are_uniform_arrays:
        sizing = Sizing(shape=size or (height, width))
    elif settings.pooling == "image":
        least = max([4, *map(max, settings.patches)]) << settings.n_scales - 1
        side = min(round(math.sqrt(height * width)), _WHOLE_IMAGE_SIDE)
        sizing = Sizing(side=side, least=least)
    else:
        factor = min(1, _PAPER_SIDE / math.sqrt(height * width))
        sizing = Sizing(shape=(max(1, round(height * factor)), max(1, round(width * factor))))
    shape = sizing.shape_for((height, width))
    sizing.check_state()
    settings.check_size(*shape)
    extractor = Extractor(data.rule, data.source.min_side, [network], [sizing])
    n_images = max(LEAST_SAMPLE, -(-SAMPLE_PATCHES // math.prod(shape)))
    fit_networks(extractor, data.source.take(slice(n_images)), run_time["n_jobs"])
    return extractor


def plan_recipe(
    data: TrainingSet, recipe: Recipe | str | None, size: Size, **run_time: Any
) -> tuple[Recipe, Extractor]:
    """Fit the networks of a recipe, which is chosen first unless it is given."""
    sizings = sizings_for(data.typical_shape, size, data.is_grey)
    if isinstance(recipe, str):
        recipe = _recipe(recipe, RECIPES[recipe], sizings)
    sizings = sizings if recipe is None else recipe.sizings
    rule = data.rule.as_grey() if data.is_grey else data.rule
    networks = {
        name: network_for(name, sizing, rule.n_channels, **run_time)
        for name, sizing in sizings.items()
    }
    extractor = Extractor(rule, data.source.min_side, [*networks.values()], [*sizings.values()])
    affordable = _RECIPE_SAMPLE_PIXELS // max(sizing.area() for sizing in sizings.values())
    sample = data.source.take(slice(min(_RECIPE_SAMPLE, affordable + 1)))
    fit_networks(extractor, sample, run_time["n_jobs"])
    if recipe is None:
        recipe = _recipe(*_choose(data, extractor, list(sizings), run_time["n_jobs"]), sizings)
    used = [networks[name] for name in recipe.sizings]
    return recipe, replace(extractor, networks=used, sizings=[*recipe.sizings.values()])


def _recipe(name: str, weights: dict[str, float], sizings: dict[str, Sizing]) -> Recipe:
    weights = available(weights, sizings)
    return Recipe(name, weights, {ingredient: sizings[ingredient] for ingredient in weights})


def _choose(
    data: TrainingSet, extractor: Extractor, names: list[str], n_jobs: int | None
) -> tuple[str, dict[str, float]]:
    distinct = np.flatnonzero(data.is_first_copy)
    rows = distinct[choice_sample(data.labels[distinct])]
    features, prints = extract_all(extractor, data.source.take(rows), n_jobs, task="Trying recipes")
    groups = join_copies(data.groups[rows], data.labels[rows], data.digests[rows], prints)
    shares = dict(zip(names, by_network(extractor, features), strict=True))
    return choose(shares, data.labels[rows], groups, n_jobs)
