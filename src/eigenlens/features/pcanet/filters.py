"""Learning one bank of filters: equations 6 to 9 of the QPCANet paper.

Maps have the shape (n, channels, H, W) and a bank (L, k1, k2, channels). In a quaternion network
the four channels are the parts S, I, J, K.
"""

from collections.abc import Iterator

import numpy as np

from eigenlens._core.jit import kernel
from eigenlens.features.pcanet import quaternion

_VALUES_AT_ONCE = 2**16  # of the patch matrix, which then stays in cache
_ONE = np.array([1.0, 0, 0, 0])
_COINCIDENT = 1e-9  # eigenvalues closer than this share of the trace count as equal


def patch_moments(
    maps: np.ndarray, patch: tuple[int, int], row_step: int = 1, joint_mean: bool = False
) -> tuple[np.ndarray, int]:
    """The float64 sum of ``x x^T`` over mean-removed patches, and their number.

    ``x`` runs through a patch channel by channel, then row by row. Only every ``row_step``-th row
    of patches is taken. Each channel loses its own mean, or all lose their ``joint_mean``.
    """
    n_maps, n_channels, height, width = maps.shape
    size = n_channels * patch[0] * patch[1]
    n_rows, n_columns = n_maps * ((height - patch[0]) // row_step + 1), width - patch[1] + 1
    rows_at_once = max(_VALUES_AT_ONCE // size, 512) // n_columns + 1
    maps, moments = np.ascontiguousarray(maps), np.zeros((size, size))
    for start in range(0, n_rows, rows_at_once):
        patches = np.empty((size, min(rows_at_once, n_rows - start) * n_columns))
        _gather_patches(
            maps, patch[0], patch[1], n_channels if joint_mean else 1, row_step, start, patches
        )
        moments += patches @ patches.T
    return moments, n_rows * n_columns


@kernel
def _gather_patches(
    maps: np.ndarray,
    k1: int,
    k2: int,
    n_joined: int,
    row_step: int,
    first_row: int,
    out: np.ndarray,
) -> None:
    """Fill the columns of ``out`` with patches, from the ``first_row``-th row of patches on."""
    n_rows, n_columns = (maps.shape[2] - k1) // row_step + 1, maps.shape[3] - k2 + 1
    mean, n_taps = np.empty(n_columns), n_joined * k1 * k2
    for row in range(out.shape[1] // n_columns):
        image, y = (first_row + row) // n_rows, (first_row + row) % n_rows * row_step
        for first in range(0, maps.shape[1], n_joined):
            for x in range(n_columns):
                mean[x] = 0
            for tap in range(n_taps):
                source = maps[image, first + tap // (k1 * k2), y + tap // k2 % k1, tap % k2 :]
                for x in range(n_columns):
                    mean[x] += source[x]
            for x in range(n_columns):
                mean[x] /= n_taps
            for tap in range(n_taps):
                source = maps[image, first + tap // (k1 * k2), y + tap // k2 % k1, tap % k2 :]
                target = out[first * k1 * k2 + tap, row * n_columns :]
                for x in range(n_columns):
                    target[x] = source[x] - mean[x]


def principal_filters(
    moments: np.ndarray,
    patch: tuple[int, int],
    n_filters: int,
    *,
    is_quaternion: bool,
    joint_mean: bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    """The leading eigenvectors of the patch covariance as a bank, and their eigenvalues.

    ``moments`` is the mean over patches of what `patch_moments` sums.
    """
    n_taps = patch[0] * patch[1]
    if is_quaternion:
        covariance = quaternion.outer_from_moments(moments.reshape(4, n_taps, 4, n_taps))
    else:  # a real matrix is a quaternion matrix, and the rules below keep its vectors real
        covariance = moments[..., None] * _ONE
    eigenpairs = _eigenpairs(covariance, len(covariance) if joint_mean else n_taps)
    values, vectors = zip(*(next(eigenpairs) for _ in range(n_filters)), strict=True)
    bank = np.stack([_fix_phase(vector) for vector in vectors])
    if not is_quaternion:
        bank = bank[..., 0].reshape(n_filters, -1, n_taps).transpose(0, 2, 1)
    return bank.reshape(n_filters, *patch, -1).copy(), np.maximum(values, 0)


def principal_turns(moments: np.ndarray, bank: np.ndarray) -> np.ndarray:
    """For each quaternion filter, rows along the principal axes of its response: (L, 4, 4).

    The strongest comes first, and each row's first large entry is positive.
    """
    taps = bank.reshape(len(bank), -1, 4)
    matrices = quaternion.projections(taps).transpose(0, 1, 3, 2).reshape(len(bank), 4, -1)
    axes = np.linalg.eigh(matrices @ moments @ matrices.transpose(0, 2, 1))[1]
    rows = axes.transpose(0, 2, 1)[:, ::-1].reshape(-1, 4)
    return np.reshape([row * np.sign(row[_first_large(abs(row))]) for row in rows], (-1, 4, 4))


def random_filters(shape: tuple[int, ...], rng: np.random.RandomState) -> np.ndarray:
    """RandNet's bank: Gaussian filters, at unit length as the hashing threshold assumes."""
    bank = rng.standard_normal(shape)
    return bank / np.sqrt(np.square(bank).sum(axis=(1, 2, 3), keepdims=True))


def _eigenpairs(covariance: np.ndarray, n_taps: int) -> Iterator[tuple[float, np.ndarray]]:
    """Eigenvalues, falling, with eigenvectors that are orthonormal over the quaternions."""
    scale = np.trace(covariance[..., 0]) or 1.0
    # Constant patches go below 0, so that they come last even when other directions are empty.
    constants = np.kron(np.eye(len(covariance) // n_taps), np.full((n_taps, n_taps), 1 / n_taps))
    shifted = covariance - scale * constants[..., None] * _ONE
    is_real = not shifted[..., 1:].any()
    values, vectors = np.linalg.eigh(shifted[..., 0] if is_real else quaternion.to_adjoint(shifted))
    repeats = 1 if is_real else 2  # the adjoint has each value twice
    values, vectors = values[::-repeats], vectors[:, ::-1]
    gaps = np.flatnonzero(-np.diff(values) > _COINCIDENT * scale) + 1
    for equal in np.split(np.arange(len(values)), gaps):
        basis = vectors[:, repeats * equal[0] : repeats * (equal[-1] + 1)]
        # The basis of an eigenspace is arbitrary, but its projector is not.
        square = basis @ basis.conj().T
        projector = square[..., None] * _ONE if is_real else quaternion.from_adjoint(square)
        for index in equal:
            column = projector[:, _first_large(np.diagonal(projector[..., 0]))]
            vector = column / np.linalg.norm(column)
            projector = projector - quaternion.multiply(
                vector[:, None], quaternion.conjugate(vector)[None]
            )
            yield values[index], vector


def _fix_phase(vector: np.ndarray) -> np.ndarray:
    """Of all ``w u`` with ``|u| = 1``, the one whose real part holds the most energy."""
    axis = np.linalg.eigh(vector.T @ vector)[1][:, -1]
    turned = quaternion.multiply(vector, quaternion.conjugate(axis))
    return turned * np.sign(turned[_first_large(np.abs(turned[:, 0])), 0])


def _first_large(sizes: np.ndarray) -> int:
    """The first entry at least half the largest; rounding cannot tip an exact half."""
    return int(np.argmax(sizes >= (0.5 - 1e-9) * sizes.max()))
