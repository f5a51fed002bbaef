"""A block's derived columns and constraints as a program on the columns of its search space."""

import itertools
from collections.abc import Sequence

import numpy as np

from boxwood.arrays import Bools, Floats, Ints
from boxwood.errors import InputError
from boxwood.formulas import exact
from boxwood.formulas.builder import ANCHOR, program_for
from boxwood.formulas.intervals import HIGH, LOW, NO_SLOT, Program, enclose
from boxwood.formulas.narrowing import FOUND, NO_INPUT, UNDECIDED, find_all, narrow_all
from boxwood.formulas.terms import COLUMN, TEXT, Term, all_of, any_of, apply, column, number
from boxwood.importers.derived_columns import columns_read_as_numbers
from boxwood.model.derivation import following
from boxwood.model.model import Model
from boxwood.query.box import Box
from boxwood.region.region import Block
from boxwood.search.space import Space

MOST_NODES = 300
"""Of branch and prune, before exact arithmetic is asked."""
EXACT_SECONDS = 1.0
_ROUNDING, _NODES_FOR_A_MOVE = 1e-13, 16


def space_and_links(model: Model, block: Block) -> tuple[Space, "Links | None"]:
    """The space's bounds get the derived columns' ranges. There are no links if nothing depends on one."""
    space = Space(model, block)
    if not (model.has_formulas or block.choices.constraints):
        return space, None
    moving = np.flatnonzero(block.has_room().any(axis=0)).tolist()
    if not ((derived := following(block.columns, moving)) or block.choices.constraints):
        return space, None
    if gaps := (links := Links(space, block, derived)).derived_gaps():
        links = Links(space := Space(model, block, gaps), block, derived)
    links.fit_bounds()
    return space, links


