"""The pixel contract: one rule, learned from the training set, that puts images on one scale."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from eigenlens._core.errors import InputError
from eigenlens._core.state import Saveable, expect
from eigenlens.images.layout import luma
from eigenlens.images.levels import as_levels
from eigenlens.images.limits import MAX_BANDS
from eigenlens.images.source import ImageSource

FULL_SIXTEEN_BITS = 2**14  # only data that fills its 16 bits gets this high
BRIGHT = 64  # a range that reaches this far is plainly not 0 to 1
_OVERSHOOT = 0.5  # how far resizing or noise may carry floats outside 0 to 1


@dataclass(frozen=True)
class PixelRule(Saveable):
    """How a model reads pixels.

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
    """

    state_tag: ClassVar[str] = "pixel_rule"

    n_channels: int
    low: float = 0.0
    high: float = 1.0
    mixes_grey: bool = False
    has_faint: bool = False

    def read(self, source: ImageSource, index: int) -> np.ndarray:
        """Read one image of ``source`` and `apply` the rule to it."""
        return self.apply(source.read(index), source.name(index), is_array=source.is_array(index))

    def apply(self, image: np.ndarray, name: str, *, is_array: bool = False) -> np.ndarray:
        """An (H, W, C) image as (H, W, n_channels): uint8 if 8-bit, else float32 on 0 to 255.

        Deep values are never clipped, so they may lie outside that range. Files are converted
        between grey and RGB, since how they were saved is an accident; arrays (``is_array``) must
        have the channels that training saw.
        """
        found = image.shape[2]
        if found != self.n_channels and (
            {found, self.n_channels} != {1, 3} or (is_array and not self.mixes_grey)
        ):
            raise InputError(
                f"The model takes {count_channels(self.n_channels)}, but {name} has {found}: "
                f"its shape is {image.shape}."
            )
        image = self._scale(image, name, is_array)
        if found == self.n_channels:
            return image
        return luma(image) if found == 3 else np.repeat(image, 3, axis=2)

    def as_grey(self) -> "PixelRule":
        """The one-channel rule for the same data, which converts RGB to luma."""
        return self._with_channels(1)

    def as_colour(self) -> "PixelRule":
        """The three-channel rule for the same data, which spreads grey over R, G and B."""
        return self._with_channels(3)

    def check_state(self) -> None:
        is_count = type(self.n_channels) is int and 1 <= self.n_channels <= MAX_BANDS
        expect(is_count, f"the pixel rule has {self.n_channels!r} channels")
        are_numbers = isinstance(self.low, float) and isinstance(self.high, float)
        expect(
            are_numbers and -1e30 < self.low < self.high < 1e30 and self.high - self.low > 1e-30,
            f"the pixel range is {self.low!r} to {self.high!r}",
        )
        are_flags = isinstance(self.mixes_grey, bool) and isinstance(self.has_faint, bool)
        expect(are_flags, "the pixel rule's switches are not true or false")

    def _with_channels(self, n_channels: int) -> "PixelRule":
        if n_channels == self.n_channels:
            return self
        if self.n_channels not in (1, 3):
            raise InputError(
                f"Images of {self.n_channels} channels are neither grey nor RGB: "
                f"choose {n_channels} of them with bands."
            )
        return replace(self, n_channels=n_channels, mixes_grey=True)

    def _scale(self, image: np.ndarray, name: str, is_array: bool) -> np.ndarray:
        low, high = self.low, self.high
        if low == 0 and high in (1, 255, 65535):  # the ranges on which 8-bit pictures lie
            if image.dtype == np.uint8:
                return image
            are_integers = high == 1 and image.dtype.kind != "f"
            for white in (255, 65535) if are_integers else (int(high),):
                if (levels := as_levels(image, white)) is not None:
                    return levels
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
        shifted = np.subtract(image, low, dtype=np.result_type(image.dtype, np.float32))
        shifted *= 255 / (high - low)
        return shifted.astype(np.float32, copy=False)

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


def count_channels(n_channels: int) -> str:
    """For messages: "1 channel", "3 channels"."""
    return "1 channel" if n_channels == 1 else f"{n_channels} channels"
