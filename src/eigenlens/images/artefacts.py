"""Marks that an image's source leaves on it: measuring each, and putting it on another image.

Images are (H, W, C), and keep their type.
"""

from typing import NamedTuple

import numpy as np
from PIL import Image

from eigenlens.images.layout import luma

_WINDOW = 64
_ROWS, _COLUMNS = [0, 1, 1, 0, 2, 1, 2], [1, 0, 1, 2, 0, 2, 1]  # JPEG's first seven frequencies
_WAVES = np.cos(np.pi / 8 * np.outer(np.arange(3), np.arange(8) + 0.5)) * [[8**-0.5], [0.5], [0.5]]
_PATTERNS = (_WAVES[_ROWS, :, None] * _WAVES[_COLUMNS, None]).reshape(-1, 64).astype(np.float32)
_QUALITIES = np.arange(5, 91)
_BEATS = (1 / 2, 1 / 3, 1 / 4, 1 / 8, 3 / 8)  # the last two come of JPEG's blocks alone
_FLAT_LEVELS = 12
_WIDEST_BORDER = 0.3


def step_scale(quality: np.ndarray) -> np.ndarray:
    """How coarse JPEG's standard steps are at each quality, in percent of those at 50."""
    return np.where(quality < 50, 5000 // quality, 200 - 2 * quality)


_AT_QUALITY_50 = np.array([11, 12, 12, 10, 14, 14, 13])
_STEPS = ((np.outer(step_scale(_QUALITIES), _AT_QUALITY_50) + 50) // 100).astype(np.float32)


class Border(NamedTuple):
    """A margin of one colour."""

    shares: tuple[float, ...]  # of the shorter side: at the top, left, bottom and right
    color: np.ndarray


def jpeg_quality(image: np.ndarray) -> float:
    """The quality whose steps the image's blocks fall on: 100 if none, NaN if it is too flat."""
    window = _window(image)
    blocks = window.reshape(len(window) // 8, 8, window.shape[1] // 8, 8).swapaxes(1, 2)
    sizes = np.abs(_PATTERNS @ blocks.reshape(-1, 64).T)
    multiples = sizes / _STEPS[..., None]
    is_kept = multiples > 0.5
    fits = (np.cos(np.float32(2 * np.pi) * multiples) * is_kept).sum(axis=(1, 2))
    evidence = fits / np.sqrt(np.count_nonzero(is_kept, axis=(1, 2)) + 1)
    # Half of the true step fits as well, and so may a neighbour of the round number.
    likeliest = (evidence * _STEPS[:, 0] ** 0.15 * (1 + (_QUALITIES % 5 == 0) / 100)).argmax()
    if evidence[likeliest] > 3.5:
        return float(_QUALITIES[likeliest])
    return 100.0 if np.count_nonzero(sizes > 2) > sizes.size // 5 else np.nan


def beats(image: np.ndarray) -> np.ndarray:
    """How much the detail comes and goes every 2, 3 and 4 pixels, as after enlarging by that much.

    Optical blur has no such beat. JPEG's is taken off, so other images give less than 0.
    """
    window = _window(image)
    if min(window.shape) < 16:
        return np.full(3, np.nan)
    along_each = []
    for plane in (window, window.T):
        detail = np.abs(np.diff(plane, 3, axis=0)).mean(axis=1)
        nearby = np.convolve(np.pad(detail, 4, "reflect"), np.full(9, 1 / 9), "valid")
        ripple = (detail - nearby) / (nearby + 0.05)
        waves = np.exp(2j * np.pi * np.outer(_BEATS, np.arange(len(ripple))))
        sizes = np.abs(waves @ ripple) / len(ripple)
        along_each.append(sizes[:3] - sizes[3:].max())
    return np.mean(along_each, axis=0)


def roughness(image: np.ndarray) -> np.ndarray:
    """The log ratios of the sizes of the first, second and fourth differences along the rows."""
    window = _window(image)
    if not window.size:
        return np.full(2, np.nan)
    return np.diff(np.log([np.abs(np.diff(window, n)).mean() + 1e-3 for n in (1, 2, 4)]))


def resampled(image: np.ndarray, shape: tuple[int, int], method: Image.Resampling) -> np.ndarray:
    """The image at ``shape``, as other people's software might have resized it."""
    planes = np.moveaxis(image if image.dtype == np.uint8 else image.astype(np.float32), 2, 0)
    resized = [np.asarray(Image.fromarray(plane).resize(shape[::-1], method)) for plane in planes]
    return np.dstack(resized).clip(image.min(), image.max()).astype(image.dtype)


def greyed(image: np.ndarray) -> np.ndarray:
    """An RGB image without its colour; any other as it is."""
    return luma(image).astype(image.dtype).repeat(3, axis=2) if image.shape[2] == 3 else image


def find_border(image: np.ndarray) -> Border | None:
    """Flat margins that end at once: on opposite sides, or in black or white on any."""
    span = 255 if image.dtype == np.uint8 else float(image.max()) - float(image.min())
    tolerance = span * _FLAT_LEVELS / 255
    sides = [image, image.swapaxes(0, 1), image[::-1], image.swapaxes(0, 1)[::-1]]
    margins = [_margin(side, tolerance) for side in sides]
    shares = tuple(width / min(image.shape[:2]) for width, _ in margins)
    color = margins[int(np.argmax(shares))][1]
    is_extreme = color.max() < tolerance or color.min() > 255 - _FLAT_LEVELS
    is_frame = (shares[0] and shares[2]) or (shares[1] and shares[3])
    return Border(shares, color) if is_frame or (any(shares) and is_extreme) else None


def bordered(image: np.ndarray, border: Border) -> np.ndarray:
    """The image with ``border`` painted over its edges."""
    height, width, n_channels = image.shape
    top, left, bottom, right = np.rint(np.multiply(border.shares, min(height, width))).astype(int)
    inside = slice(top, height - bottom), slice(left, width - right)
    painted = np.empty_like(image)
    painted[:] = border.color if len(border.color) == n_channels else border.color.mean()
    painted[inside] = image[inside]
    return painted


def _margin(side: np.ndarray, tolerance: float) -> tuple[int, np.ndarray]:
    """How many rows, from the first, a margin takes; and its colour."""
    length = side.shape[1]
    middle = side[
        : int(_WIDEST_BORDER * min(side.shape[:2])) + 3, length // 4 : length - length // 4
    ]
    color = middle[0].mean(axis=0)
    if np.abs(middle[0] - color).mean() > tolerance / 3:
        return 0, color
    differing = (np.abs(middle - color).max(axis=2) > tolerance).mean(axis=1)
    width = int(np.argmax(differing > 0.4))
    ends_at_once = width and differing[:width].mean() < 0.1 and differing[width:][:2].max() > 0.7
    return width if ends_at_once else 0, color


def _window(image: np.ndarray) -> np.ndarray:
    """The brightness of the middle, in whole blocks of JPEG's grid."""
    (top, height), (left, width) = (
        (max(n - _WINDOW, 0) // 16 * 8, min(n // 8 * 8, _WINDOW)) for n in image.shape[:2]
    )
    middle = image[top : top + height, left : left + width].astype(np.float32)
    return luma(middle)[..., 0] if image.shape[2] == 3 else middle.mean(axis=2)
