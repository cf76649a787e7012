"""Kernel ridge regression, with the predictions that each sample gets when it is held out."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import cho_solve, cholesky, get_lapack_funcs, lu_factor, lu_solve
from scipy.special import log_softmax

from eigenlens._core.errors import InputError
from eigenlens._core.matrix import FeatureMatrix
from eigenlens._core.parallel import even_size, map_chunks, serial_blas, spans
from eigenlens._core.products import add_gram
from eigenlens._core.progress import reporting

ALPHAS = (1e-3, 1e-2, 1e-1, 1.0, 10.0)
_TEMPERATURES = 1 / np.array([2, 4, 6, 8, 11, 15])  # no colder, so easy sets tell fits apart
_ROWS_AT_ONCE = 1024
_ROWS_A_SUM = 4096
_LARGE_GROUP = 128

Losses = Callable[[np.ndarray, np.ndarray], np.ndarray]


class RidgeFit(NamedTuple):
    alpha: float
    coefficients: np.ndarray  # (landmarks, targets)
    held_out: np.ndarray  # (samples, targets); NaN where a sample was never held out
    error: float


def _shifted_cholesky(matrix: np.ndarray, shift: Any, dtype: Any) -> np.ndarray:
    """The lower factor of ``matrix`` with ``shift`` added to its diagonal."""
    shifted = matrix.astype(dtype, order="C")
    shifted.flat[:: len(matrix) + 1] += shift
    return cholesky(shifted.T, lower=True, overwrite_a=True, check_finite=False)


def inverse_root(matrix: np.ndarray, shift: Any, dtype: Any) -> np.ndarray:
    """``R`` such that ``R @ R.T`` is the inverse of the shifted matrix."""
    if not len(matrix):  # LAPACK would print a complaint
        return matrix.astype(dtype)
    factor = _shifted_cholesky(matrix, shift, dtype)
    return get_lapack_funcs("trtri", (factor,))(factor, lower=True, overwrite_c=True)[0].T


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
        n_jobs: int | None = 1,
    ) -> None:
        self.root = inverse_root(gram, alpha / weights, gram.dtype)  # G = root @ root.T
        self.alpha, self.targets, self.n_jobs = alpha, targets, n_jobs
        with serial_blas():
            self.coefficients = self.root @ (self.root.T @ targets.astype(gram.dtype))
        self.held_out = self.leave_out(groups)
        self.error = float((squared_errors(self.held_out, targets) * weights).mean())

    @serial_blas()
    def leave_out(self, groups: np.ndarray) -> np.ndarray:
        """Each sample's scores from the solution without its group."""
        residuals = self.coefficients / np.einsum("ij,ij->i", self.root, self.root)[:, None]
        order, counts = np.argsort(groups, kind="stable"), np.bincount(groups)
        for size in np.unique(counts[counts > 1]):  # groups of one size are solved together
            rows = order[counts[groups[order]] == size].reshape(-1, size)
            if size < _LARGE_GROUP:
                roots = self.root[rows]
                residuals[rows] = np.linalg.solve(roots @ roots.mT, self.coefficients[rows])
                continue
            for own in rows:
                block = add_gram(
                    np.zeros((size, size), self.root.dtype), self.root[own], self.n_jobs
                )
                residuals[own] = lu_solve(
                    lu_factor(block, check_finite=False), self.coefficients[own]
                )
        return self.targets - residuals


