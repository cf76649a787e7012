"""The extractor protocol: learn from a sample, encode images as maps, and pool the maps."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from math import prod, sqrt
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from eigenlens._core.checks import check_pair
from eigenlens._core.devices import batch_factor
from eigenlens._core.errors import InputError
from eigenlens._core.matrix import StackedMatrix, StoredMatrix, concatenate, stack
from eigenlens._core.parallel import even_size, map_chunks, serial_blas, spans
from eigenlens._core.state import Saveable, expect, expect_type
from eigenlens.features.cells import Cells
from eigenlens.features.planes import as_planes
from eigenlens.images.preprocess import Preprocessor, Sizing
from eigenlens.images.scan import scan
from eigenlens.images.source import ImageSource, as_source

SAMPLE_PIXELS = 2**21  # enough to learn filters from
_LEAST_SAMPLE = 8  # images, however large
_CHUNK_PIXELS = 2**16
_BATCH_BYTES = 2**21  # of maps, which then stay in the cache


class Extractor(TransformerMixin, BaseEstimator, Saveable):
    """Turns images into features. Alone, it is a scikit-learn transformer.

    A subclass defines `learn`, `encode`, `pool` and `check_learned`. They see *planes*: float32
    (channels, H, W) on a scale of 0 to 255. `pool` returns *segments*: matrices with a row for each
    image, which a `WeightedUnion` weighs one by one.
    """

    n_jobs: int | None = -1
    device = "cpu"
    needs_one_size = False  # whether the features are tied to positions
    largest_side = 128  # images of no set size shrink to the area of this square

    def learn(self, planes: list[np.ndarray]) -> None:
        """Set the fitted attributes from a sample of images."""
        raise NotImplementedError

    def encode(self, planes: np.ndarray) -> Any:
        """The maps of a batch of images of one size, (n, channels, H, W)."""
        raise NotImplementedError

    def pool(self, maps: Any) -> list[StoredMatrix]:
        """The segments, from what `encode` gave."""
        raise NotImplementedError

    def finish(self, pooled: list[Any]) -> list[StoredMatrix]:
        """The segments, if what `pool` gives is only their sums."""
        return pooled

    def cell_sums(self, planes: np.ndarray, cells: Cells) -> list[np.ndarray]:
        """One image's (rows, columns, values) sums, which add up to those of any window."""
        raise NotImplementedError

    def from_sums(self, sums: list[np.ndarray]) -> list[StoredMatrix]:
        """The segments of windows, from (n, values) totals of `cell_sums`."""
        raise NotImplementedError

    @property
    def has_cell_sums(self) -> bool:
        """Whether `cell_sums` is defined, which evidence maps need and overlapping tiles share."""
        return type(self).cell_sums is not Extractor.cell_sums

    def check_learned(self) -> None:
        """Refuse loaded attributes that `learn` could not have set."""
        raise NotImplementedError

    def importances(self) -> list[float]:
        """How much each segment counts beside the others."""
        return [1.0]

    def check_parameters(self) -> None:
        """Refuse impossible settings, before there are any images."""

    def check_size(self, height: int, width: int) -> None:
        """Refuse images of a size that the settings cannot take."""

    def bytes_a_pixel(self) -> float:
        """About how much room the maps take, which sets the size of a batch."""
        return 16

    def describe(self) -> str:
        """A name for people."""
        return type(self).__name__

    def sizing_for(self, typical: tuple[int, int]) -> Sizing:
        """The working size for images typically of this height and width."""
        native = sqrt(prod(typical))
        if not self.needs_one_size:
            return Sizing(side=min(round(native), self.largest_side))
        height, width = (max(1, round(n * min(1, self.largest_side / native))) for n in typical)
        return Sizing(shape=(height, width))

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn from images.

        Parameters
        ----------
        X : array (n, H, W) or (n, H, W, C), or sequence of arrays, PIL images or paths
            Of one size, if the features are tied to positions, as block histograms are.
        y : ignored

        Returns
        -------
        self
        """
        self.check_parameters()
        found = scan(as_source(X), n_jobs=self.n_jobs)
        shapes, firsts = np.unique(found.shapes, axis=0, return_index=True)
        if len(shapes) > 1 and self.needs_one_size:
            a, b = (f"{found.source.name(i)} is {_size(found.shapes[i])}" for i in firsts[:2])
            raise InputError(
                f"These features need images of one size, but {a} and {b}: resize them with "
                "load_images(size=...), or give a network pooling='image'."
            )
        for shape in shapes:
            self.check_size(*map(int, shape))
        found = found.in_content_order()
        sample = found.source.take(slice(sample_size(found.shapes.prod(axis=1))))
        return self.fit_sample(found.preprocessor.read_all(sample), found.preprocessor)

    def transform(self, X: Any) -> Any:
        """The features of images.

        Parameters
        ----------
        X : array (n, H, W) or (n, H, W, C), or sequence of arrays, PIL images or paths

        Returns
        -------
        features : float32 ndarray or CSR matrix of shape (n, n_features)
        """
        check_is_fitted(self)
        self.check_parameters()
        source = self.preprocessor_.source(X)
        size = _CHUNK_PIXELS * batch_factor(self.device) // source.read(0)[..., 0].size
        chunks = map_chunks(
            partial(_read_and_extract, self),
            source.chunks(even_size(len(source), size, self.n_jobs)),
            n_jobs=self.n_jobs,
            task="Computing features",
            total=len(source),
            remote=True,
        )
        return as_output(concatenate(chunks, len(source)).with_threads(self.n_jobs))

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """`fit`, then `transform`."""
        source = as_source(X)  # an iterator of paths can be read only once
        return self.fit(source).transform(source)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The features' names: the class's name in lower case, and a number.

        Returns
        -------
        names : ndarray of str, shape (n_features,)
        """
        check_is_fitted(self)
        shape = self.image_shape_ or self.sizing_for((self.largest_side,) * 2).shape_for((1, 1))
        blank = np.zeros((*shape, self.preprocessor_.n_channels), np.uint8)
        return feature_names(self, self.extract([blank]).shape[1])

    def fit_sample(self, images: list[np.ndarray], preprocessor: Preprocessor) -> Self:
        """Learn from (H, W, C) images that ``preprocessor`` has read."""
        for shape in {image.shape for image in images}:
            self.check_size(*shape[:2])
        self.learn([as_planes([image])[0] for image in images])
        self.preprocessor_ = replace(preprocessor, bands=None, min_side=None)
        self.image_shape_ = images[0].shape[:2] if self.needs_one_size else None
        return self

    def extract(self, images: list[np.ndarray]) -> StackedMatrix:
        """The features of preprocessed (H, W, C) images."""
        for shape in {image.shape for image in images}:
            self.check_size(*shape[:2])
        runs = batches(images, self.bytes_a_pixel() / batch_factor(self.device))
        chunks = (stack(self.pool(self.encode(as_planes(run)))) for run in runs)
        with serial_blas():  # threads only slow products this small
            return stack(self.finish(concatenate(chunks, len(images)).segments))

    def check_state(self) -> None:
        expect_type("an extractor's preprocessor", self.preprocessor_, Preprocessor)
        self.check_parameters()
        expect((self.image_shape_ is not None) == self.needs_one_size, "its size does not fit")
        if self.image_shape_ is not None:
            expect(self.image_shape_ == check_pair("The size", self.image_shape_), "a bad size")
            self.check_size(*self.image_shape_)
        self.check_learned()

    def __sklearn_tags__(self) -> Any:
        return with_image_tags(super().__sklearn_tags__())


