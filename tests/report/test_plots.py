import io

import numpy as np
import pytest
import tifffile
from matplotlib.figure import Figure
from pictures import KINDS, mosaic, textures
from PIL import Image

from eigenlens import ImageClassifier, InputError, PCANet, QPCANet, plots
from eigenlens.models.scene import classify_scene

GRID = np.array([KINDS, KINDS[::-1]])


@pytest.fixture
def ax():
    return Figure().add_subplot()


def texts(artists):
    return [artist.get_text() for artist in artists]


def fitted(convert=lambda images: images, **settings):
    images, labels = textures(5)
    return ImageClassifier(recipe="texture", **settings).fit(convert(images), labels)


@pytest.mark.parametrize(
    ("network", "rows"),
    [
        (QPCANet(n_filters=(2, 3)), [f"Stage {s} {part}" for s in "12" for part in "SIJK"]),
        (PCANet(n_filters=(2, 3)), ["Stage 1 R", "Stage 1 G", "Stage 1 B", "Stage 2"]),
    ],
)
def test_filters_are_laid_out_as_in_the_paper(ax, network, rows):
    assert plots.plot_filters(network.fit(textures(2)[0]), ax=ax) is ax
    assert texts(ax.get_yticklabels()) == rows
    taps = network.filters_[1][2, ..., -1]
    np.testing.assert_allclose(ax.images[-1].get_array(), (taps - taps.min()) / np.ptp(taps), 1e-5)


def test_a_model_without_filters_says_so(ax):
    with pytest.raises(InputError, match="no filters"):
        plots.plot_filters(ImageClassifier(recipe="color").fit(*textures(2)), ax=ax)


def test_confusion_has_true_classes_in_rows_and_labels_stay_text(ax):
    odd = r"$\frac$"
    plots.plot_confusion([odd, odd, odd, "b"], [odd, "b", "b", "b"], ax=ax)
    assert texts(ax.get_yticklabels()) == [odd, "b"]
    cells = {text.get_position(): text.get_text() for text in ax.texts}
    assert cells == {(0, 0): "1", (1, 0): "2", (1, 1): "1"}
    ax.figure.savefig(io.BytesIO())


def test_of_many_classes_the_most_confused_are_drawn(ax):
    truth = np.repeat(np.arange(191), 4)
    predicted = truth.copy()
    predicted[[600, 601, 602]] = 7, 7, 90
    plots.plot_confusion(truth, predicted, max_classes=2, ax=ax)
    assert texts(ax.get_xticklabels()) == ["7", "150", "(others)"]
    assert texts(ax.texts) == ["4", "2", "1", "1"]


def test_calibration_points(ax):
    plots.plot_calibration([1, 1, 1], [1, 0, 1], [0.52, 0.58, 0.9], ax=ax)
    np.testing.assert_allclose(ax.collections[0].get_offsets(), [[0.55, 0.5], [0.9, 1]])
    with pytest.raises(InputError, match=r"y_pred has \(1,\)"):
        plots.plot_calibration([1, 1], [1], [0.5, 0.5], ax=ax)
    with pytest.raises(InputError, match="holds 52"):
        plots.plot_calibration([1], [1], [52], ax=ax)


def test_the_map_has_the_colours_of_its_legend(ax):
    plots.plot_map(fitted(), mosaic(GRID, seed=3), ax=ax)
    legend, mesh = ax.get_legend(), ax.collections[0]
    entries = zip(texts(legend.get_texts()), legend.get_patches(), strict=False)
    colors = {text.split()[0]: patch.get_facecolor()[:3] for text, patch in entries}
    wanted = [[colors[kind] for kind in row] for row in GRID]
    np.testing.assert_allclose(mesh.to_rgba(mesh.get_array())[..., :3], wanted)


def test_tiles_cover_the_scene_to_its_edges():
    scene = classify_scene(fitted(), mosaic(GRID)[:50, :90], overlap=0.25)
    assert (scene.tops.tolist(), scene.lefts.tolist()) == ([0, 18], [0, 24, 48, 58])


def deep(images):
    return images.astype(np.uint16) * 13 + 5


@pytest.mark.parametrize(
    ("training", "saved", "settings"),
    [
        (lambda x: x[..., 1], lambda x: x, {}),
        (lambda x: x, lambda x: x.astype(np.uint16) * 256 + 7, {}),
        (deep, deep, {"bands": [3, 1]}),
        (lambda x: deep(x[..., 1]), deep, {}),
    ],
    ids=["colour for a grey model", "16-bit export", "deep bands", "deep colour for grey"],
)
def test_a_tile_is_judged_as_its_own_file_would_be(tmp_path, training, saved, settings):
    model, scene = fitted(training, **settings), saved(mosaic(GRID, seed=3))
    tifffile.imwrite(tmp_path / "scene.tif", scene)
    tifffile.imwrite(tmp_path / "tile.tif", scene[32:, 64:])
    found = classify_scene(model, tmp_path / "scene.tif")
    assert np.array_equal(model.classes_[found.labels], GRID)
    alone = model.predict_proba([tmp_path / "tile.tif"]).max()
    assert found.confidence[1, 2] == pytest.approx(alone, abs=1e-3)


def test_too_many_tiles_are_refused():
    with pytest.raises(InputError, match="1,210,000 tiles"):
        classify_scene(fitted(), Image.new("L", (1100, 1100)), tile_size=1)
