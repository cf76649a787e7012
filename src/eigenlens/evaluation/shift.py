"""Whether a batch of images, as a whole, has drifted from the training images.

A drift must be both beyond chance, which guards small batches, and large, which guards big ones.
"""

from typing import Any

import numpy as np

from eigenlens._core.cautions import Caution
from eigenlens._core.intervals import wilson_interval
from eigenlens._core.text import class_names, percent, some

_Z = 3.29  # standard errors that chance passes once in 2,000 times
_FEWEST_IMAGES = 5
_USUAL_UNFAMILIAR = 0.04
_MANY_UNFAMILIAR = 0.1
_LARGE_EXCESS = 0.08  # in mean rank, which runs from 0 to 1
_CLASS_Z, _CLASS_EXCESS = 4.0, 0.2  # stricter, since several classes are tested
_COMMON = 0.3  # of the batch
_SIGNS = "they lie further from them than usual", "the model is less sure of them than usual"


class ShiftTest:
    """Takes a classifier's verdicts as they come, in constant memory."""

    def __init__(self, model: Any) -> None:
        self._reference = model.drift_reference_
        self._names = class_names(model)
        self._n_training_images = int(model.class_counts_.sum())
        # Training alters images to hide a shortcut, so unaltered ones always seem a little novel.
        self._was_altered = any(caution.kind == "shortcut" for caution in model.cautions_)
        self._n_unfamiliar = 0
        self._counts = np.zeros(len(model.classes_), int)
        self._excess = np.zeros((len(_SIGNS), len(model.classes_)))

    def add(self, novelty: np.ndarray, proba: np.ndarray) -> None:
        """Count images, given their novelty scores (n,) and probabilities (n, n_classes)."""
        self._n_unfamiliar += int((novelty > 1).sum())
        self._counts += np.bincount(proba.argmax(axis=1), minlength=len(self._counts))
        if self._reference is not None and len(novelty):
            self._excess += self._reference.excess(novelty, proba)

    def cautions(self) -> list[Caution]:
        """One of kind "shift", if the images so far have drifted."""
        if (n_images := int(self._counts.sum())) < _FEWEST_IMAGES:
            return []
        far, unsure = self._sign(0), self._sign(1)
        share = self._n_unfamiliar / n_images
        # The alarm level was itself set on a sample.
        usual = wilson_interval(_USUAL_UNFAMILIAR, self._n_training_images, _Z)[1]
        if wilson_interval(share, n_images, _Z)[0] > max(usual, _MANY_UNFAMILIAR):
            far = f"{percent(share)} are unfamiliar"
        if not (signs := [sign for sign in (far, unsure) if sign]):
            return []
        message = (
            f"These images have drifted from the training images: {', and '.join(signs)}. The "
            "model's estimate and confidence may not hold for them: add some to the training set."
        )
        return [Caution("shift", message)]

    def _sign(self, row: int) -> str | None:
        """One-sided rank tests, of the batch and of each class, with the error of both samples."""
        if self._reference is None or (row == 0 and self._was_altered):
            return None
        classes = np.flatnonzero(self._reference.counts[row])
        counts, n_references = self._counts[classes], self._reference.counts[row, classes]
        excess = self._excess[row, classes]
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
