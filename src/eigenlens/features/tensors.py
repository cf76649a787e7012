"""Each extractor in tensor operations: from planes (n, channels, H, W) to its segments.

To add one, write its function and give it a row in `DESCRIPTIONS`.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from eigenlens._core.tensors import Backend, Tensor
from eigenlens.features import color, covariance, energies, fisher
from eigenlens.features.base import Extractor
from eigenlens.features.pcanet.networks import Network, PCANet, QPCANet
from eigenlens.features.pcanet.tensors import Stages, cell_histograms
from eigenlens.features.planes import LUMA

_LOG_TERMS = 32  # more than any image needs; each spare one adds 1, which is taken off again


def segments(ops: Backend, extractor: Extractor, planes: Tensor) -> list[Tensor]:
    """What ``extractor.extract`` gives, as tensors (n, features)."""
    own = DESCRIPTIONS[type(extractor)](ops, extractor, planes)
    return [segment.reshape(planes.size(0), -1) for segment in own]


def to_grey(planes: Tensor, n_channels: int) -> Tensor:
    """(n, 1, H, W): luma, or else the mean of the channels."""
    if n_channels != 3:
        return planes if n_channels == 1 else planes.mean(1, keepdim=True)
    red, green, blue = planes[:, :1], planes[:, 1:2], planes[:, 2:]
    return green + float(LUMA[0]) * (red - green) + float(LUMA[2]) * (blue - green)


def smooth(ops: Backend, maps: Tensor) -> Tensor:
    """Maps under `energies.WINDOW`, which is four means of neighbours, along both axes."""
    maps = ops.pad(maps, len(energies.WINDOW) // 2, edge=True)
    for _ in energies.WINDOW[1:]:
        maps = ops.average(maps, 2, 1)
    return maps


def cell_energies(ops: Backend, extractor: energies.CellEnergies, planes: Tensor) -> Tensor:
    """`CellEnergies.encode`, as (n, features, H / 8, W / 8)."""
    n_channels = extractor.preprocessor_.n_channels
    grey, means = to_grey(planes, n_channels), ops.average(planes, energies.CELL)
    exposure = grey.mean(3, keepdim=True).mean(2, keepdim=True).relu() + energies.BLACK

    def log(values: Tensor) -> Tensor:
        return ((values / exposure).relu() + energies.DARK).log()

    plane, squares = log(grey), []
    for scale, bank in enumerate(extractor.filters_):
        plane = ops.average(plane, 2) if scale else plane
        padded = ops.pad(plane, energies.PATCH // 2, edge=True)
        responses = ops.correlate(padded, np.concatenate([bank, -bank])[:, None]).relu()
        squares.append(ops.average(responses * responses, energies.CELL >> scale))
    floors = ops.tensor(np.repeat(extractor.floors_, 2 * energies.N_FILTERS)[:, None, None])
    roots = (smooth(ops, ops.concatenate(squares, 1)) + floors).sqrt().sqrt()
    tones = [log(to_grey(means, n_channels))]
    if n_channels > 1:
        tones.append(log(_mix(ops, energies.color_mixing(n_channels), means)) - tones[0])
    roots = roots / roots.mean((1, 2, 3), keepdim=True).sqrt()
    return ops.concatenate([roots, smooth(ops, ops.concatenate(tones, 1))], 1)


def _network(ops: Backend, network: Network, planes: Tensor) -> list[Tensor]:
    settings, n_channels, found = network.settings(), network.preprocessor_.n_channels, []
    scaled = planes
    if settings.color == "gray":
        scaled, n_channels = to_grey(planes, n_channels), 1
    for scale, cascade in enumerate(network.cascades_):
        scaled = ops.average(scaled, 2) if scale else scaled
        stages, row_step = Stages(ops, cascade, n_channels, settings.symmetric), 1
        if settings.max_pixels:
            n_codes = stages.n_views * scaled.size(2) * scaled.size(3)
            row_step = ops.tensor((n_codes - 1) // settings.max_pixels + 1)
            row_step = row_step.clamp(max=scaled.size(2))
        for codes in stages.codes(stages.parent_maps(scaled), row_step):
            found.append(_pool_codes(ops, network, scale, codes).reshape(planes.size(0), -1))
    found = [counts.sqrt() for counts in found] if settings.sqrt else found
    if settings.pooling == "pyramid":
        found = [own / (own * own).sum(1, keepdim=True).sqrt() for own in found]
    return found + [own for extra in network.extras_ for own in segments(ops, extra, planes)]


def _pool_codes(ops: Backend, network: Network, scale: int, codes: Tensor) -> Tensor:
    settings = network.settings()
    n_bins, is_normalised = 2 ** settings.n_filters[-1], settings.normalize == "block"
    if network.image_shape_ is None:
        counts = ops.count(codes, n_bins).sum(1)
        return counts / counts.mean(-1, keepdim=True) if is_normalised else counts
    height, width = (length >> scale for length in network.image_shape_)
    geometry = settings.block, settings.stride, n_bins, settings.pooling == "pyramid"
    counts = cell_histograms(ops, codes.reshape(-1, height * width), (height, width), *geometry)
    return counts * (n_bins / math.prod(settings.block)) if is_normalised else counts


def _color_histogram(ops: Backend, extractor: Any, planes: Tensor) -> list[Tensor]:
    projected = _mix(ops, extractor.axes_, planes)
    down, across = _gradients(ops, projected[:, :1])
    values = ops.concatenate([(down * down + across * across).sqrt(), projected], 1).flatten(2)
    is_above = (values.unsqueeze(2) > ops.tensor(extractor.quantiles_[..., None])).float()
    bins = np.array(color.JOINT_BINS[min(len(extractor.axes_), 3)])
    ranks = is_above.sum(2)[:, : len(bins)]
    digits = (ranks / ops.tensor(color.N_RANKS / bins[:, None])).floor()
    joint = ops.tensor(bins.prod() / bins.cumprod()[None]) @ digits
    counts = ops.count(joint.long(), int(bins.prod()))
    shares = counts / counts.sum(2, keepdim=True)
    return [shares.sqrt() if extractor.sqrt else shares, 1 - is_above.mean(3)]


def _contrast_covariance(ops: Backend, extractor: Any, planes: Tensor) -> list[Tensor]:
    n_axes, projected, measures = len(extractor.axes_), _mix(ops, extractor.axes_, planes), []
    for octave in range(covariance.N_OCTAVES):
        projected = ops.average(projected, 2) if octave else projected
        measures += _octave_measures(ops, projected[:, :3], covariance.CELL >> octave)
    units = [covariance.BRIGHTNESS_UNIT] + [covariance.CHROMA_UNIT] * (n_axes - 1)
    measures[-1] = projected / ops.tensor(np.array(units, float)[:, None, None])
    cells = ops.concatenate(measures, 1)
    around = ops.average(ops.pad(cells, 1, edge=True), 3, 1)
    unrest = ops.average(ops.pad(2 * (cells - around).abs(), 1, edge=True), 3, 1)
    maps = ops.concatenate([around, unrest], 1).flatten(2)
    centred = maps - maps.mean(2, keepdim=True)
    size = 2 * covariance.count_measures(n_axes)
    logarithm = _logarithm(ops, centred @ centred.permute(0, 2, 1) / maps.size(2), size)
    rows, columns = np.triu_indices(size)
    upper = ops.take(logarithm.flatten(1), ops.tensor(rows * size + columns), 1)
    upper = upper * ops.tensor(np.where(rows == columns, 1, 2**0.5))
    return [ops.concatenate([upper, 2 * maps.mean(2)], 1)]


def _octave_measures(ops: Backend, projected: Tensor, cell: int) -> list[Tensor]:
    """The logarithms of the sizes of gradients, peaks and pits; and the gradients' coherence."""
    down, across = _gradients(ops, projected)
    energy, padded = down * down + across * across, ops.pad(projected[:, :1], 1, edge=True)
    peak = 4 * projected[:, :1] - (padded[..., 1:-1, :-2] + padded[..., 1:-1, 2:])
    peak = peak - (padded[..., :-2, 1:-1] + padded[..., 2:, 1:-1])
    sizes = ops.average(ops.concatenate([energy.sqrt(), peak.relu(), (-peak).relu()], 1), cell)
    down, across = down[:, :1], across[:, :1]
    cosine = ops.average(across * across - down * down, cell)
    sine = 2 * ops.average(across * down, cell)
    agreement = 2 * (cosine * cosine + sine * sine).sqrt()
    return [(sizes + 1).log(), agreement / (ops.average(energy[:, :1], cell) + 4)]


