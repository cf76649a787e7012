import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import load_breast_cancer, load_digits, load_wine
from sklearn.model_selection import cross_val_score
from subspaces import halves, union_of_subspaces

from eigenlens import InputError, TransformForestClassifier, TransformTreeClassifier, on_cluster
from eigenlens.subspace import routing


def tree(**settings):
    return TransformTreeClassifier(random_state=0, **settings)


def forest(**settings):
    return TransformForestClassifier(n_estimators=3, random_state=0, **settings)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"softness": 0},
        {"n_nonzero": 3},
        {"solver": "subgradient"},
        {"learner": "identity"},
        {"learner": "pca", "n_components": 16},
        {"learner": "random", "n_components": 18},
    ],
    ids=str,
)
def test_every_learner_separates_subspaces(settings):
    X, y, X_test, y_test = halves(*union_of_subspaces(n_each=60))
    assert tree(**settings).fit(X, y).score(X_test, y_test) > 0.95


def test_lda_learner_separates_offset_classes():
    assert cross_val_score(tree(learner="lda"), *load_wine(return_X_y=True), cv=3).mean() > 0.9


@pytest.mark.parametrize("make", [tree, forest])
@pytest.mark.parametrize("load", [load_wine, load_breast_cancer, load_digits])
def test_defaults_suit_tabular_data(make, load):
    assert cross_val_score(make(), *load(return_X_y=True), cv=3).mean() > 0.92


def test_hard_routing_follows_the_smaller_reconstruction_error():
    X, y, X_test, _ = halves(*union_of_subspaces(2, 60, n_features=8, noise=1.0))
    T = np.random.default_rng(0).standard_normal((6, 9))
    T[:, -1] = 0
    nodes = []
    model = tree(max_depth=1, n_atoms=2, softness=0, learner=lambda n: nodes.append(n) or T)
    model.fit(X, y)
    errors = []
    for side in nodes[0].left, ~nodes[0].left:
        D = np.linalg.svd(T @ nodes[0].X[side].T)[0][:, :2]
        images = T[:, :-1] @ X_test.T
        errors.append(np.linalg.norm(images - D @ np.linalg.pinv(D) @ images, axis=0))
    leaves = np.where(errors[0] < errors[1], 0, 1)
    assert 0.2 < leaves.mean() < 0.8
    np.testing.assert_allclose(model.predict_proba(X_test), model.trees_[0].posteriors[leaves])


def test_soft_routing_matches_a_walk_of_each_sample():
    X, y, X_test, _ = halves(*union_of_subspaces(6, 40, noise=1.5))
    grown = tree().fit(X, y).trees_[0]
    sides = np.split(np.arange(len(grown.factors)), np.cumsum(grown.n_atoms)[:-1])

    def walk(x, node, share):
        if node >= len(grown.children):
            return share * grown.posteriors[node - len(grown.children)]
        responses = grown.factors @ x + grown.offsets
        a, b = (np.sum(responses[atoms] ** 2) for atoms in sides[2 * node : 2 * node + 2])
        left = np.clip(0.5 + (a - b) / (a + b) / (2 * grown.widths[node]), 0, 1)
        return sum(
            walk(x, child, share * part)
            for child, part in zip(grown.children[node], (left, 1 - left), strict=True)
            if part > 0.5 or share * part > routing.SMALLEST_SHARE
        )

    expected = np.array([walk(x, 0, 1.0) for x in X_test])
    assert (expected.max(axis=1) < 0.9).any()
    np.testing.assert_allclose(grown.predict_proba(X_test), expected / expected.sum(1)[:, None])


@pytest.mark.parametrize(
    ("n_components", "expected"),
    [(6, [6] * 7), ((6, None), [6] + [21] * 6), ([None, None, 6], [21] * 3 + [6] * 4)],
)
def test_rows_can_be_set_for_each_depth(n_components, expected):
    asked = []

    def learner(node):
        asked.append(node.n_components)
        return np.eye(21)

    tree(max_depth=3, n_components=n_components, learner=learner).fit(*union_of_subspaces(8))
    assert asked == expected


def test_storage_falls_with_the_rows():
    X, y = union_of_subspaces(n_each=200, n_features=48)
    full, half = (tree(n_components=r).fit(X, y).trees_[0].nbytes for r in (48, 24))
    assert half / full == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("make", [tree, forest])
