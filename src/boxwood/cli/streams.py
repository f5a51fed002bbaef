"""Keeps a failure to print from changing a command's exit status, which is its verdict."""

import contextlib
import io
import sys
from typing import Any, TextIO


def make_printing_safe() -> None:
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # a pipe on Windows has a narrow code page
            setattr(sys, name, _MayGoUnread(stream))


class _MayGoUnread:
    """A stream whose reader may leave early, as `head` does."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        with contextlib.suppress(BrokenPipeError):
            self._stream.write(text)
        return len(text)

    def flush(self) -> None:
        with contextlib.suppress(BrokenPipeError):
            self._stream.flush()
