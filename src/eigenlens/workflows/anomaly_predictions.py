"""A detector's verdicts, one row an image."""

from collections.abc import Iterator
from typing import Any

from eigenlens._core.cautions import Caution
from eigenlens._core.results import Table
from eigenlens._core.text import count
from eigenlens.storage.atomic import StrPath
from eigenlens.workflows.anomaly_rows import AnomalyPrediction, AnomalyRows
from eigenlens.workflows.verdicts import OnRows, Verdicts

_ROWS_SHOWN = 10


class AnomalyPredictions(Verdicts):
    """A detector's verdicts so far, from `predict`. Its rows are of `AnomalyPrediction`.

    Attributes
    ----------
    n_anomalies : int
    """

    row_type = AnomalyPrediction

    def __init__(self, model: Any, heatmaps: StrPath | None, on_rows: OnRows | None) -> None:
        super().__init__(model, on_rows)
        self.n_anomalies = 0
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
        return self._rows.of(part, paths, images)
