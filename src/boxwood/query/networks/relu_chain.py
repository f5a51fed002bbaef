"""A network on a box, reduced to dense or sparse layers of ReLUs and linear neurons.

Inputs that cannot move go into the first bias, and neurons that are never active are dropped. The maximum of
a window is built from pairs, as `max(a, b) = b + relu(a - b)`.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from boxwood.arrays import Floats, Ints
from boxwood.model.network import Matrix, own_rounding_for, picking
from boxwood.query.networks.crown import CrownBounds, LayerRelaxation

_LEAST_DENSITY = 0.04
"""Below this, a sparse product is the faster."""
_ALWAYS_DENSE, _NEVER_DENSE = 20_000, 1 << 22


class Layer(NamedTuple):
    """Its first `n_relus` neurons are ReLUs that the box leaves open. The others pass their value on."""

    weights: Matrix
    bias: Floats
    error_weights: Matrix
    error_bias: Floats
    """These give the rounding error, from the magnitudes of the layer's inputs."""
    low: Floats
    high: Floats
    """Of each neuron, before any ReLU."""
    n_relus: int

    def taking(self, neurons: Ints, inputs: Ints) -> "Layer":
        weights = _packed(self.weights[neurons][:, inputs])
        error_weights = _packed(self.error_weights[neurons][:, inputs])
        bias, error_bias = self.bias[neurons], self.error_bias[neurons]
        low, high = self.low[neurons], self.high[neurons]
        return Layer(weights, bias, error_weights, error_bias, low, high, self.n_relus)


@dataclass(frozen=True, eq=False)
class ReluChain:
    layers: list[Layer]
    """The last gives the scores."""
    moving: Ints
    """The network's inputs that are the chain's."""
    lower: Floats
    upper: Floats
    groups: list[Ints]
    own_rounding: float

    @classmethod
    def of(cls, bounds: CrownBounds, is_late: Callable[[], bool]) -> Self | None:
        network, lower, upper = bounds.network, bounds.lower, bounds.upper
        moving = np.flatnonzero(lower < upper)
        fixed = np.where(lower < upper, 0.0, lower)
        # `merge` gives the network's inputs, or its activations, from the chain's last layer so far.
        merge, layers = picking(moving, len(lower)).T, list[Layer]()
        for depth, affine in enumerate(network.layers):
            if is_late():
                return None
            error_weights = network.relative_error(depth) * (affine.weight_sizes @ merge)
            errors = error_weights, network.error(depth, np.abs(fixed))
            high = np.full(len(affine.bias), np.inf)
            layer = Layer(affine.weights @ merge, affine.apply(fixed), *errors, -high, high, 0)
            if depth == len(bounds.relaxations):
                layers.append(layer)
                break
            merge = _add_maxima(layers, layer, bounds.relaxations[depth])
            fixed = np.zeros(merge.shape[0])
        groups = [np.searchsorted(moving, np.intersect1d(group, moving)) for group in bounds.groups]
        groups = [group for group in groups if len(group) > 1]
        own_rounding = own_rounding_for(max(max(layer.weights.shape) for layer in layers), len(layers))
        for depth, layer in enumerate(layers):
            error_weights = layer.error_weights + own_rounding * abs(layer.weights)
            error_bias = layer.error_bias + own_rounding * np.abs(layer.bias)
            layers[depth] = layer._replace(error_weights=error_weights, error_bias=error_bias)
        return cls(layers, moving, lower[moving], upper[moving], groups, own_rounding).reduced()

    def reduced(self) -> Self:
        """Without the ReLUs that their bounds decide."""
        layers, inputs = [], np.arange(len(self.moving))
        for layer in self.layers:
            relus = np.arange(layer.n_relus)
            low, high = layer.low[relus], layer.high[relus]
            is_open = (low < 0) & (high > 0)
            passing = [*relus[(low >= 0) & (high > 0)], *range(layer.n_relus, len(layer.bias))]
            neurons = np.array([*relus[is_open], *passing], dtype=np.intp)
            layers.append(layer.taking(neurons, inputs)._replace(n_relus=int(is_open.sum())))
            inputs = neurons
        return replace(self, layers=layers)

    @cached_property
    def first_relu(self) -> Ints:
        """Where each layer's ReLUs start, among all."""
        return np.cumsum([0, *(layer.n_relus for layer in self.layers)])

    @cached_property
    def widest(self) -> int:
        return max(1, len(self.moving), *(len(layer.bias) for layer in self.layers))

    def values(self, inputs: Floats, last: int) -> Floats:
        """Of that layer, before its ReLUs, with no rounding error."""
        for depth, layer in enumerate(self.layers[: last + 1]):
            inputs = times(inputs, layer.weights.T) + layer.bias
            relus = inputs[:, : layer.n_relus * (depth < last)]
            np.maximum(relus, 0, out=relus)
        return inputs

    def narrowed(self, depth: int, low: Floats, high: Floats) -> Self:
        """With further bounds on that layer's ReLUs."""
        layer, layers = self.layers[depth], self.layers.copy()
        layers[depth] = layer._replace(low=layer.low.copy(), high=layer.high.copy())
        layers[depth].low[: len(low)] = np.fmax(layer.low[: len(low)], low)
        layers[depth].high[: len(high)] = np.fmin(layer.high[: len(high)], high)
        return replace(self, layers=layers).reduced()


