"""How well `audit_training` finds wrong labels, and when `predict` says that a batch drifted."""

import numpy as np

import eigenlens
from benchmarks import harness
from eigenlens.evaluation.shift import ShiftTest

SETS = "xsdd chest_xray gtsrb neu ucmerced eurosat usptex yaleb flowers"
BATCH_SIZES = 12, 50, 150
N_BATCHES = 200


def flipped_labels(seed: int) -> list[str]:
    paths, labels = eigenlens.find_images(harness.data_path("folders", "ucmerced", "train"))
    rng, classes = np.random.default_rng(seed), np.unique(labels)
    flipped = rng.choice(len(paths), round(0.05 * len(paths)), replace=False)
    labels[flipped] = [rng.choice(classes[classes != label]) for label in labels[flipped]]
    model = eigenlens.ImageClassifier().fit(paths, labels)
    top = eigenlens.audit_training(model, paths).suspects[: len(flipped)]
    share = np.isin(flipped, [suspect.position for suspect in top]).mean()
    return [str(seed), str(len(flipped)), f"{share:.1%}"]


def drift(name: str) -> list[str]:
    folder = harness.data_path("folders", name)
    model = eigenlens.ImageClassifier().fit(*eigenlens.find_images(folder / "train"))
    paths, labels = eigenlens.find_images(folder / "test")
    rows = eigenlens.predict(model, paths, probabilities=True).rows
    novelty = np.array([row.novelty for row in rows])
    proba = np.array([list(row.probabilities.values()) for row in rows])

    def has_drifted(batch: np.ndarray) -> bool:
        test = ShiftTest(model)
        test.add(novelty[batch], proba[batch])
        return bool(test.cautions())

    rng = np.random.default_rng(0)
    shares = [
        np.mean([has_drifted(rng.choice(len(rows), size, replace=False)) for _ in range(N_BATCHES)])
        for size in BATCH_SIZES
    ]
    n_classes = sum(has_drifted(labels == label) for label in model.classes_)
    return [
        name,
        "yes" if has_drifted(np.arange(len(rows))) else "no",
        *(f"{share:.0%}" for share in shares),
        f"{n_classes} of {len(model.classes_)}",
    ]


def main() -> None:
    sizes = [f"Batches of {size}" for size in BATCH_SIZES]
    header = ["Set", "Whole test set", *sizes, "One class at a time"]
    tables = {"drift": harness.markdown_table(header, map(drift, SETS.split()))}
    header = ["Seed", "Labels flipped", "Found among as many suspects"]
    tables["labels"] = harness.markdown_table(header, map(flipped_labels, range(2)))
    harness.update_page(harness.DOCS / "results" / "commands.md", tables)


if __name__ == "__main__":
    main()
