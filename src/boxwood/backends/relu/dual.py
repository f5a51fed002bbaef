"""Upper bounds on linear functions of a layer, many at a time, and the ascent that tightens them.

Going back from the layer, each ReLU is replaced by its chord if its coefficient is positive, and otherwise by
a line through 0 of slope `alpha` (alpha-CROWN: Xu et al., 2021). A multiplier `beta` holds each ReLU's input
to its bounds, which is how a fixed phase enters (beta-CROWN: Wang et al., 2021). Any `alpha` in [0, 1] and
any `beta` give a bound. Its gradient is the relaxed network's run at the corner where the bound is reached.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from boxwood.arrays import Floats, Ints
from boxwood.compiled import entry_point, kernel
from boxwood.compiled.workspace import Workspace
from boxwood.query.networks.relu_chain import ReluChain, times

_MOMENTUM, _SQUARE_MOMENTUM = 0.7, 0.95
_WEIGHT_STEP, _LEAST_WEIGHT = 4.0, 1e-4


class Domains(NamedTuple):
    """Sub-problems, one a line. An array of one line holds for them all."""

    lower: Floats
    upper: Floats
    """Of the inputs."""
    low: Floats
    high: Floats
    """Of the ReLUs' inputs. A fixed phase is a bound of 0."""
    errors: list[Floats]
    """For each layer, of its neurons."""


@dataclass(frozen=True, eq=False)
class _Lines(Workspace):
    """One line for each function that is bounded, unless it says otherwise."""

    domain: Ints
    total: Floats
    alpha: Floats
    beta: Floats
    on_relus: Floats
    """The coefficients of the ReLUs' outputs."""
    at_relus: Floats
    """The ReLUs' inputs, in the relaxed run."""
    moments: Floats
    """Adam's two for alpha, and two for beta, x lines x ReLUs."""
    lower: Floats
    upper: Floats
    low: Floats
    high: Floats
    """As in `Domains`."""
    terms: Floats
    """Scratch, for one line."""


class Objectives(NamedTuple):
    """Each is the least of its entries, `directions @ values + constants`, for the values of one layer."""

    layer: int
    directions: Floats
    """Objectives x entries x neurons."""
    constants: Floats

    def take(self, which: Ints) -> "Objectives":
        return Objectives(self.layer, self.directions[which], self.constants[which])

    def entries(self, values: Floats) -> Floats:
        """Each at its own line of values."""
        return np.asarray(np.einsum("len,ln->le", self.directions, values) + self.constants)


class Multipliers(NamedTuple):
    """One line for each objective."""

    alpha: Floats
    beta: Floats
    weights: Floats
    """The least of some entries is at most any weighted mean of them."""

    @classmethod
    def first(cls, chain: ReluChain, domains: Domains, domain: Ints, objectives: Objectives) -> "Multipliers":
        """CROWN's slopes: the one of 0 and 1 that leaves the smaller gap."""
        relus = domain.clip(max=len(domains.low) - 1), slice(chain.first_relu[objectives.layer])
        alpha, n_entries = 1.0 * (domains.high[relus] > -domains.low[relus]), objectives.constants.shape[1]
        return cls(alpha, np.zeros_like(alpha), np.full((len(domain), n_entries), 1 / n_entries))


