"""The colour histograms, which restore what mean removal and hashing throw away."""

import math
from typing import Any

import numpy as np

from eigenlens._core.checks import check_option
from eigenlens._core.jit import kernel
from eigenlens._core.matrix import ArrayMatrix, StoredMatrix
from eigenlens._core.simd import (
    LANES,
    add_above,
    aligned_empty,
    element,
    load,
    load_some,
    splat,
    square_root,
    store_some,
)
from eigenlens._core.state import expect, expect_array
from eigenlens.features.base import Extractor
from eigenlens.features.cells import Cells, middles
from eigenlens.features.histograms import image_histograms
from eigenlens.features.padded import gradient, mix_channels, padded_planes

_YCBCR = np.array([[0.299, 0.587, 0.114], [-0.169, -0.331, 0.5], [0.5, -0.419, -0.081]])
_MAX_AXES = 16
N_RANKS = 24
# Bins of the joint histogram along local contrast, brightness and the next two axes.
JOINT_BINS = {1: (12, 24), 2: (4, 12, 12), 3: (4, 4, 6, 6)}


class ColorHistogram(Extractor):
    """Histograms of local contrast, brightness and colour, at the training pixels' quantiles.

    One is joint. Its bins tell nothing of how far apart two colours are, so each axis also has a
    cumulative one.

    Parameters
    ----------
    sqrt : bool, default=True
        Take the joint histogram's square roots.
    """

    largest_side = 64

    def __init__(self, *, sqrt: bool = True) -> None:
        self.sqrt = sqrt

    def learn(self, planes: list[np.ndarray]) -> None:
        self.axes_ = color_axes(planes)
        values = np.hstack([_some(self._values(image[None])[0]) for image in planes])
        quantiles = np.quantile(values, np.arange(1, N_RANKS) / N_RANKS, axis=1).T
        # Many pixels share a value, such as the zero chroma of grey: rounding must not split them.
        self.quantiles_ = np.ascontiguousarray(quantiles + 1e-3, np.float32)

    def encode(self, planes: np.ndarray) -> np.ndarray:
        """(n, 1 + axes, H, W): the ranks of local contrast, and then along each axis."""
        values = self._values(planes)
        ranks = np.empty(values.shape, np.uint8)
        _rank(values, self.quantiles_, ranks)
        return ranks.reshape(*ranks.shape[:2], *planes.shape[2:])

    def pool(self, maps: np.ndarray) -> list[StoredMatrix]:
        ranks = maps.reshape(*maps.shape[:2], -1)
        joint, each = image_histograms(*self._joint(ranks)), image_histograms(ranks, N_RANKS)
        return [ArrayMatrix(joint), ArrayMatrix(each.reshape(len(ranks), -1))]

    def finish(self, pooled: list[Any]) -> list[StoredMatrix]:
        return self.from_sums([segment.array for segment in pooled])

    def cell_sums(self, planes: np.ndarray, cells: Cells) -> list[np.ndarray]:
        ranks, places = self.encode(planes[None]), [*map(middles, planes.shape[1:])]
        counts = (
            cells.histograms(*self._joint(ranks), *places),
            cells.histograms(ranks[0], N_RANKS, *places),
        )
        return [own.reshape(*cells.shape, -1) for own in counts]

    def from_sums(self, sums: list[np.ndarray]) -> list[StoredMatrix]:
        n_pixels = sums[0].sum(axis=1, keepdims=True)
        shares, each = sums[0] / n_pixels, sums[1].reshape(len(n_pixels), -1, N_RANKS)
        below = each[..., :-1].cumsum(axis=-1).reshape(len(each), -1) / n_pixels
        return [ArrayMatrix(np.sqrt(shares) if self.sqrt else shares), ArrayMatrix(below)]

    def importances(self) -> list[float]:
        return [1.0, 0.3]

    def check_parameters(self) -> None:
        check_option("sqrt", self.sqrt, (False, True))

    def describe(self) -> str:
        return "colour histograms"

    def check_learned(self) -> None:
        check_color_axes(self.axes_, self.preprocessor_.n_channels)
        expect_array("the colour quantiles", self.quantiles_, (1 + len(self.axes_), N_RANKS - 1))
        expect(self.quantiles_.dtype == np.float32, "the colour quantiles are not float32")

    def _joint(self, ranks: np.ndarray) -> tuple[np.ndarray, int]:
        """The joint histogram's bin for each pixel of (n, axes, ...) ranks, and their number."""
        joint, bins = np.zeros(ranks[:, 0].shape, np.uint16), JOINT_BINS[min(len(self.axes_), 3)]
        for axis, n_bins in enumerate(bins):
            joint *= n_bins
            joint += ranks[:, axis] // (N_RANKS // n_bins)
        return joint, math.prod(bins)

    def _values(self, planes: np.ndarray) -> np.ndarray:
        values = aligned_empty(len(planes), 1 + len(self.axes_), planes[0, 0].size)
        _project(np.ascontiguousarray(planes), self.axes_, values)
        return values


def color_axes(planes: list[np.ndarray]) -> np.ndarray:
    """(axes, channels), brightness first: YCbCr for RGB, or else the pixels' principal axes."""
    n_channels, axes = len(planes[0]), _YCBCR
    if n_channels != 3:
        pixels = np.hstack([_some(image.reshape(n_channels, -1)) for image in planes])
        axes = np.linalg.eigh(np.atleast_2d(np.cov(pixels, bias=True)))[1].T[::-1][:_MAX_AXES]
        largest = np.take_along_axis(axes, np.abs(axes).argmax(axis=1, keepdims=True), axis=1)
        axes = axes * np.sign(largest) / np.sqrt(n_channels)
    return np.ascontiguousarray(axes, np.float32)


def check_color_axes(axes: np.ndarray, n_channels: int) -> None:
    """Refuse loaded axes that `color_axes` could not have given."""
    expect_array("the colour axes", axes, (min(n_channels, _MAX_AXES), n_channels))
    expect(axes.dtype == np.float32 and np.abs(axes).max() <= 1, "a colour axis is too long")


def _some(values: np.ndarray) -> np.ndarray:
    """About 500 columns; an odd step does not fall on the same few columns of an image."""
    return values[:, :: values.shape[1] // 512 | 1]


@kernel
def _project(planes: np.ndarray, axes: np.ndarray, out: np.ndarray) -> None:
    """The length of the brightness gradient, and then the pixels along each axis."""
    n, _, height, width = planes.shape
    padded, first, stride, step = padded_planes(len(axes), height, width)
    for image in range(n):
        mix_channels(planes, image, axes, padded, (first, stride, step))
        for axis in range(len(axes)):
            for y in range(height):
                for x in range(0, width, LANES):
                    at = (image * out.shape[1] * height + y) * width + x
                    values = load(padded, first + axis * step + y * stride + x)
                    store_some(out, at + (1 + axis) * height * width, values, width - x)
                    if axis == 0:
                        down, across = gradient(padded, first + y * stride + x, stride)
                        store_some(out, at, square_root(down * down + across * across), width - x)


@kernel
def _rank(values: np.ndarray, quantiles: np.ndarray, ranks: np.ndarray) -> None:
    """How many of its axis's quantiles each value exceeds."""
    n, n_axes, size = values.shape
    for row in range(n * n_axes):
        first = row % n_axes * (N_RANKS - 1)
        for x in range(0, size, LANES):
            own, rank = load_some(values, row * size + x, size - x), splat(0)
            for quantile in range(N_RANKS - 1):
                rank = add_above(rank, own, splat(element(quantiles, first + quantile)), splat(1))
            store_some(ranks, row * size + x, rank, size - x)
