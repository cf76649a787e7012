"""How kinds of local contrast vary together across an image.

Histograms of codes see one patch at one scale. This descriptor sees what goes with what: edges,
spots and colours at three scales, measured in cells of 4x4 pixels, with how much each differs from
the cells around it. Its features are their means and the logarithm of their covariance matrix
(a region covariance descriptor). None of the measures changes under a flip or a quarter turn.
"""

from typing import Any

import numpy as np

from eigenlens._core.errors import InputError
from eigenlens._core.jit import inlined, kernel
from eigenlens._core.matrix import ArrayMatrix, StoredMatrix
from eigenlens._core.simd import LANES, element, load, splat, square_root, store, where_above
from eigenlens.features.base import Extractor
from eigenlens.features.color import check_color_axes, color_axes, project
from eigenlens.features.planes import halve

_N_OCTAVES, _CELL = 3, 4
_BRIGHTNESS_UNIT, _CHROMA_UNIT = 40, 10  # levels that count as much as a factor of e in contrast
_VARIANCE_FLOOR = 1e-3


class ContrastCovariance(Extractor):
    """The covariance of edges, spots and colours at three scales, in cells of 4x4 pixels."""

    def learn(self, planes: list[np.ndarray]) -> None:
        self.axes_ = color_axes(planes)

    def encode(self, planes: np.ndarray) -> np.ndarray:
        """(n, measures, H // 4, W // 4)."""
        cells = _measure_cells(project(self.axes_, planes))
        around = _box_mean(cells)
        return np.concatenate([around, 2 * _box_mean(np.abs(cells - around))], axis=1)

    def pool(self, maps: np.ndarray) -> list[StoredMatrix]:
        return [ArrayMatrix(_log_covariance(maps.reshape(*maps.shape[:2], -1)))]

    def importances(self) -> list[float]:
        return [3.0]

    def check_size(self, height: int, width: int) -> None:
        if min(height, width) < _CELL:
            raise InputError(
                f"contrast_covariance needs at least 4x4 pixels, not images of {height}x{width}."
            )

    def describe(self) -> str:
        return "contrast covariance"

    def check_learned(self) -> None:
        check_color_axes(self.axes_, self.preprocessor_.n_channels)


def _log_covariance(measures: np.ndarray) -> np.ndarray:
    means = measures.mean(axis=2, keepdims=True)
    measures = measures - means
    covariances = measures @ measures.transpose(0, 2, 1) / measures.shape[2]
    values, vectors = np.linalg.eigh(covariances)
    logs = np.log(np.maximum(values, 0) + _VARIANCE_FLOOR)
    logarithms = (vectors * logs[:, None]) @ vectors.transpose(0, 2, 1)
    rows, columns = np.triu_indices(len(values[0]))
    twice = np.where(rows == columns, 1, np.sqrt(2)).astype(np.float32)  # stands for its mirror too
    return np.hstack([logarithms[:, rows, columns] * twice, 2 * means[..., 0]])


def _measure_cells(projected: np.ndarray) -> np.ndarray:
    """(n, measures, H // 4, W // 4)."""
    n, n_axes, height, width = projected.shape
    measures = []
    for octave in range(_N_OCTAVES):
        local = np.empty((n, min(n_axes, 3) + 5, height // _CELL, width // _CELL), np.float32)
        _measure_octave(projected, _CELL >> octave, local)
        measures.append(np.log(1 + local[:, :-3]))
        if octave < _N_OCTAVES - 1:  # a single gradient always agrees with itself
            energy, cosine, sine = local[:, -3:-2], local[:, -2:-1], local[:, -1:]
            measures.append(2 * np.sqrt(cosine * cosine + sine * sine) / (energy + 4))
            projected = halve(projected)
    measures += [projected[:, :1] / _BRIGHTNESS_UNIT, projected[:, 1:] / _CHROMA_UNIT]
    return np.concatenate(measures, axis=1)


@kernel
def _measure_octave(projected: np.ndarray, cell: int, out: np.ndarray) -> None:
    """Cell means of each axis's gradient length, and of brightness's peaks, pits and structure."""
    n, n_channels, height, width = projected.shape
    _, n_measures, n_rows, n_columns = out.shape
    n_axes, zero, stride = n_measures - 5, splat(0), width + 2 * LANES
    rows, sums = np.zeros((3, stride), np.float32), np.zeros((n_measures, stride), np.float32)
    for image in range(n):
        for y in range(n_rows * cell):
            for axis in range(n_axes):
                for row in range(3):  # with the edges repeated
                    source = min(max(y + row - 1, 0), height - 1)
                    at = ((image * n_channels + axis) * height + source) * width
                    for x in range(width):
                        rows[row, x + 1] = element(projected, at + x)
                rows[1, 0], rows[1, width + 1] = rows[1, 1], rows[1, width]
                for x in range(0, width, LANES):
                    above, below = load(rows, x + 1), load(rows, 2 * stride + x + 1)
                    left, right = load(rows, stride + x), load(rows, stride + x + 2)
                    down, across = below - above, right - left
                    energy = down * down + across * across
                    _add_to(sums, axis * stride + x, square_root(energy))
                    if axis == 0:
                        peak = splat(4) * load(rows, stride + x + 1)
                        peak = peak - (left + right) - (above + below)
                        at = n_axes * stride + x
                        _add_to(sums, at, where_above(peak, zero, peak))
                        _add_to(sums, at + stride, where_above(zero, peak, zero - peak))
                        _add_to(sums, at + 2 * stride, energy)
                        _add_to(sums, at + 3 * stride, across * across - down * down)
                        _add_to(sums, at + 4 * stride, splat(2) * across * down)
            if y % cell == cell - 1:
                share = np.float32(1 / cell**2)
                for measure in range(n_measures):
                    for column in range(n_columns):
                        total, at = np.float32(0), measure * stride + column * cell
                        for x in range(at, at + cell):
                            total += element(sums, x)
                        out[image, measure, y // cell, column] = share * total
                    for x in range(stride):
                        sums[measure, x] = 0


@inlined
def _add_to(sums: np.ndarray, at: int, vector: Any) -> None:
    store(sums, at, load(sums, at) + vector)


def _box_mean(cells: np.ndarray) -> np.ndarray:
    """Means of 3x3 cells, with the edges repeated."""
    means = np.empty(cells.size + LANES, np.float32)
    _box_means(
        np.concatenate([cells.ravel(), np.zeros(LANES, np.float32)]), *cells.shape[2:], means
    )
    return means[:-LANES].reshape(cells.shape)


@kernel
def _box_means(cells: np.ndarray, height: int, width: int, means: np.ndarray) -> None:
    """On flat arrays with a vector to spare: each row spills into the next, which overwrites it."""
    sums = np.zeros(width + 2 * LANES, np.float32)
    for plane in range(0, len(cells) - LANES, height * width):
        for y in range(height):
            above, row = plane + max(y - 1, 0) * width, plane + y * width
            below = plane + min(y + 1, height - 1) * width
            for x in range(0, width, LANES):
                total = load(cells, above + x) + load(cells, row + x) + load(cells, below + x)
                store(sums, x + 1, total)
            sums[0], sums[width + 1] = sums[1], sums[width]
            for x in range(0, width, LANES):
                total = load(sums, x) + load(sums, x + 1) + load(sums, x + 2)
                store(means, row + x, total * splat(1 / 9))
