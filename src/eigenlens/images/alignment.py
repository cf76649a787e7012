"""Laying one sketch over another, to see whether they show the same thing."""

import numpy as np

from eigenlens._core.jit import inlined, kernel
from eigenlens._core.simd import count_bits
from eigenlens.images.keypoints import SIDE, blur

_MATCHING_BITS = 18  # of 64, in which the codes of one blob may differ
_MIDDLE = (SIDE - 1) / 2
_CELL, _N_CELLS, _EDGE = 8, 7, 4
_CENTRES = np.array(
    [[x, y, 1] for y in range(-24, 25, _CELL) for x in range(-24, 25, _CELL)], np.float32
)
_LEAST_CELLS = 8
_FLAT = 1.0  # the energy of a cell's detail, below which it is only rounding
_SETTLED = 0.005
_HOPELESS = (0.7, 0.4, 0.0)  # mismatches after each step, above which no other is taken


@kernel
def match_points(points: np.ndarray, codes: np.ndarray, warps: np.ndarray) -> np.ndarray:
    """For each pair, how many blobs one turn, zoom, shift and flip carries onto their likes.

    That map goes to ``warps``, as a 2x3 matrix on coordinates from the middle.
    """
    counts, n_points = np.zeros(len(warps), np.int64), codes.shape[2]
    source, target = np.empty(n_points, np.complex128), np.empty(n_points, np.complex128)
    turns = np.empty(n_points)
    for k in range(len(warps)):
        likest = np.full(n_points, 64 << 8)
        for j in range(n_points):
            for i in range(n_points):
                likest[i] = min(likest[i], count_bits(codes[k, 0, i] ^ codes[k, 1, j]) << 8 | j)
        for hand in (1, -1):
            n = 0
            for i in range(n_points):
                p, q = points[k, 0, i], points[k, 1, likest[i] & 255]
                if likest[i] >> 8 <= _MATCHING_BITS and p[3] * q[3] == hand:
                    source[n] = complex(p[0] - _MIDDLE, hand * (p[1] - _MIDDLE))
                    target[n] = complex(q[0] - _MIDDLE, q[1] - _MIDDLE)
                    turns[n] = q[2] - hand * p[2]
                    n += 1
            count, zoom, shift = _consensus(source[:n], target[:n], turns)
            if count > counts[k]:
                counts[k], warp = count, warps[k]
                warp[0, 0], warp[0, 1], warp[0, 2] = zoom.real, -hand * zoom.imag, shift.real
                warp[1, 0], warp[1, 1], warp[1, 2] = zoom.imag, hand * zoom.real, shift.imag
    return counts


@inlined
def _consensus(
    source: np.ndarray, target: np.ndarray, turns: np.ndarray
) -> tuple[int, complex, complex]:
    """The map ``zoom * z + shift`` that most matches agree on, and their number."""
    n, best = len(source), (0, 0j, 0j)
    for gap in range(1, min(n, 8)):
        for i in range(n - gap):
            span = source[i + gap] - source[i]
            apart = (turns[i + gap] - turns[i]) / (2 * np.pi)
            if abs(apart - np.rint(apart)) > 0.1 or _square(span) < 36:
                continue
            zoom = (target[i + gap] - target[i]) * span.conjugate() * (1 / _square(span))
            if not 0.25 < _square(zoom) < 4:
                continue
            count, from_sum, to_sum, products, squares = 0, 0j, 0j, 0j, 0.0
            for j in range(n):
                if _square(zoom * (source[j] - source[i]) + target[i] - target[j]) < 4:
                    count, from_sum, to_sum = count + 1, from_sum + source[j], to_sum + target[j]
                    products += target[j] * source[j].conjugate()
                    squares += _square(source[j])
            if count > best[0]:
                from_mean, to_mean = from_sum * (1 / count), to_sum * (1 / count)
                spread = squares - count * _square(from_mean)
                zoom = (products - to_sum * from_mean.conjugate()) * (1 / spread)
                best = count, zoom, to_mean - zoom * from_mean
                if 2 * count > n + 4:
                    return best
    return best


