"""Write a file so that a kill, an error or a full disk leaves the earlier one whole."""

import errno
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, Literal

from eigenlens._core.errors import InputError

StrPath = str | os.PathLike[str]

_NO_ROOM = (errno.ENOSPC, errno.EFBIG, errno.EDQUOT)


@contextmanager
def atomic_write(
    path: StrPath, mode: Literal["w", "wb"] = "wb", *, encoding: str = "utf-8"
) -> Iterator[IO[Any]]:
    """Open a file that replaces ``path`` only once the block has ended without an error.

    A link is written through, and an earlier file's permissions are kept. Text is written with
    its newlines unchanged. A pipe or a device, such as /dev/stdout, is written directly.
    """
    options: dict[str, Any] = {}
    if mode == "w":  # file names that are not valid text keep their bytes
        options = {"encoding": encoding, "newline": "", "errors": "surrogateescape"}
    if _is_stream(path):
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
        draft.replace(target)
    except OSError as error:
        if error.errno in _NO_ROOM and error.filename is None:
            error.filename = os.fspath(path)
        raise
    finally:
        draft.unlink(missing_ok=True)


def check_writable(path: StrPath, inputs: Iterable[StrPath] = ()) -> None:
    """Refuse an output that cannot be written, or that is one of ``inputs`` under any name."""
    if _is_stream(path):
        return
    target = _target(path)
    _create_draft(target, path).unlink()
    if target.exists():
        output = target.stat()
        for other in inputs:
            with suppress(OSError):  # a missing input is reported by whoever reads it
                if os.path.samestat(output, Path(other).stat()):
                    raise InputError(f"The output {path} would overwrite the input {other}.")


def _is_stream(path: StrPath) -> bool:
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
