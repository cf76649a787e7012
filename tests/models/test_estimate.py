"""The estimate, the probabilities and the alarm for unfamiliar images can be believed."""

import io
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import accuracy_score, balanced_accuracy_score
from sklearn.neighbors import KNeighborsClassifier
from synthetic_images import arrows, as_bytes, blotches, textures

from eigenlens import ImageClassifier, PCANet, QPCANet
from eigenlens.evaluation.scores import calibration

NET = QPCANet(n_filters=5, pooling="image", symmetric=True, sqrt=True)
MODELS = {
    "default": {},
    "svm": {"features": NET},
    "foreign": {"features": NET, "head": KNeighborsClassifier(1)},
    "compressed": {"features": NET, "compress": 12, "head": "ridge"},
    "foreign compression": {"features": NET, "compress": LinearDiscriminantAnalysis()},
}


def unrelated(n):
    """Pictures whose labels mean nothing."""
    return blotches(n, (24, 24), blur=1.5), np.arange(n) % 4


def jpeg(image):
    file = io.BytesIO()
    Image.fromarray(image).save(file, "JPEG", quality=90)
    return np.asarray(Image.open(file))


def unfamiliar(model, images):
    return np.concatenate([chunk.unfamiliar for chunk in model.assess(images)])


@pytest.mark.parametrize("name", MODELS)
def test_meaningless_labels_give_chance_and_no_confidence(name):
    model = ImageClassifier(**MODELS[name]).fit(*unrelated(80))
    assert model.validation_.chance == 0.25
    assert model.validation_.accuracy <= 0.4
    assert model.predict_proba(blotches(40, (24, 24), seed=1, blur=1.5)).max(axis=1).mean() <= 0.45


COPIES = {
    "exact": lambda image: image,
    "flipped": np.fliplr,
    "turned": np.rot90,
    "saved again": jpeg,
    "enlarged": lambda image: np.asarray(Image.fromarray(image).resize((48, 48))),
}


@pytest.mark.parametrize(
    ("name", "copy"),
    [*(("default", copy) for copy in COPIES), ("svm", "flipped"), ("foreign", "exact")],
)
def test_copies_do_not_inflate_the_estimate(name, copy):
    images, labels = unrelated(40)
    both = [*images, *map(COPIES[copy], images)]
    model = ImageClassifier(**MODELS[name]).fit(both, np.tile(labels, 2))
    # Chance is 0.25 ± 0.07 on 40 pictures, and the best of several recipes is kept; a leak gives 1.
    assert model.validation_.accuracy <= 0.55
    groups = model.training_notes_.groups
    assert_array_equal(groups[:40], groups[40:])
    assert len(set(groups)) == 40


@pytest.mark.parametrize(("n_pictures", "repeats"), [(16, 1), (16, 3), (4, 1)])
def test_a_set_augmented_by_every_flip_and_turn_is_not_flattered(n_pictures, repeats):
    images, labels = unrelated(n_pictures)
    views = [np.rot90(x, turns, (1, 2)) for x in (images, images[:, ::-1]) for turns in range(4)]
    model = ImageClassifier(features=NET, head="ridge")
    model.fit(np.concatenate(views * repeats), np.tile(labels, 8 * repeats))
    assert model.validation_ is None or model.validation_.accuracy <= 0.6


def scenes():
    """Four tiles from each of 24 scenes, whose tints have nothing to do with their labels."""
    groups = np.repeat(np.arange(24), 4)
    tints = np.random.default_rng(0).uniform(-50, 50, (24, 3))
    return as_bytes(blotches(96) / 4 + 96 + tints[groups, None, None]), groups % 4, groups


def test_groups_keep_related_images_on_one_side():
    images, labels, groups = scenes()
    flattered = ImageClassifier().fit(images, labels)
    honest = ImageClassifier().fit(images, labels, groups=[f"scene {g}" for g in groups])
    assert flattered.validation_.accuracy >= 0.8
    assert honest.validation_.accuracy <= 0.45
    assert honest.validation_.n_images == 96


def test_a_blank_tile_in_every_scene_does_not_cancel_the_estimate():
    (images, labels), groups = textures((12, 12, 12)), np.arange(36) // 4
    images[::4] = 0
    model = ImageClassifier(recipe="texture").fit(images, labels, groups=groups)
    assert model.validation_ is not None
    assert model.validation_.accuracy >= 0.7


def test_classes_of_one_group_each_cannot_be_judged():
    images, labels = textures()
    model = ImageClassifier().fit(images, labels, groups=labels)
    assert model.validation_ is None
    assert model.score(*textures(seed=1)) >= 0.9


