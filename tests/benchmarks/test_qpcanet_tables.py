import numpy as np
import pytest

from benchmarks import harness
from benchmarks.qpcanet import __main__ as command
from benchmarks.qpcanet import cells, datasets, page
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
        cells.build_network(
            Cell("ucmerced", f"{kind}-{stages}", patch, 8, variant), images, n_jobs=1
        )
        for kind, variant in (("RGB PCANet", "wide"), ("QPCANet", ""))
    )
    assert wide.fit_transform(images).shape == quaternion.fit_transform(images).shape


def test_a_second_run_adds_only_what_is_missing(stripes, store, capsys):
    words = ["--sets", "gtfaces", "--parts", "tables", "variants", "--patches", "3", "--jobs", "1"]
    command.main([*words, "--splits", "1"])
    assert capsys.readouterr().err.count("split 0") == 11
    command.main([*words, "--splits", "2"])
    printed = capsys.readouterr()
    assert (printed.err.count("split 0"), printed.err.count("split 1")) == (0, 11)
    assert "| QPCANet-1 | 100.0 ± 0.0 [2] (100.00) | not run |" in printed.out


def test_shortfalls_are_marked_and_variants_are_paired(store):
    plain = Cell("ucmerced", "QPCANet-1", 3)
    for split, accuracy in enumerate([60, 70]):
        store.put((*plain, split), {"accuracy": accuracy})
    store.put((*plain._replace(variant="random filters"), 1), {"accuracy": 67})
    assert "| 65.0 ± 7.1 [2] (70.24) ▼ |" in page.results_table(store)
    assert "| random filters | QPCANet-1 | -3.0 [1] |" in page.variants_table(store)


def test_the_docs_page_has_a_place_for_every_table(store):
    text = (harness.DOCS / "results" / "qpcanet.md").read_text(encoding="utf-8")
    assert [name for name in page.sections(store) if f"<!-- /{name} -->" not in text] == []


@pytest.mark.parametrize(
    ("network", "floor"), [("QPCANet-1", 94), ("RGB PCANet-1", 91), ("Grey PCANet-1", 89)]
)
def test_georgia_tech_keeps_its_accuracy(data_dir, network, floor):
    assert cells.run_cell(Cell("gtfaces", network, 3), 0, n_jobs=1)["accuracy"] >= floor
