"""evaluate, inspect, map, features and cluster."""

import csv
from pathlib import Path

import numpy as np
import pytest
from pictures import KINDS, mosaic, textures, write_classes
from PIL import Image
from scipy import ndimage, sparse

import eigenlens
from eigenlens.workflows import features


def test_evaluate_prints_the_scores_of_the_test_split(cli, model_file, own_photos):
    (own_photos / "test/dots/dots_0.png").rename(own_photos / "test/noise/moved.png")
    lines = [line.split() for line in cli("evaluate", model_file, own_photos).out.splitlines()]
    assert ["Accuracy", "91.7%"] in lines
    assert ["Balanced", "accuracy", "93.3%"] in lines
    assert ["dots", "3", "75.0%", "100.0%"] in lines
    assert lines[-1] == ["noise", "dots", "1"]


def test_evaluate_scores_groups(cli, model_file, own_photos):
    (own_photos / "test/dots/dots_0.png").rename(own_photos / "test/noise/moved_0.png")
    command = "evaluate", model_file, own_photos, "--group-by", "^[a-z]+"
    result = cli(*command, "--json").json
    assert [(row["group"], row["accuracy"]) for row in result["per_group"][:2]] == [
        ("moved", 0),
        ("noise", 1),
    ]
    assert result["group_accuracy"] == 3 / 4
    assert "3 of 4" in cli(*command).out


def test_some_of_the_classes_shift_nothing(cli, model_file, photos):
    for data in ([photos / "test/stripes"], [photos / "test", "--exclude", "dots"]):
        assert cli("evaluate", model_file, *data, "--json").json["accuracy"] == 1


def test_one_class_with_subfolders_is_scored_as_that_class(cli, model_file, own_photos):
    for number, path in enumerate(list(own_photos.glob("test/dots/*"))):
        (path.parent / f"site{number % 2}").mkdir(exist_ok=True)
        path.rename(path.parent / f"site{number % 2}" / path.name)
    result = cli("evaluate", model_file, own_photos / "test/dots", "--json").json
    assert (result["accuracy"], result["n_images"]) == (1, 4)
    (own_photos / "train").rename("dots")  # a root that only shares a class's name
    assert len(cli("evaluate", model_file, "dots", "--json").json["per_class"]) == 3


def test_scoring_on_the_training_split_is_never_silent(cli, model_file, own_photos):
    for path in list(own_photos.glob("test/*/*")):
        path.rename(own_photos / "test" / path.name)
    assert "on its training images" in cli("evaluate", model_file, own_photos, "--quiet").err


def test_unknown_classes_are_wrong_and_unreadable_images_left_out(cli, model_file, own_photos):
    (own_photos / "test/dots").rename(own_photos / "test/spots")
    (own_photos / "test/noise/bad.png").touch()
    outcome = cli("evaluate", model_file, own_photos, "--json", "-q", "--report", "page.html")
    assert "does not know spots: 4 images" in outcome.err
    assert (outcome.json["accuracy"], outcome.json["unknown_classes"]) == (8 / 12, ["spots"])
    assert (outcome.json["n_images"], outcome.json["n_unreadable"]) == (12, 1)
    assert Path("page.html").read_text(encoding="utf-8").count("taken for dots") == 4


@pytest.mark.parametrize(
    ("classes", "folders", "accuracy"),
    [
        ([1, 2, 10], ["1", "02", "10"], 1),
        ([1.0, 2.0, 10.0], ["1", "2", "10.0"], 1),
        (["7", "007", "cafe\u0301"], ["7", "007", "caf\u00e9"], 1),
        (["1", "2", "10"], ["1", "02", "10"], 2 / 3),
    ],
)
def test_folders_match_the_labels_of_a_model_from_python(cli, tmp_path, classes, folders, accuracy):
    model = eigenlens.ImageClassifier(recipe="texture", image_size=24)
    eigenlens.save(model.fit(textures(3)[0], np.repeat(classes, 3)), "m")
    write_classes(tmp_path / "data", 2, names=folders)
    assert cli("evaluate", "m", "data", "--json").json["accuracy"] == accuracy


def test_inspect_describes_and_plots(cli, refusal, model_file):
    shown = cli("inspect", model_file, "--plot", "filters.png").out
    for words in ("24 images in 3 classes", "texture recipe", "32x32", "chance 33.3%", "stripes"):
        assert words in shown
    with Image.open("filters.png") as picture:
        assert picture.format == "PNG"
    result = cli("inspect", model_file, "--json").json
    assert result["library_version"] == eigenlens.__version__
    assert result["n_bytes"] == model_file.stat().st_size
    assert ".png" in refusal("inspect", model_file, "--plot", "filters.doc")


