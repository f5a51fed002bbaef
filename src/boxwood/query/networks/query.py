"""The question that backends answer about a network."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar, NamedTuple, Self

import numpy as np

from boxwood.arrays import Bools, Floats, Ints
from boxwood.model.network import Network
from boxwood.query.box import Margin
from boxwood.query.networks.crown import CrownBounds
from boxwood.query.networks.relu_chain import ReluChain

TOO_WIDE = "the box is so wide that the network may overflow; give it limits with `clip`"


class Conjunction(NamedTuple):
    """Every entry of `directions @ scores + constants` is zero or more."""

    directions: Floats
    constants: Floats


@dataclass(frozen=True, eq=False)
class BoundedNetwork:
    """A network on a box, whose bounds all the queries about it share."""

    network: Network
    lower: Floats
    upper: Floats
    anchor: Floats
    whole: Bools
    """The columns that take whole values only."""
    is_late: Callable[[], bool] = lambda: False
    groups: Sequence[Ints] = ()
    """In each, exactly one input is 1 and the others are 0."""
    _chains: list[ReluChain] = field(default_factory=list, init=False, repr=False)

    @cached_property
    def bounds(self) -> CrownBounds:
        with np.errstate(over="ignore"):
            return CrownBounds(self.network, self.lower, self.upper, self.is_late, self.groups)

    def chain(self, is_late: Callable[[], bool]) -> ReluChain | None:
        """None if it gets late while it is made."""
        if not self._chains and (chain := ReluChain.of(self.bounds, is_late)):
            self.keep(chain)
        return self._chains[0] if self._chains else None

    def keep(self, chain: ReluChain) -> None:
        """For later queries, in place of one with looser bounds."""
        self._chains[:] = [chain]

    def rounding(self, directions: Floats, point: Floats) -> Floats:
        """How much rounding may add to each entry of `directions @ scores` at one point."""
        at_point = CrownBounds(self.network, point, point, self.is_late).highest(directions)
        return np.asarray(at_point - directions @ self.network.forward(point)[0])

    def nearest(self, points: Floats) -> Floats:
        """The inputs of the box that are nearest to these."""
        nearest = np.where(self.whole, np.round(points), points).clip(self.lower, self.upper)
        return self.with_one_of_each_group(nearest, points)

    def with_one_of_each_group(self, points: Floats, preferences: Floats) -> Floats:
        for group in self.groups:
            points[..., group] = np.eye(len(group))[preferences[..., group].argmax(axis=-1)]
        return points


@dataclass(frozen=True, eq=False)
class NetworkQuery:
    """Is there a point in the box at which every entry of `directions @ scores + constants` is zero or more?

    Each layer's results may be off by their entry of `region.bounds.errors`, in the point's favour.
    """

    region: BoundedNetwork
    directions: Floats
    constants: Floats
    wants_best: bool = False
    """A point with a higher first entry is of more use."""
    point_kinds: ClassVar[str] = "f"

    @classmethod
    def of(cls, region: BoundedNetwork, margins: Sequence[Margin]) -> Self:
        plus, minus, lead = (np.array(part) for part in zip(*margins, strict=True))
        outputs = np.arange(len(region.network.layers[-1].bias))
        return cls(region, 1.0 * (plus[:, None] == outputs) - (minus[:, None] == outputs), -lead)

    @property
    def lower(self) -> Floats:
        return self.region.lower

    @property
    def upper(self) -> Floats:
        return self.region.upper

    def margin(self, point: Floats) -> float:
        """The least entry, with no rounding error."""
        return float((self.directions @ self.region.network.forward(point)[0] + self.constants).min())

    def bound(self) -> float:
        """No point's margin is higher."""
        return float((self.region.bounds.highest(self.directions) + self.constants).min())

    def is_solved_by(self, point: Floats) -> bool:
        return self.margin(point) >= 0

    def may_be_solved_by(self, point: Floats) -> bool:
        """If rounding went its way."""
        entries = self.directions @ self.region.network.forward(point)[0] + self.constants
        return bool((entries + self.region.rounding(self.directions, point)).min() >= 0)

    def needing(self, more: float) -> "NetworkQuery":
        return replace(self, constants=self.constants - more)


class Disjunction:
    """Does any of these queries have a solution? They share a region, and have equally many entries."""

    point_kinds = NetworkQuery.point_kinds

    def __init__(self, queries: Sequence[NetworkQuery]) -> None:
        self.queries, self.lower, self.upper = queries, queries[0].lower, queries[0].upper


def stacked(queries: Sequence[NetworkQuery]) -> Conjunction:
    """The arrays of queries with equally many entries, with a first axis for the query."""
    return Conjunction(np.array([q.directions for q in queries]), np.array([q.constants for q in queries]))
