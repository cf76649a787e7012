"""CSV as spreadsheets and tools save it: find its header, read its rows, keep text as text."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from eigenlens._core.errors import InputError
from eigenlens._core.formats import has_image_suffix
from eigenlens._core.text import count

_DELIMITERS = ",;\t| "
_TITLE_LINES = 50
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")
_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")


class Table(NamedTuple):
    """The cells of a list of images, stripped and unescaped."""

    path: str
    headings: list[str]  # empty strings if there is no header
    lines: list[int]  # where each row starts, counted from 1
    rows: list[list[str]]

    def column(self, index: int) -> list[str]:
        return [row[index] for row in self.rows]

    def place(self, row: int) -> str:
        """Such as "Line 3 of labels.csv"."""
        return f"Line {self.lines[row]} of {self.path}"


class _Start(NamedTuple):
    line: int  # the position of the first line below the header
    delimiter: str
    headings: list[str]


def read_table(path: str, n_known: Callable[[list[str]], int]) -> Table:
    """Read a list, past any title. ``n_known`` counts the cells of a line that are headings."""
    try:
        with Path(path).open(encoding="utf-8-sig", newline="") as file:
            text = file.read()
    except UnicodeDecodeError:
        raise InputError(
            f"{path} is neither a folder nor UTF-8 text: save the list as CSV UTF-8."
        ) from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    if re.match(r'\s*(\[\s*)?\{\s*"', text):
        raise InputError(f"{path} is JSON: export the labels as CSV.")
    lines = io.StringIO(text, newline="").readlines()
    start = _find_start(lines[:_TITLE_LINES], n_known)
    table = Table(path, start.headings, [], [])
    for line, row in _rows(lines, start, path):
        table.lines.append(line)
        table.rows.append(row)
    return table


def names_image(cell: str) -> bool:
    """Whether a cell is the path or the address of an image."""
    return has_image_suffix(cell) or ("://" in cell and has_image_suffix(cell.partition("?")[0]))


def _find_start(lines: list[str], n_known: Callable[[list[str]], int]) -> _Start:
    """The header and the delimiter. Titles and commas in names would mislead csv.Sniffer."""
    above: list[_Start] = []

    def merit(start: _Start) -> tuple[bool, int, bool]:
        is_split = len(start.headings) > 1
        return is_split and start.delimiter != " ", n_known(start.headings), is_split

    for number, line in enumerate(lines):
        readings = [_Start(number + 1, each, _cells(line, each)) for each in _DELIMITERS]
        if not (fitting := [start for start in readings if any(map(names_image, start.headings))]):
            if all(start.headings for start in readings) and line.count('"') % 2 == 0:
                above.append(max(readings, key=merit))
            continue
        parted = [start for start in fitting if len(start.headings) > 1 and start.delimiter != " "]
        row = (parted or fitting)[0]
        delimiters = {start.delimiter for start in parted or [row]}
        alike = [each for each in above if len(each.headings) > 1 and each.delimiter in delimiters]
        for header in reversed(above):  # a title such as "Photos, classes" may look like one too
            if n_known(header.headings) > (header not in alike and len(row.headings) > 1):
                return header
        if alike and alike[-1] is above[-1] and row.delimiter != " ":
            return above[-1]
        return _Start(number, row.delimiter, [""] * len(row.headings))
    # The images are given by id, with no suffix.
    return max(above, key=merit, default=_Start(0, ",", []))


def _cells(line: str, delimiter: str) -> list[str]:
    try:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    except csv.Error:
        return []
    cells = [cell.strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _rows(lines: list[str], start: _Start, path: str) -> Iterator[tuple[int, list[str]]]:
    delimiter, width = start.delimiter, len(start.headings)
    reader = csv.reader(lines[start.line :], delimiter=delimiter, skipinitialspace=True)
    last = start.line
    try:
        for raw in reader:
            first, last = last + 1, start.line + reader.line_num
            row = [cell.strip() for cell in raw] + [""] * (width - len(raw))
            if not any(row) or row[:width] == start.headings:
                continue
            if any(row[width:]):
                raise InputError(
                    f"Line {first} of {path} has more than its {count(width, 'column')}: "
                    f"put quotes around text that holds {delimiter!r}."
                )
            # A note may well hold line breaks, but not other rows.
            later = [line for cell in row for line in cell.splitlines()[1:]] if last > first else []
            if any(names_image(part) for line in later for part in line.split(delimiter)):
                raise InputError(f"Line {first} of {path} has an unclosed quote.")
            yield first, [unescape_cell(cell) for cell in row[:width]]
    except csv.Error as error:
        raise InputError(f"Line {last + 1} of {path} is not valid CSV: {error}.") from None


def escape_cell(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run. Plain numbers are left.

    The bytes of a file name that are not UTF-8 are spelt out, as ``\\xe9``.
    """
    if not text.isascii():
        text = re.sub("[\udc80-\udcff]", lambda byte: f"\\x{ord(byte[0]) - 0xDC00:x}", text)
    return "'" + text if _is_escaped_form(text) else text


def unescape_cell(text: str) -> str:
    """The inverse of `escape_cell`."""
    return text[1:] if text.startswith("'") and _is_escaped_form(text[1:]) else text


def _is_escaped_form(text: str) -> bool:
    # Text that only looks escaped is escaped too, or reading it back would lose its apostrophe.
    bare = text.lstrip("' ")
    return bare.startswith(_FORMULA_STARTS) and not _NUMBER.fullmatch(bare)
