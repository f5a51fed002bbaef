"""What calibration and voting make of their members' sums: one value a class, which need not add up.

Each response can also enclose its values over intervals of the sums. It does that in the library's own
arithmetic, every step of which is monotone, so an enclosure needs no tolerance but for `exp`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from boxwood.arrays import Floats
from boxwood.model.scoring import NO_OUTPUT, Contest, Scoring

Interval = tuple[Floats, Floats]
_EXP_ULPS = 8
_FLOAT32_ROOM = 16 * float(np.finfo(np.float32).eps)


class Term(NamedTuple):
    """A part of a weighted sum of values, as a function of `sum[plus] - sum[minus]`."""

    plus: int
    minus: int
    highest: Callable[[Floats, Floats], Floats]
    """The most that it adds while that difference is between each low and high."""
    is_linear: bool = False
    jump: float | None = None


class Response(ABC):
    """Arrays are rows x outputs in, and rows x classes out."""

    @abstractmethod
    def values(self, sums: Floats) -> Floats: ...

    @abstractmethod
    def enclose(self, low: Floats, high: Floats) -> Interval: ...

    @property
    def only_output(self) -> int | None:
        """The one sum on which the values depend, if there is one."""
        return None

    @property
    def room(self) -> float:
        """How far a probability that is made of these values may be from the library's, beyond `exp`."""
        return 0.0

    @property
    def ranking(self) -> "Response":
        """With two classes, a response that rises and falls with this one, and has better terms."""
        return self

    def terms(self, weights: Floats, low: Floats, high: Floats) -> list[Term]:
        """Terms whose total is at least `values @ weights`, while the sums lie in these single rows."""
        output = self.only_output
        if output is None:
            most = self._highest(weights, low, high)
            return [Term(NO_OUTPUT, NO_OUTPUT, lambda lows, _: np.repeat(most, len(lows)))]
        return [Term(output, NO_OUTPUT, partial(self._highest_along, weights, low.shape[1]))]

    def _highest_along(self, weights: Floats, n_outputs: int, lows: Floats, highs: Floats) -> Floats:
        """For weights that pick values which depend on one sum."""
        return self._highest(weights, np.tile(lows[:, None], n_outputs), np.tile(highs[:, None], n_outputs))

    def _highest(self, weights: Floats, low: Floats, high: Floats) -> Floats:
        least, most = self.enclose(low, high)
        return np.asarray(np.where(weights > 0, most, least) @ weights)


def _with_room(least: Floats, most: Floats, room: float) -> Interval:
    return (np.maximum(least - room, 0), np.minimum(most + room, 1)) if room else (least, most)


def _with_complement(total: int, least: Floats, most: Floats) -> Interval:
    """From the second class's interval to those of both."""
    return np.hstack([total - most, least]), np.hstack([total - least, most])


