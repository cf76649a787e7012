"""QPCANet and PCANet in PyTorch on the CPU, from given filters to sparse block histograms."""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from scipy import sparse
from torch.nn import functional

LUMA = torch.tensor([0.299, 0.587, 0.114])
# Responses of the last stage in one batch. Larger batches fall out of the cache and run slower.
BATCH_RESPONSES = 2**20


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
        self, banks: Sequence[np.ndarray], *, quaternion: bool, block_size: int, overlap: float
    ) -> None:
        self.parts = 4 if quaternion else 1
        self.n_bins = 2 ** len(banks[-1])
        self.block_size = block_size
        self.stride = max(1, math.floor((1 - overlap) * block_size + 0.5 + 1e-9))
        gain = math.prod(math.sqrt(bank.shape[1] * bank.shape[2]) for bank in banks)
        self.threshold = max(1e-3, 1e-4 * gain)
        weights = [real_weights(bank, quaternion) for bank in banks]
        if quaternion:
            weights[0] = weights[0][:, :, 1:]  # a pixel's real part is zero
        # With eight filters side by side, a pixel's bits are the bytes of one 64-bit word.
        last = functional.pad(weights[-1], (0,) * 8 + (0, 8 - len(banks[-1])))
        weights[-1] = last.transpose(0, 1)
        self.weights = [
            weight.flatten(0, 1).contiguous(memory_format=torch.channels_last) for weight in weights
        ]
        self.n_maps = self.parts * math.prod(len(bank) for bank in banks[:-1])

    def transform(self, images: np.ndarray, *, n_threads: int) -> sparse.csr_array:
        """Counts for uint8 images of shape (n, H, W, 3)."""
        height, width = images.shape[1:3]
        size = max(1, BATCH_RESPONSES // (8 * self.n_maps * height * width))
        chunks = [images[start : start + size] for start in range(0, len(images), size)]
        # A batch a thread beats PyTorch's own threads, which idle through the serial steps.
        before = torch.get_num_threads()
        torch.set_num_threads(1)
        with ThreadPoolExecutor(n_threads) as pool:
            rows = list(pool.map(lambda chunk: self.histograms(self.codes(chunk)), chunks))
        torch.set_num_threads(before)
        counts, columns, lengths, widths = zip(*rows, strict=True)
        starts = np.cumsum(np.concatenate([[0], *lengths]), dtype=np.int32)
        entries = np.concatenate(counts, dtype=np.float32), np.concatenate(columns), starts
        return sparse.csr_array(entries, shape=(len(images), widths[0]))

    @torch.inference_mode()
    def codes(self, images: np.ndarray) -> torch.Tensor:
        """Shape (n, maps, H, W)."""
        n, height, width, _ = images.shape
        x = torch.from_numpy(images).float()
        if self.weights[0].shape[1] == 1:
            x = x @ LUMA[:, None]
        for stage, weight in enumerate(self.weights):
            if stage:
                x = x.unflatten(-1, (-1, self.parts)).movedim(3, 1).flatten(0, 1).contiguous()
            x = functional.conv2d(x.permute(0, 3, 1, 2), weight, padding="same").permute(0, 2, 3, 1)
        bits = np.greater(x.contiguous().numpy(), self.threshold)  # faster than torch.gt
        words = torch.from_numpy(bits.view(np.int64))
        codes = words.mul_(0x0102040810204080).view(torch.uint8)[..., 7::8]
        return codes.permute(0, 3, 1, 2).reshape(n, -1, height, width)

    @torch.inference_mode()
    def histograms(self, codes: torch.Tensor) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
        """The non-zero counts, their columns, how many each image has, and the row's length."""
        size, stride = self.block_size, self.stride
        blocks = codes.long().unfold(2, size, stride).unfold(3, size, stride).reshape(-1, size**2)
        dtype = torch.uint8 if size**2 < 256 else torch.int32
        counts = torch.zeros(len(blocks), self.n_bins, dtype=dtype)
        counts.scatter_add_(1, blocks, torch.ones(1, 1, dtype=dtype).expand_as(blocks))
        rows = counts.view(len(codes), -1).numpy()
        columns = [np.flatnonzero(row != 0) for row in rows]  # faster than to_sparse_csr
        values = np.concatenate([row.take(used) for row, used in zip(rows, columns, strict=True)])
        lengths = np.array([len(used) for used in columns])
        return values, np.concatenate(columns, dtype=np.int32), lengths, rows.shape[1]


def real_weights(bank: np.ndarray, quaternion: bool) -> torch.Tensor:
    """A bank as real filters of shape (L, parts out, parts in, k1, k2), less their mean taps."""
    centred = np.moveaxis(bank - bank.mean(axis=(1, 2), keepdims=True), -1, 0)
    if quaternion:
        a, b, c, d = centred  # multiplying by the conjugate from the left
        matrix = np.array([[a, b, c, d], [-b, a, d, -c], [-c, -d, a, b], [-d, c, -b, a]])
    else:
        matrix = centred[None]
    return torch.tensor(np.moveaxis(matrix, 2, 0), dtype=torch.float32)
