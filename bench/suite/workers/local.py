"""Running jobs side by side on this machine."""

import warnings
from collections.abc import Generator, Sequence
from queue import SimpleQueue

import joblib

from bench.suite.measuring.jobs import Job
from bench.suite.records import Record
from bench.suite.workers.process import Worker


def run_locally(jobs: Sequence[Job], at_once: int) -> Generator[tuple[Job, Record], None, None]:
    """Yield each run as it ends. No more run at once than the cores have room for."""
    threads = jobs[0].threads
    count = min(joblib.effective_n_jobs(at_once), len(jobs), max(1, joblib.cpu_count() // threads))
    workers = [Worker(threads) for _ in range(count)]
    idle: SimpleQueue[Worker] = SimpleQueue()
    for worker in workers:
        idle.put(worker)

    def run(job: Job) -> tuple[Job, Record]:
        worker = idle.get()
        try:
            return job, worker.run(job)
        finally:
            idle.put(worker)

    # Each of joblib's threads only waits on one process.
    parallel = joblib.Parallel(count, "threading", return_as="generator_unordered", batch_size=1)
    finishing = parallel(joblib.delayed(run)(job) for job in jobs)
    try:
        for _ in jobs:
            yield next(finishing)
    finally:
        with warnings.catch_warnings(action="ignore"):  # Of the tasks that Ctrl-C cancels.
            finishing.close()
        for worker in workers:
            worker.close()
