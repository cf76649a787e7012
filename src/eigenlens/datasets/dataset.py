"""A labelled set of files, as found in folders or in a list."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from eigenlens._core.errors import InputError

SPLITS = ("train", "val", "test")
SPLIT_WORD = re.compile(
    r"(?P<train>train(ing)?)|(?P<val>val(idation|idate|id)?|dev)|(?P<test>test(ing)?|eval)",
    re.IGNORECASE,
)


def split_named(word: str) -> str | None:
    """The one of `SPLITS` that a word such as "Training" or "valid" means."""
    match = SPLIT_WORD.fullmatch(word)
    return match and match.lastgroup


def same_text(text: str) -> str:
    """The composed Unicode form: macOS spells accents in file names apart, other systems not."""
    return unicodedata.normalize("NFC", text)


class Entry(NamedTuple):
    """One image. What is not known is empty."""

    path: str
    label: str = ""
    split: str = ""
    group: str = ""


@dataclass(frozen=True)
class Dataset:
    """Labelled images. The arrays have one row for each."""

    origin: str  # the folder or list, for messages
    paths: np.ndarray
    labels: np.ndarray
    groups: np.ndarray | None
    splits: np.ndarray | None  # each one of SPLITS
    left_out: tuple[str, ...]  # images and folders that have no label or belong to no split

    @classmethod
    def of(cls, origin: str, entries: Sequence[Entry], left_out: Sequence[str]) -> "Dataset":
        """Gather entries, of which there must be some."""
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
            left_out=tuple(left_out),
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
