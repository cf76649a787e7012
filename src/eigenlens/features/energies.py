"""Cell features: how strongly PCA filters respond in each small part of an image."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from eigenlens._core.errors import InputError
from eigenlens._core.jit import inlined, kernel
from eigenlens._core.matrix import ArrayMatrix, StoredMatrix
from eigenlens._core.simd import (
    LANES,
    add_multiples,
    load,
    magnitude,
    maximum,
    multiply_add,
    repeated,
    splat,
    store,
)
from eigenlens._core.state import expect, expect_array
from eigenlens.features.base import Extractor
from eigenlens.features.pcanet.filters import patch_moments, principal_filters
from eigenlens.features.planes import halve, to_grey

CELL = 8  # pixels a side
PATCH, N_FILTERS, N_SCALES = 5, 12, 3
N_ENERGIES = N_SCALES * 2 * N_FILTERS
DARK = 0.2  # of the mean brightness; added before logarithms, so that noise in shadows stays small
BLACK = 1e-3  # added to the mean brightness, so that a black image divides
WINDOW = np.array([1, 4, 6, 4, 1], np.float32) / 16
_FLOOR = 0.003  # of the typical energy; the fourth root would magnify what lies far below it
_MAX_COLORS = 12
_FINEST_WEIGHT, _COLOR_WEIGHT = 1.4, 2.0
_PATCHES_AN_IMAGE = 2**12


class CellEnergies(Extractor):
    """The energy of PCA filters' responses at three scales, for each cell of 8x8 pixels.

    The filters see log brightness, so exposure cancels. Positive and negative responses are
    squared and averaged apart, which tells a thin dark line from a bright one.
    """

    needs_one_size = True
    largest_side = 256

    def learn(self, planes: list[np.ndarray]) -> None:
        pyramids = [_pyramid(_log(grey, _exposure(grey))) for grey in map(_grey, planes)]
        banks, energies = zip(*map(learn_bank, zip(*pyramids, strict=True)), strict=True)
        self.filters_ = np.stack(banks)
        self.floors_ = (_FLOOR * np.mean(energies, axis=1) + 1e-10).astype(np.float32)

    def encode(self, planes: np.ndarray) -> np.ndarray:
        """(n, H / 8, W / 8, features): energies by scale, sign and filter; brightness; colours."""
        n_images, n_channels, height, width = planes.shape
        mixing = color_mixing(n_channels)
        shape = (height // CELL, width // CELL, N_ENERGIES + 1 + len(mixing))
        cells, sharp = np.empty((n_images, *shape), np.float32), np.empty(shape, np.float32)
        floors = np.repeat(self.floors_, 2 * N_FILTERS)
        for image, out in zip(planes, cells, strict=True):
            grey = _grey(image)
            exposure = _exposure(grey)
            for scale, plane in enumerate(_pyramid(_log(grey, exposure))):
                part = sharp[..., 2 * N_FILTERS * scale : 2 * N_FILTERS * (scale + 1)]
                signed_energies(plane, self.filters_[scale], CELL >> scale, part)
            means = halve(halve(halve(image)))
            brightness = sharp[..., N_ENERGIES] = _log(_grey(means), exposure)
            colors = _log(means.transpose(1, 2, 0) @ mixing.T, exposure)
            sharp[..., N_ENERGIES + 1 :] = colors - brightness[..., None]
            _smooth(sharp, out)
            _take_roots(out.reshape(-1, shape[2]), floors)
        return cells

    def cells_shape(self) -> tuple[int, int, int]:
        """Of one image's cells, once fitted."""
        assert self.image_shape_ is not None
        height, width = self.image_shape_
        n_colors = len(color_mixing(self.preprocessor_.n_channels))
        return height // CELL, width // CELL, N_ENERGIES + 1 + n_colors

    def pool(self, maps: np.ndarray) -> list[StoredMatrix]:
        return [ArrayMatrix(maps.reshape(len(maps), -1))]

    def check_size(self, height: int, width: int) -> None:
        if height % CELL or width % CELL or min(height, width) < 4 * CELL:
            raise InputError(
                f"Each side must be a multiple of {CELL} and at least {4 * CELL}, "
                f"not {height}x{width}."
            )

    def describe(self) -> str:
        return f"energies of {N_FILTERS} PCA filters at {N_SCALES} scales, and colour"

    def check_learned(self) -> None:
        expect_array("the filters", self.filters_, (N_SCALES, N_FILTERS, PATCH, PATCH))
        expect_array("the energy floors", self.floors_, (N_SCALES,))
        expect((self.floors_ > 0).all(), "an energy floor is not above 0")


