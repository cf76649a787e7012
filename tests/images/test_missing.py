"""Pixels that hold no data never reach a model, and alpha is judged once for a set."""

import numpy as np
import pytest
import tifffile
from PIL import Image

from eigenlens import UnreadableImageError, load_images
from eigenlens.images.missing import fill_missing, find_missing
from eigenlens.images.preprocess import Preprocessor
from eigenlens.images.scan import scan
from eigenlens.images.source import ImageSource

DATA = np.random.default_rng(0).integers(100, 200, (24, 24, 4))
MAP_TAG = (33922, "d", 6, (0, 0, 0, 5e5, 4e6, 0), True)


def declared(value):
    return [(42113, "s", 0, str(value), True)]


def with_margin(value, dtype, n_bands=3):
    pixels = DATA[..., :n_bands].astype(dtype)
    pixels[:, 16:] = value
    return pixels


def assert_mirrored(image, n_bands=3):
    np.testing.assert_array_equal(image[:, :16], DATA[:, :16, :n_bands])
    np.testing.assert_array_equal(image[:, 16:], DATA[:, 15:7:-1, :n_bands])


def scanned(images, **options):
    return scan(ImageSource(images), n_jobs=1, **options)


@pytest.mark.parametrize(
    ("value", "dtype", "tags"),
    [
        (0, "u1", declared(0)),
        (65535, "u2", declared(65535)),
        (-1, "i2", declared(-1)),
        (-999.9, "f4", declared(-999.9)),
        (np.nan, "f4", declared("nan")),
        (np.nan, "f2", []),
        (-np.inf, "f8", []),
        (-3.4e38, "f4", []),
        (-9999, "i2", []),
    ],
)
def test_no_data_is_filled_from_the_data(tmp_path, value, dtype, tags):
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, with_margin(value, dtype), photometric="rgb", extratags=tags)
    assert_mirrored(ImageSource([path]).read(0))
    tifffile.imwrite(path, np.full((8, 8), value, dtype), extratags=tags)
    with pytest.raises(UnreadableImageError, match=r"a\.tif: it is empty"):
        load_images([path])


def test_masks_of_every_kind(tmp_path):
    pixels, valid = with_margin(7, "u2"), with_margin(0, "u1", 1)[..., 0] > 0
    with tifffile.TiffWriter(tmp_path / "inside.tif") as writer:
        writer.write(pixels, photometric="rgb")
        writer.write(valid, photometric="mask", subfiletype=4)
    for name in ("beside.tif", "stated.tif"):
        tifffile.imwrite(tmp_path / name, pixels, photometric="rgb")
    tifffile.imwrite(tmp_path / "beside.tif.msk", valid * np.uint8(255))
    (tmp_path / "stated.tif.aux.xml").write_text("<NoDataValue>7.0E+00</NoDataValue>")
    warped = np.dstack([pixels, valid * np.uint16(255)])
    tifffile.imwrite(tmp_path / "warped.tif", warped, photometric="rgb", extratags=[MAP_TAG])
    source = ImageSource([*tmp_path.glob("*.tif"), np.ma.masked_equal(pixels, 7)])
    assert len(source) == 5
    for index in range(5):
        assert_mirrored(source.read(index))


def test_a_marker_does_not_enter_the_range():
    deep = (DATA * 30.0)[None, ..., :3].repeat(2, axis=0)
    deep[0, :5], deep[1, 3, 3, 0] = -9999, np.nan
    assert scanned(deep).preprocessor.low == 3000


def test_ordinary_values_are_not_missing():
    assert find_missing(np.arange(-9999, 0).reshape(-1, 1, 1)) is None
    assert find_missing(np.array([[[0, 90, 200]]], np.uint8), 0) is None


def test_filling_keeps_the_data_and_invents_no_value():
    rng = np.random.default_rng(0)
    for _ in range(200):
        shape = rng.integers(1, 30, 2)
        rows, columns = np.indices(shape)
        missing = rng.normal() * rows + rng.normal() * columns + rng.normal(0, 3, shape) > 0
        missing[tuple(rng.integers(shape))] = False
        pixels = np.where(missing, -1, rng.random(shape))[..., None]
        filled = fill_missing(pixels, missing)
        np.testing.assert_array_equal(filled[~missing], pixels[~missing])
        assert np.isin(filled, pixels[~missing]).all()


@pytest.mark.parametrize("tags", [[], [MAP_TAG]])
def test_a_fourth_band_is_judged_once_for_a_set(tmp_path, tags):
    tiles = DATA.astype(np.uint8)[None].repeat(6, axis=0)
    tiles[:3], tiles[3] = 0, 255  # beyond the edge, and cloud
    paths = [tmp_path / f"{i}.tif" for i in range(6)]
    for path, tile in zip(paths, tiles, strict=True):
        tifffile.imwrite(path, tile, photometric="rgb", extratags=tags)  # marks it as alpha
    np.testing.assert_array_equal(load_images(paths), tiles)
    preprocessor = scanned(paths).preprocessor
    np.testing.assert_array_equal(preprocessor.source(paths[:1]).read(0), tiles[0])


def test_soft_transparency_follows_its_set(tmp_path):
    pictures = DATA.astype(np.uint8)[None].repeat(3, axis=0)
    pictures[:2, ..., 3] = 255
    for i, picture in enumerate(pictures):
        Image.fromarray(picture).save(tmp_path / f"{i}.tif")
    Image.fromarray(pictures[2]).save(tmp_path / "3.png")
    images = load_images(sorted(tmp_path.iterdir()))
    np.testing.assert_array_equal(images[2], images[3])


def test_a_format_1_model_sees_what_it_was_trained_on(tmp_path):
    margin, grey = with_margin(0, "u1"), DATA[..., 0].astype(np.uint8)
    tifffile.imwrite(tmp_path / "a.tif", margin, extratags=declared(0))
    tifffile.imwrite(tmp_path / "b.tif", grey, ome=True, photometric="miniswhite")
    Image.fromarray(np.dstack([margin, 0 * grey])).save(tmp_path / "c.png")
    source = Preprocessor(3).source(sorted(tmp_path.iterdir()))
    np.testing.assert_array_equal(source.read(0), margin)
    np.testing.assert_array_equal(source.read(1)[..., 0], 255 - grey)
    assert (source.read(2) == 255).all()
