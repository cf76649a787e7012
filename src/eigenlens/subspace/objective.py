"""Equation 1, ``sum_c |T Y_c|_* - |T Y|_*``, and the fast solver's loss."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from eigenlens.subspace.span import leading_eigenpairs


class Norms(NamedTuple):
    """The two terms of equation 1."""

    within: float
    total: float

    @property
    def objective(self) -> float:
        return self.within - self.total

    @property
    def gap(self) -> float:
        return self.objective / self.total if self.total else 0.0


def nuclear_norm(rows: np.ndarray) -> tuple[float, np.ndarray]:
    """The sum of the singular values, and its gradient ``U V'``, from the smaller Gram matrix."""
    if len(rows) < rows.shape[1]:
        norm, gradient = nuclear_norm(rows.T)
        return norm, gradient.T
    energies, axes = leading_eigenpairs(rows.T @ rows)
    singular = np.sqrt(energies)
    return singular.sum(), rows @ ((axes / singular) @ axes.T)


def norms(T: np.ndarray, blocks: Sequence[np.ndarray]) -> Norms:
    """Equation 1 at ``T``, for one block of rows a class."""
    images = [block @ T.T for block in blocks]
    return Norms(sum(map(_singular_sum, images)), _singular_sum(np.vstack(images)))


def _singular_sum(rows: np.ndarray) -> float:
    gram = rows @ rows.T if len(rows) < rows.shape[1] else rows.T @ rows
    return float(np.sqrt(np.linalg.eigvalsh(gram).clip(0)).sum())


def subgradient(T: np.ndarray, blocks: Sequence[np.ndarray]) -> tuple[Norms, np.ndarray]:
    """Equation 1 and a subgradient, the textbook way: an SVD of each class and of the whole."""
    sums, gradients = [], []
    for block in [*blocks, np.vstack(blocks)]:
        left, singular, right = np.linalg.svd(T @ block.T, full_matrices=False)
        kept = singular > 1e-10 * singular.max(initial=0)
        sums.append(singular.sum())
        gradients.append(left[:, kept] @ right[kept] @ block)
    return Norms(sum(sums[:-1]), sums[-1]), sum(gradients[:-1]) - gradients[-1]


def loss(
    T: np.ndarray, blocks: Sequence[np.ndarray], energies: np.ndarray, noise: float, power: float
) -> tuple[float, np.ndarray, Norms]:
    """The fast solver's loss, its gradient, and equation 1 at spectral norm 1.

    The loss is the logarithm of ``equation 1 + sqrt(noise) |T|_*`` over the power mean of the
    singular values of ``T Y``. The added norm is what a class of pure noise would cost. At power 1
    this is the scale-free gap, least when ``T`` has rank 1; any lower power keeps every direction.
    The rows are on their principal axes.
    """
    rows = np.vstack(blocks)
    images = np.split(rows @ T.T, np.cumsum([len(block) for block in blocks[:-1]]))
    class_norms, polars = zip(*map(nuclear_norm, images), strict=True)
    gains, turn = leading_eigenpairs(T @ T.T)
    gains = np.sqrt(gains)  # the singular values of T
    noise_norm, noise_gradient = gains.sum(), (turn / gains) @ turn.T @ T
    weighted = T * energies
    squares, axes = leading_eigenpairs(weighted @ T.T)
    singular = np.sqrt(squares)
    terms = Norms(sum(class_norms), singular.sum())
    cost = terms.objective + np.sqrt(noise) * noise_norm
    pull = 1 / (singular * cost) + singular ** (power - 2) / np.sum(singular**power)
    gradient = (np.vstack(polars).T @ rows + np.sqrt(noise) * noise_gradient) / cost
    gradient -= (axes * pull) @ axes.T @ weighted
    return np.log(cost / _power_mean(singular, power)), gradient, Norms(*np.divide(terms, gains[0]))


def _power_mean(values: np.ndarray, power: float) -> float:
    return np.mean(values**power) ** (1 / power) if power else np.exp(np.log(values).mean())
