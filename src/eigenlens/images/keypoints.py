"""A small sketch of each image: a thumbnail, and blobs that crops and turns of it still show."""

import numpy as np

from eigenlens._core.jit import inlined, kernel
from eigenlens._core.simd import aligned_zeros
from eigenlens.images.resize import resize_each

SIDE = 64
N_POINTS = 64
_PAD = 12
_WIDE = SIDE + 2 * _PAD
_BLURS = (1, 1, 1, 2, 3)  # passes of variance 1 from each level to the next
_SCALES = (1.3, 1.66, 2.05, 2.57)  # of the differences of those levels, a quarter apart
_QUOTAS = (20, 17, 12, 7)
# Places that flips and turns swap, coded in every image: copies match there, even without blobs.
_ANCHORS = np.array(
    [(x * a, y * b) for x, y in ((8, 19), (19, 8)) for a in (1, -1) for b in (1, -1)]
)
_RADII = (1.7, 2.8, 3.9, 5.0)  # of a descriptor's rings, in scales
_N_RAYS = 16
_COS, _SIN = (f(np.arange(_N_RAYS) * 2 * np.pi / _N_RAYS).astype("f4") for f in (np.cos, np.sin))
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_CELL_MEANS = np.repeat(np.eye(4, dtype=np.float32), SIDE // 4, axis=1) / (SIDE // 4)

SKETCH = np.dtype(
    [
        ("thumbnail", "u1", (SIDE, SIDE)),  # grey, stretched to the full range
        ("step", "f4"),  # the levels that one step of the thumbnail stands for
        ("colors", "f4", (4, 4, 3)),  # the mean levels of 16 cells
        ("points", "f4", (N_POINTS, 4)),  # x, y, angle, and 1 or -1 for the handedness; or zeros
        ("codes", "u8", (N_POINTS,)),
    ]
)


def sketch(images: list[np.ndarray]) -> np.ndarray:
    """One `SKETCH` record for each (H, W, C) image on a scale to 255."""
    sketches = outline(images)
    points, codes = np.zeros_like(sketches["points"]), np.zeros_like(sketches["codes"])
    _describe_all(sketches["thumbnail"].copy(), points, codes)
    sketches["points"], sketches["codes"] = points, codes
    return sketches


def outline(images: list[np.ndarray]) -> np.ndarray:
    """Sketches without their blobs."""
    sketches = np.zeros(len(images), SKETCH)
    smalls = np.array(resize_each(images, (SIDE, SIDE)), np.float32)
    n, n_channels = len(smalls), smalls.shape[3]
    smalls = smalls.reshape(n, SIDE, -1)
    # JPEG keeps luma far better than colour.
    shares = _LUMA if n_channels == 3 else np.full(n_channels, 1 / n_channels, np.float32)
    grey = (smalls.reshape(-1, n_channels) @ shares).reshape(n, -1)
    low, high = grey.min(axis=1, keepdims=True), grey.max(axis=1, keepdims=True)
    step = np.maximum(high - low, 1e-3) / 255
    grey -= low - step / 2
    grey /= step
    sketches["thumbnail"], sketches["step"] = grey.reshape(n, SIDE, SIDE), step[:, 0]
    cells = _CELL_MEANS @ (_CELL_MEANS @ smalls).reshape(n, 4, SIDE, n_channels)
    sketches["colors"] = cells[..., np.linspace(0, n_channels - 1, 3).astype(int)]
    return sketches


@kernel
def _describe_all(thumbnails: np.ndarray, points: np.ndarray, codes: np.ndarray) -> None:
    levels = aligned_zeros(4 * _WIDE * _WIDE).reshape(4, -1)
    for image in range(len(thumbnails)):
        _describe(thumbnails[image], levels, points[image], codes[image])


@inlined
def _describe(
    thumbnail: np.ndarray, levels: np.ndarray, points: np.ndarray, codes: np.ndarray
) -> None:
    """Find the strongest extrema of each difference of Gaussians, and code their surroundings."""
    fine, coarse, band, scratch = levels[0], levels[1], levels[2], levels[3]
    for y in range(_WIDE):
        row, padded = thumbnail[min(max(y - _PAD, 0), SIDE - 1)], coarse[y * _WIDE :]
        for x in range(_PAD):
            padded[x], padded[_PAD + SIDE + x] = row[0], row[SIDE - 1]
        for x in range(SIDE):
            padded[_PAD + x] = row[x]
    rings = np.empty((len(_RADII), _N_RAYS), np.float32)
    found = 0
    for level in range(len(_BLURS)):
        for i in range(len(fine)):
            fine[i] = coarse[i]
        for _ in range(_BLURS[level]):
            blur(coarse, 1, scratch)
            blur(scratch, _WIDE, coarse)
        if level == 0:
            continue
        for i in range(len(band)):
            band[i] = fine[i] - coarse[i]
        scale = _SCALES[level - 1]
        for place in _strongest(band, int(3 * scale), _QUOTAS[level - 1], scratch):
            x = place % _WIDE + _vertex(band[place - 1], band[place], band[place + 1])
            y = place // _WIDE + _vertex(band[place - _WIDE], band[place], band[place + _WIDE])
            codes[found] = _code(band, x, y, scale, rings, points[found])
            found += 1
    for anchor in _ANCHORS:
        x, y = anchor[0] + (_WIDE - 1) / 2, anchor[1] + (_WIDE - 1) / 2
        codes[found] = _code(band, x, y, _SCALES[-1], rings, points[found])
        found += 1


@inlined
def blur(values: np.ndarray, step: int, out: np.ndarray) -> None:
    """The binomial filter of five taps, ``step`` apart."""
    a, b, c, d, e = (
        values,
        values[step:],
        values[2 * step :],
        values[3 * step :],
        values[4 * step :],
    )
    target = out[2 * step :]
    for i in range(len(e)):
        sides = a[i] + e[i] + np.float32(4) * (b[i] + d[i])
        target[i] = (sides + np.float32(6) * c[i]) * np.float32(1 / 16)


@inlined
def _strongest(band: np.ndarray, margin: int, count: int, peaks: np.ndarray) -> np.ndarray:
    """The places of up to ``count`` extrema. Those on edges are left out: they could slide."""
    places, strengths = np.zeros(count, np.int64), np.full(count, np.float32(1e-2))
    width = SIDE - 2 * margin
    for y in range(_PAD + margin, _PAD + SIDE - margin):
        start = y * _WIDE + _PAD + margin
        up, row, down = band[start - _WIDE - 1 :], band[start - 1 :], band[start + _WIDE - 1 :]
        for x in range(width):
            v = row[x + 1]
            left, right, above, below = row[x] - v, row[x + 2] - v, up[x + 1] - v, down[x + 1] - v
            xx, yy = left + right, above + below
            xy = np.float32(0.25) * (up[x] + down[x + 2] - up[x + 2] - down[x])
            is_peak = (left * v < 0) & (right * v <= 0) & (above * v < 0) & (below * v <= 0)
            curvature = xx * yy - xy * xy
            is_round = np.float32(12) * curvature > (xx + yy) * (xx + yy)
            peaks[x] = curvature * np.float32(1e4) if is_peak & is_round else np.float32(0)
        for x in range(width):
            if peaks[x] > strengths[count - 1]:
                i = count - 1
                while i > 0 and strengths[i - 1] < peaks[x]:
                    places[i], strengths[i] = places[i - 1], strengths[i - 1]
                    i -= 1
                places[i], strengths[i] = start + x, peaks[x]
    while count > 0 and places[count - 1] == 0:
        count -= 1
    return places[:count]


@inlined
def _vertex(before: float, at: float, after: float) -> float:
    """Where the parabola through three values turns, from the middle one."""
    return 0.5 * (before - after) / (before - 2 * at + after)


@inlined
def _code(
    band: np.ndarray, x: float, y: float, scale: float, rings: np.ndarray, point: np.ndarray
) -> np.uint64:
    """The signs on four rings, read from the brighter side and in the direction that they set."""
    across = down = 0.0
    for ray in range(_N_RAYS):
        value = _sample(band, _WIDE, x + 2.2 * scale * _COS[ray], y + 2.2 * scale * _SIN[ray])
        across, down = across + value * _COS[ray], down + value * _SIN[ray]
    length = np.sqrt(across * across + down * down)
    cos, sin = (across / length, down / length) if length > 0 else (1.0, 0.0)
    twist = 0.0
    for ray in range(_N_RAYS):
        dx, dy = cos * _COS[ray] - sin * _SIN[ray], sin * _COS[ray] + cos * _SIN[ray]
        for ring in range(len(_RADII)):
            radius = _RADII[ring] * scale
            rings[ring, ray] = _sample(band, _WIDE, x + radius * dx, y + radius * dy)
        twist += (rings[0, ray] + rings[1, ray]) * _SIN[2 * ray % _N_RAYS]
    hand, code = 1 if twist >= 0 else -1, np.uint64(0)
    for ring in range(len(_RADII)):
        mean = np.float32(0)
        for ray in range(_N_RAYS):
            mean += rings[ring, ray] * np.float32(1 / _N_RAYS)
        for ray in range(_N_RAYS):
            code = code << np.uint64(1) | np.uint64(rings[ring, hand * ray & _N_RAYS - 1] > mean)
    point[0], point[1], point[2] = x - _PAD, y - _PAD, np.arctan2(sin, cos)
    point[3] = hand if length > 1e-2 else 0  # a flat patch is like any other
    return code


@inlined
def _sample(pixels: np.ndarray, width: int, x: float, y: float) -> np.float32:
    """Bilinear interpolation in a flattened image, at a point that must lie within it."""
    column, row = np.int64(x), np.int64(y)
    u, v, i = np.float32(x - column), np.float32(y - row), np.uint64(row * width + column)
    one, below = np.uint64(1), i + np.uint64(width)
    a, b = np.float32(pixels[i]), np.float32(pixels[i + one])
    c, d = np.float32(pixels[below]), np.float32(pixels[below + one])
    top = a + u * (b - a)
    return top + v * (c + u * (d - c) - top)
