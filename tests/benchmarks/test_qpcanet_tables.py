import numpy as np
import pytest
from scipy import sparse

from benchmarks import harness
from benchmarks.qpcanet import __main__ as command
from benchmarks.qpcanet import causes, cells, datasets, page
from benchmarks.qpcanet.cells import Cell


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setattr(harness, "RESULTS", tmp_path)
    return harness.Store("qpcanet")


@pytest.fixture
def stripes(monkeypatch):
    """Three classes of noisy colour stripes stand in for every set."""
    labels = np.repeat(np.arange(3), 14)
    rows, columns = np.indices((16, 16))
    waves = np.sin(np.array([rows, columns, rows + columns]))[labels, ..., None]
    noise = np.random.default_rng(0).normal(0, 8, (len(labels), 16, 16, 3))
    images = np.uint8(128 + waves * [70, 40, -50] + noise)
    monkeypatch.setattr(datasets, "load", lambda name: (images, labels))
    return images, labels


def test_splits_are_seeded_disjoint_and_of_the_paper_s_size(stripes):
    train, test = cells.split_rows("gtfaces", 1)
    assert np.bincount(stripes[1][train]).tolist() == [10, 10, 10]
    assert sorted([*train, *test]) == list(range(42))
    assert train.tolist() == cells.split_rows("gtfaces", 1)[0].tolist()
    assert train.tolist() != cells.split_rows("gtfaces", 2)[0].tolist()


@pytest.mark.parametrize(("stages", "patch"), [(1, 3), (2, 5)])
def test_the_wide_control_has_as_many_features(stripes, stages, patch):
    images = stripes[0][::7]
    wide, quaternion = (
        cells.build_network(Cell("ucmerced", f"{kind}-{stages}", patch), images, n_jobs=1)
        for kind in ("Wide PCANet", "QPCANet")
    )
    assert wide.fit_transform(images).shape == quaternion.fit_transform(images).shape


def test_a_second_run_adds_only_what_is_missing(stripes, store, capsys):
    words = ["--sets", "gtfaces", "--parts", "tables", "controls", "--patches", "3", "--jobs", "1"]
    command.main([*words, "--splits", "1"])
    assert capsys.readouterr().err.count("split 0") == 6
    command.main([*words, "--splits", "2"])
    printed = capsys.readouterr()
    assert (printed.err.count("split 0"), printed.err.count("split 1")) == (0, 6)
    assert "| QPCANet-1 | 100.00 | 100.00 ± 0.00 (2) | 100.00 | not run |" in printed.out


def test_shortfalls_are_marked_and_controls_are_paired(store):
    for split, accuracy in enumerate([60, 70]):
        store.put((*Cell("ucmerced", "QPCANet-1", 3), split), {"accuracy": accuracy})
    store.put((*Cell("ucmerced", "Random QPCANet-1", 3), 1), {"accuracy": 67})
    assert "| 70.24 | 65.00 ± 7.07 (2) ▼ |" in page.results_table(store, "ucmerced")
    assert "| Random QPCANet-1, 3x3 | -3.0 (1) |" in page.controls_table(store)


def test_the_docs_page_has_a_place_for_every_table(store):
    text = (harness.DOCS / "results-qpcanet.md").read_text(encoding="utf-8")
    assert [name for name in page.sections(store) if f"<!-- /{name} -->" not in text] == []


@pytest.mark.parametrize(
    ("network", "floor"), [("QPCANet-1", 94), ("RGB PCANet-1", 91), ("Grey PCANet-1", 89)]
)
def test_georgia_tech_keeps_its_accuracy(data_dir, network, floor):
    assert cells.run_cell(Cell("gtfaces", network, 3), 0, n_jobs=1)["accuracy"] >= floor


def test_only_a_joint_mean_lets_rgb_pcanet_see_a_flat_colour():
    pytest.importorskip("torch")
    colours = np.random.default_rng(0).integers(0, 200, (32, 1, 1, 3), dtype=np.uint8)
    images = colours + np.random.default_rng(1).integers(0, 9, (32, 8, 8, 3), dtype=np.uint8)
    network = cells.build_network(Cell("ucmerced", "RGB PCANet-1", 3), images, n_jobs=1)
    joint = causes.joint_mean_network(network, images)
    flat = np.full((8, 8, 3), [200, 30, 90], np.uint8)
    assert joint.codes(joint.parent_maps(flat[None]))[0, 0, 4, 4] != 0
    assert network.fit(images).codes(flat)[0, 4, 4, 0] == 0


def test_the_gram_matrix_is_whole_across_slabs():
    X = sparse.csr_array(np.random.default_rng(0).poisson(0.1, (7, 9000)).astype(np.float32))
    np.testing.assert_allclose(causes.gram_with_first(X, 4), (X @ X[:4].T).toarray())
