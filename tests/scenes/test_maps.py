"""map_scene, and what it writes."""

import csv
import json
from functools import cache

import numpy as np
import pytest
import tifffile
from landscapes import CRS, NAMES, NORTH, WEST, geo, landscape, scene_model, write_raster
from matplotlib.figure import Figure
from pictures import KINDS, mosaic, texture, textures
from PIL import Image

from eigenlens import ImageClassifier, InputError, SceneClassifier, map_scene, plots
from eigenlens.features.fisher import GradientFisherVectors
from eigenlens.images import georeference
from eigenlens.models.scene_grid import Axis, VerdictStore

SCENE, TRUTH = landscape(seed=1)
GRID = np.array([KINDS, KINDS[::-1]])


def same(images):
    return images


def deep(images):
    return images.astype(np.uint16) * 13 + 5


@cache
def chip_model(convert=same, bands=None):
    images, labels = textures(6)
    return ImageClassifier(recipe="texture", bands=bands).fit(convert(images), labels)


def rows_of(path):
    return list(csv.DictReader(path.read_text().splitlines()))


@pytest.mark.parametrize("stride", [1, 4])
def test_the_geotiff_lies_on_the_scene(tmp_path, stride):
    pixels = SCENE.copy()
    pixels[:24, :12] = 0
    scene = write_raster(tmp_path / "scene.tif", pixels, nodata=0)
    outputs = {"confidence": tmp_path / "sure.tif", "csv": tmp_path / "a.csv"}
    result = map_scene(
        scene_model(),
        scene,
        tmp_path / "map.tif",
        stride=stride,
        colors={"field": "red"},
        **outputs,
    )
    wanted = np.where(pixels[..., 0] == 0, 0, TRUTH)[::stride, ::stride]
    with geo().open(tmp_path / "map.tif") as file, geo().open(tmp_path / "sure.tif") as sure:
        assert (file.crs, file.nodata, file.compression.name) == (CRS, 0, "deflate")
        assert (
            file.transform[:6]
            == sure.transform[:6]
            == (10 * stride, 0, WEST, 0, -10 * stride, NORTH)
        )
        assert file.block_shapes == [(256, 256)]
        assert (file.read(1) == wanted).mean() > 0.995
        assert (file.colormap(1)[1], file.tags(1)["CLASS_3"]) == ((255, 0, 0, 255), "water")
        np.testing.assert_allclose(sure.read(1), 100 * result.confidence, atol=0.51)
    assert "<Category>forest</Category>" in (tmp_path / "map.tif.aux.xml").read_text()
    assert sum(result.as_json()["areas_m2"].values()) == 100 * (96 * 120 - 24 * 12)
    first, *_, last = rows_of(tmp_path / "a.csv")
    assert (first["label"], last["label"]) == ("", NAMES[TRUTH[-1, -1] - 1])
    assert float(last["map_x"]) == WEST + 1200 - 5 * stride
    assert float(last["map_y"]) == NORTH - 960 + 5 * stride


@pytest.mark.parametrize(
    ("crs", "transform", "square_metres"),
    [
        ("EPSG:4326", (1e-4, 0, 10, 0, -1e-4, 60), 5.58 * 11.141),
        ("EPSG:3857", (10, 0, 0, 0, -10, 8_399_738), 25.08),
        ("EPSG:2263", (10, 0, 1e6, 0, -10, 2e5), 3.048**2),
    ],
)
def test_areas_are_those_on_the_ground(tmp_path, crs, transform, square_metres):
    scene = write_raster(tmp_path / "a.tif", SCENE, crs=crs, transform=transform)
    found = map_scene(scene_model(), scene).square_metres.sum() / TRUTH.size
    assert found == pytest.approx(square_metres, rel=2e-3)


def test_control_points_pass_to_the_map(tmp_path):
    point = geo().control.GroundControlPoint
    points = [point(y, x, WEST + x + y, NORTH - y) for y, x in ((0, 0), (0, 120), (96, 0))]
    scene = write_raster(tmp_path / "a.tif", SCENE, gcps=points)
    map_scene(scene_model(), scene, tmp_path / "map.tif", stride=2)
    with geo().open(tmp_path / "map.tif") as file:
        assert (file.gcps[1], file.gcps[0][1].col, file.gcps[0][1].x) == (CRS, 60, WEST + 120)


