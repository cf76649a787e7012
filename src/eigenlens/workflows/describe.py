"""What a model is, and what it was trained on."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from eigenlens._core.cautions import Caution
from eigenlens._core.results import Result, Table
from eigenlens._core.text import class_names
from eigenlens.evaluation.description import model_facts, model_summary
from eigenlens.storage.model_file import load, read_versions
from eigenlens.workflows.kinds import kind_of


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
    classes: Table | None = None

    @property
    def cautions(self) -> list[Caution]:  # type: ignore[override]
        return list(getattr(self.model, "cautions_", ()))

    def tables(self) -> list[Table]:
        """:meta private:"""
        return [Table(self.summary, "<<"), *filter(None, [self.classes])]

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
    if not isinstance(model, str | os.PathLike):
        return _describe_fitted(model)
    found, versions = _describe_fitted(load(model)), read_versions(model)
    n_bytes = Path(model).stat().st_size
    written = f"format {versions.format_version}, from eigenlens {versions.library_version}"
    return replace(
        found,
        values=found.values | versions._asdict() | {"n_bytes": n_bytes},
        summary=[*found.summary, ("File", f"{n_bytes / 1e6:.2f} MB, {written}")],
    )


def _describe_fitted(model: Any) -> Description:
    kind = kind_of(model, "describe", "ImageClassifier", "AnomalyDetector", "SceneClassifier")
    if kind == "AnomalyDetector":
        from eigenlens.evaluation.anomalies import detector_facts, detector_summary

        return Description(model, detector_facts(model), detector_summary(model))
    if kind == "SceneClassifier":
        from eigenlens.evaluation.scene_description import scene_classes, scene_facts, scene_summary

        return Description(model, scene_facts(model), scene_summary(model), scene_classes(model))
    counts = list(zip(class_names(model), model.class_counts_.tolist(), strict=True))
    classes = Table(counts, "<>", ("Class", "Images"))
    return Description(model, model_facts(model), model_summary(model), classes)