@dataclass(frozen=True, eq=False)
class Scores(Response):
    """A plain tree model's `predict_proba` or `decision_function`."""

    scoring: Scoring
    as_probabilities: bool

    @property
    def _squash(self) -> str:
        return self.scoring.link.squash if self.as_probabilities else "none"

    @property
    def only_output(self) -> int | None:
        return 0 if len(self.scoring.base) == 1 else None

    @property
    def room(self) -> float:
        return _FLOAT32_ROOM * self.scoring.link.may_be_float32

    def values(self, sums: Floats) -> Floats:
        values = self._by_output(sums)
        return values if values.shape[1] > 1 else np.hstack([self.as_probabilities - values, values])

    def enclose(self, low: Floats, high: Floats) -> Interval:
        if self._squash == "softmax":  # a class is likeliest with its own score high and all others low
            classes = np.eye(low.shape[1], dtype=bool)
            least, most = (
                np.column_stack([self._by_output(np.where(is_it, a, b))[:, is_it] for is_it in classes])
                for a, b in ((low, high), (high, low))
            )
        else:
            least, most = self._by_output(low), self._by_output(high)
        if self._squash != "none":
            doubt = _EXP_ULPS * low.shape[1] * np.finfo(least.dtype).eps
            least, most = least * (1 - doubt), np.minimum(most * (1 + doubt) + np.finfo(most.dtype).tiny, 1)
            least, most = _with_room(least, most, self.room)
        return (least, most) if least.shape[1] > 1 else _with_complement(self.as_probabilities, least, most)

    def terms(self, weights: Floats, low: Floats, high: Floats) -> list[Term]:
        classes, width = np.flatnonzero(weights).tolist(), low.shape[1]
        if self.only_output is None and self._squash == "none":
            return [Term(c, NO_OUTPUT, partial(self._linear, c, weights[c], width), True) for c in classes]
        if self.only_output is None and self._squash == "sigmoid":
            alone = np.diag(weights)
            return [Term(c, NO_OUTPUT, partial(self._highest_along, alone[c], width)) for c in classes]
        if self._squash == "softmax" and len(classes) == 1:
            return [self._against_one_rival(classes[0], weights[classes[0]], low, high)]
        if self._squash != "softmax" or len(classes) != 2 or weights.sum():
            return super().terms(weights, low, high)
        # Two probabilities differ by their total times the tanh of half their scores' difference.
        link, plus, minus = self.scoring.link, int(weights.argmax()), int(weights.argmin())
        least, most = (end[0].astype(np.float64) for end in self.enclose(low, high))
        others = weights == 0
        smallest = max(least[classes].sum(), 1 - most[others].sum())
        largest = min(most[classes].sum(), 1 - least[others].sum())
        bias = np.broadcast_to(link.bias, weights.shape)

        def highest(_: Floats, highs: Floats) -> Floats:
            difference = link.scale * highs / link.divisor + bias[plus] - bias[minus]
            lead = np.tanh(link.steepness * difference / 2)
            return np.asarray(weights[plus] * lead * np.where(lead > 0, largest, smallest))

        return [Term(plus, minus, highest)]

    def _against_one_rival(self, own: int, weight: float, low: Floats, high: Floats) -> Term:
        """A probability is 1 over the total of the odds against it. All but one are at their ends."""
        link = self.scoring.link
        least, most = (link.steepness * link.scores(end[0].astype(np.float64)) for end in (low, high))
        rival = int(np.argmax(np.where(np.arange(len(most)) == own, -np.inf, most)))
        others = np.delete(least - most[own] if weight > 0 else most - least[own], [own, rival])
        bias, doubt = np.broadcast_to(link.bias, most.shape), 1 + np.sign(weight) * 1e-6

        def highest(lows: Floats, highs: Floats) -> Floats:
            lead = link.scale * (highs if weight > 0 else lows) / link.divisor + bias[own] - bias[rival]
            with np.errstate(over="ignore"):
                odds = np.exp(others).sum() + np.exp(-link.steepness * lead)
            return np.asarray(weight * doubt / (1 + odds))

        return Term(own, rival, highest)

    def _by_output(self, sums: Floats) -> Floats:
        link, sums = self.scoring.link, sums.astype(self.scoring.base.dtype)
        return link.probabilities(sums) if self.as_probabilities else link.scores(sums)

    def _linear(self, output: int, weight: float, n_outputs: int, lows: Floats, highs: Floats) -> Floats:
        ends = np.tile((highs if weight > 0 else lows)[:, None], n_outputs)
        return np.asarray(weight * self._by_output(ends)[:, output])


@dataclass(frozen=True, eq=False)
class Calibrated(Response):
    """A monotone function of each class's value. With two classes there is one, of the second's."""

    inner: Response
    calibrators: Sequence[Any]
    """scikit-learn's own, or None for no change."""

    @property
    def only_output(self) -> int | None:
        if len(self.calibrators) > 1:
            return None
        is_forest = isinstance(self.inner, Scores) and self.inner.scoring.link.squash == "none"
        return 1 if is_forest and self.inner.only_output is None else self.inner.only_output

    def values(self, sums: Floats) -> Floats:
        columns = zip(self.calibrators, self.inner.values(sums).T[-len(self.calibrators) :], strict=True)
        calibrated = [x if c is None or not len(x) else c.predict(x) for c, x in columns]
        values = np.column_stack(calibrated).astype(np.float64)
        return values if values.shape[1] > 1 else np.hstack([1 - values, values])

    def enclose(self, low: Floats, high: Floats) -> Interval:
        lows, highs = (end.T[-len(self.calibrators) :] for end in self.inner.enclose(low, high))
        ends = [self._enclose_one(index, *pair) for index, pair in enumerate(zip(lows, highs, strict=True))]
        least, most = (np.column_stack(end).astype(np.float64) for end in zip(*ends, strict=True))
        least, most = _with_room(least, most, self.inner.room)
        return (least, most) if len(ends) > 1 else _with_complement(1, least, most)

    def _enclose_one(self, index: int, low: Floats, high: Floats) -> Interval:
        if (calibrator := self.calibrators[index]) is None:
            return low, high
        least, most = np.sort(calibrator.predict(np.concatenate([low, high])).reshape(2, -1), axis=0)
        if self._knots[index] is None:
            doubt = _EXP_ULPS * np.finfo(least.dtype).eps
            return least * (1 - doubt), most * (1 + doubt)
        knots, most_before, least_after = self._knots[index]
        before = np.searchsorted(knots, high.astype(knots.dtype), "right")
        after = np.searchsorted(knots, low.astype(knots.dtype))
        least, most = np.minimum(least, least_after[after]), np.maximum(most, most_before[before])
        if _interpolation_wobbles(knots.dtype):
            doubt = np.where(low < high, _EXP_ULPS * float(np.finfo(knots.dtype).eps), 0.0)
            return least * (1 - doubt), most * (1 + doubt)
        return least, most

    @cached_property
    def _knots(self) -> list[Any]:
        """Isotonic interpolation may overshoot a knot by a rounding, so running extremes are kept."""
        found: list[Any] = [None] * len(self.calibrators)
        for index, calibrator in enumerate(self.calibrators):
            if (at := getattr(calibrator, "X_thresholds_", None)) is not None:
                knots = np.unique([np.nextafter(at, -np.inf), at, np.nextafter(at, np.inf)])
                values = calibrator.predict(knots)
                most, least = np.maximum.accumulate(values), np.minimum.accumulate(values[::-1])[::-1]
                found[index] = knots, np.append(-np.inf, most), np.append(least, np.inf)
        return found


