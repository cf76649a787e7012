"""How far the default's estimate, cautions and confidence hold, on sound sets and traps."""

import argparse
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import product
from typing import Any
from unittest import mock

import numpy as np
from PIL import Image
from sklearn.linear_model import RidgeClassifierCV
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.harness import DOCS, Store, data_path, markdown_table, update_page
from benchmarks.traps import MARKS, RELATIVES, jpeg
from eigenlens import ImageClassifier, KernelRidgeClassifier, PretrainedFeatures, find_images

SETS = [
    *("chest_xray", "eurosat", "flowers", "gtsrb", "neu"),
    *("ucmerced", "usptex", "xsdd", "yaleb"),
]
PAIRS = [("eurosat", "AnnualCrop", "PermanentCrop"), ("flowers", "daisy", "dandelion")]
RARE = [("eurosat", "Highway"), ("eurosat", "Pasture"), ("eurosat", "PermanentCrop")]
N_BINS = 15
N_DRAWS = 4

Row = list[Any]


def images(
    name: str, split: str, n_each: int | None = None, classes: Any = None, seed: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Paths and labels in file order: all, or ``n_each`` drawn from each of ``classes``."""
    paths, labels = map(np.array, find_images(data_path("folders", name, split)))
    rng = np.random.default_rng(seed)
    wanted = np.unique(labels) if classes is None else classes
    rows = [rng.permutation(np.flatnonzero(labels == label))[:n_each] for label in wanted]
    kept = np.sort(np.concatenate(rows))
    return paths[kept], labels[kept]


def opened(paths: np.ndarray) -> Iterator[Image.Image]:
    for path in paths:
        with Image.open(path) as picture:
            yield picture.copy()


def assess(model: ImageClassifier, X: Any, *fields: str) -> list[np.ndarray]:
    chunks = list(model.assess(X))
    return [np.concatenate([getattr(chunk, field) for chunk in chunks]) for field in fields]


def kinds(model: ImageClassifier) -> str:
    return ", ".join(sorted({caution.kind for caution in model.cautions_})) or "none"


def percent(*shares: Any) -> list[str]:
    return ["" if share is None else f"{100 * np.mean(share):.1f}" for share in shares]


def sound(name: str) -> Row:
    (train, labels), (test, truth) = images(name, "train"), images(name, "test")
    model = ImageClassifier().fit(train, labels)
    proba, known = assess(model, test, "proba", "in_training")
    confidence, is_right = proba.max(axis=1), model.classes_[proba.argmax(axis=1)] == truth
    bins = np.minimum(confidence * N_BINS, N_BINS - 1).astype(int)
    error = np.abs(np.bincount(bins, confidence - is_right)).sum() / len(test)
    seen = opened(np.random.default_rng(0).permutation(train)[:100])
    copies = [jpeg(picture.transpose(Image.FLIP_LEFT_RIGHT), 85) for picture in seen]
    return [
        kinds(model),
        "{} ({} to {})".format(*percent(model.validation_.accuracy, *model.validation_.interval)),
        *percent(model.training_notes_.neighbours_accuracy, error),
        *percent(*assess(model, copies, "in_training")),
        int(known.sum()),
    ]


def strange(name: str) -> Row:
    train, labels = images(name, "train", 40)
    (test, truth), withheld = images(name, "test", 20), np.unique(labels)[1]
    model = ImageClassifier().fit(train[labels != withheld], labels[labels != withheld])
    area = roc_auc_score(truth == withheld, *assess(model, test, "remoteness"))
    others = [np.random.default_rng(0).choice(images(o, "test")[0], 20) for o in SETS if o != name]
    return [f"{area:.2f}", *percent(*assess(model, np.concatenate(others), "unfamiliar"))]


def related(name: str, kind: str) -> Row:
    n_classes = len(set(images(name, "train")[1]))
    paths, labels = images(name, "train", 100 // n_classes)
    test, truth = images(name, "test", 300 // n_classes)
    rng = np.random.default_rng(0)
    views = [RELATIVES[kind](picture, rng) for picture in opened(paths)]
    X, y = [view for own in views for view in own], np.repeat(labels, len(views[0]))
    model = ImageClassifier().fit(X, y)
    new = [RELATIVES[kind](x, rng)[i % len(views[0])] for i, x in enumerate(opened(test))]
    predicted, unfamiliar = assess(model, new, "predicted", "unfamiliar")
    return [
        f"{len(set(model.training_notes_.groups))} of {len(paths)}",
        *percent(model.validation_.accuracy, model.classes_[predicted] == truth, unfamiliar),
    ]


def shortcut(name: str, first: str, second: str, mark: str) -> Row:
    paths, labels = images(name, "train", 100, [first, second])
    test, truth = images(name, "test", 100, [first, second])

    def fit(y: np.ndarray) -> ImageClassifier:
        put = MARKS.get(mark, lambda picture: picture)
        pairs = zip(opened(paths), y, strict=True)
        return ImageClassifier().fit([put(x) if label == second else x for x, label in pairs], y)

    model, shuffled = fit(labels), fit(np.random.default_rng(0).permutation(labels))
    estimates = [fitted.validation_.accuracy for fitted in (model, shuffled)]
    return [kinds(model), *percent(estimates[0], model.score(test, truth), estimates[1])]


def rare(name: str, defect: str) -> Row:
    """One class at 5% against all the others, with the test images weighed to match."""
    test, truth = images(name, "test", 100)
    is_rare, totals = truth == defect, np.zeros(7)
    weights = np.where(is_rare, 0.05 / is_rare.mean(), 0.95 / (1 - is_rare.mean()))
    others = np.unique(truth[~is_rare])
    for seed in range(N_DRAWS):
        common = images(name, "train", 380 // len(others), others, seed)[0]
        X = np.concatenate([common, images(name, "train", 20, [defect], seed)[0]])
        model = ImageClassifier(operating_point=(1, 0.9)).fit(X, np.arange(len(X)) >= len(common))
        proba, is_caught = assess(model, test, "proba", "predicted")
        named = weights * (proba[:, 1] > 0.5)
        alarms = is_caught[is_rare].mean(), is_caught[~is_rare].mean()
        promised = model.operating_point_.false_alarm_rate
        totals += [named.sum(), named @ proba[:, 1], named @ is_rare, *alarms, promised, 1]
    return percent(*totals[1:3] / totals[0], *totals[3:6] / totals[6])


def remembered(extract: Callable[..., Any]) -> Callable[..., Any]:
    """So that the blend and its parent pay once for each image's pass through the network."""
    maps: dict[int, np.ndarray] = {}

    def encode(self: PretrainedFeatures, planes: np.ndarray) -> np.ndarray:
        keys = [hash(plane.tobytes()) for plane in planes]
        if not all(key in maps for key in keys):
            maps.update(zip(keys, extract(self, planes), strict=True))
        return np.array([maps[key] for key in keys])

    return encode


def blended(backbone: str, name: str) -> Row:
    n_each = max(8, 240 // len(set(images(name, "train")[1])))
    train, test = images(name, "train", n_each), images(name, "test", n_each)
    with mock.patch.object(PretrainedFeatures, "encode", remembered(PretrainedFeatures.encode)):
        blend = ImageClassifier(backbone=backbone).fit(*train)
        score = blend.score(*test)
        alone = ImageClassifier(features=PretrainedFeatures(backbone), head="ridge").fit(*train)
        X, new = alone.transform(train[0]), alone.transform(test[0])
    # The parent is given the better of two heads, by its test score.
    linear = make_pipeline(StandardScaler(), RidgeClassifierCV(np.logspace(0, 4, 9)))
    parent = max(h.fit(X, train[1]).score(new, test[1]) for h in (linear, KernelRidgeClassifier()))
    ours = ImageClassifier().fit(*train).score(*test)
    return percent(ours, parent, score, blend.recipe_.weights["backbone"])


TABLES: dict[str, tuple[Callable[..., Row], list[tuple[str, ...]], str]] = {
    "sound": (
        sound,
        [(name,) for name in SETS],
        "Set|Cautions|Estimate|By file order|Calibration error"
        "|Copies recognised|Test images taken for copies",
    ),
    "related": (
        related,
        [*product(("eurosat", "flowers"), RELATIVES)],
        "Set|Relatives|Groups found|Estimate|Test|Unfamiliar",
    ),
    "shortcuts": (
        shortcut,
        [(*pair, mark) for pair, mark in product(PAIRS, ("none", *MARKS))],
        "Set|Class|Marked class|Mark|Cautions|Estimate|Test|Estimate, random labels",
    ),
    "rare": (
        rare,
        [*RARE],
        "Set|Rare class|Confidence|Right|Caught|False alarms|False alarms foretold",
    ),
    "strange": (
        strange,
        [(name,) for name in SETS if name != "chest_xray"],  # which has no class to spare
        "Set|AUROC, a class withheld|Other sets' images flagged",
    ),
    "backbone": (
        blended,
        [*product(["facebook/dinov2-small"], sorted({*SETS} - {"usptex"}))],
        "Backbone|Set|Default|Backbone alone|Blend|The backbone's share",
    ),
}


def main(words: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=[*TABLES])
    parser.add_argument("--fresh", action="store_true", help="forget earlier results")
    options = parser.parse_args(words)
    for name in options.tables:
        (measure, keys, header), store = TABLES[name], Store(f"trust-{name}", fresh=options.fresh)
        rows = [[*key, *store.cell(key, partial(measure, *key))] for key in keys]
        print(table := markdown_table(header.split("|"), rows), end="\n\n", flush=True)
        update_page(DOCS / "results" / "trust.md", {name: table})


if __name__ == "__main__":
    main()
