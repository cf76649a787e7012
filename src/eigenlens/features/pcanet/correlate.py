"""Applying a bank of filters, and hashing the responses: equations 10 and 11.

Maps have the shape (n, views, maps, channels, H, W). A view is the network seen through one flip
or turn, which moves its taps and leaves the image where it is. A quaternion map may have three
channels, which are ``0 + Ri + Gj + Bk``, or one that stands for all three.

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
    WIDE,
    add_above,
    add_multiples,
    aligned_zeros,
    element,
    load,
    load_some,
    load_tile,
    load_wide,
    magnitude,
    repeated,
    splat,
    splat_wide,
    store,
    store_some,
    store_tile,
    whole_vectors,
)
from eigenlens.features.pcanet import quaternion

_VIEWS = np.array(  # the 8 flips and turns of a square, as maps of (row, column)
    [
        np.linalg.matrix_power([[0, 1], [-1, 0]], turns) @ flip
        for flip in ([[1, 0], [0, 1]], [[0, 1], [1, 0]])
        for turns in range(4)
    ]
)
# The pixels, and the numbers of filters, whose sums the registers can hold.
_RUN, _load, _splat = (WIDE, load_wide, splat_wide) if HAS_WIDE_REGISTERS else (LANES, load, splat)
_LARGE, _MEDIUM, _SMALL = (8, 6, 4) if HAS_WIDE_REGISTERS else (6, 4, 3)
_HADAMARD = np.array([[1, 1, 1, 1], [1, 1, -1, -1], [1, -1, 1, -1], [1, -1, -1, 1]])


class Stage(NamedTuple):
    """A bank in the order in which the kernel reads it."""

    weights: np.ndarray  # (groups, planes, taps, filters in a group)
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
    group = min(_LARGE, _MEDIUM, _SMALL, key=lambda size: -n_filters % size)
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


def respond(maps: np.ndarray, stage: Stage) -> np.ndarray:
    """Every filter's response to every map: (n, views, maps * L, parts, H, W)."""
    _check_fit(maps, stage)
    n, _, n_maps, _, height, width = maps.shape
    shape = (n, len(stage.taps), n_maps * stage.n_filters, stage.n_parts, height, width)
    responses = np.empty(shape, np.float32)
    no_thresholds = np.empty((0, 0, 0), np.float32)
    _run_stage(maps, *stage, no_thresholds, 1, responses.ravel(), np.empty(0, np.uint8))
    return responses


