"""PyTorch as a back end: images to codes, and products of their histograms, a slab at a time."""

import math
import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import product
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from eigenlens._core.errors import InputError
from eigenlens._core.parallel import spans
from eigenlens._core.tensors import Size, Tensor
from eigenlens.features.pcanet.cascade import Cascade
from eigenlens.features.pcanet.pooling import block_corners
from eigenlens.features.pcanet.tensors import Stages, cell_histograms

_SLAB_VALUES = 2**26  # in the largest tensor made at once
_TILE_ROWS = 4096  # of a Gram matrix, computed at once
_lock = threading.RLock()


class TorchBackend:
    """Executes the operations of `Backend` on a device. "torch" is PyTorch's CPU device."""

    def __init__(self, device: str) -> None:
        self.device = torch.device("cpu" if device == "torch" else device)

    def tensor(self, values: Any) -> Tensor:
        array = np.asarray(values)
        array = array.view(np.int16) if array.dtype == np.uint16 else array  # codes have 12 bits
        dtype = np.float32 if array.dtype.kind == "f" else None
        return torch.from_numpy(np.array(array, dtype, order="C")).to(self.device)

    def arange(self, stop: Size) -> Tensor:
        return torch.arange(stop, device=self.device)

    def concatenate(self, tensors: Sequence[Tensor], axis: int) -> Tensor:
        return torch.cat(list(tensors), axis)

    def take(self, values: Tensor, indices: Tensor, axis: int) -> Tensor:
        return values.index_select(axis, indices.flatten()).unflatten(axis, indices.shape)

    def count(self, codes: Tensor, n_bins: int) -> Tensor:
        counts = codes.new_zeros((*codes.shape[:-1], n_bins), dtype=torch.int32)
        return counts.scatter_add_(-1, codes.long(), counts.new_ones(()).expand_as(codes)).float()

    def pad(self, maps: Tensor, margin: int, *, edge: bool = False) -> Tensor:
        return functional.pad(maps, (margin,) * 4, "replicate" if edge else "constant")

    def average(self, maps: Tensor, side: int, stride: int | None = None) -> Tensor:
        return functional.avg_pool2d(maps, side, stride)

    def correlate(self, maps: Tensor, filters: np.ndarray) -> Tensor:
        return functional.conv2d(maps, self.tensor(filters))


@contextmanager
def running_on(device: str) -> Iterator[TorchBackend]:
    """A back end in full precision, since autocast and TF32 flip codes.

    The precision switches are global, hence the lock, which also keeps threads from each taking
    a slab's memory.
    """
    ops = TorchBackend(device)
    with _lock, torch.inference_mode(), ExitStack() as stack:
        stack.enter_context(torch.autocast(ops.device.type, enabled=False))
        for switch in (torch.backends.cuda.matmul, torch.backends.mkldnn.matmul):
            if switch.fp32_precision not in ("none", "ieee"):
                stack.callback(_restore, switch, switch.fp32_precision)
                switch.fp32_precision = "ieee"
        try:
            yield ops
        except RuntimeError as error:  # only CUDA's own allocator raises OutOfMemoryError
            if not re.search("out of memory|can't allocate memory|ALLOC_FAILED", str(error)):
                raise
            raise InputError(
                f"The device {device!r} ran out of memory: free some of it, lower the image size, "
                "or use device='cpu'."
            ) from None


def _restore(switch: Any, precision: str) -> None:
    switch.fp32_precision = "none"  # it may only have been following a more general switch
    if switch.fp32_precision != precision:
        switch.fp32_precision = precision


