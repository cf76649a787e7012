"""What both heads promise."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.utils.estimator_checks import parametrize_with_checks
from synthetic_images import blobs

from eigenlens import CompactRidgeClassifier, InputError, KernelRidgeClassifier, LinearSVMClassifier
from eigenlens._core.matrix import ArrayMatrix, StackedMatrix

HEADS = {
    "compact": CompactRidgeClassifier(),
    "ridge": KernelRidgeClassifier(),
    "nystroem": KernelRidgeClassifier(max_landmarks=30),
    **{s: LinearSVMClassifier(solver=s, validate=True) for s in ("gram", "streamed", "primal")},
}
X, Y = blobs(60, 80, distance=6)
NEW, NEW_Y = blobs(90, 80, distance=6, seed=1)


@pytest.fixture(params=HEADS)
def head(request):
    return clone(HEADS[request.param])


REPEATS_DIFFER = dict.fromkeys(
    [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")],
    "The scale of the features is that of the samples unweighted, and a repeat is not held out.",
)


@parametrize_with_checks(
    [CompactRidgeClassifier(), KernelRidgeClassifier(), LinearSVMClassifier()],
    expected_failed_checks=lambda _: REPEATS_DIFFER,
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "change",
    [
        sparse.csr_array,
        np.float32,
        lambda x: x * 1e6,
        lambda x: x * 1e-6,
        lambda x: x + 100,
        lambda x: np.float32(x + 1000),
        lambda x: StackedMatrix([ArrayMatrix(x)], [0.2]),
    ],
    ids=["sparse", "float32", "large", "small", "shifted", "float32 far from 0", "one part"],
)
def test_storage_scale_and_origin_change_nothing(head, change):
    expected = clone(head).fit(X, Y).decision_function(NEW)
    assert_allclose(head.fit(change(X), Y).decision_function(change(NEW)), expected, atol=0.01)


def test_threads_change_nothing(head):
    X, y = blobs(280, 14, n_classes=14, distance=8)
    head.set_params(**{"C": 1.0} if "C" in head.get_params() else {})
    one, three = (clone(head).set_params(n_jobs=n).fit(X, y) for n in (1, 3))
    assert_allclose(one.decision_function(X), three.decision_function(X), atol=1e-6)


def test_two_classes_get_one_signed_score(head):
    X, y = blobs(40, 50, n_classes=2, distance=8)
    names = np.array(["no", "yes"])[y]
    assert_array_equal(head.fit(X, names).predict(X), names)
    assert_array_equal(head.decision_function(X) > 0, y == 1)


def test_held_out_scores_are_as_good_as_scores_of_new_samples(head):
    scores = head.fit(X, Y).held_out_scores_
    known = ~np.isnan(scores[:, 0])
    assert known.sum() >= 12
    assert np.mean(scores[known].argmax(axis=1) == Y[known]) >= 0.9
    assert head.score(NEW, NEW_Y) >= 0.9


def test_held_out_scores_know_nothing_of_a_groups_label(head):
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(60), 3)
    X, y = rng.normal(size=(60, 200))[groups] + rng.normal(0, 0.2, (180, 200)), groups % 4
    scores = head.fit(X, y, groups).held_out_scores_
    known = ~np.isnan(scores[:, 0])
    assert np.mean(scores[known].argmax(axis=1) == y[known]) <= 0.45


def test_a_class_of_one_sample_is_learned_but_not_judged(head):
    odd, y = np.vstack([X, 15 * np.eye(80)[9]]), [*Y, 3]
    assert head.fit(odd, y).predict(odd[-1:]) == 3
    assert np.isnan(head.held_out_scores_[-1]).all()


def test_equal_samples_give_the_commonest_class(head):
    same = np.full((12, 20), 0.1, np.float32)
    head.fit(same, [0] * 2 + [1] * 10)
    assert np.isfinite(head.decision_function(same)).all()
    assert head.predict(same).tolist() == [1] * 12


def test_a_model_does_not_change_with_its_training_array(head):
    data = sparse.csr_array(X)
    before = head.fit(data, Y).decision_function(NEW)
    data.data[:] = 0
    assert_array_equal(head.decision_function(NEW), before)


@pytest.mark.parametrize(
    ("head", "quoted"),
    [
        (LinearSVMClassifier(C=0), "C.*0"),
        (LinearSVMClassifier(solver="sgd"), "'sgd'"),
        (KernelRidgeClassifier(alpha=-1), "alpha.*-1"),
        (KernelRidgeClassifier(gamma=np.inf), "gamma.*inf"),
        (KernelRidgeClassifier(max_landmarks=1), "max_landmarks.*1"),
    ],
)
def test_impossible_settings_are_quoted(head, quoted):
    with pytest.raises(InputError, match=quoted):
        head.fit(X, Y)


def test_wrong_input_is_quoted(head):
    with pytest.raises(InputError, match="1 class: cat"):
        head.fit(X, ["cat"] * 60)
    with pytest.raises(InputError, match=r"79.*80"):
        head.fit(X, Y).predict(X[:, 1:])
