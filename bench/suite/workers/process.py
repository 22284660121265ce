"""A process for runs, which can be killed when one hangs and replaced when one crashes it.

A pool would not do: it cannot kill one task, and joblib's replaces a process that has grown, so
what was compiled for a run may be gone when the run starts.
"""

import faulthandler
import os
import pickle
import subprocess
import sys
import threading
from contextlib import ExitStack, suppress
from pathlib import Path
from queue import SimpleQueue
from tempfile import TemporaryDirectory
from typing import Any

from bench import machine
from bench.messages import describe_exit
from bench.suite.measuring.jobs import Fields, Job, stages
from bench.suite.records import Record

COMPILE_SECONDS = 600
GRACE_SECONDS = 2
_CHECK_SECONDS = 60  # For qnopt to compile its kernels, if the last stage is the first to use them.
_LONGEST_WAIT = threading.TIMEOUT_MAX / 2
_THREAD_LIMITS = [
    *(f"{pool}_NUM_THREADS" for pool in ("OMP", "OPENBLAS", "MKL", "BLIS", "NUMBA", "NUMEXPR")),
    "VECLIB_MAXIMUM_THREADS",
    "NPROC",  # XLA's.
]
_PROGRAM = """
import signal
signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to handle.
from bench.suite.workers.process import serve
serve()
"""


class Worker:
    def __init__(self, threads: int) -> None:
        self.threads = threads
        self._process: subprocess.Popen[bytes] | None = None
        self._cleanup = ExitStack()

    def run(self, job: Job) -> Record:
        process = self._process = self._process or self._start()
        assert process.stdin
        fields: Fields = {}
        try:
            pickle.dump(job, process.stdin)
            process.stdin.flush()
            for seconds in _time_limits(job):
                fields |= _reply(process, seconds)
        except (EOFError, OSError, pickle.UnpicklingError) as error:
            if isinstance(error, TimeoutError):
                failure = {"outcome": "timeout", "message": "Killed, as a call did not return."}
            else:
                failure = {"outcome": "error", "message": describe_exit(process.wait())}
            if "outcome" not in fields:  # Otherwise the run itself was over, and it stands.
                fields |= failure | {"traceback": self._stacks.read_text("utf-8") or None}
            self.close()
        return Record(job.settings, hardware=machine.hardware(), **fields)

    def close(self) -> None:
        process, self._process = self._process, None
        if process:
            with suppress(OSError), process:
                process.kill()
        self._cleanup.close()

    def _start(self) -> subprocess.Popen[bytes]:
        environment = dict.fromkeys(_THREAD_LIMITS, str(self.threads)) | {
            "JAX_ENABLE_X64": "1",
            "PYTHONPATH": os.pathsep.join(sys.path),
        }
        scratch = self._cleanup.enter_context(TemporaryDirectory(prefix="qnopt-"))
        self._stacks = Path(scratch, "stacks")  # The process writes there if it crashes or hangs.
        self._stacks.touch()
        return subprocess.Popen(
            [sys.executable, "-P", "-c", _PROGRAM, self._stacks],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | environment,
        )


def _time_limits(job: Job) -> list[float]:
    """For each of the job's `stages`. They are for a call that never returns, since the meter ends
    a slow run at its next evaluation. A user's objective gets as long again to compile."""
    run = 2 * job.timeout + GRACE_SECONDS
    return [min(limit, _LONGEST_WAIT) for limit in (COMPILE_SECONDS, run, run + _CHECK_SECONDS)]


def _reply(process: subprocess.Popen[bytes], seconds: float) -> Any:
    overdue = threading.Event()

    def kill() -> None:
        overdue.set()
        process.kill()

    assert process.stdout
    timer = threading.Timer(seconds, kill)
    timer.daemon = True
    timer.start()
    try:
        return pickle.load(process.stdout)
    finally:
        timer.cancel()
        if overdue.is_set():
            raise TimeoutError


def serve() -> None:
    """The process's side. It ends when its input does, so it never outlives a killed parent."""
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # An objective may print.
    jobs: SimpleQueue[Job] = SimpleQueue()

    def listen() -> None:
        try:
            while True:
                jobs.put(pickle.load(requests))
        finally:
            os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    with open(sys.argv[1], "w") as stacks:
        faulthandler.enable(stacks, all_threads=False)
        while job := jobs.get():
            results = stages(job)
            for seconds in _time_limits(job):
                stacks.seek(0)
                stacks.truncate()
                faulthandler.dump_traceback_later(seconds - GRACE_SECONDS / 2, file=stacks)
                pickle.dump(next(results), replies)
                faulthandler.cancel_dump_traceback_later()
                sys.stdout.flush()
                replies.flush()
