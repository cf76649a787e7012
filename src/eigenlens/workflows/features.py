"""A model's features of images, as a NumPy archive."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse

from eigenlens._core.errors import InputError
from eigenlens._core.matrix import dense
from eigenlens._core.results import Result, Skipped, Table, unreadable_facts
from eigenlens.evaluation.named import NamedImages
from eigenlens.storage.atomic import StrPath, atomic_write, check_writable
from eigenlens.workflows.kinds import kind_of
from eigenlens.workflows.predict import predict

MAX_EXPORT_BYTES = 2**32


@dataclass(frozen=True, eq=False, repr=False)
class FeatureExport(Result):
    """What `export_features` wrote.

    Attributes
    ----------
    n_images, n_features : int
    skipped : list of Skipped
        The images that could not be used, and so have no row.
    """

    n_images: int
    n_features: int
    skipped: tuple[Skipped, ...] = ()

    def tables(self) -> list[Table]:
        """:meta private:"""
        rows = [("Images", f"{self.n_images:,}"), ("Features", f"{self.n_features:,}")]
        return [Table(rows, "<>")]

    def facts(self) -> dict[str, Any]:
        """:meta private:"""
        shape = {"n_images": self.n_images, "n_features": self.n_features}
        return shape | unreadable_facts(self.skipped)


def export_features(
    model: Any, images: Any, path: StrPath, *, sparse: bool = False
) -> FeatureExport:
    """Write what a model's head sees of each usable image to an ``.npz`` file, of up to 4 GB.

    Parameters
    ----------
    model : fitted ImageClassifier
    images : array (n, H, W) or (n, H, W, C), or sequence of arrays, PIL images or paths
    path : path
        It gets the arrays ``paths`` (n,) and ``features`` (n, n_features), in float32.
    sparse : bool, default=False
        In place of ``features``, write a CSR matrix for ``scipy.sparse.load_npz``.

    Returns
    -------
    export : FeatureExport
    """
    kind_of(model, "export_features", "ImageClassifier")
    check_writable(path, kind="features")
    named = NamedImages(images)
    features, rows, skipped = _usable_features(model, named, sparse)
    arrays: dict[str, Any] = {"paths": named.names[rows].astype(str)}
    if sparse:
        matrix = scipy.sparse.csr_matrix(features)
        arrays |= {name: getattr(matrix, name) for name in ("data", "indices", "indptr", "shape")}
        arrays["format"] = b"csr"
    else:
        arrays["features"] = dense(features)
    with atomic_write(path) as file:
        np.savez(file, **arrays)
    return FeatureExport(len(rows), features.shape[1], skipped)


class _TooLargeError(InputError):
    pass


def _usable_features(
    model: Any, images: NamedImages, as_sparse: bool
) -> tuple[Any, np.ndarray, tuple[Skipped, ...]]:
    """The features and positions of the images that the model can use, and the other images."""
    try:
        return _transform(model, images.source, as_sparse), np.arange(len(images)), ()
    except _TooLargeError:
        raise
    except InputError as error:  # seldom, so only now are the images checked one by one
        reasons = [row.error for row in predict(model, images.source).rows]
        if not len(rows := np.flatnonzero([reason is None for reason in reasons])):
            raise InputError(f"No image could be used. {error}") from None
        skipped = tuple(
            Skipped(*pair) for pair in zip(images.names, reasons, strict=True) if pair[1]
        )
        return _transform(model, images.source.take(rows), as_sparse), rows, skipped


def _transform(model: Any, images: Any, as_sparse: bool) -> Any:
    first = model.transform(images.take(slice(1)))
    is_sparse = scipy.sparse.issparse(first)
    n_bytes = len(images) * (8 * first.nnz if is_sparse and as_sparse else 4 * first.shape[1])
    if n_bytes > MAX_EXPORT_BYTES:
        hint = "ask for a sparse matrix, " if is_sparse and not as_sparse else ""
        raise _TooLargeError(
            f"The features of {len(images):,} images take {n_bytes / 2**30:.1f} GB, over the limit "
            f"of {MAX_EXPORT_BYTES / 2**30:g} GB: {hint}take fewer images at a time, or train with "
            "compression."
        )
    return model.transform(images)
