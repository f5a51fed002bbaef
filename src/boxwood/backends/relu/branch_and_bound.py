"""Branch and bound as a backend: on the inputs where few of them move, and otherwise on ReLU phases."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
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
_QUERIES_AT_A_TIME = 64
"""Every sub-problem holds a line for each query, so memory grows with them."""
_STEPS_A_NODE = 4
_FIRST_NODES_A_BOUND, _GROWTH, _SHARE_TO_REFINE = 32, 4, 0.85
_FIRST_NODES, _LEAST_SHARE = 128, 0.02
"""A search is not judged on fewer nodes, or on a smaller share of what the alternative costs."""
_SMALL_MILP, _NODES_BEFORE_A_SMALL_MILP = 4096, 1000
"""Its size is open ReLUs x variables."""
_HOPELESS, _LONGEST_FORECAST = 10, 3600.0
_CLIMBERS = 8
_STUCK = "branching cannot decide it, but a solver may"


@dataclass(frozen=True)
class BranchBackend:
    """Before a MILP solver, it gives up what that does better: small problems, and one wide layer."""

    is_before_a_solver: bool = False
    name = "branch"

    def accepts(self, query: Any) -> bool:
        return isinstance(query, NetworkQuery | Disjunction)

    def solve(self, query: NetworkQuery | Disjunction, deadline: Deadline) -> Answer:
        queries = query.queries if isinstance(query, Disjunction) else [query]
        if queries[0].region.bounds.may_overflow:
            return Answer(Status.UNKNOWN, reason=TOO_WIDE)
        bound = -np.inf
        for start in range(0, len(queries), _QUERIES_AT_A_TIME):
            if (chain := queries[0].region.chain(deadline.expired)) is None or (start and deadline.expired()):
                return Answer(Status.UNKNOWN, reason=TIME_LIMIT)
            search = _Search(queries[start : start + _QUERIES_AT_A_TIME], chain, deadline)
            has_few_inputs = 0 < len(chain.moving) <= _FEW_INPUTS
            own = search.split_inputs() if has_few_inputs else search.split_phases(self.is_before_a_solver)
            if search.solution is not None:
                return Answer(Status.FOUND, search.solution)
            bound = float(np.maximum(bound, own))
        if bound < 0:
            return Answer(Status.NONE)
        return Answer(Status.UNKNOWN, reason=TIME_LIMIT if deadline.expired() else _STUCK, bound=bound)


class _Search:
    """Each way to split returns a bound on the margins of all the queries, unless it has set `solution`."""

    def __init__(self, queries: Sequence[NetworkQuery], chain: ReluChain, deadline: Deadline) -> None:
        self._queries, self._region, self._deadline = queries, queries[0].region, deadline
        self._chain = chain
        self._objectives = Objectives(len(self._chain.layers) - 1, *stacked(queries))
        self.solution: Floats | None = None
        self._best_margin, self._n_offers, self._n_climbs = -np.inf, 0, 0

    def split_inputs(self) -> float:
        search = InputSearch(self._chain, self._objectives, self._region.whole[self._chain.moving])
        while search.is_open and self._may_go_on():
            self._offer(search.advance(self._deadline.expired))
        return search.bound()

    def split_phases(self, may_give_up: bool) -> float:
        """By turns on the scores and on the hidden neurons, with more nodes each time."""
        bounds, deadline = np.full(len(self._queries), np.inf), self._deadline
        n_open = sum(int(relaxation.is_open.sum()) for relaxation in self._region.bounds.relaxations)
        is_small = may_give_up and n_open * (n_open + len(self._chain.moving)) <= _SMALL_MILP
        for turn in itertools.count():
            nodes_a_bound, left = _FIRST_NODES_A_BOUND * _GROWTH**turn, np.flatnonzero(bounds >= 0)
            cost = 2 * nodes_a_bound * sum(layer.n_relus for layer in self._chain.layers[1:])
            search = PhaseSearch(self._chain, self._objectives.take(left), _STEPS_A_NODE, deadline.expired)
            patience = _NODES_BEFORE_A_SMALL_MILP if is_small else cost or (None if may_give_up else np.inf)
            is_over = self._branch_while_promising(search, patience)
            bounds[left] = np.minimum(bounds[left], search.bounds())
            if is_over or is_small or not cost:
                break
            self._chain = refined(
                self._chain, nodes_a_bound, deadline.sooner(_SHARE_TO_REFINE * deadline.remaining())
            )
            self._region.keep(self._chain)
        return float(bounds.max())

    def _branch_while_promising(self, search: PhaseSearch, patience: float | None) -> bool:
        """False if it would take more than `patience` nodes; with None, far more than there is time for."""
        started, checked, needed = clock.now(), (0, np.inf), 0.0
        while True:
            self._offer(search.points)
            n_open, count = search.close_below(0.0), int(search.n_nodes.sum())
            if not n_open.any() or search.highest_closed >= 0 or not self._may_go_on():
                return True
            if count >= max(2 * checked[0], _FIRST_NODES):
                # The bound falls by much the same each time that the nodes double.
                bound = search.bounds().max()
                doublings = min(bound / max(checked[1] - bound, 1e-300), 100.0)
                checked, needed = (count, bound), count * 2**doublings
            if patience is None:
                seconds = min(self._deadline.remaining(), _LONGEST_FORECAST)
                if needed * (clock.now() - started) > _HOPELESS * seconds * count:
                    return False
            elif needed > patience and count > _LEAST_SHARE * patience:
                return False
            at_once = max(lines_at_a_time(self._chain) // 4, count // 16)
            search.branch(np.full(len(n_open), 1 + min(at_once, count) // np.count_nonzero(n_open)))

    def _may_go_on(self) -> bool:
        return self.solution is None and not self._deadline.expired()

    def _offer(self, inputs: Floats) -> None:
        """PGD climbs from the best of the chain's inputs, ever more rarely unless one is a solution."""
        (last, directions, constants), self._n_offers = self._objectives, self._n_offers + 1
        entries = np.tensordot(self._chain.values(inputs, last), directions, (1, 2)) + constants
        margins = entries.min(axis=2).max(axis=1)
        if not len(margins) or (margins.max() < 0 and self._n_offers < 4 * (self._n_climbs + 1) ** 2):
            return
        starts = np.tile(self._region.lower, (min(len(margins), _CLIMBERS), 1))
        starts[:, self._chain.moving] = inputs[np.argsort(-margins)[: len(starts)]]
        (point, margin), self._n_climbs = pgd(self._queries, starts, self._deadline), self._n_climbs + 1
        if margin > self._best_margin:
            self._best_margin = margin
            if margin >= 0 or any(query.may_be_solved_by(point) for query in self._queries):
                self.solution = point
