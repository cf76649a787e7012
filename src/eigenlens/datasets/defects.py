"""Sets for finding defects: which images are good, and where MVTec's layout keeps the masks."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from eigenlens._core.errors import InputError
from eigenlens._core.formats import has_image_suffix
from eigenlens._core.text import some
from eigenlens.datasets.dataset import Dataset, Entry, Findings, plain_name, same_text
from eigenlens.datasets.exclusion import Exclusion
from eigenlens.datasets.find import find_dataset, find_sets, iter_images
from eigenlens.datasets.walk import Folder

_GOOD_WORDS = ("good", "ok", "normal", "pass", "nodefect", "defectfree")
_GOOD_LABELS = (*_GOOD_WORDS, "free", "0", "00", "false")  # 0.0 too, without its point


def are_good(labels: np.ndarray, good: Any = None) -> np.ndarray:
    """Which labels mean a good part: ``good``, or else one of the usual names, 0 or False.

    Beside -1 it is 1, as in scikit-learn. A lone label that is none of these is a defect.
    """
    names, inverse = np.unique([same_text(str(label)) for label in labels], return_inverse=True)
    if good is None and set(names) == {"-1", "1"}:
        good = 1
    if good is None:
        is_good = np.array([plain_name(name) in _GOOD_LABELS for name in names])
    else:
        is_good = names == same_text(str(good))
    if not is_good.any() and (len(names) > 1 or (good is None and names[0] == "1")):
        wanted = "is plainly that of good parts" if good is None else f"is {good!r}"
        raise InputError(
            f"None of the labels {some(names)} {wanted}: say which with --good, or good= in Python."
        )
    return is_good[inverse]


def find_parts(sources: Sequence[str], good: str | None, **options: Any) -> list[Dataset]:
    """As `find_sets`, but a folder without subfolders, or one named good, is a class."""
    exclusion, sets = Exclusion(options.get("exclude")), []
    for source in sources:
        name = same_text(Path(source).resolve().name)
        is_class = Path(source).is_dir() and (
            (name == good or plain_name(name) in _GOOD_WORDS)
            or not any(any(sub.walk()) for sub in Folder(source, exclusion).contents()[1])
        )
        if is_class:
            sets.append(find_dataset(source, label=name, **options))
        else:
            sets += find_sets(source, classes=[good] if good else _GOOD_LABELS, **options)
    return sets


def find_good_parts(sources: Sequence[str], good: str | None, **options: Any) -> list[Dataset]:
    """Sets to train on. Images that are named one by one, or in a text file, are all good."""
    if all(has_image_suffix(source) or source.lower().endswith(".txt") for source in sources):
        if options.get("group_by") or options.get("label_pattern"):
            raise InputError("To group or label images by their names, give their folder.")
        paths = iter_images(sources, exclude=options.get("exclude"))
        entries = [Entry(path, good or "good") for path in paths]
        return [Dataset.of(some(sources), Findings(entries))]
    return find_parts(sources, good, **options)


def only_good(found: Dataset, good: str | None) -> Dataset:
    """The images of the good class. Those of a lone class are good, whatever its name."""
    if good is None and len(set(found.labels)) == 1:
        return found
    if not (rows := are_good(found.labels, good)).any():
        raise InputError(f"There is no class {good!r} in {found.origin}.")
    groups = None if found.groups is None else found.groups[rows]
    return replace(found, paths=found.paths[rows], labels=found.labels[rows], groups=groups)


def masks_of(paths: Sequence[str]) -> list[str | None]:
    """For each SET/test/DEFECT/a.jpg, SET/ground_truth/DEFECT/a_mask.png or a.png, if it exists."""

    @cache
    def masks_for(folder: Path) -> dict[str, str]:
        home = folder.parent.parent / "ground_truth" / folder.name
        masks = Folder(os.fspath(home), Exclusion(None)).walk() if home.is_dir() else ()
        return {Path(mask).stem.removesuffix("_mask"): mask for mask in masks}

    absolute = (Path(os.path.abspath(path)) for path in paths)  # noqa: PTH100
    return [masks_for(path.parent).get(path.stem) for path in absolute]
