"""What would break a property of a pair, as cases with linear conditions, and as a test of any point."""

import itertools
import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from decimal import Decimal
from functools import partial
from typing import Any

import joblib
import numpy as np
from scipy.special import logit

from boxwood.arrays import Array, Bools, Floats, Ints
from boxwood.model.columns import Unseen
from boxwood.model.decision import Decision
from boxwood.model.floats import TINY, last_true
from boxwood.model.pair import Pair, Side
from boxwood.model.score import Score, score_of, scored_classes
from boxwood.model.scoring import Contest
from boxwood.query.box import Margin
from boxwood.query.trees.margins import IntegerMargins
from boxwood.query.trees.query import TreeQuery
from boxwood.search.goals import Broken, Goals, Within, class_pair
from boxwood.search.pairs.excess import Excess, enclosed
from boxwood.search.pairs.queries import Conditions, PairBox
from boxwood.search.properties import IS_BROKEN, Property

_LAST_BIT = "it hangs on the last bit of a probability"


class PairProperty(Property):
    model: Pair
    cases: Sequence[Any]
    is_tight: bool
    """Whether a point that solves the conditions can miss only by rounding, or for want of `further` ones."""
    why_unsure = ""
    """If given, a last bit may decide it for a model object too, and not only for a file."""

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

    def cut(self, case: Any, box: PairBox, first: Floats, second: Floats) -> TreeQuery | None:
        """Return a condition on both sides that the case needs, given the sums at a point that missed."""
        return None

    def all_further(self, case: Any) -> list[tuple[int, Margin]]:
        """Every margin that `further` could give for the case."""
        return []

    def judge(self, inputs: Floats, unseen: Unseen | None) -> Array:
        return np.asarray(self._is_broken_on_replay(inputs, unseen), dtype=np.intp)

    def _is_broken_on_replay(self, inputs: Floats, unseen: Unseen | None) -> Bools:
        return self.is_broken(*self._checked_sums(inputs, unseen))

    def _checked_sums(self, inputs: Floats, unseen: Unseen | None) -> list[Floats]:
        """Return each side's sums. The models' own scores must be the ones that Boxwood works out."""
        sums = []
        for side in self.sides:
            rows, strangers = self.model.rows_for(side, inputs, unseen)
            if side.model.library and len(rows) and side.model.contradicts(rows, strangers).any():
                raise side.model.contradiction(0)
            sums.append(side.model.sums(rows))
        return sums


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
        n_classes = scored_classes(self._model)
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


class _ScoreProperty(PairProperty):
    cases: Sequence[Excess]

    def conditions(self, case: Excess, box: PairBox) -> Conditions | None:
        return case.conditions(box)

    def cut(self, case: Excess, box: PairBox, first: Floats, second: Floats) -> TreeQuery | None:
        return case.cut(box, first, second)


class ScoreRises(_ScoreProperty):
    """For one model: the score is higher on the second input, by at least `amount`."""

    claim = "have a score that moves only the expected way"

    def __init__(self, pair: Pair, score: Score, amount: float) -> None:
        super().__init__(pair)
        self._score, self._amount, self.is_tight = score, amount, score.slope is not None
        self.cases = [Excess(pair, (score, score), (axis, axis), gap=amount) for axis in score.axes]

    def is_broken(self, first: Floats, second: Floats) -> Bools:
        return np.asarray(self._score.values(second) - self._score.values(first) >= self._amount)


