"""The vector operations whose mistakes a kernel's own test could miss."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from eigenlens._core.jit import kernel
from eigenlens._core.simd import LANES, aligned_empty, load_some, logarithm, store_some


@kernel
def copy_some(source, target, n_read, n_written):
    store_some(target, 0, load_some(source, 0, n_read), n_written)


@kernel
def logarithms(values, out):
    for at in range(0, len(values), LANES):
        store_some(out, at, logarithm(load_some(values, at, len(values) - at)), len(values) - at)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
def test_the_end_of_a_row_is_neither_read_nor_written_past(dtype):
    source = np.arange(200, 240).astype(dtype)
    for n_read, n_written in [(0, 16), (1, 2), (15, 16), (16, 15), (40, 40), (16, 0), (16, -16)]:
        expected = np.full(40, 7, dtype)
        copy_some(source, target := expected.copy(), n_read, n_written)
        written = np.arange(min(n_written, LANES))
        expected[written] = source[written] * (written < n_read)
        assert_array_equal(target, expected)


def test_the_logarithm_is_right_to_single_precision():
    values = np.geomspace(1, 1e9, 10_001, dtype=np.float32)
    logarithms(values, found := aligned_empty(len(values)))
    assert_allclose(found, np.log(np.float64(values)), rtol=3e-7, atol=1e-7)
    assert found.ctypes.data % 64 == 0
