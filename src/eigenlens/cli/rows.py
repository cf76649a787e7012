"""The rows of `predict`, written as they come."""

import json
import sys
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from typing import Any

from eigenlens.cli.terminal import warn
from eigenlens.storage.outputs import csv_output


class RowWriter:
    """CSV goes to ``output`` or to stdout; with ``as_json``, stdout gets JSON.

    Nothing is written before the first row, so an early error leaves no header behind.
    """

    def __init__(self, result: Any, output: str | None, as_json: bool, files: ExitStack) -> None:
        self.result, self.output, self.as_json, self.files = result, output, as_json, files
        self._write_csv: Callable[[Iterable[Any]], None] | None = None
        self._has_started = False
        self._separator = ""

    def start(self) -> None:
        if self._has_started:
            return
        self._has_started = True
        if self.output is not None or not self.as_json:
            columns = [f"p_{name}" for name in self.result.probability_names]
            names = self.result.in_use({name: name for name in self.result.row_type._fields})
            header = _spread(names, columns)
            self._write_csv = self.files.enter_context(csv_output(self.output, header))
        if self.as_json:
            _write('{"predictions": [\n')

    def write(self, rows: list[Any]) -> None:
        self.start()
        if self._write_csv is not None:
            self._write_csv(map(self._cells, rows))
        if self.as_json:  # the comma leads, so that each row ends its line at once
            entries = (json.dumps(self.result.entry(row)) + "\n" for row in rows)
            _write(self._separator + ",".join(entries))
            self._separator = ","
        for row in rows:
            if row.error is not None:
                warn(f"Cannot use {row.path}: {row.error}")

    def finish(self) -> None:
        self.start()
        if self.as_json:
            _write("], " + json.dumps(self.result.as_json()).removeprefix("{") + "\n")

    def _cells(self, row: Any) -> list[Any]:
        entry = self.result.in_use(row._asdict())
        shares = entry.get("probabilities") or dict.fromkeys(self.result.probability_names)
        return _spread(entry, shares.values())


def _spread(entry: dict[str, Any], probabilities: Iterable[Any]) -> list[Any]:
    """The cells of a row, with one for each class in the place of "probabilities"."""
    return [
        cell
        for name, value in entry.items()
        for cell in (probabilities if name == "probabilities" else [value])
    ]


def _write(text: str) -> None:
    sys.stdout.write(text)
    sys.stdout.flush()
