"""The heavy arithmetic in PyTorch: images to codes, codes to histograms, and their products.

Filters, thresholds, tap positions and cells all come from the code that the CPU path uses.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch.nn.functional import pad

from eigenlens._core.parallel import spans
from eigenlens.features.pcanet import correlate, quaternion
from eigenlens.features.pcanet.cascade import Cascade

_SLAB_VALUES = 2**26  # in the largest tensor made at once
_lock = threading.RLock()


@contextmanager
def _full_precision() -> Iterator[None]:
    """TF32 keeps 10 bits of a factor, which flips codes. The switch is global, hence the lock."""
    with _lock, torch.inference_mode():
        before = torch.get_float32_matmul_precision()
        torch.set_float32_matmul_precision("highest")
        try:
            yield
        finally:
            torch.set_float32_matmul_precision(before)


def _tensor(array: np.ndarray, device: str) -> torch.Tensor:
    signed = array.view(np.int16) if array.dtype == np.uint16 else array  # codes have 12 bits
    return torch.tensor(np.ascontiguousarray(signed), device="cpu" if device == "torch" else device)


def codes(
    cascade: Cascade, planes: np.ndarray, symmetric: bool, row_step: int, device: str
) -> np.ndarray:
    """What `Cascade.codes` returns."""
    with _full_precision():
        views = [_codes(cascade, planes, v, row_step, device) for v in range(8 if symmetric else 1)]
        found = torch.stack(views, dim=4).cpu().numpy()
    return found.view(np.uint16) if found.dtype == np.int16 else found


def _codes(
    cascade: Cascade, planes: np.ndarray, view: int, row_step: int, device: str
) -> torch.Tensor:
    """(n, parent maps, kinds, parts, rows, W) in one view."""
    n, _, height, width = planes.shape
    maps = _tensor(planes, device)
    if cascade.is_quaternion and maps.shape[1] < 4:
        maps = pad(maps.expand(n, 3, height, width), (0, 0, 0, 0, 1, 0))
    n_earlier = len(cascade.banks) - 1
    for stage in range(n_earlier):
        maps = _respond(maps, cascade, stage, view, range(height), device).flatten(0, 1)
    rows = range(view % row_step, height, row_step)[: height // row_step]
    last, thresholds = cascade.banks[-1], _tensor(cascade.thresholds, device)[..., None, None]
    code_type = torch.uint8 if len(last) <= 8 else torch.int16
    bits = (2 ** torch.arange(len(last), device=maps.device)).to(code_type)[:, None, None, None]
    pieces = []
    for piece in maps.split(max(1, _SLAB_VALUES // (maps[0].numel() * last[0, ..., 0].size))):
        responses = _respond(piece, cascade, n_earlier, view, rows, device)
        kinds = [
            (((responses.abs() if kind else responses) > levels) * bits).sum(1, dtype=code_type)
            for kind, levels in enumerate(thresholds)
        ]
        pieces.append(torch.stack(kinds, dim=1))
    return torch.cat(pieces).unflatten(0, (n, -1))


def _respond(
    maps: torch.Tensor, cascade: Cascade, stage: int, view: int, rows: range, device: str
) -> torch.Tensor:
    """(maps, L, parts, rows, W), as a matrix product with each patch less its centre pixel."""
    bank, (joint_mean, turns) = cascade.banks[stage], cascade.options(stage)
    weights, taps = correlate.off_centre_taps(bank, joint_mean)
    if cascade.is_quaternion:
        weights = quaternion.projections(weights)
    if turns is not None:
        weights = np.einsum("lap,lptc->latc", turns, weights)
    matrix = _tensor(weights.reshape(-1, taps.shape[1] * maps.shape[1]).astype(np.float32), device)
    margin, width = int(np.abs(taps).max()), maps.shape[3]
    padded = pad(maps, (margin,) * 4)

    def shifted(down: int, across: int) -> torch.Tensor:
        own = slice(rows[0] + margin + down, rows[-1] + margin + down + 1, rows.step)
        return padded[:, :, own, margin + across : margin + across + width]

    patches = torch.stack([shifted(*tap) for tap in taps[view].tolist()], dim=1)
    patches -= shifted(0, 0)[:, None, : 1 if joint_mean else None]
    responses = matrix @ patches.flatten(1, 2).flatten(2)
    return responses.view(len(maps), len(bank), -1, len(rows), width)


def _count(codes: torch.Tensor, n_bins: int) -> torch.Tensor:
    """Histograms over the last axis."""
    counts = torch.zeros(*codes.shape[:-1], n_bins, dtype=torch.int32, device=codes.device)
    ones = counts.new_ones(()).expand(codes.shape)
    return counts.scatter_add_(-1, codes.long(), ones).float()


def gram(left: Any, right: Any) -> np.ndarray:
    """``left @ right.T``."""
    with _full_precision():
        n_rows = max(len(left), len(right))
        slabs = _slabs(left, n_rows, left.device)
        if right is left:
            products = (slab @ slab.T for _, slab in slabs)
        else:
            pairs = zip(slabs, _slabs(right, n_rows, left.device), strict=True)
            products = (a @ b.T for (_, a), (_, b) in pairs)
        return sum(products, next(products)).cpu().numpy()


def dot(matrix: Any, weights: np.ndarray) -> np.ndarray:
    """``matrix @ weights``."""
    with _full_precision():
        slabs = _slabs(matrix, len(matrix), matrix.device)
        products = (slab @ _tensor(weights[columns], matrix.device) for columns, slab in slabs)
        return sum(products, next(products)).cpu().numpy()


def _slabs(matrix: Any, n_rows: int, device: str) -> Iterator[tuple[slice, torch.Tensor]]:
    """Dense runs of the matrix's columns, narrow enough for ``n_rows`` rows to fit."""
    (_, _, height, width), n_bins, cells = matrix.codes.shape, matrix.n_bins, matrix.cells
    codes = _tensor(matrix.codes, device).flatten(1)
    factors = _tensor(matrix.row_factors, device)[:, None]
    pixels = np.add.outer(np.arange(matrix.block[0]) * width, np.arange(matrix.block[1])).ravel()
    n_blocks = cells[:, 3] * cells[:, 4]
    size = _SLAB_VALUES // (n_rows * max(n_bins, len(pixels)) * int(n_blocks.max()))
    for span in spans(len(cells), max(1, size)):
        own = slice(span.start, span.stop)
        owners = np.repeat(np.arange(len(span)), n_blocks[own])
        plane, top, left, _, n_across = cells[own][owners].T
        down, across = np.divmod(np.arange(len(owners)) - np.searchsorted(owners, owners), n_across)
        corners = (plane * height + top + down * matrix.stride[0]) * width
        corners += left + across * matrix.stride[1]
        counts = _count(codes[:, _tensor(corners[:, None] + pixels, device)], n_bins)
        if matrix.pyramid:
            index = _tensor(owners, device)[None, :, None].expand(counts.shape)
            empty = counts.new_zeros(len(codes), len(span), n_bins)
            counts = empty.scatter_reduce_(1, index, counts, "amax")
        values = counts.flatten(1).sqrt() if matrix.sqrt else counts.flatten(1)
        yield slice(span.start * n_bins, span.stop * n_bins), values * factors
