"""The model file: safetensors arrays, with everything else as JSON in their metadata."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import safetensors
import safetensors.numpy

from eigenlens import __version__
from eigenlens._core.errors import InputError, ModelFileError
from eigenlens.storage.atomic import StrPath, atomic_write
from eigenlens.storage.tree import Arrays, from_tree, to_tree

FORMAT_VERSION = 2
_KEY = "eigenlens"  # the only one, since safetensors writes several in no fixed order


class Versions(NamedTuple):
    """What wrote a model file."""

    format_version: int
    library_version: str


def save(model: Any, path: StrPath) -> None:
    """Write a fitted model to a file, which replaces any earlier one only when it is complete.

    Parameters
    ----------
    model : fitted eigenlens estimator
        One that holds an estimator from another library is refused; use ``joblib.dump`` for it.
    path : path
    """
    if isinstance(model, str | os.PathLike):
        raise InputError("save takes the model first and the path second.")
    tree, arrays = to_tree(model)
    try:
        from_tree(tree, arrays)  # never write what could not be loaded
    except InputError as error:
        raise InputError(f"This {type(model).__name__} cannot be saved: {_clause(error)}") from None
    header = {"format_version": FORMAT_VERSION, "library_version": __version__, "model": tree}
    write_contents(path, header, arrays)


def load(path: StrPath) -> Any:
    """Read a model that `save` wrote. Nothing in the file is unpickled or run.

    Parameters
    ----------
    path : path

    Returns
    -------
    model : fitted estimator

    Raises
    ------
    ModelFileError
        If the file is missing, damaged, foreign, inconsistent or from a newer release.
    """
    header, arrays = read_contents(path)
    try:
        tree = header["model"]
        if header["format_version"] == 1:
            from eigenlens.storage.migration import from_format_1

            tree = from_format_1(tree)
        return from_tree(tree, arrays)
    except (ImportError, MemoryError):  # not the file's fault
        raise
    except Exception as error:  # a value of the wrong type can fail a check in any way
        raise ModelFileError(f"The model {path} is inconsistent: {_clause(error)}") from error


def read_versions(path: StrPath) -> Versions:
    """The versions in a model file's header. No array is read."""
    with _opened(path) as (_, header):
        return Versions(header["format_version"], header["library_version"])


def write_contents(path: StrPath, header: dict[str, Any], arrays: Arrays) -> None:
    """Write a header and C-contiguous arrays, with their checksum."""
    text = json.dumps({**header, "sha256": _checksum(header, arrays)}, separators=(",", ":"))
    with atomic_write(path) as file:
        file.write(safetensors.numpy.save(arrays, metadata={_KEY: text}))


def read_contents(path: StrPath) -> tuple[dict[str, Any], Arrays]:
    """The header and the arrays that `write_contents` wrote, if their checksum holds."""
    with _opened(path) as (file, header):
        if header["format_version"] > FORMAT_VERSION:
            raise ModelFileError(
                f"{path} has format {header['format_version']}, from the newer eigenlens "
                f"{header['library_version']}, but this release reads up to format "
                f"{FORMAT_VERSION}: upgrade eigenlens."
            )
        arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if header.pop("sha256", None) != _checksum(header, arrays):
            raise ModelFileError(f"The model {path} is damaged: its checksum does not match.")
    return header, arrays


@contextmanager
def _opened(path: StrPath) -> Iterator[tuple[Any, dict[str, Any]]]:
    if not Path(path).is_file():
        reason = "it is a folder" if Path(path).is_dir() else "there is no such file"
        raise ModelFileError(f"Cannot read the model {path}: {reason}.")
    try:
        Path(path).open("rb").close()  # safetensors reports every failure to open as "not found"
        with safetensors.safe_open(os.fspath(path), framework="numpy") as file:
            metadata = file.metadata() or {}
            if _KEY not in metadata:
                raise ModelFileError(f"{path} is a safetensors file, but not an eigenlens model.")
            match header := json.loads(metadata[_KEY]):
                case {"format_version": int(number), "library_version": str()} if number >= 1:
                    yield file, header
                case _:
                    raise ModelFileError(f"The model {path} is damaged: it has no format version.")
    except (ModelFileError, MemoryError):
        raise
    except OSError as error:
        raise ModelFileError(f"Cannot read the model {path}: {error.strerror or error}.") from None
    except Exception as error:
        raise ModelFileError(
            f"{path} is not an eigenlens model, or it is truncated or damaged."
        ) from error


def _checksum(header: dict[str, Any], arrays: Arrays) -> str:
    hasher = hashlib.sha256(json.dumps(header, sort_keys=True, separators=(",", ":")).encode())
    for name, array in sorted(arrays.items()):
        hasher.update(json.dumps([name, array.dtype.name, array.shape]).encode())
        hasher.update(array.reshape(-1).data)
    return hasher.hexdigest()


def _clause(error: Exception) -> str:
    return str(error).rstrip(".") + "."
