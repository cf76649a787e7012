"""Classes that their source gives away, and making the other classes' images look the same.

To add a kind of shortcut, give it a row in `_KINDS`.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from PIL.Image import Resampling

from eigenlens._core.parallel import serial_blas
from eigenlens.heads.folds import spread_sample
from eigenlens.images import artefacts
from eigenlens.images.decode import Decoded
from eigenlens.images.layout import is_grey
from eigenlens.images.levels import eight_bit_twin
from eigenlens.images.perturb import compressed
from eigenlens.images.scan import Scan
from eigenlens.images.source import ImageSource

_GLANCE, _LOOK = (2, 48), (8, 400)  # images measured: for each class, or else in all
_N_EXAMPLES = 24
_LARGEST_SIDE = 256  # the features see no more of an image than this
_LEAST_EVIDENCE = 3  # standard errors
_METHODS = (Resampling.BICUBIC, Resampling.BILINEAR, Resampling.LANCZOS, Resampling.NEAREST)


class _Kind(NamedTuple):
    words: str
    quality: str  # the word for it in ``sensitive_to``
    strength: Callable[[np.ndarray, tuple[int, int]], float]  # of an image, with its file's shape
    least_gap: float  # in strength, between the marked classes and all the others
    least_contrast: float  # in the share of images that have the mark
    learn: Callable[[list[np.ndarray], list[np.ndarray]], list[Any]]  # marks, given unmarked images
    put: Callable[[np.ndarray, Any], np.ndarray]


class _Example(NamedTuple):
    """What one image of the marked classes went through."""

    mark: Any
    jpeg_quality: float


@dataclass(frozen=True, eq=False)
class Shortcut:
    """A mark that some classes' images have, and the others' lack."""

    kind: str
    is_marked: np.ndarray  # (n_classes,)
    threshold: float  # the strength above which an image has the mark
    examples: list[_Example]

    @property
    def words(self) -> str:
        """What the marked images are, such as "grey"."""
        return _KINDS[self.kind].words

    @property
    def quality(self) -> str:
        """The word by which a user says that this is what the classes truly differ in."""
        return _KINDS[self.kind].quality


@serial_blas()
def find_shortcuts(
    found: Scan, labels: np.ndarray, sensitive_to: Collection[str] = ()
) -> list[Shortcut]:
    """The marks that tell classes apart. A glance at a few images rules most of them out.

    Qualities that the model is to be ``sensitive_to`` are the classes' own, and no shortcuts.
    """

    def measure(names: list[str], each: int, in_all: int) -> tuple[np.ndarray, dict[str, Any]]:
        rows = spread_sample(labels, max(each * (labels.max() + 1), in_all))
        images = (_read(found.source, row) for row in rows if names)
        table = [[_KINDS[name].strength(*image) for name in names] for image in images]
        return rows, dict(zip(names, np.array(table, float).T, strict=True))

    names = [name for name, kind in _KINDS.items() if kind.quality not in sensitive_to]
    rows, strengths = measure(names, *_GLANCE)
    suspects = [n for n in names if _split(strengths[n], labels[rows], 0.7 * _KINDS[n].least_gap)]
    rows, strengths = measure(suspects, *_LOOK)
    source = found.source.take(rows)
    confirmed = (_confirm(name, strengths[name], source, labels[rows]) for name in suspects)
    return [shortcut for shortcut in confirmed if shortcut is not None]


def even_out(found: Scan, labels: np.ndarray, shortcuts: list[Shortcut]) -> Scan:
    """The same images, each given the marks that it lacks as it is read."""
    notes = np.column_stack([labels.astype(np.uint64), found.digests])
    return replace(found, source=found.source.altered(partial(_imitate, shortcuts), notes))


def _imitate(shortcuts: list[Shortcut], image: np.ndarray, note: np.ndarray) -> np.ndarray:
    label, seed = note.tolist()
    pixels, white = _as_bytes(image)
    qualities: list[float] = []
    for shortcut in shortcuts:
        kind, example = _KINDS[shortcut.kind], shortcut.examples[seed % len(shortcut.examples)]
        strength = kind.strength(pixels, pixels.shape[:2]) if shortcut.is_marked[label] else np.nan
        if not strength > shortcut.threshold:
            pixels = kind.put(pixels, example.mark)
        qualities.append(example.jpeg_quality)
    # JPEG may have come before the marks or after. Saving every image now leaves no difference.
    if quality := min((quality for quality in qualities if quality < 100), default=0):
        pixels = compressed(pixels, quality)
    return pixels if white is None else (pixels * (white / 255)).astype(image.dtype)


def _as_bytes(image: np.ndarray) -> tuple[np.ndarray, float | None]:
    """An 8-bit picture in a wider type as uint8, with the value of its white; or else as it is."""
    return (image.dtype != np.uint8 and eight_bit_twin(image)) or (image, None)


def _read(source: ImageSource, row: int) -> Decoded:
    image, shape = source.read_with_shape(row)
    return _as_bytes(image)[0], shape


def _split(strengths: np.ndarray, labels: np.ndarray, least_gap: float) -> Any:
    """The classes above the widest gap in mean strength, and its middle; None if it is narrow."""
    is_known = ~np.isnan(strengths)
    counts = np.bincount(labels, is_known)
    is_measured = 2 * counts >= np.bincount(labels)
    means = np.bincount(labels, np.nan_to_num(strengths)) / counts.clip(1)
    levels = np.sort(means[is_measured])
    if len(levels) < 2 or (gaps := np.diff(levels)).max() < least_gap:
        return None
    middle = levels[gaps.argmax()] + gaps.max() / 2
    return is_measured & (means > middle), middle


def _confirm(
    name: str, strengths: np.ndarray, source: ImageSource, labels: np.ndarray
) -> Shortcut | None:
    kind = _KINDS[name]
    if (split := _split(strengths, labels, kind.least_gap)) is None:
        return None
    is_marked, has_mark = split[0], strengths > split[1]
    is_known = ~np.isnan(strengths)
    inside, outside = (np.flatnonzero(is_known & (is_marked[labels] == side)) for side in (1, 0))
    contrast = has_mark[inside].mean() - has_mark[outside].mean()
    error = has_mark[is_known].std() * np.sqrt(1 / len(inside) + 1 / len(outside))
    if contrast < max(kind.least_contrast, _LEAST_EVIDENCE * error) or len(inside) < 4:
        return None
    unmarked = [_read(source, row)[0] for row in outside[:_N_EXAMPLES]]
    marked = [_read(source, row) for row in inside[has_mark[inside]][: 2 * _N_EXAMPLES]]
    marks = kind.learn([image for image, _ in marked], unmarked)
    examples = [_Example(mark, _quality(*own)) for mark, own in zip(marks, marked, strict=True)]
    return Shortcut(name, is_marked, split[1], examples)


def _smallness(_: np.ndarray, shape: tuple[int, int]) -> float:
    return -np.log2(min(np.sqrt(np.prod(shape)), _LARGEST_SIDE))


def _likest(marked: list[np.ndarray], unmarked: list[np.ndarray], put: Any, marks: Any) -> Any:
    """The mark under which the unmarked images' detail is most like that of the marked."""

    def typical(images: Any) -> np.ndarray:
        rows = [[*artefacts.beats(x) / 4, *artefacts.roughness(x)] for x in images]
        return np.nan_to_num(rows).mean(axis=0)

    wanted = typical(marked)
    return min(marks, key=lambda m: np.abs(typical(put(x, m) for x in unmarked) - wanted).sum())


