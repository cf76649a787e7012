"""The default's speed against ResNet-18 in int8 under ONNX Runtime, taking turns in one run."""

import os
import statistics
import sys
import tempfile
from functools import partial
from pathlib import Path

from threadpoolctl import threadpool_info, threadpool_limits

import eigenlens
from benchmarks import harness
from benchmarks.harness import best_times, data_path, eigenlens_command, run_process, stopwatch
from benchmarks.rivals import frozen
from benchmarks.rivals.folders import image_files, labelled_files

SETS = "xsdd", "eurosat", "ucmerced"  # the last one's model also predicts
Row = tuple[str, float, float]  # the work, our time and theirs


def whole_process(name: str, model: Path) -> Row:
    folder = data_path("folders", name)
    ours = eigenlens_command("train", folder / "train", "--test", folder / "test", "-o", model)
    theirs = [sys.executable, "-m", "benchmarks.rivals.frozen", "resnet", folder]
    calls = {"ours": partial(run_process, ours), "theirs": partial(run_process, theirs)}
    return f"Train and test on {name}, whole process (s)", *best_times(calls).values()


def loaded(model_file: Path) -> list[Row]:
    folder, model = data_path("folders", "ucmerced"), eigenlens.load(model_file)
    training, labels = labelled_files(folder / "train")
    head, paths = frozen.best_head(frozen.resnet_features(training), labels), image_files(folder)

    def theirs(files: list[Path], n_threads: int = 1) -> None:
        head(frozen.resnet_features(files, n_threads))

    def one_frame(predict: partial) -> float:
        return 1e3 * statistics.median(stopwatch(partial(predict, [p]))[1] for p in paths[::7])

    many = best_times({"ours": partial(model.predict, paths), "theirs": partial(theirs, paths)})
    their_frame = min(one_frame(partial(theirs, n_threads=n)) for n in (1, os.cpu_count()))
    return [
        (f"Predict {len(paths):,} JPEG files of 256 px in a loaded model (s)", *many.values()),
        ("One such file in a loaded model (ms)", one_frame(partial(model.predict)), their_frame),
    ]


def second_core(name: str) -> float:
    """How many times faster `fit` is on two threads than on one."""

    def fit(n_jobs: int) -> None:
        with threadpool_limits(n_jobs):
            eigenlens.ImageClassifier(n_jobs=n_jobs).fit(*found)

    found = eigenlens.find_images(data_path("folders", name, "train"))
    seconds = best_times({"one": partial(fit, 1), "two": partial(fit, 2)})
    return seconds["one"] / seconds["two"]


def starting() -> dict[str, float]:
    """Seconds that a process spends before and after any work of ours."""
    numba = "import gc; gc.disable(); import scipy.linalg, numba; numba.njit(lambda: 0)()"
    programs = {"Numba": numba, "both": f"{numba}; import sklearn.base"}
    calls = {
        name: partial(run_process, [sys.executable, "-c", f"{program}; gc.freeze()"])
        for name, program in programs.items()
    }
    return best_times(calls)


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        model = Path(scratch, "a.model")
        rows = [whole_process(name, model) for name in SETS]
        rows += loaded(model)
    table = harness.markdown_table(
        ["Work", "eigenlens", "ResNet-18", "Ratio"],
        [
            [work, f"{ours:.2f}", f"{theirs:.2f}", f"{theirs / ours:.1f}"]
            for work, ours, theirs in rows
        ],
    )
    gains, start = ", ".join(f"{second_core(name):.2f} on {name}" for name in SETS), starting()
    blas = {own["architecture"] for own in threadpool_info() if "architecture" in own}
    text = (
        f"{table}\n\nA second core speeds `fit` by {gains}.\n"
        f"Starting Numba and importing scikit-learn take {start['both']:.2f} s of a process, or "
        f"{start['Numba']:.2f} s without the latter.\nBLAS ran its {' and '.join(blas)} kernels."
    )
    print(harness.hardware(), text, sep="\n\n")
    harness.update_page(harness.DOCS / "results" / "default.md", {"speed": text})


if __name__ == "__main__":
    main()
