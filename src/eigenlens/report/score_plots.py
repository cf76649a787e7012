"""Plots of how well predictions match labels."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm

from eigenlens._core.checks import check_integer
from eigenlens._core.errors import InputError
from eigenlens._core.text import percent
from eigenlens.evaluation.roc import auroc, roc_curve
from eigenlens.evaluation.scores import calibration
from eigenlens.report.axes import axes_or_new, short_label

MOST_NAMED_CLASSES = 30
_MOST_CELLS = 400  # a side; beyond that a cell would be less than a pixel


def plot_confusion(
    y_true: Any,
    y_pred: Any,
    *,
    max_classes: int | None = MOST_NAMED_CLASSES,
    ax: Axes | None = None,
) -> Axes:
    """Draw a confusion matrix: right answers in blue and mistakes in orange, by share of the row.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n,)
    max_classes : int or None, default=30
        With more classes than this, draw those in the commonest confusions, and gather their other
        mistakes in a last column. None draws every class. Names and counts are written in up to 40.
    ax : matplotlib.axes.Axes, optional
        By default, the axes of a new pyplot figure.

    Returns
    -------
    ax : matplotlib.axes.Axes
    """
    y_true, y_pred = _columns(y_true=y_true, y_pred=y_pred)
    labels, positions = np.unique(np.concatenate([y_true, y_pred]), return_inverse=True)
    truth, predicted = np.split(positions, 2)
    shown = np.arange(len(labels))
    if max_classes is not None and len(labels) > check_integer("max_classes", max_classes, 2):
        shown = _most_confused(truth, predicted, max_classes)
    n = len(shown)
    place = np.full(len(labels), n)
    place[shown] = np.arange(n)
    names = [short_label(label) for label in labels[shown].tolist()]
    if n > _MOST_CELLS:  # neighbouring classes share a cell
        place, n = place * _MOST_CELLS // n, _MOST_CELLS
    counts = np.zeros((n + 1, n + 1), int)
    np.add.at(counts, (place[truth], place[predicted]), 1)
    counts = counts[:n, : n + bool(counts[:n, n].any())]
    ax = axes_or_new(ax)
    shares = _draw_cells(ax, counts)
    if n <= 40:
        _write_cells(ax, counts, shares, names)
    else:
        ax.set(xticks=[], yticks=[])
    ax.set(xlabel="Predicted", ylabel="True class")
    if len(shown) < len(labels):
        which = "first {}" if (truth == predicted).all() else "{} most confused"
        ax.set_title(f"The {which.format(len(shown))} of {len(labels):,} classes")
    elif n > 40:
        ax.set_title(f"All {len(labels):,} classes, in order")
    return ax


def plot_calibration(y_true: Any, y_pred: Any, confidence: Any, *, ax: Axes | None = None) -> Axes:
    """Draw accuracy against confidence, in ten bands. A calibrated model lies on the diagonal.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n,)
    confidence : array-like of shape (n,)
        From 0 to 1, such as ``model.predict_proba(X).max(axis=1)``.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    ax : matplotlib.axes.Axes
    """
    y_true, y_pred, confidence = _columns(y_true=y_true, y_pred=y_pred, confidence=confidence)
    if not (is_share := (confidence >= 0) & (confidence <= 1)).all():
        raise InputError(f"confidence must be from 0 to 1, but holds {confidence[~is_share][0]}.")
    bands = calibration(y_true == y_pred, confidence)
    ax = axes_or_new(ax)
    ax.plot([0, 1], [0, 1], color="0.7", linestyle="--", linewidth=1)
    areas = 15 + 300 * bands.n_images / bands.n_images.max()
    ax.scatter(bands.confidence, bands.accuracy, areas, color="tab:blue", alpha=0.8, clip_on=False)
    for x, y, n_images, area in zip(*bands, areas, strict=True):
        below = 0, -3 - area**0.5 / 2
        ax.annotate(
            f"{n_images:,}",
            (x, y),
            below,
            textcoords="offset points",
            ha="center",
            va="top",
            size=8,
        )
    ax.set(xlim=(0, 1.05), ylim=(-0.08, 1.05), xlabel="Confidence", ylabel="Share right")
    ax.set_title(f"Expected calibration error {bands.error:.3f}")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def plot_roc(y_true: Any, scores: Any, *, positive: Any = True, ax: Axes | None = None) -> Axes:
    """Draw the share of one class that is caught against the false alarms, at every threshold.

    Parameters
    ----------
    y_true : array-like of shape (n,)
    scores : array-like of shape (n,)
        Higher for the class to catch, such as its column of ``model.predict_proba(X)``.
    positive : label, default=True
        The class to catch. Draw on the same axes again to add another.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    ax : matplotlib.axes.Axes
    """
    y_true, scores = _columns(y_true=y_true, scores=scores)
    is_positive, scores = y_true == positive, scores.astype(float)
    if (area := auroc(is_positive, scores)) is None:
        raise InputError(f"y_true must hold both positive={positive!r} and other labels.")
    ax = axes_or_new(ax)
    if not ax.lines:
        ax.plot([0, 1], [0, 1], color="0.7", linestyle="--", linewidth=1)
    name = "" if positive is True else f" {short_label(positive)}:"
    label = f"{name} AUROC {percent(area)}"  # the space keeps a name such as "_a" in the legend
    ax.plot(*roc_curve(is_positive, scores), label=label, clip_on=False)
    ax.set(xlim=(-0.02, 1), ylim=(0, 1.02), xlabel="False alarms", ylabel="Caught")
    ax.spines[["top", "right"]].set_visible(False)
    for entry in ax.legend(loc="lower right", frameon=False, fontsize=8).get_texts():
        entry.set_parse_math(False)
    return ax


def _columns(**named: Any) -> list[np.ndarray]:
    columns = [np.asarray(values) for values in named.values()]
    shapes = [column.shape for column in columns]
    if len(set(shapes)) > 1 or len(shapes[0]) != 1 or not shapes[0][0]:
        found = ", ".join(f"{name} has {shape}" for name, shape in zip(named, shapes, strict=True))
        raise InputError(f"Expected one value for each image, but of the shapes, {found}.")
    return columns


def _most_confused(truth: np.ndarray, predicted: np.ndarray, n_classes: int) -> np.ndarray:
    """The classes of the commonest confusions, or the first classes if there are none."""
    wrong = np.column_stack([truth, predicted])[truth != predicted]
    pairs, counts = np.unique(wrong, axis=0, return_counts=True)
    ranked = pairs[np.argsort(-counts, kind="stable")].ravel() if len(pairs) else np.unique(truth)
    return np.sort(list(dict.fromkeys(ranked))[:n_classes])


def _draw_cells(ax: Axes, counts: np.ndarray) -> np.ndarray:
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    is_right = np.eye(len(counts), counts.shape[1], dtype=bool)
    for palette, hidden in (("Blues", ~is_right), ("Oranges", is_right)):
        cells = np.ma.array(shares, mask=hidden | (counts == 0))
        # The root, from below zero, keeps a single mistake visible in a large class.
        ax.imshow(cells, cmap=palette, norm=PowerNorm(0.5, -0.02, 1.2), interpolation="none")
    return shares


def _write_cells(ax: Axes, counts: np.ndarray, shares: np.ndarray, names: list[str]) -> None:
    size = 10 if len(names) <= 12 else 8
    headings = [*names, "(others)"][: counts.shape[1]]
    tilt: dict[str, Any] = {"rotation": 50, "ha": "right", "rotation_mode": "anchor"}
    ax.set_xticks(range(len(headings)), headings, size=size, parse_math=False, **tilt)
    ax.set_yticks(range(len(names)), names, size=size, parse_math=False)
    lines: dict[str, Any] = {"color": "0.9", "linewidth": 0.5}
    ax.hlines(np.arange(1, len(names)) - 0.5, -0.5, len(headings) - 0.5, **lines)
    ax.vlines(np.arange(1, len(headings)) - 0.5, -0.5, len(names) - 0.5, **lines)
    for row, column in np.argwhere(counts):
        color = "white" if shares[row, column] > 0.45 else "black"
        text = str(counts[row, column])
        ax.text(
            column, row, text, ha="center", va="center", color=color, size=size, in_layout=False
        )
