"""Products in blocks equal NumPy's, and do not depend on the threads."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from eigenlens._core.products import add_gram, product

RNG = np.random.default_rng(0)


@pytest.mark.parametrize("n_rows", [0, 1, 257, 1101])
def test_a_gram_matrix_is_added_or_subtracted_in_place(n_rows):
    rows, start = RNG.standard_normal((n_rows, 1100), np.float32), np.eye(n_rows, dtype=np.float32)
    total = start.copy()
    assert add_gram(total, rows, 2) is total
    assert_allclose(total, start + np.float64(rows) @ rows.T, atol=2e-3)
    assert_array_equal(total, total.T)
    assert_array_equal(total, add_gram(start.copy(), rows, 3))
    assert_allclose(add_gram(total, rows, 2, subtract=True), start, atol=2e-4)


@pytest.mark.parametrize("shape", [(3, 5, 2), (1601, 700, 65)])
def test_a_product_is_the_same_on_any_threads(shape):
    left, right = RNG.standard_normal(shape[1::-1]).T, RNG.standard_normal(shape[1:])
    assert_allclose(product(left, right, 2), left @ right, atol=1e-10)
    assert_array_equal(product(left, right, 2), product(left, right, 3))
