"""Selecting a blend of extractors from the training images alone, by leave-one-out on a sample."""

from typing import NamedTuple

import numpy as np

from eigenlens._core.inputs import can_be_validated
from eigenlens._core.matrix import StackedMatrix, centred, concatenate, merged
from eigenlens._core.parallel import map_chunks, serial_blas
from eigenlens.features.union import WeightedUnion
from eigenlens.heads.folds import balanced_blocks, spread_sample
from eigenlens.heads.nuisance import removal
from eigenlens.heads.ridge import ExactRidge, log_losses
from eigenlens.images.perturb import Perturbation
from eigenlens.models.copies import Copies, differences
from eigenlens.models.planning import Plan, Weights
from eigenlens.models.recipes import Recipe
from eigenlens.models.training_set import TrainingSet

_ALPHA = 0.1
_SOME, _MOST = 0.25, 0.6  # shares of a blend: each extractor tries the first, and the best both
_N_PROMISING = 2
_MAX_ADDITIONS = 3
_LEAST_GAIN = 0.03
_WEIGHING_SAMPLE = 512
_TRIED_COPIES = 128


class Selection(NamedTuple):
    """The best blend, and the training images' features under it."""

    recipe: Recipe | None
    union: WeightedUnion
    features: StackedMatrix
    nuisance: np.ndarray | None  # the features of perturbed copies, less their originals'


class _Trial(NamedTuple):
    name: str
    weights: Weights
    losses: np.ndarray
    n_errors: int


@serial_blas()
def select_features(
    plan: Plan,
    data: TrainingSet,
    perturbations: list[Perturbation],
    n_jobs: int | None,
    *,
    may_halve: bool,
) -> Selection:
    """Try the plan's extractors on a sample; then extract the rest with the best blend alone."""
    (start, weights), source = next(iter(plan.starts.items())), data.scan.source
    distinct = np.flatnonzero(data.is_first_copy)
    rows = distinct[_selection_sample(data.labels[distinct])]
    copies = Copies.of(source, rows, perturbations, plan.union)
    numbers, known, perturbed = range(len(copies.rows)), None, []
    if not plan.is_settled:
        tried = plan.union.extract_all(source.take(rows), n_jobs, task="Trying features")
        first, numbers = numbers[:_TRIED_COPIES], numbers[_TRIED_COPIES:]
        perturbed = [copies.extract(plan.union, first, n_jobs)] if first else []
        grams = _grams(plan, tried, perturbed, n_jobs)
        labels, groups = data.labels[rows], data.groups[rows]
        start, weights = _best_blend(grams, plan, labels, groups, n_jobs)
        weights = {name: weights[name] for name in plan.names if name in weights}
        known = rows, plan.union.segments(tried, plan.numbers(weights))
        perturbed = [plan.union.segments(own, plan.numbers(weights)) for own in perturbed]
    union = plan.union.subset(plan.numbers(weights))
    features = union.extract_all(source, n_jobs, known=known, may_halve=may_halve)
    perturbed += [copies.extract(union, numbers, n_jobs)] if numbers else []
    if plan.is_recipe or len(weights) > 1:  # a network on its own stays as the paper has it
        sample = features.take(spread_sample(data.labels, _WEIGHING_SAMPLE))
        union = union.weighed(sample, [*weights.values()])
    features, nuisance = union.reweigh(features), None
    if perturbed:
        nuisance = differences(concatenate(perturbed, len(copies.rows)), features.take(copies.rows))
    return Selection(plan.recipe(start, weights), union, features, nuisance)