class Dual:
    """Each objective belongs to one of the domains. Without `multipliers`, it gives CROWN's bounds."""

    def __init__(
        self,
        chain: ReluChain,
        domains: Domains,
        domain: Ints,
        objectives: Objectives,
        multipliers: Multipliers | None = None,
    ) -> None:
        self._chain, self._domains, self._objectives, self._steps = chain, domains, objectives, 0
        unused = np.empty((0, 0))
        self._weights: Floats
        alpha, beta, self._weights = multipliers or (unused, unused, np.ones((len(domain), 1)))
        self.on_relus = np.empty_like(alpha)
        per_relu = alpha, beta, self.on_relus, np.empty_like(alpha), np.zeros((4, *alpha.shape))
        self._lines = _Lines(
            domain, np.empty(len(domain)), *per_relu, *domains[:4], np.empty(chain.widest + 4)
        )

    def bound(self) -> Floats:
        """Each is the value, at its `corner`, of a linear function with the coefficients `on_inputs`."""
        chain, lines, (last, directions, constants) = self._chain, self._lines, self._objectives
        errors = self._domains.errors
        if directions.shape[1] == 1:
            coefficients, lines.total[:] = directions[:, 0].copy(), 0.0
            constant = constants[:, 0]
        else:  # the mean of the entries is rounded, and they may cancel in it
            coefficients, sizes = (
                np.einsum("le,len->ln", self._weights, d) for d in (directions, abs(directions))
            )
            lines.total[:] = ((sizes - abs(coefficients)) * self._per_line(errors[last])).sum(axis=1)
            constant = (self._weights * (constants + chain.own_rounding * abs(constants))).sum(axis=1)
        for depth in range(last, -1, -1):
            layer, first = chain.layers[depth], chain.first_relu[depth]
            n_relus = layer.n_relus * (depth < last)
            _substitute(lines, coefficients, first, n_relus, layer.bias, errors[depth], chain.own_rounding)
            coefficients = times(coefficients, layer.weights)
        self.on_inputs, self.corner = coefficients, np.empty_like(coefficients)
        _maximise_over_box(lines, coefficients, self.corner)
        for group in chain.groups:  # only one of them is 1
            on_group, is_allowed = coefficients[:, group], self._per_line(self._domains.upper[:, group]) > 0
            best = np.eye(len(group))[np.where(is_allowed, on_group, -np.inf).argmax(axis=1)]
            lines.total[:] += ((best - self.corner[:, group]) * on_group).sum(axis=1)
            self.corner[:, group] = best
        return np.asarray(lines.total + constant)

    def step(self, size: float, beta_size: float = 0.0) -> None:
        """Moves the multipliers, in place, against the last bound's gradient: alpha and beta by Adam."""
        chain, values, last = self._chain, self.corner, self._objectives.layer
        self._steps += 1
        unbiased = np.sqrt(1 - _SQUARE_MOMENTUM**self._steps) / (1 - _MOMENTUM**self._steps)
        for depth, layer in enumerate(chain.layers[:last]):
            values, first = times(values, layer.weights.T), chain.first_relu[depth]
            _run_and_step(
                self._lines, values, first, layer.n_relus, layer.bias, size * unbiased, beta_size * unbiased
            )
        if self._weights.shape[1] > 1:
            entries = self._objectives.entries(
                times(values, chain.layers[last].weights.T) + chain.layers[last].bias
            )
            entries -= entries.min(axis=1, keepdims=True)
            self._weights *= np.exp(
                -_WEIGHT_STEP * size * entries / (entries.max(axis=1, keepdims=True) + 1e-300)
            )
            self._weights += _LEAST_WEIGHT
            self._weights /= self._weights.sum(axis=1, keepdims=True)

    def _per_line(self, of_domains: Floats) -> Floats:
        return np.asarray(of_domains[self._lines.domain.clip(max=len(of_domains) - 1)])


