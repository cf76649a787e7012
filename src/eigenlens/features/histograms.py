"""Counting codes over a whole image."""

import numpy as np

from eigenlens._core.jit import kernel
from eigenlens._core.simd import element


def image_histograms(codes: np.ndarray, n_bins: int) -> np.ndarray:
    """Counts (..., n_bins) over the last axis of ``codes``, as float32."""
    counts = np.empty((*codes.shape[:-1], n_bins), np.float32)
    _count_rows(
        np.ascontiguousarray(codes).reshape(-1, codes.shape[-1]), counts.reshape(-1, n_bins)
    )
    return counts


@kernel
def _count_rows(codes: np.ndarray, counts: np.ndarray) -> None:
    # Neighbours often share a code, and must not wait for each other's increments.
    length, n_bins = codes.shape[1], counts.shape[1]
    tallies = np.zeros((n_bins, 4), np.int32)
    for row in range(len(codes)):
        for at in range(row * length, (row + 1) * length - 3, 4):
            tallies[element(codes, at), 0] += 1
            tallies[element(codes, at + 1), 1] += 1
            tallies[element(codes, at + 2), 2] += 1
            tallies[element(codes, at + 3), 3] += 1
        for x in range(length - length % 4, length):
            tallies[codes[row, x], 0] += 1
        for code in range(n_bins):
            total = 0
            for tally in range(4):
                total += tallies[code, tally]
                tallies[code, tally] = 0
            counts[row, code] = total
