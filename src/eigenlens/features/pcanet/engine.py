"""From images on the pixel contract's scale to features, for every kind of network."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from eigenlens._core.matrix import ArrayMatrix, StackedMatrix, StoredMatrix, concatenate, stack
from eigenlens._core.state import Saveable, expect
from eigenlens.features.color import ColorSpace, learn_color_space
from eigenlens.features.covariance import contrast_covariance, halve
from eigenlens.features.pcanet.cascade import Cascade, batches, learn_cascade
from eigenlens.features.pcanet.code_matrix import CodeMatrix
from eigenlens.features.pcanet.devices import batch_factor, pytorch
from eigenlens.features.pcanet.pooling import image_histograms
from eigenlens.features.pcanet.settings import Settings

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


@dataclass(frozen=True, eq=False)
class Learned(Saveable):
    """All that a network learns."""

    state_tag: ClassVar[str] = "learned"

    cascades: list[Cascade]  # one a scale, the finest first
    color_space: ColorSpace | None

    def check_state(self) -> None:
        expect(all(isinstance(cascade, Cascade) for cascade in self.cascades), "a scale is amiss")
        expect(isinstance(self.color_space, ColorSpace | None), "the colour space is amiss")

    def check_against(self, settings: Settings, n_channels: int) -> None:
        """Refuse what fitting with these settings could not have given."""
        n_scales = settings.n_scales if settings.n_filters else 0
        expect(len(self.cascades) == n_scales, "the scales do not match n_scales")
        for cascade in self.cascades:
            shapes = [bank.shape for bank in cascade.banks]
            expect(shapes == settings.bank_shapes(n_channels), f"the filters have shapes {shapes}")
            expect(cascade.is_quaternion == settings.is_quaternion, "the filters' kind is amiss")
            expect((cascade.contrast_levels is not None) == settings.contrast, "contrast is amiss")
        if settings.color_histogram or settings.contrast_covariance:
            fits = self.color_space is not None and self.color_space.axes.shape[1] == n_channels
            expect(fits, "the colour space does not match the channels")


def learn(
    images: list[np.ndarray], settings: Settings, rng: np.random.RandomState, n_jobs: int | None
) -> Learned:
    """Learn from (H, W, C) images, in the order given."""
    planes = [as_planes([image])[0] for image in images]
    wants_color = settings.color_histogram or settings.contrast_covariance
    color_space = learn_color_space(planes) if wants_color else None
    planes, cascades = [network_input(image[None], settings)[0] for image in planes], []
    for scale in range(settings.n_scales if settings.n_filters else 0):
        planes = [halve(image) for image in planes] if scale else planes
        cascades.append(learn_cascade(planes, settings, rng, n_jobs))
    return Learned(cascades, color_space)


def extract(images: list[np.ndarray], settings: Settings, learned: Learned) -> StackedMatrix:
    """The features of (H, W, C) images.

    The parts are, scale by scale, the histograms of the codes and of the contrast codes; then the
    two colour histograms; then the contrast covariance.
    """
    chunks = (
        stack(_extract_batch(as_planes(batch), settings, learned))
        for batch in batches(images, 4 * max(settings.n_planes, 4) / batch_factor(settings.device))
    )
    return concatenate(chunks, len(images))


def as_planes(images: list[np.ndarray]) -> np.ndarray:
    """(H, W, C) images of one shape as float32 (n, C, H, W)."""
    return np.ascontiguousarray(np.array(images).transpose(0, 3, 1, 2), np.float32)


def network_input(planes: np.ndarray, settings: Settings) -> np.ndarray:
    """What the first stage sees."""
    return to_grey(planes) if settings.color == "gray" else planes


def to_grey(planes: np.ndarray) -> np.ndarray:
    """(n, C, H, W) as (n, 1, H, W): luma, or else the mean of the channels."""
    if planes.shape[1] == 1:
        return planes
    if planes.shape[1] != 3:
        return planes.mean(axis=1, keepdims=True)
    red, green, blue = planes[:, :1], planes[:, 1:2], planes[:, 2:]
    return green + _LUMA[0] * (red - green) + _LUMA[2] * (blue - green)  # grey stays exact


def _extract_batch(planes: np.ndarray, settings: Settings, learned: Learned) -> list[StoredMatrix]:
    parts: list[StoredMatrix] = []
    scaled = network_input(planes, settings)
    for scale, cascade in enumerate(learned.cascades):
        scaled = halve(scaled) if scale else scaled
        pool = _pool_image if settings.pooling == "image" else _pool_blocks
        parts += pool(cascade, scaled, settings)
    if learned.color_space is not None:
        projected = learned.color_space.project(planes)
        if settings.color_histogram:
            joint, below = learned.color_space.histograms(projected)
            parts += [ArrayMatrix(np.sqrt(joint) if settings.sqrt else joint), ArrayMatrix(below)]
        if settings.contrast_covariance:
            parts.append(ArrayMatrix(contrast_covariance(projected)))
    return parts


def _pool_image(cascade: Cascade, planes: np.ndarray, settings: Settings) -> list[Any]:
    n, _, height, width = planes.shape
    n_bins, n_views = 2 ** len(cascade.banks[-1]), 8 if settings.symmetric else 1
    n_codes = n_views * height * width
    row_step = min(height, -(-n_codes // (settings.max_pixels or n_codes)))
    if settings.device == "cpu":
        codes = cascade.codes(planes, settings.symmetric, row_step)
        counts = image_histograms(codes.reshape(*codes.shape[:4], -1), n_bins)
    else:
        counts = pytorch().image_counts(cascade, planes, n_views, row_step, settings.device)
    if settings.normalize == "block":
        counts *= n_bins / (n_views * (height // row_step) * width)
    if settings.sqrt:
        np.sqrt(counts, out=counts)
    return [ArrayMatrix(counts[:, :, kind].reshape(n, -1)) for kind in range(counts.shape[2])]


def _pool_blocks(cascade: Cascade, planes: np.ndarray, settings: Settings) -> list[Any]:
    n, _, height, width = planes.shape
    n_bins, is_pyramid = 2 ** len(cascade.banks[-1]), settings.pooling == "pyramid"
    factor = n_bins / math.prod(settings.block) if settings.normalize == "block" else 1
    parts: list[StoredMatrix] = []
    if settings.device == "cpu":
        kinds = cascade.codes(planes)
    else:
        kinds = pytorch().block_codes(cascade, planes, settings.device)
    for codes in np.moveaxis(kinds, 2, 0):
        part = CodeMatrix(
            codes=np.ascontiguousarray(codes).reshape(n, -1, height, width),
            row_factors=np.full(n, math.sqrt(factor) if settings.sqrt else factor, np.float32),
            n_bins=n_bins,
            block=settings.block,
            stride=settings.stride,
            pyramid=is_pyramid,
            sqrt=settings.sqrt,
            n_jobs=1,
            device=settings.device,
        )
        if is_pyramid:
            part.row_factors /= np.sqrt(part.squared_norms())
        # Large blocks and few bins: the histograms take less room than the codes.
        is_small = 4 * part.shape[1] <= part.codes[0].nbytes
        parts.append(ArrayMatrix(part.to_dense()) if is_small else part)
    return parts


def with_threads(features: StackedMatrix, n_jobs: int | None) -> StackedMatrix:
    """Let products with ``features`` use ``n_jobs`` threads."""
    for part in features.parts:
        if isinstance(part, CodeMatrix):
            part.n_jobs = n_jobs
    return features
