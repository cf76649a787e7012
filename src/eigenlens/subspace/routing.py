"""A grown tree as plain arrays, and prediction from it."""

from dataclasses import dataclass

import numpy as np

from eigenlens.core.state import Saveable, expect, expect_array

# A sample stops following a side branch that carries less of it than this.
SMALLEST_SHARE = 0.1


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

    state_tag = "transform_tree"

    @property
    def nbytes(self) -> int:
        """The storage that the arrays take."""
        return sum(array.nbytes for array in vars(self).values())

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        """The leaves' posteriors, weighted by the share of each sample that reaches them."""
        n_splits = len(self.children)
        ends = np.cumsum(self.n_atoms.sum(axis=1)).tolist()
        reached = np.zeros((n_splits + 1, len(X)))
        waiting = [(0, np.arange(len(X)), np.ones(len(X)))]
        while waiting:
            node, rows, shares = waiting.pop()
            if node >= n_splits:
                reached[node - n_splits, rows] = shares
                continue
            atoms = slice(ends[node - 1] if node else 0, ends[node])
            samples = X if len(rows) == len(X) else X.take(rows, axis=0)
            margin = margins(
                samples, self.factors[atoms], self.offsets[atoms], self.n_atoms[node, 0]
            )
            width = max(float(self.widths[node]), 1e-12)
            to_left = np.clip(0.5 + margin / (2 * width), 0, 1)
            sides = (shares * to_left, margin > 0), (shares * (1 - to_left), margin <= 0)
            for child, (part, favoured) in zip(self.children[node].tolist(), sides, strict=True):
                going = np.flatnonzero(favoured | (part > SMALLEST_SHARE) & (width > 1e-12))
                if len(going):
                    waiting.append((child, rows[going], part[going]))
        totals = reached.sum(axis=0).clip(np.finfo(float).tiny)
        return reached.T @ self.posteriors / totals[:, None]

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
        expect(
            ((self.posteriors >= 0) & (self.posteriors <= 1)).all()
            and np.allclose(self.posteriors.sum(axis=1), 1),
            "posteriors are not probabilities",
        )


def margins(X: np.ndarray, factors: np.ndarray, offsets: np.ndarray, n_left: int) -> np.ndarray:
    """``(a - b) / (a + b)``, of the energies that the left and the right dictionary capture."""
    with np.errstate(all="ignore"):  # no energy at all, or overflow, is no evidence for either
        responses = X @ factors.T
        responses += offsets
        left, right = (
            np.einsum("ij,ij->i", side, side)
            for side in (responses[:, :n_left], responses[:, n_left:])
        )
        margin = ((left - right) / (left + right)).astype(np.float64)
    margin[~np.isfinite(margin)] = 0
    return margin
