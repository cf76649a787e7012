"""A network's parameters, checked and spelt out stage by stage, and the limits on them."""

import math
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from operator import is_
from typing import Any

import numpy as np

from eigenlens._core.checks import check_integer, check_option, check_pair
from eigenlens._core.devices import check_device
from eigenlens._core.errors import InputError
from eigenlens.features.pcanet.pooling import PYRAMID_SIDES, block_corners

MAX_HASHED_FILTERS = 12
MAX_PATCH_VALUES = 1024  # taps times channels; a quaternion tap counts once
MAX_BLOCK_PIXELS = 2**16 - 1
MAX_FEATURES = 2**25
MAX_MAP_BYTES = 2**30  # of one image's feature maps
_SWITCHES = ("sqrt", "symmetric", "contrast", "color_histogram", "contrast_covariance")
_PARAMETERS = (
    *("n_filters", "patch_size", "block_size", "block_overlap", "filters", "pooling", "normalize"),
    *("n_scales", "max_pixels", "device", "patch_mean", "principal_axes", *_SWITCHES),
)
_recent: deque[tuple[tuple[Any, ...], str, "Settings"]] = deque(maxlen=32)


@dataclass(frozen=True)
class Settings:
    """What fitting and encoding need to know. The names are those of the networks' parameters."""

    color: str  # "quaternion", "rgb" or "gray"
    n_filters: tuple[int, ...]
    patches: tuple[tuple[int, int], ...]
    filters: str | list[np.ndarray]
    block: tuple[int, int]
    stride: tuple[int, int]
    pooling: str
    normalize: str | None
    n_scales: int
    max_pixels: int | None
    sqrt: bool
    symmetric: bool
    contrast: bool
    color_histogram: bool
    contrast_covariance: bool
    device: str
    joint_mean: bool
    principal_axes: bool

    @property
    def is_quaternion(self) -> bool:
        return self.color == "quaternion"

    @property
    def n_parts(self) -> int:
        return 4 if self.is_quaternion else 1

    @property
    def n_planes(self) -> int:
        """Planes of codes for one scale and one kind of code."""
        return math.prod(self.n_filters[:-1]) * self.n_parts

    def bank_shapes(self, n_channels: int) -> list[tuple[int, int, int, int]]:
        """Each stage's (L, k1, k2, channels), for images of ``n_channels``."""
        first = n_channels if self.color == "rgb" else self.n_parts
        return [
            (n_filters, *patch, self.n_parts if stage else first)
            for stage, (n_filters, patch) in enumerate(
                zip(self.n_filters, self.patches, strict=True)
            )
        ]

    def check_channels(self, n_channels: int) -> None:
        """Refuse banks that images of ``n_channels`` cannot have."""
        if self.is_quaternion and n_channels not in (1, 3, 4):
            raise InputError(
                f"QPCANet takes images of 1, 3 or 4 channels, not {n_channels}: "
                "PCANet(color='rgb') takes any number."
            )
        for stage, shape in enumerate(self.bank_shapes(n_channels)):
            n_filters, k1, k2, depth = shape
            n_values = k1 * k2 * depth // self.n_parts
            if n_values > MAX_PATCH_VALUES:
                raise InputError(
                    f"A patch of {k1}x{k2} holds {n_values} values, over the limit of "
                    f"{MAX_PATCH_VALUES}: lower patch_size."
                )
            if isinstance(self.filters, list) and self.filters[stage].shape != shape:
                raise InputError(
                    f"The filters of stage {stage + 1} have shape {self.filters[stage].shape}, "
                    f"but this network needs {shape}."
                )
            if self.filters == "pca" and n_filters > n_values:
                raise InputError(
                    f"Stage {stage + 1} asks for {n_filters} filters, but patches of {k1}x{k2} "
                    f"have only {n_values} directions: lower n_filters or raise patch_size."
                )

    def check_size(self, height: int, width: int) -> None:
        """Refuse images too small for the patches and blocks, or so large as to pass a limit."""
        least = height >> self.n_scales - 1, width >> self.n_scales - 1
        images = f"images of {height}x{width}"
        if self.n_scales > 1:
            images += f", which are {least[0]}x{least[1]} at the last of {self.n_scales} scales"
        windows = [("patch_size", patch) for patch in self.patches]
        if self.n_filters and self.pooling != "image":
            windows.append(("block_size", self.block))
        for name, window in windows:
            if window[0] > least[0] or window[1] > least[1]:
                raise InputError(f"A {name} of {window[0]}x{window[1]} does not fit in {images}.")
        map_bytes = 4 * self.n_planes * height * (width + 15) * (8 if self.symmetric else 1)
        if map_bytes > MAX_MAP_BYTES:
            raise InputError(
                f"The feature maps of {images} take {map_bytes / 2**30:.1f} GB each, over the "
                f"limit of {MAX_MAP_BYTES >> 30} GB: lower the image size or n_filters."
            )
        n_features = self._count_features(height, width) if self.n_filters else 0
        if n_features > MAX_FEATURES:
            raise InputError(
                f"These settings give {n_features:,} features for {images}, over the limit of "
                f"{MAX_FEATURES:,}: lower the image size, block_overlap or n_filters, or raise "
                "block_size."
            )

    def _count_features(self, height: int, width: int) -> int:
        n_histograms = self.n_scales
        if self.pooling == "pyramid":
            n_histograms *= sum(side**2 for side in PYRAMID_SIDES)
        elif self.pooling == "blocks":
            n_histograms = sum(
                len(block_corners(height >> scale, self.block[0], self.stride[0]))
                * len(block_corners(width >> scale, self.block[1], self.stride[1]))
                for scale in range(self.n_scales)
            )
        return n_histograms * self.n_planes * 2 ** self.n_filters[-1] * (1 + self.contrast)


