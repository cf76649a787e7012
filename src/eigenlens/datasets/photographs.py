"""The demo's data: tiles of three photographs that scikit-learn and Matplotlib ship."""

from pathlib import Path

import matplotlib
import numpy as np
from PIL import Image
from sklearn.datasets import load_sample_images

TILE, REGION = 32, 96


def write_demo_tiles(folder: Path) -> None:
    """Fill ``train/CLASS/REGION/`` and ``test/CLASS/REGION/``, where the class is the photograph.

    Each photograph is cut into regions like a chessboard. Those of one colour are for training and
    the others for testing, and no tiles overlap.
    """
    for name, photograph in _photographs().items():
        for row, column in np.ndindex(photograph.height // TILE, photograph.width // TILE):
            top, left = row * TILE, column * TILE
            down, across = top // REGION, left // REGION
            split = "test" if (down + across) % 2 else "train"
            region = folder / split / name / f"{name}-{down}-{across}"
            region.mkdir(parents=True, exist_ok=True)
            tile = photograph.crop((left, top, left + TILE, top + TILE))
            tile.save(region / f"{top}-{left}.png", compress_level=0)


def _photographs() -> dict[str, Image.Image]:
    temple, flower = map(Image.fromarray, load_sample_images().images)
    with Image.open(Path(matplotlib.get_data_path(), "sample_data", "grace_hopper.jpg")) as file:
        return {"temple": temple, "flower": flower, "portrait": file.convert("RGB")}
