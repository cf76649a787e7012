"""Sorting images with no labels to go by."""

from typing import Any, Self

import numpy as np
from scipy import ndimage
from sklearn.base import BaseEstimator, ClusterMixin

from eigenlens._core.checks import check_integer, check_option
from eigenlens._core.matrix import StackedMatrix
from eigenlens._core.parallel import map_chunks, spans
from eigenlens._core.results import Skipped
from eigenlens.features.base import with_image_tags
from eigenlens.features.edges import EdgeDirections, GreyPixels, alignment
from eigenlens.features.union import WeightedUnion
from eigenlens.images.perturb import PERTURBATIONS, Perturbation
from eigenlens.images.preprocess import Sizing, resize_all
from eigenlens.images.scan import Scan, scan
from eigenlens.images.source import ImageSource
from eigenlens.models.image_features import ImageFeatures
from eigenlens.models.planning import Planner
from eigenlens.models.recipes import INGREDIENTS, Images, Recipe
from eigenlens.subspace import inputs
from eigenlens.subspace.clustering import DEFAULT_ALPHAS, LowRankSubspaceClustering, landmark_count
from eigenlens.subspace.neighbors import neighbor_labels, steadiest_axes
from eigenlens.subspace.span import span_of
from eigenlens.subspace.spectral import in_order_of_appearance

FEATURES = {
    "texture": "their texture",
    "edges": "the direction of their edges",
    "layout": "the layout of their PCANet codes",
    "color": "their colour and brightness",
    "pixels": "their grey pixels",
}
METHODS = ("neighbors", *DEFAULT_ALPHAS)
_EXTRACTORS = {"edges": EdgeDirections, "pixels": GreyPixels}
_TEXTURE_SHARES = {"texture": 0.25, "contrast": 0.3, "shapes": 0.45}
_ALIGNED = 0.04
_ALIGNMENT_SAMPLE = 128
_AXES_SAMPLE, _PRINCIPAL_AXES, _KEPT_AXES = 1024, 384, 128
_PERTURBED = 160  # a smaller set spans too few of the directions that they move it along
_SHRINKAGE = 0.04
_ROWS_AT_ONCE = 4096