def _learn_sizes(marked: list[np.ndarray], unmarked: list[np.ndarray]) -> list[Any]:
    areas = [image.shape[0] * image.shape[1] for image in marked]
    _, method = _likest(marked, unmarked, _shrunk, product([np.median(areas)], _METHODS))
    return [(area, method) for area in areas]


def _shrunk(image: np.ndarray, mark: tuple[float, Resampling]) -> np.ndarray:
    factor = min(1.0, np.sqrt(mark[0] / (image.shape[0] * image.shape[1])))
    height, width = (max(1, round(n * factor)) for n in image.shape[:2])
    return artefacts.resampled(image, (height, width), mark[1])


def _enlargement(image: np.ndarray, _: tuple[int, int]) -> float:
    return artefacts.beats(image).max().clip(-0.03, 0.15)


def _learn_enlargement(marked: list[np.ndarray], unmarked: list[np.ndarray]) -> list[Any]:
    marks = product((1 / 2, 1 / 3, 1 / 4), _METHODS)
    return [_likest(marked, unmarked, _enlarged, marks)] * len(marked)


def _enlarged(image: np.ndarray, mark: tuple[float, Resampling]) -> np.ndarray:
    (factor, method), (height, width) = mark, image.shape[:2]
    small = _shrunk(image, (height * width * factor**2, method))
    return artefacts.resampled(small, (height, width), method)


def _quality(image: np.ndarray, shape: tuple[int, int]) -> float:
    """Unknown for an image that was shrunk as it was read, which all but undoes JPEG."""
    return artefacts.jpeg_quality(image) if image.shape[:2] == shape else np.nan


def _coarseness(image: np.ndarray, shape: tuple[int, int]) -> float:
    return float(np.log2(artefacts.step_scale(np.minimum(_quality(image, shape), 90))))


def _each(learn: Callable[[np.ndarray], Any]) -> Any:
    return lambda marked, _: [*map(learn, marked)]


_KINDS = {  # in the order in which an image gets them
    "size": _Kind("smaller", "size", _smallness, 0.3, 0.8, _learn_sizes, _shrunk),
    "enlarged": _Kind(
        "enlarged", "sharpness", _enlargement, 0.07, 0.6, _learn_enlargement, _enlarged
    ),
    "border": _Kind(
        "bordered",
        "framing",
        lambda image, _: artefacts.find_border(image) is not None,
        0.45,
        0.45,
        _each(artefacts.find_border),
        artefacts.bordered,
    ),
    "grey": _Kind(
        "grey",
        "color",
        lambda image, _: is_grey(image),
        0.45,
        0.45,
        _each(is_grey),
        lambda image, _: artefacts.greyed(image),
    ),
    # Every imitation ends in JPEG at its example's quality, so there is nothing more to put.
    "jpeg": _Kind(
        "more compressed", "grain", _coarseness, 0.6, 0.5, _each(np.size), lambda image, _: image
    ),
}
