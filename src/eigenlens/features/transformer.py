"""Any scikit-learn transformer of images, as an extractor."""

from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils import check_array

from eigenlens._core.errors import InputError
from eigenlens._core.matrix import ArrayMatrix, StackedMatrix, dense, stack
from eigenlens.features.base import Extractor
from eigenlens.images.preprocess import Preprocessor


class TransformerFeatures(Extractor):
    """Hands ``transformer`` images of one size: (n, H, W, C), uint8 or float32 from 0 to 255.

    It is fitted on a sample and without labels, so that it cannot flatter the estimate.
    """

    needs_one_size = True
    largest_side = 256

    def __init__(self, transformer: Any = None) -> None:
        self.transformer = transformer

    def fit_sample(self, images: list[np.ndarray], preprocessor: Preprocessor) -> Self:
        try:
            self.transformer_ = clone(self.transformer).fit(np.array(images))
        except ValueError as error:
            shape = len(images), *images[0].shape
            raise InputError(
                f"{self.describe()} cannot be fitted on images of shape {shape}; if it takes rows, "
                f"put a step that flattens them before it. {error}"
            ) from error
        self.preprocessor_, self.image_shape_ = preprocessor, images[0].shape[:2]
        return self

    def extract(self, images: list[np.ndarray]) -> StackedMatrix:
        features = dense(self.transformer_.transform(np.array(images)))
        try:
            rows = check_array(np.reshape(features, (len(images), -1)), dtype=np.float32)
        except ValueError as error:
            raise InputError(
                f"{self.describe()} must give a row of numbers an image. {error}"
            ) from None
        return stack([ArrayMatrix(rows)])

    def describe(self) -> str:
        return type(self.transformer).__name__


def as_extractor(candidate: Any) -> Extractor:
    """An unfitted copy of an extractor, or an extractor around another transformer."""
    if isinstance(candidate, Extractor):
        return clone(candidate)
    if isinstance(candidate, type) or not all(hasattr(candidate, m) for m in ("fit", "transform")):
        raise InputError(
            "features must be an extractor such as QPCANet(), a scikit-learn transformer, "
            f"or a list of those, not {candidate!r}."
        )
    return TransformerFeatures(candidate)
