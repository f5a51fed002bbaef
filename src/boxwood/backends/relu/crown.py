"""alpha-CROWN as a backend: it can only prove."""

from typing import Any, Self

import numpy as np

from boxwood.backends.base import NEEDS_SEARCH, Answer, Deadline, Status
from boxwood.query.networks.query import NetworkQuery


class CrownBackend:
    name = "bounds"

    def accepts(self, query: Any) -> bool:
        return isinstance(query, NetworkQuery)

    def solve(self, query: NetworkQuery, deadline: Deadline) -> Answer:
        bound = np.inf
        for direction, constant in zip(query.directions, query.constants, strict=True):
            bound = min(
                bound, query.region.bounds.alpha_crown(direction, -constant, deadline.expired) + constant
            )
            if bound < 0:
                return Answer(Status.NONE)
        return Answer(Status.UNKNOWN, reason=NEEDS_SEARCH, bound=bound)

    def incomplete(self) -> Self:
        return self
