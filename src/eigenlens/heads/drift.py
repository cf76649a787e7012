"""How novel and how doubtful familiar images are: the yardstick for a batch that may have drifted.

Classes differ in both, so each has its own level: a batch of one class has not drifted.
"""

from dataclasses import dataclass

import numpy as np

from eigenlens._core.state import Saveable, expect_array

_LEVELS = np.linspace(0.02, 0.98, 13)
_LEAST_SPREAD = 0.15


@dataclass(frozen=True, eq=False)
class DriftReference(Saveable):
    """A summary of the held-out training images. Row 0 is for novelty, and row 1 for doubt."""

    quantiles: np.ndarray  # (2, 13), which turn a value into a rank from 0 to 1
    mean_ranks: np.ndarray  # (2, n_classes), by the likeliest class
    counts: np.ndarray  # (2, n_classes), the images behind each mean
    spreads: np.ndarray  # (2,), the ranks' standard deviation within a class

    def check_state(self) -> None:
        expect_array("the drift reference's quantiles", self.quantiles, (2, len(_LEVELS)))
        expect_array("the drift reference's ranks", self.mean_ranks, (2, None))
        expect_array("the drift reference's counts", self.counts, self.mean_ranks.shape, "i")
        expect_array("the drift reference's spreads", self.spreads, (2,))

    def excess(self, novelty: np.ndarray, proba: np.ndarray) -> np.ndarray:
        """(2, n_classes): by how much the images' ranks pass their class's mean, in sum."""
        classes, n_classes = proba.argmax(axis=1), proba.shape[1]
        return np.array(
            [
                np.bincount(classes, np.interp(values, steps, _LEVELS) - means[classes], n_classes)
                for values, steps, means in zip(
                    _signs(novelty, proba), self.quantiles, self.mean_ranks, strict=True
                )
            ]
        )


def fit_drift_reference(novelty: np.ndarray, proba: np.ndarray) -> DriftReference | None:
    """From held-out novelty scores (n,) and probabilities (n, n_classes); NaN where unknown."""
    is_judged = ~np.isnan(proba[:, 0])
    classes, n_classes = proba[is_judged].argmax(axis=1), proba.shape[1]
    rows = []
    for values in _signs(novelty[is_judged], proba[is_judged]):
        is_known = np.isfinite(values)
        values, own = values[is_known], classes[is_known]
        counts = np.bincount(own, minlength=n_classes)
        if (n_free := len(values) - np.count_nonzero(counts)) < 2:
            return None
        quantiles = np.quantile(values, _LEVELS)
        ranks = np.interp(values, quantiles, _LEVELS)
        means = np.bincount(own, ranks, n_classes) / np.maximum(counts, 1)
        spread = np.sqrt(((ranks - means[own]) ** 2).sum() / n_free)
        rows.append((quantiles, means, counts, max(spread, _LEAST_SPREAD)))
    return DriftReference(*map(np.array, zip(*rows, strict=True)))


def _signs(novelty: np.ndarray, proba: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Novelty, and doubt: the log odds of the second likeliest class against the likeliest."""
    second, first = np.log(np.partition(proba, -2)[:, -2:].clip(1e-30)).T
    return novelty, second - first
