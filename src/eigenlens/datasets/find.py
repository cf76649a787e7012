"""Find images in folders and lists: labelled ones as sets, and others as a stream of paths."""

import glob
import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from eigenlens._core.errors import InputError
from eigenlens._core.formats import has_image_suffix
from eigenlens._core.text import some
from eigenlens.datasets.dataset import WHOLE_FLOAT, Dataset, Entry, joined, same_text, split_named
from eigenlens.datasets.exclusion import Exclusion, Patterns
from eigenlens.datasets.extras import is_mask_folder
from eigenlens.datasets.folders import class_name, inner_names, read_class, read_folders
from eigenlens.datasets.lists import Columns, read_list
from eigenlens.datasets.walk import Folder, StrPath, is_litter

Sources = StrPath | Iterable[StrPath]

_LIST_SUFFIXES = (".csv", ".tsv")


def find_images(
    root_or_csv: Sources,
    *,
    split: str | None = None,
    exclude: Patterns = None,
    label_pattern: str | None = None,
    group_by: str | None = None,
    return_groups: bool = False,
    path_column: str | None = None,
    label_column: str | None = None,
    split_column: str | None = None,
) -> tuple[np.ndarray, ...]:
    """List the images in class folders, or in a CSV with the columns path and label.

    Parameters
    ----------
    root_or_csv : path or list of paths
        Several make one set: each may be a folder of classes or a list, or else each is one
        class. Wildcards are expanded.
    split : {"train", "val", "test"}, optional
        Which part of a set that is split. By default, the training images.
    exclude : str or list of str, optional
        Glob patterns for files and folders to leave out, such as ``"*_old.png"``.
    label_pattern : str, optional
        A regular expression that takes the label from each file's name: its first group, or else
        all that it matches.
    group_by : str, optional
        Which images belong together: a column of the list, ``"subfolder"``, or a regular
        expression like ``label_pattern``. By default, a list's ``group`` column.
    return_groups : bool, default=False
        Whether to return the groups too.
    path_column, label_column, split_column : str, optional
        The headings of those columns, where they are not recognised.

    Returns
    -------
    paths, labels : ndarray of str, shape (n,)
    groups : ndarray of str, shape (n,)
        Only with ``return_groups``; for ``ImageClassifier.fit`` or ``GroupKFold``.

    Raises
    ------
    InputError
        If there are no labelled images, or the layout or the list is ambiguous.
    """
    if group_by is not None and not return_groups:
        raise InputError(f"group_by={group_by!r} has no effect without return_groups=True.")
    sets = find_sets(
        root_or_csv,
        exclude=exclude,
        label_pattern=label_pattern,
        group_by=group_by,
        path_column=path_column,
        label_column=label_column,
        split_column=split_column,
    )
    # A set that is not split is all for training.
    if split is not None and any(each.split_names for each in sets):
        is_training = split_named(str(split)) == "train"
        parts = [each.select(split) for each in sets if each.split_names]
        parts += [each for each in sets if is_training and not each.split_names]
    else:
        parts = [each.select(split) for each in sets]
    found = joined(parts)
    if not return_groups:
        return found.paths, found.labels
    if found.groups is None:
        raise InputError(f"{found.origin} has no group column, so give group_by.")
    return found.paths, found.labels, found.groups


def find_sets(
    sources: Sources, *, classes: Collection[str] = (), exclude: Patterns = None, **options: Any
) -> list[Dataset]:
    """A set for each source; the options are `find_dataset`'s.

    Several folders that hold no classes, or any that are named in ``classes``, are classes.
    """
    exclusion, named = Exclusion(exclude), _expanded(sources)
    if not (kept := _not_excluded(named, exclusion)):
        raise InputError(f"There are no images in {some(named)}{_despite(exclude)}.")
    known = {same_text(str(name)) for name in classes}
    if options.get("label_pattern") is None and (labels := _as_classes(kept, known, exclusion)):
        sets = [find_dataset(p, exclude=exclude, label=labels[p], **options) for p in labels]
        sets[0] = replace(sets[0], left_out=tuple(path for path in kept if path not in labels))
    else:
        sets = [find_dataset(path, exclude=exclude, classes=classes, **options) for path in kept]
    return _spelt_alike(sets, known)


