"""Choose a detector's size and layout: those that best find synthetic defects in good images."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from math import prod, sqrt
from typing import NamedTuple

import numpy as np

from eigenlens._core.parallel import map_chunks, spans
from eigenlens.features.energies import CELL, CellEnergies
from eigenlens.features.planes import as_planes
from eigenlens.images.preprocess import Preprocessor
from eigenlens.images.resize import resize
from eigenlens.images.source import ImageSource
from eigenlens.models.anomaly_normality import (
    LAYOUTS,
    calibrate,
    cross_fit,
    folds_of,
    one_of_each_first,
)
from eigenlens.models.anomaly_probes import with_probes
from eigenlens.models.anomaly_registration import Registration, moved

STEP = 4 * CELL  # sides are multiples of this, so that zones can tile them
MAX_AREA = 2**20  # a mean for each cell must fit in a model of 10 MB
USUAL_SIDE = 256
_LEAST_SIDE = 128
_N_FOR_FILTERS = 12  # images
_N_TRIED = 30
_N_PROBED = 12
# What a choice must gain, in the share of probes found, to be worth its time.
_LAYOUT_MARGIN = 0.03
_MARGIN_FROM_HALF = 0.15  # few cameras resolve single pixels, so half the size loses little
_MOST_FOUND = 0.9  # some probes change nothing, such as a patch of backdrop on the backdrop

Shape = tuple[int, int]


@dataclass(frozen=True)
class CellReader:
    """Reads images at an extractor's size, undoes their shifts, and encodes them."""

    preprocessor: Preprocessor
    registration: Registration
    extractor: CellEnergies

    @classmethod
    def learn(cls, source: ImageSource, preprocessor: Preprocessor, shape: Shape) -> "CellReader":
        """Learn at ``shape`` from the first images of ``source``."""
        preprocessor = replace(preprocessor, min_side=min(shape))
        sample = preprocessor.source(source).take(slice(_N_FOR_FILTERS))
        images = [resize(image, shape) for image in preprocessor.read_all(sample)]
        registration = Registration.learn(list(as_planes(images)))
        return cls(preprocessor, registration, CellEnergies().fit_sample(images, preprocessor))

    @property
    def shape(self) -> Shape:
        assert self.extractor.image_shape_ is not None
        return self.extractor.image_shape_

    def planes(self, image: np.ndarray) -> np.ndarray:
        """A preprocessed image as (C, H, W) at the working size."""
        return as_planes([resize(image, self.shape)])[0]

    def registered(self, planes: np.ndarray) -> np.ndarray:
        return moved(planes, *self.registration.shift_of(planes))

    def cells(self, planes: np.ndarray) -> np.ndarray:
        """(h, w, features)."""
        return self.extractor.encode(planes[None])[0]

    def read_into(
        self,
        out: np.ndarray,
        source: ImageSource,
        n_jobs: int | None,
        change: Callable[[np.ndarray, int], np.ndarray] = lambda planes, row: planes,
        task: str | None = None,
    ) -> np.ndarray:
        """Fill ``out`` with the cells of the images, each after ``change(planes, row)``."""
        source = self.preprocessor.source(source)

        def fill(rows: range) -> None:
            for row in rows:
                planes = self.registered(self.planes(self.preprocessor.read(source, row)))
                out[row] = self.cells(change(planes, row))

        list(map_chunks(fill, spans(len(source), 3), n_jobs=n_jobs, task=task, total=len(source)))
        return out

    def room_for(self, n_images: int) -> np.ndarray:
        """An empty array for their cells."""
        return np.empty((n_images, *self.extractor.cells_shape()), np.float32)


class Choice(NamedTuple):
    reader: CellReader
    layout: str
    found: float  # the chance that a synthetic defect scores above a good image


def candidate_shapes(native: Shape) -> list[Shape]:
    """From the area of 256x256 up to the native size or the largest area, each twice the last."""
    side = sqrt(prod(native))
    finest = min(max(side, _LEAST_SIDE), sqrt(MAX_AREA)) / side
    zooms = [zoom for zoom in USUAL_SIDE / side * np.array([1, 2]) if zoom < finest / 1.4]
    # A strip's short side must hold more than a few cells.
    wide_enough = [zoom for zoom in zooms if zoom * min(native) >= _LEAST_SIDE - STEP / 2]
    return [working_shape((zoom * native[0], zoom * native[1])) for zoom in [*wide_enough, finest]]


def working_shape(wanted: tuple[float, float]) -> Shape:
    """The nearest sides that are multiples of `STEP`, within the largest area."""
    steps = [max(1, round(side / STEP)) for side in wanted]
    longer = int(steps[1] > steps[0])
    steps[longer] = min(steps[longer], MAX_AREA // STEP**2 // steps[1 - longer])
    return STEP * steps[0], STEP * steps[1]


def choose(
    source: ImageSource,
    preprocessor: Preprocessor,
    groups: np.ndarray,
    native: Shape,
    shapes: list[Shape],
    layouts: list[str],
    n_jobs: int | None,
) -> Choice:
    """The layout is chosen at the first size. Later entries cost more, so they must find more."""
    rows = one_of_each_first(groups)[:_N_TRIED]
    trial = partial(_trial, source.take(rows), groups[rows], native, n_jobs)
    best, *others = trial(CellReader.learn(source, preprocessor, shapes[0]), layouts)
    for other in others:
        best = other if other.found > best.found + _LAYOUT_MARGIN else best
    for shape in shapes[1:]:
        is_halved = prod(best.reader.shape) > prod(native) / 5
        if (needed := best.found + _MARGIN_FROM_HALF * is_halved) < _MOST_FOUND:
            (other,) = trial(CellReader.learn(source, preprocessor, shape), [best.layout])
            best = other if other.found > needed else best
    return best


def _trial(
    source: ImageSource,
    groups: np.ndarray,
    native: Shape,
    n_jobs: int | None,
    reader: CellReader,
    layouts: list[str],
) -> list[Choice]:
    folds, probed = folds_of(groups), source.take(slice(_N_PROBED))
    centres: dict[int, np.ndarray] = {}

    def probe(planes: np.ndarray, row: int) -> np.ndarray:
        planes, centres[row] = with_probes(planes, sqrt(planes[0].size / prod(native)), row)
        return planes

    cells = reader.read_into(reader.room_for(len(source)), source, n_jobs)
    probes = reader.read_into(reader.room_for(len(probed)), probed, n_jobs, probe)
    kinds = dict.fromkeys(kind for layout in layouts for kind in LAYOUTS[layout])
    fits = {kind: cross_fit(kind, cells, folds, n_jobs) for kind in kinds}
    distances = {kind: fit.gaussians.distances(probes) for kind, fit in fits.items()}
    down, across = np.array([centres[row] // CELL for row in sorted(centres)], int).T
    choices = []
    for layout in layouts:
        normality, scores = calibrate([fits[kind] for kind in LAYOUTS[layout]], folds, len(folds))
        maps = normality.standardised([distances[kind] for kind in LAYOUTS[layout]])
        peaks = maps[np.arange(len(probed)), down, across]
        choices.append(Choice(reader, layout, float((peaks[..., None] > scores).mean())))
    return choices
