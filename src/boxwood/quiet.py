"""Silences a library's warnings on one thread, and leaves those of the rest of the process alone.

`warnings.catch_warnings` swaps the filters of the whole process. When threads interleave, also with a
library's own use of it, one of them puts back another's filters, and an "ignore" stays for good.
"""

import contextlib
import threading
import warnings
from collections.abc import Iterator
from contextvars import ContextVar

_is_quiet = ContextVar("is_quiet", default=False)
_lock = threading.Lock()
_open_blocks = 0


class _MatchesWhileQuiet(type):
    def __subclasscheck__(cls, category: type) -> bool:
        return _is_quiet.get()


class _RaisedWhileQuiet(Warning, metaclass=_MatchesWhileQuiet):
    """As a filter's category, this matches every warning inside `quietly`, and none outside it."""


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """Ignore the warnings that this thread raises inside the block."""
    global _open_blocks
    entry = ("ignore", None, _RaisedWhileQuiet, None, 0)
    with _lock:
        _open_blocks += 1
        if warnings.filters[:1] != [entry]:
            warnings.simplefilter("ignore", _RaisedWhileQuiet)
    token = _is_quiet.set(True)
    try:
        yield
    finally:
        _is_quiet.reset(token)
        with _lock, contextlib.suppress(ValueError):
            _open_blocks -= 1
            if not _open_blocks:
                warnings.filters.remove(entry)  # type: ignore[attr-defined]
