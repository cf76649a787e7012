"""Score a detector on labelled images, and tell what its training noticed."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from eigenlens._core.cautions import Caution
from eigenlens._core.errors import InputError
from eigenlens._core.inputs import check_groups, check_labels
from eigenlens._core.intervals import accuracy_interval
from eigenlens._core.results import Result, Skipped, Table, unreadable_facts
from eigenlens._core.text import count, percent
from eigenlens.datasets.defects import are_good, masks_of
from eigenlens.evaluation.anomalies import pixel_auroc
from eigenlens.evaluation.assessments import assess_all, caution_of_known
from eigenlens.evaluation.named import NamedImages
from eigenlens.evaluation.roc import auroc
from eigenlens.evaluation.scores import interval_words
from eigenlens.images.scan import digest
from eigenlens.images.source import as_source
from eigenlens.storage.atomic import StrPath

_SURPRISE = 2  # times the stated false-alarm rate, which the whole interval must lie above


class LabelScores(NamedTuple):
    """The images of one label. ``auroc`` is against the good images, or None."""

    label: str
    is_good: bool
    n_images: int
    n_flagged: int
    auroc: float | None


@dataclass(frozen=True, eq=False, repr=False)
class AnomalyEvaluation(Result):
    """A detector's scores on labelled images, from `evaluate`. Arrays cover the scored images.

    A figure is None if the images that it needs are missing.

    Attributes
    ----------
    positions, labels, is_good : ndarray of shape (n,)
    scores : ndarray of shape (n,)
        The peaks of the anomaly maps. Higher is stranger.
    pixel_auroc : float or None
        Over the pixels of the good images and of those that have masks.
    n_masks : int
    in_training : list of str
        The images that training also had. They are not scored, unless there are no others.
    skipped : list of Skipped
    """

    model: Any
    images: NamedImages
    positions: np.ndarray
    labels: np.ndarray
    is_good: np.ndarray
    groups: np.ndarray
    scores: np.ndarray
    pixel_auroc: float | None
    n_masks: int
    in_training: list[str]
    skipped: Sequence[Skipped] = ()

    @property
    def is_flagged(self) -> np.ndarray:
        """Whether each score is above the threshold."""
        return self.scores > self.model.threshold_

    @property
    def n_good(self) -> int:
        """How many good images were scored."""
        return int(self.is_good.sum())

    @property
    def n_defective(self) -> int:
        """How many defective images were scored."""
        return len(self.scores) - self.n_good

    @property
    def auroc(self) -> float | None:
        """The chance that a defective image scores above a good one."""
        return auroc(~self.is_good, self.scores)

    @property
    def recall(self) -> float | None:
        """The share of the defective images that are flagged."""
        return float(self.is_flagged[~self.is_good].mean()) if self.n_defective else None

    @property
    def false_alarm_rate(self) -> float | None:
        """The share of the good images that are flagged."""
        return float(self.is_flagged[self.is_good].mean()) if self.n_good else None

    @property
    def false_alarm_interval(self) -> tuple[float, float] | None:
        """Its 95% interval."""
        rows = self.is_good
        return accuracy_interval(self.is_flagged[rows], self.groups[rows]) if self.n_good else None

    @property
    def classes(self) -> list[LabelScores]:
        """A row for each label, the good first."""
        rows = []
        for label in np.unique(self.labels).tolist():
            own = self.labels == label
            is_good, both = bool(self.is_good[own][0]), own | self.is_good
            area = None if is_good else auroc(own[both], self.scores[both])
            n_flagged = int(self.is_flagged[own].sum())
            rows.append(LabelScores(label, is_good, int(own.sum()), n_flagged, area))
        return sorted(rows, key=lambda row: not row.is_good)

    @property
    def cautions(self) -> list[Caution]:  # type: ignore[override]
        """Whatever changes how the scores should be read, the model's own included."""
        cautions, stated = list(self.model.cautions_), self.model.false_alarm_rate
        n_usable = len(self.images) - len(self.skipped)
        cautions += caution_of_known(self.images, self.in_training, n_usable)
        if (interval := self.false_alarm_interval) and interval[0] > _SURPRISE * stated:
            message = (
                f"{percent(self.false_alarm_rate)} of the good images are flagged, not "
                f"{100 * stated:g}%: they differ from the training images. Train on some like them."
            )
            cautions.append(Caution("shift", message))
        if not self.n_good:
            message = f"No label means a good part, so all count as defective: {self.labels[0]}."
            cautions.append(Caution("no_good", message))
        return cautions

    def summary(self) -> list[tuple[str, str]]:
        """:meta private:"""
        rows = [("AUROC", percent(self.auroc))] if self.auroc is not None else []
        if self.pixel_auroc is not None:
            masks = count(self.n_masks, "mask")
            rows.append(("Pixel AUROC", f"{percent(self.pixel_auroc)}, from {masks}"))
        if self.n_defective:
            images = count(self.n_defective, "defective image")
            rows.append(("Caught", f"{percent(self.recall)} of {images}"))
        if interval := self.false_alarm_interval:
            images = f"{count(self.n_good, 'good image')} (95% interval {interval_words(interval)})"
            rows.append(("False alarms", f"{percent(self.false_alarm_rate)} of {images}"))
        return rows

    def class_table(self) -> Table:
        """:meta private:"""
        rows = [
            (row.label, row.n_images, row.n_flagged, percent(row.auroc)) for row in self.classes
        ]
        return Table(rows, "<>>>", ("Label", "Images", "Flagged", "AUROC"))

    def tables(self) -> list[Table]:
        """:meta private:"""
        return [Table(self.summary(), "<<"), self.class_table()]

    def facts(self) -> dict[str, Any]:
        """:meta private:"""
        names = "auroc pixel_auroc false_alarm_rate false_alarm_interval recall n_good n_defective"
        return {
            **{name: getattr(self, name) for name in names.split()},
            "n_images": len(self.scores),
            "n_masks": self.n_masks,
            "threshold": self.model.threshold_,
            "per_class": [row._asdict() for row in self.classes],
            "n_in_training": len(self.in_training),
            "in_training": self.in_training,
            **unreadable_facts(self.skipped),
        }

    def write_report(self, path: StrPath, *, title: str | None = None) -> None:
        """Write one HTML page, with the maps of the worst mistakes, that needs no other file.

        Parameters
        ----------
        path : path
        title : str, optional
            By default, the page's own file name.
        """
        from eigenlens.report.anomaly import write_report  # Matplotlib is slow to import

        write_report(path, self.model, title=title or Path(path).stem, test=self)