class Links:
    """The slots are the variables, each derived column, whether each is NaN, the conditions, and a cost."""

    def __init__(self, space: Space, block: Block, derived: Sequence[int]) -> None:
        self.space, self.block, self.derived = space, block, list(derived)
        self._refuse_unlisted_numbers()
        formulas = [self._lowered(column(index)) for index in derived]
        conditions = [self._lowered(constraint.term) for constraint in block.choices.constraints]
        self.variables: list[int] = list(
            dict.fromkeys(i for term in (*formulas, *conditions) for i in term.columns())
        )
        conditions += [self._is_allowed(index) for index in self.variables if index in space.allowed]
        self._results = [*formulas, *(apply("isna", term) for term in formulas), all_of(conditions)]
        self.gap_slots: Ints = len(self.variables) + len(derived) + np.arange(len(derived))
        switch_of = dict(zip(space.recoding.switched, space.recoding.switches.tolist(), strict=True))
        columns = np.array(
            [*self.variables, *derived, *(switch_of.get(index, -1) for index in derived)], np.intp
        )
        self.slots: Ints = np.flatnonzero(columns >= 0)
        self.columns: Ints = columns[self.slots]
        """The column of the space that each of `slots` stands for."""
        self.program = self.program_with(number(0))
        self.anchors: Floats = np.ascontiguousarray(space.bounds.anchor[:, self.variables])
        self.limits = self.limits_of(space.bounds)
        """Rows x 2 x slots."""
        self._is_possible = self.narrow(self.limits, self.anchors)

    def program_with(self, cost: Term) -> Program:
        gap_slots = [*[NO_SLOT] * len(self.variables), *self.gap_slots, *[NO_SLOT] * (len(self.derived) + 2)]
        steps = np.column_stack(self.space.grid)[self.variables]
        return program_for(
            self.variables, [*self._results, cost], gap_slots, self.space.whole[self.variables], steps
        )

    def range_of(self, term: Term, row: int) -> tuple[float, float]:
        """Return the least and greatest number that a term on the model's columns may give."""
        program = self.program_with(self._lowered(term))
        program.anchor[:] = self.anchors[row]
        enclose(program, self.limits[row])
        node = program.nodes[program.node_of[-1]]
        return float(node["low"]), float(node["high"])

    def derived_gaps(self) -> list[int]:
        """Return the derived columns that may be NaN or not. A column's copy is treated as it is."""
        low, high = self.limits[:, :, self.gap_slots].transpose(1, 0, 2)
        # A constraint may demand a gap where the anchor has a number.
        may_change = (low < high) | ((low > 0) & ~np.isnan(self.block.anchor[:, self.derived]))
        columns = self.block.columns
        names = {columns[index].name for index in itertools.compress(self.derived, may_change.any(axis=0))}
        return [index for index in self.derived if columns[index].name in names]

    def fit_bounds(self) -> None:
        """An anchor that is no real row may break a link, and then moves to an input that does not."""
        space = self.space
        lower, upper, anchor = space.bounds = Box(*(bound.copy() for bound in space.bounds))
        for row in np.flatnonzero(~self.block.admits(self.block.anchor)).tolist():
            status, box = (
                self.find(self.program, self.limits[row].copy(), row, EXACT_SECONDS)[:2]
                if self._is_possible[row]
                else (NO_INPUT, None)
            )
            if status != FOUND or box is None:
                texts = " and ".join(
                    dict.fromkeys(repr(each.text) for each in self.block.choices.constraints)
                )
                fault = "no input meets" if status == NO_INPUT else "no input could be found that meets"
                raise InputError(
                    f"{fault} {texts or 'the limits of the derived columns'}, "
                    "so there is nothing to prove; widen the region"
                )
            self.write(box[LOW], anchor[row])
            self.anchors[row] = anchor[row, self.variables]
        follows = self.slots >= len(self.variables)
        for side, bound, outer in ((LOW, lower, np.minimum), (HIGH, upper, np.maximum)):
            bound[:, self.columns[follows]] = outer(
                self.limits[:, side, self.slots[follows]], anchor[:, self.columns[follows]]
            )

    def may_move(self, slot: int) -> Bools:
        """Say in which rows this variable may take another value than its anchor, by more than rounding."""
        may_move, anchors = np.zeros(len(self.limits), dtype=bool), self.anchors[:, slot]
        least = _ROUNDING * np.nan_to_num(np.abs(self.anchors), posinf=0.0).max(axis=1)
        for side, way in ((LOW, 1), (HIGH, -1)):
            boxes, statuses = self.limits.copy(), np.zeros(len(anchors), np.int32)
            boxes[:, side, slot] = np.nextafter(anchors + way * least, way * np.inf)
            is_empty = boxes[:, LOW, slot] > boxes[:, HIGH, slot]
            boxes[is_empty] = self.limits[is_empty]
            find_all(self.program, boxes, self.anchors, _NODES_FOR_A_MOVE, 0, statuses)
            may_move |= ~is_empty & (statuses != NO_INPUT)
        return may_move

    def write(self, values: Floats, into: Floats) -> None:
        """Put the slots' values into a row of the space. A switch stands for a NaN, so its column stays."""
        is_number = ~np.isnan(values[self.slots])
        into[self.columns[is_number]] = values[self.slots[is_number]]

    def narrow(self, boxes: Floats, anchors: Floats, program: Program | None = None) -> Bools:
        is_possible = np.zeros(len(boxes), dtype=bool)
        narrow_all(program or self.program, boxes, anchors, is_possible)
        return is_possible

    def find(
        self,
        program: Program,
        box: Floats,
        row: int,
        seconds: float,
        limits: Floats | None = None,
        *,
        nearest: int = 0,
    ) -> tuple[int, Floats, Bools | None]:
        """Return a status, any input and, from exact arithmetic, the ends that rule all inputs out."""
        found, status, anchor = box[None].copy(), np.zeros(1, np.int32), self.anchors[[row]]
        find_all(program, found, anchor, MOST_NODES, nearest, status)
        if status[0] != UNDECIDED or not seconds:
            return int(status[0]), found[0], None
        needed, values = exact.decide(program, box, self.limits[row] if limits is None else limits, seconds)
        if values is not None:  # floats next to the rational point may do
            near, count = 1e-12 * np.abs(values), len(values)
            found[0, LOW, :count] = np.maximum(box[LOW, :count], values - near)
            found[0, HIGH, :count] = np.minimum(box[HIGH, :count], values + near)
            find_all(program, found, anchor, MOST_NODES, nearest, status)
        return (
            NO_INPUT if needed is not None else FOUND if status[0] == FOUND else UNDECIDED,
            found[0],
            needed,
        )

    def limits_of(self, bounds: Box) -> Floats:
        """Return the range of each slot in these boxes of the space, before any narrowing."""
        count, columns = len(self.variables), self.block.columns
        limits = np.empty((len(bounds.anchor), 2, len(self.program.node_of)))
        limits[:, LOW, :count], limits[:, HIGH, :count] = (
            bounds.lower[:, self.variables],
            bounds.upper[:, self.variables],
        )
        limits[:, :, :count] = self.with_signed_zeros(limits[:, :, :count], bounds.anchor[:, self.variables])
        gaps = ((0, columns[index].accepts_missing) for index in self.derived)
        ranges = [*(columns[index].limits for index in self.derived), *gaps, (1, 1), (-np.inf, np.inf)]
        limits[:, :, count:] = np.transpose(ranges)
        return limits

    @staticmethod
    def with_signed_zeros(ends: Floats, anchors: Floats) -> Floats:
        """A range that starts or ends at zero holds -0 only if its row does."""
        ends = ends + 0.0
        ends[:, LOW][(ends[:, LOW] == 0) & (anchors == 0) & np.signbit(anchors)] = -0.0
        return ends

    def _lowered(self, term: Term) -> Term:
        """Return the term on the space's columns, in which a category is a code."""
        subject = (
            term.operands[0]
            if term.operands and (term.operator == "isna" or term.operands[-1].operator == TEXT)
            else term
        )
        if (
            subject.operator == COLUMN
            and (described := self.block.columns[subject.value]).categories is not None
        ):
            others = self.block.unseen.get(subject.value, ())
            values = described.decode(np.arange(len(described.categories) + len(others) + 1.0), others)
            return _looked_up(self._read(subject.value), term.evaluate(lambda _: values))
        if term.operator != COLUMN:
            return term._replace(operands=tuple(map(self._lowered, term.operands)))
        formula = self.block.columns[term.value].formula
        return self._lowered(formula.term) if formula else self._read(term.value)

    def _read(self, index: int) -> Term:
        """Return what `Recoding.resolve` makes of one of the model's columns."""
        recoding = self.space.recoding
        for group_column, group in zip(recoding.group_columns, recoding.groups, strict=True):
            if index in group:
                return apply("equal", column(group_column), number(group.index(index)))
        if index not in recoding.switched:
            return column(index)
        place = recoding.switched.index(index)
        return apply(
            "where",
            column(int(recoding.switches[place])),
            column(int(recoding.alternatives[place])),
            column(index),
        )

    def _is_allowed(self, index: int) -> Term:
        value, owner = column(index), int(self.space.recoding.owners[index])
        if (intervals := self.block.choices.intervals.get(owner)) is None:
            listed = np.asarray(self.space.allowed[index], dtype=np.float64)
            is_first = np.append(True, (np.diff(listed) > 1) | ~self.space.whole[index])[: len(listed)]
            intervals = np.column_stack([listed[is_first], listed[np.roll(is_first, -1)]])
        inside = [
            all_of([apply("less_equal", number(low), value), apply("less_equal", value, number(high))])
            for low, high in intervals
        ]
        return any_of([*inside, apply("equal", value, apply(ANCHOR, value)), apply("isna", value)])

    def _refuse_unlisted_numbers(self) -> None:
        """One unseen number stands for all to an encoder, but not to a constraint."""
        for constraint in self.block.choices.constraints:
            for index in columns_read_as_numbers(constraint.term) & set(self.block.choices.stand_ins):
                raise InputError(
                    f"the constraint {constraint.text!r} reads {self.block.columns[index].name or index!r} "
                    "as a number, but it may take any unseen category; list its values"
                )


def _looked_up(code: Term, values: Floats) -> Term:
    """Return the value for each code, as a balanced tree of tests."""
    changes = np.flatnonzero((values[1:] != values[:-1]) & ~(np.isnan(values[1:]) & np.isnan(values[:-1])))

    def between(first: int, cuts: Ints) -> Term:
        if not len(cuts):
            return number(values[first])
        cut, middle = int(cuts[len(cuts) // 2]), len(cuts) // 2
        is_below = apply("less_equal", code, number(cut))
        return apply("where", is_below, between(first, cuts[:middle]), between(cut + 1, cuts[middle + 1 :]))

    return between(0, changes)
