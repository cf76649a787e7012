"""Cell sums, and the maps of evidence that are made of them."""

from functools import cache

import numpy as np
import pytest
from pictures import KINDS, mosaic, texture, textures
from sklearn.preprocessing import FunctionTransformer

from eigenlens import ImageClassifier, InputError, PCANet, QPCANet, find_images, load_images
from eigenlens._core.matrix import dense, stack
from eigenlens.features.cells import Cells
from eigenlens.features.color import ColorHistogram
from eigenlens.features.fisher import GradientFisherVectors
from eigenlens.features.planes import as_planes

IMAGES, LABELS = textures(6)
EXTRAS = {"color_histogram": True, "contrast_covariance": True, "contrast": True}
HISTOGRAMS = {"sqrt": True, "normalize": "block"}


@cache
def default_model():
    return ImageClassifier(recipe="texture").fit(IMAGES, LABELS)


def share_on_the_left(evidence):
    return evidence[:, : evidence.shape[1] // 2].sum() / evidence.sum()


@pytest.mark.parametrize(
    "extractor",
    [
        QPCANet(
            n_filters=3,
            pooling="image",
            n_scales=2,
            symmetric=True,
            max_pixels=900,
            **HISTOGRAMS,
            **EXTRAS,
        ),
        PCANet(n_filters=(2, 3), pooling="image"),
        PCANet(n_filters=3, block_size=(8, 5), n_scales=2, **HISTOGRAMS, **EXTRAS),
        QPCANet(n_filters=2, pooling="pyramid", block_size=12),
        GradientFisherVectors(cell_size=2),
        ColorHistogram(),
    ],
    ids=lambda extractor: type(extractor).__name__,
)
def test_the_cells_of_an_image_add_up_to_its_features(extractor):
    extractor.fit(IMAGES[::3])
    cells = Cells(np.array([0, 3.3, 17, 32]), np.array([0, 9, 32]), (32, 32))
    sums = extractor.cell_sums(as_planes([IMAGES[1]])[0], cells)
    found = stack(extractor.from_sums([own.sum(axis=(0, 1))[None] for own in sums]))
    wanted = dense(extractor.transform(IMAGES[1:2]))
    np.testing.assert_allclose(dense(found.to_array()), wanted, atol=5e-3, rtol=1e-4)


def test_the_evidence_for_each_of_two_textures_lies_in_its_own_half():
    image = mosaic([["dots", "stripes"]], seed=4)
    dots, stripes = default_model().explain([image, image], ["dots", "stripes"])
    assert (dots.shape, dots.dtype, dots.min()) == ((32, 64), np.float32, 0)
    assert share_on_the_left(dots) > 0.9 > 0.1 > share_on_the_left(stripes)
    (own,) = default_model().explain([image])
    assert np.array_equal(
        own, default_model().explain([image], default_model().predict([image]))[0]
    )


@pytest.mark.parametrize(
    "settings",
    [
        {"recipe": "layout"},
        {"recipe": "object", "head": "ridge"},
        {"features": PCANet(n_filters=4)},
        {"features": PCANet(n_filters=6, block_size=4), "head": "ridge"},
    ],
    ids=["layout", "object", "blocks", "blocks under a kernel"],
)
def test_features_that_are_tied_to_places_point_at_what_differs(settings):
    rng = np.random.default_rng(0)
    background = texture("noise", rng)[:, 16:]
    images = [np.hstack([image[:, :16], background]) for image in IMAGES]
    model = ImageClassifier(**settings).fit(images, LABELS)
    assert share_on_the_left(sum(model.explain(images[::6]))) > 0.8


def test_what_cannot_be_explained_is_refused():
    flatten = FunctionTransformer(lambda images: images.reshape(len(images), -1))
    with pytest.raises(InputError, match="not sums over pixels"):
        ImageClassifier(features=flatten).fit(IMAGES, LABELS).explain(IMAGES[:1])
    with pytest.raises(InputError, match="no class 'sky'"):
        default_model().explain(IMAGES[:1], "sky")
    with pytest.raises(InputError, match="2 images, but 3 classes"):
        default_model().explain(IMAGES[:2], KINDS)


def test_on_real_textures(data_dir):
    paths, labels = find_images(data_dir / "folders" / "usptex" / "train")
    model = ImageClassifier(recipe="texture").fit(paths[:40], labels[:40])
    paths, labels = (own[:80:8] for own in find_images(data_dir / "folders" / "usptex" / "test"))
    images = load_images(paths)
    joined = np.concatenate([images, np.roll(images, 1, axis=0)], axis=2)
    assert np.mean([*map(share_on_the_left, model.explain(joined, labels))]) > 0.9
