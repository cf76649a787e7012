import numpy as np
import pytest
from PIL import Image
from scipy import ndimage
from sklearn.base import clone
from sklearn.metrics import adjusted_rand_score

from eigenlens import ImageClusterer, InputError, PCANet, UnreadableImageError, find_images
from eigenlens.features.edges import EdgeDirections
from eigenlens.subspace.neighbors import neighbor_labels, steadiest_axes

FEATURES = ["texture", "edges", "layout", "color", "pixels"]


def grains(n_images, channels=3):
    """Three kinds of grain, in turn, each under its own exposure."""
    rng, labels = np.random.default_rng(0), np.arange(n_images) % 3
    blurs = [(0.3, 0.3, 0), (1.5, 1.5, 0), (0.3, 3, 0)]
    noises = (
        ndimage.gaussian_filter(rng.normal(size=(32, 32, channels)), blurs[k]) for k in labels
    )
    images = [(120 + 25 * noise / noise.std()) * rng.uniform(0.8, 1.1) for noise in noises]
    return np.clip(images, 0, 255).astype(np.uint8), labels


def faces(n_images):
    """Three patterns over a shared one, each under its own light."""
    rng, labels = np.random.default_rng(0), np.arange(n_images) % 3
    shared, *own = ndimage.gaussian_filter(rng.normal(size=(4, 32, 32)), (0, 1.5, 1.5))
    lights = rng.uniform(0.5, 1, (n_images, 1, 1))
    images = (110 + 150 * (shared + np.take(own, labels, 0))) * lights
    return (images + rng.normal(size=images.shape)).clip(0, 255).astype(np.uint8), labels


@pytest.mark.parametrize("method", ["neighbors", "ridge"])
@pytest.mark.parametrize(("make", "features"), [(grains, "texture"), (faces, "edges")])
def test_features_follow_the_images(make, features, method):
    images, labels = make(30)
    model = ImageClusterer(3, method=method)
    assert model.fit_predict(images).tolist() == labels.tolist()
    assert (model.features_, model.skipped_) == (features, [])


@pytest.mark.parametrize(("channels", "scale"), [(3, 1), (5, np.float32(13))])
def test_images_beyond_the_sample_and_the_landmarks(channels, scale, monkeypatch):
    monkeypatch.setattr("eigenlens.models.clusterer._AXES_SAMPLE", 40)
    monkeypatch.setattr("eigenlens.models.clusterer._PERTURBED", 16)
    monkeypatch.setattr("eigenlens.subspace.clustering._LANDMARKS", 60)
    images, labels = grains(120, channels)
    assert adjusted_rand_score(labels, ImageClusterer(3).fit_predict(images * scale)) > 0.85


def test_order_copies_and_threads_change_nothing():
    images = grains(30)[0]
    labels = ImageClusterer(7, n_jobs=1).fit_predict(images)
    rows = np.random.default_rng(0).permutation(50) % 30
    assert adjusted_rand_score(ImageClusterer(7).fit_predict(images[rows]), labels[rows]) == 1


def test_an_extractor_of_the_users_own():
    images, labels = faces(18)
    model = clone(ImageClusterer(3, features=[PCANet(n_filters=4), EdgeDirections()]))
    assert model.fit_predict(images).tolist() == labels.tolist()


@pytest.mark.parametrize("features", FEATURES)
def test_blank_and_repeated_images(features):
    blanks = np.arange(6, dtype=np.uint8)[:, None, None] * np.ones((16, 16), np.uint8)
    model = ImageClusterer(2, features=features)
    assert model.fit_predict(blanks[[3, 3, 3]]).tolist() == [0, 0, 0]
    assert model.fit_predict(blanks[[3, 0, 3]]).tolist() == [0, 1, 0]
    assert set(model.fit_predict(blanks)) <= {0, 1}


def test_unreadable_files_are_refused_or_labelled_minus_one(tmp_path):
    paths = [tmp_path / f"{number}.png" for number in range(13)]
    paths[0].touch()
    for path, image in zip(paths[1:], faces(12)[0], strict=True):
        Image.fromarray(image).save(path)
    with pytest.raises(UnreadableImageError, match=r"0\.png"):
        ImageClusterer(3).fit(paths)
    model = ImageClusterer(3, skip_unreadable=True).fit(paths)
    assert model.labels_.tolist() == [-1, *[0, 1, 2] * 4]
    assert [image.path for image in model.skipped_] == [str(paths[0])]
    with pytest.raises(InputError, match="12 samples cannot form 13"):
        model.set_params(n_clusters=13).fit(paths)


@pytest.mark.parametrize(
    "setting", [{"n_clusters": 0}, {"features": "shapes"}, {"method": "best"}, {"max_iter": -1}]
)
def test_bad_settings_are_refused_before_any_image_is_read(setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        ImageClusterer(**setting).fit(["missing.png"] * 9)


def test_the_steadiest_axis_is_not_the_strongest():
    rng = np.random.default_rng(0)
    points, changes = rng.normal(size=(2, 500, 3)) * [[[9, 1, 1]], [[9, 0.1, 1]]]
    (axis,) = steadiest_axes(points, changes, 1, 1e-3).T
    assert abs(axis[1]) > 0.99 * np.linalg.norm(axis)


@pytest.mark.parametrize("n_clusters", [1, 2, 4, 5])
def test_any_number_of_clusters_of_a_few_points(n_clusters):
    points = np.random.default_rng(0).normal(size=(5, 3))
    assert len(set(neighbor_labels(points, 5, n_clusters, 2, 0, 1))) == n_clusters


def test_faces_under_changing_light(data_dir):
    paths, labels = find_images(data_dir / "folders" / "yaleb" / "test")
    assert adjusted_rand_score(labels, ImageClusterer(38).fit_predict(paths)) > 0.9
