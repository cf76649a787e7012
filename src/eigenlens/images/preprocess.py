"""What a model does to an image before any feature: its bands, its value range and its size."""

import math
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from typing import Any, get_args

import numpy as np

from eigenlens._core.checks import check_integer, check_pair
from eigenlens._core.errors import InputError
from eigenlens._core.state import Saveable, expect
from eigenlens.images.layout import luma
from eigenlens.images.levels import as_levels
from eigenlens.images.limits import MAX_BANDS
from eigenlens.images.reading import Alpha
from eigenlens.images.resize import resize_each
from eigenlens.images.source import ImageSource, as_source, check_bands

FULL_SIXTEEN_BITS = 2**14  # only data that fills its 16 bits gets this high
BRIGHT = 64  # a range that reaches this far is plainly not 0 to 1
_OVERSHOOT = 0.5  # how far resizing or noise may carry floats outside 0 to 1
MAX_SIDE = 4096
STEP = 4  # sides stay whole through two halvings
_LEAST = 20  # leaves 5 pixels at the third scale
MAX_STRETCH = 3  # squared, the longest aspect ratio that is kept


@dataclass(frozen=True)
class Preprocessor(Saveable):
    """How a model reads images, as learned from its training set.

    Attributes
    ----------
    n_channels : int
    low, high : float
        The values that become 0 and 255. 8-bit data has 0 and 1, the range of its float form.
        Four channels are only scaled, never shifted, so signed ones span -255 to 255.
    mixes_grey : bool
        Whether arrays, like files, are converted between grey and RGB.
    has_faint : bool
        Whether training had floats within 0 to 1 in a far wider range, which are then dark
        images, not images on another scale.
    bands : tuple of int or None
        The channels to keep, counted from 1.
    min_side : int or None
        Far larger images are shrunk toward this as they are read.
    alpha : {"auto", "transparency", "band"}
        What a TIFF band that is marked as alpha holds; "auto" if training did not show.
    as_displayed : bool
        Whether files are read as a viewer shows them, as only format 1 models were trained.
    """

    n_channels: int
    low: float = 0.0
    high: float = 1.0
    mixes_grey: bool = False
    has_faint: bool = False
    bands: tuple[int, ...] | None = None
    min_side: int | None = None
    alpha: Alpha = "auto"
    as_displayed: bool = True

    def source(self, X: Any) -> ImageSource:
        """The images ``X``, to be decoded as the training images were."""
        source = as_source(X, min_side=self.min_side, bands=self.bands)
        return source.with_reading(
            source.reading._replace(alpha=self.alpha, as_displayed=self.as_displayed)
        )

    def read_all(self, source: ImageSource) -> list[np.ndarray]:
        """`read` each image of ``source``."""
        return [self.read(source, index) for index in range(len(source))]

    def read(self, source: ImageSource, index: int) -> np.ndarray:
        """Read one image of ``source`` and `apply` the value range to it."""
        return self.apply(source.read(index), source.name(index), is_array=source.is_array(index))

    def apply(self, image: np.ndarray, name: str, *, is_array: bool = False) -> np.ndarray:
        """An (H, W, C) image as (H, W, n_channels): uint8 if 8-bit, else float32 on 0 to 255.

        Deep values are never clipped, so they may lie outside that range. Files are converted
        between grey and RGB, since how they were saved is an accident; arrays (``is_array``) must
        have the channels that training saw.
        """
        self._check_channels(image, name, is_array)
        return self._rescale(*self._find_range(image, name, is_array)[:3])

    def for_parts(self, sample: np.ndarray, name: str, *, is_array: bool = False) -> Any:
        """`apply` for every part of a scene, on the scale that a ``sample`` of it shows.

        Judged alone, a cloud or a shadow could seem to be on another scale.
        """
        self._check_channels(sample, name, is_array)
        _, low, high, white = self._find_range(sample, name, is_array)
        return partial(self._rescale, low=low, high=white or high)

    def _check_channels(self, image: np.ndarray, name: str, is_array: bool) -> None:
        found = image.shape[2]
        if found != self.n_channels and (
            {found, self.n_channels} != {1, 3} or (is_array and not self.mixes_grey)
        ):
            raise InputError(
                f"The model takes {count_channels(self.n_channels)}, but {name} has {found}: "
                f"its shape is {image.shape}."
            )

    def _rescale(self, image: np.ndarray, low: float, high: float) -> np.ndarray:
        if image.dtype != np.uint8 or (low, high) != (0, 255):
            image = np.subtract(image, low, dtype=np.result_type(image.dtype, np.float32))
            image *= 255 / (high - low)
            image = image.astype(np.float32, copy=False)
        if image.shape[2] == self.n_channels:
            return image
        return luma(image) if image.shape[2] == 3 else np.repeat(image, 3, axis=2)

    def as_grey(self) -> "Preprocessor":
        """The one-channel preprocessor for the same data, which converts RGB to luma."""
        return self._with_channels(1)

    def check_state(self) -> None:
        is_count = type(self.n_channels) is int and 1 <= self.n_channels <= MAX_BANDS
        expect(is_count, f"the preprocessor has {self.n_channels!r} channels")
        are_numbers = isinstance(self.low, float) and isinstance(self.high, float)
        expect(
            are_numbers and -1e30 < self.low < self.high < 1e30 and self.high - self.low > 1e-30,
            f"the pixel range is {self.low!r} to {self.high!r}",
        )
        are_flags = {type(self.mixes_grey), type(self.has_faint), type(self.as_displayed)} == {bool}
        expect(are_flags, "the preprocessor's switches are not true or false")
        expect(self.alpha in get_args(Alpha), f"the preprocessor's alpha is {self.alpha!r}")
        check_bands(self.bands)
        if self.min_side is not None:
            check_integer("min_side", self.min_side)

    def _with_channels(self, n_channels: int) -> "Preprocessor":
        if n_channels == self.n_channels:
            return self
        if self.n_channels not in (1, 3):
            raise InputError(
                f"Images of {self.n_channels} channels are neither grey nor RGB: "
                f"choose {n_channels} of them with bands."
            )
        return replace(self, n_channels=n_channels, mixes_grey=True)

    def _find_range(
        self, image: np.ndarray, name: str, is_array: bool
    ) -> tuple[np.ndarray, float, float, int | None]:
        """The image or its uint8 twin, that one's black and white, and a twin's former white."""
        low, high = self.low, self.high
        if low == 0 and high in (1, 255, 65535):  # the ranges on which 8-bit pictures lie
            if image.dtype == np.uint8:
                return image, 0, 255, None
            are_integers = high == 1 and image.dtype.kind != "f"
            for white in (255, 65535) if are_integers else (int(high),):
                if (levels := as_levels(image, white)) is not None:
                    return levels, 0, 255, white
        darkest, brightest = float(image.min()), float(image.max())
        trained = "8-bit images (uint8, or floats from 0 to 1)"
        if (low, high) != (0, 1):
            trained = f"values from {low:g} to {high:g}"
            fits = self._fits_deep_range(image, max(-darkest, brightest))
        elif image.dtype.kind == "f":
            fits = darkest >= -_OVERSHOOT and brightest <= 1 + _OVERSHOOT
        else:  # a photograph exported at 16 bits
            fits = not is_array and image.dtype == np.uint16 and brightest >= FULL_SIXTEEN_BITS
            high = 65535
        if not fits:
            raise InputError(
                f"The model was trained on {trained}, but {name} holds {image.dtype} values "
                f"from {darkest:g} to {brightest:g}."
            )
        if self.n_channels == 4:  # a shift would change the quaternions themselves
            low, high = 0.0, max(-low, high)
        return image, low, high, None

    def _fits_deep_range(self, image: np.ndarray, peak: float) -> bool:
        reach = max(-self.low, self.high)
        if peak == 0:
            return True
        if image.dtype == np.uint8:
            return False
        if image.dtype.kind == "f" and peak <= 1 and reach >= BRIGHT and not self.has_faint:
            return as_levels(image, 255) is not None  # zeros and ones are merely dark
        # The mean, since a few saturated pixels do not make another scale.
        return peak <= 2 * reach or bool(np.abs(image, dtype=np.float64).mean() <= 2 * reach)


