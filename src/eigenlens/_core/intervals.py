"""How far a measured share, such as an accuracy, may lie from the true one."""

import math

import numpy as np

_Z_95 = 1.959964


def wilson_interval(share: float, n_samples: float, z: float = _Z_95) -> tuple[float, float]:
    """Wilson's score interval, by default at 95%, for a share of independent samples."""
    pull = z * z / n_samples
    middle = (share + pull / 2) / (1 + pull)
    reach = math.sqrt(pull * share * (1 - share) + pull * pull / 4) / (1 + pull)
    return 0.0 if share == 0 else middle - reach, 1.0 if share == 1 else middle + reach


def accuracy_interval(
    is_right: np.ndarray, groups: np.ndarray | None = None
) -> tuple[float, float]:
    """The 95% interval of ``is_right.mean()``, wider where the images of a group err together."""
    share, n_samples = float(np.mean(is_right)), float(len(is_right))
    if groups is not None:
        groups = np.unique(groups, return_inverse=True)[1]
        sizes = np.bincount(groups)
        fewest = n_samples**2 / float(sizes @ sizes)  # if each group were one image, repeated
        variance = float((np.bincount(groups, is_right - share) ** 2).sum()) / n_samples**2
        if len(sizes) > 1 and variance > 1e-15:
            variance *= len(sizes) / (len(sizes) - 1)
            n_samples = min(max(share * (1 - share) / variance, fewest), n_samples)
        else:
            n_samples = fewest
    return wilson_interval(share, n_samples)
