"""What every result shares: tables for people, plain values for programs, and cautions."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path
from typing import Any, NamedTuple

from eigenlens._core.cautions import Caution
from eigenlens._core.errors import InputError, UnreadableImageError
from eigenlens._core.text import count, printable


class Skipped(NamedTuple):
    """An image that could not be used.

    Attributes
    ----------
    path : str
        As it was given; for an array, its place in the input, such as "image 3".
    reason : str
    """

    path: str
    reason: str

    @classmethod
    def of(cls, path: str, error: InputError) -> "Skipped":
        """:meta private:"""
        reason = error.reason if isinstance(error, UnreadableImageError) else str(error)
        # Errors name the absolute path, which a shared CSV or report should not give away.
        return cls(path, reason.replace(os.path.join(Path.cwd(), path), Path(path).name))  # noqa: PTH118

    @classmethod
    def among(
        cls, paths: Any, kept: Iterable[int], errors: Iterable[InputError]
    ) -> list["Skipped"]:
        """Those of ``paths`` that are not at the positions ``kept``, named as they were given.

        :meta private:
        """
        others = [paths[i] for i in sorted(set(range(len(paths))).difference(kept))]
        return [cls.of(path, error) for path, error in zip(others, errors, strict=True)]


class Table(NamedTuple):
    """Rows of cells. ``alignments`` has "<" or ">" for each column."""

    rows: Sequence[Sequence[Any]]
    alignments: str
    header: Sequence[str] = ()
    title: str = ""

    def text(self) -> str:
        """Columns padded to one width. Nothing is cut."""
        cells = [[printable(cell) for cell in row] for row in (self.header, *self.rows) if row]
        widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
        lines = [
            "  ".join(
                f"{cell:{side}{width + len(cell) - _width(cell)}}"
                for cell, side, width in zip(row, self.alignments, widths, strict=True)
            ).rstrip()
            for row in cells
        ]
        return "\n".join([printable(self.title), *lines] if self.title else lines)

    def html(self) -> str:
        sides = ["left" if side == "<" else "right" for side in self.alignments]

        def line(row: Sequence[Any], tag: str) -> str:
            cells = (
                f'<{tag} style="text-align: {side}">{_markup(cell)}</{tag}>'
                for cell, side in zip(row, sides, strict=True)
            )
            return f"<tr>{''.join(cells)}</tr>"

        caption = f"<caption>{_markup(self.title)}</caption>" if self.title else ""
        header = line(self.header, "th") if self.header else ""
        return f"<table>{caption}{header}{''.join(line(row, 'td') for row in self.rows)}</table>"


class Result(ABC):
    """What a command prints, and what shows itself at a prompt or in a notebook."""

    cautions: Sequence[Caution] = ()
    skipped: Sequence[Skipped] = ()

    @abstractmethod
    def tables(self) -> list[Table]:
        """The result for people."""

    @abstractmethod
    def facts(self) -> dict[str, Any]:
        """The result for programs, without the cautions."""

    def as_json(self) -> dict[str, Any]:
        """What the command prints with ``--json``, as a dict."""
        return self.facts() | {"cautions": [caution._asdict() for caution in self.cautions]}

    def __repr__(self) -> str:
        parts = [*map(printable, self._warnings()), *(table.text() for table in self.tables())]
        return "\n\n".join(parts)

    def _repr_html_(self) -> str:
        style = "border-left: 4px solid #e8850c; padding-left: .6em"
        warnings = "".join(f'<p style="{style}">{_markup(text)}</p>' for text in self._warnings())
        tables = "".join(table.html() for table in self.tables())
        # Without the class, a notebook would set what lies between two dollar signs as a formula.
        return f'<div class="tex2jax_ignore mathjax_ignore">{warnings}{tables}</div>'

    def _warnings(self) -> list[str]:
        texts = [f"Caution: {caution.message}" for caution in self.cautions]
        if self.skipped:
            texts.append(f"Left out {count(len(self.skipped), 'image')}: see .skipped.")
        return texts


def unreadable_facts(skipped: Sequence[Skipped]) -> dict[str, Any]:
    """The JSON keys for the images that were left out."""
    return {"n_unreadable": len(skipped), "unreadable": [image._asdict() for image in skipped]}


def _markup(value: Any) -> str:
    return escape(printable(value))


def _width(text: str) -> int:
    if text.isascii():  # most runs never import Rich
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)
