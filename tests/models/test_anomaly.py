import pickle
from functools import cache

import numpy as np
import pytest
from scipy import ndimage
from sklearn.base import clone, is_outlier_detector

import eigenlens
from eigenlens import AnomalyDetector, InputError
from eigenlens.models import anomaly
from eigenlens.models.anomaly_normality import folds_of, threshold_for
from eigenlens.models.anomaly_selection import MAX_AREA, candidate_shapes

QUICK = {"image_size": 64, "layout": "aligned"}


def parts(n, seed=0, shape=(64, 64), n_channels=1, roams=False):
    """A bright, grainy square on a dark ground."""
    rng = np.random.default_rng(seed)
    images = np.full((n, *shape, n_channels), 70.0)
    for image in images:
        top, left = rng.integers(4, shape[0] - 28, 2) if roams else (20, 20)
        image[top : top + 24, left : left + 24] = 150
    images += ndimage.gaussian_filter(rng.normal(0, 12, images.shape), (0, 0.7, 0.7, 0))
    return images.round().astype(np.uint8)


def spotted(images, top=28, left=30, gain=0.4, band=slice(None)):
    images = images.copy()
    images[:, top : top + 6, left : left + 6, band] = (
        images[:, top : top + 6, left : left + 6, band] * gain
    )
    return images


@cache
def detector():
    return AnomalyDetector(false_alarm_rate=0.1, **QUICK).fit(parts(150))


def test_signs_and_maps_are_as_documented():
    model, images = detector(), np.concatenate([parts(1, 4), spotted(parts(1, 4))])
    assert is_outlier_detector(model)
    assert model.predict(images).tolist() == [1, -1]
    scores, maps = model.score_samples(images), model.anomaly_map(images)
    np.testing.assert_allclose(model.decision_function(images), scores + model.threshold_)
    np.testing.assert_allclose(maps[1].max(), -scores[1], rtol=0.05)
    assert maps.shape == (2, 64, 64)
    assert np.abs(np.subtract(np.unravel_index(maps[1].argmax(), (64, 64)), (31, 33))).max() <= 6


def test_maps_and_regions_are_in_each_images_own_pixels():
    image = spotted(parts(1, 1), top=48, left=6)[0]
    larger = image.repeat(3, axis=0).repeat(2, axis=1)
    assert [one.shape for one in detector().anomaly_map([image, larger])] == [(64, 64), (192, 128)]
    (part,) = detector().assess([larger])
    (left, top, right, bottom), area, score = part.regions(0)[0]
    assert left <= 12 < 24 <= right <= 80
    assert 70 <= top <= 144 < 162 <= bottom
    assert 12 * 18 < area <= (right - left) * (bottom - top)
    assert score == part.scores[0]


def test_false_alarms_are_near_the_stated_rate():
    assert 0.04 < np.mean(detector().predict(parts(500, 2)) == -1) < 0.16
    assert detector().cautions_ == []


@pytest.mark.parametrize(("n", "rate"), [(20, 0.1), (99, 0.02), (40, 0.005)])
def test_the_threshold_is_right_on_average(n, rate):
    rng = np.random.default_rng(0)
    rates = [np.exp(-threshold_for(rng.exponential(size=n), rate)) for _ in range(600)]
    assert np.mean(rates) == pytest.approx(rate, rel=0.1 if rate * n > 1 else 0.7)


def test_exposure_and_small_shifts_raise_no_alarm_but_a_blank_does():
    images = parts(40, 3)
    for changed in (
        np.uint8(images * 0.7),
        np.uint8(images * 1.3),
        np.roll(images, (1, -2), (1, 2)),
    ):
        assert np.mean(detector().predict(changed) == -1) < 0.3
    blanks = np.stack([np.zeros_like(images[0]), np.full_like(images[0], 255)])
    assert detector().predict(blanks).tolist() == [-1, -1]


def test_the_map_of_a_shifted_part_is_shifted_back():
    model = AnomalyDetector(layout="aligned").fit(parts(12, shape=(256, 256)))
    image = np.roll(spotted(parts(1, 1, (256, 256)), 150, 150), (10, -12), (1, 2))
    peak = np.unravel_index(model.anomaly_map(image)[0].argmax(), (256, 256))
    assert np.abs(np.subtract(peak, (163, 141))).max() <= 8


def test_a_few_bad_parts_are_set_aside():
    images = parts(80)
    for row, corner in ((7, 4), (30, 28), (55, 50)):
        images[[row]] = spotted(images[[row]], corner, corner, gain=0.1)
    model = AnomalyDetector(false_alarm_rate=0.05, **QUICK)
    assert (model.fit_predict(images)[[7, 30, 55]] == -1).all()
    assert np.flatnonzero(model.training_notes_.is_suspect).tolist() == [7, 30, 55]
    assert [caution.kind for caution in model.cautions_] == ["suspects"]
    assert (model.predict(spotted(parts(5, 1))) == -1).all()


def test_the_layout_follows_the_images():
    assert AnomalyDetector().fit(parts(30, shape=(128, 128))).layout_ == "aligned"
    model = AnomalyDetector().fit(parts(30, shape=(128, 128), roams=True))
    assert model.layout_ == "free"


def test_a_small_defect_survives_in_a_long_strip():
    rng, (y, x) = np.random.default_rng(0), np.ogrid[:256, :4096]
    weave = np.float32(128 + 30 * np.sin(x) * np.sin(y))[..., None]
    strips = np.stack([np.uint8(weave + 20 * rng.random(weave.shape, "f4")) for _ in range(7)])
    model = AnomalyDetector(layout="aligned").fit(strips[:6])
    (part,) = model.assess(spotted(strips[6:], 100, 3000, gain=0.6))
    left, top, right, bottom = part.regions(0)[0].box
    assert 2900 < left < 3003 < right < 3100
    assert top < 103 < bottom


