"""Read a list of images and labels, as people, labelling tools and competitions write it."""

import os
import re
from collections.abc import Iterable
from typing import NamedTuple

from eigenlens._core.errors import InputError
from eigenlens._core.text import some
from eigenlens.datasets.dataset import (
    WHOLE_FLOAT,
    Entry,
    Findings,
    plain_name,
    same_text,
    split_named,
    split_within,
)
from eigenlens.datasets.exclusion import Exclusion
from eigenlens.datasets.locate import as_written, locate
from eigenlens.datasets.table import Table, names_image, read_table

# Where several headings fit a column, the first named here wins.
_HEADINGS = {
    "path": "path filepath imagepath filename file imagefile imagename image img photo imgpath "
    "imgname fname imageid imgid fileid idcode id name url imageurl",
    "label": "label class classname category labelname choice target classid categoryid",
    "group": "group groupid groupname",
    "split": "split",
    "confidence": "confidence",
}
_PLAIN_LABELS = ("label", "cla")  # as _key spells label and class
_LIKELY_SPLITS = ("set", "subset", "partition", "usage", "phase", "stage", "fold", "dataset")
_SPLIT_FLAG = re.compile("(?:is|in)?(train|val|test)(?:ing|id|idation)?(?:set|image)?")
_NO_LABELS = re.compile(r"|unnamed\d*|index|id|notes?|comments?|width|height|confidence")
_YES = re.compile(r"1([.,]0*)?(e\+?0+)?|true|yes", re.IGNORECASE)
_NO = re.compile(r"0([.,]0*)?(e\+?0+)?|false|no|", re.IGNORECASE)
_NOT_A_VALUE = ("NaN", "#N/A", "<NA>")
_NO_GROUP = ("nan", "na", "n/a", "#n/a", "<na>", "null", "none")
_INVISIBLE = {0xA0: " ", 0x200B: None, 0xFEFF: None}
_NO_CLASS = "unlabeled"  # Roboflow's column


class Columns(NamedTuple):
    """The headings that the user named. The others are recognised."""

    path: str | None = None
    label: str | None = None
    split: str | None = None
    group: str | None = None  # need not be a heading, since group_by may be a pattern


def read_list(
    path: str,
    exclusion: Exclusion,
    named: Columns,
    *,
    needs_labels: bool,
    needs_splits: bool = True,
) -> tuple[Findings, bool]:
    """The images that a list gives, and whether it has the column that ``named.group`` names."""
    wanted = {*map(_key, [*filter(None, named), *" ".join(_HEADINGS.values()).split()])}
    table = read_table(path, lambda cells: len(wanted & {*map(_key, cells)}))
    found = Findings()
    roles = _roles(table, named)
    blanks = [""] * len(table.rows)
    splits = _splits(table, roles, found.notes) if needs_splits else blanks
    labels = _labels(table, roles, found.notes) if needs_labels else blanks
    groups = _groups(_cells(table, roles["group"])) if "group" in roles else blanks
    listed = map(Entry, _cells(table, roles["path"]), map(str, labels), splits, groups)
    folder = os.path.dirname(path)  # noqa: PTH120
    rows = {
        row: entry
        for row, entry in enumerate(listed)
        if not exclusion.matches(entry.path, as_written(folder, entry.path))
    }
    files = locate([*rows.values()], path, exclusion)
    # An id without a file is a missing image, unless its label is its own too, as a total's is.
    ids = (entry for entry, file in zip(rows.values(), files, strict=True) if file)
    id_labels = {entry.label for entry in ids if not names_image(entry.path)}
    first_rows: dict[str, int] = {}
    for (row, entry), file in zip(rows.items(), files, strict=True):
        if not (file or names_image(entry.path) or (entry.path and entry.label in id_labels)):
            raise InputError(
                f"{table.place(row)} has {entry.path!r} as its path, which is no image file."
            )
        file = file or as_written(folder, entry.path)  # reported when it is read
        if needs_labels and not labels[row]:
            could_not_be_read = "confidence" in roles and not table.rows[row][roles["confidence"]]
            if not (labels[row] is None or could_not_be_read or entry.split == "test"):
                raise InputError(f"{table.place(row)} gives no label for {entry.path!r}.")
            found.left_out.append(file)
        elif rows[other := first_rows.setdefault(file, row)].label != entry.label:
            raise InputError(
                f"{table.place(row)} labels {entry.path!r} as {entry.label!r}, "
                f"but line {table.lines[other]} labels it as {rows[other].label!r}."
            )
        else:
            found.entries.append(entry._replace(path=file))
    return found, named.group is not None and _position(table, named.group) is not None


