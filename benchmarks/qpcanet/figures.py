"""The paper's figures 2, 4 and 5."""

from pathlib import Path
from statistics import fmean

from matplotlib.figure import Figure

from benchmarks.harness import Store
from benchmarks.qpcanet import datasets
from benchmarks.qpcanet.cells import FILTER_COUNTS, Cell, build_network, split_rows, stored
from benchmarks.qpcanet.protocols import PATCHES
from eigenlens.plots import plot_filters


def filter_count_figure(store: Store) -> Figure:
    figure = Figure(figsize=(8, 3.2), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True)
    for stage, axes in enumerate(panels, start=1):
        network = f"QPCANet-{stage}"
        for k, marker in zip(PATCHES, "os^", strict=True):
            scores = [stored(store, Cell("caltech101", network, k, n)) for n in FILTER_COUNTS]
            # Every point of a curve averages the same splits.
            shared = set.intersection(*([set(splits) for splits in scores if splits] or [set()]))
            means = [fmean(s[i] for i in shared) if s and shared else float("nan") for s in scores]
            label = f"{k}x{k}, {len(shared)} split{'' if len(shared) == 1 else 's'}"
            axes.plot(FILTER_COUNTS, means, marker=marker, label=label)
        axes.set(title=network, xlabel=f"Filters in stage {stage}", xticks=FILTER_COUNTS)
        axes.grid(alpha=0.3)
        axes.legend(loc="lower right")
    panels[0].set_ylabel("Accuracy (%)")
    return figure


def filters_figure(network: str, variant: str = "") -> Figure:
    images = datasets.load("caltech101")[0][split_rows("caltech101", 0)[0]]
    fitted = build_network(Cell("caltech101", network, 3, variant=variant), images).fit(images)
    n_rows = sum(bank.shape[-1] for bank in fitted.filters_)
    figure = Figure(figsize=(6, 0.7 + 0.55 * n_rows), layout="constrained")
    plot_filters(fitted, ax=figure.subplots())
    return figure


def draw(store: Store, folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    filter_count_figure(store).savefig(folder / "qpcanet-filter-counts.png", dpi=90)
    filters_figure("QPCANet-2").savefig(folder / "qpcanet-quaternion-filters.png", dpi=70)
    filters_figure("RGB PCANet-2", "channel means").savefig(
        folder / "qpcanet-rgb-filters.png", dpi=70
    )
