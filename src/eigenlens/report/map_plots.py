"""A scene with its classes, or the model's confidence in them, drawn over it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from eigenlens.images.layout import luma
from eigenlens.models.scene import PREVIEW_SIDE, ClassifiedScene, classify_scene
from eigenlens.report.axes import axes_or_new, short_label
from eigenlens.report.map_colors import class_colors

_MOST_IN_LEGEND = 60
_MOST_NUMBERED_SIDE = 32  # cells along the longer side
_MOST_MARKS_A_SIDE = 80
_OPACITY = 0.45
_MARKS: dict[str, Any] = {"marker": "X", "mfc": "black", "mec": "white", "linestyle": ""}


def plot_map(
    model: Any,
    image: Any,
    *,
    stride: Any = None,
    tile_size: Any = None,
    overlap: float = 0.0,
    colors: Mapping[Any, str] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Classify a scene, and draw the classes over it with a legend.

    Parameters
    ----------
    model : fitted ImageClassifier or SceneClassifier
    image : path, PIL image or array of shape (H, W) or (H, W, C)
    stride, tile_size, overlap, colors
        As for `map_scene`.
    ax : matplotlib.axes.Axes, optional
        By default, the axes of a new pyplot figure.

    Returns
    -------
    ax : matplotlib.axes.Axes
        Its data coordinates are the scene's pixels.
    """
    scene = classify_scene(model, image, stride=stride, tile_size=tile_size, overlap=overlap)
    return draw_map(scene, class_colors(scene.names, colors), axes_or_new(ax))


def map_figure(scene: ClassifiedScene, colors: np.ndarray, *, confidence: bool = False) -> Figure:
    figure = Figure((9, 9))
    draw_map(scene, colors, figure.add_axes((0, 0, 1, 1)), confidence=confidence)
    return figure


def draw_map(
    scene: ClassifiedScene, colors: np.ndarray, ax: Axes, *, confidence: bool = False
) -> Axes:
    """Where there is no data, nothing is drawn."""
    down, across = scene.axes
    picture = scene.picture()
    grey = np.ma.masked_array(luma(picture)[..., 0], ~picture.any(axis=2) & ~scene.has_data.all())
    ax.imshow(grey, cmap="gray", vmin=-120, vmax=255, extent=(0, across.length, down.length, 0))
    step = -(-max(len(down), len(across)) // PREVIEW_SIDE)
    labels = scene.store.whole("labels", step)
    bottom, right = (
        axis.origin + n * step * axis.stride
        for axis, n in zip(scene.axes, labels.shape, strict=True)
    )
    layer: dict[str, Any] = {"extent": (across.origin, right, bottom, down.origin)}
    layer["interpolation"] = "nearest"
    if confidence:
        values = np.ma.masked_array(scene.store.whole("confidence", step), labels == 0)
        shown = ax.imshow(values, cmap="viridis", vmin=1 / len(colors), vmax=1, alpha=0.8, **layer)
        ax.figure.colorbar(shown, cax=ax.inset_axes((1.02, 0, 0.03, 1)), label="Confidence")
    else:
        opacity = np.full((len(colors), 1), round(255 * _OPACITY))
        table = np.pad(np.hstack([colors, opacity]), [(1, 0), (0, 0)]).astype(np.uint8)
        ax.imshow(table[labels], **layer)
        _add_legend(scene, colors, labels, ax)
    ax.set(xlim=(0, across.length), ylim=(down.length, 0))
    _show_coordinates(scene, ax)
    return ax


def _add_legend(scene: ClassifiedScene, colors: np.ndarray, labels: np.ndarray, ax: Axes) -> None:
    order, (down, across) = scene.commonest_first(), scene.axes
    # Past ten classes colours alone are hard to tell apart.
    is_numbered = len(order) > 10 and max(labels.shape) <= _MOST_NUMBERED_SIDE
    ranks = {label: rank for rank, label in enumerate(order, 1)}
    box = {"facecolor": "white", "alpha": 0.7, "linewidth": 0, "pad": 1}
    for row, column in np.argwhere(labels) if is_numbered else ():
        text, corner = str(ranks[labels[row, column] - 1]), (across.edges[column], down.edges[row])
        ax.annotate(
            text, corner, (2, -2), textcoords="offset points", va="top", size=7, bbox=box
        ).set_in_layout(False)
    shares = scene.n_pixels / max(1, scene.n_pixels.sum())
    handles: list[Any] = [
        Patch(
            color=colors[label] / 255,
            alpha=0.7,
            label=f"{ranks[label]}. " * is_numbered
            + f"{short_label(scene.names[label])} ({shares[label]:.1%})",
        )
        for label in order[:_MOST_IN_LEGEND]
    ]
    if len(order) > _MOST_IN_LEGEND:
        handles.append(Patch(alpha=0, label=f"and {len(order) - _MOST_IN_LEGEND} rarer classes"))
    step = -(-max(len(down), len(across)) // _MOST_MARKS_A_SIDE)
    if scene.n_unfamiliar and (unfamiliar := scene.store.whole("unfamiliar", step)).any():
        ys, xs = (
            (axis.edges[step * cells] + axis.edges[step * cells + 1]) / 2
            for axis, cells in zip(scene.axes, np.nonzero(unfamiliar), strict=True)
        )
        size = min(8, 350 / max(unfamiliar.shape))
        ax.plot(xs, ys, markersize=size, mew=size / 12, **_MARKS)
        handles.append(Line2D([], [], markersize=9, label="unlike the training data", **_MARKS))
    legend = ax.legend(
        handles,
        [handle.get_label() for handle in handles],
        loc="upper left",
        bbox_to_anchor=(1.01, 1),
        ncols=1 + (len(handles) > 31),
        frameon=False,
    )
    for entry in legend.get_texts():
        entry.set_parse_math(False)


def _show_coordinates(scene: ClassifiedScene, ax: Axes) -> None:
    """Label the sides of a scene that is not turned with its own coordinates."""
    place = scene.georeference
    if place is None or place.transform.b or place.transform.d:
        return
    ax.set(xticks=[], yticks=[])
    a, _, c, _, e, f = place.transform[:6]
    bottom = ax.secondary_xaxis("bottom", (lambda x: a * x + c, lambda x: (x - c) / a))
    left = ax.secondary_yaxis("left", (lambda y: e * y + f, lambda y: (y - f) / e))
    for side in (bottom, left):
        side.ticklabel_format(style="plain", useOffset=False)
    bottom.set_xlabel(short_label(place.crs or ""), parse_math=False)
