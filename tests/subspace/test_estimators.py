"""What all four estimators owe: scikit-learn's contract, awkward input, and saved state."""

import copy
from dataclasses import fields

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.utils.estimator_checks import parametrize_with_checks
from subspaces import union_of_subspaces

from eigenlens import (
    InputError,
    LowRankSubspaceClustering,
    LowRankTransform,
    TransformForestClassifier,
    TransformTreeClassifier,
    load,
    save,
)
from eigenlens.storage.schema import SCHEMA, tag_of

ESTIMATORS = [
    LowRankTransform(),
    TransformTreeClassifier(random_state=0),
    TransformForestClassifier(n_estimators=2, random_state=0),
    LowRankSubspaceClustering(n_clusters=3, max_iter=1),
]
X, Y = union_of_subspaces(3, 12, n_features=8)
AWKWARD = {
    "duplicate rows": (np.tile(X[:6], (6, 1)), Y),
    "zero rows": (X * (np.arange(36) % 5 > 0)[:, None], Y),
    "a zero class": (X * (Y > 0)[:, None], Y),
    "all zero": (np.zeros((36, 8)), Y),
    "all zero and wide": (np.zeros((36, 100)), Y),
    "all equal": (np.ones((36, 8)), Y),
    "a class of one": (X, np.r_[7, Y[1:]]),
    "one sample a class": (X, np.arange(36)),
    "constant features": (np.column_stack([X, np.zeros(36), np.full(36, 5)]), Y),
    "one feature": (X[:, :1], Y),
    "text labels": (X, np.array(["cat", "=1", "né"])[Y]),
    "object labels": (X, np.array(["cat", "dog", "eel"], dtype=object)[Y]),
    "wide": (np.tile(X, 30), Y),
    "bytes": ((X * 20 + 128).astype(np.uint8), Y),
    "huge singles": ((X * 1e30).astype(np.float32), Y),
    "tiny singles": ((X * 1e-30).astype(np.float32), Y),
}


@pytest.fixture(params=ESTIMATORS, ids=lambda estimator: type(estimator).__name__)
def estimator(request):
    return clone(request.param)


def output(model, samples):
    if is_classifier(model):
        return model.predict_proba(samples)
    return model.transform(samples) if hasattr(model, "transform") else model.labels_


def inexact_copies(estimator):
    checks = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
    return dict.fromkeys(checks, "the ridge and the atoms follow the number of samples")


@parametrize_with_checks(ESTIMATORS, expected_failed_checks=inexact_copies)
def test_scikit_learn_contract(estimator, check):
    check(estimator)


@pytest.mark.parametrize("case", AWKWARD)
def test_awkward_input_fits_saves_and_loads(estimator, case, tmp_path):
    samples, labels = AWKWARD[case]
    expected = output(estimator.fit(samples, labels), samples)
    assert len(expected) == 36
    assert np.isfinite(expected).all()
    if is_classifier(estimator) and not case.startswith(("all", "one feature", "one sample")):
        assert estimator.score(samples, labels) > 0.8
    save(estimator, tmp_path / "model")
    np.testing.assert_array_equal(output(load(tmp_path / "model"), samples), expected)


def test_every_setting_is_checked(estimator):
    for name in estimator.get_params():
        for value in ("many", -1.5, ()):
            with pytest.raises(InputError, match=name):
                clone(estimator).set_params(**{name: value}).fit(X, Y)


@pytest.mark.parametrize(
    ("samples", "labels", "message"),
    [
        (X * np.nan, Y, "NaN"),
        (X, Y / 4, "continuous"),
        (X, np.where(Y, Y, np.nan), "finite"),
        (sparse.eye_array(1000, 10**6), np.arange(1000) % 2, "at most 536 components"),
        (X, Y[1:], "36 samples but 35 labels"),
        (X, np.array([1, "a"] * 18, dtype=object), "int and str"),
        (np.broadcast_to(np.float32(0), (10_001, 10_001)), Y, "10001 samples of 10001 features"),
    ],
)
@pytest.mark.parametrize("kind", [LowRankTransform, TransformTreeClassifier])
def test_bad_input_is_refused(kind, samples, labels, message):
    with pytest.raises(InputError, match=message):
        kind().fit(samples, labels)


def damaged_versions(value, rng):
    yield from (None, "text", -1, 2.5, [], [1], np.zeros(0), np.zeros((0, 2), int))
    if isinstance(value, np.ndarray):
        yield from (value[1:], value[::-1], value.T, value[None], value.astype(np.int8), value * 0)
        floats = value.dtype.kind == "f"
        for number in (np.nan, -1, 1e300) if floats else (-1, 0, 1, 2**62):
            changed = value.copy()
            changed.flat[rng.integers(value.size)] = number
            yield changed


def test_damaged_state_is_refused_or_harmless(estimator):
    estimator.fit(X, Y)
    trees = getattr(estimator, "trees_", [])[:1]
    places = [(estimator, name) for name in SCHEMA[tag_of(estimator)].fields]
    places += [(tree, field.name) for tree in trees for field in fields(tree)]
    rng, n_refused = np.random.default_rng(0), 0
    for owner, name in places:
        sound = getattr(owner, name)
        for value in damaged_versions(copy.copy(sound), rng):
            setattr(owner, name, value)
            try:
                estimator.check_state()
            except InputError:
                n_refused += 1
            else:
                assert np.isfinite(output(estimator, X)).all(), (name, value)
        setattr(owner, name, sound)
    assert n_refused > 5 * len(places)


def test_a_cycle_of_nodes_is_refused():
    model = TransformTreeClassifier(random_state=0).fit(*union_of_subspaces(4))
    model.trees_[0].children = np.array([[3, 4], [2, 5], [1, 6]])
    with pytest.raises(InputError, match="do not form a tree"):
        model.check_state()
