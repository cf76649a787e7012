"""Models saved by a release must open in every later one, and say what they said then."""

import numpy as np
import pytest
from model_kinds import FIXTURES, MODELS, outputs

import eigenlens


@pytest.mark.parametrize("kind", MODELS)
def test_a_kept_model_gives_its_kept_outputs(kind):
    with np.load(FIXTURES / f"{kind}.npz") as arrays:
        X, *expected = arrays.values()
    found = outputs(eigenlens.load(FIXTURES / f"{kind}.model"), kind, X)
    assert expected
    for old, new in zip(expected, found, strict=True):
        if old.dtype.kind == "f":  # another processor may tip a few codes
            assert np.abs(new - old).sum() <= 0.01 * np.abs(old).sum()
        else:
            np.testing.assert_array_equal(new, old)
