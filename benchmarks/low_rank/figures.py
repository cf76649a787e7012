"""The paper's three figures."""

from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from benchmarks.harness import Store
from benchmarks.low_rank import compression, datasets
from benchmarks.low_rank.compression import LEARNERS, PLACES, SIZES


def lines_figure(store: Store) -> Figure:
    panels, line = compression.lines()
    figure = Figure(figsize=(8, 2.8), layout="constrained")
    every = figure.subplots(1, 3, subplot_kw={"projection": "3d"})
    for axes, (title, X) in zip(every, panels.items(), strict=True):
        X = X @ np.linalg.svd(X, full_matrices=False)[2].T  # a turn, which keeps every angle
        for index, name in enumerate("ABC"):
            axes.scatter(*X[line == index].T / np.abs(X).max(), s=4, label=name, depthshade=False)
        axes.set(title=title, xticks=[], yticks=[], zticks=[], box_aspect=(1, 1, 1))
        axes.set(xlim=(-1, 1), ylim=(-1, 1), zlim=(-1, 1))
        axes.view_init(55, -70)
    every[0].legend(loc="upper left", markerscale=3)
    return figure


def _accuracies(axes: Any, store: Store, part: str, key: str, label: str | None = None) -> None:
    means = [fmean(datasets.over_splits(store, part, key, size) or [np.nan]) for size in SIZES]
    axes.plot(SIZES, means, marker="o", label=label)
    axes.grid(alpha=0.3)


def _costs(axes: Any, store: Store, place: str) -> None:
    measured = store.get(("timing", "sweep", place)) or {}
    for name in "training", "testing", "storage":
        values = measured.get(name, [np.nan] * len(SIZES))
        axes.plot(SIZES, np.divide(values, values[-1]), marker="o", label=name.capitalize())
    axes.set(xlabel="Rows", ylim=(0, 1.25))
    axes.grid(alpha=0.3)


def root_figure(store: Store) -> Figure:
    figure = Figure(figsize=(8, 3), layout="constrained")
    left, right = figure.subplots(1, 2)
    for learner, label in LEARNERS.items():
        _accuracies(left, store, "root", learner, label)
    left.set(xlabel="Rows", ylabel="Accuracy at the root (%)")
    _costs(right, store, "Root")
    right.set_ylabel("Cost over that at 256 rows")
    left.legend()
    right.legend()
    return figure


def depth_figure(store: Store) -> Figure:
    figure = Figure(figsize=(8, 4.6), layout="constrained")
    top, bottom = figure.subplots(2, 3, sharex=True, sharey="row")
    for above, below, place in zip(top, bottom, PLACES, strict=True):
        _accuracies(above, store, "depth", place)
        above.set_title(place)
        _costs(below, store, place)
    top[0].set_ylabel("Accuracy (%)")
    bottom[0].set_ylabel("Cost over that at 256 rows")
    bottom[-1].legend()
    return figure


def draw(store: Store, folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    for name, figure in {"lines": lines_figure, "root": root_figure, "depth": depth_figure}.items():
        figure(store).savefig(folder / f"low-rank-{name}.png", dpi=90)
