"""A scene with its tiles' classes drawn over it."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, hsv_to_rgb
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from eigenlens.images.layout import luma
from eigenlens.models.scene import SceneMap, classify_scene
from eigenlens.report.axes import axes_or_new, short_label

_MOST_IN_LEGEND = 60
_MOST_NUMBERED_SIDE = 32  # tiles along the longer side
_OPACITY = 0.55


def plot_map(
    model: Any, image: Any, *, tile_size: Any = None, overlap: float = 0.0, ax: Axes | None = None
) -> Axes:
    """Classify a large image tile by tile, and draw the classes over it with a legend.

    Parameters
    ----------
    model : fitted ImageClassifier
    image : path, PIL image or array
    tile_size : int or (height, width), optional
        In the image's pixels. By default, the typical size of the training images.
    overlap : float, default=0.0
        The share of a tile that its neighbour covers too, from 0 to below 1.
    ax : matplotlib.axes.Axes, optional
        By default, the axes of a new pyplot figure.

    Returns
    -------
    ax : matplotlib.axes.Axes
    """
    scene = classify_scene(model, image, tile_size=tile_size, overlap=overlap)
    return draw_map(scene, axes_or_new(ax))


def draw_map(scene: SceneMap, ax: Axes) -> Axes:
    """Where tiles overlap, each colours its middle."""
    (height, width), counts = scene.shape, scene.counts()
    colors = _class_colors(len(scene.names), list(counts))
    y_edges = _edges(scene.tops, scene.tile[0], scene.stride[0])
    x_edges = _edges(scene.lefts, scene.tile[1], scene.stride[1])
    ys, xs = ((edges[:-1] + edges[1:]) / 2 for edges in (y_edges, x_edges))
    grey = luma(scene.preview)[..., 0]
    ax.imshow(grey, cmap="gray", vmin=-40, vmax=255, extent=(0, width, height, 0))
    limits: dict[str, Any] = {"vmin": -0.5, "vmax": len(colors) - 0.5, "rasterized": True}
    ax.pcolormesh(
        x_edges, y_edges, scene.labels, cmap=ListedColormap(colors), alpha=_OPACITY, **limits
    )
    # Past ten classes colours alone are hard to tell apart.
    is_numbered = len(counts) > 10 and max(scene.labels.shape) <= _MOST_NUMBERED_SIDE
    ranks = {label: rank for rank, label in enumerate(counts, 1)}
    if is_numbered:
        box = {"facecolor": "white", "alpha": 0.7, "linewidth": 0, "pad": 1}
        for (row, column), label in np.ndenumerate(scene.labels):
            corner = x_edges[column], y_edges[row]
            text = str(ranks[int(label)])
            ax.annotate(
                text, corner, (2, -2), textcoords="offset points", va="top", size=7, bbox=box
            ).set_in_layout(False)
    handles: list[Any] = [
        Patch(
            color=colors[label],
            alpha=0.75,
            label=f"{ranks[label]}. " * is_numbered
            + f"{short_label(scene.names[label])} ({n_tiles / scene.labels.size:.1%})",
        )
        for label, n_tiles in list(counts.items())[:_MOST_IN_LEGEND]
    ]
    if len(counts) > _MOST_IN_LEGEND:
        handles.append(Patch(alpha=0, label=f"and {len(counts) - _MOST_IN_LEGEND} rarer classes"))
    if scene.unfamiliar.any():
        rows, columns = np.nonzero(scene.unfamiliar)
        size = min(8, 250 / max(scene.labels.shape))
        marks: dict[str, Any] = {"marker": "X", "mfc": "black", "mec": "white", "linestyle": ""}
        ax.plot(xs[columns], ys[rows], markersize=size, mew=size / 12, **marks)
        handles.append(Line2D([], [], markersize=9, label="unlike the training images", **marks))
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
    ax.set(xlim=(0, width), ylim=(height, 0))
    return ax


def _edges(starts: np.ndarray, tile: int, stride: int) -> np.ndarray:
    return np.concatenate([[0], starts[:-1] + (tile + stride) / 2, [starts[-1] + tile]])


def _class_colors(n_classes: int, commonest_first: list[int]) -> np.ndarray:
    """With up to 20 classes, a class has one colour in every map of its model."""
    pairs = colormaps["tab20"](np.arange(20))[:, :3]
    steps = np.arange(n_classes)
    spread = hsv_to_rgb(np.column_stack([steps * 0.618 % 1, 1 - steps % 2 / 2, 1 - steps % 3 / 4]))
    # Without the greys, which would not show on the grey scene.
    palette = np.vstack([np.delete(pairs[::2], 7, 0), np.delete(pairs[1::2], 7, 0), spread])
    colors = palette[:n_classes].copy()
    if n_classes > 20:
        colors[commonest_first] = palette[: len(commonest_first)]
    return colors
