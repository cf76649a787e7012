"""The pixel contract."""

import numpy as np
import pytest
from PIL import Image

from eigenlens import InputError
from eigenlens.images.resize import resize, resize_each, shrink
from eigenlens.images.scan import digest, scan
from eigenlens.images.source import ImageSource

IMAGES = np.random.default_rng(0).integers(0, 256, (6, 40, 50, 3), dtype=np.uint8)
IMAGES[0] = 0
IMAGES[1] = IMAGES[1] > 128  # so dark that, alone, it could be mistaken for floats from 0 to 1
TWELVE_BIT = np.rint(IMAGES * (4095 / 255)).astype(np.uint16)
TWINS = {
    "float64": IMAGES / 255,
    "float32": IMAGES / np.float32(255),
    "float16": (IMAGES / 255).astype(np.float16),
    "big-endian": (IMAGES / 255).astype(">f4"),
    "floats to 255": IMAGES.astype(np.float32),
    "int64": IMAGES.astype(np.int64),
    "16-bit": IMAGES * np.uint16(257),
}


def learn(X, **options):
    return scan(ImageSource(X, **options), n_jobs=1)


def read_all(rule, X, **options):
    source = ImageSource(X, **options)
    return np.stack([rule.read(source, i) for i in range(len(source))])


@pytest.mark.parametrize("name", TWINS)
@pytest.mark.parametrize("min_side", [None, 8])
def test_eight_bit_pictures_in_wider_types_are_their_twins(name, min_side):
    X = TWINS[name]
    if min_side and name == "floats to 255":
        X = X[2:]  # zeros and ones are shrunk as black and white, which keeps more of them
    found, twin = learn(X, min_side=min_side), learn(IMAGES[-len(X) :], min_side=min_side)
    np.testing.assert_array_equal(
        read_all(found.preprocessor, X, min_side=min_side),
        read_all(twin.preprocessor, IMAGES[-len(X) :], min_side=min_side),
        strict=True,
    )
    np.testing.assert_array_equal(found.digests[-4:], twin.digests[-4:])
    assert (found.shapes == (40, 50)).all()


def test_unit_floats_give_the_same_rule_as_uint8():
    assert learn(IMAGES / 255).preprocessor == learn(IMAGES).preprocessor
    between = read_all(learn(IMAGES).preprocessor, np.full((1, 8, 8, 3), 0.5))
    np.testing.assert_array_equal(between, np.full((1, 8, 8, 3), 127.5, np.float32), strict=True)


@pytest.mark.parametrize("X", [TWELVE_BIT, IMAGES / 127.5 - 1, 290 + IMAGES / 10, IMAGES * 1e6])
def test_deep_data_shares_one_range_whatever_the_order(X):
    rule = learn(X).preprocessor
    assert rule == learn(X[::-1]).preprocessor
    scaled = read_all(rule, X)
    assert scaled.dtype == np.float32
    np.testing.assert_allclose(scaled, IMAGES, atol=0.05)


def test_values_past_the_range_are_not_clipped():
    hot = TWELVE_BIT[2:3].copy()
    hot[0, 0, 0] = 60000
    assert read_all(learn(TWELVE_BIT).preprocessor, hot).max() == pytest.approx(60000 * 255 / 4095)
    dim = IMAGES.astype(np.uint16)
    assert read_all(learn(dim).preprocessor, dim + 50).max() == 305


@pytest.mark.parametrize("peak", [1, 3.5, 255])
def test_quaternions_are_scaled_but_not_shifted(peak):
    X = np.random.default_rng(1).uniform(-peak, peak, (3, 8, 8, 4))
    X[0, 0, 0] = peak
    np.testing.assert_allclose(read_all(learn(X).preprocessor, X), X * 255 / peak, rtol=1e-6)


