"""A detector's verdicts as the rows of `predict`, and their heat maps."""

from typing import Any, NamedTuple

import numpy as np

from eigenlens._core.cautions import Caution
from eigenlens._core.text import count
from eigenlens.models.anomaly_results import AnomalyAssessment, Region
from eigenlens.report.heatmaps import Heatmap, HeatmapFolder
from eigenlens.storage.atomic import StrPath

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


class AnomalyRows:
    """Makes the rows of a stream of assessments, and counts the images of an unexpected size."""

    def __init__(self, detector: Any, heatmaps: StrPath | None) -> None:
        self.detector, self.n_misfits, self.folder = detector, 0, None
        if heatmaps is not None:
            self.folder = HeatmapFolder(heatmaps, detector.preprocessor_, detector.n_jobs)

    def of(
        self, part: AnomalyAssessment, paths: list[str], images: list[Any]
    ) -> list[AnomalyPrediction]:
        usable = [row for row in range(len(paths)) if row not in part.errors]
        stretches = np.abs(np.log(part.shapes[usable] / self.detector.typical_shape_))
        self.n_misfits += int((stretches > np.log(_MOST_STRETCH)).any(axis=1).sum())
        regions, files = [Regions(part.regions(row)) for row in range(len(paths))], {}
        if self.folder is not None:
            entries = [(paths[row], images[row], Heatmap.of_anomalies(part, row)) for row in usable]
            files = dict(zip(usable, self.folder.write(entries), strict=True))
        return [
            AnomalyPrediction(path, "anomaly" if own else "good", score, own, files.get(row))
            for row, (path, score, own) in enumerate(
                zip(paths, part.scores.tolist(), regions, strict=True)
            )
        ]

    def cautions(self) -> list[Caution]:
        if not self.n_misfits:
            return []
        height, width = self.detector.typical_shape_
        message = (
            f"Far from the training images' size of {height}x{width} px: "
            f"{count(self.n_misfits, 'image')}. Each is stretched to fit, so it must show as much "
            "of the part as they did."
        )
        return [Caution("shift", message)]
