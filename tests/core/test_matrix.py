"""Every kind of feature matrix against dense arithmetic."""

import numpy as np
import pytest
import reference_network as reference
from numpy.testing import assert_array_equal
from scipy import sparse

from eigenlens._core.matrix import ArrayMatrix, StackedMatrix, concatenate, dense, total_variance
from eigenlens.features.pcanet.code_matrix import CodeMatrix


def array_matrix(n, rng, wrap=np.asarray):
    values = rng.normal(size=(n, 11)) * (rng.random((n, 11)) < 0.6)
    return ArrayMatrix(wrap(values)), values


def code_matrix(n, rng, n_bins=8, pyramid=False, sqrt=False, shape=(2, 7, 9)):
    codes = rng.integers(0, n_bins, (n, *shape)).astype(np.uint8 if n_bins <= 256 else np.uint16)
    factors = rng.uniform(0.5, 2, n).astype(np.float32)
    planes = codes.transpose(0, 2, 3, 1)[:, None]
    if pyramid:
        values = np.array([reference.pyramid(p, n_bins, (3, 4), 0.5).ravel() for p in planes])
        whole = [reference.block_histograms(p, n_bins, (3, 4), 0.5).max() for p in planes]
        values *= (whole / values.max(axis=1))[:, None]  # back from unit length to counts
    else:
        values = np.array(
            [reference.block_histograms(p, n_bins, (3, 4), 0.5).ravel() for p in planes]
        )
    matrix = CodeMatrix(codes, factors, n_bins, (3, 4), (2, 2), pyramid, sqrt, n_jobs=2)
    return matrix, (np.sqrt(values) if sqrt else values) * factors[:, None]


def stacked(n, rng, kinds, factors):
    parts, values = zip(*(KINDS[kind](n, rng) for kind in kinds), strict=True)
    scaled = [value * factor for value, factor in zip(values, factors, strict=True)]
    return StackedMatrix(list(parts), factors), np.hstack(scaled)


KINDS = {
    "float64": array_matrix,
    "float32": lambda n, rng: array_matrix(n, rng, np.float32),
    "csr array": lambda n, rng: array_matrix(n, rng, sparse.csr_array),
    "csr matrix": lambda n, rng: array_matrix(n, rng, sparse.csr_matrix),
    "codes": code_matrix,
    "two bins": lambda n, rng: code_matrix(n, rng, n_bins=2),
    "wide codes": lambda n, rng: code_matrix(n, rng, n_bins=512, sqrt=True),
    "pyramid": lambda n, rng: code_matrix(n, rng, n_bins=128, pyramid=True),
    "one part": lambda n, rng: stacked(n, rng, ["codes"], [0.3]),
    "dense parts": lambda n, rng: stacked(n, rng, ["float32", "float32"], [2.0, 0.0]),
    "mixed parts": lambda n, rng: stacked(n, rng, ["codes", "float32", "pyramid"], [0.5, 3.0, 1.0]),
}


def assert_close(found, expected):
    assert isinstance(found, np.ndarray)
    assert found.shape == expected.shape
    assert abs(found - expected).max() <= 1e-5 * abs(expected).max()


@pytest.mark.parametrize("n", [1, 67])
@pytest.mark.parametrize("kind", KINDS)
def test_the_protocol(kind, n):
    rng = np.random.default_rng(0)
    (X, values), (other, others) = KINDS[kind](n, rng), KINDS[kind](5, rng)
    right, left = rng.normal(size=(values.shape[1], 3)), rng.normal(size=(n, 2))
    assert (len(X), X.shape) == (n, values.shape)
    assert_close(X.dot(right), values @ right)
    assert_close(X.transpose_dot(left), values.T @ left)
    assert_close(X.gram(), values @ values.T)
    assert_close(X.gram(other), values @ others.T)
    assert_close(other.gram(X), others @ values.T)
    assert_close(X.gram(ArrayMatrix(others)), values @ others.T)
    assert_close(ArrayMatrix(others).gram(X), others @ values.T)
    assert_close(X.squared_norms(), np.square(values).sum(axis=1))
    assert total_variance(X) == pytest.approx(values.var(axis=0).sum(), rel=1e-4)
    rows = rng.integers(0, n, 9)
    assert_close(dense(X.take(rows).to_array()), values[rows])
    assert_close(dense(X.to_array()), values)  # last, so nothing above has changed it


def test_codes_across_several_slabs_and_blocks_of_rows():
    rng = np.random.default_rng(0)
    few, values = code_matrix(50, rng, n_bins=16, shape=(3, 9, 12))
    rows = rng.integers(0, 50, 2100)
    X, values = few.take(rows), values[rows].astype(np.float32)
    right, left = rng.normal(size=(X.shape[1], 2)), rng.normal(size=(2100, 2))
    assert_close(dense(X.to_array()), values)
    assert_close(X.dot(right), values @ right)
    assert_close(X.transpose_dot(left), values.T @ left)
    gram = X.gram()
    assert_close(gram, values @ values.T)
    X.n_jobs = 1
    assert_array_equal(X.gram(), gram)


@pytest.mark.parametrize("kind", ["float32", "codes", "mixed parts"])
def test_concatenate_undoes_chunking(kind):
    X, values = KINDS[kind](10, np.random.default_rng(0))
    chunks = (X.take(rows) for rows in np.split(np.arange(10), [1, 6]))
    assert_close(dense(concatenate(chunks, 10).to_array()), values)


@pytest.mark.parametrize("kind", KINDS)
def test_equal_rows_have_no_variance(kind):
    X, _ = KINDS[kind](1, np.random.default_rng(0))
    assert total_variance(X.take(np.zeros(37, int))) == 0


def test_many_equal_rows_have_no_variance():
    rows = np.random.default_rng(0).random((1, 50), np.float32).repeat(30_000, axis=0)
    assert total_variance(ArrayMatrix(rows)) == 0


@pytest.mark.parametrize("density", [0.01, 0.3])
def test_sparse_gram_matrices_are_right_in_slabs_or_whole(density, monkeypatch):
    monkeypatch.setattr("eigenlens._core.matrix._SLAB_VALUES", 1000)
    rng = np.random.default_rng(0)
    values = rng.random((30, 200)) * (rng.random((30, 200)) < density)
    matrix = ArrayMatrix(sparse.csr_array(values))
    np.testing.assert_allclose(matrix.gram(), values @ values.T)
    np.testing.assert_allclose(matrix.gram(matrix.take([3, 7])), values @ values[[3, 7]].T)
