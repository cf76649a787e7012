"""Small pictures for people to look at, from images of any depth and any number of bands."""

import numpy as np

from eigenlens.images.resize import resize

_PERCENTILES = 0.5, 99.5
_COMPARABLE = 4  # the most that a shared range may exceed a band's own
_LEAST_RANGE = 24  # in a band's typical steps between neighbouring pixels


def preview(image: np.ndarray, longest_side: int, valid: np.ndarray | None = None) -> np.ndarray:
    """An (H, W, C) image as RGB bytes. The first bands are shown, and deep data is stretched.

    Pixels that are not finite, or False in the (H, W) mask ``valid``, are black.
    """
    image = image[..., :3] if image.shape[2] >= 3 else image[..., :1]
    is_deep = image.dtype != np.uint8
    shown = np.isfinite(image).all(axis=2) & (True if valid is None else valid)
    if not shown.all():  # filled in, so that resizing does not smear a marker such as -9999
        filler = np.median(image[shown], axis=0) if shown.any() else np.zeros(1)
        image = np.where(shown[..., None], image, filler.astype(image.dtype))
    if (factor := longest_side / max(shown.shape)) < 1:
        height, width = (max(1, round(side * factor)) for side in shown.shape)
        image = resize(image, (height, width))
        shown = resize(shown[..., None] * np.uint8(255), (height, width))[..., 0] > 127
    if is_deep and shown.any():
        image = _stretched(image.astype(np.float64), shown)
    image = image.astype(np.uint8) * shown[..., None]
    return np.ascontiguousarray(np.broadcast_to(image, (*shown.shape, 3)))


def _stretched(image: np.ndarray, shown: np.ndarray) -> np.ndarray:
    """On one range, which keeps a photograph's colours, unless one band would swamp the others."""
    lows, highs = np.percentile(image[shown], _PERCENTILES, axis=0)
    if highs.max() - lows.min() <= _COMPARABLE * (highs - lows).min():
        lows, highs = lows.min(), highs.max()
    elif (has_neighbour := shown[:, 1:] & shown[:, :-1]).any():
        # A band that holds only a sensor's noise stays faint.
        steps = np.median(np.abs(np.diff(image, axis=1))[has_neighbour], axis=0)
        highs = np.maximum(highs, lows + _LEAST_RANGE * steps)
    return ((image - lows) * (255 / np.where(highs > lows, highs - lows, 1))).clip(0, 255)
