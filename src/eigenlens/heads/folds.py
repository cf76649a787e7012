"""Which samples to hold out, and which to take as a sample of all."""

import numpy as np

LEAST_GROUPS = 4  # of unrelated samples behind a saved mean, which then shows none of them
_N_FOLDS = 5
_LARGE_SHARE = 0.02  # of a class
_ENOUGH = 2000  # held-out samples, which put an accuracy within about a point


def held_out_folds(
    labels: np.ndarray, groups: np.ndarray, enough: int = _ENOUGH
) -> list[np.ndarray]:
    """Disjoint sets of rows, each of whole groups and with its share of every class.

    Five folds cover a small set. A large one gets only as many as hold ``enough`` samples, and
    smaller ones. Training never loses a whole class: groups that would cause that are not held out.
    """
    n_folds = max(_N_FOLDS, len(labels) // (2 * enough))
    _, firsts, groups = np.unique(groups, return_index=True, return_inverse=True)
    fold_of_group = np.empty(len(firsts), int)
    fold_of_group[np.lexsort((firsts, labels[firsts]))] = np.arange(len(firsts)) % n_folds
    counts = np.bincount(labels)
    folds: list[np.ndarray] = []
    for fold in range(n_folds):
        is_held = fold_of_group[groups] == fold
        is_lost = np.bincount(labels[is_held], minlength=len(counts)) == counts
        rows = np.flatnonzero(is_held & ~np.isin(groups, groups[is_lost[labels]]))
        if len(rows) and sum(map(len, folds)) < enough:
            folds.append(rows)
    return folds


def one_held_out_fold(labels: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The first held-out fold, with a group of each class that it lacks, if one is spare."""
    is_held, counts = np.zeros(len(labels), bool), np.bincount(labels)
    for fold in held_out_folds(labels, groups)[:1]:
        is_held[fold] = True
    for label in np.setdiff1d(labels, labels[is_held]):
        if not is_held[labels == label].any():  # a group of several classes may have brought it
            more = is_held | (groups == groups[np.argmax(labels == label)])
            is_held = more if (np.bincount(labels, more) < counts).all() else is_held
    return np.flatnonzero(is_held)


def balanced_blocks(labels: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Groups to leave out together, so that no class is left short while the others are not.

    Leaving out much of one class alone teaches the model to avoid it: on noise, two groups a class
    would validate near 0%. So such a group goes out with one like it from each other class.
    """
    _, firsts, groups = np.unique(groups, return_index=True, return_inverse=True)
    homes = labels[firsts]
    is_pure = np.bincount(groups, labels != homes[groups]) == 0
    is_large = is_pure & (np.bincount(groups) > _LARGE_SHARE * np.bincount(labels)[homes])
    large = np.flatnonzero(is_large)[np.argsort(firsts[is_large])]
    blocks = np.arange(len(firsts))
    blocks[large] = len(firsts) + _places(homes[large])
    return blocks[groups]


def spread_sample(labels: np.ndarray, size: int) -> np.ndarray:
    """Sorted rows of at most ``size`` samples: the first of each class, then the second, and on."""
    return np.sort(np.argsort(_places(labels), kind="stable")[:size])


def _places(labels: np.ndarray) -> np.ndarray:
    """How many samples of its class come before each."""
    order = np.argsort(labels, kind="stable")
    places = np.empty(len(labels), int)
    places[order] = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    return places
