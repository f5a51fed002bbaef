"""Branch and bound as a backend: on the inputs where few of them move, and otherwise on ReLU phases."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from boxwood.arrays import Floats
from boxwood.backends.base import TIME_LIMIT, Answer, Deadline, Status
from boxwood.backends.relu.dual import Objectives
from boxwood.backends.relu.input_splits import InputSearch
from boxwood.backends.relu.pgd import pgd
from boxwood.backends.relu.phases import PhaseSearch
from boxwood.backends.relu.propagation import lines_at_a_time
from boxwood.backends.relu.refinement import refined
from boxwood.compiled import clock
from boxwood.query.networks.query import TOO_WIDE, Disjunction, NetworkQuery, stacked
from boxwood.query.networks.relu_chain import ReluChain

_FEW_INPUTS = 10
_FIRST_NODES_A_BOUND, _GROWTH = 32, 4
_STEPS_A_NODE = 4
_FIRST_NODES, _LEAST_SHARE = 128, 0.02
_HOPELESS, _LONGEST_FORECAST = 10, 3600.0
_SHARE_TO_REFINE = 0.85
_STUCK = "no branch is left that would decide it"


class BranchBackend:
    name = "branch"

    def accepts(self, query: Any) -> bool:
        return isinstance(query, NetworkQuery | Disjunction)

    def solve(self, query: NetworkQuery | Disjunction, deadline: Deadline) -> Answer:
        queries = query.queries if isinstance(query, Disjunction) else [query]
        region = queries[0].region
        if region.bounds.may_overflow:
            return Answer(Status.UNKNOWN, reason=TOO_WIDE)
        chain, incumbent = region.chain, _Incumbent(queries, deadline)
        objectives = Objectives(len(chain.layers) - 1, *stacked(queries))
        search = _split_inputs if 0 < len(chain.moving) <= _FEW_INPUTS else _split_phases
        bound = search(chain, objectives, incumbent, deadline)
        if incumbent.is_a_solution:
            return Answer(Status.FOUND, incumbent.point)
        if bound < 0:
            return Answer(Status.NONE)
        return Answer(Status.UNKNOWN, reason=TIME_LIMIT if deadline.expired() else _STUCK, bound=bound)


class _Incumbent:
    """The best point so far, of those that the searches offer and that PGD reaches from them."""

    def __init__(self, queries: Sequence[NetworkQuery], deadline: Deadline) -> None:
        self.region, self._queries, self._deadline = queries[0].region, queries, deadline
        self.point, self.is_a_solution, self._margin = self.region.lower, False, -np.inf
        self._offers = self._climbs = 0

    def offer(self, chain: ReluChain, objectives: Objectives, inputs: Floats) -> None:
        """Inputs of the chain. The climbs get rarer, so that they take a small share of the time."""
        scores = chain.values(inputs, objectives.layer)
        margins = (
            (np.tensordot(scores, objectives.directions, (1, 2)) + objectives.constants)
            .min(axis=2)
            .max(axis=1)
        )
        self._offers += 1
        if not len(margins) or (margins.max() < 0 and self._offers < 2 * (self._climbs + 1) ** 2):
            return
        starts = np.tile(self.region.lower, (min(len(margins), 8), 1))
        starts[:, chain.moving] = inputs[np.argsort(-margins)[: len(starts)]]
        (point, margin), self._climbs = pgd(self._queries, starts, self._deadline), self._climbs + 1
        if margin > self._margin:
            self.point, self._margin = point, margin
            self.is_a_solution = margin >= 0 or any(query.may_be_solved_by(point) for query in self._queries)


def _split_inputs(
    chain: ReluChain, objectives: Objectives, incumbent: _Incumbent, deadline: Deadline
) -> float:
    search = InputSearch(chain, objectives, incumbent.region.whole[chain.moving])
    while search.is_open and not (incumbent.is_a_solution or deadline.expired()):
        incumbent.offer(chain, objectives, search.advance())
    return search.bound()


def _split_phases(
    chain: ReluChain, objectives: Objectives, incumbent: _Incumbent, deadline: Deadline
) -> float:
    """By turns on the scores and on the hidden neurons, with more nodes each time."""
    bounds = np.full(len(objectives.constants), np.inf)
    for turn in itertools.count():
        nodes_a_bound, left = _FIRST_NODES_A_BOUND * _GROWTH**turn, np.flatnonzero(bounds >= 0)
        cost_to_refine = 2 * nodes_a_bound * sum(layer.n_relus for layer in chain.layers[1:])
        search, forecast = (
            PhaseSearch(chain, objectives.take(left), _STEPS_A_NODE, deadline.expired),
            _Forecast(),
        )
        while True:
            incumbent.offer(chain, objectives, search.points)
            n_open, count = search.close_below(0.0), int(search.n_nodes.sum())
            is_over = (
                not n_open.any()
                or search.highest_closed >= 0
                or incumbent.is_a_solution
                or deadline.expired()
            )
            # With nothing to refine, the other way on is a MILP, whose cuts suit wide, shallow networks.
            patience = cost_to_refine or _HOPELESS * forecast.nodes_in(deadline.remaining())
            if is_over or (
                forecast.update(count, search.bounds().max()) > patience
                and count > _LEAST_SHARE * cost_to_refine
            ):
                break
            at_once = max(lines_at_a_time(chain) // 4, count // 16)
            search.branch(np.full(len(n_open), 1 + at_once // np.count_nonzero(n_open)))
        bounds[left] = np.minimum(bounds[left], search.bounds())
        if is_over or not cost_to_refine:
            break
        chain = refined(chain, nodes_a_bound, deadline.sooner(_SHARE_TO_REFINE * deadline.remaining()))
        incumbent.region.keep(chain)
    return float(bounds.max())


class _Forecast:
    """A search's bound falls by much the same each time that its nodes double."""

    def __init__(self) -> None:
        self._started, self._count = clock.now(), 0
        self._checked, self._needed = (0, np.inf), 0.0

    def update(self, count: int, bound: float) -> float:
        """How many nodes a proof will take; 0 until that can be told."""
        (earlier_count, earlier_bound), self._count = self._checked, count
        if count >= max(2 * earlier_count, _FIRST_NODES):
            doublings = min(bound / max(earlier_bound - bound, 1e-300), 100.0)
            self._checked, self._needed = (count, bound), count * 2**doublings * (earlier_count > 0)
        return self._needed

    def nodes_in(self, seconds: float) -> float:
        return min(seconds, _LONGEST_FORECAST) * self._count / max(clock.now() - self._started, 1e-9)
