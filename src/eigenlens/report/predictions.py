"""A model's verdicts on files, one row an image."""

import math
from collections.abc import Iterator
from itertools import chain, islice, tee
from typing import Any, NamedTuple

import numpy as np

from eigenlens._core.text import class_names
from eigenlens.evaluation.scores import Skipped

COLUMNS = ("path", "label", "confidence", "unfamiliar", "error")
_OVERSIZED = 9  # times the area of a typical training image
_LISTED_AHEAD = 10_000


class Prediction(NamedTuple):
    """`COLUMNS` come first. An image that cannot be used has only a path and an error."""

    path: str
    label: str | None
    confidence: float | None
    unfamiliar: bool | None
    error: str | None
    proba: np.ndarray
    is_oversized: bool = False


def predictions(model: Any, paths: Iterator[str]) -> Iterator[list[Prediction]]:
    """The rows for any number of paths, a chunk at a time, with each path as it was given."""
    names, largest = class_names(model), _OVERSIZED * math.prod(model.typical_shape_)
    first = list(islice(paths, _LISTED_AHEAD))
    given, to_assess = tee(chain(first, paths))
    # A known number of images is shared out evenly, and gets a progress bar with an end.
    for part in model.assess(first if len(first) < _LISTED_AHEAD else to_assess):
        likeliest, confidence = part.proba.argmax(axis=1).tolist(), part.proba.max(axis=1).tolist()
        unfamiliar = part.unfamiliar.tolist()
        is_oversized = (part.shapes.prod(axis=1) >= largest).tolist()
        rows = []
        for i, path in enumerate(islice(given, len(part.names))):
            if i in part.errors:
                reason = Skipped.of(path, part.errors[i]).reason
                rows.append(Prediction(path, None, None, None, reason, part.proba[i]))
            else:
                verdict = names[likeliest[i]], confidence[i], unfamiliar[i]
                rows.append(Prediction(path, *verdict, None, part.proba[i], is_oversized[i]))
        yield rows
