"""The job behind `robust_to`: the nearest example whose whole box gets the wanted outcome.

The nearest input that gets it in some scenarios gives a lower bound, and a candidate. If the candidate's box
holds a bad input, the scenario that leads there joins the others, and the search begins again.
"""

import heapq
import itertools
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache

import numpy as np

from boxwood.arrays import Array, Bools, Floats, Ints
from boxwood.backends.base import TIME_LIMIT, Deadline
from boxwood.compiled import clock
from boxwood.model.derivation import with_derived_values
from boxwood.model.displacement import Displacer, Reach, Scenario
from boxwood.model.floats import FLOAT32_MAX
from boxwood.model.tree_model import TreeModel
from boxwood.region.region import Block, Metric, Region
from boxwood.run.records import Examples, Finished
from boxwood.search import searcher_for
from boxwood.search.bracket import Bracket
from boxwood.search.properties import AvoidsClass, AvoidsScores, KeepsLabel, Property
from boxwood.search.scenarios import AvoidsInSomeScenario, Way
from boxwood.search.trees.cheapest import TOLERANCE
from boxwood.tasks.example_job import OUTSIDE, ExampleJob, outcomes_and_goals
from boxwood.tasks.options import Solving
from boxwood.tasks.recourse.nearest import DistanceJob
from boxwood.tasks.recourse.tidying import may_have_needless_changes, tidy_distances, without_needless_changes
from boxwood.tasks.verify import VerdictJob

Demands = tuple[tuple[Scenario, Way], ...]
"""The way that an input must go in each of some scenarios, the latest first."""

ON_AN_EDGE = "rounding decides the outcome at an edge of the nearest example's box"

_OUTWARDS = 1e-11
"""A new value's box ends at a threshold, which `0.97 * x` and `x - 0.03 * x` may round either side of."""
_SLACKS = (1e-9, 1e-7, 1e-5, 1e-3)
"""Where rounding keeps a candidate's box from being proved, it and the margins are stretched by these."""
_TRIES = ((0.0, 0.0), (_SLACKS[0], 0.0), *zip(_SLACKS, _SLACKS, strict=True))
"""The box is first stretched alone, since a margin to spare rules out a forest's tied votes."""
_ROUNDS_BEFORE_A_FALLBACK, _FALLBACK_TRIES = 12, 8
_LEAST_SECONDS = 1e-3
_MODELS_KEPT = 32


@dataclass(order=True)
class _Node:
    lower: float
    demands: Demands = field(compare=False)


class _BoxCheck(VerdictJob):
    def is_example(self, rows: Ints, points: Array) -> Bools:
        return self.goals.are_met(rows, self.searcher.outcomes(points))


