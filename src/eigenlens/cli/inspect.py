"""eigenlens inspect"""

from typing import Annotated

from eigenlens.cli import options
from eigenlens.cli.terminal import note, tell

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
    from eigenlens import describe
    from eigenlens.cli.running import running
    from eigenlens.storage.outputs import check_outputs

    with running(quiet=quiet):
        check_outputs({"picture": plot}, [model_file])
        description = describe(model_file)
        if plot is not None:
            from eigenlens.report.rendering import filters_figure, save_figure

            save_figure(filters_figure(description.model), plot)
            note(f"Wrote {plot}")
        tell(description, as_json)
