"""Output files: checked before the work starts, and written whole or not at all."""

import csv
import io
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import chain
from typing import Any

from eigenlens._core.errors import InputError
from eigenlens._core.text import printable
from eigenlens.cli.options import STDOUT_NAMES
from eigenlens.datasets.cells import escape_cell
from eigenlens.datasets.walk import has_image_suffix
from eigenlens.storage.atomic import atomic_write, check_writable


def check_outputs(
    outputs: Sequence[str | None],
    named: Sequence[str | None],
    images: Callable[[], Iterable[str]] = tuple,
    *,
    figure: str | None = None,
) -> None:
    """Refuse outputs that cannot be written, or that would replace an input or each other."""
    inputs = [path for path in named if path is not None]
    seen = set()
    for output in (path for path in (*outputs, figure) if path is not None):
        if output in ("", "/dev/stderr", *STDOUT_NAMES):  # what is printed would be mixed in
            raise InputError(f"This output needs a file of its own, not {output!r}.")
        # Listing the images again is needed only where there is a file to lose.
        check_writable(output, chain(inputs, images() if os.path.isfile(output) else ()))  # noqa: PTH113
        if (real := os.path.realpath(output)) in seen:
            raise InputError(f"Two outputs would be written to {output}.")
        seen.add(real)
        if output != figure and has_image_suffix(output):  # as after "-o *.jpg"
            raise InputError(f"The output {output} is named like an image, which it is not.")


@contextmanager
def csv_output(
    path: str | None, header: Sequence[str]
) -> Iterator[Callable[[Iterable[Any]], None]]:
    """A function that writes rows as UTF-8, to a file or else to stdout."""
    with ExitStack() as stack:
        file = sys.stdout if path is None else stack.enter_context(atomic_write(path, "w"))
        is_terminal = file.isatty()
        if path is None and isinstance(file, io.TextIOWrapper) and not is_terminal:
            file.reconfigure(encoding="utf-8", errors="surrogateescape", newline="")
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


class _WithPlainNewlines:
    def __init__(self, file: Any) -> None:
        self.file = file

    def write(self, line: str) -> None:
        self.file.write(line.removesuffix("\r\n") + "\n")