def _key(heading: str) -> str:
    return plain_name(same_text(heading)).rstrip("s")


def _position(table: Table, heading: str) -> int | None:
    """The column with this heading; failing that, one that is spelt alike."""
    fitting = [i for i, cell in enumerate(table.headings) if cell == heading]
    if not fitting and re.fullmatch(r"[\w\s-]+", heading):  # and so is no pattern
        fitting = [i for i, cell in enumerate(table.headings) if _key(cell) == _key(heading)]
    if len(fitting) > 1:
        raise InputError(f"{table.path} has two columns named {table.headings[fitting[0]]!r}.")
    return fitting[0] if fitting else None


def _listing(table: Table, columns: Iterable[int] | None = None) -> str:
    columns = range(len(table.headings)) if columns is None else columns
    return some([repr(table.headings[i]) for i in columns], 12)


def _roles(table: Table, named: Columns) -> dict[str, int]:
    """The columns that are named, that hold file names, or that have a usual heading."""
    roles = {}
    for role, heading in named._asdict().items():
        if heading is not None and (index := _position(table, heading)) is not None:
            roles[role] = index
        elif heading is not None and role != "group":
            has = f"only {_listing(table)}" if any(table.headings) else "and no header"
            raise InputError(f"{table.path} has no column {heading!r}, {has}.")
    every = range(len(table.headings))
    files = [i for i in every if any(names_image(row[i]) for row in table.rows[:20])]
    one_hot = _one_hot(table)  # whose classes may be called "target" or "split"
    for role, headings in _HEADINGS.items():
        free = set(files or every) if role == "path" else set(every) - set(roles.values())
        for key in map(_key, headings.split()):
            fitting = [i for i in sorted(free - one_hot) if _key(table.headings[i]) == key]
            if role not in roles and len(fitting) > 1:
                raise InputError(
                    f"{table.path} has two columns named {_listing(table, fitting[:1])}."
                )
            if fitting:
                roles.setdefault(role, fitting[0])
        if role == "path" and len(files) == 1:
            roles.setdefault("path", files[0])
    if "path" not in roles:
        has = f"its columns are {_listing(table)}" if any(table.headings) else "has no header"
        raise InputError(
            f"{table.path} needs columns named path and label, but {has}: "
            "add those headings, or name the path column."
        )
    return roles


def _cells(table: Table, column: int) -> list[str]:
    cells = table.column(column)
    for row, cell in enumerate(cells):
        if "\n" in cell or "\r" in cell or "\0" in cell:
            raise InputError(
                f"{table.place(row)} has an unclosed quote, or a line break or null in a name."
            )
    return cells


def _spare(table: Table, roles: dict[str, int]) -> list[int]:
    return [i for i in range(len(table.headings)) if i not in roles.values()]


def _flags(table: Table, column: int) -> list[bool | None]:
    """The column as yes and no, with None for a cell that is neither."""
    cells = table.column(column)
    meanings = {
        c: True if _YES.fullmatch(c) else False if _NO.fullmatch(c) else None for c in {*cells}
    }
    return [meanings[cell] for cell in cells]


def _one_hot(table: Table) -> set[int]:
    """The columns of yes and no, if every row has one yes and none is plainly the label."""
    flags = {i: _flags(table, i) for i in range(len(table.headings))}
    flags = {i: cells for i, cells in flags.items() if None not in cells and any(cells)}
    has_label = any(_key(table.headings[i]) in _PLAIN_LABELS for i in flags)
    is_one_hot = len(flags) > 1 and all(
        row.count(True) == 1 for row in zip(*flags.values(), strict=True)
    )
    return set(flags) if is_one_hot and not has_label else set()


def _split_in(cell: str) -> str | None:
    return "test" if plain_name(cell) in ("holdout", "heldout") else split_within(cell)


def _splits(table: Table, roles: dict[str, int], notes: list[str]) -> list[str]:
    """Each row's split, from whichever column holds splits. That column joins ``roles``."""
    if "split" not in roles:
        fitting = [i for i in _spare(table, roles) if _holds_splits(table, i)]
        if len(fitting) > 1:
            raise InputError(
                f"{table.path} has several columns of splits ({_listing(table, fitting)}): "
                "name the split column."
            )
        if not fitting:
            return [""] * len(table.rows)
        roles["split"] = fitting[0]
        notes.append(f"The splits in {table.path} are from {_column_name(table, fitting[0])}.")
    column = roles["split"]
    flagged = _SPLIT_FLAG.fullmatch(plain_name(table.headings[column]))
    if flagged and None not in (flags := _flags(table, column)):
        otherwise = "test" if flagged[1] == "train" else "train"
        return [flagged[1] if flag else otherwise for flag in flags]
    cells = _cells(table, column)
    meanings = {cell: _split_in(cell) or "" for cell in set(cells)}
    for row, cell in enumerate(cells):
        if not meanings[cell]:
            raise InputError(
                f"{table.place(row)} has the split {cell!r}, not train, val or test: change it, "
                f"or rename {_column_name(table, column)} if it holds no splits."
            )
    return [meanings[cell] for cell in cells]


