"""The question that backends answer about a network."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from boxwood.arrays import Bools, Floats
from boxwood.model.network import Network
from boxwood.query.linear_bounds import LinearBounds


@dataclass(frozen=True, eq=False)
class Region:
    """A network on a box, whose bounds all the queries about it share."""

    network: Network
    lower: Floats
    upper: Floats
    anchor: Floats
    whole: Bools
    """The columns that take whole values only."""
    is_late: Callable[[], bool] = lambda: False

    @cached_property
    def bounds(self) -> LinearBounds:
        with np.errstate(over="ignore"):
            return LinearBounds(self.network, self.lower, self.upper, self.is_late)

    def rounding(self, direction: Floats, point: Floats) -> float:
        """How much rounding may add to `direction @ scores` at one point."""
        at_point = LinearBounds(self.network, point, point, self.is_late).highest(direction[None])[0]
        return float(at_point - direction @ self.network.forward(point)[0])

    def nearest(self, points: Floats) -> Floats:
        """The inputs of the box that are nearest to these."""
        return np.asarray(np.clip(np.where(self.whole, np.round(points), points), self.lower, self.upper))


@dataclass(frozen=True, eq=False)
class NetworkQuery:
    """Is there a point in the box at which every entry of `directions @ scores + constants` is zero or more?

    Each layer's results may be off by their entry of `region.bounds.errors`, in the point's favour.
    """

    region: Region
    directions: Floats
    constants: Floats
    wants_best: bool = False
    """A point with a higher first entry is of more use."""
    point_kinds: ClassVar[str] = "f"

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

    def needing(self, more: float) -> "NetworkQuery":
        return replace(self, constants=self.constants - more)
