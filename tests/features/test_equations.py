"""The networks against the slow reference of the paper's equations."""

import numpy as np
import pytest
import reference_network as reference
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal
from reference_network import conjugate, hamilton
from synthetic_images import blotches

from eigenlens import PCANet, QPCANet, load, save
from eigenlens.features.pcanet import quaternion

ARCHITECTURES = {  # filters, patches, image shape
    "one stage": ((8,), ((3, 3),), (16, 16)),
    "two stages": ((4, 8), ((3, 3), (3, 3)), (13, 17)),
    "three stages": ((2, 3, 5), ((3, 3), (5, 5), (3, 3)), (15, 11)),
    "rectangular": ((3, 6), ((3, 5), (5, 3)), (12, 33)),
    "even": ((3, 5), ((2, 2), (4, 2)), (17, 9)),
    "one row": ((2, 2), ((1, 4), (3, 1)), (9, 31)),
    "wide first stage": ((13, 2), ((5, 5), (3, 3)), (10, 10)),
    "large patch": ((9,), ((7, 7),), (12, 13)),
}


def network(kind, **settings):
    return QPCANet(**settings) if kind == "quaternion" else PCANet(color=kind, **settings)


def pixels(kind, images):
    if kind == "quaternion":
        return reference.as_quaternions(images)
    return images @ np.array([[0.299], [0.587], [0.114]]) if kind == "gray" else images * 1.0


def agreement(net, inputs, images, banks):
    is_quaternion = isinstance(net, QPCANet)
    expected = np.array([reference.codes(image, banks, is_quaternion) for image in inputs])
    found = np.array([net.codes(image) for image in images])
    assert found.shape == expected.shape
    return np.mean(found == expected)


@pytest.mark.parametrize("multiply", [hamilton, quaternion.multiply])
def test_multiplication_table(multiply):
    one, i, j, k = units = np.eye(4)
    table = [[one, i, j, k], [i, -one, k, -j], [j, -k, -one, i], [k, j, -i, -one]]
    assert_array_equal(multiply(units[:, None], units[None]), table)


@pytest.mark.parametrize("kind", ["quaternion", "rgb", "gray"])
@pytest.mark.parametrize("name", ARCHITECTURES)
def test_filters_maps_and_codes_are_the_papers(kind, name):
    n_filters, patches, shape = ARCHITECTURES[name]
    images, is_quaternion = blotches(4, shape), kind == "quaternion"
    inputs = pixels(kind, images)
    net = network(kind, n_filters=n_filters, patch_size=patches).fit(images)
    banks, eigenvalues = reference.learn(inputs, n_filters, patches, is_quaternion)
    if kind == "rgb":  # which channel's taps come first in fixing the sign is left open
        banks[0] *= np.sign((banks[0] * net.filters_[0]).sum(axis=(1, 2, 3), keepdims=True))
    maps = reference.feature_maps(inputs[0], banks, is_quaternion)
    for stage in range(len(banks)):
        assert_allclose(net.filters_[stage], banks[stage], atol=1e-4)
        assert_allclose(net.eigenvalues_[stage], eigenvalues[stage], rtol=1e-4)
        assert_allclose(net.feature_maps(images[0])[stage], maps[stage], atol=0.02)
    assert agreement(net, inputs, images, banks) >= 0.999


@pytest.mark.parametrize("kind", ["quaternion", "gray"])
@pytest.mark.parametrize("n_filters", range(1, 13))
def test_every_number_of_hashed_filters(kind, n_filters):
    images = blotches(3, (14, 19), blur=0.5)
    net = network(kind, n_filters=n_filters, patch_size=5, block_size=7).fit(images)
    assert agreement(net, pixels(kind, images), images, net.filters_) >= 0.999
    expected = reference.block_histograms(net.codes(images[1]), 2**n_filters, (7, 7), 0.5)
    assert_array_equal(net.transform(images).toarray()[1], expected.ravel())


@pytest.mark.parametrize("channels", [1, 2, 4, 8, 13])
def test_pcanet_spans_any_number_of_channels(channels):
    images = blotches(3, (16, 16), channels)
    net = PCANet(n_filters=(3, 4)).fit(images)
    assert [bank.shape for bank in net.filters_] == [(3, 3, 3, channels), (4, 3, 3, 1)]
    assert_allclose(net.eigenvalues_[0], reference.real_bank(images, 3, 3, 3)[1], rtol=1e-6)
    assert agreement(net, images * 1.0, images, net.filters_) >= 0.999


