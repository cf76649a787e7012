import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.multiclass import OneVsOneClassifier
from sklearn.svm import LinearSVC
from synthetic_images import blobs, textures

from eigenlens import InputError, LinearSVMClassifier, QPCANet
from eigenlens.heads.folds import held_out_folds

TOLERANCES = {"gram": 1e-3, "primal": 1e-3, "auto": 1e-3, "streamed": 0.1}


def standardised(X, by):
    return (X - by.mean(axis=0)) / np.sqrt(by.var(axis=0).sum())


@pytest.mark.parametrize("solver", TOLERANCES)
@pytest.mark.parametrize(
    ("n", "d", "n_classes", "C"),
    [(40, 90, 2, 1000), (70, 100, 7, 1000), (90, 10, 3, 1), (600, 40, 4, 0.5)],
)
def test_every_solver_finds_scikit_learns_optimum(solver, n, d, n_classes, C):
    (X, y), (new, _) = blobs(n, d, n_classes), blobs(30, d, n_classes, seed=1)
    svc = LinearSVC(C=C, dual=False, tol=1e-10, max_iter=10**5).fit(standardised(X, X), y)
    head = LinearSVMClassifier(C=C, solver=solver).fit(X + 2, y)
    expected = svc.decision_function(standardised(new, X)) * (2 if n_classes == 2 else 1)
    assert_allclose(head.decision_function(new + 2), expected, atol=TOLERANCES[solver])
    assert_allclose(head.class_scores(new), new @ head.coef_.T + head.intercept_)


def test_streaming_many_overlapping_samples_is_as_accurate_as_the_optimum():
    (X, y), (new, new_y) = blobs(1500, 30, distance=2), blobs(3000, 30, distance=2, seed=1)
    streamed, exact = (LinearSVMClassifier(solver=s).fit(X, y) for s in ("streamed", "primal"))
    assert streamed.score(new, new_y) >= exact.score(new, new_y) - 0.03


@pytest.mark.parametrize("solver", ["gram", "streamed", "primal"])
def test_held_out_scores_are_those_of_training_without_the_fold(solver):
    X, y = blobs(60, 150)
    head = LinearSVMClassifier(C=3, solver=solver, validate=True).fit(X, y)
    for rows in held_out_folds(y, np.arange(60)):
        rest = np.setdiff1d(np.arange(60), rows)
        svc = LinearSVC(C=3, dual=False, tol=1e-8).fit(standardised(X, X)[rest], y[rest])
        expected = svc.decision_function(standardised(X, X)[rows])
        assert_allclose(head.held_out_scores_[rows], expected, atol=0.05)
    unvalidated = LinearSVMClassifier(C=3, solver=solver).fit(X, y)
    assert_allclose(head.decision_function(X), unvalidated.decision_function(X), atol=0.05)


@pytest.mark.parametrize("solver", ["gram", "streamed"])
def test_features_kept_as_codes_train_like_their_array(solver):
    images, y = textures()
    net = QPCANet(n_filters=(2, 5), sqrt=True).fit(images)
    codes, array = net.extract(list(images)), net.transform(images).toarray().astype(float)
    on_codes, on_array = (LinearSVMClassifier(solver=solver).fit(X, y) for X in (codes, array))
    assert_allclose(on_codes.decision_function(codes), on_array.decision_function(array), atol=5e-3)


def test_too_many_weights_are_refused():
    with pytest.raises(InputError, match="268,435,456 features for 3 classes"):
        LinearSVMClassifier().fit(sparse.csr_array((3, 2**28)), [0, 1, 2])


@pytest.mark.parametrize("solver", ["gram", "streamed", "primal"])
@pytest.mark.parametrize("multi_class", ["ovr", "ovo"])
def test_a_weight_counts_as_that_many_copies(solver, multi_class):
    (X, y), (new, _) = blobs(60, 8), blobs(20, 8, seed=1)
    copies = np.random.default_rng(0).integers(0, 4, 60) * np.where(y == 0, 3, 1)
    settings = {"C": 1, "solver": solver, "multi_class": multi_class}
    repeated = LinearSVMClassifier(**settings).fit(X.repeat(copies, axis=0), y.repeat(copies))
    weighted = LinearSVMClassifier(**settings, class_weight={0: 3})
    weighted.fit(X, y, sample_weight=copies / np.where(y == 0, 3, 1))
    margins = (new @ head.coef_.T + head.intercept_ for head in (weighted, repeated))
    assert_allclose(*margins, atol=TOLERANCES[solver])


@pytest.mark.parametrize("solver", ["gram", "streamed", "primal"])
@pytest.mark.parametrize("n_classes", [2, 5])
def test_one_vs_one_votes_as_scikit_learns_does(solver, n_classes):
    (X, y), (new, _) = blobs(80, 10, n_classes), blobs(50, 10, n_classes, seed=1)
    theirs = OneVsOneClassifier(LinearSVC(C=2, dual=False, tol=1e-10)).fit(standardised(X, X), y)
    ours = LinearSVMClassifier(C=2, multi_class="ovo", solver=solver, validate=True).fit(X, y)
    expected = [-machine.decision_function(standardised(new, X)) for machine in theirs.estimators_]
    assert_allclose(
        ours.coef_ @ new.T + ours.intercept_[:, None], expected, atol=TOLERANCES[solver]
    )
    assert np.mean(ours.predict(new) == theirs.predict(standardised(new, X))) > 0.95
    assert np.mean(ours.held_out_scores_.argmax(axis=1) == y) > 0.7


def test_too_many_pairs_are_refused():
    with pytest.raises(InputError, match="499,500 machines"):
        LinearSVMClassifier(multi_class="ovo").fit(np.eye(1000, 2), np.arange(1000))
