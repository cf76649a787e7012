"""The grid of cells that a map lays over a scene, and the verdicts on them."""

import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from tempfile import SpooledTemporaryFile
from typing import NamedTuple

import numpy as np

from eigenlens.images.raster import Window

_MOST_BYTES_IN_MEMORY = 32_000_000
_CONFIDENCE_STEPS = 10_000


@dataclass(frozen=True, eq=False)
class Axis:
    """Cells of ``stride`` pixels along one side of a scene, each judged by the tile around it.

    Tiles stay inside the scene, so several cells at each end may share one.
    """

    length: int
    tile: int
    stride: int
    origin: int = 0  # of the first cell, which may start before the scene

    @classmethod
    def from_corner(cls, length: int, tile: int, stride: int) -> "Axis":
        """Cells placed so that the tiles start at multiples of ``stride``."""
        return cls(length, tile, stride, -(-((tile - stride) // 2) % stride))

    def __len__(self) -> int:
        return -(-(self.length - self.origin) // self.stride)

    @cached_property
    def edges(self) -> np.ndarray:
        """Where each cell starts, and where the last ends, within the scene."""
        return np.clip(self.origin + self.stride * np.arange(len(self) + 1), 0, self.length)

    @cached_property
    def starts(self) -> np.ndarray:
        """Where each cell's tile starts."""
        centred = self.origin + self.stride * np.arange(len(self)) - (self.tile - self.stride) // 2
        return np.clip(centred, 0, self.length - self.tile)

    @cached_property
    def distinct(self) -> range:
        """One cell for each tile: of those that share one, the innermost."""
        first = int(np.searchsorted(self.starts, self.starts[0], "right")) - 1
        return range(first, max(first, int(np.searchsorted(self.starts, self.starts[-1]))) + 1)


@dataclass(frozen=True, eq=False)
class Block:
    """Some cells, with the window of the scene that they need. Pairs are (down, across)."""

    axes: tuple[Axis, ...]
    cells: tuple[range, ...]
    reach: tuple[slice, ...]
    window: Window

    def __len__(self) -> int:
        return len(self.cells[0]) * len(self.cells[1])

    def edges(self) -> list[np.ndarray]:
        """Those of the cells, within the window."""
        sides = zip(self.axes, self.cells, self.reach, strict=True)
        return [axis.edges[own.start : own.stop + 1] - span.start for axis, own, span in sides]

    def starts(self) -> list[np.ndarray]:
        """Those of the cells' tiles, within the window."""
        sides = zip(self.axes, self.cells, self.reach, strict=True)
        return [axis.starts[own.start : own.stop] - span.start for axis, own, span in sides]

    def n_valid(self, missing: np.ndarray | None) -> np.ndarray:
        """How many of each cell's pixels hold data."""
        ys, xs = self.edges()
        if missing is None:
            return np.outer(np.diff(ys), np.diff(xs))
        valid = ~missing[ys[0] : ys[-1], xs[0] : xs[-1]]
        if valid.size == len(self):
            return valid
        by_row = np.add.reduceat(valid, ys[:-1] - ys[0], axis=0, dtype=np.int32)
        return np.add.reduceat(by_row, xs[:-1] - xs[0], axis=1)


class Verdicts(NamedTuple):
    """On a block of cells."""

    labels: np.ndarray  # counted from 1; 0 where there is no data
    confidence: np.ndarray
    unfamiliar: np.ndarray

    def packed(self) -> list[bytes]:
        """Each array compressed, with the confidence to four decimals."""
        from imagecodecs import zstd_encode

        steps = np.rint(self.confidence * _CONFIDENCE_STEPS).astype(np.uint16)
        arrays = self.labels, steps, self.unfamiliar
        return [bytes(zstd_encode(array.tobytes(), 1)) for array in arrays]


class VerdictStore:
    """The verdicts on a grid, block by block. Those of a large one wait in a temporary file."""

    def __init__(self, n_classes: int) -> None:
        self.label_type = np.min_scalar_type(n_classes)
        self._file = SpooledTemporaryFile(_MOST_BYTES_IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._strips: list[tuple[range, list[list[tuple[int, int]]]]] = []

    def append(self, rows: range, packed: list[bytes]) -> None:
        """Add the next block, from left to right and then downward."""
        if not self._strips or self._strips[-1][0] != rows:
            self._strips.append((rows, []))
        self._strips[-1][1].append([(self._file.tell(), self._file.write(data)) for data in packed])

    def strips(self, name: str, step: int = 1) -> Iterator[np.ndarray]:
        """One of `Verdicts`' arrays from the top down, at every ``step``-th row and column."""
        from imagecodecs import zstd_decode

        which = Verdicts._fields.index(name)
        kind = (self.label_type, np.uint16, np.bool_)[which]
        for rows, blocks in self._strips:
            parts = []
            for start, size in (block[which] for block in blocks):
                self._file.seek(start)
                values = np.frombuffer(zstd_decode(self._file.read(size)), kind)
                parts.append(values.reshape(len(rows), -1)[-rows.start % step :: step])
            strip = np.ascontiguousarray(np.hstack(parts)[:, ::step])
            yield strip / np.float32(_CONFIDENCE_STEPS) if name == "confidence" else strip

    def whole(self, name: str, step: int = 1) -> np.ndarray:
        """The `strips` as one array."""
        return np.vstack(list(self.strips(name, step)))
