"""Labelled scenes against a random forest, overlapping tiles, a very large scene, and evidence.

python -m benchmarks.scenes [accuracy] [speed] [stride] [large] [evidence] [--fresh]
"""

import argparse
import os
import tempfile
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tifffile
from PIL import Image
from scipy import ndimage
from skimage.feature import multiscale_basic_features
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import jaccard_score
from sklearn.model_selection import StratifiedGroupKFold

import eigenlens
from benchmarks import harness

CHIAPAS_DATES = {"1999": "LE70220491999322EDC01_stack", "2002": "LE70220492002106EDC00_stack"}
FORESTS = {  # scikit-image's own example is the first; its share of the pixels is for dense labels
    "forest, 50 trees of depth 10": {"n_estimators": 50, "max_depth": 10},
    "forest, 100 full trees": {"n_estimators": 100},
    "forest, 50 trees of depth 10, balanced": {
        "n_estimators": 50,
        "max_depth": 10,
        "class_weight": "balanced",
    },
}
METHODS = ("eigenlens", *FORESTS)
N_PIXELS, N_FOLDS, N_REPEATS = 60_000, 5, 3
DUBAI_UNLABELLED = 5
Predictor = Callable[[np.ndarray], np.ndarray]


class Scenes(NamedTuple):
    images: list[np.ndarray]
    masks: list[np.ndarray]  # 0 is unlabelled


def basic_features(image: np.ndarray) -> np.ndarray:
    return multiscale_basic_features(image, channel_axis=-1, sigma_min=1, sigma_max=16)


def train(method: str, scenes: Scenes, features: Callable[..., Any] = basic_features) -> Predictor:
    """Every method learns from as many pixels, and uses every core."""
    if method == "eigenlens":
        return eigenlens.SceneClassifier().fit(*scenes, unlabelled=0).predict
    rng, share = np.random.default_rng(0), N_PIXELS / sum(map(np.count_nonzero, scenes.masks))
    drawn = [(mask > 0) & (rng.random(mask.shape) < share) for mask in scenes.masks]
    forest = RandomForestClassifier(n_jobs=-1, random_state=0, **FORESTS[method]).fit(
        np.vstack([features(image)[own] for image, own in zip(scenes.images, drawn, strict=True)]),
        np.concatenate([mask[own] for mask, own in zip(scenes.masks, drawn, strict=True)]),
    )

    def predict(image: np.ndarray) -> np.ndarray:
        values = features(image)
        return forest.predict(values.reshape(-1, values.shape[2])).reshape(image.shape[:2])

    return predict


def scores(truth: np.ndarray, predicted: np.ndarray) -> dict[str, float]:
    iou = jaccard_score(truth, predicted, labels=np.unique(truth), average="macro")
    return {"accuracy": 100 * np.mean(truth == predicted), "iou": 100 * iou}


@cache
def dubai(split: str) -> Scenes:
    paths = sorted(harness.data_path("scenes", "dubai", split, "images").iterdir())
    masks = [np.array(Image.open(p.parents[1] / "masks" / f"{p.stem}.png")) for p in paths]
    masks = [np.where(mask == DUBAI_UNLABELLED, 0, mask + 1) for mask in masks]
    return Scenes([np.array(Image.open(path)) for path in paths], masks)


def on_dubai(method: str) -> dict[str, float]:
    """Trained on four source tiles, and tested on two others."""
    predict, seconds = harness.stopwatch(partial(train, method, dubai("train")))
    pairs = [
        (mask[mask > 0], predict(image)[mask > 0])
        for image, mask in zip(*dubai("test"), strict=True)
    ]
    return scores(*map(np.concatenate, zip(*pairs, strict=True))) | {"training": seconds}


def on_chiapas(method: str, date: str) -> dict[str, float]:
    """Whole polygons are held out. The last band, a cloud mask, is left out."""
    folder = harness.data_path("scenes", "chiapas")
    image = tifffile.imread(folder / f"{CHIAPAS_DATES[date]}.gtif")[..., :-1]
    mask = tifffile.imread(folder / "training_data.gtif")
    polygons = np.zeros(mask.shape, int)
    for label in np.unique(mask[mask > 0]):
        own = ndimage.label(mask == label, np.ones((3, 3)))[0]
        polygons += np.where(own, own + polygons.max(), 0)
    places, features = np.flatnonzero(mask), basic_features(image)
    truth, runs = mask.flat[places], []
    for seed in range(N_REPEATS):
        folds, predicted = StratifiedGroupKFold(N_FOLDS, shuffle=True, random_state=seed), truth * 0
        for _, held in folds.split(places, truth, polygons.flat[places]):
            known = mask.copy()
            known.flat[places[held]] = 0
            predict = train(method, Scenes([image], [known]), lambda _: features)
            predicted[held] = np.ravel(predict(image))[places[held]]
        runs.append(scores(truth, predicted))
    return {key: np.mean([run[key] for run in runs]) for key in runs[0]}


def mapping_times() -> dict[str, float]:
    """Seconds a megapixel, from an array to the class of every pixel."""
    scenes = Scenes(*(arrays[::4] for arrays in dubai("train")))
    image = dubai("test").images[-1]
    calls = {method: partial(train(method, scenes), image) for method in METHODS[1:3]}
    model = eigenlens.SceneClassifier(window_size=200).fit(*scenes, unlabelled=0)
    calls["eigenlens"] = partial(model.predict, image)
    times = harness.best_times(calls, repeats=1)
    return {method: seconds / image[..., 0].size * 1e6 for method, seconds in times.items()}