@kernel
def _sum(terms: Floats, count: int) -> float:
    """In four parts, which the processor adds side by side."""
    terms[count] = terms[count + 1] = terms[count + 2] = 0.0
    a = b = c = d = 0.0
    for i in range((count + 3) // 4):
        a, b, c, d = a + terms[4 * i], b + terms[4 * i + 1], c + terms[4 * i + 2], d + terms[4 * i + 3]
    return (a + b) + (c + d)


@kernel
def _slope(after: float, low: float, high: float, alpha: float) -> float:
    """Return the slope of the line that replaces a ReLU whose output has the coefficient `after`."""
    slope = high / (high - low) if after > 0 else alpha
    return 1.0 if low >= 0 else 0.0 if high <= 0 else slope


@kernel
def _gap(after: float, before: float, low: float, high: float) -> float:
    """Return the most that `after * relu(z) - before * z` can be, which is at an end or at 0."""
    at_ends = max(after * max(low, 0.0) - before * low, after * max(high, 0.0) - before * high)
    return max(at_ends, 0.0) if (low < 0) & (high > 0) else at_ends


@entry_point
def _substitute(
    lines: _Lines,
    coefficients: Floats,
    first: int,
    n_relus: int,
    bias: Floats,
    errors: Floats,
    own_rounding: float,
) -> None:
    """From coefficients of a layer's outputs to those of its neurons' inputs, in place."""
    terms = lines.terms
    for line in range(len(coefficients)):
        domain = min(lines.domain[line], len(lines.low) - 1)
        low, high = lines.low[domain, first:], lines.high[domain, first:]
        after, error = coefficients[line], errors[min(lines.domain[line], len(errors) - 1)]
        # The compiler uses SIMD only in loops over few arrays, with no test of whether they are tuned.
        if len(lines.alpha):
            alpha, beta = lines.alpha[line, first:], lines.beta[line, first:]
            on_relus = lines.on_relus[line, first:]
            for j in range(n_relus):
                on_relus[j] = after[j]
            for j in range(n_relus):
                terms[j] = after[j] * _slope(after[j], low[j], high[j], alpha[j]) + beta[j]
        else:
            for j in range(n_relus):
                terms[j] = after[j] * _slope(after[j], low[j], high[j], 1.0 if high[j] > -low[j] else 0.0)
        for j in range(n_relus):
            before = terms[j]
            gap = _gap(after[j], before, low[j], high[j])
            doubt = own_rounding * (abs(after[j]) + abs(before)) * max(high[j], -low[j])
            after[j], terms[j] = before, gap + doubt + before * bias[j] + abs(before) * error[j]
        for j in range(np.uint64(n_relus), np.uint64(len(bias))):
            terms[j] = after[j] * bias[j] + abs(after[j]) * error[j]
        lines.total[line] += _sum(terms, len(bias))


@entry_point
def _maximise_over_box(lines: _Lines, coefficients: Floats, corner: Floats) -> None:
    for line in range(len(coefficients)):
        domain = min(lines.domain[line], len(lines.lower) - 1)
        for j in range(coefficients.shape[1]):
            lower, upper = lines.lower[domain, j], lines.upper[domain, j]
            corner[line, j] = upper if coefficients[line, j] > 0 else lower
            lines.terms[j] = coefficients[line, j] * corner[line, j]
        lines.total[line] += _sum(lines.terms, coefficients.shape[1])


@entry_point
def _run_and_step(
    lines: _Lines, values: Floats, first: int, n_relus: int, bias: Floats, alpha_size: float, beta_size: float
) -> None:
    """From a layer's weighted sums to its relaxed outputs, in place, with a step on its alphas and betas."""
    moments = lines.moments
    for line in range(len(values)):
        domain = min(lines.domain[line], len(lines.low) - 1)
        for j in range(len(bias)):
            values[line, j] += bias[j]
        for j in range(n_relus):
            relu = np.uint64(first + j)
            lines.at_relus[line, relu] = values[line, j]
            lines.terms[j] = abs(lines.on_relus[line, relu])
        size = beta_size * _sum(lines.terms, n_relus) / max(n_relus, 1)
        for j in range(n_relus):
            relu = np.uint64(first + j)
            z, after, alpha = values[line, j], lines.on_relus[line, relu], lines.alpha[line, relu]
            low, high = lines.low[domain, relu], lines.high[domain, relu]
            relaxed = high / (high - low) * (z - low) if after > 0 else alpha * z
            values[line, j] = z if low >= 0 else 0.0 if high <= 0 else relaxed
            gradient = min(after, 0.0) * z
            mean = _MOMENTUM * moments[0, line, relu] + (1 - _MOMENTUM) * gradient
            square = _SQUARE_MOMENTUM * moments[1, line, relu] + (1 - _SQUARE_MOMENTUM) * gradient * gradient
            moments[0, line, relu], moments[1, line, relu] = mean, square
            lines.alpha[line, relu] = min(max(alpha - alpha_size * mean / np.sqrt(square + 1e-200), 0.0), 1.0)
        for j in range(n_relus if beta_size > 0 else 0):
            relu = np.uint64(first + j)
            low, high = lines.low[domain, relu], lines.high[domain, relu]
            if (low == 0) | (high == 0):
                gradient = lines.at_relus[line, relu]
                mean = _MOMENTUM * moments[2, line, relu] + (1 - _MOMENTUM) * gradient
                square = (
                    _SQUARE_MOMENTUM * moments[3, line, relu] + (1 - _SQUARE_MOMENTUM) * gradient * gradient
                )
                moments[2, line, relu], moments[3, line, relu] = mean, square
                beta = lines.beta[line, relu] - size * mean / np.sqrt(square + 1e-200)
                lines.beta[line, relu] = max(beta, 0.0) if low == 0 else min(beta, 0.0)