@dataclass(frozen=True, eq=False, repr=False)
class AnomalyAudit(Result):
    """What a detector's training noticed, from `audit_training`.

    Attributes
    ----------
    positions, scores : ndarray of shape (n,)
        The images that were held out, and their scores then. Higher is stranger.
    suspects : list of str
        The images that were set aside as too strange to be good, the strangest first.
    cautions : list of Caution
    skipped : list of Skipped
    """

    model: Any
    images: NamedImages
    positions: np.ndarray
    scores: np.ndarray
    suspects: list[str]
    cautions: Sequence[Caution] = ()
    skipped: Sequence[Skipped] = ()

    def tables(self) -> list[Table]:
        """:meta private:"""
        order = np.argsort(-self.scores)[: max(5, len(self.suspects))]
        rows = [(self.images.names[self.positions[at]], f"{self.scores[at]:.1f}") for at in order]
        return [Table(rows, "<>", ("Image", "Score"), "The strangest training images")]

    def facts(self) -> dict[str, Any]:
        """:meta private:"""
        return {"suspects": self.suspects, **unreadable_facts(self.skipped)}

    def write_report(
        self, path: StrPath, *, test: AnomalyEvaluation | None = None, title: str | None = None
    ) -> None:
        """Write one HTML page, with the maps of the strangest images, that needs no other file.

        Parameters
        ----------
        path : path
        test : AnomalyEvaluation, optional
            Shown too.
        title : str, optional
            By default, the page's own file name.
        """
        from eigenlens.report.anomaly import write_report

        write_report(path, self.model, title=title or Path(path).stem, test=test, training=self)


def audit_detector(detector: Any, images: Any) -> AnomalyAudit:
    """`audit_training` for a detector."""
    named, notes = NamedImages(images), getattr(detector, "training_notes_", None)
    if notes is None:
        raise InputError("Only a detector that has just been fitted remembers its training images.")
    if len(named) != notes.n_given:
        raise InputError(f"Training had {count(notes.n_given, 'image')}, not {len(named):,}.")
    order = np.argsort(-notes.scores)
    suspects = named.names[notes.positions[order[notes.is_suspect[order]]]].tolist()
    is_scored = ~np.isnan(notes.scores)
    skipped = [Skipped.of(named.names[at], error) for at, error in notes.unreadable.items()]
    positions, scores = notes.positions[is_scored], notes.scores[is_scored]
    return AnomalyAudit(detector, named, positions, scores, suspects, detector.cautions_, skipped)


def evaluate_detector(
    detector: Any, images: Any, labels: Any, groups: Any, good: Any, masks: Any
) -> AnomalyEvaluation:
    """`evaluate` for a detector."""
    named = NamedImages(images)
    classes, labels = check_labels(labels, len(named))
    labels, groups = classes[labels].astype(str), check_groups(groups, len(named))
    is_good = are_good(labels, good)
    masks = masks_of(named.names.tolist()) if masks is None else list(masks)
    if len(masks) != len(named):
        raise InputError(
            f"There are {count(len(named), 'image')}, but {count(len(masks), 'mask')}."
        )
    fields = "cell_maps", "shapes", "scores"
    usable, skipped, (maps, shapes, scores) = assess_all(detector, named, *fields)
    is_known = _were_in_training(detector, named, usable)
    rows = usable if is_known.all() else usable[~is_known]
    n_masks = sum(masks[row] is not None for row in rows if not is_good[row])
    mapped = [row for row in rows if n_masks and (is_good[row] or masks[row] is not None)]
    area = pixel_auroc(
        maps[mapped], shapes[mapped], [masks[row] for row in mapped], detector.n_jobs
    )
    return AnomalyEvaluation(
        detector,
        named,
        rows,
        labels[rows],
        is_good[rows],
        groups[rows],
        scores[rows],
        pixel_auroc=area,
        n_masks=n_masks,
        in_training=named.names[usable[is_known]].tolist(),
        skipped=skipped,
    )


def _were_in_training(detector: Any, images: NamedImages, rows: np.ndarray) -> np.ndarray:
    if (notes := getattr(detector, "training_notes_", None)) is None:
        return np.zeros(len(rows), bool)
    source = as_source(detector.preprocessor_.source(images.source), min_side=notes.min_side)
    return np.isin(np.array([digest(source.read(row)) for row in rows], np.uint64), notes.digests)
