from types import SimpleNamespace

import numpy as np
import pytest
from scipy.special import softmax
from synthetic_images import tints

import eigenlens
from eigenlens import Caution
from eigenlens.evaluation.shift import ShiftTest
from eigenlens.heads.drift import fit_drift_reference

USUAL_NOVELTY, USUAL_LEAD = np.array([0.4, 0.6, 0.8]), np.array([9.0, 6.0, 3.0])


def verdicts(rng, labels, more_novel=0.0, less_sure=0.0):
    scores = rng.normal(size=(len(labels), 3))
    scores[np.arange(len(labels)), labels] += USUAL_LEAD[labels] - less_sure
    return rng.normal(USUAL_NOVELTY[labels] + more_novel, 0.1), softmax(scores, axis=1)


def shift_test(rng, n_each=60, has_reference=True, cautions=()):
    reference = fit_drift_reference(*verdicts(rng, np.repeat([0, 1, 2], n_each)))
    return ShiftTest(
        SimpleNamespace(
            drift_reference_=reference if has_reference else None,
            cautions_=cautions,
            classes_=np.arange(3),
            class_counts_=np.full(3, n_each),
        )
    )


@pytest.mark.parametrize(("n_each", "n_images"), [(5, 10), (5, 3000), (60, 10), (60, 3000)])
@pytest.mark.parametrize("classes", [[0, 1, 2], [2]], ids=["all classes", "the hardest class"])
def test_batches_like_the_training_set_seldom_raise_a_caution(n_each, n_images, classes):
    rng, n_raised = np.random.default_rng(0), 0
    for _ in range(100):
        test = shift_test(rng, n_each)
        test.add(*verdicts(rng, rng.choice(classes, n_images)))
        n_raised += len(test.cautions())
    assert n_raised <= 2


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"more_novel": 0.12}, "further from"),
        ({"less_sure": 2.0}, "less sure"),
        ({"more_novel": 2.0}, "100.0% are unfamiliar"),
    ],
)
def test_a_drift_is_found_and_named_however_the_batch_is_cut(change, words):
    rng = np.random.default_rng(0)
    novelty, proba = verdicts(rng, rng.choice(3, 150), **change)
    whole, by_one = (shift_test(np.random.default_rng(1)) for _ in range(2))
    whole.add(novelty, proba)
    for row in range(150):
        by_one.add(novelty[row : row + 1], proba[row : row + 1])
    (caution,) = whole.cautions()
    assert (caution.kind, words in caution.message) == ("shift", True)
    assert by_one.cautions() == [caution]


def test_the_drift_of_one_class_is_not_lost_among_the_others():
    rng = np.random.default_rng(0)
    test = shift_test(rng)
    test.add(*verdicts(rng, np.zeros(150, int), more_novel=-0.2))
    test.add(*verdicts(rng, np.ones(100, int), more_novel=0.22))
    (caution,) = test.cautions()
    assert "taken for 1" in caution.message


def test_after_a_shortcut_was_hidden_slightly_novel_images_have_not_drifted():
    rng = np.random.default_rng(0)
    test = shift_test(rng, cautions=[Caution("shortcut", "")])
    test.add(*verdicts(rng, rng.choice(2, 150), more_novel=0.12))
    assert not test.cautions()
    test.add(*verdicts(rng, rng.choice(2, 150), less_sure=3))
    assert test.cautions()


def test_a_model_without_a_reference_still_counts_unfamiliar_images():
    rng = np.random.default_rng(0)
    test = shift_test(rng, has_reference=False)
    test.add(*verdicts(rng, rng.choice(3, 60)))
    assert not test.cautions()
    test.add(*verdicts(rng, rng.choice(3, 40), more_novel=2))
    assert [caution.kind for caution in test.cautions()] == ["shift"]


def test_a_late_drift_is_found_in_a_long_stream_that_was_quiet_until_then():
    test = shift_test(rng := np.random.default_rng(0))
    for _ in range(400):
        test.add(*verdicts(rng, rng.integers(0, 3, 50)))
        assert not test.cautions(is_stream=True)
    for _ in range(10):
        test.add(*verdicts(rng, rng.integers(0, 3, 50), more_novel=0.3))
    assert not test.cautions()
    (caution,) = test.cautions(is_stream=True)
    assert caution.message.startswith("The latest 250 images have drifted")


def test_frames_that_are_added_make_a_stream_and_one_batch_does_not():
    model = eigenlens.ImageClassifier(recipe="color").fit(*tints(40))
    usual = np.concatenate([tints(40, seed=seed)[0] for seed in range(1, 40)])
    result = eigenlens.predict(model, usual)
    result.add(dark := usual[:150] // 4)
    assert ["latest" in own.message for own in result.cautions if own.kind == "shift"] == [True]
    whole = eigenlens.predict(model, np.concatenate([usual, dark]))
    assert "shift" not in [caution.kind for caution in whole.cautions]
