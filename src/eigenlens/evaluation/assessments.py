"""The steps that scoring a classifier and scoring a detector share."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from eigenlens._core.cautions import Caution
from eigenlens._core.errors import InputError
from eigenlens._core.results import Skipped
from eigenlens._core.text import count, some
from eigenlens.evaluation.named import NamedImages


def assess_all(
    model: Any, images: NamedImages, *fields: str
) -> tuple[np.ndarray, list[Skipped], list[np.ndarray]]:
    """The positions of the usable images, the other images, and some fields for all of them."""
    errors: dict[int, InputError] = {}
    columns, n_rows = [], 0
    for part in model.assess(images.source):
        errors |= {n_rows + row: error for row, error in part.errors.items()}
        n_rows += len(part.names)
        columns.append([getattr(part, name) for name in fields])
    if len(errors) == n_rows:
        raise InputError(f"No image could be scored. {errors[0]}")
    return (
        np.delete(np.arange(n_rows), list(errors)),
        [Skipped.of(images.names[row], error) for row, error in errors.items()],
        [np.concatenate(column) for column in zip(*columns, strict=True)],
    )


def caution_of_known(images: NamedImages, paths: Sequence[str], n_usable: int) -> list[Caution]:
    """One of kind "in_training", if any of the usable images were."""
    if not paths:
        return []
    message = "Every test image was also in training, so these scores say nothing of new images."
    if len(paths) < n_usable:
        names = some(map(images.short_name, paths), 3)
        message = (
            f"Also in training, and so not scored: {count(len(paths), 'test image')} ({names})."
        )
    return [Caution("in_training", message)]