def times(rows: Floats, matrix: Matrix) -> Floats:
    return np.ascontiguousarray(rows @ matrix)


def _add_maxima(layers: list[Layer], values: Layer, relaxation: LayerRelaxation) -> Matrix:
    """Adds layers that halve each window's contenders, and returns what makes the activations of the last."""
    # The contenders are listed window by window, each as a linear form of the last layer. The constant 0 is
    # the last of its window, so that a ReLU is `0 + relu(a - 0)`, which needs no neuron for the 0.
    window, place = np.nonzero(relaxation.contenders)
    forms = picking(relaxation.activations.windows[window, place], len(values.bias))
    lows, highs = relaxation.lows[window, place], relaxation.highs[window, place]
    while True:
        is_first = (np.arange(len(window)) - np.searchsorted(window, window)) % 2 == 0
        first, second = np.flatnonzero(is_first), np.flatnonzero(~is_first)
        last = np.append(first[1:], len(window)) - 1
        passed = last[np.diff(forms.indptr)[last] > 0]
        neurons = sparse.vstack([forms[second - 1] - forms[second], forms[passed]], format="csr")
        low = np.concatenate([np.nextafter(lows[second - 1] - highs[second], -np.inf), lows[passed]])
        high = np.concatenate([np.nextafter(highs[second - 1] - lows[second], np.inf), highs[passed]])
        errors = abs(neurons) @ values.error_weights, abs(neurons) @ values.error_bias
        layers.append(Layer(neurons @ values.weights, neurons @ values.bias, *errors, low, high, len(second)))
        forms = picking(np.cumsum(is_first)[np.concatenate([second, passed])] - 1, len(first)).T.tocsr()
        window, lows, highs = window[first], *(np.maximum(end[first], end[last]) for end in (lows, highs))
        if len(window) == len(relaxation.low):
            return forms
        same, zeros = sparse.eye_array(len(low), format="csr"), np.zeros(len(low))
        values = Layer(same, zeros, 0 * same, zeros, zeros, zeros, 0)


def _packed(matrix: Matrix) -> Matrix:
    size = matrix.shape[0] * matrix.shape[1]
    is_thin = size > _NEVER_DENSE or (size > _ALWAYS_DENSE and matrix.size < _LEAST_DENSITY * size)
    if sparse.issparse(matrix) and is_thin:
        return sparse.csr_array(matrix)
    return np.ascontiguousarray(matrix.toarray() if sparse.issparse(matrix) else matrix)
