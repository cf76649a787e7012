"""eigenlens inspect"""

from typing import Annotated

from eigenlens.cli import options
from eigenlens.cli.terminal import note, say, say_json, say_table

EXAMPLE = "eigenlens inspect photos.model --plot filters.png"


def inspect(
    model_file: options.Model,
    plot: Annotated[
        str | None, options.option("FILE", "Draw the filters: .png, .jpg, .svg or .pdf.")
    ] = None,
    as_json: options.Json = False,
    quiet: options.Quiet = False,
) -> None:
    """Describe a model, and plot its filters."""
    from pathlib import Path

    from eigenlens.cli.outputs import check_outputs
    from eigenlens.cli.running import load_classifier, running
    from eigenlens.report.description import model_facts, model_summary
    from eigenlens.storage.model_file import read_versions

    with running(quiet=quiet):
        check_outputs([], [model_file], figure=plot)
        model, versions = load_classifier(model_file), read_versions(model_file)
        facts, n_bytes = model_facts(model), Path(model_file).stat().st_size
        if plot is not None:
            from eigenlens.report.rendering import filters_figure, save_figure

            save_figure(filters_figure(model), plot)
            note(f"Wrote {plot}")
        if as_json:
            say_json({**facts, **versions._asdict(), "n_bytes": n_bytes})
            return
        written = f"format {versions.format_version}, from eigenlens {versions.library_version}"
        networks = ", ".join("{name} at {size}".format(**entry) for entry in facts["networks"])
        file = f"{n_bytes / 1e6:.2f} MB, {written}"
        say_table([*model_summary(model), ("Networks", networks), ("File", file)], "<<")
        say()
        counts = zip(facts["classes"], facts["class_counts"], strict=True)
        say_table([("Class", "Images"), *counts], "<>")
