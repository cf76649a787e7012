"""Choosing a recipe from the training images alone, by leave-one-out on a sample of them."""

from typing import NamedTuple

import numpy as np

from eigenlens._core.matrix import StackedMatrix
from eigenlens._core.parallel import map_chunks
from eigenlens.heads.calibration import log_probabilities
from eigenlens.heads.folds import balanced_blocks, can_be_validated, spread_sample
from eigenlens.heads.kernel import fit_kernel
from eigenlens.heads.kernel_ridge import DEFAULT_GAMMA
from eigenlens.heads.ridge import fit_exact
from eigenlens.models.recipes import RECIPES, available

Weights = dict[str, float]

_ALPHA = 0.02
_SHARPNESSES = (2.0, 4.0, 6.0, 8.0, 11.0, 15.0)  # capped, so that easy sets still tell blends apart
_SHARES = (0.25, 0.6)  # at which an ingredient is tried in a blend
_MAX_ADDITIONS = 3
_LEAST_GAIN = 0.03


class _Trial(NamedTuple):
    name: str
    weights: Weights
    losses: np.ndarray


def choice_sample(labels: np.ndarray) -> np.ndarray:
    """The rows to choose on. With very many classes it takes some, to have enough of each."""
    size = int(np.clip(len(labels) // 5, 400, 1200))
    firsts = labels[np.sort(np.unique(labels, return_index=True)[1])]
    n_classes = np.searchsorted(np.minimum(np.bincount(labels)[firsts], 8).cumsum(), size) + 1
    rows = np.flatnonzero(np.isin(labels, firsts[:n_classes]))
    return rows[spread_sample(labels[rows], size)]


def choose(
    features: dict[str, StackedMatrix], labels: np.ndarray, groups: np.ndarray, n_jobs: int | None
) -> tuple[str, Weights]:
    """The best named recipe, with whatever other ingredients clearly improve it."""
    labels = np.unique(labels, return_inverse=True)[1]
    judged = can_be_validated(labels, groups)
    if not judged.any():
        return "texture", RECIPES["texture"]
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

    default, *others = ((name, available(recipe, features)) for name, recipe in RECIPES.items())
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
    return min((-log_probabilities(scores, s)[rows, labels] for s in _SHARPNESSES), key=np.mean)


def _is_clearly_better(trial: _Trial, incumbent: _Trial, groups: np.ndarray) -> bool:
    gains = incumbent.losses - trial.losses
    # Related images win or lose together, so the error is that of sums over groups.
    standard_error = np.linalg.norm(np.bincount(groups, gains - gains.mean())) / len(gains)
    return bool(
        gains.mean() > max(1.5 * standard_error, _LEAST_GAIN * incumbent.losses.mean(), 1e-3)
    )
