"""Linear conditions for the score on one side of a pair to exceed that on the other."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from boxwood.arrays import Floats
from boxwood.model.floats import TINY
from boxwood.model.pair import Pair
from boxwood.model.responses import Interval
from boxwood.model.score import Axis, Score
from boxwood.model.scoring import NO_OUTPUT
from boxwood.model.tree_model import TreeModel
from boxwood.query.box import Margin
from boxwood.query.trees.query import TreeQuery
from boxwood.search.pairs.curves import Curve, Frontier, curve_of
from boxwood.search.pairs.queries import Conditions, PairBox

_ULPS = 8
"""Covers a link's arithmetic, and the library's own `exp`."""
_PIECES, _FAR = 512, 1e30
_ONLY_ROUNDING = (
    "the models add the same leaves, but rounding in another order might move their sums apart by {:.2g}; "
    "allow more in `within`"
)


def enclosed(model: TreeModel, score: Score, low: Floats, high: Floats) -> Interval:
    """Return bounds on the score that the library gives for sums between these."""
    least, most = score.enclose(low, high)
    if _subtracts_from_one(model):
        return least - _epsilon(model), most + _epsilon(model)
    return least, most


@dataclass(frozen=True, eq=False)
class Excess:
    """The case in which `way * (second - factor * first) >= gap`. Only a factor of 1 goes with a gap.

    Each side has a score and one of its axes. Where the score has several, they are cases of their own.
    """

    pair: Pair
    scores: Sequence[Score]
    axes: Sequence[Axis]
    way: int = 1
    factor: float = 1.0
    gap: float = TINY
    sign: int = 0
    """That of the first score, if the factor is meant for only one."""

    @cached_property
    def _models(self) -> list[TreeModel]:
        return [side.model for side in self.pair.sides]

    @cached_property
    def _curves(self) -> list[Curve]:
        """It is empty unless both sides have the same shape."""
        old, new = map(curve_of, self._models, self.scores, self.axes)
        return [old, new] if old and new and old.shape == new.shape else []

    @property
    def _shape(self) -> str:
        return self._curves[0].shape if self._curves else ""

    @property
    def is_tight(self) -> bool:
        return self._shape == "line" or (self._shape == "exp" and self.gap <= TINY)

    def conditions(self, box: PairBox) -> Conditions | None:
        """Return None if bounds on the sums rule the case out."""
        before, after = ends = self._ends(box)
        with np.errstate(all="ignore"):
            reach = (self.way * after).max() - (self.way * self.factor * before).min()
            reach += 0.0 if self.factor == 1 else 1e-15 * np.abs(ends).max() * max(1, abs(self.factor))
        if reach < self.gap * (1 - 1e-12) or (self.sign * before).max() < 0:
            return None
        if self.pair.n_copies and self.factor == 1 and self.gap <= TINY:
            return self._any_rise(box)
        if self._shape == "line":
            has_sign = [self._reaches(box, 0, self.sign, 0.0)] if self.sign else []
            return self._apart(box, (self.factor, 1.0), self.gap * (1 - 1e-12), has_sign)
        if self._shape and self.factor <= 0 and self.way < 0:  # these scores are never negative
            return None
        if (frontier := self._frontier(ends)) is not None:
            return self._beyond(box, frontier, ends)
        return self._by_pieces(box)

    def cut(self, box: PairBox, first: Floats, second: Floats) -> TreeQuery | None:
        """Return one more condition, which is likely to rule out a point that missed with these sums."""
        if self.is_tight or self._shape == "softmax" or (frontier := self._frontier(self._ends(box))) is None:
            return None
        arguments = [
            curve.slope * float(np.subtract(*np.append(sums[0], 0.0)[list(axis)])) + curve.start
            for curve, sums, axis in zip(self._curves, (first, second), self.axes, strict=True)
        ]
        if (tangent := frontier.tangent_near(*arguments[:: self.way])) is None:
            return None
        weight, lead = tangent
        return self._apart(box, (weight, 1.0)[:: self.way], lead - 1e-11 * (1 + weight)).difference

    def _ends(self, box: PairBox) -> Floats:
        """Sides x the least and the most that the score can be."""
        sides = zip(self._models, self.scores, box.sums, strict=True)
        return np.array([np.ravel(enclosed(model, score, *sums.ends)) for model, score, sums in sides])

    def _turned(self, index: int, way: int | None = None) -> Axis:
        plus, minus = self.axes[index]
        return (plus, minus) if (way or self.way) > 0 else (minus, plus)

    def _any_rise(self, box: PairBox) -> Conditions:
        return Conditions((), partial(box.rise, self._turned(0)))

    def _frontier(self, ends: Floats) -> Frontier | None:
        """Return the case in exact arithmetic, with room for the library's. None if that leaves nothing."""
        if self._shape in ("", "line") or self.factor <= 0:
            return None
        factor, is_exp = self.factor**self.way * (1 - 1e-15), self._shape == "exp"
        errors = [_ULPS * model.n_outputs * _epsilon(model) for model in self._models]
        if self.gap > TINY:
            gap = self.gap * (1 - 1e-12) - (1e-37 if is_exp else sum(errors))
            is_usable = gap > 0 and (ends.max() < np.inf if is_exp else gap < 1)
            return Frontier(is_exp, 1.0, gap) if is_usable else None
        smallest = [float(np.finfo(model.scoring.base.dtype).tiny) * 1e3 for model in self._models]
        if not ((ends[:, 0] > smallest).all() and ends.max() < np.inf):  # a share of an underflow is anything
            return None
        if is_exp:
            return Frontier(True, factor, 0.0)
        for model, axis, error, least in zip(self._models, self.axes, errors, ends[:, 0], strict=True):
            is_absolute = axis[0] == NO_OUTPUT or _subtracts_from_one(model)
            factor *= max(1 - 2 * error / (least if is_absolute else 1), 0.0)
        return Frontier(False, factor, 0.0) if factor >= 1 else None

    def _beyond(self, box: PairBox, frontier: Frontier, ends: Floats) -> Conditions:
        low, high = (0, 1)[:: self.way]
        error = 0.0 if frontier.is_exp else max(_ULPS * m.n_outputs * _epsilon(m) for m in self._models)
        most = min(ends[low, 1], (ends[high, 1] + 2 * error - frontier.gap) / frontier.factor) + error
        lead = frontier.least_lead(ends[low, 0] - error, most * (1 + 1e-12))
        sides = []
        if self._shape != "softmax" and not self.is_tight:
            old, new = self._curves
            axes, unit = (self._turned(0), self._turned(1)), max(old.slope, new.slope)
            weights = old.slope / unit, new.slope / unit
            furthest = (box.highest_difference(*axes, weights) + box.rounding(*axes, weights)) * unit
            furthest += self.way * (new.start - old.start) + self._blur(box, 0) + self._blur(box, 1)
            highest, lowest = frontier.window(furthest)
            sides += [self._reaches(box, low, -1, -highest)] if highest < math.inf else []
            sides += [self._reaches(box, high, 1, lowest)] if lowest > -math.inf else []
        return self._apart(box, (1.0, 1.0), lead * (1 - 1e-12), sides)

    def _blur(self, box: PairBox, index: int) -> float:
        """Return how far the link's own rounding can move a side's argument."""
        model, curve = self._models[index], self._curves[index]
        link = model.link
        if curve.shape == "line" and (link.scale, link.divisor, curve.start) == (1, 1, 0):
            return 0.0
        size = curve.slope * np.abs(box.sums[index].ends).max() + abs(curve.start)
        size += link.steepness * np.abs(link.bias).max() + (curve.shape == "exp")
        return float(_ULPS * _epsilon(model) * size)

    def _reaches(self, box: PairBox, index: int, way: int, least: float) -> TreeQuery:
        """Return the condition that a side's argument, times the way, is at least this."""
        curve = self._curves[index]
        lead = (least - way * curve.start - self._blur(box, index) - 1e-12 * abs(least)) / curve.slope
        return box.side(index, Margin(*self._turned(index, way), lead - 1 / box.scale))

    def _apart(
        self, box: PairBox, factors: Sequence[float], least: float, sides: Sequence[TreeQuery] = ()
    ) -> Conditions:
        """Return the conditions for `way * (second - first) >= least`, of the arguments times the factors."""
        old, new = self._curves
        unit = max(abs(factors[0]) * old.slope, factors[1] * new.slope)
        weights = factors[0] * old.slope / unit, factors[1] * new.slope / unit
        starts, axes = np.multiply(factors, [old.start, new.start]), (self._turned(0), self._turned(1))
        blur = sum(abs(factor) * self._blur(box, index) for index, factor in enumerate(factors) if factor)
        exact = (least - self.way * float(starts[1] - starts[0])) / unit
        size = abs(exact) + float(np.abs(starts).sum()) / unit
        rounding = box.rounding(*axes, weights) * (1 + 1e-6) + blur / unit + 1e-12 * size + 2 / box.scale
        if self.pair.n_copies and factors[0] == factors[1] and not exact > rounding:
            return Conditions(sides, self._any_rise(box).make_difference)
        lead = exact - rounding if rounding < math.inf else -math.inf
        found = Conditions(sides, partial(box.difference, *axes, lead, weights))
        if not (self.pair.scoring.fixed_order or self.pair.terms) and least < rounding * unit:
            assert found.difference is not None
            if 0 <= found.difference.bound() <= 2 * rounding * box.scale:
                found.doubt = _ONLY_ROUNDING.format(rounding * unit)
        return found

    def _by_pieces(self, box: PairBox) -> Conditions | None:
        """Without a closed form, bound each score on short pieces of its axis."""
        is_one_model = self.pair.n_copies > 0
        anything = self._any_rise(box) if is_one_model else Conditions()
        if is_one_model and len(self.scores[0].axes) > 1:
            return anything
        old, new = self._pieces(box, 0), self._pieces(box, 1)
        if old is None or new is None:
            return anything
        (old_edges, before), (new_edges, after) = old, new
        needed = (self.way * self.factor * before).min(axis=0)
        needed += self.gap * (1 - 1e-12) - 1e-15 * np.abs(needed)
        first = np.searchsorted(np.maximum.accumulate((self.way * after).max(axis=0)), needed)
        if not (is_possible := first < _PIECES).any():
            return None
        spans = float(np.ptp(old_edges)), float(np.ptp(new_edges))
        is_alike = is_one_model or self._shape or not min(spans)
        weights = (1.0, 1.0) if is_alike else (spans[1] / max(spans), spans[0] / max(spans))
        highest, lowest = old_edges[1:][is_possible], new_edges[first[is_possible]]
        axes = self._turned(0), self._turned(1)
        lead = float((weights[1] * lowest - weights[0] * highest).min())
        lead -= box.rounding(*axes, weights) + 2 / box.scale + 1e-15 * np.abs([old_edges, new_edges]).max()
        if is_one_model and lead <= 0:
            return anything
        return Conditions((), partial(box.difference, *axes, lead, weights))

    def _pieces(self, box: PairBox, index: int) -> tuple[Floats, Floats] | None:
        """Return edges along a side's turned axis, and the score's two ends between each two of them."""
        (plus, minus), (low, high) = self._turned(index), box.sums[index].ends
        if NO_OUTPUT not in (plus, minus) or plus == minus or not np.abs([low, high]).max() < _FAR:
            return None
        output, sign = max(plus, minus), 1 if minus == NO_OUTPUT else -1
        cuts = np.linspace(low[0, output], high[0, output], _PIECES + 1)
        lows, highs = np.tile(low, (_PIECES, 1)), np.tile(high, (_PIECES, 1))
        lows[:, output], highs[:, output] = cuts[:-1], cuts[1:]
        ends = np.array(enclosed(self._models[index], self.scores[index], lows, highs))
        return (sign * cuts[::sign], ends[:, ::sign]) if np.isfinite(ends).all() else None


def _epsilon(model: TreeModel) -> float:
    return float(np.finfo(model.scoring.base.dtype).eps)


def _subtracts_from_one(model: TreeModel) -> bool:
    """ONNX Runtime takes a small sigmoid as 1 less a large one, so its error does not shrink with it."""
    return "ONNX" in model.kind and model.link.squash == "sigmoid"
