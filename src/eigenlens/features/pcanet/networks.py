"""QPCANet and PCANet as scikit-learn transformers."""

import math
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from eigenlens._core.checks import check_option
from eigenlens._core.errors import InputError
from eigenlens._core.matrix import ArrayMatrix, StoredMatrix
from eigenlens._core.state import expect, expect_type
from eigenlens.features.base import Extractor
from eigenlens.features.cells import Cells
from eigenlens.features.color import ColorHistogram
from eigenlens.features.covariance import ContrastCovariance
from eigenlens.features.histograms import image_histograms
from eigenlens.features.pcanet.cascade import Cascade, learn_cascade
from eigenlens.features.pcanet.cell_sums import count_by_cell, share_blocks
from eigenlens.features.pcanet.code_matrix import CodeMatrix
from eigenlens.features.pcanet.settings import Settings, read_settings
from eigenlens.features.planes import as_planes, halve, to_grey
from eigenlens.images.preprocess import Sizing
from eigenlens.images.source import as_source

_PAPER_SIDE = 32


class Network(Extractor):
    """What `QPCANet` and `PCANet` share, which is all but how a pixel is read."""

    def __init__(
        self,
        *,
        n_filters: Any = (8, 8),
        patch_size: Any = 3,
        block_size: Any = 8,
        block_overlap: float = 0.5,
        filters: Any = "pca",
        pooling: str = "blocks",
        normalize: str | None = None,
        sqrt: bool = False,
        n_scales: int = 1,
        symmetric: bool = False,
        max_pixels: int | None = None,
        contrast: bool = False,
        color_histogram: bool = False,
        contrast_covariance: bool = False,
        principal_axes: bool = False,
        random_state: Any = 0,
        n_jobs: int | None = -1,
        device: str = "cpu",
    ) -> None:
        self.n_filters = n_filters
        self.patch_size = patch_size
        self.block_size = block_size
        self.block_overlap = block_overlap
        self.filters = filters
        self.pooling = pooling
        self.normalize = normalize
        self.sqrt = sqrt
        self.n_scales = n_scales
        self.symmetric = symmetric
        self.max_pixels = max_pixels
        self.contrast = contrast
        self.color_histogram = color_histogram
        self.contrast_covariance = contrast_covariance
        self.principal_axes = principal_axes
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.device = device

    def transform(self, X: Any) -> Any:
        """The features of images.

        Parameters
        ----------
        X : array (n, H, W) or (n, H, W, C), or sequence of arrays, PIL images or paths

        Returns
        -------
        features : float32 CSR matrix of shape (n, n_features)
            Ordered by scale, kind of code, parent map (first stage slowest), part, block (row by
            row) and bin; then the colour histograms and the contrast covariance.
        """
        features = super().transform(X)
        return features if sparse.issparse(features) else sparse.csr_matrix(features)

    def feature_maps(self, image: Any) -> list[np.ndarray]:
        """One image's responses at the finest scale.

        Returns
        -------
        list of arrays (maps, H, W, parts), one a stage
            Maps run through the first stage's filters slowest. A quaternion has 4 parts.
        """
        planes = self._planes(image)
        cascade = self.cascades_[0]
        stages = (cascade.maps(planes, stage + 1) for stage in range(len(cascade.banks)))
        return [np.moveaxis(maps[0, 0], 1, -1) for maps in stages]

    def codes(self, image: Any) -> np.ndarray:
        """One image's hashed codes at the finest scale: integers (parent maps, H, W, parts)."""
        planes = self._planes(image)
        return np.moveaxis(self.cascades_[0].codes(planes)[0, :, 0, :, 0], 1, -1)

    @property
    def filters_(self) -> list[np.ndarray]:
        """Each stage's bank at the finest scale, of shape (L, k1, k2, parts or channels)."""
        return [bank for cascade in self.cascades_[:1] for bank in cascade.banks]

    @property
    def eigenvalues_(self) -> list[np.ndarray] | None:
        """Each stage's variance along its filters; None unless they were learned."""
        return next((cascade.eigenvalues for cascade in self.cascades_), None)

    def settings(self) -> Settings:
        """The parameters, checked.

        :meta private:
        """
        raise NotImplementedError

    @property
    def needs_one_size(self) -> bool:  # type: ignore[override]
        return self.pooling != "image"

    @property
    def largest_side(self) -> int:  # type: ignore[override]
        return _PAPER_SIDE if self.needs_one_size else Extractor.largest_side

    def learn(self, planes: list[np.ndarray]) -> None:
        settings, rng = self.settings(), check_random_state(self.random_state)
        settings.check_channels(len(planes[0]))
        scaled, self.cascades_ = [_first_input(image[None], settings)[0] for image in planes], []
        for scale in range(settings.n_scales if settings.n_filters else 0):
            scaled = [halve(image) for image in scaled] if scale else scaled
            self.cascades_.append(learn_cascade(scaled, settings, rng, self.n_jobs))

    def fit_sample(self, images: list[np.ndarray], preprocessor: Any) -> Any:
        super().fit_sample(images, preprocessor)
        self.extras_ = [extra.fit_sample(images, preprocessor) for extra in self._extras()]
        return self

    def encode(self, planes: np.ndarray) -> list[Any]:
        """Each scale's codes, as `Cascade.codes` gives them; then the maps of the extras."""
        settings = self.settings()
        scaled, maps = _first_input(planes, settings), []
        for scale, cascade in enumerate(self.cascades_):
            scaled = halve(scaled) if scale else scaled
            row_step = _row_step(scaled.shape[2], scaled.shape[3], settings)
            maps.append(_encode_scale(cascade, scaled, settings, row_step))
        return maps + [extra.encode(planes) for extra in self.extras_]

    def pool(self, maps: list[Any]) -> list[StoredMatrix]:
        settings, n_scales = self.settings(), len(self.cascades_)
        pool = _pool_image if settings.pooling == "image" else _pool_blocks
        segments = [segment for codes in maps[:n_scales] for segment in pool(codes, settings)]
        for extra, own in zip(self.extras_, maps[n_scales:], strict=True):
            segments += extra.pool(own)
        return segments

    def finish(self, pooled: list[Any]) -> list[StoredMatrix]:
        start = len(self.cascades_) * (1 + self.contrast)
        segments = pooled[:start]
        for extra in self.extras_:
            stop = start + len(extra.importances())
            segments, start = segments + extra.finish(pooled[start:stop]), stop
        return segments

    def cell_sums(self, planes: np.ndarray, cells: Cells) -> list[np.ndarray]:
        """Each scale's counts of each kind of code, and then the extras' sums."""
        settings, sums = self.settings(), []
        scaled = _first_input(planes[None], settings)
        for scale, cascade in enumerate(self.cascades_):
            scaled = halve(scaled) if scale else scaled
            row_step = _row_step(cells.tile[0] >> scale, cells.tile[1] >> scale, settings)
            encode = partial(_encode_scale, cascade, settings=settings, row_step=row_step)
            if settings.pooling == "image":
                sums += count_by_cell(encode, scaled, settings, cells, scale, row_step)
            else:
                sums += share_blocks(
                    _pool_blocks(codes := encode(scaled), settings),
                    codes.shape[-2:],
                    settings,
                    cells,
                    scale,
                )
        return sums + [own for extra in self.extras_ for own in extra.cell_sums(planes, cells)]

    def from_sums(self, sums: list[np.ndarray]) -> list[StoredMatrix]:
        settings, start = self.settings(), len(self.cascades_) * (1 + self.contrast)
        segments: list[StoredMatrix] = []
        for own in sums[:start]:
            if settings.pooling == "image":
                counts = own.reshape(len(own), -1, 2 ** settings.n_filters[-1])
                _normalise(counts, counts[:, :1].sum(axis=2, keepdims=True), settings)
            segments.append(ArrayMatrix(own))
        for extra in self.extras_:
            stop = start + len(extra.importances())
            segments, start = segments + extra.from_sums(sums[start:stop]), stop
        return segments

    def importances(self) -> list[float]:
        extras = [importance for extra in self.extras_ for importance in extra.importances()]
        return [1.0] * len(self.cascades_) * (1 + self.contrast) + extras

    def check_parameters(self) -> None:
        self.settings()

    def check_size(self, height: int, width: int) -> None:
        self.settings().check_size(height, width)
        for extra in self._extras():
            extra.check_size(height, width)

    def bytes_a_pixel(self) -> float:
        return 4 * max(self.settings().n_planes, 4)

    def describe(self) -> str:
        """As the papers call it, such as "QPCANet-2"."""
        settings = self.settings()
        if not settings.n_filters:
            return " and ".join(extra.describe() for extra in self.extras_)
        kind = {"quaternion": "QPCANet", "rgb": "RGB PCANet", "gray": "grey PCANet"}[settings.color]
        if settings.color == "rgb" and self.preprocessor_.n_channels != 3:
            kind = "PCANet"
        return f"{kind}-{len(settings.n_filters)}"

    def sizing_for(self, typical: tuple[int, int]) -> Sizing:
        sizing, settings = super().sizing_for(typical), self.settings()
        least = max([4, *map(max, settings.patches)]) << settings.n_scales - 1
        return sizing if self.needs_one_size else Sizing(side=sizing.side, least=least)

    def check_learned(self) -> None:
        settings, n_channels = self.settings(), self.preprocessor_.n_channels
        settings.check_channels(n_channels)
        n_scales = settings.n_scales if settings.n_filters else 0
        expect(len(self.cascades_) == n_scales, "the scales do not match n_scales")
        for cascade in self.cascades_:
            expect_type("a scale's filters", cascade, Cascade)
            shapes = [bank.shape for bank in cascade.banks]
            expect(shapes == settings.bank_shapes(n_channels), f"the filters have shapes {shapes}")
            kind = cascade.is_quaternion, cascade.contrast_levels is not None
            expect(kind == (settings.is_quaternion, settings.contrast), "another kind of filters")
            kind = cascade.joint_mean, cascade.turns is not None
            expect(kind == (settings.joint_mean, settings.principal_axes), "another kind of stages")
        expect([*map(type, self.extras_)] == [*map(type, self._extras())], "the extras differ")
        for extra in self.extras_:
            expect(extra.preprocessor_ == self.preprocessor_, "the preprocessors differ")

    def _extras(self) -> list[Extractor]:
        extras: list[Extractor] = [ColorHistogram(sqrt=self.sqrt)] if self.color_histogram else []
        return [*extras, ContrastCovariance()] if self.contrast_covariance else extras

    def _planes(self, image: Any) -> np.ndarray:
        check_is_fitted(self)
        settings, pixels = self.settings(), self.preprocessor_.read(as_source([image]), 0)
        if not settings.n_filters:
            raise InputError("A network with n_filters=() has no feature maps and no codes.")
        settings.check_size(*pixels.shape[:2])
        return _first_input(as_planes([pixels]), settings)


