"""The tables of docs/results/qpcanet.md, from the stored cells."""

from statistics import fmean

from benchmarks.harness import DOCS, Store, markdown_table, mean_and_spread, update_page
from benchmarks.qpcanet import figures
from benchmarks.qpcanet.cells import SETS, VARIANTS, Cell, cells_of, stored
from benchmarks.qpcanet.protocols import PATCHES, PROTOCOLS

NOT_RUN = "not run"
SHORTFALL = 2  # points below the paper from which a cell is marked


def short_of_splits(store: Store, cell: Cell) -> str:
    """The number of splits in brackets, if some of the protocol's are missing."""
    count = len(stored(store, cell))
    return f" [{count}]" if count < PROTOCOLS[cell.data].n_splits else ""


def beside_paper(store: Store, cell: Cell) -> str:
    """Such as '75.5 ± 1.3 (79.05) ▼'."""
    paper, scores = PROTOCOLS[cell.data].paper(cell.network, cell.patch), stored(store, cell)
    if not scores:
        return NOT_RUN
    text = mean_and_spread([*scores.values()], digits=1) + short_of_splits(store, cell)
    if paper is None:
        return text
    return f"{text} ({paper:.2f})" + (" ▼" if fmean(scores.values()) < paper - SHORTFALL else "")


def sets_run(store: Store) -> list[str]:
    run = {cell.data for cell in cells_of("tables") if stored(store, cell)}
    return [data for data in SETS if data in run]


def results_table(store: Store) -> str:
    rows = [
        [
            "" if number else PROTOCOLS[data].title,
            network,
            *(beside_paper(store, Cell(data, network, k)) for k in PATCHES),
        ]
        for data in sets_run(store)
        for number, network in enumerate(PROTOCOLS[data].networks)
    ]
    return markdown_table(["Set", "Network", *(f"{k}x{k}" for k in PATCHES)], rows)


def gain(store: Store, cell: Cell) -> str:
    """A variant's accuracy less that of its plain cell, on the splits that both have."""
    changed, plain = stored(store, cell), stored(store, cell._replace(variant=""))
    gains = [changed[split] - plain[split] for split in changed if split in plain]
    return f"{fmean(gains):+.1f}{short_of_splits(store, cell)}" if gains else ""


def variants_table(store: Store) -> str:
    sets = sets_run(store)
    rows = [
        [variant, network, *(gain(store, Cell(data, network, 3, variant=variant)) for data in sets)]
        for variant, networks in VARIANTS.items()
        for network in networks
    ]
    header = ["Change", "To", *(PROTOCOLS[data].title for data in sets)]
    return markdown_table(header, (row for row in rows if any(row[2:])))


def mnist_table(store: Store) -> str:
    (cell,) = cells_of("mnist")
    paper, scores = PROTOCOLS["mnist"].paper(cell.network, cell.patch), stored(store, cell)
    row = ["PCANet-2", f"{100 - paper:.2f}", f"{100 - scores[0]:.2f}" if scores else NOT_RUN]
    return markdown_table(["Test error (%)", "Published", "Ours"], [row])


def sections(store: Store) -> dict[str, str]:
    tables = {"tables": results_table, "variants": variants_table, "mnist": mnist_table}
    return {name: table(store) for name, table in tables.items()}


def write(store: Store) -> None:
    update_page(DOCS / "results" / "qpcanet.md", sections(store))
    figures.draw(store, DOCS / "figures")
