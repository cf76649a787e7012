"""The compact head is ridge regression on what its docstring says, at any number of samples."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge
from synthetic_images import blobs

from eigenlens import CompactRidgeClassifier, InputError
from eigenlens.heads import compact
from eigenlens.heads.neighbourhoods import neighbourhood_means
from eigenlens.heads.nuisance import STRENGTH
from eigenlens.heads.ridge import log_losses

(X, Y), (NEW, _) = blobs(60, 20, distance=2), blobs(30, 20, distance=2, seed=1)


def test_the_linear_head_is_ridge_under_the_shrunk_metric():
    nuisance = 0.05 * np.random.default_rng(0).standard_normal((5, 20))
    head = CompactRidgeClassifier(alpha=0.3, nonlinearity=0).fit(X, Y, nuisance=nuisance)
    metric = np.linalg.inv(np.eye(20) + STRENGTH * nuisance.T @ nuisance / 5 / X.var(axis=0).sum())
    root = np.linalg.cholesky(metric)
    root /= np.sqrt((X @ root).var(axis=0).sum())
    expected = Ridge(0.3).fit(X @ root, Y[:, None] == np.unique(Y)).predict(NEW @ root)
    assert_allclose(head.decision_function(NEW), expected, atol=2e-3)


def quadrants(n, seed):
    points = np.random.default_rng(seed).standard_normal((n, 4))
    return points, points[:, 0] * points[:, 1] > 0


@pytest.mark.parametrize("exact_samples", [4096, 100])
def test_curved_classes_are_learned_and_honestly_judged(monkeypatch, exact_samples):
    monkeypatch.setattr(compact, "_EXACT_SAMPLES", exact_samples)
    monkeypatch.setattr(compact, "_LANDMARKS", 50)
    monkeypatch.setattr(compact, "_N_DIRECTIONS", 200)
    points, labels = quadrants(400, 0)
    head = CompactRidgeClassifier().fit(points, labels)
    accuracy, judged = head.score(*quadrants(1000, 1)), ~np.isnan(head.held_out_scores_[:, 0])
    assert accuracy > 0.88
    estimate = np.mean(head.held_out_scores_[judged].argmax(axis=1) == labels[judged])
    assert estimate == pytest.approx(accuracy, abs=0.08)
    assert CompactRidgeClassifier(nonlinearity=0).fit(points, labels).score(points, labels) < 0.65


def test_many_samples_learn_finer_shapes_from_prototypes(monkeypatch):
    def chequers(n, seed):
        points = np.random.default_rng(seed).standard_normal((n, 4))
        points /= np.linalg.norm(points, axis=1, keepdims=True)
        return points, np.sin(5 * points[:, :2]).prod(axis=1) > 0

    def accuracy(groups):
        head = CompactRidgeClassifier().fit(*chequers(1200, 0), groups)
        return head.prototypes_.shape[1], head.score(*chequers(2000, 1))

    monkeypatch.setattr(compact, "_EXACT_SAMPLES", 100)
    monkeypatch.setattr(compact, "_LANDMARKS", 50)
    monkeypatch.setattr(compact, "_N_DIRECTIONS", 32)
    (n_prototypes, with_them), (n_none, without) = map(accuracy, [None, np.arange(1200) % 3])
    assert n_prototypes > 200
    assert n_none == 0  # three groups cannot hide each other
    assert with_them > without + 0.1


def test_a_prototype_is_four_samples_of_one_class_that_are_unrelated_and_in_no_other():
    labels, groups = np.arange(90) % 2, np.random.default_rng(0).integers(0, 12, 90)
    means = neighbourhood_means(np.eye(90, dtype=np.float32), labels, groups)  # shows its members
    assert len(means) >= 16
    assert np.count_nonzero(means, axis=0).max() == 1
    for mean in means:
        assert_allclose(mean[mean > 0], [0.25] * 4, rtol=1e-4)
        assert (len(set(labels[mean > 0])), len(set(groups[mean > 0]))) == (1, 4)


def test_copies_that_no_group_joins_make_no_prototype_of_one_sample():
    copies = np.eye(20, dtype=np.float32).repeat(8, axis=0)
    means = neighbourhood_means(copies, np.zeros(160, int), np.arange(160))
    assert (len(means), means.max()) == (5, 0.25)


def test_log_loss_is_of_scores_with_the_priors_put_back():
    labels, priors = np.array([0, 0, 0, 1]), np.array([0.75, 0.25])
    losses = log_losses(np.zeros((4, 2)), np.eye(2)[labels] - priors)
    assert_allclose(losses, np.log1p(np.exp([-1, -1, -1, 1])), rtol=1e-5)


def test_large_batches_are_left_out_as_if_refitted():
    points, labels = blobs(420, 20, distance=1)
    batches, head = np.arange(420) // 3 % 3, CompactRidgeClassifier(alpha=0.3, nonlinearity=0)
    found = head.fit(points, labels, batches=batches).batch_scores_[batches == 0]
    rest = head.fit(points[batches > 0], labels[batches > 0])
    assert_allclose(found, rest.class_scores(points[batches == 0]), atol=0.02)


@pytest.mark.parametrize("alpha", [None, 1e-3])
def test_more_features_than_samples_do_not_flatter_meaningless_labels(alpha):
    points, labels = np.random.default_rng(0).standard_normal((200, 900)), np.arange(200) % 2
    head = CompactRidgeClassifier(alpha=alpha).fit(points, labels)
    assert 0.35 < np.mean(head.held_out_scores_.argmax(axis=1) == labels) < 0.65


def test_without_nuisance_or_components_lapack_has_nothing_to_say(capfd):
    CompactRidgeClassifier(nonlinearity=0).fit(X, Y)
    assert capfd.readouterr() == ("", "")


def test_nuisance_of_another_width_is_refused():
    with pytest.raises(InputError, match=r"20 values, not \(2, 3\)"):
        CompactRidgeClassifier().fit(X, Y, nuisance=np.ones((2, 3)))
