"""A forest of transformation trees."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from eigenlens._core.checks import check_between, check_integer
from eigenlens._core.parallel import map_chunks, serial_blas
from eigenlens.subspace import inputs
from eigenlens.subspace.growing import Settings, grow
from eigenlens.subspace.learners import Learner
from eigenlens.subspace.routing import Tree
from eigenlens.subspace.span import content_order
from eigenlens.subspace.tree import TreesClassifier

MAX_TREES = 10_000


class TransformForestClassifier(TreesClassifier):
    """The average of the posteriors of several transformation trees.

    Parameters
    ----------
    n_estimators : int, default=10
        The number of trees.
    max_samples : float, optional
        The share of each class that a tree learns from. By default trees differ only in how they
        group the classes; with under 8 classes there are few groupings, and the share is 0.7.
    max_depth, n_components, learner, solver, ridge, n_atoms, n_nonzero, softness
        As for `TransformTreeClassifier`.
    n_jobs : int, optional
        Threads; -1 is every core. The result is the same for any number.
    class_weight : dict or "balanced", optional
        Multiplies the samples' weights class by class. "balanced" gives all the same total.
    random_state : int or RandomState, optional
        Seeds each tree's samples and grouping of classes.

    Attributes
    ----------
    classes_, trees_, basis_
        As for `TransformTreeClassifier`.
    """

    def __init__(
        self,
        *,
        n_estimators: int = 10,
        max_samples: float | None = None,
        max_depth: int | None = None,
        n_components: int | Sequence[int | None] | None = None,
        learner: str | Learner = "low_rank",
        solver: str = "fast",
        ridge: float = 0.5,
        n_atoms: int | None = None,
        n_nonzero: int | None = None,
        softness: float = 0.8,
        n_jobs: int | None = None,
        class_weight: Any = None,
        random_state: Any = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.max_samples = max_samples
        self.max_depth = max_depth
        self.n_components = n_components
        self.learner = learner
        self.solver = solver
        self.ridge = ridge
        self.n_atoms = n_atoms
        self.n_nonzero = n_nonzero
        self.softness = softness
        self.n_jobs = n_jobs
        self.class_weight = class_weight
        self.random_state = random_state

    def _settings(self) -> Settings:
        check_integer("n_estimators", self.n_estimators, 1, MAX_TREES)
        if self.max_samples is not None:
            check_between("max_samples", self.max_samples, 0.01, 1)
        return super()._settings()

    def _grow(
        self, X: np.ndarray, labels: np.ndarray, weights: np.ndarray, settings: Settings
    ) -> list[Tree]:
        n_trees, share = int(self.n_estimators), self.max_samples
        if share is None:
            share = 0.7 if len(self.classes_) < 8 else 1.0
        order = content_order(X)  # so that the order of the input does not decide who is drawn
        work = partial(
            _grow_trees,
            X[order],
            labels[order],
            weights[order],
            len(self.classes_),
            settings,
            share,
        )
        chunks = [[seed] for seed in inputs.draw_seeds(self.random_state, n_trees)]
        grown = map_chunks(
            work, chunks, n_jobs=self.n_jobs, task="Growing trees", total=n_trees, remote=True
        )
        return [tree for trees in grown for tree in trees]


def _grow_trees(
    X: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    n_classes: int,
    settings: Settings,
    share: float,
    seeds: list[int],
) -> list[Tree]:
    trees = []
    for rng in map(np.random.default_rng, seeds):
        members = (rng.permutation(np.flatnonzero(labels == c)) for c in range(n_classes))
        rows = np.concatenate([each[: int(np.ceil(share * len(each)))] for each in members])
        with serial_blas():
            trees.append(grow(X[rows], labels[rows], weights[rows], n_classes, settings, rng))
    return trees
