"""Stored cells as the Markdown tables of docs/results/low-rank.md."""

from statistics import fmean, median
from typing import Any

import numpy as np

from benchmarks.harness import DOCS, Store, markdown_table, mean_and_spread, update_page
from benchmarks.low_rank import (
    clustering,
    compression,
    datasets,
    figures,
    joined,
    neighbors,
    readings,
    table,
    timing,
)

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
    header = ["Method", "Paper", "Raw pixels", "Local contrast", "Time, paper", "Time, here"]
    return markdown_table(header, rows)


def by_size(store: Store) -> str:
    """The means behind figures 2 and 3, at a few sizes."""
    curves = {f"Root: {label}": ("root", name) for name, label in compression.LEARNERS.items()}
    curves |= {f"Tree: {place.lower()}": ("depth", place) for place in compression.PLACES}
    sizes = 16, 48, 128, 256
    rows = [
        [
            label,
            *(
                f"{fmean(datasets.over_splits(store, *key, size) or [np.nan]):.1f}"
                for size in sizes
            ),
        ]
        for label, key in curves.items()
    ]
    return markdown_table(["Rows", *sizes], rows)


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


def readings_table(store: Store) -> str:
    rows = [
        [name, mean_and_spread(cell["all"]), f"{max(cell['all']):.2f}", f"{fmean(cell['lit']):.2f}"]
        for name in readings.READINGS
        if (cell := store.get(("readings", name)))
    ]
    return markdown_table(["Reading", "Accuracy", "Best draw", "Without the darkest tenth"], rows)


def neighbors_table(store: Store) -> str:
    rows = []
    for name in neighbors.SETS:
        cells = [
            *filter(None, (store.get(("neighbors", name, n)) for n in range(neighbors.N_SPLITS)))
        ]
        means = (np.mean([cell[way] for cell in cells], axis=0) for way in neighbors.WAYS if cells)
        rows += [[name, *("{:.1f} / {:.1f}".format(*pair) for pair in means)]] if cells else []
    return markdown_table(["Features", *neighbors.WAYS], rows)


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


def sections(store: Store) -> dict[str, str]:
    faces = [[name, scores(store, "faces", name)] for name in joined.FACE_MODELS]
    return {
        "table-1": table_1(store),
        "sizes": by_size(store),
        "speed": speed(store),
        "clustering": clusters(store),
        "faces": markdown_table(["Yale B at 48x42", "Accuracy"], faces),
        "readings": readings_table(store),
        "neighbors": neighbors_table(store),
    }


def write(store: Store) -> None:
    update_page(DOCS / "results" / "low-rank.md", sections(store))
    figures.draw(store, DOCS / "figures")
