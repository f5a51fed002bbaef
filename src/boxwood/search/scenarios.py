"""The wanted outcome in several scenarios at once, as margins that must all reach zero."""

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from boxwood.arrays import Array, Bools, Floats, Ints
from boxwood.model.columns import Unseen
from boxwood.model.decision import Decision
from boxwood.model.responses import Combination, Member
from boxwood.model.score import Score
from boxwood.model.scoring import NO_OUTPUT, Contest
from boxwood.model.tree_model import TreeModel
from boxwood.query.box import Margin
from boxwood.search.goals import Goal, Goals, class_pair
from boxwood.search.properties import AvoidsScores, Property

MET = -1


@dataclass(frozen=True, eq=False)
class Way:
    """One way to the wanted outcome: a class, or an interval of a score. It needs all its margins."""

    margins: Sequence[Margin]
    first_missed: Callable[[Floats], Ints]
    """For each line of sums, the position of a margin that rules it out, or `MET`."""
    rules: Sequence[Decision] = ()
    """One for each margin, if the model's sums do not add up."""

    @classmethod
    def to_class(cls, model: TreeModel, contest: Contest, target: int) -> Self:
        classes = np.arange(len(contest.output))
        margins = [class_pair(contest, rival, target) for rival in classes[classes != target]]
        positions = np.where(classes == target, MET, classes - (classes > target))
        rules: Any = () if model.scoring.adds_up else [model.scoring.rule] * len(margins)
        return cls(
            margins, lambda sums: positions[model.labels_of(sums.astype(model.scoring.base.dtype))], rules
        )

    @classmethod
    def to_scores(cls, wanted: AvoidsScores) -> Self:
        score, ends = wanted.score, {1: wanted.low, -1: wanted.high}
        parts = (
            score.reaching(sign, np.array([end]), wanted.model.n_outputs)
            for sign, end in ends.items()
            if np.isfinite(end)
        )
        margins = [Margin(plus, minus, float(lead[0])) for plus, minus, lead in parts]

        def first_missed(sums: Floats) -> Ints:
            values = score.values(sums)
            return np.where(values < wanted.low, 0, np.where(values > wanted.high, len(margins) - 1, MET))

        return cls(margins, first_missed, [score.cutoff(m.plus, m.lead) for m in margins if score.response])

    def heights(self, sums: Floats) -> Floats:
        """Lines x margins: how far above zero each margin is."""
        if not self.rules:
            padded = np.pad(sums.astype(np.float64), ((0, 0), (0, 1)))
            return np.column_stack(
                [padded[:, plus] - padded[:, minus] - lead for plus, minus, lead in self.margins]
            )
        values = self.rules[0].response.values(sums)
        conditions = (
            rule.condition(m.minus, m.plus) for rule, m in zip(self.rules, self.margins, strict=True)
        )
        return np.column_stack([values @ weights - lead for weights, lead in conditions])


@dataclass(frozen=True, eq=False)
class _RuleOnSomeSums:
    """What the searches need of a `Decision`, for one scenario's sums, and for a win by `spare`."""

    rule: Decision
    outputs: slice
    spare: float

    @cached_property
    def response(self) -> Combination:
        same = np.eye(len(self.rule.condition(0, 1)[0]))
        return Combination([Member(self.rule.response, self.outputs)], operator.itemgetter(0), same[None])

    def condition(self, label: int, rival: int) -> tuple[Floats, float]:
        weights, lead = self.rule.condition(label, rival)
        return weights, lead + self.spare

    def may_displace(self, label: int, rival: int, low: Floats, high: Floats) -> Bools:
        may_win = self.rule.may_displace(label, rival, low[:, self.outputs], high[:, self.outputs])
        if not self.spare:
            return may_win
        (weights, lead), (least, most) = self.condition(label, rival), self.response.enclose(low, high)
        return np.asarray(may_win & (np.where(weights > 0, most, least) @ weights >= lead))


@dataclass(frozen=True, eq=False)
class AvoidsInSomeScenario(Property):
    """It is broken by an input that goes each scenario's way. The outcome is a missed margin, or `MET`.

    It only leads to candidates and to lower bounds, so the mirror is its judge.
    """

    model: TreeModel
    margins: Sequence[Margin]
    n_binding: int
    """The first so many are in every query. The others join once a point has missed them."""
    score: Score = field()

    @classmethod
    def of_ways(cls, model: TreeModel, ways: Sequence[Way], spare: float = 0.0) -> Self:
        """The model has one scenario's sums for each of the ways. Each margin must be passed by `spare`."""
        size, margins, rules = model.n_outputs // len(ways), list[Margin](), list[_RuleOnSomeSums]()
        outputs = [slice(start, start + size) for start in range(0, model.n_outputs, size)]
        for way, sums in zip(ways, outputs, strict=True):
            for position, (plus, minus, lead) in enumerate(way.margins):
                if way.rules:
                    margins.append(Margin(int(plus), int(minus), float(len(rules))))
                    rules.append(_RuleOnSomeSums(way.rules[position], sums, spare))
                else:
                    plus, minus = (
                        NO_OUTPUT if side == NO_OUTPUT else int(side + sums.start) for side in (plus, minus)
                    )
                    margins.append(Margin(plus, minus, float(lead + spare)))
        values = partial(_first_missed, ways, outputs, spare)
        score = Score("missed margin", values, lambda low, high: (values(low), values(high)), [], None)
        score = score._replace(response=rules[0].response, rules=rules) if rules else score
        return cls(model, margins, len(margins) if len(margins) == len(ways) else 1, score)

    @property
    def outcome_names(self) -> Array:
        return np.arange(len(self.margins))

    @property
    def claim(self) -> str:
        return "miss the wanted outcome in some scenario"

    def goals(self, rows: Ints, contest: Any, sums: Floats, outcomes: Array) -> Goals:
        return _AllMargins(self.margins, self.n_binding, outcomes)

    def judge(self, inputs: Floats, unseen: Unseen | None) -> Array:
        return self.score.values(self.model.sums(inputs))


def _first_missed(ways: Sequence[Way], outputs: Sequence[slice], spare: float, sums: Floats) -> Any:
    missed, first = np.full(len(sums), MET), 0
    for way, its_sums in zip(ways, outputs, strict=True):
        own = way.first_missed(sums[:, its_sums])
        if spare:
            heights = way.heights(sums[:, its_sums])
            own = np.where((own == MET) & (heights.min(axis=1) < spare), heights.argmin(axis=1), own)
        missed = np.where((missed == MET) & (own != MET), first + own, missed)
        first += len(way.margins)
    return missed


class _AllMargins(Goals):
    def __init__(self, margins: Sequence[Margin], n_binding: int, outcomes: Array) -> None:
        self.expected, self._margins, self._n_binding = outcomes, margins, n_binding
        self.cases = Margin(*(np.full((len(outcomes), 1), part) for part in margins[0]))

    def are_met(self, rows: Any, outcomes: Any) -> Bools:
        return np.asarray(outcomes == MET)

    def further(self, row: int) -> Mapping[Any, Margin]:
        return dict(enumerate(self._margins[1:], 1))

    def of_row(self, row: int, outcome_at: Callable[[Array], Any]) -> Goal:
        return replace(super().of_row(row, outcome_at), binding=list(self._margins[1 : self._n_binding]))
