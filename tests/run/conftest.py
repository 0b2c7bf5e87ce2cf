import os
from pathlib import Path

import pytest

from support import Recorder


@pytest.fixture(scope="session")
def record(tmp_path_factory):
    return Recorder(tmp_path_factory)


@pytest.fixture(scope="session")
def dumps():
    """The folder of real snapshots and profiler traces, which are other people's data and stay out of the project."""
    if not os.environ.get("MEMCAP_DUMPS"):
        pytest.skip("MEMCAP_DUMPS is not set")
    return Path(os.environ["MEMCAP_DUMPS"])
