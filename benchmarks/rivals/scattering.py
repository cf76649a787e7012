"""kymatio's wavelet scattering: two orders of the luma, one of each chroma plane."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from kymatio.scattering2d.frontend.torch_frontend import ScatteringTorch2D
from torch.nn.functional import adaptive_avg_pool2d

from benchmarks.rivals.folders import batches, decode_square, working_size

SIZE, SCALES, ANGLES = 96, 3, 8
GRIDS = 1, 2, 6
# The poolings among which cross-validation chooses.
MIXES = [
    ("unturned",),
    ("1x1",),
    ("unturned", "1x1"),
    ("unturned", "2x2"),
    ("2x2",),
    ("6x6",),
    ("6x6 relative",),
]


@torch.inference_mode()
def features(paths: Sequence[Path]) -> dict[str, np.ndarray]:
    size = working_size(paths, SIZE)
    of_luma = ScatteringTorch2D(SCALES, (size, size), L=ANGLES)
    of_chroma = ScatteringTorch2D(SCALES, (size, size), L=ANGLES, max_order=1)
    rows = []
    for batch in batches(partial(decode_square, size=size), paths, 16):
        planes = torch.tensor(batch) / 255
        luma = of_luma(planes[:, 0].contiguous())
        chroma = of_chroma(planes[:, 1:].contiguous())
        maps = torch.cat([luma, chroma.flatten(1, 2)], dim=1)
        pooled = {f"{n}x{n}": adaptive_avg_pool2d(maps, n).flatten(1) for n in GRIDS}
        means = [part.mean((-2, -1)) for part in (luma, *chroma.unbind(1))]
        pooled["unturned"] = torch.cat([over_turns(mean) for mean in means], dim=1)
        rows.append({name: torch.log(x.abs() + 1e-5).numpy() for name, x in pooled.items()})
    groups = {name: np.concatenate([row[name] for row in rows]) for name in rows[0]}
    return {**groups, "6x6 relative": relative(groups["6x6"])}


def relative(logarithms: np.ndarray) -> np.ndarray:
    """The luma's coefficients over their geometric mean in each cell, which cancels lighting."""
    n_chroma = 2 * (1 + SCALES * ANGLES)
    luma = logarithms.reshape(len(logarithms), -1, GRIDS[-1] ** 2)[:, 1:-n_chroma]
    return (luma - luma.mean(axis=1, keepdims=True)).reshape(len(luma), -1)


def over_turns(coefficients: torch.Tensor) -> torch.Tensor:
    """Each path's mean and spread over the first angle, with the second taken relative to it."""
    n, first_order = len(coefficients), SCALES * ANGLES
    paths = [coefficients[:, 1 : 1 + first_order].view(n, SCALES, ANGLES)]
    if coefficients.shape[1] > 1 + first_order:
        sizes = [ANGLES * coarser * ANGLES for coarser in range(SCALES - 1, 0, -1)]
        for second in coefficients[:, 1 + first_order :].split(sizes, dim=1):
            by_angle = second.view(n, ANGLES, -1, ANGLES).unbind(1)
            turned = [x.roll(-angle, -1).flatten(1) for angle, x in enumerate(by_angle)]
            paths.append(torch.stack(turned, dim=-1))
    turning = torch.cat(paths, dim=1)
    return torch.cat([coefficients[:, :1], turning.mean(-1), turning.std(-1)], dim=1)
