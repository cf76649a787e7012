import io

import numpy as np
import pytest
from matplotlib.figure import Figure
from pictures import textures

from eigenlens import ImageClassifier, InputError, PCANet, QPCANet, plots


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
