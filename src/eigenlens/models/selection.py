"""Selecting a blend of extractors from the training images alone, by leave-one-out on a sample."""

from typing import NamedTuple

import numpy as np

from eigenlens._core.inputs import can_be_validated
from eigenlens._core.matrix import StackedMatrix
from eigenlens._core.parallel import map_chunks
from eigenlens.features.union import WeightedUnion
from eigenlens.heads.calibration import log_probabilities
from eigenlens.heads.folds import balanced_blocks, spread_sample
from eigenlens.heads.kernel import fit_kernel
from eigenlens.heads.kernel_ridge import DEFAULT_GAMMA
from eigenlens.heads.ridge import fit_exact
from eigenlens.models.planning import Plan, Weights
from eigenlens.models.recipes import Recipe
from eigenlens.models.training_set import TrainingSet

_ALPHA = 0.02
_TEMPERATURES = 1 / np.array([2, 4, 6, 8, 11, 15])  # no colder, so easy sets tell blends apart
_SHARES = (0.25, 0.6)  # at which an ingredient is tried in a blend
_MAX_ADDITIONS = 3
_LEAST_GAIN = 0.03
_WEIGHING_SAMPLE = 1024


class _Trial(NamedTuple):
    name: str
    weights: Weights
    losses: np.ndarray


def select_features(
    plan: Plan, data: TrainingSet, n_jobs: int | None, *, may_halve: bool
) -> tuple[Recipe | None, WeightedUnion, StackedMatrix]:
    """The best blend of the plan's extractors, and every training image's features under it."""
    (start, weights), known, source = next(iter(plan.starts.items())), None, data.scan.source
    if not plan.is_settled:
        distinct = np.flatnonzero(data.is_first_copy)
        rows = distinct[_selection_sample(data.labels[distinct])]
        tried = plan.union.extract_all(source.take(rows), n_jobs, task="Trying features")
        shares = dict(zip(plan.names, plan.union.by_extractor(tried), strict=True))
        start, weights = _best_blend(
            shares, plan.starts, data.labels[rows], data.groups[rows], n_jobs
        )
        weights = {name: weights[name] for name in plan.names if name in weights}
        known = rows, plan.union.segments(tried, plan.numbers(weights))
    union = plan.union.subset(plan.numbers(weights))
    features = union.extract_all(source, n_jobs, known=known, may_halve=may_halve)
    if plan.is_recipe or len(weights) > 1:  # a network on its own stays as the paper has it
        sample = features.take(spread_sample(data.labels, _WEIGHING_SAMPLE))
        union = union.weighed(sample, [*weights.values()])
    return plan.recipe(start, weights), union, union.reweigh(features)


def _selection_sample(labels: np.ndarray) -> np.ndarray:
    """The rows to select on. With very many classes it takes some, to have enough of each."""
    size = int(np.clip(len(labels) // 5, 400, 1200))
    firsts = labels[np.sort(np.unique(labels, return_index=True)[1])]
    n_classes = np.searchsorted(np.minimum(np.bincount(labels)[firsts], 8).cumsum(), size) + 1
    rows = np.flatnonzero(np.isin(labels, firsts[:n_classes]))
    return rows[spread_sample(labels[rows], size)]


def _best_blend(
    features: dict[str, StackedMatrix],
    starts: dict[str, Weights],
    labels: np.ndarray,
    groups: np.ndarray,
    n_jobs: int | None,
) -> tuple[str, Weights]:
    """The best of ``starts``, with whatever other extractors clearly improve it."""
    default, *others = starts.items()
    labels = np.unique(labels, return_inverse=True)[1]
    judged = can_be_validated(labels, groups)
    if not judged.any():
        return default
    targets = np.eye(labels.max() + 1)[labels]
    targets -= targets.mean(axis=0)
    blocks = balanced_blocks(labels, groups)

    def gram_of(names: list[str]) -> np.ndarray:
        return fit_kernel(features[names[0]], DEFAULT_GAMMA).among(features[names[0]], 1)

    kernels = map_chunks(gram_of, [[name] for name in features], n_jobs=n_jobs)
    grams = dict(zip(features, kernels, strict=True))

    def judge(candidate: tuple[str, Weights]) -> _Trial:
        gram = np.sum([weight * grams[name] for name, weight in candidate[1].items()], axis=0)
        scores = fit_exact(gram, targets, blocks, _ALPHA).held_out
        return _Trial(*candidate, _losses(scores[judged], labels[judged]))

    def improve(best: _Trial, candidates: list[tuple[str, Weights]]) -> _Trial:
        trials = map_chunks(judge, candidates, n_jobs=n_jobs)
        better = [trial for trial in trials if _is_clearly_better(trial, best, groups[judged])]
        return min(better, key=lambda trial: trial.losses.mean(), default=best)

    best = improve(judge(default), others)
    for _ in range(_MAX_ADDITIONS):
        blends = [_add(best.weights, name, share) for name in features for share in _SHARES]
        best, before = improve(best, [(best.name, blend) for blend in blends]), best
        if best is before:
            break
    return best.name, best.weights


def _add(weights: Weights, name: str, share: float) -> Weights:
    blend = {other: weight * (1 - share) for other, weight in weights.items()}
    return blend | {name: min(1.0, blend.get(name, 0) + share)}


def _losses(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each sample's log loss, which is far steadier than its being right or wrong."""
    rows = np.arange(len(labels))
    return min((-log_probabilities(scores, t)[rows, labels] for t in _TEMPERATURES), key=np.mean)


def _is_clearly_better(trial: _Trial, incumbent: _Trial, groups: np.ndarray) -> bool:
    gains = incumbent.losses - trial.losses
    # Related images win or lose together, so the error is that of sums over groups.
    standard_error = np.linalg.norm(np.bincount(groups, gains - gains.mean())) / len(gains)
    return bool(
        gains.mean() > max(1.5 * standard_error, _LEAST_GAIN * incumbent.losses.mean(), 1e-3)
    )
