"""The networks as estimators: sameness, scikit-learn's protocols, errors and limits."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC
from synthetic_images import blotches, textures

from eigenlens import InputError, PCANet, QPCANet

IMAGES, LABELS = textures()
EXTRAS = {"n_scales": 2, "contrast": True, "color_histogram": True, "contrast_covariance": True}
NETWORKS = {
    "qpcanet": QPCANet(n_filters=(3, 5)),
    "rgb": PCANet(n_filters=(2, 9), patch_size=(3, 5), pooling="pyramid", block_size=4),
    "gray": PCANet(color="gray", n_filters=6, normalize="block", sqrt=True),
    "texture": QPCANet(n_filters=4, pooling="image", symmetric=True, max_pixels=512, **EXTRAS),
    "own": PCANet(color="gray", filters=[np.random.default_rng(0).normal(size=(3, 3, 3))]),
}


@pytest.fixture(params=NETWORKS)
def net(request):
    return clone(NETWORKS[request.param])


def assert_same(a, b):
    assert_array_equal(a.toarray(), b.toarray())


def test_order_and_threads_change_nothing(net):
    expected = clone(net).set_params(n_jobs=1).fit_transform(IMAGES)
    shuffled = IMAGES[np.random.default_rng(0).permutation(len(IMAGES))]
    assert_same(net.set_params(n_jobs=3).fit(shuffled).transform(IMAGES), expected)


def test_order_changes_nothing_when_only_a_sample_is_learned_from():
    images = blotches(40, (256, 256), 1, blur=0)
    first, second = (PCANet(n_filters=2, pooling="image").fit(x) for x in (images, images[::-1]))
    assert_array_equal(first.filters_[0], second.filters_[0])


def test_an_image_has_the_same_features_alone_and_in_a_batch(net):
    together = net.fit_transform(IMAGES).toarray()
    np.testing.assert_allclose(net.transform(IMAGES[5:6]).toarray()[0], together[5], atol=1e-4)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_floats_from_0_to_1_are_their_bytes(net, dtype):
    floats, expected = IMAGES.astype(dtype) / 255, clone(net).fit_transform(IMAGES)
    assert_same(net.fit(floats).transform(floats), expected)
    assert_same(net.transform(IMAGES), expected)
    assert_same(net.fit(IMAGES).transform(floats), expected)


def test_every_container_gives_the_same_features(tmp_path):
    net, pictures = QPCANet(n_filters=4), [Image.fromarray(image) for image in IMAGES]
    paths = [tmp_path / f"{number}.png" for number in range(len(IMAGES))]
    for picture, path in zip(pictures, paths, strict=True):
        picture.save(path)
    read_only = IMAGES.copy()
    read_only.flags.writeable = False
    strided = IMAGES.repeat(2, axis=2)[:, :, ::2]
    expected = net.fit_transform(IMAGES)
    for X in (list(IMAGES), pictures, paths, read_only, np.asfortranarray(IMAGES), strided):
        assert_same(net.fit_transform(X), expected)


def test_fit_transform_takes_an_iterator_of_images():
    net = QPCANet(n_filters=4)
    assert_same(net.fit_transform(iter(IMAGES)), net.fit_transform(IMAGES))


def test_pickle_and_clone(net):
    parameters, images = net.get_params(), IMAGES.copy()
    expected = net.fit_transform(images)
    assert_array_equal(images, IMAGES)
    assert all(net.get_params()[name] is value for name, value in parameters.items())
    assert_same(pickle.loads(pickle.dumps(net)).transform(IMAGES), expected)
    with pytest.raises(NotFittedError):
        clone(net).transform(IMAGES)


def test_the_two_networks_share_their_defaults():
    real = {**PCANet().get_params(), "principal_axes": False}
    assert real == {**QPCANet().get_params(), "color": "rgb", "patch_mean": "channel"}


def test_one_network_serves_several_threads(net):
    expected = net.fit_transform(IMAGES)
    with ThreadPoolExecutor(4) as pool:
        for found in pool.map(net.transform, [IMAGES] * 4):
            assert_same(found, expected)


def test_pipeline_in_a_grid_search_on_two_processes():
    pipeline = make_pipeline(QPCANet(block_size=16, sqrt=True), LinearSVC(dual=False))
    grid = {"qpcanet__n_filters": [1, 7]}
    search = GridSearchCV(pipeline, grid, cv=2, n_jobs=2, error_score="raise").fit(IMAGES, LABELS)
    serial = clone(search).set_params(n_jobs=1).fit(IMAGES, LABELS)
    assert_array_equal(*(s.cv_results_["mean_test_score"] for s in (search, serial)))
    assert search.score(*textures(seed=1)) >= 0.8


def test_settings_may_be_numpy_scalars_as_a_grid_gives_them():
    plain = {"n_filters": 4, "block_size": 6, "block_overlap": 0.25, "sqrt": True, "n_jobs": 2}
    scalars = {name: np.array([value])[0] for name, value in plain.items()}
    assert_same(QPCANet(**scalars).fit_transform(IMAGES), QPCANet(**plain).fit_transform(IMAGES))


@pytest.mark.parametrize(
    ("settings", "quoted"),
    [
        ({"n_filters": 13, "patch_size": 5}, "12.*13"),
        ({"n_filters": (8, 0)}, "n_filters.*0"),
        ({"n_filters": 2.5}, "n_filters.*2.5"),
        ({"n_filters": ()}, r"n_filters=\(\)"),
        ({"n_filters": 10}, "10 filters.*3x3"),
        ({"patch_size": (3, 3, 3)}, r"\(3, 3, 3\).*\(8, 8\)"),
        ({"patch_size": 1}, "1x1"),
        ({"patch_size": 17}, "17x17.*16x16"),
        ({"patch_size": 33}, "33x33"),
        ({"block_size": (4, 17)}, "4x17.*16x16"),
        ({"block_size": 0}, "block_size.*0"),
        ({"block_size": 256}, "256x256"),
        ({"block_overlap": 1}, "block_overlap.*1"),
        ({"block_overlap": -0.1}, "-0.1"),
        ({"block_overlap": np.nan}, "nan"),
        ({"n_scales": 3}, "8x8.*4x4"),
        ({"pooling": "max"}, "'max'"),
        ({"normalize": "l2"}, "'l2'"),
        ({"sqrt": "yes"}, "sqrt.*'yes'"),
        ({"symmetric": True}, "symmetric.*'blocks'"),
        ({"filters": "gabor"}, "'gabor'"),
        ({"filters": np.ones((2, 3, 3, 4))}, r"\(2, 3, 3, 4\)"),
        ({"filters": [np.ones((2, 3, 3, 3))]}, r"\(2, 3, 3, 3\).*\(2, 3, 3, 4\)"),
        ({"filters": [np.full((2, 3, 3, 4), np.nan)]}, "finite"),
        ({"n_jobs": 0}, "n_jobs.*0"),
        ({"device": "abacus"}, "'abacus'"),
    ],
)
def test_impossible_settings_are_quoted(settings, quoted):
    with pytest.raises(InputError, match=quoted):
        QPCANet(**settings).fit(IMAGES)


@pytest.mark.parametrize(
    ("X", "quoted"),
    [
        (IMAGES.reshape(24, -1), r"\(24, 768\)"),
        (IMAGES[0], r"\(16, 16, 3\)"),
        (IMAGES[:0], "No images"),
        (IMAGES.transpose(0, 3, 1, 2), r"\(24, 3, 16, 16\)"),
        (IMAGES[..., :2], "2"),
        ([IMAGES[0], IMAGES[1, :12]], "12"),
        (IMAGES * np.nan, "empty"),
    ],
)
@pytest.mark.parametrize("method", ["fit", "transform"])
def test_wrong_arrays_are_quoted(method, X, quoted):
    net = QPCANet(n_filters=2).fit(IMAGES)
    with pytest.raises(InputError, match=quoted):
        getattr(net, method)(X)


@pytest.mark.parametrize(
    ("settings", "side", "remedy"),
    [
        ({"n_filters": (8, 12), "patch_size": 5, "block_overlap": 0.9}, 64, "block_overlap"),
        ({"n_filters": (8,) * 9}, 32, "n_filters"),
        ({"n_filters": (8, 8, 8), "pooling": "image"}, 2048, "image size"),
    ],
)
def test_limits_are_refused_before_any_learning(monkeypatch, settings, side, remedy):
    monkeypatch.delattr("eigenlens.features.pcanet.networks.learn_cascade")
    with pytest.raises(InputError, match=f"limit.*{remedy}"):
        QPCANet(**settings).fit(np.zeros((2, side, side, 3), np.uint8))


def test_filters_are_never_run_on_channels_that_they_do_not_have():
    net = PCANet(n_filters=3).fit(IMAGES).set_params(color="gray")
    with pytest.raises(InputError, match="fit again"):
        net.transform(IMAGES)
