"""Images as extractors see them: float32 (n, channels, H, W), on a scale of 0 to 255."""

import numpy as np

from eigenlens._core.jit import kernel
from eigenlens._core.simd import LANES, aligned_empty, element, load_interleaved, store

LUMA = np.array([0.299, 0.587, 0.114], np.float32)


def as_planes(images: list[np.ndarray]) -> np.ndarray:
    """(H, W, C) images of one shape as planes."""
    batch = np.array(images)
    planes = aligned_empty(len(batch), batch.shape[3], *batch.shape[1:3])
    if batch.shape[3] == 3 and batch.dtype == np.uint8:
        _split_rgb(batch.reshape(len(batch), -1), planes.reshape(len(batch), 3, -1))
    else:
        planes[:] = batch.transpose(0, 3, 1, 2)
    return planes


@kernel
def _split_rgb(pixels: np.ndarray, planes: np.ndarray) -> None:
    size = planes.shape[2]
    for first in range(0, pixels.size, 3 * size):
        for at in range(0, size - LANES + 1, LANES):
            red, green, blue = load_interleaved(pixels, first + 3 * at, 3)
            store(planes, first + at, red)
            store(planes, first + size + at, green)
            store(planes, first + 2 * size + at, blue)
        for at in range(size - size % LANES, size):
            for channel in range(3):
                planes[first // (3 * size), channel, at] = element(pixels, first + 3 * at + channel)


def grey_weights(n_channels: int) -> np.ndarray:
    """Each channel's share of the brightness."""
    return LUMA if n_channels == 3 else np.full(n_channels, 1 / n_channels, np.float32)


def to_grey(planes: np.ndarray) -> np.ndarray:
    """(n, 1, H, W): luma, or else the mean of the channels."""
    if planes.shape[1] == 1:
        return planes
    if planes.shape[1] != 3:
        return planes.mean(axis=1, keepdims=True)
    grey = np.empty((len(planes), 1, *planes.shape[2:]), np.float32)
    _luma(np.ascontiguousarray(planes).reshape(len(planes), 3, -1), grey.reshape(len(planes), -1))
    return grey


@kernel
def _luma(planes: np.ndarray, out: np.ndarray) -> None:
    for image in range(len(planes)):
        row, red, green, blue = out[image], planes[image, 0], planes[image, 1], planes[image, 2]
        for at in range(len(row)):  # in this form grey stays exact
            row[at] = green[at] + LUMA[0] * (red[at] - green[at]) + LUMA[2] * (blue[at] - green[at])


def halve(planes: np.ndarray) -> np.ndarray:
    """Means of 2x2 pixels over the last two axes; an odd last row or column is dropped."""
    height, width = planes.shape[-2:]
    halved = np.empty((*planes.shape[:-2], height // 2, width // 2), np.float32)
    flat = np.ascontiguousarray(planes).reshape(-1, height, width)
    _halve(flat, halved.reshape(len(flat), height // 2, width // 2))
    return halved


@kernel
def _halve(planes: np.ndarray, out: np.ndarray) -> None:
    for plane in range(len(out)):
        for y in range(out.shape[1]):
            above, below, row = planes[plane, 2 * y], planes[plane, 2 * y + 1], out[plane, y]
            for x in range(len(row)):
                left, right = above[2 * x] + below[2 * x], above[2 * x + 1] + below[2 * x + 1]
                row[x] = np.float32(0.25) * (left + right)
