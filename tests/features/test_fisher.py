"""Fisher vectors of gradient histograms equal their definition, written slowly in float64."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax
from scipy.stats import norm
from synthetic_images import arrows, blotches

from eigenlens import InputError
from eigenlens.features.fisher import GradientFisherVectors, places


def descriptor_at(grey, y, x, cell):
    """Of the 4x4 cells whose middle is at (y, x)."""
    padded = np.pad(grey, 1, "edge")
    down, across = padded[2:, 1:-1] - padded[:-2, 1:-1], padded[1:-1, 2:] - padded[1:-1, :-2]
    angles, cosine = np.arange(8) * np.pi / 4, 0.5**0.5
    along = across[..., None] * np.cos(angles) + down[..., None] * np.sin(angles)
    strengths = np.maximum(along - cosine * np.hypot(down, across)[..., None], 0) / (1 - cosine)
    window = strengths[y - 2 * cell : y + 2 * cell, x - 2 * cell : x + 2 * cell]
    cells = window.reshape(4, cell, 4, cell, 8).mean(axis=(1, 3))
    return np.sqrt(cells / (cells.mean() + 1)).ravel()


@pytest.mark.parametrize(("shape", "cell"), [((37, 29), 2), ((21, 50), 3), ((40, 90), 4)])
@pytest.mark.parametrize("chequered", [False, True])
def test_the_features_are_their_definition(shape, cell, chequered):
    images = blotches(8, shape, channels=1)
    extractor = GradientFisherVectors(cell_size=cell, symmetric=False, chequered=chequered).fit(
        images
    )
    words, grey, descriptors = extractor.vocabulary_, images[0, ..., 0].astype(float), []
    while min(grey.shape) >= 4 * cell:
        rows, columns = (range(2 * cell, (n // cell - 1) * cell, cell) for n in grey.shape)
        step = 2 * cell if chequered and not descriptors else cell
        middles = [(y, x) for y in rows for x in columns if (y + x) % step == 0]
        descriptors += [descriptor_at(grey, y, x, cell) for y, x in middles]
        height, width = (n // 2 for n in grey.shape)
        grey = grey[: 2 * height, : 2 * width].reshape(height, 2, width, 2).mean(axis=(1, 3))
    points = np.array(descriptors[len(descriptors) % 4 :]) @ words.axes - words.centre
    deviations = np.sqrt(words.variances)
    densities = norm.logpdf(points[:, None], words.means, deviations).sum(axis=2)
    shares = softmax((densities + np.log(words.priors)) / 3, axis=1)[..., None]
    u = (points[:, None] - words.means) / deviations
    gradients = np.hstack([(shares * u).mean(axis=0), (shares * (u * u - 1)).mean(axis=0) / 2**0.5])
    (found,) = extractor.transform(images[:1])
    expected = (gradients / np.sqrt(words.priors)[:, None]).ravel()
    assert_allclose(found * np.abs(found), expected, atol=0.01 * np.abs(expected).max())


def test_views_are_shared_out_evenly_and_hide_a_turn():
    for chequered in (False, True):
        assert np.ptp(np.bincount(places(128, 128, 4, True, chequered)[:, 2], minlength=8)) <= 8
    images, _ = arrows(6)
    images = images.repeat(3, axis=1).repeat(3, axis=2)

    def change(symmetric):
        extractor = GradientFisherVectors(cell_size=2, symmetric=symmetric).fit(images)
        turned = extractor.transform(np.rot90(images, axes=(1, 2)))
        return np.square(extractor.transform(images) - turned).mean()

    assert change(True) < 0.4 * change(False)


def test_flat_images_give_finite_features():
    images = np.full((4, 24, 24), 7, np.uint8)
    assert np.isfinite(GradientFisherVectors().fit_transform(images)).all()


@pytest.mark.parametrize(("chequered", "least"), [(False, 20), (True, 24)])
def test_the_smallest_image_that_is_taken_has_descriptors(chequered, least):
    extractor = GradientFisherVectors(chequered=chequered).fit(
        images := blotches(4, (least, least))
    )
    assert np.isfinite(extractor.transform(images)).all()
    with pytest.raises(InputError, match="do not fit"):
        extractor.transform(images[:, 1:])