def find_dataset(
    root_or_csv: StrPath,
    *,
    exclude: Patterns = None,
    label_pattern: str | None = None,
    group_by: str | None = None,
    path_column: str | None = None,
    label_column: str | None = None,
    split_column: str | None = None,
    classes: Collection[str] = (),
    label: str | None = None,
) -> Dataset:
    """Every split of one set at once; see `find_images`, and `Dataset.select`.

    A lone folder that is named in ``classes`` (a model's) is a class, not a wrapper around some.
    With ``label``, the folder itself is that class.
    """
    origin = os.path.expanduser(root_or_csv)  # noqa: PTH111
    exclusion, needs_labels = Exclusion(exclude), label_pattern is None
    is_grouped = group_by is None
    if not origin or not Path(origin).exists():
        raise InputError(f"There is no file or folder {origin or repr(origin)}.")
    if Path(origin).is_dir():
        root = Folder(origin, exclusion)
        if label is None:
            found = read_folders(root, needs_labels=needs_labels, classes=classes)
        else:
            found = read_class(root, label)
        if group_by is None:
            found.entries = [Entry(*entry[:3]) for entry in found.entries]
    elif has_image_suffix(origin):
        raise InputError(
            f"{origin} is one image, not a folder of classes or a CSV list. "
            "For a scene, give its labels with --labels."
        )
    else:
        columns = Columns(path_column, label_column, split_column, group_by)
        found, has_column = read_list(origin, exclusion, columns, needs_labels=needs_labels)
        is_grouped |= has_column
        if group_by == "subfolder" and not has_column:
            found.entries = [e._replace(group=Path(e.path).parent.name) for e in found.entries]
    if not found.entries:
        raise InputError(f"There are no labelled images in {origin}{_despite(exclude)}.")
    if label_pattern is not None:
        found.entries = _from_names(found.entries, "label", label_pattern)
    if not is_grouped and group_by != "subfolder":
        found.entries = _from_names(found.entries, "group", str(group_by))
    dataset = Dataset.of(origin, found)
    if group_by is not None and dataset.groups is None:
        lack = "subfolders" if group_by == "subfolder" else f"values of {group_by!r}"
        raise InputError(f"The classes in {origin} have no {lack} to group by.")
    return dataset


def iter_images(
    sources: Sources, *, exclude: Patterns = None, path_column: str | None = None
) -> Iterator[str]:
    """The named images, and those in the named folders and lists, one listing at a time.

    There must be some. A misspelt folder is refused at once; a missing image is yielded, to be
    reported when it is read.
    """
    exclusion, named = Exclusion(exclude), _expanded(sources)
    each: list[Iterable[str]] = []
    for path in _not_excluded(named, exclusion):
        if not has_image_suffix(path) and not Path(path).exists():
            raise InputError(f"There is no file or folder {path}.")
        if Path(path).is_dir():
            each.append(Folder(path, exclusion).walk())
        elif _is_list(path) or (len(named) == 1 and path.lower().endswith(".txt")):
            found, _ = read_list(
                path, exclusion, Columns(path_column), needs_labels=False, needs_splits=False
            )
            each.append([entry.path for entry in found.entries])
        elif not exclusion.matches(Path(path).name if Path(path).is_absolute() else path, path):
            each.append([path])
    paths = chain.from_iterable(each)
    if (first := next(paths, None)) is None:
        raise InputError(f"There are no images in {some(named)}{_despite(exclude)}.")
    return chain([first], paths)


