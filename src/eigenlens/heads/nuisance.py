"""Shrinking the directions along which the features of one image vary with how it was captured.

With ``D`` the features of ``m`` perturbed images less their originals', and ``v`` the features'
total variance, products of features are taken under ``S = (I + STRENGTH D'D / (m v))^-1``. That is
within-class covariance normalisation, with each image as a class. It is linear, so a head folds it
into its weights.
"""

import numpy as np
from scipy.linalg import cholesky, solve_triangular

STRENGTH = 1e4


def removal(among: np.ndarray, products: np.ndarray, variance: float) -> np.ndarray:
    """``R``, such that ``X S X' = X X' - R'R``, from ``D D'`` and the products ``D X'``.

    Given ``D`` itself as the products, it is the ``R`` with ``S = I - R'R``.
    """
    if not len(among):
        return products
    floor = max(len(among) * variance / STRENGTH, 1e-6 * float(among.trace()), 1e-30)
    factor = cholesky(among + floor * np.eye(len(among)), lower=True, check_finite=False)
    inverse = solve_triangular(factor, np.eye(len(among)), lower=True, check_finite=False)
    return inverse.astype(products.dtype) @ products