@cache
def _interpolation_wobbles(dtype: np.dtype[Any]) -> bool:
    """From SciPy 1.18, a level stretch between two knots of float32 is level only up to rounding."""
    from sklearn.isotonic import IsotonicRegression

    level = IsotonicRegression().fit(np.array([0.1, 0.8], dtype), np.array([0.7, 0.7], dtype))
    return bool(np.ptp(level.predict(np.linspace(0.2, 0.7, 1000, dtype=dtype))))


@dataclass(frozen=True, eq=False)
class Normalised(Response):
    """Values divided by their total, or `if_zero` each."""

    inner: Response
    if_zero: float

    @property
    def only_output(self) -> int | None:
        return self.inner.only_output

    def values(self, sums: Floats) -> Floats:
        values = self.inner.values(sums)
        total = values.sum(axis=1, keepdims=True)
        return np.asarray(np.divide(values, total, out=np.full_like(values, self.if_zero), where=total != 0))

    def enclose(self, low: Floats, high: Floats) -> Interval:
        least, most = self.inner.enclose(low, high)
        others, doubt = 1 - np.eye(least.shape[1]), (4 + least.shape[1]) * np.finfo(least.dtype).eps
        with np.errstate(invalid="ignore"):
            lowest = np.nan_to_num(least / (least + most @ others), nan=0.0) * (1 - doubt)
            highest = np.nan_to_num(most / (most + least @ others), nan=0.0) * (1 + doubt)
        may_be_zero = ~least.any(axis=1, keepdims=True)
        return lowest, np.maximum(highest, self.if_zero * may_be_zero)


@dataclass(frozen=True, eq=False)
class Vote(Response):
    """1 for the class that a model whose sums add up predicts, and 0 for the others."""

    scoring: Scoring
    contest: Contest

    def values(self, sums: Floats) -> Floats:
        return np.eye(len(self.contest.output))[self.scoring.labels(sums.astype(self.scoring.base.dtype))]

    def enclose(self, low: Floats, high: Floats) -> Interval:
        may_lead = self._may_displace(low, high) | np.eye(len(self.contest.output), dtype=bool)
        possible = may_lead.all(axis=1)
        return 1.0 * (possible & (possible.sum(axis=1, keepdims=True) == 1)), 1.0 * possible

    def terms(self, weights: Floats, low: Floats, high: Floats) -> list[Term]:
        rival, label = int(weights.argmax()), int(weights.argmin())
        third_may_win = self._may_displace(low, high)[0, label, weights == 0].any()
        output, jump = self.contest.output, float(self.contest.lead[label, rival])
        ahead, behind = weights[rival], 0.0 if third_may_win else weights[label]

        def highest(_: Floats, highs: Floats) -> Floats:
            return np.where(highs >= jump, ahead, behind)

        return [Term(output[rival], output[label], highest, jump=jump)]

    def _may_displace(self, low: Floats, high: Floats) -> Any:
        """Rows x labels x rivals."""
        least, most = (np.pad(end, ((0, 0), (0, 1)))[:, self.contest.output] for end in (low, high))
        return most[:, None, :] - least[:, :, None] >= self.contest.lead


class Member(NamedTuple):
    response: Response
    outputs: slice


@dataclass(frozen=True, eq=False)
class Combination(Response):
    """The members' values, through a function that never falls when one of them rises."""

    members: Sequence[Member]
    combine: Callable[[list[Floats]], Floats]
    shares: Floats
    """Members x classes x the member's classes: `combine` as the linear map that it is but for rounding."""

    def values(self, sums: Floats) -> Floats:
        return self.combine([response.values(sums[:, outputs]) for response, outputs in self.members])

    def enclose(self, low: Floats, high: Floats) -> Interval:
        ends = [response.enclose(low[:, outputs], high[:, outputs]) for response, outputs in self.members]
        return self.combine([least for least, _ in ends]), self.combine([most for _, most in ends])

    def terms(self, weights: Floats, low: Floats, high: Floats) -> list[Term]:
        def moved(output: int, outputs: slice) -> int:
            return output if output == NO_OUTPUT else int(outputs.start + output)

        return [
            term._replace(plus=moved(term.plus, outputs), minus=moved(term.minus, outputs))
            for (response, outputs), share in zip(self.members, self.shares, strict=True)
            if (weights @ share).any()
            for term in response.terms(weights @ share, low[:, outputs], high[:, outputs])
        ]
