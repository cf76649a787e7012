import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, ndimage

from eigenlens.features.covariance import ContrastCovariance


def cell_means(plane, cell, shape):
    whole = plane[: shape[0] * cell, : shape[1] * cell]
    return whole.reshape(shape[0], cell, shape[1], cell).mean(axis=(1, 3))


def reference(image):
    shape, measures = (image.shape[1] // 4, image.shape[2] // 4), []
    for cell in (4, 2, 1):
        down, across = (
            ndimage.correlate1d(image[:3], [-1, 0, 1], axis=axis, mode="nearest") for axis in (1, 2)
        )
        peak = -ndimage.laplace(image[0], mode="nearest")
        strengths = [*np.hypot(down, across), peak.clip(0), (-peak).clip(0)]
        measures += [np.log1p(cell_means(plane, cell, shape)) for plane in strengths]
        if cell > 1:
            doubled = (across[0] + 1j * down[0]) ** 2
            energy = cell_means(np.abs(doubled), cell, shape)
            measures.append(2 * np.abs(cell_means(doubled, cell, shape)) / (energy + 4))
            half = image.shape[1] // 2, image.shape[2] // 2
            image = np.array([cell_means(plane, 2, half) for plane in image])
    cells = np.array([*measures, image[0] / 40, *image[1:] / 10])
    around = ndimage.uniform_filter(cells, (1, 3, 3), mode="nearest")
    unlike = ndimage.uniform_filter(np.abs(cells - around), (1, 3, 3), mode="nearest")
    values = np.concatenate([around, 2 * unlike]).reshape(2 * len(cells), -1)
    logarithm = linalg.funm(np.cov(values, bias=True) + 1e-3 * np.eye(len(values)), np.log)
    scaled = np.sqrt(2 - np.eye(len(values))) * logarithm
    return np.concatenate([scaled[np.triu_indices(len(values))], 2 * values.mean(axis=1)])


@pytest.mark.parametrize("shape", [(3, 64, 64), (1, 45, 71), (5, 39, 50)])
def test_the_descriptor_is_its_definition(shape):
    images = np.random.default_rng(0).uniform(0, 255, (2, *shape))
    images = ndimage.gaussian_filter(images, (0, 0, 1, 1))
    expected = [reference(image) for image in images]
    extractor = ContrastCovariance()
    extractor.axes_ = np.eye(images.shape[1], dtype=np.float32)
    (found,) = extractor.finish(extractor.pool(extractor.encode(images.astype(np.float32))))
    assert_allclose(found.array, expected, atol=0.01)
