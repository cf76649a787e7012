"""The one pass over a training set: what can be read, how large it is, and on what scale."""

import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import partial
from typing import Any

import numpy as np

from eigenlens._core.errors import InputError, UnreadableImageError
from eigenlens._core.parallel import map_chunks
from eigenlens.images.decode import Decoded
from eigenlens.images.layout import is_grey
from eigenlens.images.levels import as_levels, eight_bit_twin
from eigenlens.images.missing import EMPTY
from eigenlens.images.preprocess import BRIGHT, FULL_SIXTEEN_BITS, Preprocessor, count_channels
from eigenlens.images.reading import Alpha
from eigenlens.images.source import ImageSource


@dataclass(frozen=True)
class Scan:
    """What `scan` found. Arrays have one row for each readable image."""

    source: ImageSource  # the readable images, with decoded pixels cached
    kept: np.ndarray  # their positions in the input
    unreadable: list[UnreadableImageError]
    shapes: np.ndarray  # (n, 2): height and width before any shrinking
    preprocessor: Preprocessor
    is_grey: bool  # every image has one channel, or three equal ones
    any_bytes: bool  # some image is uint8
    all_levels: bool  # every image is an 8-bit picture, whatever its type
    digests: np.ndarray

    @property
    def typical_shape(self) -> tuple[int, int]:
        """The median height and width."""
        height, width = np.sort(self.shapes, axis=0)[len(self.shapes) // 2].tolist()
        return height, width

    def take(self, rows: np.ndarray) -> "Scan":
        """The same findings, for the images at ``rows`` in that order."""
        own = {name: getattr(self, name)[rows] for name in ("kept", "shapes", "digests")}
        return replace(self, source=self.source.take(rows), **own)

    def in_content_order(self) -> "Scan":
        """Sorted by the pictures' hashes: a fair shuffle, whatever order they came in."""
        return self.take(np.argsort(self.digests, kind="stable"))


class _Depth(IntEnum):
    BYTES = 0  # uint8
    SMALL_INTEGERS = 1  # 0 to 255 in a wider type
    WIDENED = 2  # 8-bit levels spread over 16 bits
    INTEGERS = 3
    WHOLE_FLOATS = 4  # whole numbers from 0 to 255
    BINARY_FLOATS = 5  # zeros and ones: black and white, or very dark on a scale to 255
    FLOATS = 6


_FACTS = np.dtype(
    [
        ("height", "i8"),
        ("width", "i8"),
        ("n_channels", "i8"),
        ("is_array", "?"),
        ("alpha", "U12"),  # what a band that is marked so looks like, if there is one
        ("is_grey", "?"),
        ("digest", "u8"),
        ("is_levels", "?"),
        ("depth", "u1"),
        ("low", "f8"),
        ("high", "f8"),
    ]
)


@dataclass
class _Chunk:
    source: ImageSource
    cache_bytes: int

    def __len__(self) -> int:
        return len(self.source)

    def __reduce__(self) -> Any:
        return _Chunk, (self.source, 0)  # a cluster's workers send no pixels back


@dataclass
class _Findings:
    facts: Any = None
    unreadable: dict[int, UnreadableImageError] = field(default_factory=dict)
    decoded: dict[int, Decoded] = field(default_factory=dict)


def scan(
    source: ImageSource,
    *,
    n_jobs: int | None,
    skip_unreadable: bool = False,
    cache_bytes: int = 400_000_000,
) -> Scan:
    """Read every image once; twice if some, judged alone, would take another view of alpha.

    Nothing that is found depends on their order.
    """
    size = 512 if source.all_arrays else min(64, max(1, len(source) // 16))
    room = cache_bytes

    def chunks() -> Iterator[_Chunk]:
        for chunk in source.chunks(size):
            yield _Chunk(chunk, min(room, cache_bytes // 4))  # several are in flight at once

    facts, unreadable, decoded = [], {}, {}
    read = partial(_read_chunk, skip_unreadable=skip_unreadable)
    results = map_chunks(
        read, chunks(), n_jobs=n_jobs, task="Reading images", total=len(source), remote=True
    )
    for number, findings in enumerate(results):
        facts.append(findings.facts)
        unreadable.update({number * size + i: error for i, error in findings.unreadable.items()})
        for i, (image, shape) in findings.decoded.items():
            if image.nbytes <= room:
                decoded[number * size + i] = image, shape
                room -= image.nbytes
    table = np.concatenate(facts)
    if source.reading.alpha == "auto" and (alpha := _learn_alpha(table)) != "auto":
        source = source.with_reading(source.reading._replace(alpha=alpha))
        if not np.isin(table["alpha"], ("", alpha)).all() or any(
            map(_is_empty, unreadable.values())
        ):
            decoded.clear()
            return scan(
                source, n_jobs=n_jobs, skip_unreadable=skip_unreadable, cache_bytes=cache_bytes
            )
    if unreadable and not skip_unreadable:
        raise next(iter(unreadable.values()))
    if len(unreadable) == len(source):
        first = unreadable[0]
        raise InputError(f"No image could be read; the first is {first.path}: {first.reason}")
    kept = np.delete(np.arange(len(source)), list(unreadable))
    readable = (source.with_cache(decoded) if decoded else source).take(kept)
    return Scan(
        source=readable,
        kept=kept,
        unreadable=list(unreadable.values()),
        shapes=np.column_stack([table["height"], table["width"]]),
        preprocessor=_learn_preprocessor(table, readable),
        is_grey=bool(table["is_grey"].all()),
        any_bytes=bool((table["depth"] == _Depth.BYTES).any()),
        all_levels=bool(table["is_levels"].all()),
        digests=table["digest"].copy(),
    )


def digest(image: np.ndarray) -> int:
    """A 64-bit hash of an (H, W, C) picture, whatever type it is stored in, and grey or RGB."""
    twin = eight_bit_twin(image)
    return _hash(image if twin is None else twin[0], is_grey(image))


def _hash(image: np.ndarray, grey: bool) -> int:
    values = np.ascontiguousarray(
        image[..., :1] if grey else image, np.uint8 if image.dtype == np.uint8 else "<f4"
    )
    data, middle = values.reshape(-1).data, values.size // 2
    # Two CRCs cost under half of any hash in hashlib, and nothing rests on secrecy.
    first = zlib.crc32(data[:middle], zlib.crc32(b"%d %d %d" % values.shape))
    return zlib.crc32(data[middle:], first) << 32 | first


def _read_chunk(chunk: _Chunk, *, skip_unreadable: bool) -> _Findings:
    source, room = chunk.source, chunk.cache_bytes
    findings, rows = _Findings(), []
    for i in range(len(source)):
        try:
            image, shape, alpha = source.decode(i)
        except UnreadableImageError as error:
            if not (skip_unreadable or _is_empty(error)):  # its alpha may yet prove a band
                raise
            # A new error, since the traceback would keep the decoder's buffers alive.
            findings.unreadable[i] = UnreadableImageError(error.path, error.reason)
            continue
        rows.append((*shape, image.shape[2], source.is_array(i), alpha or "", *_describe(image)))
        is_view = source.is_array(i) and image.shape[:2] == shape
        if not is_view and image.nbytes <= room:
            findings.decoded[i] = image, shape
            room -= image.nbytes
    findings.facts = np.array(rows, _FACTS)
    return findings


def _describe(image: np.ndarray) -> tuple[bool, int, bool, int, float, float]:
    grey = is_grey(image)
    if image.dtype == np.uint8:
        return grey, _hash(image, grey), True, _Depth.BYTES, 0, 255
    pixels, white = eight_bit_twin(image) or (image, None)
    if image.dtype.kind == "f":
        depth = _Depth.WHOLE_FLOATS if white == 255 else _Depth.FLOATS
        if white == 1 and as_levels(image, 255) is not None:
            depth = _Depth.BINARY_FLOATS
    else:
        depth = {255: _Depth.SMALL_INTEGERS, 65535: _Depth.WIDENED, None: _Depth.INTEGERS}[white]
    return grey, _hash(pixels, grey), white is not None, depth, image.min(), image.max()


def _is_empty(error: UnreadableImageError) -> bool:
    return error.reason.startswith(EMPTY)


def _learn_alpha(table: np.ndarray) -> Alpha:
    """What most of the bands that are marked as alpha look like. Blank ones have no say."""
    n_bands, n_clear = (
        np.count_nonzero(table["alpha"] == kind) for kind in ("band", "transparency")
    )
    if n_bands or n_clear:
        return "band" if n_bands > n_clear else "transparency"
    return "band" if np.isin(table["n_channels"], (2, 4)).any() else "auto"


def _learn_preprocessor(table: np.ndarray, source: ImageSource) -> Preprocessor:
    channels, name = table["n_channels"], source.name
    fewest, most = int(channels.argmin()), int(channels.argmax())
    if channels[fewest] != channels[most] and not np.isin(channels, (1, 3)).all():
        odd = int(np.isin(channels, (1, 3)).argmin())
        other = most if channels[odd] == channels[fewest] else fewest
        raise InputError(
            f"The images differ in their channels: {name(odd)} has "
            f"{count_channels(channels[odd])} and {name(other)} has {channels[other]}, "
            "so choose the same ones from each with bands."
        )
    n_channels = int(channels[most])
    low, high = _learn_range(table, name)
    peaks = np.maximum(-table["low"], table["high"])
    is_faint = (table["depth"] == _Depth.FLOATS) & (peaks <= 1)
    return Preprocessor(
        n_channels=n_channels,
        low=low,
        high=high,
        mixes_grey=bool((channels[table["is_array"]] != n_channels).any()),
        has_faint=bool(is_faint.any() and max(-low, high) >= BRIGHT),
        bands=source.bands,
        min_side=source.min_side,
        alpha=source.reading.alpha,
        as_displayed=source.reading.as_displayed,
    )


def _learn_range(table: np.ndarray, name: Callable[[int], str]) -> tuple[float, float]:
    depth, lows, highs = table["depth"], table["low"], table["high"]
    is_unit = (depth >= _Depth.BINARY_FLOATS) & (lows >= 0) & (highs <= 1)
    is_eight_bit = (depth <= _Depth.WIDENED) | is_unit
    if (depth == _Depth.SMALL_INTEGERS).all():  # perhaps dim deep data, which may go higher
        return 0.0, 255.0
    if is_eight_bit.all():
        return 0.0, 1.0
    low, high = float(lows.min()), float(highs.max())
    has_bytes = (depth == _Depth.BYTES).any()
    is_faint = is_unit & (depth == _Depth.FLOATS)  # would be black on either scale below
    if low >= 0 and not (has_bytes and is_faint.any()):
        if high <= 255 and (high > 127 or (depth == _Depth.WHOLE_FLOATS).any()):
            return 0.0, 255.0
        # The median, since one saturated pixel does not make 12-bit data fill 16 bits.
        if has_bytes and high <= 65535 and np.median(highs[~is_eight_bit]) >= FULL_SIXTEEN_BITS:
            return 0.0, 65535.0
    is_shallow = (depth == _Depth.BYTES) | (is_unit & (highs > 0) & (_Depth.INTEGERS in depth))
    if is_shallow.any():
        deep = int(np.where(is_eight_bit, np.inf, highs).argmin())
        raise InputError(
            f"The images are on different scales: {name(int(is_shallow.argmax()))} is 8-bit or "
            f"runs from 0 to 1, but {name(deep)} holds values from {lows[deep]:g} to "
            f"{highs[deep]:g}."
        )
    if high - low <= 1e-30:  # every pixel is the same
        return min(low, -1.0), max(high, 1.0)
    return low, high
