"""A small fitted model of each kind, with input for it. To add a kind, add a line to MODELS.

Run this file to keep each new kind in ``fixtures/``, where later releases must open it.
"""

from functools import cache
from pathlib import Path

import numpy as np
from scipy.sparse import csr_array

import eigenlens

FIXTURES = Path(__file__).parent / "fixtures"
LABELS = np.repeat(["007", "caf\u00e9", "=x"], 8)
_CLASSES = np.repeat(np.arange(3), 8)
_RNG = np.random.default_rng(0)
VECTORS = _RNG.normal(size=(24, 6)) + 3 * np.eye(6)[_CLASSES]
IMAGES = _RNG.integers(0, 256, (24, 16, 16, 3), dtype=np.uint8)
_NOISE = _RNG.normal(size=(171 * 24, 6))  # for just more samples than are solved exactly

EXTRAS = {"n_scales": 2, "contrast": True, "color_histogram": True, "contrast_covariance": True}
FEW_LANDMARKS = eigenlens.KernelRidgeClassifier(max_landmarks=3)
SMALL_NETWORK = eigenlens.QPCANet(n_filters=(2, 5), block_size=6, block_overlap=0.2)

MODELS = {  # the class's name, its settings and its input
    "qpcanet": ("QPCANet", {"n_filters": (2, 3)}, IMAGES),
    "texture": ("QPCANet", {"n_filters": 3, "pooling": "image", **EXTRAS}, IMAGES),
    "pcanet": ("PCANet", {"color": "gray", "n_filters": 3, "pooling": "pyramid"}, IMAGES * 16.0),
    "transform": ("LowRankTransform", {"n_components": 3}, VECTORS),
    "tree": ("TransformTreeClassifier", {"random_state": 0}, VECTORS),
    "forest": ("TransformForestClassifier", {"n_estimators": 2, "random_state": 0}, VECTORS),
    "clustering": ("LowRankSubspaceClustering", {"n_clusters": 3}, VECTORS),
    "svm": ("LinearSVMClassifier", {}, VECTORS),
    "ridge": ("KernelRidgeClassifier", {}, VECTORS),
    "sparse": ("KernelRidgeClassifier", {}, csr_array(VECTORS.clip(0))),
    "recipe": ("ImageClassifier", {"recipe": "object", "head": FEW_LANDMARKS}, IMAGES),
    "layout": ("ImageClassifier", {"recipe": "layout"}, IMAGES[..., 0]),
    "compact": ("ImageClassifier", {"recipe": "texture"}, IMAGES[..., 0]),
    "prototypes": ("CompactRidgeClassifier", {}, np.tile(VECTORS, (171, 1)) + _NOISE),
    "paper": ("ImageClassifier", {"features": SMALL_NETWORK}, IMAGES),
    "joined": (
        "ImageClassifier",
        {"features": SMALL_NETWORK, "compress": 6, "head": "forest"},
        IMAGES,
    ),
}


@cache
def fitted(kind):
    name, settings, X = MODELS[kind]
    return getattr(eigenlens, name)(**settings).fit(X, np.resize(LABELS, X.shape[0]))


def outputs(model, kind, X=None):
    """Whatever the model can say about its input, as dense arrays."""
    X = MODELS[kind][2] if X is None else X
    methods = ("predict", "predict_proba", "decision_function", "transform")
    results = [getattr(model, name)(X) for name in methods if hasattr(model, name)]
    if hasattr(model, "assess"):
        results.append(np.concatenate([chunk.remoteness for chunk in model.assess(X)]))
    if hasattr(model, "labels_"):
        results.append(model.labels_)
    return [result.toarray() if hasattr(result, "toarray") else result for result in results]


if __name__ == "__main__":
    FIXTURES.mkdir(exist_ok=True)
    for kind, (_, _, X) in MODELS.items():
        if not (FIXTURES / f"{kind}.model").exists():
            eigenlens.save(fitted(kind), FIXTURES / f"{kind}.model")
            new = np.flip((X.toarray() if hasattr(X, "toarray") else X)[:24:8], axis=1)
            np.savez_compressed(FIXTURES / f"{kind}.npz", new, *outputs(fitted(kind), kind, new))
