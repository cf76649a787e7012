"""Fisher vectors of dense gradient histograms: the local shapes that an image has.

A descriptor is 4x4 cells of 8 gradient directions, as in SIFT, taken densely at three scales.
It is projected on its principal axes, and shared out among the Gaussians of a mixture. The features
are how each Gaussian's descriptors differ from it in mean and variance (Sanchez et al., 2013).
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from eigenlens._core.checks import check_integer, check_option
from eigenlens._core.errors import InputError
from eigenlens._core.jit import inlined, kernel
from eigenlens._core.matrix import ArrayMatrix, StoredMatrix
from eigenlens._core.simd import (
    HAS_WIDE_REGISTERS,
    LANES,
    WIDE,
    add_multiples,
    aligned_empty,
    aligned_zeros,
    interleaved,
    largest,
    load_tile,
    load_wide,
    maximum,
    multiply_add,
    repeated,
    splat,
    splat_wide,
    square_root,
    store,
    store_some,
    store_tile,
    sum_runs,
    total,
    whole_vectors,
)
from eigenlens._core.state import Saveable, expect, expect_array, expect_type
from eigenlens.features.base import Extractor
from eigenlens.features.cells import Cells
from eigenlens.features.padded import (
    gradient,
    halve_in_place,
    mix_channels,
    padded_planes,
)
from eigenlens.features.planes import grey_weights

SPAN, N_DIRECTIONS, N_SCALES = 4, 8, 3
LENGTH = SPAN * SPAN * N_DIRECTIONS
SIZE = WIDE  # principal axes, and Gaussians
TEMPERATURE = 3  # softer shares than the mixture's own are steadier
FLAT = 1.0  # a mean gradient, in levels, below which a descriptor fades out
_SAMPLE, _ROUNDS = 8192, 8
TILE = 4  # a view's descriptors are a multiple of this
_ROWS = TILE if HAS_WIDE_REGISTERS else 2  # of a product, whose sums share registers
_RUN = 64  # descriptors that stay in the nearest cache


@dataclass(frozen=True, eq=False)
class Vocabulary(Saveable):
    """The principal axes of descriptors, and a mixture of diagonal Gaussians along them."""

    axes: np.ndarray  # (LENGTH, SIZE)
    centre: np.ndarray  # (SIZE,), already projected
    means: np.ndarray  # (Gaussians, SIZE)
    variances: np.ndarray
    priors: np.ndarray

    @cached_property
    def axes_by_view(self) -> np.ndarray:
        """(8, LENGTH, SIZE): the axes that project a descriptor as if it were flipped or turned."""
        return self.axes.take(np.argsort(_VIEWS, axis=1), 0, aligned_empty(8, LENGTH, SIZE))

    @cached_property
    def logits(self) -> np.ndarray:
        """(2 SIZE + 1, Gaussians): the weights of a point, its squares and 1."""
        densities = _log_densities(self.means, self.variances, self.priors)
        return np.divide(densities, TEMPERATURE, out=aligned_empty(*densities.shape))

    def check_state(self) -> None:
        shapes = (LENGTH, SIZE), (SIZE,), (SIZE, SIZE), (SIZE, SIZE), (SIZE,)
        for name, shape in zip(self.__dataclass_fields__, shapes, strict=True):
            array = getattr(self, name)
            expect_array(f"the vocabulary's {name}", array, shape)
            expect(array.dtype == np.float32 and np.abs(array).max() < 1e4, f"bad {name}")
        expect(min(self.variances.min(), self.priors.min()) > 1e-8, "a Gaussian is empty")


class Shapes(NamedTuple):
    """A batch's descriptors, in the order of `places`."""

    moments: np.ndarray  # (n, descriptors, 2 SIZE): each projected, and the squares of that
    shares: np.ndarray  # (n, descriptors, Gaussians)


