"""Figures 1 to 3: angles between lines, and accuracy as the transform loses rows."""

from typing import Any

import numpy as np

from benchmarks.low_rank import datasets
from benchmarks.low_rank.table import accuracy, tree, tuned_accuracy
from eigenlens import LowRankTransform, TransformTreeClassifier

SIZES = (16, 32, 48, 64, 128, 256)
LEARNERS = {"low_rank": "Low-rank transform", "pca": "PCA", "lda": "LDA", "random": "Random"}
PLACES = {"All splits": 0, "Depth > 2": 2, "Depth > 3": 3}  # the levels left uncompressed


def lines() -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Figure 1's three panels of points, and the line that each point is on."""
    rng = np.random.default_rng(0)
    line = np.repeat(np.arange(3), 100)
    directions = np.array([[1, 0, 0], [1, 0.3, 0], [1, 0.5, 1]])
    X = rng.uniform(-1, 1, (300, 1)) * directions[line] + 0.01 * rng.standard_normal((300, 3))
    return {
        "Original": X,
        "Three classes": LowRankTransform().fit_transform(X, line),
        "A and B one class": LowRankTransform().fit_transform(X, line // 2),
    }, line


class _Root(TransformTreeClassifier):
    """One split, scored by whether a face goes to the side that holds its subject."""

    def score(self, X: np.ndarray, y: np.ndarray) -> float:
        side = self.trees_[0].posteriors.argmax(axis=0)
        return float(np.mean(side[self.predict(X)] == side[y]))


def root_cell(learner: str, size: int, seed: int) -> dict[str, Any]:
    root = _Root(max_depth=1, n_components=size, learner=learner, softness=0, random_state=seed)
    rows = min(size, 38) if learner == "lda" else size
    grid = {"n_atoms": [rows // 3, rows // 2]}
    return tuned_accuracy(root, grid, datasets.pixels(), datasets.yale().labels, seed)


def compressed_tree(place: str, size: int, seed: int) -> Any:
    return tree(seed, max_depth=7, n_components=[None] * PLACES[place] + [size])


def tree_cell(place: str, size: int, seed: int) -> dict[str, Any]:
    model, split = compressed_tree(place, size, seed), datasets.split(seed)
    score = accuracy(model, datasets.pixels(), datasets.yale().labels, split.train, split.test)
    return {"accuracy": score, "bytes": model.trees_[0].nbytes}
