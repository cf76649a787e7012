"""Table 1: trees with different split functions on Extended Yale B."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import ParameterGrid
from sklearn.svm import LinearSVC

from benchmarks.low_rank import datasets
from benchmarks.low_rank.baselines import DEPTH, TRIES, ConicForest, GroupingForest
from eigenlens import TransformForestClassifier, TransformTreeClassifier

QUOTED = {"D-KSVD": 94.10, "LC-KSVD": 96.70, "SRC": 97.20}


class Row(NamedTuple):
    make: Callable[[int], Any]  # from a seed
    grid: Mapping[str, Sequence[Any]] | None = None
    paper: tuple[float, float] | None = None  # accuracy and testing seconds


def stumps(n_trees: int, seed: int) -> Any:
    return RandomForestClassifier(
        n_trees,
        criterion="entropy",
        max_depth=DEPTH,
        max_features=TRIES,
        bootstrap=False,
        random_state=seed,
    )


def tree(seed: int, **settings: Any) -> Any:
    return TransformTreeClassifier(**{"max_depth": DEPTH, "random_state": seed, **settings})


_ATOMS = {"n_atoms": [100, 48, None]}  # the first wins a tie
_SHRINKAGE = {"alpha": [0.0003, 0.003, 0.03]}
_IDENTITY = partial(tree, learner="identity")
OURS = "Transformation learner (1 tree, depth 9)"
DEFAULT = "`TransformTreeClassifier()`"
FOREST = "`RandomForestClassifier()`"
ROWS = {
    "Decision stump (1 tree, depth 9)": Row(partial(stumps, 1), None, (28.37, 0.09)),
    "Decision stump (100 trees, depth 9)": Row(partial(stumps, 100), None, (91.77, 13.62)),
    "Conic section (1 tree, depth 9)": Row(partial(ConicForest, 1), None, (8.55, 0.05)),
    "Conic section (100 trees, depth 9)": Row(partial(ConicForest, 100), None, (78.20, 5.04)),
    "LDA (1 tree, depth 9)": Row(lambda s: GroupingForest(seed=s), _SHRINKAGE, (38.32, 0.12)),
    "LDA (100 trees, depth 9)": Row(
        lambda seed: GroupingForest(n_trees=100, seed=seed), _SHRINKAGE, (94.98, 7.01)
    ),
    "SVM (1 tree, depth 9)": Row(
        lambda seed: GroupingForest("svm", seed=seed),
        {"gamma": [1, 2, 4, 8]},
        (95.23, 1.62),
    ),
    "Identity learner (1 tree, depth 7)": Row(
        partial(_IDENTITY, max_depth=7), _ATOMS, (76.89, 0.22)
    ),
    "Identity learner (1 tree, depth 9)": Row(_IDENTITY, _ATOMS, (84.95, 0.29)),
    "Transformation learner (1 tree, depth 7)": Row(
        partial(tree, max_depth=7), _ATOMS, (97.70, 0.11)
    ),
    OURS: Row(tree, _ATOMS, (98.77, 0.15)),
    "Identity learner, hard routing": Row(partial(_IDENTITY, softness=0), _ATOMS),
    "Transformation learner, hard routing": Row(partial(tree, softness=0), _ATOMS),
    "Transformation learner, 8 atoms a sample": Row(partial(tree, n_nonzero=8)),
    DEFAULT: Row(partial(tree, max_depth=None)),
    "`TransformForestClassifier()`": Row(lambda s: TransformForestClassifier(random_state=s)),
    FOREST: Row(lambda seed: RandomForestClassifier(random_state=seed)),
    "`LinearDiscriminantAnalysis`": Row(
        lambda seed: LinearDiscriminantAnalysis(solver="lsqr"),
        {"shrinkage": [1e-3, 0.01, 0.1, 0.3]},
    ),
    "`LinearSVC`": Row(lambda seed: LinearSVC(dual=False, tol=1e-3), {"C": [10, 100, 1000]}),
}
SLOW = {name for name in ROWS if "100 trees" in name or "8 atoms" in name}  # raw pixels only


def accuracy(
    model: Any, X: np.ndarray, y: np.ndarray, train: np.ndarray, test: np.ndarray
) -> float:
    """The percentage right on ``test``, after fitting on ``train``."""
    return 100 * float(model.fit(X[train], y[train]).score(X[test], y[test]))


def tuned_accuracy(
    model: Any, grid: Mapping[str, Sequence[Any]] | None, X: np.ndarray, y: np.ndarray, seed: int
) -> dict[str, Any]:
    """Choose settings within a split's training half, refit on that half, and test once."""
    split = datasets.split(seed)

    def validation(settings: dict[str, Any]) -> float:
        trial = clone(model).set_params(**settings)
        if getattr(trial, "n_trees", 1) > 10:
            trial.n_trees = 10
        return accuracy(trial, X, y, split.fit, split.check)

    settings = max(ParameterGrid(grid), key=validation) if grid else {}
    score = accuracy(model.set_params(**settings), X, y, split.train, split.test)
    return {"accuracy": score, "settings": settings}


def cell(name: str, preprocessing: str, seed: int) -> dict[str, Any]:
    row = ROWS[name]
    X, y = datasets.pixels(preprocessing), datasets.yale().labels
    return tuned_accuracy(row.make(seed), row.grid, X, y, seed)
