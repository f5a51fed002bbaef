"""What would break a property of a pair, as cases with linear conditions, and as a test of any point."""

import itertools
import math
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property, partial
from typing import Any

import joblib
import numpy as np
from scipy.special import logit

from boxwood.arrays import Array, Bools, Floats, Ints
from boxwood.model.columns import Unseen
from boxwood.model.decision import Decision
from boxwood.model.floats import last_true
from boxwood.model.pair import Pair, Side
from boxwood.model.score import Score, score_of
from boxwood.model.scoring import NO_OUTPUT, Contest
from boxwood.query.box import Margin
from boxwood.query.trees.margins import IntegerMargins
from boxwood.query.trees.query import TreeQuery
from boxwood.search.goals import Broken, Goals, Within, class_pair
from boxwood.search.pairs.queries import PairBox
from boxwood.search.properties import IS_BROKEN, Property

_AXIS = {1: (0, NO_OUTPUT), -1: (NO_OUTPUT, 0)}


@dataclass
class Conditions:
    """Every point of a case solves all of these."""

    sides: Sequence[TreeQuery] = ()
    make_difference: Callable[[], TreeQuery] | None = None
    start: Ints | None = None
    """A point at which the difference is large, once one is known."""
    make_firm: Callable[[], "Conditions"] | None = None
    """For a model that adds its trees in no fixed order: the conditions for a case to hold in every order."""

    @cached_property
    def firm(self) -> "Conditions | None":
        return None if self.make_firm is None else self.make_firm()

    def hang_on_order_at(self, point: Ints) -> bool:
        return self.firm is not None and not all(side.is_solved_by(point) for side in self.firm.sides)

    @cached_property
    def difference(self) -> TreeQuery | None:
        """Made only when it is needed, which a climb on the sides often spares."""
        return None if self.make_difference is None else self.make_difference().climbing()


class PairProperty(Property):
    model: Pair
    cases: Sequence[Any]
    is_tight: bool
    """Whether a point that solves the conditions can miss only by rounding, or for want of `further` ones."""

    def __init__(self, pair: Pair) -> None:
        self.model, self.sides = pair, pair.sides

    @property
    def outcome_names(self) -> Array:
        return IS_BROKEN

    def goals(self, rows: Ints, contest: Any, sums: Floats, outcomes: Array) -> Goals:
        return Broken(len(self.cases), rows)

    @abstractmethod
    def conditions(self, case: Any, box: PairBox) -> Conditions | None:
        """None if bounds on the sums rule the case out."""

    @abstractmethod
    def is_broken(self, first: Floats, second: Floats) -> Bools:
        """By each side's sums."""

    def possible_verdicts(self, sums: list[Floats]) -> Bools:
        """Ways x points: whether it is broken on each platform, given the pair's `possible_sums`."""
        ways = side_by_side(self.sides, sums)
        return np.vstack([verdicts for way in ways for verdicts in self._under_any_exp(*way)])

    def _under_any_exp(self, first: Floats, second: Floats) -> list[Bools]:
        return [self.is_broken(first, second)]

    def _outcome_pairs(self, first: Floats, second: Floats, has_one_rule: bool) -> list[tuple[Array, Array]]:
        """What the two sides may predict together. One rule makes the same of equal sums."""
        old, new = self.sides[0].model.possible_outcomes(first), self.sides[1].model.possible_outcomes(second)
        is_same = has_one_rule and (first == second).all(axis=1)
        return [(before, np.where(is_same, before, after)) for before in old for after in new]

    def further(self, case: Any, first: Floats, second: Floats) -> list[tuple[int, Margin]]:
        """More margins that the case needs, each on one side, given the sums at a point that missed."""
        return []

    def all_further(self, case: Any) -> list[tuple[int, Margin]]:
        """Every margin that `further` could give for the case."""
        return []

    def judge(self, inputs: Floats, unseen: Unseen | None) -> Array:
        return np.asarray(self._is_broken_on_replay(inputs, unseen), dtype=np.intp)

    def _is_broken_on_replay(self, inputs: Floats, unseen: Unseen | None) -> Bools:
        """By the models themselves, whose own scores must be the ones that Boxwood works out."""
        sums = []
        for side in self.sides:
            rows, strangers = self.model.rows_for(side, inputs, unseen)
            if side.model.library and len(rows) and side.model.contradicts(rows, strangers).any():
                raise side.model.contradiction(0)
            sums.append(side.model.sums(rows))
        return self.is_broken(*sums)


