"""From the paths on a command line to images, labelled or not."""

import os
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from eigenlens.cli.terminal import note, some, warn
from eigenlens.core.errors import InputError
from eigenlens.images.dataset import Dataset, same_text, split_named
from eigenlens.images.find import find_dataset
from eigenlens.images.lists import read_list
from eigenlens.images.walk import Folder, Patterns, exclusion, iter_image_paths

_LIST_SUFFIXES = (".csv", ".tsv")


def image_paths(named: Sequence[str], exclude: Patterns) -> Iterator[str]:
    """The named images, and those in the named folders and lists, of which there must be some."""
    each = [
        _listed(path, exclude)
        if path.lower().endswith(_LIST_SUFFIXES) and not Path(path).is_dir()
        else iter_image_paths(path, exclude=exclude)
        for path in named
    ]
    paths = chain.from_iterable(each)
    if (first := next(paths, None)) is None:
        despite = " that --exclude leaves" if exclude else ""
        raise InputError(f"There are no images in {some(named)}{despite}.")
    return chain([first], paths)


def labelled_sets(
    named: Sequence[str], *, classes: Collection[str] = (), **options: Any
) -> list[Dataset]:
    """A set for each path. Several flat folders, or one named in ``classes``, are classes."""
    names = [same_text(Path(os.path.abspath(path)).name) for path in named]  # noqa: PTH100
    are_several = len(set(names)) > 1 and not all(map(split_named, names))
    may_be_classes = are_several or set(names) <= set(map(same_text, classes))
    if (
        may_be_classes
        and options["label_pattern"] is None
        and all(_is_flat(path, options["exclude"]) for path in named)
    ):
        flat = [find_dataset(path, **{**options, "label_pattern": "."}) for path in named]
        pairs = zip(flat, names, strict=True)
        return [replace(found, labels=np.full(len(found), name)) for found, name in pairs]
    sets = [find_dataset(path, classes=classes, **options) for path in named]
    for found in sets:
        if found.left_out:
            note(f"Left out, with no label or in no split: {some(found.left_out)}")
    return sets


def scoring_part(found: Dataset) -> Dataset:
    """The test split, or else the validation split, or else all."""
    if found.split_names == ("train",):
        warn(f"{found.origin} has no labelled test or val split: scoring on its training images.")
    if found.held_out is None:
        return found
    if len(found.split_names) > 1:
        note(f"{found.origin} is split: scoring on its {found.held_out} images.")
    return found.select(found.held_out)


def joined(sets: Sequence[Dataset]) -> Dataset:
    """Several sets as one. An image without a group is related to no other."""
    groups = [found.paths if found.groups is None else found.groups for found in sets]
    return Dataset(
        origin=", ".join(found.origin for found in sets),
        paths=np.concatenate([found.paths for found in sets]),
        labels=np.concatenate([found.labels for found in sets]),
        groups=np.concatenate(groups) if any(found.groups is not None for found in sets) else None,
        splits=None,
        left_out=tuple(path for found in sets for path in found.left_out),
    )


def _listed(path: str, exclude: Patterns) -> Iterator[str]:
    entries, unlabelled = read_list(path, needs_labels=False, is_excluded=exclusion(exclude))
    return iter([entry.path for entry in entries] + unlabelled)


def _is_flat(path: str, exclude: Patterns) -> bool:
    if not Path(path).is_dir():
        return False
    images, folders = Folder(path, exclusion(exclude)).contents()
    return bool(images) and not any(any(folder.walk()) for folder in folders)
