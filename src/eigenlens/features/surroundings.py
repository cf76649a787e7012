"""Describe every pixel of a scene by its own bands and by the windows around it.

All windows are box sums of the same few maps: the bands' principal components, and the magnitudes
of PCA filters' responses on a pyramid. Those vary slowly, so they are kept for cells of 4 x 4
pixels, and a pixel interpolates between its four nearest cells.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from eigenlens._core.jit import kernel
from eigenlens._core.state import Saveable, expect, expect_array
from eigenlens.features.energies import PATCH, learn_bank, signed_energies
from eigenlens.features.planes import halve

CELL = 4


class _Box(NamedTuple):
    """A window of cells. Its size allows for the reach of the filters and the interpolation."""

    size: int
    cell: int
    n_across: int
    n_levels: int  # of the pyramid


_BOXES = (
    _Box(16, CELL, 1, 1),
    _Box(32, CELL, 3, 2),
    _Box(64, 8, 3, 3),
    _Box(128, 16, 3, 4),
    _Box(200, 32, 3, 4),
)
WINDOW_SIZES = (1, 3, *(box.size for box in _BOXES))
_N_PRINCIPAL, _N_FILTERS = 5, 7  # two edges, a spot and two saddles; and two more edges
_MOST_COMPONENTS = 16
_MOST_TEXTURED = 3
_TEXTURED_SHARE = 0.1  # of the variance: a component with less holds mostly noise and artefacts
_DARK = 0.03  # of a band's bright end: keeps the logarithm from magnifying noise in shadows
_FAINT = 0.005  # of a component's spread: the same for the responses
_VARIANCE_FLOOR = 1e-3
_OWN, _MEANS, _TEXTURE = range(3)  # the kinds of feature: a pixel's own, and its windows'
_KIND_WEIGHTS = np.array([1.4, 3.5, 1.2])


class Maps(NamedTuple):
    """The features of a block of pixels."""

    pixels: np.ndarray  # (n_pixel_features, H, W)
    cells: np.ndarray  # (H / CELL, W / CELL, n_cell_features)

    def at(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """The (n, n_features) features of single pixels."""
        (above, below, down) = between(rows, CELL, self.cells.shape[0])
        (left, right, across) = between(columns, CELL, self.cells.shape[1])
        upper, lower = (
            _mix(self.cells[row, left], self.cells[row, right], across[:, None])
            for row in (above, below)
        )
        return np.hstack([self.pixels[:, rows, columns].T, _mix(upper, lower, down[:, None])])


@dataclass(frozen=True, eq=False)
class Surroundings(Saveable):
    """The features of pixels. Those of a smaller window are the first of a larger one's.

    Attributes
    ----------
    window_size : int
        One of `WINDOW_SIZES`.
    black, white : ndarray of shape (n_bands,)
        The values that become 0 and 1 before the logarithm.
    centre : ndarray of shape (n_bands,)
        The mean of the logarithms.
    components : ndarray of shape (n_components, n_bands)
        Whitens the logarithms.
    n_textured : int
        How many of the leading components are filtered.
    filters : ndarray of shape (n_filters, 5, 5)
    """

    window_size: int
    black: np.ndarray
    white: np.ndarray
    centre: np.ndarray
    components: np.ndarray
    n_textured: int
    filters: np.ndarray

    @classmethod
    def learn(cls, images: Sequence[np.ndarray], window_size: int) -> "Surroundings":
        """From (H, W, C) pieces of the training scenes."""
        values = np.concatenate([image.reshape(-1, image.shape[2]) for image in images])
        low, high = np.percentile(values.astype(np.float64), [0.1, 99.9], axis=0)
        # Light is counted from 0, so that a gain becomes a shift. Other quantities need room.
        black = np.where(low < -high / 10, low - (high - low) / 2, 0)
        white = np.where(high > black, high, black + 1)
        logarithms = _logarithms(values[None], black, white)[:, 0].astype(np.float64)
        centre, spread = logarithms.mean(axis=1), logarithms.std(axis=1)
        scale = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 1e-5)
        standard = (logarithms - centre[:, None]) * scale[:, None]
        variances, axes = np.linalg.eigh(standard @ standard.T / len(values))
        n_kept = int(np.clip(np.count_nonzero(variances > 1e-8), 1, _MOST_COMPONENTS))
        variances, axes = variances[::-1][:n_kept], axes.T[::-1][:n_kept]
        axes = axes * np.where(axes.sum(axis=1, keepdims=True) < 0, -1, 1)
        components = axes * scale / np.sqrt(variances + _VARIANCE_FLOOR)[:, None]
        n_strong = np.count_nonzero(variances >= _TEXTURED_SHARE * variances.sum())
        n_textured = int(np.clip(n_strong, 1, _MOST_TEXTURED))
        bands = cls(window_size, black, white, centre, components, n_textured, np.empty(0))
        return replace(bands, filters=_learn_filters([bands._planes(image)[0] for image in images]))

    @property
    def n_bands(self) -> int:
        return len(self.black)

    @property
    def n_pixel_features(self) -> int:
        return len(self.components) * (1 if self.window_size == 1 else 2)

    @property
    def n_features(self) -> int:
        return self.n_pixel_features + sum(
            len(self.components) + self._n_responses() * box.n_levels for box in self._boxes()
        )

    def reach(self, start: int, stop: int, length: int) -> slice:
        """What to `encode`, along a side of ``length``, for a run of its pixels."""
        margin, unit = self.window_size // 2, self._alignment()
        return slice(max(0, start - margin) // unit * unit, min(length, stop + margin))

    def emphasis(self) -> np.ndarray:
        """A weight for each feature, such that each kind has its share however many it numbers.

        Faint components count for less, since whitening has magnified their noise.
        """
        gains = np.linalg.norm(self.components, axis=1)
        bands = np.where(gains > 0, gains, np.inf) ** -0.5
        kinds = [np.full(self.n_pixel_features, _OWN)]
        weights = [np.resize(bands, self.n_pixel_features)]
        for box in self._boxes():
            n_textures = self._n_responses() * box.n_levels
            kinds.append(np.repeat([_MEANS, _TEXTURE], [len(bands), n_textures]))
            weights += [bands, np.ones(n_textures)]
        kind, weight = np.concatenate(kinds), np.concatenate(weights)
        norms = np.sqrt(np.bincount(kind, weight**2))
        return weight * _KIND_WEIGHTS[kind] / np.where(norms, norms, 1)[kind]

    def novelty(self, features: np.ndarray) -> np.ndarray:
        """The squared Mahalanobis distance of pixels' own bands, from (n_features, ...)."""
        own = features[: len(self.components)]
        return np.einsum("c...,c...->...", own, own)

    def is_shifted(self, sample: np.ndarray) -> bool:
        """Whether most of an (H, W, C) sample is more novel than a third of training could be."""
        return bool(np.median(self.novelty(self._planes(sample))) > 3 * len(self.components))

    def encode(self, image: np.ndarray) -> Maps:
        """The maps of an (H, W, C) block, which run a little past its far edges."""
        extra = [(0, -side % self._alignment()) for side in image.shape[:2]]
        if any(after for _, after in extra):
            image = np.pad(image, [*extra, (0, 0)], "symmetric")
        planes = self._planes(image)
        pixels = planes if self.window_size == 1 else np.concatenate([planes, _box_means(planes)])
        grid = planes.shape[1] // CELL, planes.shape[2] // CELL
        cells = np.empty((*grid, self.n_features - len(pixels)), np.float32)
        pyramid, magnitudes, n_filled = [planes], np.empty((0, *grid), np.float32), 0
        for _, cell, n_across, n_levels in self._boxes():
            while 2 ** len(pyramid) <= cell:
                pyramid.append(halve(pyramid[-1]))
            means = pyramid[-1]
            if magnitudes.shape[1:] != means.shape[1:]:
                magnitudes = halve(magnitudes)
            levels = range(len(magnitudes) // self._n_responses(), n_levels)
            added = (self._magnitudes(pyramid[level], cell >> level) for level in levels)
            magnitudes = np.concatenate([magnitudes, *added])
            window = np.concatenate([means, magnitudes])
            if n_across > 1:
                window = _box_means(window)
            window[len(means) :] = np.log(window[len(means) :] + np.float32(_FAINT))
            positions = (np.arange(side) * CELL + (CELL - 1) / 2 for side in grid)
            down, across = map(between, positions, (cell, cell), window.shape[1:])
            channels_last = np.ascontiguousarray(window.transpose(1, 2, 0))
            _interpolate(channels_last, *down, *across, n_filled, cells)
            n_filled += len(window)
        return Maps(pixels, cells)

    def check_state(self) -> None:
        expect(self.window_size in WINDOW_SIZES, f"the window size is {self.window_size!r}")
        expect_array("the bands' black", self.black, (None,))
        for name in ("white", "centre"):
            expect_array(f"the bands' {name}", getattr(self, name), self.black.shape)
        expect((self.white > self.black).all(), "a band's range is empty")
        expect_array("the bands' components", self.components, (None, self.n_bands))
        is_count = type(self.n_textured) is int and 1 <= self.n_textured <= len(self.components)
        expect(is_count, f"{self.n_textured!r} components are filtered")
        expect_array("the filters", self.filters, (_N_FILTERS, PATCH, PATCH))

    def _alignment(self) -> int:
        """Blocks that start at a multiple of this share their cells with the whole scene."""
        return max((box.cell for box in self._boxes()), default=CELL)

    def _boxes(self) -> list[_Box]:
        return [box for box in _BOXES if box.size <= self.window_size]

    def _planes(self, image: np.ndarray) -> np.ndarray:
        logarithms = _logarithms(image, self.black, self.white).reshape(self.n_bands, -1)
        logarithms -= self.centre.astype(np.float32)[:, None]
        return (self.components.astype(np.float32) @ logarithms).reshape(-1, *image.shape[:2])

    def _n_responses(self) -> int:
        return self.n_textured * len(self.filters)

    def _magnitudes(self, planes: np.ndarray, cell: int) -> np.ndarray:
        """(n_responses, h, w): the root mean square of each response in each cell."""
        textured, n = planes[: self.n_textured], len(self.filters)
        signed = [
            signed_energies(plane, self.filters, cell).transpose(2, 0, 1) for plane in textured
        ]
        return np.sqrt(np.concatenate([np.add(own[:n], own[n:], order="C") for own in signed]))


def between(
    positions: np.ndarray, cell: int, n_cells: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For pixels along one axis: the cell on either side, and the second one's weight."""
    places = np.clip((positions + 0.5) / cell - 0.5, 0, n_cells - 1)
    before = places.astype(np.intp)
    return before, np.minimum(before + 1, n_cells - 1), (places - before).astype(np.float32)


def _mix(first: np.ndarray, second: np.ndarray, weight: np.ndarray) -> np.ndarray:
    return first + weight * (second - first)


def _logarithms(image: np.ndarray, black: np.ndarray, white: np.ndarray) -> np.ndarray:
    planes = np.empty((image.shape[2], *image.shape[:2]), np.float32)
    for band, plane in enumerate(planes):
        plane[...] = image[..., band]
        plane -= np.float32(black[band])
        np.maximum(plane, 0, out=plane)
        plane += np.float32(_DARK * (white[band] - black[band]))
        np.log(plane, out=plane)
    return planes


def _learn_filters(planes: Sequence[np.ndarray]) -> np.ndarray:
    """Every direction gets its filters, whichever way the labelled things happen to lie."""
    padded = [np.pad(plane, PATCH // 2, "edge") for plane in planes]
    bank = learn_bank([view for p in padded for view in (p, p.T, p[::-1], p[::-1].T)])[0]
    # The energies of two edge filters cannot tell apart the two directions between theirs.
    is_odd = (bank * bank[:, ::-1, ::-1]).sum(axis=(1, 2)) < 0
    first, second = bank[np.argsort(~is_odd, kind="stable")[:2]] / np.float32(np.sqrt(2))
    return np.stack([*bank[:_N_PRINCIPAL], first + second, first - second])


@kernel
def _box_means(maps: np.ndarray) -> np.ndarray:
    """The means of 3 x 3 neighbours in (C, H, W) maps, whose edges repeat."""
    n_channels, height, width = maps.shape
    out, sums = np.empty_like(maps), np.empty(width + 2, np.float32)
    for channel in range(n_channels):
        for y in range(height):
            above, below = maps[channel, max(y - 1, 0)], maps[channel, min(y + 1, height - 1)]
            middle, row = maps[channel, y], out[channel, y]
            for x in range(width):
                sums[x + 1] = above[x] + middle[x] + below[x]
            sums[0], sums[width + 1] = sums[1], sums[width]
            for x in range(width):
                row[x] = (sums[x] + sums[x + 1] + sums[x + 2]) * np.float32(1 / 9)
    return out


@kernel
def _interpolate(
    maps: np.ndarray,
    above: np.ndarray,
    below: np.ndarray,
    down: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    across: np.ndarray,
    first: int,
    out: np.ndarray,
) -> None:
    """Fill the channels of ``out`` from ``first`` on with (h, w, C) maps, bilinearly."""
    for y in range(len(down)):
        for x in range(len(across)):
            a, b = maps[above[y], left[x]], maps[above[y], right[x]]
            c, d = maps[below[y], left[x]], maps[below[y], right[x]]
            target, u, v = out[y, x, first:], across[x], down[y]
            for i in range(len(a)):
                upper = a[i] + u * (b[i] - a[i])
                target[i] = upper + v * (c[i] + u * (d[i] - c[i]) - upper)