def _first_input(planes: np.ndarray, settings: Settings) -> np.ndarray:
    return to_grey(planes) if settings.color == "gray" else planes


def _row_step(height: int, width: int, settings: Settings) -> int:
    n_codes = (8 if settings.symmetric else 1) * height * width
    return min(height, -(-n_codes // (settings.max_pixels or n_codes)))


def _encode_scale(
    cascade: Cascade, planes: np.ndarray, settings: Settings, row_step: int
) -> np.ndarray:
    if settings.device == "cpu":
        return cascade.codes(planes, settings.symmetric, row_step)
    from eigenlens.features.pcanet import gpu  # slow to import, and optional

    return gpu.codes(cascade, planes, settings.symmetric, row_step, settings.device)


def _pool_image(codes: np.ndarray, settings: Settings) -> list[StoredMatrix]:
    """One histogram over all the views, for each kind of code."""
    n_bins, flat = 2 ** settings.n_filters[-1], codes.reshape(*codes.shape[:4], -1)
    counts = image_histograms(flat, n_bins)
    _normalise(counts, flat.shape[4], settings)
    return [ArrayMatrix(kind.reshape(len(codes), -1)) for kind in np.moveaxis(counts, 2, 0)]


def _normalise(counts: np.ndarray, n_codes: Any, settings: Settings) -> None:
    if settings.normalize == "block":
        counts *= counts.shape[-1] / n_codes
    if settings.sqrt:
        np.sqrt(counts, out=counts)


def _pool_blocks(codes: np.ndarray, settings: Settings) -> list[StoredMatrix]:
    """Equation 12, or the spatial pyramid, for each kind of code."""
    n_bins, is_pyramid = 2 ** settings.n_filters[-1], settings.pooling == "pyramid"
    factor = n_bins / math.prod(settings.block) if settings.normalize == "block" else 1
    segments: list[StoredMatrix] = []
    for kind in np.moveaxis(codes, 2, 0):
        matrix = CodeMatrix(
            codes=np.ascontiguousarray(kind).reshape(len(kind), -1, *kind.shape[-2:]),
            row_factors=np.full(len(kind), math.sqrt(factor) if settings.sqrt else factor, "f4"),
            n_bins=n_bins,
            block=settings.block,
            stride=settings.stride,
            pyramid=is_pyramid,
            sqrt=settings.sqrt,
            n_jobs=1,
            device=settings.device,
        )
        if is_pyramid:
            matrix.row_factors /= np.sqrt(matrix.squared_norms())
        # Large blocks and few bins: the histograms take less room than the codes.
        is_small = 4 * matrix.shape[1] <= matrix.codes[0].nbytes
        segments.append(ArrayMatrix(matrix.to_dense()) if is_small else matrix)
    return segments


class QPCANet(Network):
    """Quaternion PCA filters, binary hashing and block histograms (Zeng et al.).

    >>> net = QPCANet(n_filters=(8, 8), patch_size=3, block_size=8, block_overlap=0.5)
    >>> features = net.fit(images).transform(images)  # doctest: +SKIP

    An RGB pixel is the quaternion ``0 + Ri + Gj + Bk``. Four channels are taken as the parts
    S, I, J, K, and one channel as R = G = B.

    Parameters
    ----------
    n_filters : int or tuple of int, default=(8, 8)
        Filters in each stage; 1 to 12 in the last.
    patch_size : int or tuple, default=3
        One size for all stages, or one for each, as a number or (height, width). With two
        stages, ``(3, 5)`` is 3x3 then 5x5, and ``((3, 5), (3, 5))`` is 3x5 in both.
    block_size : int or (height, width), default=8
    block_overlap : float, default=0.5
        From 0 to below 1. Blocks step by ``(1 - overlap) * size``, rounded half up.
    filters : "pca", "random" or list of arrays, default="pca"
        "random" is RandNet. Your own banks, one (L, k1, k2, 4) array a stage, override
        ``n_filters`` and ``patch_size``; hashing assumes filters of about unit length.
    pooling : "blocks", "pyramid" or "image", default="blocks"
        A histogram for each block; each bin's maximum over the blocks in 4x4, 2x2 and 1x1 cells,
        at unit length; or one histogram for the whole image, which may then have any size.
    normalize : None or "block", default=None
        "block" scales each histogram to sum to its number of bins, as the original PCANet does.
    sqrt : bool, default=False
        Take the histograms' square roots.
    n_scales : int, default=1
        Repeat the network, with filters of its own, on the image halved again and again.
    symmetric : bool, default=False
        Pool over the 8 flips and quarter turns. Needs ``pooling="image"``.
    max_pixels : int, optional
        Count about this many codes a scale at most, by skipping rows; the flips and turns then
        share the rows out. Needs ``pooling="image"``.
    contrast : bool, default=False
        Add histograms of a second code, whose bits say which responses are strong.
    color_histogram : bool, default=False
        Add histograms of colour and local contrast. With ``n_filters=()`` they stand alone.
    contrast_covariance : bool, default=False
        Add the covariance of edges, spots and colours at three scales.
    principal_axes : bool, default=False
        Turn each filter's response onto its principal axes, in every stage, so that its four parts
        are uncorrelated. The paper leaves them as they come.
    random_state : int, RandomState or None, default=0
        For ``filters="random"``.
    n_jobs : int, default=-1
        Threads; -1 is every core.
    device : str, default="cpu"
        "cuda" computes the features with PyTorch on a GPU.
    """

    def settings(self) -> Settings:
        """:meta private:"""
        return read_settings(vars(self), "quaternion")


class PCANet(Network):
    """PCA filters, binary hashing and block histograms (Chan et al.).

    >>> net = PCANet(color="gray", n_filters=(8, 8), patch_size=7, block_size=7)
    >>> features = net.fit_transform(images)  # doctest: +SKIP

    The other parameters are those of `QPCANet`, but for ``principal_axes``. A bank has the shape
    (L, k1, k2, channels), with one channel after the first stage.

    Parameters
    ----------
    color : "rgb" or "gray", default="rgb"
        Whether the first stage's filters span all the channels, however many, or see only luma
        (the channels' mean, if there are not three).
    patch_mean : "channel" or "joint", default="channel"
        Whether each channel of a patch loses its own mean, or all lose one mean, which leaves the
        patch its hue. The QPCANet paper's RGB PCANet is probably "joint".
    """

    def __init__(
        self,
        *,
        color: str = "rgb",
        patch_mean: str = "channel",
        n_filters: Any = (8, 8),
        patch_size: Any = 3,
        block_size: Any = 8,
        block_overlap: float = 0.5,
        filters: Any = "pca",
        pooling: str = "blocks",
        normalize: str | None = None,
        sqrt: bool = False,
        n_scales: int = 1,
        symmetric: bool = False,
        max_pixels: int | None = None,
        contrast: bool = False,
        color_histogram: bool = False,
        contrast_covariance: bool = False,
        random_state: Any = 0,
        n_jobs: int | None = -1,
        device: str = "cpu",
    ) -> None:
        # scikit-learn reads the parameters from this signature, so they are listed again.
        super().__init__(
            n_filters=n_filters,
            patch_size=patch_size,
            block_size=block_size,
            block_overlap=block_overlap,
            filters=filters,
            pooling=pooling,
            normalize=normalize,
            sqrt=sqrt,
            n_scales=n_scales,
            symmetric=symmetric,
            max_pixels=max_pixels,
            contrast=contrast,
            color_histogram=color_histogram,
            contrast_covariance=contrast_covariance,
            random_state=random_state,
            n_jobs=n_jobs,
            device=device,
        )
        self.color = color
        self.patch_mean = patch_mean

    def settings(self) -> Settings:
        """:meta private:"""
        check_option("color", self.color, ("rgb", "gray"))
        return read_settings(vars(self), self.color)
