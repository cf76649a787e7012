"""Read splits and classes from the names of folders."""

import os
import re
from collections import defaultdict
from collections.abc import Collection
from functools import cached_property
from pathlib import Path

from eigenlens._core.errors import InputError
from eigenlens._core.text import count, some
from eigenlens.datasets.dataset import (
    SPLIT_WORD,
    SPLITS,
    Entry,
    Findings,
    plain_name,
    same_text,
    split_named,
    split_within,
)
from eigenlens.datasets.extras import find_masks, is_mask_folder, nested_copies
from eigenlens.datasets.walk import Folder

# Names that say what a folder holds, not what its images show.
_CONTAINER = re.compile(
    r"(jpeg|jpg|png|raw|all|test|val)?(images?|imgs?|photos|pictures|pics|frames|files|data)|all|"
    r"test|jpe?g|png|tiff?"
)
_UNSORTED = re.compile(r"un(label+ed|sorted|classified)(images|data)?|to(sort|label|predict)")


class _Level:
    """A folder with its loose images and those of its subfolders that hold any."""

    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        self.name = same_text(folder.name)
        self.images, self._folders = folder.contents()
        self.masks: list[str] = []  # subfolders that `children` has passed over

    @cached_property
    def children(self) -> list["_Level"]:
        levels = [_Level(folder) for folder in self._folders]
        levels = [level for level in levels if level.images or any(level.folder.walk())]
        folders = [level.folder for level in levels]
        self.masks = [folder.path for folder in folders if is_mask_folder(folder, folders)]
        return [level for level in levels if level.folder.path not in self.masks]

    @cached_property
    def n_nested(self) -> int:
        return sum(1 for child in self.children for _ in child.folder.walk())

    def has_classes(self) -> bool:
        """Whether its images are in subfolders, but for a stray preview or two."""
        if not self.images or len(self.children) < 2:
            return bool(self.children) and not self.images
        return len(self.images) < self.n_nested / len(self.children)


def read_folders(root: Folder, *, needs_labels: bool, classes: Collection[str]) -> Findings:
    """The images under ``root``, each with its subfolder as its group, and what was left out."""
    found = Findings()
    known = {same_text(str(name)) for name in classes}
    top = _unwrap(_Level(root), known, found.left_out)
    splits = _find_splits(top, needs_labels)
    if splits:
        used = [level for _, level in splits]
        found.left_out += top.images + top.masks
        found.left_out += [child.folder.path for child in top.children if child not in used]
    for split, level in splits or [("", top)]:
        level = _unwrap(level, known, found.left_out)
        if not needs_labels:
            _add(found, _entries(level.folder, "", split))
            continue
        is_test = split in ("val", "test")
        if class_levels := _classes(level, known, is_test=is_test):
            _add_classes(found, level, class_levels, split)
            known |= {child.name for child in class_levels}
        elif is_test and found.entries:  # a competition's unlabelled test images
            found.left_out.append(level.folder.path)
        elif level.images or level.children:
            raise InputError(
                f"The images in {level.folder.path} are not in class folders: put each class in "
                "a folder, take labels from the names with a label pattern, or list them in a CSV. "
                "To learn from good images alone, use --anomaly."
            )
    return found


def read_class(folder: Folder, label: str) -> Findings:
    """Every image under ``folder`` as one class, each with its subfolder as its group."""
    found = Findings()
    _add(found, _entries(folder, label))
    return found


def class_name(path: str) -> str:
    """A folder's name; or its parent's, if its own is merely such as "images"."""
    folder = Path(os.path.abspath(path))  # noqa: PTH100
    return same_text(folder.parent.name if _is_container(folder.name) else folder.name)


def inner_names(folder: Folder) -> set[str]:
    """The subfolders that might be classes."""
    return {child.name for child in _Level(folder).children if not _is_container(child.name)}


def _entries(
    folder: Folder, label: str, split: str = "", avoid: frozenset[Path] = frozenset()
) -> list[Entry]:
    start = len(folder.path.rstrip(os.sep)) + 1
    return [
        Entry(path, label, split, path[start : max(start, path.find(os.sep, start))])
        for path in folder.walk(avoid)
    ]


def _add(found: Findings, entries: list[Entry]) -> None:
    if masks := find_masks([entry.path for entry in entries]):
        found.notes.append(
            f"Left out {count(len(masks), 'mask')} beside the photographs, such as {min(masks)}."
        )
    found.entries += [entry for entry in entries if entry.path not in masks]


