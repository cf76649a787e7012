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
    method: Annotated[str, choice("ridge shape rssc", "The inner method (ridge).")] = "ridge",
    rounds: Annotated[int, option("N", "The most rounds with a learned transform (3).")] = 3,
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
    from collections import Counter
    from itertools import islice

    from eigenlens._core.checks import check_integer, check_option
    from eigenlens._core.devices import check_device
    from eigenlens.cli.inputs import image_paths
    from eigenlens.cli.outputs import check_outputs, csv_output
    from eigenlens.cli.running import running
    from eigenlens.models.clusterer import KINDS, describe_images
    from eigenlens.subspace.clustering import DEFAULT_ALPHAS, MAX_SAMPLES, LowRankSubspaceClustering

    with running(quiet=quiet, jobs=jobs, scheduler=scheduler):
        check_option("--features", features, ("auto", *KINDS))
        check_option("--method", method, DEFAULT_ALPHAS)
        check_device(device)
        clustering = LowRankSubspaceClustering(
            n_clusters=check_integer("-k", k),
            method=method,
            max_iter=check_integer("--rounds", rounds, 0),
            random_state=check_integer("--seed", seed, 0, 2**32 - 1),
        )
        images = list(islice(image_paths(paths, exclude), MAX_SAMPLES + 1))
        if len(images) > MAX_SAMPLES:
            raise InputError(f"Clustering takes at most {MAX_SAMPLES:,} images: name fewer.")
        distinct = list(dict.fromkeys(images))
        if k > len(distinct):
            raise InputError(f"-k asks for {k} clusters, but the images number {len(distinct)}.")
        check_outputs([output], paths, lambda: images)
        chosen = None if bands is None else read_numbers("--bands", bands)
        found = describe_images(distinct, features, bands=chosen, n_jobs=jobs, device=device)
        warn_of_skipped(found.skipped)
        note(f"Comparing the images by {KINDS[found.kind]} (--features {found.kind}).")
        labels = clustering.fit_predict(found.features).tolist()
        sizes = [size for _, size in sorted(Counter(labels).items())]
        note(f"Images in each cluster: {', '.join(map(str, sizes))}")
        by_path = dict(zip(found.paths, labels, strict=True))
        rows = [(path, by_path.get(path)) for path in images]
        if output is not None or not as_json:
            with csv_output(output, ("path", "cluster")) as write:
                write(rows)
        if as_json:
            say_json(
                {
                    "n_images": len(images),
                    "n_unreadable": len(found.skipped),
                    "features": found.kind,
                    "sizes": sizes,
                    "clusters": [{"path": path, "cluster": label} for path, label in rows],
                }
            )
    if found.skipped:
        raise typer.Exit(INCOMPLETE)
