"""The only classes that a model file can name. Tags never change; modules and names may."""

from functools import cache
from importlib import import_module
from typing import Any

KINDS = {
    "pixel_rule": "images.pixels:PixelRule",
}


@cache
def class_of(tag: str) -> Any:
    """The class with this tag, imported only now so that a file costs only what it needs."""
    module, name = KINDS[tag].split(":")
    return getattr(import_module(f"eigenlens.{module}"), name)
