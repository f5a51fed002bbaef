"""Does the score ever move the wrong way along a column?"""

from collections.abc import Callable, Hashable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import pandas as pd

from boxwood.backends.base import TIME_LIMIT, Answer, Backend
from boxwood.data.tables import Table
from boxwood.errors import InputError
from boxwood.importers import model_for_target
from boxwood.model.score import Score, squash_rounding
from boxwood.region.domain import table_of
from boxwood.region.options import Moves
from boxwood.run.records import UNPROVEN, VERIFIED, VIOLATED
from boxwood.search.attempt import Attempt
from boxwood.search.pairs.line import Line
from boxwood.search.pairs.properties import (
    ScoreRises,
)
from boxwood.search.pairs.rises import any_rise, rise_at, rise_beyond
from boxwood.search.pairs.searcher import PairSearcher
from boxwood.search.turns import in_turns
from boxwood.tasks.options import Options
from boxwood.tasks.properties.directions import Order, cell_ends, read_directions, read_tolerance
from boxwood.tasks.properties.falls import Falls, falls_in_rows
from boxwood.tasks.properties.first_look import can_be_swept, fall_at_first_look, with_first_fall
from boxwood.tasks.properties.linked import is_linked, order_condition, solve_linked
from boxwood.tasks.properties.parts import Part, Setting, Work
from boxwood.tasks.properties.reading import refuse_export, target_classes, trees_on_domain
from boxwood.tasks.properties.result import PropertyResult
from boxwood.tasks.properties.terms import solve_with_terms

_MOST_SHOWN, _MOST_SHARING = 5, 8
_POINTS_ON_A_LINE = 400


def verify_monotonicity(
    model: Any,
    directions: Mapping[Hashable, Any],
    *,
    domain: Any = None,
    target: Any = None,
    score: str | None = None,
    tolerance: float | None = None,
    rows: Any = None,
    backend: str | Backend = "auto",
    timeout: float | None = 60,
    cross_check: bool | str | Backend = False,
    export_to: str | Path | None = None,
    n_jobs: int | None = 1,
    progress: bool | None = None,
    **moves: Unpack[Moves],
) -> "Monotonicity | Falls":
    """Prove that the score never falls as a column moves one way, or find the largest fall.

    Args:
        directions: Maps each column to `"up"` if the score must not fall as it rises, or to `"down"`. For
            categories, give them as a list along which the score must not fall; `"up"` and `"down"` need
            categories that are numbers, or ordered in the domain's table.
        target: The class whose score is meant; by default the second of two.
        score: `"probability"` or `"raw"`. With three classes or more it is the probability, which can fall
            while the raw score rises. With two they move together, and a booster's fall is in raw units.
        tolerance: A fall of at most this, between any two values, is no violation. For a classifier it is
            in probability, unless `score="raw"`.
        rows: Give a verdict and the worst fall for each of these rows. One named column at a time moves
            from the row's value to any in the domain.

    The other arguments are `verify_invariance`'s.

    Notes:
        A gap has no place in the order, and nor has an unseen category unless the domain lists it or holds
        it in a range. With three classes or more, `target` is required. Small steps add up against
        `tolerance`. A column that passes by it has the tolerance as its `at_most`, and as its
        `largest_fall` only the largest that was met.

        **Rounding.** If no tree's leaf ever falls, the score cannot, since a sum in a fixed order never
        falls when no term does. That is the case for a model trained with monotone constraints, and
        `rounding` is 0. Otherwise the proof is that the exact sum never falls, and `rounding` is the most
        by which the library's rounded sum still can.

        **Linear terms.** It is proved where a column's terms pull the score one way. If they do not, as
        with `x` and `log(x)` of opposite signs or the middle one of three classes, values in between are
        tried, and without a fall the verdict is `unproven`.
    """
    options = Options(backend, timeout, n_jobs, progress, cross_check=cross_check)
    if rows is not None:
        refuse_export(export_to)
        return falls_in_rows(
            model, directions, rows, domain, moves, options, target=target, score=score, tolerance=tolerance
        )
    model, target = model_for_target(model, table_of(domain), target)
    loaded, region = trees_on_domain(model, domain, moves)
    tolerance, score = read_tolerance(loaded, tolerance, score)
    (scored, orders), table = read_directions(loaded, region, directions, target, score), region.table
    unreached = Part(details={"largest_fall": 0.0, "at_most": np.nan, "falls_at": [], "rounding": 0.0})
    work, downwards = [], set()
    for index, direction in table.names.items(directions, "directions").items():
        name, order = (
            f"{table.names[index]} {direction if isinstance(direction, str) else 'in the order given'}",
            orders[index],
        )
        if isinstance(direction, str) and direction == "down":
            downwards.add(index)
        if is_linked(region, index) or (loaded.terms and tolerance):
            solve = partial(solve_linked, scored, order, tolerance)
            work.append(Work(name, [index], solve, unreached, order_condition(table, index, order)))
        elif loaded.terms:
            work.append(Work(name, [index], partial(solve_with_terms, scored, table, order), unreached))
        else:
            work.append(Work(name, [index], partial(_solve, scored, table, order, tolerance), unreached))
            if isinstance(order, int) and can_be_swept(loaded, region, index):
                look = partial(fall_at_first_look, loaded, region, scored, index, order, tolerance)
                work[-1] = work[-1]._replace(first_look=look, with_first_look=with_first_fall)
    if tolerance:
        least = tolerance + squash_rounding(loaded, scored)
        work = [each._replace(solve=partial(_beyond_rounding, least, each.solve)) for each in work]
    result = Monotonicity(
        scored,
        list(orders.values()),
        downwards,
        tolerance,
        loaded,
        region,
        work,
        target_classes(loaded, target),
    )
    return result.solve(options, export_to)


