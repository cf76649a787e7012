"""Quaternion algebra on plain arrays.

A quaternion is a last axis of length 4, in the order S, I, J, K, with i j = k. Vectors are columns
and scalars multiply them on the right, so ``A w = w lambda`` defines an eigenvector.
"""

import numpy as np


def multiply(p: np.ndarray, q: np.ndarray) -> np.ndarray:
    """The Hamilton product, broadcast over the leading axes."""
    a, b, c, d = np.moveaxis(p, -1, 0)
    e, f, g, h = np.moveaxis(q, -1, 0)
    parts = (
        a * e - b * f - c * g - d * h,
        a * f + b * e + c * h - d * g,
        a * g - b * h + c * e + d * f,
        a * h + b * g - c * f + d * e,
    )
    return np.stack(parts, axis=-1)


def conjugate(q: np.ndarray) -> np.ndarray:
    """``S - Ii - Jj - Kk``."""
    return q * np.array([1, -1, -1, -1])


def projections(taps: np.ndarray) -> np.ndarray:
    """``sum_t conj(w_t) x_t`` of (L, taps, 4) filters, as real (L, parts, taps, x parts)."""
    return multiply(conjugate(taps)[:, :, None], np.eye(4)).transpose(0, 3, 1, 2)


def outer_from_moments(moments: np.ndarray) -> np.ndarray:
    """``E[x x*]`` (n, n, 4), from ``moments[a, s, b, t] = E[part a of x_s * part b of x_t]``."""
    units = np.eye(4)
    unit_products = multiply(units[:, None], conjugate(units)[None])
    return np.einsum("asbt,abp->stp", moments, unit_products)


def to_adjoint(matrix: np.ndarray) -> np.ndarray:
    """The complex (2n, 2n) matrix that multiplies as the quaternion (n, n, 4) matrix does."""
    z, w = matrix[..., 0] + 1j * matrix[..., 1], matrix[..., 2] + 1j * matrix[..., 3]
    return np.block([[z, w], [-w.conj(), z.conj()]])


def from_adjoint(adjoint: np.ndarray) -> np.ndarray:
    """The inverse of `to_adjoint`."""
    z, w = np.hsplit(adjoint[: len(adjoint) // 2], 2)
    return np.stack([z.real, z.imag, w.real, w.imag], axis=-1)
