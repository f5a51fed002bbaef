"""Monotonicity with a verdict a row: the named columns move, and the others stay."""

import threading
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from boxwood.arrays import Bools, Floats, Ints
from boxwood.errors import InputError
from boxwood.importers.forms import require_trees
from boxwood.model.derivation import following
from boxwood.model.model import Model
from boxwood.model.score import Score
from boxwood.region.region import Block, Region
from boxwood.run.records import Examples, Finished
from boxwood.search.links.lines import values_along
from boxwood.search.links.links import space_and_links
from boxwood.search.links.room import pinned_rows
from boxwood.search.links.theory import TOUCHING
from boxwood.search.properties import KeepsLabel
from boxwood.search.searcher import LAST_BIT
from boxwood.search.terms.directions import pull_one_way
from boxwood.tasks.options import Options
from boxwood.tasks.properties.directions import (
    OPPOSED_TERMS,
    Order,
    cell_ends,
    thresholds_on,
    with_values_between,
)
from boxwood.tasks.properties.plainly import is_plainly_monotone, ways_along
from boxwood.tasks.question import Question
from boxwood.tasks.verify import Verification

_FIRST_VALUES = 32
"""Most falls are near the row, so the values are tried from there, in runs that grow."""
_MOST_WHOLE_VALUES = 4096
_FAINT = 1e-12
"""A fall so small may not show in a probability, so it is the example only if there is no other."""


@dataclass(frozen=True, eq=False)
class MovesOneWay(KeepsLabel):
    """No one column lowers the score by moving up its order, or raises it by moving down."""

    claim = "have a score that moves only the expected way"


class RowMonotonicity(Verification):
    def __init__(self, model: Model, region: Region, score: Score, orders: dict[int, Order]) -> None:
        super().__init__(Question(region, MovesOneWay(model)))
        self.score, self._orders = score, orders
        if len(region) and self._has_no_room.all():
            raise InputError(
                "nothing can move in any row: the named columns are blank, or have nowhere to go"
            )

    def run(self, options: Options) -> "RowMonotonicity":
        return self.fill(partial(LineJob, self.model, self.score, self._orders), options)

    @property
    def held_by_gaps(self) -> Bools:
        return np.asarray(self._has_no_place.any(axis=0))

    @cached_property
    def _has_no_room(self) -> Bools:
        are_points = (
            (b.lower == b.upper) | self.region.are_one_float32(b) for b in self._on_the_orders.blocks()
        )
        is_stuck = np.concatenate([is_a_point[:, list(self._orders)] for is_a_point in are_points])
        is_read = ~self._table.ignored[list(self._orders)]
        if not is_read.any():  # the question is then about those columns, whose moves need no search
            return np.asarray(self._has_no_place.all(axis=0))
        return np.asarray((self._has_no_place | is_stuck.T)[is_read].all(axis=0))

    def _find_pinned(self) -> Bools:
        return pinned_rows(self.model, self._on_the_orders, one_at_a_time=True)

    @cached_property
    def _on_the_orders(self) -> Region:
        """A column never moves to or from a gap, or a category outside its order."""
        choices = self.region.choices
        ordered = {
            i: np.intersect1d(choices.allowed[i], order)
            for i, order in self._orders.items()
            if i in choices.allowed and not isinstance(order, int)
        }
        self._table.names.refuse(
            self._table.marked(i for i, codes in ordered.items() if not len(codes)),
            "the domain holds no category of its order; give it some in `domain`",
        )
        return replace(
            self.region, choices=replace(choices, allowed={**choices.allowed, **ordered}, blank=(), fill={})
        )

    @property
    def _has_no_place(self) -> Bools:
        """Columns x rows. A gap has no place in an order, nor has a category that the order omits."""
        return np.isnan([_ranks(self._table.values[:, i], order) for i, order in self._orders.items()])

    def scores(self, inputs: Floats) -> Floats:
        return self.score.values(self.model.sums(inputs))

    def are_examples(self, rows: Ints, inputs: Floats) -> Bools:
        anchors = self.region.anchors(rows)
        rise = self.scores(inputs) - self.scores(anchors)
        steps = [
            _ranks(inputs[:, i], order) - _ranks(anchors[:, i], order) for i, order in self._orders.items()
        ]
        return np.asarray((np.sign(steps) * rise < 0).any(axis=0))


