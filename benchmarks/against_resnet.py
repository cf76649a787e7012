"""``eigenlens train`` and ``predict`` against a frozen ResNet-18, as whole processes in one run."""

import argparse
import csv
import json
import statistics
import sys
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import eigenlens
from benchmarks import harness
from benchmarks.harness import run_process, stopwatch
from benchmarks.rivals import resnet
from benchmarks.rivals.folders import image_files

RESNET = [sys.executable, "-m", "benchmarks.rivals.resnet"]
# The label, the key, its unit and its decimals.
MEASURES = [
    ("Train and test (s)", "train_seconds", 1, 1),
    ("Peak memory of that (GB)", "train_peak", 1e9, 2),
    ("Predict {n_files:,} files (s)", "predict_seconds", 1, 1),
    ("Peak memory of that (GB)", "predict_peak", 1e9, 2),
    ("One file in a loaded model (ms)", "one_seconds", 1e-3, 1),
]


def time_commands(program: list[Any], folder: Path, model: Path, *flags: str) -> dict[str, Any]:
    train = run_process(
        [*program, "train", folder / "train", "--test", folder / "test", "-o", model, *flags]
    )
    output = model.with_suffix(".csv")
    predict = run_process([*program, "predict", model, folder, "-o", output])
    with output.open(encoding="utf-8", newline="") as file:
        n_files = len(list(csv.DictReader(file)))
    if n_files != (n_present := len(image_files(folder))):
        raise RuntimeError(f"{program} labelled {n_files} files of {n_present}.")
    return {
        "accuracy": json.loads(train.stdout)["accuracy"],
        "n_files": n_files,
        "train_seconds": train.seconds,
        "train_peak": train.peak_bytes,
        "predict_seconds": predict.seconds,
        "predict_peak": predict.peak_bytes,
    }


def time_one_file(predict: Callable[[list[Path]], Any], folder: Path) -> float:
    """The median over different files, decoding included."""
    paths = image_files(folder / "test")[:200]
    return statistics.median(stopwatch(partial(predict, [path]))[1] for path in paths)


def compare(folder: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    with tempfile.TemporaryDirectory() as scratch:
        our_file, their_file = Path(scratch, "ours.model"), Path(scratch, "theirs.npz")
        # Untimed first uses bring the weights, the compiled kernels and the files into the caches.
        resnet.layers()
        time_ours = partial(time_commands, harness.eigenlens_command(), folder, our_file, "--json")
        time_ours()
        # Our runs are short enough for a passing load to skew one, so they surround the rival's.
        runs = [time_ours() for _ in range(3)]
        theirs = time_commands(RESNET, folder, their_file)
        runs += [time_ours() for _ in range(2)]
        ours = {key: statistics.median(run[key] for run in runs) for key in runs[0]}
        our_model = eigenlens.load(our_file)
        with np.load(their_file) as arrays:
            their_model = dict(arrays)
    ours["one_seconds"] = time_one_file(our_model.predict, folder)
    theirs["one_seconds"] = time_one_file(
        lambda paths: resnet.predict(their_model, resnet.embed(resnet.decode(paths[0])[None])),
        folder,
    )
    return ours, theirs


def table(ours: dict[str, Any], theirs: dict[str, Any]) -> str:
    rows = [
        [
            label.format(**ours),
            *(f"{side[key] / unit:.{digits}f}" for side in (ours, theirs)),
            f"{theirs[key] / ours[key]:.1f}",
        ]
        for label, key, unit, digits in MEASURES
    ]
    rows.append(["Accuracy (%)", *(f"{100 * side['accuracy']:.1f}" for side in (ours, theirs)), ""])
    return harness.markdown_table(["", "eigenlens", "ResNet-18 probe", "Ratio"], rows)


def main(words: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--set", default="ucmerced", help="a name under folders/")
    name = parser.parse_args(words).set
    sides = compare(harness.data_path("folders", name))
    harness.Store("against_resnet").put((name,), sides)
    print(harness.hardware(), table(*sides), sep="\n\n")
    if name == "ucmerced":
        harness.update_page(harness.ROOT / "docs" / "results-default.md", {"resnet": table(*sides)})


if __name__ == "__main__":
    main()
