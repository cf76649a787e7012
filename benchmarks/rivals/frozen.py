"""A frozen pretrained network under the best of a few cheap heads, as a program of its own.

    python -m benchmarks.rivals.frozen resnet|dinov2 FOLDER      prints the accuracy on FOLDER/test

ResNet-18 runs in int8 under ONNX Runtime, as it is deployed, and imports no PyTorch once exported.
"""

import os
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from benchmarks.harness import RESULTS, data_path
from benchmarks.rivals.folders import image_files, labelled_files

SIDE = 224
_MEAN, _DEVIATION = np.float32([[123.675, 116.28, 103.53], [58.395, 57.12, 57.375]])
_PENALTIES = (0.003, 0.03, 0.3, 3)


def network_input(path: Path) -> np.ndarray:
    """(1, 3, SIDE, SIDE), as both networks were trained to see it."""
    with Image.open(path) as image:
        image.draft("RGB", (SIDE, SIDE))
        square = image.convert("RGB").resize((SIDE, SIDE), Image.Resampling.BILINEAR)
    return np.moveaxis((np.asarray(square) - _MEAN) / _DEVIATION, 2, 0)[None]


@cache
def resnet_session(n_threads: int, precision: str = "int8") -> Any:
    import onnxruntime

    files = {name: RESULTS / f"resnet18-{name}.onnx" for name in ("float", "int8")}
    if not files["int8"].exists():
        from benchmarks.rivals import resnet

        RESULTS.mkdir(exist_ok=True)
        training = [path for path in image_files(data_path("folders")) if "train" in path.parts]
        resnet.export(*files.values(), map(network_input, training[::50]))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = n_threads
    return onnxruntime.InferenceSession(files[precision], options)


def resnet_features(paths: Sequence[Path], n_threads: int = 1) -> np.ndarray:
    """One image a core, which is quickest for many; ``n_threads`` share each one."""
    session = resnet_session(n_threads)

    def embed(path: Path) -> np.ndarray:
        return session.run(None, {"pixels": network_input(path)})[0]

    if len(paths) == 1:
        return embed(paths[0])
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return np.vstack(list(pool.map(embed, paths)))


def dinov2_features(paths: Sequence[Path]) -> np.ndarray:
    """The class token beside the mean of the patch tokens, in bfloat16."""
    import torch
    from transformers import AutoModel

    network, rows = AutoModel.from_pretrained("facebook/dinov2-small").bfloat16(), []
    for start in range(0, len(paths), 8):
        batch = torch.from_numpy(np.vstack([network_input(p) for p in paths[start : start + 8]]))
        with torch.inference_mode():
            tokens = network(batch.bfloat16()).last_hidden_state.float().numpy()
        rows.append(np.hstack([tokens[:, 0], tokens[:, 1:].mean(axis=1)]))
    return np.vstack(rows)


NETWORKS = {"resnet": resnet_features, "dinov2": dinov2_features}


def best_head(X: np.ndarray, labels: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """Linear or Gaussian kernel ridge on standardised unit rows, chosen by leave-one-out."""
    mean, deviation = X.mean(axis=0), X.std(axis=0) + 1e-6

    def unit(rows: np.ndarray) -> np.ndarray:
        rows = (rows - mean) / deviation
        return rows / np.linalg.norm(rows, axis=1, keepdims=True)

    classes, landmarks, trials = np.unique(labels), unit(X), []
    targets = np.float32(labels[:, None] == classes) - 1 / len(classes)
    for kernel in (np.positive, lambda cosines: np.exp(cosines - 1)):
        spectrum, basis = np.linalg.eigh(kernel(landmarks @ landmarks.T))
        for penalty in _PENALTIES:
            scaled = basis / (spectrum + penalty)
            duals = scaled @ (basis.T @ targets)
            residuals = duals / np.einsum("ij,ij->i", scaled, basis)[:, None]
            trials.append((np.square(residuals).mean(), kernel, duals))
    _, kernel, duals = min(trials, key=lambda trial: trial[0])
    return lambda rows: classes[(kernel(unit(rows) @ landmarks.T) @ duals).argmax(axis=1)]


def accuracy(network: str, folder: Path) -> float:
    """On ``folder/test``, after training on ``folder/train``."""
    (train, labels), (test, truth) = (labelled_files(folder / name) for name in ("train", "test"))
    X = NETWORKS[network](train + test)
    return float(np.mean(best_head(X[: len(train)], labels)(X[len(train) :]) == truth))


if __name__ == "__main__":
    print(accuracy(sys.argv[1], Path(sys.argv[2])))