@pytest.mark.parametrize("signed", [False, True])
def test_four_part_arrays_are_quaternions(signed):
    images = inputs = blotches(4, channels=4)
    if signed:
        images = images / 100 - 1.2
        inputs = images * 255 / abs(images).max()
    net = QPCANet(n_filters=(2, 6)).fit(images)
    banks, _ = reference.learn(inputs * 1.0, (2, 6), [(3, 3)] * 2, True)
    assert agreement(net, inputs * 1.0, images, banks) >= 0.999


def test_grey_images_give_three_equal_parts_and_a_zero_one():
    images = blotches(4, channels=1)
    codes = QPCANet(n_filters=6).fit(images).codes(images[0])
    assert not codes[..., 0].any()
    assert len(np.unique(codes[..., 1])) > 20
    assert np.mean(codes[..., 1:] == codes[..., 1:2]) >= 0.999


def every_view(images):
    return np.concatenate(
        [np.rot90(x, turns, (1, 2)) for x in (images, images[:, ::-1]) for turns in range(4)]
    )


SPECTRA = {
    "distinct": blotches(4),
    "paired by symmetry": every_view(blotches(1)),
    "paired and grey": every_view(blotches(1, channels=1)).repeat(3, axis=3),
    "stripes, mostly zero": blotches(3, (1, 16)).repeat(16, axis=1),
    "flat, all zero": np.full((3, 16, 16, 3), 77, np.uint8),
}


@pytest.mark.parametrize("name", SPECTRA)
def test_quaternion_filters_are_orthonormal_eigenvectors(name):
    net = QPCANet(n_filters=9).fit(SPECTRA[name])
    bank, values = net.filters_[0].reshape(9, 9, 4), net.eigenvalues_[0]
    covariance = reference.quaternion_covariance(reference.as_quaternions(SPECTRA[name]), 3, 3)
    products = hamilton(conjugate(bank)[:, None], bank[None]).sum(axis=2)
    assert_allclose(products, np.eye(9)[..., None] * [1, 0, 0, 0], atol=1e-7)
    moved = hamilton(covariance[None], bank[:, None]).sum(axis=2)
    assert_allclose(moved, bank * values[:, None, None], atol=1e-4)
    assert (np.diff(values) <= 1e-6).all()
    assert_allclose(bank[8], np.tile([1 / 3, 0, 0, 0], (9, 1)), atol=1e-7)
    assert net.codes(SPECTRA[name][0]).max() < 2**8  # the constant filter never fires


@pytest.mark.parametrize("name", SPECTRA)
def test_real_filters_are_orthonormal_eigenvectors(name):
    net = PCANet(n_filters=(27, 2)).fit(SPECTRA[name])
    bank, covariance = (
        net.filters_[0].reshape(27, 27),
        reference.real_covariance(SPECTRA[name], 3, 3),
    )
    assert_allclose(bank @ bank.T, np.eye(27), atol=1e-7)
    assert_allclose(bank @ covariance, bank * net.eigenvalues_[0][:, None], atol=1e-4)


@pytest.mark.parametrize("kind", ["quaternion", "rgb", "gray"])
@pytest.mark.parametrize("name", ["paired by symmetry", "paired and grey"])
def test_coinciding_eigenvalues_get_a_basis_that_rounding_does_not_choose(kind, name):
    images = SPECTRA[name] // 2
    net, brighter = (network(kind, n_filters=8).fit(x) for x in (images, images + 37))
    assert np.isclose(net.eigenvalues_[0][1:], net.eigenvalues_[0][:-1], rtol=1e-6).any()
    assert_allclose(net.filters_[0], brighter.filters_[0], atol=1e-4)


@pytest.mark.parametrize("kind", ["quaternion", "rgb", "gray"])
@pytest.mark.parametrize("patch", [3, 7])
def test_flat_regions_have_code_zero_and_borders_do_not(kind, patch):
    net = network(kind, n_filters=(3, 8), patch_size=patch).fit(blotches(4, (24, 24)))
    for colour in ([255, 255, 255], [251, 3, 127], [1, 0, 0]):
        codes = net.codes(np.full((24, 24, 3), colour, np.uint8))
        assert not codes[:, patch - 1 : 1 - patch, patch - 1 : 1 - patch].any()
        assert codes[:, 0].any()
    half_flat = blotches(2, (24, 24), seed=1)
    half_flat[:, :, 8:] = [254, 200, 13]
    assert agreement(net, pixels(kind, half_flat), half_flat, net.filters_) >= 0.999


