"""The training images, read once and put in an order that depends on their content alone."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from eigenlens._core.errors import InputError
from eigenlens._core.inputs import check_groups, check_labels, check_weights
from eigenlens._core.parallel import map_chunks, serial_blas
from eigenlens.images.fingerprints import Fingerprints, take_fingerprints
from eigenlens.images.keypoints import SKETCH, sketch
from eigenlens.images.preprocess import Preprocessor
from eigenlens.images.related import find_related
from eigenlens.images.scan import Scan, scan
from eigenlens.images.source import ImageSource

_CHUNK = 32


@dataclass(frozen=True)
class TrainingSet:
    """Arrays have one entry for each readable image, in the order of ``scan``."""

    scan: Scan
    classes: np.ndarray
    labels: np.ndarray  # positions among the classes
    weights: np.ndarray
    groups: np.ndarray  # the given ones joined by copies, or else the related images
    copies: np.ndarray
    is_one_scene: np.ndarray
    has_given_groups: bool
    fingerprints: Fingerprints

    @property
    def is_first_copy(self) -> np.ndarray:
        """False for each further copy of one picture under one label."""
        digests, labels = self.scan.digests, self.labels
        return np.concatenate([[True], (digests[1:] != digests[:-1]) | (labels[1:] != labels[:-1])])


@serial_blas()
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
    has_groups, groups = groups is not None, check_groups(groups, len(source))
    weights = check_weights(sample_weight, class_weight, classes, labels)
    _check_two_classes(classes)
    found = scan(source, n_jobs=n_jobs, skip_unreadable=skip_unreadable)
    order = np.lexsort((groups[found.kept], labels[found.kept], found.digests))
    found = found.take(order[weights[found.kept[order]] > 0])
    present, labels = np.unique(labels[found.kept], return_inverse=True)
    _check_two_classes(classes[present])
    sketches = _sketch_all(found, n_jobs)
    given = groups[found.kept] if has_groups else None
    related = find_related(sketches, labels, found.digests, given, n_jobs)
    prints = take_fingerprints(sketches, related.copies, n_jobs)
    return TrainingSet(
        found, classes[present], labels, weights[found.kept], *related, has_groups, prints
    )


def _sketch_all(found: Scan, n_jobs: int | None) -> np.ndarray:
    sketches, chunks = np.empty(len(found.source), SKETCH), found.source.chunks(_CHUNK)
    results = map_chunks(partial(_sketch, found.preprocessor), chunks, n_jobs=n_jobs, remote=True)
    for number, result in enumerate(results):
        sketches[number * _CHUNK :][:_CHUNK] = result
    return sketches


def _sketch(preprocessor: Preprocessor, source: ImageSource) -> np.ndarray:
    return sketch(preprocessor.read_all(source))


def _check_two_classes(classes: np.ndarray) -> None:
    if len(classes) < 2:
        raise InputError(
            f"Training needs images of two classes or more, but all are of 1 class: {classes[0]}. "
            "To learn from good images alone, use --anomaly or AnomalyDetector."
        )
