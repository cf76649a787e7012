"""Small grey pictures, and the direction of their edges, for images that share a layout."""

import numpy as np

from eigenlens._core.errors import InputError
from eigenlens._core.matrix import ArrayMatrix, StoredMatrix
from eigenlens.features.base import Extractor
from eigenlens.features.planes import as_planes
from eigenlens.images.preprocess import Preprocessor, Sizing
from eigenlens.images.resize import resize_each
from eigenlens.images.source import ImageSource

_DARK = 4  # grey levels; keeps the logarithm from magnifying noise in shadows
_FLAT = 1e-3  # a squared gradient of log brightness below which direction fades out


class GreyPixels(Extractor):
    """The mean of the channels, pixel by pixel. It learns nothing."""

    needs_one_size = True
    largest_side = 30

    def learn(self, planes: list[np.ndarray]) -> None:
        pass

    def check_learned(self) -> None:
        pass

    def encode(self, planes: np.ndarray) -> np.ndarray:
        """(n, 1, H, W)."""
        return planes.mean(axis=1, keepdims=True)

    def pool(self, maps: np.ndarray) -> list[StoredMatrix]:
        return [ArrayMatrix(maps.reshape(len(maps), -1))]

    def sizing_for(self, typical: tuple[int, int]) -> Sizing:
        return Sizing(shape=(self.largest_side, self.largest_side))

    def describe(self) -> str:
        return "grey pixels"


class EdgeDirections(GreyPixels):
    """The direction of the edge at each pixel, which light hardly changes."""

    def encode(self, planes: np.ndarray) -> np.ndarray:
        """(n, 2, H, W): vectors at twice the gradient's angle, so that its sign has no effect."""
        down, across = np.gradient(np.log(super().encode(planes).clip(0) + _DARK), axis=(2, 3))
        doubled = np.concatenate([across**2 - down**2, 2 * across * down], axis=1)
        return doubled / (across**2 + down**2 + _FLAT)

    def check_size(self, height: int, width: int) -> None:
        if min(height, width) < 2:
            raise InputError(f"Edges need at least 2x2 pixels, not {height}x{width}.")

    def describe(self) -> str:
        return "edge directions"


def alignment(preprocessor: Preprocessor, source: ImageSource) -> float:
    """The mean correlation of two images' edge maps, less the direction that each has all over.

    Faces and digits give over 0.05, and textures and aerial tiles under 0.01.
    """
    size, chunks = (EdgeDirections.largest_side,) * 2, source.chunks(16)
    small = [own for chunk in chunks for own in resize_each(preprocessor.read_all(chunk), size)]
    edges = EdgeDirections().encode(as_planes(small))
    edges = edges - edges.mean(axis=(2, 3), keepdims=True, dtype=np.float64)
    own, all_pairs = np.sum(edges**2), np.sum(edges.sum(axis=0) ** 2)
    return float((all_pairs - own) / max((len(edges) - 1) * own, 1e-9))
