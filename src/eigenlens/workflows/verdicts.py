"""A stream of verdicts, one row an image, from a model of any kind."""

import os
from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice, tee
from typing import Any

from eigenlens._core.results import Result, Skipped
from eigenlens.evaluation.named import NamedImages

OnRows = Callable[[list[Any]], None]

_LISTED_AHEAD = 10_000


class Verdicts(Result):
    """The verdicts so far, from `predict`.

    Attributes
    ----------
    rows : list
        Empty if they went to ``on_rows``. ``pandas.DataFrame(result.rows)`` makes a table of them.
    counts : collections.Counter
        The images that were given each label.
    n_images, n_unreadable : int
    cautions : list of Caution
        The model's own, and one of kind "shift" if the images as a whole have drifted.
    """

    row_type: Any  # a named tuple with a path, a label and an error, whose fields are the columns
    unused_fields: Sequence[str] = ()
    probability_names: Sequence[str] = ()

    def __init__(self, model: Any, on_rows: OnRows | None) -> None:
        self.model = model
        self.rows: list[Any] = []
        self.counts: Counter[str] = Counter()
        self.n_images = self.n_unreadable = 0
        self._on_rows = on_rows or self.rows.extend

    def add(self, images: Any) -> None:
        """Judge further images, such as a camera's next frames, as part of the same batch.

        Parameters
        ----------
        images : as for `predict`
        """
        images, paths, originals = self._with_paths(images)
        for part in self._assess(images):
            given = list(islice(paths, len(part.names)))
            rows = self._rows_of(part, given, list(islice(originals, len(given))))
            for row, error in part.errors.items():
                rows[row] = self.row_type(given[row], error=Skipped.of(given[row], error).reason)
            self.n_images += len(rows)
            self.n_unreadable += len(part.errors)
            self.counts.update(row.label for row in rows if row.error is None)
            self._on_rows(rows)

    def facts(self) -> dict[str, Any]:
        """:meta private:"""
        rows = {"predictions": list(map(self.entry, self.rows))} if self.rows else {}
        return rows | {"n_images": self.n_images, "n_unreadable": self.n_unreadable}

    def in_use(self, entry: dict[str, Any]) -> dict[str, Any]:
        """:meta private:"""
        return {name: value for name, value in entry.items() if name not in self.unused_fields}

    @abstractmethod
    def entry(self, row: Any) -> dict[str, Any]:
        """A row as the JSON has it."""

    @abstractmethod
    def remarks(self) -> list[str]:
        """What there is to say after the last row."""

    @abstractmethod
    def _assess(self, images: Any) -> Iterator[Any]:
        """The model's assessments, each with ``names`` and ``errors``."""

    @abstractmethod
    def _rows_of(self, part: Any, paths: list[str], images: list[Any]) -> list[Any]:
        """A row for each image of an assessment. Those of unusable images are replaced later."""

    def _with_paths(self, images: Any) -> tuple[Any, Iterator[str], Iterator[Any]]:
        """The images as ``assess`` takes them, their names, and each again in a batch of one."""
        if isinstance(images, Iterator):
            first = list(islice(images, _LISTED_AHEAD))
            if len(first) == _LISTED_AHEAD:
                images, given, originals = tee(chain(first, images), 3)
                return images, _names(given), ([image] for image in originals)
            images = first  # a known number is shared out evenly, and its progress bar has an end
        named = NamedImages(images)
        return named.source, iter(named.names.tolist()), named.source.chunks(1)


def _names(images: Iterable[Any]) -> Iterator[str]:
    for number, image in enumerate(images):
        yield os.fsdecode(image) if isinstance(image, str | os.PathLike) else f"image {number}"
