"""From features to scores: the optional compression and the head, whoever made them."""

from dataclasses import dataclass
from importlib import import_module
from typing import Any, ClassVar

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.utils import check_array, get_tags

from eigenlens._core.checks import check_integer, check_option
from eigenlens._core.errors import InputError
from eigenlens._core.matrix import ArrayMatrix, FeatureMatrix, dense
from eigenlens._core.state import Saveable, expect
from eigenlens.heads.base import Head
from eigenlens.heads.folds import held_out_folds, spread_sample
from eigenlens.heads.kernel_ridge import KernelRidgeClassifier

HEADS = {
    "ridge": ("heads.kernel_ridge", "KernelRidgeClassifier"),
    "svm": ("heads.svm", "LinearSVMClassifier"),
    "tree": ("subspace.tree", "TransformTreeClassifier"),
    "forest": ("subspace.forest", "TransformForestClassifier"),
}
MAX_FOREIGN_BYTES = 2**33  # of the array that an estimator of another library is handed
_COMPRESSION_SAMPLE = 4096
_NARROW = 2**16
_FLOATS = [np.float64, np.float32]
_ENOUGH_REFITTED = 800  # held-out samples; fewer than usual, since each fold costs a whole fit


@dataclass(frozen=True, eq=False)
class Decider(Saveable):
    """A fitted compression, or None, and a head fitted on the classes' positions."""

    state_tag: ClassVar[str] = "decider"

    compressor: Any
    head: Any

    @property
    def is_kernel_ridge(self) -> bool:
        """Whether the features go straight to the kernel head."""
        return isinstance(self.head, KernelRidgeClassifier) and self.compressor is None

    def compress(self, features: FeatureMatrix) -> FeatureMatrix:
        """What the head sees."""
        if self.compressor is None:
            return features
        compressed = self.compressor.transform(_input_for(self.compressor, features))
        return ArrayMatrix(check_array(compressed, accept_sparse="csr", dtype=_FLOATS))

    def scores(self, compressed: FeatureMatrix) -> np.ndarray:
        """(n, classes), highest for the class that the head predicts."""
        if isinstance(self.head, Head):
            return self.head.class_scores(compressed)
        X = _input_for(self.head, compressed)
        is_ours = isinstance(self.head, Saveable)
        return self.head.predict_proba(X) if is_ours else _foreign_scores(self.head, X)

    def check_state(self) -> None:
        expect(hasattr(self.head, "predict"), "the head is no classifier")
        numbers = np.arange(len(self.head.classes_))
        expect(np.array_equal(self.head.classes_, numbers), "the head has other classes")
        expect(
            self.compressor is None or hasattr(self.compressor, "components_"),
            "compression is amiss",
        )


def make_template(compress: Any, head: Any, n_jobs: int | None) -> Decider:
    """The unfitted estimators that `ImageClassifier`'s parameters stand for."""
    if compress is not None and not hasattr(compress, "fit"):
        compress = _ours("subspace.transform", "LowRankTransform")(
            n_components=check_integer("compress", compress)
        )
    if not (hasattr(head, "fit") and hasattr(head, "predict")):
        check_option("head", head, HEADS)
        head = _ours(*HEADS[head])()
        if hasattr(head, "random_state"):
            head.random_state = 0
    if hasattr(head, "state_tag") and "n_jobs" in head.get_params():  # ours share our threads
        head = clone(head).set_params(n_jobs=n_jobs)
    if hasattr(head, "check_parameters"):
        head.check_parameters()
    return Decider(compress, head)


def _ours(module: str, name: str) -> Any:
    return getattr(import_module(f"eigenlens.{module}"), name)  # most runs need no subspace code


def fit_decider(
    template: Decider,
    features: FeatureMatrix,
    labels: np.ndarray,
    groups: np.ndarray,
    validate: bool,
) -> tuple[Decider, np.ndarray]:
    """Fit copies of the template's estimators; also return each row's held-out scores, or NaN."""
    # Compression sees the labels, so the head's own validation would be too kind after it.
    validates_itself = isinstance(template.head, Head) and template.compressor is None
    decider = _fit(template, features, labels, groups, validate and validates_itself)
    if validate and validates_itself:
        return decider, decider.head.held_out_scores_
    held_out = np.full((len(labels), labels.max() + 1), np.nan)
    for rows in held_out_folds(labels, groups, _ENOUGH_REFITTED) if validate else ():
        rest = np.setdiff1d(np.arange(len(labels)), rows)
        try:
            fold = _fit(template, features.take(rest), labels[rest], groups[rest], False)
            held_out[rows] = fold.scores(fold.compress(features.take(rows)))
        except (
            ValueError
        ):  # a setting, such as a number of neighbours, that only the whole set meets
            continue
    return decider, held_out


def _fit(
    template: Decider,
    features: FeatureMatrix,
    labels: np.ndarray,
    groups: np.ndarray,
    validate: bool,
) -> Decider:
    compressor, head = None, clone(template.head)
    if template.compressor is not None:
        rows = spread_sample(labels, _COMPRESSION_SAMPLE)
        sample = features if len(rows) == len(labels) else features.take(rows)
        compressor = clone(template.compressor)
        compressor.fit(_input_for(compressor, sample), labels[rows])
    decider = Decider(compressor, head)
    X = _input_for(head, decider.compress(features))
    if isinstance(head, Head):
        if hasattr(head, "validate"):
            head.validate = validate
        head.fit(X, labels, groups)
    else:
        head.fit(X, labels)
    return decider


def _foreign_scores(head: Any, X: Any) -> np.ndarray:
    """Its own scores where they are one a class, reordered wherever its predictions differ."""
    predicted, n_classes = head.predict(X), len(head.classes_)
    scores: np.ndarray = np.zeros((len(predicted), n_classes))
    for method in ("predict_proba", "decision_function"):
        found = getattr(head, method)(X) if hasattr(head, method) else np.empty(0)
        if found.shape == (len(predicted),) and n_classes == 2:
            found = np.column_stack([-found, found])
        if found.shape == scores.shape and np.isfinite(found).all():
            scores = found.astype(np.float64)
            break
    rows, best = np.arange(len(scores)), scores.argmax(axis=1)
    highest, lead = scores[rows, best], 1e-3 * (np.ptp(scores, axis=1) + 1e-3)
    scores[rows, best] = scores[rows, predicted]
    scores[rows, predicted] = highest + lead
    return scores


def _input_for(estimator: Any, features: FeatureMatrix) -> Any:
    """Our estimators take the feature matrix; others an array, sparse if they can."""
    if isinstance(estimator, Saveable):
        return features
    first = features.take(np.arange(min(8, len(features)))).to_array()
    tags = get_tags(estimator)
    # Some transformers that take sparse input do less with it. Their width decides, so that
    # fitting and predicting get the same form.
    is_narrow = tags.transformer_tags and not tags.classifier_tags and features.shape[1] <= _NARROW
    stays_sparse = sparse.issparse(first) and tags.input_tags.sparse and not is_narrow
    row_bytes = 8 * first.nnz / first.shape[0] if stays_sparse else 4 * features.shape[1]
    if row_bytes * len(features) > MAX_FOREIGN_BYTES:
        raise InputError(
            f"{type(estimator).__name__} needs the features as one array of "
            f"{row_bytes * len(features) / 2**30:.0f} GB, over the limit of "
            f"{MAX_FOREIGN_BYTES >> 30} GB: set compress, or use head='svm'."
        )
    array = features.to_array()
    return array if stays_sparse else dense(array)
