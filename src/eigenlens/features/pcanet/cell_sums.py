"""A network's histograms cell by cell, for overlapping tiles and for maps of evidence."""

from collections.abc import Callable
from typing import Any

import numpy as np

from eigenlens._core.matrix import dense
from eigenlens.features.cells import Cells, middles
from eigenlens.features.histograms import image_histograms
from eigenlens.features.pcanet.pooling import list_cells
from eigenlens.features.pcanet.settings import Settings


def count_by_cell(
    encode: Callable[[np.ndarray], np.ndarray],
    planes: np.ndarray,
    settings: Settings,
    cells: Cells,
    scale: int,
    row_step: int,
) -> list[np.ndarray]:
    """Each cell's counts of each kind of code, in one image's planes at one scale."""
    codes, n_bins = encode(planes)[0], 2 ** settings.n_filters[-1]
    rows, width = _rows(codes, row_step), codes.shape[-1]
    places = (rows.ravel() + 0.5) * 2**scale, middles(width, 2**scale)
    kinds = np.moveaxis(codes, 1, 0).reshape(codes.shape[1], -1, rows.size, width)
    counts = [cells.histograms(kind, n_bins, *places) for kind in kinds]
    if (tile := (cells.tile[0] >> scale, cells.tile[1] >> scale)) != planes.shape[2:]:
        # An image is padded with zeros, so the head expects the odd codes that its border gets.
        borders = _border_shares(encode(_some_tiles(planes, tile)), settings, tile, row_step)
        for own, border in zip(counts, borders, strict=True):
            own += own[:, :, :1].sum(axis=3, keepdims=True) * border.reshape(own.shape[2:])
    return [own.reshape(*cells.shape, -1) for own in counts]


def share_blocks(
    segments: list[Any], shape: tuple[int, ...], settings: Settings, cells: Cells, scale: int
) -> list[np.ndarray]:
    """One image's block histograms, each shared among the cells under it."""
    layout = (1, *shape), settings.block, settings.stride, settings.pooling == "pyramid"
    _, top, left, *counts = list_cells(*layout).T
    axes = zip((top, left), counts, settings.stride, settings.block, strict=True)
    ends = (np.column_stack([at, at + (n - 1) * step + side]) for at, n, step, side in axes)
    shares = cells.shares(*(own << scale for own in ends))[:, :, None, :, None]
    histograms = (dense(own.to_array()) for own in segments)
    by_block = (own.reshape(-1, len(top), 2 ** settings.n_filters[-1]) for own in histograms)
    return [(shares * own).reshape(*cells.shape, -1) for own in by_block]


def _rows(codes: np.ndarray, row_step: int) -> np.ndarray:
    """(views, rows): which rows of the image the codes stand for."""
    n_views, n_rows = codes.shape[-3:-1]
    return np.arange(n_rows) * row_step + np.arange(n_views)[:, None] % row_step


def _some_tiles(planes: np.ndarray, tile: tuple[int, int]) -> np.ndarray:
    spares = np.subtract(planes.shape[2:], tile)
    corners = (spares * quarters // 4 for quarters in ((1, 1), (1, 3), (3, 1), (3, 3)))
    return np.concatenate([planes[..., y : y + tile[0], x : x + tile[1]] for y, x in corners])


def _border_shares(
    codes: np.ndarray, settings: Settings, tile: tuple[int, int], row_step: int
) -> np.ndarray:
    """(kinds, parents, parts, bins): codes that see the padding, for each that does not."""
    down, across = np.sum(np.array(settings.patches) // 2, axis=0)
    rows, columns = _rows(codes, row_step)[..., None], np.arange(tile[1])
    is_inner = (rows >= down) & (rows < tile[0] - down)
    is_inner = is_inner & (columns >= across) & (columns < tile[1] - across)
    ring = codes[..., ~is_inner].transpose(2, 1, 3, 0, 4)
    counts = image_histograms(ring.reshape(*ring.shape[:3], -1), 2 ** settings.n_filters[-1])
    return counts / np.float32(len(codes) * max(1, is_inner.sum()))
