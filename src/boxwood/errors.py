"""Everything that Boxwood raises on purpose."""

from typing import Any


class BoxwoodError(Exception):
    """The base of Boxwood's errors."""


class InputError(BoxwoodError, ValueError):
    """A table, box, label or option is wrong."""


class ModelError(BoxwoodError, ValueError):
    """A model is unfitted, damaged, or has a feature that Boxwood cannot mirror exactly."""


class BackendError(BoxwoodError, RuntimeError):
    """A backend failed or broke its contract."""


class DisagreementError(BackendError):
    """One backend proved a query and another refuted it. `query` is the one in dispute."""

    def __init__(self, message: str, query: Any = None) -> None:
        super().__init__(message)
        self.query = query


class Interrupted(KeyboardInterrupt):
    """Ctrl-C stopped a run. `result` holds the finished rows; the others are unproven."""

    def __init__(self, result: Any = None) -> None:
        super().__init__("the finished rows are in this exception's `result`")
        self.result = result
