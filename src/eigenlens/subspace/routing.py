"""A grown tree as plain arrays, and prediction from it."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import sparse

from eigenlens._core.state import Saveable, expect, expect_array
from eigenlens.subspace.span import reciprocal

# A sample stops following a side branch that carries less of it than this.
SMALLEST_SHARE = 0.2


@dataclass
class Tree(Saveable):
    """Splits are numbered from the root, parents first; the leaves are numbered after them.

    A split compares the errors ``|T y - D D^+ T y|`` of its two dictionaries. With ``Q`` an
    orthonormal basis of ``D``, the smaller error is the larger ``|Q' T y|``, so the thin factors
    ``Q' T`` are all that it stores.

    Attributes
    ----------
    children : ndarray of shape (n_splits, 2)
        Each split's left and right node.
    n_atoms : ndarray of shape (n_splits, 2)
        How many rows of ``factors`` belong to each side of each split.
    factors : ndarray of shape (n_atoms.sum(), n_features)
        ``Q' T`` for each side of each split in turn.
    offsets : ndarray of shape (n_atoms.sum(),)
        The factors' weights for a constant feature.
    widths : ndarray of shape (n_splits,)
        A sample whose `margins` are nearer to 0 than this is shared between both children.
    posteriors : ndarray of shape (n_splits + 1, n_classes)
        The classes' shares of the training samples at each leaf.
    """

    children: np.ndarray
    n_atoms: np.ndarray
    factors: np.ndarray
    offsets: np.ndarray
    widths: np.ndarray
    posteriors: np.ndarray

    @property
    def nbytes(self) -> int:
        """The storage that the arrays take."""
        return sum(array.nbytes for array in vars(self).values())

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        """The leaves' posteriors, weighted by the share of each sample that reaches them."""
        n_splits = len(self.children)
        bounds, arrivals = [0, *np.cumsum(self.n_atoms).tolist()], []
        # One entry for each share of a sample that is on its way; a whole level moves at once.
        nodes, rows, shares = np.zeros(len(X), np.intp), np.arange(len(X)), np.ones(len(X))
        while True:
            order = np.argsort(nodes, kind="stable")
            moving, arrived = np.split(order, [np.count_nonzero(nodes < n_splits)])
            arrivals.append((shares[arrived], rows[arrived], nodes[arrived] - n_splits))
            if len(moving) == 0:
                break
            nodes, rows, shares = nodes[moving], rows[moving], shares[moving]
            margin, width = self._margins(X, nodes, rows, bounds), self.widths[nodes]
            favoured = (margin <= 0).astype(np.intp)
            aside = np.maximum(width - np.abs(margin), 0) * reciprocal(2 * width) * shares
            forks = np.flatnonzero(aside > SMALLEST_SHARE)
            children = self.children[nodes, favoured], self.children[nodes, 1 - favoured][forks]
            nodes = np.concatenate(children, dtype=np.intp)
            rows = np.concatenate([rows, rows[forks]])
            shares = np.concatenate([np.maximum(shares - aside, 1e-100), aside[forks]])
        shares, rows, leaves = map(np.concatenate, zip(*arrivals, strict=True))
        shares /= np.bincount(rows, shares)[rows]
        return sparse.coo_array((shares, (rows, leaves)), (len(X), n_splits + 1)) @ self.posteriors

    def _margins(
        self, X: np.ndarray, nodes: np.ndarray, rows: np.ndarray, bounds: list[int]
    ) -> np.ndarray:
        """The margin of each of ``X[rows]`` at its node; ``nodes`` is sorted."""
        cuts = [0, *(np.flatnonzero(np.diff(nodes)) + 1).tolist(), len(nodes)]
        energies = np.empty((2, len(rows)))
        with np.errstate(all="ignore"):  # overflow ends as a margin of 0
            for start, stop in pairwise(cuts):
                first, middle, last = bounds[2 * nodes[start] : 2 * nodes[start] + 3]
                samples = X[rows[start:stop]] if nodes[start] else X
                responses = self.factors[first:last] @ samples.T
                responses += self.offsets[first:last, None]
                responses *= responses
                energies[0, start:stop] = responses[: middle - first].sum(axis=0)
                energies[1, start:stop] = responses[middle - first :].sum(axis=0)
            return margins(*energies)

    def check_state(self) -> None:
        expect_array("children", self.children, (None, 2), "i")
        n_splits = len(self.children)
        expect(
            np.array_equal(np.sort(self.children, axis=None), np.arange(1, 2 * n_splits + 1))
            and (self.children > np.arange(n_splits)[:, None]).all(),
            "children do not form a tree",
        )
        expect_array("n_atoms", self.n_atoms, (n_splits, 2), "i")
        expect((self.n_atoms >= 0).all(), "n_atoms is negative")
        n_rows = sum(self.n_atoms.ravel().tolist())
        expect_array("factors", self.factors, (n_rows, None))
        expect_array("offsets", self.offsets, (n_rows,))
        expect_array("widths", self.widths, (n_splits,))
        expect(((self.widths >= 0) & (self.widths <= 1)).all(), "widths are not from 0 to 1")
        expect_array("posteriors", self.posteriors, (n_splits + 1, None))
        expect(self.posteriors.dtype == np.float64, "posteriors are not in double precision")
        expect(
            ((self.posteriors >= 0) & (self.posteriors <= 1)).all()
            and np.allclose(self.posteriors.sum(axis=1), 1),
            "posteriors are not probabilities",
        )


def margins(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """``(a - b) / (a + b)``, of the energies that the two dictionaries capture; 0 without any."""
    ratios = (left - right) * reciprocal(left + right)
    return np.where(np.isfinite(ratios), ratios, 0)
