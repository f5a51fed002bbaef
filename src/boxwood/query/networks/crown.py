"""CROWN bounds on a network's values over a box, which hold for the library's rounded arithmetic.

Each activation lies between two linear functions of its window. Substituting those, layer by layer, back
to the input turns a bound on any score into one linear function, whose maximum is at a corner of the box
(CROWN: Zhang et al., 2018).
A layer's rounding error is one more input of that layer, which takes its worst value.
"""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
from scipy import sparse

from boxwood.arrays import Bools, Floats, Ints
from boxwood.model.network import Activations, Matrix, Network

_COEFFICIENTS_AT_A_TIME = 1 << 21


class LayerRelaxation:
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
        self.ceiling_offset = runner_up - slope * top_low
        # From below: any place of the window, and best the one with the highest middle.
        middles = np.where(self.contenders, self.lows + self.highs, -np.inf)
        self._shares = is_top * slope[:, None], places == middles.argmax(axis=1)[:, None]
        self.magnitude = np.maximum(self.high, -np.where(self.contenders, self.lows, np.inf).min(axis=1))

    @cached_property
    def ceiling_then_floor(self) -> Matrix:
        both = Activations(np.tile(self.activations.windows, (2, 1)))
        return both.matrix(np.vstack(self._shares), self.n_values)

    def matrix(self, shares: Floats) -> Matrix:
        return self.activations.matrix(shares, self.n_values)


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
        self.network, self.lower, self.upper, self.groups = network, lower, upper, groups
        self.errors: list[Floats] = []
        self.relaxations: list[LayerRelaxation] = []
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
        return self._substitute(directions, len(self.relaxations))

    def _relax(self, depth: int, low: Floats, high: Floats, is_late: Callable[[], bool]) -> LayerRelaxation:
        """Tighten the intervals of the neurons that leave an activation open, unless they are exact."""
        activations = self.network.activations[depth]
        relaxation = LayerRelaxation(activations, low, high)
        neurons = np.unique(activations.windows[relaxation.contenders & relaxation.is_open[:, None]])
        neurons = neurons[neurons >= 0]
        if (depth == 0 and not self.groups) or not len(neurons):
            return relaxation
        widest = max(max(layer.weights.shape) for layer in self.network.layers[: depth + 1])
        each = sparse.eye_array(len(low), format="csr")
        for part in np.array_split(neurons, 1 + len(neurons) * widest // _COEFFICIENTS_AT_A_TIME):
            if is_late():
                break
            high[part] = np.minimum(high[part], self._substitute(each[part], depth))
            low[part] = np.maximum(low[part], -self._substitute(-each[part], depth))
        return LayerRelaxation(activations, low, high)

    def _substitute(self, coefficients: Matrix, last: int) -> Floats:
        """Bound `coefficients @ (the results of layer last)` from above."""
        total, own_rounding = np.zeros(coefficients.shape[0]), self.network.own_rounding
        for depth in range(last, -1, -1):
            layer = self.network.layers[depth]
            total += coefficients @ layer.bias + _sizes(coefficients) @ self.errors[depth]
            coefficients = coefficients @ layer.weights
            if depth:
                relaxation, by_sign = self.relaxations[depth - 1], _by_sign(coefficients)
                doubt = own_rounding * relaxation.magnitude
                total += by_sign @ np.concatenate([relaxation.ceiling_offset + doubt, -doubt])
                coefficients = by_sign @ relaxation.ceiling_then_floor
        upper = self.upper.copy() if self.groups else self.upper
        for group in self.groups:
            in_group, upper[group] = coefficients[:, group], 0.0
            total += (in_group.toarray() if sparse.issparse(in_group) else in_group).max(axis=1)
        return np.asarray(total + _by_sign(coefficients) @ np.concatenate([upper, self.lower]))


# SciPy's own `abs` and comparisons sort a matrix's entries, which takes longer than its products.
def _sizes(matrix: Matrix) -> Matrix:
    if not sparse.issparse(matrix):
        return np.abs(matrix)
    matrix = sparse.csr_array(matrix)
    return sparse.csr_array((np.abs(matrix.data), matrix.indices, matrix.indptr), shape=matrix.shape)


def _by_sign(matrix: Matrix) -> Matrix:
    """Its positive entries, and to their right its negative ones."""
    if not sparse.issparse(matrix):
        return np.hstack([np.maximum(matrix, 0), np.minimum(matrix, 0)])
    (count, width), matrix = matrix.shape, sparse.csr_array(matrix)
    columns = matrix.indices + np.int32(width) * (matrix.data < 0)
    return sparse.csr_array((matrix.data, columns, matrix.indptr), shape=(count, 2 * width))
