"""A committee's question as one query: rising curves of its members' margins must add up to a lead."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from boxwood.arrays import Floats, Ints
from boxwood.model.responses import Term
from boxwood.query.trees.margins import OUT_OF_REACH, SUM_BITS
from boxwood.query.trees.query import TreeQuery

RULED_OUT = -2 * OUT_OF_REACH
"""A margin below this has reached a forbidden leaf."""

_STEPS, _COARSE_STEPS = 1 << 15, 1 << 8
_FLAT = 1e-5
"""The table leaves out the ends of a curve, along which it changes by less than this share."""


class Curves(NamedTuple):
    """For each member, a staircase that never falls, and is never below what the member adds."""

    axes: list[tuple[int, int]]
    """Each member's margin is `sum[plus] - sum[minus]`, scaled as in its query."""
    heights: Ints
    """Members x steps. A step is 2**shift margins wide, and the first and the last have no end."""
    first: Ints
    shift: Ints
    scale: float
    """Of the heights."""

    @classmethod
    def above(cls, terms: Sequence[Term], lows: Floats, highs: Floats, margin_scale: float) -> Self:
        """Each term's difference of sums lies from its low to its high, for any input."""
        axes, tables, firsts, shifts = [], [], [], []
        for term, low, high in zip(terms, lows.tolist(), highs.tolist(), strict=True):
            edges = np.linspace(low, high, _COARSE_STEPS + 1)
            coarse = term.highest(edges[:-1], edges[1:])
            if coarse[-1] < coarse[0]:
                term, edges, coarse = _turned(term), -edges[::-1], coarse[::-1]
            is_moving = np.minimum(coarse - coarse[0], coarse.max() - coarse) > _FLAT * np.ptp(coarse)
            # A curve with a single jump moves between two pieces, and on none.
            moving = np.flatnonzero(is_moving) if is_moving.any() else [int(coarse.argmax())]
            start, end = edges[np.clip([moving[0] - 1, moving[-1] + 2], 0, _COARSE_STEPS)] * margin_scale
            first, shift = math.floor(start), math.ceil(math.log2(max(1.0, (end - start) / (_STEPS - 1))))
            steps = np.clip((first + (np.arange(_STEPS + 1) << shift)) / margin_scale, edges[0], edges[-1])
            steps[[0, -1]] = edges[[0, -1]]
            tables.append(np.maximum.accumulate(term.highest(steps[:-1], steps[1:]).astype(np.float64)))
            axes.append((term.plus, term.minus))
            firsts.append(first)
            shifts.append(shift)
        size = np.abs(tables).max(axis=1).sum()
        scale = 2.0 ** (SUM_BITS - math.frexp(max(size, 1e-100))[1])
        return cls(
            axes,
            np.ceil(np.array(tables) * scale).astype(np.int64),
            np.array(firsts),
            np.array(shifts),
            scale,
        )

    def total(self, margins: Sequence[int]) -> int:
        steps = np.clip((np.array(margins) - self.first) >> self.shift, 0, _STEPS - 1)
        return int(self.heights[np.arange(len(steps)), steps].sum())


def _turned(term: Term) -> Term:
    return term._replace(
        plus=term.minus, minus=term.plus, highest=lambda low, high: term.highest(-high, -low)
    )


@dataclass(frozen=True, eq=False, kw_only=True)
class CommitteeQuery(TreeQuery):
    """Its `parts` are the members, and its margin is the total of their curves less the lead.

    The parts need not reach zero, so only a backend that `takes_committees` is asked it.
    """

    curves: Curves
    lead: int

    @classmethod
    def of(cls, members: Sequence[TreeQuery], curves: Curves, lead: float, doubt: float) -> Self:
        first, *others = members
        needed = math.floor(np.clip(lead * curves.scale, -OUT_OF_REACH, OUT_OF_REACH))
        trees = first.splits, first.roots, first.constant, first.lower, first.upper, first.anchor
        return cls(*trees, math.ceil(doubt * curves.scale), also=tuple(others), curves=curves, lead=needed)

    @property
    def parts(self) -> tuple[TreeQuery, ...]:
        return TreeQuery(
            self.splits, self.roots, self.constant, self.lower, self.upper, self.anchor
        ), *self.also

    def margin(self, point: Ints) -> int:
        return self._joint([part.margin(point) for part in self.parts])

    def bound(self) -> int:
        return self._joint([part.bound() for part in self.parts])

    def is_solved_by(self, point: Ints) -> bool:
        return self.margin(point) >= 0 and self.cost_of(point) <= self.budget

    def _joint(self, margins: list[int]) -> int:
        return min(margins) if min(margins) < RULED_OUT else self.curves.total(margins) - self.lead
