"""A detector's report."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator

from eigenlens.evaluation.anomalies import detector_summary
from eigenlens.evaluation.named import NamedImages
from eigenlens.images.source import as_source
from eigenlens.report.axes import short_label
from eigenlens.report.heatmaps import Heatmap
from eigenlens.report.page import write_page
from eigenlens.report.rendering import figure_url
from eigenlens.report.score_plots import plot_roc
from eigenlens.report.thumbnails import Thumbnail, picture_url
from eigenlens.storage.atomic import StrPath

_MOST_PICTURES = 12  # in each gallery
_MOST_ROWS = 20  # of the plot of scores
_SIDE = 256
_LONGEST = 2.5  # times a picture's shorter side; of a strip, the part about its peak is shown


def write_report(
    path: StrPath, detector: Any, *, title: str, test: Any = None, training: Any = None
) -> None:
    """Show the evaluation ``test``, the audit ``training``, or both."""
    galleries, figures, rows = {}, {}, []
    if training:
        rows.append(("held-out training images", training.scores, True))
        strangest = training.positions[np.argsort(-training.scores)[:_MOST_PICTURES]]
        scores = np.sort(training.scores)[::-1]
        galleries["training"] = _gallery(detector, training.images, strangest, scores)
    if test:
        rows += [
            (row.label, test.scores[test.labels == row.label], row.is_good) for row in test.classes
        ]
        lowest_first = np.argsort(test.scores)
        for name, is_shown, order in (
            ("misses", ~test.is_good & ~test.is_flagged, lowest_first),
            ("false_alarms", test.is_good & test.is_flagged, lowest_first[::-1]),
            ("caught", ~test.is_good & test.is_flagged, lowest_first),
        ):
            shown = order[is_shown[order]][:_MOST_PICTURES]
            galleries[name] = _gallery(
                detector, test.images, test.positions[shown], test.scores[shown]
            )
        if test.auroc is not None:
            figures["roc"] = _roc_figure(test)
    figures["scores"] = _scores_figure(rows[:_MOST_ROWS], detector.threshold_)
    write_page(
        path,
        "anomaly.html",
        title=title,
        summary=detector_summary(detector),
        results=[result for result in (training, test) if result],
        test=test,
        training=training,
        galleries=galleries,
        figures={name: figure_url(figure) for name, figure in figures.items()},
    )


def _gallery(
    detector: Any, images: NamedImages, positions: np.ndarray, scores: np.ndarray
) -> list[tuple[Thumbnail, float]]:
    source = as_source(detector.preprocessor_.source(images.source), min_side=_SIDE)
    return [
        (
            Thumbnail(images.short_name(images.names[at]), _picture(detector, source.take([at]))),
            score,
        )
        for at, score in zip(positions, scores, strict=False)
    ]


def _picture(detector: Any, image: Any) -> str:
    (part,) = detector.assess(image)
    if part.errors:  # the file has gone since it was scored
        return ""
    cells, shape = part.cell_maps[0], part.shapes[0]
    heatmap = Heatmap.of_anomalies(part, 0)
    picture = np.asarray(heatmap.over(image, int(_SIDE * shape.max() / shape.min())))
    sides = np.array(picture.shape[:2])
    peak = (np.add(np.unravel_index(cells.argmax(), cells.shape), 0.5) / cells.shape) * sides
    shown = np.minimum(sides, _LONGEST * sides.min()).astype(int)
    top, left = np.clip(peak - shown / 2, 0, sides - shown).astype(int)
    return picture_url(picture[top : top + shown[0], left : left + shown[1]])


def _roc_figure(test: Any) -> Figure:
    figure = Figure((3.6, 3.3))
    ax = plot_roc(~test.is_good, test.scores, ax=figure.add_axes((0, 0, 1, 1)))
    ax.plot(test.false_alarm_rate, test.recall, "o", color=ax.lines[-1].get_color(), clip_on=False)
    return figure


def _scores_figure(rows: list[tuple[str, np.ndarray, bool]], threshold: float) -> Figure:
    """A dot for each image, a row for each label, and a line at the threshold."""
    figure = Figure((4.6, 0.45 * len(rows) + 0.3))
    ax, rng = figure.add_axes((0, 0, 1, 1)), np.random.default_rng(0)
    for y, (_, scores, is_good) in enumerate(rows):
        heights = y + rng.uniform(-0.25, 0.25, len(scores))
        color = "#2b6cb0" if is_good else "#d9660b"
        ax.plot(scores, heights, ".", color=color, alpha=0.6, rasterized=len(scores) > 500)
    ax.axvline(threshold, color="0.3", linestyle="--", linewidth=1)
    ax.set_xscale("asinh", linear_width=2)
    ax.xaxis.set_major_locator(
        FixedLocator(np.r_[0, np.outer([1, 10, 100, 1000], [1, 2, 5]).ravel()])
    )
    ax.xaxis.set_major_formatter("{x:g}")
    ax.set_yticks(range(len(rows)), [short_label(row[0]) for row in rows], parse_math=False)
    ax.set(xlabel="Score", ylim=(len(rows) - 0.5, -0.5))
    ax.spines[["top", "right"]].set_visible(False)
    return figure
