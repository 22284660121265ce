"""A process for runs, which can be killed when one hangs and replaced when one crashes it.

A pool would not do: it cannot kill one task, and joblib's replaces a process that has grown, so
what was compiled for a run may be gone when the run starts.
"""

import os
import pickle
import subprocess
import sys
import threading
from contextlib import suppress
from queue import SimpleQueue
from typing import Any

from bench import machine
from bench.suite.measuring.jobs import Job, measure, warm_up
from bench.suite.records import Record

COMPILE_SECONDS = 600
GRACE_SECONDS = 2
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

    def run(self, job: Job) -> Record:
        process = self._process = self._process or self._start()
        assert process.stdin
        warming = 0.0
        try:
            pickle.dump(job, process.stdin)
            process.stdin.flush()
            warming = _reply(process, COMPILE_SECONDS)
            # The meter ends a slow run at its next evaluation. This limit is for a call that never
            # returns, and allows a user's objective as long again to compile.
            fields = _reply(process, 2 * job.timeout + GRACE_SECONDS)
        except TimeoutError:
            fields = {"outcome": "timeout", "message": "Killed, because a call did not return."}
            self.close()
        except (EOFError, OSError, pickle.UnpicklingError):
            fields = {"outcome": "error", "message": f"Crashed with status {process.wait()}."}
            self.close()
        record = Record(job.settings, hardware=machine.hardware(), **fields)
        record.compile_seconds += warming
        return record

    def close(self) -> None:
        process, self._process = self._process, None
        if process:
            with suppress(OSError), process:
                process.kill()

    def _start(self) -> subprocess.Popen[bytes]:
        environment = dict.fromkeys(_THREAD_LIMITS, str(self.threads)) | {
            "JAX_ENABLE_X64": "1",
            "PYTHONPATH": os.pathsep.join(sys.path),
        }
        return subprocess.Popen(
            [sys.executable, "-P", "-c", _PROGRAM],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | environment,
        )


def _reply(process: subprocess.Popen[bytes], seconds: float) -> Any:
    overdue = threading.Event()

    def kill() -> None:
        overdue.set()
        process.kill()

    assert process.stdout
    timer = threading.Timer(min(seconds, threading.TIMEOUT_MAX), kill)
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
    while job := jobs.get():
        for stage in (warm_up, measure):
            pickle.dump(stage(job), replies)
            sys.stdout.flush()
            replies.flush()
