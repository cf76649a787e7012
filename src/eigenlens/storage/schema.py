"""What a model file can hold: each tag's class and fields. Tags never change; homes may.

An estimator is saved as its parameters and the fitted attributes that are listed here, and a
record as its listed fields. A parameter or a record's field that a file lacks takes its default.
"""

import inspect
from functools import cached_property
from importlib import import_module
from typing import Any

_RUN_TIME_SETTINGS = ("n_jobs", "device")


class Entry:
    """``home`` is "module:class", and is imported only when a file needs it."""

    def __init__(self, home: str, fields: str) -> None:
        self.home, self.fields = home, fields.split()
        self.is_estimator = self.fields[0].endswith("_")

    @cached_property
    def kind(self) -> Any:
        module, name = self.home.split(":")
        return getattr(import_module(f"eigenlens.{module}"), name)

    @cached_property
    def settings(self) -> list[str]:
        names = inspect.signature(self.kind).parameters if self.is_estimator else ()
        return [name for name in names if name not in _RUN_TIME_SETTINGS]


_EXTRACTOR = "preprocessor_ image_shape_"
_NETWORK = f"{_EXTRACTOR} cascades_ extras_"
_HEAD = "classes_ n_features_in_"
_TREES = f"{_HEAD} basis_ trees_"

SCHEMA = {
    "array_matrix": Entry("_core.matrix:ArrayMatrix", "array"),
    "stacked_matrix": Entry("_core.matrix:StackedMatrix", "segments factors"),
    "caution": Entry("_core.cautions:Caution", "kind message"),
    "quantised": Entry("_core.matrix:Quantised", "values scales"),
    # Preprocessing
    "preprocessor": Entry(
        "images.preprocess:Preprocessor",
        "n_channels low high mixes_grey has_faint bands min_side alpha as_displayed",
    ),
    "sizing": Entry("images.preprocess:Sizing", "shape side least"),
    # Features
    "union": Entry("features.union:WeightedUnion", "preprocessor extractors sizings factors"),
    "color_histogram": Entry("features.color:ColorHistogram", f"{_EXTRACTOR} axes_ quantiles_"),
    "contrast_covariance": Entry("features.covariance:ContrastCovariance", f"{_EXTRACTOR} axes_"),
    "cell_energies": Entry("features.energies:CellEnergies", f"{_EXTRACTOR} filters_ floors_"),
    "pretrained": Entry(
        "features.pretrained:PretrainedFeatures", f"{_EXTRACTOR} backbone_ sha256_"
    ),
    "fisher_vectors": Entry("features.fisher:GradientFisherVectors", f"{_EXTRACTOR} vocabulary_"),
    "vocabulary": Entry("features.fisher:Vocabulary", "axes centre means variances priors"),
    "qpcanet": Entry("features.pcanet.networks:QPCANet", _NETWORK),
    "pcanet": Entry("features.pcanet.networks:PCANet", _NETWORK),
    "cascade": Entry(
        "features.pcanet.cascade:Cascade",
        "banks is_quaternion eigenvalues contrast_levels joint_mean turns",
    ),
    "code_matrix": Entry(
        "features.pcanet.code_matrix:CodeMatrix",
        "codes row_factors n_bins block stride pyramid sqrt",
    ),
    # The low-rank paper
    "low_rank_transform": Entry(
        "subspace.transform:LowRankTransform",
        "n_features_in_ components_ objective_history_ gap_history_",
    ),
    "transform_tree": Entry(
        "subspace.routing:Tree", "children n_atoms factors offsets widths posteriors"
    ),
    "transform_tree_classifier": Entry("subspace.tree:TransformTreeClassifier", _TREES),
    "transform_forest_classifier": Entry("subspace.forest:TransformForestClassifier", _TREES),
    "low_rank_subspace_clustering": Entry(
        "subspace.clustering:LowRankSubspaceClustering", "n_features_in_ labels_ silhouettes_"
    ),
    # Heads
    "linear_svm": Entry("heads.svm:LinearSVMClassifier", f"{_HEAD} weights_ intercept_"),
    "kernel_ridge": Entry(
        "heads.kernel_ridge:KernelRidgeClassifier", f"{_HEAD} kernel_ alpha_ dual_coef_ intercept_"
    ),
    "compact_ridge": Entry(
        "heads.compact:CompactRidgeClassifier",
        f"{_HEAD} alpha_ weights_ projection_ centre_ prototypes_ hidden_weights_ intercept_",
    ),
    "kernel": Entry("heads.kernel:Kernel", "terms factors"),
    "kernel_term": Entry("heads.kernel:Term", "landmarks centre squared_norms width weight"),
    "novelty": Entry("heads.novelty:Novelty", "reference spacings threshold"),
    "prototypes": Entry("heads.novelty:Prototypes", "mean offsets width"),
    # Models
    "fingerprints": Entry("images.fingerprints:Fingerprints", "bits colors usual tolerance"),
    "drift_reference": Entry("heads.drift:DriftReference", "quantiles mean_ranks counts spreads"),
    "calibration": Entry("heads.calibration:Calibration", "temperature offset"),
    "operating_point": Entry(
        "heads.operating_point:OperatingPoint",
        "is_caught threshold wanted_recall recall false_alarm_rate n_images",
    ),
    "recipe": Entry("models.recipes:Recipe", "name weights sizings"),
    "validation": Entry(
        "models.results:Validation", "accuracy balanced_accuracy chance n_images n_classes interval"
    ),
    "zone_gaussians": Entry("heads.gaussians:ZoneGaussians", "means whiteners"),
    "mixture_gaussians": Entry("heads.gaussians:MixtureGaussians", "means whiteners"),
    "registration": Entry("models.anomaly_registration:Registration", "down across"),
    "normality": Entry("models.anomaly_normality:Normality", "gaussians centre spread"),
    "anomaly_detector": Entry(
        "models.anomaly:AnomalyDetector",
        "threshold_ layout_ typical_shape_ n_images_ cautions_ "
        "preprocessor_ registration_ extractor_ normality_",
    ),
    "surroundings": Entry(
        "features.surroundings:Surroundings",
        "window_size black white centre components n_textured filters",
    ),
    "pixel_head": Entry("heads.pixels:PixelHead", "projection offsets weights intercepts"),
    "scene_validation": Entry(
        "models.scene_selection:SceneValidation", "held_out n_groups confusion accuracy_interval"
    ),
    "scene_classifier": Entry(
        "models.scene_classifier:SceneClassifier",
        "classes_ class_counts_ validation_ cautions_ surroundings_ head_ novelty_limit_",
    ),
    "image_features": Entry("models.image_features:ImageFeatures", "recipe_ union_"),
    "image_classifier": Entry(
        "models.classifier:ImageClassifier",
        "classes_ class_counts_ recipe_ validation_ typical_shape_ cautions_ "
        "union_ compressor_ head_ calibration_ operating_point_ novelty_ drift_reference_ "
        "fingerprints_",
    ),
}


def tag_of(value: Any) -> str | None:
    """The tag of a value's very class; a subclass of one of ours has none."""
    home = f"{type(value).__module__.removeprefix('eigenlens.')}:{type(value).__qualname__}"
    return next((tag for tag, entry in SCHEMA.items() if entry.home == home), None)
