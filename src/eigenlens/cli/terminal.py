"""Printing. Results go to stdout, notes and progress to stderr, and users' text stays text."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from eigenlens._core.text import count, printable

FAILED = 1
INCOMPLETE = 3  # the output was written, but some images could not be used

is_quiet: ContextVar[bool] = ContextVar("is_quiet", default=False)


def say(text: str = "") -> None:
    """One line of a result."""
    sys.stdout.write(printable(text) + "\n")


def note(text: str) -> None:
    """One line that ``--quiet`` hides."""
    if not is_quiet.get():
        warn(text)


def warn(text: str) -> None:
    """One line that nothing hides."""
    if sys.stdout.isatty():
        sys.stdout.flush()
    sys.stderr.write(printable(text) + "\n")


def warn_of_skipped(skipped: Sequence[tuple[str, str]], kind: str = "image") -> None:
    """Name each image that was left out, with the reason, and give the count."""
    for path, reason in skipped:
        warn(f"Cannot use {path}: {reason}")
    if skipped:
        warn(f"Left out {count(len(skipped), kind)} that could not be used.")


def some(names: Iterable[Any], limit: int = 5) -> str:
    """The first few names, and how many more there are."""
    names = [str(name) for name in names]
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + more


def say_table(rows: Iterable[Sequence[Any]], alignments: str) -> None:
    """Columns padded to one width; ``alignments`` has "<" or ">" for each. Nothing is cut."""
    from rich.cells import cell_len

    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = (
            f"{cell:{side}{width + len(cell) - cell_len(cell)}}"
            for cell, side, width in zip(row, alignments, widths, strict=True)
        )
        say("  ".join(padded).rstrip())


def say_json(result: dict[str, Any]) -> None:
    """One object on one line."""
    sys.stdout.write(json.dumps(result, default=_plain, allow_nan=False) + "\n")


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else repr(value)


@contextmanager
def progress_bars() -> Iterator[None]:
    """Draw a bar for each task that the library announces, while it runs."""
    from rich import progress
    from rich.console import Console

    from eigenlens._core.progress import listening

    bars = progress.Progress(
        progress.TextColumn("{task.description}"),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        console=Console(stderr=True, soft_wrap=True),
        transient=True,
        redirect_stdout=False,
    )

    @contextmanager
    def show(task: str, total: int | None) -> Iterator[Callable[[int], None]]:
        number = bars.add_task(task, total=total)
        bars.start()
        try:
            yield lambda amount: bars.advance(number, amount)
        finally:
            if len(bars.tasks) == 1:
                bars.stop()
            bars.remove_task(number)

    try:
        with listening(show):
            yield
    finally:
        bars.stop()  # an error may leave a task open, and the cursor hidden
