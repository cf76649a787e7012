"""The classifier that joins extractors, an optional compression and a head."""

from collections.abc import Iterable, Iterator
from copy import copy
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils.metadata_routing import UNUSED
from sklearn.utils.validation import check_is_fitted

from eigenlens._core.cautions import Caution
from eigenlens._core.checks import check_integer, check_option, check_pair
from eigenlens._core.errors import InputError
from eigenlens._core.inputs import check_labels, expect_classes
from eigenlens._core.matrix import FeatureMatrix
from eigenlens._core.parallel import map_in_rounds
from eigenlens._core.state import Saveable, expect, expect_array, expect_type
from eigenlens.features.base import as_output, feature_names, with_image_tags
from eigenlens.features.pcanet.networks import Network
from eigenlens.features.union import WeightedUnion
from eigenlens.heads.adapter import Samples, class_scores, compress, fit_head
from eigenlens.heads.calibration import Calibration, fit_calibration
from eigenlens.heads.drift import DriftReference, fit_drift_reference
from eigenlens.heads.novelty import Novelty, fit_novelty
from eigenlens.heads.operating_point import (
    OperatingPoint,
    check_operating_point,
    fit_operating_point,
)
from eigenlens.heads.table import default_head, head_name, make_head
from eigenlens.images.fingerprints import Fingerprints
from eigenlens.images.perturb import check_qualities, perturbations_sparing
from eigenlens.images.preprocess import Preprocessor
from eigenlens.images.scan import digest
from eigenlens.images.source import ImageSource
from eigenlens.models.cautions import training_cautions
from eigenlens.models.evidence import Evidence
from eigenlens.models.file_order import accuracy_if_much_lower, batches_in_file_order
from eigenlens.models.planning import Planner, share_run_time
from eigenlens.models.recipes import Recipe
from eigenlens.models.results import Assessment, TrainingNotes, Validation, summarise
from eigenlens.models.selection import select_features
from eigenlens.models.shortcuts import even_out, find_shortcuts
from eigenlens.models.training_set import TrainingSet, read_training_set

_UNCALIBRATED_TEMPERATURE = 0.25


