"""Whole suites, in real processes."""

import csv
import json
import os
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import joblib
import numpy as np
import psutil
import pytest

import bench
import qnopt
from bench.cli import main

EXAMPLES = Path(__file__).parents[2] / "examples"


def bowl(x):
    print("An objective may print.")
    return x @ x, 2 * x


def test_resuming_repeats_nothing_and_notices_every_change(suite, tmp_path):
    settings = {"problems": ["wood", "beale"], "methods": ["bfgs", "scipy-bfgs"]}
    first = suite(**settings)
    again = suite(**settings, tolerance=1e-3, jobs=2)
    assert (first.reused, again.reused) == (0, 4)
    assert [r.record.seconds for r in again.runs] == [r.record.seconds for r in first.runs]
    assert (again.costs("evaluations") < first.costs("evaluations")).all()

    path, *others = (tmp_path / "out" / "records").iterdir()
    saved = json.loads(path.read_text())
    assert saved["version"] == 2 and saved["hardware"]["cores"] == joblib.cpu_count()
    assert saved["settings"]["versions"]["numpy"] == np.__version__
    path.write_text(path.read_text()[:100])
    with pytest.warns(UserWarning, match="repeated, because .* is damaged"):
        more = suite(settings["problems"], [*settings["methods"], "bfgs:c2=0.1"], seeds=2)
    assert (more.reused, len(more.runs)) == (3, 12)
    assert suite(**settings, budget=30).reused == 0


def test_no_failure_ends_the_suite(suite):
    def slow(x):
        time.sleep(0.1)
        return np.sum(x**4), 4 * x**3

    functions = {
        "raises": lambda x: 1 / 0,
        "exits": lambda x: sys.exit(),
        "crashes": lambda x: os._exit(3),
        "segfaults": lambda x: signal.raise_signal(signal.SIGSEGV),
        "is killed": lambda x: os.kill(os.getpid(), signal.SIGKILL),
        "wants memory": lambda x: bytearray(2**62),
        "hangs": lambda x: time.sleep(1e4),
        "slow": slow,
        "no gradient": np.sum,
        "nan": lambda x: (np.nan, x),
        "sound": bowl,
    }
    problems = [bench.Problem(name, f, [1, 2], minimum=0) for name, f in functions.items()]
    results = suite(problems, "scipy-bfgs", timeout=0.5)
    assert {run.problem: (run.record.outcome, run.record.message[:17]) for run in results.runs} == {
        "raises": ("error", "ZeroDivisionError"),
        "exits": ("error", "SystemExit: "),
        "crashes": ("error", "Crashed with stat"),
        "segfaults": ("error", "Crashed with stat"),
        "is killed": ("error", "Killed by the sys"),
        "wants memory": ("error", "MemoryError: Out "),
        "hangs": ("timeout", "Killed, as a call"),
        "slow": ("timeout", "Still running aft"),
        "no gradient": ("error", "TypeError: The ob"),
        "nan": ("error", "ValueError: The l"),
        "sound": ("stopped", "Optimization term"),
    }
    records = {run.problem: run.record for run in results.runs}
    for name in ("raises", "segfaults", "hangs"):
        assert "test_running.py" in records[name].traceback
    assert "out of memory" in records["is killed"].message
    assert suite(problems, "scipy-bfgs", timeout=0.5).reused == len(problems)
    assert (
        suite([problems[0], problems[-1]], "scipy-bfgs", timeout=0.5, retry_failed=True).reused == 1
    )


def test_jobs_share_the_cores(suite, tmp_path):
    def note_threads(x):
        import threadpoolctl

        counts = [pool["num_threads"] for pool in threadpoolctl.threadpool_info()]
        (tmp_path / f"{os.getpid()}.pid").write_text(
            str(max(*counts, qnopt.linalg.threads.thread_count()))
        )
        return bowl(x)

    before = dict(os.environ)
    suite(bench.Problem("p", note_threads, [1.0]), "scipy-bfgs", seeds=4, jobs=64)
    threads = [path.read_text() for path in tmp_path.glob("*.pid")]
    assert threads == ["1"] * min(4, joblib.cpu_count())
    assert not any(psutil.pid_exists(int(path.stem)) for path in tmp_path.glob("*.pid"))
    assert dict(os.environ) == before


GATED = """
import os, pathlib, time, bench
HERE = pathlib.Path(__file__).parent
def logged(name):
    def value_and_grad(x):
        with open(HERE / "calls", "a") as log:
            print(name, os.getpid(), file=log)
        while name == "c" and not (HERE / "open").exists():
            time.sleep(0.05)
        return x @ x, 2 * x
    return bench.Problem(name, value_and_grad, [1.0, 2.0], minimum=0)
PROBLEMS = [logged(name) for name in "abcd"]
"""


@pytest.fixture
def gated(tmp_path):
    """A file of four problems that log their calls. The third waits for the file "open"."""
    (tmp_path / "gated.py").write_text(GATED)
    (tmp_path / "calls").touch()
    return tmp_path / "gated.py"


