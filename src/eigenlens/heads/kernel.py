"""A weighted sum of Gaussian kernels, one for each part of the features, against landmarks."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from eigenlens._core.matrix import (
    ArrayMatrix,
    FeatureMatrix,
    StackedMatrix,
    StoredMatrix,
    centred,
    total_variance,
)
from eigenlens._core.parallel import map_chunks, spans
from eigenlens._core.state import Saveable, expect, expect_array

_ROWS_AT_ONCE = 256
# Features kept as codes are histograms of small blocks, which want a nearly linear kernel.
_CODE_WIDENING = 4


@dataclass(frozen=True, eq=False)
class Term(Saveable):
    """``weight * exp(-|x - landmark|^2 / width)`` on one part of the features."""

    state_tag: ClassVar[str] = "kernel_term"

    landmarks: StoredMatrix
    centre: np.ndarray | None  # already taken from dense landmarks, to keep their precision
    squared_norms: np.ndarray
    width: float
    weight: float

    def __call__(self, X: FeatureMatrix, n_landmarks: int | None = None) -> np.ndarray:
        """Against the first ``n_landmarks``, or all."""
        if self.centre is not None:
            X = ArrayMatrix(np.asarray(X.to_array() - self.centre))
        first = slice(n_landmarks)
        values = X.gram(self.landmarks.with_arrays(a[first] for a in self.landmarks.arrays()))
        values += values
        values -= self.squared_norms[first]
        values -= X.squared_norms()[:, None]
        np.minimum(values, 0, out=values)
        values *= 1 / self.width
        np.exp(values, out=values)
        values *= self.weight
        return values

    def check_state(self) -> None:
        expect(isinstance(self.landmarks, StoredMatrix), "the landmarks are no matrix")
        expect(min(self.landmarks.shape) > 0, "there are no landmarks")
        if self.centre is not None:
            expect_array("the landmarks' centre", self.centre, self.landmarks.shape[1:])
        expect_array("the landmarks' norms", self.squared_norms, self.landmarks.shape[:1])
        are_floats = isinstance(self.width, float) and isinstance(self.weight, float)
        expect(are_floats and self.width > 1e-30 and 0 <= self.weight <= 1, "a kernel is amiss")


@dataclass(frozen=True, eq=False)
class Kernel(Saveable):
    """Similarities from 0 to 1. Each part counts in proportion to its variance."""

    state_tag: ClassVar[str] = "kernel"

    terms: list[Term]

    @property
    def shape(self) -> tuple[int, int]:
        """Landmarks and features."""
        return len(self.terms[0].landmarks), sum(term.landmarks.shape[1] for term in self.terms)

    def __call__(self, X: FeatureMatrix, n_landmarks: int | None = None) -> np.ndarray:
        """The (len(X), landmarks) similarities."""
        pairs = zip(self.terms, split(X)[0], strict=True)
        first, *others = ((term, part) for term, part in pairs if term.weight)
        total = first[0](first[1], n_landmarks)
        for term, part in others:
            total += term(part, n_landmarks)
        return total

    def among(self, landmarks: FeatureMatrix, n_jobs: int | None) -> np.ndarray:
        """The same for the landmarks themselves, at half the cost."""
        chunks = spans(len(landmarks), _ROWS_AT_ONCE)[::-1]  # the longest first
        blocks = map_chunks(
            lambda rows: self(landmarks.take(np.array(rows)), rows.stop), chunks, n_jobs=n_jobs
        )
        matrix = np.empty((len(landmarks), len(landmarks)))
        for rows, block in zip(chunks, blocks, strict=True):
            matrix[: rows.stop, rows.start : rows.stop] = block.T
            matrix[rows.start : rows.stop, : rows.stop] = block
        return matrix

    def check_state(self) -> None:
        expect(all(isinstance(term, Term) for term in self.terms), "a kernel's term is amiss")
        expect(len({len(term.landmarks) for term in self.terms}) == 1, "the landmarks differ")
        expect(any(term.weight for term in self.terms), "a kernel has no weight")


def fit_kernel(landmarks: FeatureMatrix, gamma: float) -> Kernel:
    """The kernel in which a part's term is ``exp(-gamma)`` at that part's mean squared distance."""
    parts, factors = split(landmarks)
    parts, centres = (list(column) for column in zip(*map(centred, parts), strict=True))
    variances = np.array([total_variance(part) for part in parts])
    variances[variances < 1e-25] = 0
    weights = variances * np.square(factors)
    if not weights.any():
        weights = np.ones(len(parts))
    widths = 2 * np.where(variances, variances, 1) / gamma
    widths[[not isinstance(part, ArrayMatrix) for part in parts]] *= _CODE_WIDENING
    return Kernel(
        [
            Term(part, centre, part.squared_norms(), float(width), float(weight / weights.sum()))
            for part, centre, width, weight in zip(parts, centres, widths, weights, strict=True)
        ]
    )


def split(X: FeatureMatrix) -> tuple[list[Any], list[float]]:
    """The parts of a feature matrix and their factors."""
    return (list(X.parts), X.factors) if isinstance(X, StackedMatrix) else ([X], [1.0])