class Monotonicity(PropertyResult):
    """The witness's second input is further the way that should not lower the score, and scores less.

    If the property is violated, `witness` is the pair with the largest fall, and `witness_for(column)`
    that of any one column. `thresholds` lists every place at which the score can fall.
    `bw.plot.score_along(result)` draws the score along the column. For a column that is `"down"`, the fall
    is as the column falls, so the summary calls it a rise.
    """

    def __init__(
        self, score: Score, orders: list[Any], downwards: set[int], tolerance: float, *arguments: Any
    ) -> None:
        super().__init__(*arguments)
        self._score, self._orders, self._downwards = score, orders, downwards
        self.tolerance = tolerance

    @property
    def thresholds(self) -> dict[Hashable, list[Any]]:
        """By column, where the score can fall: a number just above which, or two neighbouring categories."""
        names = self.region.table.names
        return {
            names[work.changing[0]]: part.details["falls_at"]
            for work, part in zip(self._tasks, self._parts, strict=True)
        }

    @property
    def rounding(self) -> float:
        """Where it is verified, the library's rounding can still make the score fall by this much."""
        return float(max(part.details["rounding"] for part in self._parts))

    def witness_for(self, column: Hashable) -> Any:
        """`witness` is that of the column with the largest fall."""
        return self._witness_of(self._part_of(column))

    def profile(self, column: Hashable | None = None) -> pd.DataFrame:
        """The score along a column through its witness: one line a `value`, at which the score may change."""
        part = self._worst if column is None else self._part_of(column)
        if (rows := self.encoded_witness(part)) is None:
            raise InputError("there is no witness to draw a line through, since no fall was found")
        (index,), table, order = self._tasks[part].changing, self.region.table, self._orders[part]
        values = order
        if isinstance(order, int):
            box = self.covered().loc[[table.names[index]]]
            ends = [end for end in (*cell_ends(self.model, index), *box.iloc[0, :2]) if abs(end) < 1e30]
            values = np.unique([*ends, *rows[:, index]])
            if self.model.terms or is_linked(
                self.region, index
            ):  # the score also changes between the column's own thresholds
                between = np.linspace(values[0], values[-1], _POINTS_ON_A_LINE)
                values = np.union1d(values, between.round() if self.region.choices.whole[index] else between)
            values = values[~((values < box.iloc[0, 0]) | (values > box.iloc[0, 1]))]
        line = np.tile(rows[0], (len(values), 1))
        line[:, index] = values
        is_real = self.region.block(np.zeros(1, np.intp)).admits(line)
        line, values = line[is_real], values[is_real]
        shown = (
            values if isinstance(order, int) else table.values_of(np.full(len(values), index), line[:, index])
        )
        frame = pd.DataFrame({"value": shown, self._score.name: self._score.values(self.model.sums(line))})
        frame = frame.assign(in_witness=np.isin(values, rows[:, index]))
        frame.attrs.update(
            column=table.names[index], is_number=isinstance(order, int), is_down=index in self._downwards
        )
        return frame

    def _part_of(self, column: Hashable) -> int:
        columns = [work.changing[0] for work in self._tasks]
        if (index := self.region.table.names.index(column, "the column")) not in columns:
            raise InputError(f"{column!r} was not among the directions")
        return columns.index(index)

    @property
    def _worst(self) -> int:
        return int(np.argmax([part.details["largest_fall"] for part in self._parts]))

    def _line(self, work: Work, part: Part) -> str:
        falls, rounding, size = (part.details[name] for name in ("falls_at", "rounding", "largest_fall"))
        note = part.reason or "not reached"
        is_down = work.changing[0] in self._downwards
        fall, lower = ("rise", "raise") if is_down else ("fall", "lower")
        if part.verdict == VERIFIED and self.tolerance and part.details["at_most"] == self.tolerance:
            note = f"the {self._score.name} never {fall}s by more than {self.tolerance:g}"
        elif part.verdict == VERIFIED:
            note = (
                f"rounding can {lower} a sum by up to {rounding:.2g}"
                if rounding
                else f"not even rounding can make it {fall}"
            )
        elif part.verdict == VIOLATED:
            places = [
                f"{at:.6g}" if isinstance(at, float) else f"{at[0]} to {at[1]}" for at in falls[:_MOST_SHOWN]
            ]
            more = f" and {len(falls) - _MOST_SHOWN} more" if len(falls) > _MOST_SHOWN else ""
            amount = f"{'at least' if part.reason else 'up to'} {size:.4g}"
            note = f"the {self._score.name} {fall}s by {amount}"
            note += f" as {self.region.table.names[work.changing[0]]} rises" if is_down else ""
            note += f"; at {', '.join(places)}{more}" if places else ""
        return f"{work.name}: {part.verdict} ({note})"