def color_mixing(n_channels: int) -> np.ndarray:
    """(colours, channels): none for grey, each of a few bands, or means of neighbouring ones."""
    n_colors = 0 if n_channels == 1 else min(n_channels, _MAX_COLORS)
    members = np.arange(n_channels) * n_colors // n_channels == np.arange(n_colors)[:, None]
    return (members / members.sum(axis=1, keepdims=True)).astype(np.float32)


def feature_weights(n_features: int) -> np.ndarray:
    """How much each counts in a distance. A few colours would drown among so many energies."""
    weights = np.ones(n_features, np.float32)
    weights[: 2 * N_FILTERS], weights[N_ENERGIES + 1 :] = _FINEST_WEIGHT, _COLOR_WEIGHT
    return weights


def learn_bank(planes: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The leading PCA filters of (H, W) planes, (12, 5, 5), and their mean squared responses."""
    patch = PATCH, PATCH
    # An odd step does not keep to the same rows of JPEG's blocks.
    sums = [patch_moments(p[None, None], patch, p.size // _PATCHES_AN_IMAGE | 1) for p in planes]
    moments = sum(moments for moments, _ in sums) / sum(count for _, count in sums)
    bank, energies = principal_filters(np.asarray(moments), patch, N_FILTERS, is_quaternion=False)
    return bank[..., 0].astype(np.float32), energies


def signed_energies(
    plane: np.ndarray, bank: np.ndarray, cell: int, out: np.ndarray | None = None
) -> np.ndarray:
    """Cell means of the squared positive responses, then of the squared negative ones.

    ``plane`` is (H, W), and goes on past its border as its edge does. ``bank`` is (L, 5, 5) with L
    at most 16, and ``cell`` is even. The result is (H // cell, W // cell, 2 L).
    """
    if out is None:
        out = np.empty((len(plane) // cell, plane.shape[1] // cell, 2 * len(bank)), np.float32)
    weights = np.zeros((PATCH, PATCH, LANES), np.float32)
    weights[..., : len(bank)] = bank.transpose(1, 2, 0) / cell
    _pool_responses(np.ascontiguousarray(plane, np.float32), weights, cell, out)
    return out


def smooth(maps: np.ndarray) -> np.ndarray:
    """(..., h, w) maps under `WINDOW` along both axes. They go on as their edges do."""
    flat = np.ascontiguousarray(maps, np.float32).reshape(-1, *maps.shape[-2:], 1)
    out = np.empty_like(flat)
    for one, result in zip(flat, out, strict=True):
        _smooth(one, result)
    return out.reshape(maps.shape)


def _grey(image: np.ndarray) -> np.ndarray:
    return to_grey(image[None])[0, 0]


def _exposure(grey: np.ndarray) -> float:
    return max(float(grey.mean()), 0) + BLACK


def _log(values: np.ndarray, exposure: float) -> np.ndarray:
    relative = np.maximum(values * (1 / exposure), 0)
    relative += DARK
    return np.log(relative, out=relative)


def _pyramid(plane: np.ndarray) -> list[np.ndarray]:
    return [plane, half := halve(plane), halve(half)]


@kernel
def _pool_responses(plane: np.ndarray, weights: np.ndarray, cell: int, out: np.ndarray) -> None:
    """Each lane is a filter, so a cell's sums stay in registers and no response is stored."""
    (height, width), margin, n_filters = plane.shape, PATCH // 2, out.shape[2] // 2
    stride = width + 2 * margin
    rows, sums = np.empty((cell + 2 * margin, stride), np.float32), np.empty(2 * LANES, np.float32)
    zero = splat(0)
    for row in range(out.shape[0]):
        for y in range(len(rows)):
            source, target = plane[min(max(row * cell + y - margin, 0), height - 1)], rows[y]
            for x in range(margin):
                target[x], target[stride - 1 - x] = source[0], source[width - 1]
            for x in range(width):
                target[margin + x] = source[x]
        for column in range(out.shape[1]):
            positive = negative = zero
            for y in range(0, cell, 2):
                for x in range(column * cell, (column + 1) * cell, 2):
                    for response in _respond_square(rows, y * stride + x, stride, weights):
                        above = maximum(response, zero)
                        below = magnitude(response) - above
                        positive = multiply_add(above, above, positive)
                        negative = multiply_add(below, below, negative)
            store(sums, 0, positive)
            store(sums, LANES, negative)
            for member in range(n_filters):
                out[row, column, member] = sums[member]
                out[row, column, n_filters + member] = sums[LANES + member]


@inlined
def _respond_square(
    rows: np.ndarray, corner: int, stride: int, weights: np.ndarray
) -> tuple[Any, ...]:
    """Every filter's responses at 2x2 pixels."""
    upper = lower = repeated(splat(0), 2)
    for down in range(PATCH):
        for across in range(PATCH):
            tap, at = load(weights, (down * PATCH + across) * LANES), down * stride + across
            upper = add_multiples(rows, corner + at, 1, tap, upper)
            lower = add_multiples(rows, corner + at + stride, 1, tap, lower)
    return upper + lower


@kernel
def _smooth(cells: np.ndarray, out: np.ndarray) -> None:
    """(h, w, features) under `WINDOW`, down and then across."""
    height, width, depth = cells.shape
    rows, results = cells.reshape(height, -1), out.reshape(height, -1)
    line = np.empty((width + 4) * depth, np.float32)
    for y in range(height):
        a, b = rows[max(y - 2, 0)], rows[max(y - 1, 0)]
        d, e = rows[min(y + 1, height - 1)], rows[min(y + 2, height - 1)]
        _weigh(a, b, rows[y], d, e, line[2 * depth : (width + 2) * depth])
        for k in range(depth):
            line[k] = line[depth + k] = line[2 * depth + k]
            last = line[(width + 1) * depth + k]
            line[(width + 2) * depth + k] = line[(width + 3) * depth + k] = last
        _weigh(
            line, line[depth:], line[2 * depth :], line[3 * depth :], line[4 * depth :], results[y]
        )


@inlined
def _weigh(
    a: np.ndarray, b: np.ndarray, c: np.ndarray, d: np.ndarray, e: np.ndarray, out: np.ndarray
) -> None:
    for x in range(len(out)):
        out[x] = WINDOW[0] * (a[x] + e[x]) + WINDOW[1] * (b[x] + d[x]) + WINDOW[2] * c[x]


@kernel
def _take_roots(cells: np.ndarray, floors: np.ndarray) -> None:
    """``(energy + floor) ** (1 / 4)``, which is close to Gaussian, over the root of its mean.

    That halves the effect of a whole image's focus and contrast, but still shows a gross change.
    """
    sums = np.zeros(N_ENERGIES, np.float32)
    for cell in range(len(cells)):
        row = cells[cell]
        for k in range(N_ENERGIES):
            row[k] = np.sqrt(np.sqrt(row[k] + floors[k]))
            sums[k] += row[k]
    factor = np.float32((sums.sum() / (len(cells) * N_ENERGIES)) ** -0.5)
    for cell in range(len(cells)):
        row = cells[cell]
        for k in range(N_ENERGIES):
            row[k] *= factor
