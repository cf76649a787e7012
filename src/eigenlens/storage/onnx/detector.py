"""An anomaly detector as a graph: registration, cells, their distances and the map."""

import json
from typing import Any

import numpy as np

from eigenlens.features.energies import CELL
from eigenlens.features.tensors import cell_energies, smooth
from eigenlens.heads.gaussians import MixtureGaussians, ZoneGaussians
from eigenlens.images.preprocess import Sizing
from eigenlens.models.anomaly import AnomalyDetector
from eigenlens.models.anomaly_registration import REACH
from eigenlens.storage.onnx.graph import Graph, Symbol
from eigenlens.storage.onnx.images import Images, resized


def detector_graph(detector: AnomalyDetector) -> bytes:
    """The contents of the detector's ONNX file."""
    graph, normality = Graph(), detector.normality_
    images = Images(graph, detector.preprocessor_)
    (planes,) = images.at_sizes([Sizing(shape=detector.image_size_)])
    templates = {2: detector.registration_.down, 3: detector.registration_.across}
    shifts = {axis: _shift(planes, axis, own) for axis, own in templates.items() if own is not None}
    for axis, shift in shifts.items():
        planes = _moved(planes, axis, shift)
    cells = cell_energies(graph, detector.extractor_, planes).permute(0, 2, 3, 1)
    first, *others = (_DISTANCES[type(part)](part, cells) for part in normality.gaussians)
    maps = (smooth(graph, sum(others, first)) - normality.centre) / normality.spread
    for axis, shift in shifts.items():
        maps = _moved(maps, axis, -((shift + CELL // 2) // CELL))
    scores, height, width = maps.amax((1, 2, 3)), images.pixels.size(1), images.pixels.size(2)
    full_size = resized(maps, height, width).reshape(-1, height, width)
    outputs: Any = {
        "score": (scores, ["n"]),
        "anomaly_map": (full_size, ["n", "height", "width"]),
        "is_anomaly": (scores > detector.threshold_, ["n"]),
    }
    return graph.serialised(outputs, {"threshold": json.dumps(detector.threshold_)})


def _shift(planes: Symbol, axis: int, template: np.ndarray) -> Symbol:
    """`Registration.shift_of` along one axis, as (n,)."""
    sums, reach = planes.sum(5 - axis).sum(1), int(REACH * len(template))
    shifted = np.column_stack(
        [
            np.pad(template, (at, 2 * reach - at))[reach:][: len(template)]
            for at in range(2 * reach + 1)
        ]
    )
    return ((sums[:, 1:] - sums[:, :-1]) @ shifted).argmax(1) - reach


def _moved(maps: Symbol, axis: int, shifts: Symbol) -> Symbol:
    """`moved`, along one axis of (n, channels, H, W) maps, each by its own shift."""
    if axis == 3:
        return _moved(maps.permute(0, 1, 3, 2), 2, shifts).permute(0, 1, 3, 2)
    graph, (n, depth, height, width) = maps.graph, map(maps.size, range(4))
    rows = (graph.arange(height) + shifts.reshape(-1, 1, 1)).clamp(0, height - 1)
    starts = graph.arange(n * depth).reshape(n, depth, 1) * height
    return graph.take(maps.reshape(-1, width), starts + rows, 0)


def _zone_distances(gaussians: ZoneGaussians, cells: Symbol) -> Symbol:
    (height, width, depth), (down, across) = gaussians.means.shape, gaussians.whiteners.shape[:2]
    zone = height // down, width // across
    zones = (cells - gaussians.means).reshape(-1, down, zone[0], across, zone[1], depth)
    white = zones.permute(0, 1, 3, 2, 4, 5).reshape(0, 0, 0, -1, depth) @ gaussians.whiteners
    lengths = (white * white).sum(4).sqrt().reshape(-1, down, across, *zone)
    return lengths.permute(0, 1, 3, 2, 4).reshape(-1, 1, height, width)


def _mixture_distances(gaussians: MixtureGaussians, cells: Symbol) -> Symbol:
    rows = cells.reshape(0, 1, -1, gaussians.means.shape[1])
    white = (rows - gaussians.means[:, None]) @ gaussians.whiteners
    return (white * white).sum(3).amin(1).sqrt().reshape(-1, 1, cells.size(1), cells.size(2))


_DISTANCES: dict[type, Any] = {ZoneGaussians: _zone_distances, MixtureGaussians: _mixture_distances}
