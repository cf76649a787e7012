"""eigenlens predict"""

from typing import Annotated

import typer

from eigenlens.cli import options
from eigenlens.cli.terminal import INCOMPLETE

EXAMPLE = "eigenlens predict photos.model new/ -o labels.csv"


def predict(
    model_file: options.Model,
    paths: options.Paths,
    output: options.CsvOutput = None,
    probabilities: Annotated[
        bool, options.option(None, "Add each class's probability.", "--probabilities", "-p")
    ] = False,
    exclude: options.Exclude = None,
    as_json: options.Json = False,
    quiet: options.Quiet = False,
    jobs: options.Jobs = -1,
    device: options.Device = "cpu",
    scheduler: options.Scheduler = None,
) -> None:
    """Label images, and flag the unfamiliar ones."""
    from eigenlens.cli.inputs import image_paths
    from eigenlens.cli.labelling import write_predictions
    from eigenlens.cli.outputs import check_outputs
    from eigenlens.cli.running import load_classifier, running

    with running(quiet=quiet, jobs=jobs, scheduler=scheduler, prints_rows=as_json or not output):
        images = image_paths(paths, exclude)
        check_outputs([output], [model_file, *paths], lambda: image_paths(paths, exclude))
        model = load_classifier(model_file, jobs=jobs, device=device)
        tally = write_predictions(model, images, output, as_json, probabilities)
        tally.tell(model, output)
    if tally.n_unreadable:
        raise typer.Exit(INCOMPLETE)
