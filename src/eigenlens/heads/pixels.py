"""A head cheap enough to run at every pixel: random rectified units under a logistic regression.

The units' inputs are linear in the features, and most features are interpolated between cells. So
the inputs are worked out once a cell and interpolated themselves.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, optimize

from eigenlens._core.jit import kernel
from eigenlens._core.simd import (
    LANES,
    aligned_zeros,
    element,
    load,
    maximum,
    multiply_add,
    splat,
    store,
    sum_runs,
    whole_vectors,
)
from eigenlens._core.state import Saveable, expect, expect_array

Between = tuple[np.ndarray, np.ndarray, np.ndarray]  # the cell on either side, and the 2nd's weight

_RUN = 4 * LANES  # units whose sums the kernel keeps in registers
_CELL_ROWS = 12
_N_UNITS, _MANY_SAMPLES = 256, 30_000  # so many samples get twice the units
_LINEAR_WEIGHT = 7.0  # of the features themselves, beside the units
_PENALTY = 20  # on the weights, beside the sum of the samples' losses
_CURVATURE = 0.1  # of the loss, roughly: only the speed of the solver depends on it
_MOST_STEPS = 30


@dataclass(frozen=True, eq=False)
class PixelHead(Saveable):
    """``scores = max(features @ projection + offsets, 0) @ weights + intercepts``.

    Attributes
    ----------
    projection : ndarray of shape (n_features, n_units)
    offsets : ndarray of shape (n_units,)
    weights : ndarray of shape (n_units, n_classes)
    intercepts : ndarray of shape (n_classes,)
    """

    projection: np.ndarray
    offsets: np.ndarray
    weights: np.ndarray
    intercepts: np.ndarray

    @classmethod
    def fit(
        cls,
        features: np.ndarray,
        labels: np.ndarray,
        sample_weight: np.ndarray,
        emphasis: np.ndarray,
        n_classes: int,
        seed: int,
    ) -> "PixelHead":
        """``labels`` count from 0, and ``emphasis`` weighs each feature once it is standardised."""
        rng, n_features = np.random.default_rng(seed), features.shape[1]
        mean, spread = features.mean(axis=0, dtype=float), features.std(axis=0, dtype=float)
        scale = emphasis / (np.linalg.norm(emphasis) or 1) / np.maximum(spread, 1e-3)
        # The linear part takes two units a class, since x = max(x, 0) - max(-x, 0).
        n_random = _N_UNITS * (1 + (len(labels) >= _MANY_SAMPLES)) - 2 * n_classes % _RUN
        directions = rng.standard_normal((n_features, n_random))
        projection = np.hstack([directions, _LINEAR_WEIGHT * np.eye(n_features)]) * scale[:, None]
        offsets = np.pad(rng.normal(0, 0.5, n_random), (0, n_features)) - mean @ projection
        units = features @ projection.astype(np.float32) + offsets.astype(np.float32)
        np.maximum(units[:, :n_random], 0, out=units[:, :n_random])
        unit_means = units.mean(axis=0)
        units -= unit_means
        weights, intercepts = _logistic_regression(units, labels, sample_weight, n_classes)
        linear, bias = (part[..., n_random:] @ weights[n_random:] for part in (projection, offsets))
        arrays = (
            np.hstack([projection[:, :n_random], linear, -linear]),
            np.concatenate([offsets[:n_random], bias, -bias]),
            np.vstack([weights[:n_random], np.eye(n_classes), -np.eye(n_classes)]),
            intercepts - unit_means @ weights,
        )
        return cls(*(array.astype(np.float32) for array in arrays))

    def scores(self, features: np.ndarray) -> np.ndarray:
        """The (n, n_classes) log-odds of (n, n_features) samples."""
        units = np.maximum(features @ self.projection + self.offsets, 0)
        return units @ self.weights + self.intercepts

    def decide_grid(
        self, pixels: np.ndarray, cells: np.ndarray, down: Between, across: Between
    ) -> tuple[np.ndarray, np.ndarray]:
        """The (h, w) labels and confidences of a grid of pixels.

        ``pixels`` (n, h, w) has their first features. The others lie between those of ``cells``
        (rows, columns, n_features - n), as ``down`` and ``across`` say for each row and column.
        """
        own, shared = np.split(self.projection.astype(np.float32), [len(pixels)])
        rest = [
            np.array(a, np.float32, order="C")
            for a in (self.offsets, self.weights.T, self.intercepts)
        ]
        labels, confidence = (np.empty(pixels.shape[1:], kind) for kind in (np.uint16, np.float32))
        left, right, along = across
        # A few rows of cells at a time, so that the units' inputs stay in the cache.
        firsts = np.flatnonzero(np.diff(down[0] // _CELL_ROWS, prepend=-1)).tolist()
        for rows in map(slice, firsts, [*firsts[1:], None]):
            above, below, weight = (array[rows] for array in down)
            near = cells[above[0] : below[-1] + 1, left[0] : right[-1] + 1]
            _decide(
                np.ascontiguousarray(pixels[:, rows]),
                near @ shared,
                *(above - above[0], below - above[0], weight),
                *(left - left[0], right - left[0], along),
                own,
                *rest,
                labels[rows],
                confidence[rows],
            )
        return labels, confidence

    def check_state(self) -> None:
        expect_array("the projection", self.projection, (None, None))
        n_units = self.projection.shape[1]
        expect(n_units > 0 and n_units % _RUN == 0, f"the head has {n_units} units")
        expect_array("the offsets", self.offsets, (n_units,))
        expect_array("the weights", self.weights, (n_units, None))
        expect_array("the intercepts", self.intercepts, self.weights.shape[1:])


def _logistic_regression(
    X: np.ndarray, labels: np.ndarray, sample_weight: np.ndarray, n_classes: int
) -> tuple[np.ndarray, np.ndarray]:
    """Weights and intercepts for centred ``X``. Whitening by its Gram matrix saves most steps."""
    n_samples, n_features = X.shape
    penalty = _PENALTY / n_samples
    hessian = _CURVATURE / n_samples * (X.T @ X).astype(float) + penalty * np.eye(n_features)
    root = linalg.solve_triangular(linalg.cholesky(hessian), np.eye(n_features))
    root = linalg.block_diag(root, _CURVATURE**-0.5)
    shares, samples = (sample_weight / sample_weight.sum()).astype(np.float32), np.arange(n_samples)

    def loss_and_gradient(point: np.ndarray) -> tuple[float, np.ndarray]:
        weights = (root @ point.reshape(-1, n_classes)).astype(np.float32)
        scores = np.ascontiguousarray((X @ weights[:-1] + weights[-1]).T)
        scores -= scores.max(axis=0)
        errors = np.exp(np.maximum(scores, -30))  # any lower, and products would be subnormal
        totals = errors.sum(axis=0)
        loss = shares @ (np.log(totals) - scores[labels, samples]).astype(float)
        errors *= shares / totals
        errors[labels, samples] -= shares
        gradient = np.vstack([(errors @ X).T + penalty * weights[:-1], errors.sum(axis=1)])
        return loss + penalty / 2 * np.square(weights[:-1]).sum(), (root.T @ gradient).ravel()

    start, options = np.zeros(len(root) * n_classes), {"maxiter": _MOST_STEPS, "ftol": 1e-4}
    found = optimize.minimize(
        loss_and_gradient, start, jac=True, method="L-BFGS-B", options=options
    )
    weights = root @ found.x.reshape(-1, n_classes)
    return weights[:-1], weights[-1]


@kernel
def _decide(
    pixels: np.ndarray,
    inputs: np.ndarray,
    above: np.ndarray,
    below: np.ndarray,
    down: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    across: np.ndarray,
    projection: np.ndarray,
    offsets: np.ndarray,
    weights: np.ndarray,
    intercepts: np.ndarray,
    labels: np.ndarray,
    confidence: np.ndarray,
) -> None:
    """The best class of each pixel and its probability; ``weights`` is (n_classes, n_units)."""
    n_own, height, width = pixels.shape
    (n_classes, n_units), n_cells = weights.shape, inputs.shape[1]
    row, units = aligned_zeros(n_cells * n_units).reshape(n_cells, n_units), aligned_zeros(n_units)
    n_scores = whole_vectors(width * n_classes)
    lanes = aligned_zeros(n_scores * LANES)
    scores, zero = np.empty(n_classes, np.float32), splat(np.float32(0))
    own_taps, class_taps = aligned_zeros(projection.size), aligned_zeros(weights.size)
    for i in range(projection.size):
        own_taps[i] = element(projection, i)
    for i in range(weights.size):
        class_taps[i] = element(weights, i)
    for y in range(height):
        upper, lower, v = inputs[above[y]], inputs[below[y]], down[y]
        for cell in range(n_cells):
            for i in range(n_units):
                row[cell, i] = upper[cell, i] + v * (lower[cell, i] - upper[cell, i]) + offsets[i]
        for x in range(width):
            u, rest = splat(across[x]), splat(np.float32(1) - across[x])
            first, second = left[x] * n_units, right[x] * n_units
            for i in range(0, n_units, _RUN):
                j, k, m = i + LANES, i + 2 * LANES, i + 3 * LANES
                a = multiply_add(u, load(row, second + i), rest * load(row, first + i))
                b = multiply_add(u, load(row, second + j), rest * load(row, first + j))
                c = multiply_add(u, load(row, second + k), rest * load(row, first + k))
                d = multiply_add(u, load(row, second + m), rest * load(row, first + m))
                for own in range(n_own):
                    value, at = (
                        splat(element(pixels, (own * height + y) * width + x)),
                        own * n_units,
                    )
                    a = multiply_add(value, load(own_taps, at + i), a)
                    b = multiply_add(value, load(own_taps, at + j), b)
                    c = multiply_add(value, load(own_taps, at + k), c)
                    d = multiply_add(value, load(own_taps, at + m), d)
                store(units, i, maximum(a, zero))
                store(units, j, maximum(b, zero))
                store(units, k, maximum(c, zero))
                store(units, m, maximum(d, zero))
            for label in range(n_classes):
                a = b = zero
                for i in range(0, n_units, 2 * LANES):
                    at = label * n_units + i
                    a = multiply_add(load(units, i), load(class_taps, at), a)
                    b = multiply_add(load(units, i + LANES), load(class_taps, at + LANES), b)
                store(lanes, (x * n_classes + label) * LANES, a + b)
        sum_runs(lanes, n_scores, LANES)
        for x in range(width):
            best = 0
            for label in range(n_classes):
                scores[label] = lanes[x * n_classes + label] + intercepts[label]
                best = label if scores[label] > scores[best] else best
            total = np.float32(1)
            for label in range(n_classes):
                if label != best:
                    total += np.exp(scores[label] - scores[best])
            labels[y, x], confidence[y, x] = best, 1 / total
