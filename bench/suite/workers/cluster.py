"""Running jobs on a Dask cluster."""

import logging
import threading
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from typing import Any

from distributed import Client, KilledWorker, as_completed

from bench import machine
from bench.suite.measuring.jobs import Job
from bench.suite.records import Record
from bench.suite.workers.process import Worker

_per_thread = threading.local()  # Each of Dask's threads keeps its own process.


def run_on_cluster(jobs: Sequence[Job], address: str) -> Generator[tuple[Job, Record], None, None]:
    """Yield each run as it ends. Records come back to this machine, so no disk need be shared."""
    with _connected(address) as client:
        submitted = {}
        for order, job in enumerate(jobs):
            future = client.submit(_run, job, job.settings["versions"], pure=False, priority=-order)
            submitted[future] = job
        waiting = as_completed(submitted, loop=client.loop)
        for future in waiting:
            try:
                fields = future.result()
            except KilledWorker as error:  # Dask has already tried it on several others.
                fields = vars(Record(submitted[future].settings, "error", str(error)))
            yield submitted.pop(future), Record(**fields)
            future.release()  # Or Dask would repeat the run if the worker that holds it died.


@contextmanager
def _connected(address: str) -> Iterator[Client]:
    try:
        client = Client(address, set_as_default=False)
    except OSError as error:
        raise ConnectionError(f"No Dask scheduler answers at {address}: {error}") from error
    log = logging.getLogger("distributed.client")  # Dask gives it a level of its own.
    level = log.level
    try:
        yield client
    except Exception as error:
        if client.status == "running" and not isinstance(error, CancelledError):
            raise
        log.setLevel(logging.CRITICAL)  # Closing a lost connection logs Dask's own tracebacks.
        raise ConnectionError(
            f"The Dask scheduler at {address} was lost, or cancelled the runs. Those that had "
            "finished are recorded, so the same command will make only the rest."
        ) from error
    finally:
        client.close()
        log.setLevel(level)


def _run(job: Job, versions: dict[str, str]) -> dict[str, Any]:
    if job.versions != versions:
        raise ValueError(f"A Dask worker has {job.versions}, but this machine has {versions}.")
    workers = vars(_per_thread).setdefault("workers", {})
    if (kind := (job.threads, job.code)) not in workers:
        if job.code != machine.source_digest():
            raise ValueError("A Dask worker's copy of qnopt differs from this machine's.")
        while workers:
            workers.popitem()[1].close()
        workers[kind] = Worker(job.threads)
    return vars(workers[kind].run(job))
