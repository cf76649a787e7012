"""QPCANet and PCANet as scikit-learn transformers."""

from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from eigenlens._core.checks import check_option, check_pair
from eigenlens._core.errors import InputError
from eigenlens._core.matrix import StackedMatrix, concatenate
from eigenlens._core.parallel import even_size, map_chunks
from eigenlens._core.state import Saveable, expect
from eigenlens.features.pcanet import engine
from eigenlens.features.pcanet.cascade import LEAST_SAMPLE, SAMPLE_PATCHES
from eigenlens.features.pcanet.devices import batch_factor
from eigenlens.features.pcanet.settings import Settings, read_settings
from eigenlens.images.pixels import PixelRule
from eigenlens.images.source import ImageSource, as_source
from eigenlens.images.survey import survey

_CHUNK_PIXELS = 2**16


class Network(TransformerMixin, BaseEstimator, Saveable):
    """What `QPCANet` and `PCANet` share, which is all but how a pixel is read."""

    state_fields: ClassVar[tuple[str, ...]] = ("learned_", "pixel_rule_", "image_shape_")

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
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.device = device

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the filters.

        Parameters
        ----------
        X : array (n, H, W) or (n, H, W, C), or sequence of arrays, PIL images or paths
            Of one size, unless ``pooling="image"``.
        y : ignored
        """
        settings = self.settings()
        found = survey(as_source(X), n_jobs=self.n_jobs)
        shapes, firsts = np.unique(found.shapes, axis=0, return_index=True)
        if len(shapes) > 1 and settings.pooling != "image":
            a, b = (f"{found.source.name(i)} is {_size(found.shapes[i])}" for i in firsts[:2])
            raise InputError(
                f"Blocks need images of one size, but {a} and {b}: resize them with "
                "load_images(size=...), or use pooling='image'."
            )
        for shape in shapes:
            settings.check_size(*map(int, shape))
        order = np.argsort(found.digests, kind="stable")
        n_enough = np.searchsorted(found.shapes[order].prod(axis=1).cumsum(), SAMPLE_PATCHES) + 1
        sample = [found.rule.read(found.source, i) for i in order[: max(LEAST_SAMPLE, n_enough)]]
        return self.fit_pixels(sample, found.rule)

    def transform(self, X: Any) -> Any:
        """The features of images.

        Returns
        -------
        float32 CSR matrix of shape (n, n_features)
            Ordered by scale, kind of code, parent map (first stage slowest), part, block (row by
            row) and bin; then the colour histograms and the contrast covariance.
        """
        check_is_fitted(self)
        source = as_source(X)
        size = _CHUNK_PIXELS * batch_factor(self.settings().device) // source.read(0)[..., 0].size
        chunks = map_chunks(
            partial(_read_and_extract, self),
            source.chunks(even_size(len(source), size, self.n_jobs)),
            n_jobs=self.n_jobs,
            task="Computing features",
            total=len(source),
            remote=True,
        )
        features = engine.with_threads(concatenate(chunks, len(source)), self.n_jobs)
        return sparse.csr_matrix((features if features.parts[1:] else features.parts[0]).to_array())

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """`fit`, then `transform`."""
        source = as_source(X)  # an iterator of paths can be read only once
        return self.fit(source).transform(source)

    def feature_maps(self, image: Any) -> list[np.ndarray]:
        """One image's responses at the finest scale.

        Returns
        -------
        list of arrays (maps, H, W, parts), one a stage
            Maps run through the first stage's filters slowest. A quaternion has 4 parts.
        """
        planes = self._planes(image)
        cascade, width = self.learned_.cascades[0], planes.shape[3]
        stages = (cascade.maps(planes, stage + 1) for stage in range(len(cascade.banks)))
        return [np.moveaxis(maps[0, 0, ..., :width], 1, -1) for maps in stages]

    def codes(self, image: Any) -> np.ndarray:
        """One image's hashed codes at the finest scale: integers (parent maps, H, W, parts)."""
        planes = self._planes(image)
        return np.moveaxis(self.learned_.cascades[0].codes(planes)[0, :, 0, :, 0], 1, -1)

    @property
    def filters_(self) -> list[np.ndarray]:
        """Each stage's bank at the finest scale, of shape (L, k1, k2, parts or channels)."""
        return [bank for cascade in self.learned_.cascades[:1] for bank in cascade.banks]

    @property
    def eigenvalues_(self) -> list[np.ndarray] | None:
        """Each stage's variance along its filters; None unless they were learned."""
        return next((cascade.eigenvalues for cascade in self.learned_.cascades), None)

    def settings(self) -> Settings:
        """The parameters, checked.

        :meta private:
        """
        raise NotImplementedError

    def fit_pixels(self, images: list[np.ndarray], rule: PixelRule) -> Self:
        """Learn from a sample of images to which ``rule`` has been applied.

        :meta private:
        """
        settings = self.settings()
        settings.check_channels(rule.n_channels)
        for shape in {image.shape for image in images}:
            settings.check_size(*shape[:2])
        rng = check_random_state(self.random_state)
        self.learned_ = engine.learn(images, settings, rng, self.n_jobs)
        self.pixel_rule_ = rule
        self.image_shape_ = None if settings.pooling == "image" else images[0].shape[:2]
        return self

    def extract(self, images: list[np.ndarray]) -> StackedMatrix:
        """The features, in their compact form, of images to which the rule has been applied.

        :meta private:
        """
        settings = self.settings()
        for shape in {image.shape for image in images}:
            settings.check_size(*shape[:2])
        return engine.extract(images, settings, self.learned_)

    def check_state(self) -> None:
        """:meta private:"""
        expect(isinstance(self.learned_, engine.Learned), "a network has learned nothing")
        expect(isinstance(self.pixel_rule_, PixelRule), "a network has no pixel rule")
        settings = self.settings()
        settings.check_channels(self.pixel_rule_.n_channels)
        self.learned_.check_against(settings, self.pixel_rule_.n_channels)
        expect((self.image_shape_ is None) == (settings.pooling == "image"), "its size is amiss")
        if self.image_shape_ is not None:
            expect(
                self.image_shape_ == check_pair("The size", self.image_shape_), "a size is amiss"
            )
            settings.check_size(*self.image_shape_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        tags.transformer_tags.preserves_dtype = []
        return tags

    def _read(self, source: ImageSource, index: int) -> np.ndarray:
        image = self.pixel_rule_.read(source, index)
        if self.image_shape_ not in (None, image.shape[:2]):
            raise InputError(
                f"The network was fitted on images of {_size(self.image_shape_)}, "
                f"but {source.name(index)} has shape {image.shape}."
            )
        return image

    def _planes(self, image: Any) -> np.ndarray:
        check_is_fitted(self)
        settings, pixels = self.settings(), self.pixel_rule_.read(as_source([image]), 0)
        if not settings.n_filters:
            raise InputError("A network with n_filters=() has no feature maps and no codes.")
        settings.check_size(*pixels.shape[:2])
        return engine.network_input(engine.as_planes([pixels]), settings)


def _read_and_extract(network: Network, source: ImageSource) -> StackedMatrix:
    return network.extract([network._read(source, index) for index in range(len(source))])


def _size(shape: Any) -> str:
    return f"{shape[0]}x{shape[1]}"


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
    random_state : int, RandomState or None, default=0
        For ``filters="random"``.
    n_jobs : int, default=-1
        Threads; -1 is every core.
    device : str, default="cpu"
        "cuda" computes the features with PyTorch on a GPU.
    """

    state_tag: ClassVar[str] = "qpcanet"

    def settings(self) -> Settings:
        """:meta private:"""
        return read_settings(vars(self), "quaternion")


class PCANet(Network):
    """PCA filters, binary hashing and block histograms (Chan et al.).

    >>> net = PCANet(color="gray", n_filters=(8, 8), patch_size=7, block_size=7)
    >>> features = net.fit_transform(images)  # doctest: +SKIP

    The other parameters are those of `QPCANet`. A bank has the shape (L, k1, k2, channels), with
    one channel after the first stage.

    Parameters
    ----------
    color : "rgb" or "gray", default="rgb"
        Whether the first stage's filters span all the channels, however many, or see only luma
        (the channels' mean, if there are not three).
    """

    state_tag: ClassVar[str] = "pcanet"

    def __init__(
        self,
        *,
        color: str = "rgb",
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
        self.__dict__.update({name: value for name, value in locals().items() if name != "self"})

    def settings(self) -> Settings:
        """:meta private:"""
        color = vars(self)["color"]
        check_option("color", color, ("rgb", "gray"))
        return read_settings(vars(self), color)
