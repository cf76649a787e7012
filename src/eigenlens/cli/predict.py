"""eigenlens predict"""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from eigenlens._core.errors import InputError
from eigenlens._core.text import count
from eigenlens.cli import options
from eigenlens.cli.terminal import INCOMPLETE, note, warn, warn_of_cautions

EXAMPLE = "eigenlens predict photos.model new/ -o labels.csv"

_LONGEST_LINE = 2**17  # bytes, which is more than any system's longest path


def predict(
    model_file: options.Model,
    paths: Annotated[
        list[str],
        options.argument("PATH...", "Images, folders or CSV lists; or - for paths on stdin."),
    ],
    output: options.CsvOutput = None,
    probabilities: Annotated[
        bool, options.option(None, "Add each class's probability.", "--probabilities", "-p")
    ] = False,
    heatmaps: Annotated[
        str | None,
        options.option("FOLDER", "Draw each image's evidence or anomalies, as PNG files."),
    ] = None,
    exclude: options.Exclude = None,
    path_column: options.PathColumn = None,
    as_json: options.Json = False,
    quiet: options.Quiet = False,
    jobs: options.Jobs = -1,
    device: options.Device = "cpu",
    scheduler: options.Scheduler = None,
) -> None:
    """Label images, and flag the unfamiliar ones."""
    import eigenlens
    from eigenlens.cli.rows import RowWriter
    from eigenlens.cli.running import load_model, running
    from eigenlens.datasets.find import iter_images
    from eigenlens.storage.outputs import check_outputs

    is_live = "-" in paths
    if is_live and len(paths) > 1:
        raise InputError("Give either - for paths on stdin or other paths, not both.")
    if heatmaps is not None and any(
        Path(heatmaps).resolve().is_relative_to(Path(path).resolve()) for path in paths
    ):
        raise InputError(f"--heatmaps {heatmaps} lies among the images, and would be read as more.")
    # Bars would garble rows on the same terminal, and flicker at each line of stdin.
    has_bars = not (is_live or (sys.stdout.isatty() and (as_json or not output)))
    with running(quiet=quiet, jobs=jobs, scheduler=scheduler, has_bars=has_bars):
        find = partial(iter_images, paths, exclude=exclude, path_column=path_column)
        batches = _batches_on_stdin(exclude) if is_live else [find()]
        check_outputs({"table": output}, [model_file, *paths], tuple if is_live else find)
        model = load_model(model_file, jobs=jobs, device=device)
        told: set[str] = set()
        with ExitStack() as files:
            result = eigenlens.predict(
                model,
                probabilities=probabilities,
                heatmaps=heatmaps,
                on_rows=lambda rows: writer.write(rows),
            )
            writer = RowWriter(result, output, as_json, files)
            if is_live:  # the header tells the other program that the model is ready
                writer.start()
            for batch in batches:
                result.add(batch)
                if is_live:  # the end may be days away
                    _warn_once(result, told)
            writer.finish()
        _note_totals(result, output)
        _warn_once(result, told)
    if result.n_unreadable:
        raise typer.Exit(INCOMPLETE)


def _batches_on_stdin(exclude: list[str] | None) -> Iterator[list[str]]:
    """The paths that have arrived, as soon as there is one: a quick writer gets whole chunks."""
    from eigenlens.datasets.exclusion import Exclusion

    stdin: Any = sys.stdin
    exclusion, rest, is_open = Exclusion(exclude), b"", stdin is not None
    while is_open:
        is_open = bool(arrived := stdin.buffer.read1())
        *lines, rest = (rest + (arrived or b"\n")).split(b"\n")
        if len(rest) > _LONGEST_LINE:
            raise InputError("stdin must have one path on each line, but a line has no end.")
        paths = (os.fsdecode(line).removeprefix("\ufeff").removesuffix("\r") for line in lines)
        if batch := [p for p in paths if p.strip() and not exclusion.matches(Path(p).name, p)]:
            yield batch


def _warn_once(result: Any, told: set[str]) -> None:
    cautions = [caution for caution in result.cautions if caution.kind not in told]
    told.update(caution.kind for caution in cautions)
    warn_of_cautions(cautions)


def _note_totals(result: Any, output: str | None) -> None:
    if output is not None:
        note(f"Wrote {count(result.n_images, 'row')} to {output}")
    for remark in result.remarks():
        note(remark)
    if result.n_unreadable:
        warn(f"Could not label {count(result.n_unreadable, 'image')}.")
