"""Recognising training images, even flipped or saved again, from 16 bytes of each.

A fingerprint is the mean colour, the contrast, and a bit for each of 96 frequencies: whether it is
stronger than is usual in the set. It holds no phases, so no picture can be drawn from it.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from eigenlens._core.parallel import map_chunks
from eigenlens._core.state import Saveable, expect, expect_array
from eigenlens.images.keypoints import SIDE, outline

MAX_FINGERPRINTS = 6000
_N_BITS = 96
_COLOR_LEVELS = 3
_LOOSEST = 0.06
_JPEG_NOISE, _RESIZING = (
    10.0,
    0.003,
)  # the disagreement that each may cause; the first at contrast 1
_TRIALS = 128

_ORDERS = np.arange(13)
_COSINES = np.cos(np.pi / SIDE * np.outer(_ORDERS, np.arange(SIDE) + 0.5)).astype(np.float32)
# Those along the axes are left out: in stripes and grids they would drown all the others.
_PAIRS = sorted(((u, v) for v in range(2, 13) for u in range(1, v)), key=lambda p: np.hypot(*p))
_U, _V = np.array(_PAIRS[: _N_BITS // 2]).T


@dataclass(frozen=True, eq=False)
class Fingerprints(Saveable):
    """The fingerprints of up to `MAX_FINGERPRINTS` pictures."""

    bits: np.ndarray  # (n, 12) uint8
    colors: np.ndarray  # (n, 4) uint8: the mean colour, and the contrast on a log scale
    usual: np.ndarray  # (96,): the strengths that the bits are measured against
    tolerance: float  # the largest disagreement that counts as the same picture

    def recognise(self, images: list[np.ndarray]) -> np.ndarray:
        """Whether each preprocessed (H, W, C) image is one of the pictures."""
        sketches = outline(images)
        areas = np.array([image.shape[0] * image.shape[1] for image in images])
        spreads = sketches["thumbnail"].std(axis=(1, 2), dtype=np.float32)
        detail = _strengths(sketches).mean(axis=1) / SIDE**2
        contrasts = np.sqrt(detail * spreads * areas) * sketches["step"]
        tolerances = np.minimum(_JPEG_NOISE / (contrasts + 1) + _RESIZING, self.tolerance)
        return self._disagreements(sketches, tolerances.max()).min(axis=1) <= tolerances

    def check_state(self) -> None:
        expect_array("the fingerprints", self.bits, (None, _N_BITS // 8), "u")
        expect_array("the fingerprints' colours", self.colors, (len(self.bits), 4), "u")
        expect_array("the fingerprints' thresholds", self.usual, (_N_BITS,))
        expect(self.bits.dtype == np.uint8 and len(self.bits), "the fingerprints are not bytes")
        expect(isinstance(self.tolerance, float), f"the tolerance is {self.tolerance!r}")

    @cached_property
    def _unpacked(self) -> np.ndarray:
        return np.unpackbits(self.bits, axis=1).T.astype(np.float32)

    def _disagreements(self, sketches: np.ndarray, most: float) -> np.ndarray:
        """(n, pictures): the share of bits that differ, each counted by how sure the image is.

        It is 1 for a picture of other colours, where it would otherwise be ``most`` or less.
        """
        margins = _relative(_strengths(sketches)) - self.usual
        margins /= np.abs(margins).sum(axis=1, keepdims=True) + np.float32(1e-9)
        sure = margins.clip(min=0).sum(axis=1, keepdims=True)
        shares = sure - margins @ self._unpacked
        own, theirs = np.divmod(np.flatnonzero(shares <= most), len(self.bits))
        differs = np.abs(_colors(sketches)[own] - self.colors[theirs]).max(axis=1) > _COLOR_LEVELS
        shares[own[differs], theirs[differs]] = 1
        return shares


def take_fingerprints(
    sketches: np.ndarray, copies: np.ndarray, n_jobs: int | None = 1
) -> Fingerprints:
    """Those of the first pictures. The likelier these are to be confused, the less is tolerated."""
    rows = np.sort(np.unique(copies, return_index=True)[1])[:MAX_FINGERPRINTS]
    rows = np.concatenate([rows, np.setdiff1d(np.arange(len(copies)), rows)])[:MAX_FINGERPRINTS]
    chunks = (sketches[own] for own in np.array_split(rows, len(rows) // 128 + 1))
    found = map_chunks(
        lambda own: (_relative(_strengths(own)), _colors(own)), chunks, n_jobs=n_jobs
    )
    strengths, colors = map(np.vstack, zip(*found, strict=True))
    colors = colors.astype(np.uint8)
    usual = strengths.mean(axis=0)
    bits = np.packbits(strengths > usual, axis=1)
    shares = Fingerprints(bits, colors, usual, 0.0)._disagreements(
        sketches[rows[:_TRIALS]], 4 * _LOOSEST
    )
    nearest = np.where(copies[rows[:_TRIALS], None] == copies[rows], 1, shares).min(axis=1)
    tolerance = float(np.clip(np.sort(nearest)[len(nearest) // 20] / 4, 1e-5, _LOOSEST))
    return Fingerprints(bits, colors, usual, tolerance)


def _strengths(sketches: np.ndarray) -> np.ndarray:
    """The sizes of cosine coefficients, which flips keep, sorted in the pairs that a turn swaps."""
    sizes = np.abs(_COSINES @ sketches["thumbnail"].astype(np.float32) @ _COSINES.T)
    pairs = np.stack([sizes[:, _U, _V], sizes[:, _V, _U]], axis=2)
    whitened = np.sort(pairs, axis=2) * np.hypot(_U, _V)[:, None].astype(np.float32)
    return whitened.reshape(len(sizes), -1)


def _relative(strengths: np.ndarray) -> np.ndarray:
    return strengths / (strengths.mean(axis=1, keepdims=True) + 1)


def _colors(sketches: np.ndarray) -> np.ndarray:
    spreads = sketches["thumbnail"].std(axis=(1, 2), dtype=np.float32) * sketches["step"]
    levels = np.column_stack([sketches["colors"].mean(axis=(1, 2)), 20 * np.log(spreads + 3)])
    return np.rint(levels).clip(0, 255).astype(np.int16)
