"""The training images, read once and put in an order that depends on their content alone."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from eigenlens._core.errors import InputError, UnreadableImageError
from eigenlens._core.inputs import check_groups, check_labels
from eigenlens.images.pixels import PixelRule
from eigenlens.images.source import ImageSource
from eigenlens.images.survey import survey


@dataclass(frozen=True)
class TrainingSet:
    """Arrays have one entry for each readable image, in the order of ``source``."""

    source: ImageSource
    positions: np.ndarray  # in the user's input
    classes: np.ndarray
    labels: np.ndarray  # positions among the classes
    groups: np.ndarray
    digests: np.ndarray
    rule: PixelRule
    is_grey: bool
    typical_shape: tuple[int, int]
    are_uniform_arrays: bool
    unreadable: list[UnreadableImageError]

    @property
    def is_first_copy(self) -> np.ndarray:
        """False for each further copy of one picture under one label."""
        is_repeat = (self.digests[1:] == self.digests[:-1]) & (self.labels[1:] == self.labels[:-1])
        return np.concatenate([[True], ~is_repeat])


def read_training_set(
    source: ImageSource, y: Any, groups: Any, n_jobs: int | None, skip_unreadable: bool
) -> TrainingSet:
    """Check the labels, which is quick, and then read every image."""
    classes, labels = check_labels(y, len(source))
    groups = check_groups(groups, len(source))
    _check_two_classes(classes)
    found = survey(source, n_jobs=n_jobs, skip_unreadable=skip_unreadable)
    present, labels = np.unique(labels[found.kept], return_inverse=True)
    _check_two_classes(classes[present])
    order = np.lexsort((groups[found.kept], labels, found.digests))
    height, width = np.sort(found.shapes, axis=0)[len(order) // 2].tolist()
    return TrainingSet(
        source=found.source.take(order),
        positions=found.kept[order],
        classes=classes[present],
        labels=labels[order],
        groups=groups[found.kept[order]],
        digests=found.digests[order],
        rule=found.rule,
        is_grey=found.is_grey,
        typical_shape=(height, width),
        are_uniform_arrays=source.all_arrays and bool((found.shapes == (height, width)).all()),
        unreadable=found.unreadable,
    )


def _check_two_classes(classes: np.ndarray) -> None:
    if len(classes) < 2:
        raise InputError(
            f"Training needs images of two classes or more, but all are of 1 class: {classes[0]}."
        )
