"""Find the files that a list means: by another machine's paths, in another case, or by id."""

import operator
import os
import re
import statistics
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote

from eigenlens._core.errors import InputError
from eigenlens._core.formats import has_image_suffix
from eigenlens.datasets.dataset import Entry, plain_name, same_text, split_within
from eigenlens.datasets.exclusion import Exclusion
from eigenlens.datasets.walk import Folder

_LIST_FOLDERS = re.compile("annotations?|labels?|lists?|splits?|meta(data)?|csvs?|imagesets")
_UPLOAD_PREFIX = re.compile(r"(/upload/\d+/)[0-9a-f]{8}-")  # Label Studio's
_SPELT_BYTE = re.compile(r"\\x([89a-f][0-9a-f])")

_Index = dict[str, list[str]]  # files by their names, with and without the suffix


def locate(listed: Sequence[Entry], list_path: str, exclusion: Exclusion) -> list[str | None]:
    """Each row's file, or None. Some must be found, and none may fit two files equally."""
    folder = os.path.dirname(list_path)  # noqa: PTH120
    cells = [entry.path for entry in listed]
    found = [_existing(folder, cell) for cell in cells]
    relative = [row for row, cell in enumerate(cells) if not os.path.isabs(cell)]  # noqa: PTH117
    if not any(found[row] for row in relative) and any(_existing("", cells[r]) for r in relative):
        folder, found = "", [_existing("", cell) for cell in cells]
    if all(found):
        return found
    if any(found):  # the rest may differ in case, or lack a suffix; elsewhere lie other images
        wanted = [
            None if path else as_written(folder, c) for path, c in zip(found, cells, strict=True)
        ]
        parents = {os.path.dirname(path) for path in wanted if path}  # noqa: PTH120
        beside = {parent: _index(_images_in(parent, exclusion)) for parent in parents}
        for row, path in enumerate(wanted):
            if path:
                parent, name = os.path.split(path)
                found[row] = _choose(beside[parent].get(_key(name), []), listed[row], list_path)
        return found
    if _LIST_FOLDERS.fullmatch(plain_name(Path(folder).resolve().name)):
        folder = os.path.normpath(os.path.join(folder, os.pardir))  # noqa: PTH118
    index = _index(Folder(folder or os.curdir, exclusion).walk())
    found = _search(listed, index, folder or os.curdir, list_path)
    found = [path and path.removeprefix(os.curdir + os.sep) for path in found]
    if not any(found):
        name = _parts(cells[0])[-1]
        hint = f"no image in or below {folder or 'its folder'} is named like {cells[0]!r}"
        if not has_image_suffix(name):
            hint += ", with any suffix"
        elif others := index.get(name.rpartition(".")[0]):
            hint = f"it lists {cells[0]!r}, but {others[0]} has another suffix"
        raise InputError(f"None of the files in {list_path} exists: {hint}.")
    return found


def as_written(folder: str, cell: str) -> str:
    """The path that a cell gives, from ``folder``."""
    return os.path.join(folder, cell.replace("\\", "/").removeprefix("./"))  # noqa: PTH118


def _existing(folder: str, cell: str) -> str | None:
    if os.path.isfile(path := os.path.join(folder, cell.removeprefix("./"))):  # noqa: PTH113, PTH118
        return path
    raw_bytes = _SPELT_BYTE.sub(lambda byte: chr(0xDC00 + int(byte[1], 16)), cell)
    spellings = {cell, same_text(cell), unicodedata.normalize("NFD", cell), raw_bytes}
    return next(filter(os.path.isfile, (as_written(folder, s) for s in sorted(spellings))), None)


def _images_in(folder: str, exclusion: Exclusion) -> list[str]:
    with suppress(InputError):
        return Folder(folder or os.curdir, exclusion).contents()[0]
    return []


def _key(text: str) -> str:
    return same_text(text).casefold()


def _parts(path: str) -> list[str]:
    return _key(path).replace("\\", "/").split("/")


def _index(paths: Iterable[str]) -> _Index:
    index = defaultdict(list)
    for path in paths:
        name = _parts(path)[-1]
        index[name].append(path)
        if has_image_suffix(name):
            index[name.rpartition(".")[0]].append(path)
    return index


def _search(
    listed: Sequence[Entry], index: _Index, folder: str, list_path: str
) -> list[str | None]:
    """For each row, the file whose path ends most like it."""
    best: list[tuple[int, list[str]]] = []
    for entry in listed:
        parts = _parts(entry.path)
        if parts[-1] not in index:
            address = entry.path.partition("?d=")[2] or entry.path.partition("?")[0]
            parts = _parts(_UPLOAD_PREFIX.sub(r"\1", unquote(address)))
        depths = {
            path: _n_shared_folders(parts, _parts(path[len(folder) :]))
            for path in index.get(parts[-1], ())
        }
        deepest = max(depths.values(), default=0)
        best.append((deepest, [path for path, depth in depths.items() if depth == deepest]))
    # Where cat/1.jpg is missing, dog/1.jpg must not stand in for it.
    usual = statistics.mode([depth for depth, paths in best if paths] or [0])
    return [
        _choose(paths, entry, list_path) if depth or not usual else None
        for (depth, paths), entry in zip(best, listed, strict=True)
    ]


def _n_shared_folders(first: list[str], second: list[str]) -> int:
    """How many folders two paths share, going up from the file."""
    return len([*takewhile(bool, map(operator.eq, first[-2::-1], second[-2::-1]))])


def _choose(paths: list[str], entry: Entry, list_path: str) -> str | None:
    """The one file, by the row's split or the list's name, and then by the row's label."""
    if len(paths) > 1 and (split := entry.split or split_within(Path(list_path).stem)):
        paths = [path for path in paths if _split_of(path) == split] or paths
    if len(paths) > 1:
        paths = [path for path in paths if _key(entry.label) in _parts(path)[:-1]] or paths
    if len(paths) > 1:
        raise InputError(
            f"{entry.path!r} in {list_path} could be {paths[0]} or {paths[1]}: "
            "list its folder and suffix too, or exclude one."
        )
    return paths[0] if paths else None


def _split_of(path: str) -> str | None:
    return next(filter(None, map(split_within, Path(path).parts[-2::-1])), None)
