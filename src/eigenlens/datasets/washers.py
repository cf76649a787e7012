"""The demo's defects: drawn pictures of turned steel washers, a few of them damaged."""

from pathlib import Path

import numpy as np
from PIL import Image

SIDE = 192
DEFECTS = ("scratch", "dent", "stain")
_COUNTS = {"train/good": 200, "test/good": 30, **{f"test/{defect}": 4 for defect in DEFECTS}}


def write_demo_washers(folder: Path) -> None:
    """Fill ``train/good``, ``test/CLASS`` and ``ground_truth/DEFECT``, as MVTec lays them out."""
    rng = np.random.default_rng(0)
    for name, n_images in _COUNTS.items():
        label = Path(name).name
        for number in range(n_images):
            picture, mask = draw_washer(rng, label)
            _save(picture, folder / name / f"{number:03}.jpg")
            if label in DEFECTS:
                _save(mask, folder / "ground_truth" / label / f"{number:03}_mask.png")


def draw_washer(rng: np.random.Generator, defect: str = "good") -> tuple[np.ndarray, np.ndarray]:
    """(H, W, 3) bytes, each with its own place, grooves and light, and the defect's (H, W) mask."""
    axis = np.linspace(-1, 1, SIDE, dtype=np.float32)
    place = axis + 1j * axis[:, None] - complex(*rng.normal(0, 0.012, 2))
    radius = np.abs(place)
    grooves = np.interp(radius, np.linspace(0, 1, 90), rng.normal(0, 0.035, 90))
    sheen = 0.14 * np.cos(2 * np.angle(place) - float(rng.normal(1.2, 0.2)))
    inside = np.minimum(radius - 0.34, 0.88 - radius) * SIDE / 2  # pixels from the nearer rim
    steel = (0.62 + grooves + sheen) * np.clip(0.55 + inside / 9, 0, 1)
    along = place - 0.61 * np.exp(2j * np.pi * rng.random())
    along *= np.exp(2j * np.pi * rng.random())
    half_length, half_width = {"scratch": (0.17, 0.008), "dent": (0.04, 0.03)}.get(
        defect, (0.1, 0.07)
    )
    cover = np.exp(-((along.real / half_length) ** 4) - (along.imag / half_width) ** 2)
    change = {
        "good": np.zeros(3),
        "scratch": np.full(3, -0.3),
        "dent": (-0.15 + 14 * along.imag)[..., None],
        "stain": np.array([-0.02, -0.12, -0.26]),
    }[defect]
    steel = steel[..., None] * [0.96, 0.99, 1.03] * (1 + cover[..., None] * change)
    is_steel = np.clip(inside + 0.5, 0, 1)[..., None]
    picture = is_steel * steel + (1 - is_steel) * [0.1, 0.16, 0.2]
    picture = 255 * rng.uniform(0.85, 1.15) * picture + rng.normal(0, 2.5, (SIDE, SIDE, 1))
    return picture.clip(0, 255).astype(np.uint8), np.uint8(255) * (cover > 0.3)


def _save(pixels: np.ndarray, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, quality=95)
