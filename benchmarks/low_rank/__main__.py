"""Reproduce the low-rank transform paper. Finished cells are kept, so a stopped run carries on."""

import argparse
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import product
from typing import Any

from threadpoolctl import threadpool_limits

from benchmarks.harness import MissingData, Store
from benchmarks.low_rank import (
    clustering,
    compression,
    datasets,
    joined,
    neighbors,
    page,
    readings,
    table,
    timing,
)

PARTS = ("table", "readings", "root", "depth", "neighbors", "clustering", "faces", "timing")
Cell = tuple[tuple[Any, ...], Callable[[], Any]]


def cells(part: str, n_splits: int, n_jobs: int, store: Store) -> Iterator[Cell]:
    """A part's keys, each with its work. One split of every row comes before any second split."""

    def each(function: Callable[..., Any], *axes: Any) -> Iterator[Cell]:
        for seed, *key in product(range(n_splits), *axes):
            yield (*key, seed), partial(function, *key, seed)

    if part == "table":
        every = each(table.cell, table.ROWS, datasets.PREPROCESSING)
        yield from (cell for cell in every if cell[0][1] == "raw" or cell[0][0] not in table.SLOW)
    elif part == "root":
        yield from each(compression.root_cell, compression.LEARNERS, compression.SIZES)
    elif part == "depth":
        yield from each(compression.tree_cell, compression.PLACES, compression.SIZES)
    elif part == "clustering":
        yield from ((case, partial(clustering.cell, *case)) for case in clustering.CASES)
    elif part == "faces":
        yield from each(partial(joined.face_cell, n_jobs=n_jobs), joined.FACE_MODELS)
    elif part == "readings":
        yield from (((name,), partial(readings.cell, name)) for name in readings.READINGS)
    elif part == "neighbors":
        every = each(neighbors.cell, neighbors.SETS)
        yield from (cell for cell in every if cell[0][-1] < neighbors.N_SPLITS)
    else:
        yield ("prediction",), partial(timing.prediction, store)
        yield from ((("solvers", n), partial(timing.solvers, n)) for n in timing.GROUPS)
        yield ("tree",), timing.whole_tree
        for place in "Root", *compression.PLACES:
            yield ("sweep", place), partial(timing.sweep, place)


def main(words: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.low_rank", description=__doc__)
    parser.add_argument("--parts", nargs="*", choices=PARTS, default=PARTS)
    parser.add_argument("--match", default="", help="only cells whose name holds this text")
    parser.add_argument("--skip-slow", action="store_true", help="leave out table 1's slowest rows")
    parser.add_argument("--splits", type=int, default=datasets.N_SPLITS, help="at most this many")
    parser.add_argument("--jobs", type=int, default=-1, help="threads (default: every core)")
    parser.add_argument("--fresh", action="store_true", help="first forget every stored cell")
    parser.add_argument("--docs", action="store_true", help="rewrite the docs' tables and figures")
    arguments = parser.parse_args(words)

    store = Store("low_rank", fresh=arguments.fresh)
    for part in arguments.parts:
        try:
            for key, work in cells(part, arguments.splits, arguments.jobs, store):
                name = " ".join(map(str, (part, *key)))
                skipped = arguments.skip_slow and key[0] in table.SLOW
                if arguments.match in name and not skipped and store.get((part, *key)) is None:
                    print(name, file=sys.stderr, flush=True)
                    with threadpool_limits(1):  # small matrices; and times compare like with like
                        store.put((part, *key), work())
        except MissingData as error:
            print(f"{part} is not run: {error}", file=sys.stderr)
    for name, text in page.sections(store).items():
        print(f"## {name}\n\n{text}\n")
    if arguments.docs:
        page.write(store)


if __name__ == "__main__":
    main()
