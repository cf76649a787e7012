"""Labels in every form give the same pixels, and those that do not fit say why."""

import numpy as np
import pytest
from landscapes import (
    CRS,
    NAMES,
    NORTH,
    WEST,
    geo,
    landscape,
    patches,
    square,
    write_raster,
    write_shapes,
)
from PIL import Image

from eigenlens import InputError
from eigenlens.images.reading import Reading
from eigenlens.labels.scenes import LabelledScenes

SCENE, TRUTH = landscape()


def drawn(scenes, labels, field=None, layer=None, size=10**6, **options):
    data = LabelledScenes(scenes, labels, Reading(), field=field, layer=layer, no_data=None)
    return data.sample(size, 0, **{"unlabelled": None, "class_names": None, **options})


def counts(*arguments, **options):
    pixels = drawn(*arguments, **options)
    return dict(zip(pixels.classes.tolist(), pixels.class_counts.tolist(), strict=True))


@pytest.fixture
def scene(tmp_path):
    return write_raster(tmp_path / "scene.tif", SCENE)


@pytest.mark.parametrize(
    ("name", "crs"), [("a.gpkg", CRS), ("a.shp", "EPSG:3857"), ("a.geojson", "EPSG:4326")]
)
def test_polygons_cover_their_pixels_in_any_crs(scene, tmp_path, name, crs):
    from rasterio.warp import transform_geom

    shapes = [(transform_geom(CRS, crs, shape), label) for shape, label in patches(TRUTH)]
    pixels = drawn(scene, write_shapes(tmp_path / name, shapes, crs=crs))
    assert pixels.classes.tolist() == NAMES
    assert len(pixels.labels) == 20 * 64
    assert np.array_equal(np.unique(pixels.places % 24), np.arange(8, 16))
    assert np.array_equal(TRUTH[tuple(pixels.places.T)], pixels.labels + 1)


def test_points_holes_islands_and_slivers(scene, tmp_path):
    ring = square(0, 0, 10)
    ring["coordinates"] += square(1, 1, 2)["coordinates"]
    points = {"type": "MultiPoint", "coordinates": [[WEST + 505, NORTH - 505 - d] for d in (0, 50)]}
    shapes = [(square(5, 5, 3), "island"), (ring, "lake"), (points, "well"), (None, "well")]
    shapes += [(square(30.1, 30.1, 0.2), "hut"), (square(60, 60, 5), None)]
    found = counts(scene, write_shapes(tmp_path / "a.gpkg", shapes, field="cover"), field="Cover")
    assert found == {"hut": 1, "island": 9, "lake": 100 - 4 - 9, "well": 2}


def test_a_label_raster_on_another_grid_is_resampled(scene, tmp_path):
    coarse = (20, 0, WEST + 240, 0, -20, NORTH)
    labels = write_raster(tmp_path / "a.tif", TRUTH[:48:2, 24::2] - 1, transform=coarse)
    pixels = drawn(scene, labels, unlabelled=[])
    assert len(pixels.labels) == 48 * 96
    assert np.array_equal(TRUTH[tuple(pixels.places.T)], pixels.labels + 1)


@pytest.mark.parametrize(
    ("values", "options", "classes"),
    [
        ([0, 1, 2], {}, [1, 2]),
        ([0, 255, 255], {}, [0, 255]),
        ([0, 1, 255], {}, [0, 1]),
        ([-1, 0, 1], {}, [0, 1]),
        ([False, True, True], {}, [0, 1]),
        ([0, 128, 255], {}, [128, 255]),
        ([0, 1, 2], {"unlabelled": []}, [0, 1, 2]),
        ([0, 1, 2], {"unlabelled": 2}, [0, 1]),
        ([0, 1, 2], {"class_names": ["b", "a", "Unlabeled"]}, ["a", "b"]),
        ([0.0, 1.0, np.nan], {}, [0, 1]),
        ([(0, 0, 0), (255, 0, 0), (9, 9, 9)], {}, ["#090909", "#ff0000"]),
    ],
)
def test_which_values_are_unlabelled(values, options, classes):
    assert list(counts(SCENE, np.array(values)[TRUTH - 1], **options)) == classes


