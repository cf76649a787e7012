"""Training notices what would make its estimate false, mends it, and says so."""

import io

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image
from synthetic_images import as_bytes, blotches, textures

import eigenlens
from eigenlens import ImageClassifier, InputError, PCANet
from eigenlens._core.intervals import wilson_interval
from eigenlens.images.artefacts import jpeg_quality

LABELS = np.repeat(["bad", "good"], 30)


def jpeg(image, quality):
    file = io.BytesIO()
    Image.fromarray(image).save(file, "JPEG", quality=quality)
    return np.asarray(Image.open(file))


def resized(image, side):
    return np.asarray(Image.fromarray(image).resize((side, side)))


MARKS = {
    "smaller": lambda x: resized(x, 24),
    "enlarged": lambda x: resized(resized(x, 24), 48),
    "more compressed": lambda x: jpeg(x, 60),
    "grey": lambda x: np.asarray(Image.fromarray(x).convert("L").convert("RGB")),
    "bordered": lambda x: np.pad(x[3:-3, 3:-3], ((3, 3), (3, 3), (0, 0))),
}


def marked(words):
    """Pictures whose labels mean nothing, but for the mark on the first class."""
    images = blotches(60, (48, 48), blur=0.8)
    return [*map(MARKS[words], images[:30]), *images[30:]]


@pytest.mark.parametrize("words", MARKS)
def test_a_mark_on_one_class_is_named_and_not_learned(words):
    model = ImageClassifier(recipe="texture").fit(marked(words), LABELS)
    ((kind, message),) = model.cautions_
    assert kind == "shortcut"
    assert f"class 'bad' are {words}" in message
    assert model.validation_.accuracy < 0.75


def test_marks_are_found_in_floats_too():
    model = ImageClassifier(recipe="texture").fit(np.array(marked("more compressed")) / 255, LABELS)
    assert [caution.kind for caution in model.cautions_] == ["shortcut"]
    assert model.validation_.accuracy < 0.75


def test_a_papers_network_is_warned_and_left_as_it_is():
    model = ImageClassifier(features=PCANet(n_filters=4)).fit(marked("bordered"), LABELS)
    assert "may learn that" in model.cautions_[0].message
    assert model.validation_.accuracy > 0.95


@pytest.mark.parametrize("words", MARKS)
def test_a_mark_that_the_classes_share_is_no_shortcut(words):
    assert not ImageClassifier(recipe="color").fit(marked(words), np.arange(60) % 2).cautions_


def test_classes_that_differ_in_grain_raise_no_caution():
    assert not ImageClassifier(recipe="color").fit(*textures((20, 20, 20))).cautions_


@pytest.mark.parametrize("quality", [20, 50, 75, 83])
def test_jpeg_quality_is_read_from_the_pixels(quality):
    image = blotches(1, (100, 90), blur=1.5)[0]
    assert jpeg_quality(jpeg(image, quality)) == pytest.approx(quality, abs=1)
    assert jpeg_quality(image) == 100


def test_crops_are_held_out_together_and_widen_the_interval():
    pictures = blotches(24, (72, 72), blur=2)
    crops = [x[i : i + 56, i : i + 56] for x in pictures for i in range(0, 17, 4)]
    model = ImageClassifier(recipe="texture").fit(crops, np.arange(120) // 60)
    low, high = model.validation_.interval
    assert low < model.validation_.accuracy < min(high, 0.85)  # a leak gives 1
    assert high - low > 1.3 * np.ptp(wilson_interval(model.validation_.accuracy, 120))
    assert "rests on 24 separate pictures" in model.cautions_[0].message


def test_a_loaded_model_keeps_its_operating_point_and_knows_its_images(tmp_path):
    blurs = (0.8, 0.85)
    images, labels = textures((60, 12), blurs=blurs)
    model = ImageClassifier(recipe="texture", operating_point=(1, 0.95)).fit(images, labels)
    assert [caution.kind for caution in model.cautions_] == ["operating_point"]
    eigenlens.save(model, tmp_path / "a.model")
    loaded, (new, _) = eigenlens.load(tmp_path / "a.model"), textures((30, 30), seed=1, blurs=blurs)
    suspicion = loaded.predict_proba(new)[:, 1]
    assert_array_equal(loaded.predict(new), suspicion >= model.operating_point_.threshold)
    assert loaded.predict(new).sum() > np.count_nonzero(suspicion > 0.5)
    mixed = [images[0, ::-1], jpeg(images[1], 95), *new[:4]]
    for recognise, wanted in ((True, [1, 1, 0, 0, 0, 0]), (False, [0] * 6)):
        chunks = loaded.assess(mixed, recognise=recognise)
        assert_array_equal(np.concatenate([chunk.in_training for chunk in chunks]), wanted)


def test_an_operating_point_needs_held_out_images():
    with pytest.raises(InputError, match="validation must be on"):
        ImageClassifier(recipe="color", operating_point=(1, 0.9), validate=False).fit(*textures())


def test_a_mark_that_is_the_class_is_learned_when_the_user_says_so():
    model = ImageClassifier(recipe="texture", sensitive_to="color").fit(marked("grey"), LABELS)
    assert not model.cautions_
    assert model.validation_.accuracy > 0.95


def test_neighbouring_files_that_share_a_scene_give_a_second_figure_and_the_same_model():
    tints = np.random.default_rng(0).uniform(-60, 60, (12, 3)).repeat(8, axis=0)
    images, labels = as_bytes(blotches(96) / 4 + 96 + tints[:, None, None]), np.arange(96) // 24
    order = np.random.default_rng(0).permutation(96)
    model, shuffled = (
        ImageClassifier(recipe="color").fit(images[rows], labels[rows])
        for rows in (slice(None), order)
    )
    assert model.training_notes_.neighbours_accuracy < 0.6 < 0.85 < model.validation_.accuracy
    assert shuffled.training_notes_.neighbours_accuracy is None
    assert_array_equal(model.predict_proba(images), shuffled.predict_proba(images))


@pytest.mark.parametrize(("dtype", "low"), [("u2", 3), ("i2", -32_000)])
def test_a_border_is_found_in_images_that_fill_16_bits(dtype, low):
    images = (np.array(marked("bordered"), int) * 250 + low).astype(dtype)
    model = ImageClassifier(recipe="color").fit(images, LABELS)
    assert "are bordered" in model.cautions_[0].message
    assert model.validation_.accuracy < 0.75