def similar_grains(name, n_each, seed):
    """Classes that the model often mistakes for each other."""
    blurs = (0.7, 0.85, 1.0) if name == "default" else (0.5, 0.8, 1.3)
    return textures((n_each,) * 3, seed=seed, blurs=blurs)


@cache
def subtle(name):
    return ImageClassifier(**MODELS[name]).fit(*similar_grains(name, 70, seed=0))


@pytest.mark.parametrize("name", ["default", "svm", "compressed"])
def test_the_estimate_and_the_confidence_match_new_images(name):
    model, (new, labels) = subtle(name), similar_grains(name, 200, seed=1)
    proba = model.predict_proba(new)
    is_right = proba.argmax(axis=1) == labels
    assert 0.45 < is_right.mean() < 0.97
    assert model.validation_.accuracy == pytest.approx(is_right.mean(), abs=0.1)
    assert calibration(is_right, proba.max(axis=1)).error <= 0.12  # for so few images


@pytest.mark.parametrize("name", MODELS)
def test_familiar_images_are_seldom_flagged(name):
    assert unfamiliar(subtle(name), similar_grains(name, 60, seed=2)[0]).mean() <= 0.1


@pytest.mark.parametrize("name", MODELS)
def test_images_of_another_kind_are_flagged(name):
    others = arrows(10)[0][..., None].repeat(3, axis=3)
    assert unfamiliar(subtle(name), others).mean() >= 0.95


def test_rare_classes_are_predicted_and_weighed_in_the_balanced_accuracy():
    blurs = (0.7, 0.9, 1.15)
    images, labels = textures((100, 5, 5), blurs=blurs)
    model = ImageClassifier(sensitive_to="sharpness").fit(images, labels)
    new, new_labels = textures((20, 20, 20), seed=1, blurs=blurs)
    is_right = model.predict(new) == new_labels
    assert is_right.reshape(3, 20).mean(axis=1).min() >= 0.5
    held_out, validation = model.training_notes_.held_out_proba.argmax(axis=1), model.validation_
    assert validation.accuracy == pytest.approx(accuracy_score(labels, held_out))
    assert validation.balanced_accuracy == pytest.approx(balanced_accuracy_score(labels, held_out))
    assert validation.chance == pytest.approx(100 / 110)


@pytest.mark.parametrize("settings", [{"recipe": "texture"}, {"features": PCANet(n_filters=4)}])
def test_assess_agrees_with_predict_and_keeps_rows_for_bad_images(settings, tmp_path):
    images, labels = textures()
    model = ImageClassifier(**settings).fit(images, labels)
    new = blotches(1, (20, 30))[0]
    chunks = list(model.assess(iter([images[3], tmp_path / "gone.png", new, new[..., :2]])))
    proba = np.vstack([chunk.proba for chunk in chunks])
    assert_allclose(proba[::2], model.predict_proba([images[3], new]), atol=1e-4)
    assert np.isnan(proba[1::2]).all()
    gone, channels = (str(error) for chunk in chunks for error in chunk.errors.values())
    assert "gone.png" in gone
    assert "(20, 30, 2)" in channels
    assert np.concatenate([c.in_training for c in chunks]).tolist() == [True, False, False, False]


def test_unfamiliar_images_are_flagged_even_if_all_training_was_one_group():
    model = ImageClassifier(recipe="texture").fit(*textures((20,) * 3), groups=["scene"] * 60)
    assert unfamiliar(model, arrows(5)[0][..., None].repeat(3, axis=3)).mean() >= 0.95


def test_a_very_thin_image_does_not_stop_the_others_being_assessed():
    net = QPCANet(n_filters=3, patch_size=7, pooling="image", n_scales=3)
    images = [*blotches(5, (40, 40)), *blotches(1, (41, 40))]
    model = ImageClassifier(features=net).fit(images, [0, 1] * 3)
    chunks = model.assess([blotches(1, (900, 6))[0], images[0]])
    assert np.vstack([chunk.proba for chunk in chunks])[1].argmax() == 0


@pytest.mark.parametrize("coarser", [0.8, 0.84])
def test_the_estimate_is_not_pessimistic_with_two_groups_a_class(coarser):
    blurs, groups, shortfalls = (0.8, coarser), np.arange(60) // 15, []
    new = textures((80, 80), seed=9, blurs=blurs)
    for seed in range(3):  # one estimate from 60 images is noisy
        images, labels = textures((30, 30), seed=seed, blurs=blurs)
        model = ImageClassifier(recipe="texture").fit(images, labels, groups=groups)
        shortfalls.append(model.score(*new) - model.validation_.accuracy)
    assert np.mean(shortfalls) <= 0.2
