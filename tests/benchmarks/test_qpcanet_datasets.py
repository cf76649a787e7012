"""The readers, on miniatures of the official downloads."""

import gzip
import struct

import numpy as np
import pytest
from PIL import Image

from benchmarks.harness import MissingData
from benchmarks.qpcanet import datasets


@pytest.fixture(autouse=True)
def downloads(tmp_path, monkeypatch):
    monkeypatch.setenv("EIGENLENS_DATA", str(tmp_path))
    datasets.load.cache_clear()
    yield
    datasets.load.cache_clear()


def write(path, colour, size=(50, 40)):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("L" if isinstance(colour, int) else "RGB", size, colour).save(path)


@pytest.mark.parametrize(
    ("name", "pattern", "size"),
    [
        ("caltech101", "101_ObjectCategories/class{label}/image_000{number}.jpg", 32),
        ("ucmerced", "UCMerced_LandUse/Images/class{label}/class0{number}.tif", 32),
        ("gtfaces", "cropped_faces/s0{label}_0{number}.jpg", 64),
        ("curet", "curetcol/sample0{label}/0{label}-00{number}.png", 32),
    ],
)
def test_images_come_with_their_labels(tmp_path, name, pattern, size):
    for label, number in np.ndindex(3, 2):
        path = tmp_path / pattern.format(label=label, number=number)
        write(path, (100 * label, 0, 255))
    path.with_name("Thumbs.db").write_bytes(b"stray")
    path.with_name(f"._{path.name}").write_bytes(b"stray")
    images, labels = datasets.load(name)
    assert (images.shape, images.dtype) == ((6, size, size, 3), np.uint8)
    assert labels.tolist() == [0, 0, 1, 1, 2, 2]
    np.testing.assert_allclose(images[..., 0].mean(axis=(1, 2)), 100 * labels, atol=2)


def test_caltech_drops_grey_files(tmp_path):
    write(tmp_path / "101_ObjectCategories/ant/image_0001.jpg", (9, 99, 199))
    write(tmp_path / "101_ObjectCategories/car_side/image_0001.jpg", 128)
    assert datasets.load("caltech101")[1].tolist() == [0]


def test_first_faces_turn_without_touching_the_border(tmp_path):
    for subject in (1, 2):
        write(tmp_path / f"cropped_faces/s0{subject}_01.jpg", (255, 255, 255))
        write(tmp_path / f"cropped_faces/s0{subject}_02.jpg", (0, 0, 0))
    images, labels = datasets.load("rotated")
    assert np.bincount(labels).tolist() == [36, 36]
    np.testing.assert_allclose(images.mean(axis=(1, 2, 3)) / 255, 128 * 160 / 220**2, rtol=0.01)
    assert (images[0, :, 32, 0] > 127).sum() == pytest.approx(64 * 160 / 220, abs=1)
    np.testing.assert_allclose(images[9], np.rot90(images[0]).astype(int), atol=20)


def test_mnist_puts_training_images_first(tmp_path):
    (tmp_path / "mnist").mkdir()
    for part, digits in {"train": [7, 0, 3], "t10k": [3]}.items():
        pixels = np.repeat(np.uint8(digits), 28 * 28).tobytes()
        contents = {
            "images-idx3": struct.pack(">4I", 2051, len(digits), 28, 28) + pixels,
            "labels-idx1": struct.pack(">2I", 2049, len(digits)) + bytes(digits),
        }
        for name, content in contents.items():
            (tmp_path / "mnist" / f"{part}-{name}-ubyte.gz").write_bytes(gzip.compress(content))
    images, labels = datasets.load("mnist")
    assert images[:, 27, 27].tolist() == [7, 0, 3, 3]
    assert labels.tolist() == [2, 0, 1, 1]


def test_a_missing_set_names_every_place_that_was_tried():
    with pytest.raises(MissingData, match=r"ucmerced_32\.npz.*UCMerced_LandUse"):
        datasets.load("ucmerced")