class LabelsDiffer(PairProperty):
    """A case is a label for each side."""

    claim = "get the same label from both models"

    def __init__(self, pair: Pair, same_class: Ints) -> None:
        """`same_class` is the first side's class for each of the second's."""
        super().__init__(pair)
        self._same_class, self._is_one_model = same_class, pair.n_copies > 0
        self._contests = [_contest(side) for side in pair.sides]
        both = itertools.product(range(len(same_class)), repeat=2)
        # With one model, the two inputs can swap.
        self.cases = [(i, j) for i, j in both if (i < j if self._is_one_model else i != same_class[j])]
        self.is_tight = all(contest is not None for contest in self._contests)
        self._vary = [not self._is_one_model and self.is_tight and _sums_vary(side) for side in pair.sides]
        self._has_one_rule = _have_one_rule(pair) and bool((same_class == np.arange(len(same_class))).all())

    def conditions(self, case: tuple[int, int], box: PairBox) -> Conditions | None:
        if self._has_one_rule and not (self._is_one_model and self.is_tight) and box.has_equal_sums:
            return None
        rivals = int(self._same_class[case[1]]), self._same_class.tolist().index(case[0])
        margins, queries = [], []
        for index, (label, rival, contest) in enumerate(zip(case, rivals, self._contests, strict=True)):
            if contest is not None:
                margins.append(class_pair(contest, rival, label))
                queries.append(box.side(index, margins[-1]))
                continue
            rule = self.sides[index].model.scoring.rule
            assert isinstance(rule, Decision)
            if (query := box.displacing(index, rule, rival, label)) is None:
                return None
            queries.append(query)
        if not self.is_tight:
            return Conditions(queries)
        if self._is_one_model and len(self._same_class) == 2 and self._contests[0].pairwise:  # type: ignore[union-attr]
            return Conditions(queries, partial(box.rise, margins[1][:2]))
        firm = partial(_firm, margins, self._vary, box) if any(self._vary) else None
        return Conditions(queries, partial(_sum_of, margins[0], margins[1], box), make_firm=firm)

    def further(self, case: tuple[int, int], first: Floats, second: Floats) -> list[tuple[int, Margin]]:
        winners = [int(labels[0]) for labels in self._labels(first, second)]
        return [
            (index, class_pair(contest, winner, label))
            for index, (label, winner, contest) in enumerate(zip(case, winners, self._contests, strict=True))
            if contest is not None and winner != label and len(self._same_class) > 2
        ]

    def all_further(self, case: tuple[int, int]) -> list[tuple[int, Margin]]:
        return [
            (index, class_pair(contest, other, label))
            for index, (label, contest) in enumerate(zip(case, self._contests, strict=True))
            for other in range(len(self._same_class))
            if contest is not None and other != label and len(self._same_class) > 2
        ]

    def _labels(self, first: Floats, second: Floats) -> tuple[Ints, Ints]:
        return self.sides[0].model.labels_of(first), self.sides[1].model.labels_of(second)

    def is_broken(self, first: Floats, second: Floats) -> Bools:
        old, new = self._labels(first, second)
        return np.asarray(old != self._same_class[new])

    def _under_any_exp(self, first: Floats, second: Floats) -> list[Bools]:
        pairs = self._outcome_pairs(first, second, self._has_one_rule)
        return [old != self._same_class[new] for old, new in pairs]

    def _is_broken_on_replay(self, inputs: Floats, unseen: Unseen | None) -> Bools:
        old, new = self.model.replay_sides(inputs, unseen)
        return np.asarray(old != self._same_class[new])


