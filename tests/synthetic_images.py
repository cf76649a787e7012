"""Small seeded image sets, each of whose classes differ in one way only."""

import numpy as np
from scipy.ndimage import gaussian_filter


def as_bytes(values):
    return np.clip(np.rint(values), 0, 255).astype(np.uint8)


def blotches(n, shape=(16, 16), channels=3, seed=0, blur=1.0):
    """Smooth noise around mid-grey: unrelated pictures of one kind."""
    noise = np.random.default_rng(seed).normal(size=(n, *shape, channels))
    smooth = gaussian_filter(noise, (0, blur, blur, 0), mode="wrap")
    return as_bytes(128 + 35 * smooth / smooth.std())


def textures(counts=(8, 8, 8), shape=(16, 16), channels=3, seed=0, blurs=(0.0, 0.8, 2.0)):
    """Classes of fine, medium and coarse grain."""
    kinds = enumerate(zip(counts, blurs, strict=False))
    images = [blotches(n, shape, channels, (seed, kind), blur) for kind, (n, blur) in kinds]
    return np.concatenate(images), np.repeat(np.arange(len(counts)), counts)


def arrows(n_each, seed=0):
    """Triangles anywhere on noise, pointing four ways."""
    rng, labels = np.random.default_rng(seed), np.repeat(np.arange(4), n_each)
    rows, columns = np.indices((24, 24))
    images = []
    for turns in labels:
        top, middle, length = rng.integers(2, 10), rng.integers(7, 17), rng.integers(9, 13)
        inside = (abs(columns - middle) <= (rows - top) / 2) & (rows < top + length)
        images.append(np.rot90(60 + 130 * inside + rng.normal(0, 4, inside.shape), turns))
    return as_bytes(np.array(images)), labels


def tints(n_each, seed=0):
    """One grey texture under three tints of equal brightness."""
    labels = np.repeat(np.arange(3), n_each)
    shifts = np.array([[12, -6, 0], [-12, 6, 0], [0, -3, 15]])
    return as_bytes(
        blotches(len(labels), channels=1, seed=seed) + shifts[labels, None, None]
    ), labels


def layouts(n_each, seed=0):
    """The same 16 tiles in an order of each class's own, under noise and changing light."""
    tiles, rng = blotches(16, (8, 8), 1, seed=99)[..., 0], np.random.default_rng(seed)
    orders = [np.random.default_rng(kind).permutation(16) for kind in range(4)]
    faces = np.array(
        [np.block([list(row) for row in tiles[o].reshape(4, 4, 8, 8)]) for o in orders]
    )
    labels = np.repeat(np.arange(4), n_each)
    lit = faces[labels] * rng.uniform(0.5, 1.2, (len(labels), 1, 1))
    return as_bytes(lit + rng.normal(0, 35, lit.shape)), labels


def blobs(n, n_features, n_classes=3, distance=3.0, seed=0):
    """Gaussian vectors around one axis a class."""
    labels = np.arange(n) % n_classes
    noise = np.random.default_rng(seed).normal(size=(n, n_features))
    return noise + distance * np.eye(n_classes, n_features)[labels], labels