def test_map_reads_a_mosaic_of_known_textures(cli, refusal, model_file):
    kinds = np.random.default_rng(0).choice(KINDS, (3, 5))
    Image.fromarray(mosaic(kinds, seed=5)).save("scene.png")
    result = cli("map", model_file, "scene.png", "-o", "map.png", "--csv", "t.csv", "--json").json
    assert (result["grid"], result["tile_size"]) == ([3, 5], [32, 32])
    assert result["counts"] == {kind: (kinds == kind).sum() for kind in KINDS}
    tiles = list(csv.DictReader(Path("t.csv").read_text().splitlines()))
    assert [tile["label"] for tile in tiles] == kinds.ravel().tolist()
    assert [tiles[7][name] for name in ("row", "column", "x", "y")] == ["1", "2", "64", "32"]
    with Image.open("map.png") as picture:
        assert picture.width > picture.height > 400
    command = "map", model_file, "scene.png", "-o"
    assert "would overwrite" in refusal(*command, "scene.png")
    assert "97x97 px does not fit" in refusal(*command, "map.png", "--tile-size", "97")
    assert "1.0" in refusal(*command, "map.png", "--overlap", "1")


def test_features_are_those_of_the_library(cli, refusal, model_file, own_photos, monkeypatch):
    paths = eigenlens.find_images("photos/test")[0]
    wanted = eigenlens.load(model_file).transform(paths)
    command = "features", model_file, "photos/test", "-o", "f.npz"
    cli(*command, "--sparse")
    np.testing.assert_allclose(sparse.load_npz("f.npz").toarray(), wanted, atol=1e-5)
    Path("photos/test/noise/bad.png").touch()
    assert cli(*command, "--json", status=3).json["n_unreadable"] == 1
    with np.load("f.npz") as arrays:
        assert arrays["paths"].tolist() == paths.tolist()
        np.testing.assert_allclose(arrays["features"], wanted, atol=1e-5)
    monkeypatch.setattr(features, "MAX_EXPORT_BYTES", 1000)
    assert "over the limit" in refusal(*command)


def test_cluster_sorts_textures(cli, refusal, own_photos):
    (own_photos / "train/stripes/z.png").touch()
    outcome = cli("cluster", own_photos / "train", "-k", "3", status=3)
    assert "--features texture" in outcome.err
    assert list(outcome.rows[0]) == ["path", "cluster"]
    assert [row["cluster"] for row in outcome.rows] == [*"0" * 8, *"1" * 8, *"2" * 8, ""]
    assert "99 clusters" in refusal("cluster", own_photos, "-k", "99")
    assert "number 1" in refusal("cluster", *[own_photos / "test/dots/dots_0.png"] * 2, "-k", "2")
    assert "'shapes'" in refusal("cluster", own_photos, "-k", "2", "--features", "shapes")


@pytest.mark.parametrize("kind", ["auto", "pixels", "layout"])
def test_cluster_sorts_aligned_images_under_changing_light(cli, kind):
    rng = np.random.default_rng(0)
    shared, *own = ndimage.gaussian_filter(rng.normal(size=(4, 32, 32)), (0, 1.5, 1.5))
    for number in range(24):
        light = rng.uniform(0.5, 1) + rng.uniform(-0.2, 0.2) * np.linspace(-1, 1, 32)
        face = (110 + 150 * (shared + own[number // 8])) * light + rng.normal(0, 1, (32, 32))
        Image.fromarray(face.clip(0, 255).astype(np.uint8)).save(f"{number:02}.png")
    result = cli("cluster", ".", "-k", "3", "--features", kind, "--json").json
    assert result["features"] == kind.replace("auto", "edges")
    assert [row["cluster"] for row in result["clusters"]] == [0] * 8 + [1] * 8 + [2] * 8


@pytest.mark.parametrize("kind", ["auto", "color"])
def test_cluster_sorts_images_that_differ_only_in_colour(cli, kind):
    rng = np.random.default_rng(0)
    for number in range(16):
        pixels = rng.normal([[160, 90, 90], [90, 90, 160]][number // 8], 10, (32, 32, 3))
        Image.fromarray(pixels.astype(np.uint8)).save(f"{number:02}.png")
    rows = cli("cluster", ".", "-k", "2", "--features", kind).rows
    assert [row["cluster"] for row in rows] == [*"0" * 8, *"1" * 8]
