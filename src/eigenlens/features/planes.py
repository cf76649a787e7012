"""Images as extractors see them: float32 (n, channels, H, W), on a scale of 0 to 255."""

import numpy as np

from eigenlens._core.jit import kernel

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


def as_planes(images: list[np.ndarray]) -> np.ndarray:
    """(H, W, C) images of one shape as planes."""
    return np.ascontiguousarray(np.array(images).transpose(0, 3, 1, 2), np.float32)


def to_grey(planes: np.ndarray) -> np.ndarray:
    """(n, 1, H, W): luma, or else the mean of the channels."""
    if planes.shape[1] == 1:
        return planes
    if planes.shape[1] != 3:
        return planes.mean(axis=1, keepdims=True)
    red, green, blue = planes[:, :1], planes[:, 1:2], planes[:, 2:]
    return green + _LUMA[0] * (red - green) + _LUMA[2] * (blue - green)  # grey stays exact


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
