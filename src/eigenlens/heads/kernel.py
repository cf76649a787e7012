"""A weighted sum of Gaussian kernels, one for each segment of the features, against landmarks."""

from dataclasses import dataclass

import numpy as np

from eigenlens._core.matrix import (
    ArrayMatrix,
    FeatureMatrix,
    StoredMatrix,
    centred,
    segments_of,
    split,
    total_variance,
)
from eigenlens._core.parallel import map_chunks, spans
from eigenlens._core.state import Saveable, expect, expect_array

_ROWS_AT_ONCE = 256
# A segment of so many features is histograms of small blocks, which want a nearly linear kernel.
MANY_FEATURES, _WIDENING = 4096, 4


@dataclass(frozen=True, eq=False)
class Term(Saveable):
    """``weight * exp(-|x - landmark|^2 / width)`` on one segment of the features."""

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
        expect(
            are_floats and self.width > 1e-30 and 0 <= self.weight <= 1,
            "a kernel has a bad width or weight",
        )


@dataclass(frozen=True, eq=False)
class Kernel(Saveable):
    """Similarities from 0 to 1. Each segment counts in proportion to its variance."""

    terms: list[Term]
    factors: list[float]  # of the segments, which their terms do not see

    @property
    def shape(self) -> tuple[int, int]:
        """Landmarks and features."""
        return len(self.terms[0].landmarks), sum(term.landmarks.shape[1] for term in self.terms)

    def __call__(self, X: FeatureMatrix, n_landmarks: int | None = None) -> np.ndarray:
        """The (len(X), landmarks) similarities."""
        widths = [term.landmarks.shape[1] for term in self.terms]
        pairs = zip(self.terms, split(X, widths, self.factors), strict=True)
        first, *others = ((term, segment) for term, segment in pairs if term.weight)
        total = first[0](first[1], n_landmarks)
        for term, segment in others:
            total += term(segment, n_landmarks)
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
        expect(all(isinstance(term, Term) for term in self.terms), "a kernel has other terms")
        expect(len({len(term.landmarks) for term in self.terms}) == 1, "the landmarks differ")
        expect(any(term.weight for term in self.terms), "a kernel has no weight")
        expect_array("a kernel's factors", np.array(self.factors), (len(self.terms),))


def fit_kernel(landmarks: FeatureMatrix, gamma: float) -> Kernel:
    """Each segment's term is ``exp(-gamma)`` at that segment's mean squared distance."""
    segments, factors = segments_of(landmarks)
    segments, centres = (list(column) for column in zip(*map(centred, segments), strict=True))
    variances = np.array([total_variance(segment) for segment in segments])
    variances[variances < 1e-25] = 0
    weights = variances * np.square(factors)
    if not weights.any():
        weights = np.ones(len(segments))
    widths = 2 * np.where(variances, variances, 1) / gamma
    widths[[segment.shape[1] > MANY_FEATURES for segment in segments]] *= _WIDENING
    return Kernel(
        [
            Term(
                segment,
                centre,
                segment.squared_norms(),
                float(width),
                float(weight / weights.sum()),
            )
            for segment, centre, width, weight in zip(
                segments, centres, widths, weights, strict=True
            )
        ],
        factors,
    )
