"""From the flags of `train` to an unfitted classifier."""

import re
from collections.abc import Collection, Mapping
from typing import Any
from zipfile import BadZipFile

import numpy as np
from sklearn.base import clone

import eigenlens
from eigenlens._core.checks import check_integer, check_option
from eigenlens._core.errors import InputError
from eigenlens.cli.options import flag_name, given_flags, read_numbers, read_size
from eigenlens.cli.running import load_classifier
from eigenlens.datasets.dataset import same_text
from eigenlens.features.pcanet.networks import Network
from eigenlens.heads.table import HEADS, default_head, head_name, make_head
from eigenlens.storage.model_file import read_versions

Flags = dict[str, Any]

_COLORS = {"qpcanet": None, "pcanet-rgb": "rgb", "pcanet-gray": "gray"}
_NETWORK_FLAGS = (
    *("n_filters", "patch_size", "block_size", "block_overlap", "filters", "pooling"),
    *("normalize", "sqrt", "n_scales", "symmetric", "max_pixels"),
    *("contrast", "color_histogram", "contrast_covariance", "patch_mean", "principal_axes"),
)
_OWN_FLAGS = {"patch_mean": "pcanet-rgb", "principal_axes": "qpcanet"}
_HEAD_FLAGS = (  # each sets the parameter of its name, in whichever heads have one
    *("alpha", "gamma", "max_landmarks", "cost", "max_depth", "n_components", "learner", "solver"),
    *("ridge", "n_atoms", "n_nonzero", "softness", "n_estimators", "max_samples", "multi_class"),
    "nonlinearity",
)


def classifier_from(parameters: Mapping[str, Any], classes: Collection[str]) -> Any:
    """The defaults or an earlier model's choices, changed by whichever flags were given."""
    flags = given_flags(parameters)
    if "seed" in flags:
        check_integer("--seed", flags["seed"], 0, 2**32 - 1)
    settings = _choices_of(flags["like"]) if "like" in flags else {}
    network_flags = [name for name in ("network", *_NETWORK_FLAGS) if name in flags]
    if "recipe" in flags:
        if network_flags:
            raise InputError(f"Give either --recipe or {flag_name(network_flags[0])}, not both.")
        settings |= {"recipe": flags["recipe"], "features": None, "image_size": None}
    elif network_flags or isinstance(settings.get("features"), Network):
        earlier = settings.get("features")
        network = _network(flags, earlier if isinstance(earlier, Network) else None)
        settings |= {"recipe": None, "features": network}
    if "image_size" in flags:
        if "recipe" not in flags and settings.get("recipe") is not None:
            raise InputError(
                "--like keeps the sizes of that model's recipe: for another --image-size, "
                f"add --recipe {settings['recipe'].name}."
            )
        settings["image_size"] = read_size("--image-size", flags["image_size"])
    if "bands" in flags:
        settings["bands"] = read_numbers("--bands", flags["bands"])
    if "sensitive_to" in flags:
        settings["sensitive_to"] = [word.strip() for word in flags["sensitive_to"].split(",")]
    if "catch" in flags:
        settings["operating_point"] = _operating_point(flags["catch"], classes)
    settings |= {name: flags[name] for name in ("compress", "backbone") if name in flags}
    usual_head = default_head(settings.get("features"))
    return eigenlens.ImageClassifier(**settings).set_params(
        head=_head(flags, settings.get("head"), usual_head),
        validate="no_validate" not in flags,
        n_jobs=flags["jobs"],
        device=flags["device"],
    )


def _choices_of(path: str) -> Flags:
    earlier = load_classifier(path)
    choices = clone(earlier).get_params(deep=False)
    if earlier.recipe_ is not None:
        # Format 1's usual head kept the training images, which only a user's own choice may do.
        if read_versions(path).format_version == 1 and head_name(earlier.head_) == "ridge":
            choices["head"] = None
        return choices | {"recipe": earlier.recipe_, "image_size": None}
    shapes = {sizing.shape for sizing in earlier.union_.sizings}
    return choices | ({"image_size": shapes.pop()} if len(shapes) == 1 else {})


def _operating_point(text: str, classes: Collection[str]) -> tuple[list[str], float]:
    """Read "defect=95%", "defect=0.95" or "crack,dent=95"."""
    match = re.fullmatch(r"(.+)=\s*(\d+\.?\d*|\.\d+)\s*(%?)", same_text(text))
    share = float(match[2]) if match else 0
    if match and (match[3] or share > 1):
        share /= 100
    if not match or not 0 < share <= 1:
        raise InputError(f"--catch takes a class and a share, such as defect=95%, not {text!r}.")
    return [match[1]] if match[1] in classes else match[1].split(","), share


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
    for name, owner in _OWN_FLAGS.items():
        if color != _COLORS[owner]:
            if name in flags:
                raise InputError(f"{flag_name(name)} is for --network {owner}.")
            settings.pop(name, None)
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
    """The head that the flags ask for; None leaves the choice to the classifier."""
    earlier = make_head(earlier) if isinstance(earlier, str) else earlier
    given = [flag for flag in _HEAD_FLAGS if flag in flags]
    if earlier is None and not given and "head" not in flags:
        return None
    earlier_name = None if earlier is None else head_name(earlier)
    if usual == "compact" and flags.keys() & {"gamma", "max_landmarks"}:
        usual = "ridge"
    name = flags.get("head", earlier_name or usual)
    check_option("--head", name, HEADS)
    head = earlier if name == earlier_name else make_head(name)
    for flag in given:
        parameter, value = "C" if flag == "cost" else flag, flags[flag]
        if parameter not in head.get_params():
            owner = next(other for other in HEADS if parameter in make_head(other).get_params())
            raise InputError(f"{flag_name(flag)} is for --head {owner}, but the head is {name}.")
        if flag == "n_components":  # a tree takes one for each depth
            value = read_numbers("--n-components", value, none="all")
            value = value[0] if len(value) == 1 else value
        head.set_params(**{parameter: value})
    if "seed" in flags and "random_state" in head.get_params():
        head.set_params(random_state=flags["seed"])
    return head