def sample_size(pixel_counts: Sequence[int] | np.ndarray) -> int:
    """How many images to learn from, of those with ``pixel_counts``, taken in content order."""
    return max(_LEAST_SAMPLE, int(np.searchsorted(np.cumsum(pixel_counts), SAMPLE_PIXELS)) + 1)


def batches(images: list[np.ndarray], bytes_a_pixel: float) -> Iterator[list[np.ndarray]]:
    """Runs of (H, W, C) or (C, H, W) images of one shape, small enough for the cache."""
    for shape, group in groupby(images, key=np.shape):
        run, n_pixels = list(group), prod(sorted(shape)[1:])
        for span in spans(len(run), max(1, int(_BATCH_BYTES / (n_pixels * bytes_a_pixel)))):
            yield run[span.start : span.stop]


def as_output(features: Any) -> Any:
    """A feature matrix as `transform` returns it: dense, or in scikit-learn's sparse type."""
    array = features.to_array()
    return sparse.csr_matrix(array) if sparse.issparse(array) else array


def feature_names(estimator: Any, n_features: int) -> np.ndarray:
    """Names in the style of scikit-learn's own, such as "qpcanet0"."""
    prefix = type(estimator).__name__.lower()
    return np.array([f"{prefix}{number}" for number in range(n_features)], object)


def with_image_tags(tags: Any) -> Any:
    """scikit-learn's tags, for an estimator that takes images and not rows."""
    tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
    if tags.transformer_tags is not None:
        tags.transformer_tags.preserves_dtype = []
    return tags


def _read_and_extract(extractor: Extractor, source: ImageSource) -> StackedMatrix:
    images = extractor.preprocessor_.read_all(source)
    for index, image in enumerate(images):
        if extractor.image_shape_ not in (None, image.shape[:2]):
            raise InputError(
                f"The {type(extractor).__name__} was fitted on images of "
                f"{_size(extractor.image_shape_)}, but {source.name(index)} has shape "
                f"{image.shape}."
            )
    return extractor.extract(images)


def _size(shape: Any) -> str:
    return f"{shape[0]}x{shape[1]}"
