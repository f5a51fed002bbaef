"""A linear model over its members' values: a committee whose weights have signs."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from boxwood.arrays import Floats
from boxwood.model.responses import Combination, Interval, Member, Response, Term
from boxwood.model.scoring import NO_OUTPUT


@dataclass(frozen=True, eq=False)
class Stacked(Response):
    members: Sequence[Member]
    weights: Floats
    """Members x classes x the member's classes."""
    bias: Floats
    roundoff: float
    """The library's rounding moves a value by at most this share of the sizes that it adds."""

    def values(self, sums: Floats) -> Floats:
        each = np.array([response.values(sums[:, outputs]) for response, outputs in self.members], np.float64)
        return _weighted(each, self.weights) + self.bias

    def enclose(self, low: Floats, high: Floats) -> Interval:
        ends = [response.enclose(low[:, outputs], high[:, outputs]) for response, outputs in self.members]
        least, most = np.array(ends, np.float64).swapaxes(0, 1)
        rising, falling = np.maximum(self.weights, 0), np.minimum(self.weights, 0)
        sizes = _weighted(np.maximum(-least, most), np.abs(self.weights)) + np.abs(self.bias)
        return (
            _weighted(least, rising) + _weighted(most, falling) + self.bias - self.roundoff * sizes,
            _weighted(most, rising) + _weighted(least, falling) + self.bias + self.roundoff * sizes,
        )

    def terms(self, weights: Floats, low: Floats, high: Floats) -> list[Term]:
        zero = Term(NO_OUTPUT, NO_OUTPUT, np.subtract)  # the difference of no sums is 0 at both ends
        first, *others = self._without_bias.terms(weights, low, high) or [zero]
        least, most = self.enclose(low, high)
        spare = self.roundoff * np.abs(weights) @ (np.maximum(-least, most)[0] + self._sizes)
        return [first._replace(highest=partial(_raised, first.highest, weights @ self.bias + spare)), *others]

    @cached_property
    def _without_bias(self) -> Combination:
        """Only its terms are used, which take weights of either sign."""
        return Combination(self.members, np.asarray, self.weights)

    @cached_property
    def _sizes(self) -> Floats:
        return np.asarray(2 * np.abs(self.weights).sum(axis=(0, 2)) + np.abs(self.bias))


@dataclass(frozen=True, eq=False)
class Squashed(Response):
    """The probabilities that the final model makes of its scores."""

    scores: Stacked
    squash: Response
    n_scores: int
    """With two classes, only the second's score is read."""

    @property
    def ranking(self) -> Response:
        return self.scores

    def values(self, sums: Floats) -> Floats:
        return self.squash.values(self.scores.values(sums)[:, -self.n_scores :])

    def enclose(self, low: Floats, high: Floats) -> Interval:
        least, most = (end[:, -self.n_scores :] for end in self.scores.enclose(low, high))
        return self.squash.enclose(least, most)


def _weighted(values: Floats, weights: Floats) -> Floats:
    """From members x rows x their classes to rows x classes."""
    return np.asarray((values[:, :, None, :] * weights[:, None]).sum(axis=3).sum(axis=0))


def _raised(highest: Any, amount: float, lows: Floats, highs: Floats) -> Floats:
    return np.asarray(highest(lows, highs) + amount)