def _logarithm(ops: Backend, covariances: Tensor, size: int) -> Tensor:
    """The chain of products that `covariance._log_covariance` explains."""
    eye = ops.tensor(np.eye(size))
    u = covariances + covariance.VARIANCE_FLOOR * eye
    scale = 4 * (u * eye).sum((1, 2), keepdim=True)
    u = u / scale
    square = u @ u
    total, term = u - square / 6, u - square / 2 + square @ u / 6
    for _ in range(_LOG_TERMS):
        total, term = total + term, term + term - term @ term
    constant = (0.5 - _LOG_TERMS) * math.log(2) - np.euler_gamma
    return math.log(2) * total + (scale.log() + constant) * eye


def _fisher_vectors(ops: Backend, extractor: Any, planes: Tensor) -> list[Tensor]:
    words, n, size = extractor.vocabulary_, planes.size(0), fisher.SIZE
    descriptors, is_used = _descriptors(ops, extractor, planes)
    lengths = ((descriptors * descriptors).mean(3, keepdim=True) + fisher.FLAT).sqrt()
    axes = ops.tensor(words.axes_by_view[: 8 if extractor.symmetric else 1])
    points = (descriptors @ axes / lengths - ops.tensor(words.centre)).reshape(n, -1, size)
    moments = ops.concatenate([points, points * points], 2)
    logits = moments @ ops.tensor(words.logits[:-1]) + ops.tensor(words.logits[-1])
    logits = (logits - logits.amax(2, keepdim=True)).clamp(min=-30)
    shares = (1024 * (1 + logits / 1024).log()).softmax(2)  # as `fisher._exponential` has it
    shares = (shares * (is_used / is_used.sum((0, 1))).reshape(-1, 1)).permute(0, 2, 1)
    counts, sums, means = shares.sum(2, keepdim=True), shares @ moments, ops.tensor(words.means)
    shifts = sums[..., :size] - counts * means
    spreads = (sums[..., size:] - means * (sums[..., :size] + shifts)) / ops.tensor(words.variances)
    gradients = [shifts / ops.tensor(np.sqrt(words.variances)), 0.5**0.5 * (spreads - counts)]
    features = ops.concatenate(gradients, 2) / ops.tensor(np.sqrt(words.priors)[:, None])
    return [features.sign() * features.abs().sqrt()]


