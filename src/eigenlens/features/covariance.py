"""How kinds of local contrast vary together across an image.

Histograms of codes see one patch at one scale. This descriptor sees what goes with what: edges,
spots and colours at three scales, measured in cells of 4x4 pixels, with how much each differs from
the cells around it. Its features are their means and the logarithm of their covariance matrix
(a region covariance descriptor). None of the measures changes under a flip or a quarter turn.
"""

import math
from typing import Any

import numpy as np

from eigenlens._core.errors import InputError
from eigenlens._core.jit import inlined, kernel
from eigenlens._core.matrix import ArrayMatrix, StoredMatrix
from eigenlens._core.simd import (
    LANES,
    add_products,
    aligned,
    element,
    load,
    maximum,
    multiply_add,
    run_sum,
    splat,
    square_root,
    store,
    total,
)
from eigenlens.features.base import Extractor
from eigenlens.features.cells import Cells, middles
from eigenlens.features.color import check_color_axes, color_axes, project
from eigenlens.features.planes import halve, pad_row

N_OCTAVES, CELL = 3, 4
BRIGHTNESS_UNIT, CHROMA_UNIT = 40, 10  # levels that count as much as a factor of e in contrast
VARIANCE_FLOOR = 1e-3


class ContrastCovariance(Extractor):
    """The covariance of edges, spots and colours at three scales, in cells of 4x4 pixels."""

    def learn(self, planes: list[np.ndarray]) -> None:
        self.axes_ = color_axes(planes)

    def encode(self, planes: np.ndarray) -> np.ndarray:
        """(n, measures, H // 4, W // 4): each cell's surroundings, then its unrest."""
        cells = _measure_cells(project(self.axes_, planes))
        maps = np.empty((len(cells), 2 * cells.shape[1], *cells.shape[2:]), np.float32)
        _surround(cells, maps)
        return maps

    def pool(self, maps: np.ndarray) -> list[StoredMatrix]:
        """The measures' covariance matrix, and below it their means."""
        moments = np.empty((len(maps), maps.shape[1] + 1, maps.shape[1]), np.float32)
        _moments(np.ascontiguousarray(maps).reshape(*maps.shape[:2], -1), moments)
        return [ArrayMatrix(moments.reshape(len(maps), -1))]

    def finish(self, pooled: list[Any]) -> list[StoredMatrix]:
        moments = pooled[0].array
        size = math.isqrt(moments.shape[1])
        features = np.empty((len(moments), size * (size + 3) // 2), np.float32)
        _log_covariance(moments.reshape(-1, size + 1, size), features)
        return [ArrayMatrix(features)]

    def cell_sums(self, planes: np.ndarray, cells: Cells) -> list[np.ndarray]:
        """The products of the measures with each other and with 1."""
        maps = self.encode(planes[None])[0]
        samples = np.ones((maps[0].size, len(maps) + 1), np.float32)
        samples[:, :-1] = maps.reshape(len(maps), -1).T
        places = np.meshgrid(*(middles(n, CELL) for n in maps.shape[1:]), indexing="ij")
        return [cells.outer(samples, samples, *map(np.ravel, places)).reshape(*cells.shape, -1)]

    def from_sums(self, sums: list[np.ndarray]) -> list[StoredMatrix]:
        size = math.isqrt(sums[0].shape[1])
        moments = sums[0].reshape(-1, size, size)[..., :-1] / sums[0][:, -1:, None]
        moments[:, :-1] -= moments[:, -1:] * moments[:, -1:].mT
        return self.finish([ArrayMatrix(moments.reshape(len(moments), -1))])

    def importances(self) -> list[float]:
        return [3.0]

    def check_size(self, height: int, width: int) -> None:
        if min(height, width) < CELL:
            raise InputError(
                f"contrast_covariance needs at least 4x4 pixels, not images of {height}x{width}."
            )

    def bytes_a_pixel(self) -> float:
        return 32

    def describe(self) -> str:
        return "contrast covariance"

    def check_learned(self) -> None:
        check_color_axes(self.axes_, self.preprocessor_.n_channels)


@kernel
def _moments(measures: np.ndarray, out: np.ndarray) -> None:
    """Covariances, two rows by four at a time, and in the last row the means."""
    n_images, size, n_cells = measures.shape
    stride = (n_cells // LANES + 1 | 1) * LANES  # odd, so that rows do not collide in the cache
    centred = aligned(np.zeros((size + 2) * stride + LANES, np.float32))
    for image in range(n_images):
        for row in range(size):
            values, target = measures[image, row], centred[row * stride :]
            for at in range(n_cells):
                target[at] = values[at] - values[0]
            sums = splat(0)
            for at in range(0, n_cells, LANES):
                sums = sums + load(target, at)
            out[image, size, row] = total(sums) / n_cells
            mean = out[image, size, row]
            for at in range(n_cells):
                target[at] -= mean
            out[image, size, row] += values[0]
        for row in range(0, size, 2):
            for column in range(row, size, 4):
                a = b = c = d = e = f = g = h = splat(0)
                for at in range(0, n_cells, LANES):
                    x, y = load(centred, row * stride + at), load(centred, (row + 1) * stride + at)
                    a, e = add_products(x, y, load(centred, column * stride + at), a, e)
                    b, f = add_products(x, y, load(centred, (column + 1) * stride + at), b, f)
                    c, g = add_products(x, y, load(centred, (column + 2) * stride + at), c, g)
                    d, h = add_products(x, y, load(centred, (column + 3) * stride + at), d, h)
                for number, sums in enumerate((a, b, c, d, e, f, g, h)):
                    i, j = row + number // 4, column + number % 4
                    if j < size:
                        out[image, i, j] = out[image, j, i] = total(sums) / n_cells


@kernel
def _log_covariance(moments: np.ndarray, out: np.ndarray) -> None:
    """The upper triangle of ``log(covariance + VARIANCE_FLOOR)``, and twice the means.

    Products are far quicker than eigenvectors. With ``E_j = 1 - exp(-2^j u)``, which is
    ``2 E - E^2`` of the one before, and ``J`` terms of which the last is 1,
    ``log2 u = sum E_j - J + 1/2 - gamma / ln 2 + u - u^2 / 6``, to 1e-3 for ``u`` up to 1/4.
    """
    size = moments.shape[2]
    eye, square = np.eye(size, dtype=np.float32), np.empty((size, size), np.float32)
    for image in range(len(moments)):
        u = moments[image, :size] + np.float32(VARIANCE_FLOOR) * eye
        scale = 4 * np.trace(u)
        u *= np.float32(1 / scale)
        n_terms = int(np.log2(20 * scale / VARIANCE_FLOOR)) + 1
        np.dot(u, u, square)
        term = u - square * np.float32(1 / 2) + np.dot(square, u) * np.float32(1 / 6)
        logarithm = u - square * np.float32(1 / 6)
        sums, terms, squares = logarithm.ravel(), term.ravel(), square.ravel()
        for _ in range(n_terms):
            np.dot(term, term, square)
            for at in range(size * size):
                sums[at] += terms[at]
                terms[at] += terms[at] - squares[at]
        constant, at = (0.5 - n_terms) * np.log(2) - np.euler_gamma + np.log(scale), 0
        for row in range(size):
            out[image, at] = np.log(2) * logarithm[row, row] + constant
            for column in range(row + 1, size):  # each stands for its mirror too
                out[image, at + column - row] = np.log(2) * np.sqrt(2) * logarithm[row, column]
            out[image, out.shape[1] - size + row] = 2 * moments[image, size, row]
            at += size - row


def _measure_cells(projected: np.ndarray) -> np.ndarray:
    """(n, measures, H // 4, W // 4)."""
    n, n_axes, height, width = projected.shape
    n_sizes = min(n_axes, 3) + 2
    shape = n, N_OCTAVES * (n_sizes + 1) - 1 + n_axes, height // CELL, width // CELL
    cells = np.empty(shape, np.float32)
    for octave in range(N_OCTAVES):
        projected = halve(projected) if octave else projected
        _measure_octave(projected, CELL >> octave, octave * (n_sizes + 1), cells)
        sizes = cells[:, octave * (n_sizes + 1) :][:, :n_sizes]
        np.log(sizes, out=sizes)
    # They take the place of the last coherence: a single gradient always agrees with itself.
    units = np.array([BRIGHTNESS_UNIT] + [CHROMA_UNIT] * (n_axes - 1), np.float32)
    np.divide(projected, units[:, None, None], out=cells[:, -n_axes:])
    return cells


@kernel
def _measure_octave(projected: np.ndarray, cell: int, first: int, out: np.ndarray) -> None:
    """From channel ``first`` on: 1 plus the cell means of each axis's gradient length and of
    brightness's peaks and pits; then how well brightness's gradients agree in direction."""
    n, n_channels, _, width = projected.shape
    n_rows, n_columns = out.shape[2:]
    n_axes, zero, stride = min(n_channels, 3), splat(0), (width // LANES + 2) * LANES
    rows, share = np.zeros(3 * stride, np.float32), splat(1 / cell**2)
    sums = aligned(np.zeros((n_axes + 5) * stride + LANES, np.float32))
    peaks, energies = n_axes * stride, (n_axes + 2) * stride
    for image in range(n):
        for y in range(n_rows * cell):
            for axis in range(n_axes):
                for row in range(3):
                    pad_row(projected, image * n_channels + axis, y + row - 1, rows, row * stride)
                for x in range(0, width, LANES):
                    above, below = load(rows, x + 1), load(rows, 2 * stride + x + 1)
                    left, right = load(rows, stride + x), load(rows, stride + x + 2)
                    down, across = below - above, right - left
                    energy = down * down + across * across
                    _add_to(sums, axis * stride + x, square_root(energy))
                    if axis == 0:
                        peak = splat(4) * load(rows, stride + x + 1)
                        peak = peak - (left + right) - (above + below)
                        _add_to(sums, peaks + x, maximum(peak, zero))
                        _add_to(sums, peaks + stride + x, maximum(zero - peak, zero))
                        _add_to(sums, energies + x, energy)
                        _add_to(sums, energies + stride + x, across * across - down * down)
                        _add_to(sums, energies + 2 * stride + x, splat(2) * across * down)
            if y % cell < cell - 1:
                continue
            for x in range(0, width, LANES):
                for at in range(x, energies, stride):
                    store(sums, at, multiply_add(run_sum(sums, at, cell), share, splat(1)))
                cosine = run_sum(sums, energies + stride + x, cell) * share
                sine = run_sum(sums, energies + 2 * stride + x, cell) * share
                energy = run_sum(sums, energies + x, cell) * share + splat(4)
                store(
                    sums,
                    energies + x,
                    splat(2) * square_root(cosine * cosine + sine * sine) / energy,
                )
            for measure in range(n_axes + 3):
                for column in range(n_columns):
                    value = element(sums, measure * stride + column * cell)
                    out[image, np.uint64(first + measure), np.uint64(y // cell), column] = value
            for at in range(0, len(sums), LANES):
                store(sums, at, zero)


@inlined
def _add_to(sums: np.ndarray, at: int, vector: Any) -> None:
    store(sums, at, load(sums, at) + vector)


@kernel
def _surround(cells: np.ndarray, out: np.ndarray) -> None:
    """Each measure's mean over 3x3 cells; then twice the same mean of its distance from that."""
    n, n_measures, height, width = cells.shape
    size = height * width
    values, means = np.zeros(size + LANES, np.float32), np.zeros(size + LANES, np.float32)
    sums = np.zeros((height + 1) * (width + 2) + LANES, np.float32)
    for image in range(n):
        for measure in range(n_measures):
            own = cells[image, measure].ravel()
            for at in range(size):
                values[at] = own[at]
            for half in range(2):
                _box_means(values, height, width, sums, means)
                target = out[image, half * n_measures + measure].ravel()
                for at in range(size):
                    target[at], values[at] = means[at], np.float32(2) * abs(values[at] - means[at])


@inlined
def _box_means(
    values: np.ndarray, height: int, width: int, sums: np.ndarray, means: np.ndarray
) -> None:
    """With the edges repeated. Each row spills into the next, which overwrites it."""
    for y in range(height):
        above, below, at = max(y - 1, 0) * width, min(y + 1, height - 1) * width, y * (width + 2)
        for x in range(0, width, LANES):
            down = load(values, above + x) + load(values, y * width + x) + load(values, below + x)
            store(sums, at + x + 1, down)
    for at in range(0, height * (width + 2), width + 2):
        sums[np.uint64(at)] = element(sums, at + 1)
        sums[np.uint64(at + width + 1)] = element(sums, at + width)
    for y in range(height):
        for x in range(0, width, LANES):
            store(means, y * width + x, run_sum(sums, y * (width + 2) + x, 3) * splat(1 / 9))
