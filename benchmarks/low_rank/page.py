"""Stored cells as the Markdown tables of docs/results-low-rank.md."""

from statistics import fmean, median
from typing import Any

from benchmarks.harness import DOCS, Store, markdown_table, mean_and_spread, update_page
from benchmarks.low_rank import clustering, compression, datasets, figures, joined, table, timing
from eigenlens import principal_angles

MISSING = "not run"


def scores(store: Store, *key: Any) -> str:
    """Mean and spread over the splits, and their number if some are missing."""
    values = datasets.over_splits(store, *key)
    if not values:
        return MISSING
    return mean_and_spread(values) + (f" ({len(values)})" * (len(values) < datasets.N_SPLITS))


def table_1(store: Store) -> str:
    seconds = store.get(("timing", "prediction")) or {}
    paper_unit = table.ROWS[table.OURS].paper[1]
    rows = [[f"{name} (quoted)", f"{score:.2f}", *[""] * 4] for name, score in table.QUOTED.items()]
    for name, row in table.ROWS.items():
        published = ("", "")
        if row.paper:
            published = f"{row.paper[0]:.2f}", f"{row.paper[1] / paper_unit:.1f}"
        ours = (scores(store, "table", name, kind) for kind in datasets.PREPROCESSING)
        ratio = f"{seconds[name] / seconds[table.DEFAULT]:.1f}" if name in seconds else ""
        rows.append([name, published[0], *ours, published[1], ratio])
    default = scores(store, "faces", joined.DEFAULT_SMALL)
    rows.append(["`ImageClassifier()`", "", default, "", "", ""])
    header = ["Method", "Paper", "Raw pixels", "Local contrast", "Time, paper", "Time, here"]
    return markdown_table(header, rows)


def angles() -> str:
    panels, line = compression.lines()
    rows = [
        [name, *(f"{angle:.0f}" for angle in principal_angles(X, line)[[0, 0, 1], [1, 2, 2]])]
        for name, X in panels.items()
    ]
    return markdown_table(["Degrees between", "A and B", "A and C", "B and C"], rows)


def by_size(store: Store, part: str, names: dict[str, str]) -> str:
    rows = [
        [size, *(scores(store, part, key, size) for key in names)] for size in compression.SIZES
    ]
    return markdown_table(["Rows", *names.values()], rows)


def clusters(store: Store) -> str:
    rows = []
    for data, method in clustering.CASES:
        errors = store.get(("clustering", data, method))
        ways = ("transform", "alone", "spectral")
        means = [f"{fmean(errors[way]):.2f}" if errors else MISSING for way in ways]
        if errors and len(errors["transform"]) > 1:
            means = [f"{m} ({median(errors[w]):.2f})" for m, w in zip(means, ways, strict=True)]
        rows.append([data, f"`{method}`", *means])
    header = ["Data", "Inner method", "With the transform", "Alone", "`SpectralClustering`"]
    return markdown_table(header, rows)


def ucmerced(store: Store) -> str:
    rows = [
        [
            f"`ImageClassifier({f'compress={size}' if size else ''})`",
            f"{cell['bytes'] / 1e6:.1f}",
            *(f"{cell[score]:.2f}" for score in ("validation", "accuracy")),
        ]
        for size in joined.UCMERCED_ROWS
        if (cell := store.get(("ucmerced", size)))
    ]
    return markdown_table(["Model", "File (MB)", "Validation", "Test"], rows)


def speed(store: Store) -> str:
    cases = [(f"Transform, {n} classes", ("solvers", n), "gap", ".3f") for n in timing.GROUPS]
    rows = []
    for name, key, measure, digits in [*cases, ("Tree of depth 9", ("tree",), "accuracy", ".2f")]:
        if cell := store.get(("timing", *key)):
            fast, slow = cell["seconds"]["fast"], cell["seconds"]["subgradient"]
            results = (f"{measure} {value:{digits}}" for value in cell[measure].values())
            rows.append([name, f"{fast:.2f}", f"{slow:.1f}", f"{slow / fast:.0f}x", *results])
    header = ["Fit", "Fast (s)", "Subgradient (s)", "Ratio", "Fast", "Subgradient"]
    return markdown_table(header, rows)


def prediction(store: Store) -> str:
    seconds = store.get(("timing", "prediction")) or {}
    names = {
        table.DEFAULT: f"{table.DEFAULT}, float32",
        "float64": f"{table.DEFAULT}, float64",
        table.FOREST: table.FOREST,
    }
    rows = [
        [name, f"{1000 * seconds[key]:.1f}", f"{seconds[table.FOREST] / seconds[key]:.1f}x"]
        for key, name in names.items()
        if key in seconds
    ]
    return markdown_table(["Predicting the test half", "Milliseconds", "Speed"], rows)


def sections(store: Store) -> dict[str, str]:
    faces = [[name, scores(store, "faces", name)] for name in joined.FACE_MODELS[:-1]]
    return {
        "table-1": table_1(store),
        "angles": angles(),
        "root": by_size(store, "root", compression.LEARNERS),
        "depth": by_size(store, "depth", {place: place for place in compression.PLACES}),
        "speed": speed(store),
        "prediction": prediction(store),
        "clustering": clusters(store),
        "faces": markdown_table(["Yale B at 48x42", "Accuracy"], faces),
        "ucmerced": ucmerced(store),
    }


def write(store: Store) -> None:
    update_page(DOCS / "results-low-rank.md", sections(store))
    figures.draw(store, DOCS / "figures")
