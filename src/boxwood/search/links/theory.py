"""Holds the points that a backend finds for one row to the inputs that can really occur."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from boxwood.arrays import Bools, Floats, Ints
from boxwood.backends.base import Answer, Status
from boxwood.formulas.builder import ANCHOR
from boxwood.formulas.intervals import HIGH, LOW
from boxwood.formulas.narrowing import FOUND, NO_INPUT, find_all
from boxwood.formulas.terms import Term, any_of, apply, column, number
from boxwood.query.box import Box
from boxwood.query.trees.query import TreeQuery
from boxwood.search.attempt import Attempt
from boxwood.search.links.cells import FIRST, LAST, LinkedCells
from boxwood.search.links.links import EXACT_SECONDS
from boxwood.search.refinement import Refinement

TOUCHING = "it hangs on the last bits of a formula, where two of its conditions touch"

_COST = -1
_QUICK_NODES = 12
_PRECISION, _FARTHEST = 1e-9, 1e300
_DRAWS, _MOST_ROUNDS = 400, 8


class Costs(NamedTuple):
    """What a change costs in each column of the space. In L2, the sum is the square of the distance."""

    norm: float
    units: Floats
    flat: Floats
    """For a column with no unit."""
    of_cells: Floats
    """The least in each cell."""
    spare: Floats
    """A move this much longer costs no more, since that is only rounding."""


class _Lemma(NamedTuple):
    """A box of cells that holds no input, as long as the cost has this limit or a lower one."""

    lower: Ints
    upper: Ints
    limit: float
    doubt: str = ""
    """Why it is only given up, and not ruled out."""


class Theory:
    """It stands between an `Attempt` and its backend. Every point that it returns has an input."""

    def __init__(
        self,
        cells: LinkedCells,
        row: int,
        anchor: Ints,
        *,
        held: Bools | None = None,
        within: Box | None = None,
        costs: Costs | None = None,
    ) -> None:
        """The variables that are `held`, by column of the space, keep the row's own values."""
        self._cells, self._links, self._row, self._anchor, self._costs = (
            cells,
            cells.links,
            row,
            anchor,
            costs,
        )
        links = cells.links
        self._limits, self._anchors = links.limits[[row]], links.anchors[[row]]
        if within is not None:
            self._limits = links.limits_of(Box(*(side[None] for side in within)))
            links.narrow(narrowed := self._limits.copy(), self._anchors)
            self._limits = narrowed if (narrowed[0, LOW] <= narrowed[0, HIGH]).all() else self._limits
        if held is not None:
            slots = np.flatnonzero(held[links.variables])
            self._limits[0][:, slots] = self._anchors[0, slots]
        self._program = (
            links.program if costs is None else links.program_with(_cost_of(links.variables, costs))
        )
        self._lemmas: list[_Lemma] = []
        self.limit = np.inf
        """The most that an input may cost."""
        self.orders: Sequence[tuple[int, int, int]] = ()
        """What is known of pairs of columns, as the arguments of `TreeQuery.never_before`."""

    def narrowed(self, box: Box) -> Box:
        """The box must hold the anchor."""
        lines = Box(*(side[None] for side in box))
        narrowed, _ = self._cells.narrowed(lines, self._within(self.limit), self._anchors, self._program)
        return Box(
            np.minimum(narrowed.lower[0], box.anchor), np.maximum(narrowed.upper[0], box.anchor), box.anchor
        )

    def __call__(self, query: TreeQuery, attempt: Attempt) -> Answer:
        refinement = Refinement(self._in_order(query), replace(attempt, theory=None, incremental=False))
        for known in self._lemmas:
            overlaps = ((known.lower <= query.upper) & (query.lower <= known.upper)).all()
            if known.limit >= self.limit and overlaps:
                refinement.exclude((known.lower, known.upper), known.doubt)
        for point in refinement:
            seconds = min(EXACT_SECONDS, attempt.deadline.remaining())
            if (lemma := self._lemma_against(point, seconds)) is None:
                return refinement.answer
            for other in self._real_points_near(point):
                is_inside = ((query.lower <= other) & (other <= query.upper)).all()
                if (
                    is_inside
                    and refinement.query.is_solved_by(other)
                    and self._find(other, self.limit, 0)[0] == FOUND
                ):
                    return Answer(Status.FOUND, other)
            self._lemmas.append(lemma)
            refinement.exclude((lemma.lower, lemma.upper), lemma.doubt)
        return refinement.outcome

    def least_cost(self, point: Ints) -> float:
        """Return the cost of the cheapest input that can be found in the point's cells, and remember it."""
        best, other = self._cells.input_at(self._row, point), self._cost_elsewhere(point)
        assert best is not None
        box, count = self._values_at(point, np.inf), len(self._links.variables)
        boxes = np.array([self._quick_find(box, turn) for turn in range(1, count + 1)] + [best])
        best = boxes[np.nanargmin(boxes[:, _COST])]
        low, tried = 0.0, min(best[_COST], _FARTHEST) * (1 - _PRECISION)
        while low < min(best[_COST], _FARTHEST) * (1 - 2 * _PRECISION):
            box[HIGH, _COST] = tried
            found = self._quick_find(box, 1)
            low, best = (tried, best) if np.isnan(found[_COST]) else (low, found)
            tried = (low + min(best[_COST], _FARTHEST)) / 2
        self._cells.remember(self._row, point, best, best[_COST])
        return float(max(best[_COST], other) if self._is_a_radius else best[_COST] + other)

    def cheaper_than(self, point: Ints, flips: Callable[[Ints], Bools]) -> Ints | None:
        """Return the point of a cheaper input that flips, if drawing inputs around the best one finds any."""
        best, found, anchor = self._cells.input_at(self._row, point), None, self._anchors[0]
        assert best is not None and self._costs is not None
        units, random = self._costs.units[self._links.variables], np.random.default_rng(0)
        shape, rows = (_DRAWS, len(anchor)), np.full(_DRAWS, self._row)
        for _ in range(_MOST_ROUNDS):
            moves = np.nan_to_num(best[: len(anchor)] - anchor)[units > 0] / units[units > 0]
            length, spread = (
                np.linalg.norm(moves, max(self._costs.norm, 1)),
                2 ** random.uniform(-5, 1, (_DRAWS, 1)),
            )
            drawn = moves + length * spread * random.normal(size=(_DRAWS, len(moves)))
            drawn *= random.random(drawn.shape) > 0.15  # the nearest input often leaves a column alone
            lengths = np.linalg.norm(drawn, max(self._costs.norm, 1), axis=1, keepdims=True) + 1e-300
            drawn *= length * (1 - random.random((_DRAWS, 1)) ** 2 * np.minimum(spread, 1)) / lengths
            inputs = np.broadcast_to(best[: len(anchor)], shape).copy()
            inputs[:, units > 0] = anchor[units > 0] + drawn * units[units > 0]
            _, slots, points = self._cells.points_of(inputs, np.tile(point, (_DRAWS, 1)), rows, self._program)
            better = np.flatnonzero((slots[:, _COST] < best[_COST]) & flips(points)) if len(points) else ()
            if not len(better):
                break
            cheapest = better[slots[better, _COST].argmin()]
            best, found = slots[cheapest], points[cheapest]
        return found if found is not None and self._find(found, np.inf, 0)[0] == FOUND else None

    def _quick_find(self, box: Floats, nearest: int) -> Floats:
        found, status = box[None].copy(), np.zeros(1, np.int32)
        find_all(self._program, found, self._anchors, _QUICK_NODES, nearest, status)
        return found[0, LOW] if status[0] == FOUND else np.full(box.shape[1], np.nan)

    def _lemma_against(self, point: Ints, seconds: float) -> _Lemma | None:
        """Return None if the point has an input."""
        status, box, limits, needed = self._find(point, self.limit, seconds)
        if status == FOUND:
            return None
        is_about_the_rest = limits[HIGH, _COST] < self.limit
        if is_about_the_rest:  # a lemma that does not lean on the other columns' cost holds more widely
            wider = self._within(self.limit)[0], self._values_at(point, self.limit)
            if not self._links.narrow(wider[1][None].copy(), self._anchors, self._program)[0]:
                (limits, box), is_about_the_rest, needed = wider, False, None
        if needed is not None:
            box = np.where(needed, box, limits)
        elif status == NO_INPUT:
            box = self._cells.widened(box[None], limits[None], self._anchors, self._program)[0]
        lower, upper = (ends[0] for ends in self._cells.cells_within(box[None], limits[None], len(point)))
        if is_about_the_rest:
            others = self._moved_elsewhere(point)
            lower[others] = np.where(point > self._anchor, point, FIRST)[others]
            upper[others] = np.where(point < self._anchor, point, LAST)[others]
        return _Lemma(
            np.minimum(lower, point),
            np.maximum(upper, point),
            self.limit,
            "" if status == NO_INPUT else TOUCHING,
        )

    def _find(self, point: Ints, limit: float, seconds: float) -> tuple[int, Floats, Floats, Bools | None]:
        left = limit if self._is_a_radius else limit - self._cost_elsewhere(point)
        box, limits = self._values_at(point, left), self._within(left)[0]
        nearest = int(self._costs is not None)
        status, found, needed = self._links.find(
            self._program, box, self._row, seconds, limits, nearest=nearest
        )
        if status == FOUND:
            self._cells.remember(self._row, point, found[LOW], found[LOW, _COST])
        return status, box, limits, needed

    def _real_points_near(self, point: Ints) -> Iterator[Ints]:
        """Yield the points of inputs that keep either the point's derived cells or its raw ones."""
        box, limits, count = (
            self._values_at(point, self.limit),
            self._within(self.limit)[0],
            len(self._links.variables),
        )
        for freed in (slice(count), slice(count, None)):
            loosened = box.copy()
            loosened[:, freed] = limits[:, freed]
            if not np.isnan((found := self._quick_find(loosened, 1))[_COST]):
                yield self._cells.cells_at(found[None], point[None])[0]

    def _values_at(self, point: Ints, limit: float) -> Floats:
        return self._cells.values_in(point[None], point[None], self._within(limit), self._anchors)[0]  # type: ignore[no-any-return]

    def _within(self, limit: float) -> Floats:
        limits = self._limits.copy()
        limits[0, :, _COST] = -np.inf, limit
        return limits

    @property
    def _is_a_radius(self) -> bool:
        return self._costs is None or self._costs.norm == np.inf

    def _moved_elsewhere(self, point: Ints) -> Bools:
        is_moved: Bools = point != self._anchor
        is_moved[self._links.columns] = False
        return is_moved

    def _cost_elsewhere(self, point: Ints) -> float:
        if self._costs is None:
            return 0.0
        costs = self._costs.of_cells[point[self._moved_elsewhere(point)]]
        return float(costs.max(initial=0) if self._is_a_radius else costs.sum())

    def _in_order(self, query: TreeQuery) -> TreeQuery:
        for order in self.orders:
            query = query.never_before(*order)
        return query


def _cost_of(variables: Sequence[int], costs: Costs) -> Term:
    total = number(0)
    for index in variables:
        value, anchor = column(index), apply(ANCHOR, column(index))
        cost = number(costs.flat[index])
        if costs.norm and costs.units[index] > 0:
            move = apply("absolute", apply("subtract", value, anchor))
            if costs.spare[index]:
                move = apply("maximum", number(0), apply("subtract", move, number(costs.spare[index])))
            cost = apply("divide", move, number(costs.units[index]))
        cost = apply("multiply", cost, cost) if costs.norm == 2 else cost
        cost = apply("where", any_of([apply("equal", value, anchor), apply("isna", anchor)]), number(0), cost)
        total = apply("maximum" if costs.norm == np.inf else "add", total, cost)
    return total
