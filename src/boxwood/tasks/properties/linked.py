"""Monotonicity in a column that formulas read, where the score may change between any two of its values."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from boxwood.arrays import Floats
from boxwood.backends.base import Status
from boxwood.data.tables import Table
from boxwood.formulas.terms import TEXT, Formula, Term, all_of, any_of, apply, column
from boxwood.model.derivation import following
from boxwood.model.floats import TINY
from boxwood.model.score import Score
from boxwood.region.region import Region
from boxwood.run.records import UNPROVEN, VERIFIED, VIOLATED
from boxwood.search.links.links import Links
from boxwood.search.pairs.properties import ScoreRises
from boxwood.search.pairs.rises import any_rise, rise_at
from boxwood.search.pairs.searcher import PairSearcher
from boxwood.search.terms.pairs import TermPairSearcher
from boxwood.tasks.properties.directions import Order
from boxwood.tasks.properties.parts import Part, Setting
from boxwood.tasks.properties.plainly import is_plainly_monotone, ways_along

_ROWS_SWEPT, _VALUES_SWEPT = 200, 48
_SHARE_FOR_THE_LARGEST = 0.05
"""Of the time limit, once the verdict is known."""


def is_linked(region: Region, index: int) -> bool:
    reached = {index, *following(region.table.columns, [index])}
    return len(reached) > 1 or any(
        reached & {*formula.term.columns()} for formula in region.choices.constraints
    )


def order_condition(table: Table, index: int, order: Order) -> Formula:
    """The searches look for a rise, so the pair's first input is the later one."""
    later, earlier = column(index), column(len(table.columns))
    if isinstance(order, int):
        term = apply("less", *((earlier, later) if order > 0 else (later, earlier)))
    else:
        values = table.values_of(np.full(len(order), index), order).tolist()
        first, second = (
            [apply("equal", side, Term(TEXT, value=v)) for v in values] for side in (later, earlier)
        )
        term = any_of([all_of([first[rank], any_of(second[:rank])]) for rank in range(1, len(values))])
    return Formula(f"two values of {table.names[index]}", term)


def solve_linked(score: Score, order: Order, tolerance: float, setting: Setting) -> Part:
    searcher, box = setting.searcher, setting.searcher.boxes.row(0)
    details: dict[str, Any] = {"largest_fall": 0.0, "at_most": 0.0, "falls_at": [], "rounding": 0.0}
    ways = _ways(setting, order)
    model = searcher.pair.sides[0].model
    if searcher.exported is None and is_plainly_monotone(
        model, score, ways, partial(_range_in_both, setting)
    ):
        if isinstance(searcher, TermPairSearcher):
            details["at_most"] = details["rounding"] = searcher.rounding_of(score, searcher.box_of(box))
        if model.terms or model.scoring.fixed_order:
            return Part(VERIFIED, details=details)
    if isinstance(searcher, PairSearcher):
        _tell_the_theories(setting, searcher, ways)
    size, witness, row = _largest_fall_in_rows(setting, score, order)
    if witness is None or size <= tolerance:
        roundings, row = [], None

        def ask(attempt: Any) -> Any:
            if tolerance:
                beyond = ScoreRises(searcher.pair, score, float(np.nextafter(tolerance, np.inf)))
                answer, rounding = searcher.breaking(box, beyond, attempt), 0.0
            elif isinstance(searcher, TermPairSearcher):
                answer = searcher.breaking(box, ScoreRises(searcher.pair, score, TINY), attempt)
                rounding = searcher.rounding_of(score, searcher.box_of(box))
            else:
                answer, rounding = any_rise(searcher, box, score, attempt)
            roundings.append(rounding)
            return answer

        if (answer := setting.decide(ask)).point is None:
            is_proved = answer.status is Status.NONE
            at_most = max(tolerance, *roundings) if is_proved else np.nan
            details |= {"largest_fall": size, "at_most": at_most, "rounding": max(roundings)}
            return Part(VERIFIED if is_proved else UNPROVEN, answer.reason, details=details)
        if isinstance(searcher, TermPairSearcher):
            size = float(searcher.rises(score, answer.point[None])[0])
        else:
            size = rise_at(searcher, score, answer.point)
        witness = setting.inputs(answer.point)
    briefly = setting._replace(
        attempts=[attempt.share(_SHARE_FOR_THE_LARGEST) for attempt in setting.attempts]
    )
    found = briefly.largest_rise([box], score)
    part = Part(VIOLATED, found.reason, witness, row)
    if found.point is not None and found.lower > size:
        size = found.lower
        part = setting.with_witness(part, found.point, ScoreRises(searcher.pair, score, size))
    elif not ScoreRises(searcher.pair, score, size).judge(witness[None], setting.block.unseen)[0]:
        raise searcher.pair.contradiction(0)
    assert part.witness is not None
    places = [setting.changing[0], len(part.witness) - len(setting.changing)]
    part.witness[places] = part.witness[places[::-1]]
    return replace(part, details=details | {"largest_fall": size, "at_most": max(size, found.upper)})