@inlined
def _square(z: complex) -> float:
    return z.real * z.real + z.imag * z.imag


def mismatches(thumbnails: np.ndarray, warps: np.ndarray) -> np.ndarray:
    """For each pair, 1 less the correlation of their detail in a typical cell of the overlap.

    Cells count alike, so a shared border or caption decides nothing. ``warps`` are refined.
    """
    least, rows = np.ones(len(warps)), np.arange(len(warps))
    for hope in _HOPELESS:
        moments = np.zeros((len(rows), len(_CENTRES), 8), np.float32)
        _cell_moments(thumbnails[rows], warps[rows], moments)
        own, other, both = np.moveaxis(moments[..., :3], 2, 0)
        counts = np.count_nonzero(is_used := np.maximum(own, other) > _FLAT, axis=1)
        correlations = np.where(is_used, both / np.sqrt(own * other + 1e-3), -1)
        typical = np.sort(correlations, axis=1)[np.arange(len(rows)), -1 - counts * 2 // 5]
        found = np.where(counts >= _LEAST_CELLS, 1 - typical, 1)
        least[rows] = np.minimum(least[rows], found)
        goes_on = (found > _SETTLED) & (found < hope)
        rows = rows[goes_on]
        warps[rows] = _refined(warps[rows], moments[goes_on], correlations[goes_on])
    return least


def _refined(warps: np.ndarray, moments: np.ndarray, correlations: np.ndarray) -> np.ndarray:
    """One Lucas-Kanade step on the affine maps, heeding the cells that already agree."""
    weights = correlations.clip(0) ** 2 / (moments[..., 0] + _FLAT)
    weighted = (moments * weights[..., None]).transpose(0, 2, 1)
    outer = (_CENTRES[:, :, None] * _CENTRES[:, None]).reshape(-1, 9)
    blocks = (weighted[:, [3, 4, 4, 5]] @ outer).reshape(-1, 2, 2, 3, 3)
    normal = blocks.transpose(0, 1, 3, 2, 4).reshape(-1, 6, 6) + 0.1 * np.eye(6)
    steps = np.linalg.solve(normal, (weighted[:, 6:] @ _CENTRES).reshape(-1, 6, 1))
    return warps - warps[:, :, :2] @ steps.reshape(-1, 2, 3)


@kernel
def _cell_moments(thumbnails: np.ndarray, warps: np.ndarray, moments: np.ndarray) -> None:
    """Sums over each cell that both cover: aa, bb, ab, xx, xy, yy, xe, ye.

    a and b are their detail, x and y the gradient of a, and e is b at a's contrast, less a.
    """
    first, second, a, b, scratch = np.zeros((5, (SIDE + 1) * SIDE), np.float32)
    columns = np.empty((10, SIDE), np.float32)
    places, shares = np.empty(SIDE, np.uint32), np.empty((6, SIDE), np.float32)
    for k in range(len(warps)):
        own, other, w = thumbnails[k, 0], thumbnails[k, 1], warps[k]
        for y in range(SIDE):
            for x in range(SIDE):
                first[y * SIDE + x], scratch[y * SIDE + x] = own[y, x], other[y, x]
        _warp(scratch, w, places, shares, second)
        _detail(first, scratch, a)
        _detail(second, scratch, b)
        for cell in range(_N_CELLS**2):
            top, left = _EDGE + cell // _N_CELLS * _CELL, _EDGE + cell % _N_CELLS * _CELL
            if cell % _N_CELLS == 0:
                _column_sums(a, b, top, columns.reshape(-1))
            reach = 0.0
            for corner in range(4):
                u, v = _carry(w, left + corner % 2 * (_CELL - 1), top + corner // 2 * (_CELL - 1))
                reach = max(reach, abs(u - _MIDDLE), abs(v - _MIDDLE))
            if reach < _MIDDLE:
                sums = moments[k, cell]
                x_b = y_b = np.float32(0)
                for x in range(left, left + _CELL):
                    for i in range(8):
                        sums[i] += columns[i, x]
                    x_b, y_b = x_b + columns[8, x], y_b + columns[9, x]
                gain = np.sqrt(sums[0] / (sums[1] + 1e-3))
                sums[6], sums[7] = gain * x_b - sums[6], gain * y_b - sums[7]


@inlined
def _carry(warp: np.ndarray, x: int, y: int) -> tuple[float, float]:
    u, v = x - _MIDDLE, y - _MIDDLE
    return (
        warp[0, 0] * u + (warp[0, 1] * v + warp[0, 2] + _MIDDLE),
        warp[1, 0] * u + (warp[1, 1] * v + warp[1, 2] + _MIDDLE),
    )


@inlined
def _warp(
    pixels: np.ndarray, warp: np.ndarray, places: np.ndarray, work: np.ndarray, out: np.ndarray
) -> None:
    """Bilinear sampling, in three passes a row, of which two vectorise."""
    across, down, a, b, c, d = work[0], work[1], work[2], work[3], work[4], work[5]
    du, dv, last = np.float32(warp[0, 0]), np.float32(warp[1, 0]), np.float32(SIDE - 1.001)
    right, below, diagonal = pixels[1:], pixels[SIDE:], pixels[SIDE + 1 :]
    for y in range(SIDE):
        start, row = _carry(warp, 0, y), out[y * SIDE :]
        for x in range(SIDE):
            u = min(max(np.float32(start[0]) + du * np.float32(x), np.float32(0)), last)
            v = min(max(np.float32(start[1]) + dv * np.float32(x), np.float32(0)), last)
            across[x], down[x] = u - np.floor(u), v - np.floor(v)
            places[x] = np.int32(np.floor(v) * np.float32(SIDE) + np.floor(u))
        for x in range(SIDE):
            i = places[x]
            a[x], b[x], c[x], d[x] = pixels[i], right[i], below[i], diagonal[i]
        for x in range(SIDE):
            top = a[x] + across[x] * (b[x] - a[x])
            row[x] = top + down[x] * (c[x] + across[x] * (d[x] - c[x]) - top)


@inlined
def _detail(pixels: np.ndarray, scratch: np.ndarray, out: np.ndarray) -> None:
    """The Laplacian of the blurred image: neither shading nor grain."""
    blur(pixels, 1, scratch)
    blur(scratch, SIDE, pixels)
    up, left, middle = pixels, pixels[SIDE - 1 :], pixels[SIDE:]
    right, down, target = pixels[SIDE + 1 :], pixels[2 * SIDE :], out[SIDE:]
    for i in range(len(down)):
        target[i] = np.float32(4) * middle[i] - (up[i] + down[i] + left[i] + right[i])


@inlined
def _column_sums(a: np.ndarray, b: np.ndarray, top: int, sums: np.ndarray) -> None:
    """Down a row of cells: aa, bb, ab, xx, xy, yy, xa, ya, xb, yb."""
    sums[:] = 0
    for y in range(top, top + _CELL):
        up, row, down, other = (
            a[(y - 1) * SIDE :],
            a[y * SIDE - 1 :],
            a[(y + 1) * SIDE :],
            b[y * SIDE :],
        )
        for x in range(SIDE):
            p, q = row[x + 1], other[x]
            dx, dy = np.float32(0.5) * (row[x + 2] - row[x]), np.float32(0.5) * (down[x] - up[x])
            sums[x] += p * p
            sums[SIDE + x] += q * q
            sums[2 * SIDE + x] += p * q
            sums[3 * SIDE + x] += dx * dx
            sums[4 * SIDE + x] += dx * dy
            sums[5 * SIDE + x] += dy * dy
            sums[6 * SIDE + x] += dx * p
            sums[7 * SIDE + x] += dy * p
            sums[8 * SIDE + x] += dx * q
            sums[9 * SIDE + x] += dy * q
