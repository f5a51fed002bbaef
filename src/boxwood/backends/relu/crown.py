"""alpha-CROWN as a backend: it can only prove."""

from typing import Any, Self

import numpy as np

from boxwood.backends.base import NEEDS_SEARCH, Answer, Deadline, Status
from boxwood.backends.relu.dual import Dual, Multipliers, Objectives
from boxwood.backends.relu.propagation import whole_box
from boxwood.query.networks.query import NetworkQuery, stacked

_STEP_SIZES = np.geomspace(0.5, 0.02, 30)


class CrownBackend:
    name = "bounds"

    def accepts(self, query: Any) -> bool:
        return isinstance(query, NetworkQuery)

    def solve(self, query: NetworkQuery, deadline: Deadline) -> Answer:
        bound = query.bound()
        if 0 <= bound < np.inf:
            bound = min(bound, alpha_crown(query, deadline))
        return Answer(Status.NONE) if bound < 0 else Answer(Status.UNKNOWN, reason=NEEDS_SEARCH, bound=bound)

    def incomplete(self) -> Self:
        return self


def alpha_crown(query: NetworkQuery, deadline: Deadline) -> float:
    """A bound on the query's margin. It stops once that is below 0."""
    if (chain := query.region.chain(deadline.expired)) is None:
        return np.inf
    only = np.zeros(1, np.intp)
    objectives, domains = Objectives(len(chain.layers) - 1, *stacked([query])), whole_box(chain)
    dual = Dual(chain, domains, only, objectives, Multipliers.first(chain, domains, only, objectives))
    bound = float(dual.bound()[0])
    for size in _STEP_SIZES if chain.first_relu[-1] or len(query.constants) > 1 else ():
        if bound < 0 or deadline.expired():
            break
        dual.step(size)
        bound = min(bound, float(dual.bound()[0]))
    return bound
