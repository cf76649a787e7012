import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import load_breast_cancer, load_digits, load_wine
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from subspaces import halves, union_of_subspaces

from eigenlens import InputError, LowRankTransform, principal_angles
from eigenlens._core.matrix import ArrayMatrix

SOLVERS = ["fast", "subgradient"]


def three_lines(seed):
    """Figure 1: A and B are 17 degrees apart, and C is about 45 degrees from both."""
    rng = np.random.default_rng(seed)
    lines = np.repeat(np.arange(3), 100)
    directions = np.array([[1, 0, 0], [1, 0.3, 0], [1, 0.5, 1]])
    X = rng.standard_normal((300, 1)) * directions[lines]
    return X + 0.01 * rng.standard_normal(X.shape), lines


@pytest.mark.parametrize("seed", range(3))
def test_figure_1_three_classes_turn_toward_90_degrees(seed):
    X, lines = three_lines(seed)
    pairs = np.triu_indices(3, 1)
    assert principal_angles(X, lines)[pairs].max() < 50
    Z = LowRankTransform().fit_transform(X, lines)
    assert principal_angles(Z, lines)[pairs].min() > 75
    lengths = [np.linalg.norm(Z[lines == line]) for line in range(3)]
    assert min(lengths) > 0.15 * max(lengths)


