"""What training learned of the training set itself: wrong labels, copies and unusable files."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

from eigenlens._core.cautions import Caution
from eigenlens._core.errors import InputError
from eigenlens._core.results import Result, Skipped, Table, unreadable_facts
from eigenlens._core.text import count, percent
from eigenlens.evaluation import audit
from eigenlens.evaluation.named import NamedImages
from eigenlens.evaluation.scores import Scores
from eigenlens.storage.atomic import StrPath
from eigenlens.workflows.evaluate import Evaluation
from eigenlens.workflows.kinds import kind_of

if TYPE_CHECKING:
    from eigenlens.models.anomaly import AnomalyDetector
    from eigenlens.models.classifier import ImageClassifier
    from eigenlens.workflows.anomaly import AnomalyAudit

_ROWS_SHOWN = 10


@dataclass(frozen=True, eq=False, repr=False)
class TrainingAudit(Result):
    """The training set, as its model saw it, from `audit_training`.

    Attributes
    ----------
    suspects : list of Suspect
        The images whose held-out prediction is not their label, most suspect first.
    conflicts : list of Conflict
        The pictures that lie in more than one class.
    n_duplicates : int
        How many images are exact copies of another.
    held_out : Scores or None
        The predictions behind the model's estimate.
    cautions : list of Caution
    skipped : list of Skipped
    """

    model: Any
    images: NamedImages
    suspects: list[audit.Suspect]
    conflicts: list[audit.Conflict]
    n_duplicates: int
    cautions: list[Caution] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)

    @cached_property
    def held_out(self) -> Scores | None:
        return audit.held_out_scores(self.model)

    def tables(self) -> list[Table]:
        """:meta private:"""
        totals = [
            ("Held out", self.held_out.headline() if self.held_out else "no image"),
            ("Labels that look wrong", f"{len(self.suspects):,}"),
            ("In more than one class", count(len(self.conflicts), "picture")),
            ("Exact copies", count(self.n_duplicates, "image")),
        ]
        suspects = [
            (row.path, row.label, row.suggested, percent(row.suggested_probability))
            for row in self.suspects[:_ROWS_SHOWN]
        ]
        header = "Image", "Label", "Looks like", "Probability"
        worst = [Table(suspects, "<<<>", header, "The most suspect labels")] if suspects else []
        return [Table(totals, "<<"), *worst]

    def facts(self) -> dict[str, Any]:
        """:meta private:"""
        return {
            "n_duplicates": self.n_duplicates,
            "duplicates_across_classes": [conflict._asdict() for conflict in self.conflicts],
            "suspects": [suspect._asdict() for suspect in self.suspects],
            **unreadable_facts(self.skipped),
        }

    def write_report(
        self, path: StrPath, *, test: Evaluation | None = None, title: str | None = None
    ) -> None:
        """Write one HTML page, with thumbnails of the suspects, that needs no other file.

        Parameters
        ----------
        path : path
        test : Evaluation, optional
            The scores to show. By default, those of the held-out training images.
        title : str, optional
            By default, the page's own file name.
        """
        from eigenlens.report.classifier import write_report  # Matplotlib is slow to import

        write_report(path, self.model, title=title or Path(path).stem, test=test, training=self)


@overload
def audit_training(model: "ImageClassifier", images: Any) -> TrainingAudit: ...
@overload
def audit_training(model: "AnomalyDetector", images: Any) -> "AnomalyAudit": ...
def audit_training(model: Any, images: Any) -> Any:
    """Find the training images whose labels look wrong, and those that lie in several classes.

    It reads what training noted, so it costs next to nothing.

    Parameters
    ----------
    model : ImageClassifier or AnomalyDetector
        Fresh from ``fit``: a model file keeps no notes on single images.
    images : array or sequence
        What ``fit`` was given, in the same order.

    Returns
    -------
    audit : TrainingAudit or AnomalyAudit
        With ``suspects`` and ``write_report``. It shows itself in a notebook.
    """
    if kind_of(model, "audit_training", "ImageClassifier", "AnomalyDetector") == "AnomalyDetector":
        from eigenlens.workflows.anomaly import audit_detector

        return audit_detector(model, images)
    if (notes := getattr(model, "training_notes_", None)) is None:
        raise InputError("A loaded model has no notes on its training images: fit it again first.")
    named, n_given = NamedImages(images), len(notes.positions) + len(notes.unreadable)
    if len(named) != n_given:
        raise InputError(f"The model was fitted on {count(n_given, 'image')}, not {len(named):,}.")
    return TrainingAudit(
        model=model,
        images=named,
        suspects=audit.suspect_labels(model, named.names),
        conflicts=audit.conflicting_copies(model, named.names),
        n_duplicates=audit.count_repeats(model),
        cautions=list(model.cautions_),
        skipped=Skipped.among(named.names, notes.positions, notes.unreadable),
    )
