"""Find defects, having seen good images alone."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from math import ceil, prod
from typing import Any, Self

import numpy as np
from scipy.special import betaincinv
from sklearn.base import BaseEstimator, OutlierMixin
from sklearn.utils.validation import check_is_fitted

from eigenlens._core.cautions import Caution
from eigenlens._core.checks import check_between, check_integer, check_option, check_pair
from eigenlens._core.errors import InputError
from eigenlens._core.inputs import check_groups
from eigenlens._core.parallel import even_size, map_in_rounds, serial_blas
from eigenlens._core.state import Saveable, expect, expect_type
from eigenlens._core.text import count, percent
from eigenlens.features.base import with_image_tags
from eigenlens.features.energies import CELL, CellEnergies
from eigenlens.images.preprocess import Preprocessor
from eigenlens.images.scan import Scan, scan
from eigenlens.images.source import ImageSource, as_source
from eigenlens.models.anomaly_normality import (
    LAYOUTS,
    Normality,
    calibrate,
    cross_fit,
    folds_of,
    one_of_each_first,
    suspects,
    threshold_for,
)
from eigenlens.models.anomaly_probes import jittered
from eigenlens.models.anomaly_registration import Registration, moved
from eigenlens.models.anomaly_results import AnomalyAssessment, AnomalyNotes
from eigenlens.models.anomaly_selection import (
    MAX_AREA,
    USUAL_SIDE,
    CellReader,
    candidate_shapes,
    choose,
    working_shape,
)

FEWEST_IMAGES = 5
_MOST_LEARNED = 600  # images; any more only sharpen the threshold
_CELL_BYTES = 400_000_000
_CACHE_BYTES = 250_000_000
_JITTERED = 0.25  # copies for each image
_CHUNK_PIXELS = 2**19


class AnomalyDetector(OutlierMixin, BaseEstimator, Saveable):
    """Learns what good images look like, and tells where a new one differs.

    Each cell of 8x8 pixels is described by the energies of learned PCA filters, and judged by
    Gaussians of the good images' cells. An image's score is that of its strangest cell.

    Parameters
    ----------
    false_alarm_rate : float, default=0.02
        The share of new good images that may be flagged, from 0.0001 to 0.5. It takes about
        ``2 / false_alarm_rate`` training images to set the threshold closely.
    layout : "aligned" or "free", optional
        "aligned" compares a cell with the same place in good images. "free" also compares it with
        cells that look alike anywhere, which takes about twice the time. By default, "free" if it
        finds clearly more synthetic defects.
    image_size : int or (height, width), optional
        The working size, rounded to multiples of 32, with at most the area of 1024x1024. By
        default, the smallest that finds synthetic defects about as well as any.
    bands : list of int, optional
        The channels to use, counted from 1. By default, all.
    n_jobs : int, default=-1
        Threads; -1 is every core.

    Attributes
    ----------
    threshold_ : float
        An image is flagged if its `anomaly_map` rises above this.
    offset_ : float
        ``-threshold_``, as scikit-learn's detectors have it.
    layout_ : str
    image_size_ : (height, width)
        The working size.
    typical_shape_ : (height, width)
        The median size of the training images.
    n_images_ : int
        The distinct good images whose held-out scores set the threshold.
    cautions_ : list of Caution
        Of the kinds "few_images" and "suspects".
    training_notes_ : AnomalyNotes
        Held-out scores, suspects and unreadable files. Not saved.
    """

    def __init__(
        self,
        *,
        false_alarm_rate: float = 0.02,
        layout: str | None = None,
        image_size: Any = None,
        bands: Any = None,
        n_jobs: int | None = -1,
    ) -> None:
        self.false_alarm_rate = false_alarm_rate
        self.layout = layout
        self.image_size = image_size
        self.bands = bands
        self.n_jobs = n_jobs

    def fit(
        self, X: Any, y: Any = None, groups: Any = None, *, skip_unreadable: bool = False
    ) -> Self:
        """Learn from good images. A few that stand far out from the rest are set aside.

        Parameters
        ----------
        X : array (n, H, W) or (n, H, W, C), or sequence of arrays, PIL images or paths
            At least 5 distinct images.
        y : ignored
        groups : array-like of shape (n,), optional
            Related images, such as frames of one part, share a value, and are only ever held out
            together.
        skip_unreadable : bool, default=False
            Leave out files that cannot be read, in place of raising `UnreadableImageError`.

        Returns
        -------
        self
        """
        size = self._check_parameters()
        min_side = min(size or [USUAL_SIDE])
        source = as_source(X, min_side=min_side, bands=self.bands)
        groups = check_groups(groups, len(source))
        everything = scan(
            source, n_jobs=self.n_jobs, skip_unreadable=skip_unreadable, cache_bytes=_CACHE_BYTES
        )
        found = _distinct(everything, groups)
        groups, native = groups[found.kept], found.typical_shape
        # Exposure cancels only if 0 stays black.
        preprocessor = replace(found.preprocessor, low=min(found.preprocessor.low, 0.0))
        shapes = [size] if size else candidate_shapes(native)
        layouts = [self.layout] if self.layout else list(LAYOUTS)
        with serial_blas():  # small products gain nothing from threads, and would vary with them
            reader, self.layout_, _ = choose(
                found.source, preprocessor, groups, native, shapes, layouts, self.n_jobs
            )
            self.preprocessor_, self.extractor_ = reader.preprocessor, reader.extractor
            self.registration_ = reader.registration
            scores, is_suspect = self._learn(reader, found.source, groups)
        good_scores = scores[~is_suspect & ~np.isnan(scores)]
        self.threshold_ = threshold_for(good_scores, self.false_alarm_rate)
        self.typical_shape_, self.n_images_ = native, len(good_scores)
        self.cautions_ = _cautions(self.n_images_, int(is_suspect.sum()), self.false_alarm_rate)
        order = np.argsort(found.kept)
        lost = np.delete(np.arange(len(source)), everything.kept).tolist()
        self.training_notes_ = AnomalyNotes(
            positions=found.kept[order],
            scores=scores[order],
            is_suspect=is_suspect[order],
            digests=found.digests[order],
            min_side=min_side,
            unreadable=dict(zip(lost, everything.unreadable, strict=True)),
            n_given=len(source),
        )
        return self

    def predict(self, X: Any) -> np.ndarray:
        """1 for each good image and -1 for each anomaly, as in scikit-learn.

        Parameters
        ----------
        X : array (n, H, W) or (n, H, W, C), or sequence of arrays, PIL images or paths

        Returns
        -------
        verdicts : ndarray of shape (n,)
        """
        return np.where(self.decision_function(X) < 0, -1, 1)

    def fit_predict(self, X: Any, y: Any = None, **options: Any) -> np.ndarray:
        """`fit`, and judge each training image by its held-out score.

        Parameters
        ----------
        X, y, **options : as for `fit`

        Returns
        -------
        verdicts : ndarray of shape (n,)
        """
        source = as_source(X)
        notes = self.fit(source, **options).training_notes_
        scores = np.full(len(source), np.nan)
        scores[notes.positions] = notes.scores
        if (is_left := np.isnan(scores)).any():  # such as further copies of a picture
            scores[is_left] = -self.score_samples(source.take(is_left))
        return np.where(scores > self.threshold_, -1, 1)

    def score_samples(self, X: Any) -> np.ndarray:
        """Minus the peak of each image's anomaly map: lower is stranger, as in scikit-learn.

        Parameters
        ----------
        X : array (n, H, W) or (n, H, W, C), or sequence of arrays, PIL images or paths

        Returns
        -------
        scores : ndarray of shape (n,)
        """
        return -np.concatenate([part.scores for part in self._assess_all(X)])

    def decision_function(self, X: Any) -> np.ndarray:
        """``score_samples(X) - offset_``, which is negative for anomalies.

        Parameters
        ----------
        X : array (n, H, W) or (n, H, W, C), or sequence of arrays, PIL images or paths

        Returns
        -------
        margins : ndarray of shape (n,)
        """
        return self.score_samples(X) - self.offset_

    def anomaly_map(self, X: Any) -> Any:
        """Where each image is strange, in standard deviations of good images. Higher is stranger.

        Parameters
        ----------
        X : array (n, H, W) or (n, H, W, C), or sequence of arrays, PIL images or paths

        Returns
        -------
        maps : float32 ndarray of shape (n, H, W)
            A list of (H, W) arrays if the images differ in size.
        """
        parts = self._assess_all(X)
        maps = [part.anomaly_map(row) for part in parts for row in range(len(part.names))]
        return np.stack(maps) if len({one.shape for one in maps}) == 1 else maps

    def assess(self, X: Any) -> Iterator[AnomalyAssessment]:
        """Judge images a chunk at a time, with their scores, maps and regions.

        Parameters
        ----------
        X : images as for `predict`, or an iterator of them
            An iterator may have any length: it is consumed as the results are, in constant memory.

        Yields
        ------
        AnomalyAssessment
            An image that cannot be used gets an error in its row.
        """
        check_is_fitted(self)
        read, total = self.preprocessor_.source, None
        size = max(1, _CHUNK_PIXELS // prod(self.image_size_))
        chunks: Iterable[ImageSource]
        if isinstance(X, Iterator):
            chunks = map(read, iter(lambda: list(islice(X, size)), []))
        else:
            total = len(source := read(X))
            chunks = source.chunks(even_size(total, size, self.n_jobs))
        return map_in_rounds(
            self._assess_chunk, chunks, n_jobs=self.n_jobs, task="Inspecting", total=total
        )

    @property
    def offset_(self) -> float:
        return -self.threshold_

    @property
    def image_size_(self) -> tuple[int, int]:
        return self._reader.shape

    @property
    def _reader(self) -> CellReader:
        return CellReader(self.preprocessor_, self.registration_, self.extractor_)

    def check_state(self) -> None:
        """:meta private:"""
        self._check_parameters()
        expect_type("the preprocessor", self.preprocessor_, Preprocessor)
        expect_type("the extractor", self.extractor_, CellEnergies)
        expect_type("the model of good cells", self.normality_, Normality)
        expect(
            isinstance(self.threshold_, float) and abs(self.threshold_) < 1e30, "a bad threshold"
        )
        expect(all(isinstance(c, Caution) for c in self.cautions_), "a caution is no caution")
        expect(self.typical_shape_ == check_pair("The shape", self.typical_shape_), "a bad size")
        check_integer("n_images_", self.n_images_)
        kinds = tuple(map(type, self.normality_.gaussians))
        expect(kinds == LAYOUTS.get(self.layout_), "its Gaussians do not fit its layout")
        n_channels = self.extractor_.preprocessor_.n_channels
        expect(n_channels == self.preprocessor_.n_channels, "its channels do not fit its filters")
        shape = self.extractor_.cells_shape()
        fits = self.normality_.centre.shape == shape[:2] and all(
            part.means.shape in (shape, (len(part.means), shape[2]))
            for part in self.normality_.gaussians
        )
        expect_type("the registration", self.registration_, Registration)
        templates = self.registration_.down, self.registration_.across
        sides = zip(templates, self.image_size_, strict=True)
        expect(all(one is None or len(one) == n - 1 for one, n in sides), "a profile does not fit")
        expect(fits, "its Gaussians do not fit its cells")

    def __sklearn_tags__(self) -> Any:
        return with_image_tags(super().__sklearn_tags__())

    def _check_parameters(self) -> tuple[int, int] | None:
        """Refuse what can be refused without images; return the wanted size."""
        check_between("false_alarm_rate", self.false_alarm_rate, 0.0001, 0.5)
        check_option("layout", self.layout, (None, *LAYOUTS))
        if self.image_size is None:
            return None
        height, width = check_pair("image_size", self.image_size)
        if height * width > MAX_AREA:
            raise InputError(
                f"An image_size of {height}x{width} is over a detector's limit, the area of "
                "1024x1024: lower it, or train on tiles."
            )
        return working_shape((height, width))

    def _learn(
        self, reader: CellReader, source: ImageSource, groups: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Set ``normality_``; return each image's held-out score, and whether it is a suspect."""
        room = _CELL_BYTES / (1 + _JITTERED) / reader.room_for(1).nbytes
        learned = np.sort(one_of_each_first(groups)[: min(_MOST_LEARNED, int(room))])
        n, n_copies = len(learned), ceil(_JITTERED * len(learned))
        cells, sample = reader.room_for(n + n_copies), source.take(learned)
        reader.read_into(cells[:n], sample, self.n_jobs, task="Learning")
        reader.read_into(
            cells[n:],
            sample.take(slice(n_copies)),
            self.n_jobs,
            lambda planes, row: reader.registered(jittered(planes, row)),
        )
        originals = np.r_[:n, :n_copies]
        folds = folds_of(groups[learned])[originals]
        scores, is_suspect = np.full(len(source), np.nan), np.zeros(len(source), bool)
        # One gross outlier widens the scale enough to hide the next, so look more than once.
        for rounds_left in (2, 1, 0):
            fits = [cross_fit(kind, cells, folds, self.n_jobs) for kind in LAYOUTS[self.layout_]]
            self.normality_, held_out = calibrate(fits, folds, n)
            scores[learned] = np.where(folds[:n] < 0, scores[learned], held_out[:n])
            is_new = suspects(scores[learned]) & (folds[:n] >= 0)
            left = np.where(is_new[originals], -1, folds)
            if not (rounds_left and is_new.any() and len(np.unique(left[left >= 0])) > 1):
                break
            is_suspect[learned[is_new]], folds = True, left
        if (is_unseen := ~np.isin(groups, groups[learned])).any():
            self.threshold_ = 0.0  # until these scores have set it
            scores[is_unseen] = -self.score_samples(source.take(is_unseen))
            is_suspect |= suspects(scores) & is_unseen
        return scores, is_suspect

    def _assess_all(self, X: Any) -> Iterator[AnomalyAssessment]:
        check_is_fitted(self)
        for part in self.assess(self.preprocessor_.source(X)):
            for error in part.errors.values():
                raise error
            yield part

    def _cell_map(self, planes: np.ndarray) -> np.ndarray:
        down, across = self.registration_.shift_of(planes)
        (cell_map,) = self.normality_.maps(self._reader.cells(moved(planes, down, across))[None])
        return moved(cell_map, -((down + CELL // 2) // CELL), -((across + CELL // 2) // CELL))

    def _assess_chunk(self, source: ImageSource) -> AnomalyAssessment:
        reader, errors = self._reader, {}
        maps = np.full((len(source), *self.normality_.centre.shape), np.nan, np.float32)
        shapes = np.zeros((len(source), 2), int)
        for row in range(len(source)):
            try:
                image, shapes[row] = source.read_with_shape(row)
                name, is_array = source.name(row), source.is_array(row)
                image = self.preprocessor_.apply(image, name, is_array=is_array)
            except InputError as error:
                errors[row] = type(error)(*error.args)  # without the traceback's buffers
            else:
                maps[row] = self._cell_map(reader.planes(image))
        names = [source.name(row) for row in range(len(source))]
        return AnomalyAssessment(names, errors, maps, shapes, self.threshold_)


def _distinct(found: Scan, groups: np.ndarray) -> Scan:
    """One copy of each picture, in an order that depends on their content alone."""
    found = found.take(np.lexsort((groups[found.kept], found.digests)))
    found = found.take(np.unique(found.digests, return_index=True)[1])
    if len(found.kept) < FEWEST_IMAGES:
        raise InputError(
            f"Finding anomalies takes at least {FEWEST_IMAGES} different good images, and better "
            f"100, but there {'is' if len(found.kept) == 1 else 'are'} {len(found.kept)}."
        )
    if len(np.unique(groups[found.kept])) < 2:
        raise InputError("All the images are in one group, so none can be held out.")
    return found


def _cautions(n_images: int, n_suspects: int, rate: float) -> list[Caution]:
    cautions = []
    if n_images < (n_needed := ceil(2 / rate) - 1):
        rank = max(rate * (n_images + 1), 1)
        message = (
            f"{count(n_images, 'good image')} are too few to promise {rate * 100:g}% false alarms: "
            f"the rate could be as high as {percent(betaincinv(rank, n_images + 1 - rank, 0.95))}. "
            f"It takes {n_needed:,} or more."
        )
        cautions.append(Caution("few_images", message))
    if n_suspects:
        message = (
            f"Set aside as far unlike the other good images: {count(n_suspects, 'image')}. "
            "If such parts are good, there will be more false alarms than stated."
        )
        cautions.append(Caution("suspects", message))
    return cautions