@pytest.mark.parametrize(
    ("native", "expected"),
    [
        ((20, 20), [(128, 128)]),
        ((300, 300), [(288, 288)]),
        ((512, 512), [(256, 256), (512, 512)]),
        ((256, 4096), [(128, 2048), (256, 4096)]),
        ((3000, 4000), [(224, 288), (448, 576), (896, 1152)]),
        ((8, 10**6), [(32, 32768)]),
    ],
)
def test_the_sizes_that_are_tried(native, expected):
    assert candidate_shapes(native) == expected
    assert np.prod(expected[-1]) <= MAX_AREA


@pytest.mark.parametrize(("n_channels", "scale"), [(3, 1), (1, 100), (7, 37), (20, 0.003)])
def test_any_depth_and_a_defect_in_one_band(n_channels, scale):
    dtype = np.uint8 if scale == 1 else np.uint16 if scale > 1 else np.float32
    images = list(parts(24, n_channels=n_channels).astype(dtype) * dtype(scale))
    model = AnomalyDetector(false_alarm_rate=0.1, **QUICK).fit(images[:20])
    bad = spotted(np.array(images[20:]), 6, 6, gain=0.3, band=-1)
    assert model.score_samples(list(bad)).max() < model.score_samples(images[20:]).min()
    assert (model.predict(list(bad)) == -1).all()


@pytest.mark.parametrize("layout", ["aligned", "free"])
def test_order_copies_threads_and_files_change_nothing(layout, tmp_path):
    images, new = parts(14), spotted(parts(2, 1))
    model = AnomalyDetector(image_size=64, layout=layout, n_jobs=1).fit(images)
    other = clone(model).set_params(n_jobs=3).fit([*images[::-1], *images[:4]])
    eigenlens.save(other, tmp_path / "m")
    for twin in (other, eigenlens.load(tmp_path / "m"), pickle.loads(pickle.dumps(model))):
        assert (twin.threshold_, twin.n_images_) == (model.threshold_, 14)
        assert np.array_equal(twin.anomaly_map(new), model.anomaly_map(new))
        assert "14 good images are too few to promise 2%" in twin.cautions_[0].message


def test_a_model_grows_no_larger_with_more_images(tmp_path):
    sizes = []
    for model in (detector(), AnomalyDetector(false_alarm_rate=0.5, **QUICK).fit(parts(6))):
        eigenlens.save(model, tmp_path / "m")
        sizes.append((tmp_path / "m").stat().st_size)
    assert abs(sizes[0] - sizes[1]) < 100


def test_images_beyond_the_memory_budget_still_set_the_threshold(monkeypatch):
    monkeypatch.setattr(anomaly, "_MOST_LEARNED", 10)
    model = AnomalyDetector(**QUICK).fit(parts(30))
    assert model.n_images_ == 30
    assert np.isfinite(model.training_notes_.scores).all()


def test_related_images_are_held_out_together():
    assert folds_of(np.array([9, 4, 9, 7, 4])).tolist() == [0, 1, 0, 2, 1]
    frames = parts(6).repeat(6, axis=0)
    frames[:, 0, 0, 0] += np.arange(36, dtype=np.uint8) % 6
    settings = {"false_alarm_rate": 0.2, **QUICK}
    naive = AnomalyDetector(**settings).fit(frames)
    grouped = AnomalyDetector(**settings).fit(frames, groups=np.arange(36) // 6)
    new = parts(30, 1)
    assert np.mean(grouped.predict(new) == -1) < 0.5 < np.mean(naive.predict(new) == -1)


def test_flat_images_give_finite_scores():
    flat = np.arange(6, dtype=np.uint8)[:, None, None] * np.full((40, 40), 40, np.uint8)
    model = AnomalyDetector().fit(flat)
    assert np.isfinite(model.score_samples(flat)).all()


@pytest.mark.parametrize(
    ("settings", "images", "groups", "words"),
    [
        ({}, parts(1).repeat(9, axis=0), None, "at least 5 different good images.*there is 1"),
        ({}, parts(6), [1] * 6, "in one group"),
        ({"false_alarm_rate": 2}, None, None, "false_alarm_rate must be .* not 2"),
        ({"layout": "texture"}, None, None, "layout must be one of"),
        ({"image_size": 2000}, None, None, "2000x2000 is over a detector's limit"),
    ],
)
def test_refusals(settings, images, groups, words):
    with pytest.raises(InputError, match=words):
        AnomalyDetector(**settings).fit(images, groups=groups)


def test_an_unusable_image_is_an_error_or_a_row(tmp_path):
    (tmp_path / "a.png").write_text("no picture")
    images = [parts(1)[0], tmp_path / "a.png"]
    with pytest.raises(eigenlens.UnreadableImageError, match=r"a\.png"):
        detector().predict(images)
    (part,) = detector().assess(iter(images))
    assert list(part.errors) == [1]
    assert np.isnan(part.scores).tolist() == [False, True]


def test_real_defects(data_dir):
    folder = data_dir / "defects" / "wood"
    model = AnomalyDetector().fit(eigenlens.find_images(folder)[0])
    result = eigenlens.evaluate(model, *eigenlens.find_images(folder, split="test"))
    assert min(result.auroc, result.pixel_auroc) > 0.9
