import pickle

import numpy as np
import pytest
from PIL import Image
from scipy import sparse

from eigenlens import InputError, UnreadableImageError, load_images
from eigenlens.images.scan import scan
from eigenlens.images.source import ImageSource, as_source

IMAGES = np.random.default_rng(0).integers(0, 256, (40, 12, 16, 3), dtype=np.uint8)


@pytest.fixture
def paths(tmp_path):
    for i, image in enumerate(IMAGES):
        Image.fromarray(image).save(tmp_path / f"{i}.png")
    return [tmp_path / f"{i}.png" for i in range(len(IMAGES))]


def read_all(source):
    return np.stack([source.read(i) for i in range(len(source))])


def test_every_form_of_input(paths):
    texts = np.array(list(map(str, paths)))
    pillows = list(map(Image.fromarray, IMAGES))
    for X in (IMAGES, list(IMAGES), IMAGES.tolist(), pillows, paths, texts, texts[:, None]):
        np.testing.assert_array_equal(read_all(ImageSource(X)), IMAGES)


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ("a.jpg", "one path 'a.jpg'"),
        (Image.new("L", (4, 4)), "one PIL image"),
        (IMAGES[0], r"\(12, 16, 3\) is that of one image"),
        ([], "No images"),
        (IMAGES[:0], "No images"),
        (np.zeros((5, 784)), r"\(5, 784\)"),
        (np.zeros((5, 3, 32, 32)), r"\(5, 3, 32, 32\).*channels-first"),
        ([np.zeros((13, 64, 48))], r"\(13, 64, 48\).*channels-first"),
        (np.zeros((5, 0, 8)), "no pixels"),
        (np.zeros((5, 8, 8), complex), "complex128"),
        ([IMAGES[0], None], "image 1 is None"),
        (np.full((2, 8, 8), np.inf), "image 0: it is empty"),
        (sparse.eye_array(3), "dia_array"),
        ({"a.jpg"}, "set"),
    ],
)
def test_bad_input(X, message):
    with pytest.raises(InputError, match=message):
        scan(ImageSource(X), n_jobs=1, skip_unreadable=True)


@pytest.mark.parametrize("bands", [[0], [], "1,2", 3, [1.5]])
def test_bad_bands(bands):
    with pytest.raises(InputError, match="bands"):
        ImageSource(IMAGES, bands=bands)


def test_parts_keep_names_and_pickle_only_their_own_items():
    part = list(ImageSource(IMAGES).take(np.arange(39, 0, -1)).chunks(2))[1]
    copy = pickle.loads(data := pickle.dumps(part))
    np.testing.assert_array_equal(read_all(copy), IMAGES[[37, 36]])
    assert copy.name(1) == "image 36"
    assert len(data) < 4 * IMAGES[0].nbytes


def test_paths_outlive_a_change_of_folder(paths, monkeypatch):
    monkeypatch.chdir(paths[0].parent)
    source = ImageSource(["0.png"])
    monkeypatch.chdir("..")
    np.testing.assert_array_equal(source.read(0), IMAGES[0])


def test_survey_caches_within_its_budget_and_never_in_pickles(paths):
    source = scan(ImageSource(paths), n_jobs=2, cache_bytes=20 * IMAGES[0].nbytes).source
    for path in paths:
        path.unlink()
    assert as_source(source) is source
    np.testing.assert_array_equal(
        read_all(as_source(source, min_side=64).take([9, 3])), IMAGES[[9, 3]]
    )
    for uncached in (
        source.take([20]),
        pickle.loads(pickle.dumps(source)),
        as_source(source, min_side=4),
        as_source(source, bands=[1]),
    ):
        with pytest.raises(UnreadableImageError):
            uncached.read(0)


def test_unreadable_files_are_raised_or_left_out(paths):
    paths[7].write_text("oops")
    with pytest.raises(UnreadableImageError, match=r"7\.png"):
        scan(ImageSource(paths), n_jobs=2)
    found = scan(ImageSource(paths), n_jobs=2, skip_unreadable=True)
    assert [error.path for error in found.unreadable] == [str(paths[7])]
    assert found.kept.tolist() == [i for i in range(40) if i != 7]
    np.testing.assert_array_equal(read_all(found.source), IMAGES[found.kept])
    with pytest.raises(InputError, match=r"No image could be read.*7\.png"):
        scan(ImageSource(paths[7:8]), n_jobs=1, skip_unreadable=True)


def test_load_images_mixes_sizes_and_grey(paths):
    np.testing.assert_array_equal(load_images(paths), IMAGES, strict=True)
    Image.new("L", (5, 7), 9).save(paths[3])
    with pytest.raises(InputError, match=r"\(12, 16\) and .*3\.png is \(7, 5\)"):
        load_images(paths)
    images = load_images(paths, size=(6, 8))
    assert images.shape == (40, 6, 8, 3)
    assert (images[3] == 9).all()
    assert load_images(paths[3:4]).shape == (1, 7, 5, 1)


def test_load_images_and_depth():
    twins = [IMAGES[0], IMAGES[0] / 255, IMAGES[0] * np.uint16(257)]
    expected = np.repeat(load_images(IMAGES[:1], size=5), 3, axis=0)
    np.testing.assert_array_equal(load_images(twins, size=5), expected, strict=True)
    deep = IMAGES * np.uint16(16)
    np.testing.assert_array_equal(load_images(deep), deep.astype(np.float32), strict=True)
    mixed = load_images([IMAGES[0], IMAGES[0] * np.uint16(256)])
    np.testing.assert_allclose(mixed, [IMAGES[0] / 255] * 2, atol=0.005)
