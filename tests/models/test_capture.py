"""The default ignores how an image was captured, unless told not to, and keeps no image."""

import numpy as np
import pytest
from synthetic_images import as_bytes, blotches, layouts, textures

from eigenlens import ImageClassifier, InputError, QPCANet, save
from eigenlens._core.matrix import dense
from eigenlens.images.perturb import PERTURBATIONS
from eigenlens.storage.model_file import read_contents


def stripes(n_each, noises, seed):
    """Two faint patterns under blotches; each class was taken with its own amount of grain."""
    rng, labels = np.random.default_rng(seed), np.repeat([0, 1], n_each)
    waves = np.sin(
        np.arange(32) * np.array([[0.5], [0.8]])[labels] + rng.uniform(0, 7, (2 * n_each, 1))
    )
    images = blotches(2 * n_each, (32, 32), seed=seed, blur=3) + 12 * waves[:, None, :, None]
    grain = np.take(noises, labels)[:, None, None, None] * rng.standard_normal(images.shape)
    return as_bytes(images + grain), labels


def test_grain_that_comes_with_a_class_in_training_is_not_learned():
    training, another_day = stripes(30, (0, 4), seed=0), stripes(30, (4, 0), seed=1)
    assert ImageClassifier().fit(*training).score(*another_day) >= 0.9
    assert ImageClassifier(sensitive_to="all").fit(*training).score(*another_day) <= 0.3


def differing_in(quality, seed):
    labels = np.arange(40) % 2
    images = blotches(40, (24, 24), seed=seed, blur=1.5) / 2 + 64
    if quality == "grain":
        noise = np.random.default_rng(seed).standard_normal(images.shape)
        return as_bytes(images + (1 + labels[:, None, None, None]) * noise), labels
    if quality == "brightness":
        return as_bytes(images * (1 + 0.15 * labels[:, None, None, None])), labels
    return textures((20, 20), (24, 24), seed=seed, blurs=(1, 1.3))


@pytest.mark.parametrize("quality", ["grain", "brightness", "sharpness"])
def test_a_quality_that_is_the_class_can_be_named(quality):
    model = ImageClassifier(sensitive_to=quality).fit(*differing_in(quality, 0))
    assert model.score(*differing_in(quality, 1)) >= 0.95


def test_an_unknown_quality_is_quoted():
    with pytest.raises(InputError, match=r"'grain'.*'noise'"):
        ImageClassifier(sensitive_to=["noise"]).fit(*textures())


@pytest.mark.parametrize("name", PERTURBATIONS)
@pytest.mark.parametrize("shape", [(20, 31, 3), (1, 1, 1), (9, 2, 5)])
@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_a_perturbed_image_keeps_its_form(name, shape, dtype):
    image = np.random.default_rng(0).integers(0, 256, shape).astype(dtype)
    changed = PERTURBATIONS[name](image, np.random.default_rng(0))
    assert (changed.shape, changed.dtype) == (shape, dtype)
    assert np.abs(changed.astype(float) - image).mean() < 128


def arrays_of(model, folder):
    save(model, folder / "a.model")
    return read_contents(folder / "a.model")[1]


@pytest.mark.parametrize(
    "settings", [{}, {"recipe": "layout"}, {"recipe": "color"}, {"features": QPCANet(n_filters=4)}]
)
def test_no_array_in_a_default_model_has_a_row_for_each_image(settings, tmp_path):
    def sizes(n_each):
        model = ImageClassifier(**settings).fit(*layouts(n_each))
        arrays = arrays_of(model, tmp_path)
        return model, {name: a.shape for name, a in arrays.items() if "fingerprints" not in name}

    model, shapes = sizes(19)
    n_images = model.class_counts_.sum()
    assert [name for name, shape in shapes.items() if n_images in shape] == []
    # Nor is any prototype close to a single image.
    features = dense(model.transform(layouts(19)[0]))
    gaps = np.square(features[:, :, None] - model.novelty_.reference.points).sum(axis=1)
    assert gaps.min() > 0.05 * np.median(gaps.min(axis=1))


def test_a_model_stops_growing(tmp_path):
    def n_bytes(n_each):
        model = ImageClassifier(recipe="color").fit(*textures((n_each, n_each), (8, 8)))
        return sum(
            a.nbytes for n, a in arrays_of(model, tmp_path).items() if "fingerprints" not in n
        )

    assert n_bytes(800) == pytest.approx(n_bytes(200), rel=0.03)
