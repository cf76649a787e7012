"""Labelled images of any number and size, cut at random from UC Merced's training scenes."""

from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image

import eigenlens
from benchmarks.harness import data_path


@cache
def _scenes() -> tuple[np.ndarray, np.ndarray]:
    paths, labels = eigenlens.find_images(data_path("folders", "ucmerced", "train"))
    return eigenlens.load_images(paths, size=256), np.unique(labels, return_inverse=True)[1]


def cut_tiles(n_images: int, side: int, n_classes: int = 21) -> tuple[list[np.ndarray], np.ndarray]:
    """Tiles and their labels. Past 21 classes, each land use is divided by scene."""
    (scenes, uses), rng = _scenes(), np.random.default_rng(n_images)
    scene_labels = uses + 21 * (np.arange(len(uses)) % -(-n_classes // 21))
    labels = np.arange(n_images) % n_classes
    choices = [np.flatnonzero(scene_labels == label) for label in range(n_classes)]
    corners = rng.integers(0, 257 - side, (n_images, 2))
    tiles = [
        scenes[rng.choice(choices[label]), top : top + side, left : left + side]
        for label, (top, left) in zip(labels, corners, strict=True)
    ]
    return tiles, labels


def write_tiles(
    folder: Path,
    n_images: int,
    side: int | tuple[int, int],
    n_classes: int = 21,
    grey: bool = False,
) -> Path:
    """Class folders of JPEGs. A (width, height) is a photograph made by repeating a scene."""
    tiles, labels = cut_tiles(n_images, side if isinstance(side, int) else 256, n_classes)
    for number, (tile, label) in enumerate(zip(tiles, labels, strict=True)):
        image = Image.fromarray(tile)
        if not isinstance(side, int):
            image = Image.fromarray(np.tile(tile, (3, 4, 1))).resize(side)
        (folder / f"class{label}").mkdir(parents=True, exist_ok=True)
        image.convert("L" if grey else "RGB").save(
            folder / f"class{label}/{number}.jpg", quality=90
        )
    return folder
