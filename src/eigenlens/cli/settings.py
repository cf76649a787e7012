"""From the flags of `train` to an unfitted classifier."""

from collections.abc import Mapping
from typing import Any
from zipfile import BadZipFile

import numpy as np
from sklearn.base import clone

import eigenlens
from eigenlens._core.checks import check_integer, check_option
from eigenlens._core.errors import InputError
from eigenlens.cli.options import read_numbers, read_size
from eigenlens.cli.running import load_classifier
from eigenlens.heads.table import head_name

Flags = dict[str, Any]

_COLORS = {"qpcanet": None, "pcanet-rgb": "rgb", "pcanet-gray": "gray"}
_NETWORK_FLAGS = (
    *("n_filters", "patch_size", "block_size", "block_overlap", "filters", "pooling"),
    *("normalize", "sqrt", "n_scales", "symmetric", "max_pixels"),
    *("contrast", "color_histogram", "contrast_covariance"),
)
_TREE_FLAGS = (
    *("max_depth", "n_components", "learner", "solver"),
    *("ridge", "n_atoms", "n_nonzero", "softness"),
)
_HEADS = {
    "ridge": ("KernelRidgeClassifier", ("alpha", "gamma", "max_landmarks")),
    "svm": ("LinearSVMClassifier", ("cost",)),
    "tree": ("TransformTreeClassifier", _TREE_FLAGS),
    "forest": ("TransformForestClassifier", (*_TREE_FLAGS, "n_estimators", "max_samples")),
}


def classifier_from(parameters: Mapping[str, Any]) -> Any:
    """The defaults or an earlier model's choices, changed by whichever flags were given."""
    flags = {name: v for name, v in parameters.items() if v is not None and v is not False}
    if "seed" in flags:
        check_integer("--seed", flags["seed"], 0, 2**32 - 1)
    settings = _choices_of(load_classifier(flags["like"])) if "like" in flags else {}
    network_flags = [name for name in ("network", *_NETWORK_FLAGS) if name in flags]
    if "recipe" in flags:
        if network_flags:
            raise InputError(f"Give either --recipe or {_flag(network_flags[0])}, not both.")
        settings |= {"recipe": flags["recipe"], "features": None, "image_size": None}
    elif network_flags or settings.get("features") is not None:
        settings |= {"recipe": None, "features": _network(flags, settings.get("features"))}
    if "image_size" in flags:
        if "recipe" not in flags and settings.get("recipe") is not None:
            raise InputError(
                "--like keeps the sizes of that model's recipe: for another --image-size, "
                f"add --recipe {settings['recipe'].name}."
            )
        settings["image_size"] = read_size("--image-size", flags["image_size"])
    if "bands" in flags:
        settings["bands"] = read_numbers("--bands", flags["bands"])
    if "compress" in flags:
        settings["compress"] = flags["compress"]
    usual_head = "ridge" if settings.get("features") is None else "svm"
    settings["head"] = _head(flags, settings.get("head"), usual_head)
    return eigenlens.ImageClassifier(
        **settings,
        validate="no_validate" not in flags,
        n_jobs=flags["jobs"],
        device=flags["device"],
    )


def _choices_of(earlier: Any) -> Flags:
    choices = {
        "bands": earlier.bands,
        "compress": None if earlier.compressor_ is None else clone(earlier.compressor_),
        "head": clone(earlier.head_),
    }
    if earlier.recipe_ is not None:
        return choices | {"recipe": earlier.recipe_}
    network, sizing = earlier.networks_[0], earlier.union_.sizings[0]
    return choices | {"features": clone(network), "image_size": sizing.shape}


def _network(flags: Flags, earlier: Any) -> Any:
    settings = {} if earlier is None else earlier.get_params()
    color = settings.pop("color", None)
    if "network" in flags:
        check_option("--network", flags["network"], _COLORS)
        color = _COLORS[flags["network"]]
    readers: dict[str, Any] = {
        "n_filters": lambda text: read_numbers("--n-filters", text),
        "block_size": lambda text: read_size("--block-size", text),
        "filters": _filters,
        "normalize": lambda _: "block",
    }
    for name in flags.keys() & _NETWORK_FLAGS:
        settings[name] = readers[name](flags[name]) if name in readers else flags[name]
    if "seed" in flags:
        settings["random_state"] = flags["seed"]
    kind = eigenlens.QPCANet if color is None else eigenlens.PCANet
    network = kind(**settings, **({} if color is None else {"color": color}))
    if "patch_size" in flags:
        sizes = tuple(read_size("--patch-size", text) for text in flags["patch_size"].split(","))
        n_stages = np.size(network.n_filters)
        if len(sizes) not in (1, n_stages):
            raise InputError(
                f"--patch-size {flags['patch_size']} has {len(sizes)} stages, but the network has "
                f"{n_stages}: write a rectangular patch as 3x5."
            )
        network.set_params(patch_size=sizes * (n_stages // len(sizes)))
    return network


def _filters(text: str) -> Any:
    if text in ("pca", "random"):
        return text
    try:
        with open(text, "rb") as file, np.lib.npyio.NpzFile(file) as banks:  # noqa: PTH123
            return list(banks.values())
    except (OSError, ValueError, BadZipFile):
        raise InputError(
            f"--filters takes pca, random, or an .npz file with one array a stage, not {text!r}."
        ) from None


def _head(flags: Flags, earlier: Any, usual: str) -> Any:
    earlier_name = None if earlier is None else head_name(earlier)
    name = flags.get("head", earlier_name or usual)
    check_option("--head", name, _HEADS)
    kind, own_flags = _HEADS[name]
    for other, (_, other_flags) in _HEADS.items():
        if foreign := [flag for flag in other_flags if flag in flags and flag not in own_flags]:
            raise InputError(f"{_flag(foreign[0])} is for --head {other}, but the head is {name}.")
    settings = {flag: flags[flag] for flag in own_flags if flag in flags}
    if "cost" in settings:
        settings["C"] = settings.pop("cost")
    if "n_components" in settings:
        settings["n_components"] = read_numbers("--n-components", flags["n_components"], none="all")
    if name in ("tree", "forest") and ("seed" in flags or name != earlier_name):
        settings["random_state"] = flags.get("seed", 0)
    head = earlier if name == earlier_name else getattr(eigenlens, kind)()
    return head.set_params(**settings)


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")
