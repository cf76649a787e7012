"""What a classifier reports: its estimate, what training noticed, and its verdicts on images."""

from dataclasses import dataclass

import numpy as np

from eigenlens._core.checks import check_integer
from eigenlens._core.errors import InputError, UnreadableImageError
from eigenlens._core.intervals import accuracy_interval
from eigenlens._core.state import Saveable, expect


@dataclass(frozen=True)
class Validation(Saveable):
    """An estimate from training images, each judged by a model that saw no image related to it.

    Attributes
    ----------
    accuracy : float
    balanced_accuracy : float
        The mean of the classes' accuracies.
    chance : float
        The accuracy of always naming the commonest class.
    n_images : int
        How many distinct images were judged.
    n_classes : int
        Of how many classes. A class of one image, or of one group, cannot be judged.
    interval : (low, high) or None
        The 95% interval of the accuracy, which is wider where related images err together. None
        in a model of format 1.
    """

    accuracy: float
    balanced_accuracy: float
    chance: float
    n_images: int
    n_classes: int
    interval: tuple[float, float] | None = None

    @property
    def balanced_chance(self) -> float:
        """The balanced accuracy of guessing."""
        return 1 / self.n_classes

    def check_state(self) -> None:
        for share in (self.accuracy, self.balanced_accuracy, self.chance, *(self.interval or ())):
            expect(isinstance(share, float) and 0 <= share <= 1, f"an accuracy is {share!r}")
        expect(self.interval is None or len(self.interval) == 2, "the interval has not two ends")
        check_integer("n_images", self.n_images)
        check_integer("n_classes", self.n_classes)


def summarise(predicted: np.ndarray, labels: np.ndarray, groups: np.ndarray) -> Validation:
    """The estimate from held-out predictions."""
    counts = np.bincount(labels)
    n_right = np.bincount(labels, predicted == labels)
    return Validation(
        accuracy=float(n_right.sum() / len(labels)),
        balanced_accuracy=float(np.mean(n_right[counts > 0] / counts[counts > 0])),
        chance=float(counts.max() / len(labels)),
        n_images=len(labels),
        n_classes=int(np.count_nonzero(counts)),
        interval=accuracy_interval(predicted == labels, groups),
    )


@dataclass(frozen=True, eq=False)
class TrainingNotes:
    """What training noticed. Arrays have one row for each readable image.

    Attributes
    ----------
    positions : ndarray
        The images' places in the input, rising.
    labels : ndarray
        Their labels, as positions in ``classes_``.
    held_out_proba : ndarray of shape (n, n_classes)
        Probabilities from a model that saw neither the image nor its group; NaN if there was none.
    held_out_predicted : ndarray
        That model's answers, as positions in ``classes_``; -1 if there was none.
    digests : ndarray
        Equal for identical pictures.
    copies : ndarray
        Equal for one picture, even if it was saved again, resized, flipped or given a quarter turn.
    groups : ndarray
        Equal for images that were kept on one side: related ones, or the given groups joined by
        copies.
    novelty : ndarray
        Each image's ``remoteness`` from a model that did not see its group; NaN if not measured.
    unreadable : list of UnreadableImageError
    neighbours_accuracy : float or None
        The accuracy with each third of a class, in the order of the input, held out together. None
        unless that is much lower than the estimate: neighbouring files are then more alike than
        others, and images from another scene or day may do no better.
    """

    positions: np.ndarray
    labels: np.ndarray
    held_out_proba: np.ndarray
    held_out_predicted: np.ndarray
    digests: np.ndarray
    copies: np.ndarray
    groups: np.ndarray
    novelty: np.ndarray
    unreadable: list[UnreadableImageError]
    neighbours_accuracy: float | None = None


@dataclass(frozen=True, eq=False)
class Assessment:
    """The verdicts on consecutive images. Arrays have one row for each, readable or not.

    Attributes
    ----------
    names : list of str
    errors : dict of int to InputError
        Why the image in a row could not be used. Its ``proba`` and ``remoteness`` are NaN.
    proba : ndarray of shape (n, n_classes)
    predicted : ndarray
        What `predict` answers, as positions in ``classes_``; -1 for an image that has an error.
    remoteness : ndarray
        How far each image is from the training images in feature space. The scale is such that
        96% of the training images are within 1 of the others.
    unfamiliar : ndarray of bool
        Whether that is above 1.
    shapes : ndarray of shape (n, 2)
        Each image's own height and width.
    in_training : ndarray of bool
        Whether training had the same picture, even flipped, turned, resized or saved again. A model
        remembers up to 6,000; one of format 1, none.
    """

    names: list[str]
    errors: dict[int, InputError]
    proba: np.ndarray
    predicted: np.ndarray
    remoteness: np.ndarray
    unfamiliar: np.ndarray
    shapes: np.ndarray
    in_training: np.ndarray
