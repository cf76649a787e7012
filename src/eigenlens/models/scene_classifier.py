"""The classifier that learns from labelled scenes, and judges every pixel."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator

from eigenlens._core.cautions import Caution
from eigenlens._core.checks import check_integer, check_positive
from eigenlens._core.errors import InputError
from eigenlens._core.inputs import expect_classes
from eigenlens._core.parallel import map_chunks
from eigenlens._core.state import Saveable, expect, expect_array, expect_type
from eigenlens.features.surroundings import WINDOW_SIZES, Surroundings
from eigenlens.heads.pixels import PixelHead
from eigenlens.images.georeference import reproject
from eigenlens.images.raster import Window
from eigenlens.images.reading import Reading
from eigenlens.images.source import check_bands
from eigenlens.labels.scenes import LabelledPixels, LabelledScenes
from eigenlens.models.scene import classify_scene
from eigenlens.models.scene_folds import make_folds
from eigenlens.models.scene_mappers import block_side, checked_sample
from eigenlens.models.scene_selection import Sample, SceneValidation, at_temperature, select_window

_N_PIXELS, _N_VALIDATED = 60_000, 16_000
_N_PIECES, _PIECE_REACH = 64, 24
_APART = 1e9  # pixels, between scenes that do not say where they lie


class SceneClassifier(BaseEstimator, Saveable):
    """Classify each pixel of a scene by its own bands and its surroundings.

    >>> model = SceneClassifier().fit("scene.tif", "polygons.gpkg")  # doctest: +SKIP
    >>> map_scene(model, "scene.tif", "map.tif")  # doctest: +SKIP

    Parameters
    ----------
    window_size : int, optional
        The side of the window around a pixel, which is rounded down to 1, 3, 16, 32, 64, 128 or
        200. By default it is chosen by validation.
    bands : list of int, optional
        The bands to use, counted from 1. By default, all.
    random_state : int, default=0
        Seeds the sample of pixels and the head's random units.
    n_jobs : int, default=-1
        Threads; -1 is every core.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    class_counts_ : ndarray of shape (n_classes,)
        The labelled pixels of each class.
    window_size_ : int
    validation_ : SceneValidation or None
        With ``accuracy`` and ``mean_iou``. None if the labels lie too close to hold any out.
    cautions_ : list of Caution
        What training found in the labels.
    """

    def __init__(
        self,
        *,
        window_size: int | None = None,
        bands: Any = None,
        random_state: int = 0,
        n_jobs: int | None = -1,
    ) -> None:
        self.window_size = window_size
        self.bands = bands
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(
        self,
        scenes: Any,
        labels: Any,
        *,
        field: str | None = None,
        layer: str | None = None,
        unlabelled: Any = None,
        class_names: Any = None,
        no_data: float | None = None,
    ) -> Self:
        """Train on a sample of the labelled pixels.

        Parameters
        ----------
        scenes : path, PIL image, array of shape (H, W) or (H, W, C), folder, or list of those
        labels : path, PIL image, array of shape (H, W), folder, or list of those
            A file of polygons or points; or a label raster, or one for each scene. Masks in a
            folder are named as their scenes are.
        field : str, optional
            The shapes' field that holds the class. By default, one named "class" or "label".
        layer : str, optional
            Of a file that has several.
        unlabelled : value or list of values, optional
            Labels that are no class; ``[]`` for none. Masked, transparent and declared no-data
            pixels never have one. In masks with none of those, and over two values, the default
            is a negative value, or else 255 if the others count from 0, or else 0.
        class_names : list, dict or path, optional
            A name for each value of the labels. A list, or the lines of a file, count from 0.
        no_data : float, optional
            The value of missing pixels, in place of the one that the scenes declare.

        Returns
        -------
        self
        """
        seed = check_integer("random_state", self.random_state, 0, 2**32 - 1)
        sizes = list(WINDOW_SIZES)
        if self.window_size is not None:
            wanted = check_integer("window_size", self.window_size)
            sizes = [max(size for size in sizes if size <= wanted)]
        reading = Reading(bands=check_bands(self.bands))
        data = LabelledScenes(scenes, labels, reading, field=field, layer=layer, no_data=no_data)
        pixels = data.sample(_N_PIXELS, seed, unlabelled=unlabelled, class_names=class_names)
        rng = np.random.default_rng(seed)
        largest = Surroundings.learn(_pieces(data, pixels, rng), sizes[-1])
        features = _describe(data, pixels, largest, self.n_jobs)

        some = rng.permutation(len(features))[:_N_VALIDATED]
        places, scene_numbers = _places(data, pixels, some)
        counts = pixels.class_counts
        folds = make_folds(places, pixels.labels[some], counts, pixels.share, scene_numbers)
        self.surroundings_, self.validation_, temperature = select_window(
            [replace(largest, window_size=size) for size in sizes],
            Sample(features[some], pixels.labels[some], counts),
            folds,
            seed,
            self.n_jobs,
        )
        head = Sample(features, pixels.labels, counts).fit_head(
            self.surroundings_, slice(None), seed
        )
        self.head_ = at_temperature(head, temperature)
        self.novelty_limit_ = 2 * float(np.quantile(largest.novelty(features.T), 0.999)) + 9
        self.classes_, self.class_counts_, self.cautions_ = pixels.classes, counts, data.cautions
        return self

    def predict(self, scene: Any) -> np.ma.MaskedArray:
        """The likeliest class of each pixel. `map_scene` gives more, and takes any size.

        Parameters
        ----------
        scene : path, PIL image, or array of shape (H, W) or (H, W, C)

        Returns
        -------
        labels : masked array of shape (H, W)
            Masked where the scene has no data.
        """
        numbers = classify_scene(self, scene).store.whole("labels")
        return np.ma.masked_array(self.classes_[np.maximum(numbers, 1) - 1], numbers == 0)

    @property
    def window_size_(self) -> int:
        return self.surroundings_.window_size

    def check_state(self) -> None:
        expect_classes(self.classes_)
        expect_array("class_counts_", self.class_counts_, self.classes_.shape, "i")
        expect_type("the features", self.surroundings_, Surroundings)
        expect_type("the head", self.head_, PixelHead)
        expect_type("the validation", self.validation_, SceneValidation | None)
        expect(all(isinstance(c, Caution) for c in self.cautions_), "a caution is no caution")
        check_positive("The novelty limit", self.novelty_limit_)
        check_bands(self.bands)
        sizes = len(self.head_.projection), len(self.head_.intercepts)
        expect(
            sizes == (self.surroundings_.n_features, len(self.classes_)), "the head does not fit"
        )
        if self.validation_ is not None:
            expect(len(self.validation_.confusion) == sizes[1], "the validation has other classes")


def _pieces(
    data: LabelledScenes, pixels: LabelledPixels, rng: np.random.Generator
) -> list[np.ndarray]:
    """Small windows around some of the labelled pixels."""
    chosen, pieces, names = np.sort(rng.permutation(len(pixels.labels))[:_N_PIECES]), [], {}
    for index in np.unique(pixels.scenes[chosen]):
        with data.open_scene(index) as scene:
            for place in pixels.places[chosen[pixels.scenes[chosen] == index]].tolist():
                spans = (
                    slice(max(0, at - _PIECE_REACH), min(at + _PIECE_REACH, length))
                    for at, length in zip(place, scene.shape, strict=True)
                )
                if (piece := scene.read(*spans).filled()[0]) is not None:
                    pieces.append(piece)
                    names[piece.shape[2]] = scene.name
    if len(names) > 1:
        found = " and ".join(f"{name} has {n_bands}" for n_bands, name in names.items())
        raise InputError(f"The scenes must have the same bands, but {found}.")
    return pieces


def _describe(
    data: LabelledScenes, pixels: LabelledPixels, surroundings: Surroundings, n_jobs: int | None
) -> np.ndarray:
    """The pixels' features, from only those blocks of the scenes that hold any."""
    features = np.empty((len(pixels.labels), surroundings.n_features), np.float32)

    def blocks() -> Iterator[list[tuple[np.ndarray, np.ndarray, Window]]]:
        for index in np.unique(pixels.scenes):
            own = np.flatnonzero(pixels.scenes == index)
            numbers = pixels.places[own] // block_side(surroundings) @ [2**31, 1]
            with data.open_scene(index) as scene:
                checked_sample(surroundings, scene)
                for number in np.unique(numbers):
                    places = pixels.places[rows := own[numbers == number]]
                    ends = places.min(axis=0).tolist(), (places.max(axis=0) + 1).tolist()
                    down, across = map(surroundings.reach, *ends, scene.shape)
                    yield [(rows, places - [down.start, across.start], scene.read(down, across))]

    def describe(block: list[tuple[np.ndarray, np.ndarray, Window]]) -> None:
        rows, places, window = block[0]
        filled = window.filled()[0]
        assert filled is not None  # only pixels with data were drawn
        features[rows] = surroundings.encode(filled).at(*places.T)

    list(map_chunks(describe, blocks(), n_jobs=n_jobs, task="Computing features"))
    return features


def _places(
    data: LabelledScenes, pixels: LabelledPixels, some: np.ndarray
) -> tuple[np.ndarray, np.ndarray | None]:
    """Some pixels' places on one grid; and their scenes, if those cannot show the same ground.

    Two dates of one field must be held out together.
    """
    places, scenes = pixels.places[some].astype(float), pixels.scenes[some]
    first, may_overlap = None, data.shares_labels
    for index in np.unique(scenes):
        own, place = scenes == index, data.georeferences[index]
        first = first or place
        if place is None or first is None:
            places[own, 1] += 0 if data.shares_labels else index * _APART
        elif place is not first:
            found = place.coordinates(*(places[own].T + 0.5))
            if place.crs and first.crs and place.crs != first.crs:
                found = reproject(place.crs, first.crs, *found) or found
            places[own], may_overlap = np.floor(np.column_stack(first.places(*found))), True
    return places, None if may_overlap else scenes
