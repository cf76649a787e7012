"""The rivals' heads, with their settings chosen by cross-validation on the training images."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.model_selection import StratifiedKFold, cross_val_score, cross_validate
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

FOLDS = StratifiedKFold(4, shuffle=True, random_state=0)


def tuned_logistic(
    groups: Mapping[str, np.ndarray], labels: np.ndarray
) -> tuple[np.ndarray, dict[str, Any]]:
    """Predictions for the rows after the labelled ones, from one group; and what was chosen."""
    n = len(labels)

    def probe(C: float) -> Any:
        return make_pipeline(StandardScaler(), LogisticRegression(C=C, max_iter=2000))

    def validate(name: str, C: float) -> tuple[float, float]:
        """Small sets tie on accuracy, and the log loss then decides."""
        measures = "accuracy", "neg_log_loss"
        scores = cross_validate(probe(C), groups[name][:n], labels, cv=FOLDS, scoring=measures)
        return round(scores["test_accuracy"].mean(), 9), scores["test_neg_log_loss"].mean()

    scores = {trial: validate(*trial) for trial in product(groups, [0.003, 0.03, 0.3, 3])}
    name, C = max(scores, key=scores.__getitem__)
    predicted = probe(C).fit(groups[name][:n], labels).predict(groups[name][n:])
    return predicted, {"framing": name, "C": C, "validation_accuracy": scores[name, C][0]}


def tuned_svm(
    groups: Mapping[str, np.ndarray], mixes: Sequence[Sequence[str]], labels: np.ndarray
) -> tuple[np.ndarray, dict[str, Any]]:
    """As `tuned_logistic`, for an RBF SVM on a mix of equally weighted groups of features."""
    n = len(labels)
    distances = {}
    for name, X in groups.items():
        for standardise in (False, True):
            Z = StandardScaler(with_std=standardise).fit(X[:n]).transform(X)
            squared = euclidean_distances(Z, Z[:n], squared=True)
            distances[name, standardise] = squared / max(squared[:n].mean(), 1e-12)

    def prepare(
        mix: Sequence[str], standardise: bool, one_vs_rest: bool, gamma: float, C: float
    ) -> tuple[Any, np.ndarray]:
        svm = SVC(kernel="precomputed", C=C)
        kernel = np.exp(-gamma * np.mean([distances[name, standardise] for name in mix], axis=0))
        return OneVsRestClassifier(svm) if one_vs_rest else svm, kernel

    def validate(settings: dict[str, Any]) -> float:
        svm, kernel = prepare(**settings)
        return cross_val_score(svm, kernel[:n], labels, cv=FOLDS).mean()

    # One setting at a time, each from the best so far.
    best = {"mix": mixes[0], "standardise": False, "one_vs_rest": False, "gamma": 0.5, "C": 100}
    score = validate(best)
    choices = {
        "mix": mixes,
        "standardise": [True],
        "one_vs_rest": [True],
        "gamma": [0.05, 2],
        "C": [3, 1000],
    }
    for name, values in choices.items():
        for trial in [{**best, name: value} for value in values if value != best[name]]:
            if (trial_score := validate(trial)) > score:
                best, score = trial, trial_score
    svm, kernel = prepare(**best)
    predicted = svm.fit(kernel[:n], labels).predict(kernel[n:])
    return predicted, {**best, "validation_accuracy": score}
