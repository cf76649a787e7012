import sys

import numpy as np
import pytest

from benchmarks import harness

unix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs the resource module")


def test_a_stopped_run_keeps_its_finished_cells(tmp_path):
    def interrupted():
        raise KeyboardInterrupt

    store = harness.Store("cells", root=tmp_path)
    store.cell(("a", 0), lambda: {"score": np.float32(0.5), "rows": np.arange(2)})
    with pytest.raises(KeyboardInterrupt):
        store.cell(("a", 1), interrupted)

    resumed = harness.Store("cells", root=tmp_path)
    assert resumed.cell(("a", 0), interrupted) == {"score": 0.5, "rows": [0, 1]}
    assert resumed.get(("a", 1)) is None
    assert harness.Store("cells", root=tmp_path, fresh=True).get(("a", 0)) is None


def test_different_keys_never_share_a_cell(tmp_path):
    store = harness.Store("cells", root=tmp_path)
    keys = [("a", "b"), ("a,b",), ("a/b",), ("a b",), ("a%20b",)]
    for number, key in enumerate(keys):
        store.put(key, number)
    assert [store.get(key) for key in keys] == list(range(len(keys)))


@unix_only
def test_peak_memory_is_the_command_s_own():
    ballast = np.ones(200_000_000, np.uint8)
    small = harness.run_process([sys.executable, "-c", "print('done')"])
    large = harness.run_process([sys.executable, "-c", "data = b'x' * 100_000_000"])
    assert small.stdout == "done\n"
    assert small.peak_bytes < 100_000_000 < large.peak_bytes < ballast.nbytes


@unix_only
def test_a_failed_command_is_not_a_timing():
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        harness.run_process([sys.executable, "-c", "1 / 0"])


def test_updating_a_page_leaves_its_prose(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("Before\n<!-- t -->\nold\n<!-- /t -->\nAfter", encoding="utf-8")
    for _ in range(2):
        harness.update_page(page, {"t": harness.mean_and_spread([1, 2, 3])})
    expected = "Before\n<!-- t -->\n\n2.00 ± 1.00\n\n<!-- /t -->\nAfter"
    assert page.read_text(encoding="utf-8") == expected
