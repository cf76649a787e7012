"""Train an image classifier from a folder in seconds on a CPU.

The public names are imported on first use, so that the command line starts quickly.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_HOMES = {
    "ImageClassifier": "models.classifier",
    "QPCANet": "features.pcanet.networks",
    "PCANet": "features.pcanet.networks",
    "LinearSVMClassifier": "heads.svm",
    "KernelRidgeClassifier": "heads.kernel_ridge",
    "LowRankTransform": "subspace.transform",
    "TransformTreeClassifier": "subspace.tree",
    "TransformForestClassifier": "subspace.forest",
    "LowRankSubspaceClustering": "subspace.clustering",
    "principal_angles": "subspace.angles",
    "find_images": "datasets.find",
    "load_images": "images.load",
    "save": "storage.model_file",
    "load": "storage.model_file",
    "on_cluster": "_core.parallel",
    "InputError": "_core.errors",
    "ModelFileError": "_core.errors",
    "UnreadableImageError": "_core.errors",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
