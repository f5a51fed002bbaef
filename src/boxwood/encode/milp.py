"""A mixed-integer linear program as sparse arrays, and its LP file."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from boxwood.arrays import Array, Bools, Floats

_TERMS_A_LINE = 6


class Shortcut(NamedTuple):
    """How the linear relaxation alone may find a solution."""

    objective: Floats
    """Minimising this steers the relaxation towards one."""
    round: Callable[[Floats], Floats | None]
    """From the relaxation's optimum to values that decode to a point that solves the query, or None."""


@dataclass(frozen=True, eq=False)
class Milp:
    """Minimise `objective @ v` with `row_lower <= matrix @ v <= row_upper` and `lower <= v <= upper`."""

    matrix: sparse.csr_array
    row_lower: Floats
    row_upper: Floats
    lower: Floats
    upper: Floats
    is_integer: Bools
    objective: Floats
    variable_groups: Sequence[tuple[str, int]]
    row_groups: Sequence[tuple[str, int]]
    """Names and counts, in order."""
    decode: Callable[[Floats], Array]
    """From a solution to the query's point."""
    shortcut: Shortcut | None = None
    is_delicate: bool = False
    """Its coefficients are reals of very different sizes, not small integers."""

    def relaxed(self, objective: Floats) -> "Milp":
        return replace(self, is_integer=np.zeros_like(self.is_integer), objective=objective, shortcut=None)

    def size(self) -> dict[str, int]:
        constraints, variables = self.matrix.shape
        return {"variables": variables, "constraints": constraints, "nonzeros": self.matrix.nnz}


class MilpBuilder:
    """Collects groups of variables and rows."""

    def __init__(self) -> None:
        self._variables: list[tuple[str, Floats, Floats, Bools, Floats]] = []
        self._rows: list[tuple[str, Floats, Floats]] = []
        self._entries: list[Sequence[Array]] = []
        self._n_variables = self._n_rows = 0

    def variables(
        self, name: str, count: int, *, upper: Any = 1, integer: Any = False, cost: Any = 0
    ) -> Array:
        """Add `count` variables, which run from 0, and return their indices."""
        low, high, weight = (np.full(count, value, dtype=np.float64) for value in (0, upper, cost))
        self._variables.append((name, low, high, np.full(count, integer), weight))
        self._n_variables += count
        return np.arange(self._n_variables - count, self._n_variables)

    def rows(
        self, name: str, count: int, *terms: tuple[Any, Any, Any], lower: Any = -np.inf, upper: Any = np.inf
    ) -> int:
        """Add `count` rows and return the first. A term is (rows, variables, coefficients), broadcast."""
        for rows, variables, coefficients in terms:
            entries = np.broadcast_arrays(np.add(rows, self._n_rows), variables, coefficients)
            self._entries.append([entry.ravel() for entry in entries])
        self._rows.append((name, np.full(count, lower, dtype=float), np.full(count, upper, dtype=float)))
        self._n_rows += count
        return self._n_rows - count

    def build(self, decode: Callable[[Floats], Array]) -> Milp:
        rows, variables, coefficients = (np.concatenate(part) for part in zip(*self._entries, strict=True))
        shape = self._n_rows, self._n_variables
        matrix = sparse.csr_array((coefficients.astype(np.float64), (rows, variables)), shape=shape)
        matrix.eliminate_zeros()
        _, *row_parts = zip(*self._rows, strict=True)
        _, *variable_parts = zip(*self._variables, strict=True)
        row_lower, row_upper, lower, upper, is_integer, cost = map(np.concatenate, row_parts + variable_parts)
        variable_groups = [(name, len(low)) for name, low, *_ in self._variables]
        row_groups = [(name, len(low)) for name, low, _ in self._rows]
        return Milp(
            matrix, row_lower, row_upper, lower, upper, is_integer, cost, variable_groups, row_groups, decode
        )


def lp_text(milp: Milp, comments: Sequence[str] = ()) -> str:
    """The program in CPLEX LP format. Each comment must be one line."""
    names = list(_numbered(milp.variable_groups))

    def expression(variables: Array, coefficients: Floats) -> str:
        terms = [f"{c:+.17g} {names[v]}" for v, c in zip(variables, coefficients, strict=True)]
        lines = [" ".join(terms[i : i + _TERMS_A_LINE]) for i in range(0, len(terms), _TERMS_A_LINE)]
        return "\n   ".join(lines) or f"0 {names[0]}"

    costly = np.flatnonzero(milp.objective)
    lines = [f"\\ {comment}" for comment in comments]
    lines += ["Minimize", f" objective: {expression(costly, milp.objective[costly])}", "Subject To"]
    matrix = milp.matrix
    for row, name in enumerate(_numbered(milp.row_groups)):
        entries = slice(matrix.indptr[row], matrix.indptr[row + 1])
        low, high = milp.row_lower[row], milp.row_upper[row]
        assert low == high or np.isinf(low) or np.isinf(high), "LP files have no two-sided rows"
        relation, end = ("=", low) if low == high else ("<=", high) if np.isinf(low) else (">=", low)
        terms = expression(matrix.indices[entries], matrix.data[entries])
        lines.append(f" {name}: {terms} {relation} {end:.17g}")
    lines.append("Bounds")
    for name, low, high in zip(names, milp.lower, milp.upper, strict=True):
        lines.append(f" {low:.17g} <= {name} <= {high:.17g}")
    if milp.is_integer.any():
        lines += ["Generals", *(f" {names[index]}" for index in np.flatnonzero(milp.is_integer))]
    return "\n".join([*lines, "End", ""])


def _numbered(groups: Sequence[tuple[str, int]]) -> Iterator[str]:
    counters: defaultdict[str, Iterator[int]] = defaultdict(itertools.count)
    return (f"{name}{next(counters[name])}" for name, count in groups for _ in range(count))
