"""Threads, forks and installs, as real programs have them."""

import os
import subprocess
import sys
import textwrap
import threading

import joblib
import pytest
from threadpoolctl import threadpool_limits

from qnopt.linalg.threads import run_parts, thread_count

several_cores = pytest.mark.skipif(joblib.cpu_count() < 2, reason="one core is the limit already")

LARGE_PROBLEM = """
import os, threading, numpy as np, qnopt
from scipy.optimize import rosen, rosen_der

def solve():
    result = qnopt.minimize(
        rosen, np.zeros(200_000), jac=rosen_der, method="l-bfgs", options={"maxiter": 8}
    )
    print(result.nit, flush=True)
"""


@pytest.fixture
def script(tmp_path):
    """Run code in a new process that has no thread limits, and return the words that it prints."""

    def run(*parts, **variables):
        inherited = {k: v for k, v in os.environ.items() if not k.endswith("NUM_THREADS")}
        done = subprocess.run(
            [sys.executable, "-c", "\n".join(map(textwrap.dedent, parts))],
            capture_output=True,
            text=True,
            timeout=300,
            env=inherited | variables,
            cwd=tmp_path,
        )
        assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr
        return done.stdout.split()

    return run


def test_parts_run_side_by_side_and_return_in_order():
    meeting = threading.Barrier(3, timeout=60)

    def work(part):
        meeting.wait()
        return part

    assert run_parts(work, 3) == [0, 1, 2]


def test_parts_may_share_out_work_themselves():
    assert run_parts(lambda i: run_parts(lambda j: 2 * i + j, 2), 3) == [[0, 1], [2, 3], [4, 5]]


@pytest.mark.parametrize("failing", [0, 1])
def test_an_error_arrives_after_the_running_parts_have_ended(failing):
    meeting, ended = threading.Barrier(2, timeout=60), []

    def work(part):
        meeting.wait()
        if part == failing:
            raise ZeroDivisionError
        threading.Event().wait(0.05)
        ended.append(part)

    with pytest.raises(ZeroDivisionError):
        run_parts(work, 2)
    assert ended == [1 - failing]


def test_the_caller_does_the_work_where_no_thread_can_start(monkeypatch):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert run_parts(lambda part: part, 500) == list(range(500))


def test_threadpool_limits_holds_while_it_is_set():
    before = thread_count()
    with threadpool_limits(1):
        assert thread_count() == 1
    assert thread_count() == before


@several_cores
@pytest.mark.parametrize("variable", ["OMP_NUM_THREADS", "NUMBA_NUM_THREADS", "LOKY_MAX_CPU_COUNT"])
def test_a_limit_in_the_environment_starts_no_threads(script, variable):
    """The last is read with a container's quota, which a test cannot set."""
    printed = script(LARGE_PROBLEM, "solve(); print(threading.active_count())", **{variable: "1"})
    assert printed == ["8", "1"]


@several_cores
def test_limits_set_through_numba_and_torch(script):
    printed = script("""
        import sys
        from qnopt.linalg.threads import thread_count
        print(thread_count() > 1, "numba" in sys.modules or "torch" in sys.modules)
        import numba, torch
        for library in numba, torch:
            library.set_num_threads(1)
            print(thread_count())
            library.set_num_threads(2)
        print(thread_count())
    """)
    assert printed == ["True", "False", "1", "1", "2"]


@pytest.mark.parametrize("earlier", ["", "solve()"])
def test_a_thread_that_outlives_the_script(script, earlier):
    late = "threading.Thread(target=lambda: (threading.main_thread().join(), solve())).start()"
    assert script(LARGE_PROBLEM, earlier, late) == ["8"] * (2 if earlier else 1)


@several_cores
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_process_starts_threads_of_its_own(script):
    fork = """
        solve()
        if os.fork():
            os.wait()
        else:
            solve()
            print(threading.active_count() > 1)
    """
    assert script(LARGE_PROBLEM, fork) == ["8", "8", "True"]


def test_an_install_where_nothing_can_be_written(script):
    """Plain files stand where the cache's folders would go, which stops even root."""
    install = """
        import importlib.util, os, pathlib, shutil, sys
        for package in "qnopt", "problems":
            source = importlib.util.find_spec(package).submodule_search_locations[0]
            shutil.copytree(source, package, ignore=shutil.ignore_patterns("__pycache__"))
        for folder, _, _ in os.walk("."):
            pathlib.Path(folder, "__pycache__").touch()
        sys.path.insert(0, os.getcwd())
        os.environ.pop("NUMBA_CACHE_DIR", None)
    """
    use = "solve(); print('numba' in sys.modules); import problems"
    nowhere = {"HOME": os.devnull, "XDG_CACHE_HOME": os.devnull}
    assert script(install, LARGE_PROBLEM, use, **nowhere) == ["8", "True"]
