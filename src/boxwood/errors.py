"""Everything that Boxwood raises on purpose."""

from typing import Any

_LONGEST_MESSAGE = 800


class BoxwoodError(Exception):
    """The base of Boxwood's errors."""


class _Refusal(BoxwoodError, ValueError):
    """A message may quote a file or another error of any length, so only its start and end are kept."""

    def __init__(self, message: str = "") -> None:
        if len(message) > _LONGEST_MESSAGE:
            kept = _LONGEST_MESSAGE // 2 - 5
            message = f"{message[:kept]} [...] {message[-kept:]}"
        super().__init__(message)


class InputError(_Refusal):
    """A table, box, label or option is wrong."""


class ModelError(_Refusal):
    """A model is unfitted, damaged, or has a feature that Boxwood cannot mirror exactly."""


class FormulaMismatchError(ModelError):
    """A Pipeline's step does not compute what its formulas say."""


class DtypesNeededError(ModelError):
    """A model can be read only beside a table with the dtypes of its training."""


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
