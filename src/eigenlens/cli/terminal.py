"""Printing. Results go to stdout, notes and progress to stderr, and users' text stays text."""

import json
import sys
from collections.abc import Iterable, Sequence
from contextvars import ContextVar
from typing import Any

from eigenlens._core.cautions import Caution
from eigenlens._core.results import Result, Table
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


def warn_of_cautions(cautions: Iterable[Caution]) -> None:
    for caution in cautions:
        warn(f"Caution: {caution.message}")


def tell(result: Result, as_json: bool) -> None:
    """A result's tables or its JSON. Its cautions come last, where they do not scroll away."""
    warn_of_skipped(result.skipped)
    if as_json:
        say_json(result.as_json())
    else:
        say_tables(result.tables())
    warn_of_cautions(result.cautions)


def say_tables(tables: Iterable[Table]) -> None:
    sys.stdout.write("\n\n".join(table.text() for table in tables) + "\n")


def say_table(rows: Sequence[Sequence[Any]], alignments: str) -> None:
    say_tables([Table(rows, alignments)])


def say_json(result: dict[str, Any]) -> None:
    """One object on one line."""
    sys.stdout.write(json.dumps(result, default=_plain, allow_nan=False) + "\n")


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else repr(value)
