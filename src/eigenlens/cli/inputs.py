"""Find the images that a command line names, and say what was decided on the way."""

from collections.abc import Iterator, Sequence
from typing import Any

from eigenlens._core.text import some
from eigenlens.cli.terminal import note, warn
from eigenlens.datasets.dataset import Dataset, joined
from eigenlens.datasets.exclusion import Patterns
from eigenlens.datasets.find import find_sets, iter_images


def image_paths(named: Sequence[str], exclude: Patterns) -> Iterator[str]:
    return iter_images(named, exclude=exclude)


def labelled_sets(named: Sequence[str], **options: Any) -> list[Dataset]:
    """`find_sets`, with its notes printed."""
    sets = find_sets(named, **options)
    everything = joined(sets)
    if everything.left_out:
        note(f"Left out, as in no class or in no split: {some(everything.left_out)}")
    for text in everything.notes:
        note(text)
    return sets


def scoring_part(found: Dataset) -> Dataset:
    """`Dataset.scoring_part`, saying which part that is."""
    if found.split_names == ("train",):
        warn(f"{found.origin} has no labelled test or val split: scoring on its training images.")
    elif len(found.split_names) > 1:
        note(f"{found.origin} is split: scoring on its {found.held_out} images.")
    return found.scoring_part()