@pytest.mark.parametrize("kind", ["quaternion", "rgb", "gray"])
def test_randnet_is_the_same_network_with_seeded_gaussian_filters(kind):
    images = blotches(3)
    net, again, other = (
        network(kind, n_filters=(2, 12), filters="random", random_state=seed).fit(x)
        for seed, x in [(1, images), (1, images[:1]), (2, images)]
    )
    assert net.eigenvalues_ is None
    assert_array_equal(net.filters_[1], again.filters_[1])
    assert not np.allclose(net.filters_[1], other.filters_[1])
    assert agreement(net, pixels(kind, images), images, net.filters_) >= 0.999


@pytest.mark.parametrize(
    ("kind", "shapes"),
    [
        ("quaternion", [(2, 3, 4, 4), (5, 2, 3, 4)]),
        ("rgb", [(2, 5, 3, 3), (3, 3, 3, 1)]),
        ("gray", [(7, 4, 4, 1)]),
    ],
)
def test_own_filters_are_used_as_given(kind, shapes):
    rng, images = np.random.default_rng(0), blotches(3)
    banks = [rng.normal(0.1, 0.2, shape) for shape in shapes]
    net = network(kind, filters=banks).fit(images)
    for found, given in zip(net.filters_, banks, strict=True):
        assert_array_equal(found, given)
        assert not np.shares_memory(found, given)
    assert agreement(net, pixels(kind, images), images, banks) >= 0.999


@pytest.mark.parametrize("device", ["cpu", "torch"])
def test_joint_mean_filters_are_the_pca_of_whole_colour_patches(device):
    pytest.importorskip("torch" if device == "torch" else "numpy")
    images = blotches(4, (13, 17))

    def patches(padded):
        rows = sliding_window_view(padded * 1.0, (3, 5, 3)).reshape(-1, 45)
        return rows - rows.mean(axis=1, keepdims=True)

    net = PCANet(patch_mean="joint", n_filters=(5, 4), patch_size=((3, 5), 3), device=device)
    bank, later = net.fit(images).filters_
    axes = np.linalg.svd(np.vstack([*map(patches, images)]), full_matrices=False)[2][:5]
    assert_allclose(abs(bank.reshape(5, -1) @ axes.T), np.eye(5), atol=1e-4)
    maps = bank.reshape(5, -1) @ patches(np.pad(images[0], [(1, 1), (2, 2), (0, 0)])).T
    maps = maps.reshape(5, 13, 17, 1)
    assert_allclose(net.feature_maps(images[0])[0], maps, atol=0.01)
    codes = np.concatenate([reference.codes(one * 1.0, [later], False) for one in maps])
    expected = reference.block_histograms(codes, 16, (8, 8), 0.5).ravel()
    assert abs(net.transform(images[:1]).toarray() - expected).sum() <= 4


@pytest.mark.parametrize("filters", ["pca", "random"])
def test_principal_axes_leave_each_responses_parts_uncorrelated(filters):
    images = blotches(5, (12, 19))
    net = QPCANet(n_filters=(3, 4), filters=filters, principal_axes=True).fit(images)
    for stage, maps in enumerate(zip(*map(net.feature_maps, images), strict=True)):
        inner = np.array(maps, float)[:, :, 1:-1, 1:-1]
        by_filter = inner.reshape(-1, 3 + stage, 10 * 17, 4)
        for moments in np.einsum("nlxa,nlxb->lab", by_filter, by_filter):
            assert_allclose(
                moments, np.diag(np.sort(moments.diagonal())[::-1]), atol=1e-4 * moments[0, 0]
            )
    plain = QPCANet(filters=net.filters_).fit(images)
    lengths = (np.linalg.norm(each.feature_maps(images[0])[0], axis=-1) for each in (net, plain))
    assert_allclose(*lengths, atol=0.01)
    pytest.importorskip("torch")
    counts = net.transform(images)
    assert (
        abs(net.set_params(device="torch").transform(images) - counts).sum() < 1e-3 * counts.sum()
    )


@pytest.mark.parametrize("net", [PCANet(patch_mean="joint"), QPCANet(principal_axes=True)])
def test_the_options_are_saved(net, tmp_path):
    images = blotches(3)
    save(net.fit(images), tmp_path / "net")
    assert (load(tmp_path / "net").transform(images) != net.transform(images)).nnz == 0
