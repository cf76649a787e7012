"""Shrinking the directions along which the features of one image vary with how it was captured.

With ``D`` the features of ``m`` perturbed images less their originals', and ``v`` the features'
total variance, products of features are taken under ``S = (I + STRENGTH D'D / (m v))^-1``. That is
within-class covariance normalisation, with each image as a class. It is linear, so a head folds it
into its weights.
"""

import numpy as np

from eigenlens._core.products import product
from eigenlens.heads.ridge import inverse_root

STRENGTH = 1e4


def removal(
    among: np.ndarray, products: np.ndarray, variance: float, n_jobs: int | None = 1
) -> np.ndarray:
    """``R``, such that ``X S X' = X X' - R'R``, from ``D D'`` and the products ``D X'``.

    Given ``D`` itself as the products, it is the ``R`` with ``S = I - R'R``.
    """
    floor = max(len(among) * variance / STRENGTH, 1e-30)
    return product(whitening(among, floor).astype(products.dtype), products, n_jobs)


def whitening(gram: np.ndarray, floor: float) -> np.ndarray:
    """``W``, such that ``W (gram + floor) W' = I``. The floor is raised above any rounding."""
    return inverse_root(gram, max(floor, 2e-7 * float(gram.trace())), np.float64).T
