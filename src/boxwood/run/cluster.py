"""Runs blocks of rows on the Dask cluster that joblib has been told to use."""

import itertools
import threading
from collections.abc import Callable, Iterable
from typing import Any

from joblib.parallel import get_active_backend

from boxwood.quiet import quietly

_TASKS_A_THREAD = 2


def active_client() -> Any:
    """The client of `joblib.parallel_config(backend="dask")`, or None."""
    backend, _ = get_active_backend()
    return backend.client if type(backend).__name__ == "DaskDistributedBackend" else None


def thread_count(client: Any) -> int:
    return max(1, sum(client.nthreads().values()))


def run_on_cluster(client: Any, job: Any, blocks: Iterable[Any], collect: Callable[[Any], None]) -> None:
    from distributed import as_completed

    # As a task's result, the job reaches each worker once, and can be made again if they all die.
    with quietly():  # Dask warns about a large graph
        shared = client.submit(_Parcel(job).open, pure=False)
    tasks = (client.submit(_run_block, shared, _Parcel(block), pure=False) for block in blocks)
    running = as_completed(itertools.islice(tasks, _TASKS_A_THREAD * thread_count(client)), loop=client.loop)
    try:
        for task in running:
            for finished in task.result():
                collect(finished)
            running.update(itertools.islice(tasks, 1))
    finally:
        client.cancel([*running.futures, shared])


class _Parcel:
    """Keeps Dask from looking inside an argument for tasks of its own."""

    def __init__(self, content: Any) -> None:
        self._content = content

    def open(self) -> Any:
        return self._content


def _run_block(job: Any, block: _Parcel) -> list[Any]:
    return list(job(block.open(), threading.Event()))
