import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def data_dir():
    """The folder of real data sets; tests that ask for it are skipped without one."""
    folder = os.environ.get("EIGENLENS_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("set EIGENLENS_DATA to run the tests on real data")
    return Path(folder)
