"""The SMT formulas, to Z3."""

import contextlib
import math
from dataclasses import replace
from typing import Any

import z3

from boxwood.backends.base import TIME_LIMIT, Answer, Deadline, Status
from boxwood.backends.supervise import supervise
from boxwood.compiled import clock
from boxwood.encode import SMT_ENCODERS, encode_in_time
from boxwood.encode.smt import Formula

_LONGEST_TIMEOUT_MS = 2**31 - 1


class Z3Backend:
    """Tries a query's encodings in turn, for as long as each finds only a near miss."""

    name = "z3"

    def accepts(self, query: Any) -> bool:
        return type(query) in SMT_ENCODERS

    def solve(self, query: Any, deadline: Deadline) -> Answer:
        encode_seconds = 0.0
        for encode in (encoders := SMT_ENCODERS[type(query)]):
            started = clock.now()
            formula = encode_in_time(encode, query, deadline.expired)
            encode_seconds += clock.now() - started
            if formula is None:
                return Answer(Status.UNKNOWN, reason=TIME_LIMIT, encode_seconds=encode_seconds)
            answer, size = solve_formula(formula, deadline), formula.size()
            if answer.point is None or encode is encoders[-1] or query.is_solved_by(answer.point):
                break
        return replace(answer, encode_seconds=encode_seconds, size=size)


def solve_formula(formula: Formula, deadline: Deadline) -> Answer:
    context = z3.Context()  # contexts are not thread-safe

    def check() -> Answer:
        solver = z3.SolverFor(formula.logic, ctx=context)
        solver.from_string("\n".join(formula.commands))
        # Z3 would otherwise swallow Ctrl-C, and reads a timeout of 0 as none.
        solver.set(ctrl_c=False, timeout=math.ceil(min(1000 * deadline.remaining() + 1, _LONGEST_TIMEOUT_MS)))
        result = solver.check()
        if result == z3.unsat:
            # An interrupt can cut the parser short, or the search, so it taints a proof.
            return Answer(Status.UNKNOWN, reason=TIME_LIMIT) if deadline.expired() else Answer(Status.NONE)
        if result == z3.sat:
            return Answer(Status.FOUND, formula.decode(_Values(solver.model(), context)))
        reason = solver.reason_unknown()
        timed_out = deadline.expired() or reason in ("timeout", "canceled")
        return Answer(Status.UNKNOWN, reason=TIME_LIMIT if timed_out else f"Z3 gave up: {reason}")

    def interrupt() -> None:
        # The context keeps the solver's own "canceled", and Z3 raises it again from the next call.
        with contextlib.suppress(z3.Z3Exception):
            context.interrupt()

    return supervise(check, interrupt, deadline) or Answer(Status.UNKNOWN, reason=TIME_LIMIT)


class _Values:
    """A model's values, fetched only for the names that are asked for."""

    def __init__(self, model: Any, context: Any) -> None:
        self._model = model
        self._context = context

    def boolean(self, name: str) -> bool:
        return bool(z3.is_true(self._model.eval(z3.Bool(name, self._context), model_completion=True)))

    def real(self, name: str) -> float:
        return float(self._model.eval(z3.Real(name, self._context), model_completion=True).as_fraction())