def _links_of(setting: Setting) -> Links:
    searcher = setting.searcher
    links = searcher.cells.links if isinstance(searcher, TermPairSearcher) else searcher.links
    assert links is not None
    return links


def _ways(setting: Setting, order: Order) -> dict[int, int | None]:
    if not isinstance(order, int):
        return dict.fromkeys(setting.changing)
    return ways_along(setting.block.columns, setting.changing, order, partial(_range_in_both, setting))


def _range_in_both(setting: Setting, term: Term) -> tuple[float, float]:
    named, copy = setting.changing[0], len(setting.block.columns) - len(setting.changing)
    both = term, term.moved(lambda index: copy if index == named else index)
    lows, highs = zip(*(_links_of(setting).range_of(each, 0) for each in both), strict=True)
    return min(lows), max(highs)


def _tell_the_theories(setting: Setting, searcher: PairSearcher, ways: dict[int, int | None]) -> None:
    """Without the orders of the two copies, each pair of their cells would have to be ruled out in turn."""
    orders = []
    first_cell, switched = searcher.ensemble.first_cell, searcher.space.recoding.switched
    for copy, (index, way) in enumerate(ways.items(), len(setting.block.columns) - len(setting.changing)):
        offset, is_a_number = int(first_cell[copy] - first_cell[index]), searcher.boxes.anchor[0, index] >= 0
        tops = [searcher.ensemble.cell_top[first_cell[i] : first_cell[i + 1]] for i in (index, copy)]
        is_alike = np.array_equal(tops[0], tops[1])
        if way and is_a_number and is_alike and index not in switched:
            orders.append((copy, index, -offset) if way > 0 else (index, copy, offset))
    for attempt in setting.attempts:
        attempt.theory.orders = orders  # type: ignore[union-attr]


def _largest_fall_in_rows(
    setting: Setting, score: Score, order: Order
) -> tuple[float, Floats | None, int | None]:
    """Sweeping some of the table's rows along the column finds most falls at once, and on real cases."""
    if setting.rows is None or not isinstance(order, int):
        return 0.0, None, None
    pair, index, changing = setting.searcher.pair, setting.changing[0], setting.changing
    values = np.unique(setting.rows[~np.isnan(setting.rows[:, index]), index])
    values = (
        values[np.unique(np.linspace(0, len(values) - 1, _VALUES_SWEPT).astype(int))][::order]
        if len(values)
        else values
    )
    rows = np.unique(np.linspace(0, len(setting.rows) - 1, _ROWS_SWEPT).astype(int))
    inputs = np.repeat(setting.rows[rows], len(values), axis=0)
    inputs[:, index] = np.tile(values, len(rows))
    side = pair.sides[0]
    scores = score.values(side.model.sums(pair.rows_for(side, inputs, setting.block.unseen)[0])).reshape(
        len(rows), -1
    )
    falls = np.triu(scores[:, :, None] - scores[:, None, :], 1)  # by row, from the earlier value to the later
    for flat in np.argsort(-falls, axis=None)[: 4 * _ROWS_SWEPT].tolist():
        row, earlier, later = np.unravel_index(flat, falls.shape)
        witness = np.append(setting.rows[rows[row]], setting.rows[rows[row], changing])
        witness[[index, -len(changing)]] = values[later], values[earlier]
        if not falls[row, earlier, later] > 0:
            break
        if setting.block.admits(witness[None])[0]:
            return float(falls[row, earlier, later]), witness, int(rows[row])
    return 0.0, None, None
