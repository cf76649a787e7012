"""eigenlens against the same networks in PyTorch, then LinearSVC; and how fast it starts."""

import argparse
import json
import os
import sys
import tempfile
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

import eigenlens
from benchmarks import harness
from benchmarks.harness import Store, markdown_table, run_process, stopwatch
from benchmarks.qpcanet import datasets
from benchmarks.qpcanet.cells import Cell, build_network, split_rows

THREADS = os.cpu_count() or 1
# Network, patch size, tiles of 32x32 down and across an image, images.
CASES = [
    ("QPCANet-2", 3, (1, 1), 500),
    ("QPCANet-2", 5, (1, 1), 400),
    ("QPCANet-2", 7, (1, 1), 300),
    ("QPCANet-2", 3, (4, 4), 32),
    ("RGB PCANet-2", 3, (1, 1), 1200),
    ("Grey PCANet-2", 7, (1, 1), 800),
]
PAPER_RUN = Cell("ucmerced", "QPCANet-2", 3)
FIRST_USE = """
import numpy as np, eigenlens
images = np.random.default_rng(0).integers(0, 256, (20, 32, 32, 3), dtype=np.uint8)
model = eigenlens.ImageClassifier(features=eigenlens.QPCANet(), head="svm")
model.fit(images, np.arange(20) % 4).predict(images)
"""


def in_torch(network: Any) -> Any:
    """A fitted network's twin."""
    from benchmarks.rivals.torch_network import TorchNetwork  # keeps PyTorch out of our own peak

    return TorchNetwork(
        network.filters_,
        quaternion=isinstance(network, eigenlens.QPCANet),
        block_size=network.block_size,
        overlap=network.block_overlap,
    )


def agreement(ours: Any, theirs: Any) -> float:
    """The share of counts that fall in the same bins."""
    return float(1 - abs(ours - theirs).sum() / (ours.sum() + theirs.sum()))


def mosaics(tiles: tuple[int, int], n_images: int) -> np.ndarray:
    """Images of real content in any multiple of 32x32."""
    images, (down, across) = datasets.load("ucmerced")[0], tiles
    chosen = np.random.default_rng(0).choice(images, (n_images, down, across), replace=False)
    return chosen.swapaxes(2, 3).reshape(n_images, 32 * down, 32 * across, 3)


def time_transform(name: str, patch: int, tiles: tuple[int, int], n_images: int) -> dict[str, Any]:
    images = mosaics(tiles, n_images)
    network = build_network(Cell("ucmerced", name, patch), images, n_jobs=THREADS)
    if isinstance(network, eigenlens.PCANet):
        network.set_params(patch_mean="channel")  # as the baseline
    network.set_params(block_overlap=0.5).fit(images[:32])
    baseline = partial(in_torch(network).transform, n_threads=THREADS)
    same = agreement(network.transform(images[:16]), baseline(images[:16]))
    if same < 0.999:
        raise RuntimeError(f"The baseline is another network: only {same:.2%} of counts agree.")
    calls = {"ours": partial(network.transform, images), "torch": partial(baseline, images)}
    rates = {key: n_images / seconds for key, seconds in harness.best_times(calls).items()}
    return {"network": name, "patch": patch, "shape": images.shape[1:3], "same": same, **rates}


def paper_run(side: str) -> dict[str, float]:
    """Fit and predict on the first split, in this process."""
    images, labels = datasets.load(PAPER_RUN.data)
    train, test = split_rows(PAPER_RUN.data, 0)
    network = build_network(PAPER_RUN, images[train], n_jobs=THREADS)

    def ours() -> np.ndarray:
        return model.fit(images[train], labels[train]).predict(images[test])

    def baseline() -> np.ndarray:
        X = transform(images[train])
        # The same penalty as our head's: 1000 on features of total variance 1.
        mean = np.full(len(train), 1 / len(train), np.float32) @ X
        variance = np.einsum("i,i", X.data, X.data, dtype=float) / len(train) - mean @ mean
        model.set_params(C=1000 / variance)
        return model.fit(X, labels[train]).predict(transform(images[test]))

    if side == "ours":
        model = eigenlens.ImageClassifier(features=network, head="svm", n_jobs=THREADS)
    else:
        from sklearn.svm import LinearSVC

        model = LinearSVC(random_state=0)
        transform = partial(in_torch(network.fit(images[train])).transform, n_threads=THREADS)
    predicted, seconds = stopwatch(ours if side == "ours" else baseline)
    return {"seconds": seconds, "accuracy": 100 * np.mean(predicted == labels[test])}


