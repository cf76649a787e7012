"""Windows of every kind of scene equal the same part of the whole."""

import numpy as np
import pytest
import tifffile
from landscapes import CRS, geo, landscape, write_raster
from PIL import Image

from eigenlens import InputError
from eigenlens.images import limits
from eigenlens.images.raster_files import open_raster

SCENE = landscape((70, 90))[0]
RGB = (SCENE[..., :3] // 8).astype(np.uint8)
WINDOW = slice(13, 70), slice(30, 77)
GAP = np.zeros((70, 90), bool)
GAP[:20, :41] = True


def window(scene):
    with open_raster(scene) as raster:
        return raster.read(*WINDOW)


@pytest.mark.parametrize(
    "layout",
    [
        {},
        {"byteorder": ">"},
        {"rowsperstrip": 8, "compression": "lzw", "predictor": True},
        {"tile": (16, 32), "compression": "zstd", "bigtiff": True},
        {"planarconfig": "separate"},
        {"planarconfig": "separate", "tile": (32, 32)},
        {"planarconfig": "separate", "rowsperstrip": 9, "compression": "zlib"},
        {"planarconfig": None, "ome": True, "metadata": {"axes": "CYX"}},
    ],
    ids=str,
)
def test_a_tiff_past_the_limit_on_one_image_is_read_by_windows(tmp_path, monkeypatch, layout):
    layout = {"planarconfig": "contig", "photometric": "minisblack", **layout}
    pixels = np.tile(SCENE, (12, 1, 1))
    stored = pixels if layout["planarconfig"] == "contig" else np.moveaxis(pixels, 2, 0)
    tifffile.imwrite(tmp_path / "a.tif", stored, **layout)
    monkeypatch.setattr(limits, "MAX_PIXELS", 70_000)
    assert np.array_equal(window(tmp_path / "a.tif").pixels, SCENE[WINDOW])


def test_a_slide_is_its_largest_level(tmp_path):
    options = {"photometric": "rgb", "metadata": None, "description": "Aperio Image Library v12"}
    with tifffile.TiffWriter(tmp_path / "a.svs") as tiff:
        tiff.write(RGB, tile=(32, 32), compression="jpeg", **options)
        for smaller in (RGB[::8, ::8], RGB[::2, ::2], RGB[:20, :20], RGB[:30]):
            tiff.write(smaller, **options)
    whole = tifffile.imread(tmp_path / "a.svs", key=0)
    assert np.array_equal(window(tmp_path / "a.svs").pixels, whole[WINDOW])


def declared(path, dtype, value):
    pixels = np.where(GAP[..., None], np.array(value, dtype), SCENE.astype(dtype))
    tags = [] if np.isnan(value) else [(42113, "s", 0, str(value), True)]
    tifffile.imwrite(path, pixels, photometric="minisblack", planarconfig="contig", extratags=tags)


def with_mask_page(path):
    with tifffile.TiffWriter(path) as tiff:
        tiff.write(RGB)
        tiff.write(~GAP, photometric="mask", subfiletype=4, tile=(32, 32), compression="zlib")


RGBA = np.dstack([RGB, ~GAP * np.uint8(255)])
GAPS = {
    "negative.tif": lambda path: declared(path, "i2", -9999),
    "white.tif": lambda path: declared(path, "u2", 65535),
    "black.tif": lambda path: declared(path, "u2", 0),
    "nan.tif": lambda path: declared(path, "f4", np.nan),
    "mask.tif": with_mask_page,
    "alpha.tif": lambda path: tifffile.imwrite(path, RGBA),
    "alpha.png": lambda path: Image.fromarray(RGBA).save(path),
}


@pytest.mark.parametrize("name", GAPS)
def test_gaps_are_found_however_they_are_marked(tmp_path, name):
    GAPS[name](tmp_path / name)
    assert np.array_equal(window(tmp_path / name).missing(), GAP[WINDOW])


def test_infrared_that_is_marked_as_alpha_stays_a_band(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", SCENE)
    assert np.array_equal(window(tmp_path / "a.tif").pixels, SCENE[WINDOW])


@pytest.mark.parametrize(
    ("name", "options"),
    [("a.img", {"driver": "HFA"}), ("a.tif", {"tiled": True, "sparse_ok": True, "blockxsize": 16})],
)
def test_what_gdal_writes_is_read_with_its_place(tmp_path, name, options):
    options = options | {"blockysize": 16} if "tiled" in options else options
    pixels = np.where(GAP[..., None], np.uint16(7), SCENE)
    with open_raster(write_raster(tmp_path / name, pixels, nodata=7, **options)) as raster:
        assert raster.georeference.crs == CRS
        assert np.array_equal(raster.read(*WINDOW).pixels, pixels[WINDOW])
        assert np.array_equal(raster.read(*WINDOW).missing(), GAP[WINDOW])


def test_a_world_file_places_a_plain_image(tmp_path):
    geo()
    Image.fromarray(RGB).save(tmp_path / "a.png")
    (tmp_path / "a.pgw").write_text("2\n0\n0\n-2\n101\n199\n")
    with open_raster(tmp_path / "a.png") as raster:
        assert raster.georeference.coordinates(0, 0) == (100, 200)


def test_what_is_no_scene_is_refused(tmp_path):
    tifffile.imwrite(
        tmp_path / "stack.tif", np.zeros((5, 80, 90), np.uint8), metadata={"axes": "ZYX"}
    )
    tifffile.imwrite(tmp_path / "cut.tif", SCENE, tile=(16, 16))
    (tmp_path / "cut.tif").write_bytes((tmp_path / "cut.tif").read_bytes()[:9000])
    (tmp_path / "note.tif").write_text("hello")
    for name, cause in {"stack": "stack of 5", "cut": "truncated", "note": "another kind"}.items():
        with pytest.raises(InputError, match=cause):
            window(tmp_path / f"{name}.tif")
    with pytest.raises(InputError, match="channels-first"):
        window(np.moveaxis(SCENE, 2, 0))
