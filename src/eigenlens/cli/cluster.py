"""eigenlens cluster"""

from typing import Annotated

import typer

from eigenlens._core.errors import InputError
from eigenlens.cli import options
from eigenlens.cli.options import choice, option, read_numbers
from eigenlens.cli.terminal import INCOMPLETE, note, say_json, warn_of_skipped

EXAMPLE = "eigenlens cluster unsorted/ -k 5 -o clusters.csv"


def cluster(
    paths: options.Paths,
    k: Annotated[int, option("N", "The number of clusters.", "--clusters", "-k")],
    output: options.CsvOutput = None,
    features: Annotated[
        str, choice("auto texture edges layout color pixels", "What to compare (auto).")
    ] = "auto",
    method: Annotated[
        str, choice("neighbors ridge shape rssc", "How to cluster (neighbors).")
    ] = "neighbors",
    rounds: Annotated[int | None, option("N", "The most rounds with a learned transform.")] = None,
    seed: Annotated[int, option("N", "For k-means (0).")] = 0,
    bands: Annotated[str | None, option("LIST", "The channels to use, from 1: 4,3,2.")] = None,
    exclude: options.Exclude = None,
    as_json: options.Json = False,
    quiet: options.Quiet = False,
    jobs: options.Jobs = -1,
    device: options.Device = "cpu",
    scheduler: options.Scheduler = None,
) -> None:
    """Sort unlabelled images into clusters."""
    import numpy as np

    from eigenlens._core.checks import check_integer, check_option
    from eigenlens._core.results import unreadable_facts
    from eigenlens.cli.inputs import image_paths
    from eigenlens.cli.running import running
    from eigenlens.models.clusterer import FEATURES, METHODS, ImageClusterer
    from eigenlens.storage.outputs import check_outputs, csv_output

    with running(quiet=quiet, jobs=jobs, scheduler=scheduler):
        check_option("--features", features, ("auto", *FEATURES))
        check_option("--method", method, METHODS)
        clusterer = ImageClusterer(
            check_integer("-k", k),
            features=features,
            method=method,
            max_iter=None if rounds is None else check_integer("--rounds", rounds, 0),
            skip_unreadable=True,
            bands=None if bands is None else read_numbers("--bands", bands),
            random_state=check_integer("--seed", seed, 0, 2**32 - 1),
            n_jobs=jobs,
            device=device,
        )
        images = list(image_paths(paths, exclude))
        distinct = list(dict.fromkeys(images))
        if k > len(distinct):
            raise InputError(f"-k asks for {k} clusters, but the images number {len(distinct)}.")
        check_outputs({"table": output}, paths, lambda: images)
        labels = clusterer.fit_predict(distinct)
        sizes = np.bincount(labels[labels >= 0]).tolist()
        warn_of_skipped(clusterer.skipped_)
        compared = clusterer.features_
        note(f"Compared the images by {FEATURES[compared]} (--features {compared}).")
        note(f"Images in each cluster: {', '.join(map(str, sizes))}")
        by_path = {
            p: label for p, label in zip(distinct, labels.tolist(), strict=True) if label >= 0
        }
        rows = [(path, by_path.get(path)) for path in images]
        if output is not None or not as_json:
            with csv_output(output, ("path", "cluster")) as write:
                write(rows)
        if as_json:
            clusters = [{"path": path, "cluster": label} for path, label in rows]
            facts = {"n_images": len(images), "features": compared, "sizes": sizes}
            say_json(facts | unreadable_facts(clusterer.skipped_) | {"clusters": clusters})
    if clusterer.skipped_:
        raise typer.Exit(INCOMPLETE)
