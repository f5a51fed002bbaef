"""CROWN bounds on a network's values over a box, which hold for the library's rounded arithmetic.

Each activation lies between two linear functions of its window. Substituting those, layer by layer, back
to the input turns a bound on any score into one linear function, whose maximum is at a corner of the box
(CROWN: Zhang et al., 2018). alpha-CROWN (Xu et al., 2021) also optimises the lower functions' slopes.
A layer's rounding error is one more input of that layer, which takes its worst value.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from boxwood.arrays import Bools, Floats, Ints
from boxwood.model.network import Activations, Matrix, Network

_COEFFICIENTS_AT_A_TIME = 1 << 22
_ALPHA_STEPS = 40
_FIRST_STEP_SIZE, _STEP_DECAY = 0.5, 0.92


class Relaxation:
    """One layer of activations, given bounds on what goes into them. Arrays are activations x places."""

    def __init__(self, activations: Activations, low: Floats, high: Floats) -> None:
        self.activations, self.n_values = activations, len(low)
        self.lows, self.highs = activations.entries(low), activations.entries(high)
        self.low, self.high = self.lows.max(axis=1), self.highs.max(axis=1)
        places = np.arange(activations.windows.shape[1])
        is_surest = places == self.lows.argmax(axis=1)[:, None]
        self.contenders: Bools = is_surest | (self.highs > self.low[:, None])
        """The places that may hold the maximum. An activation with one is linear."""
        self.is_open: Bools = self.contenders.sum(axis=1) > 1

        # From above: the chord of `max(x, runner_up)`, for the `x` that may go highest.
        highs = np.where(self.contenders, self.highs, -np.inf)
        is_top = places == highs.argmax(axis=1)[:, None]
        runner_up, top_low = np.where(is_top, -np.inf, highs).max(axis=1), self.lows[is_top]
        runner_up = np.maximum(runner_up, top_low)
        self.others_high = np.where(is_top, runner_up[:, None], self.high[:, None])
        with np.errstate(invalid="ignore"):
            slope = np.where(runner_up > top_low, (self.high - runner_up) / (self.high - top_low), 1.0)
        self.ceiling = activations.matrix(is_top * slope[:, None], len(low))
        self.ceiling_offset = runner_up - slope * top_low
        # From below: any mean of the window. The place with the highest middle is a good start.
        middles = np.where(self.contenders, self.lows + self.highs, -np.inf)
        self.shares: Floats = (places == middles.argmax(axis=1)[:, None]).astype(np.float64)
        self.floor = self.floor_for(self.shares)
        self.magnitude = np.maximum(self.high, -np.where(self.contenders, self.lows, np.inf).min(axis=1))

    def floor_for(self, shares: Floats) -> Matrix:
        return self.activations.matrix(shares, self.n_values)


class _Substituted(NamedTuple):
    highest: Floats
    on_inputs: Matrix
    on_activations: list[Matrix]


class CrownBounds:
    """If `is_late()`, the remaining neurons keep their interval bounds, which are sound but wider."""

    def __init__(
        self,
        network: Network,
        lower: Floats,
        upper: Floats,
        is_late: Callable[[], bool],
        groups: Sequence[Ints] = (),
    ) -> None:
        self.network, self.lower, self.upper, self._groups = network, lower, upper, groups
        self.errors: list[Floats] = []
        self.relaxations: list[Relaxation] = []
        self.may_overflow = False
        """Then nothing here is a bound."""
        low, high = lower, upper
        for depth, layer in enumerate(network.layers):
            magnitude = np.maximum(high, -low)
            if not layer.growth * max(1.0, float(magnitude.max())) < float(np.finfo(np.float32).max) / 2:
                self.may_overflow = True
                return
            self.errors.append(network.error(depth, magnitude))
            if depth < len(network.activations):
                middle = layer.apply(low / 2 + high / 2)
                radius = abs(layer.weights) @ (high / 2 - low / 2) + self.errors[-1]
                relaxation = self._relax(depth, middle - radius, middle + radius, is_late)
                self.relaxations.append(relaxation)
                low, high = relaxation.low, relaxation.high

    def highest(self, directions: Floats) -> Floats:
        """For each line, an upper bound on `direction @ scores`."""
        if self.may_overflow:
            return np.full(len(directions), np.inf)
        return self._substitute(directions, len(self.relaxations), self._floors()).highest

    def alpha_crown(self, direction: Floats, enough: float, is_late: Callable[[], bool]) -> float:
        """A lower such bound, from floors optimised for this direction. Stops once it is below `enough`."""
        if self.may_overflow:
            return np.inf
        relaxations, best, step_size = self.relaxations, np.inf, _FIRST_STEP_SIZE
        shares, floors = [relaxation.shares.copy() for relaxation in relaxations], self._floors()
        for _ in range(_ALPHA_STEPS):
            found = self._substitute(direction[None], len(relaxations), floors)
            best = min(best, float(found.highest[0]))
            if best < enough or is_late() or not any(relaxation.is_open.any() for relaxation in relaxations):
                break
            # Run the relaxed network at the corner that gives the bound. Where a floor lies below its
            # activation's real maximum there, move it towards the place that has the maximum.
            values = np.where(found.on_inputs[0] > 0, self.upper, self.lower)
            for depth, relaxation in enumerate(relaxations):
                values = self.network.layers[depth].apply(values)
                uses_floor = found.on_activations[depth][0] < 0
                moves = relaxation.is_open & uses_floor
                entries = np.where(relaxation.contenders, relaxation.activations.entries(values), -np.inf)[
                    moves
                ]
                shares[depth][moves] *= 1 - step_size
                shares[depth][np.flatnonzero(moves), entries.argmax(axis=1)] += step_size
                above = relaxation.ceiling @ values + relaxation.ceiling_offset
                values = np.where(uses_floor, floors[depth] @ values, above)
                floors[depth] = relaxation.floor_for(shares[depth])
            step_size *= _STEP_DECAY
        return best

    def _floors(self) -> list[Matrix]:
        return [relaxation.floor for relaxation in self.relaxations]

    def _relax(self, depth: int, low: Floats, high: Floats, is_late: Callable[[], bool]) -> Relaxation:
        """Tighten the intervals of the neurons that leave an activation open, unless they are exact."""
        activations = self.network.activations[depth]
        relaxation = Relaxation(activations, low, high)
        neurons = np.unique(activations.windows[relaxation.contenders & relaxation.is_open[:, None]])
        neurons = neurons[neurons >= 0]
        if (depth == 0 and not self._groups) or not len(neurons):
            return relaxation
        widest = max(max(layer.weights.shape) for layer in self.network.layers[: depth + 1])
        each = sparse.eye_array(len(low), format="csr")
        for part in np.array_split(neurons, 1 + len(neurons) * widest // _COEFFICIENTS_AT_A_TIME):
            if is_late():
                break
            high[part] = np.minimum(high[part], self._substitute(each[part], depth, self._floors()).highest)
            low[part] = np.maximum(low[part], -self._substitute(-each[part], depth, self._floors()).highest)
        return Relaxation(activations, low, high)

    def _substitute(self, coefficients: Matrix, last: int, floors: list[Matrix]) -> _Substituted:
        """Bound `coefficients @ (the results of layer last)` from above. Sparse coefficients stay sparse."""
        total, on_activations = np.zeros(coefficients.shape[0]), list[Matrix]()
        for depth in range(last, -1, -1):
            layer = self.network.layers[depth]
            total += coefficients @ layer.bias + abs(coefficients) @ self.errors[depth]
            coefficients = coefficients @ layer.weights
            rising = coefficients * (coefficients > 0)
            falling = coefficients - rising
            if depth:
                activations = self.relaxations[depth - 1]
                total += rising @ activations.ceiling_offset
                total += abs(coefficients) @ activations.magnitude * self.network.own_rounding
                on_activations.insert(0, coefficients)
                coefficients = rising @ activations.ceiling + falling @ floors[depth - 1]
        upper = self.upper.copy() if self._groups else self.upper
        for group in self._groups:
            own, upper[group] = coefficients[:, group], 0.0
            total += (own.toarray() if sparse.issparse(own) else own).max(axis=1)
        return _Substituted(total + rising @ upper + falling @ self.lower, coefficients, on_activations)
