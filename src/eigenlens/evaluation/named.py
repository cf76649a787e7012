"""Images under the names that the user knows them by."""

import os
from collections.abc import Iterator
from functools import cached_property
from itertools import takewhile
from pathlib import PurePath
from typing import Any

import numpy as np

from eigenlens.images.source import as_source

_MOST_PARTS = 3  # of a short name, as in "class/patient/1.png"


class NamedImages:
    """Images in any form. ``names`` has each file's path as it was given, or else "image 3"."""

    def __init__(self, images: Any) -> None:
        images = list(images) if isinstance(images, Iterator) else images
        self.source = as_source(images)
        self.names = np.array([self.source.name(i) for i in range(len(self))], dtype=object)
        if not self.source.all_arrays and images is not self.source:
            given = np.ravel(images) if hasattr(images, "__array__") else images
            for i, image in enumerate(given):
                if isinstance(image, str | os.PathLike):
                    self.names[i] = os.fsdecode(image)

    def __len__(self) -> int:
        return len(self.source)

    def short_name(self, path: str) -> str:
        """Enough of a path to find the file within the set, but not to tell where the set lies."""
        parts = PurePath(path).parts
        shown = parts[max(min(self._n_shared_parts, len(parts) - 2), bool(PurePath(path).anchor)) :]
        return "/".join(shown[-_MOST_PARTS:])

    @cached_property
    def _n_shared_parts(self) -> int:
        levels = zip(*(PurePath(name).parts for name in self.names), strict=False)
        return sum(1 for _ in takewhile(lambda parts: len(set(parts)) == 1, levels))
