"""The operations in which the arithmetic is described once, for a GPU and for ONNX.

A description takes a `Backend` and tensors. PyTorch executes it (`features.pcanet.gpu`), and the
export records it (`storage.onnx.graph`). Tensors have the operators and the few methods of
PyTorch's that `storage.onnx.graph.Symbol` lists. A size may be a tensor too, since a recorded graph
takes images of any shape, so no description branches on one.
"""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

Tensor = Any
Size = Any  # an int, or a tensor that holds one


class Backend(Protocol):
    """What is not a tensor's own method. Maps are (n, channels, H, W)."""

    def tensor(self, values: Any) -> Tensor:
        """An array or a `Size` as a tensor. Floats become float32."""

    def arange(self, stop: Size) -> Tensor:
        """0, 1, ... below ``stop``."""

    def concatenate(self, tensors: Sequence[Tensor], axis: int) -> Tensor:
        """Along an axis that they have."""

    def take(self, values: Tensor, indices: Tensor, axis: int) -> Tensor:
        """As NumPy's."""

    def count(self, codes: Tensor, n_bins: int) -> Tensor:
        """Histograms of integers over the last axis, as floats."""

    def pad(self, maps: Tensor, margin: int, *, edge: bool = False) -> Tensor:
        """Surround maps with zeros, or with their ``edge``."""

    def average(self, maps: Tensor, side: int, stride: int | None = None) -> Tensor:
        """Means of the whole squares of ``side``, which by default do not overlap."""

    def correlate(self, maps: Tensor, filters: np.ndarray) -> Tensor:
        """The responses to (L, channels, k1, k2) filters, wherever those fit."""
