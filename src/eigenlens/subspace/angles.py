"""Principal angles between the subspaces of classes."""

from itertools import combinations
from typing import Any

import numpy as np
from scipy.linalg import subspace_angles
from sklearn.utils import check_array

from eigenlens._core.checks import check_integer
from eigenlens._core.errors import InputError
from eigenlens._core.inputs import check_labels
from eigenlens._core.matrix import ArrayMatrix
from eigenlens.subspace import inputs
from eigenlens.subspace.span import principal_axes, span_of


def principal_angles(X: Any, y: Any, *, n_dimensions: int = 1) -> np.ndarray:
    """The smallest principal angle, in degrees, between the subspaces of each pair of classes.

    Call it on ``X`` and on ``transform.transform(X)`` to compare before and after.

    Parameters
    ----------
    X : array or sparse matrix of shape (n_samples, n_features)
    y : array of shape (n_samples,)
    n_dimensions : int, default=1
        A class's subspace is spanned by at most this many of its leading singular vectors.

    Returns
    -------
    ndarray of shape (n_classes, n_classes)
        Symmetric, with a zero diagonal, in the order of ``numpy.unique(y)``. A class of zero rows
        is at 90 degrees to the others.

    Examples
    --------
    >>> principal_angles([[1, 0], [2, 0], [1, 1]], ["a", "a", "b"]).round()
    array([[ 0., 45.],
           [45.,  0.]])
    """
    check_integer("n_dimensions", n_dimensions)
    try:
        matrix = ArrayMatrix(check_array(X, accept_sparse="csr", dtype=np.float64))
    except ValueError as error:
        raise InputError(str(error)) from None
    inputs.check_size(matrix)
    classes, labels = check_labels(y, len(matrix))
    rows = span_of(inputs.at_safe_scale(matrix)[0]).coordinates
    bases = [principal_axes(rows[labels == c])[:n_dimensions] for c in range(len(classes))]
    angles = np.zeros((len(classes), len(classes)))
    for a, b in combinations(range(len(classes)), 2):
        found = subspace_angles(bases[a].T, bases[b].T) if len(bases[a]) and len(bases[b]) else []
        angles[a, b] = angles[b, a] = min(found, default=np.pi / 2)
    return np.degrees(angles)
