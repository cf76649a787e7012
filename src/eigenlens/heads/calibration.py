"""From scores to probabilities that are true of each class, and from those to answers."""

from dataclasses import dataclass

import numpy as np

from eigenlens._core.state import Saveable, expect, expect_array

_UNBALANCED = np.log(1.25)
_FEWEST_FOR_RARITY = 30  # held-out samples
_DOUBT = 0.35  # imagined samples of each class that were something else
_PRIOR_PRECISIONS = (0, 30, 0.2)  # on the common slope; on rarity's slope and offset
_OWN_PRECISION = 2  # on each class's own departure from that offset


@dataclass(frozen=True, eq=False)
class Calibration(Saveable):
    """Probabilities are the softmax of ``scores / temperature + offset``.

    Each is one number, which keeps the order of the scores, or has one for each class.
    """

    temperature: np.ndarray | float
    offset: np.ndarray | float = 0.0

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        """The probabilities, of the scores' shape (n, n_classes)."""
        return np.exp(log_probabilities(scores / self.temperature + self.offset, 1.0))

    def check_state(self) -> None:
        for name, value in vars(self).items():
            expect_array(f"the {name}", np.atleast_1d(value), (None,))
        expect(np.min(self.temperature) > 1e-30, "a temperature is not positive")


def log_probabilities(scores: np.ndarray, temperature: float) -> np.ndarray:
    """The log of the softmax of ``scores / temperature``."""
    shifted = (scores - scores.max(axis=1, keepdims=True)).astype(np.float64) / temperature
    return shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))


def fit_calibration(
    scores: np.ndarray,
    labels: np.ndarray,
    class_counts: np.ndarray,
    weights: np.ndarray | None = None,
) -> Calibration:
    """Calibrate on held-out ``scores``, which count as much as their ``weights``.

    A class's temperature and offset mostly follow from its rarity, since rare classes have few
    samples to fit them on. A balanced set gets one temperature.
    """
    weights = np.ones(len(labels)) if weights is None else weights / weights.mean()
    rarity = np.log(class_counts.max() / class_counts)
    if rarity.max() < _UNBALANCED or len(labels) < _FEWEST_FOR_RARITY:
        return Calibration(fit_temperature(scores, labels, weights))
    return _fit_rarity(scores, labels, weights, rarity)


def fit_temperature(
    scores: np.ndarray, labels: np.ndarray, weights: np.ndarray | None = None
) -> float:
    """The temperature at which the mean confidence on held-out ``scores`` equals their accuracy.

    The accuracy is smoothed by one imagined guess, so a few easy samples never yield certainty.
    """
    n_right = np.average(scores.argmax(axis=1) == labels, weights=weights) * len(labels)
    wanted = (n_right + 1 / scores.shape[1]) / (len(labels) + 1)
    unit = float(np.ptp(scores, axis=1).mean()) or 1
    low, high = 1e-4 * unit, 1e2 * unit
    for _ in range(16):
        middle = float(np.sqrt(low * high))
        confidences = np.exp(log_probabilities(scores, middle).max(axis=1))
        is_timid = np.average(confidences, weights=weights) < wanted
        low, high = (low, middle) if is_timid else (middle, high)
    return middle


def _fit_rarity(
    scores: np.ndarray, labels: np.ndarray, weights: np.ndarray, rarity: np.ndarray
) -> Calibration:
    """Logistic regression, on targets smoothed so that a few samples never yield certainty."""
    from scipy.optimize import minimize  # slow to import, and balanced sets do without

    n_classes, unit = len(rarity), float(np.ptp(scores, axis=1).mean()) or 1
    doubt = _DOUBT / (np.bincount(labels)[labels, None] + 1)
    targets = np.where(labels[:, None] == np.arange(n_classes), 1 - doubt, doubt / (n_classes - 1))

    precisions = np.array([*_PRIOR_PRECISIONS, *[_OWN_PRECISION] * n_classes])

    def calibration(numbers: np.ndarray) -> Calibration:
        slopes = np.exp(numbers[0] + numbers[1] * rarity)
        return Calibration(unit / slopes, (numbers[2] + numbers[3:]) * rarity)

    def loss(numbers: np.ndarray) -> tuple[float, np.ndarray]:
        trial = calibration(numbers)
        scaled = scores / trial.temperature
        logs = log_probabilities(scaled + trial.offset, 1.0)
        errors, pull = np.exp(logs) - targets, precisions * numbers
        slopes, offsets = weights @ (errors * scaled), weights @ errors * rarity
        gradient = np.array([slopes.sum(), slopes @ rarity, offsets.sum(), *offsets])
        return pull @ numbers / 2 - weights @ (targets * logs).sum(axis=1), gradient + pull

    start, bounds = [1.5] + [0] * (n_classes + 2), [(-3, 9), (-1, 1)] + [(-9, 9)] * (n_classes + 1)
    return calibration(minimize(loss, start, jac=True, bounds=bounds).x)
