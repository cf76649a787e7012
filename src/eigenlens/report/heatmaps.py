"""Heat maps laid over pictures: a detector's anomalies, or a classifier's evidence."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, count
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageDraw
from PIL.PngImagePlugin import PngInfo

from eigenlens._core.errors import InputError
from eigenlens._core.parallel import map_chunks, spans
from eigenlens.images.preprocess import Preprocessor
from eigenlens.images.preview import preview
from eigenlens.images.resize import resize
from eigenlens.images.source import ImageSource
from eigenlens.models.anomaly_results import AnomalyAssessment
from eigenlens.storage.atomic import StrPath, atomic_write
from eigenlens.storage.file_kinds import objection

_LONGEST_SIDE = 4096
# From clear through yellow to red, and never so opaque that it hides what it points at.
_STOPS = np.array([[255, 235, 60, 0], [255, 200, 0, 70], [255, 110, 0, 85], [230, 0, 40, 90]])
_PALETTE = np.column_stack(
    [np.interp(np.linspace(0, 3, 256), range(4), values) for values in _STOPS.T]
).astype(np.uint8)
_BOX_COLOR = 230, 0, 40


class Heatmap(NamedTuple):
    """What to lay over a picture. Each array covers the whole picture, at any resolution."""

    values: np.ndarray  # (h, w)
    low: float  # at or below this the picture shows as it is
    high: float  # at or above this it is red
    boxes: Sequence[tuple[int, int, int, int]] = ()  # left, top, right, bottom in its own pixels

    @classmethod
    def of_anomalies(cls, part: AnomalyAssessment, row: int) -> "Heatmap":
        """On a detector's fixed scale: yellow at the threshold, and red at twice that."""
        level, boxes = max(part.threshold, 1), [region.box for region in part.regions(row)]
        return cls(part.cell_maps[row], level / 2, 2 * level, boxes)

    def over(self, image: ImageSource, longest_side: int = _LONGEST_SIDE) -> Image.Image:
        """The one image of a source, in RGB, under this map and its boxes."""
        pixels, (height, width) = image.read_with_shape(0)
        picture = Image.fromarray(preview(pixels, longest_side))
        shares = (resize(self.values, picture.size[::-1]) - self.low) / (self.high - self.low)
        colors = Image.fromarray(_PALETTE[(shares.clip(0, 1) * 255).astype(np.uint8)])
        picture.paste(colors, mask=colors)
        zoom, pen = [picture.width / width, picture.height / height] * 2, ImageDraw.Draw(picture)
        for box in self.boxes:
            corners = np.multiply(np.subtract(box, [0, 0, 1, 1]), zoom).tolist()
            pen.rectangle(corners, outline=_BOX_COLOR, width=1 + min(picture.size) // 400)
        return picture


class HeatmapFolder:
    """Writes a PNG for each image, named after it. No name is used twice."""

    def __init__(self, folder: StrPath, preprocessor: Preprocessor, n_jobs: int | None) -> None:
        self.folder, self.n_jobs = Path(folder), n_jobs
        self._reader = replace(preprocessor, min_side=None)  # the model's bands, at full size
        self._taken: set[str] = set()
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"Cannot make the folder {folder}: {error.strerror}.") from None

    def write(self, entries: Sequence[tuple[str, Any, Heatmap]]) -> list[str]:
        """Each entry has an image's name, a batch of that image alone, and its map."""
        paths = [self._path_for(name) for name, _, _ in entries]
        signature = PngInfo()  # lets a later run replace it, as it may no other image
        signature.add_text("Software", "eigenlens")

        def draw(rows: range) -> None:
            for row in rows:
                _, image, heatmap = entries[row]
                picture = heatmap.over(self._reader.source(image))
                with atomic_write(paths[row]) as file:
                    picture.save(file, "PNG", compress_level=1, pnginfo=signature)

        list(map_chunks(draw, spans(len(entries), 1), n_jobs=self.n_jobs))
        return list(map(str, paths))

    def _path_for(self, name: str) -> Path:
        """For scratch/001.jpg: 001.png, or else scratch-001.png, or else scratch-001-2.png."""
        stem = Path(name).stem[:100]
        longer = f"{Path(name).absolute().parent.name[:100]}-{stem}"
        stems = chain([stem, longer], (f"{longer}-{number}" for number in count(2)))
        path = next(filter(self._is_free, (self.folder / f"{one}.png" for one in stems)))
        self._taken.add(path.name.casefold())
        return path

    def _is_free(self, path: Path) -> bool:
        """An earlier run's picture may be replaced, but nothing else."""
        is_foreign = path.exists() and (path.is_dir() or objection(path, "picture") is not None)
        return not is_foreign and path.name.casefold() not in self._taken
