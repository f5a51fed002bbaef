"""A linear relaxation, over one box, of a committee's condition for one class to displace another.

The condition is a sum of terms, each a function of one difference of sums. Over its range each term lies
below a line, and the lines together are one ordinary query.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from boxwood.arrays import Floats
from boxwood.model.decision import Decision
from boxwood.model.responses import Term
from boxwood.model.scoring import NO_OUTPUT
from boxwood.query.box import Box, Margin
from boxwood.query.trees.margins import OUT_OF_REACH
from boxwood.query.trees.pruning import Pruner
from boxwood.query.trees.query import WEIGHT_STEP, TreeQuery, weighted_sum

SLACK = 1e-5
"""Covers the rounding of a mean of probabilities in float32."""
_PIECES = 32

Ranges = Mapping[int, tuple[float, float]]
"""For some terms, by position: the part of its range that a node of the search covers."""


class SumBounds:
    """Bounds on the sums over a box, from each tree's best leaf."""

    def __init__(self, pruner: Pruner, box: Box, outputs: slice = slice(None)) -> None:
        """`outputs` are those of one model, if the ensemble holds several."""
        self.pruner, self.box, self.scale = pruner, box, pruner.margins.scaling.scale
        self.outputs = sums = [*range(len(pruner.ensemble.scoring.base))[outputs], NO_OUTPUT]
        self.query = cache(
            lambda plus, minus: pruner.query(box, Margin(sums[plus], sums[minus], 0.0), align=False)
        )
        """Its margin, over the scale, is at least `sum[plus] - sum[minus]`."""
        self.highest = cache(lambda plus, minus: self.query(plus, minus).bound() / self.scale)

    @cached_property
    def ends(self) -> tuple[Floats, Floats]:
        outputs = range(len(self.outputs) - 1)
        low = [-self.highest(NO_OUTPUT, output) for output in outputs]
        high = [self.highest(output, NO_OUTPUT) for output in outputs]
        return np.array([low]), np.array([high])


class LinearBound(NamedTuple):
    """`term` is at most `slope * t + intercept` while its difference of sums `t` is from `low` to `high`."""

    term: Term
    low: float
    high: float
    slope: float
    intercept: float


class Relaxation:
    def __init__(self, decision: Decision, label: int, rival: int, sums: SumBounds, ranges: Ranges) -> None:
        self._sums, (self.weights, lead) = sums, decision.condition(label, rival)
        self._lead = lead - SLACK
        terms = decision.response.terms(self.weights, *sums.ends)
        limits = [self._range(term, ranges.get(index)) for index, term in enumerate(terms)]
        pieces = [_pieces(term, *ends) for term, ends in zip(terms, limits, strict=True)]
        spare = sum(heights.max() for _, heights in pieces) - self._lead
        self.is_empty = spare < 0 or any(low > high for low, high in limits)
        if not self.is_empty:
            # A term cannot be where even the best of all the others would not make up for it.
            for index, (edges, heights) in enumerate(pieces):
                first, last = np.flatnonzero(heights >= heights.max() - spare)[[0, -1]]
                if last - first + 1 < len(heights):
                    pieces[index] = _pieces(terms[index], edges[first], edges[last + 1])
        self.lines, self._unit = _fit_lines(terms, pieces, self._lead) if terms else ([], 1.0)

    def weighted_axes(self) -> tuple[list[tuple[int, int]], Floats]:
        """Return each line's axis, turned so that it rises, and the slopes along them."""
        if not self.lines:  # a class against itself, which needs nothing
            return [(NO_OUTPUT, NO_OUTPUT)], np.ones(1)
        axes = [
            (line.term.plus, line.term.minus) if line.slope >= 0 else (line.term.minus, line.term.plus)
            for line in self.lines
        ]
        return axes, np.abs([line.slope for line in self.lines])

    def query(self) -> TreeQuery:
        """Every point of the node at which the rival displaces the label solves it."""
        axes, slopes = self.weighted_axes()
        total = weighted_sum([self._sums.query(*axis) for axis in axes], slopes / self._unit)
        needed = (self._lead - sum(line.intercept for line in self.lines)) / self._unit * self._sums.scale
        constant = total.constant - int(np.clip(np.floor(needed), -OUT_OF_REACH, OUT_OF_REACH))
        return replace(total, constant=constant, doubt=OUT_OF_REACH)  # so that a climb goes all the way

    def _range(self, term: Term, limits: tuple[float, float] | None) -> tuple[float, float]:
        low, high = -self._sums.highest(term.minus, term.plus), self._sums.highest(term.plus, term.minus)
        return (low, high) if limits is None else (max(low, limits[0]), min(high, limits[1]))


def _pieces(term: Term, low: float, high: float) -> tuple[Floats, Floats]:
    """The edges of some pieces of the range, and the term's highest value on each."""
    if term.jump is not None:
        edges, tops = np.array([low, high]), np.array([high])
        if low < term.jump <= high:
            before = np.nextafter(term.jump, -np.inf)
            edges, tops = np.array([low, before, term.jump, high]), np.array([before, before, high])
        return edges, term.highest(edges[:-1], tops)
    edges = np.linspace(low, high, _PIECES + 1)
    return edges, term.highest(edges[:-1], edges[1:])


def _fit_lines(
    terms: list[Term], pieces: list[tuple[Floats, Floats]], lead: float
) -> tuple[list[LinearBound], float]:
    """Tangents to the terms' concave envelopes, where moving all of them in step first reaches the lead."""
    rising = [np.sort(heights) for _, heights in pieces]
    shares = np.linspace(0, 1, _PIECES)
    total = sum(np.interp(shares, np.linspace(0, 1, len(heights)), heights) for heights in rising)
    share = shares[min(int(np.searchsorted(total, lead)), _PIECES - 1)]
    slopes = np.array([_slope(term, *piece, share) for term, piece in zip(terms, pieces, strict=True)])
    unit = float(np.abs(slopes).sum()) or 1.0
    slopes = np.round(slopes / unit / WEIGHT_STEP) * WEIGHT_STEP * unit
    lines = []
    for term, (edges, heights), slope in zip(terms, pieces, slopes.tolist(), strict=True):
        if term.is_linear:
            intercept = (term.highest(edges, edges) - slope * edges).max()
        else:
            intercept = (heights - slope * (edges[:-1] if slope >= 0 else edges[1:])).max()
        lines.append(LinearBound(term, float(edges[0]), float(edges[-1]), slope, float(intercept)))
    return lines, unit


def _slope(term: Term, edges: Floats, heights: Floats, share: float) -> float:
    if heights[-1] < heights[0]:
        return -_slope(term, -edges[::-1], heights[::-1], share)
    at = edges[:-1]
    split = int(np.clip(np.searchsorted(at, edges[0] + share * (edges[-1] - edges[0])), 1, len(at) - 1))
    if not 0 < split < len(at) or at[split] - at[0] < 1e-9:
        return 0.0
    with np.errstate(all="ignore"):
        chords = (heights[split:] - heights[:split, None]) / (at[split:] - at[:split, None])
    return max(0.0, float(np.nan_to_num(chords, posinf=1e12, neginf=0.0).max(axis=1).min()))
