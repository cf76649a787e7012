"""How kinds of local contrast vary together across an image.

Histograms of codes see one patch at one scale. This descriptor sees what goes with what: edges,
spots and colours at three scales, measured in cells of 4x4 pixels, with how much each differs from
the cells around it. Its features are their means and the logarithm of their covariance matrix
(a region covariance descriptor). None of the measures changes under a flip or a quarter turn.
"""

import numpy as np

from eigenlens.core.jit import kernel

_N_OCTAVES = 3
_BRIGHTNESS_UNIT, _CHROMA_UNIT = 40, 10  # levels that count as much as a factor of e in contrast
_VARIANCE_FLOOR = 1e-3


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


def contrast_covariance(projected: np.ndarray) -> np.ndarray:
    """The descriptors of (n, K, H, W) images whose first axis is brightness."""
    cells = _measure_cells(projected)
    around = _box_mean(cells)
    measures = np.concatenate([around, 2 * _box_mean(np.abs(cells - around))], axis=1)
    measures = measures.reshape(*measures.shape[:2], -1)
    means = measures.mean(axis=2, keepdims=True)
    measures -= means
    covariances = measures @ measures.transpose(0, 2, 1) / measures.shape[2]
    values, vectors = np.linalg.eigh(covariances)
    logs = np.log(np.maximum(values, 0) + _VARIANCE_FLOOR)
    logarithms = (vectors * logs[:, None]) @ vectors.transpose(0, 2, 1)
    rows, columns = np.triu_indices(len(values[0]))
    twice = np.where(rows == columns, 1, np.sqrt(2)).astype(np.float32)  # stands for its mirror too
    return np.hstack([logarithms[:, rows, columns] * twice, 2 * means[..., 0]])


def _measure_cells(projected: np.ndarray) -> np.ndarray:
    """(n, measures, H // 4, W // 4)."""
    n_axes, measures = min(projected.shape[1], 3), []
    for octave in range(_N_OCTAVES):
        n, _, height, width = projected.shape
        local = np.empty((n, n_axes + 5, height, width), np.float32)
        _measure_pixels(projected, local)
        for _ in range(_N_OCTAVES - 1 - octave):
            local = halve(local)
        measures.append(np.log1p(local[:, :-3]))
        if octave < _N_OCTAVES - 1:  # a single gradient always agrees with itself
            energy, cosine, sine = local[:, -3:-2], local[:, -2:-1], local[:, -1:]
            measures.append(2 * np.sqrt(cosine * cosine + sine * sine) / (energy + 4))
            projected = halve(projected)
    measures += [projected[:, :1] / _BRIGHTNESS_UNIT, projected[:, 1:] / _CHROMA_UNIT]
    return np.concatenate(measures, axis=1)


@kernel
def _measure_pixels(projected: np.ndarray, out: np.ndarray) -> None:
    """Each axis's gradient length; then, of brightness, peaks, pits and the structure tensor."""
    height, width = projected.shape[2:]
    n_axes, zero = out.shape[1] - 5, np.float32(0)
    down, across = np.empty(width, np.float32), np.empty(width, np.float32)
    row = np.empty(width + 2, np.float32)
    for image in range(len(out)):
        for axis in range(n_axes):
            plane = projected[image, axis]
            for y in range(height):
                above, below = plane[max(y - 1, 0)], plane[min(y + 1, height - 1)]
                for x in range(width):
                    row[x + 1] = plane[y, x]
                row[0], row[width + 1] = row[1], row[width]
                for x in range(width):
                    down[x], across[x] = below[x] - above[x], row[x + 2] - row[x]
                for x in range(width):
                    out[image, axis, y, x] = np.sqrt(down[x] * down[x] + across[x] * across[x])
                if axis:
                    continue
                for x in range(width):
                    peak = (
                        np.float32(4) * row[x + 1] - (row[x] + row[x + 2]) - (above[x] + below[x])
                    )
                    out[image, n_axes, y, x] = max(peak, zero)
                    out[image, n_axes + 1, y, x] = max(-peak, zero)
                for x in range(width):
                    out[image, n_axes + 2, y, x] = across[x] * across[x] + down[x] * down[x]
                    out[image, n_axes + 3, y, x] = across[x] * across[x] - down[x] * down[x]
                    out[image, n_axes + 4, y, x] = np.float32(2) * across[x] * down[x]


def _box_mean(cells: np.ndarray) -> np.ndarray:
    """Means of 3x3 cells, with the edge repeated."""
    down, across = (_neighbours(length) for length in cells.shape[2:])
    return down @ cells @ across.T


def _neighbours(length: int) -> np.ndarray:
    band = np.eye(length, k=-1) + np.eye(length) + np.eye(length, k=1)
    band[0, 0] += 1
    band[-1, -1] += 1
    return (band / 3).astype(np.float32)