@pytest.mark.parametrize("n_features", [20, 400])
def test_order_scale_and_storage_change_scores_by_rounding(make, n_features):
    X, y, X_test, _ = halves(*union_of_subspaces(n_each=40, n_features=n_features, noise=1.5))
    X /= np.linalg.norm(X, axis=1, keepdims=True)
    order = np.random.default_rng(0).permutation(len(X))
    expected = make().fit(X, y).predict_proba(X_test)
    for found in (
        make().fit(X[order], y[order]).predict_proba(X_test),
        make().fit(X * 1e-30, y).predict_proba(X_test * 1e-30),
        make().fit(X * 255, y).predict_proba(X_test * 255),
        make().fit(sparse.csr_array(X), y).predict_proba(sparse.csc_array(X_test)),
    ):
        np.testing.assert_allclose(found, expected, atol=1e-6)


def test_forest_averages_trees_that_differ_even_for_two_classes():
    X, y, X_test, _ = halves(*union_of_subspaces(2, 80, noise=2.0))
    model = forest().fit(X, y)
    each = [grown.predict_proba(X_test) for grown in model.trees_]
    assert not np.allclose(each[0], each[1])
    np.testing.assert_allclose(model.predict_proba(X_test), np.mean(each, axis=0))


def test_forest_is_identical_for_any_n_jobs():
    X, y = union_of_subspaces(noise=1.5)
    many = np.random.default_rng(0).standard_normal((5000, 20))
    serial, threaded = (forest(n_jobs=n).fit(X, y).predict_proba(many) for n in (None, 2))
    np.testing.assert_array_equal(serial, threaded)


def test_forest_is_identical_on_a_cluster():
    distributed = pytest.importorskip("distributed")
    X, y = union_of_subspaces(noise=1.5)
    with (
        distributed.Client(processes=False, n_workers=1, dashboard_address=None) as client,
        on_cluster(client),
    ):
        remote = forest().fit(X, y)
    np.testing.assert_array_equal(remote.predict_proba(X), forest().fit(X, y).predict_proba(X))


def test_identical_rows_of_different_classes_share_a_leaf():
    model = tree().fit(np.ones((4, 3)), list("aaab"))
    np.testing.assert_allclose(model.predict_proba(np.ones((1, 3))), [[0.75, 0.25]])


def test_a_learner_of_the_wrong_shape_is_refused():
    with pytest.raises(InputError, match=r"21 columns, not shape \(3, 3\)"):
        tree(learner=lambda node: np.eye(3)).fit(*union_of_subspaces())


def test_yale_b_from_raw_pixels(data_dir):
    with np.load(data_dir / "arrays" / "yaleb_16.npz") as arrays:
        X, y, train = (
            arrays["images"].reshape(-1, 256),
            arrays["labels"],
            arrays["lighting"] % 2 > 0,
        )
    X = X / np.linalg.norm(X, axis=1, keepdims=True)
    assert tree(max_depth=9).fit(X[train], y[train]).score(X[~train], y[~train]) > 0.94


@pytest.mark.parametrize("kind", [TransformTreeClassifier, TransformForestClassifier])
def test_weights_leave_out_or_outvote_wrong_labels(kind):
    X, y, X_test, y_test = halves(*union_of_subspaces(n_each=40))
    both, labels = np.vstack([X, X]), np.r_[y, (y + 1) % 4]

    def fitted(right, wrong):
        return kind(random_state=0).fit(both, labels, np.repeat([right, wrong], len(y)))

    alone = kind(random_state=0).fit(X, y).predict_proba(X_test)
    np.testing.assert_allclose(fitted(7, 0).predict_proba(X_test), alone, atol=1e-6)
    assert fitted(20, 1).score(X_test, y_test) > 0.8
    assert fitted(1, 20).score(X_test, (y_test + 1) % 4) > 0.8


def test_balanced_classes_share_a_leaf_equally():
    tree = TransformTreeClassifier(class_weight="balanced").fit(np.ones((10, 2)), [0] * 9 + [1])
    np.testing.assert_allclose(tree.predict_proba([[1, 1]]), 0.5)