def _descriptors(ops: Backend, extractor: Any, planes: Tensor) -> tuple[Tensor, Tensor]:
    """(n, views, slots, LENGTH) as `fisher.places` shares them out, and which slots are filled."""
    grey, span = to_grey(planes, extractor.preprocessor_.n_channels), fisher.SPAN
    angles = np.arange(fisher.N_DIRECTIONS) * 2 * np.pi / fisher.N_DIRECTIONS
    units = np.column_stack([np.sin(angles), np.cos(angles)]).round(12)
    n_views, cosine = 8 if extractor.symmetric else 1, 0.5**0.5
    roots, strides, views = [], [], []
    for scale in range(fisher.N_SCALES):
        grey = ops.average(grey, 2) if scale else grey
        down, across = _gradients(ops, grey)
        along = _mix(ops, units, ops.concatenate([down, across], 1))
        votes = (along - cosine * (down * down + across * across).sqrt()).relu()
        cells = (ops.average(votes, extractor.cell_size) / (1 - cosine)).sqrt()
        roots.append(cells.flatten(2).permute(0, 2, 1))
        n_rows, n_columns = cells.size(2), cells.size(3)
        rows, columns = ops.arange(n_rows).unsqueeze(1), ops.arange(n_columns)
        turns, step = 3 * rows + columns, 2 if extractor.chequered and not scale else 1
        fits = (
            (rows + span <= n_rows) & (columns + span <= n_columns) & (turns % step == 0)
        ).long()
        views.append(((turns // step % n_views + 1) * fits - 1).flatten(0))
        strides.append((fits * n_columns).flatten(0))
    is_member = (ops.concatenate(views, 0) == ops.arange(n_views).unsqueeze(1)).long()
    n_members = is_member.sum(1, keepdim=True)
    is_kept = (is_member * is_member.cumsum(1) > n_members % fisher.TILE).float()
    is_used, starts = is_kept.topk(n_members.amax((0, 1)))
    down, across = map(ops.tensor, np.indices((span, span)).reshape(2, -1))
    steps = ops.take(ops.concatenate(strides, 0), starts, 0).unsqueeze(2) * down + across
    indices = (starts.unsqueeze(2) + steps) * is_used.long().unsqueeze(2)
    return ops.take(ops.concatenate(roots, 1), indices, 1).flatten(3), is_used


def _gradients(ops: Backend, maps: Tensor) -> tuple[Tensor, Tensor]:
    """Central differences, down and across."""
    padded = ops.pad(maps, 1, edge=True)
    down = padded[..., 2:, 1:-1] - padded[..., :-2, 1:-1]
    return down, padded[..., 1:-1, 2:] - padded[..., 1:-1, :-2]


def _mix(ops: Backend, matrix: np.ndarray, maps: Tensor) -> Tensor:
    """``matrix`` times each pixel's channels."""
    mixed = ops.tensor(matrix) @ maps.flatten(2)
    return mixed.reshape(-1, len(matrix), maps.size(2), maps.size(3))


DESCRIPTIONS: dict[type, Callable[[Backend, Any, Tensor], list[Tensor]]] = {
    QPCANet: _network,
    PCANet: _network,
    color.ColorHistogram: _color_histogram,
    covariance.ContrastCovariance: _contrast_covariance,
    fisher.GradientFisherVectors: _fisher_vectors,
}
