"""Changed copies of good images: synthetic defects to find, and harmless changes to ignore."""

from math import hypot, pi, sqrt

import numpy as np

from eigenlens.models.anomaly_registration import moved

N_PROBES = 6  # in each image
_SMALLEST_RADIUS = 3  # pixels of the original image
_SCRATCH_RADIUS = 1
_PIXEL_BLUR = 0.4
_CONTRASTS = 0.5, 1.5  # in log brightness
_SHIFT = 0.03  # of the shorter side
_LOG_GAIN = 0.3


def with_probes(planes: np.ndarray, zoom: float, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """A (C, H, W) image with spots, scratches and misplaced patches, and their centres (n, 2).

    ``zoom`` is the image's size over the original's. One ``seed`` gives the same defects at any
    zoom, as faint as shrinking would have left them.
    """
    rng, shape = np.random.default_rng(seed), np.array(planes.shape[1:])
    probed, side = planes.copy(), sqrt(shape.prod()) / zoom
    # One defect in each slice along the longer side, so that they are found one by one.
    places = rng.uniform(0.15, 0.85, (N_PROBES, 2))
    places[:, shape.argmax()] = (np.arange(N_PROBES) + 0.5) / N_PROBES
    centres = places * shape
    for number, centre in enumerate(centres):
        kind, size = (seed + number) % 3, 2 ** rng.uniform(0, 2)
        radii = [
            (_SMALLEST_RADIUS * size,) * 2,
            (_SCRATCH_RADIUS * sqrt(size), 4 * _SMALLEST_RADIUS * size),
            (side / 60 * size,) * 2,
        ][kind]
        rows, columns, cover = _blob(centre, np.multiply(radii, zoom), rng.uniform(0, pi), shape)
        under = probed[:, rows, columns]
        gain = np.exp(rng.choice([-1, 1]) * rng.uniform(*_CONTRASTS))
        down, across = (rng.uniform(0.1, 0.9, 2) * shape).astype(int)
        elsewhere = planes[:, (rows + down) % shape[0], (columns + across) % shape[1]]
        defect = elsewhere if kind == 2 else np.minimum(under * gain, 255)
        probed[:, rows, columns] = under + cover * (defect - under)
    return probed, centres


def jittered(planes: np.ndarray, seed: int) -> np.ndarray:
    """A (C, H, W) image, a little shifted and blurred, and at an exposure that may clip."""
    rng, (_, height, width) = np.random.default_rng(seed), planes.shape
    down, across = np.rint(rng.uniform(-_SHIFT, _SHIFT, 2) * min(height, width)).astype(int)
    copy = moved(planes, down, across).copy()
    copy[:, 1:] += rng.uniform(0, 0.5) * (copy[:, :-1] - copy[:, 1:])
    copy[..., 1:] += rng.uniform(0, 0.5) * (copy[..., :-1] - copy[..., 1:])
    copy *= np.exp(rng.uniform(-_LOG_GAIN, _LOG_GAIN))
    return np.minimum(copy, max(255, planes.max()), out=copy)


def _blob(
    centre: np.ndarray, radii: np.ndarray, angle: float, shape: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows (m, 1) and columns (k,) about a Gaussian blob, and its cover of them (m, k)."""
    blurred = [hypot(radius / sqrt(2), _PIXEL_BLUR) for radius in radii]
    first = np.maximum(centre - 3 * max(blurred), 0).astype(int)
    last = np.minimum(centre + 3 * max(blurred) + 1, shape).astype(int)
    rows, columns = np.arange(first[0], last[0])[:, None], np.arange(first[1], last[1])
    offsets = (rows + 0.5 - centre[0] + 1j * (columns + 0.5 - centre[1])) * np.exp(1j * angle)
    squares = (offsets.real / blurred[0]) ** 2 + (offsets.imag / blurred[1]) ** 2
    return rows, columns, np.exp(-squares / 2) * radii.prod() / (2 * blurred[0] * blurred[1])