class ImageClusterer(ClusterMixin, BaseEstimator):
    """Sort unlabelled images into clusters, in time that grows linearly with their number.

    >>> clusters = ImageClusterer(n_clusters=8).fit_predict(paths)  # doctest: +SKIP

    The result does not depend on the order of the images, and equal pictures share a cluster.

    Parameters
    ----------
    n_clusters : int, default=8
    features : str, extractor, scikit-learn transformer, or list of those, default="auto"
        What to compare: "texture", with local shapes, steady against light, colour casts, noise and
        turns; "edges", their direction pixel by pixel, for aligned images under changing light;
        "layout", PCANet's block histograms, for aligned images that shift a little; "color"; or
        "pixels". "auto" takes "edges" if the images share a layout, and "texture" otherwise.
    method : {"neighbors", "ridge", "shape", "rssc"}, default="neighbors"
        "neighbors" learns a metric from each image's nearest neighbours, averages the images over
        them, and ends with k-means. The others are those of `LowRankSubspaceClustering`.
    max_iter : int, optional
        The most rounds with a learned transform: by default 2 for "neighbors", and otherwise 3.
    skip_unreadable : bool, default=False
        Give an image that cannot be read the label -1, in place of raising an error.
    bands : list of int, optional
        The channels to use, counted from 1. By default, all.
    random_state : int or RandomState, default=0
        Seeds k-means.
    n_jobs : int, default=-1
        Threads; -1 is every core.
    device : str, default="cpu"
        "cuda" computes the networks' codes with PyTorch on a GPU.

    Attributes
    ----------
    labels_ : ndarray of shape (n_images,)
        Clusters are numbered from 0, in order of first appearance.
    features_ : str, extractor or list
        What was compared: ``features``, with "auto" decided.
    skipped_ : list of Skipped
        The ``path`` and ``reason`` of each image with the label -1.
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        features: Any = "auto",
        method: str = "neighbors",
        max_iter: int | None = None,
        skip_unreadable: bool = False,
        bands: Any = None,
        random_state: Any = 0,
        n_jobs: int | None = -1,
        device: str = "cpu",
    ) -> None:
        self.n_clusters = n_clusters
        self.features = features
        self.method = method
        self.max_iter = max_iter
        self.skip_unreadable = skip_unreadable
        self.bands = bands
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.device = device

    def fit(self, X: Any, y: Any = None) -> Self:
        """Cluster images.

        Parameters
        ----------
        X : array (n, H, W) or (n, H, W, C), or sequence of arrays, PIL images or paths
        y : ignored

        Returns
        -------
        self
        """
        self._check_parameters()
        seed, is_named = inputs.draw_seeds(self.random_state, 1)[0], isinstance(self.features, str)
        run_time: dict[str, Any] = {
            "bands": self.bands,
            "n_jobs": self.n_jobs,
            "device": self.device,
        }
        describer = ImageFeatures(features=None if is_named else self.features, **run_time)
        source = Planner(describer).source(X)
        landmark_count(len(source), self.n_clusters)
        found = scan(source, n_jobs=self.n_jobs, skip_unreadable=self.skip_unreadable)
        landmark_count(len(found.kept), self.n_clusters)
        _, firsts, copies = np.unique(found.digests, return_index=True, return_inverse=True)
        distinct = found.take(firsts)  # in content order, so any first few are a fair sample

        self.features_ = _suitable_features(distinct) if self.features == "auto" else self.features
        if is_named:
            describer.set_params(**_named_features(self.features_, distinct))
        if len(distinct.kept) <= self.n_clusters:
            labels = np.arange(len(distinct.kept))
        else:
            labels = self._cluster(describer, distinct, seed)

        self.labels_ = np.full(len(source), -1)
        self.labels_[found.kept] = in_order_of_appearance(labels[copies])
        names = [source.name(row) for row in range(len(source))] if found.unreadable else []
        self.skipped_ = Skipped.among(names, found.kept, found.unreadable)
        return self

    def _cluster(self, describer: ImageFeatures, found: Scan, seed: int) -> np.ndarray:
        if self.method != "neighbors":
            return LowRankSubspaceClustering(
                n_clusters=self.n_clusters,
                method=self.method,
                max_iter=3 if self.max_iter is None else self.max_iter,
                random_state=seed,
            ).fit_predict(describer.fit_matrix(found))
        points = self._points(describer, found)
        n_landmarks = landmark_count(len(points), self.n_clusters)
        n_rounds = 2 if self.max_iter is None else self.max_iter
        return neighbor_labels(points, n_landmarks, self.n_clusters, n_rounds, seed, self.n_jobs)

    def _points(self, describer: ImageFeatures, found: Scan) -> np.ndarray:
        """Each image on a few axes. They come from a sample, so most features are never kept."""
        sample = describer.fit_matrix(found.take(np.arange(len(found.kept))[:_AXES_SAMPLE]))
        union, span = describer.union_, span_of(sample, _PRINCIPAL_AXES)
        if len(span.energies) == 0:
            return np.zeros((len(found.kept), 1))
        inputs.check_matrix_size(len(span.energies), sample.shape[1])
        mean, changes = span.coordinates.mean(axis=0), span.coordinates[:0]
        if self.features_ == "texture" and len(sample) >= _PERTURBED:
            basis = span.lift(np.eye(len(span.energies))).T.astype(np.float32)
            changes = _changes(union, found.source, sample, basis, self.n_jobs)
        count = min(max(_KEPT_AXES, 2 * self.n_clusters), max(len(sample) // 4, self.n_clusters))
        axes = steadiest_axes(span.coordinates - mean, changes, count, _SHRINKAGE)
        projection = span.lift(axes.T).T
        rest = found.source.take(slice(len(sample), None)).chunks(_ROWS_AT_ONCE)
        points = [union.extract_all(chunk, self.n_jobs).dot(projection) for chunk in rest]
        return np.vstack([span.coordinates @ axes, *points]) - mean @ axes

    def _check_parameters(self) -> None:
        check_integer("n_clusters", self.n_clusters)
        if self.features is None or isinstance(self.features, str):
            check_option("features", self.features, ("auto", *FEATURES))
        check_option("method", self.method, METHODS)
        inputs.check_optional_integer("max_iter", self.max_iter, 0)
        check_option("skip_unreadable", self.skip_unreadable, (False, True))

    def __sklearn_tags__(self) -> Any:
        return with_image_tags(super().__sklearn_tags__())


def _suitable_features(found: Scan) -> str:
    sample = found.source.take(slice(_ALIGNMENT_SAMPLE))
    return "edges" if alignment(found.preprocessor, sample) > _ALIGNED else "texture"


def _named_features(name: str, found: Scan) -> dict[str, Any]:
    """The parameters of `ImageFeatures` that give one of `FEATURES`."""
    if name in _EXTRACTORS:
        return {"features": _EXTRACTORS[name](), "image_size": GreyPixels.largest_side}
    images = Images(found.typical_shape, False, found.is_grey)
    shares = _TEXTURE_SHARES if name == "texture" else {name: 1.0}
    sizings = {ingredient: INGREDIENTS[ingredient].sizing(images) for ingredient in shares}
    return {"recipe": Recipe("texture", shares, sizings)}


def _changes(
    union: WeightedUnion,
    source: ImageSource,
    features: StackedMatrix,
    basis: np.ndarray,
    n_jobs: int | None,
) -> np.ndarray:
    """How far the first images' copies lie from their known ``features``, along ``basis``."""

    largest, nuisances = max(union.sizings, key=Sizing.area), _nuisances()

    def of(rows: range) -> np.ndarray:
        rng, own = np.random.default_rng(rows.start), np.asarray(rows)
        images = resize_all(union.preprocessor.read_all(source.take(own)), [largest])[0]
        copies = [nuisance(image, rng) for image in images for nuisance in nuisances]
        return union(copies).dot(basis) - features.take(own).dot(basis).repeat(
            len(nuisances), axis=0
        )

    chunks = spans(_PERTURBED, 8)
    return np.vstack(list(map_chunks(of, chunks, n_jobs=n_jobs)))


def _tint(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    gains, offsets = rng.standard_normal((2, image.shape[2]), np.float32)
    return image * np.exp(0.1 * gains) + 8 * offsets


def _saturation(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    grey = image.mean(axis=2, keepdims=True, dtype=np.float32)
    return grey + (image - grey) * rng.uniform(0.3, 1.7)


def _turn(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return ndimage.rotate(image, rng.uniform(10, 80), reshape=False, order=1, mode="reflect")


def _nuisances() -> list[Perturbation]:
    """With no labels to overrule them, colour and direction need larger changes than in training.

    Crops, blur and JPEG are left out: they hide what tells scenes apart.
    """
    shared = [PERTURBATIONS[name] for name in ("exposure", "contrast", "noise")]
    return shared + [Perturbation(change, ()) for change in (_tint, _saturation, _turn)]
