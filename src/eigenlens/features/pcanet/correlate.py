"""Applying a bank of filters, and hashing the responses: equations 10 and 11.

Maps have the shape (n, views, maps, channels, H, W). A view is the network seen through one flip
or turn, which moves its taps and leaves the image where it is. Rows are stored rounded up to whole
vectors, so the true width travels beside each array.

A quaternion product takes 8 real multiplications here, not 16. With ``w = (a, b, c, d)``,
``x = (e, f, g, h)``, H the 4x4 Hadamard matrix and ``m = H((H conj(w)) * (H x)) / 4``,
``conj(w) x = (2ae - m0, m1 + 2dg, m2 + 2bh, m3 + 2cf)``. Each product sums over the taps before
the outer H is applied, so a quaternion filter is eight real ones.
"""

from typing import Any, NamedTuple

import numpy as np

from eigenlens._core.errors import InputError
from eigenlens._core.jit import inlined, kernel
from eigenlens._core.simd import (
    HAS_WIDE_REGISTERS,
    LANES,
    add_products,
    aligned,
    element,
    is_zero,
    load,
    magnitude,
    multiply_add,
    splat,
    store,
    where_above,
)
from eigenlens.features.pcanet import quaternion

_VIEWS = np.array(  # the 8 flips and turns of a square, as maps of (row, column)
    [
        np.linalg.matrix_power([[0, 1], [-1, 0]], turns) @ flip
        for flip in ([[1, 0], [0, 1]], [[0, 1], [1, 0]])
        for turns in range(4)
    ]
)
_VECTORS = 2 if HAS_WIDE_REGISTERS else 1  # runs of pixels whose sums the registers can hold
_HADAMARD = np.array([[1, 1, 1, 1], [1, 1, -1, -1], [1, -1, 1, -1], [1, -1, -1, 1]])


class Stage(NamedTuple):
    """A bank in the order in which the kernel reads it."""

    weights: np.ndarray  # (groups, planes, taps, 3 or 4 filters whose sums share registers)
    taps: np.ndarray  # (views, taps, 2): the rows and columns from the centre
    n_filters: int
    n_parts: int  # of a response: 4 or 1
    joint_mean: bool  # every channel has the first channel's centre pixel subtracted
    turns: np.ndarray  # (L or 0, 4, 4), which each filter's response is multiplied by


