"""The default's accuracy beside two frozen networks, and what mild changes cost it."""

import argparse
import io
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter

import eigenlens
from benchmarks.harness import DOCS, Store, data_path, markdown_table, update_page
from benchmarks.rivals import frozen

SETS = ["xsdd", "chest_xray", "neu", "ucmerced", "eurosat", "usptex", "yaleb", "gtsrb", "flowers"]
_N_CHANGED, _N_STRANGERS = 400, 100


def saved_as(image: Image.Image, kind: str, quality: int) -> Image.Image:
    file = io.BytesIO()
    image.save(file, kind, quality=quality)
    return Image.open(file).convert(image.mode)


def noisy(image: Image.Image) -> Image.Image:
    pixels = np.asarray(image)
    noise = np.random.default_rng(int(pixels.sum())).normal(0, 5, pixels.shape)
    return Image.fromarray(np.uint8(np.rint(pixels + noise).clip(0, 255)))


def cropped(image: Image.Image, share: float) -> Image.Image:
    left, top = (round(share * side) for side in image.size)
    return image.crop((left, top, image.width - left, image.height - top))


# Training's perturbations have none of the last four kinds.
CHANGES: dict[str, Callable[[Image.Image], Image.Image]] = {
    "JPEG 50": partial(saved_as, kind="JPEG", quality=50),
    "Noise 5": noisy,
    "Blur 1 px": lambda image: image.filter(ImageFilter.GaussianBlur(1)),
    "Size 0.75": lambda image: image.resize([round(0.75 * side) for side in image.size]),
    "20% darker": lambda image: ImageEnhance.Brightness(image).enhance(0.8),
    "20% brighter": lambda image: ImageEnhance.Brightness(image).enhance(1.2),
    "Turned 3°": lambda image: cropped(image.rotate(3, Image.Resampling.BILINEAR), 0.03),
    "WebP 60": partial(saved_as, kind="WEBP", quality=60),
    "Sharpened": lambda image: ImageEnhance.Sharpness(image).enhance(2),
    "Median 3x3": lambda image: image.filter(ImageFilter.MedianFilter(3)),
    "AVIF 60": partial(saved_as, kind="AVIF", quality=60),
    "Saturation 0.8": lambda image: ImageEnhance.Color(image).enhance(0.8),
}


def some_tests(name: str, size: int) -> tuple[np.ndarray, np.ndarray]:
    paths, labels = eigenlens.find_images(data_path("folders", name, "test"))
    rows = np.random.default_rng(0).permutation(len(paths))[:size]
    return paths[rows], labels[rows]


def unfamiliar(model: Any, paths: np.ndarray) -> float:
    return float(np.concatenate([chunk.unfamiliar for chunk in model.assess(paths)]).mean())


def measure(name: str) -> dict[str, Any]:
    folder = data_path("folders", name)
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, "model")
        eigenlens.save(
            eigenlens.ImageClassifier().fit(*eigenlens.find_images(folder / "train")), file
        )
        model, n_bytes = eigenlens.load(file), file.stat().st_size
    paths, labels = some_tests(name, _N_CHANGED)
    images = [Image.open(io.BytesIO(Path(path).read_bytes())) for path in paths]
    unchanged = model.score(images, labels)
    test_paths, test_labels = eigenlens.find_images(folder / "test")
    return {
        "accuracy": model.score(test_paths, test_labels),
        "estimate": model.validation_.accuracy,
        "recipe": model.recipe_.name,
        "n_bytes": n_bytes,
        "costs": [unchanged - model.score([*map(f, images)], labels) for f in CHANGES.values()],
        "own_flagged": unfamiliar(model, test_paths),
        "others_flagged": [
            unfamiliar(model, some_tests(other, _N_STRANGERS)[0]) for other in SETS if other != name
        ],
    }


def tables(store: Store) -> dict[str, str]:
    ours = {name: store.get((name, "eigenlens")) for name in SETS}
    scores = 100 * np.array(
        [
            [cell["accuracy"], *(store.get((name, rival)) or np.nan for rival in frozen.NETWORKS)]
            for name, cell in ours.items()
        ]
    )
    rows = [
        [
            name,
            *(f"{score:.1f}" for score in own),
            f"{100 * cell['estimate']:.1f}",
            cell["recipe"],
            f"{cell['n_bytes'] / 1e6:.1f}",
        ]
        for (name, cell), own in zip(ours.items(), scores, strict=True)
    ]
    rows.append(["Mean", *(f"{mean:.1f}" for mean in scores.mean(axis=0)), "", "", ""])
    header = [
        "Set",
        "eigenlens",
        "ResNet-18",
        "DINOv2-small",
        "Own estimate",
        "Recipe",
        "File (MB)",
    ]
    costs = 100 * np.array([cell["costs"] for cell in ours.values()])
    costs = np.column_stack([costs, costs.mean(axis=1)]).T
    changes = [
        [change, *(f"{cost:z.1f}" for cost in (*own, own.mean()))]
        for change, own in zip([*CHANGES, "Mean"], costs, strict=True)
    ]
    flagged = [
        [title, *(f"{100 * summary(cell[key]):.0f}" for cell in ours.values())]
        for title, key, summary in (
            ("Its own test images", "own_flagged", float),
            ("Other sets, mean", "others_flagged", np.mean),
            ("Other sets, least", "others_flagged", min),
        )
    ]
    return {
        "accuracy": markdown_table(header, rows),
        "changes": markdown_table(["Change", *SETS, "Mean"], changes),
        "unfamiliar": markdown_table(["Flagged (%)", *SETS], flagged),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    methods = ["eigenlens", *frozen.NETWORKS]
    parser.add_argument("--methods", nargs="*", choices=methods, default=methods)
    store = Store("accuracy")
    for method in parser.parse_args().methods:
        for name in SETS:
            if method == "eigenlens":
                store.put((name, method), measure(name))
            else:  # they do not change with our code, and take minutes
                folder = data_path("folders", name)
                store.cell((name, method), partial(frozen.accuracy, method, folder))
    if all(store.get((name, "eigenlens")) for name in SETS):
        print(*tables(store).values(), sep="\n\n")
        update_page(DOCS / "results" / "default.md", tables(store))


if __name__ == "__main__":
    main()
