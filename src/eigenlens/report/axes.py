"""What the plots share."""

from typing import Any

from matplotlib.axes import Axes

from eigenlens._core.text import printable

_LONGEST_LABEL = 32


def axes_or_new(ax: Axes | None) -> Axes:
    """``ax``, or the axes of a new figure that ``pyplot.show`` will show."""
    if ax is not None:
        return ax
    from matplotlib import pyplot  # picks a window system, which the commands have no use for

    return pyplot.subplots(layout="constrained")[1]


def short_label(label: Any) -> str:
    """A label that leaves room for the plot. Long ones often differ only at the end."""
    text, half = printable(label), _LONGEST_LABEL // 2
    return text if len(text) <= _LONGEST_LABEL else f"{text[: half - 1]}…{text[-half:]}"