def test_any_name_survives_and_a_long_map_has_overviews(tmp_path):
    names = ["<a> & b", "for\u00eat", "\u6c34"]
    model = SceneClassifier(window_size=1).fit(SCENE[:8], TRUTH[:8], class_names=["", *names])
    scene = write_raster(tmp_path / "a.tif", np.tile(SCENE[:, :5], (44, 1, 1)))
    result = map_scene(model, scene, tmp_path / "map.tif")
    with geo().open(tmp_path / "map.tif") as file:
        assert [file.tags(1)[f"CLASS_{n}"] for n in (1, 2, 3)] == names
        assert np.array_equal(file.read(1), result.labels)
    assert np.array_equal(tifffile.imread(tmp_path / "map.tif", key=1), result.labels[::4, ::4])
    assert "<a>" not in result._repr_html_()


def test_without_the_extra_coordinates_are_never_dropped(tmp_path, monkeypatch):
    scene = write_raster(tmp_path / "scene.tif", SCENE)
    monkeypatch.setattr(georeference, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"eigenlens\[geo\]"):
        map_scene(scene_model(), scene, tmp_path / "map.tif")
    result = map_scene(scene_model(), SCENE, tmp_path / "map.tif")
    assert np.array_equal(tifffile.imread(tmp_path / "map.tif"), result.labels)
    assert np.array_equal(map_scene(scene_model(), scene).labels, result.labels)


def test_an_interruption_leaves_the_earlier_map(tmp_path, monkeypatch):
    result = map_scene(scene_model(), SCENE, tmp_path / "map.tif")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}

    def strips(*_):
        yield TRUTH[:10]
        raise KeyboardInterrupt

    monkeypatch.setattr(VerdictStore, "strips", strips)
    with pytest.raises(KeyboardInterrupt):
        result.write(tmp_path / "map.tif")
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_folder_of_scenes_gives_a_folder_of_maps(tmp_path):
    (tmp_path / "north").mkdir()
    for name in ("a.tif", "north/a.tif"):
        tifffile.imwrite(tmp_path / name, SCENE)
    (tmp_path / "broken.tif").write_text("no image")
    for _ in range(2):  # the first run's maps are no scenes
        result = map_scene(scene_model(), tmp_path, tmp_path / "maps", stride=8)
        assert (len(result.scenes), len(result.skipped)) == (2, 1)
    assert np.array_equal(tifffile.imread(tmp_path / "maps/north/a.tif"), TRUTH[::8, ::8])
    assert json.loads(json.dumps(result.as_json()))["scenes"][0]["n_tiles"] == 12 * 15
    with pytest.raises(InputError, match="folder of their own"):
        map_scene(scene_model(), tmp_path, tmp_path)


def test_the_figure_has_the_colours_of_its_legend():
    ax = plots.plot_map(chip_model(), mosaic(GRID, seed=3), ax=Figure().add_subplot())
    legend = ax.get_legend()
    entries = zip(legend.get_texts(), legend.get_patches(), strict=False)
    colors = {text.get_text().split()[0]: patch.get_facecolor()[:3] for text, patch in entries}
    wanted = [[colors[kind] for kind in row] for row in GRID]
    np.testing.assert_allclose(ax.images[1].get_array()[..., :3] / 255, wanted)


def test_tiles_cover_the_scene_to_its_edges(tmp_path):
    map_scene(chip_model(), mosaic(GRID)[:50, :90], overlap=0.25, csv=tmp_path / "a.csv")
    corners = [(int(row["y"]), int(row["x"])) for row in rows_of(tmp_path / "a.csv")]
    assert corners == [(y, x) for y in (0, 18) for x in (0, 24, 48, 58)]


def test_each_tile_is_centred_on_its_cell_where_there_is_room():
    rng = np.random.default_rng(0)
    for tile, stride, spare in rng.integers((1, 1, 0), 40, (200, 3)).tolist():
        for make in (Axis, Axis.from_corner):
            axis = make(tile + spare, tile, stride)
            assert (axis.edges[0], axis.edges[-1]) == (0, axis.length)
            assert (np.diff(axis.edges) > 0).all()
            assert axis.starts[axis.distinct].tolist() == sorted(set(axis.starts))
            centres = axis.origin + stride * (np.arange(len(axis)) + 0.5)
            has_room = (axis.starts > 0) & (axis.starts < spare)
            assert (np.abs(axis.starts + tile / 2 - centres)[has_room] <= 0.5).all()


