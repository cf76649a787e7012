"""Large dense products, a block to each of our own threads.

BLAS's threads spin for a while after every call, on the cores that the next step needs, and NumPy's
and SciPy's take them from each other. Blocks also keep the temporaries small. They do not depend on
the number of threads, so neither does the rounding.
"""

from collections.abc import Callable
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from eigenlens._core.parallel import even_size, map_chunks

_FEW, _BLOCK, _SQUARE = 256, 768, 512  # rows
_LEAST_WORK = 2**26  # multiplications that are worth starting threads for


def for_rows(work: Callable[[slice], Any], n_rows: int, n_jobs: int | None) -> None:
    """Call ``work`` on each block of rows."""
    _for_each(work, _blocks(n_rows, _BLOCK), n_jobs)


def product(left: np.ndarray, right: np.ndarray, n_jobs: int | None) -> np.ndarray:
    """``left @ right``."""
    if left.size * right.shape[1] < _LEAST_WORK:
        return left @ right
    out = np.empty((len(left), right.shape[1]), np.result_type(left, right))
    for_rows(lambda rows: np.matmul(left[rows], right, out=out[rows]), len(left), n_jobs)
    return out


def add_gram(
    total: np.ndarray, rows: np.ndarray, n_jobs: int | None, *, subtract: bool = False
) -> np.ndarray:
    """Add ``rows @ rows.T`` to the symmetric ``total``, in place, and return that."""

    def add(square: tuple[slice, slice]) -> None:
        own, other = square
        operation = np.subtract if subtract else np.add
        operation(total[square], rows[own] @ rows[other].T, out=total[square])
        if own != other:
            total[other, own] = total[square].T

    squares = [*combinations_with_replacement(_blocks(len(rows), _SQUARE), 2)]
    squares.sort(key=lambda square: square[0] == square[1])  # those at half the cost come last
    _for_each(add, squares, n_jobs if rows.size * len(rows) >= _LEAST_WORK else 1)
    return total


def _blocks(n_rows: int, largest: int) -> list[slice]:
    size = even_size(n_rows, largest, 2) if n_rows > _FEW else _FEW
    return [slice(start, start + size) for start in range(0, n_rows, size)]


def _for_each(work: Callable[[Any], Any], pieces: list[Any], n_jobs: int | None) -> None:
    if len(pieces) == 1:
        work(*pieces)
    else:
        list(map_chunks(lambda chunk: work(*chunk), zip(pieces), n_jobs=n_jobs))
