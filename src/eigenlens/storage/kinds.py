"""The only classes that a model file can name. Tags never change; modules and names may."""

from functools import cache
from importlib import import_module
from typing import Any

KINDS = {
    "array_matrix": "_core.matrix:ArrayMatrix",
    "stacked_matrix": "_core.matrix:StackedMatrix",
    "cascade": "features.pcanet.cascade:Cascade",
    "code_matrix": "features.pcanet.code_matrix:CodeMatrix",
    "color_space": "features.color:ColorSpace",
    "learned": "features.pcanet.engine:Learned",
    "qpcanet": "features.pcanet.networks:QPCANet",
    "pcanet": "features.pcanet.networks:PCANet",
    "image_classifier": "models.classifier:ImageClassifier",
    "predictor": "models.prediction:Predictor",
    "extractor": "models.extraction:Extractor",
    "decider": "models.decision:Decider",
    "recipe": "models.recipes:Recipe",
    "sizing": "models.sizing:Sizing",
    "validation": "models.results:Validation",
    "linear_svm": "heads.svm:LinearSVMClassifier",
    "kernel_ridge": "heads.kernel_ridge:KernelRidgeClassifier",
    "familiarity": "heads.novelty:Familiarity",
    "kernel": "heads.kernel:Kernel",
    "kernel_term": "heads.kernel:Term",
    "pixel_rule": "images.pixels:PixelRule",
    "low_rank_subspace_clustering": "subspace.clustering:LowRankSubspaceClustering",
    "transform_forest_classifier": "subspace.forest:TransformForestClassifier",
    "transform_tree": "subspace.routing:Tree",
    "low_rank_transform": "subspace.transform:LowRankTransform",
    "transform_tree_classifier": "subspace.tree:TransformTreeClassifier",
}


@cache
def class_of(tag: str) -> Any:
    """The class with this tag, imported only now so that a file costs only what it needs."""
    module, name = KINDS[tag].split(":")
    return getattr(import_module(f"eigenlens.{module}"), name)