def _selection_sample(labels: np.ndarray) -> np.ndarray:
    """The rows to select on. With very many classes it takes some, to have enough of each."""
    size = int(np.clip(len(labels) // 8, 400, 1200))
    firsts = labels[np.sort(np.unique(labels, return_index=True)[1])]
    n_classes = np.searchsorted(np.minimum(np.bincount(labels)[firsts], 8).cumsum(), size) + 1
    rows = np.flatnonzero(np.isin(labels, firsts[:n_classes]))
    return rows[spread_sample(labels[rows], size)]


def _grams(
    plan: Plan, sample: StackedMatrix, perturbed: list[StackedMatrix], n_jobs: int | None
) -> np.ndarray:
    """For each extractor, the products among the centred sample and its copies' differences."""
    n_samples = len(sample)

    def gram_of(numbers: list[int]) -> np.ndarray:
        (own,) = plan.union.subset(numbers).by_extractor(plan.union.segments(sample, numbers))
        pieces = [own, *(plan.union.segments(copies, numbers) for copies in perturbed)]
        both = concatenate(pieces, sum(map(len, pieces)))
        gram = merged(centred(StackedMatrix(both.segments, own.factors))[0]).gram()
        originals = np.arange(len(gram) - n_samples) % n_samples
        for view in (gram, gram.T):
            view[n_samples:] -= view[originals]
            view[:n_samples] -= view[:n_samples].mean(axis=0)
        return gram

    singles = [[number] for number in range(len(plan.names))]
    return np.array(list(map_chunks(gram_of, singles, n_jobs=n_jobs)), np.float32)


def _best_blend(
    grams: np.ndarray,
    plan: Plan,
    labels: np.ndarray,
    groups: np.ndarray,
    n_jobs: int | None,
) -> tuple[str, Weights]:
    """The best of the plan's starts, with whatever other extractors clearly improve it."""
    labels, n = np.unique(labels, return_inverse=True)[1], len(labels)
    judged = can_be_validated(labels, groups)
    if not judged.any():
        return next(iter(plan.starts.items()))
    targets = np.eye(labels.max() + 1)[labels]
    targets -= targets.mean(axis=0)
    blocks = balanced_blocks(labels, groups)

    def judge(candidate: tuple[str, Weights]) -> _Trial:
        shares = np.array([candidate[1].get(name, 0) for name in plan.names], np.float32)
        both = np.tensordot(shares, grams, 1)
        removed = removal(both[n:, n:], both[n:, :n], 1.0)
        gram = both[:n, :n] - removed.T @ removed
        gram = gram / max(gram.diagonal().mean(), 1e-3) + 1
        scores, truth = ExactRidge(gram, targets, blocks, _ALPHA).held_out[judged], labels[judged]
        return _Trial(
            *candidate,
            log_losses(scores, targets[judged]),
            int((scores.argmax(axis=1) != truth).sum()),
        )

    def judge_all(candidates: list[tuple[str, Weights]]) -> list[_Trial]:
        return list(map_chunks(judge, candidates, n_jobs=n_jobs))

    def improve(best: _Trial, trials: list[_Trial]) -> _Trial:
        better = [trial for trial in trials if _is_clearly_better(trial, best, groups[judged])]
        return min(better, key=lambda trial: trial.losses.mean(), default=best)

    first, *others = judge_all(list(plan.starts.items()))
    best = improve(first, others)
    for _ in range(_MAX_ADDITIONS):
        some = judge_all([(best.name, _add(best.weights, name, _SOME)) for name in plan.names])
        promising = np.argsort([trial.losses.mean() for trial in some])[:_N_PROMISING]
        most = judge_all([(best.name, _add(best.weights, plan.names[i], _MOST)) for i in promising])
        best, before = improve(best, some + most), best
        if best is before:
            break
    return best.name, best.weights


def _add(weights: Weights, name: str, share: float) -> Weights:
    blend = {other: weight * (1 - share) for other, weight in weights.items()}
    return blend | {name: min(1.0, blend.get(name, 0) + share)}


def _is_clearly_better(trial: _Trial, incumbent: _Trial, groups: np.ndarray) -> bool:
    if trial.n_errors > incumbent.n_errors:  # wider margins on easy images make up for nothing
        return False
    gains = incumbent.losses - trial.losses
    # Related images win or lose together, so the error is that of sums over groups.
    standard_error = np.linalg.norm(np.bincount(groups, gains - gains.mean())) / len(gains)
    return bool(
        gains.mean() > max(1.5 * standard_error, _LEAST_GAIN * incumbent.losses.mean(), 1e-3)
    )
