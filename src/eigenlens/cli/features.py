"""eigenlens features"""

from typing import Annotated

import typer

from eigenlens.cli import options
from eigenlens.cli.terminal import INCOMPLETE, note, say_json, warn_of_skipped

EXAMPLE = "eigenlens features photos.model new/ -o features.npz"


def features(
    model_file: options.Model,
    paths: options.Paths,
    output: Annotated[str, options.option("FILE", "The .npz file to write.", "--output", "-o")],
    sparse: Annotated[
        bool, options.option(None, "Write a matrix for scipy.sparse.load_npz.", "--sparse")
    ] = False,
    exclude: options.Exclude = None,
    path_column: options.PathColumn = None,
    as_json: options.Json = False,
    quiet: options.Quiet = False,
    jobs: options.Jobs = -1,
    device: options.Device = "cpu",
    scheduler: options.Scheduler = None,
) -> None:
    """Export the features that a model sees, for other tools."""
    from eigenlens import export_features
    from eigenlens.cli.running import load_classifier, running
    from eigenlens.datasets.find import iter_images
    from eigenlens.storage.outputs import check_outputs

    with running(quiet=quiet, jobs=jobs, scheduler=scheduler):
        images = list(iter_images(paths, exclude=exclude, path_column=path_column))
        check_outputs({"features": output}, [model_file, *paths], lambda: images)
        model = load_classifier(model_file, jobs=jobs, device=device)
        result = export_features(model, images, output, sparse=sparse)
        warn_of_skipped(result.skipped)
        note(f"Wrote {result.n_images:,} x {result.n_features:,} features to {output}")
        if as_json:
            say_json(result.as_json())
    if result.skipped:
        raise typer.Exit(INCOMPLETE)
