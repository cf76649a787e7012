"""From the paths on a command line to images, labelled or not."""

import os
from collections.abc import Collection, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from eigenlens._core.errors import InputError
from eigenlens._core.results import some
from eigenlens.cli.terminal import note, warn
from eigenlens.datasets.dataset import Dataset, same_text, split_named
from eigenlens.datasets.exclusion import Exclusion, Patterns
from eigenlens.datasets.find import find_dataset
from eigenlens.datasets.lists import read_list
from eigenlens.datasets.walk import Folder, iter_image_paths

_LIST_SUFFIXES = (".csv", ".tsv")


def image_paths(named: Sequence[str], exclude: Patterns) -> Iterator[str]:
    """The named images, and those in the named folders and lists, of which there must be some."""
    each = [
        _listed(path, exclude) if _is_list(path) else iter_image_paths(path, exclude=exclude)
        for path in _not_excluded(named, Exclusion(exclude))
    ]
    paths = chain.from_iterable(each)
    if (first := next(paths, None)) is None:
        despite = " that --exclude leaves" if exclude else ""
        raise InputError(f"There are no images in {some(named)}{despite}.")
    return chain([first], paths)


def labelled_sets(
    named: Sequence[str], *, classes: Collection[str] = (), **options: Any
) -> list[Dataset]:
    """A set for each path. Several flat folders, or any named in ``classes``, are classes."""
    exclusion = Exclusion(options["exclude"])
    if not (kept := _not_excluded(named, exclusion)):
        raise InputError(f"There are no images in {some(named)} that --exclude leaves.")
    known = set(map(same_text, classes))
    if options["label_pattern"] is None and (folders := _class_folders(kept, known, exclusion)):
        if others := [path for path in kept if path not in folders]:
            note(f"Left out, as no folder of images: {some(others)}")
        return [find_dataset(path, label=_name(path), **options) for path in folders]
    sets = [find_dataset(path, classes=classes, **options) for path in kept]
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


def _is_list(path: str) -> bool:
    return path.lower().endswith(_LIST_SUFFIXES) and not Path(path).is_dir()


def _listed(path: str, exclude: Patterns) -> Iterator[str]:
    entries, unlabelled = read_list(path, needs_labels=False, exclusion=Exclusion(exclude))
    return iter([entry.path for entry in entries] + unlabelled)


def _name(path: str) -> str:
    return same_text(Path(os.path.abspath(path)).name)  # noqa: PTH100


def _not_excluded(named: Sequence[str], exclusion: Exclusion) -> list[str]:
    """Of several paths, as from "photos/*", the patterns apply to the paths themselves too."""
    return [path for path in named if len(named) == 1 or not exclusion.matches(_name(path), path)]


def _class_folders(named: list[str], known: set[str], exclusion: Exclusion) -> list[str]:
    """The folders of images if each is one class, without the notes that "photos/*" brings."""
    if any(_is_list(path) or not Path(path).exists() for path in named):
        return []
    folders = [
        path for path in named if Path(path).is_dir() and any(Folder(path, exclusion).walk())
    ]
    names = set(map(_name, folders))
    if not names <= known and (len(names) < 2 or all(map(split_named, names))):
        return []
    for path in folders:
        images = Folder(path, exclusion).walk()
        inner = {
            same_text(name) for image in images for name in Path(image).relative_to(path).parts[:-1]
        }
        if inner and (_name(path) not in known or inner & known):
            return []
    return folders