def read_settings(parameters: Mapping[str, Any], color: str) -> Settings:
    """Check a network's parameters, as far as that is possible without images.

    It is called for every batch, so the answer is kept wherever the values cannot change in place.
    """
    own = {name: parameters[name] for name in _PARAMETERS if name in parameters}
    values = tuple(own.values())
    for known, known_color, settings in tuple(_recent):
        if known_color == color and all(map(is_, values, known)):
            return settings
    settings = _read(own, color)
    if all(map(_is_frozen, values)):
        _recent.appendleft((values, color, settings))
    return settings


def _is_frozen(value: Any) -> bool:
    return (
        all(map(_is_frozen, value))
        if type(value) is tuple
        else isinstance(value, str | Real | None)
    )


def _read(parameters: Mapping[str, Any], color: str) -> Settings:
    for name in _SWITCHES:
        check_option(name, parameters[name], (False, True))
    check_option("pooling", parameters["pooling"], ("blocks", "pyramid", "image"))
    check_option("normalize", parameters["normalize"], (None, "block"))
    patch_mean, principal_axes = (
        parameters.get("patch_mean", "channel"),
        parameters.get("principal_axes", False),
    )
    check_option("patch_mean", patch_mean, ("channel", "joint"))
    check_option("principal_axes", principal_axes, (False, True))
    max_pixels = parameters["max_pixels"]
    if parameters["pooling"] != "image" and (parameters["symmetric"] or max_pixels is not None):
        raise InputError(
            f"symmetric and max_pixels need pooling='image', not {parameters['pooling']!r}."
        )
    filters, n_filters, patches = _read_stages(parameters)
    if not (n_filters or parameters["color_histogram"] or parameters["contrast_covariance"]):
        raise InputError(f"n_filters={parameters['n_filters']!r} leaves no features to compute.")
    block = check_pair("block_size", parameters["block_size"])
    if math.prod(block) > MAX_BLOCK_PIXELS:
        raise InputError(
            f"A block_size of {block[0]}x{block[1]} is over the limit of {MAX_BLOCK_PIXELS} "
            "pixels: pooling='image' takes one histogram of any size."
        )
    return Settings(
        color=color,
        n_filters=n_filters,
        patches=patches,
        filters=filters,
        block=block,
        stride=_block_stride(block, parameters["block_overlap"]),
        pooling=parameters["pooling"],
        normalize=parameters["normalize"],
        n_scales=check_integer("n_scales", parameters["n_scales"], 1, 12),
        max_pixels=None if max_pixels is None else check_integer("max_pixels", max_pixels),
        device=check_device(parameters["device"]),
        joint_mean=patch_mean == "joint" and color == "rgb",
        principal_axes=bool(principal_axes),
        **{name: bool(parameters[name]) for name in _SWITCHES},
    )


def _read_stages(parameters: Mapping[str, Any]) -> tuple[Any, tuple[int, ...], tuple[Any, ...]]:
    filters, counts, sizes = (parameters[name] for name in ("filters", "n_filters", "patch_size"))
    if isinstance(filters, list | tuple):
        filters = [_read_bank(bank, stage) for stage, bank in enumerate(filters, 1)]
        counts, sizes = [len(bank) for bank in filters], [bank.shape[1:3] for bank in filters]
    elif not isinstance(filters, str) or filters not in ("pca", "random"):
        shown = f"shape {filters.shape}" if isinstance(filters, np.ndarray) else repr(filters)
        raise InputError(f"filters must be 'pca', 'random' or a list of banks, not {shown}.")
    counts = counts if isinstance(counts, list | tuple) else [counts]
    n_filters = tuple(check_integer("n_filters", count, 1, MAX_PATCH_VALUES) for count in counts)
    if n_filters and n_filters[-1] > MAX_HASHED_FILTERS:
        raise InputError(
            f"The last stage can hash 1 to {MAX_HASHED_FILTERS} filters, not {n_filters[-1]}."
        )
    if not isinstance(sizes, list | tuple):
        sizes = [sizes] * len(counts)
    elif len(counts) == 1 and len(sizes) == 2:  # one stage cannot mean two sizes
        sizes = [sizes]
    if len(sizes) != len(counts):
        raise InputError(
            f"patch_size={parameters['patch_size']!r} has {len(sizes)} stages, "
            f"but n_filters={parameters['n_filters']!r} has {len(counts)}."
        )
    patches = tuple(check_pair("patch_size", size) for size in sizes)
    if (1, 1) in patches:
        raise InputError("A patch_size of 1x1 is empty once its mean is removed.")
    return filters, n_filters, patches


def _read_bank(bank: Any, stage: int) -> np.ndarray:
    array = np.asarray(bank)
    if array.ndim not in (3, 4) or array.dtype.kind not in "iuf" or not np.isfinite(array).all():
        raise InputError(
            f"The filters of stage {stage} must be finite numbers of shape (L, k1, k2, channels), "
            f"not {array.dtype} values of shape {array.shape}."
        )
    return np.array(array if array.ndim == 4 else array[..., None], np.float64)


def _block_stride(block: tuple[int, int], overlap: Any) -> tuple[int, int]:
    if not isinstance(overlap, Real) or not 0 <= float(overlap) < 1:
        raise InputError(f"block_overlap must be at least 0 and below 1, not {overlap!r}.")
    # Halves round up; the small term mends binary fractions, as in 15 * (1 - 0.9).
    down, across = (max(1, int((1 - float(overlap)) * side + 0.5 + 1e-6)) for side in block)
    return down, across
