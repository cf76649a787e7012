"""Output files: checked before the work starts, and written whole or not at all."""

import codecs
import csv
import io
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from itertools import chain
from typing import IO, Any

from eigenlens._core.errors import InputError
from eigenlens._core.formats import has_image_suffix
from eigenlens._core.text import printable
from eigenlens.datasets.table import escape_cell
from eigenlens.storage.atomic import StrPath, atomic_path, atomic_write, check_writable, is_stream
from eigenlens.storage.file_kinds import Kind

_PRINTED = ("", "-", "/dev/stdout", "/dev/stderr", "/dev/fd/1")


def check_outputs(
    outputs: Mapping[Kind, StrPath | Sequence[StrPath | None] | None],
    named: Sequence[StrPath | None],
    images: Callable[[], Iterable[str]] = tuple,
) -> None:
    """Refuse outputs that cannot be written, or would replace an input or another kind of file.

    ``outputs`` gives the path or the paths of each kind, as in ``{"model": path}``.
    """
    inputs = [path for path in named if path is not None]
    seen = set()
    for kind, paths in outputs.items():
        each = [paths] if isinstance(paths, str | os.PathLike) else paths or ()
        for output in (os.fspath(path) for path in each if path is not None):
            if output in _PRINTED:  # what is printed would be mixed in
                raise InputError(f"This output needs a file of its own, not {output!r}.")
            if (real := os.path.realpath(output)) in seen:
                raise InputError(f"Two outputs would be written to {output}.")
            seen.add(real)
            # Listing the images again is needed only where there is a file to lose.
            check_writable(output, chain(inputs, images() if os.path.isfile(output) else ()), kind)  # noqa: PTH113
            if kind != "picture" and has_image_suffix(output):  # as after "-o *.jpg"
                raise InputError(f"The output {output} is named like an image, which it is not.")


@contextmanager
def csv_output(
    path: StrPath | None, header: Sequence[str]
) -> Iterator[Callable[[Iterable[Any]], None]]:
    """A function that writes rows as UTF-8, to a file or else to stdout."""
    with nullcontext(sys.stdout) if path is None else _spreadsheet_file(path) as file:
        is_terminal = file.isatty()
        if path is None and isinstance(file, io.TextIOWrapper) and not is_terminal:
            file.reconfigure(encoding="utf-8", errors="backslashreplace", newline="")
        # With "\r" in the terminator, the writer quotes a cell that holds one.
        writer = csv.writer(_WithPlainNewlines(file))

        def text(value: Any) -> str:
            if isinstance(value, str):
                return escape_cell(printable(value) if is_terminal else value)
            if isinstance(value, bool):
                return "true" if value else "false"
            return "" if value is None else f"{value:.4f}" if type(value) is float else str(value)

        def write(rows: Iterable[Any]) -> None:
            writer.writerows(map(text, row) for row in rows)
            file.flush()

        write([header])
        yield write


@contextmanager
def _spreadsheet_file(path: StrPath) -> Iterator[IO[str]]:
    """Excel reads UTF-8 only after a byte order mark. Scripts trip on one, so ASCII gets none."""
    if is_stream(path):
        with atomic_write(path, "w") as file:
            yield file
        return
    check_writable(path, kind="table")
    with atomic_path(path) as draft:
        with draft.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
            yield file
        if not (data := draft.read_bytes()).isascii():
            draft.write_bytes(codecs.BOM_UTF8 + data)


class _WithPlainNewlines:
    def __init__(self, file: Any) -> None:
        self.file = file

    def write(self, line: str) -> None:
        self.file.write(line.removesuffix("\r\n") + "\n")
