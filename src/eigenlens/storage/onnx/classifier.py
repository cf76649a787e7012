"""An image classifier as a graph: features, the head, calibration and the novelty score."""

import json
from collections.abc import Callable
from typing import Any

import numpy as np

from eigenlens._core.errors import InputError
from eigenlens._core.matrix import Quantised
from eigenlens.features.tensors import DESCRIPTIONS, segments
from eigenlens.heads.compact import GAMMA, CompactRidgeClassifier
from eigenlens.heads.novelty import ROUNDING, Novelty, Prototypes
from eigenlens.heads.operating_point import OperatingPoint
from eigenlens.heads.svm import LinearSVMClassifier
from eigenlens.models.classifier import ImageClassifier
from eigenlens.storage.onnx.graph import Graph, Symbol
from eigenlens.storage.onnx.images import Images
from eigenlens.subspace.transform import LowRankTransform


def classifier_graph(model: ImageClassifier) -> bytes:
    """The contents of the model's ONNX file."""
    _check_parts(model)
    graph, union, point = Graph(), model.union_, model.operating_point_
    planes = Images(graph, union.preprocessor).at_sizes(union.sizings)
    parts = [
        segment
        for extractor, own in zip(union.extractors, planes, strict=True)
        for segment in segments(graph, extractor, own)
    ]
    if union.factors:
        parts = [part * factor for part, factor in zip(parts, union.factors, strict=True)]
    seen = features = graph.concatenate(parts, 1)
    if model.compressor_ is not None:
        seen = features @ model.compressor_.components_.T
    scores, calibration = _HEADS[type(model.head_)](model.head_, seen), model.calibration_
    assert calibration is not None  # these heads have no probabilities of their own
    proba = (scores / calibration.temperature + calibration.offset).softmax(1)
    outputs: Any = {
        "probabilities": (proba, ["n", len(model.classes_)]),
        "novelty": (_novelty(model.novelty_, features), ["n"]),
        "predicted": (proba.argmax(1) if point is None else _decide(point, proba), ["n"]),
    }
    metadata = {"classes": model.classes_.tolist()}
    if point is not None:
        caught = model.classes_[point.is_caught].tolist()
        metadata["operating_point"] = {"classes": caught, "threshold": point.threshold}
    return graph.serialised(
        outputs, {name: json.dumps(own, default=str) for name, own in metadata.items()}
    )


def _check_parts(model: ImageClassifier) -> None:
    """Refuse, by name, every part that has no description. A subclass may compute anything."""
    extractors = [own for own in model.union_.extractors if type(own) not in DESCRIPTIONS]
    reasons = [f"its features ({extractor.describe()})" for extractor in extractors]
    if type(model.compressor_) not in (type(None), LowRankTransform):
        reasons.append(f"its compression ({type(model.compressor_).__name__})")
    if type(model.head_) not in _HEADS:
        reasons.append(f"its head ({type(model.head_).__name__})")
    if model.novelty_.holds_samples:
        reasons.append("its novelty score (format 1's, which holds training images' features)")
    if reasons:
        raise InputError(
            f"The model cannot be exported because of {' and '.join(reasons)}. Train it again "
            "with a recipe, QPCANet or PCANet, and the compact or the svm head."
        )


def _compact_scores(head: CompactRidgeClassifier, features: Symbol) -> Symbol:
    graph = features.graph
    scores = features @ _weights(graph, head.weights_) + head.intercept_
    if not len(head.centre_):
        return scores
    points = features @ _weights(graph, head.projection_) - head.centre_
    points = points / ((points * points).sum(1, keepdim=True) + 1e-6).sqrt()
    hidden = [points, (points @ head.directions()).abs()]
    if head.prototypes_.shape[1]:
        hidden.insert(0, (GAMMA * (points @ _weights(graph, head.prototypes_) - 1)).exp())
    return scores + graph.concatenate(hidden, 1) @ _weights(graph, head.hidden_weights_)


def _svm_scores(head: LinearSVMClassifier, features: Symbol) -> Symbol:
    margins = features @ head.weights_ + head.intercept_
    if head.multi_class == "ovr":
        return margins
    sides = head.sides().T
    totals = margins @ sides
    return (margins.sign() @ sides + len(head.classes_) - 1) / 2 + totals / (3 * totals.abs() + 3)


def _novelty(novelty: Novelty, features: Symbol) -> Symbol:
    graph, prototypes = features.graph, novelty.reference
    assert isinstance(prototypes, Prototypes)
    centred = features - prototypes.mean
    lengths = np.square(prototypes.offsets.array, dtype=np.float64).sum(axis=0)
    products = centred @ _weights(graph, prototypes.offsets)
    distances = (
        (centred * centred).sum(1, keepdim=True) + lengths - 2 * products
    ) / prototypes.width
    units = graph.tensor(np.sqrt(novelty.spacings) * novelty.threshold)
    return distances.amin(1).clamp(min=ROUNDING) / graph.take(units, (-distances).argmax(1), 0)


def _decide(point: OperatingPoint, proba: Symbol) -> Symbol:
    is_alarm = proba @ point.is_caught[:, None] >= point.threshold
    return proba.graph.node("Where", is_alarm == point.is_caught, proba, -1.0).argmax(1)


def _weights(graph: Graph, weights: Quantised) -> Symbol:
    """They stay integers in the file; a runtime multiplies them out once, as it loads."""
    return graph.constant(weights.values).float() * weights.scales


_HEADS: dict[type, Callable[[Any, Symbol], Symbol]] = {
    CompactRidgeClassifier: _compact_scores,
    LinearSVMClassifier: _svm_scores,
}