class ImageClassifier(ClassifierMixin, BaseEstimator, Saveable):
    """Classify images, with no backpropagation and no pretrained weights.

    >>> paths, labels = find_images("photos/train")  # doctest: +SKIP
    >>> model = ImageClassifier().fit(paths, labels)  # doctest: +SKIP
    >>> model.predict(["new.jpg"])  # doctest: +SKIP

    Parameters
    ----------
    features : extractor, scikit-learn transformer, or list of those, optional
        Such as `QPCANet`. A list is blended, with weights selected by validation. Another
        library's transformer gets arrays (n, H, W, C) of one size, and is fitted on a sample of
        them without labels. By default the features are a recipe's.
    recipe : str or Recipe, optional
        "texture", "oriented", "layout", "object", "color", or an earlier model's ``recipe_``. By
        default it is chosen, and blended with others, from the training images.
    backbone : str or path, optional
        A pretrained network to blend in, such as "facebook/dinov2-small": see
        `PretrainedFeatures`. It helps on everyday objects, and is far slower.
    image_size : int or (height, width), optional
        The working size. By default a recipe picks it. With ``features``, arrays that all have one
        size keep it; other images shrink to the area of 32x32, or of 128x128 for
        ``pooling="image"``.
    bands : list of int, optional
        The channels to use, counted from 1. By default, all.
    sensitive_to : str or list of str, optional
        The default head learns to ignore how an image was captured. Name here what truly tells the
        classes apart: "grain", "sharpness", "brightness", "color", "size", "framing", or "all".
    compress : int or transformer, optional
        Put between the features and the head; a number means a `LowRankTransform` of that size.
    head : "compact", "ridge", "svm", "tree", "forest" or any scikit-learn classifier, optional
        By default "compact" (`CompactRidgeClassifier`); after one network of your own, "svm"
        (`LinearSVMClassifier`). "ridge" (`KernelRidgeClassifier`) keeps the training images'
        features in the model.
    class_weight : dict or "balanced", optional
        A factor on the errors of each class.
    operating_point : (class, recall), optional
        ``("defect", 0.95)`` makes `predict` name that class readily enough to catch 95% of its
        images. A list of classes is caught as one. By default it names the likeliest class.
    validate : bool, default=True
        Hold images out to estimate the accuracy and calibrate the probabilities. That is nearly
        free with the first three heads, and costs up to five more fits otherwise.
    n_jobs : int, default=-1
        Threads; -1 is every core. An extractor or a head that has its own keeps it.
    device : str, default="cpu"
        "cuda" computes the features with PyTorch on a GPU. The same goes for that.

    Attributes
    ----------
    classes_ : ndarray
    class_counts_ : ndarray
        Training images in each class.
    recipe_ : Recipe or None
    validation_ : Validation or None
        None if no image could be held out.
    operating_point_ : OperatingPoint or None
        Its threshold, and its held-out recall and false alarm rate.
    typical_shape_ : (height, width)
        The median size of the training images.
    cautions_ : list of Caution
        What training found that changes how the estimate should be read.
    union_ : WeightedUnion
        The preprocessor, and the fitted ``extractors`` with their ``sizings``.
    networks_ : list of QPCANet or PCANet
        Those of the extractors that are networks.
    compressor_, head_ : estimators
        They know the classes by their positions in ``classes_``.
    training_notes_ : TrainingNotes
        Held-out probabilities, duplicates and unreadable files. Not saved.
    """

    # Where metadata routing is on, a search's groups reach the estimate without being asked for.
    __metadata_request__fit = {"groups": True, "skip_unreadable": UNUSED}  # noqa: RUF012

    def __init__(
        self,
        *,
        features: Any = None,
        recipe: str | Recipe | None = None,
        backbone: Any = None,
        image_size: Any = None,
        bands: Any = None,
        sensitive_to: Any = None,
        compress: Any = None,
        head: Any = None,
        class_weight: Any = None,
        operating_point: Any = None,
        validate: bool = True,
        n_jobs: int | None = -1,
        device: str = "cpu",
    ) -> None:
        self.features = features
        self.recipe = recipe
        self.backbone = backbone
        self.image_size = image_size
        self.bands = bands
        self.sensitive_to = sensitive_to
        self.compress = compress
        self.head = head
        self.class_weight = class_weight
        self.operating_point = operating_point
        self.validate = validate
        self.n_jobs = n_jobs
        self.device = device

    def fit(
        self,
        X: Any,
        y: Any,
        groups: Any = None,
        *,
        sample_weight: Any = None,
        skip_unreadable: bool = False,
    ) -> Self:
        """Train.

        Parameters
        ----------
        X : array (n, H, W) or (n, H, W, C), or sequence of arrays, PIL images or paths
        y : array-like of shape (n,)
        groups : array-like of shape (n,), optional
            Related images, such as tiles of one scene, share a value, and are only ever held out
            together: in selecting the recipe, in calibrating and in the estimate. By default,
            images that show the same thing are found and grouped.
        sample_weight : array-like of shape (n,), optional
            How much each image's error counts in the head. An image of weight 0 is left out.
        skip_unreadable : bool, default=False
            Leave out files that cannot be read, in place of raising `UnreadableImageError`.

        Returns
        -------
        self
        """
        fitted = copy(self)  # an error or Ctrl-C must not leave half of each of two models
        fitted._fit(X, y, groups, sample_weight, skip_unreadable)
        self.__dict__.update(fitted.__dict__)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest class of each image, or the one that the operating point asks for.

        Parameters
        ----------
        X : array (n, H, W) or (n, H, W, C), or sequence of arrays, PIL images or paths

        Returns
        -------
        labels : ndarray of shape (n,)
        """
        proba = self.predict_proba(X)
        return self.classes_[self._decide(proba)]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Calibrated probabilities.

        Parameters
        ----------
        X : array (n, H, W) or (n, H, W, C), or sequence of arrays, PIL images or paths

        Returns
        -------
        probabilities : ndarray of shape (n, n_classes)
            In the order of ``classes_``.
        """
        return np.vstack(list(self._map(self._predict_chunk, self._source(X))))

    def assess(self, X: Any, *, recognise: bool = True) -> Iterator[Assessment]:
        """Judge images a chunk at a time, also by how unfamiliar they are.

        Parameters
        ----------
        X : images as for `predict`, or an iterator of them
            An iterator may have any length: it is consumed as the results are, in constant memory.
        recognise : bool, default=True
            Look for training images among them. Without, ``in_training`` is all False.

        Yields
        ------
        Assessment
            An image that cannot be used gets an error in its row.
        """
        check_is_fitted(self)
        images = X if isinstance(X, Iterator) else self._source(X)
        return self._map(partial(self._assess_chunk, recognise), images)

    def explain(self, X: Any, classes: Any = None) -> list[np.ndarray]:
        """Map where each image holds the evidence for its class.

        Parameters
        ----------
        X : array (n, H, W) or (n, H, W, C), or sequence of arrays, PIL images or paths
        classes : one of ``classes_``, or one for each image, optional
            By default, the predicted ones.

        Returns
        -------
        maps : list of float32 ndarray of shape (H, W)
            At each image's own size, but smooth. A value is how much the class's score would rise
            if all of the image were like that place, or 0 where it would not.
        """
        source = self._source(X)
        return Evidence(self).maps(source, self.predict(source) if classes is None else classes)

    def score_features(self, features: FeatureMatrix) -> np.ndarray:
        """The head's (n, n_classes) scores, before calibration.

        :meta private:
        """
        return class_scores(self.head_, compress(self.compressor_, features))

    def judge_features(self, features: FeatureMatrix) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each row's class as a position, its probability, and whether the row is unfamiliar.

        :meta private:
        """
        proba = self._probabilities(features)
        labels = self._decide(proba)
        return labels, proba[np.arange(len(labels)), labels], self.novelty_.scores(features) > 1

    def transform(self, X: Any) -> Any:
        """The features that the head sees.

        Parameters
        ----------
        X : array (n, H, W) or (n, H, W, C), or sequence of arrays, PIL images or paths

        Returns
        -------
        features : float32 ndarray of shape (n, n_features)
            A CSR matrix if it holds histograms of small blocks.
        """
        source = self._source(X)
        return as_output(compress(self.compressor_, self.union_.extract_all(source, self.n_jobs)))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Names for the columns of `transform`, of shape (n_features,)."""
        check_is_fitted(self)
        return feature_names(self, compress(self.compressor_, self.union_.of_example()).shape[1])

    def set_params(self, **params: Any) -> Self:
        """Set parameters. ``head__alpha`` and the like also reach a head that is given by name.

        Returns
        -------
        self
        """
        super().set_params(**{name: value for name, value in params.items() if "__" not in name})
        nested = {name: value for name, value in params.items() if "__" in name}
        for owner in {name.partition("__")[0] for name in nested}:
            if owner == "head" and not hasattr(self.head, "fit"):
                self.head = make_head(self.head or default_head(self.features))
            if owner == "compress":
                self.compress = self._compressor()
            if not hasattr(value := getattr(self, owner, self), "set_params"):
                raise InputError(
                    f"{owner} is {value!r}, which has no parameters: to set {owner}__..., pass one "
                    "estimator, such as features=QPCANet() or compress=LowRankTransform()."
                )
        return super().set_params(**nested)

    @property
    def preprocessor_(self) -> Preprocessor:
        return self.union_.preprocessor

    @property
    def networks_(self) -> list[Network]:
        return [own for own in self.union_.extractors if isinstance(own, Network)]

    def check_state(self) -> None:
        expect_classes(self.classes_)
        expect_array("class_counts_", self.class_counts_, self.classes_.shape, "i")
        expect_type("the recipe", self.recipe_, Recipe | None)
        expect_type("the validation", self.validation_, Validation | None)
        expect_type("the features", self.union_, WeightedUnion)
        expect_type("the novelty score", self.novelty_, Novelty)
        expect(all(isinstance(c, Caution) for c in self.cautions_), "a caution is no caution")
        expect(self.typical_shape_ == check_pair("The shape", self.typical_shape_), "a bad size")
        expect_type("the calibration", self.calibration_, Calibration | None)
        expect(self.calibration_ or hasattr(self.head_, "predict_proba"), "it has no calibration")
        expect_type("the operating point", self.operating_point_, OperatingPoint | None)
        expect_type("the fingerprints", self.fingerprints_, Fingerprints | None)
        expect_type("the drift reference", self.drift_reference_, DriftReference | None)
        numbers = np.arange(len(self.classes_))
        expect(np.array_equal(self.head_.classes_, numbers), "the head has other classes")
        share_run_time(self, self.union_)
        # Each piece has checked itself; one image shows whether they fit each other.
        features = self.union_.of_example()
        proba = self._probabilities(features)
        expect(proba.shape == (1, len(numbers)), "the head does not fit")
        self._decide(proba)
        self.novelty_.scores(features)
        if self.drift_reference_ is not None:
            fits = self.drift_reference_.counts.shape[1] == len(numbers)
            expect(fits, "the drift reference has other classes")

    def __sklearn_tags__(self) -> Any:
        return with_image_tags(super().__sklearn_tags__())

    def _fit(self, X: Any, y: Any, groups: Any, sample_weight: Any, skip_unreadable: bool) -> None:
        check_option("validate", self.validate, (False, True))
        planner, compressor, head = Planner(self), self._compressor(), self._head()
        source, spared = planner.source(X), check_qualities(self.sensitive_to)
        if self.operating_point is not None:
            check_operating_point(self.operating_point, check_labels(y, len(source))[0])
            if not self.validate:
                raise InputError(
                    "An operating point is set on held-out images, so validation must be on."
                )
        data = read_training_set(
            source,
            y,
            groups,
            sample_weight,
            self.class_weight,
            n_jobs=self.n_jobs,
            skip_unreadable=skip_unreadable,
        )
        shortcuts, evens_out = find_shortcuts(data.scan, data.labels, spared), self.features is None
        if shortcuts and evens_out:  # a network of the user's own stays as the paper has it
            data = replace(data, scan=even_out(data.scan, data.labels, shortcuts))
        plan = planner.plan(data.scan)
        if plan.is_settled and compressor is None and head_name(head) == "svm":
            from eigenlens.heads.svm import check_weight_count

            check_weight_count(plan.union.of_example().shape[1], len(data.classes))
        name = head_name(head) if compressor is None else None
        recipe, union, features, nuisance = select_features(
            plan,
            data,
            perturbations_sparing(spared) if name == "compact" else [],
            self.n_jobs,
            may_halve=plan.is_recipe and name in ("compact", "ridge"),
        )
        samples = Samples(features, data.labels, data.groups, data.weights)
        options = {} if nuisance is None else {"nuisance": nuisance}
        if name == "compact" and self.validate:
            options["batches"] = batches_in_file_order(data)
        self.compressor_, self.head_, held_out = fit_head(
            compressor, head, samples, self.validate, **options
        )
        # Compression drops just what makes an image strange, so novelty is judged before it.
        self.novelty_, novelty = fit_novelty(features, data.labels, data.groups)
        proba = self._calibrate(held_out, data)
        self._take_notes(proba, novelty, data)
        distinct = data.is_first_copy
        self.drift_reference_ = fit_drift_reference(novelty[distinct], proba[distinct])
        self.fingerprints_: Fingerprints | None = data.fingerprints
        self.recipe_, self.union_, self.typical_shape_ = recipe, union, data.scan.typical_shape
        self.classes_, self.class_counts_ = data.classes, np.bincount(data.labels)
        self.cautions_: list[Caution] = training_cautions(
            data, shortcuts, evens_out, self.operating_point_
        )

    def _compressor(self) -> Any:
        if self.compress is None or hasattr(self.compress, "fit"):
            return self.compress
        from eigenlens.subspace.transform import LowRankTransform  # most runs do without

        return LowRankTransform(n_components=check_integer("compress", self.compress))

    def _head(self) -> Any:
        head = default_head(self.features) if self.head is None else self.head
        head = clone(head) if hasattr(head, "fit") and hasattr(head, "predict") else make_head(head)
        if isinstance(head, Saveable) and getattr(head, "n_jobs", None) == -1:
            head.n_jobs = self.n_jobs  # type: ignore[attr-defined]
        if hasattr(head, "check_parameters"):
            head.check_parameters()
        return head

    def _calibrate(self, held_out: np.ndarray, data: TrainingSet) -> np.ndarray:
        """Set the calibration, operating point and estimate; return held-out probabilities."""
        judged = np.flatnonzero(~np.isnan(held_out[:, 0]) & data.is_first_copy)
        labels, counts = data.labels[judged], np.bincount(data.labels, data.is_first_copy)
        self.calibration_: Calibration | None = None  # the head's own probabilities
        self.operating_point_: OperatingPoint | None = None
        self.validation_: Validation | None = None
        if len(judged):
            weights = data.weights[judged]
            self.calibration_ = fit_calibration(held_out[judged], labels, counts, weights)
        elif not hasattr(self.head_, "predict_proba"):
            self.calibration_ = Calibration(_UNCALIBRATED_TEMPERATURE)
        proba = self._calibrated(held_out)
        if self.operating_point is not None:
            wanted = check_operating_point(self.operating_point, data.classes)
            self.operating_point_ = fit_operating_point(proba[judged], labels, *wanted)
        if len(judged):
            self.validation_ = summarise(self._decide(proba[judged]), labels, data.groups[judged])
        return proba

    def _take_notes(self, proba: np.ndarray, novelty: np.ndarray, data: TrainingSet) -> None:
        order, predicted, by_order = np.argsort(data.scan.kept), self._decide(proba), None
        if (scores := getattr(self.head_, "batch_scores_", None)) is not None:
            answers = self._decide(self._calibrated(scores))
            by_order = accuracy_if_much_lower(answers, predicted, data)
        self.training_notes_ = TrainingNotes(
            positions=data.scan.kept[order],
            labels=data.labels[order],
            held_out_proba=proba[order],
            held_out_predicted=predicted[order],
            digests=data.scan.digests[order],
            copies=data.copies[order],
            groups=data.groups[order],
            novelty=novelty[order],
            unreadable=data.scan.unreadable,
            neighbours_accuracy=by_order,
        )

    def _source(self, X: Any) -> ImageSource:
        check_is_fitted(self)
        share_run_time(self, self.union_)  # they may have been set since fitting or loading
        return self.preprocessor_.source(X)

    def _map(self, function: Any, images: ImageSource | Iterator[Any]) -> Iterator[Any]:
        total = len(images) if isinstance(images, ImageSource) else None
        size = self.union_.chunk_size(total or 2**20, self.n_jobs)
        chunks: Iterable[ImageSource]
        if isinstance(images, ImageSource):
            chunks = images.chunks(size)
        else:
            chunks = map(self._source, iter(lambda: list(islice(images, size)), []))
        return map_in_rounds(function, chunks, n_jobs=self.n_jobs, task="Classifying", total=total)

    def _predict_chunk(self, source: ImageSource) -> np.ndarray:
        return self._probabilities(self.union_(self.preprocessor_.read_all(source)))

    def _assess_chunk(self, recognise: bool, source: ImageSource) -> Assessment:
        n, images, errors = len(source), {}, {}
        notes = getattr(self, "training_notes_", None) if recognise else None
        shapes, digests = np.zeros((n, 2), int), np.zeros(n, np.uint64)
        for row in range(n):
            try:
                image, shapes[row] = source.read_with_shape(row)
                is_array = source.is_array(row)
                images[row] = self.preprocessor_.apply(image, source.name(row), is_array=is_array)
            except InputError as error:
                errors[row] = type(error)(*error.args)  # without the traceback's buffers
            else:
                digests[row] = 0 if notes is None else digest(image)
        proba, novelty = np.full((n, len(self.classes_)), np.nan), np.full(n, np.nan)
        in_training = np.isin(digests, [] if notes is None else notes.digests)
        if images and recognise and self.fingerprints_ is not None:
            in_training[list(images)] |= self.fingerprints_.recognise(list(images.values()))
        if images:
            features = self.union_(list(images.values()))
            proba[list(images)] = self._probabilities(features)
            novelty[list(images)] = self.novelty_.scores(features)
        return Assessment(
            names=[source.name(row) for row in range(n)],
            errors=errors,
            proba=proba,
            predicted=self._decide(proba),
            remoteness=novelty,
            unfamiliar=novelty > 1,
            shapes=shapes,
            in_training=in_training,
        )

    def _probabilities(self, features: FeatureMatrix) -> np.ndarray:
        return self._calibrated(self.score_features(features))

    def _calibrated(self, scores: np.ndarray) -> np.ndarray:
        if self.calibration_ is None:
            return scores / scores.sum(axis=1, keepdims=True)
        return self.calibration_(scores)

    def _decide(self, proba: np.ndarray) -> np.ndarray:
        point = self.operating_point_
        answers = proba.argmax(axis=1) if point is None else point.decide(proba)
        return np.where(np.isnan(proba[:, 0]), -1, answers)
