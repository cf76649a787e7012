"""With no settings, the classifier notices how classes differ, whatever form the images have."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from synthetic_images import arrows, blotches, layouts, textures, tints

from eigenlens import ImageClassifier, InputError
from eigenlens.images.preprocess import Sizing
from eigenlens.models.recipes import Recipe

IMAGES, LABELS = textures()
NEW, NEW_LABELS = textures(seed=1)


@pytest.mark.parametrize(
    ("make", "recipe"),
    [
        (arrows, None),
        (arrows, "oriented"),
        (tints, None),
        (tints, "color"),
        (layouts, None),
        (layouts, "layout"),
    ],
)
def test_orientation_colour_and_layout_are_noticed(make, recipe):
    model = ImageClassifier(recipe=recipe).fit(*make(10))
    assert model.score(*make(10, seed=1)) >= 0.9
    assert model.validation_.accuracy >= 0.9
    assert recipe in (None, model.recipe_.name)
    assert model.recipe_.name in model.recipe_.describe()


def test_the_texture_recipe_ignores_flips_and_turns():
    model = ImageClassifier(recipe="texture").fit(IMAGES, LABELS)
    assert model.score(NEW, NEW_LABELS) >= 0.95
    turned = np.rot90(NEW[:, ::-1], axes=(1, 2))
    assert_allclose(model.predict_proba(turned), model.predict_proba(NEW), atol=0.05)


def test_an_earlier_recipe_gives_the_earlier_model():
    first = ImageClassifier().fit(*arrows(6))
    again = ImageClassifier(recipe=first.recipe_).fit(*arrows(6))
    new, _ = arrows(3, seed=1)
    assert again.recipe_.describe() == first.recipe_.describe()
    assert_allclose(again.predict_proba(new), first.predict_proba(new), atol=1e-4)


def test_mixed_sizes_and_shapes():
    def mixed(seed):
        shapes = [(24, 24), (20, 31), (29, 19)]
        sets = [textures((4, 4), shape, seed=(seed, *shape), blurs=(0, 2)) for shape in shapes]
        return [image for images, _ in sets for image in images], np.tile(sets[0][1], 3)

    model = ImageClassifier().fit(*mixed(0))
    assert model.score(*mixed(1)) >= 0.9
    odd = [blotches(1, shape)[0] for shape in [(1, 1), (2, 300), (300, 1), (600, 700)]]
    assert_allclose(model.predict_proba(odd).sum(axis=1), 1)


@pytest.mark.parametrize("channels", [1, 2, 4, 13])
def test_every_band_counts(channels):
    def only_the_last_band_tells(seed):
        images = blotches(16, channels=channels, seed=seed)
        images[..., -1:], labels = textures((8, 8), channels=1, seed=seed, blurs=(0, 3))
        return images, labels

    model = ImageClassifier().fit(*only_the_last_band_tells(0))
    assert model.score(*only_the_last_band_tells(1)) >= 0.9


def test_hyperspectral_images_train_or_are_told_to_choose_bands():
    images, labels = textures((3, 3), (20, 24), channels=200)
    try:
        outcome = ImageClassifier().fit(images, labels).score(images, labels)
    except InputError as error:
        outcome = "bands" in str(error)
    assert outcome == 1


def test_bands_picks_channels():
    images, labels = textures(channels=5)
    picked = ImageClassifier(recipe="texture", bands=[5, 2]).fit(images, labels)
    sliced = ImageClassifier(recipe="texture").fit(images[..., [4, 1]], labels)
    assert_allclose(picked.predict_proba(images), sliced.predict_proba(images[..., [4, 1]]))


def test_grey_is_the_same_however_it_is_stored():
    grey, new = IMAGES[..., 0], NEW[..., 0]
    expected = ImageClassifier().fit(grey, LABELS).predict_proba(new)
    for store in (
        lambda x: x[..., None].repeat(3, axis=3),
        lambda x: [Image.fromarray(a).convert("RGB" if i % 2 else "L") for i, a in enumerate(x)],
    ):
        found = ImageClassifier().fit(store(grey), LABELS).predict_proba(store(new))
        assert_allclose(found, expected, atol=1e-4)


def test_twelve_bits_train_as_well_as_eight():
    def deepened(images, labels):
        noise = np.random.default_rng(0).integers(0, 16, images.shape, np.uint16)
        return images.astype(np.uint16) * 16 + noise, labels

    for make in (tints, layouts):
        deep = ImageClassifier().fit(*deepened(*make(6)))
        assert deep.score(*deepened(*make(6, seed=1))) >= 0.9


def test_order_threads_and_floats_change_nothing():
    (images, labels), (new, _) = arrows(6), arrows(4, seed=1)
    order = np.random.default_rng(0).permutation(len(labels))
    first = ImageClassifier(n_jobs=1).fit(images, labels)
    second = ImageClassifier(n_jobs=3).fit(images[order] / 255, labels[order])
    assert first.validation_ == second.validation_
    assert_allclose(second.predict_proba(new / 255), first.predict_proba(new), atol=1e-4)
    assert_array_equal(second.training_notes_.labels, labels[order])
    held_out = first.training_notes_.held_out_proba[order]
    assert_allclose(second.training_notes_.held_out_proba, held_out, atol=1e-4)


def test_the_shares_in_a_description_sum_to_100():
    weights = {"texture": 0.657, "grain": 0.286, "color": 0.057}
    recipe = Recipe("texture", weights, dict.fromkeys(weights, Sizing(side=128)))
    assert re.findall(r"(\d+)%", recipe.describe()) == ["66", "28", "6"]
