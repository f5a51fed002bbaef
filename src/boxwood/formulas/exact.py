"""Decides a program's box in exact real arithmetic, with Z3, where halving it would never end.

That happens where two conditions touch along a curve, as `a / b > 1` and `a <= b` do. Each operation may be
off by its rounding, and is left free wherever a value is infinite or NaN, so "no input" holds for floats too.
"""

from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from boxwood.arrays import Bools, Floats
from boxwood.formulas import intervals
from boxwood.formulas.intervals import HIGH, LOW, NO_SLOT, Program, enclose

_ROUNDING, _UNDERFLOW, _LARGEST = Fraction(1, 2**53), Fraction(1, 2**1000), Fraction(2**1000)


class Decision(NamedTuple):
    needed: Bools | None = None
    """If no input exists: 2 x slots, with the ends of the box that the proof uses."""
    values: Floats | None = None
    """If one may exist: where to look."""


def decide(program: Program, box: Floats, limits: Floats, seconds: float) -> Decision:
    """The box lies within the `limits`, which any proof may use."""
    import z3

    enclose(program, limits)
    solver = z3.Solver(ctx=z3.Context())
    solver.set(timeout=max(1, int(1000 * seconds)))
    encoding, ends = _Encoding(z3, solver, program), {}
    for (side, slot), end in np.ndenumerate(box):
        solver.add(encoding.within(slot, side, limits[side, slot]))
        if end != limits[side, slot] and not np.isnan(end):
            ends[side, slot] = name = z3.Bool(f"end_{side}_{slot}", solver.ctx)
            solver.add(z3.Implies(name, encoding.within(slot, side, end)))
    for slot in np.flatnonzero(np.isfinite(limits).all(axis=0)).tolist():
        if program.gap_slot[slot] == NO_SLOT or limits[HIGH, program.gap_slot[slot]] == 0:
            solver.add(encoding.is_finite[program.node_of[slot]])
    answer, needed = solver.check(*ends.values()), np.zeros(box.shape, dtype=bool)
    if answer == z3.sat:
        found = (
            solver.model().eval(value, model_completion=True)
            for value in encoding.values[: len(program.whole)]
        )
        rationals = (value.approx(30) if z3.is_algebraic_value(value) else value for value in found)
        return Decision(
            values=np.array([float(min(max(v.as_fraction(), -_LARGEST), _LARGEST)) for v in rationals])
        )
    if answer != z3.unsat:
        return Decision()
    for place in list(ends):
        name = ends.pop(place)
        if solver.check(*ends.values()) != z3.unsat:
            ends[place], needed[place] = name, True
    return Decision(needed=needed)


class _Encoding:
    """Each node has a value, which means something only where the node is finite."""

    def __init__(self, z3: Any, solver: Any, program: Program) -> None:
        self._z3, self._context, self._program = z3, solver.ctx, program
        self.values: list[Any] = []
        self.is_finite: list[Any] = []
        for index, node in enumerate(program.nodes):
            is_finite = not node["may_be_nan"] and np.isfinite([node["low"], node["high"]]).all()
            is_constant = is_finite and node["low"] == node["high"]
            value = self._real(node["low"]) if is_constant else z3.Real(f"x{index}", solver.ctx)
            self.values.append(value)
            self.is_finite.append(
                z3.BoolVal(True, solver.ctx) if is_finite else z3.Bool(f"f{index}", solver.ctx)
            )
            if is_constant or node["low"] > node["high"]:
                solver.add(self.is_finite[index] == bool(is_constant))
                continue
            solver.add(self._beyond(value, LOW, node["low"]), self._beyond(value, HIGH, node["high"]))
            if node["operator"] == intervals.VARIABLE:
                solver.add(self._is_allowed(index))
            else:
                solver.add(self._is_result(node, value, self.is_finite[index]))

    def within(self, slot: int, side: int, end: Any) -> Any:
        """Return that a slot is on the inner side of one end. Only a finite node is held to that."""
        z3, node = self._z3, self._program.node_of[slot]
        return z3.Implies(self.is_finite[node], self._beyond(self.values[node], side, end))

    def _beyond(self, value: Any, side: int, end: float) -> Any:
        if not np.isfinite(end):
            return self._z3.BoolVal(True, self._context)
        return value >= self._real(end) if side == LOW else value <= self._real(end)

    def _is_allowed(self, variable: int) -> Any:
        """Steps other than whole numbers are left out, which only allows more."""
        z3, value, anchor = self._z3, self.values[variable], self._program.anchor[variable]
        if not self._program.whole[variable] or anchor % 1 > 0:
            return z3.BoolVal(True, self._context)
        return value == z3.ToReal(z3.Int(f"n{variable}", self._context))

    def _is_result(self, node: Any, value: Any, is_finite: Any) -> Any:
        z3, operator, places = (
            self._z3,
            node["operator"],
            [node[name] for name in ("first", "second", "third")],
        )
        first, second = (self.values[place] for place in places[:2])
        are_finite = z3.And(*(self.is_finite[place] for place in places[:2]))
        if operator == intervals.WHERE:
            then, otherwise = (
                z3.And(is_finite == self.is_finite[p], value == self.values[p]) for p in places[1:]
            )
            return z3.If(
                first > 0,
                z3.Implies(self.is_finite[places[1]], then),
                z3.Implies(self.is_finite[places[2]], otherwise),
            )
        one, zero = self._real(1), self._real(0)
        exactly = {
            intervals.MINIMUM: lambda: z3.If(first < second, first, second),
            intervals.MAXIMUM: lambda: z3.If(first > second, first, second),
            intervals.ABSOLUTE: lambda: z3.Abs(first),
            intervals.LESS: lambda: z3.If(first < second, one, zero),
            intervals.LESS_EQUAL: lambda: z3.If(first <= second, one, zero),
            intervals.EQUAL: lambda: z3.If(first == second, one, zero),
            intervals.ISNA: lambda: zero,
        }
        if operator in exactly:
            return z3.Implies(are_finite, z3.And(is_finite, value == exactly[operator]()))
        if operator == intervals.RINT:
            return z3.Implies(are_finite, z3.And(is_finite, 2 * z3.Abs(value - first) <= 1))
        if operator == intervals.DIVIDE:
            is_near = self._is_near(value * second, first, z3.Abs(second) * self._real(_UNDERFLOW))
            is_small = z3.Abs(first) < z3.Abs(second) * self._real(_LARGEST)
        elif operator in (intervals.ADD, intervals.SUBTRACT, intervals.MULTIPLY):
            exact = (
                first + second
                if operator == intervals.ADD
                else first - second
                if operator == intervals.SUBTRACT
                else first * second
            )
            is_near = self._is_near(value, exact, self._real(_UNDERFLOW * (operator == intervals.MULTIPLY)))
            is_small = z3.Abs(exact) < self._real(_LARGEST)
        else:
            return z3.BoolVal(True, self._context)
        return z3.Implies(
            are_finite,
            z3.And(
                z3.Implies(is_small, is_finite),
                z3.Implies(
                    z3.And(is_finite, second != 0) if operator == intervals.DIVIDE else is_finite, is_near
                ),
            ),
        )

    def _is_near(self, value: Any, exact: Any, underflow: Any) -> Any:
        return self._z3.Abs(value - exact) <= self._real(_ROUNDING) * self._z3.Abs(exact) + underflow

    def _real(self, number: Any) -> Any:
        return self._z3.RealVal(str(Fraction(number)), self._context)
