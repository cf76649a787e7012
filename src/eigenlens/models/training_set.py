"""The training images, read once and put in an order that depends on their content alone."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from eigenlens._core.errors import InputError
from eigenlens._core.inputs import check_groups, check_labels, check_weights
from eigenlens._core.parallel import map_chunks
from eigenlens.images.preprocess import Preprocessor
from eigenlens.images.related import fingerprints, join_copies
from eigenlens.images.scan import Scan, scan
from eigenlens.images.source import ImageSource


@dataclass(frozen=True)
class TrainingSet:
    """Arrays have one entry for each readable image, in the order of ``scan``."""

    scan: Scan
    classes: np.ndarray
    labels: np.ndarray  # positions among the classes
    groups: np.ndarray  # the given ones, joined by related images
    weights: np.ndarray

    @property
    def is_first_copy(self) -> np.ndarray:
        """False for each further copy of one picture under one label."""
        digests, labels = self.scan.digests, self.labels
        return np.concatenate([[True], (digests[1:] != digests[:-1]) | (labels[1:] != labels[:-1])])


def read_training_set(
    source: ImageSource,
    y: Any,
    groups: Any,
    sample_weight: Any,
    class_weight: Any,
    *,
    n_jobs: int | None,
    skip_unreadable: bool,
) -> TrainingSet:
    """Check the labels, which is quick; then scan the images, and find those that are related."""
    classes, labels = check_labels(y, len(source))
    groups = check_groups(groups, len(source))
    weights = check_weights(sample_weight, class_weight, classes, labels)
    _check_two_classes(classes)
    found = scan(source, n_jobs=n_jobs, skip_unreadable=skip_unreadable)
    order = np.lexsort((groups[found.kept], labels[found.kept], found.digests))
    found = found.take(order[weights[found.kept[order]] > 0])
    present, labels = np.unique(labels[found.kept], return_inverse=True)
    _check_two_classes(classes[present])
    chunks = found.source.chunks(64)
    prints = map_chunks(
        partial(_fingerprints, found.preprocessor), chunks, n_jobs=n_jobs, remote=True
    )
    groups = join_copies(groups[found.kept], labels, found.digests, np.vstack(list(prints)))
    return TrainingSet(found, classes[present], labels, groups, weights[found.kept])


def _fingerprints(preprocessor: Preprocessor, source: ImageSource) -> np.ndarray:
    return fingerprints(preprocessor.read_all(source))


def _check_two_classes(classes: np.ndarray) -> None:
    if len(classes) < 2:
        raise InputError(
            f"Training needs images of two classes or more, but all are of 1 class: {classes[0]}."
        )
