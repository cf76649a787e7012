"""The stages of a network at one scale: learning them in turn, and running images through them.

Images are planar here: float32 (n, channels, H, W), on a scale of 0 to 255.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from eigenlens._core.parallel import map_chunks
from eigenlens._core.state import Saveable, expect, expect_array
from eigenlens.features.base import batches, sample_size
from eigenlens.features.pcanet import correlate
from eigenlens.features.pcanet.filters import (
    patch_moments,
    principal_filters,
    principal_turns,
    random_filters,
)
from eigenlens.features.pcanet.settings import Settings

_CONTRAST_QUANTILE = 0.7
_CONTRAST_SAMPLE = 2**13


@dataclass(frozen=True, eq=False)
class Cascade(Saveable):
    """The banks of one scale."""

    banks: list[np.ndarray]
    is_quaternion: bool
    eigenvalues: list[np.ndarray] | None = None
    contrast_levels: np.ndarray | None = None  # (L, parts)
    joint_mean: bool = False  # the first stage removes one mean from all of a patch's channels
    turns: list[np.ndarray] | None = None  # (L, 4, 4) a stage, onto each response's principal axes

    def options(self, stage: int) -> tuple[bool, np.ndarray | None]:
        """One stage's ``joint_mean`` and ``turns``."""
        return self.joint_mean and stage == 0, self.turns[stage] if self.turns else None

    def maps(self, planes: np.ndarray, n_stages: int, symmetric: bool = False) -> np.ndarray:
        """The responses after ``n_stages``, in the layout of `correlate`."""
        maps = np.ascontiguousarray(planes, np.float32)[:, None, None]
        for stage in self._stages[symmetric][:n_stages]:
            maps = correlate.respond(maps, stage)
        return maps

    def codes(self, planes: np.ndarray, symmetric: bool = False, row_step: int = 1) -> np.ndarray:
        """(n, parent maps, kinds of code, parts, views, rows, W)."""
        maps, last = self.maps(planes, len(self.banks) - 1, symmetric), self._stages[symmetric][-1]
        return correlate.hash_responses(maps, last, self.thresholds, row_step)

    @cached_property
    def thresholds(self) -> np.ndarray:
        """(kinds, L, parts). "Positive" is above what rounding can make of a flat patch."""
        gain = math.sqrt(math.prod(bank.shape[1] * bank.shape[2] for bank in self.banks))
        shape = len(self.banks[-1]), 4 if self.is_quaternion else 1
        kinds = [np.full(shape, max(1e-3, 1e-4 * gain))]
        if self.contrast_levels is not None:
            kinds.append(kinds[0] + self.contrast_levels)
        return np.array(kinds, np.float32)

    def check_state(self) -> None:
        expect(isinstance(self.banks, list) and self.banks, "a network has no filters")
        expect(isinstance(self.is_quaternion, bool), "is_quaternion is not true or false")
        for bank in self.banks:
            expect_array("a bank of filters", bank, (None,) * 4)
        if self.eigenvalues is not None:
            for bank, values in zip(self.banks, self.eigenvalues, strict=True):
                expect_array("the eigenvalues", values, (len(bank),))
        expect(isinstance(self.joint_mean, bool), "joint_mean is not true or false")
        if self.turns is not None:
            for bank, turns in zip(self.banks, self.turns, strict=True):
                expect_array("the responses' turns", turns, (len(bank), 4, 4))
        if self.contrast_levels is not None:
            shape = len(self.banks[-1]), 4 if self.is_quaternion else 1
            expect_array("the contrast levels", self.contrast_levels, shape)

    @cached_property
    def _stages(self) -> dict[bool, list[correlate.Stage]]:
        stages = [
            correlate.prepare_stage(bank, self.is_quaternion, *self.options(stage))
            for stage, bank in enumerate(self.banks)
        ]
        upright = [stage._replace(taps=stage.taps[:1]) for stage in stages]
        return {True: stages, False: upright}