class ConfidentFlip(PairProperty):
    """A class's probability goes from at most `1 - confidence` to at least `confidence`."""

    claim = "never go from one confident label to another"

    def __init__(self, pair: Pair, confidence: float) -> None:
        super().__init__(pair)
        self._model = pair.sides[0].model
        self._high, self._low = confidence, float(1 - Decimal(repr(float(confidence))))
        assert self._model.classes is not None
        n_classes = len(self._model.classes)
        # Of two probabilities that add up to 1, the second says all. One-vs-all sigmoids do not add up.
        are_apart = self._model.link.squash == "sigmoid" and self._model.n_outputs > 1
        targets = [1] if n_classes == 2 and not are_apart else range(n_classes)
        self._scores = [score_of(self._model, target, as_probability=True) for target in targets]
        self.cases = [(score, axis) for score in self._scores for axis in score.axes]
        self.is_tight = all(len(score.axes) == 1 for score in self._scores)

    def conditions(self, case: tuple[Score, tuple[int, int]], box: PairBox) -> Conditions | None:
        score, axis = case
        if len(score.axes) == 1:
            low, high = self._cuts(score, axis)
        elif (
            score.enclose(*box.sums[0].ends)[0] > self._low
            or score.enclose(*box.sums[1].ends)[1] < self._high
        ):
            return None
        elif isinstance(self._model.scoring.rule, Decision):
            return Conditions((), partial(box.rise, axis))
        else:  # a softmax: the class leads every rival by its odds, and before that, one rival was close
            link, doubt = self._model.link, 1e-4
            lead = np.ptp(np.ravel(link.bias)) + doubt
            odds = logit(self._low) + math.log(len(score.axes)), logit(self._high)
            low = (odds[0] / link.steepness + lead) * link.divisor / link.scale
            high = (odds[1] / link.steepness - lead) * link.divisor / link.scale
        margins = Margin(axis[1], axis[0], -low), Margin(*axis, high)
        sides = [box.side(index, margin) for index, margin in enumerate(margins)]
        return Conditions(sides, partial(_sum_of, *margins, box))

    def _cuts(self, score: Score, axis: tuple[int, int]) -> tuple[float, float]:
        """The last places along the axis at which the score may be low, and cannot be high."""
        sign = np.zeros(self._model.n_outputs + 1)
        sign[list(axis)] = 1, -1

        def has_not_passed(places: Floats) -> Bools:
            sums = np.outer(places.clip(-1e30, 1e30), sign[:-1])
            least, most = score.enclose(sums, sums)
            return np.array([least[0] <= self._low, most[1] < self._high])

        low, high = last_true(has_not_passed, 2).tolist()
        return low, high

    def is_broken(self, first: Floats, second: Floats) -> Bools:
        flips = [(s.values(first) <= self._low) & (s.values(second) >= self._high) for s in self._scores]
        return np.asarray(np.any(flips, axis=0))

    def _under_any_exp(self, first: Floats, second: Floats) -> list[Bools]:
        ends = [(score.enclose(first, first), score.enclose(second, second)) for score in self._scores]
        return [
            np.any([(old[end] <= self._low) & (new[1 - end] >= self._high) for old, new in ends], axis=0)
            for end in (0, 1)
        ]


class ScoreRises(PairProperty):
    """For one model: the score is higher on the second input, by at least `amount`. A case is an axis."""

    claim = "have a score that moves only the expected way"
    is_tight = False

    def __init__(self, pair: Pair, score: Score, amount: float) -> None:
        super().__init__(pair)
        self._score, self._amount, self.cases = score, amount, score.axes

    def conditions(self, case: tuple[int, int], box: PairBox) -> Conditions | None:
        least, most = self._score.enclose(*box.sums[0].ends)[0], self._score.enclose(*box.sums[1].ends)[1]
        return None if most - least < self._amount else Conditions((), partial(box.rise, case))

    def is_broken(self, first: Floats, second: Floats) -> Bools:
        return np.asarray(self._score.values(second) - self._score.values(first) >= self._amount)


