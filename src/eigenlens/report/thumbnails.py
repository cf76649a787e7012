"""Pictures that lie within a page."""

import base64
import io
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from eigenlens._core.errors import InputError
from eigenlens._core.parallel import map_chunks, spans
from eigenlens.evaluation.named import NamedImages
from eigenlens.images.preview import preview
from eigenlens.images.source import as_source

THUMBNAIL_SIDE = 160


class Thumbnail(NamedTuple):
    name: str  # never an absolute path
    url: str  # empty for a file that has gone since it was scored


def thumbnails(
    model: Any,
    images: NamedImages,
    positions: Iterable[int],
    heatmaps: Mapping[int, Any] | None = None,
) -> dict[int, Thumbnail]:
    """The images at some positions, in the bands that the model sees, under any heat maps."""
    source = as_source(model.preprocessor_.source(images.source), min_side=THUMBNAIL_SIDE)
    distinct = list(dict.fromkeys(map(int, positions)))

    def draw(position: int) -> Thumbnail:
        name = images.short_name(images.names[position])
        try:
            if heatmaps and position in heatmaps:
                picture = heatmaps[position].over(source.take([position]), THUMBNAIL_SIDE)
                return Thumbnail(name, picture_url(np.asarray(picture)))
            return Thumbnail(name, picture_url(preview(source.read(position), THUMBNAIL_SIDE)))
        except InputError:
            return Thumbnail(name, "")

    def draw_span(span: range) -> list[Thumbnail]:
        return [draw(distinct[i]) for i in span]

    drawn = map_chunks(draw_span, spans(len(distinct), 8), n_jobs=model.n_jobs)
    return dict(zip(distinct, (one for chunk in drawn for one in chunk), strict=True))


def picture_url(pixels: np.ndarray) -> str:
    """RGB bytes as a JPEG in a data URL."""
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "JPEG", quality=85)
    return data_url("image/jpeg", file.getvalue())


def data_url(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"
