"""Choose the window for a scene's pixels, and estimate how well they will be classified."""

from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

import numpy as np

from eigenlens._core.checks import check_integer, check_option
from eigenlens._core.intervals import accuracy_interval
from eigenlens._core.parallel import map_chunks
from eigenlens._core.state import Saveable, expect, expect_array
from eigenlens.features.surroundings import Surroundings
from eigenlens.heads.calibration import fit_temperature
from eigenlens.heads.pixels import PixelHead
from eigenlens.models.scene_folds import Folds


@dataclass(frozen=True, eq=False)
class SceneValidation(Saveable):
    """An estimate from labelled pixels, each judged by a model that saw none of its window.

    Attributes
    ----------
    held_out : {"scene", "region", "block"}
        What was held out whole. A region is a polygon, or several that touch.
    n_groups : int
        How many of those there were.
    confusion : ndarray of shape (n_classes, n_classes)
        The share of the labelled pixels that has each true class (row) and each predicted one.
    accuracy_interval : (float, float)
        The 95% interval of ``accuracy``, which allows for a group's pixels erring together.
    """

    held_out: str
    n_groups: int
    confusion: np.ndarray
    accuracy_interval: tuple[float, float]

    @property
    def accuracy(self) -> float:
        """The share of the labelled pixels that were right."""
        return float(self.confusion.trace())

    @property
    def iou(self) -> np.ndarray:
        """Each class's intersection over union."""
        right = self.confusion.diagonal()
        union = self.confusion.sum(axis=0) + self.confusion.sum(axis=1) - right
        return right / np.maximum(union, np.finfo(float).tiny)

    @property
    def mean_iou(self) -> float:
        """The mean of ``iou``."""
        return float(self.iou.mean())

    def check_state(self) -> None:
        check_option("What was held out", self.held_out, ("scene", "region", "block"))
        check_integer("n_groups", self.n_groups)
        expect_array("the confusions", self.confusion, (len(self.confusion),) * 2)
        low, high = self.accuracy_interval
        expect(0 <= low <= high <= 1, "the accuracy's interval is no interval")


class Sample(NamedTuple):
    """Labelled pixels with the features of the largest window."""

    features: np.ndarray
    labels: np.ndarray
    class_counts: np.ndarray  # of all the labelled pixels, not only the sample's

    def weights(self, power: float) -> np.ndarray:
        """Each class weighs as this power of its size: 1 is as the labels have it."""
        return self.class_counts[self.labels] ** power / np.bincount(self.labels)[self.labels]

    def fit_head(
        self, surroundings: Surroundings, rows: np.ndarray | slice, seed: int
    ) -> PixelHead:
        """Rare classes count for more than their area, or a map would leave them out."""
        return PixelHead.fit(
            self.features[rows, : surroundings.n_features],
            self.labels[rows],
            self.weights(0.5)[rows],
            surroundings.emphasis(),
            len(self.class_counts),
            seed,
        )


def select_window(
    candidates: list[Surroundings], sample: Sample, folds: Folds, seed: int, n_jobs: int | None
) -> tuple[Surroundings, SceneValidation | None, float]:
    """The best candidate, its estimate, and the temperature that makes its confidence true.

    A window is eligible if it leaves every fold some pixels of two classes to learn from.
    """
    held = folds.numbers
    eligible = [
        candidate
        for candidate in candidates
        if all(len(set(sample.labels[folds.training(k, candidate.window_size)])) > 1 for k in held)
    ]
    if not eligible:
        return candidates[0], None, 1.0

    def judge(tasks: list[tuple[int, int]]) -> None:
        candidate, fold = eligible[tasks[0][0]], tasks[0][1]
        head = sample.fit_head(candidate, folds.training(fold, candidate.window_size), seed)
        own = folds.folds == fold
        scores[tasks[0][0], own] = head.scores(sample.features[own, : candidate.n_features])

    n_classes, labels = len(sample.class_counts), sample.labels
    scores = np.empty((len(eligible), len(labels), n_classes), np.float32)
    tasks = [[task] for task in product(range(len(eligible)), held)]
    list(map_chunks(judge, tasks, n_jobs=n_jobs, task="Choosing the window", total=len(tasks)))
    best = int(np.argmax((scores.argmax(axis=2) == labels) @ sample.weights(0.5)))
    predicted, weights = scores[best].argmax(axis=1), sample.weights(1)
    weights = weights / weights.sum()
    confusion = np.bincount(labels * n_classes + predicted, weights, n_classes**2)
    # Drawn again in the labels' own proportions, the pixels all weigh the same.
    even = np.searchsorted(weights.cumsum(), (np.arange(len(labels)) + 0.5) / len(labels))
    validation = SceneValidation(
        folds.kind,
        len(np.unique(folds.groups)),
        confusion.reshape(n_classes, n_classes),
        accuracy_interval((predicted == labels)[even], folds.groups[even]),
    )
    return eligible[best], validation, fit_temperature(scores[best, even], labels[even])


def at_temperature(head: PixelHead, temperature: float) -> PixelHead:
    factor = np.float32(1 / temperature)
    return replace(head, weights=head.weights * factor, intercepts=head.intercepts * factor)