def _expanded(sources: Any) -> list[str]:
    """The paths as text, with the "~" and the wildcards that Windows shells leave expanded."""
    is_several = isinstance(sources, Iterable) and not isinstance(sources, str | bytes)
    given = list(sources) if is_several else [sources]
    if not given or not all(isinstance(source, str | os.PathLike) for source in given):
        raise InputError(f"Expected folders or CSV files, not {sources!r:.80}.")
    paths = []
    for path in map(os.path.expanduser, given):
        if not re.search("[*?]", path) or os.path.lexists(path):
            paths.append(path)
        # Brackets are plain characters on Windows, and common in names.
        elif matches := glob.glob(path.replace("[", "[[]"), recursive=True):  # noqa: PTH207
            paths += sorted(matches)
        else:
            raise InputError(f"There is no file or folder that matches {path}.")
    return paths


def _despite(exclude: Patterns) -> str:
    return f" that {exclude!r} does not exclude" if exclude else ""


def _is_list(path: str) -> bool:
    return path.lower().endswith(_LIST_SUFFIXES) and not Path(path).is_dir()


def _name(path: str) -> str:
    return same_text(Path(os.path.abspath(path)).name)  # noqa: PTH100


def _not_excluded(named: list[str], exclusion: Exclusion) -> list[str]:
    """Of several paths, as from "photos/*", the patterns apply to the paths themselves too."""
    if len(named) == 1:
        return named
    return [p for p in named if not (is_litter(_name(p)) or exclusion.matches(_name(p), p))]


def _as_classes(named: list[str], known: set[str], exclusion: Exclusion) -> dict[str, str]:
    """Each folder's label if each is one class, without the notes that "photos/*" brings."""
    if any(_is_list(path) or not Path(path).exists() for path in named):
        return {}
    folders = [Folder(path, exclusion) for path in named if Path(path).is_dir()]
    folders = [f for f in folders if any(f.walk()) and not is_mask_folder(f, folders)]
    labels = {folder.path: _name(folder.path) for folder in folders}
    if len(set(labels.values())) == 1 and not known.issuperset(labels.values()):
        labels = {path: class_name(path) for path in labels}  # as in A/images and B/images
    names = set(labels.values())
    if not names <= known and (len(names) < 2 or all(map(split_named, names))):
        return {}
    inner = [inner_names(folder) for folder in folders]
    every_inner = set().union(*inner)
    if every_inner & known or (len(every_inner) > 1 and not names <= known):
        return {}
    return labels


def _spelt_alike(sets: list[Dataset], known: set[str]) -> list[Dataset]:
    """Let a later Cat or 1.0 be the class cat or 1, and say so where they stay two classes."""
    spellings = defaultdict(list)
    for label in sorted(known):
        spellings[_unspelt(label)].append(label)
    result = []
    for found in sets:
        labels, notes = found.labels.astype(object), list(found.notes)
        for split in found.split_names or (None,):
            rows = np.full(len(found), True) if split is None else found.splits == split
            own = sorted(set(labels[rows]))
            for label in own:
                earlier = spellings[_unspelt(label)]
                if label in earlier:
                    continue
                if len(earlier) == 1 and earlier[0] not in own and not _is_letter(label):
                    labels[rows & (labels == label)] = earlier[0]
                    notes.append(
                        f"The class {label!r} in {found.origin} is read as {earlier[0]!r}."
                    )
                    continue
                if earlier:
                    notes.append(f"{earlier[0]!r} and {label!r} are two classes in {found.origin}.")
                earlier.append(label)
        result.append(replace(found, labels=labels.astype(str), notes=tuple(notes)))
    return result


def _unspelt(label: str) -> str:
    return whole[1] if (whole := WHOLE_FLOAT.fullmatch(label)) else label.casefold()


def _is_letter(label: str) -> bool:
    return len(label) == 1 and label.isalpha()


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
            also = ", and is no column of a list" if field == "group" else ""
            raise InputError(
                f"The {field} pattern {pattern!r} finds nothing in {entry.path}{also}."
            )
        filled.append(entry._replace(**{field: text}))
    return filled
