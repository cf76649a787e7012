"""A second estimate, with neighbouring files held out together. The model owes nothing to it."""

import numpy as np

from eigenlens._core.inputs import can_be_validated
from eigenlens._core.intervals import accuracy_interval
from eigenlens.models.training_set import TrainingSet

_N_BATCHES = 3
_MORE_ERRORS, _LEAST_FALL = 1.5, 0.04  # training on two thirds costs something by itself


def batches_in_file_order(data: TrainingSet) -> np.ndarray:
    """Which third of its class, in the order of the input, each image's group begins in."""
    order = np.lexsort((data.scan.kept, data.labels))
    labels = data.labels[order]
    places = np.arange(len(order)) - np.searchsorted(labels, labels)
    thirds = places * _N_BATCHES // np.bincount(labels)[labels]
    _, firsts = np.unique(data.groups[order], return_index=True)
    return np.unique(thirds[firsts], return_inverse=True)[1][data.groups]


def accuracy_if_much_lower(
    by_batch: np.ndarray, by_group: np.ndarray, data: TrainingSet
) -> float | None:
    """The accuracy of the held-out answers ``by_batch``, if it is far below that ``by_group``."""
    has_other_batches = can_be_validated(data.labels, batches_in_file_order(data))
    rows = np.flatnonzero(has_other_batches & data.is_first_copy & (by_group >= 0))
    if not len(rows):
        return None
    is_right, accuracy = (
        by_group[rows] == data.labels[rows],
        np.mean(by_batch[rows] == data.labels[rows]),
    )
    expected = 1 - _MORE_ERRORS * (1 - is_right.mean()) - _LEAST_FALL
    least = min(expected, accuracy_interval(is_right, data.groups[rows])[0])
    return float(accuracy) if accuracy < least else None
