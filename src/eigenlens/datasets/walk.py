"""List the image files under a folder, in a fixed order, past the litter that folders collect."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from eigenlens._core.errors import InputError
from eigenlens._core.formats import HEAD_BYTES, READ_FORMATS, has_image_suffix, image_format
from eigenlens.datasets.exclusion import Exclusion

StrPath = str | os.PathLike[str]

_SIDECARS = {".txt", ".xml", ".json", ".csv", ".thm", ".bak"}  # may be as many as the images
# What systems, storage boxes and archivers add. "trash" and "recycled" are classes of waste.
_LITTER = re.compile(
    r"\.|(?:__macosx|__pycache__|_vti_cnf|lost\+found|found\.\d{3}|(?-i:RECYCLER)"
    r"|[#@$~_]recycle(?:[. _]?bin|r|d)?|recycle[. _]bin|[#@~]snapshots?|@recently-snapshot"
    r"|@(?:eadir|tmp|sharebin|sharesnap|transcode|__\w+|syno\w+)|#synology\w*"
    r"|system volume information|network trash folder|temporary items|thevolumesettingsfolder)$",
    re.IGNORECASE,
)


def is_litter(name: str) -> bool:
    """Whether a file or a folder is hidden, or was put there by a system."""
    return bool(_LITTER.match(name))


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
            if is_litter(name) or self.exclusion.matches(relative, entry.path):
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