@dataclass(frozen=True)
class Sizing(Saveable):
    """One ``shape`` for every image, or the area of a square of ``side`` in its own shape."""

    shape: tuple[int, int] | None = None
    side: int | None = None
    least: int = _LEAST  # of the sides that follow from ``side``

    def shape_for(self, original: tuple[int, ...]) -> tuple[int, int]:
        """The (height, width) to which an image of the ``original`` shape is resized."""
        if self.side is None:
            assert self.shape is not None
            return self.shape
        stretch = min(max(math.sqrt(original[0] / original[1]), 1 / MAX_STRETCH), MAX_STRETCH)
        height, width = (
            max(self.least, STEP * round(self.side * factor / STEP))
            for factor in (stretch, 1 / stretch)
        )
        return height, width

    def area(self) -> int:
        """About how many pixels that is."""
        return math.prod(self.shape_for((1, 1)))

    def __str__(self) -> str:
        return "{}x{} px".format(*self.shape) if self.shape else f"about {self.side} px"

    def check_state(self) -> None:
        expect((self.shape is None) != (self.side is None), "a size needs either a shape or a side")
        if self.shape is not None:
            expect(self.shape == check_pair("The size", self.shape), "the size is not a pair")
        for length in (*(self.shape or (self.side,)), self.least):
            check_integer("Each side of image_size", length, 1, MAX_SIDE)


def resize_all(images: list[np.ndarray], sizings: list[Sizing]) -> list[list[np.ndarray]]:
    """The images under each of ``sizings``. Equal sizings share one list."""
    distinct = sorted(dict.fromkeys(sizings), key=Sizing.area, reverse=True)
    at_size: dict[Sizing, list[np.ndarray]] = {sizing: [] for sizing in distinct}
    for original, group in groupby(images, key=lambda image: image.shape[:2]):
        copies = {original: list(group)}
        for sizing in distinct:
            if (shape := sizing.shape_for(original)) not in copies:
                # A copy that is already smaller, but still twice the size, is as good a start.
                least, most = 3.9 * math.prod(shape), math.prod(original)
                starts = [own for own in copies if most >= math.prod(own) >= least]
                copies[shape] = resize_each(copies[min(starts or [original], key=math.prod)], shape)
            at_size[sizing] += copies[shape]
    return [at_size[sizing] for sizing in sizings]


def count_channels(n_channels: int) -> str:
    """For messages: "1 channel", "3 channels"."""
    return "1 channel" if n_channels == 1 else f"{n_channels} channels"
