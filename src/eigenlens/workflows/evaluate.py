"""Score a model on labelled images."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, overload

import numpy as np

from eigenlens._core.cautions import Caution
from eigenlens._core.errors import InputError
from eigenlens._core.inputs import check_groups, check_labels
from eigenlens._core.results import Result, Skipped, Table, unreadable_facts
from eigenlens._core.text import class_names, count, percent, some
from eigenlens.datasets.dataset import same_text
from eigenlens.evaluation.assessments import assess_all, caution_of_known
from eigenlens.evaluation.description import catch_words
from eigenlens.evaluation.named import NamedImages
from eigenlens.evaluation.scores import Scores
from eigenlens.evaluation.shift import ShiftTest
from eigenlens.storage.atomic import StrPath
from eigenlens.workflows.kinds import kind_of

if TYPE_CHECKING:
    from eigenlens.models.anomaly import AnomalyDetector
    from eigenlens.models.classifier import ImageClassifier
    from eigenlens.workflows.anomaly import AnomalyEvaluation


class Catch(NamedTuple):
    """The shares of some classes' images, and of the others, that raised the alarm."""

    classes: list[str]
    recall: float | None
    false_alarm_rate: float | None


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Scores, Result):
    """A classifier's scores on labelled images, from `evaluate`.

    Attributes
    ----------
    cautions : list of Caution
        Whatever changes how the scores should be read, the model's own included.
    skipped : list of Skipped
        The images that could not be used.
    in_training : list of str
        The images that training also had. They are not scored, unless there are no others.
    n_unfamiliar : int
        How many of the scored images are unlike the training images.
    """

    model: Any
    images: NamedImages
    in_training: list[str]
    n_unfamiliar: int
    cautions: Sequence[Caution] = ()
    skipped: Sequence[Skipped] = ()

    @property
    def paths(self) -> np.ndarray:
        """The names of the images that were scored."""
        return self.images.names[self.positions]

    @property
    def catch(self) -> Catch | None:
        """How the model's operating point fared on these images, if it has one."""
        if (point := self.model.operating_point_) is None:
            return None
        caught = np.flatnonzero(point.is_caught)
        is_target, is_alarm = np.isin(self.truth, caught), np.isin(self.predicted, caught)
        rates = (
            float(is_alarm[own].mean()) if own.any() else None for own in (is_target, ~is_target)
        )
        return Catch([self.names[label] for label in caught], *rates)

    def summary(self) -> list[tuple[str, str]]:
        """Headings and sentences, to follow the model's own.

        :meta private:
        """
        rows = [("Test", self.headline())]
        if len(self.names) == 2 and self.auroc is not None:
            rows.append(("Test AUROC", percent(self.auroc)))
        return rows + ([("Test alarms", catch_words(*self.catch))] if self.catch else [])

    def tables(self) -> list[Table]:
        """:meta private:"""
        totals, *others = super().tables()
        point = [Table([("Operating point", catch_words(*self.catch))], "<<")] if self.catch else []
        return [totals, *point, *others]

    def facts(self) -> dict[str, Any]:
        """:meta private:"""
        has_new = len(self.in_training) + len(self.skipped) < len(self.images)
        return {
            **super().facts(),
            **({"catch": self.catch._asdict()} if self.catch else {}),
            "n_unfamiliar": self.n_unfamiliar,
            **unreadable_facts(self.skipped),
            "n_in_training": len(self.in_training),
            "in_training": self.in_training,
            "accuracy_on_new": self.accuracy if has_new else None,
        }

    def write_report(self, path: StrPath, *, title: str | None = None) -> None:
        """Write one HTML page, with thumbnails of the mistakes, that needs no other file.

        Parameters
        ----------
        path : path
        title : str, optional
            By default, the page's own file name.
        """
        from eigenlens.report.classifier import write_report  # Matplotlib is slow to import

        write_report(path, self.model, title=title or Path(path).stem, test=self)


