"""The receiver operating characteristic, without the long import of scikit-learn's metrics."""

import numpy as np


def roc_curve(is_positive: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The shares of negatives and of positives at or above each threshold, from (0, 0) to (1, 1).

    There must be samples of both kinds. Equal scores make one slanted step.
    """
    ranks = np.unique(-scores, return_inverse=True)[1]
    false_alarms, hits = (
        np.concatenate([[0], np.bincount(ranks, kind).cumsum()])
        for kind in (~is_positive, is_positive)
    )
    return false_alarms / false_alarms[-1], hits / hits[-1]


def auroc(is_positive: np.ndarray, scores: np.ndarray) -> float | None:
    """The chance that a positive scores above a negative; None unless there are both."""
    positives, negatives = scores[is_positive], np.sort(scores[~is_positive])
    if not len(positives) or not len(negatives):
        return None
    below, not_above = (negatives.searchsorted(positives, side) for side in ("left", "right"))
    return float((below + not_above).mean() / (2 * len(negatives)))
