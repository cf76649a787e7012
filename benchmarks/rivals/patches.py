"""PaDiM (Defard et al.) and PatchCore (Roth et al.) on the first three stages of a ResNet-18.

Images are stretched to 256x256. The network runs in ONNX Runtime, in float or in int8, and the
heads in PyTorch. Each head gives a score and a map for every image.
"""

import io
import tempfile
import warnings
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from onnxruntime import quantization
from PIL import Image
from scipy.ndimage import gaussian_filter
from torch.nn import functional

from benchmarks.rivals.resnet import MEAN, STD, convolve, layers

SIDE = 256
_BLUR = 4  # pixels, as in both papers
_PADIM_FEATURES, _PADIM_RIDGE = 100, 0.01
_CORESET_SHARE = 0.01  # the smallest and quickest in the paper
_CORESET_DIMENSIONS = 128

Stages = list[torch.Tensor]


class _Trunk(torch.nn.Module):
    def forward(self, x: torch.Tensor) -> tuple[torch.Tensor, ...]:
        x, stages = functional.max_pool2d(convolve(x, "conv1", 2).relu(), 3, 2, 1), []
        for block in (f"layer{layer}.{index}" for layer in (1, 2, 3) for index in (0, 1)):
            shrinks = f"{block}.downsample.0" in layers()
            inner = convolve(x, f"{block}.conv1", 1 + shrinks).relu()
            shortcut = convolve(x, f"{block}.downsample.0", 2) if shrinks else x
            stages.append(x := (convolve(inner, f"{block}.conv2") + shortcut).relu())
        return tuple(stages[1::2])


def decode(path: str) -> dict[str, np.ndarray]:
    """The network's input."""
    with Image.open(path) as image:
        image.draft("RGB", (SIDE, SIDE))
        pixels = np.asarray(image.convert("RGB").resize((SIDE, SIDE), Image.BILINEAR))
    planes = np.ascontiguousarray(pixels.transpose(2, 0, 1), np.float32)
    return {"x": ((planes - MEAN.numpy()[:, None, None]) / STD.numpy()[:, None, None])[None]}


class Network:
    """In int8 if there are images to calibrate on."""

    def __init__(self, n_threads: int, calibration: Sequence[str] = ()) -> None:
        file, options = io.BytesIO(), onnxruntime.SessionOptions()
        with warnings.catch_warnings(action="ignore"):
            blank = (torch.zeros(1, 3, SIDE, SIDE),)
            layers()  # loaded now, so that folding the weights is not traced
            torch.onnx.export(_Trunk(), blank, file, input_names=["x"], dynamo=False)
        model = _quantized(file.getvalue(), calibration) if len(calibration) else file.getvalue()
        options.intra_op_num_threads = n_threads
        # Spinning threads would take the cores from the heads.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        self.session = onnxruntime.InferenceSession(model, options)

    def __call__(self, path: str) -> Stages:
        return [torch.from_numpy(maps) for maps in self.session.run(None, decode(path))]


def _quantized(model: bytes, paths: Sequence[str]) -> bytes:
    class Samples(quantization.CalibrationDataReader):
        inputs = map(decode, paths)

        def get_next(self) -> dict[str, np.ndarray] | None:
            return next(self.inputs, None)

    with tempfile.TemporaryDirectory() as folder:
        plain, small = Path(folder, "float.onnx"), Path(folder, "int8.onnx")
        plain.write_bytes(model)
        quantization.quant_pre_process(plain, plain, skip_symbolic_shape=True)
        unsigned = quantization.QuantType.QUInt8
        quantization.quantize_static(
            plain, small, Samples(), per_channel=True, activation_type=unsigned
        )
        return small.read_bytes()


class _Head:
    def __init__(self, network: Network) -> None:
        self.network = network

    def patches(self, stages: Stages) -> torch.Tensor:
        """(features, h, w)."""
        raise NotImplementedError

    def distances(self, patches: torch.Tensor) -> torch.Tensor:
        """(positions,), from (positions, features)."""
        raise NotImplementedError

    def all_patches(self, paths: Sequence[str]) -> torch.Tensor:
        """(n, positions, features). One image is decoded while another is in the network."""
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            rows = pool.map(lambda path: self.patches(self.network(path)).flatten(1).T, paths)
            return torch.stack(list(rows))

    def judge(self, path: str) -> tuple[np.ndarray, np.ndarray]:
        """The map, as it is and blurred."""
        patches = self.patches(self.network(path))
        rough = self.distances(patches.flatten(1).T).reshape(patches.shape[1:]).numpy()
        return rough, gaussian_filter(rough, _BLUR * len(rough) / SIDE)


class PaDiM(_Head):
    """A Gaussian for each of 64x64 positions, over 100 random channels of the three stages."""

    def __init__(self, network: Network) -> None:
        super().__init__(network)
        chosen = torch.randperm(448, generator=torch.Generator().manual_seed(0))[:_PADIM_FEATURES]
        self.channels = [
            chosen[(low <= chosen) & (chosen < high)] - low
            for low, high in ((0, 64), (64, 192), (192, 448))
        ]

    def patches(self, stages: Stages) -> torch.Tensor:
        pairs = zip(stages, self.channels, strict=True)
        return torch.cat([functional.interpolate(x[:, own], SIDE // 4)[0] for x, own in pairs])

    def fit(self, paths: Sequence[str]) -> "PaDiM":
        x = self.all_patches(paths).transpose(0, 1)
        self.means = x.mean(1)
        x -= self.means[:, None]
        covariances = x.mT @ x / (len(paths) - 1) + _PADIM_RIDGE * torch.eye(_PADIM_FEATURES)
        self.precisions = torch.cholesky_inverse(torch.linalg.cholesky(covariances)).contiguous()
        return self

    def distances(self, patches: torch.Tensor) -> torch.Tensor:
        x = (patches - self.means).contiguous()
        return ((x[:, None] @ self.precisions)[:, 0] * x).sum(1).clamp_min(0).sqrt()

    def score(self, path: str) -> tuple[float, np.ndarray]:
        _, blurred = self.judge(path)
        return float(blurred.max()), blurred


class PatchCore(_Head):
    """The distance to the nearest of a greedy coreset of pooled patches of stages 2 and 3."""

    def patches(self, stages: Stages) -> torch.Tensor:
        pooled = (functional.avg_pool2d(x, 3, 1, 1) for x in stages[1:])
        return torch.cat([functional.interpolate(x, SIDE // 8, mode="bilinear")[0] for x in pooled])

    def fit(self, paths: Sequence[str]) -> "PatchCore":
        x = self.all_patches(paths).flatten(0, 1)
        generator = torch.Generator().manual_seed(0)
        small = (x @ torch.randn(x.shape[1], _CORESET_DIMENSIONS, generator=generator)).numpy()
        lengths, gaps, chosen = np.square(small).sum(1), np.full(len(x), np.inf, np.float32), [0]
        while len(chosen) < _CORESET_SHARE * len(x):
            last = chosen[-1]
            np.minimum(gaps, lengths + lengths[last] - small @ (2 * small[last]), out=gaps)
            chosen.append(int(gaps.argmax()))
        self.bank = x[chosen]
        return self

    def distances(self, patches: torch.Tensor) -> torch.Tensor:
        bank = self.bank.numpy()
        nearest = (np.square(bank).sum(1) / 2 - patches.numpy() @ bank.T).min(1)
        return (2 * torch.from_numpy(nearest) + patches.square().sum(1)).clamp_min(0).sqrt()

    def score(self, path: str) -> tuple[float, np.ndarray]:
        rough, blurred = self.judge(path)
        return float(rough.max()), blurred
