import time
from functools import partial

import pytest

import bench


@pytest.fixture
def suite(tmp_path):
    """`bench.benchmark` with one seed, and no figures to wait for."""
    return partial(bench.benchmark, seeds=1, out=tmp_path / "out", report=False, progress=False)


@pytest.fixture(scope="session")
def wait_for():
    def wait(condition):
        for _ in range(2400):
            if condition():
                return
            time.sleep(0.05)
        pytest.fail("Waited two minutes in vain.")

    return wait
