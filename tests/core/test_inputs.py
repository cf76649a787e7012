import pickle

import numpy as np
import pytest

import eigenlens
from eigenlens import InputError, UnreadableImageError
from eigenlens._core.inputs import check_groups, check_labels


@pytest.mark.parametrize(
    "y",
    [["10", "007", "2", "007"], [5, -1, 5, 0], [True, False] * 2, np.array(list("baba"), object)],
)
def test_labels_come_back_exactly(y):
    classes, labels = check_labels(y, 4)
    assert classes[labels].tolist() == list(y)


@pytest.mark.parametrize(
    ("y", "quoted"),
    [
        (None, "None"),
        ([0, 1], "3 samples but 2 labels"),
        ([0, 1, np.nan], "NaN"),
        ([0.5, 1.5, 2.25], "continuous"),
        (["a", None, "b"], "NoneType and str"),
        (np.eye(3), r"\(3, 3\)"),
    ],
)
def test_unusable_labels_are_named(y, quoted):
    with pytest.raises(InputError, match=quoted):
        check_labels(y, 3)


def test_groups_are_numbered():
    assert check_groups(None, 3).tolist() == [0, 1, 2]
    assert check_groups(["b", "a", "b"], 3).tolist() == [1, 0, 1]
    assert check_groups(np.array([7, "a", 7], object), 3).tolist() == [0, 1, 0]
    with pytest.raises(InputError, match=r"3 samples.*\(2,\)"):
        check_groups([0, 1], 3)


def test_an_unreadable_image_error_crosses_processes():
    error = pickle.loads(pickle.dumps(UnreadableImageError("a.png", "it is empty.")))
    assert (error.path, str(error)) == ("a.png", "Cannot read a.png: it is empty.")


def test_every_public_name_can_be_imported():
    assert [getattr(eigenlens, name).__name__ for name in eigenlens.__all__] == eigenlens.__all__
    assert not hasattr(eigenlens, "Missing")
