"""Scores that are a known function of one difference of sums, and what that has to do for them to part."""

import math
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import expit, logit

from boxwood.model.decision import Decision
from boxwood.model.score import Axis, Score
from boxwood.model.scoring import exp, sigmoid
from boxwood.model.tree_model import TreeModel

Shape = Literal["line", "exp", "sigmoid", "softmax"]
_BISECTIONS = 50


class Curve(NamedTuple):
    """The score is the shape's function of `slope * axis + start`, which is called its argument.

    A softmax has an axis for each rival. Its log-odds move no further than the furthest of their arguments.
    """

    shape: Shape
    slope: float
    start: float


def curve_of(model: TreeModel, score: Score, axis: Axis) -> Curve | None:
    """Return None for a committee, a calibrated model, or a link that has no closed form here."""
    link = model.link
    if score.slope is not None:
        return Curve("line", score.slope, float(score.values(np.zeros((1, model.n_outputs)))[0]))
    if isinstance(model.scoring.rule, Decision) or link.steepness <= 0:
        return None
    bias = np.append(np.broadcast_to(link.bias, model.n_outputs), 0.0)
    slope, start = link.scale / link.divisor, float(bias[axis[0]] - bias[axis[1]])
    if model.classes is not None:
        shape: Shape = "sigmoid" if len(score.axes) == 1 else "softmax"
        return Curve(shape, link.steepness * slope, link.steepness * start)
    if link.inverse is exp or link.inverse is sigmoid:
        return Curve("exp" if link.inverse is exp else "sigmoid", slope, start)
    return None


class Frontier(NamedTuple):
    """The arguments at which `f(high) >= factor * f(low) + gap`, where `f` is an exp or a sigmoid.

    Either the factor is 1 and the gap positive, or the factor is at least 1 and there is no gap. The set is
    then convex, so it lies above each tangent of its edge.
    """

    is_exp: bool
    factor: float
    gap: float

    def argument_of(self, value: float) -> float:
        if value <= 0:
            return -math.inf
        return math.log(value) if self.is_exp else float(logit(min(value, 1.0)))

    def edge(self, low: float) -> float:
        """Return the least `high` that goes with this `low`."""
        if self.is_exp:
            return float(np.logaddexp(low + math.log(self.factor), self.argument_of(self.gap)))
        value = float(expit(low))
        reached, left = self.factor * value + self.gap, expit(-low) - (self.factor - 1) * value - self.gap
        return self.argument_of(0.0) if not reached else math.log(reached / left) if left > 0 else math.inf

    def least_lead(self, least: float, most: float) -> float:
        """Return the least `high - low` while `f(low)` is between these."""
        overall = 4 * math.atanh(self.gap) if self.gap and not self.is_exp else math.log(self.factor)
        if self.is_exp:
            return math.log1p(self.gap / most) if self.gap and most > 0 else overall
        best = -overall / 2 if self.gap else -math.inf
        low = min(max(best, self.argument_of(least)), self.argument_of(most))
        lead = self.edge(low) - low if abs(low) < 700 else overall
        return max(lead, overall) if lead < math.inf else overall

    def window(self, lead: float) -> tuple[float, float]:
        """Return the highest `low` and the lowest `high`, given that `high - low` is at most this lead."""
        if not 0 < lead < 600:
            return math.inf, -math.inf
        if self.is_exp:
            return math.inf, self.argument_of(self.gap / -math.expm1(-lead))
        if not self.gap:
            most = (math.exp(lead) / self.factor - 1 + 1e-14) / math.expm1(lead)
            return self.argument_of(max(most, 1e-300)), -math.inf
        # Between the log-odds `m - h` and `m + h`, a sigmoid rises by `sinh h / (cosh m + cosh h)`.
        half = lead / 2
        middle = math.acosh(max(math.sinh(half) / self.gap - math.cosh(half), 1) * (1 + 1e-14))
        return middle - half, half - middle

    def tangent_near(self, low: float, high: float) -> tuple[float, float] | None:
        """Return a weight and a lead: all of the set has `high - weight * low >= lead`."""
        before, after = min(low, high) - 100, low
        for _ in range(_BISECTIONS):
            middle = (before + after) / 2
            before, after = (middle, after) if middle + self.edge(middle) < low + high else (before, middle)
        edge = self.edge(before)
        if not max(abs(before), abs(edge)) < (700 if self.is_exp else 30):
            return None
        weight = self.factor * math.exp(before - edge)
        if not self.is_exp:
            weight *= float(expit(-before) / expit(-edge)) ** 2
        return weight, edge - weight * before