def time_paper_run(side: str) -> dict[str, float]:
    if side == "ours":
        run_process([sys.executable, "-c", FIRST_USE])  # fills the cache of compiled kernels
    process = run_process([sys.executable, "-m", "benchmarks.speed", "--child", side])
    return {**json.loads(process.stdout), "peak_bytes": process.peak_bytes}


def time_start() -> dict[str, float]:
    with tempfile.TemporaryDirectory() as cache:
        use = partial(
            run_process, [sys.executable, "-c", FIRST_USE], env={"NUMBA_CACHE_DIR": cache}
        )
        cold, warm = use().seconds, use().seconds
    answers = [run_process(harness.eigenlens_command("--help")).seconds for _ in range(5)]
    return {"help": min(answers), "cold": cold, "warm": warm}


def sections(store: Store) -> dict[str, str]:
    found = {}
    if cases := store.get(("transform",)):
        header = "Network", "Patch", "Image", "eigenlens", "PyTorch", "Ratio", "Same counts"
        rows = [
            [
                case["network"],
                "{0}x{0}".format(case["patch"]),
                "{}x{}".format(*case["shape"]),
                f"{case['ours']:,.0f}",
                f"{case['torch']:,.0f}",
                f"{case['ours'] / case['torch']:.1f}",
                f"{case['same']:.3%}",
            ]
            for case in cases
        ]
        found["transform"] = markdown_table(header, rows)
    if (ours := store.get(("ours",))) and (theirs := store.get(("baseline",))):
        rows = [
            [
                label,
                *(f"{side[key] / unit:.{digits}f}" for side in (ours, theirs)),
                "" if key == "accuracy" else f"{theirs[key] / ours[key]:.1f}",
            ]
            for label, key, unit, digits in [
                ("Fit and predict (s)", "seconds", 1, 1),
                ("Peak memory (GB)", "peak_bytes", 1e9, 2),
                ("Accuracy (%)", "accuracy", 1, 2),
            ]
        ]
        found["paper run"] = markdown_table(["", "eigenlens", "PyTorch, LinearSVC", "Ratio"], rows)
    if start := store.get(("start",)):
        rows = [
            ["`eigenlens --help`", f"{start['help']:.2f}"],
            ["A first fit and predict, which compiles", f"{start['cold']:.1f}"],
            ["The same, from the cache", f"{start['warm']:.1f}"],
        ]
        found["start"] = markdown_table(["Whole process", "Seconds"], rows)
    return found


PARTS = {
    "transform": lambda: [time_transform(*case) for case in CASES],
    "start": time_start,
    "ours": partial(time_paper_run, "ours"),
    "baseline": partial(time_paper_run, "baseline"),
}


def main(words: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--parts",
        nargs="*",
        choices=PARTS,
        default=list(PARTS),
        help="what to time again; ours and baseline are the two sides of the UC Merced run",
    )
    parser.add_argument("--docs", action="store_true", help="rewrite the docs' tables")
    parser.add_argument("--child", choices=["ours", "baseline"], help=argparse.SUPPRESS)
    arguments = parser.parse_args(words)
    if arguments.child:
        print(json.dumps(paper_run(arguments.child)))
        return
    store = Store("speed")
    for part in arguments.parts:
        store.put((part,), PARTS[part]())
    print(harness.hardware(), *sections(store).values(), sep="\n\n")
    if arguments.docs:
        harness.update_page(harness.DOCS / "results" / "speed.md", sections(store))


if __name__ == "__main__":
    main()
