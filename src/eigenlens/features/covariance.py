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
    HAS_WIDE_REGISTERS,
    LANES,
    add_multiples,
    add_products,
    aligned_empty,
    aligned_zeros,
    load,
    load_some,
    load_tile,
    logarithm,
    magnitude,
    maximum,
    multiply_add,
    repeated,
    splat,
    square_root,
    store,
    store_some,
    store_tile,
    sum_runs,
    total,
    whole_vectors,
)
from eigenlens.features.base import Extractor
from eigenlens.features.cells import Cells, middles
from eigenlens.features.color import check_color_axes, color_axes
from eigenlens.features.padded import (
    gradient,
    halve_in_place,
    mix_channels,
    padded_planes,
    repeat_edges,
)

N_OCTAVES, CELL = 3, 4
BRIGHTNESS_UNIT, CHROMA_UNIT = 40, 10  # levels that count as much as a factor of e in contrast
VARIANCE_FLOOR = 1e-3
_TILE = 8 if HAS_WIDE_REGISTERS else 4  # rows of a product whose sums share registers


class ContrastCovariance(Extractor):
    """The covariance of edges, spots and colours at three scales, in cells of 4x4 pixels."""

    def learn(self, planes: list[np.ndarray]) -> None:
        self.axes_ = color_axes(planes)

    def encode(self, planes: np.ndarray) -> np.ndarray:
        """(n, measures, H // 4, W // 4): each cell's surroundings, then its unrest."""
        n, _, height, width = planes.shape
        maps = aligned_empty(n, 2 * count_measures(len(self.axes_)), height // CELL, width // CELL)
        _measure(np.ascontiguousarray(planes), self.axes_, maps)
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
        return 24

    def describe(self) -> str:
        return "contrast covariance"

    def check_learned(self) -> None:
        check_color_axes(self.axes_, self.preprocessor_.n_channels)


def count_measures(n_axes: int) -> int:
    """Of a cell: each octave's sizes and coherence, with the colours for the last coherence."""
    return N_OCTAVES * (min(n_axes, 3) + 3) - 1 + n_axes


@kernel
def _moments(measures: np.ndarray, out: np.ndarray) -> None:
    """Covariances, two rows by four at a time, and in the last row the means."""
    n_images, size, n_cells = measures.shape
    stride = (n_cells // LANES + 1 | 1) * LANES  # odd, so that rows do not collide in the cache
    centred = aligned_zeros((size + 2) * stride)
    for image in range(n_images):
        for row in range(size):
            first, sums = (image * size + row) * n_cells, splat(0)
            for at in range(0, n_cells, LANES):
                sums = sums + load_some(measures, first + at, n_cells - at)
            out[image, size, row] = mean = total(sums) / np.float32(n_cells)
            for at in range(0, n_cells, LANES):
                values = load_some(measures, first + at, n_cells - at) - splat(mean)
                store_some(centred, row * stride + at, values, n_cells - at)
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
    stride = whole_vectors(size)
    area = stride * stride
    scratch = aligned_zeros(4 * area)
    u, square = scratch[:area], scratch[area : 2 * area]
    term, sums = scratch[2 * area : 3 * area], scratch[3 * area :]
    for image in range(len(moments)):
        scale = 4 * size * VARIANCE_FLOOR
        for row in range(size):
            scale += 4 * moments[image, row, row]
        for row in range(size):
            for x in range(0, size, LANES):
                values = load_some(moments, (image * (size + 1) + row) * size + x, size - x)
                store(u, row * stride + x, values * splat(1 / scale))
            u[row * stride + row] += VARIANCE_FLOOR / scale
        _multiply(u, u, size, square)
        _multiply(square, u, size, term)
        for at in range(0, size * stride, LANES):
            first, second = load(u, at), load(square, at)
            store(term, at, first - second * splat(1 / 2) + load(term, at) * splat(1 / 6))
            store(sums, at, first - second * splat(1 / 6))
        n_terms = int(np.log2(20 * scale / VARIANCE_FLOOR)) + 1
        for _ in range(n_terms):
            _multiply(term, term, size, square)
            for at in range(0, size * stride, LANES):
                own = load(term, at)
                store(sums, at, load(sums, at) + own)
                store(term, at, own + (own - load(square, at)))
        constant, at = (0.5 - n_terms) * np.log(2) - np.euler_gamma + np.log(scale), 0
        for row in range(size):
            for x in range(row, size, LANES):  # each stands for its mirror too
                values = load_some(sums, row * stride + x, size - x) * splat(np.log(2) * 2**0.5)
                store_some(out, image * out.shape[1] + at + x - row, values, size - x)
            out[image, at] = np.log(2) * sums[row * stride + row] + constant
            out[image, out.shape[1] - size + row] = 2 * moments[image, size, row]
            at += size - row


@inlined
def _multiply(left: np.ndarray, right: np.ndarray, size: int, out: np.ndarray) -> None:
    """Square matrices, padded with zeros to whole vectors. They are too small for BLAS."""
    stride = whole_vectors(size)
    for row in range(0, size, _TILE):
        for x in range(0, size, LANES):
            sums = repeated(splat(0), _TILE)
            for i in range(size):
                sums = add_multiples(
                    left, row * stride + i, stride, load(right, i * stride + x), sums
                )
            store_tile(out, row * stride + x, stride, sums)


@kernel
def _measure(planes: np.ndarray, axes: np.ndarray, out: np.ndarray) -> None:
    """Each image's measures, octave by octave; then their surroundings."""
    n_axes, (n, n_maps, n_rows, n_columns) = len(axes), out.shape
    n_sized, n_measures = min(n_axes, 3), n_maps // 2
    pixels, first, stride, step = padded_planes(n_axes, planes.shape[2], planes.shape[3])
    cells, corner, cell_stride, cell_step = padded_planes(n_measures + 1, n_rows, n_columns)
    sums = aligned_zeros((n_sized + 5) * whole_vectors(n_columns) * CELL)
    for image in range(n):
        height, width = planes.shape[2:]
        mix_channels(planes, image, axes, pixels, (first, stride, step))
        for octave in range(N_OCTAVES):
            for axis in range(n_axes if octave else 0):
                halve_in_place(pixels, first + axis * step, stride, height, width)
            cell, height, width = CELL >> octave, height // 2, width // 2
            for row in range(n_rows):
                at = first + row * cell * stride
                _sum_contrasts(pixels, (at, stride, step), n_sized, cell, n_columns, sums)
                at = corner + octave * (n_sized + 3) * cell_step + row * cell_stride
                _store_measures(sums, n_sized + 2, cell, n_columns, cells, (at, cell_step))
        # They take the place of the last coherence: a single gradient always agrees with itself.
        for axis in range(n_axes):
            unit = splat(1 / (CHROMA_UNIT if axis else BRIGHTNESS_UNIT))
            for row in range(n_rows):
                at = corner + (n_measures - n_axes + axis) * cell_step + row * cell_stride
                for x in range(0, n_columns, LANES):
                    store(
                        cells, at + x, load(pixels, first + axis * step + row * stride + x) * unit
                    )
        for measure in range(n_measures):
            at, spare = corner + measure * cell_step, corner + n_measures * cell_step
            _surround(cells, (at, cell_stride, spare), out, image * n_maps + measure)
            _surround(cells, (spare, cell_stride, at), out, image * n_maps + n_measures + measure)


@inlined
def _sum_contrasts(
    pixels: np.ndarray, where: Any, n_axes: int, cell: int, n_columns: int, sums: np.ndarray
) -> None:
    """Over a row of cells: each axis's gradient length; brightness's peaks, pits and energy; and
    its gradient at twice the angle. ``where`` is the first pixel, the stride and a plane's step."""
    (first, stride, step), length, zero = where, whole_vectors(n_columns) * cell, splat(0)
    for x in range(0, n_columns * cell, LANES):
        sizes = peaks = pits = energies = cosines = sines = zero
        for at in range(first + x, first + x + cell * stride, stride):
            down, across = gradient(pixels, at, stride)
            energy = multiply_add(down, down, across * across)
            peak = splat(4) * load(pixels, at) - (load(pixels, at - 1) + load(pixels, at + 1))
            peak = peak - (load(pixels, at - stride) + load(pixels, at + stride))
            sizes, energies = sizes + square_root(energy), energies + energy
            peaks, pits = peaks + maximum(peak, zero), pits + maximum(zero - peak, zero)
            cosines = cosines + (across * across - down * down)
            sines = multiply_add(across + across, down, sines)
        store(sums, x, sizes)
        store_tile(sums, n_axes * length + x, length, (peaks, pits, energies, cosines, sines))
        for axis in range(1, n_axes):
            sizes = zero
            for at in range(first + x, first + x + cell * stride, stride):
                down, across = gradient(pixels, axis * step + at, stride)
                sizes = sizes + square_root(multiply_add(down, down, across * across))
            store(sums, axis * length + x, sizes)
    sum_runs(sums, (n_axes + 5) * whole_vectors(n_columns), cell)


@inlined
def _store_measures(
    sums: np.ndarray, n_sizes: int, cell: int, n_columns: int, cells: np.ndarray, where: Any
) -> None:
    """The logarithms of 1 plus the mean sizes; then how well the gradients agree in direction."""
    (first, step), length, share = where, whole_vectors(n_columns), splat(1 / cell**2)
    for x in range(0, length, LANES):
        for measure in range(n_sizes):
            size = multiply_add(load(sums, measure * length + x), share, splat(1))
            store(cells, first + measure * step + x, logarithm(size))
        energy, cosine, sine = load_tile(sums, n_sizes * length + x, length, 3)
        agreement = square_root(multiply_add(cosine, cosine, sine * sine))
        store(
            cells, first + n_sizes * step + x, splat(2) * agreement / (energy + splat(4 * cell**2))
        )


@inlined
def _surround(cells: np.ndarray, where: Any, out: np.ndarray, number: int) -> None:
    """Means of 3x3 cells become map ``number``, and twice each cell's distance from its mean
    another plane. ``where`` is the first cell, the stride, and that plane's first cell."""
    (first, stride, distances), (height, width) = where, out.shape[2:]
    repeat_edges(cells, first, stride, height, width)
    for x in range(0, width, LANES):
        above, own = _three(cells, first - stride + x), _three(cells, first + x)
        for y in range(height):
            below = _three(cells, first + (y + 1) * stride + x)
            mean, above, own = (above + own + below) * splat(1 / 9), own, below
            store_some(out, (number * height + y) * width + x, mean, width - x)
            distance = magnitude(load(cells, first + y * stride + x) - mean)
            store(cells, distances + y * stride + x, distance + distance)


@inlined
def _three(cells: np.ndarray, at: int) -> Any:
    return load(cells, at - 1) + load(cells, at) + load(cells, at + 1)
