"""Kernel ridge regression, with the predictions that each sample gets when it is held out."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import cho_solve, cholesky, get_lapack_funcs

from eigenlens._core.errors import InputError
from eigenlens._core.matrix import FeatureMatrix
from eigenlens._core.parallel import map_chunks, spans
from eigenlens._core.progress import reporting

ALPHAS = (1e-3, 1e-2, 1e-1, 1.0, 10.0)
_ROWS_AT_ONCE = 1024
_ROWS_A_SUM = 2048


class RidgeFit(NamedTuple):
    alpha: float
    coefficients: np.ndarray  # (landmarks, targets)
    held_out: np.ndarray  # (samples, targets); NaN where a sample was never held out
    error: float


class ExactRidge:
    """Solves on a whole Gram matrix, in its precision, and leaves groups out in closed form.

    With ``G = (K + alpha / weights)^-1`` and coefficients ``A = G Y``, leaving group ``g`` out
    changes its residuals to ``G[g, g]^-1 A[g]``.
    """

    def __init__(
        self,
        gram: np.ndarray,
        targets: np.ndarray,
        groups: np.ndarray,
        alpha: float,
        weights: Any = 1.0,
    ) -> None:
        shifted = gram.copy()
        shifted.flat[:: len(gram) + 1] += alpha / weights
        factor = cholesky(shifted.T, lower=True, overwrite_a=True, check_finite=False)
        invert = get_lapack_funcs("trtri", (factor,))
        self.root = invert(factor, lower=True, overwrite_c=True)[0].T  # G = root @ root.T
        self.alpha, self.targets = alpha, targets
        self.coefficients = self.root @ (self.root.T @ targets.astype(gram.dtype))
        self.held_out = self.leave_out(groups)
        self.error = float((np.square(targets - self.held_out).mean(axis=1) * weights).mean())

    def leave_out(self, groups: np.ndarray) -> np.ndarray:
        """Each sample's scores from the solution without its group."""
        residuals = self.coefficients / np.einsum("ij,ij->i", self.root, self.root)[:, None]
        order, counts = np.argsort(groups, kind="stable"), np.bincount(groups)
        for size in np.unique(counts[counts > 1]):  # groups of one size are solved together
            rows = order[counts[groups[order]] == size].reshape(-1, size)
            roots = self.root[rows]
            residuals[rows] = np.linalg.solve(roots @ roots.mT, self.coefficients[rows])
        return self.targets - residuals


def best_fit(
    fit: Callable[[float], Any], alphas: Sequence[float], stop_at_once: bool = False
) -> Any:
    """Walk up ``alphas`` until the held-out error stops falling, or just until one works."""
    best = None
    for alpha in alphas:
        try:
            candidate = fit(alpha)
        except np.linalg.LinAlgError:  # the kernel's rounding outweighs so small a penalty
            continue
        if best is not None and candidate.error > best.error:
            break
        best = candidate
        if stop_at_once:
            break
    if best is None:
        raise InputError(f"alpha={alphas[-1]} is too small for samples this alike: raise it.")
    return best


class Nystroem:
    """Ridge regression on the span of the landmarks: one pass, linear in the number of samples.

    It solves ``(K_nm^T K_nm + alpha K_mm) A = K_nm^T Y``, first without the rows ``held`` to choose
    ``alpha``, whose similarities it keeps.
    """

    def __init__(
        self,
        X: FeatureMatrix,
        targets: np.ndarray,
        weights: np.ndarray,
        kernel: Callable[[FeatureMatrix], np.ndarray],
        among_landmarks: np.ndarray,
        held: np.ndarray,
        n_jobs: int | None,
    ) -> None:
        self.X, self.targets, self.kernel, self.held, self.n_jobs = X, targets, kernel, held, n_jobs
        self.roots = np.sqrt(weights)[:, None]
        self.penalty = among_landmarks
        self.penalty.flat[:: len(among_landmarks) + 1] += 1e-3  # equal landmarks make it singular
        self.normal = np.zeros(among_landmarks.shape)
        self.right = np.zeros((len(among_landmarks), targets.shape[1]))
        self.add(np.setdiff1d(np.arange(len(X)), held))
        self.held_similarities = self._similarities(held[: 2 * _ROWS_A_SUM])

    def solve(self, alphas: Sequence[float]) -> RidgeFit:
        """The best fit by the held rows' scores, with coefficients that have learned those too."""
        best = best_fit(self.fit, alphas if len(self.held) else alphas[:2])
        self.add(self.held)
        return best._replace(coefficients=self.fit(best.alpha).coefficients)

    def add(self, rows: np.ndarray) -> None:
        """Train on ``rows`` too."""
        with reporting("Training", len(rows)) as advance:
            for span in spans(len(rows), _ROWS_A_SUM):
                chunk = rows[span.start : span.stop]
                similarities = self._similarities(chunk) * self.roots[chunk]
                self.normal += similarities.T @ similarities
                self.right += similarities.T @ (self.targets[chunk] * self.roots[chunk])
                advance(len(chunk))

    def fit(self, alpha: float) -> RidgeFit:
        """Solve for the rows added so far, and predict the held rows."""
        system = (self.normal + alpha * self.penalty).T
        factor = cholesky(system, lower=True, overwrite_a=True, check_finite=False)
        coefficients = cho_solve((factor, True), self.right, check_finite=False)
        scored, held_out = (
            self.held[: len(self.held_similarities)],
            np.full_like(self.targets, np.nan),
        )
        held_out[scored] = self.held_similarities @ coefficients
        error = np.square((held_out[scored] - self.targets[scored]) * self.roots[scored]).sum()
        return RidgeFit(alpha, coefficients, held_out, float(error))

    def _similarities(self, rows: np.ndarray) -> np.ndarray:
        chunks = [rows[span.start : span.stop] for span in spans(len(rows), _ROWS_AT_ONCE)]
        blocks = map_chunks(
            lambda chunk: self.kernel(self.X.take(chunk)), chunks, n_jobs=self.n_jobs
        )
        return np.vstack([np.empty((0, len(self.penalty)), np.float32), *blocks])
