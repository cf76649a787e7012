"""Label rasters and masks: their values on a scene's grid, and which of those are classes."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from eigenlens._core.errors import InputError
from eigenlens.images.georeference import gdal, reproject
from eigenlens.images.raster import GdalRaster, Raster
from eigenlens.images.raster_files import open_raster

_COLOUR = 2**40  # added to packed RGB, so that no stored number is taken for a colour
_VOID = 255  # Pascal VOC's and Cityscapes' value for pixels to ignore
_UNLABELLED_NAMES = ("unlabeled", "unlabelled", "void", "ignore", "nodata", "no data")


class Mask:
    """A raster of class numbers or class colours, on the grid of its scene."""

    def __init__(self, raster: Raster, is_resampled: bool) -> None:
        if raster.n_bands not in (1, 3):
            raise InputError(
                f"Labels have one band, or three for colours, but {raster.name} has "
                f"{raster.n_bands}."
            )
        self.raster, self.is_resampled = raster, is_resampled
        self.marks_unlabelled = raster.no_data is not None  # or hides some pixels that were read

    def read(self, rows: slice, columns: slice) -> tuple[np.ndarray, np.ndarray]:
        """A window's values, and where it has any. A grey counts as its level."""
        window = self.raster.read(rows, columns)
        missing, values = window.missing(), window.pixels
        self.marks_unlabelled |= missing is not None and not self.is_resampled
        is_there = np.ones(values.shape[:2], bool) if missing is None else ~missing
        if values.dtype.kind == "f":
            values = np.where(is_there[..., None], values, 0)
            if (fractions := values[values % 1 != 0]).size:
                raise InputError(
                    f"Labels are whole numbers, but {self.raster.name} holds {fractions[0]:g}."
                )
            values = values.astype(np.int64)
        if values.shape[2] == 1:
            return values[..., 0], is_there
        red, green, blue = np.moveaxis(values, 2, 0).astype(np.int64)
        colours = _COLOUR + (red << 16) + (green << 8) + blue
        return np.where((red == green) & (red == blue), red, colours), is_there


@contextmanager
def open_mask(source: Any, scene: Raster) -> Iterator[Mask]:
    """Labels on another grid are resampled, if both they and the scene say where they lie."""
    with ExitStack() as stack:
        raster = stack.enter_context(open_raster(source, as_indices=True, name="the labels"))
        raster.require_georeference(scene.is_placed)
        own, wanted = raster.georeference, scene.georeference
        if own and wanted and not (raster.shape == scene.shape and own.matches(wanted)):
            raster = _resampled(raster, scene, stack)
        elif raster.shape != scene.shape:
            raise InputError(
                "The size of {}, {}x{} px, is not that of {}, {}x{} px.".format(
                    raster.name, *raster.shape, scene.name, *scene.shape
                )
            )
        yield Mask(raster, is_resampled=raster.georeference is not own)


def _resampled(raster: Raster, scene: Raster, stack: ExitStack) -> Raster:
    from rasterio.vrt import WarpedVRT

    own, wanted = raster.georeference, scene.georeference
    assert own is not None
    assert wanted is not None
    x, y = own.coordinates(np.array([raster.shape[0] / 2]), np.array([raster.shape[1] / 2]))
    if not own.crs or not wanted.crs or reproject(own.crs, wanted.crs, x, y) is None:
        raise InputError(
            f"{raster.name} lies on another grid than {scene.name}, and cannot be reprojected: "
            f"the CRS of {raster.name if wanted.crs else scene.name} is unknown."
        )
    with gdal() as rasterio:
        dataset = stack.enter_context(rasterio.open(raster.path))
        grid = dict(zip(("height", "width"), scene.shape, strict=True))
        grid |= {"add_alpha": rasterio.enums.ColorInterp.alpha not in dataset.colorinterp}
        warped = WarpedVRT(dataset, crs=wanted.crs, transform=wanted.transform, **grid)
        resampled = GdalRaster(stack.enter_context(warped))
    resampled.name, resampled.no_data = raster.name, raster.no_data
    return resampled


def unlabelled_values(
    values: Collection[int], are_marked: bool, names: Mapping[int, Any]
) -> list[int]:
    """Which of the values in some masks mark unlabelled pixels, when the user has not said."""
    if named := [v for v in values if str(names.get(v)).lower() in _UNLABELLED_NAMES]:
        return named
    if are_marked or len(values) <= 2:
        return []  # of two values, 0 is the background's class
    if min(values) < 0:
        return [min(values)]
    if _VOID in values and _VOID not in names and sorted(values)[-2] <= len(values):
        return [_VOID]
    return [0] if 0 in values and 0 not in names else []


def mask_value(value: Any) -> int:
    """A number, or a colour such as "#9b9b9b", as `Mask.read` gives it."""
    text = str(value).strip()
    try:
        if not text.startswith("#"):
            return int(text)
        red, green, blue = bytes.fromhex(text[1:])
    except ValueError:
        raise InputError(
            f"A label's value is a whole number or a colour such as #ff0000, not {value!r}."
        ) from None
    return red if red == green == blue else _COLOUR + int(text[1:], 16)


def value_names(values: list[int]) -> list[int] | list[str]:
    """Values as people write them: numbers, or colours if any is one."""
    if max(values, default=0) < _COLOUR:
        return values
    return [f"#{v - _COLOUR if v >= _COLOUR else v * 0x010101:06x}" for v in values]
