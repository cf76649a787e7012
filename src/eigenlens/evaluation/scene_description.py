"""A scene's classifier in plain values and plain words."""

from typing import Any

from eigenlens._core.results import Table
from eigenlens._core.text import class_names, count, percent
from eigenlens.evaluation.scores import interval_words


def scene_facts(model: Any) -> dict[str, Any]:
    """The JSON of ``train --labels`` and of ``inspect``."""
    facts = {
        "kind": "scene",
        "classes": class_names(model),
        "class_counts": model.class_counts_.tolist(),
        "n_bands": model.surroundings_.n_bands,
        "bands": None if model.bands is None else [*map(int, model.bands)],
        "window_size": model.window_size_,
        "validation": None,
    }
    if (found := model.validation_) is not None:
        facts["validation"] = {
            "accuracy": found.accuracy,
            "accuracy_interval": list(found.accuracy_interval),
            "chance": _chance(model),
            "mean_iou": found.mean_iou,
            "iou": found.iou.tolist(),
            "held_out": found.held_out,
            "n_groups": found.n_groups,
        }
    return facts


def scene_summary(model: Any) -> list[tuple[str, str]]:
    """What the model sees and how well it is expected to do."""
    size, found = model.window_size_, model.validation_
    sees = "alone" if size == 1 else f"in a window of {size}x{size} px"
    summary = [("Model", f"each pixel's {count(model.surroundings_.n_bands, 'band')}, {sees}")]
    if found is None:
        summary.append(("Estimate", "none: the labels lie too close together to hold any out"))
    else:
        summary += [
            ("Held out", f"{count(found.n_groups, found.held_out)}, sharing no window"),
            (
                "Accuracy",
                f"{percent(found.accuracy)} (95% interval {interval_words(found.accuracy_interval)}"
                f"; chance {percent(_chance(model))})",
            ),
            ("Mean IoU", percent(found.mean_iou)),
        ]
    return summary


def scene_classes(model: Any) -> Table:
    """Each class with its value in a map, its labelled pixels and its estimate."""
    ious = [None] * len(model.classes_) if model.validation_ is None else model.validation_.iou
    classes = zip(class_names(model), model.class_counts_, ious, strict=True)
    rows = [(name, i, f"{n:,}", percent(iou)) for i, (name, n, iou) in enumerate(classes, 1)]
    return Table(rows, "<>>>", ("Class", "Value", "Pixels", "IoU"))


def _chance(model: Any) -> float:
    return float(model.class_counts_.max() / model.class_counts_.sum())