def _add_classes(found: Findings, level: _Level, classes: list[_Level], split: str) -> None:
    found.left_out += level.images + level.masks
    found.left_out += [child.folder.path for child in level.children if child not in classes]
    siblings = frozenset(child.folder.real for child in level.children)
    entries = [e for child in classes for e in _entries(child.folder, child.name, split, siblings)]
    if copies := nested_copies(level.folder.path, [entry.path for entry in entries]):
        found.notes.append(f"Left out, as copies of class folders: {some(copies)}")
        starts = tuple(folder + os.sep for folder in copies)
        entries = [entry for entry in entries if not entry.path.startswith(starts)]
    _add(found, entries)


def _classes(level: _Level, known: set[str], *, is_test: bool) -> list[_Level]:
    """The subfolders that are classes: not piles of unsorted images, nor whole sets."""
    children = level.children
    if not (level.has_classes() or len(level.images) < level.n_nested):
        return []
    spellings = {name.casefold() for name in known}
    is_lone_stranger = len(children) == 1 and known and children[0].name.casefold() not in spellings
    if is_lone_stranger and (_is_container(children[0].name) or (is_test and len(known) > 1)):
        return []
    names = {child.name for child in children}
    n_flat = sum(not child.children for child in children)

    def is_class(child: _Level) -> bool:
        if child.name in known:
            return True
        if _UNSORTED.fullmatch(plain_name(child.name)) and len(children) > 2:
            return False
        if known & names and _is_container(child.name):
            return False
        inner = _unwrap(child, names, [])
        repeated = {each.name for each in inner.children} & (names - {child.name})
        return not (len(repeated) > 1 and n_flat > 1 and inner.has_classes())

    return list(filter(is_class, children))


def _is_container(name: str) -> bool:
    return bool(_CONTAINER.fullmatch(plain_name(name)))


def _unwrap(level: _Level, known: set[str], left_out: list[str]) -> _Level:
    """Step into a lone folder that holds the classes, as unpacking an archive leaves it."""
    while len(level.children) == 1:
        (child,) = level.children
        if child.name in known or not child.has_classes():
            break
        if level.images and len(level.images) >= level.n_nested:
            break
        left_out += level.images + level.masks
        level = child
    return level


def _find_splits(level: _Level, needs_labels: bool) -> list[tuple[str, _Level]]:
    """The subfolders that are splits, training first. A class may be called train or valid too."""
    # Names such as seg_train and seg_test are splits when the rest of them is the same.
    families = defaultdict(list)
    for child in level.children:
        if match := SPLIT_WORD.search(child.name):
            rest = child.name[: match.start()].lower(), child.name[match.end() :].lower()
            families[rest].append((str(match.lastgroup), child))
    candidates = [
        sorted(family, key=lambda pair: SPLITS.index(pair[0]))
        for family in families.values()
        if len({split for split, _ in family}) > 1
        and (
            not needs_labels
            or len(family) == len(level.children)
            or any(child.has_classes() for _, child in family)
        )
    ]
    if len(candidates) > 1:
        first, second = (family[0][1].name for family in candidates[:2])
        raise InputError(
            f"{level.folder.path} holds more than one set of splits ({first} and {second}): "
            "exclude one, or name the folder to use."
        )
    if not candidates and needs_labels:
        _refuse_unpaired_train(level)
    return candidates[0] if candidates else []


def _refuse_unpaired_train(level: _Level) -> None:
    """Stop where a training folder is sorted into classes, beside what look like other splits."""
    for child in level.children:
        if split_within(child.name) != "train" or len(child.children) < 2:
            continue
        others = [other for other in level.children if other is not child]
        if split_named(child.name) is None:  # as likely a class, such as "freight train"
            others = [other for other in others if split_within(other.name) in ("val", "test")]
        inner = {grandchild.name for grandchild in child.children}
        alike = [other for other in others if inner & {sub.name for sub in other.children}]
        if child.has_classes() and others and (alike or not any(o.children for o in others)):
            raise InputError(
                f"{child.folder.path} may be the training split or a class beside "
                f"{(alike or others)[0].name}: name that folder itself if it is the split, "
                "or rename it if it is a class."
            )
