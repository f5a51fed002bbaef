"""Runs a job over blocks of rows: here, on threads or on a cluster, keeping what Ctrl-C leaves."""

import queue
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, Protocol

import joblib
import numpy as np

from boxwood.analysis.cluster import active_client, run_on_cluster, thread_count
from boxwood.arrays import Array, Ints
from boxwood.errors import InputError
from boxwood.query.boxes import Block, Boxes

_BLOCK_ENTRIES = 1 << 19
_BLOCK_ROWS = 4096
_BLOCKS_A_WORKER = 8
_CLUSTER_ROWS = 500  # a block's results come back only when all of it is done
_POLL_SECONDS = 0.05
_REPORT_SECONDS = 0.25


class Finished(NamedTuple):
    """Some rows' results: for each field of the result, one entry a row."""

    rows: Ints
    fields: Mapping[str, Any]


class Job(Protocol):
    def __call__(self, block: Block, cancelled: threading.Event) -> Iterator[Finished]: ...


def in_batches(decided: Iterator[Ints], replay: Callable[[Ints], Finished]) -> Iterator[Finished]:
    """Replaying costs much the same for one row as for many, so decided rows wait briefly for company."""
    waiting: list[Ints] = []
    due = time.monotonic() + _REPORT_SECONDS
    try:
        for rows in decided:
            waiting.append(rows)
            if time.monotonic() > due:
                yield replay(np.concatenate(waiting))
                waiting, due = [], time.monotonic() + _REPORT_SECONDS
    except KeyboardInterrupt:
        if waiting:
            yield replay(np.concatenate(waiting))
        raise
    if waiting:
        yield replay(np.concatenate(waiting))


def run(job: Job, boxes: Boxes, rows: Ints, n_jobs: int | None, collect: Callable[[Finished], None]) -> None:
    """Call `collect`, on this thread, with each batch of rows as it is finished."""
    if n_jobs is not None and (not isinstance(n_jobs, int | np.integer) or n_jobs == 0):
        raise InputError(f"n_jobs must be a whole number other than 0 (-1 uses every core); got {n_jobs!r}")
    client = active_client()
    workers = thread_count(client) if client else joblib.effective_n_jobs(n_jobs)
    size = max(1, min(_BLOCK_ROWS, _BLOCK_ENTRIES // len(boxes.table.columns)))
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
    job: Job, boxes: Boxes, parts: Iterable[Ints], workers: int, collect: Callable[[Finished], None]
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
