"""The only classes that a model file can name. Tags never change; modules and names may."""

from functools import cache
from importlib import import_module
from typing import Any

KINDS = {
    "pixel_rule": "images.pixels:PixelRule",
    "low_rank_transform": "subspace.transform:LowRankTransform",
    "transform_tree": "subspace.routing:Tree",
    "transform_tree_classifier": "subspace.tree:TransformTreeClassifier",
    "transform_forest_classifier": "subspace.forest:TransformForestClassifier",
}


@cache
def class_of(tag: str) -> Any:
    """The class with this tag, imported only now so that a file costs only what it needs."""
    module, name = KINDS[tag].split(":")
    return getattr(import_module(f"eigenlens.{module}"), name)
