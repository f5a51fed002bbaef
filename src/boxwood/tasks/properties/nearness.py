"""The option that keeps two inputs near each other in the columns that change."""

from collections.abc import Sequence
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from boxwood.arrays import Floats
from boxwood.data.names import is_per_column, split_shares
from boxwood.formulas.conditions import intervals_where
from boxwood.formulas.terms import NUMBER, Formula, Term, all_of, any_of, apply, column, number
from boxwood.model.spellings import as_written
from boxwood.region.region import Region

_OUTWARDS = 1 + 1e-9
"""In floats, 0.7 + 0.1 stops short of 0.8."""


class Reach(NamedTuple):
    """How far one column may move."""

    amount: float
    is_share: bool

    def around(self, values: Floats) -> Floats:
        """Return at least how far a value near each of these may be."""
        sizes = np.abs(values) * self.amount if self.is_share else self.amount
        return np.asarray(sizes * _OUTWARDS**2 + 4 * np.spacing(np.abs(values)))

    def holds(self, first: Term, second: Term) -> Term:
        """Return the condition that either is in the other's reach, or that both are gaps."""
        is_exact = not self.is_share and Decimal(repr(self.amount)) == Decimal(self.amount)
        amount = self.amount if is_exact else self.amount * _OUTWARDS

        def reaches(start: Term, end: Term) -> Term:
            low, high = (apply("add", start, number(way * amount)) for way in (-1, 1))
            if self.is_share:
                ends = [apply("multiply", start, number(1 + way * amount)) for way in (-1, 1)]
                low, high = apply("minimum", *ends), apply("maximum", *ends)
            return all_of([apply("less_equal", low, end), apply("less_equal", end, high)])

        are_gaps = all_of([apply("isna", first), apply("isna", second)])
        return any_of([reaches(first, second), reaches(second, first), are_gaps])


def read_reaches(region: Region, changing: Sequence[int], epsilon: Any) -> list[Reach]:
    """Return one for each of the changing columns."""
    table, (amounts, shares) = region.table, split_shares(epsilon)
    names, is_changing = table.names, table.marked(changing)
    amounts, shares = (names.spread(given, "epsilon", default=0.0) for given in (amounts, shares))
    names.refuse(
        is_changing & (table.categorical | table.boolean | table.marked(region.choices.dummies)),
        "it is categorical or boolean, so no distance applies; ask about it without `epsilon`",
    )
    names.refuse(
        is_changing & ~((amounts > 0) & (amounts < np.inf)),
        "it needs a finite `epsilon` above 0, or it could not move",
    )
    names.refuse(
        is_changing & region.choices.whole & (amounts < 1) & (shares == 0),
        "it takes whole values, so an `epsilon` below 1 could not move it",
    )
    if is_per_column(epsilon):
        names.refuse(~is_changing & (amounts != 0), "it has an `epsilon`, but is not among the columns")
    return [_with_room(Reach(float(amounts[i]), bool(shares[i])), region, i) for i in changing]


def _with_room(reach: Reach, region: Region, index: int) -> Reach:
    """Return the reach, grown to join any two numbers that the user named and only rounding parts further."""
    named = [*np.ravel(region.choices.intervals.get(index, ())), *region.choices.allowed.get(index, ())]
    least = 2 * float(np.spacing(reach.amount))  # with this, the amount no longer counts as exact
    room = 0.0
    for term in (each.term for each in region.choices.constraints if index in each.term.columns()):
        if term.columns() == [index] and intervals_where(term) is None:  # it may single out any numbers
            room = least
        named += [sign * part.value for part in term.walk() if part.operator == NUMBER for sign in (1, -1)]
    ends = np.unique([float(value) for value in named if abs(value) < 1e30])
    is_float32 = np.array([as_written(end) != end for end in ends.tolist()], dtype=bool)
    rounding = np.abs(np.where(is_float32, np.spacing(ends.astype(np.float32)), np.spacing(ends)))
    units = np.abs(ends) if reach.is_share else np.ones(len(ends))
    for way in (1, -1) if len(ends) else ():
        reached = ends + way * reach.amount * units
        beyond = ends.searchsorted(reached, side="right") if way > 0 else ends.searchsorted(reached) - 1
        beyond = beyond.clip(0, len(ends) - 1)
        short = way * (ends[beyond] - reached)
        is_rounding = (units > 0) & (short > 0) & (short <= 2 * (rounding + rounding[beyond]))
        if is_rounding.any():
            room = max(room, least, 2 * float((short[is_rounding] / units[is_rounding]).max()))
    return reach._replace(amount=reach.amount + room)


def nearness(region: Region, changing: Sequence[int], reaches: Sequence[Reach]) -> Formula:
    """Return the condition on a pair whose copies of the changing columns come after the model's own."""
    copies = enumerate(zip(changing, reaches, strict=True), len(region.table.columns))
    terms = [reach.holds(column(index), column(copy)) for copy, (index, reach) in copies]
    return Formula("two inputs within epsilon", all_of(terms))
