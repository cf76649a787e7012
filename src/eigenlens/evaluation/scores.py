"""Score predictions against known labels."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from eigenlens._core.intervals import accuracy_interval
from eigenlens._core.results import Table
from eigenlens._core.text import count, percent
from eigenlens.evaluation.roc import auroc

_CALIBRATION_BINS = 10
_ROWS_SHOWN = 10


class ClassScore(NamedTuple):
    """How well one class is recognised. A figure that is undefined is None."""

    label: str
    n_images: int
    precision: float | None
    recall: float | None
    auroc: float | None


class GroupScore(NamedTuple):
    """How one group fared. ``label`` is None if its images have several."""

    group: str
    n_images: int
    accuracy: float
    label: str | None
    predicted: str  # by the vote of its images


class Confusion(NamedTuple):
    """How often one class was taken for another."""

    label: str
    predicted: str
    n_images: int


class Calibration(NamedTuple):
    """One entry for each band of confidence that holds an image."""

    confidence: np.ndarray
    accuracy: np.ndarray
    n_images: np.ndarray

    @property
    def error(self) -> float:
        """The expected calibration error."""
        return float(np.average(np.abs(self.confidence - self.accuracy), weights=self.n_images))


def calibration(is_right: np.ndarray, confidence: np.ndarray) -> Calibration:
    """Mean confidence and accuracy in bands of equal width."""
    bands = np.minimum((confidence * _CALIBRATION_BINS).astype(int), _CALIBRATION_BINS - 1)
    _, bands, sizes = np.unique(bands, return_inverse=True, return_counts=True)
    return Calibration(
        np.bincount(bands, confidence) / sizes, np.bincount(bands, is_right) / sizes, sizes
    )


@dataclass(frozen=True, eq=False, repr=False)
class Scores:
    """Predictions beside the true labels. Arrays have one row for each image that was scored.

    Attributes
    ----------
    names : list of str
        The model's classes, then those that it does not know.
    positions : ndarray of shape (n,)
        The images' places in the input.
    truth, predicted : ndarray of shape (n,)
        Positions in ``names``.
    proba : ndarray of shape (n, n_classes)
    groups : ndarray of shape (n,), or None
    related : ndarray of shape (n,), or None
        Groups that widen the interval, but are not scored.
    """

    names: list[str]
    positions: np.ndarray
    truth: np.ndarray
    predicted: np.ndarray
    proba: np.ndarray
    groups: np.ndarray | None
    related: np.ndarray | None = field(default=None, kw_only=True)

    def __len__(self) -> int:
        return len(self.truth)

    @cached_property
    def is_right(self) -> np.ndarray:
        return self.truth == self.predicted

    @cached_property
    def confidence(self) -> np.ndarray:
        """The probability of each predicted class."""
        return self.proba[np.arange(len(self)), self.predicted]

    @property
    def accuracy(self) -> float:
        """The share of the images that are right."""
        return float(self.is_right.mean())

    @cached_property
    def interval(self) -> tuple[float, float]:
        """The 95% interval of ``accuracy``, wider where the images of a group err together."""
        return accuracy_interval(
            self.is_right, self.groups if self.related is None else self.related
        )

    @property
    def chance(self) -> float:
        """The accuracy of always naming the commonest class."""
        return float(np.bincount(self.truth).max() / len(self))

    @property
    def balanced_accuracy(self) -> float:
        """The mean of the classes' recalls."""
        return float(np.mean([row.recall for row in self.classes if row.recall is not None]))

    @property
    def balanced_chance(self) -> float:
        """The balanced accuracy of always naming one class."""
        return 1 / len(np.unique(self.truth))

    @property
    def auroc(self) -> float | None:
        """The area under the ROC curve, as the mean of each class's against the rest."""
        areas = [row.auroc for row in self.classes if row.auroc is not None]
        return float(np.mean(areas)) if areas else None

    @property
    def calibration_error(self) -> float:
        """The expected calibration error, over ten bands of confidence."""
        return calibration(self.is_right, self.confidence).error

    @property
    def unknown_classes(self) -> list[str]:
        """The labels that the model lacks, whose images count as wrong."""
        return self.names[self.proba.shape[1] :]

    @cached_property
    def classes(self) -> list[ClassScore]:
        """The scores of each class that is present or predicted."""
        tallies = (self.truth, self.predicted, self.truth[self.is_right])
        counts = (np.bincount(rows, minlength=len(self.names)).tolist() for rows in tallies)
        areas = [auroc(self.truth == label, own) for label, own in enumerate(self.proba.T)]
        areas += [None] * len(self.unknown_classes)
        return [
            ClassScore(name, n, right / named if named else None, right / n if n else None, area)
            for name, area, n, named, right in zip(self.names, areas, *counts, strict=True)
            if n or named
        ]

    @cached_property
    def confusions(self) -> list[Confusion]:
        """Which class was taken for which, commonest first."""
        wrong = ~self.is_right
        pairs = sorted(zip(self.truth[wrong].tolist(), self.predicted[wrong].tolist(), strict=True))
        return [
            Confusion(self.names[truth], self.names[predicted], n)
            for (truth, predicted), n in Counter(pairs).most_common()
        ]

    @property
    def mistakes(self) -> np.ndarray:
        """The rows that are wrong, most confident first."""
        rows = np.flatnonzero(~self.is_right)
        return rows[np.argsort(-self.confidence[rows], kind="stable")]

    @cached_property
    def per_group(self) -> list[GroupScore]:
        """The scores of each group, weakest first; empty without groups."""
        if self.groups is None:
            return []
        names, groups, sizes = np.unique(self.groups, return_inverse=True, return_counts=True)
        members = np.split(np.argsort(groups, kind="stable"), sizes.cumsum()[:-1])
        found = map(self._group_score, names.tolist(), members)
        return sorted(found, key=lambda row: (row.accuracy, -row.n_images))

    @property
    def group_accuracy(self) -> float | None:
        """Of the groups that have one label, the share whose images vote for that label."""
        are_right = self._are_groups_right()
        return float(np.mean(are_right)) if are_right else None

    def headline(self) -> str:
        """The main figures in one line."""
        return accuracy_words(self, count(len(self), "image"))

    def tables(self) -> list[Table]:
        """The totals, each class's scores, the commonest confusions and the weakest groups."""
        totals = [
            ("Images", f"{len(self):,}"),
            ("Accuracy", percent(self.accuracy)),
            ("  95% interval", interval_words(self.interval)),
            ("  chance", percent(self.chance)),
            ("Balanced accuracy", percent(self.balanced_accuracy)),
            ("  chance", percent(self.balanced_chance)),
        ]
        if self.auroc is not None:
            totals.append(("AUROC", percent(self.auroc)))
        if are_right := self._are_groups_right():
            totals.append(("Groups right by vote", f"{sum(are_right):,} of {len(are_right):,}"))
        classes = [
            (row.label, f"{row.n_images:,}", percent(row.precision), percent(row.recall))
            for row in self.classes
        ]
        tables = [
            Table(totals, "<>"),
            Table(classes, "<>>>", ("Class", "Images", "Precision", "Recall")),
        ]
        if confusions := self.confusions[:_ROWS_SHOWN]:
            header = "Class", "Taken for", "Images"
            tables.append(Table(confusions, "<<>", header, "Commonest confusions"))
        if self.per_group:
            tables.append(self.group_table(_ROWS_SHOWN))
        return tables

    def group_table(self, n_rows: int) -> Table:
        """:meta private:"""
        rows = [
            (row.group, row.n_images, percent(row.accuracy), row.label or "(mixed)", row.predicted)
            for row in self.per_group[:n_rows]
        ]
        title = f"The weakest {len(rows)} of {count(len(self.per_group), 'group')}"
        return Table(rows, "<>><<", ("Group", "Images", "Accuracy", "Class", "Vote"), title)

    def facts(self) -> dict[str, Any]:
        """:meta private:"""
        facts = {
            "accuracy": self.accuracy,
            "accuracy_interval": list(self.interval),
            "chance": self.chance,
            "balanced_accuracy": self.balanced_accuracy,
            "balanced_chance": self.balanced_chance,
            "auroc": self.auroc,
            "calibration_error": self.calibration_error,
            "n_images": len(self),
            "unknown_classes": self.unknown_classes,
            "per_class": [row._asdict() for row in self.classes],
            "confusions": [row._asdict() for row in self.confusions],
        }
        if self.per_group:
            facts["group_accuracy"] = self.group_accuracy
            facts["per_group"] = [row._asdict() for row in self.per_group]
        return facts

    def _group_score(self, group: Any, rows: np.ndarray) -> GroupScore:
        votes = np.bincount(self.predicted[rows], minlength=self.proba.shape[1])
        winner = np.argmax(votes + self.proba[rows].mean(axis=0) / 2)  # probabilities break ties
        first, *others = np.unique(self.truth[rows])
        label = None if others else self.names[first]
        accuracy = float(self.is_right[rows].mean())
        return GroupScore(str(group), len(rows), accuracy, label, self.names[winner])

    def _are_groups_right(self) -> list[bool]:
        return [row.label == row.predicted for row in self.per_group if row.label is not None]


def accuracy_words(found: Any, images: str) -> str:
    """Test scores or a model's estimate in one line, each accuracy beside its own chance level."""
    within = f" ({interval_words(found.interval)})" if found.interval else ""
    return (
        f"accuracy {percent(found.accuracy)}{within}, chance {percent(found.chance)}; "
        f"balanced {percent(found.balanced_accuracy)}, chance {percent(found.balanced_chance)}; "
        f"on {images}"
    )


def interval_words(interval: tuple[float, float]) -> str:
    """Such as "91.2 to 95.0%"."""
    return f"{percent(interval[0]).removesuffix('%')} to {percent(interval[1])}"
