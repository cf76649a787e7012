"""From labelled samples of any size and storage to a transform over their features."""

from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np

from eigenlens._core.matrix import ArrayMatrix, FeatureMatrix, dense
from eigenlens._core.parallel import spans
from eigenlens.subspace import solvers
from eigenlens.subspace.objective import Norms, norms
from eigenlens.subspace.span import span_of, square_root


@dataclass(frozen=True)
class Solver:
    """The checked parameters of `LowRankTransform`."""

    name: str
    ridge: float
    power: float
    n_steps: int | None


def fit_transform_matrix(
    X: FeatureMatrix, labels: np.ndarray, n_rows: int, solver: Solver
) -> tuple[np.ndarray, list[Norms]]:
    """``T`` of shape (n_rows, d), and equation 1 on the way there, for rows of mean square 1.

    Rows beyond the rank of the samples are zero.
    """
    n_samples, n_features = X.shape
    X, labels = _class_factors(X, labels) if n_features < n_samples else (X, labels)
    # Axes far weaker than those that T has room for cost time, and add no accuracy.
    span = span_of(X, max_rank=2 * max(n_rows, 256, labels.max(initial=0)))
    if len(span.energies) == 0:
        return np.eye(n_rows, n_features), [Norms(0.0, 0.0)]
    unit = span.energies.sum() / n_samples
    blocks = [span.coordinates[labels == c] / np.sqrt(unit) for c in np.unique(labels)]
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
        n_steps = solver.n_steps or (5 if T.size > 1000 else 25)
        T, steps = solvers.refine(T, blocks, energies, noise, solver.power, n_steps)
    T = span.lift(T / solvers.spectral_norm(T))
    T *= np.sign(T[np.arange(len(T)), np.abs(T).argmax(axis=1)])[:, None]
    return np.pad(T, ((0, n_rows - len(T)), (0, 0))), history + steps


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
