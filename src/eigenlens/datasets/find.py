"""Find labelled images in class folders or in a CSV list."""

import os
import re
from collections.abc import Collection
from pathlib import Path

import numpy as np

from eigenlens._core.errors import InputError
from eigenlens.datasets.dataset import Dataset, Entry, same_text
from eigenlens.datasets.exclusion import Exclusion, Patterns
from eigenlens.datasets.folders import class_entries, read_folders
from eigenlens.datasets.lists import read_list
from eigenlens.datasets.walk import Folder, StrPath, has_image_suffix


def find_images(
    root_or_csv: StrPath,
    *,
    split: str | None = None,
    exclude: Patterns = None,
    label_pattern: str | None = None,
    group_by: str | None = None,
    return_groups: bool = False,
) -> tuple[np.ndarray, ...]:
    """List the images in class folders, or in a CSV with the columns path and label.

    Parameters
    ----------
    root_or_csv : path
    split : {"train", "val", "test"}, optional
        Which part of a set that is split. By default, the training images.
    exclude : str or list of str, optional
        Glob patterns for files and folders to leave out, such as ``"*_mask.png"``.
    label_pattern : str, optional
        A regular expression that takes the label from each file's name: its first group, or else
        all that it matches.
    group_by : str, optional
        Which images belong together: ``"subfolder"``, or a regular expression like
        ``label_pattern``. By default, a CSV's ``group`` column.
    return_groups : bool, default=False

    Returns
    -------
    paths, labels : ndarray of str, shape (n,)
    groups : ndarray of str, shape (n,)
        Only with ``return_groups``; for ``ImageClassifier.fit`` or ``GroupKFold``.
    """
    if group_by is not None and not return_groups:
        raise InputError(f"group_by={group_by!r} has no effect without return_groups=True.")
    found = find_dataset(
        root_or_csv, exclude=exclude, label_pattern=label_pattern, group_by=group_by
    ).select(split)
    if not return_groups:
        return found.paths, found.labels
    if found.groups is None:
        raise InputError(f"{found.origin} has no group column, so give group_by.")
    return found.paths, found.labels, found.groups


def find_dataset(
    root_or_csv: StrPath,
    *,
    exclude: Patterns = None,
    label_pattern: str | None = None,
    group_by: str | None = None,
    classes: Collection[str] = (),
    label: str | None = None,
) -> Dataset:
    """Every split of a set at once; see `find_images`, and `Dataset.select`.

    A lone folder that is named in ``classes`` (a model's) is a class, not a wrapper around some.
    With ``label``, the folder itself is that class.
    """
    if not isinstance(root_or_csv, str | os.PathLike):
        raise InputError(f"Expected one folder or CSV file, not {type(root_or_csv).__name__}.")
    origin = os.path.expanduser(root_or_csv)  # noqa: PTH111
    exclusion, needs_labels = Exclusion(exclude), label_pattern is None
    if not origin or not Path(origin).exists():
        raise InputError(f"There is no file or folder {origin or repr(origin)}.")
    if Path(origin).is_dir():
        root = Folder(origin, exclusion)
        if label is None:
            entries, left_out = read_folders(root, needs_labels=needs_labels, classes=classes)
        else:
            entries, left_out = class_entries(root, label), []
        if group_by is None:
            entries = [Entry(*entry[:3]) for entry in entries]
    elif has_image_suffix(origin):
        raise InputError(f"{origin} is one image, not a folder of classes or a CSV list.")
    else:
        entries, left_out = read_list(origin, needs_labels=needs_labels, exclusion=exclusion)
        if group_by == "subfolder":
            entries = [entry._replace(group=Path(entry.path).parent.name) for entry in entries]
    if not entries:
        despite = f" that {exclude!r} does not exclude" if exclude else ""
        raise InputError(f"There are no labelled images in {origin}{despite}.")
    if label_pattern is not None:
        entries = _from_names(entries, "label", label_pattern)
    if group_by is not None and group_by != "subfolder":
        entries = _from_names(entries, "group", group_by)
    dataset = Dataset.of(origin, entries, left_out)
    if group_by is not None and dataset.groups is None:
        raise InputError(f"The classes in {origin} have no subfolders to group by.")
    return dataset


def _from_names(entries: list[Entry], field: str, pattern: str) -> list[Entry]:
    try:
        expression = re.compile(same_text(pattern))
    except (re.error, TypeError) as error:
        raise InputError(
            f"The {field} pattern {pattern!r} is not a regular expression: {error}."
        ) from None
    filled = []
    for entry in entries:
        match = expression.search(same_text(os.path.basename(entry.path)))  # noqa: PTH119
        text = match and match[min(1, expression.groups)]
        if not text:
            raise InputError(f"The {field} pattern {pattern!r} finds nothing in {entry.path}.")
        filled.append(entry._replace(**{field: text}))
    return filled
