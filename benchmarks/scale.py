"""Time and memory on large sets. Each job is a process of its own, so that its peak is its own."""

import argparse
import json
import sys
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import harness
from benchmarks.harness import Store, eigenlens_command, markdown_table, run_process
from benchmarks.tiles import cut_tiles, write_tiles
from eigenlens import (
    ImageClassifier,
    KernelRidgeClassifier,
    LinearSVMClassifier,
    QPCANet,
)

N_FILES = (10_000, 100_000)


def mnist(n_train: int = 60_000) -> tuple[np.ndarray, ...]:
    arrays = harness.load_arrays("mnist")
    train = np.random.default_rng(0).permutation(np.flatnonzero(arrays["is_train"]))[:n_train]
    test = np.flatnonzero(~arrays["is_train"])
    return tuple(arrays[key][rows] for rows in (train, test) for key in ("images", "labels"))


def mnist_score(n_train: int = 60_000, **settings: Any) -> float:
    train, labels, test, truth = mnist(n_train)
    return ImageClassifier(**settings).fit(train, labels).score(test, truth)


def mnist_svc() -> float:
    from sklearn.svm import SVC

    train, labels, test, truth = mnist()
    svc = SVC(cache_size=2000).fit(train.reshape(len(train), -1) / 255, labels)
    return svc.score(test.reshape(len(test), -1) / 255, truth)


def paper_system() -> float:
    tiles, labels = cut_tiles(20_000, 32, n_classes=10)
    return ImageClassifier(features=QPCANet()).fit(np.array(tiles), labels).validation_.accuracy


def on_digits(is_exact: bool) -> float:
    head = KernelRidgeClassifier(max_landmarks=10_000) if is_exact else None
    return mnist_score(10_000, recipe="layout", head=head)


def on_tiles(is_exact: bool) -> float:
    tiles, labels = cut_tiles(12_100, 64)
    head = KernelRidgeClassifier(max_landmarks=10_000) if is_exact else None
    model = ImageClassifier(recipe="texture", head=head).fit(tiles[:10_000], labels[:10_000])
    return model.score(tiles[10_000:], labels[10_000:])


def with_svm(is_exact: bool) -> float:
    head = LinearSVMClassifier(solver="gram" if is_exact else "streamed")
    network = QPCANet(n_filters=8, patch_size=5)
    return mnist_score(10_000, features=network, head=head, validate=False)


def compare(score: Callable[[bool], float]) -> list[str]:
    exact, linear = 100 * score(True), 100 * score(False)
    return [f"{exact:.2f}", f"{linear:.2f}", f"{exact - linear:.2f}"]


JOBS: dict[str, Callable[[], float]] = {
    "MNIST, default": mnist_score,
    "MNIST, scikit-learn's RBF SVC": mnist_svc,
    "20,000 tiles of 32 px, QPCANet-2 and SVM": paper_system,
}
EXACT_AND_LINEAR: dict[str, Callable[[bool], float]] = {
    "Exact kernel ridge and the default head, 10,000 of MNIST": on_digits,
    "The same, 10,000 tiles of 64 px": on_tiles,
    "SVM on QPCANet-1, 10,000 of MNIST": with_svm,
}


def time_job(name: str) -> list[str]:
    done = run_process([sys.executable, "-m", "benchmarks.scale", "--job", name])
    return [
        f"{done.seconds:.0f}",
        f"{done.peak_bytes / 1e9:.2f}",
        f"{100 * float(done.stdout):.2f}",
    ]


def time_files(n_files: int) -> list[str]:
    with tempfile.TemporaryDirectory() as scratch:
        data, model = write_tiles(Path(scratch, "data"), n_files, 64), Path(scratch, "model")
        train = run_process(eigenlens_command("train", data, "-o", model, "--json"))
        predict = run_process(eigenlens_command("predict", model, data, "-o", f"{model}.csv"))
    figures = [f"{p.seconds:.0f} s, {p.peak_bytes / 1e9:.2f} GB" for p in (train, predict)]
    return [*figures, f"{100 * json.loads(train.stdout)['validation_accuracy']:.1f}"]


def main(words: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--job", choices=JOBS, help="run this one here, and print its accuracy")
    parser.add_argument("--match", default="", help="run only the rows whose names hold this")
    parser.add_argument("--fresh", action="store_true", help="forget earlier results")
    arguments = parser.parse_args(words)
    if arguments.job:
        print(JOBS[arguments.job]())
        return
    store = Store("scale", fresh=arguments.fresh)

    def row(name: str, compute: Callable[[], list[str]]) -> list[str]:
        cell = store.cell((name,), compute) if arguments.match in name else store.get((name,))
        return [name, *(cell or ["not run", "", ""])]

    tables = {
        "files": markdown_table(
            ["JPEG tiles of 64 px", "`train`", "`predict`", "Validation (%)"],
            [row(f"{n:,} files", partial(time_files, n)) for n in N_FILES],
        ),
        "linear": markdown_table(
            ["Test accuracy (%)", "Exact", "Linear", "Loss"],
            [row(name, partial(compare, score)) for name, score in EXACT_AND_LINEAR.items()],
        ),
        "large": markdown_table(
            ["Job", "Seconds", "Peak (GB)", "Accuracy (%)"],
            [row(name, partial(time_job, name)) for name in JOBS],
        ),
    }
    print(*tables.values(), sep="\n\n")
    harness.update_page(harness.DOCS / "results" / "scale.md", tables)


if __name__ == "__main__":
    main()
