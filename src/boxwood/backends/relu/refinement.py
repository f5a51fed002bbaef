"""Tighter bounds on hidden neurons, each by a branch and bound of its own.

A loose bound in an early layer loosens all the later ones, and no branching on the scores repairs that. A
neuron's own search is small, and often shows that its ReLU has one phase, which takes it out of every later
search.
"""

import numpy as np

from boxwood.arrays import Floats, Ints
from boxwood.backends.base import Deadline
from boxwood.backends.relu.phases import PhaseSearch
from boxwood.backends.relu.propagation import both_ends, narrow_by_crown, whole_box
from boxwood.query.networks.relu_chain import ReluChain

_NEURONS_AT_A_TIME = 256
_CLOSE = 0.01
"""A bound within this share of the neuron's range of a value that is reached is left as it is."""


def refined(chain: ReluChain, nodes_a_bound: int, deadline: Deadline) -> ReluChain:
    """If it gets late, as far as it came."""
    for depth in range(1, len(chain.layers) - 1):
        narrow_by_crown(chain, domains := whole_box(chain), depth, deadline.expired)
        relus = slice(*chain.first_relu[depth : depth + 2])
        chain = chain.narrowed(depth, domains.low[0, relus], domains.high[0, relus])
        bounds = np.full((chain.layers[depth].n_relus, 2), np.inf)
        starts = range(0, len(bounds), _NEURONS_AT_A_TIME)
        for done, start in enumerate(starts):
            # Early layers matter most, so they may take more than an even share of the time.
            share = 1 / (len(starts) - done) / (len(chain.layers) - 1 - depth) ** 0.5
            part = np.arange(len(bounds))[start : start + _NEURONS_AT_A_TIME]
            if not deadline.expired():
                own = deadline.sooner(share * deadline.remaining())
                bounds[part] = _search(chain, depth, part, nodes_a_bound, own)
        chain = chain.narrowed(depth, -bounds[:, 1], bounds[:, 0])
        if deadline.expired():
            break
    return chain


def _search(chain: ReluChain, depth: int, neurons: Ints, nodes_a_bound: int, deadline: Deadline) -> Floats:
    """For each neuron, a bound on its value and one on the negative of that."""
    search, layer = (
        PhaseSearch(chain, both_ends(chain, depth, neurons), 1, deadline.expired),
        chain.layers[depth],
    )
    known = np.column_stack([layer.high[neurons], -layer.low[neurons]])
    reach = np.asarray(abs(chain.layers[depth + 1].weights).sum(axis=0))[neurons, None]
    while True:
        bounds = np.minimum(search.bounds().reshape(-1, 2), known)
        width, goal = bounds.sum(axis=1, keepdims=True), np.maximum(search.reached.reshape(-1, 2), 0)
        is_stable = (bounds <= 0).any(axis=1, keepdims=True)
        n_open = search.close_below(np.where(is_stable, np.inf, goal + _CLOSE * width * (goal > 0)).ravel())
        # The chord's intercept falls with one end in proportion to the square of the other.
        with np.errstate(all="ignore"):
            worth = reach * (bounds[:, ::-1] / width) ** 2 * (bounds - goal)
        worth = np.where(n_open > 0, np.nan_to_num(worth.ravel()).clip(0) + 1e-300, 0.0)
        budget = nodes_a_bound * len(worth) - search.n_nodes.sum()
        if deadline.expired() or budget <= 0 or not worth.any():
            return np.asarray(bounds)
        # Each search's share of the nodes follows its worth, and all of them grow by a part at a time.
        due = (search.n_nodes[worth > 0].sum() * 1.15 + 64) * worth / worth.sum()
        search.branch(np.ceil(np.minimum(due - search.n_nodes, 1 + search.n_nodes / 4) / 2).astype(np.intp))
