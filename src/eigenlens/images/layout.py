"""Operations on decoded (H, W, C) arrays that every format shares."""

import numpy as np

from eigenlens._core.jit import kernel

_ROWS_AT_ONCE = 64  # bounds the float copies of a large image


def upright(image: np.ndarray, orientation: int) -> np.ndarray:
    """A view with an EXIF or TIFF orientation (1 to 8) applied; other numbers mean upright."""
    if orientation in (5, 6, 7, 8):
        image = image.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        image = image[:, ::-1]
    if orientation in (3, 4, 7, 8):
        image = image[::-1]
    return image


def read_only(array: np.ndarray) -> np.ndarray:
    """Decoders give read-only arrays; making all so saves compiling each kernel twice."""
    view = array.view()
    view.setflags(write=False)
    return view


def white_level(dtype: np.dtype) -> float:
    """The value of white, and of opaque, in this type."""
    return 1.0 if dtype.kind == "f" else np.iinfo(dtype).max


def looks_transparent(alpha: np.ndarray) -> bool:
    """Whether a band is transparency. Many programs mark any fourth band so, infrared included.

    Real transparency is wholly opaque or wholly clear over much of an image. So is a band with a
    wide margin of no data, but next to none of the rest of that is opaque.
    """
    n_opaque, n_shown = np.count_nonzero(alpha == white_level(alpha.dtype)), np.count_nonzero(alpha)
    n_clear = alpha.size - n_shown
    return bool(n_opaque + n_clear >= alpha.size / 4 and n_opaque >= n_shown / 50)


def without_transparency(
    pixels: np.ndarray, *, premultiplied: bool = False, as_displayed: bool = False
) -> np.ndarray:
    """Lay an image whose last band is alpha on a white background.

    Renderers and screen grabs often leave alpha at zero throughout. Such a picture is kept.
    """
    colour, alpha = pixels[..., :-1], pixels[..., -1:]
    white = white_level(colour.dtype)
    if alpha.min() == white or not (as_displayed or alpha.any() or (colour == colour[0, 0]).all()):
        return colour
    result = np.empty(colour.shape, colour.dtype)
    for start in range(0, len(colour), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        opacity = alpha[rows, :, 0] / np.float32(white)
        background = white * (1 - opacity)
        for channel in range(colour.shape[2]):  # NumPy is slow over a short last axis
            plane = colour[rows, :, channel]
            mixed = (plane if premultiplied else plane * opacity) + background
            if colour.dtype.kind != "f":
                mixed = np.minimum(np.rint(mixed), white)
            result[rows, :, channel] = mixed
    return result


def is_grey(image: np.ndarray) -> bool:
    """Whether an image has one channel, or three equal ones."""
    if image.shape[2] != 3:
        return image.shape[2] == 1
    red, green, blue = image[len(image) // 2, image.shape[1] // 2].tolist()
    if not red == green == blue:  # settles most colour images at once
        return False
    return bool((image[..., 0] == image[..., 1]).all() and (image[..., 0] == image[..., 2]).all())


def luma(image: np.ndarray) -> np.ndarray:
    """RGB as one channel (ITU-R 601), uint8 or float32. Equal channels keep their value."""
    if image.dtype == np.uint8:
        grey = np.empty((*image.shape[:-1], 1), np.uint8)
        _luma_levels(read_only(image.ravel()), grey.reshape(-1))
        return grey
    return (image @ np.array([[0.299], [0.587], [0.114]])).astype(np.float32)


@kernel
def _luma_levels(pixels: np.ndarray, grey: np.ndarray) -> None:
    for at in range(len(grey)):
        red, green, blue = pixels[3 * at], pixels[3 * at + 1], pixels[3 * at + 2]
        grey[at] = np.uint32(19595 * red + 38470 * green + 7471 * blue + 2**15) >> np.uint32(16)