def hash_responses(
    maps: np.ndarray, stage: Stage, thresholds: np.ndarray, row_step: int = 1
) -> np.ndarray:
    """The codes of the responses, which are never stored: (n, maps, kinds, parts, views, rows, W).

    ``thresholds`` is (kinds, L, parts). Bit ``l`` of the first kind of code says that response
    ``l`` is above its threshold, and in the second, if any, that its magnitude is. Each view takes
    every ``row_step``-th row, starting from a row of its own.
    """
    _check_fit(maps, stage)
    n, _, n_maps, _, height, width = maps.shape
    shape = (n, n_maps, len(thresholds), stage.n_parts, len(stage.taps), height // row_step, width)
    codes = np.empty(shape, np.uint8 if stage.n_filters <= 8 else np.uint16)
    _run_stage(maps, *stage, thresholds, row_step, np.empty(0, np.float32), codes.ravel())
    return codes


def _check_fit(maps: np.ndarray, stage: Stage) -> None:
    """The kernel checks no bounds, and settings can be changed after fitting."""
    if maps.shape[3] not in ((1, 3, 4) if stage.n_parts == 4 else stage.weights.shape[1:2]):
        raise InputError(f"The filters do not fit maps of {maps.shape[3]} channels: fit again.")


@kernel
def _run_stage(
    maps: np.ndarray,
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
    n_images, n_input_views, n_maps, n_channels, height, width = maps.shape
    n_groups, n_planes, n_taps, group_size = weights.shape
    n_views, n_kinds, n_rows = len(taps), len(thresholds), height // row_step
    margin = 0
    for tap in range(taps.size):
        margin = max(margin, abs(element(taps, tap)))
    # Rows start on a cache line, and each shares its zero margin with the next.
    stride = whole_vectors(width + margin)
    step, corner = (height + 2 * margin) * stride, margin * stride + whole_vectors(margin)
    planes, offsets = (
        aligned_zeros(n_planes * step + corner + _RUN),
        np.empty(n_views * n_taps, np.int64),
    )
    for tap in range(len(offsets)):
        offsets[tap] = element(taps, 2 * tap) * stride + element(taps, 2 * tap + 1)
    tile = aligned_zeros(n_groups * group_size * 8 * _RUN)  # 8 products of each filter
    kind = n_parts == 4, n_channels < 4, joint_mean
    for index in range(n_images * n_maps * n_views):
        image, parent = divmod(index // n_views, n_maps)
        view = index % n_views
        if view < n_input_views:
            source = (image * n_input_views + view) * n_maps + parent
            _fill_planes(maps, source, n_parts == 4, planes, (corner, stride, step))
        first_response = ((image * n_views + view) * n_maps + parent) * n_filters * n_parts
        first_code = (index // n_views * n_kinds * n_parts * n_views + view) * n_rows
        for row in range(n_rows):
            y = row * row_step + view % row_step
            for x in range(0, width, _RUN):
                where = corner + y * stride + x, step, view * n_taps
                if group_size == _LARGE:
                    _sum_taps(
                        planes, where, offsets, weights, kind, repeated(_splat(0), _LARGE), tile
                    )
                elif group_size == _MEDIUM:
                    _sum_taps(
                        planes, where, offsets, weights, kind, repeated(_splat(0), _MEDIUM), tile
                    )
                else:
                    _sum_taps(
                        planes, where, offsets, weights, kind, repeated(_splat(0), _SMALL), tile
                    )
                if n_parts == 4:
                    _combine_products(tile, n_filters)
                    _turn_tile(tile, turns)
                if n_kinds:
                    out = (first_code + row) * width + x, n_views * n_rows * width, width - x
                    _hash_tile(tile, thresholds, codes, out)
                    continue
                for member in range(n_filters):
                    for part in range(n_parts):
                        at = ((first_response + member * n_parts + part) * height + y) * width + x
                        store_some(
                            responses, at, _load(tile, (member * 8 + part) * _RUN), width - x
                        )


@inlined
def _fill_planes(
    maps: np.ndarray, number: int, is_quaternion: bool, planes: np.ndarray, where: Any
) -> None:
    """Copy a map inside the zero margin; a quaternion map becomes ``H x`` and ``e, g, h, f``.

    ``where`` is the first pixel's place, and the steps between rows and between planes.
    """
    (n_channels, height, width), (corner, stride, step) = maps.shape[3:], where
    size = height * width
    along = size if n_channels > 1 else 0
    for y in range(height):
        for x in range(0, width, LANES):
            at, out = number * n_channels * size + y * width + x, corner + y * stride + x
            if not is_quaternion:
                for channel in range(n_channels):
                    store(
                        planes,
                        out + channel * step,
                        load_some(maps, at + channel * size, width - x),
                    )
                continue
            e = splat(0)
            if n_channels == 4:
                e, at = load_some(maps, at, width - x), at + size
            f, g = load_some(maps, at, width - x), load_some(maps, at + along, width - x)
            h = load_some(maps, at + 2 * along, width - x)
            store_tile(planes, out, step, _hadamard(e, f, g, h))
            store_tile(planes, out + 4 * step, step, (e, g, h, f))


@inlined
def _sum_taps(
    planes: np.ndarray,
    where: Any,
    offsets: np.ndarray,
    weights: np.ndarray,
    kind: Any,
    zeros: Any,
    tile: np.ndarray,
) -> None:
    """Every filter's sums for a run of pixels.

    ``where`` is its place, the step between planes, and the view's first tap among ``offsets``.
    """
    (at, step, first_tap), (is_quaternion, has_no_real_part, joint_mean) = where, kind
    (n_groups, n_planes, n_taps, _), size = weights.shape, len(zeros)
    for group in range(n_groups):
        sums = zeros
        for plane in range(n_planes):
            middle, first = plane * step + at, (group * n_planes + plane) * n_taps
            centre = _load(planes, at if joint_mean else middle)
            for tap in range(0 if is_quaternion and has_no_real_part and plane == 4 else n_taps):
                values = _load(planes, middle + element(offsets, first_tap + tap)) - centre
                sums = add_multiples(weights, (first + tap) * size, 1, values, sums)
            # A real response runs on through every channel; quaternion products stay apart.
            store_tile(tile, (group * size * 8 + plane * is_quaternion) * _RUN, 8 * _RUN, sums)
            if is_quaternion:
                sums = zeros


@inlined
def _combine_products(tile: np.ndarray, n_filters: int) -> None:
    """Each filter's 8 products become the 4 parts of its response."""
    for member in range(n_filters):
        for x in range(0, _RUN, LANES):
            at = member * 8 * _RUN + x
            m0, m1, m2, m3 = _hadamard(*load_tile(tile, at, _RUN, 4))
            a, b, c, d = load_tile(tile, at + 4 * _RUN, _RUN, 4)
            store_tile(tile, at, _RUN, (a - m0, b + m1, c + m2, d + m3))


@inlined
def _turn_tile(tile: np.ndarray, turns: np.ndarray) -> None:
    for member in range(len(turns)):
        at, turned = member * 8 * _RUN, repeated(_splat(0), 4)
        for part in range(4):
            turned = add_multiples(
                turns, 16 * member + part, 4, _load(tile, at + part * _RUN), turned
            )
        store_tile(tile, at, _RUN, turned)


@inlined
def _hadamard(a: Any, b: Any, c: Any, d: Any) -> tuple[Any, Any, Any, Any]:
    return (a + b) + (c + d), (a + b) - (c + d), (a - b) + (c - d), (a - b) - (c - d)


@inlined
def _hash_tile(tile: np.ndarray, thresholds: np.ndarray, codes: np.ndarray, where: Any) -> None:
    """``where`` is the first code's place, the step between planes, and the pixels left."""
    (n_kinds, n_filters, n_parts), (out, step, n_pixels) = thresholds.shape, where
    last_kind = (n_kinds - 1) * n_filters * n_parts
    for part in range(n_parts):
        signs, sizes, bit = _splat(0), _splat(0), _splat(1)
        for member in range(n_filters):
            response, at = _load(tile, (member * 8 + part) * _RUN), member * n_parts + part
            signs = add_above(signs, response, _splat(element(thresholds, at)), bit)
            level = _splat(element(thresholds, last_kind + at))
            sizes, bit = add_above(sizes, magnitude(response), level, bit), bit + bit
        store_some(codes, out + part * step, signs, n_pixels)
        if n_kinds > 1:
            store_some(codes, out + (n_parts + part) * step, sizes, n_pixels)
