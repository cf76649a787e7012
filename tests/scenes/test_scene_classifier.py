import numpy as np
import pytest
from landscapes import NAMES, landscape, patches, scene_model, write_raster, write_shapes
from scipy.spatial.distance import cdist

from eigenlens import InputError, SceneClassifier, load, map_scene, save
from eigenlens.features.surroundings import WINDOW_SIZES, Surroundings
from eigenlens.models import scene_mappers
from eigenlens.models.scene_folds import make_folds

SCENE, TRUTH = landscape(seed=1)


def test_another_scene_is_mapped_to_the_pixel_and_by_a_saved_model_too(tmp_path):
    predicted = scene_model().predict(SCENE)
    assert (predicted == np.array(NAMES)[TRUTH - 1]).mean() > 0.995
    save(scene_model(), tmp_path / "a.model")
    assert np.array_equal(load(tmp_path / "a.model").predict(SCENE), predicted)


@pytest.mark.parametrize("slant", [0, 1])
def test_classes_that_differ_only_in_direction_get_a_window(slant):
    rng = np.random.default_rng(0)
    y, x = np.indices((160, 160))
    truth = 1 + (y // 40 + x // 40) % 2
    scene = (
        128
        + 40 * np.sin(np.where(truth == 1, x + slant * y, y - slant * x))
        + rng.normal(0, 10, truth.shape)
    )
    labels = np.where((x + y) % 7 == 0, truth, 0)
    model = SceneClassifier().fit(scene, labels)
    assert model.window_size_ >= 16
    assert (model.predict(scene) == truth).mean() > 0.95


def test_the_estimate_is_not_flattered_by_neighbours():
    """Each region has a colour of its own, and its class has nothing to do with that."""
    rng, blow_up = np.random.default_rng(0), np.ones((20, 20, 1))
    scene = np.kron(rng.uniform(50, 200, (8, 8, 6)), blow_up)
    labels = np.kron(
        rng.integers(1, 3, (8, 8, 1)), np.pad(blow_up[:4, :4], [(8, 8), (8, 8), (0, 0)])
    )
    model = SceneClassifier(window_size=1).fit(scene, labels)
    assert (model.predict(scene) == labels[..., 0])[labels[..., 0] > 0].mean() > 0.85
    assert (model.validation_.held_out, model.validation_.n_groups) == ("region", 64)
    assert model.validation_.accuracy < 0.7
    assert map_scene(model, scene).confidence.mean() < 0.7


def test_two_dates_of_a_polygon_are_held_out_together(tmp_path):
    dates = [write_raster(tmp_path / f"{n}.tif", SCENE + np.uint16(n)) for n in range(4)]
    labels = write_shapes(tmp_path / "a.gpkg", patches(TRUTH, 3))
    found = SceneClassifier(window_size=1).fit(dates, labels).validation_
    assert (found.held_out, found.n_groups, found.accuracy) == ("region", 20, pytest.approx(1))


@pytest.mark.parametrize("share", [0.01, 1])
def test_no_window_is_shared_between_the_sides(share):
    rng = np.random.default_rng(0)
    places, labels = rng.integers(0, 900, (400, 2)), rng.integers(0, 3, 400)
    folds = make_folds(places, labels, np.bincount(labels), share, None)
    for fold in folds.numbers:
        training, held = folds.training(fold, 24), folds.folds == fold
        assert cdist(places[training], places[held], "chebyshev").min() >= 24
        assert not set(folds.groups[training]) & set(folds.groups[held])


@pytest.mark.parametrize("size", WINDOW_SIZES)
def test_a_pixel_depends_on_its_window_and_on_nothing_else(size):
    scene = landscape((250, 250))[0]
    features = Surroundings.learn([scene[:48, :48]], size)
    before = features.encode(scene)
    for at in (113, 129, 130, 133, 134, 137, 141, 142):
        window, place = slice(at - size // 2, at + size // 2 + 1), np.array([at])
        changed = scene[::-1].copy()
        changed[window, window] = scene[window, window]
        found = features.encode(changed).at(place, place)
        np.testing.assert_allclose(found, before.at(place, place), atol=1e-5)


def test_blocks_leave_no_seams_and_the_kernel_is_the_head(monkeypatch):
    model, scene = scene_model(64), SCENE[:93, :118]
    scores = model.head_.scores(
        model.surroundings_.encode(scene).at(*np.indices(scene.shape[:2]).reshape(2, -1))
    ).reshape(93, 118, 3)
    wanted = 1 / np.exp(scores - scores.max(axis=2, keepdims=True)).sum(axis=2)
    monkeypatch.setattr(scene_mappers, "block_side", lambda _: 27)
    found = map_scene(model, scene)
    np.testing.assert_allclose(found.confidence, wanted, atol=1e-3)
    assert np.array_equal(found.labels, scores.argmax(axis=2) + 1)
    assert np.array_equal(
        map_scene(model, scene, stride=3).labels[:, :-1], found.labels[1::3, 1::3]
    )


def test_a_marker_changes_neither_the_model_nor_the_rest_of_the_map():
    def mapped(marker):
        scene = SCENE[:48].astype(np.int32)
        scene[:30, :17] = marker
        model = SceneClassifier(window_size=32).fit(scene, TRUTH[:48], no_data=marker)
        return map_scene(model, scene, no_data=marker)

    low, high = mapped(-9999), mapped(65535)
    assert np.array_equal(low.confidence, high.confidence)
    assert not low.labels[:30, :17].any()
    assert (low.labels == TRUTH[:48]).sum() >= 48 * 120 - 30 * 17 - 10


def test_a_cloud_is_unfamiliar_and_another_scale_is_refused():
    cloudy = SCENE.copy()
    cloudy[:20, :20] = 16_000
    unfamiliar = map_scene(scene_model(), cloudy).unfamiliar
    assert (unfamiliar[:20, :20].all(), unfamiliar.sum()) == (True, 400)
    for scene, cause in ((SCENE / 1e4, "values up to about"), (SCENE[..., :3], "4 bands, but")):
        with pytest.raises(InputError, match=cause):
            map_scene(scene_model(), scene)


def test_another_season_gets_a_caution():
    assert not map_scene(scene_model(), SCENE).cautions
    assert [c.kind for c in map_scene(scene_model(), SCENE * [1.5, 1, 1, 1]).cautions] == ["shift"]


def test_a_constant_band_changes_nothing():
    scene, truth = landscape((48, 72))
    plain, padded = (
        map_scene(SceneClassifier(window_size=16).fit(own, truth), own).confidence
        for own in (scene, np.insert(scene, 2, 0, axis=2))
    )
    np.testing.assert_allclose(plain, padded, atol=0.01)


def test_one_dab_a_class_is_enough_for_a_model():
    labels = np.zeros_like(TRUTH)
    labels[5:8, 5:60:24] = TRUTH[5:8, 5:60:24]
    assert (SceneClassifier().fit(SCENE, labels).predict(SCENE) == TRUTH).mean() > 0.95
