"""Reproduce the QPCANet paper. Finished cells are kept, so a stopped run carries on."""

import argparse
import sys
from collections.abc import Sequence
from itertools import chain

from benchmarks.harness import MissingData, Store
from benchmarks.qpcanet import datasets, page
from benchmarks.qpcanet.cells import PARTS, VARIANTS, cells_of, relative_cost, run_cell
from benchmarks.qpcanet.protocols import PROTOCOLS


def available(names: Sequence[str]) -> list[str]:
    found = []
    for name in names:
        try:
            datasets.load(name)
        except MissingData as error:
            print(f"{PROTOCOLS[name].title} is not run: {error}", file=sys.stderr)
        else:
            found.append(name)
    return found


def main(words: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.qpcanet", description=__doc__)
    parser.add_argument("--parts", nargs="*", choices=PARTS, default=PARTS)
    parser.add_argument("--sets", nargs="+", choices=PROTOCOLS, default=list(PROTOCOLS))
    parser.add_argument("--networks", nargs="+", help="only these, as the tables name them")
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, help="only these variants")
    parser.add_argument("--patches", nargs="+", type=int, help="only these patch sizes")
    parser.add_argument("--splits", type=int, default=sys.maxsize, help="at most this many")
    parser.add_argument("--jobs", type=int, default=-1, help="threads (default: every core)")
    parser.add_argument("--fresh", action="store_true", help="first forget every stored cell")
    parser.add_argument("--docs", action="store_true", help="rewrite the docs' tables and figures")
    arguments = parser.parse_args(words)

    store = Store("qpcanet", fresh=arguments.fresh)
    sets = available(arguments.sets)
    planned = map(cells_of, arguments.parts)
    cells = [
        cell
        for cell in dict.fromkeys(chain(*planned))
        if cell.data in sets
        and cell.network in (arguments.networks or [cell.network])
        and cell.variant in (arguments.variants or [cell.variant])
        and cell.patch in (arguments.patches or [cell.patch])
    ]
    # One split of every cell comes before any second split, so a short run gives whole tables.
    for split in range(min(arguments.splits, max(p.n_splits for p in PROTOCOLS.values()))):
        for cell in sorted(cells, key=relative_cost):
            if split < PROTOCOLS[cell.data].n_splits and store.get((*cell, split)) is None:
                result = run_cell(cell, split, n_jobs=arguments.jobs)
                store.put((*cell, split), result)
                note = "{accuracy:.2f}% in {cpu_seconds:.1f} CPU seconds".format(**result)
                print(*cell, f"split {split}: {note}", file=sys.stderr, flush=True)
    for name, text in page.sections(store).items():
        print(f"## {name}\n\n{text}\n")
    if arguments.docs:
        page.write(store)


if __name__ == "__main__":
    main()
