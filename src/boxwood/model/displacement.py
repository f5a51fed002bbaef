"""A model that reads, in place of each input, another one in the box around it.

A *scenario* names a target for each column. It displaces any input to the point of that input's box which is
nearest to the targets. So an input whose whole box has some outcome has that outcome in every scenario.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from boxwood.arrays import Bools, Floats
from boxwood.formulas.terms import Formula, Term, apply, column, number
from boxwood.model.columns import Column
from boxwood.model.floats import FLOAT32_MAX, last_true
from boxwood.model.linear_terms import LinearTerm
from boxwood.model.merge import end_to_end
from boxwood.model.scoring import Link, Scoring
from boxwood.model.steps import Rescaling, Step
from boxwood.model.tree_model import TreeModel
from boxwood.model.trees import FlatEnsemble

LOW, HIGH = 0, 1
_DECIMALS = 6
_JUST_UNDER_A_HALF = 0.5 - 1e-9


class Reach(NamedTuple):
    """How far the box reaches from its input, in each column."""

    down: Floats
    up: Floats
    is_share: Bools
    is_whole: Bools
    ends: Callable[[Floats], Sequence[Floats]]
    """The lower and the upper bounds of these inputs' boxes, to the last bit."""


class Target(NamedTuple):
    column: int
    value: float
    """Infinite for an end of the box."""
    is_negative: bool = False
    """Whether a linear term's share is to reach the end for negative inputs, and not for positive ones."""


Scenario = tuple[Target, ...]


