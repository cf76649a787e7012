import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from sklearn.kernel_ridge import KernelRidge
from synthetic_images import blobs, textures

from eigenlens import KernelRidgeClassifier, QPCANet
from eigenlens._core.matrix import ArrayMatrix, StackedMatrix
from eigenlens.heads.folds import balanced_blocks, held_out_folds
from eigenlens.heads.kernel import fit_kernel

X, Y = blobs(45, 6)
NEW, _ = blobs(20, 6, seed=1)
GROUPS = {
    "none": np.arange(45),
    "threes": np.arange(45) // 3,
    "uneven": np.random.default_rng(0).integers(100, 112, 45),
}


def gaussian(a, b, gamma=1.5):
    return np.exp(-gamma * cdist(a, b, "sqeuclidean") / cdist(b, b, "sqeuclidean").mean())


def brute_force(train, similarities, alpha):
    ridge = KernelRidge(alpha=alpha, kernel="precomputed")
    ridge.fit(gaussian(X, X)[np.ix_(train, train)], np.eye(3)[Y[train]] - 1 / 3)
    return ridge.predict(similarities[:, train]) + 1 / 3


def test_scores_are_scikit_learns_kernel_ridge():
    head = KernelRidgeClassifier(alpha=0.1, gamma=1.5).fit(X, Y)
    expected = brute_force(np.arange(45), gaussian(NEW, X), 0.1)
    assert_allclose(head.decision_function(NEW), expected, atol=1e-8)


@pytest.mark.parametrize("alpha", [1e-3, 1])
@pytest.mark.parametrize("name", GROUPS)
def test_closed_form_is_refitting_without_each_group(name, alpha):
    groups = GROUPS[name]
    head = KernelRidgeClassifier(alpha=alpha, gamma=1.5).fit(X, Y, groups)
    blocks = balanced_blocks(Y, groups)
    for group in np.unique(groups):
        held = blocks == blocks[groups == group][0]
        assert held[groups == group].all()
        assert len(np.unique(groups[held])) <= 3  # with at most one group of each other class
        expected = brute_force(np.flatnonzero(~held), gaussian(X, X)[held], alpha)
        assert_allclose(head.held_out_scores_[held], expected, atol=1e-7)


def test_the_ridge_grows_with_the_noise():
    clean, noisy = (KernelRidgeClassifier().fit(*blobs(150, 6, distance=d)) for d in (30, 0))
    assert 10 * clean.alpha_ < noisy.alpha_


def test_nystroem_with_nearly_every_landmark_is_the_exact_fit():
    X, y = blobs(300, 6)
    exact, nystroem = (
        KernelRidgeClassifier(alpha=1, max_landmarks=m).fit(X, y) for m in (300, 297)
    )
    assert nystroem.dual_coef_.shape == (297, 3)
    assert_allclose(nystroem.decision_function(NEW), exact.decision_function(NEW), atol=0.02)


def test_nystroem_with_few_landmarks_is_as_accurate():
    (X, y), new = blobs(900, 6, distance=2), blobs(900, 6, distance=2, seed=1)
    exact, nystroem = (KernelRidgeClassifier(max_landmarks=m).fit(X, y) for m in (900, 90))
    assert nystroem.score(*new) >= exact.score(*new) - 0.02


def test_nystroems_held_out_scores_never_saw_their_labels():
    X, _ = blobs(500, 300)
    y = np.random.default_rng(0).permutation(500) % 4
    scores = KernelRidgeClassifier(alpha=1e-3, max_landmarks=450).fit(X, y).held_out_scores_
    held = held_out_folds(y, np.arange(500))[0]
    assert np.mean(scores[held].argmax(axis=1) == y[held]) <= 0.38


def test_the_order_of_the_samples_changes_nothing():
    order = np.random.default_rng(0).permutation(45)
    a, b = KernelRidgeClassifier().fit(X, Y), KernelRidgeClassifier().fit(X[order], Y[order])
    assert_allclose(a.decision_function(NEW), b.decision_function(NEW), atol=1e-8)


def test_nystroem_copes_with_samples_sorted_by_a_feature():
    rng = np.random.default_rng(0)
    X, new = np.sort(rng.uniform(-1, 1, (900, 1)), axis=0), rng.uniform(-1, 1, (500, 1))
    y, new_y = (np.sin(6 * x[:, 0]) > 0 for x in (X, new))
    assert KernelRidgeClassifier(max_landmarks=40, gamma=10).fit(X, y).score(new, new_y) >= 0.9


def test_rare_classes_are_predicted():
    X, y = blobs(900, 10)
    kept = (y == 0) | (np.arange(900) < 24)
    new, new_y = blobs(300, 10, seed=1)
    is_right = KernelRidgeClassifier().fit(X[kept], y[kept]).predict(new) == new_y
    assert min(is_right[new_y == label].mean() for label in range(3)) >= 0.65


@pytest.mark.parametrize("factors", [[0.3], [2.0, 0.5], [1.0, 0.0]])
def test_each_part_has_its_own_kernel_weighed_by_its_variance(factors):
    arrays = [X, 3 * blobs(45, 9, seed=2)[0]][: len(factors)]
    features = StackedMatrix([ArrayMatrix(array) for array in arrays], factors)
    weights = [array.var(axis=0).sum() * f**2 for array, f in zip(arrays, factors, strict=True)]
    expected = np.average([gaussian(a, a, 0.7) for a in arrays], axis=0, weights=weights)
    kernel = fit_kernel(features, 0.7)
    assert_allclose(kernel(features), expected, atol=1e-4)
    assert_allclose(kernel.among(features, 1), expected, atol=1e-4)


def test_the_kernel_on_codes_is_gaussian_in_their_histograms():
    images, _ = textures()
    net = QPCANet(n_filters=4).fit(images)
    features = StackedMatrix(net.extract(list(images)).segments, [0.3])
    histograms = net.transform(images).toarray()
    distances = cdist(histograms, histograms, "sqeuclidean")
    exponents = -np.log(fit_kernel(features, 1.5)(features))
    assert_allclose(exponents / exponents.mean(), distances / distances.mean(), atol=1e-3)


def test_the_kernel_among_many_landmarks():
    X, _ = blobs(600, 4)
    among = fit_kernel(ArrayMatrix(X), 1.5).among(ArrayMatrix(X), 2)
    assert_allclose(among, gaussian(X, X), atol=1e-10)
