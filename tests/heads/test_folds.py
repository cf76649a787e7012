import numpy as np
import pytest

from eigenlens._core.inputs import can_be_validated
from eigenlens.heads.folds import held_out_folds, one_held_out_fold, spread_sample


@pytest.mark.parametrize("seed", range(40))
def test_folds_are_disjoint_keep_groups_whole_and_leave_every_class(seed):
    rng = np.random.default_rng(seed)
    n = rng.integers(2, 60)
    labels = np.unique(rng.geometric(0.4, n), return_inverse=True)[1]
    groups = rng.integers(0, rng.integers(1, 2 * n), n)
    folds, possible = held_out_folds(labels, groups), can_be_validated(labels, groups)
    assert possible.tolist() == [len(set(groups[labels == label])) > 1 for label in labels]
    assert len({row for rows in folds for row in rows}) == sum(map(len, folds))
    for rows in folds:
        rest = np.setdiff1d(np.arange(n), rows)
        assert not set(groups[rows]) & set(groups[rest])
        assert set(labels[rest]) == set(labels)
        assert possible[rows].all()


def test_a_small_set_is_covered_and_stratified():
    labels = np.random.default_rng(0).permutation(np.repeat([0, 1, 2], [50, 10, 5]))
    folds = held_out_folds(labels, np.arange(65))
    assert [np.bincount(labels[rows]).tolist() for rows in folds] == [[10, 2, 1]] * 5


def test_a_large_set_holds_out_only_enough():
    labels = np.arange(100_000) % 10
    held = np.concatenate(held_out_folds(labels, np.arange(100_000)))
    assert 1000 <= len(held) <= 10_000
    assert np.ptp(np.bincount(labels[held])) <= 1


def test_a_sample_takes_rare_classes_whole():
    labels = np.repeat([0, 1, 2], [50, 2, 30])
    assert np.bincount(labels[spread_sample(labels, 12)]).tolist() == [5, 2, 5]
    assert spread_sample(labels, 1000).tolist() == list(range(82))


@pytest.mark.parametrize(("n_classes", "n_groups"), [(2, 2), (10, 3)])
def test_one_fold_has_some_but_not_all_of_every_class(n_classes, n_groups):
    groups = np.arange(n_classes * n_groups).repeat(4)
    held = one_held_out_fold(groups // n_groups, groups)
    assert np.bincount(groups[held] // n_groups).tolist() == [4] * n_classes
