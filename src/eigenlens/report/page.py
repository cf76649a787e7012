"""The report: one HTML page that needs no other file, no network and no script."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jinja2

from eigenlens import __version__
from eigenlens._core.text import count, percent, printable
from eigenlens.evaluation.audit import Conflict, Suspect
from eigenlens.evaluation.scores import Evaluation, Skipped
from eigenlens.report import rendering
from eigenlens.report.description import filter_banks, model_summary
from eigenlens.report.thumbnails import thumbnails
from eigenlens.storage.atomic import atomic_write

_MOST_MISTAKES = 48
_MOST_SUSPECTS = 240
_MOST_CONFLICTS = 40
_MOST_COPIES = 6


class Training(NamedTuple):
    """What only a model fresh from training can tell."""

    held_out: Evaluation | None
    suspects: Sequence[Suspect]
    conflicts: Sequence[Conflict]
    skipped: Sequence[Skipped]


def write_report(
    path: str,
    model: Any,
    *,
    title: str,
    test: Evaluation | None,
    training: Training | None = None,
) -> None:
    """Show the scores on ``test``, or else those on the held-out training images."""
    scores = training.held_out if test is None and training else test
    mistakes = [] if test is None else test.mistakes[:_MOST_MISTAKES].tolist()
    suspects = training.suspects[:_MOST_SUSPECTS] if training else []
    conflicts = training.conflicts[:_MOST_CONFLICTS] if training else []
    pictured = [
        *(() if test is None else test.paths[mistakes]),
        *(suspect.path for suspect in suspects),
        *(path for conflict in conflicts for path in conflict.paths[:_MOST_COPIES]),
    ]
    figures = {
        "confusion": rendering.confusion_figures(scores) if scores else [],
        "calibration": [rendering.calibration_figure(scores)] if scores else [],
        "filters": [rendering.filters_figure(model)] if filter_banks(model) else [],
    }
    page = _template().render(
        title=Path(title).name,
        version=__version__,
        summary=model_summary(model),
        scores=scores,
        test=test,
        training=training,
        mistakes=mistakes,
        suspects=suspects,
        conflicts=conflicts,
        most_copies=_MOST_COPIES,
        skipped=[*(training.skipped if training else ()), *(test.skipped if test else ())],
        thumbnails=thumbnails(model, pictured),
        figures={name: list(map(rendering.figure_url, own)) for name, own in figures.items()},
    )
    with atomic_write(path, "w") as file:
        file.write(page)


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("eigenlens.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: printable(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        percent=percent, counted=count, file_name=lambda path: Path(path).name
    )
    return environment.get_template("page.html")