def squared_errors(scores: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Each sample's, for targets that are one-hot labels less the priors."""
    return np.square(scores - targets).sum(axis=1)


def log_losses(scores: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The same for log loss at the best temperature, which follows the answers more closely."""
    labels = targets.argmax(axis=1)
    scores = scores + (np.arange(targets.shape[1]) == labels[0]) - targets[0]  # plus the priors
    logits = np.float32(scores / _TEMPERATURES[:, None, None])
    return min(-log_softmax(logits, axis=2)[:, np.arange(len(labels)), labels], key=np.mean)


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

    ``design`` gives each sample's kernels, each with landmarks of its own, and then any plain
    features. With ``K_mm = R^T R``, it regresses on ``K_nm R^-1``, which is tame enough for
    float32. It solves first without the rows ``held``, to choose ``alpha``.
    """

    def __init__(
        self,
        X: FeatureMatrix,
        targets: np.ndarray,
        weights: np.ndarray,
        design: Callable[[FeatureMatrix], np.ndarray],
        among_landmarks: list[np.ndarray],
        held: np.ndarray,
        n_jobs: int | None,
    ) -> None:
        self.X, self.targets, self.design, self.held, self.n_jobs = X, targets, design, held, n_jobs
        self.roots = np.sqrt(weights, dtype=np.float32)[:, None]
        edges = accumulate(map(len, among_landmarks), initial=0)
        self.whitenings = [  # without the shift, equal landmarks would make it singular
            (slice(*ends), inverse_root(among, 1e-3, np.float64).astype(np.float32))
            for ends, among in zip(pairwise(edges), among_landmarks, strict=True)
        ]
        self.normal: Any = None
        self.right: Any = 0.0
        self.add(np.setdiff1d(np.arange(len(X)), held))

    def solve(self, alphas: Sequence[float], losses: Losses = squared_errors) -> RidgeFit:
        """The best fit by the held rows' ``losses``, with coefficients that learned those too."""
        scored, unscored = np.split(self.held, [_ROWS_A_SUM])
        alpha, held_out = alphas[:2][-1], np.full_like(self.targets, np.nan)
        if len(scored):
            features = self._features(scored)
            dtype = np.float32 if len(alphas) > 1 else np.float64  # a given alpha may be tiny
            judge = partial(self._judge, scored, features, dtype, losses)
            alpha, _, held_out, _ = best_fit(judge, alphas)
            self._learn(scored, features)
            self.add(unscored)

        def fit(alpha: float) -> RidgeFit:
            return RidgeFit(alpha, self._solve(alpha, np.float64), held_out, np.nan)

        best = best_fit(fit, alphas[alphas.index(alpha) :], stop_at_once=True)
        for own, whitening in self.whitenings:
            best.coefficients[own] = whitening @ best.coefficients[own]
        return best

    def add(self, rows: np.ndarray) -> None:
        """Train on ``rows`` too."""
        with reporting("Training", len(rows)) as advance:
            for span in spans(len(rows), _ROWS_A_SUM):
                chunk = rows[span.start : span.stop]
                self._learn(chunk, self._features(chunk))
                advance(len(chunk))

    @serial_blas()
    def _learn(self, rows: np.ndarray, features: np.ndarray) -> None:
        features *= self.roots[rows]
        if self.normal is None:
            self.normal = np.zeros((features.shape[1],) * 2, np.float32)
        add_gram(self.normal, features.T, self.n_jobs)
        self.right += features.T @ np.float32(self.targets[rows] * self.roots[rows])

    def _solve(self, alpha: float, dtype: Any) -> np.ndarray:
        factor = _shifted_cholesky(self.normal, alpha, dtype)
        return cho_solve((factor, True), self.right.astype(dtype), check_finite=False)

    def _judge(
        self, rows: np.ndarray, features: np.ndarray, dtype: Any, losses: Losses, alpha: float
    ) -> RidgeFit:
        coefficients, held_out = self._solve(alpha, dtype), np.full_like(self.targets, np.nan)
        held_out[rows] = features @ coefficients
        error = losses(held_out[rows], self.targets[rows]) @ self.roots[rows, 0] ** 2
        return RidgeFit(alpha, coefficients, held_out, float(error))

    def _features(self, rows: np.ndarray) -> np.ndarray:
        def whitened(chunk: np.ndarray) -> np.ndarray:
            features = self.design(self.X.take(chunk)).astype(np.float32, copy=False)
            for own, whitening in self.whitenings:
                features[:, own] = features[:, own] @ whitening
            return features

        size = even_size(len(rows), _ROWS_AT_ONCE, 2)
        chunks = [rows[span.start : span.stop] for span in spans(len(rows), size)]
        return np.vstack(list(map_chunks(whitened, chunks, n_jobs=self.n_jobs)))
