"""Undo small shifts of parts that always lie alike, by the edges in their row and column means."""

from dataclasses import dataclass

import numpy as np

from eigenlens._core.state import Saveable, expect_array

REACH = 0.05  # of each side
_ROUNDS = 3
_LEAST_CLEAR = 0.75  # of the images
_CLEARNESS = 2  # how far a peak of correlation must rise, in units of what it lacks to be 1


@dataclass(frozen=True)
class Registration(Saveable):
    """The mean `edge_profiles` of good images.

    Attributes
    ----------
    down : ndarray of shape (H - 1,), or None
    across : ndarray of shape (W - 1,), or None
        None along an axis in which the images share no edges, as textures do not.
    """

    down: np.ndarray | None
    across: np.ndarray | None

    @classmethod
    def learn(cls, images: list[np.ndarray]) -> "Registration":
        """From (C, H, W) images."""
        return cls(
            *(_template(np.array(own)) for own in zip(*map(edge_profiles, images), strict=True))
        )

    def shift_of(self, planes: np.ndarray) -> tuple[int, int]:
        """How many pixels further down and across than usual a (C, H, W) image lies."""
        if self.down is None and self.across is None:
            return 0, 0
        down, across = (
            0 if template is None else _best_shift(_correlations(profile, template))
            for profile, template in zip(
                edge_profiles(planes), (self.down, self.across), strict=True
            )
        )
        return down, across

    def check_state(self) -> None:
        for template in (self.down, self.across):
            if template is not None:
                expect_array("an edge profile", template, (None,))


def edge_profiles(planes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The steps between the row sums of a (C, H, W) image, and between its column sums."""
    n_channels, height, width = planes.shape
    rows = planes.reshape(-1, width)  # products are quicker than sums
    down = (rows @ np.ones(width, np.float32)).reshape(n_channels, height).sum(axis=0)
    return np.diff(down), np.diff(np.ones(len(rows), np.float32) @ rows)


def moved(values: np.ndarray, down: int, across: int) -> np.ndarray:
    """(..., H, W) values whose pixel (0, 0) is the old (down, across). The edges go on."""
    for axis, shift in (-2, down), (-1, across):
        if shift:
            values = values.take(np.arange(values.shape[axis]) + shift, axis, mode="clip")
    return values


def _correlations(profile: np.ndarray, template: np.ndarray) -> np.ndarray:
    """At each shift from minus the reach to plus the reach."""
    margin = np.zeros(int(REACH * len(profile)), np.float32)
    return np.correlate(np.concatenate([margin, profile, margin]), template)


def _best_shift(correlations: np.ndarray) -> int:
    return int(correlations.argmax()) - len(correlations) // 2


def _template(profiles: np.ndarray) -> np.ndarray | None:
    """The mean of the aligned profiles, if the others place each one clearly."""
    aligned = profiles = _unit(profiles)
    for _ in range(_ROUNDS):
        others = _unit(aligned.sum(axis=0) - aligned)
        correlations = np.array(list(map(_correlations, profiles, others)))
        shifts = np.array(list(map(_best_shift, correlations)))
        shifts -= int(np.median(shifts))
        aligned = np.array(
            [moved(one, 0, shift) for one, shift in zip(profiles, shifts, strict=True)]
        )
    peaks = correlations.max(axis=1)
    is_clear = peaks - correlations.mean(axis=1) > _CLEARNESS * (1 - peaks)
    return aligned.mean(axis=0) if is_clear.mean() > _LEAST_CLEAR else None


def _unit(rows: np.ndarray) -> np.ndarray:
    return rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-20)
