"""A classifier's report."""

from typing import Any

from eigenlens.evaluation.description import filter_banks, model_summary
from eigenlens.report import rendering
from eigenlens.report.evidence import evidence_by_position
from eigenlens.report.page import write_page
from eigenlens.report.thumbnails import thumbnails
from eigenlens.storage.atomic import StrPath

_MOST_MISTAKES = 48
_MOST_SUSPECTS = 240
_MOST_CONFLICTS = 40
_MOST_COPIES = 6


def write_report(
    path: StrPath, model: Any, *, title: str, test: Any = None, training: Any = None
) -> None:
    """Show the evaluation ``test``, or else the held-out scores of the audit ``training``."""
    scores = test or training.held_out
    values: dict[str, Any] = {}
    if test:
        mistakes = test.mistakes[:_MOST_MISTAKES].tolist()
        positions = test.positions[mistakes]
        maps = evidence_by_position(model, test.images.source, positions, test.predicted[mistakes])
        pictures = thumbnails(model, test.images, positions, maps)
        values |= {"mistakes": mistakes, "test_pictures": pictures, "shows_evidence": bool(maps)}
    if training:
        suspects = training.suspects[:_MOST_SUSPECTS]
        conflicts = training.conflicts[:_MOST_CONFLICTS]
        pictured = [suspect.position for suspect in suspects]
        pictured += [one for conflict in conflicts for one in conflict.positions[:_MOST_COPIES]]
        values |= {
            "suspects": suspects,
            "conflicts": conflicts,
            "most_copies": _MOST_COPIES,
            "training_pictures": thumbnails(model, training.images, pictured),
        }
    figures = {
        "confusion": rendering.confusion_figures(scores) if scores else [],
        "roc": rendering.roc_figures(scores) if scores else [],
        "calibration": [rendering.calibration_figure(scores)] if scores else [],
        "filters": [rendering.filters_figure(model)] if filter_banks(model) else [],
    }
    write_page(
        path,
        "classifier.html",
        title=title,
        summary=[*model_summary(model), *(test.summary() if test else ())],
        results=[result for result in (training, test) if result],
        scores=scores,
        test=test,
        training=training,
        figures={name: list(map(rendering.figure_url, own)) for name, own in figures.items()},
        **values,
    )
