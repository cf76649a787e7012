"""Where features are computed: by the Numba kernels, or by PyTorch."""

import re
from functools import cache
from typing import Any

from eigenlens._core.errors import InputError

_GPU_BATCH_FACTOR = 64  # a GPU wants this many times the images that suit a processor's cache


def check_device(device: Any) -> str:
    """Return ``device`` if it is there. "torch" is the GPU's code on PyTorch's CPU device."""
    if not isinstance(device, str) or not re.fullmatch(r"cpu|torch|cuda(:\d+)?", device):
        raise InputError(f"device must be 'cpu', 'cuda' or 'cuda:N', not {device!r}.")
    if device != "cpu":
        _check_torch(device)
    return device


def batch_factor(device: str) -> int:
    """How many times larger than on the processor a batch should be."""
    return _GPU_BATCH_FACTOR if device.startswith("cuda") else 1


@cache
def _check_torch(device: str) -> None:
    try:
        import torch
    except ImportError:
        raise InputError(
            f"device={device!r} needs PyTorch: install eigenlens with its gpu extra."
        ) from None
    n_gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if device != "torch" and int(device.partition(":")[2] or 0) >= n_gpus:
        raise InputError(
            f"device={device!r} was asked for, but PyTorch {torch.__version__} sees "
            f"{n_gpus} CUDA GPUs: use device='cpu'."
        )
