"""Write a file so that a kill, an error or a full disk leaves the earlier one whole."""

import errno
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import IO, Any, Literal

from eigenlens._core.errors import InputError
from eigenlens.storage.file_kinds import Kind, file_kind, objection

StrPath = str | os.PathLike[str]

_NO_ROOM = (errno.ENOSPC, errno.EFBIG, errno.EDQUOT)


@contextmanager
def atomic_write(
    path: StrPath, mode: Literal["w", "wb"] = "wb", *, encoding: str = "utf-8"
) -> Iterator[IO[Any]]:
    """Open a file that replaces ``path`` only once the block has ended without an error.

    A link is written through, and an earlier file's permissions are kept. Text is written with
    its newlines unchanged. A pipe or a device, such as /dev/stdout, is written directly.

    If the earlier file is of another kind, or another program holds it, the new one is saved
    beside it, and an `InputError` says where.
    """
    options: dict[str, Any] = {}
    if mode == "w":  # file names that are not valid text keep their bytes
        options = {"encoding": encoding, "newline": "", "errors": "surrogateescape"}
    if is_stream(path):
        with Path(path).open(mode, **options) as file:
            yield file
        return
    with atomic_path(path) as draft, draft.open(mode, **options) as file:
        yield file


@contextmanager
def atomic_path(path: StrPath) -> Iterator[Path]:
    """`atomic_write` for libraries that write by name: the path of a draft with the same suffix.

    Whatever writes the draft must have closed it when the block ends.
    """
    target = _target(path)
    draft = _create_draft(target, path)
    try:
        with suppress(OSError):  # there is no earlier file, or the disk has no permissions
            shutil.copymode(target, draft)
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
    except BaseException as error:
        draft.unlink(missing_ok=True)
        if isinstance(error, OSError) and error.errno in _NO_ROOM and error.filename is None:
            error.filename = os.fspath(path)
        raise
    reason = objection(target, file_kind(draft)) if target.exists() else None
    if reason is None:
        try:
            draft.replace(target)
            return
        except OSError as error:
            reason = f"it may be open in another program ({error.strerror or error})"
    raise InputError(f"Cannot replace {path}: {reason}. The result is in {_keep(draft, target)}.")


def check_writable(path: StrPath, inputs: Iterable[StrPath] = (), kind: Kind | None = None) -> None:
    """Refuse an output that cannot be written, is one of ``inputs``, or is not of ``kind``."""
    if is_stream(path):
        return
    target = _target(path)
    _create_draft(target, path).unlink()
    if target.exists():
        output = target.stat()
        for other in inputs:
            with suppress(OSError):  # a missing input is reported by whoever reads it
                if os.path.samestat(output, Path(other).stat()):
                    raise InputError(f"The output {path} would overwrite the input {other}.")
        if (reason := objection(target, kind)) is not None:
            raise InputError(f"Will not replace {path}: {reason}. Delete it, or give another name.")


def is_stream(path: StrPath) -> bool:
    """Whether ``path`` is a pipe or a device."""
    return os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))  # noqa: PTH110, PTH112, PTH113


def _target(path: StrPath) -> Path:
    target = os.path.realpath(path)
    if os.path.isdir(target) or os.fspath(path).endswith(("/", os.sep)):  # noqa: PTH112
        raise InputError(f"Cannot write {path}: it names a folder, not a file.")
    if os.access(target, os.F_OK) and not os.access(target, os.W_OK):
        raise InputError(f"Cannot write {path}: the file is read-only.")
    return Path(target)


def _create_draft(target: Path, path: StrPath) -> Path:
    """A new empty file beside the target. Unlike tempfile's, its permissions follow the umask."""
    draft = target.with_name(f".eigenlens-{secrets.token_hex(6)}.part{target.suffix[:10]}")
    try:
        with suppress(FileNotFoundError):
            target.stat()  # fails for a name that the disk cannot hold
        draft.touch(exist_ok=False)
    except FileNotFoundError:
        raise InputError(f"Cannot write {path}: there is no folder {target.parent}.") from None
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None
    return draft


def _keep(draft: Path, target: Path) -> Path:
    """Give a finished draft a free name such as "labels-2.csv", if it can be renamed."""
    names = (target.with_name(f"{target.stem}-{number}{target.suffix}") for number in count(2))
    try:
        return draft.rename(next(name for name in names if not os.path.lexists(name)))
    except OSError:
        return draft
