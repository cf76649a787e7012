"""Extended Yale B and Hopkins155, from prepared arrays or their official downloads, unpacked."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from PIL import Image
from scipy import io, ndimage

from benchmarks.harness import MissingData, Store, data_path, load_arrays

N_SPLITS = 5
SMALL, LARGE = (16, 16), (48, 42)


class Faces(NamedTuple):
    images: np.ndarray
    labels: np.ndarray
    lighting: np.ndarray


@cache
def yale(shape: tuple[int, int] = SMALL) -> Faces:
    """The faces at (height, width); subjects and lightings are numbered in order of their names."""
    try:
        arrays = load_arrays("yaleb_16" if shape == SMALL else "yaleb_{}x{}".format(*shape))
    except MissingData:
        return yale_download(shape)
    return Faces(*(arrays[name] for name in Faces._fields))


def yale_download(shape: tuple[int, int]) -> Faces:
    """The pattern leaves out the ambient images and the damaged ones, which end in .bad."""
    paths = sorted(data_path("CroppedYale").glob("yaleB*/yaleB??_P00A[+-]*.pgm"), key=str)
    if not paths:
        raise MissingData(f"{data_path('CroppedYale')} holds no faces.")
    images = []
    for path in paths:
        with Image.open(path) as image:
            images.append(np.asarray(image.resize(shape[::-1], Image.BICUBIC)))
    names = zip(*(path.stem.split("_P00") for path in paths), strict=True)
    return Faces(np.stack(images), *(np.unique(n, return_inverse=True)[1] for n in names))


@cache
def hopkins() -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Each sequence's trajectories (x and y, frame by frame) and motion labels."""
    try:
        arrays = load_arrays("hopkins155")
    except MissingData:
        return hopkins_download()
    return {name: (arrays[f"{name}/X"], arrays[f"{name}/labels"]) for name in arrays["sequences"]}


def hopkins_download() -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """The benchmark is the sequences of two or three motions."""
    sequences = {}
    for path in sorted(data_path("Hopkins155").glob("*/*_truth.mat")):
        truth = io.loadmat(path)
        labels = truth["s"].ravel().astype(int) - 1
        if labels.max() < 3:
            points = truth["x"][:2].transpose(1, 2, 0).reshape(len(labels), -1)
            sequences[path.parent.name] = points, labels
    if not sequences:
        raise MissingData(f"{data_path('Hopkins155')} holds no sequences.")
    return sequences


class Split(NamedTuple):
    """Masks over the faces. ``fit`` and ``check`` divide ``train``, for choosing settings."""

    train: np.ndarray
    test: np.ndarray
    fit: np.ndarray
    check: np.ndarray


def split(seed: int) -> Split:
    """The paper's protocol: the same 32 random lightings of every subject are for training."""
    order = np.random.default_rng(seed).permutation(64)
    parts = order[:32], order[32:], order[8:32], order[:8]
    return Split(*(np.isin(yale().lighting, part) for part in parts))


def over_splits(store: Store, *key: Any) -> list[float]:
    """The stored accuracy on each split that has been run."""
    cells = (store.get((*key, seed)) for seed in range(N_SPLITS))
    return [cell["accuracy"] for cell in cells if cell]


def local_contrast(images: np.ndarray) -> np.ndarray:
    """Square roots, less their local mean, over their local spread. Each image stands alone."""
    roots = np.sqrt(images, dtype=np.float64)
    detail = roots - ndimage.gaussian_filter(roots, (0, 1, 1))
    floor = 0.01 * np.mean(detail**2, axis=(1, 2), keepdims=True) + 1e-9
    return detail / np.sqrt(ndimage.gaussian_filter(detail**2, (0, 1.5, 1.5)) + floor)


PREPROCESSING = {"raw": np.asarray, "contrast": local_contrast}


@cache
def pixels(preprocessing: str = "raw") -> np.ndarray:
    """The 16x16 faces as unit-length float32 rows."""
    rows = PREPROCESSING[preprocessing](yale().images).reshape(-1, 256).astype(np.float32)
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)
