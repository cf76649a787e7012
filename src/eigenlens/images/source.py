"""The images that an estimator was given, whatever their form, read only when asked for."""

import io
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from contextlib import ExitStack, contextmanager, nullcontext
from typing import Any

import numpy as np
from PIL import Image

from eigenlens._core.checks import check_integer
from eigenlens._core.errors import InputError, UnreadableImageError
from eigenlens.images.decode import Decoded, decode_file, from_pillow
from eigenlens.images.limits import MAX_BANDS
from eigenlens.images.missing import EmptyImageError, either_missing, fill_missing, find_missing
from eigenlens.images.reading import Alpha, Raw, Reading, shrink_factor
from eigenlens.images.resize import shrink

_LONGEST_PATH = 4096
_WANTED = "an array (n, H, W) or (n, H, W, C), or a list of paths, arrays or PIL images"
_pillow_lock = threading.Lock()  # a PIL image that is not loaded yet reads from a shared file


class ImageSource:
    """A lazy, picklable sequence of images.

    Parameters
    ----------
    X : array of shape (n, H, W) or (n, H, W, C), or sequence
        Of paths, arrays, PIL images, encoded bytes or open files. Arrays may be masked.
    min_side : int, optional
        Shrink larger images on reading, by the largest power of two that leaves the shorter side
        at or above this.
    bands : sequence of int, optional
        The channels to keep, counted from 1.
    """

    def __init__(
        self, X: Any, *, min_side: int | None = None, bands: Sequence[int] | None = None
    ) -> None:
        min_side = None if min_side is None else check_integer("min_side", min_side)
        self.reading = Reading(min_side, check_bands(bands))
        self._items = _check_images(X)
        # Positions in the user's input: they name arrays, and pick the rows of one big array.
        self._numbers = np.arange(len(self._items))
        self._rows = self._numbers
        self._cache: dict[int, Decoded] = {}
        self._alter: Callable[[np.ndarray, Any], np.ndarray] | None = None
        self._notes = self._numbers
        self.all_arrays = isinstance(self._items, np.ndarray) or all(
            isinstance(item, np.ndarray) for item in self._items
        )

    @property
    def min_side(self) -> int | None:
        return self.reading.min_side

    @property
    def bands(self) -> tuple[int, ...] | None:
        return self.reading.bands

    def __len__(self) -> int:
        return len(self._rows)

    def __getstate__(self) -> dict[str, Any]:
        items = self._items
        own = items[self._rows] if isinstance(items, np.ndarray) else [items[i] for i in self._rows]
        return {**vars(self), "_items": own, "_rows": np.arange(len(self)), "_cache": {}}

    def take(self, indices: Any) -> "ImageSource":
        """The images at ``indices`` (positions, a mask or a slice). Nothing is read or copied."""
        own = {name: getattr(self, name)[indices] for name in ("_rows", "_numbers", "_notes")}
        return self._changed(**own)

    def chunks(self, size: int) -> Iterator["ImageSource"]:
        """Consecutive parts of at most ``size`` images."""
        return (self.take(slice(start, start + size)) for start in range(0, len(self), size))

    def with_cache(self, decoded: Mapping[int, Decoded]) -> "ImageSource":
        """The same images, remembering what `read_with_shape` gave at some positions."""
        return self._changed(_cache={int(self._rows[i]): value for i, value in decoded.items()})

    def with_reading(self, reading: Reading) -> "ImageSource":
        """The same images, read another way. Those that it leaves unchanged stay cached."""
        if reading == self.reading:
            return self
        only_size_differs = reading._replace(min_side=self.min_side) == self.reading
        kept = {
            row: (image, shape)
            for row, (image, shape) in self._cache.items()
            if only_size_differs
            and shrink_factor(shape, reading.min_side) == shrink_factor(shape, self.min_side)
        }
        return self._changed(reading=reading, _cache=kept)

    def altered(
        self, alter: Callable[[np.ndarray, Any], np.ndarray], notes: np.ndarray
    ) -> "ImageSource":
        """The same images, each passed through ``alter`` with its row of ``notes`` when read."""
        return self._changed(_alter=alter, _notes=notes)

    def name(self, index: int) -> str:
        """A file's path, or else the image's position in the input, for messages."""
        item = self._items[self._rows[index]]
        return item if isinstance(item, str) else f"image {self._numbers[index]}"

    def is_array(self, index: int) -> bool:
        """Whether this image was given as an array, not as a file or a PIL image."""
        return self.all_arrays or isinstance(self._items[self._rows[index]], np.ndarray)

    def read(self, index: int) -> np.ndarray:
        """One image as (H, W, C), upright and in its own depth. Do not write to it."""
        return self.read_with_shape(index)[0]

    def read_with_shape(self, index: int) -> Decoded:
        """One image, and its (H, W) before ``min_side`` shrank it."""
        image, shape, _ = self.decode(index)
        return image if self._alter is None else self._alter(image, self._notes[index]), shape

    def decode(self, index: int) -> tuple[np.ndarray, tuple[int, int], Alpha | None]:
        """`read_with_shape`, and, unless cached, what a band marked as alpha looks like."""
        if self._cache and (cached := self._cache.get(self._rows[index])) is not None:
            return *cached, None
        item = self._items[self._rows[index]]
        if isinstance(item, np.ndarray):
            try:
                return self._finish(
                    Raw(item if item.ndim == 3 else item[..., None], item.shape[:2])
                )
            except EmptyImageError as error:
                raise UnreadableImageError(self.name(index), f"{error}.") from None
            except ValueError as error:
                raise InputError(f"Cannot use {self.name(index)}: {error}.") from None
        with decoding(self.name(index)):
            if isinstance(item, str | bytes):
                with _opened(item) as file, ExitStack() as turn:
                    return self._finish(decode_file(file, self.reading, turn))
            with _pillow_lock if getattr(item, "fp", None) else nullcontext():
                pixels = from_pillow(item, as_displayed=self.reading.as_displayed)
            return self._finish(Raw(pixels, pixels.shape[:2]))

    def _finish(self, raw: Raw) -> tuple[np.ndarray, tuple[int, int], Alpha | None]:
        image, shape, no_data, masked, alpha = raw
        min_side, bands, _, as_displayed = self.reading
        if bands is not None:
            if max(bands) > image.shape[2]:
                raise ValueError(f"band {max(bands)} is wanted, but it has {image.shape[2]}")
            image = image[..., [band - 1 for band in bands]]
        if type(image) is not np.ndarray:
            masked, image = np.ma.getmaskarray(image).max(axis=2), np.asarray(image)
        if image.dtype != np.uint8:
            image = as_numbers(image)
        if as_displayed:
            no_data = masked = None
        missing = find_missing(image, no_data, usual_markers=not as_displayed)
        if (missing := either_missing(missing, masked)) is not None and missing.any():
            image = fill_missing(image, missing)
        if (factor := shrink_factor(shape, min_side)) > 1:
            factor //= round(min(shape) / min(image.shape[:2]))  # what the decoder has done
        if factor > 1:
            image = shrink(image, factor)
        return np.ascontiguousarray(image), shape, alpha

    def _changed(self, **changes: Any) -> "ImageSource":
        changed = object.__new__(ImageSource)
        vars(changed).update(vars(self), **changes)
        return changed


