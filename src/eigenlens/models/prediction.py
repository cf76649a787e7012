"""All that prediction needs, as one value that threads and cluster workers share."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from eigenlens._core.errors import InputError
from eigenlens._core.state import Saveable, expect
from eigenlens.heads.calibration import log_probabilities
from eigenlens.heads.kernel import Kernel
from eigenlens.heads.novelty import Familiarity
from eigenlens.images.source import ImageSource
from eigenlens.images.survey import digest
from eigenlens.models.decision import Decider
from eigenlens.models.extraction import Extractor
from eigenlens.models.results import Assessment


@dataclass(frozen=True, eq=False)
class Predictor(Saveable):
    """From a chunk of images to probabilities and verdicts."""

    state_tag: ClassVar[str] = "predictor"

    extractor: Extractor
    decider: Decider
    sharpness: float
    reference: Kernel | None  # training images to measure distances from; None for the head's own
    familiarity: Familiarity

    def probabilities(self, source: ImageSource) -> np.ndarray:
        """(n, classes); an image that cannot be used raises."""
        features = self.decider.compress(self.extractor(self.extractor.read(source)))
        return self._calibrated(self.decider.scores(features))

    def assess(self, source: ImageSource, training_digests: np.ndarray | None) -> Assessment:
        """Verdicts on the images that can be used, and the reasons for the others."""
        n, images, errors = len(source), {}, {}
        shapes, digests = np.zeros((n, 2), int), np.zeros(n, np.uint64)
        for row in range(n):
            try:
                image, shapes[row] = source.read_with_shape(row)
                is_array = source.is_array(row)
                images[row] = self.extractor.rule.apply(image, source.name(row), is_array=is_array)
            except InputError as error:
                errors[row] = type(error)(*error.args)  # without the traceback's buffers
            else:
                digests[row] = 0 if training_digests is None else digest(image)
        proba = np.full((n, len(self.decider.head.classes_)), np.nan)
        distances = np.full(n, np.nan)
        if images:
            proba[list(images)], distances[list(images)] = self.judge(list(images.values()))
        return Assessment(
            names=[source.name(row) for row in range(n)],
            errors=errors,
            proba=proba,
            remoteness=distances,
            unfamiliar=distances > 1,
            shapes=shapes,
            in_training=np.isin(digests, [] if training_digests is None else training_digests),
        )

    def judge(self, images: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """The probabilities and remoteness of images to which the pixel rule has been applied."""
        features, head = self.extractor(images), self.decider.head
        if self.reference is None:
            similarities = head.kernel_(features)
            scores = head.scores_of_similarities(similarities)
        else:
            similarities = self.reference(features)
            scores = self.decider.scores(self.decider.compress(features))
        return self._calibrated(scores), self.familiarity.remoteness(similarities)

    def check_state(self) -> None:
        expect(isinstance(self.extractor, Extractor), "the networks are missing")
        expect(isinstance(self.decider, Decider), "the head is missing")
        expect(isinstance(self.sharpness, float) and 0 < self.sharpness < 1e30, "bad calibration")
        expect(isinstance(self.familiarity, Familiarity), "the alarm level is missing")
        expect(isinstance(self.reference, Kernel | None), "the reference images are amiss")

    def check_parts_fit(self, n_classes: int) -> None:
        """Refuse loaded parts that are each sound, but were not made for each other."""
        features = self.extractor(self.extractor.blank())
        expect(len(features.parts) == len(features.factors), "the features' factors do not fit")
        compressed = self.decider.compress(features)
        expect(self.decider.scores(compressed).shape == (1, n_classes), "the head does not fit")
        similarities = (self.reference or self.decider.head.kernel_)(features)
        expect(similarities.shape[1:] == self.familiarity.spacings.shape, "the spacings do not fit")

    def _calibrated(self, scores: np.ndarray) -> np.ndarray:
        return np.exp(log_probabilities(scores, self.sharpness))
