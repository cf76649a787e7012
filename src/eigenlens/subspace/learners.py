"""What a split node can put in the place of ``T``. Each returns rows over the features."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from eigenlens._core.matrix import ArrayMatrix
from eigenlens.subspace.solvers import TEXTBOOK_STEPS, closed_form, textbook
from eigenlens.subspace.span import principal_axes, span_of, unit_rows


@dataclass(frozen=True)
class Node:
    """What a learner is told about the samples that reach a split."""

    X: np.ndarray  # (n, d), weighted so that both groups have the same energy
    left: np.ndarray  # (n,), whether each sample's class is in the left group
    labels: np.ndarray  # (n,), each sample's class, as a position in classes_
    n_components: int  # the most rows to return
    ridge: float
    rng: np.random.Generator


Learner = Callable[[Node], np.ndarray]


def low_rank(node: Node) -> np.ndarray:
    """Equation 1 for the two groups, in closed form."""
    span = span_of(ArrayMatrix(node.X))
    blocks = [span.coordinates[node.left], span.coordinates[~node.left]]
    noise = span.noise(node.ridge, len(node.X))
    return span.lift(closed_form(blocks, span.energies, noise, node.n_components, power=0))


def low_rank_textbook(node: Node) -> np.ndarray:
    """Equation 1 by subgradient steps on unit samples, from the leading principal axes."""
    span = span_of(ArrayMatrix(unit_rows(node.X)))
    blocks = [span.coordinates[node.left], span.coordinates[~node.left]]
    start = np.eye(len(span.energies))[: node.n_components]
    return span.lift(textbook(start, blocks, TEXTBOOK_STEPS)[0])


def identity(node: Node) -> np.ndarray:
    """No transform, and so no compression: any orthonormal basis of the span routes alike."""
    return principal_axes(node.X)


def pca(node: Node) -> np.ndarray:
    """The leading principal axes, not centred, since a node models subspaces."""
    return principal_axes(node.X)[: node.n_components]


def lda(node: Node) -> np.ndarray:
    """Fisher's directions for the node's classes, at most one a class, with the same ridge."""
    span = span_of(ArrayMatrix(node.X))
    whitening = 1 / np.sqrt(span.energies + span.noise(node.ridge, len(node.X)))
    members = node.labels == np.unique(node.labels)[:, None]
    means = unit_rows(members.astype(float)) @ span.coordinates * whitening
    return span.lift(principal_axes(means)[: node.n_components] * whitening)


def random_projection(node: Node) -> np.ndarray:
    """Gaussian rows, orthonormalised within the span of the samples."""
    axes = principal_axes(node.X)
    rows = node.rng.standard_normal((node.n_components, node.X.shape[1]))[: len(axes)]
    return principal_axes(rows @ axes.T) @ axes


LEARNERS: dict[str, Learner] = {
    "low_rank": low_rank,
    "identity": identity,
    "pca": pca,
    "lda": lda,
    "random": random_projection,
}
