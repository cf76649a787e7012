import numpy as np

from eigenlens.images.preview import preview

RAMP = np.tile(np.linspace(0, 1, 64), (64, 1))


def test_one_bright_band_does_not_bury_the_others_in_its_noise():
    noise = np.random.default_rng(0).normal(50_000, 2_000, RAMP.shape)
    image = np.dstack([noise, 100 + 300 * RAMP, 400 - 300 * RAMP]).astype(np.uint16)
    bright, green, blue = preview(image, 64).reshape(-1, 3).std(axis=0)
    assert min(green, blue) > 70
    assert bright < 15


def test_a_deep_photograph_keeps_its_colours():
    image = (np.dstack([0.4 + 0.6 * RAMP, 0.5 * RAMP, 0.5 * RAMP]) * 65535).astype(np.uint16)
    np.testing.assert_allclose(preview(image, 64), image / 257, atol=3)


def test_missing_pixels_are_black_and_leave_the_range_alone():
    image = np.pad(RAMP, ((0, 64), (0, 0)), constant_values=-9999)[..., None]
    masked = preview(image, 64, image[..., 0] >= 0)
    assert np.array_equal(masked, preview(np.where(image < 0, np.nan, image), 64))
    assert not masked[32:].any()
    np.testing.assert_allclose(masked[5, :, 0], np.linspace(0, 255, 32), atol=3)
