import numpy as np
import pytest
from scipy import ndimage

from eigenlens import InputError
from eigenlens.features.energies import (
    N_ENERGIES,
    WINDOW,
    CellEnergies,
    color_mixing,
    signed_energies,
    smooth,
)

RNG = np.random.default_rng(0)


@pytest.mark.parametrize(("cell", "n_filters"), [(2, 16), (4, 1), (8, 12)])
def test_signed_energies_follow_their_definition(cell, n_filters):
    plane, bank = RNG.normal(size=(27, 41)), RNG.normal(size=(n_filters, 5, 5))
    responses = np.dstack([ndimage.correlate(plane, taps, mode="nearest") for taps in bank])
    squares = np.dstack([responses.clip(0), responses.clip(None, 0)]) ** 2
    rows, columns = 27 // cell, 41 // cell
    cells = squares[: rows * cell, : columns * cell].reshape(rows, cell, columns, cell, -1)
    found = signed_energies(plane, bank, cell)
    np.testing.assert_allclose(found, cells.mean(axis=(1, 3)), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("shape", [(2, 4, 4), (1, 9), (3, 7, 12)])
def test_smoothing_is_the_window_along_both_axes(shape):
    expected = maps = RNG.normal(size=shape)
    for axis in (-1, -2):
        expected = ndimage.correlate1d(expected, WINDOW, axis, mode="nearest")
    np.testing.assert_allclose(smooth(maps), expected, atol=1e-6)


def test_exposure_cancels_and_polarity_does_not():
    images = RNG.integers(90, 110, (3, 32, 48, 3), dtype=np.uint8)
    extractor = CellEnergies().fit(images)
    planes = images[:1].transpose(0, 3, 1, 2).astype(np.float32)
    cells = extractor.encode(planes)
    assert cells.shape == (1, *extractor.cells_shape()) == (1, 4, 6, N_ENERGIES + 4)
    np.testing.assert_allclose(extractor.encode(planes * 0.4), cells, atol=1e-3)
    dark, bright = planes.copy(), planes.copy()
    dark[..., 16, :] /= 2
    bright[..., 16, :] *= 1.7
    assert np.abs(extractor.encode(dark) - extractor.encode(bright))[..., :24].max() > 0.05


def test_every_band_counts_in_one_colour():
    assert color_mixing(1).shape == (0, 1)
    assert np.array_equal(color_mixing(4), np.eye(4))
    assert np.array_equal((color_mixing(100) > 0).sum(axis=0), np.ones(100))
    np.testing.assert_allclose(color_mixing(100).sum(axis=1), np.ones(12), rtol=1e-6)


def test_a_size_that_cells_do_not_tile_is_refused():
    with pytest.raises(InputError, match=r"multiple of 8 .* not 33x48"):
        CellEnergies().fit(np.zeros((2, 33, 48), np.uint8))
