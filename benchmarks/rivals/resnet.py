"""ImageNet's ResNet-18 in PyTorch, and its export to int8 for ONNX Runtime.

The forward pass is written out over the published weights, with batch normalisation folded into
the convolutions.
"""

from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch.nn import functional

WEIGHTS = "timm/resnet18.a1_in1k", "model.safetensors"
MEAN = torch.tensor([0.485, 0.456, 0.406]) * 255
STD = torch.tensor([0.229, 0.224, 0.225]) * 255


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


def convolve(x: torch.Tensor, name: str, stride: int = 1) -> torch.Tensor:
    weight, bias = layers()[name]
    return functional.conv2d(x, weight, bias, stride, weight.shape[-1] // 2)


class Embedding(torch.nn.Module):
    """The 512 pooled features of normalised images (n, 3, H, W)."""

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = functional.max_pool2d(convolve(x, "conv1", 2).relu(), 3, 2, 1)
        for block in (f"layer{layer}.{index}" for layer in (1, 2, 3, 4) for index in (0, 1)):
            shrinks = f"{block}.downsample.0" in layers()
            shortcut = convolve(x, f"{block}.downsample.0", 2) if shrinks else x
            x = convolve(x, f"{block}.conv1", 2 if shrinks else 1).relu()
            x = (convolve(x, f"{block}.conv2") + shortcut).relu()
        return x.mean((2, 3))


def export(in_float: Path, in_int8: Path, samples: Iterable[np.ndarray]) -> None:
    """Write both networks. ``samples`` set the ranges of the quantised one's activations."""
    from onnxruntime import quantization

    layers()
    example = torch.zeros(1, 3, 224, 224)
    torch.onnx.export(Embedding(), example, in_float, input_names=["pixels"], dynamo=False)
    quantization.quant_pre_process(in_float, in_float, skip_symbolic_shape=True)
    feeds = ({"pixels": sample} for sample in samples)
    reader = SimpleNamespace(get_next=lambda: next(feeds, None))
    unsigned = quantization.QuantType.QUInt8
    quantization.quantize_static(
        in_float, in_int8, reader, per_channel=True, activation_type=unsigned
    )