def learn_cascade(
    images: list[np.ndarray], settings: Settings, rng: np.random.RandomState, n_jobs: int | None
) -> Cascade:
    """Learn from the first of ``images``, each (channels, H, W), as many as a stage needs."""
    shapes, is_quaternion = settings.bank_shapes(len(images[0])), settings.is_quaternion
    is_learned, joint_mean = settings.filters == "pca", settings.joint_mean
    cascade, banks, eigenvalues, turns = (
        Cascade([], is_quaternion, joint_mean=joint_mean),
        [],
        [],
        [],
    )
    for stage, (shape, patch) in enumerate(zip(shapes, settings.patches, strict=True)):
        if is_learned or settings.principal_axes:
            moments = _mean_moments(cascade, images, patch, settings, n_jobs)
        if isinstance(settings.filters, list):
            bank = settings.filters[stage]
        elif is_learned:
            bank, values = principal_filters(
                moments, patch, shape[0], is_quaternion=is_quaternion, joint_mean=joint_mean
            )
            eigenvalues.append(values)
        else:
            bank = random_filters(shape, rng)
        banks.append(bank)
        if settings.principal_axes:
            turns.append(principal_turns(moments, bank))
        cascade = replace(cascade, banks=[*banks], turns=[*turns] or None)
    levels = _contrast_levels(cascade, images) if settings.contrast else None
    return replace(cascade, eigenvalues=eigenvalues or None, contrast_levels=levels)


def _mean_moments(
    earlier: Cascade,
    images: list[np.ndarray],
    patch: tuple[int, int],
    settings: Settings,
    n_jobs: int | None,
) -> np.ndarray:
    n_maps = math.prod(len(bank) for bank in earlier.banks)
    sample = images[: sample_size([n_maps * image[0].size for image in images])]
    sums = map_chunks(
        partial(_batch_moments, earlier, patch, settings.max_pixels is not None),
        batches(sample, 16 * n_maps),
        n_jobs=n_jobs,
        remote=True,
    )
    total, count = next(sums)
    for moments, n_more in sums:
        total, count = total + moments, count + n_more
    return total / count


def _batch_moments(
    earlier: Cascade, patch: tuple[int, int], skips_rows: bool, images: list[np.ndarray]
) -> tuple[np.ndarray, int]:
    maps = earlier.maps(np.stack(images), len(earlier.banks))
    if earlier.is_quaternion and maps.shape[3] < 4:
        maps, colors = np.zeros((*maps.shape[:3], 4, *maps.shape[4:]), np.float32), maps
        maps[:, :, :, 1:] = colors
    row_step = max(1, maps.shape[4] // 12) if skips_rows else 1
    joint_mean = earlier.joint_mean and not earlier.banks
    return patch_moments(maps.reshape(-1, *maps.shape[3:]), patch, row_step, joint_mean)


def _contrast_levels(cascade: Cascade, images: list[np.ndarray]) -> np.ndarray:
    """A high quantile of the size of each part of each last response."""
    n_filters, sizes, centres = len(cascade.banks[-1]), [], []
    for image in images[:128]:
        top, left = (max(0, (length - 32) // 2) for length in image.shape[1:])
        centres.append(image[:, top : top + 32, left : left + 32])
    for run in batches(centres, 16 * math.prod(map(len, cascade.banks))):
        maps = cascade.maps(np.array(run), len(cascade.banks))
        if min(maps.shape[-2:]) > 8:  # the zero padding is no edge of the picture
            maps = maps[..., 2:-2, 2:-2]
        maps = np.moveaxis(maps.reshape(len(run), -1, n_filters, *maps.shape[3:]), (0, 1), (2, 3))
        maps = maps.reshape(*maps.shape[:3], -1)
        step = maps.shape[3] * len(centres) // _CONTRAST_SAMPLE | 1
        sizes.append(np.abs(maps[..., ::step]).reshape(*maps.shape[:2], -1))
    return np.quantile(np.concatenate(sizes, axis=2), _CONTRAST_QUANTILE, axis=2)
