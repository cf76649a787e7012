"""eigenlens train"""

from functools import partial
from typing import Annotated

import typer

from eigenlens.cli import anomaly as detector
from eigenlens.cli import options, scene
from eigenlens.cli.options import choice, option
from eigenlens.heads.table import HEADS
from eigenlens.models.named_recipes import RECIPES

EXAMPLE = "eigenlens train photos/train -o photos.model --test photos/test"

_MODEL = "Model (by default, chosen from the training images)"
_NETWORK = "Your own network, in place of a recipe (defaults in brackets)"
_HEAD = "Head"
_TREE = "Tree and forest heads"
_model, _network, _head, _tree = (
    partial(option, panel=panel) for panel in (_MODEL, _NETWORK, _HEAD, _TREE)
)


def train(
    context: typer.Context,
    data: Annotated[
        list[str], options.argument("DATA...", "Class folders, a CSV list, or scenes.")
    ],
    output: Annotated[str, option("MODEL", "The model file to write.", "--output", "-o")],
    test: Annotated[str | None, option("DATA", "Score the model on these images.")] = None,
    report: options.Report = None,
    group_by: options.GroupBy = None,
    exclude: options.Exclude = None,
    label_pattern: options.LabelPattern = None,
    path_column: options.PathColumn = None,
    label_column: options.LabelColumn = None,
    split_column: options.SplitColumn = None,
    anomaly: detector.Anomaly = False,
    false_alarm_rate: detector.FalseAlarmRate = None,
    layout: detector.Layout = None,
    good: detector.Good = None,
    labels: scene.Labels = None,
    field: scene.Field = None,
    layer: scene.Layer = None,
    unlabelled: scene.Unlabelled = None,
    class_names: scene.ClassNames = None,
    window_size: scene.WindowSize = None,
    no_data: scene.NoData = None,
    # settings.py reads the options from here to max_samples, by name.
    recipe: Annotated[str | None, choice(" ".join(RECIPES), panel=_MODEL)] = None,
    backbone: Annotated[
        str | None, _model("NAME", "Blend in a pretrained network: facebook/dinov2-small.")
    ] = None,
    catch: Annotated[
        str | None, _model("CLASS=SHARE", "Catch this much of a class: defect=95%.")
    ] = None,
    sensitive_to: Annotated[
        str | None,
        _model(
            "LIST",
            "What truly tells the classes apart: "
            "grain, sharpness, brightness, color, size, framing, or all.",
        ),
    ] = None,
    like: Annotated[str | None, _model("MODEL", "Reuse this model's choices.")] = None,
    image_size: Annotated[
        str | None, _model("SIZE", "The working size: 64, or 48x42.", "--image-size", "--size")
    ] = None,
    bands: Annotated[str | None, _model("LIST", "The channels to use, from 1: 4,3,2.")] = None,
    compress: Annotated[
        int | None, _model("R", "Compress the features to R by the low-rank transform.")
    ] = None,
    no_validate: Annotated[
        bool, _model(None, "Skip the estimate and the calibration.", "--no-validate")
    ] = False,
    seed: Annotated[int | None, _model("N", "For random filters and trees (0).")] = None,
    network: Annotated[str | None, choice("qpcanet pcanet-rgb pcanet-gray", panel=_NETWORK)] = None,
    n_filters: Annotated[str | None, _network("LIST", "Filters in each stage (8,8).")] = None,
    patch_size: Annotated[
        str | None, _network("SIZES", "One size (3), or one a stage: 3x5,7.")
    ] = None,
    block_size: Annotated[str | None, _network("SIZE", "Of the histograms' blocks (8).")] = None,
    block_overlap: Annotated[float | None, _network("SHARE", "From 0 to below 1 (0.5).")] = None,
    filters: Annotated[
        str | None, _network("KIND", "pca, random (RandNet), or an .npz of banks.")
    ] = None,
    pooling: Annotated[str | None, choice("blocks pyramid image", panel=_NETWORK)] = None,
    normalize: Annotated[
        bool, _network(None, "Scale each histogram as PCANet does.", "--normalize")
    ] = False,
    sqrt: Annotated[bool, _network(None, "Take the histograms' roots.", "--sqrt")] = False,
    n_scales: Annotated[int | None, _network("N", "Scales, each half the last (1).")] = None,
    symmetric: Annotated[bool, _network(None, "Pool over flips and turns.", "--symmetric")] = False,
    max_pixels: Annotated[int | None, _network("N", "Count at most N codes a scale.")] = None,
    contrast: Annotated[bool, _network(None, "Add contrast histograms.", "--contrast")] = False,
    color_histogram: Annotated[
        bool, _network(None, "Add colour histograms.", "--color-histogram")
    ] = False,
    contrast_covariance: Annotated[
        bool, _network(None, "Add covariances of edges and colours.", "--contrast-covariance")
    ] = False,
    patch_mean: Annotated[
        str | None,
        choice("channel joint", "pcanet-rgb: the mean that a patch loses.", panel=_NETWORK),
    ] = None,
    principal_axes: Annotated[
        bool, _network(None, "qpcanet: turn responses onto their axes.", "--principal-axes")
    ] = False,
    head: Annotated[
        str | None,
        choice(
            " ".join(HEADS),
            "By default compact, or svm after a network.",
            panel=_HEAD,
        ),
    ] = None,
    alpha: Annotated[
        float | None, _head("X", "compact, ridge: the penalty (by validation).")
    ] = None,
    nonlinearity: Annotated[float | None, _head("X", "compact: 0 is a linear head.")] = None,
    gamma: Annotated[float | None, _head("X", "ridge: how narrow the kernel is.")] = None,
    max_landmarks: Annotated[int | None, _head("N", "ridge: the most images to keep.")] = None,
    cost: Annotated[float | None, _head("X", "svm: C (1000).", "--cost", "-C")] = None,
    multi_class: Annotated[str | None, choice("ovr ovo", "For svm (ovr).", panel=_HEAD)] = None,
    max_depth: Annotated[int | None, _tree("N", "The deepest split; the root is 1.")] = None,
    n_components: Annotated[
        str | None, _tree("LIST", "A split's rows, by depth: 48, or all,all,128.")
    ] = None,
    learner: Annotated[str | None, choice("low_rank identity pca lda random", panel=_TREE)] = None,
    solver: Annotated[str | None, choice("fast subgradient", panel=_TREE)] = None,
    ridge: Annotated[float | None, _tree("X", "Raise it if a tree overfits.")] = None,
    n_atoms: Annotated[int | None, _tree("N", "Atoms in each dictionary.")] = None,
    n_nonzero: Annotated[int | None, _tree("N", "Atoms that one image may use.")] = None,
    softness: Annotated[float | None, _tree("SHARE", "0 is the paper's hard routing.")] = None,
    n_estimators: Annotated[int | None, _tree("N", "forest: the trees (10).")] = None,
    max_samples: Annotated[float | None, _tree("SHARE", "forest: the images a tree sees.")] = None,
    as_json: options.Json = False,
    quiet: options.Quiet = False,
    jobs: options.Jobs = -1,
    device: options.Device = "cpu",
    scheduler: options.Scheduler = None,
) -> None:
    """Train a classifier or an anomaly detector, and estimate how well it does."""
    from eigenlens.cli.running import running
    from eigenlens.cli.training import find_training_data, train_and_tell
    from eigenlens.storage.outputs import check_outputs

    with running(quiet=quiet, jobs=jobs, scheduler=scheduler):
        if detector.is_for_anomalies(context.params):
            return detector.train_detector(context.params)
        if scene.is_for_scenes(context.params):
            return scene.train_on_scenes(context.params)
        found = find_training_data(data, test, **options.finding_rules(context.params))
        check_outputs(
            {"model": output, "report": report},
            [*data, test, like, filters],
            lambda: found.all_paths,
        )
        from eigenlens.cli.settings import classifier_from

        model = classifier_from(context.params, set(found.train.labels.tolist()))
        train_and_tell(model, found, output, report, as_json)
