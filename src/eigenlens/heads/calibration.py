"""From scores to probabilities, by one temperature, which keeps the order of the classes."""

import numpy as np


def log_probabilities(scores: np.ndarray, temperature: float) -> np.ndarray:
    """The log of the softmax of ``scores / temperature``."""
    shifted = (scores - scores.max(axis=1, keepdims=True)).astype(np.float64) / temperature
    return shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))


def fit_temperature(scores: np.ndarray, labels: np.ndarray) -> float:
    """The temperature at which the mean confidence on held-out ``scores`` equals their accuracy.

    The accuracy is smoothed by one imagined guess, so a few easy samples never yield certainty.
    """
    n_right = np.count_nonzero(scores.argmax(axis=1) == labels)
    wanted = (n_right + 1 / scores.shape[1]) / (len(labels) + 1)
    unit = float(np.ptp(scores, axis=1).mean()) or 1
    low, high = 1e-4 * unit, 1e2 * unit
    for _ in range(16):
        middle = float(np.sqrt(low * high))
        confidence = np.exp(log_probabilities(scores, middle).max(axis=1)).mean()
        low, high = (low, middle) if confidence < wanted else (middle, high)
    return middle
