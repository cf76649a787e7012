"""What a detector reports: what training noticed, and its verdicts with their maps and regions."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from eigenlens._core.errors import InputError, UnreadableImageError
from eigenlens.images.resize import resize

_NEIGHBOURS = np.ones((3, 3))
_HALO = 1 / 3  # of a peak; a gross defect lifts its surroundings over the threshold too


class Region(NamedTuple):
    """A connected part of an image whose anomaly map is above the threshold.

    Of such a part, only what reaches a third of its peak counts.

    Attributes
    ----------
    box : (left, top, right, bottom)
        In the image's own pixels, as Pillow's ``crop`` takes them.
    area : int
        The region's pixels, which may not fill the box.
    score : float
        The map's peak within it.
    """

    box: tuple[int, int, int, int]
    area: int
    score: float


@dataclass(frozen=True, eq=False)
class AnomalyNotes:
    """What training noticed. Arrays have one row for each distinct, readable image.

    Attributes
    ----------
    positions : ndarray
        The images' places in the input, rising.
    scores : ndarray
        Peaks of the maps from a model that saw neither the image nor its group; NaN if there was
        none. Higher is stranger.
    is_suspect : ndarray of bool
        Whether the image was set aside, as too strange to be good.
    digests : ndarray
        Equal for identical pictures, when they are read at ``min_side``.
    min_side : int
    unreadable : dict of int to UnreadableImageError
        By place in the input.
    n_given : int
        The length of the input.
    """

    positions: np.ndarray
    scores: np.ndarray
    is_suspect: np.ndarray
    digests: np.ndarray
    min_side: int
    unreadable: dict[int, UnreadableImageError]
    n_given: int


@dataclass(frozen=True, eq=False)
class AnomalyAssessment:
    """The verdicts on consecutive images. Arrays have one row for each, readable or not.

    Attributes
    ----------
    names : list of str
    errors : dict of int to InputError
        Why the image in a row could not be used. Its map and its score are NaN.
    cell_maps : ndarray of shape (n, h, w)
        The anomaly maps, with one value for each cell.
    shapes : ndarray of shape (n, 2)
        Each image's own height and width.
    threshold : float
    """

    names: list[str]
    errors: dict[int, InputError]
    cell_maps: np.ndarray
    shapes: np.ndarray
    threshold: float

    @property
    def scores(self) -> np.ndarray:
        """Each map's peak, of shape (n,). Higher is stranger."""
        return self.cell_maps.max(axis=(1, 2)).astype(float)

    def anomaly_map(self, row: int) -> np.ndarray:
        """One image's map at the image's own size, (H, W)."""
        height, width = self.shapes[row].tolist()
        return resize(self.cell_maps[row], (height, width))

    def regions(self, row: int) -> list[Region]:
        """One image's regions, the strangest first. An image is flagged exactly if it has any."""
        cells = self.cell_maps[row].astype(float)
        if not cells.max() > self.threshold:
            return []
        from scipy import ndimage

        numbers, n_parts = ndimage.label(cells > self.threshold, _NEIGHBOURS)
        peaks = np.r_[np.inf, ndimage.maximum(cells, numbers, range(1, n_parts + 1))][numbers]
        numbers, _ = ndimage.label(cells >= np.minimum(peaks, _HALO * peaks), _NEIGHBOURS)
        tall, wide = self.shapes[row] / cells.shape
        regions = []
        for number, (rows, columns) in enumerate(ndimage.find_objects(numbers), start=1):
            values = cells[rows, columns][numbers[rows, columns] == number]
            left, top = int(columns.start * wide), int(rows.start * tall)
            right, bottom = round(columns.stop * wide), round(rows.stop * tall)
            box = left, top, max(right, left + 1), max(bottom, top + 1)
            regions.append(Region(box, max(1, int(len(values) * tall * wide)), float(values.max())))
        return sorted(regions, key=lambda region: -region.score)
