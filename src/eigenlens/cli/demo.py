"""eigenlens demo"""

from pathlib import Path
from typing import Annotated, Any

from eigenlens._core.errors import InputError
from eigenlens.cli import options
from eigenlens.cli.terminal import note, say_table

EXAMPLE = "eigenlens demo --keep tiles"


def demo(
    keep: Annotated[
        str | None, options.option("FOLDER", "Keep the images and the models in this new folder.")
    ] = None,
    report: options.Report = None,
    as_json: options.Json = False,
    quiet: options.Quiet = False,
    jobs: options.Jobs = -1,
) -> None:
    """Classify tiles of real photographs, and find defects in drawn parts, offline."""
    from tempfile import TemporaryDirectory

    from eigenlens import ImageClassifier
    from eigenlens.cli.running import running
    from eigenlens.cli.training import find_training_data, train_and_tell
    from eigenlens.datasets.photographs import TILE, write_demo_tiles
    from eigenlens.storage.outputs import check_outputs

    with running(quiet=quiet, jobs=jobs), TemporaryDirectory() as scratch:
        folder = Path(scratch if keep is None else keep)
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise InputError(f"--keep needs a new or empty folder, but {folder} is not one.")
        folder.mkdir(parents=True, exist_ok=True)
        model_file = None if keep is None else str(folder / "demo.model")
        check_outputs({"model": model_file, "report": report}, [])
        note(f"Which of three photographs is a tile of {TILE}x{TILE} px from?")
        note("Training and test tiles come from separate regions of each photograph.")
        write_demo_tiles(folder)
        data = find_training_data(
            [str(folder / "train")],
            str(folder / "test"),
            group_by="subfolder",
            exclude=None,
            label_pattern=None,
        )
        facts, summary = _find_defects(folder / "washers", jobs, is_kept=keep is not None)
        # The class is the photograph, so its compression is no shortcut.
        classifier = ImageClassifier(sensitive_to=["grain"], n_jobs=jobs)
        train_and_tell(classifier, data, model_file, report, as_json, also={"anomaly": facts})
        if not as_json:
            say_table([("", ""), *summary], "<<")
        note("Now on your own images, one folder a class: eigenlens train FOLDER -o my.model")
        note("Or on good parts alone: eigenlens train FOLDER --anomaly -o my.model")


def _find_defects(folder: Path, jobs: int, is_kept: bool) -> tuple[dict[str, Any], list[Any]]:
    """What a detector makes of the washers, for the JSON and for people."""
    import eigenlens
    from eigenlens.datasets.washers import write_demo_washers

    write_demo_washers(folder)
    good, _ = eigenlens.find_images(folder, split="train")
    paths, labels = eigenlens.find_images(folder, split="test")
    detector = eigenlens.AnomalyDetector(n_jobs=jobs).fit(good)
    scores: Any = eigenlens.evaluate(detector, paths, labels)
    worst = paths[scores.positions[scores.scores.argmax()]]
    maps = folder.parent / "heatmaps" if is_kept else None
    (found,) = eigenlens.predict(detector, [worst], heatmaps=maps).rows
    summary = [
        ("Defects", f"in drawn washers, after learning from {len(good)} good ones"),
        *scores.summary(),
        ("Worst", f"{Path(worst).relative_to(folder)}, in the box {found.regions[0].box}"),
    ]
    if is_kept:
        eigenlens.save(detector, folder.parent / "washers.model")
        summary.append(("Heat map", found.heatmap))
    return scores.as_json() | {"regions": [one._asdict() for one in found.regions]}, summary