@overload
def evaluate(
    model: "ImageClassifier", images: Any, labels: Any, groups: Any = None
) -> Evaluation: ...
@overload
def evaluate(
    model: "AnomalyDetector",
    images: Any,
    labels: Any,
    groups: Any = None,
    *,
    good: Any = None,
    masks: Any = None,
) -> "AnomalyEvaluation": ...
def evaluate(
    model: Any, images: Any, labels: Any, groups: Any = None, *, good: Any = None, masks: Any = None
) -> Any:
    """Score a model on labelled images.

    Images that cannot be used are left out, and so are those that training had. A class that the
    model does not know counts as wrong.

    Parameters
    ----------
    model : fitted ImageClassifier or AnomalyDetector
    images : array (n, H, W) or (n, H, W, C), or sequence of arrays, PIL images or paths
    labels : array-like of shape (n,)
    groups : array-like of shape (n,), optional
        Related images, such as one patient's, share a value. Each group is then scored too, and
        the interval allows for their erring together.
    good : label, optional
        For a detector: the label of good parts, if it is not "good", "ok", "normal", 0 or False.
    masks : sequence of paths, arrays or None, optional
        For a detector: where each image's defects are. By default, those of MVTec's layout.

    Returns
    -------
    result : Evaluation or AnomalyEvaluation
        With ``accuracy`` or ``auroc``, ``cautions`` and ``write_report``. It shows itself in a
        notebook.
    """
    if kind_of(model, "evaluate", "ImageClassifier", "AnomalyDetector") == "AnomalyDetector":
        from eigenlens.workflows.anomaly import evaluate_detector

        return evaluate_detector(model, images, labels, groups, good, masks)
    if good is not None or masks is not None:
        raise InputError("A good label and masks are for an anomaly detector, not a classifier.")
    named = NamedImages(images)
    classes, labels = check_labels(labels, len(named))
    check_groups(groups, len(named))
    fields = "predicted", "proba", "remoteness", "in_training"
    usable, skipped, (predicted, proba, novelty, is_known) = assess_all(model, named, *fields)
    new = usable[~is_known[usable]]
    rows = new if len(new) else usable
    names, truth = _match_labels(model, classes, labels[rows])
    shift = ShiftTest(model)
    shift.add(novelty[new], proba[new])
    in_training = named.names[usable[is_known[usable]]].tolist()
    cautions = [
        *model.cautions_,
        *caution_of_known(named, in_training, len(usable)),
        *_caution_of_unknown(names, truth, proba.shape[1]),
        *shift.cautions(),
    ]
    return Evaluation(
        names=names,
        positions=rows,
        truth=truth,
        predicted=predicted[rows],
        proba=proba[rows],
        groups=None if groups is None else np.asarray(groups).astype(str)[rows],
        model=model,
        images=named,
        in_training=in_training,
        n_unfamiliar=int((novelty[rows] > 1).sum()),
        cautions=cautions,
        skipped=skipped,
    )


def _match_labels(
    model: Any, classes: np.ndarray, labels: np.ndarray
) -> tuple[list[str], np.ndarray]:
    """The model's classes followed by the unknown labels, and each label's position among them."""
    names = class_names(model)
    by_text = {same_text(name): position for position, name in enumerate(names)}
    # To a model of numbers the folders 7, 07 and 7.0 are one class; to a model of text, three.
    by_value = {label: position for position, label in enumerate(model.classes_.tolist())}
    present, inverse = np.unique(labels, return_inverse=True)
    positions = []
    for label in classes[present].tolist():
        position = by_text.get(same_text(str(label)))
        if position is None:
            with suppress(ValueError):
                position = by_value.get(float(label))
        if position is None:
            position = len(names)
            names.append(str(label))
        positions.append(position)
    return names, np.array(positions)[inverse]


def _caution_of_unknown(names: list[str], truth: np.ndarray, n_known: int) -> list[Caution]:
    if len(names) == n_known:
        return []
    images = count(int((truth >= n_known).sum()), "image")
    message = f"The model does not know {some(names[n_known:])}: {images} counted as wrong."
    return [Caution("unknown_classes", message)]
