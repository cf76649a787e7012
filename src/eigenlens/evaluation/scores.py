"""Score a model's predictions against known labels."""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from eigenlens._core.errors import InputError, UnreadableImageError
from eigenlens._core.text import class_names
from eigenlens.datasets.dataset import same_text

_CALIBRATION_BINS = 10


class Skipped(NamedTuple):
    """An image that could not be used."""

    path: str
    reason: str

    @classmethod
    def of(cls, path: str, error: InputError) -> "Skipped":
        return cls(path, error.reason if isinstance(error, UnreadableImageError) else str(error))

    @classmethod
    def among(cls, paths: Any, kept: np.ndarray, errors: Iterable[InputError]) -> list["Skipped"]:
        """Those of ``paths`` that are not at the positions ``kept``, named as they were given."""
        others = np.delete(np.asarray(paths, dtype=object), kept)
        return [cls.of(path, error) for path, error in zip(others, errors, strict=True)]


class ClassScore(NamedTuple):
    """Precision is None for a class never predicted, and recall for one with no images."""

    label: str
    n_images: int
    precision: float | None
    recall: float | None


class Confusion(NamedTuple):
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


@dataclass(frozen=True, eq=False)
class Evaluation:
    """Arrays have one row for each image that was scored."""

    names: list[str]  # the model's classes, then those it does not know
    n_known: int
    paths: np.ndarray
    truth: np.ndarray  # positions in names
    predicted: np.ndarray
    confidence: np.ndarray
    n_unfamiliar: int = 0
    in_training: np.ndarray = field(default_factory=lambda: np.zeros(0, int))  # rows
    skipped: Sequence[Skipped] = ()

    def __len__(self) -> int:
        return len(self.truth)

    @cached_property
    def is_right(self) -> np.ndarray:
        return self.truth == self.predicted

    @property
    def accuracy(self) -> float:
        return float(self.is_right.mean())

    @property
    def accuracy_on_new(self) -> float | None:
        """The accuracy on the images that training did not have."""
        is_right = np.delete(self.is_right, self.in_training)
        return float(is_right.mean()) if len(is_right) else None

    @property
    def balanced_accuracy(self) -> float:
        return float(np.mean([row.recall for row in self.classes if row.recall is not None]))

    @property
    def chance(self) -> float:
        """The accuracy of always naming the commonest class."""
        return float(np.bincount(self.truth).max() / len(self))

    @property
    def calibration_error(self) -> float:
        return calibration(self.is_right, self.confidence).error

    @property
    def unknown_classes(self) -> list[str]:
        return self.names[self.n_known :]

    @cached_property
    def classes(self) -> list[ClassScore]:
        """The classes that are present or predicted."""
        tallies = (self.truth, self.predicted, self.truth[self.is_right])
        counts = (np.bincount(rows, minlength=len(self.names)).tolist() for rows in tallies)
        return [
            ClassScore(name, n, right / named if named else None, right / n if n else None)
            for name, n, named, right in zip(self.names, *counts, strict=True)
            if n or named
        ]

    @cached_property
    def confusions(self) -> list[Confusion]:
        """Commonest first."""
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

    def as_json(self) -> dict[str, Any]:
        return {
            "accuracy": self.accuracy,
            "balanced_accuracy": self.balanced_accuracy,
            "chance": self.chance,
            "calibration_error": self.calibration_error,
            "n_images": len(self),
            "n_unfamiliar": self.n_unfamiliar,
            "n_unreadable": len(self.skipped),
            "unreadable": [image._asdict() for image in self.skipped],
            "unknown_classes": self.unknown_classes,
            "per_class": [row._asdict() for row in self.classes],
            "confusions": [row._asdict() for row in self.confusions],
        }


def evaluate_model(model: Any, paths: np.ndarray, labels: np.ndarray) -> Evaluation:
    """Score the images that the model can use. A class that it does not know counts as wrong."""
    errors: dict[int, InputError] = {}
    columns, n_rows = [], 0
    for part in model.assess(paths):
        errors |= {n_rows + row: error for row, error in part.errors.items()}
        n_rows += len(part.names)
        columns.append(
            (part.proba.argmax(axis=1), part.proba.max(axis=1), part.unfamiliar, part.in_training)
        )
    if len(errors) == n_rows:
        raise InputError(f"No image could be scored. {errors[0]}")
    kept = np.delete(np.arange(n_rows), list(errors))
    predicted, confidence, unfamiliar, in_training = (
        np.concatenate(column)[kept] for column in zip(*columns, strict=True)
    )
    names, truth = _match_labels(model, labels[kept])
    return Evaluation(
        names=names,
        n_known=len(model.classes_),
        paths=paths[kept],
        truth=truth,
        predicted=predicted,
        confidence=confidence,
        n_unfamiliar=int(unfamiliar.sum()),
        in_training=np.flatnonzero(in_training),
        skipped=Skipped.among(paths, kept, errors.values()),
    )


def _match_labels(model: Any, labels: np.ndarray) -> tuple[list[str], np.ndarray]:
    """The model's classes followed by the unknown labels, and each label's position among them."""
    names = class_names(model)
    by_text = {same_text(name): position for position, name in enumerate(names)}
    # To a model of numbers the folders 7, 07 and 7.0 are one class; to a model of text, three.
    by_value = {label: position for position, label in enumerate(model.classes_.tolist())}
    distinct, inverse = np.unique(labels, return_inverse=True)
    positions = []
    for label in distinct.tolist():
        position = by_text.get(label)
        if position is None:
            with suppress(ValueError):
                position = by_value.get(float(label))
        if position is None:
            position = len(names)
            names.append(label)
        positions.append(position)
    return names, np.array(positions)[inverse]
