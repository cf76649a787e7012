"""What a model is, and what it was trained on."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from eigenlens._core.cautions import Caution
from eigenlens._core.errors import InputError
from eigenlens._core.results import Result, Table
from eigenlens.evaluation.anomalies import detector_facts, detector_summary
from eigenlens.evaluation.description import model_facts, model_summary
from eigenlens.evaluation.scene_description import scene_classes, scene_facts, scene_summary
from eigenlens.models.anomaly import AnomalyDetector
from eigenlens.models.classifier import ImageClassifier
from eigenlens.storage.model_file import load, read_versions


@dataclass(frozen=True, eq=False, repr=False)
class Description(Result):
    """A model in plain values and plain words, from `describe`.

    Attributes
    ----------
    model : estimator
    values : dict
        The keys of ``eigenlens inspect --json``.
    summary : list of (str, str)
        Headings and sentences.
    cautions : list of Caution
        What training found.
    """

    model: Any
    values: dict[str, Any]
    summary: list[tuple[str, str]]

    @property
    def cautions(self) -> list[Caution]:  # type: ignore[override]
        return list(getattr(self.model, "cautions_", ()))

    def tables(self) -> list[Table]:
        """:meta private:"""
        tables = [Table(self.summary, "<<")]
        if hasattr(self.model, "surroundings_"):
            tables.append(scene_classes(self.model))
        elif "class_counts" in self.values:
            counts = zip(self.values["classes"], self.values["class_counts"], strict=True)
            tables.append(Table(list(counts), "<>", ("Class", "Images")))
        return tables

    def facts(self) -> dict[str, Any]:
        """:meta private:"""
        return self.values


def describe(model: Any) -> Description:
    """Tell what a model is, what it was trained on and how well it is expected to do.

    Parameters
    ----------
    model : fitted ImageClassifier, AnomalyDetector or SceneClassifier, or path
        Of a model file, its format and size are told too.

    Returns
    -------
    description : Description
        ``as_json()`` gives it as a dict. It shows itself in a notebook.
    """
    if hasattr(model, "surroundings_"):
        return Description(model, scene_facts(model), scene_summary(model))
    if not isinstance(model, str | os.PathLike):
        if is_detector(model, "describe"):
            return Description(model, detector_facts(model), detector_summary(model))
        return Description(model, model_facts(model), model_summary(model))
    found, versions, n_bytes = (
        describe(load(model)),
        read_versions(model),
        Path(model).stat().st_size,
    )
    written = f"format {versions.format_version}, from eigenlens {versions.library_version}"
    return Description(
        found.model,
        found.values | versions._asdict() | {"n_bytes": n_bytes},
        [*found.summary, ("File", f"{n_bytes / 1e6:.2f} MB, {written}")],
    )


def is_detector(model: Any, caller: str) -> bool:
    """Whether a model is a fitted detector. All else but a fitted classifier is refused."""
    if not isinstance(model, AnomalyDetector):
        check_classifier(model, caller)
    elif not hasattr(model, "threshold_"):
        raise InputError(f"{caller} takes a fitted model: call its fit first.")
    return isinstance(model, AnomalyDetector)


def check_classifier(model: Any, caller: str) -> None:
    """Refuse anything but a fitted image classifier."""
    if not isinstance(model, ImageClassifier):
        is_path = isinstance(model, str | os.PathLike)
        hint = ": open a model file with eigenlens.load" if is_path else ""
        raise InputError(f"{caller} takes an image model, not a {type(model).__name__}{hint}.")
    if not hasattr(model, "classes_"):
        raise InputError(f"{caller} takes a fitted model: call its fit first.")
