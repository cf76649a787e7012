"""The arguments and options that several commands share, and the reading of sizes and lists."""

from collections.abc import Mapping
from typing import Annotated, Any

import typer

from eigenlens._core.errors import InputError

# Written as a file, a redirected stdout would lose what ">>" was to keep.
STDOUT_NAMES = ("-", "/dev/stdout", "/dev/fd/1")


def option(
    metavar: str | None, text: str, *names: str, panel: str | None = None, **more: Any
) -> Any:
    """An option whose help text states its own default."""
    return typer.Option(*names, metavar=metavar, help=text, rich_help_panel=panel, **more)


def choice(words: str, text: str = "", *, panel: str | None = None) -> Any:
    """An option that takes one of ``words``, which the shell completes and the library checks."""
    *others, last = choices = words.split()
    return typer.Option(
        metavar="NAME",
        help=f"{', '.join(others)} or {last}. {text}".strip(),
        rich_help_panel=panel,
        autocompletion=lambda: choices,
    )


def argument(metavar: str, text: str) -> Any:
    return typer.Argument(metavar=metavar, help=text)


def _unless_stdout(path: str | None) -> str | None:
    return None if path in STDOUT_NAMES else path


Model = Annotated[str, argument("MODEL", "A model file from train.")]
Paths = Annotated[list[str], argument("PATH...", "Images, folders of images, or CSV lists.")]
CsvOutput = Annotated[
    str | None,
    option("FILE", "Write the CSV here, not to stdout.", "--output", "-o", callback=_unless_stdout),
]
Exclude = Annotated[
    list[str] | None,
    option("GLOB", "Leave out files and folders such as '*_mask.png'. May be repeated."),
]
LabelPattern = Annotated[
    str | None, option("REGEX", r"Take labels from the file names, as in '^(\w+?)_'.")
]
_LISTS = "Columns of a CSV list (by default, found by their names)"
PathColumn = Annotated[str | None, option("NAME", "The files.", panel=_LISTS)]
LabelColumn = Annotated[str | None, option("NAME", "The classes.", panel=_LISTS)]
SplitColumn = Annotated[str | None, option("NAME", "train, val or test.", panel=_LISTS)]
GroupBy = Annotated[
    str | None,
    option("RULE", "Images that belong together: 'subfolder', a column, or a regex."),
]
Report = Annotated[str | None, option("FILE", "Write a self-contained HTML report.")]

_RUN = "Running"
Json = Annotated[bool, option(None, "Print the result as one JSON object.", "--json", panel=_RUN)]
Quiet = Annotated[bool, option(None, "Hide notes and progress.", "--quiet", "-q", panel=_RUN)]
Jobs = Annotated[int, option("N", "Threads. By default, every core.", "--jobs", "-j", panel=_RUN)]
Device = Annotated[str, choice("cpu cuda", "By default, cpu.", panel=_RUN)]
Scheduler = Annotated[
    str | None, option("ADDRESS", "Spread the work over this Dask cluster.", panel=_RUN)
]


def given_flags(flags: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a command's flags that have a value."""
    return {name: v for name, v in flags.items() if v not in (None, (), []) and v is not False}


def flag_name(parameter: str) -> str:
    return "--" + parameter.replace("_", "-")


def finding_rules(flags: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a command's flags that say how to find labelled images."""
    names = "exclude label_pattern group_by path_column label_column split_column"
    return {name: flags[name] or None for name in names.split()}


def read_size(flag: str, text: str) -> int | tuple[int, int]:
    """Read "8", or "8x6" as (height, width)."""
    sides = text.lower().split("x")
    if len(sides) > 2 or not all(_is_whole(side.strip()) for side in sides):
        raise InputError(f"{flag} takes a size such as 8 or 8x6 (height x width), not {text!r}.")
    return int(sides[0]) if len(sides) == 1 else (int(sides[0]), int(sides[1]))


def read_numbers(flag: str, text: str, *, none: str | None = None) -> tuple[Any, ...]:
    """Read "4,3,2". The word ``none`` stands for None."""
    words = [word.strip() for word in text.split(",")]
    if not all(_is_whole(word) or word == none for word in words):
        also = f" or {none!r}" if none else ""
        raise InputError(f"{flag} takes whole numbers{also} with commas between, not {text!r}.")
    return tuple(None if word == none else int(word) for word in words)


def _is_whole(word: str) -> bool:
    return word.isdecimal() and len(word) < 20
