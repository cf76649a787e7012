"""The heads that have a name, and making one from `ImageClassifier`'s parameters."""

from importlib import import_module
from typing import Any, NamedTuple


class HeadKind(NamedTuple):
    """``home`` is "module:class". It is imported on demand, since most runs need only one."""

    home: str
    words: str

    @property
    def estimator(self) -> Any:
        module, name = self.home.split(":")
        return getattr(import_module(f"eigenlens.{module}"), name)


HEADS = {
    "compact": HeadKind("heads.compact:CompactRidgeClassifier", "compact ridge"),
    "ridge": HeadKind("heads.kernel_ridge:KernelRidgeClassifier", "kernel ridge"),
    "svm": HeadKind("heads.svm:LinearSVMClassifier", "linear SVM"),
    "tree": HeadKind("subspace.tree:TransformTreeClassifier", "transformation tree"),
    "forest": HeadKind("subspace.forest:TransformForestClassifier", "transformation forest"),
}


def default_head(features: Any) -> str:
    """The paper's head after one of the papers' networks, and otherwise our own."""
    return "svm" if hasattr(features, "n_filters") else "compact"


def make_head(name: Any) -> Any:
    """An unfitted head with its default settings, seeded if it is random."""
    from eigenlens._core.checks import check_option  # --help reads the table without NumPy

    check_option("head", name, HEADS)
    head = HEADS[name].estimator()
    return head.set_params(random_state=0) if hasattr(head, "random_state") else head


def head_name(head: Any) -> str | None:
    """The name of a head's kind; None for another library's classifier."""
    home = f"{type(head).__module__.removeprefix('eigenlens.')}:{type(head).__name__}"
    return next((name for name, kind in HEADS.items() if kind.home == home), None)
