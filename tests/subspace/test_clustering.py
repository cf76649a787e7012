import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score
from subspaces import union_of_subspaces

from eigenlens import InputError, LowRankSubspaceClustering
from eigenlens.subspace.affinity import robust_pca, subspace_silhouette
from eigenlens.subspace.span import unit_rows
from eigenlens.subspace.spectral import leading_vectors


def agreement(X, y, **settings):
    model = LowRankSubspaceClustering(n_clusters=len(set(y)), **settings)
    return adjusted_rand_score(y, model.fit_predict(X))


@pytest.mark.parametrize("method", ["ridge", "shape", "rssc", lambda X: (X @ X.T) ** 8])
def test_every_method_finds_independent_subspaces(method):
    assert agreement(*union_of_subspaces(n_each=40, noise=0.005), method=method) == 1


@pytest.mark.parametrize(("n_each", "n_features"), [(400, 20), (15, 2000)])
def test_many_samples_and_many_features(n_each, n_features):
    assert agreement(*union_of_subspaces(3, n_each, n_features=n_features)) == 1


@pytest.mark.parametrize("top", [[1] * 12, [1, 1, 1, 0.3, 0.2], [1, 0.99, 0.98, 0.98, 0.97]])
def test_repeated_and_close_eigenvalues_are_all_found(top):
    rng = np.random.default_rng(0)
    axes = np.linalg.qr(rng.normal(size=(300, 300)))[0]
    values = np.concatenate([top, np.linspace(top[-1] - 0.02, -1, 300 - len(top))])
    found = leading_vectors(((axes * values) @ axes.T).astype(np.float32), len(top), seed=0)
    assert np.linalg.svd(axes[:, : len(top)].T @ found)[1].min() > 0.999


def test_affine_subspaces():
    rng = np.random.default_rng(0)
    y = np.arange(120) % 2
    X = np.column_stack([rng.standard_normal(120), 0.5 * y, np.zeros(120)]) + 100
    assert agreement(X, y, method="shape", affine=True) == 1


@pytest.mark.parametrize("seed", range(4))
def test_never_much_worse_than_the_inner_method(seed):
    X, y = union_of_subspaces(5, n_dimensions=4, n_features=16, noise=0.7, seed=seed)
    alone = agreement(X, y, max_iter=0)
    assert alone < 1
    assert agreement(X, y) > alone - 0.05


def test_order_and_scale_change_nothing():
    X, _ = union_of_subspaces(noise=1.2)
    order = np.random.default_rng(0).permutation(len(X))
    labels = LowRankSubspaceClustering(n_clusters=4).fit_predict(X)
    assert agreement(X[order] * 1e20, labels[order]) == 1


def test_silhouette_prefers_the_truth_to_a_giant_cluster_and_to_noise():
    X, y = union_of_subspaces(3)
    giant, shuffled = np.r_[1, 2, np.zeros(88, int)], np.random.default_rng(0).permutation(y)
    truth, *others = (subspace_silhouette(unit_rows(X), z, 3, 0.01) for z in (y, giant, shuffled))
    assert truth > 0.9
    assert max(others) < 0.4


def test_robust_pca_removes_sparse_errors():
    rng = np.random.default_rng(0)
    clean = rng.standard_normal((80, 2)) @ rng.standard_normal((2, 60))
    errors = 10 * (rng.random(clean.shape) < 0.03)
    np.testing.assert_allclose(robust_pca(clean + errors), clean, atol=0.02)


@pytest.mark.parametrize(
    ("n_samples", "n_clusters", "message"),
    [(10_001, 10_001, "at most 10000, not 10001"), (3, 8, "3 samples")],
)
def test_too_many_clusters_are_refused(n_samples, n_clusters, message):
    with pytest.raises(InputError, match=message):
        LowRankSubspaceClustering(n_clusters=n_clusters).fit(np.ones((n_samples, 2)))


@pytest.mark.parametrize(("n_each", "n_features"), [(4000, 20), (200, 600)])
def test_points_beyond_the_landmarks_join_their_subspace(n_each, n_features, monkeypatch):
    monkeypatch.setattr("eigenlens.subspace.clustering._LANDMARKS", 200)
    X, y = union_of_subspaces(3, n_each, n_features=n_features)
    by_class = np.argsort(y)
    assert agreement(X[by_class], y[by_class]) > 0.995


def test_the_transform_rescues_rssc_on_yale_b(data_dir):
    with np.load(data_dir / "arrays" / "yaleb_16.npz") as arrays:
        chosen = arrays["labels"] < 5
        X, y = arrays["images"][chosen].reshape(-1, 256), arrays["labels"][chosen]
    assert agreement(X, y, method="rssc") > agreement(X, y, method="rssc", max_iter=0) + 0.1
    assert agreement(X, y) > 0.9
