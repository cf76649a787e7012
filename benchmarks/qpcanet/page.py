"""The tables of docs/results-qpcanet.md, from the stored cells."""

from statistics import fmean

from benchmarks.harness import DOCS, Store, markdown_table, mean_and_spread, update_page
from benchmarks.qpcanet import figures
from benchmarks.qpcanet.causes import READINGS
from benchmarks.qpcanet.cells import CONTROL_PATCHES, CONTROLS, DEFAULT, Cell, cells_of, stored
from benchmarks.qpcanet.protocols import PATCHES, PROTOCOLS

NOT_RUN = "not run"
SHORTFALL = 2  # points below the paper from which a cell is marked
TABLES = [name for name in PROTOCOLS if name != "mnist"]


def ours(store: Store, cell: Cell, measure: str = "accuracy") -> str:
    """'77.14 ± 1.20 (5)': the mean, the spread and the number of splits."""
    scores = list(stored(store, cell, measure).values())
    return f"{mean_and_spread(scores)} ({len(scores)})" if scores else NOT_RUN


def beside_paper(store: Store, cell: Cell) -> list[str]:
    paper, scores = PROTOCOLS[cell.data].paper(cell.network, cell.patch), stored(store, cell)
    if paper is None:
        return [ours(store, cell)]
    is_short = scores and fmean(scores.values()) < paper - SHORTFALL
    return [f"{paper:.2f}", ours(store, cell) + (" ▼" if is_short else "")]


def results_table(store: Store, data: str) -> str:
    protocol = PROTOCOLS[data]
    sources = ["paper", "ours"] if protocol.published else ["ours"]
    header = ["Network", *(f"{k}x{k}, {source}" for k in PATCHES for source in sources)]
    rows = [
        [network, *(text for k in PATCHES for text in beside_paper(store, Cell(data, network, k)))]
        for network in protocol.networks
    ]
    default = ["`ImageClassifier()`", *[""] * (len(sources) - 1), ours(store, Cell(data, DEFAULT))]
    return markdown_table(header, [*rows, default + [""] * (len(header) - len(default))])


def best_cell(store: Store, data: str) -> Cell | None:
    run = [cell for cell in cells_of("tables") if cell.data == data and stored(store, cell)]
    return max(run, key=lambda cell: fmean(stored(store, cell).values()), default=None)


def summary(store: Store) -> str:
    rows = []
    for data in TABLES:
        protocol, best = PROTOCOLS[data], best_cell(store, data)
        published = [score for row in protocol.published.values() for score in row]
        paper = f"{max(published):.2f}" if published else ""
        name = f"{best.network}, {best.patch}x{best.patch}" if best else ""
        rows.append([protocol.title, paper, ours(store, best) if best else NOT_RUN, name])
    return markdown_table(["Set", "The paper's best cell", "Ours", "Which"], rows)


def difference(store: Store, control: Cell) -> str:
    """The control's accuracy less that of QPCANet with as many stages, split by split."""
    theirs = stored(store, control)
    reference = stored(store, control._replace(network=f"QPCANet-{control.network[-1]}"))
    gaps = [theirs[split] - reference[split] for split in theirs if split in reference]
    if not gaps:
        return NOT_RUN
    return f"{'+' if fmean(gaps) >= 0 else ''}{mean_and_spread(gaps, digits=1)} ({len(gaps)})"


def controls_table(store: Store) -> str:
    sets, planned = [data for data in TABLES if best_cell(store, data)], set(cells_of("controls"))
    rows = []
    for network, k in ((network, k) for network in CONTROLS for k in CONTROL_PATCHES):
        cells = [Cell(data, network, k) for data in sets]
        gaps = [difference(store, cell) if cell in planned else "" for cell in cells]
        if any(stored(store, cell) for cell in cells):
            rows.append([f"{network}, {k}x{k}", *gaps])
    return markdown_table(["Control", *(PROTOCOLS[data].title for data in sets)], rows)


def causes_table(store: Store) -> str:
    """Every figure of a row is a mean over the same splits."""
    rows = []
    for reading in READINGS:
        protocol, own = PROTOCOLS[reading.data], stored(store, reading.cell)
        columns = own, stored(store, reading), stored(store, reading, "one_vs_one")
        splits = own.keys() & columns[1].keys()
        if not splits:
            continue
        paper = protocol.paper(reading.network, reading.patch)
        means = [f"{fmean(x[i] for i in splits):.1f}" for x in columns]
        name = f"{protocol.title}, {reading.network}, {reading.patch}x{reading.patch}"
        rows.append(
            [
                name,
                f"{paper:.1f}" if paper else "",
                means[0],
                reading.features,
                *means[1:],
                len(splits),
            ]
        )
    header = "Cell", "Paper", "Ours", "Features", "One-vs-rest", "One-vs-one", "Splits"
    return markdown_table(header, rows)


def class_means(store: Store) -> str:
    rows = [
        [network, *(ours(store, Cell("caltech101", network, k), "class_accuracy") for k in PATCHES)]
        for network in ("QPCANet-1", "QPCANet-2")
    ]
    return markdown_table(["Mean over classes", *(f"{k}x{k}" for k in PATCHES)], rows)


def mnist_table(store: Store) -> str:
    (cell,) = cells_of("mnist")
    paper, scores = PROTOCOLS["mnist"].paper(cell.network, cell.patch), stored(store, cell)
    row = ["PCANet-2", f"{100 - paper:.2f}", f"{100 - scores[0]:.2f}" if scores else NOT_RUN]
    return markdown_table(["Test error (%)", "Published", "Ours"], [row])


def sections(store: Store) -> dict[str, str]:
    return {
        "summary": summary(store),
        **{data: results_table(store, data) for data in TABLES},
        "class means": class_means(store),
        "causes": causes_table(store),
        "controls": controls_table(store),
        "mnist": mnist_table(store),
    }


def write(store: Store) -> None:
    update_page(DOCS / "results-qpcanet.md", sections(store))
    figures.draw(store, DOCS / "figures")
