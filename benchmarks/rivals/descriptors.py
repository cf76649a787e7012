"""HOG, local binary patterns and colour histograms, from scikit-image."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
from skimage.feature import hog, local_binary_pattern

from benchmarks.rivals.folders import batches, decode_square, working_size

SIZE = 128
# The sets of descriptors among which cross-validation chooses.
MIXES = [
    ("hog", "lbp", "colour"),
    ("hog", "lbp", "lbp grid", "colour"),
    ("lbp", "colour"),
    ("hog", "lbp grid"),
    ("hog",),
    ("lbp",),
    ("lbp grid",),
]


def features(paths: Sequence[Path]) -> dict[str, np.ndarray]:
    decode = partial(decode_square, size=working_size(paths, SIZE))
    rows = [describe(planes) for batch in batches(decode, paths, 64) for planes in batch]
    return {name: np.float32([row[name] for row in rows]) for name in rows[0]}


def describe(planes: np.ndarray) -> dict[str, np.ndarray]:
    luma = planes[0]
    cell = len(luma) // 8
    rings = [
        root_histogram(local_binary_pattern(luma, 8 * radius, radius, "uniform"), 8 * radius + 2)
        for radius in (1, 2, 3)
    ]
    cells = np.arange(len(luma)) // (2 * cell)
    located = local_binary_pattern(luma, 8, 2, "nri_uniform") + 59 * (4 * cells[:, None] + cells)
    # Real scenes keep near grey, so the chroma bins are narrow and the outer ones open.
    chroma = np.clip((planes[1:].astype(int) - 100) // 8, 0, 6)
    return {
        "hog": hog(luma, pixels_per_cell=(cell, cell), cells_per_block=(2, 2)),
        "lbp": np.concatenate(rings),
        "lbp grid": root_histogram(located, 59 * 16),
        "colour": root_histogram((luma // 32 * 7 + chroma[0]) * 7 + chroma[1], 8 * 7 * 7),
    }


def root_histogram(codes: np.ndarray, n_bins: int) -> np.ndarray:
    return np.sqrt(np.bincount(codes.astype(int).ravel(), minlength=n_bins) / codes.size)
