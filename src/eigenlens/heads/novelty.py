"""Telling samples unlike the training set, by their distance from it in feature space."""

import numpy as np

FALSE_ALARMS = 0.04


def remoteness(similarities: np.ndarray) -> np.ndarray:
    """From 0 to 1: half the squared distance, in the kernel's space, to the nearest landmark."""
    return 1 - similarities.max(axis=1)


def held_out_remoteness(gram: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Each landmark's remoteness from those outside its group."""
    return remoteness(np.where(groups[:, None] == groups, 0, gram))


def alarm_level(held_out: np.ndarray) -> float:
    """The remoteness that a new familiar sample passes with a chance of FALSE_ALARMS at most."""
    rank = int(np.ceil((len(held_out) + 1) * (1 - FALSE_ALARMS)))
    return float(np.sort(held_out)[min(rank, len(held_out)) - 1])