def _beyond_rounding(least: float, solve: Callable[[Setting], Part], setting: Setting) -> Part:
    """A fall that passes the tolerance only by the library's rounding of a probability shows nothing."""
    part = solve(setting)
    if part.verdict == VIOLATED and part.details["largest_fall"] <= least:
        return Part(UNPROVEN, "it hangs on the last bits of the probability", details=part.details)
    return part


def _solve(score: Score, table: Table, order: Order, tolerance: float, setting: Setting) -> Part:
    """Without a tolerance, only neighbours need a proof.

    The searches look for a rise, so the later value comes first.
    """
    searcher = setting.searcher
    assert isinstance(searcher, PairSearcher)
    line = Line(searcher, setting.changing[0], order)
    falls, points, reason, rounding = list[int](), [], "", 0.0
    deadline = setting.attempts[-1].deadline
    halfway = deadline.sooner(deadline.remaining() / 2)

    def ask_about(step: int, share: float) -> Answer:
        def ask(attempt: Attempt) -> Answer:
            nonlocal rounding
            answer, fall = any_rise(searcher, line.box(step + 1, step), score, attempt.share(share))
            rounding = max(rounding, fall)
            return answer

        return setting.decide(ask)

    for step, answer in in_turns(range(len(line.cells) - 1), ask_about, deadline, _MOST_SHARING):
        reason = reason or answer.reason
        if answer.point is not None:
            falls.append(step)
            points.append(answer.point)
        if falls and not tolerance and halfway.expired():  # the other half is for the largest fall
            reason = TIME_LIMIT
            break
    falls.sort()
    details = {
        "largest_fall": 0.0,
        "at_most": np.nan if reason else rounding,
        "falls_at": [line.name(table, step) for step in falls],
        "rounding": rounding,
    }
    if not (falls or (tolerance and (reason or rounding > tolerance))):
        return Part(UNPROVEN if reason else VERIFIED, reason, details=details)
    first, last = (0, len(line.cells) - 1) if reason or not falls else (falls[0], falls[-1] + 1)
    steepest = max((rise_at(searcher, score, point) for point in points), default=0.0)
    if tolerance and steepest <= tolerance:  # small falls may add up
        boxes = line.ordered(0, len(line.cells) - 1)
        answer = setting.decide(partial(rise_beyond, searcher, boxes, score, tolerance))
        if answer.point is None:
            at_most = np.nan if answer.reason else tolerance
            details |= {"largest_fall": steepest, "at_most": at_most, "rounding": 0.0}
            return Part(UNPROVEN if answer.reason else VERIFIED, answer.reason, details=details)
        points.append(answer.point)
    found = setting.largest_rise(*line.spans(first, last, score))
    point = max(
        [*points, *([found.point] if found.point is not None and found.lower > 0 else [])],
        key=partial(rise_at, searcher, score),
    )
    size = rise_at(searcher, score, point)
    details |= {"largest_fall": size, "at_most": max(size, found.upper), "rounding": 0.0}
    part = setting.with_witness(
        Part(VIOLATED, reason or found.reason, details=details),
        point,
        ScoreRises(searcher.pair, score, size),
    )
    assert part.witness is not None
    if not isinstance(order, int):
        part.witness[list(line.columns)] = line.values_at(point)
    part.witness[list(line.columns)] = part.witness[list(line.columns)[::-1]]
    return part
