"""From codes to features: equation 12, and the options beyond it."""

import numpy as np
import pytest
import reference_network as reference
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from synthetic_images import blotches

from eigenlens import PCANet, QPCANet
from eigenlens.features.pcanet.code_matrix import CodeMatrix

IMAGES = blotches(3, (21, 34))
VIEWS = [(flip, turns) for flip in (1, -1) for turns in range(4)]


def features(net, images=IMAGES):
    return net.fit(images).transform(images).toarray()


@pytest.mark.parametrize("kind", [QPCANet, PCANet])
@pytest.mark.parametrize(
    ("block", "overlap"),
    [((8, 8), 0.5), ((8, 8), 0), ((7, 7), 0.5), ((5, 11), 0.6), ((21, 34), 0.5), ((1, 1), 0)],
)
def test_features_are_raw_counts_by_map_part_block_and_bin(kind, block, overlap):
    net = kind(n_filters=(2, 2, 3), block_size=block, block_overlap=overlap).fit(IMAGES)
    found = net.transform(IMAGES)
    assert sparse.isspmatrix_csr(found)
    assert (found.dtype, found.indices.dtype) == (np.float32, np.int32)
    assert found.has_canonical_format
    for row, image in zip(found.toarray(), IMAGES, strict=True):
        expected = reference.block_histograms(net.codes(image), 8, block, overlap)
        assert_array_equal(row, expected.ravel())