class GradientFisherVectors(Extractor):
    """Fisher vectors of dense gradient histograms of the brightness.

    Parameters
    ----------
    cell_size : int, default=4
        In pixels. A descriptor spans four cells.
    symmetric : bool, default=True
        Share the descriptors out among the 8 flips and quarter turns, so that those hardly matter.
    chequered : bool, default=False
        At the finest scale, take a descriptor at every other cell.
    """

    def __init__(
        self, *, cell_size: int = 4, symmetric: bool = True, chequered: bool = False
    ) -> None:
        self.cell_size = cell_size
        self.symmetric = symmetric
        self.chequered = chequered

    def learn(self, planes: list[np.ndarray]) -> None:
        rng, rows = np.random.default_rng(0), []
        for image in planes:
            roots = self._root_cells(image[None])[0]
            starts, strides = rng.choice(self._places(image), _SAMPLE // len(planes) + 1).T[:2]
            lines = starts[:, None] + strides[:, None] * np.arange(SPAN)
            rows.append(roots[lines[..., None] + np.arange(LENGTH // SPAN)].reshape(-1, LENGTH))
        descriptors = np.vstack(rows)
        descriptors /= np.sqrt(np.square(descriptors).mean(axis=1, keepdims=True) + FLAT)
        for view in range(1, 8) if self.symmetric else ():
            descriptors[view::8] = descriptors[view::8, _VIEWS[view]]
        self.vocabulary_ = _learn_vocabulary(descriptors, rng)

    def encode(self, planes: np.ndarray) -> Shapes:
        table, words = self._places(planes), self.vocabulary_
        moments = aligned_empty(len(planes), len(table), 2 * SIZE)
        shares = aligned_empty(len(planes), len(table), SIZE)
        roots = self._root_cells(planes)
        _share_out(roots, table, words.axes_by_view, words.centre, words.logits, moments, shares)
        return Shapes(moments, shares)

    def pool(self, maps: Shapes) -> list[StoredMatrix]:
        """Each Gaussian's share of the descriptors, and of their moments."""
        sums = np.zeros((len(maps.shares), SIZE * (1 + 2 * SIZE)), np.float32)
        _add_up(maps.shares, maps.moments, sums)
        return [ArrayMatrix(sums)]

    def finish(self, pooled: list[Any]) -> list[StoredMatrix]:
        """Signed roots of the log-likelihood's gradient in each mean and deviation."""
        sums, words = pooled[0].array, self.vocabulary_
        features = np.empty((len(sums), SIZE, 2 * SIZE), np.float32)
        _gradients(sums, words.means, words.variances, words.priors, features)
        return [ArrayMatrix(features.reshape(len(sums), -1))]

    def cell_sums(self, planes: np.ndarray, cells: Cells) -> list[np.ndarray]:
        """What `pool` gives, of the descriptors whose middles each cell holds."""
        (moments,), (shares,) = self.encode(planes[None])
        table = self._places(planes)
        if planes.shape[1:] != cells.tile:  # a tile alone has few coarse ones, which must fit in it
            grids = _grids(planes.shape[1], planes.shape[2], self.cell_size)
            fitting = np.zeros(len(grids), np.float32)
            for scale, grid in enumerate(_grids(*cells.tile, self.cell_size)):
                fitting[scale] = np.prod(1 - (SPAN - 1) / np.array(grid))
            ends = np.cumsum(np.prod(grids, axis=1) * N_DIRECTIONS)
            shares *= fitting[np.searchsorted(ends, table[:, 0], "right"), None]
        ones = np.ones((len(shares), 1), np.float32)
        counts, sums = (cells.outer(shares, own, *table[:, 3:].T) for own in (ones, moments))
        return [counts[..., 0], sums.reshape(*cells.shape, -1)]

    def from_sums(self, sums: list[np.ndarray]) -> list[StoredMatrix]:
        return self.finish([ArrayMatrix(np.hstack(sums))])

    def check_parameters(self) -> None:
        check_integer("cell_size", self.cell_size, 1, 64)
        check_option("symmetric", self.symmetric, (False, True))
        check_option("chequered", self.chequered, (False, True))

    def check_size(self, height: int, width: int) -> None:
        if min(height, width) < (SPAN + 1 + self.chequered) * self.cell_size:
            raise InputError(f"Cells of {self.cell_size} px do not fit images of {height}x{width}.")

    def bytes_a_pixel(self) -> float:
        return 12 + 256 / self.cell_size**2

    def describe(self) -> str:
        return "gradient Fisher vectors"

    def check_learned(self) -> None:
        expect_type("the vocabulary", self.vocabulary_, Vocabulary)

    def _places(self, planes: np.ndarray) -> np.ndarray:
        return places(*planes.shape[-2:], self.cell_size, self.symmetric, self.chequered)

    def _root_cells(self, planes: np.ndarray) -> np.ndarray:
        """(n, values): the roots of each scale's (rows, columns, directions), one after another."""
        grids = _grids(planes.shape[2], planes.shape[3], self.cell_size)
        roots = np.empty((len(planes), sum(r * c for r, c in grids) * N_DIRECTIONS), np.float32)
        weights = grey_weights(planes.shape[1])[None]
        _pool_directions(np.ascontiguousarray(planes), weights, self.cell_size, len(grids), roots)
        return roots


@lru_cache(maxsize=64)
def places(height: int, width: int, cell: int, symmetric: bool, chequered: bool) -> np.ndarray:
    """A row for each descriptor: its start and row stride among the cells, view and middle.

    Each view has a whole number of tiles, for which a few descriptors are left out.
    """
    tables, start = [], 0
    for scale, (n_rows, n_columns) in enumerate(_grids(height, width, cell)):
        rows, columns = np.indices((n_rows - SPAN + 1, n_columns - SPAN + 1)).reshape(2, -1)
        turns, is_skipped = np.divmod(3 * rows + columns, 2 if chequered and not scale else 1)
        rows, columns, views = (own[is_skipped == 0] for own in (rows, columns, turns % 8))
        starts = start + (rows * n_columns + columns) * N_DIRECTIONS
        strides = np.full(len(rows), n_columns * N_DIRECTIONS)
        middles = (np.array([rows, columns]) + SPAN // 2) * (cell << scale)
        tables.append(np.column_stack([starts, strides, views * symmetric, *middles]))
        start += n_rows * n_columns * N_DIRECTIONS
    table = np.vstack(tables)
    if np.bincount(table[:, 2]).max() < TILE:
        table[:, 2] = 0
    by_view = [table[table[:, 2] == view] for view in range(8)]
    return np.vstack([own[len(own) % TILE :] for own in by_view])


def _grids(height: int, width: int, cell: int) -> list[tuple[int, int]]:
    grids = [((height >> scale) // cell, (width >> scale) // cell) for scale in range(N_SCALES)]
    return [grid for grid in grids if min(grid) >= SPAN]


def _list_views() -> np.ndarray:
    """For each flip and turn, where each value of the descriptor comes from."""
    indices = np.arange(LENGTH).reshape(SPAN, SPAN, N_DIRECTIONS)
    views = [indices, indices[::-1, :, -np.arange(N_DIRECTIONS)]]
    for _ in range(6):
        views.append(np.roll(np.rot90(views[-2]), -2, axis=2))
    return np.array(views).reshape(8, LENGTH)


_VIEWS = _list_views()


def _learn_vocabulary(descriptors: np.ndarray, rng: np.random.Generator) -> Vocabulary:
    mean = descriptors.mean(axis=0)
    centred = descriptors - mean
    values, vectors = np.linalg.eigh(np.float64(centred.T @ centred) / len(centred))
    axes = vectors[:, : -SIZE - 1 : -1] / np.sqrt(values[-SIZE:].sum() + 1e-3)
    axes = (axes * np.sign(rng.standard_normal(LENGTH) @ axes)).astype(np.float32)
    points = centred @ axes
    moments = np.vstack([points.T, np.square(points.T), np.ones(len(points), np.float32)])
    floor = 0.02 * points.var(axis=0) + 1e-5
    means, priors = rng.choice(points, SIZE, replace=False), np.full(SIZE, 1 / SIZE, np.float32)
    for number in range(_ROUNDS):
        if number < _ROUNDS // 2:  # narrow and round Gaussians make these rounds k-means
            variances = np.full_like(means, 0.1 / SIZE)
        sums = softmax(_log_densities(means, variances, priors).T @ moments, axis=0) @ moments.T
        counts = sums[:, -1:] + 1
        means, priors = sums[:, :SIZE] / counts, counts[:, 0] / counts.sum()
        variances = np.maximum(sums[:, SIZE:-1] / counts - np.square(means), 0) + floor
    return Vocabulary(axes, mean @ axes, means, variances, priors)


def _log_densities(means: np.ndarray, variances: np.ndarray, priors: np.ndarray) -> np.ndarray:
    constants = np.log(priors) - 0.5 * (np.square(means) / variances + np.log(variances)).sum(
        axis=1
    )
    return np.ascontiguousarray(np.vstack([(means / variances).T, -0.5 / variances.T, constants]))


@kernel
def _pool_directions(
    planes: np.ndarray, weights: np.ndarray, cell: int, n_scales: int, out: np.ndarray
) -> None:
    """Roots of cell means of ``max(g . u - |g| cos 45, 0) / (1 - cos 45)``, for 8 unit ``u``."""
    grey, first, stride, step = padded_planes(1, planes.shape[2], planes.shape[3])
    sums = aligned_zeros(N_DIRECTIONS * whole_vectors(planes.shape[3] // cell) * cell)
    share, at = splat(1 / (1 - 0.5**0.5) / cell**2), 0
    for image in range(len(planes)):
        mix_channels(planes, image, weights, grey, (first, stride, step))
        for scale in range(n_scales):
            height, width = planes.shape[2] >> scale, planes.shape[3] >> scale
            if scale:
                halve_in_place(grey, first, stride, height, width)
            n_columns = width // cell
            length = whole_vectors(n_columns)
            for top in range(first, first + height // cell * cell * stride, cell * stride):
                for x in range(0, n_columns * cell, LANES):
                    store_tile(sums, x, length * cell, _votes(grey, top + x, stride, cell))
                sum_runs(sums, N_DIRECTIONS * length, cell)
                for x in range(0, n_columns, LANES):
                    n_values = min(LANES, n_columns - x) * N_DIRECTIONS
                    by_cell = interleaved(load_tile(sums, x, length, N_DIRECTIONS))
                    for piece in range(N_DIRECTIONS):
                        roots = square_root(by_cell[piece] * share)
                        store_some(out, at + piece * LANES, roots, n_values - piece * LANES)
                    at += n_values


@inlined
def _votes(grey: np.ndarray, first: int, stride: int, n_rows: int) -> Any:
    """Each direction's sum down some rows."""
    a = b = c = d = e = f = g = h = splat(0)
    cosine = splat(0.5**0.5)
    for at in range(first, first + n_rows * stride, stride):
        down, across = gradient(grey, at, stride)
        least = cosine * square_root(multiply_add(down, down, across * across))
        a, e = _vote(across, least, a, e)
        b, f = _vote(cosine * (down + across), least, b, f)
        c, g = _vote(down, least, c, g)
        d, h = _vote(cosine * (down - across), least, d, h)
    return a, b, c, d, e, f, g, h


@inlined
def _vote(along: Any, least: Any, own: Any, opposite: Any) -> tuple[Any, Any]:
    zero = splat(0)
    return own + maximum(along - least, zero), opposite + maximum(zero - least - along, zero)


@kernel
def _share_out(
    roots: np.ndarray,
    table: np.ndarray,
    axes: np.ndarray,
    centre: np.ndarray,
    logits: np.ndarray,
    moments: np.ndarray,
    shares: np.ndarray,
) -> None:
    """Project each descriptor, and share it out by the softmax of its log densities."""
    n_descriptors, run = len(table), SPAN * N_DIRECTIONS
    gathered, scales = aligned_zeros(_ROWS * LENGTH), np.empty(_ROWS, np.float32)
    for image in range(len(roots)):
        origin = image * n_descriptors
        for first in range(0, n_descriptors, _ROWS):
            for member in range(_ROWS):
                at, stride = (
                    image * roots.shape[1] + table[first + member, 0],
                    table[first + member, 1],
                )
                energy = splat_wide(0)
                for line in range(SPAN):
                    values = load_wide(roots, at + line * stride)
                    store(gathered, member * LENGTH + line * run, values)
                    energy = multiply_add(values, values, energy)
                scales[member] = np.float32(LENGTH**0.5) / np.sqrt(
                    total(energy) + np.float32(FLAT * LENGTH)
                )
            view = table[first, 2] * LENGTH * SIZE, SIZE
            sums = _multiply(
                gathered, (0, LENGTH, 1), axes, view, LENGTH, repeated(splat_wide(0), _ROWS)
            )
            for member in range(_ROWS):
                point = sums[member] * splat_wide(scales[member]) - load_wide(centre, 0)
                store_tile(
                    moments, (origin + first + member) * 2 * SIZE, SIZE, (point, point * point)
                )
        for first in range(origin, origin + n_descriptors, _ROWS):
            sums, rows = (
                repeated(load_wide(logits, 2 * SIZE * SIZE), _ROWS),
                (first * 2 * SIZE, 2 * SIZE, 1),
            )
            store_tile(
                shares,
                first * SIZE,
                SIZE,
                _multiply(moments, rows, logits, (0, SIZE), 2 * SIZE, sums),
            )
        for at in range(origin * SIZE, (origin + n_descriptors) * SIZE, SIZE):
            values = load_wide(shares, at)
            store(shares, at, _exponential(values - splat_wide(largest(values))))
        for at in range(origin * SIZE, (origin + n_descriptors) * SIZE, SIZE):
            values = load_wide(shares, at)
            store(shares, at, values * splat_wide(np.float32(1) / total(values)))


@kernel
def _add_up(shares: np.ndarray, moments: np.ndarray, out: np.ndarray) -> None:
    """Each row of ``out`` gains the sums of the shares, and then ``shares.T @ moments``."""
    n_images, n_descriptors, _ = shares.shape
    zeros = repeated(splat_wide(0), _ROWS)
    for image in range(n_images):
        origin, stop = image * out.shape[1], (image + 1) * n_descriptors
        for first in range(image * n_descriptors, stop, _RUN):
            length, counts = min(_RUN, stop - first), load_wide(out, origin)
            for at in range(first * SIZE, (first + length) * SIZE, SIZE):
                counts = counts + load_wide(shares, at)
            store(out, origin, counts)
            for word in range(0, SIZE, _ROWS):
                for half in (0, SIZE):
                    rows, columns = (
                        (first * SIZE + word, 1, SIZE),
                        (first * 2 * SIZE + half, 2 * SIZE),
                    )
                    sums = _multiply(shares, rows, moments, columns, length, zeros)
                    for member in range(_ROWS):
                        at = origin + SIZE + (word + member) * 2 * SIZE + half
                        store(out, at, load_wide(out, at) + sums[member])


@inlined
def _multiply(
    rows: np.ndarray, where: Any, matrix: np.ndarray, within: Any, length: int, sums: Any
) -> Any:
    """``sums`` plus as many rows of ``length`` times SIZE columns of a matrix.

    ``where`` is the rows' start, and the steps between and along them; ``within`` is the columns'
    start, and the step between their rows.
    """
    (at, between, along), (origin, step) = where, within
    for i in range(length):
        sums = add_multiples(
            rows, at + i * along, between, load_wide(matrix, origin + i * step), sums
        )
    return sums


@inlined
def _exponential(x: Any) -> Any:
    """``(1 + x / 1024) ** 1024``, for x up to 0. The floor keeps denormal numbers out."""
    power = multiply_add(maximum(x, splat_wide(-30)), splat_wide(1 / 1024), splat_wide(1))
    for _ in range(10):
        power = power * power
    return power


@kernel
def _gradients(
    sums: np.ndarray, means: np.ndarray, variances: np.ndarray, priors: np.ndarray, out: np.ndarray
) -> None:
    """Signed roots of ``E[s u] / sqrt(p)`` and ``E[s (u^2 - 1)] / sqrt(2 p)``.

    ``s`` is a descriptor's share, ``u`` its deviation from the Gaussian, and ``p`` the prior.
    """
    precisions = 1 / variances
    roots = np.sqrt(precisions)
    for image in range(len(sums)):
        n_descriptors = sums[image, :SIZE].sum()
        for word in range(SIZE):
            count, own = sums[image, word], sums[image, SIZE + word * 2 * SIZE :]
            scale, row = np.float32(1) / (n_descriptors * np.sqrt(priors[word])), out[image, word]
            for axis in range(SIZE):
                mean = means[word, axis]
                shift = own[axis] - count * mean
                spread = (own[SIZE + axis] - mean * (own[axis] + shift)) * precisions[word, axis]
                row[axis] = scale * shift * roots[word, axis]
                row[SIZE + axis] = scale * np.float32(0.5**0.5) * (spread - count)
            for axis in range(2 * SIZE):
                row[axis] = np.copysign(np.sqrt(abs(row[axis])), row[axis])
