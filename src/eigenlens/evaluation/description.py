"""A model in plain values and plain words."""

from itertools import compress, repeat
from typing import Any

import numpy as np

from eigenlens._core.text import class_names, count, percent, some
from eigenlens.evaluation.scores import accuracy_words
from eigenlens.heads.table import HEADS, head_name


def model_facts(model: Any) -> dict[str, Any]:
    """What ``--json`` says of a model."""
    recipe, validation = model.recipe_, model.validation_
    notes = getattr(model, "training_notes_", None)
    return {
        "classes": class_names(model),
        "class_counts": model.class_counts_.tolist(),
        "n_training_images": int(model.class_counts_.sum()),
        "recipe": recipe and recipe.name,
        "ingredients": recipe and recipe.weights,
        "networks": [
            {"name": network.describe(), "size": str(sizing), **_settings(network)}
            for network, sizing in zip(model.union_.extractors, model.union_.sizings, strict=True)
        ],
        "compress": _compressed_size(model),
        "head": head_name(model.head_) or type(model.head_).__name__,
        "head_settings": _settings(model.head_),
        **image_facts(model),
        "holds_training_features": holds_training_features(model),
        "validation_accuracy": validation and validation.accuracy,
        "validation_interval": validation and validation.interval,
        "validation_balanced_accuracy": validation and validation.balanced_accuracy,
        "validation_chance": validation and validation.chance,
        "validation_balanced_chance": validation and validation.balanced_chance,
        "n_validation_images": validation.n_images if validation else 0,
        "neighbours_accuracy": notes and notes.neighbours_accuracy,
        "operating_point": _operating_point(model),
    }


def model_summary(model: Any) -> list[tuple[str, str]]:
    """Headings and sentences, for the terminal and the report."""
    facts = model_facts(model)
    head = HEADS[facts["head"]].words if facts["head"] in HEADS else facts["head"]
    if facts["compress"]:
        head += f", on features compressed to {facts['compress']}"
    trained_on = count(facts["n_training_images"], "image")
    rows = [
        ("Trained on", f"{trained_on} in {count(len(model.classes_), 'class')}"),
        ("Images", image_words(model)),
        ("Features", model.recipe_.describe() if model.recipe_ else _extractor_words(model)),
        ("Head", head),
        ("Privacy", _privacy_words(model)),
        ("Validation", _validation_words(model)),
    ]
    if facts["neighbours_accuracy"] is not None:
        words = (
            f"accuracy {percent(facts['neighbours_accuracy'])} with neighbouring files held out "
            "together: another scene or day may do no better"
        )
        rows.append(("By file order", words))
    if point := facts["operating_point"]:
        words = catch_words(point["classes"], point["recall"], point["false_alarm_rate"])
        rows.append(
            ("Operating point", f"{words}, held out ({percent(point['wanted_recall'])} wanted)")
        )
    return rows


def catch_words(classes: list[str], recall: float | None, false_alarm_rate: float | None) -> str:
    """What an operating point catches, and its price."""
    return (
        f"catches {percent(recall)} of {some(classes)}, "
        f"with false alarms on {percent(false_alarm_rate)} of the others"
    )


def image_facts(model: Any) -> dict[str, Any]:
    """The images that a model was trained on, for ``--json``."""
    preprocessor = model.preprocessor_
    pixel_range = [preprocessor.low, preprocessor.high]
    return {
        "typical_shape": list(model.typical_shape_),
        "n_channels": preprocessor.n_channels,
        "bands": None if model.bands is None else [int(band) for band in model.bands],
        "pixel_range": [0, 255] if pixel_range == [0, 1] else pixel_range,
    }


def image_words(model: Any) -> str:
    """The same, for people."""
    facts = image_facts(model)
    images = "typically {}x{} px".format(*model.typical_shape_)
    images += f", {count(facts['n_channels'], 'channel')}"
    if facts["bands"]:
        images += f" (bands {', '.join(map(str, facts['bands']))})"
    images += ", values from {:g} to {:g}".format(*facts["pixel_range"])
    return images


def holds_training_features(model: Any) -> bool:
    """Whether single training images leave their features in the model.

    A kernel keeps them whole, and the subspace of a tree's small leaf spans them.
    """
    return model.novelty_.holds_samples or head_name(model.head_) not in ("compact", "svm")


def filter_banks(model: Any) -> list[tuple[str, Any]]:
    """A title for each of a classifier's networks that has filters, with the network."""
    roles = [f" for {name}" for name in model.recipe_.weights] if model.recipe_ else repeat("")
    pairs = zip(model.union_.extractors, roles, strict=False)
    return [
        (network.describe() + role, network)
        for network, role in pairs
        if getattr(network, "filters_", None)
    ]


def _privacy_words(model: Any) -> str:
    if holds_training_features(model):
        return "holds features of single training images: share it only as you would share them"
    hashes = ", only a short hash to know each again" if model.fingerprints_ is not None else ""
    return f"holds no features of single training images{hashes}"


def _operating_point(model: Any) -> dict[str, Any] | None:
    if (point := model.operating_point_) is None:
        return None
    names = "threshold", "wanted_recall", "recall", "false_alarm_rate"
    classes = list(compress(class_names(model), point.is_caught))
    return {"classes": classes} | {name: getattr(point, name) for name in names}


def _extractor_words(model: Any) -> str:
    return "; ".join(map(_network_words, model.union_.extractors, model.union_.sizings))


def _network_words(network: Any, sizing: Any) -> str:
    if not hasattr(network, "filters_"):
        return f"{network.describe()} at {sizing}"
    settings = network.settings()
    kind = "given" if isinstance(settings.filters, list) else settings.filters.replace("pca", "PCA")
    words = [
        f"{n} {kind} filters of {k1}x{k2}"
        for n, (k1, k2) in zip(settings.n_filters, settings.patches, strict=True)
    ]
    if settings.pooling == "image":
        words.append("one histogram an image")
    else:
        words.append("blocks of {}x{}".format(*settings.block))
        words.append(f"overlap {network.block_overlap:g}")
    if settings.pooling == "pyramid":
        words.append("a spatial pyramid")
    return f"{network.describe()} at {sizing}: {', '.join(words)}"


def _validation_words(model: Any) -> str:
    if (found := model.validation_) is None:
        reason = "no image could be held out" if model.validate else "it was turned off"
        return f"none: {reason}"
    words = accuracy_words(found, count(found.n_images, "held-out image"))
    if found.n_classes < len(model.classes_):
        words += f" from only {found.n_classes} of the {len(model.classes_)} classes"
    return words


def _compressed_size(model: Any) -> int | None:
    return None if model.compressor_ is None else int(model.head_.n_features_in_)


def _settings(estimator: Any) -> dict[str, Any]:
    settings = estimator.get_params()
    if not isinstance(settings.get("filters", ""), str):
        settings["filters"] = "given"
    return {name: _plain(settings[name]) for name in sorted(settings.keys() - {"n_jobs", "device"})}


def _plain(value: Any) -> Any:
    """A value that JSON can hold. Another library's estimator may have settings of any type."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, dict):
        return {str(key): _plain(own) for key, own in value.items()}
    is_number = isinstance(value, float) and np.isfinite(value)
    return value if is_number or isinstance(value, str | int | None) else repr(value)
