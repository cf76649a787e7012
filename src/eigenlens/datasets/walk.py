"""List the image files under a folder, in a fixed order, past the litter that folders collect."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from eigenlens._core.errors import InputError
from eigenlens._core.formats import HEAD_BYTES, READ_FORMATS, has_image_suffix, image_format
from eigenlens.datasets.exclusion import Exclusion, Patterns

StrPath = str | os.PathLike[str]

_SIDECARS = {".txt", ".xml", ".json", ".csv", ".thm", ".bak"}  # may be as many as the images
_LITTER = {"__macosx", "@eadir", "$recycle.bin", "system volume information", "lost+found"}


@dataclass(frozen=True)
class Folder:
    """A folder at or below the one that the user named."""

    path: str
    exclusion: Exclusion
    relative: str = ""  # from the named folder, with "/" after each name
    above: tuple[Path, ...] = ()  # the real folders that lead here

    @property
    def name(self) -> str:
        return Path(self.path).name

    @property
    def real(self) -> Path:
        return Path(os.path.realpath(self.path))

    def contents(self) -> tuple[list[str], list["Folder"]]:
        """The paths of the images directly inside, and the subfolders, each sorted by name."""
        try:
            with os.scandir(self.path) as listing:
                entries = sorted(listing, key=lambda entry: entry.name)
        except OSError as error:
            raise InputError(f"Cannot list {self.path}: {error.strerror}.") from None
        above = (*self.above, self.real)
        images, folders = [], []
        for entry in entries:
            name, relative = entry.name, self.relative + entry.name
            is_litter = name[0] == "." or name.lower() in _LITTER
            if is_litter or self.exclusion.matches(relative, entry.path):
                continue
            if entry.is_symlink() and not os.path.exists(entry.path):  # noqa: PTH110
                if has_image_suffix(name) or _is_lost_folder(entry):  # so that it is reported
                    images.append(entry.path)
            elif entry.is_dir():
                folder = Folder(entry.path, self.exclusion, relative + "/", above)
                target = folder.real if entry.is_symlink() else None
                if target is None or not any(real.is_relative_to(target) for real in above):
                    folders.append(folder)
            elif entry.is_file() and (has_image_suffix(name) or _is_unmarked_image(entry)):
                images.append(entry.path)
        return images, folders

    def walk(self, avoid: frozenset[Path] = frozenset()) -> Iterator[str]:
        """Every image at any depth. No folder is entered twice, nor one in ``avoid``."""
        seen = {self.real}
        waiting = [self]
        while waiting:
            images, folders = waiting.pop().contents()
            yield from images
            fresh = []
            # Real folders claim their place first, so that a link does not rename their images.
            for folder in sorted(folders, key=lambda folder: Path(folder.path).is_symlink()):
                if (real := folder.real) not in seen and real not in avoid:
                    seen.add(real)
                    fresh.append(folder)
            waiting.extend(reversed(fresh))


def iter_image_paths(
    paths: StrPath | Iterable[StrPath], *, exclude: Patterns = None
) -> Iterator[str]:
    """The named files and the images under the named folders, holding one listing at a time.

    A misspelt folder is refused at once. A missing image is yielded, to be reported when read.
    """
    named = [os.fspath(p) for p in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
    for path in named:
        if not has_image_suffix(path) and not Path(path).exists():
            raise InputError(f"There is no file or folder {path}.")
    return _iter_paths(named, Exclusion(exclude))


def _iter_paths(named: list[str], exclusion: Exclusion) -> Iterator[str]:
    for path in named:
        if Path(path).is_dir():
            yield from Folder(path, exclusion).walk()
        elif not exclusion.matches(Path(path).name if Path(path).is_absolute() else path, path):
            yield path


def _is_lost_folder(link: os.DirEntry[str]) -> bool:
    """Whether a broken link may have led to a folder, say on a drive that is not mounted."""
    return "." not in link.name and not os.path.lexists(os.path.realpath(link.path))


def _is_unmarked_image(entry: os.DirEntry[str]) -> bool:
    """Whether a file with no image suffix, such as "download" or "subject01.happy", holds one."""
    stem, suffix = os.path.splitext(entry.name)  # noqa: PTH122
    # A name such as "a.jpg.bad" is how people set an image aside.
    if suffix.lower() in _SIDECARS or has_image_suffix(stem):
        return False
    try:
        with Path(entry.path).open("rb") as file:
            kind = image_format(file.read(HEAD_BYTES))
    except OSError:
        return False
    return kind in READ_FORMATS and not (kind == "TIFF" and suffix)  # raw files are TIFF inside
