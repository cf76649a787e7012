"""Each kernel's rate as a share of the matrix-product rate, and the second core's gain."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.harness import DOCS, best_times, markdown_table, update_page
from benchmarks.tiles import cut_tiles
from eigenlens import ImageClassifier, KernelRidgeClassifier, PCANet, QPCANet
from eigenlens.features.pcanet import correlate
from eigenlens.features.pcanet.filters import patch_moments
from eigenlens.images.resize import resize

RNG = np.random.default_rng(0)
Case = tuple[Callable[[], Any], float]  # a call, and the floating-point operations that it needs


def filtering(n_parts: int, side: int) -> Case:
    stage = correlate.prepare_stage(RNG.normal(size=(8, side, side, n_parts)), n_parts == 4)
    stage = stage._replace(taps=stage.taps[:1])
    maps = RNG.random((64, 1, 8, n_parts, 32, 32), np.float32)
    thresholds = np.zeros((1, 8, n_parts), np.float32)
    products = (8 if n_parts == 4 else 1) * (side**2 - 1) * 8
    return partial(correlate.hash_responses, maps, stage, thresholds), 2 * products * 512 * 1024


def kernel_cases() -> dict[str, Case]:
    tiles = cut_tiles(512, 32)[0]
    codes = QPCANet(n_filters=(2, 8)).fit(tiles).extract(tiles).segments[0]
    n_entries = codes.to_array().nnz
    planes, photo = RNG.random((64, 4, 32, 32), np.float32), cut_tiles(1, 256)[0][0]
    vectors = RNG.random((2048, 2048), np.float32)
    head = KernelRidgeClassifier(alpha=1, n_jobs=1).fit(vectors, np.arange(2048) % 2)
    return {
        **{
            f"{kind} filters and hashing, {side}x{side}": filtering(n_parts, side)
            for kind, n_parts in (("Quaternion", 4), ("Real", 1))
            for side in (3, 5, 7)
        },
        "Patch covariance, 5x5 (float64)": (
            partial(patch_moments, planes, (5, 5)),
            64 * 784 * 100**2,
        ),
        "Gram matrix from codes": (codes.gram, n_entries * 512),
        "Gaussian kernel and scores": (partial(head.predict, vectors[:512]), 2 * 512 * 2048**2),
        "Block histograms, to CSR": (codes.to_array, 64 * len(codes.cells) * 512),
        "Bicubic resize, 256 to 128": (partial(resize, photo, (128, 128)), 16 * 3 * 128 * 384),
    }


def rates_table() -> str:
    square = RNG.random((1500, 1500), np.float32)
    cases = {"Matrix product (float32)": (lambda: square @ square, 2 * 1500**3), **kernel_cases()}
    with threadpool_limits(1):
        seconds = best_times({name: call for name, (call, _) in cases.items()})
    rates = {name: operations / seconds[name] / 1e9 for name, (_, operations) in cases.items()}
    peak = next(iter(rates.values()))
    rows = [[name, f"{rate:.1f}", f"{rate / peak:.0%}"] for name, rate in rates.items()]
    return markdown_table(["Kernel, on one core", "GFLOP/s", "Share"], rows)


def gains_table() -> str:
    (small, labels), large = cut_tiles(630, 32), cut_tiles(630, 128)[0]
    paper = ImageClassifier(features=QPCANet()).fit(small, labels)
    default = ImageClassifier().fit(large, labels)
    jobs = {
        "QPCANet-2 `transform`": (QPCANet().fit(small), "transform", small),
        "Grey PCANet-2 `transform`": (PCANet(color="gray").fit(small), "transform", small * 4),
        "QPCANet-2 and SVM, `fit`": (paper, "fit", small, labels),
        "QPCANet-2 and SVM, `predict`": (paper, "predict", small),
        "Default, `fit`": (default, "fit", large, labels),
        "Default, `predict`": (default, "predict", large),
    }

    def run(n_jobs: int, estimator: Any, method: str, *arguments: Any) -> None:
        with threadpool_limits(n_jobs):
            getattr(estimator.set_params(n_jobs=n_jobs), method)(*arguments)

    rows = []
    for name, job in jobs.items():
        seconds = best_times({str(n): partial(run, n, *job) for n in (1, 2)}, repeats=1)
        rows.append([name, f"{seconds['1'] / seconds['2']:.2f}"])
    return markdown_table(["Job, 630 images", "Gain from the second core"], rows)


if __name__ == "__main__":
    tables = {"kernels": rates_table(), "cores": gains_table()}
    print(*tables.values(), sep="\n\n")
    update_page(DOCS / "results" / "scale.md", tables)