class RobustJob:
    def __init__(
        self,
        surroundings: Region,
        metric: Metric,
        asked: Property,
        solving: Solving,
        block: Block,
        cancelled: threading.Event,
    ) -> None:
        assert isinstance(asked.model, TreeModel)
        self._model, self._asked, self._surroundings, self._metric = asked.model, asked, surroundings, metric
        self._solving, self._block, self._cancelled = (
            solving.after_preparation(len(block.rows)),
            block,
            cancelled,
        )
        searcher = searcher_for(asked.model, block, asked)
        self._contest, self._tolerance = (
            searcher.contest,
            metric.tolerance if asked.model.terms else TOLERANCE,
        )
        self._records = Examples.blank(
            *block.anchor.shape, reached=True, are_numbers=asked.outcome_names is None
        )
        self._records.prediction, self._goals = outcomes_and_goals(asked, block, searcher)
        self._records.label = self._goals.expected
        self._displacer, self._way = cache(self._new_displacer), cache(self._new_way)
        self._demanding = lru_cache(_MODELS_KEPT)(self._new_property)

    def decide(self) -> Iterator[Ints]:
        self._solving.prepare()
        records = self._records
        for row in range(len(self._block.rows)):
            started, deadline = clock.now(), Deadline(self._solving.timeout, self._cancelled)
            best = self._search(row, deadline)
            if self._cancelled.is_set():
                return
            records.lower[row], records.upper[row], records.reason[row] = best.lower, best.upper, best.reason
            if best.point is not None:
                records.example[row] = best.point
                self._drop_needless_changes(row, deadline)
            records.seconds[row] = clock.now() - started
            yield np.array([row])

    def replay(self, rows: Ints) -> Finished[Examples]:
        records, block = self._records.take(rows), self._block
        found = np.flatnonzero(records.has_example)
        inputs = np.where(records.has_example[:, None], records.example, block.anchor[rows])
        outcomes = self._asked.judge(inputs, block.unseen)[found]
        if not (is_met := self._goals.are_met(rows[found], outcomes)).all():
            raise self._model.contradiction(int(block.rows[rows[found[is_met.argmin()]]]))
        records.example_label[found] = outcomes
        outside = found[~block.contains(rows[found], inputs[found])]
        records.upper[outside], records.reason[outside], records.example[outside] = np.inf, OUTSIDE, np.nan
        tidy_distances(block, self._metric, rows, records)
        return Finished(block.rows[rows], records)

    def _search(self, row: int, deadline: Deadline) -> Bracket:
        """Best first. There are several nodes only if several classes are wanted, one a scenario."""
        best, nodes, settled, has_fallback = Bracket(), [_Node(0.0, ())], Bracket(np.inf), False
        for count in itertools.count():
            if not nodes or nodes[0].lower >= best.upper * (1 - self._tolerance):
                break
            if deadline.remaining() < _LEAST_SECONDS:
                settled.reason = TIME_LIMIT
                break
            is_slow = (
                count >= _ROUNDS_BEFORE_A_FALLBACK or deadline.remaining() < self._solving.timeout * 3 / 4
            )
            if is_slow and best.point is None and not has_fallback:
                best, has_fallback = self._deep_example(row, _share(deadline, 1 / 2)), True
                continue
            node = heapq.heappop(nodes)
            found, children = self._expand(row, node, _share(deadline, 1 if has_fallback else 1 / 4))
            best = found if found.upper < best.upper else best
            for child in children:
                heapq.heappush(nodes, child)
            if not children:
                settled = Bracket(min(settled.lower, found.lower), reason=found.reason or settled.reason)
        if best.point is None and settled.reason and not has_fallback:
            best = self._deep_example(row, deadline)
        lower = min(settled.lower, best.upper, *(node.lower for node in nodes))
        is_solved = lower >= best.upper * (1 - self._tolerance)
        lower = best.upper if lower >= best.upper * (1 - TOLERANCE) else lower
        return Bracket(lower, best.upper, best.point, "" if is_solved else settled.reason or ON_AN_EDGE)

    def _expand(self, row: int, node: _Node, deadline: Deadline) -> tuple[Bracket, list[_Node]]:
        """Return the node's lower bound with any robust example, and the nodes that replace it."""
        lower, known = node.lower, [scenario for scenario, _ in node.demands]
        for slack, spare in _TRIES if node.demands else _TRIES[:1]:
            found = self._nearest(row, node.demands, _share(deadline, 3 / 4), stretch=slack, spare=spare)
            lower = lower if slack else max(lower, found.lower)
            checked = found if found.point is None else self._check(row, found.point, deadline)
            again = [_Node(lower, node.demands)] if TIME_LIMIT in (found.reason, checked.reason) else []
            if found.point is None or (again and checked.reason):
                return Bracket(lower, reason=found.reason or (ON_AN_EDGE if slack else "")), again
            if checked.lower == np.inf:
                return replace(found, lower=lower), again
            if checked.point is not None:
                worst = self._worse(row, found.point, checked.point)
                if (scenario := self._displacer(0.0).towards(found.point, worst)) not in known:
                    demands = (((scenario, way), *node.demands) for way in self._ways(row))
                    return Bracket(lower), [_Node(lower, each) for each in demands]
        return Bracket(lower, reason=checked.reason or ON_AN_EDGE), []

    def _deep_example(self, row: int, deadline: Deadline) -> Bracket:
        """Return a robust example, if one turns up among the nearest inputs that win by more and more."""
        best, too_little, too_much, spare = Bracket(), 0.0, np.inf, 0.0
        for tries_left in range(_FALLBACK_TRIES, 0, -1):
            shortfall, turn = 0.0, _share(deadline, 1 / min(tries_left, 4))
            for way in self._ways(row):
                found = self._nearest(row, (((), way),), _share(turn, 1 / 2), spare=spare)
                if found.point is None:
                    continue
                if (checked := self._check(row, found.point, turn)).lower == np.inf:
                    best, shortfall = (
                        Bracket(0.0, found.upper, found.point) if found.upper < best.upper else best,
                        0.0,
                    )
                    break
                worst = None if checked.point is None else self._worse(row, found.point, checked.point)
                shortfall = max(_SLACKS[-1], 0.0 if worst is None else -self._heights(row, worst[None])[0])
            too_little, too_much = (spare, too_much) if shortfall else (too_little, spare)
            if deadline.expired() or not too_much:
                break
            spare = (too_little + too_much) / 2 if too_much < np.inf else 1.5 * (spare + shortfall)
        return best

    def _nearest(
        self, row: int, demands: Demands, deadline: Deadline, *, stretch: float = 0.0, spare: float = 0.0
    ) -> Bracket:
        block, metric, asked = self._block.take(np.array([row])), self._metric, self._asked
        if demands:
            asked = self._demanding(demands, stretch, spare)
        if added := asked.model.columns[len(block.columns) :]:
            units, is_share = (np.pad(values, (0, len(added))) for values in (metric.units, metric.is_share))
            block, metric = block.with_formulas(added), metric._replace(units=units, is_share=is_share)
        found = self._run(row, DistanceJob(metric, asked, self._within(deadline), block, self._cancelled))
        if found.point is None:
            return found
        point = with_derived_values(self._model.columns, found.point[None, : len(self._model.columns)])
        if self._model.has_doubt or self._model.has_float32:  # it may lie a rounding beyond its cell's edge
            found.upper = max(found.upper, self._block.distances(self._metric, np.array([row]), point)[0])
        return replace(found, point=point[0])

    def _check(self, row: int, example: Floats, deadline: Deadline) -> Bracket:
        """Return the proof that the example's box gets the wanted outcome, or else any input that fails."""
        block, checked = self._box_with_room(row, example), Bracket(np.inf)
        for kept in self._kept(row):
            found = self._run(row, _BoxCheck(kept, self._within(deadline), block, self._cancelled))
            if found.point is not None:
                return found
            checked = found if found.lower < np.inf else checked
        return checked

    def _box_with_room(self, row: int, example: Floats) -> Block:
        """Only examples are held to this wider box. Lower bounds come from the box as it was stated."""
        block, choices, moves = (
            self._surroundings.around(example[None]),
            self._block.choices,
            self._surroundings.perturbation,
        )
        assert moves is not None
        is_new = (example != self._block.anchor[row]) & ~(choices.whole | choices.grid.has_step)
        with np.errstate(invalid="ignore"):
            room = _OUTWARDS * (block.upper - block.lower) / 2
        room = np.where(is_new & moves.is_share & np.isfinite(room), room, 0.0)
        return block._replace(lower=block.lower - room, upper=block.upper + room)

    def _worse(self, row: int, centre: Floats, bad: Floats) -> Floats:
        """Return the bad input, with each value at an end of the box where that makes it no better.

        A scenario that goes to an end rules out more candidates, and for a linear term it is the only one.
        """
        block, model = self._box_with_room(row, centre), self._model
        ends = np.clip([block.lower[0], block.upper[0]], -FLOAT32_MAX / 2, FLOAT32_MAX / 2)
        height = self._heights(row, bad[None])[0]
        for column in np.flatnonzero((ends[0] < ends[1]) & model.used_columns()).tolist():
            tried = np.array([bad, bad])
            tried[:, column] = ends[:, column]
            tried = tried[model.columns[column].takes(ends[:, column]) & block.admits(tried)]
            if len(tried) and (heights := self._heights(row, tried)).min() <= height:
                bad, height = tried[heights.argmin()], heights.min()
        return bad

    def _heights(self, row: int, inputs: Floats) -> Floats:
        """How far each input is inside the wanted outcome; a negative number if it is outside."""
        sums = self._model.sums(inputs)
        return np.asarray(np.max([way.heights(sums).min(axis=1) for way in self._ways(row)], axis=0))

    def _drop_needless_changes(self, row: int, deadline: Deadline) -> None:
        def are_robust(_: Ints, inputs: Floats) -> Bools:
            is_likely = self._heights(row, inputs) >= 0
            checks = (
                is_it and self._check(row, each, deadline).lower == np.inf
                for is_it, each in zip(is_likely, inputs, strict=True)
            )
            return np.fromiter(checks, dtype=bool)

        rows, records = np.array([row]), self._records
        if may_have_needless_changes(self._block, self._metric, rows, records.take(rows))[0]:
            records.example[rows] = without_needless_changes(
                self._block, rows, records.example[rows], are_robust
            )
            if records.lower[row] < records.upper[row]:
                records.upper[rows] = self._block.distances(self._metric, rows, records.example[rows])

    def _ways(self, row: int) -> list[Way]:
        if isinstance(asked := self._asked, AvoidsScores):
            return [self._way(None)]
        if isinstance(asked, AvoidsClass):
            return [self._way(int(asked.targets[self._block.rows[row]]))]
        assert self._model.classes is not None
        return [
            self._way(other)
            for other in range(len(self._model.classes))
            if other != self._goals.expected[row]
        ]

    def _kept(self, row: int) -> list[Property]:
        """Return what must hold of an example's box."""
        if isinstance(asked := self._asked, AvoidsScores):
            below, above = np.nextafter([asked.low, asked.high], [-np.inf, np.inf]).tolist()
            sides = replace(asked, low=-np.inf, high=below), replace(asked, low=above, high=np.inf)
            return [side for side in sides if side.low < side.high]
        if isinstance(asked, AvoidsClass):
            return [KeepsLabel(self._model, asked.targets[self._block.rows[[row]]])]
        return [AvoidsClass(self._model, self._goals.expected[[row]])]

    def _new_way(self, target: int | None) -> Way:
        if isinstance(self._asked, AvoidsScores):
            return Way.to_scores(self._asked)
        assert self._contest is not None and target is not None
        return Way.to_class(self._model, self._contest, target)

    def _new_displacer(self, stretch: float) -> Displacer:
        assert self._surroundings.perturbation is not None
        moves = self._surroundings.perturbation
        moves = moves.times(1 + stretch) if stretch else moves
        region = replace(self._surroundings, perturbation=moves)
        reach = Reach(
            moves.down, moves.up, moves.is_share, region.choices.whole, lambda x: region.around(x)[1:3]
        )
        return Displacer(self._model, reach)

    def _new_property(self, demands: Demands, stretch: float, spare: float) -> Property:
        scenarios, ways = zip(*demands, strict=True)
        return AvoidsInSomeScenario.of_ways(self._displacer(stretch).side_by_side(scenarios), ways, spare)

    def _within(self, deadline: Deadline) -> Solving:
        return self._solving._replace(timeout=deadline.remaining())

    def _run(self, row: int, job: ExampleJob) -> Bracket:
        found, ours, theirs = job.decide_alone(), self._records, job.records
        ours.encode_seconds[row] += theirs.encode_seconds[0]
        ours.solve_seconds[row] += theirs.solve_seconds[0]
        if theirs.solve_seconds[0] and isinstance(job, DistanceJob):
            ours.backend[row] = theirs.backend[0]
        return found


def _share(deadline: Deadline, fraction: float) -> Deadline:
    return deadline.sooner(fraction * deadline.remaining())
