"""Branch and bound on ReLU phases, best first, for several objectives at once.

A node fixes some ReLUs as active or inactive. It starts from its parent's multipliers, and branches on the
ReLU whose chord adds most to its bound (Bunel et al., 2020).
"""

from collections.abc import Callable

import numpy as np

from boxwood.arrays import Floats, Ints
from boxwood.backends.relu.dual import Dual, Multipliers, Objectives
from boxwood.backends.relu.propagation import lines_at_a_time, whole_box
from boxwood.query.networks.relu_chain import ReluChain

_ROOT_STEPS = np.geomspace(0.5, 0.1, 6)
_NODE_STEP = 0.2
_MOST_BYTES = 1 << 28
"""Past this, the nodes that are nearest to a proof go first, so that few more are kept."""


class PhaseSearch:
    def __init__(
        self, chain: ReluChain, objectives: Objectives, steps: int, is_late: Callable[[], bool]
    ) -> None:
        """Each node gets this many steps on its multipliers."""
        self._step_sizes = np.geomspace(_NODE_STEP, _NODE_STEP / steps, steps)
        self._chain, self._objectives, self._is_late = chain, objectives, is_late
        self._root, count = whole_box(chain), len(objectives.constants)
        first = Multipliers.first(chain, self._root, np.arange(count), objectives)
        fields = [(name, np.float32, own.shape[1:]) for name, own in first._asdict().items()]
        self._states = np.zeros(count, [("phase", np.int8, first.alpha.shape[1:]), *fields])
        self._states["alpha"], self._states["weights"] = first.alpha, first.weights
        self._nodes = np.zeros(count, [("objective", np.intp), ("bound", np.float64), ("branch", np.intp)])
        self._nodes["objective"], self._nodes["bound"] = np.arange(count), np.inf
        self._open, self._free, self._closed = np.arange(count), np.arange(0), np.full(count, -np.inf)
        self.n_nodes = np.zeros(count, np.intp)
        self.reached, self.points = np.full(count, -np.inf), np.tile(chain.lower, (count, 1))
        """Each objective's best value so far, and the inputs that give it."""
        self._evaluate(self._open, _ROOT_STEPS)

    def bounds(self) -> Floats:
        """No objective is higher."""
        bounds, nodes = self._closed.copy(), self._nodes[self._open]
        np.maximum.at(bounds, nodes["objective"], nodes["bound"])
        return bounds

    def close_below(self, enough: Floats | float) -> Ints:
        """Also closes the nodes that have no ReLU left. Returns how many nodes each objective has open."""
        nodes = self._nodes[self._open]
        closes = (nodes["bound"] < np.broadcast_to(enough, self._closed.shape)[nodes["objective"]]) | (
            nodes["branch"] < 0
        )
        np.maximum.at(self._closed, nodes["objective"][closes], nodes["bound"][closes])
        self._open, self._free = self._open[~closes], np.concatenate([self._free, self._open[closes]])
        return np.bincount(nodes["objective"][~closes], minlength=len(self._closed))

    @property
    def highest_closed(self) -> float:
        return float(self._closed.max())

    def branch(self, counts: Ints) -> None:
        """On this many nodes of each objective."""
        nodes, is_full = self._nodes[self._open], len(self._open) * self._states.itemsize > _MOST_BYTES
        order = np.lexsort([nodes["bound"] * (1 if is_full else -1), nodes["objective"]])
        objective = nodes["objective"][order]
        parents = self._open[
            order[np.arange(len(order)) - np.searchsorted(objective, objective) < counts[objective]]
        ]
        if len(self._free) < len(parents):
            self._free = np.concatenate([self._free, len(self._nodes) + np.arange(len(self._nodes))])
            self._nodes, self._states = (np.concatenate([own, own]) for own in (self._nodes, self._states))
        siblings, self._free = np.split(self._free, [len(parents)])
        self._nodes[siblings], self._states[siblings] = self._nodes[parents], self._states[parents]
        relus = self._nodes["branch"][parents]
        self._states["phase"][parents, relus], self._states["phase"][siblings, relus] = 1, -1
        self._open = np.concatenate([self._open, siblings])
        self._evaluate(np.concatenate([parents, siblings]), self._step_sizes)

    def _evaluate(self, nodes: Ints, step_sizes: Floats) -> None:
        """A node that is not reached in time keeps its parent's bound."""
        for part in np.array_split(nodes, -(-len(nodes) // (2 * lines_at_a_time(self._chain)))):
            if not self._is_late():
                self._evaluate_together(part, step_sizes)

    def _evaluate_together(self, at: Ints, step_sizes: Floats) -> None:
        nodes, states, chain = self._nodes[at], self._states[at], self._chain
        objectives, phase = self._objectives.take(nodes["objective"]), states["phase"]
        low = np.where(phase > 0, 0.0, self._root.low[:, : phase.shape[1]])
        high = np.where(phase < 0, 0.0, self._root.high[:, : phase.shape[1]])
        multipliers = Multipliers(*(states[name].astype(np.float64) for name in Multipliers._fields))
        dual = Dual(
            chain, self._root._replace(low=low, high=high), np.arange(len(at)), objectives, multipliers
        )
        bounds, on_relus = np.fmin(nodes["bound"], dual.bound()), np.zeros_like(low)
        for size in step_sizes:
            dual.step(size, size * phase.any())
            bounds = np.fmin(bounds, dual.bound())
            on_relus += dual.on_relus
            if self._is_late():
                break
        with np.errstate(all="ignore"):  # a ReLU that uses no chord still has to be branched on in the end
            intercepts = (np.maximum(on_relus, 0) + 1e-6 * np.abs(on_relus)) * -low * high / (high - low)
        scores = np.where(phase == 0, intercepts, -1.0)
        nodes["bound"] = bounds
        nodes["branch"] = np.where((phase == 0).any(axis=1), scores.argmax(axis=1), -1) if phase.size else -1
        for name, values in multipliers._asdict().items():
            states[name] = values
        self._nodes[at], self._states[at] = nodes, states
        self.n_nodes += np.bincount(nodes["objective"], minlength=len(self.n_nodes))
        values = objectives.entries(chain.values(dual.corner, objectives.layer)).min(axis=1)
        np.maximum.at(self.reached, nodes["objective"], values)
        is_best = values == self.reached[nodes["objective"]]
        self.points[nodes["objective"][is_best]] = dual.corner[is_best]
