"""The relaxed question in integers, so that no search or solver adds rounding error of its own.

Leaves are scaled by a power of two and rounded in the rival's favour, and a bound on the library's
own rounding error is added, with any doubt about a file's last bits. So a point whose integer margin
is negative keeps its label for certain.
Leaves that add without error, such as whole votes, get no allowance: their ties are decided exactly.
"""

import math
from typing import ClassVar, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from boxwood.arrays import Floats, Ints
from boxwood.model.ensemble import RankedEnsemble
from boxwood.model.scoring import NO_OUTPUT

SUM_BITS = 36
"""The largest sum is scaled to at most 2**36, which leaves the box search room for its multipliers."""
OUT_OF_REACH = 1 << 39
"""More than any trees can add to a margin."""


class Scaling(NamedTuple):
    scale: float
    leaf_allowance: int
    """Added to each leaf that is not a whole number once scaled."""


class IntegerMargins:
    """For one ensemble: the scaling, and the constant term of each margin."""

    _known: ClassVar["WeakKeyDictionary[RankedEnsemble, IntegerMargins]"] = WeakKeyDictionary()

    @classmethod
    def of(cls, ensemble: RankedEnsemble) -> "IntegerMargins":
        if ensemble not in cls._known:
            cls._known[ensemble] = cls(ensemble)
        return cls._known[ensemble]

    def __init__(self, ensemble: RankedEnsemble) -> None:
        base = ensemble.scoring.base
        doubt = np.broadcast_to(ensemble.scoring.doubt, len(base))
        self.largest_sum, error, ends = _sum_and_error_bounds(ensemble)
        self.error = np.append(error, 0.0)
        """How far the library's rounding can move each sum, and then that of `NO_OUTPUT`."""
        self.extremes = np.nextafter(ends + [[-2], [2]] * error, [[-np.inf], [np.inf]])
        """Each sum lies between these for any input."""
        exponent = max(math.frexp(self.largest_sum)[1], -900)
        scale = 2.0 ** (SUM_BITS - exponent)
        if not ensemble.scoring.in_float32.any():
            # The whole error is about a unit, so each leaf that could cause any can carry all of it.
            self.scaling = Scaling(scale, math.ceil(2 * error.max() * scale))
            allowance = np.ceil(doubt * scale)
        else:
            self.scaling = Scaling(scale, 0)
            ulp = max(2.0 ** (exponent - 24), 2.0**-149)
            adds_exactly = not (ensemble.packed.values % ulp).any() and not (base.astype(float) % ulp).any()
            allowance = np.zeros(len(base)) if adds_exactly and not doubt.any() else np.ceil(error * scale)

        scoring = ensemble.scoring
        self.contest = scoring.rule.contest(scoring.link, scoring, self.largest_sum) if scoring.rule else None

        # One more entry, of zero, for NO_OUTPUT to index.
        assert NO_OUTPUT == -1
        start = np.append(base.astype(np.float64) * scale, 0.0)
        self.allowance = np.append(allowance, 0.0).astype(np.int64)
        spread = self.allowance + (start % 1 != 0) * self.scaling.leaf_allowance
        self.highest_start = np.ceil(start).astype(np.int64) + spread
        self.lowest_start = np.floor(start).astype(np.int64) - spread

    def constant(self, plus: Ints | int, minus: Ints | int, lead: Floats | float) -> Ints:
        """The constant for the question: can `sum[plus] - sum[minus]` reach `lead`?"""
        with np.errstate(over="ignore"):
            needed = np.clip(np.ceil(np.multiply(lead, self.scaling.scale)), -OUT_OF_REACH, OUT_OF_REACH)
        return np.asarray(self.highest_start[plus] - self.lowest_start[minus] - needed.astype(np.int64))

    def doubt(self, plus: Ints | int, minus: Ints | int) -> Ints:
        """A margin below this may be owed to the allowances alone."""
        return np.asarray(2 * (self.allowance[plus] + self.allowance[minus]))


def _sum_and_error_bounds(ensemble: RankedEnsemble) -> tuple[float, Floats, Floats]:
    """A bound on the magnitude of any partial sum, each output's rounding error, and its sum's range."""
    packed, scoring = ensemble.packed, ensemble.scoring
    lowest = np.minimum.reduceat(packed.values, ensemble.first_leaf)
    highest = np.maximum.reduceat(packed.values, ensemble.first_leaf)
    base = scoring.base.astype(np.float64)
    doubt = np.broadcast_to(scoring.doubt, len(base))
    roundoffs = np.where(scoring.in_float32, 2.0**-24, 2.0**-53)
    magnitude, error, ends = np.abs(base), np.zeros(len(base)), np.array([base, base])
    for output in np.unique(packed.outputs):
        trees, sums = packed.outputs == output, slice(output, output + lowest.shape[1])
        low, high, count = lowest[trees], highest[trees], int(trees.sum())
        magnitude[sums] += np.maximum(-low, high).sum(axis=0)
        ends[:, sums] += low.sum(axis=0), high.sum(axis=0)
        # Each addition is off by at most the unit roundoff times its result.
        partial = np.maximum(-(base[sums] + low.cumsum(axis=0)), base[sums] + high.cumsum(axis=0))
        total = partial.sum(axis=0) if scoring.fixed_order else count * magnitude[sums]
        total += count * doubt[sums]
        error[sums] += roundoffs[sums] * total * (1 + 2 * count * roundoffs[sums] + 1e-9)
    return float(magnitude.max()) * (1 + 1e-9), error + doubt, ends
