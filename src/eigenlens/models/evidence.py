"""Where in an image a classifier finds the evidence for a class.

Features are functions of sums over the pixels. Leaning those sums a little toward one cell's shows
how a score would change, to first order, if all of the image were like that cell.
"""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from eigenlens._core.errors import InputError
from eigenlens._core.matrix import stack
from eigenlens._core.parallel import map_chunks
from eigenlens.features.cells import Cells
from eigenlens.features.planes import as_planes
from eigenlens.images.preprocess import resize_all
from eigenlens.images.resize import resize
from eigenlens.images.source import ImageSource

_MOST_CELLS, _MOST_VALUES = 144, 2**24  # of one image: cells, and cells times features
_LEAN = 0.05


class Evidence:
    """The evidence of one fitted `ImageClassifier`."""

    def __init__(self, model: Any) -> None:
        if others := [own.describe() for own in model.union_.extractors if not own.has_cell_sums]:
            raise InputError(
                f"This model's evidence cannot be mapped: the features of {others[0]} are not sums "
                "over pixels."
            )
        self.model, self.union = model, model.union_
        self.n_cells = min(_MOST_CELLS, _MOST_VALUES // self.union.of_example().shape[1])

    def maps(self, source: ImageSource, classes: Any) -> list[np.ndarray]:
        """See `ImageClassifier.explain`."""
        wanted = np.ravel(classes).tolist()
        positions = {name: number for number, name in enumerate(self.model.classes_.tolist())}
        if unknown := [name for name in wanted if name not in positions]:
            raise InputError(f"The model has no class {unknown[0]!r}.")
        if len(wanted) not in (1, len(source)):
            raise InputError(f"There are {len(source)} images, but {len(wanted)} classes.")
        labels = [positions[name] for name in wanted] * (len(source) // len(wanted))
        return [np.maximum(resize(*found), 0) for found in self.each(source.chunks(1), labels)]

    def each(self, images: Iterable[Any], labels: Sequence[int]) -> list[tuple[np.ndarray, Any]]:
        """For batches of one image each: the `gains` of a class, and the image's own shape."""

        def explain(pairs: list[tuple[Any, int]]) -> tuple[np.ndarray, Any]:
            source = self.union.preprocessor.source(pairs[0][0])
            image, shape = source.read_with_shape(0)
            image = self.union.preprocessor.apply(
                image, source.name(0), is_array=source.is_array(0)
            )
            return self.gains(image, pairs[0][1]), shape

        pairs = ([pair] for pair in zip(images, labels, strict=True))
        n_jobs = self.model.n_jobs
        return list(map_chunks(explain, pairs, n_jobs=n_jobs, task="Explaining", total=len(labels)))

    def gains(self, image: np.ndarray, label: int) -> np.ndarray:
        """For each cell of a preprocessed image, how much it raises the score of a class."""
        stretch = np.clip(math.sqrt(image.shape[0] / image.shape[1]), 1 / 3, 3)
        grid = [
            max(2, round(math.sqrt(self.n_cells) * factor)) for factor in (stretch, 1 / stretch)
        ]
        mixtures, segments = _mixtures(*grid), []
        resized = resize_all([image], self.union.sizings)
        for extractor, images in zip(self.union.extractors, resized, strict=True):
            planes = as_planes(images)[0]
            ys, xs = (np.linspace(0, n, k + 1) for n, k in zip(planes.shape[1:], grid, strict=True))
            sums = extractor.cell_sums(planes, Cells(ys, xs, planes.shape[1:]))
            segments += extractor.from_sums([mixtures @ s.reshape(-1, s.shape[2]) for s in sums])
        scores = self.model.score_features(self.union.reweigh(stack(segments)))
        own = scores[:, label] - scores.mean(axis=1)
        return ((own - own.mean()) / _LEAN).reshape(grid).astype(np.float32)


def _mixtures(n_rows: int, n_columns: int) -> np.ndarray:
    """(cells, cells) weights of the cells' sums, leaning toward each cell in turn.

    One cell holds too few codes to go by, so its neighbours have a share in the lean.
    """
    down, across = (
        np.maximum(2 - np.abs(np.arange(n) - np.arange(n)[:, None]), 0) for n in (n_rows, n_columns)
    )
    near = np.kron(down, across)
    weights = 1 - _LEAN + _LEAN * len(near) * near / near.sum(axis=1, keepdims=True)
    return weights.astype(np.float32)
