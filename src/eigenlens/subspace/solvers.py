"""Solvers of equation 1. Each takes one block of rows a class, on the samples' principal axes."""

from collections.abc import Sequence

import numpy as np
from scipy import optimize

from eigenlens.subspace.objective import Norms, loss, norms, subgradient

SOLVERS = ("fast", "subgradient")
TEXTBOOK_STEP = 0.02
TEXTBOOK_STEPS = 100


def closed_form(
    blocks: Sequence[np.ndarray], energies: np.ndarray, noise: float, n_rows: int, power: float
) -> np.ndarray:
    """Rows along the directions that belong most to one class, weighted by how much they do.

    Where each class has the share ``p_c`` of a whitened direction's energy, that direction adds
    its weight times ``sum_c sqrt(p_c) - 1`` to equation 1. Two classes have shared eigenvectors,
    which makes this exact; for more it is a start.
    """
    whitening = 1 / np.sqrt(energies + noise)
    white = [block * whitening for block in blocks]
    find = _two_class_directions if len(blocks) == 2 else _purest_directions
    directions = find(white, noise * whitening**2, n_rows)
    shares = np.array([np.sum((block @ directions) ** 2, axis=0) for block in white])
    shares += (noise * whitening**2 / len(blocks)) @ directions**2
    costs = np.maximum(np.sqrt(shares).sum(axis=0) - 1, 1e-6)
    return (directions * costs ** (-1 / (1 - power))).T * whitening


def _two_class_directions(white: list[np.ndarray], noise: np.ndarray, n_rows: int) -> np.ndarray:
    """Generalised eigenvectors, from the two ends in turn so that neither class is lost."""
    shares, vectors = np.linalg.eigh(white[0].T @ white[0] + np.diag(noise / 2))
    position = np.arange(len(shares))
    from_own_end = np.where(shares < 0.5, position, position[::-1])
    return vectors[:, np.lexsort((-np.abs(shares - 0.5), from_own_end))[:n_rows]]


def _purest_directions(white: list[np.ndarray], noise: np.ndarray, n_rows: int) -> np.ndarray:
    """The top eigenvectors of the sum of the classes' squared scatters."""
    purity = np.vstack(white).T @ np.vstack([(block @ block.T) @ block for block in white])
    return np.linalg.eigh(purity)[1][:, ::-1][:, :n_rows]


def refine(
    T: np.ndarray,
    blocks: Sequence[np.ndarray],
    energies: np.ndarray,
    noise: float,
    power: float,
    n_steps: int,
) -> tuple[np.ndarray, list[Norms]]:
    """Lower `loss` by L-BFGS. Also returns equation 1 after each step, at spectral norm 1."""
    # In these variables T has unit rows over whitened axes, so every step has a natural length.
    whitening = 1 / np.sqrt(energies + noise)
    scale = np.linalg.norm(T / whitening, axis=1, keepdims=True) * whitening
    latest: list[float] = []
    history = []

    def evaluate(variables: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient, terms = loss(
            variables.reshape(T.shape) * scale, blocks, energies, noise, power
        )
        latest[:] = terms
        return len(T) * value, len(T) * (gradient * scale).ravel()

    def record(variables: np.ndarray) -> None:
        history.append(Norms(*latest))

    options = {"maxiter": n_steps, "maxcor": 5}
    found = optimize.minimize(
        evaluate, (T / scale).ravel(), jac=True, method="L-BFGS-B", callback=record, options=options
    )
    return found.x.reshape(T.shape) * scale, history


def textbook(
    T: np.ndarray, blocks: Sequence[np.ndarray], n_steps: int
) -> tuple[np.ndarray, list[Norms]]:
    """Fixed subgradient steps, each followed by rescaling. Also returns equation 1 after each."""
    history = []
    for _ in range(n_steps):
        terms, gradient = subgradient(T, blocks)
        history.append(terms)
        T = T - TEXTBOOK_STEP * gradient
        T /= spectral_norm(T)
    return T, [*history, norms(T, blocks)][1:]


def spectral_norm(T: np.ndarray) -> float:
    """The largest singular value of a square or fat matrix."""
    return float(np.sqrt(np.linalg.eigvalsh(T @ T.T)[-1]))
