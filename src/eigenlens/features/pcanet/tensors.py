"""A network's codes and block histograms in tensor operations.

Filters, thresholds, tap positions and cells all come from the code that the CPU kernels use.
Maps are (images x parent maps, views x channels, H, W).
"""

import numpy as np

from eigenlens._core.tensors import Backend, Size, Tensor
from eigenlens.features.pcanet import correlate, quaternion
from eigenlens.features.pcanet.cascade import Cascade
from eigenlens.features.pcanet.pooling import Pair, block_corners, list_cells


class Stages:
    """A cascade for images of ``n_channels``, seen in 1 or 8 views."""

    def __init__(self, ops: Backend, cascade: Cascade, n_channels: int, symmetric: bool) -> None:
        self.ops, self.cascade, self.n_channels = ops, cascade, n_channels
        self.n_views, self.n_parts = 8 if symmetric else 1, 4 if cascade.is_quaternion else 1

    def parent_maps(self, planes: Tensor) -> Tensor:
        """What the last stage filters."""
        maps, shape = planes, (self.n_views * self.n_parts, planes.size(2), planes.size(3))
        for stage in range(len(self.cascade.banks) - 1):
            maps = self._respond(maps, stage, 1).permute(0, 3, 1, 2, 4).reshape(-1, *shape)
        return maps

    def codes(self, maps: Tensor, row_step: Size) -> list[Tensor]:
        """For each kind of code, integers (maps, views, parts, 1, rows x W)."""
        ops, cascade = self.ops, self.cascade
        responses = self._respond(maps, len(cascade.banks) - 1, row_step)
        bits = ops.tensor(2.0 ** np.arange(len(cascade.banks[-1]))[None])
        return [
            (bits @ ((responses.abs() if kind else responses) > ops.tensor(levels)).float()).long()
            for kind, levels in enumerate(cascade.thresholds.mT[..., None])
        ]

    def _respond(self, maps: Tensor, stage: int, row_step: Size) -> Tensor:
        """(maps, views, parts, L, rows x W): a product with each patch less its centre pixel."""
        ops, (weights, taps) = self.ops, self._weights(stage)
        n_parts, n_filters, _, n_channels = weights.shape
        margin, views = int(np.abs(taps).max()), np.arange(self.n_views)
        n, height, width = maps.size(0), maps.size(2), maps.size(3)
        # With a copy of the maps for each column of a patch, whole rows make up the patches.
        padded = ops.pad(maps, margin)
        copies = [padded[..., left : left - 2 * margin or None] for left in range(2 * margin + 1)]
        lines = ops.concatenate(copies, 1).reshape(n, -1, width)
        first_rows = ops.tensor(views[:, None, None, None]) % row_step
        rows = first_rows + ops.arange(height // row_step) * row_step
        n_planes = n_channels * (self.n_views if stage else 1)

        def pixels(places: np.ndarray, n_taken: int) -> Tensor:
            down, across = np.moveaxis(places + margin, 2, 0)[..., None, None]
            own = (views * n_channels % n_planes)[:, None, None, None] + np.c_[:n_taken]
            starts = ops.tensor(across * n_planes + own) * (height + 2 * margin) + ops.tensor(down)
            return ops.take(lines, starts + rows, 1).flatten(4)

        centres = pixels(0 * taps[:, :1], 1 if self.cascade.options(stage)[0] else n_channels)
        patches = (pixels(taps, n_channels) - centres).reshape(
            n, len(views), weights[0, 0].size, -1
        )
        responses = ops.tensor(weights.reshape(n_parts * n_filters, -1)) @ patches
        return responses.reshape(n, len(views), n_parts, n_filters, -1)

    def _weights(self, stage: int) -> tuple[np.ndarray, np.ndarray]:
        """Real weights (parts, L, taps, channels), and the taps' places (views, taps, 2)."""
        joint_mean, turns = self.cascade.options(stage)
        weights, taps = correlate.off_centre_taps(self.cascade.banks[stage], joint_mean)
        weights = quaternion.projections(weights) if self.n_parts == 4 else weights[:, None]
        if turns is not None:
            weights = np.einsum("lap,lptc->latc", turns, weights)
        if self.n_parts == 4 and stage == 0 and self.n_channels < 4:  # 0 + Ri + Gj + Bk
            weights = weights[..., 1:] @ (np.eye(3) if self.n_channels == 3 else np.ones((3, 1)))
        return weights.swapaxes(0, 1), taps[: self.n_views]


def cell_histograms(
    ops: Backend, codes: Tensor, shape: Pair, block: Pair, stride: Pair, n_bins: int, pyramid: bool
) -> Tensor:
    """Counts (planes, cells, n_bins), of codes (planes, H x W) whose ``shape`` is (H, W)."""
    down, across = map(np.array, map(block_corners, shape, block, stride))
    corners = np.add.outer(down * shape[1], across)[..., None]
    offsets = np.add.outer(np.arange(block[0]) * shape[1], np.arange(block[1])).ravel()
    counts = ops.count(ops.take(codes, ops.tensor(corners) + ops.tensor(offsets), 1), n_bins)
    if not pyramid:
        return counts.reshape(codes.size(0), -1, n_bins)
    cells = []
    for _, top, left, n_down, n_across in list_cells((1, *shape), block, stride, True).tolist():
        top, left = top // stride[0], left // stride[1]
        own = counts[:, top : top + n_down, left : left + n_across]
        cells.append((own if n_down * n_across else 0 * counts[:, :1, :1]).amax((1, 2)))
    return ops.concatenate(cells, 1).reshape(codes.size(0), -1, n_bins)
