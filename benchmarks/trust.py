"""How far the default's confidence and its "unfamiliar" flag can be trusted, on test folders."""

import argparse
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks.accuracy import SETS
from benchmarks.harness import ROOT, Store, data_path, markdown_table, update_page
from eigenlens import ImageClassifier, find_images

N_STRANGERS = 150
N_WITHHELD = 3
N_BINS = 15


def images(name: str, split: str) -> tuple[np.ndarray, np.ndarray]:
    paths, labels = find_images(data_path("folders", name, split))
    return np.array(paths, object), np.array(labels)


def gather(model: ImageClassifier, paths: np.ndarray, field: str) -> np.ndarray:
    return np.concatenate([getattr(chunk, field) for chunk in model.assess(paths)])


def some(paths: np.ndarray, count: int) -> np.ndarray:
    return np.random.default_rng(0).permutation(paths)[:count]


def measure(name: str) -> dict[str, Any]:
    (train, labels), (test, truth) = images(name, "train"), images(name, "test")
    model = ImageClassifier().fit(train, labels)
    proba = model.predict_proba(test)
    confidence, is_right = proba.max(axis=1), model.classes_[proba.argmax(axis=1)] == truth
    bins = np.minimum(confidence * N_BINS, N_BINS - 1).astype(int)
    flagged = {
        other: gather(
            model,
            test if other == name else some(images(other, "test")[0], N_STRANGERS),
            "unfamiliar",
        ).mean()
        for other in SETS
    }
    aurocs = []
    for withheld in some(model.classes_, N_WITHHELD):
        kept = labels != withheld
        partial_model = ImageClassifier(recipe=model.recipe_).fit(train[kept], labels[kept])
        known, unknown = some(test[truth != withheld], 300), test[truth == withheld]
        remoteness = gather(partial_model, np.concatenate([known, unknown]), "remoteness")
        aurocs.append(roc_auc_score(np.arange(len(remoteness)) >= len(known), remoteness))
    return {
        "recipe": model.recipe_.describe(),
        "ece": np.abs(np.bincount(bins, confidence - is_right)).sum() / len(test),
        "flagged": flagged,
        "auroc": np.mean(aurocs),
    }


def main(words: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fresh", action="store_true", help="forget earlier results")
    store = Store("trust", fresh=parser.parse_args(words).fresh)
    cells = {name: store.cell((name,), partial(measure, name)) for name in SETS}
    summary = [
        [name, f"{c['ece']:.3f}", f"{100 * c['flagged'][name]:.1f}", f"{c['auroc']:.2f}"]
        for name, c in cells.items()
    ]
    strangers = [
        [name, *("" if other == name else f"{100 * c['flagged'][other]:.0f}" for other in SETS)]
        for name, c in cells.items()
    ]
    header = ["Set", "Calibration error", "Own test images flagged (%)", "AUROC, class withheld"]
    tables = {
        "recipes": markdown_table(["Set", "Chosen"], [[n, c["recipe"]] for n, c in cells.items()]),
        "trust": markdown_table(header, summary),
        "strangers": markdown_table(["Trained on", *SETS], strangers),
    }
    print(*tables.values(), sep="\n\n")
    update_page(ROOT / "docs" / "results-default.md", tables)


if __name__ == "__main__":
    main()
