"""What every decoder is told and what it gives back."""

from typing import Literal, NamedTuple

import numpy as np

Alpha = Literal["auto", "transparency", "band"]


class Reading(NamedTuple):
    """How files become pixels.

    Attributes
    ----------
    min_side : int or None
        Shrink by the largest power of two that leaves the shorter side at or above this.
    bands : tuple of int or None
        The channels to keep, counted from 1.
    alpha : {"auto", "transparency", "band"}
        What a TIFF's or a JPEG 2000's alpha band holds. "auto" judges each image alone.
    as_displayed : bool
        Read as a viewer would, which is how format 1 models were trained: scientific files get
        their colour maps, a wholly clear picture is white, and declared no-data is a value.
    """

    min_side: int | None = None
    bands: tuple[int, ...] | None = None
    alpha: Alpha = "auto"
    as_displayed: bool = False

    def judge_alpha(self, band: np.ndarray, looks_transparent: bool) -> tuple[bool, Alpha]:
        """Whether a band that may be alpha is read as that; and this image's `Raw.alpha`."""
        looks: Alpha = "transparency" if looks_transparent else "band"
        taken = looks if self.alpha == "auto" else self.alpha
        return taken == "transparency", looks if band.any() else "auto"


class Raw(NamedTuple):
    """A file's upright pixels, before bands are chosen and gaps are filled."""

    pixels: np.ndarray  # (H, W, C); a JPEG may be shrunk already
    shape: tuple[int, int]  # the full image's height and width
    no_data: float | None = None
    masked: np.ndarray | None = None  # (H, W): where a mask band says that there is no data
    alpha: Alpha | None = None  # what a band marked as alpha looks like; "auto" if it is blank


def shrink_factor(shape: tuple[int, ...], min_side: int | None) -> int:
    """The largest power of two that leaves the shorter side at or above ``min_side``.

    JPEG decoders can shrink only by those, and every format must give the same size.
    """
    if min_side is None:
        return 1
    return 1 << max(0, (min(shape[:2]) // min_side).bit_length() - 1)