class ScoresDiffer(_ScoreProperty):
    """The second side's prediction, or a class's probability, is further from the first's than is allowed."""

    def __init__(
        self,
        pair: Pair,
        within: Within,
        targets: Sequence[int] = (0,),
        same_class: Ints | None = None,
        ways: Sequence[int] = (1, -1),
    ) -> None:
        """`targets` are the first side's classes. `ways` has 1 if a rise counts, and -1 if a fall does."""
        super().__init__(pair)
        old, new = (side.model for side in pair.sides)
        self._within, self._ways, self._is_a_regressor = within, ways, old.classes is None
        places = None if same_class is None else np.argsort(same_class)
        self._has_one_rule = _have_one_rule(pair) and (places is None or bool((np.diff(places) > 0).all()))
        self.scores = [
            (
                score_of(old, target, as_probability=True),
                score_of(new, target if places is None else int(places[target]), as_probability=True),
            )
            for target in targets
        ]
        self.cases = [case for scores in self.scores for case in self._cases_of(scores, places)]
        self.is_tight = all(case.is_tight for case in self.cases)
        if not (self._is_a_regressor or self.is_tight):  # the replay checks the scores before the squash
            self.why_unsure = _LAST_BIT

    def _cases_of(self, scores: tuple[Score, Score], places: Ints | None) -> Iterator[Excess]:
        old, new = scores
        axes = [(old.axes[0], new.axes[0])]
        if self.model.n_copies:
            axes = [(axis, axis) for axis in old.axes]
        elif len(old.axes) > 1 and all(_is_a_softmax(side) for side in self.sides):
            at = np.arange(len(old.axes) + 1) if places is None else places
            axes = [((plus, minus), (int(at[plus]), int(at[minus]))) for plus, minus in old.axes]
        amount, is_share = self._within
        signs = (0,) if not (is_share and amount) else (1, -1) if self._is_a_regressor else (1,)
        # One model's two inputs can swap, so a rise says all, unless it is measured against the first.
        ways = (1,) if self.model.n_copies and not is_share else self._ways
        for both, way, sign in itertools.product(axes, ways, signs):
            factor, gap = (1 + way * sign * amount, 0.0) if sign else (1.0, max(amount, TINY))
            yield Excess(self.model, scores, both, way, factor, gap, sign)

    @property
    def claim(self) -> str:
        name = "predictions" if self._is_a_regressor else "probabilities"
        if self.model.n_copies:
            return f"have {name} that move by at most {self._within}"
        if len(self._ways) == 2:
            return f"get {name} within {self._within} of each other from both models"
        side = "above" if self._ways[0] > 0 else "below"
        return f"get new {name} that are at most {self._within} {side} the old ones"

    def is_the_same_in(self, box: PairBox) -> bool:
        return self._has_one_rule and box.has_equal_sums

    def conditions(self, case: Excess, box: PairBox) -> Conditions | None:
        return None if self.is_the_same_in(box) else case.conditions(box)

    def size_at(self, first: Floats, second: Floats) -> float:
        """Return how far apart the scores are at one point's sums, in the units of `within`."""
        return max(self._size(old.values(first)[0], new.values(second)[0]) for old, new in self.scores)

    def size_on_replay(self, encoded: Floats, unseen: Unseen | None) -> float:
        if self._is_a_regressor:
            return self._size(*np.ravel(self.model.replay_sides(encoded[None], unseen)))
        return self.size_at(*self._checked_sums(encoded[None], unseen))

    def _size(self, before: float, after: float) -> float:
        with np.errstate(all="ignore"):
            size = np.abs(after - before) / (abs(before) if self._within.is_share else 1)
        return 0.0 if np.isnan(size) else float(size)

    def _is_passed(self, before: Floats, after: Floats) -> Bools:
        return self._within.is_passed(before, after) & np.isin(np.sign(after - before), self._ways)

    def is_broken(self, first: Floats, second: Floats) -> Bools:
        passed = [self._is_passed(old.values(first), new.values(second)) for old, new in self.scores]
        return np.asarray(np.any(passed, axis=0))

    def _under_any_exp(self, first: Floats, second: Floats) -> list[Bools]:
        if self._is_a_regressor:
            pairs = np.array(self._outcome_pairs(first, second, self._has_one_rule), dtype=np.float64)
            return [self._is_passed(old, new) for old, new in pairs]
        old, new = (side.model for side in self.sides)
        ends = [(enclosed(old, a, first, first), enclosed(new, b, second, second)) for a, b in self.scores]
        may_differ = not self._has_one_rule or (first != second).any(axis=1)
        extremes = (
            np.any([self._is_passed(before[end], after[1 - end]) for before, after in ends], axis=0)
            for end in (0, 1)
        )
        return [self.is_broken(first, second), *(passed & may_differ for passed in extremes)]

    def _is_broken_on_replay(self, inputs: Floats, unseen: Unseen | None) -> Bools:
        if self._is_a_regressor:
            return self._is_passed(*self.model.replay_sides(inputs, unseen))
        return super()._is_broken_on_replay(inputs, unseen)


def _is_a_softmax(side: Side) -> bool:
    return side.model.link.squash == "softmax" and not isinstance(side.model.scoring.rule, Decision)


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
