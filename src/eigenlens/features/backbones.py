"""Finding and opening a pretrained network: safetensors weights, and none of its own code."""

import hashlib
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from eigenlens._core.errors import InputError

_WEIGHTS = "model*.safetensors"
_FILES = ["config.json", "preprocessor_config.json", "model.safetensors.index.json", _WEIGHTS]
_IMAGENET = {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}
_TIMM_RESNETS = {
    "resnet18": ("basic", [2, 2, 2, 2]),
    "resnet34": ("basic", [3, 4, 6, 3]),
    "resnet50": ("bottleneck", [3, 4, 6, 3]),
    "resnet101": ("bottleneck", [3, 4, 23, 3]),
    "resnet152": ("bottleneck", [3, 8, 36, 3]),
}


@dataclass(frozen=True, eq=False)
class Backbone:
    """A network in evaluation mode, and what it expects of its input."""

    network: Any
    side: int
    mean: list[float]
    std: list[float]
    sha256: str  # of the weights


def find_backbone(name: str, *, may_download: bool) -> Path:
    """The folder that is ``name``, or that holds the Hugging Face model of that name."""
    if not all(map(find_spec, ("torch", "transformers"))):
        raise InputError(f"The backbone {name} needs the extra eigenlens[pretrained].")
    if (folder := Path(name).expanduser()).is_dir():
        return folder.resolve()
    is_name = re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name)
    remedy = f"run 'hf download {name}', or " if is_name else ""
    problem = f"is not on this machine: {remedy}set EIGENLENS_BACKBONE to its folder."
    if may_download:
        problem = "is no folder, nor a name such as facebook/dinov2-small."
    if is_name:
        from huggingface_hub import snapshot_download

        try:
            with suppress(OSError):
                cached = Path(snapshot_download(name, allow_patterns=_FILES, local_files_only=True))
                if any(cached.glob(_WEIGHTS)):
                    return cached
            if may_download:
                return Path(snapshot_download(name, allow_patterns=_FILES))
        except (OSError, ValueError) as error:
            problem = f"is no folder, and did not download: {str(error).splitlines()[0]}"
    raise InputError(f"The backbone {name} {problem}")


def open_backbone(folder: Path, device: str) -> Backbone:
    """The network in ``folder``. It stays open for as long as its files stay as they are."""
    weights = sorted(folder.glob(_WEIGHTS))
    if not weights or not (folder / "config.json").is_file():
        raise InputError(
            f"The backbone in {folder} needs config.json and model.safetensors. Weights in other "
            "formats are not read, since they can run code."
        )
    return _open(folder, tuple((file, file.stat().st_mtime_ns) for file in weights), device)


@lru_cache(maxsize=2)
def _open(folder: Path, weights: tuple[tuple[Path, int], ...], device: str) -> Backbone:
    from safetensors import SafetensorError

    checksum = hashlib.sha256()
    for file, _ in weights:
        checksum.update(file.read_bytes())
    try:
        config = json.loads((folder / "config.json").read_bytes())
        side, statistics = _input_settings(folder, config)
        with _quiet_transformers():
            is_resnet = config.get("architecture") in _TIMM_RESNETS
            network = _timm_resnet(folder, config) if is_resnet else _any_network(folder)
    except (ImportError, OSError, RuntimeError, SafetensorError, ValueError) as error:
        raise InputError(f"The backbone in {folder} cannot be opened: {error}") from None
    network = network.eval().to(device, _fastest_type(device))
    return Backbone(network, side, **statistics, sha256=checksum.hexdigest())


def _fastest_type(device: str) -> Any:
    """bfloat16 is nearly three times as fast where the processor has it, and far slower if not."""
    import torch

    can: Any = getattr(torch.cpu, "get_capabilities", dict)()  # older versions cannot tell
    return torch.bfloat16 if device == "cpu" and can.get("avx512_bf16") else torch.float32


def _input_settings(folder: Path, config: dict[str, Any]) -> tuple[int, dict[str, list[float]]]:
    if timm := config.get("pretrained_cfg"):
        return timm["input_size"][-1], {name: timm[name] for name in _IMAGENET}
    file = folder / "preprocessor_config.json"
    own = json.loads(file.read_bytes()) if file.is_file() else {}
    size = own.get("crop_size") or own.get("size") or config.get("image_size", 224)
    side = min(size.values()) if isinstance(size, dict) else size
    return side, {name: own.get(f"image_{name}", usual) for name, usual in _IMAGENET.items()}


def _any_network(folder: Path) -> Any:
    from transformers import AutoModel

    network, report = AutoModel.from_pretrained(
        folder,
        dtype="float32",
        local_files_only=True,
        output_loading_info=True,
        trust_remote_code=False,
        use_safetensors=True,
    )
    if missing := sorted(key for key in report["missing_keys"] if "pooler" not in key):
        raise ValueError(f"it has no weights for {missing[0]}.")
    network = getattr(network, "vision_model", network)  # of a model that also reads text
    if network.main_input_name != "pixel_values":
        raise ValueError(f"a {type(network).__name__} does not take images.")
    return network


def _timm_resnet(folder: Path, config: dict[str, Any]) -> Any:
    """timm's plain ResNets are those of transformers under other names, and so need no timm."""
    from safetensors.torch import load_file
    from transformers import ResNetConfig, ResNetModel

    kind, depths = _TIMM_RESNETS[config["architecture"]]
    widths = [(64 if kind == "basic" else 256) << stage for stage in range(4)]
    network = ResNetModel(ResNetConfig(layer_type=kind, depths=depths, hidden_sizes=widths))
    weights = load_file(folder / "model.safetensors")
    network.load_state_dict({_renamed(k): v for k, v in weights.items() if not k.startswith("fc.")})
    return network


def _renamed(key: str) -> str:
    *path, parameter = key.split(".")
    part = "convolution" if path[-1].startswith(("conv", "0")) else "normalization"
    if len(path) == 1:
        return f"embedder.embedder.{part}.{parameter}"
    unit = "shortcut" if path[2] == "downsample" else f"layer.{int(path[2][-1]) - 1}"
    return f"encoder.stages.{int(path[0][-1]) - 1}.layers.{path[1]}.{unit}.{part}.{parameter}"


@contextmanager
def _quiet_transformers() -> Iterator[None]:
    """Without its progress bar, and its report that the classifying layer went unused."""
    from transformers.utils import logging

    level, had_bar = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(level)
        if had_bar:
            logging.enable_progress_bar()
