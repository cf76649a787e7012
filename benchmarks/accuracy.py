"""Test accuracy of ``eigenlens train`` with no flags, beside three rivals, on class folders."""

import argparse
import json
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import (
    ROOT,
    Store,
    data_path,
    eigenlens_command,
    markdown_table,
    run_process,
    update_page,
)
from benchmarks.rivals.folders import labelled_files
from benchmarks.rivals.tuning import tuned_logistic, tuned_svm

SETS = ["ucmerced", "eurosat", "usptex", "neu", "yaleb", "flowers"]
METHODS = {
    "eigenlens": "eigenlens",
    "resnet": "ResNet-18 probe",
    "descriptors": "HOG, LBP, colour + SVM",
    "scattering": "Scattering + SVM",
}


def score_eigenlens(folder: Path) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as scratch:
        options = "--test", folder / "test", "-o", Path(scratch, "model"), "--json"
        return json.loads(
            run_process(eigenlens_command("train", folder / "train", *options)).stdout
        )


def score_rival(method: str, folder: Path, store: Store) -> dict[str, Any]:
    rival = import_module(f"benchmarks.rivals.{method}")  # only two of them need PyTorch
    (train, labels), (test, truth) = (labelled_files(folder / part) for part in ("train", "test"))
    kept = store.folder / f"{folder.name},{method}.npz"
    groups = kept_arrays(kept, partial(rival.features, train + test))
    if method == "resnet":
        predicted, chosen = tuned_logistic(groups, labels)
    else:
        predicted, chosen = tuned_svm(groups, rival.MIXES, labels)
    return {"accuracy": np.mean(predicted == truth), "n_images": len(truth), **chosen}


def kept_arrays(path: Path, compute: Callable[[], dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    """Features take minutes, so they stay on disk for whoever wants to try another head."""
    if not path.exists():
        unfinished = path.with_suffix(".part.npz")
        np.savez(unfinished, **compute())
        unfinished.replace(path)
    with np.load(path) as arrays:
        return dict(arrays)


def table(store: Store, sets: Sequence[str]) -> str:
    def percent(name: str, method: str, key: str = "accuracy") -> str:
        cell = store.get((name, method))
        return f"{100 * cell[key]:.1f}" if cell else "not run"

    rows = [
        [
            name,
            *(percent(name, m) for m in METHODS),
            percent(name, "eigenlens", "validation_accuracy"),
        ]
        for name in sets
    ]
    return markdown_table(["Set", *METHODS.values(), "eigenlens's own estimate"], rows)


def main(words: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", nargs="+", default=SETS, help="names under folders/")
    parser.add_argument("--methods", nargs="*", choices=METHODS, default=list(METHODS))
    parser.add_argument("--again", action="store_true", help="replace these cells' scores")
    parser.add_argument("--fresh", action="store_true", help="forget all scores and features")
    arguments = parser.parse_args(words)
    store = Store("accuracy", fresh=arguments.fresh)
    for method in arguments.methods:
        for name in arguments.sets:
            if arguments.again or store.get((name, method)) is None:
                folder = data_path("folders", name)
                ours = method == "eigenlens"
                cell = score_eigenlens(folder) if ours else score_rival(method, folder, store)
                store.put((name, method), cell)
    print(table(store, arguments.sets))
    if arguments.sets == SETS:
        update_page(ROOT / "docs" / "results-default.md", {"accuracy": table(store, SETS)})


if __name__ == "__main__":
    main()
