"""The rows of `predict`, written as they come, in constant memory."""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

from eigenlens._core.text import class_names, count
from eigenlens.cli.outputs import csv_output
from eigenlens.cli.terminal import note, warn
from eigenlens.report.predictions import COLUMNS, Prediction, predictions


@dataclass
class Tally:
    """What is said once the last row is written."""

    n_images: int = 0
    n_unreadable: int = 0
    n_unfamiliar: int = 0
    n_oversized: int = 0

    def add(self, row: Prediction) -> None:
        self.n_images += 1
        self.n_unreadable += row.error is not None
        self.n_unfamiliar += bool(row.unfamiliar)
        self.n_oversized += row.is_oversized

    def tell(self, model: Any, output: str | None) -> None:
        if output is not None:
            note(f"Wrote {count(self.n_images, 'row')} to {output}")
        if self.n_unfamiliar:
            note(f"Flagged {count(self.n_unfamiliar, 'image')} as unlike the training images.")
        if self.n_oversized:
            height, width = model.typical_shape_
            note(
                f"Far larger than the training images ({height}x{width} px): "
                f"{count(self.n_oversized, 'image')}. To classify a scene tile by tile, use "
                "'eigenlens map MODEL IMAGE -o map.png'."
            )
        if self.n_unreadable:
            warn(f"Could not label {count(self.n_unreadable, 'image')}.")


def write_predictions(
    model: Any, paths: Iterator[str], output: str | None, as_json: bool, with_probabilities: bool
) -> Tally:
    """Write CSV to ``output`` or to stdout; with ``as_json``, stdout gets JSON."""
    names, tally = class_names(model) if with_probabilities else [], Tally()
    with ExitStack() as stack:
        writers = []
        if output is not None or not as_json:
            writers.append(stack.enter_context(_csv_rows(output, names)))
        if as_json:
            writers.append(stack.enter_context(_json_rows(tally, names)))
        for rows in predictions(model, paths):
            for write in writers:
                write(rows)
            for row in rows:
                tally.add(row)
                if row.error is not None:
                    warn(f"Cannot use {row.path}: {row.error}")
    return tally


@contextmanager
def _csv_rows(output: str | None, names: list[str]) -> Iterator[Callable[[list[Prediction]], None]]:
    def cells(row: Prediction) -> list[Any]:
        shares = row.proba.tolist() if names and row.error is None else [None] * len(names)
        return [*row[: len(COLUMNS)], *shares]

    with csv_output(output, [*COLUMNS, *(f"p_{name}" for name in names)]) as write:
        yield lambda rows: write(map(cells, rows))


@contextmanager
def _json_rows(tally: Tally, names: list[str]) -> Iterator[Callable[[list[Prediction]], None]]:
    def text(row: Prediction) -> str:
        entry: dict[str, Any] = dict(zip(COLUMNS, row, strict=False))
        if names:
            shares = dict(zip(names, row.proba.tolist(), strict=True))
            entry["probabilities"] = shares if row.error is None else None
        return json.dumps(entry)

    def write(rows: list[Prediction]) -> None:
        sys.stdout.write((",\n" if tally.n_images else "") + ",\n".join(map(text, rows)))
        sys.stdout.flush()

    sys.stdout.write('{"predictions": [\n')
    yield write
    sys.stdout.write("\n], " + json.dumps(vars(tally)).removeprefix("{") + "\n")
