"""An SMT-LIB formula, and the pieces of its text."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Protocol

from boxwood.arrays import Array


class Values(Protocol):
    """A solver's model."""

    def boolean(self, name: str) -> bool: ...

    def real(self, name: str) -> float: ...


@dataclass(frozen=True, eq=False)
class Formula:
    logic: str
    commands: list[str]
    """Declarations and assertions."""
    decode: Callable[[Values], Array]
    """From a model to the query's point."""

    def size(self) -> dict[str, int]:
        variables = sum(command.startswith("(declare") for command in self.commands)
        return {"variables": variables, "constraints": len(self.commands) - variables}

    def text(self, comments: Sequence[str] = ()) -> str:
        """A whole SMT-LIB script. Each comment must be one line."""
        header = [*(f"; {comment}" for comment in comments), f"(set-logic {self.logic})"]
        return "\n".join([*header, *self.commands, "(check-sat)", ""])


def declare(name: str, sort: str) -> str:
    return f"(declare-fun {name} () {sort})"


def real(value: float) -> str:
    """The exact value of a float: Z3 would read `0.1` as one tenth."""
    top, bottom = abs(Fraction(value)).as_integer_ratio()
    magnitude = f"{top}.0" if bottom == 1 else f"(/ {top}.0 {bottom}.0)"
    return f"(- {magnitude})" if value < 0 else magnitude


def total(terms: Sequence[str]) -> str:
    return joined("+", terms, "0.0")


def joined(operator: str, terms: Sequence[str], empty: str) -> str:
    return f"({operator} {' '.join(terms)})" if len(terms) > 1 else terms[0] if terms else empty