def as_source(
    X: Any, *, min_side: int | None = None, bands: Sequence[int] | None = None
) -> ImageSource:
    """Wrap ``X``. A source passes through, with its cache, unless given other settings."""
    if not isinstance(X, ImageSource):
        return ImageSource(X, min_side=min_side, bands=bands)
    min_side, bands = min_side or X.min_side, check_bands(bands) or X.bands
    return X.with_reading(X.reading._replace(min_side=min_side, bands=bands))


def check_bands(bands: Any) -> tuple[int, ...] | None:
    """Return band numbers, which count from 1, as a tuple."""
    if bands is None:
        return None
    if isinstance(bands, str) or not isinstance(bands, Iterable) or not (numbers := tuple(bands)):
        raise InputError(f"bands must be a list of band numbers, such as [4, 3, 2], not {bands!r}.")
    return tuple(check_integer("Each of bands", band, 1, MAX_BANDS) for band in numbers)


@contextmanager
def decoding(name: str) -> Iterator[None]:
    """Turn whatever a decoder raises on a damaged file into an error that names it."""
    try:
        yield
    except (MemoryError, InputError):
        raise
    except Exception as error:
        raise UnreadableImageError(name, _reason(error)) from error


def _opened(item: str | bytes) -> Any:
    return io.FileIO(item) if isinstance(item, str) else io.BytesIO(item)


def _reason(error: Exception) -> str:
    """The system's words and our own are plain; a decoder's, such as "index out of range", not."""
    words = (getattr(error, "strerror", None) or str(error)).rstrip(".")
    if words and (type(error) in (ValueError, EmptyImageError) or getattr(error, "errno", None)):
        return f"{words}."
    return f"the file is truncated or damaged ({words or type(error).__name__})."