@pytest.mark.parametrize(
    ("trained", "given"),
    [
        (IMAGES, TWELVE_BIT),
        (IMAGES, IMAGES * 1.0),
        (IMAGES, IMAGES / 127.5 - 1),
        (IMAGES * 1.0, IMAGES / 255),
        (TWELVE_BIT, IMAGES),
        (TWELVE_BIT, IMAGES / 255),
        (TWELVE_BIT, TWELVE_BIT * 16),
        (IMAGES / 127.5 - 1, IMAGES),
    ],
)
def test_another_scale_is_an_error_but_darkness_is_not(trained, given):
    rule = learn(trained).preprocessor
    with pytest.raises(InputError, match=f"image 0 holds {given.dtype} values from"):
        read_all(rule, given[2:])
    assert read_all(rule, given[:1] * 0).shape == (1, 40, 50, 3)
    assert read_all(rule, trained // 50).shape == IMAGES.shape


def test_a_faint_float_image_in_training_is_dark():
    X = [IMAGES[2] * 10.0, IMAGES[3] / 1000]
    assert read_all(learn(X).preprocessor, X)[1].max() < 0.1


def test_eight_and_sixteen_bit_files_mix_unless_the_scale_is_unknown(tmp_path):
    Image.fromarray(IMAGES[2, ..., 0]).save(tmp_path / "8.png")
    Image.fromarray(IMAGES[2, ..., 0] * np.uint16(256)).save(tmp_path / "16.png")
    Image.fromarray(TWELVE_BIT[2, ..., 0]).save(tmp_path / "12.png")
    both = [tmp_path / "8.png", tmp_path / "16.png"]
    for rule in (learn(both).preprocessor, learn(both[:1]).preprocessor):
        np.testing.assert_allclose(*read_all(rule, both), atol=1)
    with pytest.raises(InputError, match=r"8\.png is 8-bit.*12\.png holds values from \d+ to 4095"):
        learn([tmp_path / "12.png", tmp_path / "8.png"])


def test_files_change_between_grey_and_colour_but_arrays_do_not():
    colour, grey = Image.fromarray(IMAGES[2]), Image.fromarray(IMAGES[2]).convert("L")
    assert learn([grey, colour]).preprocessor.n_channels == 3
    np.testing.assert_array_equal(read_all(learn([grey]).preprocessor, [colour])[0, ..., 0], grey)
    np.testing.assert_array_equal(
        read_all(learn([colour]).preprocessor, [grey])[0], grey.convert("RGB")
    )
    with pytest.raises(InputError, match=r"takes 1 channel, .* \(40, 50, 3\)"):
        read_all(learn([grey]).preprocessor, IMAGES)
    with pytest.raises(InputError, match=r"takes 3 channels, .* \(40, 50, 1\)"):
        read_all(learn(IMAGES).preprocessor, IMAGES[..., 0])
    with pytest.raises(InputError, match="image 1 has 4 channels and image 0 has 3"):
        learn([IMAGES[0], np.zeros((8, 8, 4), np.uint8)])


@pytest.mark.parametrize("X", [IMAGES, TWELVE_BIT])
def test_colour_that_is_really_grey(X):
    grey, spread = X[..., :1], np.repeat(X[..., :1], 3, axis=3)
    found, expected = learn(spread), learn(grey)
    assert found.is_grey
    assert not learn(X).is_grey
    np.testing.assert_array_equal(found.digests, expected.digests)
    np.testing.assert_array_equal(
        read_all(found.preprocessor.as_grey(), spread), read_all(expected.preprocessor, grey)
    )


def test_digest_sees_every_pixel_and_the_shape():
    changed = [np.eye(1, 48, i, dtype=np.uint8).reshape(4, 4, 3) for i in range(48)]
    images = [*changed, np.zeros((2, 8, 1), np.uint8), np.zeros((8, 2, 1), np.uint8)]
    assert len({digest(image) for image in images}) == 50
    assert [digest(image) for image in images] == learn(images).digests.tolist()


@pytest.mark.parametrize("seed", range(30))
def test_resize_is_pillows_bicubic(seed):
    rng = np.random.default_rng(seed)
    height, width, *size = rng.integers(1, 100, 4).tolist()
    image = rng.integers(0, 256, (height, width, rng.choice([1, 2, 3, 4, 13])), dtype=np.uint8)
    planes = np.moveaxis(image, 2, 0).astype(np.float32)
    expected = np.dstack([Image.fromarray(plane).resize(size[::-1]) for plane in planes])
    floats, levels = resize(image.astype(np.float32), size), resize(image, size)
    assert (floats.dtype, levels.dtype) == (np.float32, np.uint8)
    np.testing.assert_allclose(floats, expected, atol=1e-3)
    np.testing.assert_allclose(levels, expected.clip(0, 255), atol=0.501)
    assert resize(image, (height, width)) is image


def test_shrink_averages_blocks_and_short_edges():
    image = np.arange(15).reshape(3, 5, 1) + 0.25
    assert shrink(image, 2)[..., 0].tolist() == [[3.25, 5.25, 6.75], [10.75, 12.75, 14.25]]


def test_one_odd_image_does_not_make_others_black_beside_8_bit_ones():
    saturated = TWELVE_BIT[2].copy()
    saturated[0, 0] = 65535
    for others in ([saturated, *TWELVE_BIT[3:]], [IMAGES[3] / 255, IMAGES[4] * 1.0]):
        with pytest.raises(InputError, match="different scales"):
            learn([IMAGES[2], *others])


def test_images_of_mixed_shapes_and_types_are_resized_together_as_alone():
    rng, shapes = np.random.default_rng(0), [(9, 5, 3)] * 3 + [(7, 11, 3)] + [(300, 301, 3)] * 5
    images = [rng.integers(0, 256, shape, np.uint8) for shape in shapes]
    images[1] = images[1].astype(np.float32)
    for image, found in zip(images, resize_each(images, (7, 11)), strict=True):
        assert found.dtype == image.dtype
        np.testing.assert_array_equal(found, resize(image, (7, 11)))