def _holds_splits(table: Table, column: int) -> bool:
    heading, values = plain_name(table.headings[column]), set(table.column(column))
    if _SPLIT_FLAG.fullmatch(heading) and heading.startswith(("is", "in")):
        return None not in _flags(table, column)
    if heading == "partition" and {"0", "1"} <= values <= {"0", "1", "2"}:
        return True  # and will be refused, since sets number theirs differently
    if len(values) > 20:
        return False
    if heading in _LIKELY_SPLITS or "split" in heading:
        return any(map(_split_in, values))
    splits = {split_named(value) for value in values if value}
    return "train" in splits and None not in splits


def _column_name(table: Table, column: int) -> str:
    heading = table.headings[column]
    return f"the column {heading!r}" if heading else f"column {column + 1}"


def _labels(table: Table, roles: dict[str, int], notes: list[str]) -> list[str | None]:
    """Each row's label: empty where one is lacking, and None where the list says there is none."""
    if "label" not in roles:
        spare = _spare(table, roles)
        if any(table.headings):
            spare = [i for i in spare if not _NO_LABELS.fullmatch(plain_name(table.headings[i]))]
        flags = {i: _flags(table, i) for i in spare if any(table.column(i))}
        flags = {i: cells for i, cells in flags.items() if 2 * cells.count(None) < len(cells)}
        if len(flags) > 1 and any(table.headings):
            return _from_flags(table, flags)
        if len(spare) != 1:
            has = f"its columns are {_listing(table)}" if any(table.headings) else "has no header"
            raise InputError(
                f"{table.path} needs a column named label, but {has}: "
                "add that heading, or name the label column."
            )
        roles["label"] = spare[0]
    heading = table.headings[roles["label"]]
    if heading and _key(heading) not in _PLAIN_LABELS:
        notes.append(f"The labels in {table.path} are from the column {heading!r}.")
    cells = _one_spelling(_cells(table, roles["label"]))
    first_rows: dict[str, int] = {}
    for row, label in enumerate(cells):
        other = first_rows.setdefault(" ".join(label.casefold().split()), row)
        if cells[other] != label and len(label) > 1:  # "a" and "A" are two letters
            raise InputError(
                f"{table.place(row)} has the label {label!r}, but line {table.lines[other]} has "
                f"{cells[other]!r}: spell them alike, or tell them apart by more than case."
            )
    return ["" if cell in _NOT_A_VALUE else cell for cell in cells]


def _from_flags(table: Table, flags: dict[int, list[bool | None]]) -> list[str | None]:
    """Labels from one-hot columns."""
    labels: list[str | None] = []
    for row, cells in enumerate(table.rows):
        marked = [column for column, values in flags.items() if values[row]]
        if odd := [column for column, values in flags.items() if values[row] is None]:
            raise InputError(
                f"{table.place(row)} has {cells[odd[0]]!r} under {_listing(table, odd[:1])}, where "
                "one-hot columns hold 0 or 1: change it, or name the label column."
            )
        if len(marked) > 1:
            raise InputError(
                f"{table.place(row)} marks several classes ({_listing(table, marked)}), "
                "but an image has one: name one of them as the label column."
            )
        label = same_text(table.headings[marked[0]]) if marked else ""
        labels.append(None if plain_name(label) == _NO_CLASS else label)
    return labels


def _groups(cells: list[str]) -> list[str]:
    return ["" if cell.lower() in _NO_GROUP else cell for cell in _one_spelling(cells)]


def _one_spelling(cells: list[str]) -> list[str]:
    """Pasted text brings odd spaces, and a column that had a gap turns 1 into 1.0."""
    typed = {cell: same_text(cell).translate(_INVISIBLE) for cell in set(cells)}
    wholes = {cell: match[1] for cell in typed if (match := WHOLE_FLOAT.fullmatch(cell))}
    if len({*wholes.values()}) < len(wholes) or any(whole in typed for whole in wholes.values()):
        typed |= wholes
    return [typed[cell] for cell in cells]
