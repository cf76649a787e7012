"""Read a CSV list of paths and labels, as spreadsheets save it."""

import csv
import io
import os
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from eigenlens._core.errors import InputError
from eigenlens.datasets.cells import unescape_cell
from eigenlens.datasets.dataset import Entry, same_text, split_named
from eigenlens.datasets.exclusion import Exclusion
from eigenlens.datasets.walk import has_image_suffix

# Where several headings fit a column, the first named here wins.
_HEADINGS = {
    "path": "path filepath imagepath filename file imagefile imagename image img photo",
    "label": "label class classname category",
    "group": "group",
    "split": "split",
    "confidence": "confidence",
}
_DELIMITERS = ",;\t|"
_TITLE_LINES = 50


class _Header(NamedTuple):
    n_lines: int  # that come before the first image
    delimiter: str
    cells: list[str]
    columns: dict[str, int]


def read_list(
    path: str, *, needs_labels: bool, exclusion: Exclusion
) -> tuple[list[Entry], list[str]]:
    """The images that a CSV lists, and those that ``predict`` could not label."""
    try:
        with Path(path).open(encoding="utf-8-sig", newline="") as file:
            text = file.read()
    except UnicodeDecodeError:
        raise InputError(
            f"{path} is neither a folder nor UTF-8 text: save the list as CSV UTF-8."
        ) from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    lines = io.StringIO(text, newline="").readlines()
    header = _find_header(lines, path, needs_labels)
    folder = os.path.dirname(path)  # noqa: PTH120
    rows = [
        (line, cells)
        for line, cells in _rows(lines, header, path)
        if not exclusion.matches(cells["path"], _joined(folder, _slashed(cells["path"])))
    ]
    files = _locate([cells["path"] for _, cells in rows], folder, path)
    entries, left_out = [], []
    first_seen: dict[str, tuple[int, str]] = {}
    for (line, cells), file_path in zip(rows, files, strict=True):
        where, label = f"Line {line} of {path}", _typed(cells.get("label", ""))
        if not has_image_suffix(file_path) and not os.path.isfile(file_path):  # noqa: PTH113
            raise InputError(f"{where} has {cells['path']!r} as its path, which is no image file.")
        if needs_labels and not label:
            if cells.get("confidence") != "":
                raise InputError(f"{where} gives no label for {cells['path']!r}.")
            left_out.append(file_path)
            continue
        other_line, other_label = first_seen.setdefault(file_path, (line, label))
        if other_label != label:
            raise InputError(
                f"{where} labels {cells['path']!r} as {label!r}, "
                f"but line {other_line} labels it as {other_label!r}."
            )
        split = split_named(cells["split"]) if "split" in cells else ""
        if split is None:
            raise InputError(f"{where} has the split {cells['split']!r}, not train, val or test.")
        entries.append(Entry(file_path, label, split, _typed(cells.get("group", ""))))
    return entries, left_out


def _find_header(lines: list[str], path: str, needs_labels: bool) -> _Header:
    """The last line before the images that names the columns: a title such as "Photos" may too."""
    needed = {"path", "label"} if needs_labels else {"path"}
    header, above = None, ""
    for number, line in enumerate(lines[:_TITLE_LINES]):
        readings = dict(_readings(line))
        if any(has_image_suffix(cell) for cells in readings.values() for cell in cells):
            header = header if above else _implied_header(number, readings, needs_labels)
            break
        for delimiter, cells in readings.items():  # which one gives the names settles that too
            if needed <= (columns := _name_columns(cells, path)).keys():
                if header is None or cells != header.cells:  # not merely repeated among the rows
                    header = _Header(number + 1, delimiter, cells, columns)
                break
        above = line.strip() if line.strip(_DELIMITERS + " \r\n") else above
    if header is not None:
        return header
    wanted = "columns named path and label" if needs_labels else "a column named path"
    found = f"the line before its images is {above[:80]!r}" if above else "has no header"
    raise InputError(f"{path} needs {wanted}, but {found}.")


def _implied_header(
    number: int, readings: dict[str, list[str]], needs_labels: bool
) -> _Header | None:
    """For a list of just paths and labels, or of paths alone."""
    for names in (["path", "label"], ["path"])[: 1 if needs_labels else 2]:
        for delimiter, cells in readings.items():
            if len(cells) == len(names) and has_image_suffix(cells[0]):
                return _Header(number, delimiter, cells, {name: i for i, name in enumerate(names)})
    return None


