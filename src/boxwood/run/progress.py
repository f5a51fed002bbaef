"""A progress bar with running counts, which appears once a run is slow."""

import sys
import threading
from collections import Counter
from collections.abc import Iterable
from typing import Any, Self

_PATIENCE_SECONDS = 1.0


class ProgressBar:
    """`wanted=None` shows it on a terminal or in a notebook, after a second."""

    def __init__(self, total: int, wanted: bool | None) -> None:
        self._total = total
        self._counts: Counter[str] = Counter()
        self._bar: Any = None
        self._wanted = wanted
        watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
        self._is_timed = wanted is None and watched

    def __enter__(self) -> Self:
        if self._wanted:
            self._show()
        elif self._is_timed:
            self._timer = threading.Timer(_PATIENCE_SECONDS, self._show)
            self._timer.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if self._is_timed:
            self._timer.cancel()
            self._timer.join()
        if self._bar is not None:
            self._bar.stop()

    def advance(self, outcomes: Iterable[str]) -> None:
        if self._wanted or self._is_timed:
            self._counts = self._counts + Counter(outcomes)
            self._refresh()

    def _show(self) -> None:
        from rich import progress
        from rich.console import Console

        columns = (progress.BarColumn(24), progress.MofNCompleteColumn(), progress.TimeRemainingColumn())
        text, console = progress.TextColumn("{task.description}"), Console(stderr=True)
        bar = progress.Progress(
            *columns,
            text,
            console=console,
            transient=not self._wanted,
            redirect_stdout=False,
            refresh_per_second=1,
        )
        bar.add_task("", total=self._total)
        bar.start()
        self._bar = bar
        self._refresh()

    def _refresh(self) -> None:
        if self._bar is not None:
            counts = self._counts
            text = ", ".join(f"{count:,} {outcome}" for outcome, count in sorted(counts.items()))
            self._bar.update(self._bar.task_ids[0], completed=counts.total(), description=text)