def codes(
    cascade: Cascade, planes: np.ndarray, symmetric: bool, row_step: int, device: str
) -> np.ndarray:
    """What `Cascade.codes` returns."""
    n, n_channels, height, width = planes.shape
    *earlier, last = cascade.banks
    n_parents, dtype = math.prod(map(len, earlier)), np.uint8 if len(last) <= 8 else np.uint16
    with running_on(device) as ops:
        stages, pieces = Stages(ops, cascade, n_channels, symmetric), []
        # A pixel has its patch's values or its responses, whichever are more.
        depth = max(max(bank[0].size, len(bank) * stages.n_parts) for bank in cascade.banks)
        n_maps = max(1, _SLAB_VALUES // (stages.n_views * depth * height * width))
        for images in spans(n, max(1, n_maps // n_parents)):
            parents = stages.parent_maps(ops.tensor(planes[images.start : images.stop]))
            for maps in parents.split(n_maps):
                found = torch.stack(stages.codes(maps, row_step), 1).transpose(2, 3)
                found = found.to(torch.uint8 if dtype == np.uint8 else torch.int16)
                pieces.append(found.cpu().numpy().view(dtype))
    return np.concatenate(pieces).reshape(n, n_parents, *pieces[0].shape[1:4], -1, width)


def gram(left: Any, right: Any) -> np.ndarray:
    """``left @ right.T``, for two `CodeMatrix` of one layout."""
    result = np.empty((len(left), len(right)), np.float32)
    n_rows, bands = _slabs(left, max(result.shape))
    with running_on(left.device) as ops:
        for rows, others in product(_slices(len(left), n_rows), _slices(len(right), n_rows)):
            if right is left and others.start < rows.start:
                result[rows, others] = result[others, rows].T
                continue
            total = ops.tensor(0.0)
            for band in bands:
                slab = _histograms(ops, left, rows, band)
                is_square = right is left and rows == others
                other = slab if is_square else _histograms(ops, right, others, band)
                total = total + slab @ other.T
            result[rows, others] = total.cpu().numpy()
    return result


def dot(matrix: Any, weights: np.ndarray) -> np.ndarray:
    """``matrix @ weights``, for a `CodeMatrix`."""
    result = np.empty((len(matrix), weights.shape[1]), np.float32)
    n_rows, bands = _slabs(matrix, max(result.shape))
    with running_on(matrix.device) as ops:
        for rows in _slices(len(matrix), n_rows):
            total, start = ops.tensor(0.0), 0
            for band in bands:
                slab = _histograms(ops, matrix, rows, band)
                total = total + slab @ ops.tensor(weights[start : start + slab.size(1)])
                start += slab.size(1)
            result[rows] = total.cpu().numpy()
    return result


def _slabs(matrix: Any, longest: int) -> tuple[int, list[tuple[int, slice]]]:
    """How to split a product whose longer side is ``longest``.

    Returns how many images to take at once, and bands of codes: each a plane, and some of its rows.
    """
    n_images = min(longest, _TILE_ROWS)
    _, n_planes, height, width = matrix.codes.shape
    tops, lefts = map(block_corners, (height, width), matrix.block, matrix.stride)
    per_row = len(lefts) * max(matrix.n_bins, math.prod(matrix.block))
    bands, n_down = [slice(None)], len(tops)
    if not matrix.pyramid:
        n_down = min(n_down, max(1, _SLAB_VALUES // (n_images * per_row)))
        runs = _slices(len(tops), n_down)
        bands = [slice(tops[run][0], tops[run][-1] + matrix.block[0]) for run in runs]
    n_rows = min(n_images, max(1, _SLAB_VALUES // (n_down * per_row)))
    return n_rows, list(product(range(n_planes), bands))


def _slices(length: int, size: int) -> list[slice]:
    return [slice(span.start, span.stop) for span in spans(length, size)]


def _histograms(ops: TorchBackend, matrix: Any, rows: slice, band: tuple[int, slice]) -> Tensor:
    """Some rows of the matrix, in the run of its columns that a band of codes gives."""
    own = matrix.codes[rows, *band]
    geometry = own.shape[1:], matrix.block, matrix.stride, matrix.n_bins, matrix.pyramid
    counts = cell_histograms(ops, ops.tensor(own).flatten(1), *geometry).flatten(1)
    return (counts.sqrt() if matrix.sqrt else counts) * ops.tensor(matrix.row_factors[rows, None])
