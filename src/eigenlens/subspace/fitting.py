"""From labelled samples of any size and storage to a transform over their features."""

from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np
from scipy import linalg

from eigenlens._core.matrix import ArrayMatrix, FeatureMatrix, dense
from eigenlens._core.parallel import spans
from eigenlens.subspace import solvers
from eigenlens.subspace.inputs import MAX_RANK
from eigenlens.subspace.objective import Norms, norms
from eigenlens.subspace.span import principal_axes, span_of, square_root

_CLASS_PENALTY = 0.02  # of a typical sample's squared distance from the mean
_CLASS_WEIGHT = 4
_NEGLIGIBLE = 0.02


@dataclass(frozen=True)
class Solver:
    """The checked parameters of `LowRankTransform`."""

    name: str
    ridge: float
    power: float
    n_steps: int | None
    trusts_labels: bool = True


def fit_transform_matrix(
    X: FeatureMatrix, labels: np.ndarray, n_rows: int, solver: Solver
) -> tuple[np.ndarray, list[Norms]]:
    """``T`` of shape (n_rows, d), and equation 1 on the way there, for rows of mean square 1.

    Rows beyond the rank of the samples are zero.
    """
    n_samples, n_features = X.shape
    can_memorise = n_samples <= min(2 * n_features, MAX_RANK)
    gram = X.gram() if can_memorise and solver.name == "fast" and solver.trusts_labels else None
    rows, classes = _class_factors(X, labels) if 2 * n_features < n_samples else (X, labels)
    # Axes far weaker than those that T has room for cost time, and add no accuracy.
    span = span_of(rows, max_rank=2 * max(n_rows, 256, labels.max(initial=0)), gram=gram)
    if len(span.energies) == 0:
        return np.eye(n_rows, n_features), [Norms(0.0, 0.0)]
    unit = span.energies.sum() / n_samples
    blocks = [span.coordinates[classes == c] / np.sqrt(unit) for c in np.unique(classes)]
    energies, noise = span.energies / unit, span.noise(solver.ridge, n_samples, n_rows) / unit
    if solver.name == "subgradient":
        T = np.eye(min(n_rows, len(energies)), len(energies))
    else:
        T = solvers.closed_form(blocks, energies, noise, n_rows, solver.power)
    T /= solvers.spectral_norm(T)
    history = [norms(T, blocks)]
    steps: list[Norms] = []
    if solver.name == "subgradient":
        n_steps = solvers.TEXTBOOK_STEPS if solver.n_steps is None else solver.n_steps
        T, steps = solvers.textbook(T, blocks, n_steps)
    elif len(blocks) > 2 and solver.n_steps != 0:
        n_steps = solver.n_steps or (3 if T.size > 1000 else 25)
        T, steps = solvers.refine(T, blocks, energies, noise, solver.power, n_steps)
    T = T / solvers.spectral_norm(T)
    T, images = span.lift(T), span.coordinates @ T.T
    if gram is not None and (class_rows := _class_rows(gram, images, labels)) is not None:
        images = np.hstack([gram @ class_rows, images])
        mixes = principal_axes(images)[: len(T)]
        T = mixes @ np.vstack([X.transpose_dot(class_rows).T, T])
        size = solvers.spectral_norm(T)
        T, images = T / size, images / (size * np.sqrt(unit))
        steps.append(norms(mixes, [images[labels == c] for c in np.unique(labels)]))
    T *= np.sign(T[np.arange(len(T)), np.abs(T).argmax(axis=1)])[:, None]
    return np.pad(T, ((0, n_rows - len(T)), (0, 0))), history + steps


def _class_rows(gram: np.ndarray, images: np.ndarray, labels: np.ndarray) -> np.ndarray | None:
    """Rows to mix into a ``T`` that has memorised its samples, as (n, classes) weights on them.

    Among as many features as samples, each sample has a direction that no other shares. ``T``
    scatters its ``images`` along those, while new samples land near the origin, and so all have the
    same few neighbours. The same room lets a regression on the labels give each class rank 1, which
    solves equation 1. Its rows grow with the share of the images that the other samples cannot
    predict, and with how well they predict the labels, both leaving one out. None if too short.
    """
    n, indicators = len(gram), np.eye(labels.max() + 1)[labels]
    system = gram.astype(np.float64)
    spreads = system.diagonal() - 2 * system.mean(axis=1) + system.mean()
    # The second term outweighs the rounding of a Gram matrix in single precision.
    penalty = _CLASS_PENALTY * np.median(spreads) + 1e-6 * np.trace(system)
    system.flat[:: n + 1] += penalty
    root = linalg.lapack.dtrtri(linalg.cholesky(system.T, overwrite_a=True), overwrite_c=True)[0]
    precisions = np.einsum("ij,ij->i", root, root)[:, None]
    rows, image_rows = (root @ (root.T @ targets) for targets in (indicators, images))

    deviations = images - images.mean(axis=0)
    variance = np.sum(deviations**2) or np.inf
    unpredicted = image_rows * (1 / precisions - penalty)
    memorised = min(np.sum(unpredicted * deviations) / variance, 0.9)
    accuracy = np.mean((indicators - rows / precisions).argmax(axis=1) == labels)
    chance = indicators.mean(axis=0).max()
    weight = _CLASS_WEIGHT * memorised / (1 - memorised) * (accuracy - chance) / (1 - chance)
    return rows * weight * np.sqrt(variance / n) if min(memorised, weight) > _NEGLIGIBLE else None


def _class_factors(X: FeatureMatrix, labels: np.ndarray) -> tuple[FeatureMatrix, np.ndarray]:
    """Replace each class by at most d rows with the same scatter, and so the same nuclear norms."""
    factors = []
    for label in np.unique(labels):
        members = np.flatnonzero(labels == label)
        chunks = (
            dense(X.take(members[rows]).to_array()).astype(np.float64, copy=False)
            for rows in spans(len(members), max(X.shape[1], 4096))
        )
        few = len(members) <= X.shape[1]
        factors.append(next(chunks) if few else square_root(reduce(add, (r.T @ r for r in chunks))))
    sizes = [len(factor) for factor in factors]
    return ArrayMatrix(np.vstack(factors)), np.repeat(np.arange(len(sizes)), sizes)