def test_labels_on_missing_pixels_are_skipped():
    scene = np.where((TRUTH == 3)[..., None], np.nan, SCENE)
    assert list(counts(scene, TRUTH)) == [1, 2]


def test_a_large_class_is_sampled_and_a_rare_one_kept():
    labels = np.ones_like(TRUTH)
    labels[0, :9] = 2
    pixels = drawn(SCENE, labels, size=1000)
    assert pixels.class_counts.tolist() == [TRUTH.size - 9, 9]
    assert np.bincount(pixels.labels).tolist() == pytest.approx([973, 9], abs=1)


def test_masks_are_paired_by_name_and_a_palette_gives_its_numbers(tmp_path):
    (tmp_path / "masks").mkdir()
    for stem, ending, value in (("a", "", 3), ("b", "_mask", 4), ("c", None, 0)):
        Image.new("RGB", (8, 6)).save(tmp_path / f"{stem}.jpg")
        if ending is not None:
            mask = Image.new("P", (8, 6), value)
            mask.putpalette(range(30))
            mask.save(tmp_path / "masks" / f"{stem}{ending}.png")
    pixels = drawn(tmp_path, tmp_path / "masks")
    assert np.array_equal(pixels.classes[pixels.labels], pixels.scenes + 3)
    assert pixels.class_counts.tolist() == [48, 48]


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        (TRUTH[:50], "50x120 px, is not that of the scene, 96x120"),
        (TRUTH / 2, "whole numbers, but the labels holds 0.5"),
        (SCENE[..., 0], "over 255 different values"),
        (SCENE, "one band"),
        (TRUTH * 0 + 1, "two classes"),
        ("nowhere.png", "no file or folder nowhere.png"),
    ],
)
def test_masks_that_do_not_fit(labels, cause):
    with pytest.raises(InputError, match=cause):
        drawn(SCENE, labels)


def test_places_that_do_not_fit(scene, tmp_path):
    def refused(cause, labels, **options):
        with pytest.raises(InputError, match=cause):
            drawn(scene, labels, **options)

    shapes, far = patches(TRUTH), (10, 0, WEST + 9000, 0, -10, NORTH)
    refused("no overlap", write_shapes(tmp_path / "far.gpkg", shapes, crs="EPSG:32634"))
    refused("no overlap", write_raster(tmp_path / "far.tif", TRUTH, transform=far))
    refused(
        "CRS of .*lost.tif is unknown",
        write_raster(tmp_path / "lost.tif", TRUTH, crs=None, transform=far),
    )
    refused("wrongly declared", write_shapes(tmp_path / "a.geojson", shapes, crs="EPSG:4326"))
    labels = write_shapes(tmp_path / "a.shp", shapes, field="cover")
    refused("no field 'class': choose the class field among n, cover", labels)
    (tmp_path / "a.prj").unlink()
    refused("CRS of .*a.shp is unknown", labels, field="cover")
    for layer in ("train", "test"):
        write_shapes(tmp_path / "two.gpkg", shapes, layer=layer)
    refused("among train, test", tmp_path / "two.gpkg")
    assert list(counts(scene, tmp_path / "two.gpkg", layer="test")) == NAMES
    (tmp_path / "cut.gpkg").write_text("no database")
    refused("Cannot read", tmp_path / "cut.gpkg")


def test_shapes_over_a_plain_image_are_in_its_pixels(tmp_path):
    geo()
    shapes = [({"type": "Point", "coordinates": [30.5, 2.5 + i]}, i) for i in range(2)]
    pixels = drawn(SCENE, write_shapes(tmp_path / "a.geojson", shapes, crs="EPSG:4326"))
    assert pixels.places.tolist() == [[2, 30], [3, 30]]
