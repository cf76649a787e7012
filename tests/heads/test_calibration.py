import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import log_softmax

from eigenlens import InputError
from eigenlens.heads.calibration import fit_calibration, fit_temperature, log_probabilities
from eigenlens.heads.operating_point import check_operating_point, fit_operating_point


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


def rare_and_common(n, seed):
    """Scores that, as a head's do, say too little of how rare the last class is."""
    rng = np.random.default_rng(seed)
    labels = rng.choice(3, n, p=[0.475, 0.475, 0.05])
    return 2 * np.eye(3)[labels] + rng.normal(size=(n, 3)), labels


@pytest.mark.parametrize("scale", [1e-3, 1e3])
def test_confidence_is_true_of_a_rare_class(scale):
    (scores, labels), (new, truth) = rare_and_common(2000, 0), rare_and_common(20_000, 1)
    gaps = []
    for counts in (np.bincount(labels), np.ones(3)):
        proba = fit_calibration(scores * scale, labels, counts)(new * scale)
        named = proba.argmax(axis=1) == 2
        gaps.append(abs(proba[named, 2].mean() - np.mean(truth[named] == 2)))
    assert gaps[0] < 0.05 < 0.25 < gaps[1]


def test_balancing_weights_are_not_calibrated_away():
    scores, labels = rare_and_common(4000, 0)
    counts = np.bincount(labels)
    answers = fit_calibration(scores, labels, counts, 1 / counts[labels])(scores).argmax(axis=1)
    assert np.ptp(np.bincount(labels, answers == labels) / counts) < 0.06


@pytest.mark.parametrize("recall", [0.5, 0.95])
def test_an_operating_point_catches_its_share_of_new_images_at_its_price(recall):
    (scores, labels), (new, truth) = rare_and_common(8000, 0), rare_and_common(40_000, 1)
    calibration = fit_calibration(scores, labels, np.bincount(labels))
    point = fit_operating_point(calibration(scores), labels, np.arange(3) == 2, recall)
    answers = point.decide(calibration(new))
    assert recall <= point.recall <= recall + 0.02
    assert np.mean(answers[truth == 2] == 2) == pytest.approx(recall, abs=0.05)
    assert np.mean(answers[truth < 2] == 2) == pytest.approx(point.false_alarm_rate, abs=0.01)
    assert (answers == calibration(new)[:, :2].argmax(axis=1))[answers < 2].all()


@pytest.mark.parametrize(
    ("wanted", "complaint"),
    [
        (("c", 0.9), "no class 'c'"),
        (("a", 95), "such as"),
        (0.9, "such as"),
        ((["a", "b"], 1), "not all"),
    ],
)
def test_a_bad_operating_point_is_refused(wanted, complaint):
    with pytest.raises(InputError, match=complaint):
        check_operating_point(wanted, np.array(["a", "b"]))
