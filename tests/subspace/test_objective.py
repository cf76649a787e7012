import numpy as np
import pytest
from scipy import linalg, optimize

from eigenlens._core.matrix import ArrayMatrix
from eigenlens.subspace.dictionary import dictionary_span, ksvd, sparse_codes
from eigenlens.subspace.objective import loss, norms, subgradient
from eigenlens.subspace.solvers import closed_form
from eigenlens.subspace.span import span_of, square_root, unit_rows


def random_blocks(rng, sizes=(3, 9, 12), n_features=6):
    span = span_of(ArrayMatrix(rng.standard_normal((sum(sizes), n_features))))
    return np.split(span.coordinates, np.cumsum(sizes[:-1])), span.energies


def finite_differences(function, T):
    return optimize.approx_fprime(T.ravel(), lambda t: function(t.reshape(T.shape)), 1e-7)


@pytest.mark.parametrize("seed", range(10))
def test_theorem_1(seed):
    rng = np.random.default_rng(seed)
    blocks, _ = random_blocks(rng, rng.integers(3, 12, size=rng.integers(2, 5)))
    T = rng.standard_normal((4, 6))
    terms = norms(T, blocks)
    assert terms.within == pytest.approx(sum(np.linalg.norm(T @ b.T, "nuc") for b in blocks))
    assert terms.total == pytest.approx(np.linalg.norm(T @ np.vstack(blocks).T, "nuc"))
    assert terms.objective > 0


@pytest.mark.parametrize("seed", range(5))
def test_theorem_1_is_an_equality_for_orthogonal_classes(seed):
    rng = np.random.default_rng(seed)
    axes = np.linalg.qr(rng.standard_normal((9, 9)))[0]
    blocks = [rng.standard_normal((20, 3)) @ basis for basis in np.split(axes, 3)]
    assert norms(np.eye(9), blocks).gap == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize("n_rows", [2, 6])
def test_subgradient_matches_finite_differences(n_rows):
    rng = np.random.default_rng(n_rows)
    blocks, _ = random_blocks(rng)
    T = rng.standard_normal((n_rows, 6))
    expected = finite_differences(lambda t: subgradient(t, blocks)[0].objective, T)
    np.testing.assert_allclose(subgradient(T, blocks)[1].ravel(), expected, atol=1e-4)


@pytest.mark.parametrize("power", [0, 0.5])
@pytest.mark.parametrize("n_rows", [2, 6])
def test_gradient_of_the_loss_matches_finite_differences(n_rows, power):
    rng = np.random.default_rng(n_rows)
    blocks, energies = random_blocks(rng)
    T = rng.standard_normal((n_rows, 6))
    expected = finite_differences(lambda t: loss(t, blocks, energies, 0.3, power)[0], T)
    gradient = loss(T, blocks, energies, 0.3, power)[1]
    np.testing.assert_allclose(gradient.ravel(), expected, atol=1e-5)


@pytest.mark.parametrize("power", [0, 0.5])
def test_closed_form_is_a_minimum_for_two_classes(power):
    rng = np.random.default_rng(0)
    blocks, energies = random_blocks(rng, (15, 20))
    T = closed_form(blocks, energies, 0.0, 6, power)
    T /= np.linalg.norm(T, 2)
    value, gradient, _ = loss(T, blocks, energies, 0.0, power)
    assert np.abs(gradient).max() < 1e-6
    for nudge in 1e-3 * rng.standard_normal((20, 6, 6)):
        assert loss(T + nudge @ T, blocks, energies, 0.0, power)[0] > value


def test_square_root_keeps_features_in_any_units():
    rows = np.random.default_rng(0).standard_normal((50, 4)) * [1e5, 1, 1e-5, 0]
    factor = square_root(rows.T @ rows)
    assert len(factor) == 3
    np.testing.assert_allclose(factor.T @ factor, rows.T @ rows, rtol=1e-9)


def test_leading_axes_by_iteration_match_the_exact_ones():
    rng = np.random.default_rng(0)
    X = ArrayMatrix(rng.standard_normal((100, 150)) * 0.7 ** np.arange(150))
    np.testing.assert_allclose(span_of(X, 20).energies, span_of(X).energies[:20], rtol=1e-4)


def planted(seed):
    rng = np.random.default_rng(seed)
    atoms = unit_rows(rng.standard_normal((20, 16)))
    codes = np.zeros((600, 20))
    for code in codes:
        code[rng.choice(20, 2, replace=False)] = rng.choice([-1, 1], 2) * rng.uniform(0.5, 1, 2)
    return atoms, codes


def test_ksvd_recovers_planted_dictionaries():
    matches = []
    for atoms, codes in map(planted, range(5)):
        rows = codes @ atoms
        found = ksvd(rows, unit_rows(rows[:20]), 2, n_sweeps=40)
        matches.append(np.abs(atoms @ found.T).max(axis=1))
    assert np.mean(np.array(matches) > 0.99) >= 0.9


def test_matching_pursuit_recovers_planted_codes():
    atoms, codes = planted(0)
    assert np.mean(np.abs(sparse_codes(codes @ atoms, atoms, 2) - codes).max(axis=1) < 1e-6) > 0.95


def test_ksvd_with_every_atom_allowed_ends_at_the_truncated_svd():
    rng = np.random.default_rng(0)
    rows = rng.standard_normal((80, 8)) * 0.6 ** np.arange(8)
    iterated = ksvd(rows, unit_rows(rows[:3]), 3, n_sweeps=60)
    assert linalg.subspace_angles(iterated.T, dictionary_span(rows, 3, None).T).max() < 1e-3