def stride_times(name: str, n_across: int) -> dict[str, float]:
    """A default classifier on a mosaic of its test images."""
    paths, labels = eigenlens.find_images(harness.data_path("folders", name, "train"))
    model = eigenlens.ImageClassifier().fit(paths[::4], labels[::4])
    paths, labels = eigenlens.find_images(harness.data_path("folders", name, "test"))
    chosen = np.random.default_rng(0).choice(len(paths), n_across**2)
    side = model.typical_shape_[0]
    tiles = eigenlens.load_images(paths[chosen], size=side).reshape(
        n_across, n_across, side, side, -1
    )
    mosaic = np.vstack([np.hstack(row) for row in tiles])
    calls = {
        key: partial(eigenlens.map_scene, model, mosaic, stride=stride)
        for key, stride in {"whole": side, "quarter": side // 4}.items()
    }
    return harness.best_times(calls, repeats=2) | {"tile": side, "side": len(mosaic)}


def large_scene(side: int) -> dict[str, float]:
    """The command, under the largest window, on four bands of 16 bits made from an aerial image."""
    image, mask = (arrays[8][:768, :1024] for arrays in dubai("train"))
    pixels = np.dstack([image, image[..., 1]]).astype(np.uint16) * 40 + 3

    def tiles() -> Iterator[np.ndarray]:
        for top, left in np.ndindex(-(-side // 256), -(-side // 256)):
            yield pixels[top % 3 * 256 :, left % 4 * 256 :][:256, :256]

    with tempfile.TemporaryDirectory() as scratch:
        model, scene, output = (Path(scratch, name) for name in ("a.model", "a.tif", "map.tif"))
        eigenlens.save(eigenlens.SceneClassifier(window_size=200).fit(pixels, mask), model)
        layout: dict[str, Any] = {"photometric": "minisblack", "planarconfig": "contig"}
        tifffile.imwrite(
            scene, tiles(), shape=(side, side, 4), dtype="u2", tile=(256, 256), **layout
        )
        before = sum(os.times()[2:4])
        run = harness.run_process(harness.eigenlens_command("map", model, scene, "-o", output))
    return {"seconds": sum(os.times()[2:4]) - before, "bytes": run.peak_bytes}


def evidence_shares(n_pairs: int = 50) -> dict[str, float]:
    """Two USPTex test images side by side: how much of each one's evidence is in its own half."""
    folder = harness.data_path("folders", "usptex")
    model = eigenlens.ImageClassifier().fit(*eigenlens.find_images(folder / "train"))
    paths, labels = eigenlens.find_images(folder / "test")
    rng, shares = np.random.default_rng(1), []
    for _ in range(n_pairs):
        classes = rng.choice(model.classes_, 2, replace=False)
        joined = np.hstack(eigenlens.load_images([rng.choice(paths[labels == c]) for c in classes]))
        for half, evidence in enumerate(model.explain([joined, joined], classes)):
            shares.append(100 * np.hsplit(evidence, 2)[half].sum() / evidence.sum())
    return {"Mean": np.mean(shares), "Least": np.min(shares)}


def accuracy_table(store: harness.Store) -> str:
    rows = []
    for method in METHODS:
        dates = [store.cell((d, method), partial(on_chiapas, method, d)) for d in CHIAPAS_DATES]
        aerial = store.cell(("dubai", method), partial(on_dubai, method))
        figures = [*(date["accuracy"] for date in dates), aerial["accuracy"], aerial["iou"]]
        rows.append([method, *(f"{figure:.1f}" for figure in figures)])
    header = ["Chiapas 1999, accuracy", "Chiapas 2002, accuracy", "Dubai, accuracy"]
    return harness.markdown_table(["%", *header, "Dubai, mean IoU"], rows)


def speed_table(store: harness.Store) -> str:
    times = store.cell(("speed",), mapping_times)
    rows = [(m, f"{times[m]:.2f}", f"{times[m] / times['eigenlens']:.1f}") for m in METHODS[:3]]
    return harness.markdown_table(["", "Seconds a megapixel", "Against eigenlens"], rows)


def stride_table(store: harness.Store) -> str:
    rows = []
    for name, n_across in {"ucmerced": 16, "eurosat": 40}.items():
        t = store.cell(("stride", name), partial(stride_times, name, n_across))
        seconds = (t["whole"], t["quarter"], t["quarter"] / t["whole"])
        rows.append([name, t["tile"], t["side"], *(f"{value:.2f}" for value in seconds)])
    header = ["Model", "Tile (px)", "Scene (px)", "Whole stride (s)", "Quarter (s)", "Ratio"]
    return harness.markdown_table(header, rows)


def large_table(store: harness.Store) -> str:
    runs = {n: store.cell(("large", n), partial(large_scene, n)) for n in (5000, 10_000, 20_000)}
    rows = [(f"{n:,}", f"{r['seconds']:.1f}", f"{r['bytes'] / 1e6:.0f}") for n, r in runs.items()]
    return harness.markdown_table(["Side (px)", "CPU seconds", "Peak memory (MB)"], rows)


def evidence_table(store: harness.Store) -> str:
    shares = store.cell(("evidence",), evidence_shares)
    row = ["Evidence in its own half (%)", *(f"{share:.1f}" for share in shares.values())]
    return harness.markdown_table(["", *shares], [row])


TABLES = {
    "accuracy": accuracy_table,
    "speed": speed_table,
    "stride": stride_table,
    "large": large_table,
    "evidence": evidence_table,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", help=f"of {', '.join(TABLES)}; by default all")
    parser.add_argument("--fresh", action="store_true", help="measure again what is stored")
    arguments = parser.parse_args()
    store = harness.Store("scenes", fresh=arguments.fresh)
    for name in arguments.tables or TABLES:
        print(table := TABLES[name](store), end="\n\n")
        harness.update_page(harness.DOCS / "results" / "scenes.md", {name: table})


if __name__ == "__main__":
    main()
