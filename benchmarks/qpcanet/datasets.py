"""The paper's data sets, from prepared arrays or from their official downloads, unpacked."""

import gzip
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from benchmarks.harness import MissingData, data_path, load_arrays
from benchmarks.rivals.folders import image_files

Labelled = tuple[np.ndarray, np.ndarray]
MNIST_TRAINING = 60_000


@cache
def load(name: str) -> Labelled:
    """A set's uint8 images and its labels, numbered from 0."""
    missing = []
    for read in SOURCES[name]:
        try:
            images, labels = read()
        except MissingData as error:
            missing.append(str(error))
        else:
            return images, np.unique(labels, return_inverse=True)[1]
    raise MissingData(" ".join(dict.fromkeys(missing)))


def prepared(name: str) -> Labelled:
    arrays = load_arrays(name)
    rows = np.argsort(~arrays["is_train"], kind="stable") if "is_train" in arrays else slice(None)
    return arrays["images"][rows], arrays["labels"][rows]


def files(*folder: str) -> list[Path]:
    """The images under a folder, less the hidden ones that archives from macOS bring."""
    paths = [path for path in image_files(data_path(*folder)) if not path.name.startswith(".")]
    if not paths:
        raise MissingData(f"{data_path(*folder)} holds no images.")
    return paths


def resized(path: Path, size: tuple[int, int]) -> Image.Image:
    with Image.open(path) as image:
        return image.convert("RGB").resize(size, Image.BICUBIC)


def read(paths: Sequence[Path], size: int, label: Callable[[Path], str]) -> Labelled:
    images = np.stack([resized(path, (size, size)) for path in paths])
    return images, np.array([label(path) for path in paths])


def by_folder(path: Path) -> str:
    return path.parent.name


def by_subject(path: Path) -> str:
    """Georgia Tech's crops are named s01_01.jpg and so on."""
    return path.stem.partition("_")[0]


def caltech101() -> Labelled:
    def is_colour(path: Path) -> bool:
        with Image.open(path) as image:
            return image.mode == "RGB"

    return read(list(filter(is_colour, files("101_ObjectCategories"))), 32, by_folder)


def rotated_faces(crops: Sequence[Path]) -> Labelled:
    """The first crop of 20 subjects, padded with black and turned in steps of 10 degrees."""
    firsts = {by_subject(path): path for path in reversed(crops)}
    images, labels = [], []
    for subject in sorted(firsts)[:20]:
        padded = ImageOps.expand(resized(firsts[subject], (128, 160)), (46, 30))
        for angle in range(0, 360, 10):
            images.append(padded.rotate(angle, Image.BILINEAR).resize((64, 64), Image.BICUBIC))
            labels.append(subject)
    return np.stack(images), np.array(labels)


def mnist() -> Labelled:
    """The training images come first."""

    def content(name: str, header: int) -> np.ndarray:
        paths = [data_path("mnist", f"{part}-{name}-ubyte.gz") for part in ("train", "t10k")]
        unpacked = [gzip.decompress(path.read_bytes())[header:] for path in paths]
        return np.frombuffer(b"".join(unpacked), np.uint8)

    return content("images-idx3", 16).reshape(-1, 28, 28), content("labels-idx1", 8)


SOURCES: dict[str, list[Callable[[], Labelled]]] = {
    "caltech101": [lambda: prepared("caltech101_32"), caltech101],
    "ucmerced": [
        lambda: prepared("ucmerced_32"),
        lambda: read(files("UCMerced_LandUse", "Images"), 32, by_folder),
    ],
    "gtfaces": [
        lambda: prepared("gtfaces_64"),
        lambda: read(files("cropped_faces"), 64, by_subject),
    ],
    "rotated": [
        lambda: rotated_faces(files("gtfaces_first")),
        lambda: rotated_faces(files("cropped_faces")),
    ],
    "curet": [lambda: read(files("curetcol"), 32, by_folder)],
    "usptex": [lambda: read(files("folders", "usptex"), 32, by_folder)],
    "mnist": [lambda: prepared("mnist"), mnist],
}
