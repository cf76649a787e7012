"""A labelled set of files, as found in folders or in a list."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from eigenlens._core.errors import InputError

SPLITS = ("train", "val", "test")
WHOLE_FLOAT = re.compile(r"(-?\d+)[.,]0+")
SPLIT_WORD = re.compile(
    r"(?P<train>train(ing)?)|(?P<val>val(idation|idate|id)?|dev)|(?P<test>test(ing)?|eval)",
    re.IGNORECASE,
)


def split_named(word: str) -> str | None:
    """The one of `SPLITS` that a word such as "Training" or "valid" means."""
    match = SPLIT_WORD.fullmatch(word)
    return match and match.lastgroup


def split_within(name: str) -> str | None:
    """The split that a word of a name such as "train_images" or "TestSet2" means."""
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)
    return next(filter(None, map(split_named, words)), None)


def plain_name(name: str) -> str:
    """A heading or a folder's name in lower case, without spaces and punctuation."""
    return re.sub(r"[\W_]", "", name).casefold()


def same_text(text: str) -> str:
    """The composed Unicode form: macOS spells accents in file names apart, other systems not."""
    return unicodedata.normalize("NFC", text)


class Entry(NamedTuple):
    """One image. What is not known is empty."""

    path: str
    label: str = ""
    split: str = ""
    group: str = ""


@dataclass
class Findings:
    """What has been found so far."""

    entries: list[Entry] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Dataset:
    """Labelled images. The arrays have one row for each."""

    origin: str  # the folder or list, for messages
    paths: np.ndarray
    labels: np.ndarray
    groups: np.ndarray | None
    splits: np.ndarray | None  # each one of SPLITS
    left_out: tuple[str, ...]  # images and folders that have no label or belong to no split
    notes: tuple[str, ...] = ()  # what else was decided, in sentences for the user

    @classmethod
    def of(cls, origin: str, findings: Findings) -> "Dataset":
        """Gather entries, of which there must be some."""
        entries = findings.entries
        paths, labels, splits, groups = zip(*entries, strict=True)
        return cls(
            origin=origin,
            paths=np.array(paths, dtype=object),
            labels=np.array([same_text(label) for label in labels]),
            # An image without a group is related to no other.
            groups=np.array([same_text(e.group) or e.path for e in entries], dtype=object)
            if any(groups)
            else None,
            splits=np.array(splits) if any(splits) else None,
            left_out=tuple(findings.left_out),
            notes=tuple(findings.notes),
        )

    def __len__(self) -> int:
        return len(self.paths)

    @property
    def split_names(self) -> tuple[str, ...]:
        """The splits present, in the order of `SPLITS`; empty if the set is not split."""
        return () if self.splits is None else tuple(s for s in SPLITS if s in self.splits)

    @property
    def held_out(self) -> str | None:
        """The split to evaluate on: "test", or else "val", or else None."""
        return next((split for split in ("test", "val") if split in self.split_names), None)

    def scoring_part(self) -> "Dataset":
        """The test split, or else the validation split, or else all."""
        return self if self.held_out is None else self.select(self.held_out)

    def select(self, split: str | None = None) -> "Dataset":
        """One split. None means the images to train on: all, unless the set is split."""
        names = self.split_names
        if split is None and len(names) <= 1:
            return self
        wanted = "train" if split is None else split_named(str(split))
        if wanted is None:
            raise InputError(f"split must be one of 'train', 'val', 'test', not {split!r}.")
        if wanted not in names:
            found = f"only {' and '.join(names)}" if names else "it is not split"
            raise InputError(f"{self.origin} has no {wanted} split: {found}.")
        rows = self.splits == wanted
        return replace(
            self,
            paths=self.paths[rows],
            labels=self.labels[rows],
            groups=None if self.groups is None else self.groups[rows],
            splits=np.full(np.count_nonzero(rows), wanted),
        )


def joined(sets: Sequence[Dataset]) -> Dataset:
    """Several sets as one, whatever their splits. An image without a group is related to none."""
    groups = [found.paths if found.groups is None else found.groups for found in sets]
    return Dataset(
        origin=", ".join(found.origin for found in sets),
        paths=np.concatenate([found.paths for found in sets]),
        labels=np.concatenate([found.labels for found in sets]),
        groups=np.concatenate(groups) if any(found.groups is not None for found in sets) else None,
        splits=None,
        left_out=tuple(path for found in sets for path in found.left_out),
        notes=tuple(note for found in sets for note in found.notes),
    )
