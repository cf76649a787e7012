import numpy as np
import pytest
from numba.core.caching import IndexDataCacheFile

from eigenlens._core.jit import kernel


def total(values):
    return values.sum()


@pytest.fixture(autouse=True)
def cache_folder(tmp_path, monkeypatch):
    monkeypatch.setattr("numba.core.config.CACHE_DIR", str(tmp_path))


def test_an_emptied_cache_is_rebuilt(tmp_path):
    kernel(total)(np.ones(3))
    (index,) = tmp_path.rglob("*.nbi")
    index.write_bytes(b"")
    assert kernel(total)(np.ones(3)) == 3
    again = kernel(total)
    again(np.ones(3))
    assert sum(again.stats.cache_hits.values()) == 1


def test_a_full_disk_only_loses_the_cache(monkeypatch):
    def full(*arguments):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(IndexDataCacheFile, "save", full)
    assert kernel(total)(np.ones(3)) == 3