@pytest.mark.parametrize(
    ("size", "overlap", "stride"),
    [(15, 0.9, 2), (7, 0.5, 4), (5, 0.5, 3), (8, 0.6, 3), (5, 0.7, 2), (5, 0.3, 4), (4, 0.99, 1)],
)
def test_strides_round_half_up(size, overlap, stride):
    net = PCANet(n_filters=1, block_size=size, block_overlap=overlap)
    assert features(net).shape[1] == 2 * ((21 - size) // stride + 1) * ((34 - size) // stride + 1)


@pytest.mark.parametrize(
    ("block", "stride"), [((8, 8), (4, 4)), ((15, 7), (4, 9)), ((21, 34), (1, 1))]
)
@pytest.mark.parametrize("sqrt", [False, True])
def test_large_blocks_that_share_their_counts_give_the_same_histograms(block, stride, sqrt):
    codes = np.random.default_rng(0).integers(0, 8, (3, 2, 21, 34), np.uint8)
    matrix = CodeMatrix(codes, np.float32([1, 2, 3]), 8, block, stride, pyramid=False, sqrt=sqrt)
    assert_allclose(matrix.to_dense(), matrix.to_array().toarray(), rtol=1e-6)


def test_the_largest_block_counts_without_overflow():
    flat = np.zeros((1, 255, 257), np.uint8)
    assert features(PCANet(n_filters=1, block_size=(255, 257)), flat).tolist() == [[65535, 0]]


@pytest.mark.parametrize("pooling", ["blocks", "image"])
def test_block_scaling_and_square_roots(pooling):
    settings = {"n_filters": (2, 4), "block_size": (6, 7), "pooling": pooling}
    counts = features(QPCANet(**settings))
    scaled = features(QPCANet(normalize="block", **settings))
    assert_allclose(scaled.reshape(-1, 16).sum(axis=1), 16, rtol=1e-5)
    assert_allclose(scaled, counts * 16 / counts[0, :16].sum(), rtol=1e-5)
    assert_allclose(features(QPCANet(sqrt=True, **settings)) ** 2, counts, rtol=1e-5)
    both = features(QPCANet(sqrt=True, normalize="block", **settings))
    assert_allclose(both**2, scaled, rtol=1e-5)


@pytest.mark.parametrize("block", [(4, 4), (5, 8), (16, 16), (21, 34)])
@pytest.mark.parametrize("sqrt", [False, True])
def test_pyramid(block, sqrt):
    net = QPCANet(n_filters=(2, 7), block_size=block, pooling="pyramid", sqrt=sqrt)
    for row, image in zip(features(net), IMAGES, strict=True):
        expected = reference.pyramid(net.codes(image), 128, block, 0.5).ravel() ** (1 - sqrt / 2)
        assert_allclose(row, expected / np.linalg.norm(expected), rtol=1e-4)


def test_whole_image_pooling_takes_mixed_sizes():
    images = [blotches(1, shape)[0] for shape in [(9, 30), (17, 17), (17, 17), (33, 5), (3, 3)]]
    net = QPCANet(n_filters=(2, 5), pooling="image")
    for row, image in zip(features(net, images), images, strict=True):
        expected = reference.block_histograms(net.codes(image), 32, image.shape[:2], 0)
        assert_array_equal(row, expected.ravel())


@pytest.mark.parametrize("kind", [QPCANet, PCANet])
@pytest.mark.parametrize("patches", [3, ((2, 5), (4, 3))])
def test_symmetric_pooling_is_the_sum_over_flips_and_turns(kind, patches):
    net = kind(n_filters=(2, 4), patch_size=patches, pooling="image", symmetric=True)
    found = features(net)
    upright = kind(filters=net.filters_, pooling="image").fit(IMAGES)
    views = (np.rot90(IMAGES[:, ::flip], turns, (1, 2)) for flip, turns in VIEWS)
    expected = sum(upright.transform(view).toarray() for view in views)
    assert abs(found - expected).sum() <= 1e-3 * expected.sum()


@pytest.mark.parametrize("channels", [1, 2, 3, 5])
def test_orderless_features_ignore_flips_and_turns(channels):
    images = blotches(3, (24, 32), channels)
    extras = {"contrast": True, "color_histogram": True, "contrast_covariance": True}
    net = PCANet(n_filters=4, pooling="image", symmetric=True, n_scales=2, **extras)
    upright = features(net, images)
    for flip, turns in VIEWS:
        turned = net.transform(np.rot90(images[:, ::flip], turns, (1, 2))).toarray()
        assert_allclose(turned[:, :64], upright[:, :64], atol=2)
        assert_allclose(turned[:, 64:], upright[:, 64:], atol=0.02)


@pytest.mark.parametrize("symmetric", [False, True])
@pytest.mark.parametrize("max_pixels", [1, 100, 400, 10**6])
def test_max_pixels_counts_a_sample_of_the_codes(symmetric, max_pixels):
    settings = {"filters": "random", "n_filters": 3, "pooling": "image", "symmetric": symmetric}
    every = features(PCANet(**settings))
    some = features(PCANet(max_pixels=max_pixels, **settings))
    assert (some <= every).all()
    least = min(max_pixels / 4, every[0].sum())
    assert least <= some[0].sum() <= max(max_pixels, 34 * (8 if symmetric else 1))


def test_a_further_scale_is_the_network_on_the_halved_image():
    images = blotches(3, (21, 35)) // 4 * 4
    halved = images[:, :20, :34].reshape(3, 10, 2, 17, 2, 3).mean(axis=(2, 4)).astype(np.uint8)
    settings = {"n_filters": 4, "block_size": 5}
    expected = np.hstack([features(QPCANet(**settings), x) for x in (images, halved)])
    assert_array_equal(features(QPCANet(n_scales=2, **settings), images), expected)


def test_contrast_codes_see_the_strength_that_signs_discard():
    strong = blotches(4, (32, 32), 1) // 4 * 4
    net = PCANet(n_filters=4, pooling="image", contrast=True).fit(strong)
    loud, quiet = (net.transform(x).toarray() for x in (strong, strong // 4))
    assert abs(loud[:, :16] - quiet[:, :16]).sum() <= 0.01 * loud[:, :16].sum()
    assert (quiet[:, 16] > 2 * loud[:, 16]).all()  # the bin in which no response is strong


def test_colour_histograms_see_the_brightness_that_filters_discard():
    images = blotches(4) // 2
    net = QPCANet(n_filters=(), color_histogram=True).fit(images)
    dark, bright = (net.transform(x).toarray() for x in (images, images + 100))
    assert np.linalg.norm(dark[0] - bright[0]) > 2 * np.linalg.norm(dark[0] - dark[1])


@pytest.mark.parametrize("n_outputs", [1, 10, 17, 32, 40])
@pytest.mark.parametrize(("n_filters", "block"), [(3, (5, 3)), (9, (8, 8))])
def test_products_with_codes_are_those_with_their_counts(n_outputs, n_filters, block):
    images, rng = blotches(9, (21, 34)), np.random.default_rng(0)
    net = PCANet(n_filters=(2, n_filters), block_size=block, normalize="block").fit(images)
    codes, counts = net.extract(list(images)), net.transform(images)
    for ours, theirs in (codes.dot, counts), (codes.transpose_dot, counts.T):
        weights = rng.standard_normal((theirs.shape[1], n_outputs))
        expected = theirs @ weights
        assert_allclose(ours(weights), expected, atol=1e-5 * abs(expected).max())


@pytest.mark.parametrize(("n_images", "side"), [(4000, 8), (200, 64)])
def test_products_stay_exact_on_a_flat_background(n_images, side):
    flat = np.zeros((n_images, 1, side, side), np.uint8)
    codes = CodeMatrix(
        flat, np.ones(n_images, np.float32), 4, (side, side), (side, side), False, False
    )
    weights = np.random.default_rng(0).standard_normal((n_images, 10)).astype(np.float32)
    weights -= weights.mean(axis=0)  # as an SVM's do, which leaves the rounding alone
    error = codes.transpose_dot(weights)[0] / side**2 - weights.sum(axis=0, dtype=np.float64)
    assert np.abs(error).max() < 3e-4
