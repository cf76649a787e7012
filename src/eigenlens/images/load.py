"""Read files into one array."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from eigenlens._core.checks import check_pair
from eigenlens._core.errors import InputError
from eigenlens._core.parallel import map_chunks, spans
from eigenlens.images.resize import resize
from eigenlens.images.scan import scan
from eigenlens.images.source import as_source

_SMALLEST_MIN_SIDE = 256


def load_images(
    paths: Any,
    *,
    size: int | tuple[int, int] | None = None,
    bands: Sequence[int] | None = None,
    n_jobs: int | None = -1,
) -> np.ndarray:
    """Read images into one array, upright and with transparency laid on white.

    Parameters
    ----------
    paths : sequence of paths
        Arrays and PIL images are taken too.
    size : int or (height, width), optional
        Resize each image to this. Without it, all must have one size.
    bands : sequence of int, optional
        The channels to keep, counted from 1. By default, all.
    n_jobs : int, default=-1
        Threads that decode; -1 is every core.

    Returns
    -------
    images : ndarray of shape (n, height, width, channels)
        uint8 for 8-bit pictures. Deeper files give float32 and keep their values, so that sets
        loaded apart stay on one scale; a mix of both gives float32 from 0 to 1. Grey files have
        one channel, or three among colour files.

    Raises
    ------
    UnreadableImageError
        Names the first file that cannot be read.
    """
    wanted = None if size is None else check_pair("size", size)
    min_side = None if wanted is None else max(_SMALLEST_MIN_SIDE, 2 * max(wanted))
    found = scan(as_source(paths, min_side=min_side, bands=bands), n_jobs=n_jobs)
    source, shapes = found.source, found.shapes
    if wanted is None and (other := int((shapes != shapes[0]).any(axis=1).argmax())):
        raise InputError(
            f"The images differ in size, so give size: {source.name(0)} is "
            f"{tuple(shapes[0].tolist())} and {source.name(other)} is "
            f"{tuple(shapes[other].tolist())}."
        )
    height, width = wanted or shapes[0].tolist()
    is_eight_bit = found.any_bytes or (found.preprocessor.low, found.preprocessor.high) == (0, 1)
    dtype = np.uint8 if is_eight_bit and found.all_levels else np.float32
    images = np.empty((len(source), height, width, found.preprocessor.n_channels), dtype)

    def fill(span: range) -> None:
        for i in span:
            if not is_eight_bit:
                images[i] = resize(source.read(i), (height, width))
                continue
            image = resize(found.preprocessor.read(source, i), (height, width))
            images[i] = image if dtype == np.uint8 else image.clip(0, 255) / np.float32(255)

    for _ in map_chunks(fill, spans(len(source), 64), n_jobs=n_jobs):
        pass
    return images
