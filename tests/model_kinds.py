"""A small fitted model of each kind, with input for it. To add a kind, add a line to MODELS."""

from functools import cache

import numpy as np

import eigenlens

LABELS = np.repeat(["007", "caf\u00e9", "=x"], 8)
_CLASSES = np.repeat(np.arange(3), 8)
_RNG = np.random.default_rng(0)
VECTORS = _RNG.normal(size=(24, 6)) + 3 * np.eye(6)[_CLASSES]
IMAGES = _RNG.integers(0, 256, (24, 16, 16, 3), dtype=np.uint8)

EXTRAS = {"n_scales": 2, "contrast": True, "color_histogram": True, "contrast_covariance": True}

MODELS = {  # the class's name, its settings and its input
    "qpcanet": ("QPCANet", {"n_filters": (2, 3)}, IMAGES),
    "texture": ("QPCANet", {"n_filters": 3, "pooling": "image", **EXTRAS}, IMAGES),
    "pcanet": ("PCANet", {"color": "gray", "n_filters": 3, "pooling": "pyramid"}, IMAGES * 16.0),
    "transform": ("LowRankTransform", {"n_components": 3}, VECTORS),
    "tree": ("TransformTreeClassifier", {"random_state": 0}, VECTORS),
    "forest": ("TransformForestClassifier", {"n_estimators": 2, "random_state": 0}, VECTORS),
    "clustering": ("LowRankSubspaceClustering", {"n_clusters": 3}, VECTORS),
}


@cache
def fitted(kind):
    name, settings, X = MODELS[kind]
    return getattr(eigenlens, name)(**settings).fit(X, LABELS)


def outputs(model, kind):
    """Whatever the model can say about its input, as dense arrays."""
    methods = ("predict", "predict_proba", "decision_function", "transform")
    results = [getattr(model, name)(MODELS[kind][2]) for name in methods if hasattr(model, name)]
    return [result.toarray() if hasattr(result, "toarray") else result for result in results]