def _ranks(values: Floats, order: Order) -> Floats:
    if isinstance(order, int):
        return order * values.astype(np.float64)
    is_at = values[:, None] == order
    return np.where(is_at.any(axis=1), is_at.argmax(axis=1), np.nan)


class LineJob:
    """One column has few enough cells to score them all."""

    def __init__(
        self, model: Model, score: Score, orders: dict[int, Order], block: Block, _: threading.Event
    ) -> None:
        self._model, self._score, self._orders, self._block = model, score, orders, block
        self._lines = {column: self._values_along(column) for column in orders}
        space, self._links = space_and_links(model, block)
        whole = frozenset(np.flatnonzero(space.whole).tolist())
        self._ensemble = require_trees(model).ensemble(whole, space.recoding) if self._links else None
        self._thresholds = {column: thresholds_on(model, column) for column in orders}
        self._scores, self._points = self._possible_scores(block.anchor), block.anchor.copy()
        self._records = Examples.blank(len(block.rows), 0, reached=True, are_numbers=model.classes is None)
        self._records.label = self._records.prediction = model.replay(block.anchor, block.unseen)

    def decide(self) -> Iterator[Ints]:
        for row in range(len(self._points)):
            for column in self._orders:
                if (value := self._nearest_fall(row, column)) is not None:
                    self._points[row, column], self._records.upper[row] = value, 0.0
                    self._records.reason[row] = ""
                    break
            else:
                self._records.lower[row] = 0.0 if self._records.reason[row] else np.inf
            yield np.array([row])

    def replay(self, rows: Ints) -> Finished[Examples]:
        model, unseen, done, inputs = (
            self._model,
            self._block.unseen,
            self._records.take(rows),
            self._points[rows],
        )
        if model.library and (differs := model.contradicts(inputs, unseen)).any():
            raise model.contradiction(self._block.rows[rows[differs.argmax()]])
        labels = np.where(done.has_example, model.replay(inputs, unseen), done.example_label)
        inputs[~done.has_example] = np.nan
        return Finished(self._block.rows[rows], replace(done, example=inputs, example_label=labels))

    def _values_along(self, index: int) -> Floats:
        """At least one from every cell that some row's box reaches."""
        block, column = self._block, self._model.columns[index]
        if not isinstance(order := self._orders[index], int):
            return order[np.isin(order, block.choices.allowed.get(index, order))]
        if index in block.choices.allowed and not require_trees(self._model).terms:
            return np.asarray(block.choices.allowed[index], dtype=np.float64)
        ends = [*cell_ends(self._model, index), *block.lower[:, index], *block.upper[:, index]]
        ends += np.ravel(block.choices.intervals.get(index, block.choices.allowed.get(index, []))).tolist()
        ends += [np.nextafter(gap, (-np.inf, np.inf))[side] for gap in column.undefined for side in (0, 1)]
        values = np.unique([np.floor(ends), np.ceil(ends)] if block.choices.whole[index] else ends)
        return np.asarray(values[column.accepted(values) == values])

    def _nearest_fall(self, row: int, column: int) -> float | None:
        (values, steps), count = self._moves(row, column), _FIRST_VALUES
        faint_fall, rounding = None, _FAINT * (1 + np.abs(self._scores[:, [row]]))
        while len(values):
            tried, falls = values[:count], self._falls(row, column, values[:count], steps[:count])
            values, steps, count = values[count:], steps[count:], 4 * count
            if (is_plain := (falls > rounding).all(axis=0)).any():
                return float(tried[is_plain.argmax()])
            if faint_fall is None and (is_sure := (falls > 0).all(axis=0)).any():
                faint_fall = float(tried[is_sure.argmax()])
            if (falls > 0).any():
                self._records.reason[row] = LAST_BIT
        return faint_fall

    def _falls(self, row: int, column: int, values: Floats, steps: Floats) -> Floats:
        """Platforms x values: how far the score goes the wrong way when the column takes each."""
        inputs = np.tile(self._block.anchor[row], (len(values), 1))
        inputs[:, column] = values
        falls = np.sign(steps) * (self._scores[:, [row]] - self._possible_scores(inputs))
        falls[:, ~self._block.admits(inputs)] = 0
        return np.asarray(falls)

    def _moves(self, row: int, column: int) -> tuple[Floats, Floats]:
        """Return the values to try, nearest first, and how far along the order each is from the row's."""
        block, order, values = self._block, self._orders[column], self._lines[column]
        is_linked = self._links is not None and column in self._links.variables and isinstance(order, int)
        if is_linked and self._links and self._ensemble and not np.isnan(block.anchor[row, column]):
            values, is_complete = values_along(self._links, self._ensemble, row, column)
            self._records.reason[row] = self._records.reason[row] if is_complete else TOUCHING
        elif isinstance(order, int):
            values = values[(block.lower[row, column] <= values) & (values <= block.upper[row, column])]
        has_terms = bool(require_trees(self._model).terms)
        if has_terms and isinstance(order, int) and len(values):
            values = self._for_terms(row, column, order, values, is_linked)
        steps = _ranks(values, order) - _ranks(block.anchor[row, [column]], order)
        moved = np.flatnonzero(np.abs(steps) > 0)
        waiting = moved[np.argsort(np.abs(steps[moved]))]
        if isinstance(order, int) and not (is_linked or has_terms):  # the nearest value stands for its cell
            cells = self._thresholds[column].searchsorted(values[waiting])
            waiting = waiting[np.sort(np.unique(cells, return_index=True)[1])]
        return values[waiting], steps[waiting]

    def _for_terms(self, row: int, column: int, order: int, values: Floats, is_linked: bool) -> Floats:
        """The ends of the cells are enough where all of the terms pull one way in each of them."""
        model, block, links = require_trees(self._model), self._block, self._links
        own = block.anchor[row, [column]]
        values = self._in_the_box(row, column, np.unique([*values, *self._lines[column], *own[own == own]]))
        if is_linked and links is not None:
            range_of = partial(links.range_of, row=row)
            ways = ways_along(model.columns, [column, *following(model.columns, [column])], order, range_of)
            is_enough = is_plainly_monotone(model, self._score, ways, range_of)
        else:
            is_enough = pull_one_way(model, column, self._score.axes, values)
        if is_enough or not len(values):
            return values
        if is_linked and links is not None:  # a constraint's ends may lie beyond all values that it admitted
            values = np.union1d(values, links.limits[row, :, links.variables.index(column)])
        is_whole, more = block.choices.whole[column], with_values_between(values)
        if is_whole and np.ptp(values) <= _MOST_WHOLE_VALUES:
            more = np.arange(np.ceil(values[0]), values[-1] + 1)
        else:
            self._records.reason[row], more = OPPOSED_TERMS, np.unique(more.round()) if is_whole else more
        return self._in_the_box(row, column, more)

    def _in_the_box(self, row: int, column: int, values: Floats) -> Floats:
        inputs = np.tile(self._block.anchor[row], (len(values), 1))
        inputs[:, column] = values
        is_inside = self._block.contains(np.full(len(values), row), inputs)
        return np.asarray(values[is_inside & self._model.columns[column].takes(values)])

    def _possible_scores(self, rows: Floats) -> Floats:
        """Platforms x rows."""
        return np.array(list(map(self._score.values, require_trees(self._model).possible_sums(rows))))
