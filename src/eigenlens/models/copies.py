"""Perturbed copies of training images, which show a head what not to learn."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from eigenlens._core.matrix import StackedMatrix, concatenate, dense, merged
from eigenlens._core.parallel import even_size, map_chunks, spans
from eigenlens.features.union import WeightedUnion
from eigenlens.images.perturb import Perturbation
from eigenlens.images.source import ImageSource

_N_COPIES, _N_SMALL_COPIES = 360, 720
_SMALL = 80**2  # pixels; such images cost less, and a change of capture does more to them
_MOST_VALUES = 2**25  # in their differences, which are dense
_CHUNK = 32


@dataclass(frozen=True)
class Copies:
    """Copy ``i`` is of the training image at ``rows[i]``. Its number alone seeds it."""

    source: ImageSource
    rows: np.ndarray
    kinds: list[Perturbation]

    @classmethod
    def of(
        cls, source: ImageSource, rows: np.ndarray, kinds: list[Perturbation], union: WeightedUnion
    ) -> "Copies":
        """Copies of ``rows`` in turn: of a small set, one of each kind for each image."""
        is_small = max(sizing.area() for sizing in union.sizings) < _SMALL
        most = _N_SMALL_COPIES if is_small else _N_COPIES
        most = min(most, _MOST_VALUES // union.of_example().shape[1]) if kinds else 0
        return cls(source, np.resize(rows, min(most, len(rows) * len(kinds))), kinds)

    def extract(self, union: WeightedUnion, numbers: range, n_jobs: int | None) -> StackedMatrix:
        """The features of some of the copies."""
        size = even_size(len(numbers), min(_CHUNK, union.chunk_size(len(numbers), n_jobs)), n_jobs)
        chunks = [numbers[span.start : span.stop] for span in spans(len(numbers), size)]
        results = map_chunks(
            partial(self._extract_chunk, union),
            chunks,
            n_jobs=n_jobs,
            task="Perturbing images",
            total=len(numbers),
        )
        return concatenate(results, len(numbers))

    def _extract_chunk(self, union: WeightedUnion, numbers: range) -> StackedMatrix:
        n_images, copies = len(np.unique(self.rows)), []
        for number in numbers:
            kind = self.kinds[sum(divmod(number, n_images)) % len(self.kinds)]
            image = union.preprocessor.read(self.source, self.rows[number])
            copies.append(kind(image, np.random.default_rng(number)))
        return union(copies)


def differences(copies: StackedMatrix, originals: StackedMatrix) -> np.ndarray:
    """Dense rows of ``copies`` less ``originals``, both under the originals' factors."""
    weighed = StackedMatrix(copies.segments, originals.factors)
    return dense(merged(weighed).to_array() - merged(originals).to_array())