class PredictionsDiffer(PairProperty):
    """A case is the sign of `new - old` and, for a share, that of `old`."""

    def __init__(self, pair: Pair, within: Within) -> None:
        super().__init__(pair)
        self._within, self._scores = within, [score_of(side.model, 0) for side in pair.sides]
        self.cases = list(itertools.product((1, -1), (1, -1) if within.is_share else (0,)))
        self.is_tight = all(score.slope for score in self._scores)
        self._has_one_rule = _have_one_rule(pair)

    @property
    def claim(self) -> str:
        return f"get predictions within {self._within} of each other from both models"

    def conditions(self, case: tuple[int, int], box: PairBox) -> Conditions | None:
        (way, sign), within, (old, new) = case, self._within, self._scores
        if self._has_one_rule and box.has_equal_sums:
            return None
        # The case needs `way * (new - factor * old) > gap`.
        factor, gap = 1 + way * sign * within.amount, within.amount * (not within.is_share)
        if not (old.slope and new.slope):
            before, after = np.ravel(old.enclose(*box.sums[0].ends)), np.ravel(new.enclose(*box.sums[1].ends))
            reach = (way * after).max() - (way * factor * before).min()
            return None if reach < gap * (1 - 1e-9) or (sign * before).max() < 0 else Conditions()
        starts = [float(score.values(np.zeros((1, 1)))[0]) for score in self._scores]
        unit, axis = max(abs(factor) * old.slope, new.slope), _AXIS[way]
        weights = factor * old.slope / unit, new.slope / unit
        lead = (gap - way * (starts[1] - factor * starts[0])) / unit
        rounding, size = box.rounding(axis, axis, weights), abs(lead) + sum(map(abs, starts)) / unit
        lead -= 2 * rounding + 1e-12 * size + 2 / box.scale
        has_sign = []
        if sign:
            has_sign = [box.side(0, Margin(*_AXIS[sign], -sign * starts[0] / old.slope - 1 / box.scale))]
        return Conditions(has_sign, partial(box.difference, axis, axis, lead, weights))

    def is_broken(self, first: Floats, second: Floats) -> Bools:
        return self._within.is_passed(self._scores[0].values(first), self._scores[1].values(second))

    def _under_any_exp(self, first: Floats, second: Floats) -> list[Bools]:
        pairs = np.array(self._outcome_pairs(first, second, self._has_one_rule), dtype=np.float64)
        return [self._within.is_passed(old, new) for old, new in pairs]

    def _is_broken_on_replay(self, inputs: Floats, unseen: Unseen | None) -> Bools:
        return self._within.is_passed(*self.model.replay_sides(inputs, unseen))


def side_by_side(sides: Sequence[Side], sums: list[Floats]) -> list[tuple[Floats, Floats]]:
    """The two sides' sums on each platform, given the pair's `possible_sums`."""
    first, second = ([side.sums(way) for way in sums] for side in sides)
    old, new = (side.model.scoring for side in sides)
    if old is not new and not (old.base.any() and np.array_equal(old.base, new.base)):
        return list(itertools.product(first, second))
    # Both run on one platform, which rounds the same base alike, and which an object fixes.
    return list(zip(first, second, strict=True))[: None if old.variant and new.variant else 1]


def _contest(side: Side) -> Contest | None:
    """None for a committee."""
    return IntegerMargins.of(side.model.ensemble()).contest if side.model.scoring.adds_up else None


def _sum_of(first: Margin, second: Margin, box: PairBox) -> TreeQuery:
    """Implied by a margin on each side, but with a far better bound than theirs."""
    axes = (first.minus, first.plus), (second.plus, second.minus)
    return box.difference(*axes, first.lead + second.lead - box.rounding(*axes))


def _sums_vary(side: Side) -> bool:
    """Whether the order in which the library's threads add can change its sums."""
    return not side.model.scoring.fixed_order and bool(
        IntegerMargins.of(side.model.ensemble()).allowance.any()
    )


def _firm(margins: Sequence[Margin], vary: Sequence[bool], box: PairBox) -> Conditions:
    """The margins, with leads that rounding cannot undo on the sides whose sums vary."""
    axes = (margins[0].minus, margins[0].plus), (margins[1].plus, margins[1].minus)
    # An export may hold its source's leaves divided by their number. Weighed alike, the two still cancel.
    old, new = (
        np.append(np.ptp(np.vstack(sums.ends), axis=0), 0.0)[list(axis)].sum()
        for sums, axis in zip(box.sums, axes, strict=True)
    )
    weights = (1 / max(round(old / new), 1), 1 / max(round(new / old), 1)) if old and new else (1.0, 1.0)
    rounding = box.rounding(*axes, weights)
    leads = [
        m.lead + 2 * rounding / w if v else m.lead for m, w, v in zip(margins, weights, vary, strict=True)
    ]
    sides = [box.side(index, margins[index]._replace(lead=lead)) for index, lead in enumerate(leads)]
    return Conditions(
        sides, partial(box.difference, *axes, float(np.dot(leads, weights)) - rounding, weights)
    )


def _have_one_rule(pair: Pair) -> bool:
    """Whether both sides make the same of the same sums."""
    first, second = (side.model for side in pair.sides)
    if first is second:
        return True
    if type(first.scoring.rule) is not type(second.scoring.rule) or first.n_outputs != second.n_outputs:
        return False
    return len({joblib.hash((model.link, model.scoring.rule)) for model in (first, second)}) == 1
