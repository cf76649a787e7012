"""Pixels that hold no data: find them, and fill them so that only the rest is judged."""

import numpy as np

from eigenlens._core.jit import kernel

EMPTY = "it is empty: every pixel is NaN, masked or marked as no data"

_LARGEST_VALUE = 1e30  # beyond it lie only markers, such as float32's lowest value
_HIGHEST_MARKER = -999
_USUAL_MARKERS = (-9999, -32767, -32768, -99999)
_FEWEST_TO_MIRROR = 8


class EmptyImageError(ValueError):
    """Every pixel of an image is missing."""


def find_missing(
    pixels: np.ndarray, no_data: float | None = None, *, usual_markers: bool = True
) -> np.ndarray | None:
    """Where an (H, W, C) image has no data, as (H, W) bools; None if it has data everywhere.

    A pixel is missing if any band holds NaN, infinity, ``no_data``, or a negative marker that
    lies far from all other values. In uint8, where 0 and 255 are ordinary in one band of a
    colour, every band must hold ``no_data``. Without ``usual_markers``, a value such as -9999
    counts only where it is over 100 times the others.
    """
    if pixels.dtype == np.uint8:
        return None if no_data is None else _if_any((pixels == no_data).all(axis=2))
    flags = None
    if pixels.dtype.kind == "f" and not all(map(_is_number, (pixels.min(), pixels.max()))):
        flags = ~(np.abs(pixels) < np.float32(_LARGEST_VALUE))
    if no_data is not None and _is_number(no_data):
        flags = either_missing(flags, pixels == no_data)
    if pixels.dtype.kind in "if":
        marker = _marker(pixels if flags is None else pixels[~flags], usual_markers)
        if marker is not None:
            flags = either_missing(flags, pixels == marker)
    return None if flags is None else _if_any(flags.any(axis=2))


def either_missing(first: np.ndarray | None, second: np.ndarray | None) -> np.ndarray | None:
    """The union of two masks, either of which may be None."""
    return second if first is None else first if second is None else first | second


def fill_missing(pixels: np.ndarray, missing: np.ndarray) -> np.ndarray:
    """A copy of (H, W, C) ``pixels`` in which the data is mirrored into the (H, W) ``missing``.

    Any constant would add an edge and a flat area that no class has. Mirroring repeats the data's
    own texture, and keeps its range.
    """
    if missing.all():
        raise EmptyImageError(EMPTY)
    filled = np.array(pixels, order="C")
    as_bytes = filled.reshape(*missing.shape, -1).view(np.uint8)  # one kernel for every type
    # Rows with little data, as at a slanted edge, would be smeared: they copy other rows instead.
    n_known = missing.shape[1] - missing.sum(axis=1)
    is_sparse = n_known < min(_FEWEST_TO_MIRROR, n_known.max())
    _mirror_rows(as_bytes, np.array(missing, order="C"))
    if is_sparse.any():
        _mirror_rows(as_bytes.reshape(1, len(missing), -1), is_sparse[None])
        filled[is_sparse] = np.where(
            missing[is_sparse, :, None], filled[is_sparse], pixels[is_sparse]
        )
    return filled


def _is_number(value: float) -> bool:
    return abs(float(value)) < _LARGEST_VALUE


def _if_any(missing: np.ndarray) -> np.ndarray | None:
    return missing if missing.any() else None


def _marker(values: np.ndarray, usual_markers: bool) -> float | None:
    """The lowest value, if it is an undeclared marker that would swamp the range."""
    if not values.size or (low := float(values.min())) > _HIGHEST_MARKER:
        return None
    if usual_markers and low in _USUAL_MARKERS:
        nearest = low / 2
    elif 0 < abs(float(values.max())) < -low / 100:
        nearest = low / 100
    else:
        return None
    return None if ((values > low) & (values < nearest)).any() else low


@kernel
def _mirror_rows(pixels: np.ndarray, missing: np.ndarray) -> None:
    """Fill each gap of each row from its two sides, going to and fro over the row's data."""
    width = missing.shape[1]
    known = np.empty(width, np.int64)
    for y in range(len(missing)):
        n_known = 0
        for x in range(width):
            known[n_known] = x
            n_known += not missing[y, x]
        after = 0  # the place in known of the first datum to the right
        for x in range(width if n_known else 0):
            if not missing[y, x]:
                after += 1
                continue
            to_left = x - known[after - 1] if after else width
            to_right = known[after] - x if after < n_known else width
            place = (after - to_left if to_left <= to_right else after - 1 + to_right) % (
                2 * n_known
            )
            source = known[min(place, 2 * n_known - 1 - place)]
            for byte in range(pixels.shape[2]):
                pixels[y, x, byte] = pixels[y, source, byte]
