"""Runs a job over blocks of rows: here, on threads or on a cluster, keeping what Ctrl-C leaves."""

import queue
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, Protocol

import joblib
import numpy as np

from boxwood.arrays import Array, Ints
from boxwood.errors import InputError
from boxwood.region.region import Block, Region
from boxwood.run.cluster import active_client, run_on_cluster, thread_count
from boxwood.run.records import Finished

_BLOCK_ENTRIES = 1 << 19
_BLOCK_ROWS = 4096
_REPLAYED_ENTRIES = 1 << 22
_BLOCKS_A_WORKER = 8
_CLUSTER_ROWS = 500  # a block's results come back only when all of it is done
_POLL_SECONDS = 0.05
_REPORT_SECONDS = 0.25


class Job(Protocol):
    """The work on one block. Rows are positions in the block."""

    def decide(self) -> Iterator[Ints]:
        """Yields rows as they are decided."""

    def replay(self, rows: Ints) -> Finished[Any]:
        """Check decided rows on the model itself."""


JobFactory = Callable[[Block, threading.Event], Job]
Collect = Callable[[Finished[Any]], None]


def _do_block(make_job: JobFactory, block: Block, cancelled: threading.Event) -> Iterator[Finished[Any]]:
    """A call of the model costs much the same for one row as for many, so rows are replayed in groups."""
    job, waiting = make_job(block, cancelled), list[Ints]()
    due = time.monotonic() + _REPORT_SECONDS
    try:
        for rows in job.decide():
            waiting.append(rows)
            if time.monotonic() > due:
                yield job.replay(np.concatenate(waiting))
                waiting, due = [], time.monotonic() + _REPORT_SECONDS
    except KeyboardInterrupt:
        if waiting:
            yield job.replay(np.concatenate(waiting))
        raise
    if waiting:
        yield job.replay(np.concatenate(waiting))


def run(
    make_job: JobFactory,
    boxes: Region,
    rows: Ints,
    n_jobs: int | None,
    collect: Collect,
    inputs_a_row: int = 1,
) -> None:
    """Call `collect`, on this thread, with each group of rows as it is finished.

    A job that holds several inputs for each row, until it replays them, gets smaller blocks.
    """
    if n_jobs is not None and (not isinstance(n_jobs, int | np.integer) or n_jobs == 0):
        raise InputError(f"n_jobs must be a whole number other than 0 (-1 uses every core); got {n_jobs!r}")
    client, job = active_client(), partial(_do_block, make_job)
    workers = thread_count(client) if client else 1 if n_jobs == 1 else joblib.effective_n_jobs(n_jobs)
    entries = min(_BLOCK_ENTRIES, _REPLAYED_ENTRIES // inputs_a_row)
    size = max(1, min(_BLOCK_ROWS, entries // len(boxes.table.columns)))
    if client or workers > 1:
        size = max(1, min(size, len(rows) // (workers * _BLOCKS_A_WORKER), _CLUSTER_ROWS if client else size))
    parts = [rows[start : start + size] for start in range(0, len(rows), size)]
    if client:
        run_on_cluster(client, job, map(boxes.block, parts), collect)
        return
    if workers > 1:
        _run_on_threads(job, boxes, parts, workers, collect)
        return
    cancelled = threading.Event()
    for part in parts:
        for finished in job(boxes.block(part), cancelled):
            collect(finished)


def _run_on_threads(
    job: Callable[..., Any], boxes: Region, parts: Iterable[Ints], workers: int, collect: Collect
) -> None:
    cancelled = threading.Event()
    inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def work(part: Array) -> None:
        for finished in job(boxes.block(part), cancelled):
            inbox.put(finished)

    pool = ThreadPoolExecutor(workers)
    try:
        futures = [pool.submit(work, part) for part in parts]
        for future in futures:
            future.add_done_callback(inbox.put)
        running = len(futures)
        while running:
            try:  # a wait without a timeout can sleep through Ctrl-C
                message = inbox.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                continue
            if isinstance(message, Finished):
                collect(message)
            else:
                message.result()
                running -= 1
    finally:
        cancelled.set()
        pool.shutdown(cancel_futures=True)
        while not inbox.empty():
            if isinstance(message := inbox.get(), Finished):
                collect(message)