def off_centre_taps(bank: np.ndarray, joint_mean: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """A bank's mean-removed weights (L, taps, channels), and the taps' places (8 views, taps, 2).

    The weights sum to 0, so a patch may have its centre pixel subtracted. That saves the centre
    tap, and makes the response to a flat patch exactly 0. With ``joint_mean`` they sum to 0 only
    over all the channels together, so the centre tap stays.
    """
    n_filters, k1, k2, _ = bank.shape
    taps = np.indices((k1, k2)).reshape(2, -1).T - [(k1 - 1) // 2, (k2 - 1) // 2]
    weights, off_centre = bank.reshape(n_filters, k1 * k2, -1), taps.any(axis=1) | joint_mean
    mean = weights.mean(axis=(1, 2) if joint_mean else 1, keepdims=True)
    return (weights - mean)[:, off_centre], taps[off_centre] @ _VIEWS


def prepare_stage(
    bank: np.ndarray, is_quaternion: bool, joint_mean: bool = False, turns: np.ndarray | None = None
) -> Stage:
    """Lay out a (L, k1, k2, channels) bank in all 8 views, of which the first is upright."""
    n_filters, (weights, taps) = len(bank), off_centre_taps(bank, joint_mean)
    if is_quaternion:
        mixed = quaternion.conjugate(weights) @ _HADAMARD / 4
        weights = np.concatenate([mixed, 2 * weights[..., [0, 3, 1, 2]]], axis=-1)
    group = 3 if -n_filters % 3 < -n_filters % 4 else 4
    weights = np.pad(weights, ((0, -n_filters % group), (0, 0), (0, 0)))
    weights = weights.reshape(-1, group, *weights.shape[1:]).transpose(0, 3, 2, 1)
    return Stage(
        np.ascontiguousarray(weights, np.float32),
        np.ascontiguousarray(taps, np.int64),
        n_filters,
        4 if is_quaternion else 1,
        joint_mean,
        np.ascontiguousarray(np.empty((0, 4, 4)) if turns is None else turns, np.float32),
    )


def as_maps(planes: np.ndarray, *, is_quaternion: bool) -> np.ndarray:
    """(n, C, H, W) images as the first stage's input. R, G, B become ``0 + Ri + Gj + Bk``."""
    n, n_channels, height, width = planes.shape
    n_planes = 4 if is_quaternion else n_channels
    maps = np.zeros((n, 1, 1, n_planes, height, -(-width // LANES) * LANES), np.float32)
    maps[:, 0, 0, int(is_quaternion and n_channels < 4) :, :, :width] = planes
    return maps


def respond(maps: np.ndarray, width: int, stage: Stage) -> np.ndarray:
    """Every filter's response to every map: (n, views, maps * L, parts, H, stored width)."""
    _check_fit(maps, stage)
    n, _, n_maps, _, height, n_columns = maps.shape
    shape = (n, len(stage.taps), n_maps * stage.n_filters, stage.n_parts, height, n_columns)
    responses = np.empty(shape, np.float32)
    no_thresholds = np.empty((0, 0, 0), np.float32)
    _run_stage(maps, width, *stage, no_thresholds, 1, responses.ravel(), np.empty(0, np.uint8))
    return responses


def hash_responses(
    maps: np.ndarray, width: int, stage: Stage, thresholds: np.ndarray, row_step: int = 1
) -> np.ndarray:
    """The codes of the responses, which are never stored: (n, maps, kinds, parts, views, rows, W).

    ``thresholds`` is (kinds, L, parts). Bit ``l`` of the first kind of code says that response
    ``l`` is above its threshold, and in the other kinds that its magnitude is. Each view takes
    every ``row_step``-th row, starting from a row of its own.
    """
    _check_fit(maps, stage)
    n, _, n_maps, _, height, n_columns = maps.shape
    shape = (n, n_maps, len(thresholds), stage.n_parts, len(stage.taps), height // row_step)
    codes = np.empty((*shape, n_columns), np.uint8 if stage.n_filters <= 8 else np.uint16)
    _run_stage(maps, width, *stage, thresholds, row_step, np.empty(0, np.float32), codes.ravel())
    return codes[..., :width]


def _check_fit(maps: np.ndarray, stage: Stage) -> None:
    """The kernel checks no bounds, and settings can be changed after fitting."""
    n_channels = 4 if stage.n_parts == 4 else stage.weights.shape[1]
    if maps.shape[3] != n_channels or stage.weights.shape[1] != (n_channels, 8)[stage.n_parts == 4]:
        raise InputError(f"The filters do not fit maps of {maps.shape[3]} channels: fit again.")


@kernel
def _run_stage(
    maps: np.ndarray,
    width: int,
    weights: np.ndarray,
    taps: np.ndarray,
    n_filters: int,
    n_parts: int,
    joint_mean: bool,
    turns: np.ndarray,
    thresholds: np.ndarray,
    row_step: int,
    responses: np.ndarray,
    codes: np.ndarray,
) -> None:
    """Fill ``codes`` if there are thresholds, and otherwise ``responses``."""
    n_images, n_input_views, n_maps, n_channels, height, n_columns = maps.shape
    _, n_planes, n_taps, _ = weights.shape
    n_views, n_kinds, n_rows = len(taps), len(thresholds), height // row_step
    margin = 0
    offsets = np.empty(n_views * n_taps, np.int64)
    for tap in range(taps.size):
        margin = max(margin, abs(element(taps, tap)))
    stride = n_columns + 2 * margin
    for tap in range(len(offsets)):
        offsets[tap] = element(taps, 2 * tap) * stride + element(taps, 2 * tap + 1)
    # The row to spare is for the run that may lie past the last column.
    planes = np.zeros((n_planes, height + 2 * margin + 1, stride), np.float32)
    tile = aligned(np.empty((_VECTORS * (n_filters + 4) * 8 + 1) * LANES, np.float32))
    code_plane, is_pure = n_views * n_rows * n_columns, False
    for index in range(n_images * n_maps * n_views):
        image, parent, view = (
            index // (n_maps * n_views),
            index // n_views % n_maps,
            index % n_views,
        )
        if view < n_input_views:
            source = (image * n_input_views + view) * n_maps + parent
            is_pure = _fill_planes(
                maps, source * n_channels * height * n_columns, width, margin, planes
            )
        first_response = ((image * n_views + view) * n_maps + parent) * n_filters * n_parts
        first_code = (index // n_views * n_kinds * n_parts * n_views + view) * n_rows
        for row in range(n_rows):
            y = row * row_step + view % row_step
            for left in range(0, n_columns, _VECTORS * LANES):
                at = (y + margin) * stride + margin + left
                _respond_tile(
                    planes, at, offsets, view * n_taps, weights, n_parts, is_pure, joint_mean, tile
                )
                for x in range(left, min(left + _VECTORS * LANES, n_columns), LANES):
                    own = (x - left) // LANES * (len(tile) // _VECTORS)
                    if n_parts == 4:
                        _combine_products(tile, own, n_filters)
                        _turn_tile(tile, own, turns)
                    if n_kinds:
                        out = (first_code + row) * n_columns + x
                        _hash_tile(tile, own, thresholds, codes, out, code_plane)
                        continue
                    for member in range(n_filters):
                        for part in range(n_parts):
                            plane = first_response + member * n_parts + part
                            out = (plane * height + y) * n_columns + x
                            store(responses, out, load(tile, own + (member * 8 + part) * LANES))


@inlined
def _fill_planes(maps: np.ndarray, first: int, width: int, margin: int, planes: np.ndarray) -> bool:
    """Copy a map inside the zero margin; a quaternion map becomes ``H x`` and ``e, g, h, f``.

    Returns whether it is a quaternion map with no real part, as an RGB image is.
    """
    n_channels, height, n_columns = maps.shape[3:]
    n_planes, _, stride = planes.shape
    size, padded = height * n_columns, planes.shape[1] * stride
    for y in range(height):
        for x in range(0, n_columns, LANES):
            at, out = first + y * n_columns + x, (y + margin) * stride + margin + x
            if n_planes == n_channels:
                for channel in range(n_channels):
                    store(planes, out + channel * padded, load(maps, at + channel * size))
                continue
            e, f = load(maps, at), load(maps, at + size)
            g, h = load(maps, at + 2 * size), load(maps, at + 3 * size)
            for plane, values in enumerate(_hadamard(e, f, g, h) + (e, g, h, f)):  # noqa: RUF005
                store(planes, out + plane * padded, values)
        for plane in range(n_planes if width < n_columns else 0):
            for x in range(width, n_columns):
                planes[plane, y + margin, margin + x] = 0
    real_size = splat(0)
    for at in range(first, first + size if n_planes != n_channels else first, LANES):
        real_size = real_size + magnitude(load(maps, at))
    return n_planes != n_channels and is_zero(real_size)


@inlined
def _respond_tile(
    planes: np.ndarray,
    at: int,
    offsets: np.ndarray,
    first_tap: int,
    weights: np.ndarray,
    n_parts: int,
    is_pure: bool,
    joint_mean: bool,
    tile: np.ndarray,
) -> None:
    """The sums of _VECTORS runs of LANES pixels. ``tile`` has 8 vectors a filter for each run."""
    n_groups, n_planes, n_taps, size = weights.shape
    padded, second = planes.shape[1] * planes.shape[2], len(tile) // 2
    for group in range(n_groups):
        a = b = c = d = e = f = g = h = splat(0)
        for plane in range(n_planes):
            middle, weight = plane * padded + at, (group * n_planes + plane) * n_taps * size
            centre = at if joint_mean else middle
            x_centre, y_centre = load(planes, centre), load(planes, centre + LANES)
            for tap in range(
                first_tap, first_tap if is_pure and plane == 4 else first_tap + n_taps
            ):
                x = load(planes, middle + element(offsets, tap)) - x_centre
                y = load(planes, middle + element(offsets, tap) + LANES) - y_centre
                a, e = add_products(x, y, splat(element(weights, weight)), a, e)
                b, f = add_products(x, y, splat(element(weights, weight + 1)), b, f)
                c, g = add_products(x, y, splat(element(weights, weight + 2)), c, g)
                if size == 4:
                    d, h = add_products(x, y, splat(element(weights, weight + 3)), d, h)
                weight += size
            # A real response runs on through every channel; quaternion products stay apart.
            out = (group * size * 8 + (plane if n_parts == 4 else 0)) * LANES
            _store_sums(tile, out, a, b, c, d)
            if _VECTORS == 2:  # otherwise the compiler drops the second run altogether
                _store_sums(tile, second + out, e, f, g, h)
            if n_parts == 4:
                a = b = c = d = e = f = g = h = splat(0)


@inlined
def _store_sums(tile: np.ndarray, out: int, a: Any, b: Any, c: Any, d: Any) -> None:
    """In a group of three, the fourth goes where the next group then writes."""
    store(tile, out, a)
    store(tile, out + 8 * LANES, b)
    store(tile, out + 16 * LANES, c)
    store(tile, out + 24 * LANES, d)


@inlined
def _combine_products(tile: np.ndarray, first: int, n_filters: int) -> None:
    """Each filter's 8 products become the 4 parts of its response."""
    for out in range(first, first + n_filters * 8 * LANES, 8 * LANES):
        m0, m1, m2, m3 = _hadamard(
            load(tile, out),
            load(tile, out + LANES),
            load(tile, out + 2 * LANES),
            load(tile, out + 3 * LANES),
        )
        store(tile, out, load(tile, out + 4 * LANES) - m0)
        store(tile, out + LANES, load(tile, out + 5 * LANES) + m1)
        store(tile, out + 2 * LANES, load(tile, out + 6 * LANES) + m2)
        store(tile, out + 3 * LANES, load(tile, out + 7 * LANES) + m3)


@inlined
def _turn_tile(tile: np.ndarray, first: int, turns: np.ndarray) -> None:
    for member in range(len(turns)):
        at = first + member * 8 * LANES
        parts = (
            load(tile, at),
            load(tile, at + LANES),
            load(tile, at + 2 * LANES),
            load(tile, at + 3 * LANES),
        )
        for axis in range(4):
            total = splat(0)
            for part in range(4):
                weight = splat(element(turns, 16 * member + 4 * axis + part))
                total = multiply_add(parts[part], weight, total)
            store(tile, at + axis * LANES, total)


@inlined
def _hadamard(a: Any, b: Any, c: Any, d: Any) -> tuple[Any, Any, Any, Any]:
    return (a + b) + (c + d), (a + b) - (c + d), (a - b) + (c - d), (a - b) - (c - d)


@inlined
def _hash_tile(
    tile: np.ndarray,
    first: int,
    thresholds: np.ndarray,
    codes: np.ndarray,
    out: int,
    code_plane: int,
) -> None:
    n_kinds, n_filters, n_parts = thresholds.shape
    for kind in range(n_kinds):
        for part in range(n_parts):
            code, bit = splat(0), splat(1)
            for member in range(n_filters):
                response = load(tile, first + (member * 8 + part) * LANES)
                level = splat(element(thresholds, (kind * n_filters + member) * n_parts + part))
                code = code + where_above(magnitude(response) if kind else response, level, bit)
                bit = bit + bit
            store(codes, out + (kind * n_parts + part) * code_plane, code)
