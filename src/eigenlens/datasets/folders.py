"""Read splits and classes from the names of folders."""

import os
import re
from collections import defaultdict
from collections.abc import Collection
from functools import cached_property
from pathlib import Path

from eigenlens._core.errors import InputError
from eigenlens.datasets.dataset import SPLIT_WORD, SPLITS, Entry, same_text, split_named
from eigenlens.datasets.walk import Folder


class _Level:
    """A folder with its loose images and those of its subfolders that hold any."""

    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        self.name = same_text(folder.name)
        self.images, self._folders = folder.contents()

    @cached_property
    def children(self) -> list["_Level"]:
        levels = [_Level(folder) for folder in self._folders]
        return [level for level in levels if level.images or any(level.folder.walk())]

    @cached_property
    def n_nested(self) -> int:
        return sum(1 for child in self.children for _ in child.folder.walk())

    def has_classes(self) -> bool:
        """Whether its images are in subfolders, but for a stray preview or two."""
        if not self.images or len(self.children) < 2:
            return bool(self.children) and not self.images
        return len(self.images) < self.n_nested / len(self.children)


def read_folders(
    root: Folder, *, needs_labels: bool, classes: Collection[str]
) -> tuple[list[Entry], list[str]]:
    """The images under ``root``, each with its subfolder as its group, and what was left out."""
    entries: list[Entry] = []
    left_out: list[str] = []
    known = {same_text(str(name)) for name in classes}
    top = _unwrap(_Level(root), known, left_out)
    splits = _find_splits(top, needs_labels)
    if splits:
        used = [level for _, level in splits]
        left_out += top.images + [child.folder.path for child in top.children if child not in used]
    for split, level in splits or [("", top)]:
        level = _unwrap(level, known, left_out)
        if not needs_labels:
            entries += class_entries(level.folder, "", split)
        elif level.has_classes() or len(level.images) < level.n_nested:
            left_out += level.images
            siblings = frozenset(child.folder.real for child in level.children)
            for child in level.children:
                entries += class_entries(child.folder, child.name, split, siblings)
                known.add(child.name)
        elif split in ("val", "test") and entries:  # a competition's unlabelled test images
            left_out.append(level.folder.path)
        elif level.images:
            raise InputError(
                f"The images in {level.folder.path} are not in class folders: put each class in "
                "a folder, take labels from the names with a label pattern, or list them in a CSV."
            )
    return entries, left_out


def class_entries(
    folder: Folder, label: str, split: str = "", avoid: frozenset[Path] = frozenset()
) -> list[Entry]:
    """Every image under ``folder`` as one class, each with its subfolder as its group."""
    start = len(folder.path.rstrip(os.sep)) + 1
    return [
        Entry(path, label, split, path[start : max(start, path.find(os.sep, start))])
        for path in folder.walk(avoid)
    ]


def _unwrap(level: _Level, known: set[str], left_out: list[str]) -> _Level:
    """Step into a lone folder that holds the classes, as unpacking an archive leaves it."""
    while len(level.children) == 1:
        (child,) = level.children
        if child.name in known or not child.has_classes():
            break
        if level.images and len(level.images) >= level.n_nested:
            break
        left_out += level.images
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
        if _split_within(child.name) != "train" or len(child.children) < 2:
            continue
        others = [other for other in level.children if other is not child]
        if split_named(child.name) is None:  # as likely a class, such as "freight train"
            others = [other for other in others if _split_within(other.name) in ("val", "test")]
        inner = {grandchild.name for grandchild in child.children}
        alike = [other for other in others if inner & {sub.name for sub in other.children}]
        if child.has_classes() and others and (alike or not any(o.children for o in others)):
            raise InputError(
                f"{child.folder.path} may be the training split or a class beside "
                f"{(alike or others)[0].name}: name that folder itself if it is the split, "
                "or rename it if it is a class."
            )


def _split_within(name: str) -> str | None:
    """The split that a word of a name such as "train_images" or "TestSet2" means."""
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)
    return next(filter(None, map(split_named, words)), None)
