"""Telling samples unlike the training set, by their distance from it in feature space."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from eigenlens._core.parallel import spans
from eigenlens._core.state import Saveable, expect, expect_array

_FALSE_ALARMS = 0.04
_N_NEIGHBOURS = 5


@dataclass(frozen=True, eq=False)
class Familiarity(Saveable):
    """How far from the landmarks familiar samples lie."""

    state_tag: ClassVar[str] = "familiarity"

    spacings: np.ndarray  # each landmark's distance from the nearest one outside its group
    alarm_level: float = 1.0

    def remoteness(self, similarities: np.ndarray) -> np.ndarray:
        """The distance to the nearest landmark, on a scale on which above 1 is unfamiliar.

        A distance means more among landmarks that lie close together, though not in proportion:
        their spacing is itself uncertain.
        """
        n_neighbours = min(_N_NEIGHBOURS, len(self.spacings))
        neighbours = np.argpartition(similarities, -n_neighbours)[:, -n_neighbours:]
        spacing = self.spacings[neighbours].mean(axis=1)
        return _nearest_distance(similarities) / np.sqrt(spacing) / self.alarm_level

    def check_state(self) -> None:
        expect_array("the landmarks' spacings", self.spacings, (None,))
        expect((self.spacings > 1e-9).all(), "a spacing is not positive")
        expect(isinstance(self.alarm_level, float) and self.alarm_level > 1e-9, "bad alarm level")


def fit_familiarity(
    gram: np.ndarray, groups: np.ndarray, n_typical: int | None = None
) -> Familiarity:
    """From the landmarks' similarities, with each in turn as a new sample, without its group.

    If only the first ``n_typical`` are a fair sample, they alone set the alarm level.
    """
    if len(set(groups.tolist())) == 1:
        groups = np.arange(len(groups))

    def held_out(rows: range) -> np.ndarray:
        return np.where(groups[rows, None] == groups, 0, gram[rows.start : rows.stop])

    chunks = spans(len(gram), 256)
    unscaled = Familiarity(np.concatenate([_nearest_distance(held_out(rows)) for rows in chunks]))
    scores = np.sort(
        np.concatenate([unscaled.remoteness(held_out(rows)) for rows in chunks])[:n_typical]
    )
    # A new familiar sample passes this rank with a chance of _FALSE_ALARMS at most.
    rank = int(np.ceil((len(scores) + 1) * (1 - _FALSE_ALARMS)))
    return Familiarity(unscaled.spacings, 1.001 * float(scores[min(rank, len(scores)) - 1]))


def _nearest_distance(similarities: np.ndarray) -> np.ndarray:
    """Squared, in units of the kernel's width; what is only rounding counts as a small constant."""
    return -np.log(similarities.max(axis=1).astype(np.float64).clip(1e-30, 0.999))
