import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import log_softmax

from eigenlens.heads.calibration import calibration_error, fit_sharpness, log_probabilities


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_the_true_temperature_is_recovered_on_any_scale(scale):
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(5000, 5))
    labels = (3 * scores + rng.gumbel(size=scores.shape)).argmax(axis=1)  # drawn from the softmax
    sharpness = fit_sharpness(scores * scale, labels)
    assert sharpness * scale == pytest.approx(3, rel=0.1)
    confidences = np.exp(log_probabilities(scores * scale, sharpness)).max(axis=1)
    assert calibration_error(confidences, scores.argmax(axis=1) == labels) <= 0.03


def test_probabilities_are_the_softmax_even_of_huge_scores():
    scores = np.array([[1e4, -1e4, 0], [1, 2, 3]])
    assert_allclose(log_probabilities(scores, 2.0), log_softmax(2 * scores, axis=1))


@pytest.mark.parametrize(
    ("scores", "low", "high"),
    [(np.eye(4), 0.6, 0.9), (-np.eye(4), 0.25, 0.3), (np.zeros((4, 4)), 0.25, 0.25)],
    ids=["a few right", "all wrong", "no opinion"],
)
def test_little_evidence_gives_little_confidence(scores, low, high):
    sharpness = fit_sharpness(scores, np.arange(4))
    assert low <= np.exp(log_probabilities(scores, sharpness)).max() <= high


def test_calibration_error_by_hand():
    confidences, is_right = np.array([1.0, 1.0, 0.3, 0.3]), np.array([True, False, True, True])
    assert calibration_error(confidences, is_right) == pytest.approx(0.5 * 0.5 + 0.5 * 0.7)
