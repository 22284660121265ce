"""Running jobs on a Dask cluster."""

import threading
from collections.abc import Generator, Sequence
from typing import Any

from distributed import Client, KilledWorker, as_completed

from bench import machine
from bench.suite.measuring.jobs import Job
from bench.suite.records import Record
from bench.suite.workers.process import Worker

_slot = threading.local()


def run_on_cluster(jobs: Sequence[Job], address: str) -> Generator[tuple[Job, Record], None, None]:
    """Yield each run as it ends. Records come back to this machine, so no disk need be shared."""
    with Client(address, set_as_default=False) as client:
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


def _run(job: Job, versions: dict[str, str]) -> dict[str, Any]:
    if job.versions != versions:
        raise ValueError(f"A Dask worker has {job.versions}, but this machine has {versions}.")
    workers = vars(_slot).setdefault("workers", {})  # Each of Dask's threads keeps its process.
    if (kind := (job.threads, job.code)) not in workers:
        if job.code != machine.source_digest():
            raise ValueError("A Dask worker's copy of qnopt differs from this machine's.")
        while workers:
            workers.popitem()[1].close()
        workers[kind] = Worker(job.threads)
    return vars(workers[kind].run(job))
