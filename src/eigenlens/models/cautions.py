"""What training found that changes how the estimate should be read, in words."""

from collections.abc import Iterator

import numpy as np

from eigenlens._core.cautions import Caution
from eigenlens.heads.operating_point import OperatingPoint
from eigenlens.models.shortcuts import Shortcut
from eigenlens.models.training_set import TrainingSet

_MANY_RELATED = 0.2  # real sets of separate pictures have up to a tenth
_MOST_NAMED = 4


def training_cautions(
    data: TrainingSet, shortcuts: list[Shortcut], are_removed: bool, point: OperatingPoint | None
) -> list[Caution]:
    """The cautions of a classifier that was trained on ``data``."""
    given_away = [_of_shortcut(data, shortcut, are_removed) for shortcut in shortcuts]
    return [*_of_related(data), *given_away, *_of_operating_point(point)]


def _of_related(data: TrainingSet) -> Iterator[Caution]:
    sizes = np.bincount(data.groups)
    n_related = int(sizes[sizes > 1].sum())
    if not data.has_given_groups and n_related >= _MANY_RELATED * len(data.groups):
        yield Caution(
            "related",
            f"{n_related:,} of the {len(data.groups):,} training images show the same thing as "
            "another: they are copies, crops, video frames or overlapping tiles. They were held "
            f"out together, so the estimate rests on {len(sizes):,} separate pictures. If you know "
            "which belong together, give groups.",
        )
    if len(lone := np.unique(data.labels[data.is_one_scene])):
        yield Caution(
            "related",
            f"Nearly all the images of {_named(data.classes[lone])} match each other almost "
            "exactly. If they come from one picture or one video, the estimate says nothing of "
            "another: add images taken separately.",
        )


def _of_shortcut(data: TrainingSet, shortcut: Shortcut, is_removed: bool) -> Caution:
    found = (
        f"The images of {_named(data.classes[shortcut.is_marked])} are {shortcut.words}, unlike "
        "the others, which gives them away."
    )
    outcome = (
        "The others were made so too for training, so that neither the model nor the estimate "
        "rests on it."
        if is_removed
        else "These features may learn that in place of the class, and the estimate would not tell."
    )
    advice = (
        "If you can, take all classes from one source. If they truly differ that way, say so "
        f"with --sensitive-to {shortcut.quality} (sensitive_to='{shortcut.quality}')."
    )
    return Caution("shortcut", f"{found} {outcome} {advice}")


def _of_operating_point(point: OperatingPoint | None) -> Iterator[Caution]:
    if point is not None and point.assured_recall < point.wanted_recall:
        yield Caution(
            "operating_point",
            f"With {point.n_images:,} held-out images of what is to be caught, the threshold can "
            f"be expected to catch {point.assured_recall:.1%}, not {point.wanted_recall:.1%}: "
            "add more of them.",
        )


def _named(classes: np.ndarray) -> str:
    names = ", ".join(f"'{name}'" for name in classes[:_MOST_NAMED])
    more = f" and {len(classes) - _MOST_NAMED} more" if len(classes) > _MOST_NAMED else ""
    return f"{'class' if len(classes) == 1 else 'classes'} {names}{more}"
