"""The classifier that joins a network, an optional compression and a head."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from eigenlens._core.checks import check_option, check_pair
from eigenlens._core.errors import InputError
from eigenlens._core.inputs import expect_classes
from eigenlens._core.matrix import StackedMatrix
from eigenlens._core.parallel import map_chunks
from eigenlens._core.state import Saveable, expect, expect_array
from eigenlens.features.pcanet.devices import check_device
from eigenlens.features.pcanet.networks import Network
from eigenlens.heads.calibration import fit_sharpness, log_probabilities
from eigenlens.heads.folds import spread_sample
from eigenlens.heads.kernel import fit_kernel
from eigenlens.heads.kernel_ridge import DEFAULT_GAMMA
from eigenlens.heads.novelty import fit_familiarity
from eigenlens.heads.svm import LinearSVMClassifier, check_weight_count
from eigenlens.images.related import join_copies
from eigenlens.images.source import ImageSource, as_source, check_bands
from eigenlens.models.decision import Decider, fit_decider, make_template
from eigenlens.models.extraction import Extractor, extract_all, weighed
from eigenlens.models.planning import plan_network, plan_recipe
from eigenlens.models.prediction import Predictor
from eigenlens.models.recipes import MAX_RECIPE_SIDE, RECIPES, Recipe
from eigenlens.models.results import Assessment, TrainingNotes, Validation, summarise
from eigenlens.models.sizing import Sizing
from eigenlens.models.training_set import TrainingSet, read_training_set

_LEAST_READ_SIDE = 256
_WEIGHING_SAMPLE = 1024
_FEWEST_REFERENCES, _MOST_REFERENCES = 64, 256


class ImageClassifier(ClassifierMixin, BaseEstimator, Saveable):
    """Classify images, with no backpropagation and no pretrained weights.

    >>> paths, labels = find_images("photos/train")  # doctest: +SKIP
    >>> model = ImageClassifier().fit(paths, labels)  # doctest: +SKIP
    >>> model.predict(["new.jpg"])  # doctest: +SKIP

    Parameters
    ----------
    features : QPCANet or PCANet, optional
        By default the features are a recipe's.
    recipe : str or Recipe, optional
        "texture", "oriented", "layout", "object", "color", or an earlier model's ``recipe_``. By
        default it is chosen, and blended with others, from the training images.
    image_size : int or (height, width), optional
        The working size. By default a recipe picks it. With ``features``, arrays that all have one
        size keep it; other images shrink to the area of 32x32, or of 128x128 for
        ``pooling="image"``.
    bands : list of int, optional
        The channels to use, counted from 1. By default, all.
    compress : int or transformer, optional
        Put between the features and the head; a number means a `LowRankTransform` of that size.
    head : "ridge", "svm", "tree", "forest" or any scikit-learn classifier, optional
        By default "ridge" (`KernelRidgeClassifier`) for a recipe, and "svm"
        (`LinearSVMClassifier`) with ``features``.
    validate : bool, default=True
        Hold images out to estimate the accuracy and calibrate the probabilities. That is nearly
        free with "ridge" and "svm", and costs up to five more fits otherwise.
    n_jobs : int, default=-1
        Threads; -1 is every core.
    device : str, default="cpu"
        "cuda" computes the features with PyTorch on a GPU.

    Attributes
    ----------
    classes_ : ndarray
    class_counts_ : ndarray
        Training images in each class.
    recipe_ : Recipe or None
    validation_ : Validation or None
        None if no image could be held out.
    typical_shape_ : (height, width)
        The median size of the training images.
    networks_ : list of QPCANet or PCANet
    compressor_, head_ : estimators
        They know the classes by their positions in ``classes_``.
    training_notes_ : TrainingNotes
        Held-out probabilities, duplicates and unreadable files. Not saved.
    """

    state_tag: ClassVar[str] = "image_classifier"
    state_fields: ClassVar[tuple[str, ...]] = (
        "classes_",
        "class_counts_",
        "recipe_",
        "validation_",
        "typical_shape_",
        "predictor_",
    )

    def __init__(
        self,
        *,
        features: Network | None = None,
        recipe: str | Recipe | None = None,
        image_size: Any = None,
        bands: Any = None,
        compress: Any = None,
        head: Any = None,
        validate: bool = True,
        n_jobs: int | None = -1,
        device: str = "cpu",
    ) -> None:
        self.features = features
        self.recipe = recipe
        self.image_size = image_size
        self.bands = bands
        self.compress = compress
        self.head = head
        self.validate = validate
        self.n_jobs = n_jobs
        self.device = device

    def fit(self, X: Any, y: Any, groups: Any = None, *, skip_unreadable: bool = False) -> Self:
        """Train.

        Parameters
        ----------
        X : array (n, H, W) or (n, H, W, C), or sequence of arrays, PIL images or paths
        y : array-like of shape (n,)
        groups : array-like of shape (n,), optional
            Related images, such as tiles of one scene, share a value, and are only ever held out
            together: in choosing the recipe, in calibrating and in the estimate.
        skip_unreadable : bool, default=False
            Leave out files that cannot be read, in place of raising `UnreadableImageError`.
        """
        size = self._check_parameters()
        default_head = "ridge" if self.features is None else "svm"
        head = default_head if self.head is None else self.head
        template = make_template(self.compress, head, self.n_jobs)
        source = self._training_source(X, size)
        data = read_training_set(source, y, groups, self.n_jobs, skip_unreadable)
        recipe, extractor = self._plan(data, size)
        if isinstance(template.head, LinearSVMClassifier) and template.compressor is None:
            check_weight_count(extractor(extractor.blank()).shape[1], len(data.classes))
        may_halve = recipe is not None and template.is_kernel_ridge
        features, prints = extract_all(extractor, data.source, self.n_jobs, may_halve=may_halve)
        groups = join_copies(data.groups, data.labels, data.digests, prints)
        data = replace(data, source=source, groups=groups)  # lets the decoded images go
        if recipe is not None:
            sample = features.take(spread_sample(data.labels, _WEIGHING_SAMPLE))
            extractor = weighed(extractor, sample, [*recipe.weights.values()])
            features = StackedMatrix(features.parts, extractor.factors or features.factors)
        self._fit_head(template, extractor, features, data)
        self.recipe_, self.typical_shape_ = recipe, data.typical_shape
        self.classes_, self.class_counts_ = data.classes, np.bincount(data.labels)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest class of each image."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Calibrated probabilities, of shape (n, n_classes), in the order of ``classes_``."""
        source = self._source(X)
        return np.vstack(list(self._map(self.predictor_.probabilities, source)))

    def assess(self, X: Any) -> Iterator[Assessment]:
        """Judge images a chunk at a time, also by how unfamiliar they are.

        An image that cannot be used gets an error in its row. ``X`` may be an iterator of paths,
        of any length: it is consumed as the results are, in constant memory.
        """
        self._prepare()
        notes = getattr(self, "training_notes_", None)
        assess = partial(self.predictor_.assess, training_digests=notes and notes.digests)
        return self._map(assess, X if isinstance(X, Iterator) else self._source(X))

    def transform(self, X: Any) -> Any:
        """The features that the head sees: a float32 array, or CSR for block histograms."""
        source = self._source(X)
        features, _ = extract_all(self.predictor_.extractor, source, self.n_jobs)
        array = self.predictor_.decider.compress(features).to_array()
        return sparse.csr_matrix(array) if sparse.issparse(array) else array

    @property
    def networks_(self) -> list[Network]:
        return self.predictor_.extractor.networks

    @property
    def compressor_(self) -> Any:
        return self.predictor_.decider.compressor

    @property
    def head_(self) -> Any:
        return self.predictor_.decider.head

    def check_state(self) -> None:
        """:meta private:"""
        expect_classes(self.classes_)
        expect_array("class_counts_", self.class_counts_, self.classes_.shape, "i")
        expect(isinstance(self.recipe_, Recipe | None), "the recipe is amiss")
        expect(isinstance(self.validation_, Validation | None), "the validation is amiss")
        expect(
            self.typical_shape_ == check_pair("The shape", self.typical_shape_), "a size is amiss"
        )
        expect(isinstance(self.predictor_, Predictor), "the predictor is missing")
        check_bands(self.bands)
        # Each part has checked itself; one image shows whether they fit each other.
        self.predictor_.check_parts_fit(len(self.classes_))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        return tags

    def _check_parameters(self) -> tuple[int, int] | None:
        """Refuse what can be refused without images; return the wanted size."""
        check_device(self.device)
        check_option("validate", self.validate, (False, True))
        if self.features is not None:
            if not isinstance(self.features, Network):
                raise InputError(f"features must be a QPCANet or a PCANet, not {self.features!r}.")
            if self.recipe is not None:
                raise InputError(f"Give either features or recipe={self.recipe!r}, not both.")
        if not isinstance(self.recipe, Recipe):
            check_option("recipe", self.recipe, (None, *RECIPES))
        elif self.image_size is not None:
            raise InputError(
                f"An earlier recipe has its own size, not image_size={self.image_size}."
            )
        size = None if self.image_size is None else check_pair("image_size", self.image_size)
        if size is not None:
            Sizing(shape=size).check_state()
            if self.features is None and size[0] * size[1] > MAX_RECIPE_SIDE**2:
                raise InputError(
                    f"An image_size of {size[0]}x{size[1]} is over a recipe's limit, the area of "
                    f"{MAX_RECIPE_SIDE}x{MAX_RECIPE_SIDE}: lower it, or train on tiles."
                )
        if self.features is not None:
            settings = self.features.settings()
            if size is not None:
                settings.check_size(*size)
        return size

    def _training_source(self, X: Any, size: tuple[int, int] | None) -> ImageSource:
        source = as_source(X, bands=self.bands)
        if self.features is not None and size is None and source.all_arrays:
            return source
        sides = [*(size or ())]
        if isinstance(self.recipe, Recipe):
            sides = [max(sizing.shape_for((1, 1))) // 2 for sizing in self.recipe.sizings.values()]
        return as_source(source, min_side=max(_LEAST_READ_SIDE, 2 * max(sides, default=0)))

    def _plan(self, data: TrainingSet, size: Any) -> tuple[Recipe | None, Extractor]:
        run_time: dict[str, Any] = {"n_jobs": self.n_jobs, "device": self.device}
        if self.features is None:
            return plan_recipe(data, self.recipe, size, **run_time)
        return None, plan_network(data, self.features, size, **run_time)

    def _fit_head(
        self, template: Decider, extractor: Extractor, features: StackedMatrix, data: TrainingSet
    ) -> None:
        decider, held_out = fit_decider(template, features, data.labels, data.groups, self.validate)
        judged = np.flatnonzero(~np.isnan(held_out[:, 0]) & data.is_first_copy)
        scores, labels = held_out[judged], data.labels[judged]
        sharpness = fit_sharpness(scores, labels) if len(judged) else 4.0
        if decider.is_kernel_ridge:
            reference, familiarity = None, decider.head.familiarity_
        else:
            # Compression drops just what makes an image strange, so these are kept whole.
            size = np.clip(len(features) // 24, _FEWEST_REFERENCES, _MOST_REFERENCES)
            rows = spread_sample(data.labels, int(size))
            landmarks = features.take(rows)
            reference = fit_kernel(landmarks, DEFAULT_GAMMA)
            gram = reference.among(landmarks, self.n_jobs)
            familiarity = fit_familiarity(gram, data.groups[rows])
        self.predictor_ = Predictor(extractor, decider, sharpness, reference, familiarity)
        self.validation_ = summarise(scores.argmax(axis=1), labels) if len(judged) else None
        order = np.argsort(data.positions)
        self.training_notes_ = TrainingNotes(
            positions=data.positions[order],
            labels=data.labels[order],
            held_out_proba=np.exp(log_probabilities(held_out[order], sharpness)),
            digests=data.digests[order],
            groups=data.groups[order],
            unreadable=data.unreadable,
        )

    def _prepare(self) -> None:
        check_is_fitted(self)
        for network in self.networks_:  # the device is ours to set, also after fitting or loading
            network.device = check_device(self.device)

    def _source(self, X: Any) -> ImageSource:
        self._prepare()
        return as_source(X, min_side=self.predictor_.extractor.min_side, bands=self.bands)

    def _map(self, function: Any, images: ImageSource | Iterator[Any]) -> Iterator[Any]:
        total = len(images) if isinstance(images, ImageSource) else None
        size = self.predictor_.extractor.chunk_size(total or 2**20, self.n_jobs)
        chunks: Iterable[ImageSource]
        if isinstance(images, ImageSource):
            chunks = images.chunks(size)
        else:
            chunks = map(self._source, iter(lambda: list(islice(images, size)), []))
        return map_chunks(
            function, chunks, n_jobs=self.n_jobs, task="Classifying", total=total, remote=True
        )
