"""A detector's verdicts, one row an image."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from eigenlens._core.cautions import Caution
from eigenlens._core.results import Table
from eigenlens._core.text import count
from eigenlens.models.anomaly_results import Region
from eigenlens.report.heatmaps import Heatmap, HeatmapFolder
from eigenlens.storage.atomic import StrPath
from eigenlens.workflows.verdicts import OnRows, Verdicts

_ROWS_SHOWN = 10
_MOST_STRETCH = 3  # of a side, beside the typical training image's


class Regions(tuple[Region, ...]):
    """The regions of one image. In a table they read "left top right bottom; ..."."""

    def __str__(self) -> str:
        return "; ".join("{} {} {} {}".format(*region.box) for region in self)


class AnomalyPrediction(NamedTuple):
    """The verdict on one image. One that cannot be used has only a path and an error.

    Attributes
    ----------
    path : str
        As it was given; for an array, its place in the input, such as "image 3".
    label : "good" or "anomaly"
    score : float
        The peak of the anomaly map. Higher is stranger.
    regions : tuple of Region
        Each with its ``box``, ``area`` and ``score``, the strangest first.
    heatmap : str or None
        The picture's path, if heat maps were asked for.
    error : str or None
    """

    path: str
    label: str | None = None
    score: float | None = None
    regions: Regions | None = None
    heatmap: str | None = None
    error: str | None = None


class AnomalyPredictions(Verdicts):
    """A detector's verdicts so far, from `predict`. Its rows are of `AnomalyPrediction`.

    Attributes
    ----------
    n_anomalies : int
    """

    row_type = AnomalyPrediction

    def __init__(self, model: Any, heatmaps: StrPath | None, on_rows: OnRows | None) -> None:
        super().__init__(model, on_rows)
        self.n_anomalies = self._n_misfits = 0
        self._folder = None
        if heatmaps is not None:
            self._folder = HeatmapFolder(heatmaps, model.preprocessor_, model.n_jobs)

    @property
    def cautions(self) -> list[Caution]:  # type: ignore[override]
        height, width = self.model.typical_shape_
        message = (
            f"Far from the training images' size of {height}x{width} px: "
            f"{count(self._n_misfits, 'image')}. Each is stretched to fit, so it must show as much "
            "of the part as they did."
        )
        return [*self.model.cautions_, *([Caution("shift", message)] if self._n_misfits else [])]

    def tables(self) -> list[Table]:
        """:meta private:"""
        rows = [
            (row.path, row.error or row.label, "" if row.error else f"{row.score:.1f}")
            for row in self.rows[:_ROWS_SHOWN]
        ]
        return [Table(rows, "<<>", ("Image", "Label", "Score"), *self.remarks())]

    def facts(self) -> dict[str, Any]:
        """:meta private:"""
        return super().facts() | {
            "n_anomalies": self.n_anomalies,
            "threshold": self.model.threshold_,
        }

    def entry(self, row: Any) -> dict[str, Any]:
        """:meta private:"""
        return row._asdict() | {"regions": [region._asdict() for region in row.regions or ()]}

    def remarks(self) -> list[str]:
        """:meta private:"""
        return [f"Flagged {self.n_anomalies:,} of {count(self.n_images, 'image')} as anomalies."]

    def _assess(self, images: Any) -> Iterator[Any]:
        return self.model.assess(images)

    def _rows_of(self, part: Any, paths: list[str], images: list[Any]) -> list[Any]:
        self.n_anomalies += int((part.scores > part.threshold).sum())
        usable = [row for row in range(len(paths)) if row not in part.errors]
        stretches = np.abs(np.log(part.shapes[usable] / self.model.typical_shape_))
        self._n_misfits += int((stretches > np.log(_MOST_STRETCH)).any(axis=1).sum())
        regions, files = [Regions(part.regions(row)) for row in range(len(paths))], {}
        if self._folder is not None:
            entries = [(paths[row], images[row], Heatmap.of_anomalies(part, row)) for row in usable]
            files = dict(zip(usable, self._folder.write(entries), strict=True))
        return [
            AnomalyPrediction(path, "anomaly" if own else "good", score, own, files.get(row))
            for row, (path, score, own) in enumerate(
                zip(paths, part.scores.tolist(), regions, strict=True)
            )
        ]
