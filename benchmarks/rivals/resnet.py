"""A frozen ImageNet ResNet-18 with standardised logistic regression, as a program of its own.

    python -m benchmarks.rivals.resnet train DIR --test DIR -o MODEL.npz
    python -m benchmarks.rivals.resnet predict MODEL.npz DIR -o labels.csv

The forward pass is written out over the published weights. That folds batch normalisation into
the convolutions and spares the seconds that importing timm takes, both to this rival's gain.
"""

import argparse
import csv
import json
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from PIL import Image
from safetensors.torch import load_file
from torch.nn import functional

from benchmarks.rivals.folders import batches, image_files, labelled_files, some_sizes

WEIGHTS = "timm/resnet18.a1_in1k", "model.safetensors"
# The preprocessing that was published with the weights.
SIZE, CROP = 224, 0.95
MEAN = torch.tensor([0.485, 0.456, 0.406]) * 255
STD = torch.tensor([0.229, 0.224, 0.225]) * 255
BATCH = 8


@cache
def layers() -> dict[str, tuple[torch.Tensor, torch.Tensor]]:
    """Each convolution's weight and bias, with its batch normalisation folded in."""
    state = load_file(weights_file())
    folded = {}
    for norm in (key.removesuffix(".running_var") for key in state if "running_var" in key):
        name = norm.replace("bn", "conv").replace("downsample.1", "downsample.0")
        gain = state[f"{norm}.weight"] * torch.rsqrt(state[f"{norm}.running_var"] + 1e-5)
        weight = state[f"{name}.weight"] * gain[:, None, None, None]
        bias = state[f"{norm}.bias"] - state[f"{norm}.running_mean"] * gain
        folded[name] = weight.contiguous(memory_format=torch.channels_last), bias
    return folded


def weights_file() -> str:
    """Downloaded once; later runs are not charged for asking the hub whether it changed."""
    with suppress(FileNotFoundError):
        return hf_hub_download(*WEIGHTS, local_files_only=True)
    return hf_hub_download(*WEIGHTS)


def decode(path: Path, whole: bool = False) -> np.ndarray:
    """The central square of an image, or the whole of it stretched, at the network's size."""
    with Image.open(path) as image:
        x, y, half = image.width / 2, image.height / 2, CROP * min(image.size) / 2
        box = None if whole else (x - half, y - half, x + half, y + half)
        return np.asarray(image.convert("RGB").resize((SIZE, SIZE), Image.BICUBIC, box))


def convolve(x: torch.Tensor, name: str, stride: int = 1) -> torch.Tensor:
    weight, bias = layers()[name]
    return functional.conv2d(x, weight, bias, stride, weight.shape[-1] // 2)


@torch.inference_mode()
def embed(pixels: np.ndarray) -> np.ndarray:
    """The 512 pooled features of uint8 images of shape (n, 224, 224, 3)."""
    x = ((torch.tensor(pixels) - MEAN) / STD).permute(0, 3, 1, 2)
    x = functional.max_pool2d(convolve(x, "conv1", 2), 3, 2, 1).relu_()
    for block in (f"layer{layer}.{index}" for layer in (1, 2, 3, 4) for index in (0, 1)):
        shrinks = f"{block}.downsample.0" in layers()
        shortcut = convolve(x, f"{block}.downsample.0", 2) if shrinks else x
        x = convolve(x, f"{block}.conv1", 2 if shrinks else 1).relu_()
        x = convolve(x, f"{block}.conv2").add_(shortcut).relu_()
    return x.mean((2, 3)).numpy()


def embed_files(paths: Sequence[Path], whole: bool = False) -> np.ndarray:
    stacks = batches(partial(decode, whole=whole), paths, BATCH)
    return np.concatenate([embed(stack) for stack in stacks])


def features(paths: Sequence[Path]) -> dict[str, np.ndarray]:
    """Where the central square would cut much off, cross-validation gets both framings."""
    is_oblong = np.median([max(size) / min(size) for size in some_sizes(paths)]) > 1.05
    framings = {"centre": False, "whole": True} if is_oblong else {"centre": False}
    return {name: embed_files(paths, whole) for name, whole in framings.items()}


def fit(X: np.ndarray, labels: np.ndarray) -> dict[str, np.ndarray]:
    """One fit at C = 1, with the standardising folded into the weights."""
    from sklearn.linear_model import LogisticRegression  # predicting need not wait for these
    from sklearn.preprocessing import StandardScaler

    scaler = StandardScaler().fit(X)
    head = LogisticRegression(max_iter=1000).fit(scaler.transform(X), labels)
    weights = (head.coef_ / scaler.scale_).T
    bias = head.intercept_ - scaler.mean_ @ weights
    if len(head.classes_) == 2:  # scikit-learn keeps one score for two classes
        weights, bias = weights * [0, 1], bias * [0, 1]
    return {"weights": weights, "bias": bias, "classes": head.classes_}


def predict(model: dict[str, np.ndarray], X: np.ndarray) -> np.ndarray:
    return model["classes"][np.argmax(X @ model["weights"] + model["bias"], axis=1)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    commands = parser.add_subparsers(dest="command", required=True)
    training, predicting = commands.add_parser("train"), commands.add_parser("predict")
    training.add_argument("--test", type=Path, required=True)
    predicting.add_argument("model", type=Path)
    for command in (training, predicting):
        command.add_argument("folder", type=Path)
        command.add_argument("-o", dest="output", type=Path, required=True)
    arguments = parser.parse_args()
    if arguments.command == "train":
        paths, labels = labelled_files(arguments.folder)
        model = fit(embed_files(paths), labels)
        np.savez(arguments.output, **model)
        paths, labels = labelled_files(arguments.test)
        accuracy = np.mean(predict(model, embed_files(paths)) == labels)
        print(json.dumps({"accuracy": accuracy, "n_images": len(paths)}))
    else:
        paths = image_files(arguments.folder)
        labels = predict(dict(np.load(arguments.model)), embed_files(paths))
        with arguments.output.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([("path", "label"), *zip(paths, labels, strict=True)])


if __name__ == "__main__":
    main()
