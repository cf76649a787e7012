"""The learned filters, as in figures 4 and 5 of the QPCANet paper."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from sklearn.utils.validation import check_is_fitted

from eigenlens._core.errors import InputError
from eigenlens.evaluation.description import filter_banks
from eigenlens.report.axes import axes_or_new

_GAP = 0.12  # between filters, as a share of a cell


def plot_filters(model: Any, *, ax: Axes | None = None) -> Axes:
    """Draw a network's filters at its finest scale, each scaled from black to white.

    A column is a filter. A row is one stage's quaternion part (S, I, J, K) or channel.

    Parameters
    ----------
    model : fitted QPCANet, PCANet or ImageClassifier
        Of a classifier, the first of its ``networks_`` that has filters is drawn.
    ax : matplotlib.axes.Axes, optional
        By default, the axes of a new pyplot figure.

    Returns
    -------
    ax : matplotlib.axes.Axes
    """
    check_is_fitted(model)
    network = drawable_banks(model)[0][1]
    rows, ax = filter_rows(network), axes_or_new(ax)
    for y, (_, filters) in enumerate(rows):
        for x, taps in enumerate(filters):
            height, width = (1 - _GAP) / 2 * np.array(taps.shape) / max(taps.shape)
            extent = x + 1 - width, x + 1 + width, y + height, y - height
            ax.imshow(
                _scaled(taps), cmap="gray", vmin=0, vmax=1, extent=extent, interpolation="none"
            )
    n_columns = max(len(filters) for _, filters in rows)
    ax.set(xlim=(0.5, n_columns + 0.5), ylim=(len(rows) - 0.5, -0.5), facecolor="#a9c6e8")
    ax.set_xticks(range(1, n_columns + 1, -(-n_columns // 16)))
    ax.set_yticks(range(len(rows)), [name for name, _ in rows])
    ax.set_title(network.describe())
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    return ax


def drawable_banks(model: Any) -> list[tuple[str, Any]]:
    """The titles and networks that have filters, of which there must be some."""
    if hasattr(model, "networks_"):
        banks = filter_banks(model)
    elif hasattr(model, "extractor_"):
        banks = [(model.extractor_.describe(), model.extractor_)]
    elif hasattr(model, "filters_"):
        banks = [(model.describe(), model)] if len(model.filters_) else []
    else:
        raise InputError(f"A {type(model).__name__} has no filters to plot.")
    if not banks:
        raise InputError("This model has no filters to plot: it uses colour histograms alone.")
    return banks


def filter_rows(network: Any) -> list[tuple[str, np.ndarray]]:
    """A name and the (L, k1, k2) taps for each part or channel of each stage."""
    if not hasattr(network, "settings"):  # a detector's one stage
        return [(f"Scale {scale}", bank) for scale, bank in enumerate(network.filters_, 1)]
    rows = []
    for stage, bank in enumerate(network.filters_, 1):
        depth = bank.shape[3]
        parts = {1: [""], 3: ["R", "G", "B"]}.get(depth, [f"band {i + 1}" for i in range(depth)])
        if network.settings().is_quaternion:
            parts = ["S", "I", "J", "K"]
        rows += [(f"Stage {stage} {part}".strip(), bank[..., i]) for i, part in enumerate(parts)]
    return rows


def _scaled(taps: np.ndarray) -> np.ndarray:
    """From 0 to 1. A part that is flat but for rounding is grey, not stretched into noise."""
    span = np.ptp(taps)
    return (taps - taps.min()) / span if span > 1e-6 else np.full(taps.shape, 0.5)
