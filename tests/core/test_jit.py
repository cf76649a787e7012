import os
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest

import eigenlens
from eigenlens._core import jit

SCRIPT = """
import numpy as np
from eigenlens.features import planes

print(planes.halve(np.float32([[1, 2], [3, 6]])).item(), planes.__file__)
"""


def test_an_install_with_nowhere_to_write_still_works(tmp_path):
    package = tmp_path / "eigenlens"
    source = Path(eigenlens.__file__).parent
    shutil.copytree(source, package, ignore=shutil.ignore_patterns("__pycache__"))
    # A file where a folder is wanted stops even the superuser, on every system.
    for initialiser in package.rglob("__init__.py"):
        initialiser.with_name("__pycache__").touch()
    blocked = str(package / "__pycache__" / "cache")
    homes = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], blocked)
    run = subprocess.run(
        [sys.executable, "-W", "error", "-c", SCRIPT],
        env={**os.environ, **homes, "PYTHONPATH": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert run.stdout.strip() == f"3.0 {package / 'features' / 'planes.py'}", run.stderr
    assert not list(tmp_path.rglob("*.nbi"))


def total(values):
    return values.sum()


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    return tmp_path


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_an_emptied_cache_is_rebuilt(cache, suffix):
    jit.kernel(total)(np.ones(3))
    (file,) = cache.rglob(f"*.{suffix}")
    file.write_bytes(b"")
    assert jit.kernel(total)(np.ones(3)) == 3
    assert file.stat().st_size


def test_a_failed_write_never_makes_a_later_process_run_other_code(cache, monkeypatch):
    def replace_all_but_code(draft, target, replace=os.replace):
        if str(target).endswith(".nbc"):
            raise OSError(28, "No space left on device")
        replace(draft, target)

    jit.kernel(total)(np.ones(3, np.uint8))
    for index in cache.rglob("*.nbi"):
        index.unlink()  # as when it is out of date: its code stays behind
    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", replace_all_but_code)
        assert jit.kernel(total)(np.full(3, 0.5)) == 1.5
    assert jit.kernel(total)(np.full(3, 0.5)) == 1.5


def test_another_release_does_not_share_the_cache(cache, monkeypatch):
    for version in ("1.0", "1.0", "1.1"):
        monkeypatch.setattr(jit, "__version__", version)
        jit.kernel(total)(np.ones(3))
    assert len(list(cache.rglob("*.nbc"))) == 2
