"""eigenlens demo"""

from typing import Annotated

from eigenlens._core.errors import InputError
from eigenlens.cli import options
from eigenlens.cli.terminal import note

EXAMPLE = "eigenlens demo --keep tiles"


def demo(
    keep: Annotated[
        str | None, options.option("FOLDER", "Keep the tiles and the model in this new folder.")
    ] = None,
    report: options.Report = None,
    as_json: options.Json = False,
    quiet: options.Quiet = False,
    jobs: options.Jobs = -1,
) -> None:
    """Train and test on tiles of real photographs, offline."""
    from pathlib import Path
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
        train_and_tell(ImageClassifier(n_jobs=jobs), data, model_file, report, as_json)
        note("Now on your own images, one folder a class: eigenlens train FOLDER -o my.model")
