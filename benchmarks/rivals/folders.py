"""Class folders as the rivals read them."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image

SUFFIXES = {".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff"}


def image_files(folder: Path) -> list[Path]:
    """Every image under a folder, in a fixed order."""
    return sorted(path for path in folder.rglob("*") if path.suffix.lower() in SUFFIXES)


def labelled_files(folder: Path) -> tuple[list[Path], np.ndarray]:
    """The images of class folders, and their labels."""
    paths = image_files(folder)
    return paths, np.array([path.parent.name for path in paths])


def batches(
    decode: Callable[[Path], np.ndarray], paths: Sequence[Path], size: int
) -> Iterator[np.ndarray]:
    """Stacks of decoded images; threads decode the next one while the caller works."""
    with ThreadPoolExecutor(2) as pool:
        ahead = pool.map(decode, paths[:size])
        for start in range(size, len(paths) + size, size):
            ready, ahead = ahead, pool.map(decode, paths[start : start + size])
            yield np.stack(list(ready))


def some_sizes(paths: Sequence[Path]) -> Iterator[tuple[int, int]]:
    for path in paths[:: max(1, len(paths) // 50)]:
        with Image.open(path) as image:
            yield image.size


def working_size(paths: Sequence[Path], largest: int) -> int:
    """The typical image's longer side, at most ``largest``, as a multiple of 16."""
    side = int(np.median([max(size) for size in some_sizes(paths)]))
    return max(32, min(largest, side) // 16 * 16)


def decode_square(path: Path, size: int) -> np.ndarray:
    """The luma and two chroma planes of a whole image, shape (3, size, size)."""
    with Image.open(path) as image:
        resized = image.convert("RGB").resize((size, size), Image.BICUBIC)
    return np.moveaxis(np.array(resized.convert("YCbCr")), -1, 0)
