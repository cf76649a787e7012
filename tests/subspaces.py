"""Seeded unions of subspaces."""

import numpy as np


def union_of_subspaces(n_classes=4, n_each=30, n_dimensions=3, n_features=20, noise=0.02, seed=0):
    """Classes take turns, so that every second run of ``n_classes`` rows can be held out."""
    rng = np.random.default_rng(seed)
    bases = rng.standard_normal((n_classes, n_dimensions, n_features))
    y = np.tile(np.arange(n_classes), n_each)
    X = np.einsum("ik,ikd->id", rng.standard_normal((len(y), n_dimensions)), bases[y])
    return X + noise * rng.standard_normal(X.shape), y


def halves(X, y):
    """X_train, y_train, X_test, y_test."""
    middle = len(y) // 2
    return X[:middle], y[:middle], X[middle:], y[middle:]
