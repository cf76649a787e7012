"""Binary SVMs with the squared hinge on the same samples, by coordinate descent on their duals.

Features are centred, scaled to a total variance of 1 and given a constant 1 for the intercept.
``signs[i, m]`` is sample ``i``'s side in machine ``m``, or 0 if it is left out there, and
``coefficients[i, m]`` is its dual variable times that sign. The dual is non-negative least squares
on the Gram matrix plus ``loading = 1 / (2 C weight)`` on its diagonal.
"""

import numpy as np

from eigenlens._core.jit import kernel
from eigenlens._core.matrix import FeatureMatrix
from eigenlens._core.parallel import map_chunks, spans
from eigenlens._core.progress import reporting

_SWEEPS_A_ROUND, _MAX_ROUNDS = 100, 200
_MAX_DROPS = 20  # of support vectors that a leap finds not to be
_MACHINES_AT_ONCE = 6  # that share each row of the Gram matrix while it is in cache
_BLOCK, _BLOCK_SWEEPS = 256, 10
_PARTITIONS, _MAX_PASSES = 2, 50
_STREAMED_TOLERANCE = 0.02  # the root mean square error of the margins of support vectors


class DualSolver:
    """Finds the weights for any subset of the samples, starting from the last solution."""

    mean_square: float  # the squared length of the mean sample
    variance: float

    def __init__(
        self, X: FeatureMatrix, signs: np.ndarray, costs: np.ndarray, n_jobs: int | None
    ) -> None:
        """``costs`` is C times each sample's weight."""
        self.X, self.signs, self.n_jobs = X, signs, n_jobs
        self.loading, self.shares = 0.5 / costs, costs / costs.sum()
        self.coefficients = np.zeros(signs.shape)
        self._prepare()

    def _prepare(self) -> None:
        raise NotImplementedError

    def solve(self, rows: np.ndarray, tolerance: float) -> None:
        """Train on ``rows`` alone, until their margins are right within ``tolerance``."""
        raise NotImplementedError

    def scores(self, rows: np.ndarray) -> np.ndarray:
        """The present solution's scores."""
        raise NotImplementedError

    def weights(self) -> tuple[np.ndarray, np.ndarray]:
        """The (d, machines) weights and the intercepts, for the features as they were given."""
        raise NotImplementedError

    def _variance(self, squared_norms: np.ndarray) -> float:
        """The total variance; infinite, so that the features vanish, where it is only rounding."""
        variance = float(squared_norms @ self.shares) - self.mean_square
        is_rounding = variance <= 200 * np.finfo(squared_norms.dtype).eps * self.mean_square
        return np.inf if is_rounding else variance

    def _normalise(self, gram: np.ndarray, with_mean: np.ndarray) -> None:
        """In place: the Gram matrix of the centred, scaled features and their constant."""
        for rows in spans(len(gram), 256):
            own = slice(rows.start, rows.stop)
            centred = gram[own] - with_mean[own, None] - with_mean + self.mean_square
            gram[own] = centred / self.variance + 1


