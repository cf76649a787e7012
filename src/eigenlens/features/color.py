"""The colour histograms, which restore what mean removal and hashing throw away."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from eigenlens._core.jit import kernel
from eigenlens._core.state import Saveable, expect, expect_array
from eigenlens.features.pcanet.pooling import image_histograms

_YCBCR = np.array([[0.299, 0.587, 0.114], [-0.169, -0.331, 0.5], [0.5, -0.419, -0.081]])
_MAX_AXES = 16
_N_RANKS = 24
# Bins of the joint histogram along local contrast, brightness and the next two axes.
_JOINT_BINS = {1: (12, 24), 2: (4, 12, 12), 3: (4, 4, 6, 6)}


@dataclass(frozen=True, eq=False)
class ColorSpace(Saveable):
    """Axes on which brightness comes first, and the training pixels' quantiles along them."""

    state_tag: ClassVar[str] = "color_space"

    axes: np.ndarray  # (K, channels)
    quantiles: np.ndarray  # (1 + K, _N_RANKS - 1): local contrast, then each axis

    def project(self, planes: np.ndarray) -> np.ndarray:
        """(n, channels, H, W) images as (n, K, H, W)."""
        return _project(self.axes, planes)

    def histograms(self, projected: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The share of pixels in each joint bin, and below each quantile of each axis.

        Joint bins tell nothing of how far apart two colours are; the cumulative shares do.
        """
        values = _with_contrast(projected)
        ranks = np.zeros(values.shape, np.uint8)
        _rank(values, self.quantiles, ranks)
        joint, bins = np.zeros(ranks[:, 0].shape, np.uint16), _JOINT_BINS[min(len(self.axes), 3)]
        for axis, n_bins in enumerate(bins):
            joint = joint * n_bins + ranks[:, axis] // (_N_RANKS // n_bins)
        below = image_histograms(ranks, _N_RANKS)[..., :-1].cumsum(axis=-1).reshape(len(ranks), -1)
        n_pixels = values.shape[2]
        return image_histograms(joint, int(np.prod(bins))) / n_pixels, below / n_pixels

    def check_state(self) -> None:
        expect_array("the colour axes", self.axes, (None, None))
        expect(1 <= len(self.axes) <= _MAX_AXES, f"there are {len(self.axes)} colour axes")
        expect_array("the colour quantiles", self.quantiles, (1 + len(self.axes), _N_RANKS - 1))
        expect(np.abs(self.axes).max() <= 1, "a colour axis is too long")
        expect(self.axes.dtype == self.quantiles.dtype == np.float32, "colours are not float32")


def learn_color_space(images: list[np.ndarray]) -> ColorSpace:
    """From (channels, H, W) images: YCbCr for RGB, and otherwise the pixels' principal axes."""
    n_channels, axes = len(images[0]), _YCBCR
    if n_channels != 3:
        pixels = np.hstack([_some(image.reshape(n_channels, -1)) for image in images])
        axes = np.linalg.eigh(np.atleast_2d(np.cov(pixels, bias=True)))[1].T[::-1][:_MAX_AXES]
        largest = np.take_along_axis(axes, np.abs(axes).argmax(axis=1, keepdims=True), axis=1)
        axes = axes * np.sign(largest) / np.sqrt(n_channels)
    axes = np.ascontiguousarray(axes, np.float32)
    values = np.hstack([_some(_with_contrast(_project(axes, image[None]))[0]) for image in images])
    quantiles = np.quantile(values, np.arange(1, _N_RANKS) / _N_RANKS, axis=1).T
    # Many pixels share a value, such as the zero chroma of grey: rounding must not split them.
    return ColorSpace(axes, np.ascontiguousarray(quantiles + 1e-3, np.float32))


def _project(axes: np.ndarray, planes: np.ndarray) -> np.ndarray:
    n, n_channels, height, width = planes.shape
    return (axes @ planes.reshape(n, n_channels, -1)).reshape(n, -1, height, width)


def _some(values: np.ndarray) -> np.ndarray:
    """About 500 columns; an odd step does not fall on the same few columns of an image."""
    return values[:, :: values.shape[1] // 512 | 1]


def _with_contrast(projected: np.ndarray) -> np.ndarray:
    """(n, 1 + K, pixels): the length of the brightness gradient, then the axes."""
    padded = np.pad(projected[:, :1], ((0, 0), (0, 0), (1, 1), (1, 1)), mode="edge")
    down = padded[..., 2:, 1:-1] - padded[..., :-2, 1:-1]
    across = padded[..., 1:-1, 2:] - padded[..., 1:-1, :-2]
    values = np.concatenate([np.sqrt(down * down + across * across), projected], axis=1)
    return values.reshape(*values.shape[:2], -1)


@kernel
def _rank(values: np.ndarray, quantiles: np.ndarray, ranks: np.ndarray) -> None:
    """How many of its axis's quantiles each value exceeds."""
    for image in range(len(values)):
        for axis in range(len(quantiles)):
            for quantile in quantiles[axis]:
                for x in range(values.shape[2]):
                    ranks[image, axis, x] += values[image, axis, x] > quantile
