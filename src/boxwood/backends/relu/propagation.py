"""Bounds on every neuron in some boxes, a layer at a time, and the rounding errors that follow from them."""

from collections.abc import Callable

import numpy as np

from boxwood.arrays import Floats, Ints
from boxwood.backends.relu.dual import Domains, Dual, Objectives
from boxwood.query.networks.relu_chain import ReluChain, times

_VALUES_AT_A_TIME = 1 << 16


def lines_at_a_time(chain: ReluChain) -> int:
    """Enough to outweigh Python, and few enough to stay in the processor's cache."""
    return max(32, _VALUES_AT_A_TIME // chain.widest)


def both_ends(chain: ReluChain, depth: int, neurons: Ints) -> Objectives:
    """For each neuron in turn, its value and the negative of that."""
    directions = np.zeros((len(neurons), 2, len(chain.layers[depth].bias)))
    directions[np.arange(len(neurons)), :, neurons] = 1, -1
    return Objectives(depth, directions.reshape(2 * len(neurons), 1, -1), np.zeros((2 * len(neurons), 1)))


def whole_box(chain: ReluChain) -> Domains:
    low = np.concatenate([layer.low[: layer.n_relus] for layer in chain.layers])
    high = np.concatenate([layer.high[: layer.n_relus] for layer in chain.layers])
    return propagate(
        chain, Domains(chain.lower[None].copy(), chain.upper[None].copy(), low[None], high[None], [])
    )


def propagate(
    chain: ReluChain, domains: Domains, narrow: Callable[[Domains, int], None] | None = None
) -> Domains:
    """By intervals, in place. `narrow` may improve a layer's bounds before the next layer uses them."""
    domains, low, high = domains._replace(errors=[]), domains.lower, domains.upper
    for depth, layer in enumerate(chain.layers):
        domains.errors.append(times(np.maximum(high, -low), layer.error_weights.T) + layer.error_bias)
        if depth == len(chain.layers) - 1:
            break
        middle = times(low / 2 + high / 2, layer.weights.T) + layer.bias
        radius = times(high / 2 - low / 2, abs(layer.weights).T) + domains.errors[-1]
        low, high = np.maximum(middle - radius, layer.low), np.minimum(middle + radius, layer.high)
        own_low, own_high = (own[:, slice(*chain.first_relu[depth : depth + 2])] for own in domains[2:4])
        np.maximum(own_low, low[:, : layer.n_relus], out=own_low)
        np.minimum(own_high, high[:, : layer.n_relus], out=own_high)
        if narrow is not None:
            narrow(domains, depth)
        low[:, : layer.n_relus], high[:, : layer.n_relus] = np.maximum(own_low, 0), np.maximum(own_high, 0)
    return domains


def narrow_by_crown(
    chain: ReluChain, domains: Domains, depth: int, is_late: Callable[[], bool], slopes: Floats | None = None
) -> None:
    """The open ReLUs of one layer. `slopes` gets how fast each one's bounds change with each input."""
    first, end = chain.first_relu[depth : depth + 2]
    domain, neuron = np.nonzero((domains.low[:, first:end] < 0) & (domains.high[:, first:end] > 0))
    for start in range(0, len(domain), count := lines_at_a_time(chain) // 2):
        if is_late():
            return
        own, neurons = domain[start : start + count], neuron[start : start + count]
        dual = Dual(chain, domains, own.repeat(2), both_ends(chain, depth, neurons))
        bounds, at = dual.bound(), (own, first + neurons)
        domains.low[at], domains.high[at] = (
            np.fmax(domains.low[at], -bounds[1::2]),
            np.fmin(domains.high[at], bounds[::2]),
        )
        if slopes is not None:
            slopes[at] = np.abs(dual.on_inputs[::2]) + np.abs(dual.on_inputs[1::2])
