"""The trees of table 1 that scikit-learn lacks, built from the parts that it has."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import ridge_regression
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

DEPTH, TRIES = 9, 30


class ConicForest(ClassifierMixin, BaseEstimator):
    """Each split is the best of 30 random conic sections, each in the plane of two features.

    A tree draws its tries from a pool of conics, so that scikit-learn can find the splits.
    """

    def __init__(self, n_trees: int = 1, seed: int = 0) -> None:
        self.n_trees, self.seed = n_trees, seed

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        rng = np.random.default_rng(self.seed)
        self.mean_, self.scale_, self.trees_ = X.mean(axis=0), X.std(axis=0), []
        X = (X - self.mean_) / self.scale_
        for seed in rng.integers(2**31, size=self.n_trees):
            pairs = rng.integers(X.shape[1], size=(2, 512))
            weights = rng.standard_normal((5, 512), dtype=np.float32)
            tree = DecisionTreeClassifier(
                criterion="entropy", max_depth=DEPTH, max_features=TRIES, random_state=seed
            ).fit(_conic(X[:, pairs[0]], X[:, pairs[1]], weights), y)
            self.trees_.append((tree.tree_, pairs, weights))
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        X, rows, votes = (X - self.mean_) / self.scale_, np.arange(len(X)), 0.0
        for tree, pairs, weights in self.trees_:
            nodes = np.zeros(len(X), dtype=int)
            for _ in range(DEPTH):
                conics = tree.feature[nodes]
                values = _conic(*X[rows, pairs[:, conics]], weights[:, conics])
                left = values <= tree.threshold[nodes]
                children = np.where(left, tree.children_left[nodes], tree.children_right[nodes])
                nodes = np.where(children < 0, nodes, children)
            votes = votes + tree.value[nodes, 0]
        return np.argmax(votes, axis=1)


def _conic(a: np.ndarray, b: np.ndarray, w: np.ndarray) -> np.ndarray:
    return a * (w[0] * a + w[1] * b + w[2]) + b * (w[3] * b + w[4])


class _Fisher:
    """Two-class LDA with shrinkage, which is a ridge regression on the groups' indicator."""

    def __init__(self, X: np.ndarray, left: np.ndarray, alpha: float) -> None:
        self.weights = ridge_regression(X - X.mean(axis=0), left - left.mean(), alpha)
        scores = X @ self.weights
        self.threshold = (scores[left].mean() + scores[~left].mean()) / 2

    def predict(self, X: np.ndarray) -> np.ndarray:
        return X @ self.weights > self.threshold


class GroupingForest(ClassifierMixin, BaseEstimator):
    """Each split halves its classes at random and separates them by LDA or a Gaussian SVM."""

    def __init__(
        self,
        split: str = "lda",
        alpha: float = 0.01,
        gamma: float = 1,
        n_trees: int = 1,
        seed: int = 0,
    ) -> None:
        self.split, self.alpha, self.gamma = split, alpha, gamma
        self.n_trees, self.seed = n_trees, seed

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        rng = np.random.default_rng(self.seed)
        self.n_classes_ = y.max() + 1
        self.trees_ = [self._grow(X, y, 1, rng) for _ in range(self.n_trees)]
        return self

    def _grow(self, X: np.ndarray, y: np.ndarray, depth: int, rng: np.random.Generator) -> Any:
        counts = np.bincount(y, minlength=self.n_classes_)
        order = rng.permutation(np.flatnonzero(counts))
        if len(order) == 1 or depth > DEPTH:
            return counts / len(y)
        left = np.isin(y, order[: np.abs(2 * counts[order].cumsum()[:-1] - len(y)).argmin() + 1])
        if self.split == "lda":
            rule = _Fisher(X, left, self.alpha)
        else:
            rule = SVC(C=1 / self.alpha, gamma=self.gamma).fit(X, left)
        sent = rule.predict(X)
        if sent.all() or not sent.any():
            return counts / len(y)
        return rule, *(self._grow(X[side], y[side], depth + 1, rng) for side in (sent, ~sent))

    def predict(self, X: np.ndarray) -> np.ndarray:
        votes = np.zeros((len(X), self.n_classes_))
        waiting = [(tree, np.arange(len(X))) for tree in self.trees_]
        while waiting:
            node, rows = waiting.pop()
            if not isinstance(node, tuple):
                votes[rows] += node
            elif len(rows):
                sent = node[0].predict(X[rows])
                waiting += (node[1], rows[sent]), (node[2], rows[~sent])
        return votes.argmax(axis=1)
