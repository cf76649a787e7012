"""Whether a batch of images, as a whole, has drifted from the training images."""

from typing import Any

import numpy as np

from eigenlens._core.cautions import Caution
from eigenlens._core.intervals import wilson_interval
from eigenlens._core.text import percent

_MANY_UNFAMILIAR = 0.12
_Z = 3.09  # wrong one time in a thousand


class ShiftTest:
    """Takes novelty scores as they come, in constant memory."""

    def __init__(self, model: Any) -> None:
        self.n_images = 0
        self.n_unfamiliar = 0

    def add(self, novelty: np.ndarray, predicted: np.ndarray) -> None:
        """Count images, given their novelty scores and the positions of their predicted classes."""
        self.n_images += len(novelty)
        self.n_unfamiliar += int((novelty > 1).sum())

    def cautions(self) -> list[Caution]:
        """One of kind "shift", if the images so far have drifted."""
        if self.n_images < 10:
            return []
        share = self.n_unfamiliar / self.n_images
        if wilson_interval(share, self.n_images, _Z)[0] <= _MANY_UNFAMILIAR:
            return []
        return [
            Caution(
                "shift",
                f"These images have drifted from the training images: {percent(share)} are "
                "unfamiliar. Expect less than the estimated accuracy, and retrain with some.",
            )
        ]
