import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import log_softmax

from eigenlens.heads.calibration import fit_temperature, log_probabilities


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_the_true_temperature_is_recovered_on_any_scale(scale):
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(5000, 5))
    labels = (3 * scores + rng.gumbel(size=scores.shape)).argmax(axis=1)  # drawn from the softmax
    temperature = fit_temperature(scores * scale, labels)
    assert scale / temperature == pytest.approx(3, rel=0.1)
    confidences = np.exp(log_probabilities(scores * scale, temperature)).max(axis=1)
    errors = confidences - (scores.argmax(axis=1) == labels)
    assert np.abs(np.bincount((15 * confidences).astype(int), errors)).sum() / 5000 <= 0.03


def test_probabilities_are_the_softmax_even_of_huge_scores():
    scores = np.array([[1e4, -1e4, 0], [1, 2, 3]])
    assert_allclose(log_probabilities(scores, 0.5), log_softmax(2 * scores, axis=1))


@pytest.mark.parametrize(
    ("scores", "low", "high"),
    [(np.eye(4), 0.6, 0.9), (-np.eye(4), 0.25, 0.3), (np.zeros((4, 4)), 0.25, 0.25)],
    ids=["a few right", "all wrong", "no opinion"],
)
def test_little_evidence_gives_little_confidence(scores, low, high):
    temperature = fit_temperature(scores, np.arange(4))
    assert low <= np.exp(log_probabilities(scores, temperature)).max() <= high
