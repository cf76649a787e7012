"""Small synthetic textures, in arrays and in class folders."""

import numpy as np
from PIL import Image

KINDS = ("dots", "noise", "stripes")
SIDE = 32


def texture(kind, rng, shape=(SIDE, SIDE)):
    y, x = np.indices(shape) + rng.uniform(0, 8, (2, 1, 1))
    pattern = {
        "dots": np.sin(x / 1.3) * np.sin(y / 1.3),
        "noise": rng.uniform(-1, 1, shape),
        "stripes": np.sin((x + y) / 1.1),
    }[kind]
    pixels = rng.uniform(100, 150, 3) + 70 * pattern[..., None] + rng.normal(0, 6, (*shape, 3))
    return pixels.clip(0, 255).astype(np.uint8)


def textures(n_each, seed=0):
    rng = np.random.default_rng(seed)
    labels = np.repeat(KINDS, n_each)
    return np.array([texture(kind, rng) for kind in labels]), labels


def write_classes(root, n_each, seed=0, names=KINDS):
    """One folder for each of ``names``, which take the textures of `KINDS` in order."""
    rng = np.random.default_rng(seed)
    for name, kind in zip(names, KINDS, strict=False):
        (root / name).mkdir(parents=True)
        for number in range(n_each):
            Image.fromarray(texture(kind, rng)).save(root / name / f"{kind}_{number}.png")
    return root


def mosaic(kinds, seed=0):
    rng = np.random.default_rng(seed)
    return np.vstack([np.hstack([texture(kind, rng) for kind in row]) for row in kinds])
