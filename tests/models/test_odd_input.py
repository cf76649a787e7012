"""Tiny and degenerate sets give a sound result, and wrong input a clear message."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from sklearn.exceptions import NotFittedError
from synthetic_images import blotches, textures

from eigenlens import ImageClassifier, InputError, QPCANet, UnreadableImageError

IMAGES, LABELS = textures()
NET = QPCANet(n_filters=4)
MODELS = {
    "default": {},
    "svm": {"features": NET, "image_size": 16},
    "tree": {"features": NET, "image_size": 16, "compress": 4, "head": "tree"},
}


@pytest.fixture(params=MODELS)
def model(request):
    return ImageClassifier(**MODELS[request.param])


def test_a_class_of_one_image(model):
    images, labels = textures((8, 8, 1))
    assert model.fit(images, labels).predict(images[-1:]) == 2
    assert (model.validation_.n_images, model.validation_.n_classes) == (16, 2)
    assert model.class_counts_.tolist() == [8, 8, 1]


def test_one_image_a_class(model):
    assert model.fit(IMAGES[::16], ["a", "b"]).predict(IMAGES[::16]).tolist() == ["a", "b"]
    assert model.validation_ is None


@pytest.mark.parametrize("image", [IMAGES[0], 0 * IMAGES[0]], ids=["picture", "black"])
def test_identical_images_leave_it_undecided(model, image):
    model.fit([image] * 6, [0, 1] * 3)
    assert model.validation_ is None
    assert_allclose(model.predict_proba([image]), 0.5, atol=0.1)


def test_one_picture_under_two_labels(model):
    model.fit([*IMAGES, IMAGES[0]], [*LABELS, 2])
    assert_array_equal(model.predict(IMAGES[1:]), LABELS[1:])


@pytest.mark.parametrize("shape", [(1, 1), (1, 40), (3, 2)])
def test_images_of_very_few_pixels(shape):
    labels = np.arange(16) % 2
    images = np.random.default_rng(0).integers(0, 60, (32, *shape, 3), np.uint8)
    images[1::2, ..., 0] += 150
    assert ImageClassifier().fit(images[:16], labels).score(images[16:], labels) == 1


@pytest.mark.parametrize("side", [16, 100])
def test_images_that_differ_in_one_pixel(side):
    images, labels = blotches(1, (side, side)).repeat(8, axis=0), np.arange(8) % 2
    for number, image in enumerate(images):
        image[3 + number, 3 + 8 * labels[number]] += 2
    proba = ImageClassifier().fit(images, labels).predict_proba(images)
    assert_allclose(proba.sum(axis=1), 1)


@pytest.mark.parametrize(
    "classes", [["007", "10", "2"], [-5, 0, 10**12], [1.0, 2.0, 4.0], ["", "NA", "caf\u00e9"]]
)
def test_labels_come_back_as_given(classes):
    model = ImageClassifier(features=NET).fit(IMAGES, [classes[label] for label in LABELS])
    assert model.predict(IMAGES[::8]).tolist() == model.classes_.tolist() == classes


def test_an_unreadable_file_raises_or_is_left_out(tmp_path):
    paths = [tmp_path / f"{number}.png" for number in range(25)]
    paths[0].write_text("no picture")
    for image, path in zip(IMAGES, paths[1:], strict=True):
        Image.fromarray(image).save(path)
    model, labels = ImageClassifier(recipe="texture"), [-1, *LABELS]
    with pytest.raises(UnreadableImageError, match=r"0\.png"):
        model.fit(paths, labels)
    model.fit(paths, labels, groups=np.arange(25) // 2, skip_unreadable=True)
    assert model.classes_.tolist() == [0, 1, 2]
    assert model.training_notes_.positions.tolist() == list(range(1, 25))
    assert_array_equal(model.predict(paths[1:]), LABELS)
    with pytest.raises(UnreadableImageError, match=r"0\.png"):
        model.predict(paths)


@pytest.mark.parametrize(
    ("X", "y", "quoted"),
    [
        (IMAGES, ["cat"] * 24, "1 class: cat"),
        ([], [], "No images"),
        (IMAGES, LABELS[1:], "24.*23"),
        (IMAGES.transpose(0, 3, 1, 2), LABELS, r"\(24, 3, 16, 16\)"),
        (IMAGES.reshape(24, -1), LABELS, r"\(24, 768\)"),
        (IMAGES * np.nan, LABELS, "empty"),
        ("photos", LABELS, "find_images"),
    ],
)
def test_wrong_training_input_is_named(X, y, quoted):
    with pytest.raises(InputError, match=quoted):
        ImageClassifier().fit(X, y)


@pytest.mark.parametrize(
    ("X", "quoted"),
    [
        (IMAGES[..., :2], r"3 channels.*\(16, 16, 2\)"),
        (IMAGES[..., 0], r"3 channels.*\(16, 16, 1\)"),
        (IMAGES.transpose(0, 3, 1, 2), "channels-first"),
        (IMAGES + np.inf, "empty"),
        (IMAGES * 7.3, "8-bit.*float64"),
        (IMAGES[0], r"\(16, 16, 3\)"),
    ],
)
def test_wrong_input_to_a_model_is_named(X, quoted):
    model = ImageClassifier(features=NET, validate=False).fit(IMAGES, LABELS)
    with pytest.raises(InputError, match=quoted):
        model.predict(X)


@pytest.mark.parametrize(
    ("settings", "quoted"),
    [
        ({"recipe": "magic"}, "'texture'.*'magic'"),
        ({"recipe": "texture", "features": NET}, "features.*'texture'"),
        ({"features": "qpcanet"}, "'qpcanet'"),
        ({"head": "mlp"}, "'svm'.*'mlp'"),
        ({"compress": 0}, "compress.*0"),
        ({"image_size": 10**5}, "image_size.*100000"),
        ({"features": NET, "image_size": 4}, "8x8.*4x4"),
        ({"features": QPCANet(), "image_size": 1024}, "limit.*image size"),
        ({"bands": [4]}, "band 4.*3"),
        ({"validate": "no"}, "'no'"),
    ],
)
def test_impossible_settings_are_quoted(settings, quoted):
    with pytest.raises(InputError, match=quoted):
        ImageClassifier(**settings).fit(IMAGES, LABELS)


@pytest.mark.parametrize("method", ["predict", "predict_proba", "transform", "assess"])
def test_an_unfitted_model_says_so(method):
    with pytest.raises(NotFittedError):
        getattr(ImageClassifier(), method)(IMAGES)


def test_an_oversampled_set_trains_and_no_prototype_is_one_picture():
    images, labels = IMAGES[::2].repeat(25, axis=0), LABELS[::2].repeat(25)
    model = ImageClassifier(recipe="texture").fit(images, labels)
    assert model.score(IMAGES[1::2], LABELS[1::2]) >= 0.75
    rows = model.transform(IMAGES[::2])
    assert np.square(rows[:, :, None] - model.novelty_.reference.points).sum(axis=1).min() > 0.05


def test_a_failed_fit_leaves_the_earlier_model_whole():
    model = ImageClassifier(recipe="color", operating_point=(2, 0.8)).fit(IMAGES, LABELS)
    before = model.predict_proba(IMAGES)
    with pytest.raises(InputError):
        model.fit(IMAGES, 2 - LABELS, groups=LABELS)
    assert_array_equal(model.predict_proba(IMAGES), before)
