"""Growing a transformation tree."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from eigenlens._core.errors import InputError
from eigenlens._core.matrix import ArrayMatrix
from eigenlens.subspace.dictionary import dictionary_span
from eigenlens.subspace.learners import Learner, Node
from eigenlens.subspace.routing import Tree, margins
from eigenlens.subspace.span import span_of, unit_rows

# A constant feature, as a share of a typical sample's length, lets subspaces model offsets.
CONSTANT = 0.25


@dataclass(frozen=True)
class Settings:
    """The checked parameters of `TransformTreeClassifier`."""

    max_depth: int | None
    n_components: tuple[int | None, ...]
    learner: Learner
    whiten: bool
    ridge: float
    n_atoms: int | None
    n_nonzero: int | None
    softness: float


class _Split(NamedTuple):
    factors: np.ndarray  # the last column is for the constant feature
    n_atoms: tuple[int, int]
    margins: np.ndarray
    typical_margin: float


def grow(
    X: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    n_classes: int,
    settings: Settings,
    rng: np.random.Generator,
) -> Tree:
    """Split breadth first until a node is pure, too deep, or cannot be split."""
    X, lift = _half_whitened(X, weights) if settings.whiten and X.any() else (X, np.asarray)
    lengths = np.linalg.norm(X.astype(np.float64, copy=False), axis=1)
    typical = _median(lengths, weights * (lengths > 0)) if lengths.any() else 1.0
    samples = unit_rows(np.column_stack([X / typical, np.full(len(X), CONSTANT)]))
    splits, leaves, is_leaf = [], [], []
    waiting = deque([(np.arange(len(X)), 1)])
    while waiting:
        rows, depth = waiting.popleft()
        split = None
        if depth <= (settings.max_depth or depth):
            split = _split(samples[rows], labels[rows], weights[rows], depth, settings, rng)
        is_leaf.append(split is None)
        if split is None:
            leaves.append(np.bincount(labels[rows], weights[rows], n_classes) / weights[rows].sum())
        else:
            splits.append(split)
            waiting += (rows[split.margins > 0], depth + 1), (rows[split.margins <= 0], depth + 1)
    # Nodes were visited in pairs of siblings, in the order of their parents.
    numbers = np.argsort(np.argsort(is_leaf, kind="stable"))
    factors = np.vstack([samples[:0], *(split.factors for split in splits)])
    return Tree(
        children=numbers[1:].reshape(-1, 2),
        n_atoms=np.array([split.n_atoms for split in splits], dtype=np.int64).reshape(-1, 2),
        factors=lift(factors[:, :-1] / typical),
        offsets=factors[:, -1] * CONSTANT,
        widths=settings.softness * np.array([split.typical_margin for split in splits]),
        posteriors=np.array(leaves),
    )


def _median(values: np.ndarray, weights: np.ndarray) -> float:
    """With whole weights, the median of the values repeated that often."""
    lower, upper = (
        sign * np.quantile(sign * values, 0.5, weights=weights, method="inverted_cdf")
        for sign in (1, -1)
    )
    return float(lower + upper) / 2


def _half_whitened(
    X: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]:
    """Samples halfway to white, and the map that takes rows over them back to the features.

    A deep node has few samples. In these coordinates its ridge borrows the whole set's covariance.
    """
    roots = np.sqrt(weights).astype(X.dtype)[:, None]
    span = span_of(ArrayMatrix(X * roots))
    scale = (span.energies + span.energies[len(span.energies) // 2]) ** -0.25
    return span.coordinates * scale / roots, lambda rows: span.lift(rows * scale)


def _split(
    samples: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    depth: int,
    settings: Settings,
    rng: np.random.Generator,
) -> _Split | None:
    classes = np.unique(labels)
    if len(classes) == 1:
        return None
    left = np.isin(labels, classes[_random_half(np.bincount(labels, weights)[classes], rng)])
    share = np.average(left, weights=weights)
    balanced = samples / np.sqrt(np.where(left, share, 1 - share) / weights)[:, None]
    n_features = samples.shape[1]
    n_rows = settings.n_components[min(depth, len(settings.n_components)) - 1] or n_features
    node = Node(balanced, left, labels, min(max(n_rows, 2), n_features), settings.ridge, rng)
    T = np.asarray(settings.learner(node), dtype=np.float64)
    if T.ndim != 2 or T.shape[1] != n_features or not np.isfinite(T).all():
        raise InputError(
            f"The learner must return finite rows of {n_features} columns, not shape {T.shape}."
        )
    # With as many atoms as rows, both dictionaries would reconstruct everything.
    wanted = settings.n_atoms or min(len(T) // 3, round(1.25 * len(samples) ** 0.5))
    n_atoms = max(1, min(wanted, len(T) // 2))
    images = balanced @ T.T
    bases = [dictionary_span(images[side], n_atoms, settings.n_nonzero) for side in (left, ~left)]
    energies = [np.sum((images @ basis.T) ** 2, axis=1) for basis in bases]
    if np.ptp(weights):  # both groups have the same energy, so their weights must move the boundary
        # It moves only by what the weights change: the best boundary itself would overfit.
        odds = _best_odds(energies, left, weights) / _best_odds(energies, left, np.ones(len(left)))
        bases[1], energies[1] = bases[1] * np.sqrt(odds), energies[1] * odds
    margin = margins(*energies)
    if (margin > 0).all() or (margin <= 0).all() or abs(margin).max() < 1e-9:
        return None
    factors = np.vstack(bases) @ T
    return _Split(
        factors / np.linalg.norm(factors),
        (len(bases[0]), len(bases[1])),
        margin,
        _median(abs(margin), weights),
    )


def _best_odds(energies: list[np.ndarray], left: np.ndarray, weights: np.ndarray) -> float:
    """The ratio of the two energies above which sending samples left errs least, by weight."""
    margin = margins(*energies)
    order = np.argsort(margin)
    errors = np.cumsum(np.r_[0, np.where(left, weights, -weights)[order]])
    bounds = np.r_[-1, margin[order], 1]
    errors[1:-1][np.diff(bounds[1:-1]) < 1e-9] = np.inf  # only rounding divides equal samples
    if errors[np.count_nonzero(margin <= 0)] <= errors.min():
        return 1.0
    cut = bounds[errors.argmin() :][:2].mean().clip(-1 + 1e-9, 1 - 1e-9)
    return float((1 + cut) / (1 - cut))


def _random_half(totals: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Classes in random order, up to the cut that best halves their total weight."""
    order = rng.permutation(len(totals))
    imbalance = np.abs(2 * np.cumsum(totals[order])[:-1] - totals.sum())
    return order[: imbalance.argmin() + 1]
