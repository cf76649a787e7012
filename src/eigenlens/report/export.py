"""A model's features of image files, as a NumPy archive."""

from typing import Any

import numpy as np
from scipy import sparse

from eigenlens._core.errors import InputError
from eigenlens._core.matrix import dense
from eigenlens.evaluation.scores import Skipped
from eigenlens.report.predictions import predictions
from eigenlens.storage.atomic import atomic_write

MAX_EXPORT_BYTES = 2**32


def export_features(
    model: Any, paths: list[str], output: str, *, as_sparse: bool
) -> tuple[tuple[int, int], list[Skipped]]:
    """Write ``paths`` beside ``features``, or beside the arrays of ``scipy.sparse.save_npz``."""
    features, paths, skipped = usable_features(model, paths, as_sparse=as_sparse)
    arrays: dict[str, Any] = {"paths": np.array(paths)}
    if as_sparse:
        matrix = sparse.csr_matrix(features)
        arrays |= {name: getattr(matrix, name) for name in ("data", "indices", "indptr", "shape")}
        arrays["format"] = b"csr"
    else:
        arrays["features"] = dense(features)
    with atomic_write(output) as file:
        np.savez(file, **arrays)
    return features.shape, skipped


def usable_features(
    model: Any, paths: list[str], *, as_sparse: bool
) -> tuple[Any, list[str], list[Skipped]]:
    """The features and paths of the images that the model can use, and the other images."""
    try:
        return _transform(model, paths, as_sparse), paths, []
    except _TooLargeError:
        raise
    except InputError as error:  # seldom, so only now are the images checked one by one
        rows = (row for chunk in predictions(model, iter(paths)) for row in chunk)
        skipped = [Skipped(row.path, row.error) for row in rows if row.error is not None]
        unusable = {image.path for image in skipped}
        if not (paths := [path for path in paths if path not in unusable]):
            raise InputError(f"No image could be used. {error}") from None
        return _transform(model, paths, as_sparse), paths, skipped


class _TooLargeError(InputError):
    pass


def _transform(model: Any, paths: list[str], as_sparse: bool) -> Any:
    first = model.transform(paths[:1])
    is_sparse = sparse.issparse(first)
    n_bytes = len(paths) * (8 * first.nnz if is_sparse and as_sparse else 4 * first.shape[1])
    if n_bytes > MAX_EXPORT_BYTES:
        hint = "pass --sparse, " if is_sparse and not as_sparse else ""
        raise _TooLargeError(
            f"The features of {len(paths):,} images take {n_bytes / 2**30:.1f} GB, over the limit "
            f"of {MAX_EXPORT_BYTES / 2**30:g} GB: {hint}take fewer images at a time, or train with "
            "--compress."
        )
    return model.transform(paths)