class GramSolver(DualSolver):
    """Exact, with the whole Gram matrix in memory."""

    def _prepare(self) -> None:
        self.gram = np.ascontiguousarray(self.X.gram())
        self.with_mean = np.einsum("ij,j->i", self.gram, self.shares)
        self.mean_square = float(self.with_mean @ self.shares)
        self.variance = self._variance(self.gram.diagonal())
        self._normalise(self.gram, self.with_mean)

    def solve(self, rows: np.ndarray, tolerance: float) -> None:
        self.coefficients[np.setdiff1d(np.arange(len(self.signs)), rows)] = 0
        scores = self.scores(np.arange(len(self.signs)))

        def descend(machines: range) -> np.ndarray:
            state = [a[:, machines].T.copy() for a in (self.signs, self.coefficients, scores)]
            for _ in range(_MAX_ROUNDS):
                done = _descend(
                    self.gram, rows.copy(), *state, self.loading, tolerance, _SWEEPS_A_ROUND
                )
                if done.all():
                    break
                for index in np.flatnonzero(~done):
                    self._leap(*(array[index] for array in state))
            return state[1].T

        chunks = spans(self.signs.shape[1], _MACHINES_AT_ONCE)
        self.coefficients = np.hstack(list(map_chunks(descend, chunks, n_jobs=self.n_jobs)))

    def scores(self, rows: np.ndarray) -> np.ndarray:
        chunks = np.array_split(rows, len(rows) // 256 + 1)  # each is widened to float64
        return np.vstack([self.gram[chunk] @ self.coefficients for chunk in chunks])

    def weights(self) -> tuple[np.ndarray, np.ndarray]:
        centred = (
            self.coefficients - np.outer(self.shares, self.coefficients.sum(axis=0))
        ) / self.variance
        intercepts = self.coefficients.sum(axis=0) - self.with_mean @ centred
        return self.X.transpose_dot(centred), intercepts

    def _leap(self, signs: np.ndarray, coefficients: np.ndarray, scores: np.ndarray) -> None:
        """Solve one machine on its present support vectors, in place.

        Descent alone crawls where samples are nearly dependent, as are copies with two labels.
        """
        support = np.flatnonzero(coefficients)
        values = coefficients[support]
        for _ in range(_MAX_DROPS):
            system = self.gram[np.ix_(support, support)] + np.diag(self.loading[support])
            step = np.linalg.solve(system, signs[support]) - values
            # Shorten the step until it lowers the objective even with wrong signs set to 0.
            for length in 0.5 ** np.arange(16):
                moved = signs[support] * np.maximum(signs[support] * (values + length * step), 0)
                if (moved - values) @ (system @ (moved + values) / 2 - signs[support]) < 0:
                    break
            else:
                break
            support, values = support[moved != 0], moved[moved != 0]
            if moved.all():
                break
        coefficients[:] = 0
        coefficients[support] = values
        scores[:] = values @ self.gram[support]


class StreamedSolver(DualSolver):
    """Linear in the samples: it keeps the weights, and descends on one small block at a time.

    Descent crawls if the blocks never change, and fresh ones cost a Gram matrix each. Two
    partitions in turn converge as fresh ones do, and serve every pass and every fold.
    """

    def _prepare(self) -> None:
        X, self.rng = self.X, np.random.default_rng(0)
        self.mean = X.transpose_dot(self.shares[:, None])
        self.with_mean = X.dot(self.mean)[:, 0].astype(np.float64)
        self.mean_square = float(self.with_mean @ self.shares)
        self.n_blocks = -(-len(X) // _BLOCK)
        orders = (self.rng.permutation(len(X)) for _ in range(_PARTITIONS))
        self.blocks = [block for order in orders for block in np.array_split(order, self.n_blocks)]
        self.grams = list(
            map_chunks(lambda block: X.take(block).gram(), self.blocks, n_jobs=self.n_jobs)
        )
        squared_norms = np.empty(len(X), self.grams[0].dtype)
        for block, gram in zip(self.blocks, self.grams, strict=True):
            squared_norms[block] = gram.diagonal()
        self.variance = self._variance(squared_norms)
        for block, gram in zip(self.blocks, self.grams, strict=True):
            self._normalise(gram, self.with_mean[block])
        # The weights of the features before centring, and each sample's share of the intercepts.
        self.matrix = np.zeros((X.shape[1], self.signs.shape[1]), self.mean.dtype)
        self.offsets = 1 - (self.with_mean - self.mean_square) / self.variance
        self.totals, self.intercepts = np.zeros((2, self.signs.shape[1]))

    def solve(self, rows: np.ndarray, tolerance: float) -> None:
        is_used = np.isin(np.arange(len(self.X)), rows)
        unused = np.flatnonzero(self.coefficients.any(axis=1) & ~is_used)
        if len(unused):
            self._add(unused, self.X.take(unused), -self.coefficients[unused])
        allowed = max(_STREAMED_TOLERANCE, 6 * tolerance)  # a fold serves only an estimate
        is_active, late = is_used, np.zeros_like(self.coefficients)
        with reporting("Training the SVM") as advance:
            for number in range(_MAX_PASSES):
                order = number % _PARTITIONS * self.n_blocks + self.rng.permutation(self.n_blocks)
                squared_error = sum(self._visit(index, is_active) for index in order)
                advance(1)
                n_supports = np.count_nonzero(self.coefficients)
                is_close = squared_error <= allowed**2 * n_supports
                if is_close and np.array_equal(is_active, is_used):
                    return
                # Most samples soon lie beyond every margin; a last pass checks that they still do.
                is_active = is_used & (is_close | self.coefficients.any(axis=1))
                if number >= _MAX_PASSES // 2:
                    late += self.coefficients / (_MAX_PASSES // 2)
        # Where classes overlap the weights keep swinging about the optimum, so take their mean.
        self._add(np.arange(len(late)), self.X, late - self.coefficients)

    def scores(self, rows: np.ndarray) -> np.ndarray:
        return self._scores(rows, self.X.take(rows))

    def weights(self) -> tuple[np.ndarray, np.ndarray]:
        centring = self.mean * (self.totals / self.variance).astype(self.mean.dtype)
        return self.matrix - centring, self.intercepts

    def _scores(self, rows: np.ndarray, samples: FeatureMatrix) -> np.ndarray:
        centring = np.outer(self.with_mean[rows], self.totals / self.variance)
        return samples.dot(self.matrix) - centring + self.intercepts

    def _visit(self, index: int, is_active: np.ndarray) -> float:
        """Descend on a block's active samples; return the squared error that their margins had."""
        places = np.flatnonzero(is_active[self.blocks[index]])
        if len(places) == 0:
            return 0.0
        rows = self.blocks[index][places]
        samples, signs, before = self.X.take(rows), self.signs[rows], self.coefficients[rows]
        scores = self._scores(rows, samples)
        shortfalls = signs * (signs - scores - self.loading[rows, None] * before)
        errors = np.where(before == 0, np.maximum(shortfalls, 0), shortfalls)
        state = [array.T.copy() for array in (signs, before, scores)]
        gram = self.grams[index][np.ix_(places, places)]
        _descend(gram, np.arange(len(rows)), *state, self.loading[rows], 1e-4, _BLOCK_SWEEPS)
        change = state[1].T - before
        moved = np.flatnonzero(change.any(axis=1))
        if len(moved):
            self._add(rows[moved], samples.take(moved), change[moved])
        return float(np.square(errors).sum())

    def _add(self, rows: np.ndarray, samples: FeatureMatrix, change: np.ndarray) -> None:
        self.coefficients[rows] += change
        self.matrix += samples.transpose_dot(change / self.variance)
        self.totals += change.sum(axis=0)
        self.intercepts += self.offsets[rows] @ change


@kernel
def _descend(
    gram: np.ndarray,
    rows: np.ndarray,
    signs: np.ndarray,
    coefficients: np.ndarray,
    scores: np.ndarray,
    loading: np.ndarray,
    tolerance: float,
    max_sweeps: int,
) -> np.ndarray:
    """Update (machines, n) ``coefficients`` and ``scores`` on ``rows``; say which converged."""
    state = 1
    is_done = np.zeros(len(signs), np.bool_)
    worst = np.zeros(len(signs))
    for _ in range(max_sweeps):
        for place in range(len(rows) - 1, 0, -1):  # a fixed order converges far more slowly
            state = state * 48271 % 2147483647
            other = state % (place + 1)
            rows[place], rows[other] = rows[other], rows[place]
        for i in rows:
            curvature = gram[i, i] + loading[i]
            for c in range(len(signs)):
                sign, old = signs[c, i], coefficients[c, i]
                wanted = sign * old + (1 - sign * (scores[c, i] + loading[i] * old)) / curvature
                change = sign * max(wanted, 0.0) - old
                if change == 0 or is_done[c]:
                    continue
                worst[c] = max(worst[c], abs(change) * curvature)
                coefficients[c, i] += change
                for j in range(len(gram)):
                    scores[c, j] += change * gram[i, j]
        n_done = 0
        for c in range(len(signs)):
            is_done[c], worst[c] = worst[c] <= tolerance, 0
            n_done += is_done[c]
        if n_done == len(signs):
            break
    return is_done
