"""What training's held-out scores and digests say of the training set itself."""

from typing import Any, NamedTuple

import numpy as np

from eigenlens._core.text import class_names
from eigenlens.evaluation.scores import Scores


class Suspect(NamedTuple):
    """A training image that the other images would label otherwise.

    Attributes
    ----------
    path : str
        As it was given; for an array, its place in the input, such as "image 3".
    label, suggested : str
    label_probability, suggested_probability : float
        From a model that saw neither this image nor its group.
    position : int
        Its place in the input.
    """

    path: str
    label: str
    suggested: str
    label_probability: float
    suggested_probability: float
    position: int


class Conflict(NamedTuple):
    """Copies of one picture that lie in different classes.

    Attributes
    ----------
    paths, labels : list of str
    identical : bool
        Or else they were saved again, resized or turned.
    positions : list of int
        Their places in the input.
    """

    paths: list[str]
    labels: list[str]
    identical: bool
    positions: list[int]


def suspect_labels(model: Any, paths: np.ndarray) -> list[Suspect]:
    """The images whose held-out prediction is not their label, most suspect first."""
    notes, names = model.training_notes_, class_names(model)
    proba = notes.held_out_proba
    own, best = proba[np.arange(len(proba)), notes.labels], proba.max(axis=1)
    rows = np.flatnonzero(own < best)  # NaN, for an image never held out, is not less
    return [
        Suspect(
            paths[notes.positions[row]],
            names[notes.labels[row]],
            names[proba[row].argmax()],
            float(own[row]),
            float(best[row]),
            int(notes.positions[row]),
        )
        for row in rows[np.argsort(own[rows] / best[rows], kind="stable")]
    ]


def conflicting_copies(model: Any, paths: np.ndarray) -> list[Conflict]:
    """The pictures that have more than one label."""
    notes, names = model.training_notes_, class_names(model)
    keys = np.unique(notes.copies, return_inverse=True)[1]
    labelled_keys = np.unique(np.column_stack([keys, notes.labels]), axis=0)[:, 0]
    shared = np.flatnonzero(np.isin(keys, np.flatnonzero(np.bincount(labelled_keys) > 1)))
    copies: dict[int, list[int]] = {}
    for row in shared.tolist():
        copies.setdefault(keys[row], []).append(row)
    conflicts = [
        Conflict(
            paths[notes.positions[rows]].tolist(),
            [names[label] for label in notes.labels[rows]],
            len(set(notes.digests[rows])) == 1,
            notes.positions[rows].tolist(),
        )
        for rows in copies.values()
    ]
    return sorted(conflicts, key=lambda conflict: not conflict.identical)


def count_repeats(model: Any) -> int:
    """How many training images are exact copies of an earlier one."""
    digests = model.training_notes_.digests
    return len(digests) - len(np.unique(digests))


def held_out_scores(model: Any) -> Scores | None:
    """The predictions behind the model's own estimate, if it has one."""
    notes = model.training_notes_
    judged = np.flatnonzero(~np.isnan(notes.held_out_proba[:, 0]))
    if not len(judged):
        return None
    pictures = np.column_stack([notes.digests, notes.labels.astype(notes.digests.dtype)])[judged]
    rows = judged[np.sort(np.unique(pictures, axis=0, return_index=True)[1])]
    return Scores(
        names=class_names(model),
        positions=notes.positions[rows],
        truth=notes.labels[rows],
        predicted=notes.held_out_predicted[rows],
        proba=notes.held_out_proba[rows],
        groups=None,
        related=notes.groups[rows],
    )
