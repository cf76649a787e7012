"""Reading and resizing in a graph: from its input, of any height and width, to planes."""

from functools import partial

import numpy as np

from eigenlens._core.tensors import Size
from eigenlens.features.tensors import to_grey
from eigenlens.images.preprocess import MAX_STRETCH, STEP, Preprocessor, Sizing
from eigenlens.storage.onnx.graph import Graph, Symbol

_FACTORS = 2 ** np.arange(16)  # by which an image may shrink as it is read


def pixel_type(preprocessor: Preprocessor) -> type:
    """uint8 for a model of 8-bit images. Others take float32, in the units of their data."""
    return np.uint8 if preprocessor.low == 0 and preprocessor.high in (1, 255) else np.float32


class Images:
    """A graph's input, and as ``planes`` what the preprocessor reads of it."""

    def __init__(self, graph: Graph, preprocessor: Preprocessor) -> None:
        self.graph, self.are_levels = graph, pixel_type(preprocessor) == np.uint8
        is_free = preprocessor.bands is not None or preprocessor.mixes_grey
        shape = ["n", "height", "width", "channels" if is_free else preprocessor.n_channels]
        self.pixels = pixels = graph.input("images", pixel_type(preprocessor), shape)
        if preprocessor.bands is not None:
            pixels = graph.take(pixels, graph.tensor(np.array(preprocessor.bands) - 1), 3)
        most = pixels.size(1).clamp(max=pixels.size(2)) // (preprocessor.min_side or 2**62)
        factors = graph.tensor(_FACTORS)
        factor = (factors * (factors <= most).long()).amax(0)
        shrunk = partial(self._shrunk, pixels, factor)
        planes = graph.choose(factor > 1, shrunk, lambda: pixels.permute(0, 3, 1, 2).float())
        if not self.are_levels:
            low, high = preprocessor.low, preprocessor.high
            low, high = (0, max(-low, high)) if preprocessor.n_channels == 4 else (low, high)
            planes = (planes - low) * (255 / (high - low))
        if preprocessor.mixes_grey:
            convert = partial(self._converted, planes, preprocessor.n_channels)
            planes = graph.choose(~(planes.size(1) == preprocessor.n_channels), convert, planes)
        self.planes = planes.reshape(0, preprocessor.n_channels, 0, 0)

    def at_sizes(self, sizings: list[Sizing]) -> list[Symbol]:
        """The planes under each sizing, each from the copy that `resize_all` would start from."""
        copies: dict[Sizing, Symbol] = {}
        for sizing in sorted(dict.fromkeys(sizings), key=Sizing.area, reverse=True):
            height, width = sizing.shape or self._shape_for(sizing)
            start = self.planes
            for copy in copies.values():
                is_ample = 10 * _area(copy) >= 39 * height * width
                is_smaller = (_area(copy) < _area(start)) & is_ample
                fits = _has_shape(copy, height, width) & ~_has_shape(start, height, width)
                start = self.graph.choose(is_smaller | fits, copy, start)
            copies[sizing] = self._to_levels(resized(start, height, width))
        return [copies[sizing] for sizing in sizings]

    def _shape_for(self, sizing: Sizing) -> tuple[Size, Size]:
        """`Sizing.shape_for`, in float64 so that halves round alike."""
        height, width = (self.planes.size(axis).to(np.float64) for axis in (2, 3))
        stretch = (height / width).sqrt().clamp(1 / MAX_STRETCH, MAX_STRETCH)
        height, width = (
            (STEP * (sizing.side * factor / STEP).round().long()).clamp(min=sizing.least)
            for factor in (stretch, 1 / stretch)
        )
        return height, width

    def _shrunk(self, pixels: Symbol, factor: Symbol) -> Symbol:
        """Planes of the means of blocks, which may be short at the far edges."""
        graph, (n, height, width, depth) = self.graph, map(pixels.size, range(4))
        n_rows, n_columns = -(-height // factor), -(-width // factor)
        margins = graph.vector(0, 0, 0, 0, 0, -height % factor, -width % factor, 0)
        rows = graph.node("Pad", pixels, margins).float().reshape(n * n_rows, factor, -1).sum(1)
        # As the rows of the transpose, columns too are summed along memory.
        columns = rows.reshape(n, n_rows, -1).permute(0, 2, 1).reshape(n * n_columns, factor, -1)
        sums = columns.sum(1).reshape(n, n_columns, depth, n_rows).permute(0, 2, 3, 1)
        down = (height - graph.arange(n_rows) * factor).clamp(max=factor).float()
        across = (width - graph.arange(n_columns) * factor).clamp(max=factor).float()
        return self._to_levels(sums / (down.unsqueeze(1) * across))

    def _converted(self, planes: Symbol, n_channels: int) -> Symbol:
        """Grey as RGB, or RGB as grey. The reshaping refuses any other number of channels."""
        if n_channels == 3:
            return self.graph.concatenate([planes] * 3, 1)
        return self._to_levels(to_grey(planes.reshape(0, 3, 0, 0), 3))

    def _to_levels(self, values: Symbol) -> Symbol:
        return (values + 0.5).floor().clamp(0, 255) if self.are_levels else values


def resized(maps: Symbol, height: Size, width: Size) -> Symbol:
    """(n, channels, H, W) maps under the bicubic filter of `resize`."""
    shape = maps.graph.vector(maps.size(0), maps.size(1), height, width)
    bicubic = {"mode": "cubic", "cubic_coeff_a": -0.5, "exclude_outside": 1, "antialias": 1}
    return maps.graph.node("Resize", maps, None, None, shape, **bicubic)


def _area(planes: Symbol) -> Symbol:
    return planes.size(2) * planes.size(3)


def _has_shape(planes: Symbol, height: Size, width: Size) -> Symbol:
    return (planes.size(2) == height) & (planes.size(3) == width)
