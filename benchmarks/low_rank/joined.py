"""Both papers joined: a network's features, the fat transform, and a head."""

import tempfile
from pathlib import Path
from typing import Any

from sklearn.decomposition import PCA

import eigenlens
from benchmarks.harness import data_path
from benchmarks.low_rank import datasets
from benchmarks.low_rank.table import accuracy, tree

ROWS = 256
UCMERCED_ROWS = (None, 256, 192, 128)
DEFAULT_SMALL = "`ImageClassifier()`, 16x16"
FACE_MODELS = (
    "PCANet, low-rank transform, one tree",
    "PCANet, PCA, one tree",
    "`ImageClassifier()`",
    DEFAULT_SMALL,
)


def face_cell(name: str, seed: int, n_jobs: int) -> dict[str, float]:
    model = eigenlens.ImageClassifier(n_jobs=n_jobs)
    if name.startswith("PCANet"):
        network = eigenlens.PCANet(
            color="gray", n_filters=8, patch_size=5, block_size=7, block_overlap=0, sqrt=True
        )
        compress = PCA(ROWS, random_state=seed) if ", PCA," in name else ROWS
        model.set_params(features=network, compress=compress, head=tree(seed), validate=False)
    faces = datasets.yale(datasets.SMALL if name == DEFAULT_SMALL else datasets.LARGE)
    split = datasets.split(seed)
    return {"accuracy": accuracy(model, faces.images, faces.labels, split.train, split.test)}


def ucmerced_cell(compress: int | None, n_jobs: int) -> dict[str, Any]:
    train, test = (
        eigenlens.find_images(data_path("folders", "ucmerced", part)) for part in ("train", "test")
    )
    model = eigenlens.ImageClassifier(compress=compress, n_jobs=n_jobs).fit(*train)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "ucmerced.model")
        eigenlens.save(model, path)
        return {
            "bytes": path.stat().st_size,
            "accuracy": 100 * eigenlens.load(path).score(*test),
            "validation": 100 * model.validation_.accuracy,
        }
