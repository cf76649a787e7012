"""Recognise image files that are no samples: masks of other images, and copies of folders.

Nothing is decoded. A mask is known by its name, and by how little it holds beside its photograph.
"""

import filecmp
import os
import re
import statistics
import zlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from eigenlens.datasets.dataset import plain_name
from eigenlens.datasets.walk import Folder

_MASK_WORD = r"(?:masks?|gt|ground_?truths?|seg|segmentations?|labels?|annotations?|anno)"
_MASK_FOLDER = re.compile(rf"(?:train|test|val|binary)?(?:{_MASK_WORD}|trimaps|segmentationclass)")
_MASK_NAME = re.compile(
    rf"(.+?)[-_. ]{_MASK_WORD}(?:[-_ ]?\d{{1,2}})?|{_MASK_WORD}[-_. ](.+)", re.I
)
_PHOTO_NAME = re.compile(r"(.+)[-_. ](?:img|image|sat|rgb)|(?:img|image)[-_. ](.+)", re.I)
_COPY_NAME = re.compile(
    r"copy of (.+)|(.+?)(?:(?: - |[ _])(?:copy|backup)(?: \(?\d+\)?)?| ?\(\d+\))", re.I
)
_LOSSY = (".jpg", ".jpeg")
_N_SAMPLES = 15
_SAMPLE_BYTES = 2**18

_Pairs = list[tuple[str, str]]  # each a possible mask and its photograph


def find_masks(paths: Sequence[str]) -> set[str]:
    """Such as a.png or a_mask.png beside a.jpg, or masks/a.png beside images/a.jpg."""
    by_folder: dict[str, list[str]] = defaultdict(list)
    for path in paths:
        by_folder[path.rpartition(os.sep)[0]].append(path)
    masks: set[str] = set()
    twins: dict[tuple[str, str], _Pairs] = defaultdict(list)
    for folder, files in by_folder.items():
        stems = list(map(_stem, files))
        if any(map(_MASK_NAME.fullmatch, stems)):
            masks.update(mask for mask, _ in _paired(filter(_is_named_mask, files), files))
        if len(set(stems)) < 0.9 * len(stems):
            first: dict[str, str] = {}
            for stem, path in zip(stems, files, strict=True):
                if (other := first.setdefault(stem, path)) != path:
                    twins[_suffix(path), _suffix(other)].append((path, other))
                    twins[_suffix(other), _suffix(path)].append((other, path))
        parent, _, name = folder.rpartition(os.sep)
        if _MASK_FOLDER.fullmatch(plain_name(name)):
            beside = (
                other for other in by_folder if parent in (other, other.rpartition(os.sep)[0])
            )
            pairs = _paired(
                files, [f for other in beside if other != folder for f in by_folder[other]]
            )
            masks.update(files if 2 * len(pairs) > len(files) and _hold_less(pairs, 2) else ())
    for (suffix, photo_suffix), pairs in twins.items():
        # A lossless copy of a JPEG is larger than it; an 8-bit copy of a deep image is a third.
        if suffix not in _LOSSY and _hold_less(pairs, 2 if photo_suffix in _LOSSY else 5):
            masks.update(mask for mask, _ in pairs)
    return masks


def is_mask_folder(folder: Folder, siblings: Sequence[Folder]) -> bool:
    """Whether a folder holds masks of the images beside it, and not, say, faces that wear one."""
    if not _MASK_FOLDER.fullmatch(plain_name(folder.name)):
        return False
    files = list(folder.walk())
    pairs = _paired(files, [path for other in siblings if other != folder for path in other.walk()])
    return 2 * len(pairs) > len(files) and _hold_less(pairs, 4)


def nested_copies(root: str, paths: Sequence[str]) -> list[str]:
    """Folders such as root/old/cat or "root/cat - Copy" whose files are those of root/cat."""
    start = len(root.rstrip(os.sep)) + 1
    by_folder: dict[str, list[str]] = defaultdict(list)
    for path in paths:
        folder, _, name = path[start:].rpartition(os.sep)
        by_folder[folder].append(name)
    copies = []
    for folder, names in by_folder.items():
        parts = folder.split(os.sep)  # noqa: PTH206
        originals = [os.sep.join(parts[depth:]) for depth in range(1, len(parts))]  # noqa: PTH118
        if copied := _COPY_NAME.fullmatch(parts[0]):
            originals.append(os.sep.join([copied[1] or copied[2], *parts[1:]]))  # noqa: PTH118
        for original in originals:
            if set(names) <= set(by_folder.get(original, ())):
                sample = _sample(names)
                same, _, _ = filecmp.cmpfiles(
                    Path(root, folder), Path(root, original), sample, False
                )
                if same == sample:
                    copies.append(paths[0][:start] + folder)
                    break
    return copies


def subject(path: str) -> str:
    """What a photograph and its mask share: "a" for both a_img.jpg and a_mask.png."""
    return _without(_PHOTO_NAME, _without(_MASK_NAME, _stem(path)))


def _stem(path: str) -> str:
    return path.rpartition(os.sep)[2].rpartition(".")[0]


def _suffix(path: str) -> str:
    return Path(path).suffix.lower()


def _is_named_mask(path: str) -> bool:
    return bool(_MASK_NAME.fullmatch(_stem(path)))


def _paired(masks: Iterable[str], others: Sequence[str]) -> _Pairs:
    """The masks that are named after one of the other images."""
    photos = {}
    for path in others:
        if not _is_named_mask(path):
            photos[_stem(path)] = photos[_without(_PHOTO_NAME, _stem(path))] = path
    names = ((mask, _without(_MASK_NAME, _stem(mask))) for mask in masks)
    return [(mask, photos[name]) for mask, name in names if name in photos]


def _without(marking: re.Pattern[str], stem: str) -> str:
    match = marking.fullmatch(stem)
    return (match[1] or match[2]) if match else stem


def _sample(items: list) -> list:
    return items[:: -(-len(items) // _N_SAMPLES)]


def _hold_less(pairs: _Pairs, times: int) -> bool:
    """Whether the photographs typically hold ``times`` as much information as the masks."""
    ratios = (_information(photo) / _information(mask) for mask, photo in _sample(pairs))
    return statistics.median(ratios) > times


def _information(path: str) -> float:
    """About how many bytes the file takes once it is compressed."""
    try:
        with Path(path).open("rb") as file:
            size = file.seek(0, os.SEEK_END)
            file.seek(max(0, size - _SAMPLE_BYTES) // 2)
            data = file.read(_SAMPLE_BYTES)
    except OSError:
        return 1
    return len(zlib.compress(data, 1)) * size / len(data) if data else 1
