"""Whole figures, sized for their content, as files or as parts of the page."""

import io
import warnings
from pathlib import Path
from typing import IO, Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from eigenlens._core.errors import InputError
from eigenlens.evaluation.scores import Scores
from eigenlens.report.filter_plots import drawable_banks, filter_rows, plot_filters
from eigenlens.report.score_plots import (
    MOST_NAMED_CLASSES,
    plot_calibration,
    plot_confusion,
    plot_roc,
)
from eigenlens.report.thumbnails import data_url
from eigenlens.storage.atomic import atomic_write

_FORMATS = ("png", "jpg", "jpeg", "svg", "pdf")
_FILTER_INCHES = 0.42
_MOST_CURVES = 10


def filters_figure(model: Any) -> Figure:
    """Each of a model's networks that has filters, one below the other."""
    banks = drawable_banks(model)
    rows = [filter_rows(network) for _, network in banks]
    heights = [len(own) + 1.5 for own in rows]
    n_columns = max(len(filters) for own in rows for _, filters in own)
    inches = min(_FILTER_INCHES, 30 / max(n_columns, sum(heights)))
    figure = Figure((max(n_columns, 4) * inches + 1, sum(heights) * inches))
    top = sum(heights)
    for (title, network), own, height in zip(banks, rows, heights, strict=True):
        top -= height
        box = 0, (top + 0.6) / sum(heights), 1, len(own) / sum(heights)
        ax = plot_filters(network, ax=figure.add_axes(box, anchor="W"))
        ax.set_title("")
        ax.set_title(title, loc="left", size=10)
    return figure


def confusion_figures(result: Scores) -> list[Figure]:
    """One matrix; or, of many classes, the most confused by name and then all of them."""
    names, n_classes = np.array(result.names), len(result.classes)
    figures = []
    for limit in (MOST_NAMED_CLASSES, None)[: 1 + (n_classes > MOST_NAMED_CLASSES)]:
        figures.append(Figure())
        ax = figures[-1].add_axes((0, 0, 1, 1))
        plot_confusion(names[result.truth], names[result.predicted], max_classes=limit, ax=ax)
        n_named = len(ax.get_yticks())
        inches = min(max(0.55 * n_named, 2.2), 2.7 + 0.13 * n_named) if n_named else 5.5
        figures[-1].set_size_inches(inches, inches)
    return figures


def roc_figures(result: Scores) -> list[Figure]:
    """At most one: the curve of the rarer of two classes, or those of the weakest of more."""
    judged = [row for row in result.classes if row.auroc is not None]
    if not judged:
        return []
    if len(result.names) == 2:
        judged = [min(judged[::-1], key=lambda row: row.n_images)]
    figure = Figure((3.6, 3.3))
    ax = figure.add_axes((0, 0, 1, 1))
    names = np.array(result.names)
    for row in sorted(judged, key=lambda row: row.auroc or 0)[:_MOST_CURVES]:
        label = result.names.index(row.label)
        plot_roc(names[result.truth], result.proba[:, label], positive=row.label, ax=ax)
        false_alarms = np.mean(result.predicted[result.truth != label] == label)
        ax.plot(false_alarms, row.recall or 0, "o", color=ax.lines[-1].get_color(), clip_on=False)
    return [figure]


def calibration_figure(result: Scores) -> Figure:
    figure = Figure((3.6, 3.3))
    ax = figure.add_axes((0, 0, 1, 1))
    plot_calibration(result.truth, result.predicted, result.confidence, ax=ax)
    return figure


def figure_format(path: str) -> str:
    """The format that a file's name asks for."""
    suffix = Path(path).suffix.lower().removeprefix(".") or "png"
    if suffix not in _FORMATS:
        raise InputError(f"Cannot draw {path}: its name must end in .png, .jpg, .svg or .pdf.")
    return suffix


def save_figure(figure: Figure, path: str) -> None:
    with atomic_write(path) as file:
        _render(figure, file, figure_format(path))


def figure_url(figure: Figure) -> str:
    """The figure as SVG in a data URL, whose text the browser sets in any script."""
    file = io.BytesIO()
    _render(figure, file, "svg")
    return data_url("image/svg+xml", file.getvalue())


def _render(figure: Figure, file: IO[bytes], file_format: str) -> None:
    # Only a picture that we or Matplotlib signed may be replaced, and Matplotlib signs no JPEG.
    mark: Any = {"pil_kwargs": {"comment": "eigenlens"}} if file_format in ("jpg", "jpeg") else {}
    with matplotlib.rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
        # A browser has its own fonts; in other formats the glyph is drawn as a box.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure.savefig(file, format=file_format, dpi=130, bbox_inches="tight", **mark)
