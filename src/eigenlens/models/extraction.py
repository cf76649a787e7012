"""From image files to one feature matrix: reading, resizing, and each of a model's networks."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np

from eigenlens._core.checks import check_integer
from eigenlens._core.errors import InputError
from eigenlens._core.matrix import ArrayMatrix, StackedMatrix, concatenate, stack, total_variance
from eigenlens._core.parallel import even_size, map_chunks
from eigenlens._core.state import Saveable, expect, expect_array
from eigenlens.features.pcanet.devices import batch_factor
from eigenlens.features.pcanet.engine import with_threads
from eigenlens.features.pcanet.networks import Network
from eigenlens.images.pixels import PixelRule
from eigenlens.images.related import fingerprints
from eigenlens.images.resize import resize
from eigenlens.images.source import ImageSource
from eigenlens.models.sizing import Sizing

MAX_FEATURE_BYTES = 2**34  # of a training set
_HALVING_BYTES = 2**30
_CHUNK_PIXELS = 2**21


@dataclass(frozen=True, eq=False)
class Extractor(Saveable):
    """Fitted networks, each with its size. ``factors`` weigh the parts of their features."""

    state_tag: ClassVar[str] = "extractor"

    rule: PixelRule
    min_side: int | None  # far larger images are shrunk toward this as they are read
    networks: list[Network]
    sizings: list[Sizing]
    factors: list[float] | None = None

    def resized(self, images: list[np.ndarray]) -> list[list[np.ndarray]]:
        """The images as each network sees them."""
        sizings = sorted(dict.fromkeys(self.sizings), key=Sizing.area, reverse=True)
        at_size: dict[Sizing, list[np.ndarray]] = {sizing: [] for sizing in sizings}
        for image in images:
            copies = [image]
            for sizing in sizings:
                shape = sizing.shape_for(image.shape)
                size = math.prod(shape) * image.shape[2]
                # A copy that is already smaller, but still twice the size, is as good a start.
                starts = [
                    copy
                    for copy in copies
                    if copy.shape[:2] == shape or image.size >= copy.size >= 3.9 * size
                ]
                copies.append(resize(min(starts or [image], key=np.size), shape))
                at_size[sizing].append(copies[-1])
        return [at_size[sizing] for sizing in self.sizings]

    def __call__(self, images: list[np.ndarray]) -> StackedMatrix:
        """The features of images to which the rule has been applied."""
        return self.of_resized(self.resized(images))

    def of_resized(self, resized: list[list[np.ndarray]]) -> StackedMatrix:
        """The same, from what `resized` returns."""
        pairs = zip(self.networks, resized, strict=True)
        parts = [part for network, images in pairs for part in network.extract(images).parts]
        return StackedMatrix(parts, self.factors) if self.factors else stack(parts)

    def read(self, source: ImageSource) -> list[np.ndarray]:
        """The images of ``source`` under the pixel rule."""
        return [self.rule.read(source, index) for index in range(len(source))]

    def blank(self) -> list[np.ndarray]:
        """One black image, whose features show how many there are."""
        return [np.zeros((16, 16, self.rule.n_channels), np.uint8)]

    def chunk_size(self, n_images: int, n_jobs: int | None) -> int:
        """Images to take at once: enough to hide the overhead, few enough to share the work."""
        n_pixels = max(sizing.area() for sizing in self.sizings)
        size = min(_CHUNK_PIXELS // n_pixels, 256) * min(8, batch_factor(self.networks[0].device))
        return even_size(n_images, size, n_jobs)

    def check_state(self) -> None:
        expect(isinstance(self.rule, PixelRule), "the pixel rule is missing")
        if self.min_side is not None:
            check_integer("min_side", self.min_side)
        expect(self.networks, "there is no network")
        for network, sizing in zip(self.networks, self.sizings, strict=True):
            expect(
                isinstance(network, Network) and isinstance(sizing, Sizing), "a network is amiss"
            )
            expect(network.pixel_rule_ == self.rule, "the pixel rules differ")
            expect(network.image_shape_ in (None, sizing.shape), "a network has another size")
        if self.factors is not None:
            expect_array("the features' factors", np.array(self.factors), (None,))


def fit_networks(extractor: Extractor, sample: ImageSource, n_jobs: int | None) -> None:
    """Fit the extractor's networks on a few images."""
    read = partial(_read_resized, extractor)
    chunks = list(map_chunks(read, sample.chunks(8), n_jobs=n_jobs))

    def fit(numbers: list[int]) -> None:
        images = [image for chunk in chunks for image in chunk[numbers[0]]]
        extractor.networks[numbers[0]].fit_pixels(images, extractor.rule)

    singles = [[number] for number in range(len(extractor.networks))]
    list(map_chunks(fit, singles, n_jobs=n_jobs, task="Learning filters", total=len(singles)))


def _read_resized(extractor: Extractor, source: ImageSource) -> list[list[np.ndarray]]:
    return extractor.resized(extractor.read(source))


def extract_all(
    extractor: Extractor,
    source: ImageSource,
    n_jobs: int | None,
    *,
    task: str = "Computing features",
    may_halve: bool = False,
) -> tuple[StackedMatrix, np.ndarray]:
    """The features of all the images, and their fingerprints.

    ``may_halve`` lets a large set be kept in float16, for a head that only takes rows from it.
    """
    n_bytes = len(source) * sum(array.nbytes for array in extractor(extractor.blank()).arrays())
    halves = may_halve and n_bytes > _HALVING_BYTES
    if n_bytes > MAX_FEATURE_BYTES:
        raise InputError(
            f"The features of {len(source):,} images would take {n_bytes / 2**30:.0f} GB, over the "
            f"limit of {MAX_FEATURE_BYTES >> 30} GB: lower the image size or use fewer images."
        )
    chunks = map_chunks(
        partial(_extract_chunk, extractor, halves),
        source.chunks(extractor.chunk_size(len(source), n_jobs)),
        n_jobs=n_jobs,
        task=task,
        total=len(source),
        remote=True,
    )
    features, prints = concatenate(chunks, len(source)).parts
    return with_threads(features, n_jobs), prints.array


def _extract_chunk(extractor: Extractor, halves: bool, source: ImageSource) -> StackedMatrix:
    resized = _read_resized(extractor, source)
    features = extractor.of_resized(resized)
    if halves:
        arrays = features.arrays()
        features = features.with_arrays(a.astype(np.float16) if a.ndim == 2 else a for a in arrays)
    smallest = min(resized, key=lambda images: images[0].size)
    return stack([features, ArrayMatrix(fingerprints(smallest))])


def by_network(extractor: Extractor, features: StackedMatrix) -> list[StackedMatrix]:
    """Each network's share of the features, weighed to a total variance of 1."""
    parts, shares = iter(features.parts), []
    for network in extractor.networks:
        importances = np.array(network.settings().part_importances())
        own = [next(parts) for _ in importances]
        variances = np.array([total_variance(part) for part in own])
        varies = variances > 1e-8
        weights = importances * varies / max(importances @ varies, 1e-9)
        shares.append(
            StackedMatrix(own, np.sqrt(weights / np.where(varies, variances, 1)).tolist())
        )
    return shares


def weighed(extractor: Extractor, sample: StackedMatrix, weights: list[float]) -> Extractor:
    """The extractor under which each network's variance on ``sample`` is its weight."""
    shares = zip(by_network(extractor, sample), weights, strict=True)
    factors: Any = [
        math.sqrt(weight) * factor for share, weight in shares for factor in share.factors
    ]
    return replace(extractor, factors=factors if any(factors) else None)
