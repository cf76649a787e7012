"""A threshold that catches a wanted share of some classes, and its price in false alarms."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from eigenlens._core.errors import InputError
from eigenlens._core.state import Saveable, expect, expect_array


@dataclass(frozen=True, eq=False)
class OperatingPoint(Saveable):
    """When a model names one of the classes that it is to catch.

    Attributes
    ----------
    is_caught : ndarray of bool, shape (n_classes,)
        The classes to catch.
    threshold : float
        The likeliest of them is named when their probabilities add up to this.
    wanted_recall, recall : float
        The share of their images that was to be caught, and that of the held-out ones that was.
    false_alarm_rate : float
        The share of the other classes' held-out images that were caught too.
    n_images : int
        How many held-out images of the classes to catch the threshold rests on.
    """

    is_caught: np.ndarray
    threshold: float
    wanted_recall: float
    recall: float
    false_alarm_rate: float
    n_images: int

    @property
    def assured_recall(self) -> float:
        """The recall to expect on new images, which few held-out ones hold below the wanted one."""
        return min(self.wanted_recall, self.n_images / (self.n_images + 1))

    def decide(self, proba: np.ndarray) -> np.ndarray:
        """The class of each row of probabilities, as a position."""
        is_alarm = proba @ self.is_caught >= self.threshold
        return np.where(is_alarm[:, None] == self.is_caught, proba, -1).argmax(axis=1)

    def check_state(self) -> None:
        expect_array("the classes to catch", self.is_caught, (None,), "b")
        expect(type(self.n_images) is int and self.n_images > 0, "it rests on no image")
        for share in (self.threshold, self.wanted_recall, self.recall, self.false_alarm_rate):
            expect(isinstance(share, float) and 0 <= share <= 1, f"a share is {share!r}")


def check_operating_point(wanted: Any, classes: np.ndarray) -> tuple[np.ndarray, float]:
    """Which of ``classes`` a pair (class or classes, recall) names, and that recall."""
    is_pair = isinstance(wanted, tuple | list) and len(wanted) == 2
    if not (is_pair and isinstance(wanted[1], Real) and 0 < float(wanted[1]) <= 1):
        raise InputError(
            "operating_point must be a class and the share of it to catch, such as "
            f"('defect', 0.95), not {wanted!r}."
        )
    names = [*wanted[0]] if np.ndim(wanted[0]) else [wanted[0]]
    known = classes.tolist()
    for name in names:
        if name not in known:
            raise InputError(f"There is no class {name!r} to catch, only {str(known)[1:-1]:.200}.")
    is_caught = np.array([name in names for name in known])
    if is_caught.all() or not is_caught.any():
        raise InputError(f"The classes to catch must be some but not all, and {names} are not.")
    return is_caught, float(wanted[1])


def fit_operating_point(
    proba: np.ndarray, labels: np.ndarray, is_caught: np.ndarray, recall: float
) -> OperatingPoint:
    """The threshold, from held-out probabilities, that new images pass at the rate ``recall``."""
    suspicions, is_target = proba @ is_caught, is_caught[labels]
    targets, others = np.sort(suspicions[is_target]), suspicions[~is_target]
    if not (len(targets) and len(others)):
        raise InputError(
            "An operating point is set on held-out images, but none could be held out of the "
            f"{'other classes' if len(targets) else 'classes to catch'}: each class needs two "
            "unrelated images or more, and validation must be on."
        )
    # A new image falls below the k-th lowest of n with a chance of k / (n + 1).
    highest = targets[max(int((len(targets) + 1) * (1 - recall) + 1e-9), 1) - 1]
    # Some of the way down to the next false alarm costs nothing.
    threshold = min(1.0, float(highest + others[others < highest].max(initial=0)) / 2)
    caught, false_alarms = (float(np.mean(own >= threshold)) for own in (targets, others))
    return OperatingPoint(is_caught, threshold, recall, caught, false_alarms, len(targets))
