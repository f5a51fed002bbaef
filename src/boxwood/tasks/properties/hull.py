"""The narrowest box around all the inputs that break a property, by moving each of its ends inwards."""

from dataclasses import replace

import numpy as np

from boxwood.arrays import Bools, Floats
from boxwood.backends.base import TIME_LIMIT, Status
from boxwood.model.derivation import derived_indices, with_derived_values
from boxwood.model.floats import FLOAT64_MAX
from boxwood.query.box import Box
from boxwood.search.attempt import Attempt
from boxwood.search.terms.branching import middle_of
from boxwood.search.terms.lattice import Lattice
from boxwood.tasks.properties.breaches import FIRST_ROW, Breaches

_PRECISION = 1e-6
"""Where a model changes continuously, an end is found to this share of its size."""
_VALUES_SWEPT, _MOST_LISTED_AT_ONCE = 24, 64
_SHARE_FOR_A_FIRST_PASS = 0.5
_TURNS_BEFORE_HALVING = 12


class Hull:
    """In the columns of a search's space. No violation lies outside `proved`, and some reach `reached`.

    A *listed* column, such as one of categories, has a set of values in place of each range.
    """

    def __init__(self, breaches: Breaches) -> None:
        self._breaches, self._searcher, self.space = breaches, breaches.searcher, breaches.searcher.space
        space, choices = self.space, breaches.block.choices
        lower, upper, self._anchor = space.bounds.row(0)
        self._lattice, self._every = Lattice(space, choices), np.arange(len(lower))
        self._switch_of = dict(zip(space.recoding.switched, space.recoding.switches.tolist(), strict=True))
        self.proved = np.array([lower, upper])
        self.reached = np.tile([[np.inf], [-np.inf]], len(lower))
        is_open = (lower < upper) & ~np.isin(space.recoding.owners, derived_indices(breaches.block.columns))
        self.possible = {index: np.array([0.0, 1.0]) for index in self._switch_of.values() if is_open[index]}
        self.possible |= {
            index: np.union1d(values, self._anchor[[index]]).astype(np.float64)
            for index, values in space.allowed.items()
            if is_open[index] and index not in choices.intervals
        }
        self._seen = {index: np.zeros(0) for index in self.possible}
        self._numbers = [index for index in np.flatnonzero(is_open).tolist() if index not in self.possible]
        self.reason = ""
        """Why an end may lie further out than it need."""

    @property
    def is_empty(self) -> bool:
        """Whether it has been proved that there is no violation at all."""
        has_no_number = (self.proved[0] > self.proved[1])[
            [i for i in self._numbers if i not in self._switch_of]
        ]
        return bool(has_no_number.any()) or any(not len(values) for values in self.possible.values())

    def shrink(self, attempt: Attempt) -> None:
        """Each end gets a share of the time first, so that a hard one does not starve the others."""
        tasks = [
            *((index, 0) for index in self.possible),
            *((i, side) for i in self._numbers for side in (0, 1)),
        ]
        for share in (_SHARE_FOR_A_FIRST_PASS, 1.0):
            self.reason = ""
            for done, (index, side) in enumerate(tasks):
                if self.is_empty:
                    return
                turn = attempt.share(min(1.0, 4 * share / (len(tasks) - done), share))
                if index in self.possible:
                    self._shrink_listed(index, turn)
                else:
                    self._shrink_end(index, side, turn)
            if self.reason != TIME_LIMIT:
                return

    def _shrink_listed(self, index: int, attempt: Attempt) -> None:
        while len(unseen := np.setdiff1d(self.possible[index], self._seen[index])):
            after = self._seen[index][self._seen[index] > unseen[0]]
            run = unseen[unseen < after.min(initial=np.inf)]
            if (status := self._probe(index, run[0], run[-1], attempt)) is Status.NONE:
                self.possible[index] = np.setdiff1d(self.possible[index], run)
                self.proved[:, index] = (
                    self.possible[index][[0, -1]] if len(self.possible[index]) else self._anchor[index]
                )
            elif status is Status.UNKNOWN or not np.isin(run, self._seen[index]).any():
                return

    def _shrink_end(self, index: int, side: int, attempt: Attempt) -> None:
        """It asks about all that lies beyond the known violations, and now and then about the outer half.

        A violation is found much faster than a proof, and among cells a few of them often reach the end.
        """
        way, switch = 2 * side - 1, self._switch_of.get(index)
        if switch in self.possible and 0 not in self.possible[switch]:
            return
        for turn in range(10_000):
            outer, inner = self.proved[side, index], self.reached[side, index]
            if way * inner >= way * outer:
                return
            first = self._next(index, inner, way) if np.isfinite(inner) else self.proved[1 - side, index]
            if way * first > way * outer:
                return
            start, (low, high) = first, self._alike(index, first)
            if turn % 2 and (low == high or turn > _TURNS_BEFORE_HALVING):
                start = self._start_of(index, middle_of(*sorted((first, outer))), way, first)
            status = self._probe(index, min(start, outer), max(start, outer), attempt)
            if status is Status.UNKNOWN or (status is Status.FOUND and self.reached[side, index] == inner):
                return
            if status is Status.NONE:
                self.proved[side, index] = self._snapped(index, np.nextafter(start, -way * np.inf), -way)
                if start == first:
                    return

    def _next(self, index: int, value: float, way: int) -> float:
        """Return the first value beyond this one that is worth asking about."""
        beyond = self._snapped(index, np.nextafter(value, way * np.inf), way)
        low, high = self._alike(index, beyond)
        if low < high or self._lattice.is_discrete[index]:
            return beyond
        width = min(self.space.bounds.upper[0, index] - self.space.bounds.lower[0, index], 1.0)
        return float(value + way * _PRECISION * max(abs(value), width))

    def _start_of(self, index: int, value: float, way: int, first: float) -> float:
        """Return the inner end of the values that are like this one."""
        start = self._snapped(index, self._alike(index, value)[way < 0], way)
        return start if way * first < way * start <= way * self.proved[int(way > 0), index] else first

    def _alike(self, index: int, value: float) -> tuple[float, float]:
        low, high = self._searcher.alike(np.where(self._every == index, value, self._anchor))
        return float(low[index]), float(high[index])

    def _snapped(self, index: int, value: float, way: int) -> float:
        snap = self._lattice.ceil if way > 0 else self._lattice.floor
        return float(snap(np.array([value]), np.array([index]), self._anchor)[0])

    def _probe(self, index: int, low: float, high: float, attempt: Attempt) -> Status:
        """Ask for a violation in which this column lies in this range."""
        lower, upper = self.proved.copy()
        lower[index], upper[index] = low, high
        if index in self._switch_of:
            lower[self._switch_of[index]] = upper[self._switch_of[index]] = 0
        is_emptied = (
            lower > upper
        )  # its numbers are ruled out, so it is a gap wherever the property is broken
        lower[is_emptied] = upper[is_emptied] = self._anchor[is_emptied]
        bounds = Box(lower, upper, np.clip(self._anchor, lower, upper))
        box, theory = self._searcher.box_for(bounds), self._searcher.theory(0, within=bounds)
        answer = self._breaches.find(
            box if theory is None else theory.narrowed(box), replace(attempt, theory=theory)
        )
        if answer.point is not None:
            found = self._searcher.values(answer.point[None], FIRST_ROW, nearest=False)
            self._take_in(np.clip(found, lower, upper))
            self._spread(found[0], index)
        elif answer.status is Status.UNKNOWN:
            self.reason = answer.reason if self.reason != TIME_LIMIT else self.reason
        return answer.status

    def _take_in(self, violations: Floats) -> None:
        for values in violations:
            low, high = np.clip(self._searcher.alike(values), *np.sort(self.proved, axis=0))
            low, high = (
                self._lattice.ceil(low, self._every, self._anchor),
                self._lattice.floor(high, self._every, self._anchor),
            )
            is_read = np.ones(len(values), dtype=bool)
            is_read[list(self._switch_of)] = values[list(self._switch_of.values())] == 0
            self.reached[0, is_read] = np.fmin(self.reached[0], np.minimum(low, values))[is_read]
            self.reached[1, is_read] = np.fmax(self.reached[1], np.maximum(high, values))[is_read]
            for index, possible in self.possible.items():
                self._seen[index] = np.union1d(
                    self._seen[index], possible[(low[index] <= possible) & (possible <= high[index])]
                )

    def _spread(self, violation: Floats, probed: int) -> None:
        """Many other violations differ from this one in a single column, and cost no search."""
        moves = [
            (index, value)
            for index, values in self.possible.items()
            for value in np.setdiff1d(values, self._seen[index])[:_MOST_LISTED_AT_ONCE]
        ]
        for index in self._numbers:
            for side, way in ((0, -1), (1, 1)):
                outer, inner = np.clip(
                    [self.proved[side, index], self.reached[side, index]], -FLOAT64_MAX, FLOAT64_MAX
                )
                if way * inner < way * outer:
                    shares = np.linspace(
                        0,
                        1,
                        _VALUES_SWEPT if index == probed and abs(inner) < FLOAT64_MAX else 1,
                        endpoint=False,
                    )
                    moves += [
                        (index, self._snapped(index, value, -way))
                        for value in outer * (1 - shares) + inner * shares
                    ]
        if moves:
            columns, values = np.transpose(moves)
            tried = np.tile(violation, (len(moves), 1))
            tried[np.arange(len(moves)), columns.astype(np.intp)] = values
            tried, is_kept = (
                tried[is_found := self._are_violations(tried)],
                np.isin(columns, list(self.possible)),
            )
            is_kept, numbers = is_kept[is_found], np.nan_to_num(tried)
            if len(tried):  # of a number's values, the outermost are enough
                is_kept[numbers.argmin(axis=0)] = is_kept[numbers.argmax(axis=0)] = True
            self._take_in(tried[is_kept])

    def _are_violations(self, values: Floats) -> Bools:
        columns, is_taken = self._breaches.block.columns, np.ones(len(values), dtype=bool)
        inputs = with_derived_values(columns, self.space.rows(values).copy())
        for index, column in enumerate(columns):
            if column.undefined:
                is_taken &= column.takes(inputs[:, index])
        is_taken[is_taken] = self._breaches.are_at(inputs[is_taken])
        return is_taken
