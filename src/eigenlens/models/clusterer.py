"""Features for clustering images, chosen with no labels to go by.

Images that share a layout, such as cropped faces, are compared by the direction of their edges
pixel by pixel, which light hardly changes. Any others are compared by their texture.
"""

from typing import Any, NamedTuple

import numpy as np

from eigenlens._core.parallel import map_chunks
from eigenlens._core.results import Skipped
from eigenlens.images.resize import resize
from eigenlens.images.scan import Scan, scan
from eigenlens.images.source import ImageSource, as_source
from eigenlens.models.image_features import ImageFeatures
from eigenlens.models.recipes import INGREDIENTS, Images, Recipe

KINDS = {
    "texture": "their texture",
    "edges": "the direction of their edges",
    "layout": "the layout of their PCANet codes",
    "color": "their colour and brightness",
    "pixels": "their grey pixels",
}
_SIDE = 30
_DARK = 4  # grey levels; keeps the logarithm from magnifying noise in shadows
_FLAT = 1e-3  # a squared gradient of log brightness below which direction fades out
_ALIGNED = 0.04  # faces and digits give over 0.1, and textures and aerial tiles under 0.01


class Description(NamedTuple):
    kind: str
    features: Any
    paths: list[str]
    skipped: list[Skipped]


def describe_images(
    paths: list[str], kind: str, *, bands: Any, n_jobs: int, device: str
) -> Description:
    """Features of the readable images. ``kind`` is one of `KINDS`, or "auto"."""
    source = as_source(paths, min_side=256, bands=bands)
    found = scan(source, n_jobs=n_jobs, skip_unreadable=True)
    if kind in ("auto", "edges", "pixels"):
        greys = _grey_thumbnails(found, n_jobs)
    if kind in ("auto", "edges"):
        edges = edge_directions(greys)
    if kind == "auto":
        kind = "edges" if alignment(edges) > _ALIGNED else "texture"
    if kind == "edges":
        features = np.hstack([edges.real, edges.imag])
    elif kind == "pixels":
        features = greys.reshape(len(greys), -1)
    else:
        features = _network_features(found, kind, n_jobs, device)
    skipped = Skipped.among(paths, found.kept, found.unreadable)
    return Description(kind, features, [paths[row] for row in found.kept], skipped)


def edge_directions(greys: np.ndarray) -> np.ndarray:
    """(n, pixels) complex numbers at twice the gradient's angle, so that its sign has no effect."""
    down, across = np.gradient(np.log(greys.clip(0) + _DARK), axis=(1, 2))
    gradients = (across + 1j * down).reshape(len(greys), -1)
    return gradients**2 / (np.abs(gradients) ** 2 + _FLAT)


def alignment(edges: np.ndarray) -> float:
    """The mean correlation of two images' edges, less the direction that each has all over."""
    edges = edges - edges.mean(axis=1, keepdims=True)
    own = np.sum(np.abs(edges) ** 2, dtype=np.float64)
    all_pairs = np.sum(np.abs(edges.sum(axis=0)) ** 2, dtype=np.float64)
    return float((all_pairs - own) / max((len(edges) - 1) * own, 1e-9))


def _grey_thumbnails(found: Scan, n_jobs: int) -> np.ndarray:
    def shrink(chunk: ImageSource) -> list[np.ndarray]:
        images = (found.preprocessor.read(chunk, index) for index in range(len(chunk)))
        return [resize(image, (_SIDE, _SIDE)).mean(axis=2, dtype=np.float32) for image in images]

    return np.concatenate(list(map_chunks(shrink, found.source.chunks(64), n_jobs=n_jobs)))


def _network_features(found: Scan, ingredient: str, n_jobs: int, device: str) -> Any:
    sizing = INGREDIENTS[ingredient].sizing(Images(found.typical_shape, False, found.is_grey))
    recipe = Recipe("texture", {ingredient: 1.0}, {ingredient: sizing})
    return ImageFeatures(recipe=recipe, n_jobs=n_jobs, device=device).fit_matrix(found)