class Displacer:
    def __init__(self, model: TreeModel, reach: Reach) -> None:
        self._model, self._reach = model, reach
        self._is_a_line = np.zeros(len(model.columns), dtype=bool)
        """The columns that only affine terms read, and whose ends are lines too."""
        self._is_a_line[[term.column for term in model.terms if term.column < len(model.columns)]] = True
        others = [term.column for term in model.terms if not term.chain.is_affine]
        others += [index for each in model.columns if each.formula for index in each.formula.term.columns()]
        is_read_otherwise = np.isin(np.arange(len(model.columns)), np.append(model.trees.column, others))
        self._is_a_line &= ~is_read_otherwise & ~(reach.is_share & reach.is_whole)

    def towards(self, centre: Floats, other: Floats) -> Scenario:
        """Return a scenario that displaces this input to that other one in its box, or just beyond."""
        reach, (low, high) = self._reach, self._reach.ends(centre[None])
        values = np.where((other <= low[0]) & (other < centre) & (reach.down < np.inf), -np.inf, other)
        values = np.where((other >= high[0]) & (other > centre) & (reach.up < np.inf), np.inf, values)
        is_negative = self._is_a_line & reach.is_share & (centre < 0)
        matters = (reach.down + reach.up > 0) & self._model.used_columns() & ~np.isnan(other)
        return tuple(
            Target(i, float(values[i]), bool(is_negative[i])) for i in np.flatnonzero(matters).tolist()
        )

    def side_by_side(self, scenarios: Sequence[Scenario]) -> TreeModel:
        """Return one model with each scenario's sums in turn. It may have further derived columns."""
        model, added = self._model, list[Column]()
        places = [self._copy_columns(scenario, added) for scenario in scenarios]
        count, n_outputs, scoring = len(scenarios), model.n_outputs, model.scoring
        parts, terms = [], list[LinearTerm]()
        for turn, (scenario, copy_of) in enumerate(zip(scenarios, places, strict=True)):
            place = np.append(np.arange(model.width), -1)
            place[len(model.columns) : -1] += len(added)
            to_its_sums = np.eye(n_outputs, count * n_outputs, turn * n_outputs)
            lines = {target.column: self._line(target) for target in scenario if self._moves_along(target)}
            for term in model.terms:
                moved = replace(term, column=copy_of.get(term.column, int(place[term.column])))
                terms.append(
                    (moved.after(lines[term.column]) if term.column in lines else moved).times(to_its_sums)
                )
            for index in (index for index in copy_of if model.columns[index].formula):
                place[index] = copy_of[index]
            trees = self._trees(scenario)
            parts.append(replace(trees, column=place[trees.column]))
        together = Scoring(
            np.tile(scoring.base.astype(np.float64), count),
            Link(),
            None,
            scoring.fixed_order,
            np.tile(scoring.in_float32, count),
            doubt=np.tile(np.broadcast_to(scoring.doubt, n_outputs), count),
        )
        trees, columns = end_to_end(parts, range(0, count * n_outputs, n_outputs)), (*model.columns, *added)
        return replace(
            model, columns=columns, classes=None, trees=trees, scoring=together, terms=tuple(terms)
        )

    def _trees(self, scenario: Scenario) -> FlatEnsemble:
        """If the target lies left of a split, an input goes left as long as its box reaches there."""
        trees, targets = self._model.trees, np.full(self._model.width + 1, np.nan)
        targets[[target.column for target in scenario]] = [target.value for target in scenario]
        at_split, (by_low_end, by_high_end) = targets[trees.column], self._thresholds
        moved = np.where(at_split <= trees.threshold, by_low_end, by_high_end)
        return replace(trees, threshold=np.where(np.isnan(at_split), trees.threshold, moved))

    @cached_property
    def _thresholds(self) -> Floats:
        """2 x nodes: the last input at which the box's lower end goes left, and that for its upper end."""
        trees, reach = self._model.trees, self._reach
        nodes = np.flatnonzero(np.isin(trees.column, np.flatnonzero(reach.down + reach.up > 0)))
        pairs, which = np.unique([trees.column[nodes], trees.threshold[nodes]], axis=1, return_inverse=True)
        columns, thresholds = pairs[0].astype(np.intp), pairs[1]
        lines = np.arange(len(columns)) - np.searchsorted(columns, columns)

        def goes_left(side: int, values: Floats) -> Bools:
            inputs = np.zeros((lines.max(initial=0) + 1, len(reach.down)))
            inputs[lines, columns] = np.where(reach.is_whole[columns], np.floor(values), values)
            return np.asarray(reach.ends(inputs)[side][lines, columns] <= thresholds)

        found = np.array([trees.threshold, trees.threshold])
        for side in (LOW, HIGH):
            last = last_true(partial(goes_left, side), len(columns))
            # The box of a short decimal reaches a rounding further than those of the floats beside it.
            short = np.where(
                np.abs(last) < FLOAT32_MAX, np.round(last.clip(-FLOAT32_MAX, FLOAT32_MAX), _DECIMALS), last
            )
            is_left = goes_left(side, short.clip(-FLOAT32_MAX, FLOAT32_MAX))
            settled = np.where(
                is_left, np.maximum(last, short), np.minimum(last, np.nextafter(short, -np.inf))
            )
            found[side, nodes] = np.where(np.abs(last) < FLOAT32_MAX, settled, last)[which.ravel()]
        return found

    def _moves_along(self, target: Target) -> bool:
        return bool(self._is_a_line[target.column] and np.isinf(target.value))

    def _line(self, target: Target) -> Step:
        reach, index, way = self._reach, target.column, np.sign(target.value)
        amount = (reach.up if way > 0 else reach.down)[index]
        if reach.is_share[index]:
            line = Rescaling(scale=1 + amount * (-way if target.is_negative else way))
        else:
            line = Rescaling(after=way * (np.floor(amount) if reach.is_whole[index] else amount))
        return Step(lambda values: values * line.scale + line.after, line=line)

    def _copy_columns(self, scenario: Scenario, added: list[Column]) -> dict[int, int]:
        """Add a derived column for each that a formula or a term reads displaced, and return their places."""
        model, copy_of = self._model, {}
        displaced = {each.column: self._formula(each) for each in scenario if not self._moves_along(each)}
        with_terms = {term.column for term in model.terms}
        for index, described in enumerate(model.columns):
            term = described.formula.term if described.formula else column(index)
            if (described.formula or index in with_terms) and displaced.keys() & term.columns():
                formula = Formula(
                    f"{described.name}, displaced", term.substituted(lambda i: displaced.get(i, column(i)))
                )
                copy_of[index] = len(model.columns) + len(added)
                added.append(Column(formula.text, formula=formula, doubtful=described.doubtful))
        return copy_of

    def _formula(self, target: Target) -> Term:
        value, limits = column(target.column), self._model.columns[target.column].limits
        is_endless = min(self._reach.down[target.column], self._reach.up[target.column]) == np.inf
        # A gap stays a gap, which an end of the box otherwise sees to.
        term = (
            apply("where", apply("isna", value), value, number(target.value))
            if is_endless
            else number(target.value)
        )
        for way, operator in ((1, "minimum"), (-1, "maximum")):
            amount, limit = (self._reach.up if way > 0 else self._reach.down)[target.column], limits[way > 0]
            if amount < np.inf and way * target.value > -np.inf:
                end = self._end(target.column, way, amount)
                term = end if np.isinf(target.value) else apply(operator, term, end)
            if abs(limit) < FLOAT32_MAX / 2 and way * target.value > way * limit:
                term = apply(operator, term, number(limit))
        return term

    def _end(self, index: int, way: int, amount: float) -> Term:
        value, is_whole = column(index), self._reach.is_whole[index]
        if not self._reach.is_share[index]:
            return apply("add", value, number(way * (np.floor(amount) if is_whole else amount)))
        # Each of the two rises with the value, so intervals of them are tight.
        ends = (apply("multiply", value, number(1 + sign * amount)) for sign in (-1, 1))
        end = apply("maximum" if way > 0 else "minimum", *ends)
        return apply("rint", apply("subtract", end, number(way * _JUST_UNDER_A_HALF))) if is_whole else end
