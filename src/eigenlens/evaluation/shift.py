"""Whether a batch of images, as a whole, has drifted from the training images.

A drift must be both beyond chance, which guards small batches, and large, which guards big ones.
"""

import operator
from collections import deque
from typing import Any, NamedTuple

import numpy as np

from eigenlens._core.cautions import Caution
from eigenlens._core.intervals import wilson_interval
from eigenlens._core.text import class_names, percent, some

_Z = 3.29  # standard errors that chance passes once in 2,000 times
_FEWEST_IMAGES = 5
_LATEST = 250  # the fewest images of a long stream that are also tested alone
_USUAL_UNFAMILIAR = 0.04
_MANY_UNFAMILIAR = 0.1
_LARGE_EXCESS = 0.08  # in mean rank, which runs from 0 to 1
_CLASS_Z, _CLASS_EXCESS = 4.0, 0.2  # stricter, since several classes are tested
_COMMON = 0.3  # of the batch
_SIGNS = "they lie further from them than usual", "the model is less sure of them than usual"


class _Tally(NamedTuple):
    n_unfamiliar: int
    counts: np.ndarray  # by the likeliest class
    excess: np.ndarray  # for each of the signs, by that class


class ShiftTest:
    """Takes a classifier's verdicts as they come, in constant memory."""

    def __init__(self, model: Any) -> None:
        self._reference = model.drift_reference_
        self._names = class_names(model)
        self._n_training_images = int(model.class_counts_.sum())
        # Training alters images to hide a shortcut, so unaltered ones always seem a little novel.
        self._was_altered = any(caution.kind == "shortcut" for caution in model.cautions_)
        shape = len(_SIGNS), len(self._names)
        self._total = _Tally(0, np.zeros(shape[1], int), np.zeros(shape))
        self._earlier = deque([self._total], maxlen=2)  # totals, _LATEST images apart

    def add(self, novelty: np.ndarray, proba: np.ndarray) -> None:
        """Count images, given their novelty scores (n,) and probabilities (n, n_classes)."""
        n_unfamiliar, counts, excess = self._total
        if self._reference is not None and len(novelty):
            excess = excess + self._reference.excess(novelty, proba)
        counts = counts + np.bincount(proba.argmax(axis=1), minlength=len(counts))
        self._total = _Tally(n_unfamiliar + int((novelty > 1).sum()), counts, excess)
        if counts.sum() - self._earlier[-1].counts.sum() >= _LATEST:
            self._earlier.append(self._total)

    def cautions(self, *, is_stream: bool = False) -> list[Caution]:
        """One of kind "shift", if the images so far have drifted, or the latest of a stream."""
        tallies = {"These": self._total}
        if is_stream:  # a long and sound past would hide any drift
            latest = _Tally(*map(operator.sub, self._total, self._earlier[0]))
            tallies[f"The latest {latest.counts.sum():,}"] = latest
        for subject, tally in tallies.items():
            if signs := ", and ".join(self._signs(tally)):
                message = (
                    f"{subject} images have drifted from the training images: {signs}. The model's "
                    "estimate and confidence may not hold for them: add some to the training set."
                )
                return [Caution("shift", message)]
        return []

    def _signs(self, tally: _Tally) -> list[str]:
        if (n_images := int(tally.counts.sum())) < _FEWEST_IMAGES:
            return []
        far, unsure = self._sign(tally, 0), self._sign(tally, 1)
        share = tally.n_unfamiliar / n_images
        # The alarm level was itself set on a sample.
        usual = wilson_interval(_USUAL_UNFAMILIAR, self._n_training_images, _Z)[1]
        if wilson_interval(share, n_images, _Z)[0] > max(usual, _MANY_UNFAMILIAR):
            far = f"{percent(share)} are unfamiliar"
        return [sign for sign in (far, unsure) if sign]

    def _sign(self, tally: _Tally, row: int) -> str | None:
        """One-sided rank tests, of the batch and of each class, with the error of both samples."""
        if self._reference is None or (row == 0 and self._was_altered):
            return None
        classes = np.flatnonzero(self._reference.counts[row])
        counts, n_references = tally.counts[classes], self._reference.counts[row, classes]
        excess = tally.excess[row, classes]
        variances = self._reference.spreads[row] ** 2 * (counts + counts**2 / n_references)
        if excess.sum() > max(_Z * np.sqrt(variances.sum()), _LARGE_EXCESS * counts.sum()):
            return _SIGNS[row]
        # The others may hide the drift of one class. A rare answer is not tested alone: in a batch
        # that lacks its class, all such answers are mistakes, and doubtful.
        is_common = counts >= _COMMON * counts.sum()
        is_high = excess > np.maximum(_CLASS_Z * np.sqrt(variances), _CLASS_EXCESS * counts)
        drifted = classes[is_high & is_common]
        names = some((self._names[label] for label in drifted), 3)
        return f"among those taken for {names}, {_SIGNS[row]}" if len(drifted) else None