def _readings(line: str) -> Iterator[tuple[str, list[str]]]:
    """The line's cells under each delimiter."""
    for delimiter in _DELIMITERS:
        try:
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
        except csv.Error:
            continue
        cells = [cell.strip() for cell in cells]
        while cells and not cells[-1]:
            cells.pop()
        yield delimiter, cells


def _name_columns(cells: list[str], path: str) -> dict[str, int]:
    names = [re.sub(r"[\s_-]", "", cell).lower().removesuffix("s") for cell in cells]
    columns = {}
    for column, headings in _HEADINGS.items():
        for heading in (heading.removesuffix("s") for heading in headings.split()):
            if names.count(heading) > 1:
                raise InputError(f"{path} has two columns named {cells[names.index(heading)]!r}.")
            if heading in names:
                columns[column] = names.index(heading)
                break
    return columns


def _rows(lines: list[str], header: _Header, path: str) -> Iterator[tuple[int, dict[str, str]]]:
    reader = csv.reader(lines[header.n_lines :], delimiter=header.delimiter, skipinitialspace=True)
    width, line = len(header.cells), header.n_lines
    has_heading = not has_image_suffix(header.cells[0])
    try:
        for raw in reader:
            start, line = line + 1, header.n_lines + reader.line_num
            row = [cell.strip() for cell in raw] + [""] * (width - len(raw))
            if not any(row) or (has_heading and row[:width] == header.cells):
                continue
            if any(row[width:]):
                raise InputError(
                    f"Line {start} of {path} has more than its {width} columns: "
                    f"put quotes around text that holds {header.delimiter!r}."
                )
            cells = {name: unescape_cell(row[index]) for name, index in header.columns.items()}
            if line > start and _swallows_rows(row, cells, header.delimiter):
                raise InputError(
                    f"Line {start} of {path} has an unclosed quote, or a line break in a name."
                )
            if "\0" in cells["path"]:
                raise InputError(f"Line {start} of {path} has a null character in its path.")
            yield start, cells
    except csv.Error as error:
        raise InputError(f"Line {line + 1} of {path} is not valid CSV: {error}.") from None


def _swallows_rows(row: list[str], cells: dict[str, str], delimiter: str) -> bool:
    """Whether a row of several lines has run over others. A note may well hold line breaks."""
    later = [line for cell in row for line in cell.splitlines()[1:]]
    return any(len(cell.splitlines()) > 1 for cell in cells.values()) or any(
        has_image_suffix(part) for line in later for part in line.split(delimiter)
    )


def _locate(listed: list[str], folder: str, path: str) -> list[str]:
    """Paths from the list's folder or, if only that finds files, from the working folder."""
    found = [_existing(folder, cell) for cell in listed]
    relative = [row for row, cell in enumerate(listed) if not os.path.isabs(cell)]  # noqa: PTH117
    if not any(found[row] for row in relative) and any(_existing("", listed[r]) for r in relative):
        folder, found = "", [_existing("", cell) for cell in listed]
    if listed and not any(found):
        raise InputError(
            f"None of the files in {path} exists: paths start from its folder, "
            f"so {listed[0]!r} should be {_joined(folder, _slashed(listed[0]))}."
        )
    return [f or _joined(folder, _slashed(cell)) for f, cell in zip(found, listed, strict=True)]


def _existing(base: str, cell: str) -> str | None:
    slashed = _slashed(cell)
    spellings = (cell, slashed, same_text(slashed), unicodedata.normalize("NFD", slashed))
    return next(filter(os.path.isfile, (_joined(base, spelling) for spelling in spellings)), None)


def _joined(base: str, cell: str) -> str:
    return os.path.join(base, cell.removeprefix("./"))  # noqa: PTH118


def _typed(cell: str) -> str:
    """Pasted text brings no-break spaces, which would make a second class that looks the same."""
    return same_text(cell).replace("\N{NO-BREAK SPACE}", " ")


def _slashed(cell: str) -> str:
    return cell.replace("\\", "/")
