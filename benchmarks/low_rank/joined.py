"""Both papers joined: a network's features, the fat transform, and a head."""

from sklearn.decomposition import PCA

import eigenlens
from benchmarks.low_rank import datasets
from benchmarks.low_rank.table import accuracy, tree

ROWS = 256
FACE_MODELS = "PCANet, low-rank transform, one tree", "PCANet, PCA, one tree"


def face_cell(name: str, seed: int, n_jobs: int) -> dict[str, float]:
    network = eigenlens.PCANet(
        color="gray", n_filters=8, patch_size=5, block_size=7, block_overlap=0, sqrt=True
    )
    compress = PCA(ROWS, random_state=seed) if ", PCA," in name else ROWS
    model = eigenlens.ImageClassifier(
        features=network, compress=compress, head=tree(seed), validate=False, n_jobs=n_jobs
    )
    faces, split = datasets.yale(datasets.LARGE), datasets.split(seed)
    return {"accuracy": accuracy(model, faces.images, faces.labels, split.train, split.test)}
