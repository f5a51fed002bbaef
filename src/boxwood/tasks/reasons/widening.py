"""Widens a reason's values to ranges and sets (Izza, Ignatiev, Stuckey and Marques-Silva, 2024).

Values join a field only with a proof about them, in which the other fields hold all that they have gained.
So the whole is proved at every moment, and a flip that stops an end stays a flip as the others grow.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from boxwood.arrays import Array, Bools, Floats, Ints
from boxwood.backends.base import TIME_LIMIT, Answer, Status
from boxwood.query.box import Box
from boxwood.region.extents import Extent
from boxwood.search.searcher import Searcher
from boxwood.search.terms.branching import middle_of
from boxwood.search.trees.searcher import TreeSearcher
from boxwood.tasks.reasons.decimals import shortest_between
from boxwood.tasks.reasons.fields import TOLERANCE, Field

_SEEDS = 9
_DOWN, _UP = _WAYS = (-1, 1)


@dataclass(eq=False)
class _Item:
    """A kept field, and what it has gained so far."""

    domain: Field
    place: int
    """The column of the space that holds its number or its code."""
    switch: int | None
    coordinates: Array
    """Of a point in each step."""
    chosen: Bools
    """For a set: its steps."""
    has_gap: bool
    ends: dict[int, float]
    """For a number, by way. It is empty while a gap is all that the field holds."""
    stops: dict[int, float] = field(default_factory=dict)
    """By way, the nearest value to which the end is known not to go."""
    flips: dict[int, tuple[float, Array]] = field(default_factory=dict)
    """By way, the nearest value that is known to let a flip in, and that flip."""

    def extent(self) -> Extent:
        if self.domain.is_a_set:
            return Extent(self.domain.steps[self.chosen], has_gap=False)
        return Extent(np.reshape([self.ends[way] for way in _WAYS if self.ends], (-1, 2)), self.has_gap)


class Widening:
    """For one row. `ask` looks for a flip within bounds on the space's values, and `flip` tests points."""

    def __init__(
        self,
        searcher: Searcher,
        row: int,
        fields: Sequence[Field],
        ask: Callable[[Box], Answer],
        flip: Callable[[Array], Bools],
    ) -> None:
        self._searcher, self._ask, self._flip = searcher, ask, flip
        self._lower, self._upper, self._anchor = (side.copy() for side in searcher.space.bounds.row(row))
        self._items = [self._start(domain) for domain in fields]
        self._sets = [item for item in self._items if item.domain.is_a_set]
        self._last_doubt = ""
        self.flips: list[Array] = []
        """The points that show that nothing more can be added."""
        self.reason = ""
        """Why more might be."""

    def extents(self) -> dict[int, Extent]:
        return {item.domain.column: item.extent() for item in self._items}

    def steps(self) -> Iterator[None]:
        """Do the work, and pause wherever the caller may give up.

        Ends that can go all the way do so first, since each leaves a condition with one side.
        Sets come last, since one with a hole takes several queries.
        """
        numbers = [item for item in self._items if not item.domain.is_a_set]
        for item in numbers:
            for way in _WAYS if item.ends else ():
                if not np.isnan(item.domain.after(item.ends[way], way)):
                    yield
                    self._try_end(item, way, item.domain.steps[(0, 0) if way == _DOWN else (-1, 1)])
        for item in numbers:
            yield from self._push_ends(item)
        for item in self._items:
            if item.domain.is_a_set:
                yield from self._add_categories(item)
            elif item.domain.has_gap and not item.has_gap:
                yield
                self._add_gap(item)
            elif not item.ends:
                yield from self._add_a_number(item)
                yield from self._push_ends(item)

    def _start(self, domain: Field) -> _Item:
        searcher, recoding = self._searcher, self._searcher.space.recoding
        place, switch, is_gap = domain.column, None, bool(np.isnan(domain.own))
        if domain.column in recoding.switched:
            position = recoding.switched.index(domain.column)
            switch = int(recoding.switches[position])
            place = int(recoding.alternatives[position]) if is_gap else place
        for group_column, group in zip(recoding.group_columns, recoding.groups, strict=True):
            place = group_column if group[0] == domain.column else place
        coordinates: Array = domain.samples(0) if domain.is_flat else domain.steps[:, 0]
        if isinstance(searcher, TreeSearcher):
            first, end = searcher.ensemble.first_cell[place : place + 2]
            coordinates = first + searcher.ensemble.cell_top[first:end].searchsorted(coordinates)
        ends = {} if is_gap else dict.fromkeys(_WAYS, domain.own)
        if ends and domain.is_flat:
            ends = dict(zip(_WAYS, domain.steps[domain.step_of(domain.own)].tolist(), strict=True))
        item = _Item(domain, place, switch, coordinates, domain.steps[:, 0] == domain.own, is_gap, ends)
        self._settle(item)
        return item

    def _settle(self, item: _Item) -> None:
        """Put what the item has gained into the bounds."""
        intervals, has_gap = item.extent()
        ends = (intervals[0, 0], intervals[-1, 1]) if len(intervals) else None
        self._write(self._lower, self._upper, item, ends, has_gap)

    def _write(
        self, lower: Floats, upper: Floats, item: _Item, ends: tuple[float, float] | None, has_gap: bool
    ) -> None:
        lower[item.place], upper[item.place] = ends or (self._anchor[item.place],) * 2
        if item.switch is not None:  # it is 0 for what the row holds, be that a number or a gap
            keeps, switches = (has_gap, bool(ends)) if np.isnan(item.domain.own) else (bool(ends), has_gap)
            lower[item.switch], upper[item.switch] = not keeps, switches

    def _add_gap(self, item: _Item) -> None:
        answer = self._probe(item, None)
        item.has_gap = answer.status is Status.NONE
        self._settle(item)
        self._note(answer)

    def _add_categories(self, item: _Item) -> Iterator[None]:
        is_open = ~item.chosen
        for step, code in enumerate(item.domain.steps[:, 0].tolist()):
            if is_open[step]:
                yield
                answer = self._probe(item, (code, code))
                alike = (item.coordinates == item.coordinates[step]) & item.domain.is_flat
                alike[step] = True
                is_open &= ~alike
                if answer.status is Status.NONE:
                    item.chosen |= alike
                    self._settle(item)
                self._note(answer)
                self._close_flipping_steps(item, answer, is_open)

    def _add_a_number(self, item: _Item) -> Iterator[None]:
        """A gap has no ends to move, so a first number is looked for, from the outside in."""
        domain = item.domain
        values = domain.samples(_SEEDS)
        is_open = np.ones(len(values), dtype=bool)
        for step in sorted(range(len(values)), key=lambda step: min(step, len(values) - 1 - step)):
            if is_open[step]:
                yield
                low, high = domain.steps[step].tolist() if domain.is_flat else [float(values[step])] * 2
                if (answer := self._probe(item, (low, high))).status is Status.NONE:
                    item.ends = {_DOWN: low, _UP: high}
                    self._settle(item)
                    return
                self._note(answer)
                self._close_flipping_steps(item, answer, is_open)

    def _close_flipping_steps(self, item: _Item, answer: Answer, is_open: Bools) -> None:
        if answer.point is not None and item.domain.is_flat and is_open.any():
            steps, points = self._flips_along(item, answer.point, np.flatnonzero(is_open))
            is_open[steps] = False
            self.flips += list(points)

    def _flips_along(self, item: _Item, point: Array, steps: Ints) -> tuple[Ints, Array]:
        """A flip is often one in other steps of a field as well, and that takes no search."""
        points = np.tile(point, (len(steps), 1))
        points[:, item.place] = item.coordinates[steps]
        flips = self._flip(points)
        return steps[flips], points[flips]

    def _note(self, answer: Answer) -> None:
        if answer.point is not None:
            self.flips.append(answer.point)
        elif answer.status is Status.UNKNOWN:
            self.reason = self.reason or answer.reason

    def _push_ends(self, item: _Item) -> Iterator[None]:
        for way in _WAYS if item.ends else ():
            yield from self._push(item, way)

    def _push(self, item: _Item, way: int) -> Iterator[None]:
        """Move an end as far as it goes."""
        domain, turn = item.domain, 0
        while not np.isnan(first := domain.after(item.ends[way], way)):
            end = item.ends[way]
            room = 0.0 if domain.is_flat or domain.is_whole else TOLERANCE * domain.size_at(end)
            if way in item.flips and way * item.flips[way][0] <= max(way * first, way * end + room):
                self.flips.append(item.flips[way][1])
                return
            if way in item.stops and way * item.stops[way] <= max(way * first, way * end + room / 16):
                # It has met a tie. Where the model is continuous, there is a flip just beyond that.
                yield
                last = domain.after(np.nextafter(end + way * room, -way * np.inf), way)
                if room and way * last >= way * first and self._last_doubt != TIME_LIMIT:
                    answer = self._probe(item, (min(first, last), max(first, last)))
                    if answer.point is not None:
                        self.flips.append(answer.point)
                        return
                self.reason = self.reason or self._last_doubt
                return
            yield
            self._try_end(item, way, self._next_goal(item, way, first, room, turn))
            turn += 1

    def _next_goal(self, item: _Item, way: int, first: float, room: float, turn: int) -> float:
        domain = item.domain
        if way not in item.stops:
            return float(domain.steps[(0, 0) if way == _DOWN else (-1, 1)])
        last = domain.after(item.stops[way], -way)
        if domain.is_flat:  # the nearest known flip is often the nearest of all, so most turns assume that
            halfway = (domain.step_of(first) + domain.step_of(last)) // 2
            return float(domain.steps[halfway, int(way > 0)]) if turn % 3 == 2 else last
        if turn == 0:  # the fields before it have often left it no room at all
            goal = shortest_between(item.ends[way] + way * room, item.ends[way] + way * room / 2)
        else:
            middle = middle_of(*sorted((first, last)))
            goal = shortest_between(middle, middle_of(*sorted((first, middle))))
        if way * first < way * goal <= way * last:
            return domain.after(np.nextafter(goal, way * np.inf), -way)
        return first

    def _try_end(self, item: _Item, way: int, goal: float) -> None:
        domain = item.domain
        first = domain.after(item.ends[way], way)
        answer = self._probe(item, (min(first, goal), max(first, goal)))
        if answer.status is Status.NONE:
            item.ends[way] = float(goal)
            self._settle(item)
            return
        stop, point = float(goal), answer.point
        if domain.is_flat:
            steps = np.arange(domain.step_of(first), domain.step_of(goal) + way, way)
            if point is not None:
                flipping, points = self._flips_along(item, point, steps)
                steps, point = (flipping[:1], points[0]) if len(flipping) else (steps, point)
            stop = float(domain.steps[steps[-1], int(way < 0)])
        item.stops[way] = stop
        if point is None:
            self._last_doubt = answer.reason
        else:
            item.flips[way] = stop, point

    def _probe(self, item: _Item, ends: tuple[float, float] | None) -> Answer:
        """Look for a flip in which the item lies between these ends or, without any, is a gap.

        A box spans each set from its first category to its last. It is cut where a flip lies in neither.
        """
        lower, upper = self._lower.copy(), self._upper.copy()
        self._write(lower, upper, item, ends, has_gap=ends is None)
        boxes, answer = [(lower, upper)], Answer(Status.NONE)
        while boxes and answer.status is Status.NONE:
            lower, upper = boxes.pop()
            answer = self._ask(Box(lower, upper, np.clip(self._anchor, lower, upper)))
            if answer.reason == TIME_LIMIT or answer.status is Status.NONE:
                continue
            for other in self._sets:
                if other is not item and (halves := self._halves(other, lower, upper, answer.point)):
                    boxes, answer = boxes + halves, Answer(Status.NONE)
                    break
        return answer

    def _halves(
        self, item: _Item, lower: Floats, upper: Floats, point: Array | None
    ) -> list[tuple[Floats, Floats]]:
        """Return the box on both sides of a category that the set lacks, if the point may rest on that."""
        codes, place = item.domain.steps[:, 0], item.place
        is_spanned = (lower[place] <= codes) & (codes <= upper[place])
        is_lacking, is_held = is_spanned & ~item.chosen, is_spanned & item.chosen
        if point is not None and not item.domain.is_linked:
            is_there = item.coordinates == point[place]
            if (is_held & is_there).any():
                return []
            is_lacking = is_lacking & is_there if (is_lacking & is_there).any() else is_lacking
        if not is_lacking.any():
            return []
        cut, held = codes[is_lacking][0], codes[is_held]
        below, above = upper.copy(), lower.copy()
        below[place], above[place] = held[held < cut][-1], held[held > cut][0]
        return [(lower, below), (above, upper)]
