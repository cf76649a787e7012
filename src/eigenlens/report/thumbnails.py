"""Small pictures for people to look at, from images of any depth and any number of bands."""

import base64
import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

from eigenlens._core.errors import InputError
from eigenlens._core.parallel import map_chunks
from eigenlens.images.resize import resize
from eigenlens.images.source import as_source

THUMBNAIL_SIDE = 160


def preview(image: np.ndarray, longest_side: int) -> np.ndarray:
    """An (H, W, C) image as RGB bytes. Deep data is stretched, and the first bands are shown."""
    image = image[..., :3] if image.shape[2] >= 3 else image[..., :1]
    if (factor := longest_side / max(image.shape[:2])) < 1:
        height, width = (max(1, round(side * factor)) for side in image.shape[:2])
        image = resize(image, (height, width))
    if image.dtype != np.uint8:
        low, high = np.percentile(image, [0.5, 99.5])
        image = ((image - low) * (255 / (high - low or 1))).clip(0, 255).astype(np.uint8)
    return np.ascontiguousarray(np.broadcast_to(image, (*image.shape[:2], 3)))


def thumbnails(model: Any, paths: Sequence[str]) -> dict[str, str]:
    """A data URL for each file; an empty one for a file that has gone since it was scored."""

    def encode(path: str) -> str:
        try:
            image = as_source([path], min_side=THUMBNAIL_SIDE, bands=model.bands).read(0)
        except InputError:
            return ""
        file = io.BytesIO()
        Image.fromarray(preview(image, THUMBNAIL_SIDE)).save(file, "JPEG", quality=85)
        return data_url("image/jpeg", file.getvalue())

    distinct = list(dict.fromkeys(paths))
    return dict(zip(distinct, map_chunks(encode, distinct, n_jobs=model.n_jobs), strict=True))


def data_url(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"
