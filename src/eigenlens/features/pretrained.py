"""A frozen pretrained network as one more extractor."""

import os
import threading
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from eigenlens._core.devices import check_device
from eigenlens._core.errors import InputError
from eigenlens._core.matrix import ArrayMatrix, StoredMatrix
from eigenlens._core.parallel import thread_count
from eigenlens._core.state import expect, expect_type
from eigenlens.features.backbones import Backbone, find_backbone, open_backbone
from eigenlens.features.base import Extractor
from eigenlens.images.preprocess import Sizing

_opening = threading.Lock()


class PretrainedFeatures(Extractor):
    """The last layer of a frozen pretrained network. Needs the ``pretrained`` extra.

    >>> ImageClassifier(features=PretrainedFeatures("facebook/dinov2-small"))  # doctest: +SKIP

    The features are the mean over the image and, for a vision transformer, its first token. Only
    `fit` downloads. A model file holds the backbone's name and hash, and not its weights: they must
    be in the same folder or in the Hugging Face cache, or else in the folder that the environment
    variable ``EIGENLENS_BACKBONE`` names. No code that comes with a backbone is run.

    Parameters
    ----------
    backbone : str or path, default="facebook/dinov2-small"
        A Hugging Face model, or a folder with its ``config.json`` and ``model.safetensors``.
    n_jobs : int, default=-1
        Threads; -1 is every core.
    device : str, default="cpu"
        "cuda" runs the network on a GPU.

    Attributes
    ----------
    backbone_ : str
        The model's name, or the folder's absolute path.
    sha256_ : str
        The hash of the weights. Other weights are refused.
    """

    def __init__(
        self,
        backbone: str | os.PathLike[str] = "facebook/dinov2-small",
        *,
        n_jobs: int | None = -1,
        device: str = "cpu",
    ) -> None:
        self.backbone = backbone
        self.n_jobs = n_jobs
        self.device = device

    def check_parameters(self) -> None:
        check_device(self.device)
        if not isinstance(self.backbone, str | os.PathLike) or not os.fspath(self.backbone):
            raise InputError(f"backbone must be a model's name or a folder, not {self.backbone!r}.")

    def sizing_for(self, typical: tuple[int, int]) -> Sizing:
        side = (self._opened() if hasattr(self, "sha256_") else self._fetch()).side
        return Sizing(shape=(side, side))

    def learn(self, planes: list[np.ndarray]) -> None:
        if (n_channels := len(planes[0])) not in (1, 3):
            raise InputError(
                f"A backbone takes grey or RGB images, not {n_channels} bands: choose 1 or 3 bands."
            )
        self.sha256_, folder = self._fetch().sha256, Path(self.backbone).expanduser()
        self.backbone_ = str(folder.resolve()) if folder.is_dir() else os.fspath(self.backbone)

    def encode(self, planes: np.ndarray) -> np.ndarray:
        """The last layer: (n, tokens, width) of a transformer, or (n, width, H, W)."""
        import torch

        backbone = self._opened()
        mean, std = (torch.tensor(v).view(-1, 1, 1) * 255 for v in (backbone.mean, backbone.std))
        torch.get_num_threads()  # on a new thread, this sets the number that is then limited
        is_alone = threading.current_thread() is threading.main_thread()
        n_threads = thread_count(self.n_jobs) if is_alone else 1
        with torch.inference_mode(), threadpool_limits(n_threads, "openmp"):
            pixels = (torch.from_numpy(planes).expand(-1, 3, -1, -1) - mean) / std
            if pixels.shape[2:] != (backbone.side,) * 2:
                pixels = torch.nn.functional.interpolate(
                    pixels, backbone.side, mode="bicubic", antialias=True
                )
            pixels = pixels.to(
                self.device, backbone.network.dtype, memory_format=torch.channels_last
            )
            return backbone.network(pixel_values=pixels).last_hidden_state.float().cpu().numpy()

    def pool(self, maps: np.ndarray) -> list[StoredMatrix]:
        parts = [maps.mean(axis=(2, 3))] if maps.ndim == 4 else [maps[:, 0], maps.mean(axis=1)]
        units = [part / (np.linalg.norm(part, axis=1, keepdims=True) + 1e-9) for part in parts]
        return [ArrayMatrix(np.hstack(units))]

    def bytes_a_pixel(self) -> float:
        return 4  # a few images at once, which the network's large matrices need

    def describe(self) -> str:
        return f"pretrained {Path(self.backbone).name}"

    def check_learned(self) -> None:
        expect_type("the backbone's name", self.backbone_, str)
        expect(isinstance(self.sha256_, str) and len(self.sha256_) == 64, "a bad hash of weights")

    def _fetch(self) -> Backbone:
        with _opening:
            folder = find_backbone(os.fspath(self.backbone), may_download=True)
            return open_backbone(folder, self.device)

    def _opened(self) -> Backbone:
        name = os.environ.get("EIGENLENS_BACKBONE") or self.backbone_
        with _opening:
            backbone = open_backbone(find_backbone(name, may_download=False), self.device)
        if backbone.sha256 != self.sha256_:
            raise InputError(
                f"The weights of {name} have the SHA-256 {backbone.sha256[:12]}..., but the model "
                f"was trained with {self.sha256_[:12]}...: set EIGENLENS_BACKBONE to a folder that "
                "holds those."
            )
        return backbone