def _check_images(X: Any) -> Any:
    """``X`` as one array of images, or as a list of arrays, PIL images, bytes and paths."""
    if _is_encoded(X) or (hasattr(X, "read") and hasattr(X, "close")):
        raise InputError("Expected several images, not one file's contents: put it in a list.")
    if isinstance(X, str | bytes | os.PathLike):
        raise InputError(
            f"Expected several images, not the one path {os.fsdecode(X)!r}: "
            "put a file in a list, or give a folder to find_images."
        )
    if isinstance(X, Image.Image):
        raise InputError("Expected several images, not one PIL image: put it in a list.")
    if hasattr(X, "__array__"):
        X = X if np.ma.isMaskedArray(X) else np.asarray(X)
        if X.dtype.kind not in "OUST":
            _check_batch(X)
            return X
        if X.shape[1:] not in ((), (1,)) or X.ndim == 0:
            raise InputError(f"Expected {_WANTED}, not {X.dtype} values of shape {X.shape}.")
        X = X.ravel().tolist()
    if isinstance(X, Mapping | Set) or not isinstance(X, Iterable) or hasattr(X, "toarray"):
        raise InputError(f"Expected {_WANTED}, not {type(X).__name__}.")
    items = [_check_item(item, number) for number, item in enumerate(X)]
    if not items:
        raise InputError("No images were given.")
    return items


def _is_encoded(item: Any) -> bool:
    """Whether this is the contents of a file. Bytes may be a path too, as os.listdir gives them."""
    if isinstance(item, bytes):
        return not 0 < len(item) < _LONGEST_PATH or b"\0" in item or b"\n" in item
    return isinstance(item, bytearray | memoryview)


def _contents(file: Any, number: int) -> bytes:
    """All of an open file, which is left where it was so that it can be given again."""
    if isinstance(file, io.TextIOBase):
        raise InputError(f"Image {number} is a file open as text: open it with 'rb'.")
    try:
        if not (hasattr(file, "seekable") and file.seekable()):
            return bytes(file.read())
        position = file.tell()
        file.seek(0)
        data = file.read()
        file.seek(position)
    except (OSError, TypeError, ValueError) as error:
        raise InputError(f"Image {number} is a file that cannot be read: {error}.") from None
    return data


def _check_item(item: Any, number: int) -> Any:
    if _is_encoded(item):
        return bytes(item)
    if isinstance(item, str | bytes | os.PathLike):
        path = os.fsdecode(item)
        return path if os.path.isabs(path) else os.path.join(os.getcwd(), path)  # noqa: PTH117, PTH118, PTH109
    if isinstance(item, Image.Image):
        return item
    if hasattr(item, "read"):
        return _contents(item, number)
    try:
        array = item if np.ma.isMaskedArray(item) else np.asarray(item)
    except ValueError:
        raise InputError(f"The rows of image {number} have different lengths.") from None
    if array.ndim not in (2, 3):
        found = f"has shape {array.shape}" if array.ndim else f"is {item!r:.80}"
        raise InputError(
            "Each image must be a path, encoded bytes, a PIL image or an array (H, W) or "
            f"(H, W, C), but image {number} {found}."
        )
    _check_layout(array, array.shape, f"Image {number} has")
    return array


def _check_batch(X: np.ndarray) -> None:
    if X.ndim and not len(X):
        raise InputError("No images were given.")
    if X.ndim not in (3, 4):
        raise InputError(
            f"Expected {_WANTED}, not shape {X.shape}: reshape flattened images, "
            "and put a single image in a list."
        )
    if X.ndim == 3 and X.shape[2] in (1, 3, 4) and min(X.shape[:2]) > 4 and X.shape[1] > 8:
        raise InputError(
            f"The shape {X.shape} is that of one image: put it in a list, or add a last axis "
            f"if these are {len(X)} grey images {X.shape[2]} pixels wide."
        )
    _check_layout(X, X.shape[1:], "The images have")


def _check_layout(array: np.ndarray, shape: tuple[int, ...], subject: str) -> None:
    if array.dtype.kind not in "buif":
        raise InputError(f"{subject} {array.dtype} values, but pixels must be real numbers.")
    if 0 in shape:
        raise InputError(f"{subject} shape {array.shape}, which holds no pixels.")
    if len(shape) == 3 and shape[2] > 4:
        first, middle, last = shape
        is_few = first <= 4 or first <= 16 < last or middle == last
        if last > MAX_BANDS or (is_few and first < min(middle, last)):
            raise InputError(
                f"{subject} shape {array.shape}, which looks channels-first: "
                "move the channels last, with numpy.moveaxis(X, -3, -1)."
            )


def as_numbers(image: np.ndarray) -> np.ndarray:
    """``image`` in a native numeric type."""
    if image.dtype.kind == "b":
        return image * np.uint8(255)
    if image.dtype.kind not in "uif":
        raise ValueError(f"it holds {image.dtype} values, but pixels must be real numbers")
    return image if image.dtype.isnative else image.astype(image.dtype.newbyteorder("="))
