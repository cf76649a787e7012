import shutil

import numpy as np
import pytest
from scipy import io

from benchmarks.harness import DOCS, Store
from benchmarks.low_rank import clustering, compression, datasets, page, table
from benchmarks.low_rank.baselines import ConicForest, GroupingForest


def test_yale_download_gives_the_prepared_arrays(data_dir, monkeypatch):
    prepared = datasets.yale()
    monkeypatch.setenv("EIGENLENS_DATA", str(data_dir / "as_downloaded"))
    if not (data_dir / "as_downloaded" / "CroppedYale").is_dir():
        pytest.skip("needs subjects 11 and 12 as they are downloaded")
    found = datasets.yale_download(datasets.SMALL)
    chosen = np.isin(prepared.labels, [10, 11])
    np.testing.assert_array_equal(found.images, prepared.images[chosen])
    np.testing.assert_array_equal(found.labels, prepared.labels[chosen] - 10)
    lighting = np.unique(prepared.lighting[chosen], return_inverse=True)[1]
    np.testing.assert_array_equal(found.lighting, lighting)


def test_hopkins_download_is_read_frame_by_frame(tmp_path, monkeypatch):
    x = np.arange(30.0).reshape(3, 5, 2)  # coordinates, points, frames
    for name, labels in {"two": [1, 1, 2, 2, 2], "five": [1, 2, 3, 4, 5]}.items():
        (tmp_path / "Hopkins155" / name).mkdir(parents=True)
        io.savemat(tmp_path / "Hopkins155" / name / f"{name}_truth.mat", {"x": x, "s": labels})
    monkeypatch.setenv("EIGENLENS_DATA", str(tmp_path))
    ((points, labels),) = datasets.hopkins_download().values()
    assert points[0].tolist() == [0, 10, 1, 11]
    assert labels.tolist() == [0, 0, 1, 1, 1]


def test_splits_share_no_lighting(data_dir):
    split, lighting = datasets.split(0), datasets.yale().lighting
    assert [len(set(lighting[mask])) for mask in split] == [32, 32, 24, 8]
    assert np.array_equal(split.train, ~split.test)
    assert np.array_equal(split.fit ^ split.check, split.train)


@pytest.mark.parametrize("model", [ConicForest(3), GroupingForest("lda"), GroupingForest("svm")])
def test_baselines_separate_blobs(model):
    y = np.arange(200) % 4
    X = np.eye(4)[y] + 0.1 * np.random.default_rng(0).standard_normal((200, 4))
    assert model.fit(X[:100], y[:100]).score(X[100:], y[100:]) > 0.95


def test_clustering_error_matches_clusters_to_classes():
    assert clustering.error(np.array([0, 0, 1, 1]), np.array([1, 1, 0, 1])) == 25


def test_accuracy_floors(data_dir):
    assert table.cell(table.DEFAULT, "raw", 0)["accuracy"] > 95
    assert table.cell(table.DEFAULT, "contrast", 0)["accuracy"] > 98.77
    ours, pca = (compression.root_cell(name, 48, 0)["accuracy"] for name in ("low_rank", "pca"))
    assert ours > pca + 5


def test_a_partial_run_fills_the_page(tmp_path, monkeypatch):
    store = Store("low_rank", root=tmp_path)
    for seed, accuracy in enumerate([90, 92]):
        store.put(("table", table.OURS, "raw", seed), {"accuracy": accuracy})
    shutil.copytree(DOCS / "results", tmp_path / "results")
    monkeypatch.setattr(page, "DOCS", tmp_path)
    page.write(store)
    text = (tmp_path / "results" / "low-rank.md").read_text(encoding="utf-8")
    assert f"| {table.OURS} | 98.77 | 91.00 ± 1.41 (2) | not run |" in text
    assert len(list((tmp_path / "figures").glob("low-rank-*.png"))) == 3
