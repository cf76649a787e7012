"""A model's verdicts, one row an image, and what they say of the batch as a whole."""

import math
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import chain, islice, tee
from typing import Any, NamedTuple

from eigenlens._core.cautions import Caution
from eigenlens._core.errors import InputError
from eigenlens._core.results import Result, Skipped, Table
from eigenlens._core.text import class_names, count, percent
from eigenlens.evaluation.named import NamedImages
from eigenlens.evaluation.shift import ShiftTest
from eigenlens.storage.atomic import StrPath
from eigenlens.workflows.anomaly_rows import AnomalyPrediction, AnomalyRows
from eigenlens.workflows.describe import is_detector

_OVERSIZED = 9  # times the area of a typical training image
_LISTED_AHEAD = 10_000
_ROWS_SHOWN = 10
_OF_CLASSES = ("n_unfamiliar", "n_oversized")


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
    """

    path: str
    label: str | None = None
    confidence: float | None = None
    unfamiliar: bool | None = None
    error: str | None = None
    probabilities: dict[str, float] | None = None
    novelty: float | None = None


class Predictions(Result):
    """The verdicts so far, from `predict`.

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
        The model's own, and one of kind "shift" if the images as a whole have drifted.
    """

    row_type: Any = Prediction
    n_anomalies = 0

    def __init__(
        self, model: Any, probabilities: bool, on_rows: Callable[[list[Any]], None] | None
    ) -> None:
        self.model = model
        self.rows: list[Any] = []
        self.counts: Counter[str] = Counter()
        self.n_images = self.n_unreadable = self.n_unfamiliar = self.n_oversized = 0
        self.probability_names = class_names(model) if probabilities else []
        self._on_rows = on_rows or self.rows.extend

    @cached_property
    def _shift(self) -> ShiftTest:
        return ShiftTest(self.model)

    @property
    def cautions(self) -> list[Caution]:  # type: ignore[override]
        return [*self.model.cautions_, *self._shift.cautions()]

    def add(self, images: Any) -> None:
        """Judge further images, such as a camera's next frames, as part of the same batch.

        Parameters
        ----------
        images : as for `predict`
        """
        images, paths, originals = self._with_paths(images)
        for part in self._assess(images):
            given = list(islice(paths, len(part.names)))
            rows = self._rows_of(part, given, list(islice(originals, len(given))))
            for row, error in part.errors.items():
                rows[row] = self.row_type(given[row], error=Skipped.of(given[row], error).reason)
            self.n_images += len(rows)
            self.n_unreadable += len(part.errors)
            self.counts.update(row.label for row in rows if row.error is None)
            self._on_rows(rows)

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
        totals = ("n_images", "n_unreadable", "n_unfamiliar", "n_oversized")
        rows = {"predictions": list(map(self.entry, self.rows))} if self.rows else {}
        return rows | {name: getattr(self, name) for name in totals}

    def entry(self, row: Any) -> dict[str, Any]:
        """A row as the JSON has it.

        :meta private:
        """
        entry = row._asdict()
        if not self.probability_names:
            entry.pop("probabilities", None)
        return entry

    def _assess(self, images: Any) -> Iterator[Any]:
        return self.model.assess(images, recognise=False)

    def _rows_of(self, part: Any, paths: list[str], images: list[Any]) -> list[Any]:
        """A row for each image of an assessment. Those of unusable images are replaced later."""
        names, wanted = class_names(self.model), self.probability_names
        usable = [row for row in range(len(paths)) if row not in part.errors]
        self._shift.add(part.remoteness[usable], part.proba[usable])
        self.n_unfamiliar += int(part.unfamiliar[usable].sum())
        largest = _OVERSIZED * math.prod(self.model.typical_shape_)
        self.n_oversized += int((part.shapes[usable].prod(axis=1) >= largest).sum())
        columns = part.predicted.tolist(), part.unfamiliar.tolist(), part.remoteness.tolist()
        return [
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

    def _with_paths(self, images: Any) -> tuple[Any, Iterator[str], Iterator[Any]]:
        """The images as ``assess`` takes them, their names, and each again in a batch of one."""
        if isinstance(images, Iterator):
            first = list(islice(images, _LISTED_AHEAD))
            if len(first) == _LISTED_AHEAD:
                images, given, originals = tee(chain(first, images), 3)
                return images, _names(given), ([image] for image in originals)
            images = first  # a known number is shared out evenly, and its progress bar has an end
        named = NamedImages(images)
        return named.source, iter(named.names.tolist()), named.source.chunks(1)


class AnomalyPredictions(Predictions):
    """A detector's verdicts so far, from `predict`. Its rows are of `AnomalyPrediction`.

    Attributes
    ----------
    n_anomalies : int
    """

    row_type = AnomalyPrediction

    def __init__(self, model: Any, heatmaps: StrPath | None, on_rows: Any) -> None:
        super().__init__(model, False, on_rows)
        self._rows = AnomalyRows(model, heatmaps)

    @property
    def cautions(self) -> list[Caution]:  # type: ignore[override]
        return [*self.model.cautions_, *self._rows.cautions()]

    def tables(self) -> list[Table]:
        """:meta private:"""
        rows = [
            (row.path, row.error or row.label, "" if row.error else f"{row.score:.1f}")
            for row in self.rows[:_ROWS_SHOWN]
        ]
        title = f"Flagged {self.n_anomalies:,} of {count(self.n_images, 'image')}"
        return [Table(rows, "<<>", ("Image", "Label", "Score"), title)]

    def facts(self) -> dict[str, Any]:
        """:meta private:"""
        facts = {name: value for name, value in super().facts().items() if name not in _OF_CLASSES}
        return facts | {"n_anomalies": self.n_anomalies, "threshold": self.model.threshold_}

    def entry(self, row: Any) -> dict[str, Any]:
        """:meta private:"""
        return row._asdict() | {"regions": [region._asdict() for region in row.regions or ()]}

    def _assess(self, images: Any) -> Iterator[Any]:
        return self.model.assess(images)

    def _rows_of(self, part: Any, paths: list[str], images: list[Any]) -> list[Any]:
        self.n_anomalies += int((part.scores > part.threshold).sum())
        return self._rows.of(part, paths, images)


def predict(
    model: Any,
    images: Any = None,
    *,
    probabilities: bool = False,
    heatmaps: StrPath | None = None,
    on_rows: Callable[[list[Any]], None] | None = None,
) -> Predictions:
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
        A folder for a PNG of each image under its map.
    on_rows : callable, optional
        Gets each list of rows as soon as it is ready. The rows are then not kept, so an iterator
        of any length takes constant memory.

    Returns
    -------
    result : Predictions
        With ``rows`` and ``cautions``. It shows itself in a notebook.
    """
    result: Predictions
    if is_detector(model, "predict"):
        if probabilities:
            raise InputError("An anomaly detector gives scores, not probabilities.")
        result = AnomalyPredictions(model, heatmaps, on_rows)
    elif heatmaps is not None:
        raise InputError("Heat maps need an anomaly detector.")
    else:
        result = Predictions(model, probabilities, on_rows)
    if images is not None:
        result.add(images)
    return result


def _names(images: Iterable[Any]) -> Iterator[str]:
    for number, image in enumerate(images):
        yield os.fsdecode(image) if isinstance(image, str | os.PathLike) else f"image {number}"
