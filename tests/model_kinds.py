"""A small fitted model of each kind, with input for it. To add a kind, add a line to MODELS."""

from functools import cache

import numpy as np

import eigenlens

LABELS = np.repeat(["007", "caf\u00e9", "=x"], 8)
_CLASSES = np.repeat(np.arange(3), 8)
_RNG = np.random.default_rng(0)
VECTORS = _RNG.normal(size=(24, 6)) + 3 * np.eye(6)[_CLASSES]
IMAGES = _RNG.integers(0, 256, (24, 16, 16, 3), dtype=np.uint8)

MODELS = {
    "transform": (lambda: eigenlens.LowRankTransform(n_components=3), VECTORS),
    "tree": (lambda: eigenlens.TransformTreeClassifier(random_state=0), VECTORS),
    "forest": (
        lambda: eigenlens.TransformForestClassifier(n_estimators=2, random_state=0),
        VECTORS,
    ),
}


@cache
def fitted(kind):
    make, X = MODELS[kind]
    return make().fit(X, LABELS)


def outputs(model, kind):
    """Whatever the model can say about its input, as dense arrays."""
    methods = ("predict", "predict_proba", "decision_function", "transform")
    results = [getattr(model, name)(MODELS[kind][1]) for name in methods if hasattr(model, name)]
    return [result.toarray() if hasattr(result, "toarray") else result for result in results]
