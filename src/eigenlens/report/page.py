"""A report: one HTML page that needs no other file, no network and no script."""

from collections.abc import Iterable, Sequence
from pathlib import PurePath
from typing import Any

import jinja2

from eigenlens import __version__
from eigenlens._core.results import Skipped
from eigenlens._core.text import count, percent, printable
from eigenlens.evaluation.scores import interval_words
from eigenlens.storage.atomic import StrPath, atomic_write, check_writable


def write_page(
    path: StrPath,
    template: str,
    *,
    title: str,
    summary: Iterable[tuple[str, str]],
    results: Sequence[Any],
    **values: Any,
) -> None:
    """Fill a template that extends base.html in the blocks ``totals`` and ``sections``.

    The base shows ``summary``, and the cautions and the unusable images of ``results``, each of
    which has its `NamedImages` as ``images``.
    """
    check_writable(path, kind="report")
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("eigenlens.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: printable(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(percent=percent, counted=count, interval=interval_words)
    page = environment.get_template(template).render(
        title=PurePath(title).name,
        version=__version__,
        summary=summary,
        cautions=dict.fromkeys(caution for result in results for caution in result.cautions),
        skipped=[
            Skipped(result.images.short_name(image.path), image.reason)
            for result in results
            for image in result.skipped
        ],
        **values,
    )
    with atomic_write(path, "w") as file:
        file.write(page)