@pytest.mark.parametrize("seed", range(3))
def test_figure_1_lines_of_one_class_turn_toward_0_degrees(seed):
    X, lines = three_lines(seed)
    angles = principal_angles(LowRankTransform().fit_transform(X, lines // 2), lines)
    assert angles[0, 1] < principal_angles(X, lines)[0, 1] / 2
    assert angles[2, :2].min() > 85


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("n_classes", [2, 5])
@pytest.mark.parametrize("n_features", [12, 300])
def test_history_ends_at_equation_1_of_the_components(solver, n_classes, n_features):
    X, y = union_of_subspaces(n_classes, n_features=n_features, noise=0.3)
    X /= np.linalg.norm(X, axis=1, keepdims=True)
    model = LowRankTransform(n_components=8, solver=solver, max_iter=5).fit(X, y)
    Z = model.transform(X)
    total = np.linalg.norm(Z, "nuc")
    objective = sum(np.linalg.norm(Z[y == c], "nuc") for c in range(n_classes)) - total
    assert model.components_.shape == (8, n_features)
    assert np.linalg.norm(model.components_, 2) == pytest.approx(1)
    assert model.objective_history_[-1] == pytest.approx(objective, rel=1e-5)
    assert model.gap_history_[-1] == pytest.approx(objective / total, rel=1e-5)


@pytest.mark.parametrize("n_classes", [2, 6])
def test_fast_solver_reaches_the_textbook_gap_without_collapsing(n_classes):
    X, y = union_of_subspaces(n_classes, 40, n_dimensions=4, n_features=30, noise=0.1)
    X += 3 * np.random.default_rng(0).standard_normal((len(X), 1))
    fast, textbook = (LowRankTransform(solver=solver).fit(X, y) for solver in SOLVERS)
    assert textbook.gap_history_[-1] < textbook.gap_history_[0]
    assert fast.gap_history_[-1] < 1.05 * textbook.gap_history_[-1]
    singular = np.linalg.svd(fast.transform(X), compute_uv=False)
    assert singular.sum() ** 2 / np.sum(singular**2) > 2 * n_classes


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("scale", [1e-200, 1 / 255, 1e200])
def test_rescaling_changes_nothing(solver, scale):
    X, y = union_of_subspaces()
    plain, scaled = (LowRankTransform(solver=solver, max_iter=5).fit(A, y) for A in (X, X * scale))
    np.testing.assert_allclose(scaled.components_, plain.components_, atol=1e-6)
    np.testing.assert_allclose(scaled.objective_history_, plain.objective_history_, rtol=1e-6)


@pytest.mark.parametrize("n_features", [20, 500])
def test_storage_and_order_change_nothing(n_features):
    X, y = union_of_subspaces(n_features=n_features, noise=0.3)
    order = np.random.default_rng(0).permutation(len(X))
    expected = LowRankTransform(n_components=10).fit(X, y).components_
    for A, labels in (X[order], y[order]), (sparse.csr_array(X), y), (ArrayMatrix(X), y):
        found = LowRankTransform(n_components=10).fit(A, labels).components_
        np.testing.assert_allclose(found, expected, atol=1e-7)


def test_wide_matrix_is_touched_only_through_products():
    class Unwritable(ArrayMatrix):
        def to_array(self):
            raise AssertionError("the features were written out")

        def gram(self, other=None):
            return self.array @ self.array.T

    X, y = union_of_subspaces(n_features=1000)
    matrix = Unwritable(X.astype(np.float32))
    model = LowRankTransform(n_components=12).fit(matrix, y)
    assert model.components_.dtype == np.float32
    np.testing.assert_allclose(model.transform(matrix), X @ model.components_.T, atol=1e-4)


def test_memory_is_linear_in_the_features():
    X = sparse.random_array((20, 200_000), density=1e-3, rng=0, format="csr")
    tracemalloc.start()
    LowRankTransform(n_components=4).fit(X, np.arange(20) % 2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10 * 4 * 200_000 * 8


def test_more_rows_than_the_samples_allow():
    X, y = union_of_subspaces(3, 5, n_dimensions=2, n_features=40, noise=0)
    T = LowRankTransform(n_components=256).fit(X, y).components_
    assert T.shape == (15, 40)
    assert np.count_nonzero(np.abs(T).sum(axis=1)) == 6


@pytest.mark.parametrize("load", [load_wine, load_breast_cancer, load_digits])
def test_tabular_data_stays_separable(load):
    pipeline = make_pipeline(LowRankTransform(), KNeighborsClassifier())
    assert cross_val_score(pipeline, *load(return_X_y=True), cv=3).mean() > 0.92


def test_one_class_is_refused():
    with pytest.raises(InputError, match="not 1 class: cat"):
        LowRankTransform().fit(np.eye(3), ["cat"] * 3)


def test_principal_angles_of_known_planes():
    tilted = [[0, 0, 1, 0], [np.cos(0.3), 0, 0, np.sin(0.3)]]
    X = np.vstack([np.eye(4)[:2], tilted, np.zeros((1, 4))])
    angles = principal_angles(X, list("aabbc"), n_dimensions=2)
    small = np.degrees(0.3)
    np.testing.assert_allclose(angles, [[0, small, 90], [small, 0, 90], [90, 90, 0]], atol=1e-6)


def nearest_neighbour_accuracy(steps, X, y):
    X_train, y_train, X_test, y_test = halves(X, y)
    return (
        make_pipeline(*steps, KNeighborsClassifier(1)).fit(X_train, y_train).score(X_test, y_test)
    )


@pytest.mark.parametrize(("n_features", "n_rows"), [(2000, 64), (2000, 8), (240, 64)])
def test_directions_private_to_a_sample_do_not_spoil_nearest_neighbours(n_features, n_rows):
    rng = np.random.default_rng(0)
    y = np.arange(480) % 8
    noise = rng.uniform(0.5, 1.5, (480, 1)) * rng.standard_normal((480, n_features))
    X = 1 + noise + n_features**-0.25 * rng.standard_normal((8, n_features))[y]
    accuracy = nearest_neighbour_accuracy([LowRankTransform(n_components=n_rows)], X, y)
    assert accuracy > max(0.75, nearest_neighbour_accuracy([], X, y))


def test_wide_subspaces_through_the_origin_owe_nothing_to_class_means():
    X, y = union_of_subspaces(n_each=60, n_features=1000, noise=2)
    assert nearest_neighbour_accuracy([LowRankTransform(n_components=16)], X, y) > 0.85
