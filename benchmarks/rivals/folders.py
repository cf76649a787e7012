"""Class folders as the rivals read them."""

from pathlib import Path

import numpy as np

SUFFIXES = {".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff"}


def image_files(folder: Path) -> list[Path]:
    """Every image under a folder, in a fixed order."""
    return sorted(path for path in folder.rglob("*") if path.suffix.lower() in SUFFIXES)


def labelled_files(folder: Path) -> tuple[list[Path], np.ndarray]:
    """The images of class folders, and their labels."""
    paths = image_files(folder)
    return paths, np.array([path.parent.name for path in paths])