@pytest.mark.parametrize(
    ("training", "saved", "bands"),
    [
        (lambda x: x[..., 1], same, None),
        (same, lambda x: x.astype(np.uint16) * 256 + 7, None),
        (deep, deep, (3, 1)),
    ],
    ids=["colour for a grey model", "16-bit export", "deep bands"],
)
def test_a_tile_is_judged_as_its_own_file_would_be(tmp_path, training, saved, bands):
    model, scene = chip_model(training, bands), saved(mosaic(GRID, seed=3))
    tifffile.imwrite(tmp_path / "scene.tif", scene)
    tifffile.imwrite(tmp_path / "tile.tif", scene[32:, 64:])
    found = map_scene(model, tmp_path / "scene.tif")
    assert np.array_equal(model.classes_[found.labels - 1], GRID)
    alone = model.predict_proba([tmp_path / "tile.tif"]).max()
    assert found.confidence[1, 2] == pytest.approx(alone, abs=1e-3)


@pytest.mark.parametrize("stride", [32, 8, 5])
def test_empty_cells_stay_empty_and_the_others_are_judged_on_what_they_have(stride):
    scene = mosaic([["dots"] * 3] * 2, seed=3) / 255
    scene[:, :52] = np.nan
    found = map_scene(chip_model(), scene, stride=stride)
    assert not found.labels[:, : 52 // stride].any()
    assert (found.labels[:, 52 // stride :] == 1).all()
    assert found.n_pixels.tolist() == [64 * 44, 0, 0]


def test_a_cloud_does_not_end_the_map():
    scene = np.tile(deep(mosaic(GRID, seed=3)), (1, 14, 1))
    scene[:, -340:] = 16_000
    found = map_scene(chip_model(deep, (3, 1)), scene)
    assert found.unfamiliar[:, -10:].all()
    assert np.array_equal(found.labels[:, :3], [[1, 2, 3], [3, 2, 1]])


def test_settings_that_do_not_fit_are_refused(tmp_path):
    Image.new("L", (3300, 3300)).save(tmp_path / "a.png")
    for model, settings, cause in [
        (chip_model(), {"stride": 1, "csv": tmp_path / "a.csv"}, "10,686,361 rows"),
        (chip_model(), {"stride": 8, "overlap": 0.5}, "not both"),
        (chip_model(), {"colors": {"sky": "blue"}}, "no class 'sky'"),
        (chip_model(), {"colors": {"dots": "bluish"}}, "not a colour"),
        (chip_model(), {"output": tmp_path / "map.gpkg"}, "must end in .tif"),
        (chip_model(), {"output": tmp_path / "a.png"}, "would overwrite"),
        (scene_model(), {"tile_size": 8}, "judges pixels"),
        (SceneClassifier(), {}, "takes a fitted"),
    ]:
        with pytest.raises(InputError, match=cause):
            map_scene(model, tmp_path / "a.png", **settings)
    with pytest.raises(InputError, match=r"3 channels.*\(96, 120, 4\)"):
        map_scene(chip_model(), SCENE)


@pytest.mark.parametrize("recipe", ["texture", "object"])
def test_overlapping_tiles_are_pooled_from_one_encoding_and_judged_alike(recipe, monkeypatch):
    model = ImageClassifier(recipe=recipe).fit(*textures(6))
    scene = np.hstack([texture(kind, np.random.default_rng(1), (70, 80)) for kind in KINDS])
    alone = model.predict_proba([scene[12:44, left : left + 32] for left in (20, 100, 180)])
    encode, shapes = GradientFisherVectors.encode, []
    monkeypatch.setattr(
        GradientFisherVectors, "encode", lambda own, x: shapes.append(x.shape) or encode(own, x)
    )
    found = map_scene(model, scene, stride=8)
    assert [shape[0] for shape in shapes] == [1]
    assert found.labels[3, 4::10].tolist() == [1, 2, 3]
    np.testing.assert_allclose(found.confidence[3, 4::10], alone.max(axis=1), atol=0.03)
