import os
import shutil
import subprocess
import sys
from pathlib import Path

import eigenlens

SCRIPT = """
import numpy as np
from eigenlens.features import covariance

print(covariance.halve(np.float32([[1, 2], [3, 6]])).item(), covariance.__file__)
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
    assert run.stdout.strip() == f"3.0 {package / 'features' / 'covariance.py'}", run.stderr
    assert not list(tmp_path.rglob("*.nbi"))
