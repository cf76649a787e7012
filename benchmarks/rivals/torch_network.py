"""QPCANet and PCANet in PyTorch on the CPU, from given filters to sparse block histograms."""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain

import numpy as np
import torch
from scipy import sparse
from torch.nn import functional

LUMA = torch.tensor([0.299, 0.587, 0.114])
# Responses of the last stage in one batch. Larger batches fall out of the cache and run slower.
BATCH_RESPONSES = 2**20
# Non-zero counts, their columns, how many each parent map has, and one map's columns.
Entries = tuple[np.ndarray, np.ndarray, np.ndarray, int]


class TorchNetwork:
    """The last stage has eight filters at most, and patches are odd.

    Parameters
    ----------
    banks : sequence of arrays of shape (L, k1, k2, parts)
        A fitted network's ``filters_``.
    quaternion : bool
        Whether the parts are a quaternion's, or channels.
    """

    def __init__(
        self,
        banks: Sequence[np.ndarray],
        *,
        quaternion: bool,
        block_size: int,
        overlap: float,
    ) -> None:
        self.parts = 4 if quaternion else 1
        self.n_bins = 2 ** len(banks[-1])
        self.block_size = block_size
        self.stride = max(1, math.floor((1 - overlap) * block_size + 0.5 + 1e-9))
        gain = math.prod(math.sqrt(bank.shape[1] * bank.shape[2]) for bank in banks)
        self.threshold = max(1e-3, 1e-4 * gain)
        centred = [bank - bank.mean(axis=(1, 2), keepdims=True) for bank in banks]
        weights = [real_weights(bank, quaternion) for bank in centred]
        if quaternion:
            weights[0] = weights[0][:, :, 1:]  # a pixel's real part is zero
        # With eight filters side by side, a pixel's bits are the bytes of one 64-bit word.
        last = functional.pad(weights[-1], (0,) * 8 + (0, 8 - len(banks[-1])))
        weights[-1] = last.transpose(0, 1)
        self.weights = [
            weight.flatten(0, 1).contiguous(memory_format=torch.channels_last) for weight in weights
        ]
        self.n_parents = math.prod(len(bank) for bank in banks[:-1])

    def transform(self, images: np.ndarray, *, n_threads: int) -> sparse.csr_array:
        """Counts for uint8 images of shape (n, H, W, 3)."""
        n, height, width, _ = images.shape
        n_maps = max(1, BATCH_RESPONSES // (8 * self.parts * height * width))
        size = max(1, n_maps // self.n_parents)

        def pieces(start: int) -> list[Entries]:
            maps = self.parent_maps(images[start : start + size])
            return [
                self.histograms(self.codes(maps[first : first + n_maps]), first)
                for first in range(0, len(maps), n_maps)
            ]

        # A batch a thread beats PyTorch's own threads, which idle through the serial steps.
        before = torch.get_num_threads()
        torch.set_num_threads(1)
        with ThreadPoolExecutor(n_threads) as pool:
            entries = chain.from_iterable(pool.map(pieces, range(0, n, size)))
            counts, columns, lengths, widths = zip(*entries, strict=True)
        torch.set_num_threads(before)
        starts = np.cumsum(np.concatenate([[0], *lengths]), dtype=np.int32)[:: self.n_parents]
        arrays = np.concatenate(counts, dtype=np.float32), np.concatenate(columns), starts.copy()
        return sparse.csr_array(arrays, shape=(n, self.n_parents * widths[0]))

    @torch.inference_mode()
    def parent_maps(self, images: np.ndarray) -> torch.Tensor:
        """What the last stage sees, shape (n * parents, H, W, channels)."""
        x = torch.from_numpy(images).float()
        if self.weights[0].shape[1] == 1:
            x = x @ LUMA[:, None]
        for weight in self.weights[:-1]:
            x = correlate(x, weight).unflatten(-1, (-1, self.parts)).movedim(3, 1).flatten(0, 1)
        return x.contiguous()

    @torch.inference_mode()
    def codes(self, maps: torch.Tensor) -> torch.Tensor:
        """Shape (maps, parts, H, W)."""
        responses = correlate(maps, self.weights[-1]).contiguous().numpy()
        words = torch.from_numpy((responses > self.threshold).view(np.int64))  # beats torch.gt
        codes = words.mul_(0x0102040810204080).view(torch.uint8)[..., 7::8]
        return codes.permute(0, 3, 1, 2).contiguous()

    @torch.inference_mode()
    def histograms(self, codes: torch.Tensor, first: int) -> Entries:
        """The entries of consecutive parent maps, from a batch's ``first`` on."""
        size, stride = self.block_size, self.stride
        blocks = codes.long().unfold(2, size, stride).unfold(3, size, stride).reshape(-1, size**2)
        dtype = torch.uint8 if size**2 < 256 else torch.int32
        counts = torch.zeros(len(blocks), self.n_bins, dtype=dtype)
        counts.scatter_add_(1, blocks, torch.ones(1, 1, dtype=dtype).expand_as(blocks))
        flat, width = counts.numpy().ravel(), counts.numel() // len(codes)
        used = np.flatnonzero(flat != 0)  # beats to_sparse_csr
        maps = np.arange(len(codes) + 1)
        lengths = np.diff(np.searchsorted(used, width * maps))
        shifts = np.int32(((first + maps[:-1]) % self.n_parents - maps[:-1]) * width)
        return flat.take(used), used.astype(np.int32) + shifts.repeat(lengths), lengths, width


def correlate(x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    """Channels come last, going in and coming out."""
    return functional.conv2d(x.permute(0, 3, 1, 2), weight, padding="same").permute(0, 2, 3, 1)


def real_weights(bank: np.ndarray, quaternion: bool) -> torch.Tensor:
    """A bank as real filters of shape (L, parts out, parts in, k1, k2)."""
    parts = np.moveaxis(bank, -1, 0)
    if quaternion:
        a, b, c, d = parts  # multiplying by the conjugate from the left
        matrix = np.array([[a, b, c, d], [-b, a, d, -c], [-c, -d, a, b], [-d, c, -b, a]])
    else:
        matrix = parts[None]
    return torch.tensor(np.moveaxis(matrix, 2, 0), dtype=torch.float32)
