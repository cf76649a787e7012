"""Times on the first split, on one thread. Each cell's times come from one run."""

from functools import partial
from typing import Any

import numpy as np

from benchmarks.harness import Store, best_times, stopwatch
from benchmarks.low_rank import compression, datasets, table
from eigenlens import LowRankTransform

GROUPS = (2, 38)


def _halves() -> tuple[Any, Any, Any, Any]:
    X, y, split = datasets.pixels(), datasets.yale().labels, datasets.split(0)
    return X[split.train], y[split.train], X[split.test], y[split.test]


def prediction(store: Store) -> dict[str, float]:
    """Seconds to classify the test half, for each row of the table at its chosen settings."""
    X, y, X_test, _ = _halves()
    models = {
        name: row.make(0).set_params(**chosen["settings"]).fit(X, y)
        for name, row in table.ROWS.items()
        if row.paper or name.startswith(("`Transform", table.FOREST))
        for chosen in [store.cell(("table", name, "raw", 0), partial(table.cell, name, "raw", 0))]
    }
    calls = {name: partial(model.predict, X_test) for name, model in models.items()}
    return best_times(calls, repeats=5)


def solvers(n_groups: int) -> dict[str, Any]:
    """Both solvers on the training half, with the subjects in two groups or each on its own."""
    X, y, _, _ = _halves()
    if n_groups == 2:
        y = np.random.default_rng(0).permutation(38)[y] % 2
    fast, textbook = LowRankTransform(), LowRankTransform(solver="subgradient")
    seconds = best_times({"fast": partial(fast.fit, X, y)})
    seconds["subgradient"] = stopwatch(partial(textbook.fit, X, y))[1]
    gaps = {"fast": fast.gap_history_[-1], "subgradient": textbook.gap_history_.min()}
    return {"seconds": seconds, "gap": gaps}


def whole_tree() -> dict[str, Any]:
    """A tree of depth 9 by each solver."""
    X, y, X_test, y_test = _halves()
    models = {solver: table.tree(0, solver=solver) for solver in ("fast", "subgradient")}
    seconds = best_times({"fast": partial(models["fast"].fit, X, y)})
    seconds["subgradient"] = stopwatch(partial(models["subgradient"].fit, X, y))[1]
    scores = {name: 100 * model.score(X_test, y_test) for name, model in models.items()}
    return {"seconds": seconds, "accuracy": scores}


def sweep(place: str) -> dict[str, list[float]]:
    """Training and testing seconds at each size, for a tree of figure 3 or the root of figure 2."""
    X, y, X_test, _ = _halves()
    if place == "Root":
        models = [
            table.tree(0, max_depth=1, n_components=size, n_atoms=size // 3)
            for size in compression.SIZES
        ]
    else:
        models = [compression.compressed_tree(place, size, 0) for size in compression.SIZES]
    fits = best_times({str(i): partial(m.fit, X, y) for i, m in enumerate(models)}, repeats=1)
    tests = best_times(
        {str(i): partial(m.predict, X_test) for i, m in enumerate(models)}, repeats=9
    )
    stored = [model.trees_[0].nbytes for model in models]
    return {"training": list(fits.values()), "testing": list(tests.values()), "storage": stored}
