"""Label images, and tell what their verdicts say of the batch as a whole."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from eigenlens._core.cautions import Caution
from eigenlens._core.errors import InputError
from eigenlens._core.results import Table
from eigenlens._core.text import class_names, count, percent
from eigenlens.evaluation.shift import ShiftTest
from eigenlens.storage.atomic import StrPath
from eigenlens.workflows.kinds import kind_of
from eigenlens.workflows.verdicts import OnRows, Verdicts

_OVERSIZED = 9  # times the area of a typical training image
_ROWS_SHOWN = 10


class Prediction(NamedTuple):
    """The verdict on one image. One that cannot be used has only a path and an error.

    Attributes
    ----------
    path : str
        As it was given; for an array, its place in the input, such as "image 3".
    label : str
    confidence : float
        The label's calibrated probability.
    unfamiliar : bool
        Whether the image is unlike the training images.
    error : str or None
    probabilities : dict of str to float, or None
        Each class's, if they were asked for.
    novelty : float
        How far the image is from the training images. Above 1 it is unfamiliar.
    heatmap : str or None
        The picture's path, if heat maps were asked for.
    """

    path: str
    label: str | None = None
    confidence: float | None = None
    unfamiliar: bool | None = None
    error: str | None = None
    probabilities: dict[str, float] | None = None
    novelty: float | None = None
    heatmap: str | None = None


class Predictions(Verdicts):
    """A classifier's verdicts so far, from `predict`.

    Attributes
    ----------
    rows : list of Prediction
        Empty if they went to ``on_rows``. ``pandas.DataFrame(result.rows)`` makes a table of them.
    counts : collections.Counter
        The images that were given each label.
    n_images, n_unreadable, n_unfamiliar : int
    n_oversized : int
        The images of at least 9 times the training images' area.
    cautions : list of Caution
        The model's own, and one of kind "shift" if the images as a whole have drifted; after
        `add`, also if the latest few hundred have.
    """

    row_type = Prediction

    def __init__(
        self, model: Any, probabilities: bool, heatmaps: StrPath | None, on_rows: OnRows | None
    ) -> None:
        super().__init__(model, on_rows)
        self.n_unfamiliar = self.n_oversized = self._n_batches = 0
        self.probability_names = class_names(model) if probabilities else []
        self._shift, self._pictures = ShiftTest(model), None
        if heatmaps is not None:
            from eigenlens.report.evidence import EvidenceFolder

            self._pictures = EvidenceFolder(heatmaps, model)
        else:
            self.unused_fields = ("heatmap",)

    @property
    def cautions(self) -> list[Caution]:  # type: ignore[override]
        return [*self.model.cautions_, *self._shift.cautions(is_stream=self._n_batches > 1)]

    def tables(self) -> list[Table]:
        """:meta private:"""
        counts = [(label, f"{n:,}") for label, n in self.counts.most_common()]
        apart = {"(unfamiliar)": self.n_unfamiliar, "(could not be used)": self.n_unreadable}
        counts += [(name, f"{n:,}") for name, n in apart.items() if n]
        tables = [Table(counts, "<>", ("Label", "Images"))]
        if self.rows:
            header, alignments = ("Image", "Label", "Confidence", "Novelty"), "<<>>"
            rows = [
                (row.path, row.error, "", "")
                if row.error
                else (row.path, row.label, percent(row.confidence), f"{row.novelty:.2f}")
                for row in self.rows[:_ROWS_SHOWN]
            ]
            title = f"The first {len(rows)} of {count(len(self.rows), 'row')}"
            tables.append(Table(rows, alignments, header, title))
        return tables

    def facts(self) -> dict[str, Any]:
        """:meta private:"""
        return super().facts() | {
            "n_unfamiliar": self.n_unfamiliar,
            "n_oversized": self.n_oversized,
        }

    def remarks(self) -> list[str]:
        """:meta private:"""
        remarks = []
        if self.n_unfamiliar:
            remarks.append(
                f"Flagged {count(self.n_unfamiliar, 'image')} as unlike the training images."
            )
        if self.n_oversized:
            height, width = self.model.typical_shape_
            remarks.append(
                f"Far larger than the training images ({height}x{width} px): "
                f"{count(self.n_oversized, 'image')}. To classify a scene tile by tile, use "
                "'eigenlens map MODEL IMAGE -o map.png'."
            )
        return remarks

    def entry(self, row: Any) -> dict[str, Any]:
        """:meta private:"""
        entry = self.in_use(row._asdict())
        if not self.probability_names:
            entry.pop("probabilities", None)
        return entry

    def _assess(self, images: Any) -> Iterator[Any]:
        self._n_batches += 1
        return self.model.assess(images, recognise=False)

    def _rows_of(self, part: Any, paths: list[str], images: list[Any]) -> list[Any]:
        names, wanted = class_names(self.model), self.probability_names
        usable = [row for row in range(len(paths)) if row not in part.errors]
        self._shift.add(part.remoteness[usable], part.proba[usable])
        self.n_unfamiliar += int(part.unfamiliar[usable].sum())
        largest = _OVERSIZED * math.prod(self.model.typical_shape_)
        self.n_oversized += int((part.shapes[usable].prod(axis=1) >= largest).sum())
        columns = part.predicted.tolist(), part.unfamiliar.tolist(), part.remoteness.tolist()
        rows = [
            Prediction(
                path,
                names[label],
                float(proba[label]),
                is_unfamiliar,
                probabilities=dict(zip(wanted, proba.tolist(), strict=True)) if wanted else None,
                novelty=novelty,
            )
            for path, proba, label, is_unfamiliar, novelty in zip(
                paths, part.proba, *columns, strict=True
            )
        ]
        if self._pictures is not None:
            files = self._pictures.write([(paths[i], images[i], part.predicted[i]) for i in usable])
            for row, file in zip(usable, files, strict=True):
                rows[row] = rows[row]._replace(heatmap=file)
        return rows


def predict(
    model: Any,
    images: Any = None,
    *,
    probabilities: bool = False,
    heatmaps: StrPath | None = None,
    on_rows: OnRows | None = None,
) -> Verdicts:
    """Label images, flag the unfamiliar ones, and tell whether the batch has drifted.

    An image that cannot be used gets an error in its row.

    Parameters
    ----------
    model : fitted ImageClassifier or AnomalyDetector
    images : array (n, H, W) or (n, H, W, C), or iterable of arrays, PIL images or paths, optional
        More can follow, through the result's ``add``.
    probabilities : bool, default=False
        Give each class's probability too.
    heatmaps : path, optional
        A folder for a PNG of each image under its map: of its anomalies, or of the evidence for
        its class.
    on_rows : callable, optional
        Gets each list of rows as soon as it is ready. The rows are then not kept, so an iterator
        of any length takes constant memory.

    Returns
    -------
    result : Predictions or AnomalyPredictions
        With ``rows`` and ``cautions``. It shows itself in a notebook.
    """
    result: Verdicts
    if kind_of(model, "predict", "ImageClassifier", "AnomalyDetector") == "AnomalyDetector":
        from eigenlens.workflows.anomaly_predictions import AnomalyPredictions

        if probabilities:
            raise InputError("An anomaly detector gives scores, not probabilities.")
        result = AnomalyPredictions(model, heatmaps, on_rows)
    else:
        result = Predictions(model, probabilities, heatmaps, on_rows)
    if images is not None:
        result.add(images)
    return result