def calls(gated):
    """Each problem that has been called, with the process that called it last."""
    return {line[0]: int(line[2:]) for line in gated.with_name("calls").read_text().splitlines()}


def ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_killed_suite_resumes(suite, gated, tmp_path, wait_for):
    words = ["--problems", gated, "--methods", "scipy-bfgs", "--seeds", "1", "--out", "out"]
    with subprocess.Popen(
        [sys.executable, "-m", "bench", "bench", *words], cwd=tmp_path
    ) as command:
        try:
            wait_for(lambda: "c" in calls(gated))
        finally:
            command.kill()
    wait_for(lambda: ended(calls(gated)["c"]))

    (tmp_path / "calls").write_text("")
    (tmp_path / "open").touch()
    results = suite(gated, "scipy-bfgs")
    assert (results.reused, results.ranking[0].solved) == (2, 4)
    assert set(calls(gated)) == {"c", "d"}


def test_a_dask_cluster_survives_a_killed_worker(suite, gated, tmp_path, wait_for):
    distributed = pytest.importorskip("distributed")
    cluster = distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    )
    with cluster, ThreadPoolExecutor(1) as background:
        try:
            problems, address = [gated, "wood"], cluster.scheduler_address
            running = background.submit(suite, problems, "scipy-bfgs", scheduler=address)
            wait_for(lambda: "c" in calls(gated) or running.done() and running.result())
            first = calls(gated)["c"]
            victim = psutil.Process(first).parent()
            assert victim.pid in [nanny.pid for nanny in cluster.workers.values()]
            victim.kill()
            wait_for(lambda: ended(first))
        finally:
            (tmp_path / "open").touch()
        results = running.result()
    assert calls(gated)["c"] != first
    assert results.ranking[0].solved == 5
    assert suite(problems, "scipy-bfgs").reused == 5


def test_a_scheduler_that_does_not_answer_is_named(tmp_path, capsys):
    dask = pytest.importorskip("dask")
    with socket.socket() as silent, dask.config.set({"distributed.comm.timeouts.connect": 0.2}):
        silent.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        words = ["--problems", "wood", "--scheduler", address, "--out", str(tmp_path)]
        assert main(["bench", *words]) == 2
    assert f"No Dask scheduler answers at {address}" in capsys.readouterr().err


SCHEDULER = """
import asyncio, distributed
async def serve():
    local = {"host": "127.0.0.1", "port": 0, "dashboard_address": "127.0.0.1:0"}
    async with distributed.Scheduler(**local) as scheduler:
        print(scheduler.address, flush=True)
        while not scheduler.tasks:
            await asyncio.sleep(0.05)
        ENDING
asyncio.run(serve())
"""


@pytest.mark.parametrize("ending", ["pass", "import os; os._exit(1)"])
def test_a_scheduler_that_dies_gives_no_traceback(ending, tmp_path):
    pytest.importorskip("distributed")
    program = [sys.executable, "-c", SCHEDULER.replace("ENDING", ending)]
    with subprocess.Popen(program, stdout=subprocess.PIPE, text=True) as scheduler:
        try:
            address = scheduler.stdout.readline().strip()
            words = ["--problems", "wood", "--scheduler", address, "--out", tmp_path]
            command = [sys.executable, "-m", "bench", "bench", *words]
            ended = subprocess.run(command, capture_output=True, text=True, timeout=120)
        finally:
            scheduler.kill()
    assert ended.returncode == 2 and "Traceback" not in ended.stderr
    assert f"The Dask scheduler at {address} was lost" in ended.stderr


def test_running_out_of_memory_says_so(monkeypatch, capsys):
    monkeypatch.setattr("bench.suite.runner.read_problems", lambda given: bytearray(2**62))
    assert main(["bench"]) == 2
    assert capsys.readouterr().err == "qnopt bench: Out of memory.\n"


def test_the_command_prints_why_runs_failed(tmp_path, capsys):
    (tmp_path / "own.py").write_text("def broken(fun, x0):\n    return fun(x0) + missing\n")
    words = ["--problems", "wood", "--methods", "scipy-bfgs", str(tmp_path / "own.py")]
    assert main(["bench", *words, "--seeds", "1", "--out", str(tmp_path)]) == 0
    printed = capsys.readouterr().out
    assert "Unsolved: 1 error" in printed and "return fun(x0) + missing" in printed
    assert "return fun(x0) + missing" in (tmp_path / "report.html").read_text("utf-8")


def test_the_command_takes_the_examples(tmp_path, capsys):
    problems = ["--problems", str(EXAMPLES / "own_problem.py"), "rosenbrock"]
    methods = ["--methods", "bfgs", str(EXAMPLES / "own_method.py"), "--baseline", "BFGS"]
    assert main(["bench", *problems, *methods, "--seeds", "2", "--out", str(tmp_path)]) == 0
    printed = capsys.readouterr().out
    assert "zhang" in printed and "relative to bfgs" in printed
    with (tmp_path / "results.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 16 and {row["outcome"] for row in rows} <= {"stopped", "budget"}
    assert len({row["evaluations"] for row in rows[:4]}) == 4  # Each rule really was used.
    assert (tmp_path / "report.html").exists()
