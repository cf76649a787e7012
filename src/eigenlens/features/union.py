"""From image files to one feature matrix: several extractors side by side, each with a weight."""

import math
from dataclasses import dataclass, replace
from itertools import accumulate, chain, pairwise

import numpy as np

from eigenlens._core.devices import batch_factor
from eigenlens._core.errors import InputError
from eigenlens._core.matrix import StackedMatrix, concatenate, stack, total_variance
from eigenlens._core.parallel import even_size, map_chunks, serial_blas
from eigenlens._core.state import Saveable, expect, expect_array, expect_type
from eigenlens.features.base import Extractor, sample_size
from eigenlens.images.preprocess import Preprocessor, Sizing, resize_all
from eigenlens.images.source import ImageSource

MAX_FEATURE_BYTES = 2**34  # of a training set
_HALVING_BYTES = 2**30
_CHUNK_PIXELS = 2**20


@dataclass(frozen=True, eq=False)
class WeightedUnion(Saveable):
    """Extractors, each with its working size. ``factors`` weigh the segments of their features."""

    preprocessor: Preprocessor
    extractors: list[Extractor]
    sizings: list[Sizing]
    factors: list[float] | None = None

    def learn(self, source: ImageSource, n_jobs: int | None) -> None:
        """Fit the extractors on the first images of ``source``, which is in content order."""
        sizes = [sample_size(np.full(len(source), sizing.area())) for sizing in self.sizings]
        read = source.take(slice(max(sizes))).chunks(8)
        chunks = list(map_chunks(self._read_resized, read, n_jobs=n_jobs))

        def fit(numbers: list[int]) -> None:
            images = [image for chunk in chunks for image in chunk[numbers[0]]]
            self.extractors[numbers[0]].fit_sample(images[: sizes[numbers[0]]], self.preprocessor)

        singles = [[number] for number in range(len(self.extractors))]
        list(map_chunks(fit, singles, n_jobs=n_jobs, task="Learning filters", total=len(singles)))

    @serial_blas()
    def __call__(self, images: list[np.ndarray]) -> StackedMatrix:
        """The features of images that the preprocessor has read."""
        pairs = zip(self.extractors, resize_all(images, self.sizings), strict=True)
        segments = [s for extractor, own in pairs for s in extractor.extract(own).segments]
        return self.reweigh(stack(segments))

    def extract_all(
        self,
        source: ImageSource,
        n_jobs: int | None,
        *,
        task: str = "Computing features",
        known: tuple[np.ndarray, StackedMatrix] | None = None,
        may_halve: bool = False,
    ) -> StackedMatrix:
        """The features of all the images.

        ``known`` is some rows and their features, which are not extracted again. ``may_halve`` lets
        a large set be kept in float16, for a head that only takes rows from it.
        """
        n_bytes = len(source) * sum(array.nbytes for array in self.of_example().arrays())
        self._check_room(len(source), n_bytes)
        rows = np.setdiff1d(np.arange(len(source)), known[0] if known else [])
        chunks = map_chunks(
            self._extract_chunk,
            source.take(rows).chunks(self.chunk_size(len(rows), n_jobs)),
            n_jobs=n_jobs,
            task=task,
            total=len(rows),
            remote=True,
        )
        if known:
            chunks, rows = chain([known[1]], chunks), np.concatenate([known[0], rows])
        if may_halve and n_bytes > _HALVING_BYTES:
            chunks = map(_in_float16, chunks)
        return concatenate(chunks, len(source), rows if known else None).with_threads(n_jobs)

    def of_example(self) -> StackedMatrix:
        """The features of one image of noise, which show how many there are."""
        shape = 16, 16, self.preprocessor.n_channels
        return self([np.random.default_rng(0).integers(0, 256, shape, np.uint8)])

    def chunk_size(self, n_images: int, n_jobs: int | None) -> int:
        """Images to take at once: enough to hide the overhead, few enough to share the work."""
        n_pixels = max(sizing.area() for sizing in self.sizings)
        factor = max(batch_factor(extractor.device) for extractor in self.extractors)
        return even_size(n_images, min(_CHUNK_PIXELS // n_pixels, 256) * min(8, factor), n_jobs)

    def by_extractor(self, features: StackedMatrix) -> list[StackedMatrix]:
        """Each extractor's segments, weighed to a total variance of 1."""
        shares = []
        for extractor, span in zip(self.extractors, self._spans(), strict=True):
            importances, own = np.array(extractor.importances()), features.segments[span]
            variances = np.array([total_variance(segment) for segment in own])
            varies = variances > 1e-8
            weights = importances * varies / max(importances @ varies, 1e-9)
            factors = np.sqrt(weights / np.where(varies, variances, 1))
            shares.append(StackedMatrix(own, factors.tolist()))
        return shares

    def weighed(self, sample: StackedMatrix, weights: list[float]) -> "WeightedUnion":
        """The union in which each extractor's variance on ``sample`` is its weight."""
        shares = zip(self.by_extractor(sample), weights, strict=True)
        factors = [math.sqrt(weight) * f for share, weight in shares for f in share.factors]
        return replace(self, factors=factors if any(factors) else None)

    def reweigh(self, features: StackedMatrix) -> StackedMatrix:
        """Features that were extracted earlier, under this union's factors."""
        return StackedMatrix(features.segments, self.factors) if self.factors else features

    def subset(self, numbers: list[int]) -> "WeightedUnion":
        """Some of the extractors, unweighed."""
        extractors = [self.extractors[number] for number in numbers]
        return WeightedUnion(self.preprocessor, extractors, [self.sizings[n] for n in numbers])

    def segments(self, features: StackedMatrix, numbers: list[int]) -> StackedMatrix:
        """The features that the `subset` of those ``numbers`` would give."""
        spans = self._spans()
        return stack([segment for n in numbers for segment in features.segments[spans[n]]])

    def check_state(self) -> None:
        expect_type("the preprocessor", self.preprocessor, Preprocessor)
        expect(self.extractors, "there is no extractor")
        for extractor, sizing in zip(self.extractors, self.sizings, strict=True):
            expect_type("an extractor", extractor, Extractor)
            expect_type("a working size", sizing, Sizing)
            fits = extractor.preprocessor_.n_channels == self.preprocessor.n_channels
            expect(fits, "an extractor takes other channels")
            expect(extractor.image_shape_ in (None, sizing.shape), "an extractor has another size")
        if self.factors is not None:
            expect_array("the features' factors", np.array(self.factors), (self._spans()[-1].stop,))

    def _spans(self) -> list[slice]:
        counts = (len(extractor.importances()) for extractor in self.extractors)
        return [slice(*edges) for edges in pairwise(accumulate(counts, initial=0))]

    def _read_resized(self, source: ImageSource) -> list[list[np.ndarray]]:
        return resize_all(self.preprocessor.read_all(source), self.sizings)

    def _check_room(self, n_images: int, n_bytes: int) -> None:
        if n_bytes > MAX_FEATURE_BYTES:
            raise InputError(
                f"The features of {n_images:,} images would take {n_bytes / 2**30:.0f} GB, over "
                f"the limit of {MAX_FEATURE_BYTES >> 30} GB: use smaller or fewer images."
            )

    def _extract_chunk(self, source: ImageSource) -> StackedMatrix:
        return self(self.preprocessor.read_all(source))


def _in_float16(features: StackedMatrix) -> StackedMatrix:
    return features.with_arrays(
        a.astype(np.float16) if a.ndim == 2 else a for a in features.arrays()
    )
