"""A ReLU network as affine layers with one kind of activation between them: the maximum of some values.

A ReLU is the maximum of a value and zero, and a max-pool that of a window. A window of one place passes its
value on, which is how a skip connection crosses a layer. Each affine layer also knows how far the library's
floating-point arithmetic can stray from it; docs/networks.md has the bound.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from boxwood.arrays import Array, Floats, Ints
from boxwood.errors import ModelError

ZERO, ABSENT = -1, -2
"""Places in a window: the constant 0, and nothing."""
MAX_WEIGHTS = 50_000_000
"""In one layer, with a convolution's counted once for each position."""

Matrix = Any
"""A NumPy array or a SciPy sparse one."""

_UNDERFLOW = 1e-30  # times any precision's unit roundoff, more than a value loses by being flushed to zero


def picking(places: Ints, width: int) -> sparse.csr_array:
    """The matrix whose lines each take the value at one place, or nothing if that is negative."""
    lines = np.flatnonzero(places >= 0)
    return sparse_rows(np.ones(len(lines)), places[lines], places >= 0, width)


def sparse_rows(entries: Floats, places: Ints, counts: Array, width: int) -> sparse.csr_array:
    """Each line takes its count of the entries in turn. Narrow indices save a quarter of the memory."""
    index_type = sparse.get_index_dtype(maxval=max(len(entries), width))
    ends = np.append(0, np.cumsum(counts)).astype(index_type)
    return sparse.csr_array((entries, places.astype(index_type), ends), shape=(len(counts), width))


def compact(matrix: sparse.csr_array) -> Matrix:
    return matrix.toarray() if 2 * matrix.nnz > matrix.shape[0] * matrix.shape[1] else matrix


def own_rounding_for(widest: int, n_layers: int) -> float:
    """A relative bound on the error of Boxwood's own float64 sums over a layer."""
    return 4 * (widest + 8 * n_layers) * 2.0**-53


@dataclass(frozen=True, eq=False)
class Affine:
    """`weights @ x + bias`, which the library computes in one or more steps."""

    weights: Matrix
    bias: Floats
    weight_sizes: Matrix
    bias_sizes: Floats
    """What the same steps give with the magnitude of every number in them."""
    roundings: int
    """The most that any one term goes through on its way into the result."""
    growth: float
    """No value within the steps is more than this many times the largest input, or than this."""

    @classmethod
    def of(cls, weights: Matrix, bias: Any = 0.0) -> Self:
        """One step, whose terms may be added in any order."""
        weights = (sparse.csr_array if sparse.issparse(weights) else np.array)(weights, dtype=np.float64)
        bias = np.full(weights.shape[0], bias, dtype=np.float64)
        if not (np.isfinite(weights.sum()) and np.isfinite(bias).all()):
            raise ModelError("the model is damaged: a weight is not finite")
        # Adding zero is exact. The extra ones are for a product, a scale, and a weight that was worked out.
        sizes = abs(weights)
        terms = int(np.max((sizes > 0).sum(axis=1), initial=0))
        growth = float(np.max(sizes.sum(axis=1) + np.abs(bias), initial=1))
        return cls(weights, bias, sizes, np.abs(bias), terms + 6, growth)

    @classmethod
    def identity(cls, size: int) -> Self:
        return cls.of(sparse.eye_array(size))

    def then(self, other: "Affine") -> "Affine":
        """Both as one layer. Its error bound also holds if the library fuses the steps."""
        return Affine(
            other.weights @ self.weights,
            other.apply(self.bias),
            other.weight_sizes @ self.weight_sizes,
            other.sizes(self.bias_sizes),
            self.roundings + other.roundings,
            self.growth * other.growth,
        )

    @classmethod
    def stacked(cls, parts: Sequence["Affine"]) -> "Affine":
        """The results of each in turn, for the same inputs."""
        if len(parts) == 1:
            return parts[0]
        weights = compact(sparse.vstack([sparse.csr_array(p.weights) for p in parts], format="csr"))
        sizes = compact(sparse.vstack([sparse.csr_array(p.weight_sizes) for p in parts], format="csr"))
        bias = np.concatenate([part.bias for part in parts])
        bias_sizes = np.concatenate([part.bias_sizes for part in parts])
        roundings, growth = max(part.roundings for part in parts), max(part.growth for part in parts)
        return cls(weights, bias, sizes, bias_sizes, roundings, growth)

    def giving(self, results: Ints) -> "Affine":
        """With only these results."""
        parts = ("weights", "bias", "weight_sizes", "bias_sizes")
        return replace(self, **{name: getattr(self, name)[results] for name in parts})

    def reading(self, places: Ints, width: int) -> "Affine":
        """With its inputs at these places of a wider vector."""
        if np.array_equal(places, np.arange(width)):
            return self
        spread = picking(places, width)
        weights = compact(sparse.csr_array(self.weights) @ spread)
        sizes = compact(sparse.csr_array(self.weight_sizes) @ spread)
        return replace(self, weights=weights, weight_sizes=sizes)

    def apply(self, values: Floats) -> Floats:
        """For one vector, or one a line."""
        return np.asarray((self.weights @ values.T).T + self.bias)

    def pull_back(self, slopes: Floats) -> Floats:
        """From slopes by the results to slopes by the inputs."""
        return np.asarray((self._transposed @ slopes.T).T)

    @cached_property
    def _transposed(self) -> Matrix:
        return self.weights.T

    def sizes(self, magnitudes: Floats) -> Floats:
        """The sum of the magnitudes of each result's terms."""
        return np.asarray((self.weight_sizes @ (magnitudes + _UNDERFLOW).T).T + self.bias_sizes + _UNDERFLOW)


@dataclass(frozen=True, eq=False)
class Activations:
    windows: Ints
    """Activations x places: each activation is the maximum of the values at its places."""

    @classmethod
    def of(cls, windows: Ints) -> Self:
        """Without repeated places."""
        windows = np.sort(windows, axis=1)
        windows[:, 1:][windows[:, 1:] == windows[:, :-1]] = ABSENT
        windows = np.sort(windows, axis=1)[:, ::-1]
        return cls(np.ascontiguousarray(windows[:, (windows != ABSENT).any(axis=0)]))

    @classmethod
    def relu(cls, places: Ints) -> Self:
        return cls.of(np.column_stack([places, np.full(len(places), ZERO)]))

    @classmethod
    def passing(cls, count: int) -> Self:
        return cls(np.arange(count)[:, None])

    @classmethod
    def stacked(cls, parts: Sequence["Activations"], sizes: Sequence[int]) -> Self:
        """Each part reads its own run of the values, of these sizes."""
        width, starts = max(part.windows.shape[1] for part in parts), np.cumsum([0, *sizes[:-1]])
        windows = []
        for part, start in zip(parts, starts, strict=True):
            moved = np.where(part.windows >= 0, part.windows + start, part.windows)
            windows.append(np.pad(moved, ((0, 0), (0, width - moved.shape[1])), constant_values=ABSENT))
        return cls(np.vstack(windows))

    def then(self, other: "Activations") -> "Activations":
        width = self.windows.shape[1]
        windows = np.vstack([self.windows, np.full(width, ABSENT), np.full(width, ZERO)])
        return Activations.of(windows[other.windows].reshape(len(other.windows), -1))

    def apply(self, values: Floats) -> tuple[Floats, Array]:
        """The activations, and the place that each took its value from, or else which ReLUs are active."""
        if self._floors is not None and len(self._floors) == values.shape[-1]:
            return np.maximum(values, self._floors), values > self._floors
        entries = self.entries(values)
        return entries.max(axis=-1), self.windows[np.arange(len(self.windows)), entries.argmax(axis=-1)]

    def pull_back(self, slopes: Floats, winners: Array, n_values: int) -> Floats:
        """From slopes by the activations to slopes by the values."""
        if winners.dtype == bool:
            return np.asarray(slopes * winners)
        slots = winners % (n_values + 1) + (n_values + 1) * np.arange(len(slopes))[:, None]
        summed = np.bincount(slots.ravel(), slopes.ravel(), (n_values + 1) * len(slopes))
        return summed.reshape(len(slopes), -1)[:, :-1]

    @cached_property
    def _floors(self) -> Floats | None:
        """If no activation reads any place but its own: 0 for each ReLU, and otherwise minus infinity."""
        first, others = self.windows[:, 0], self.windows[:, 1:]
        if (others >= 0).any() or not np.array_equal(first, np.arange(len(first))):
            return None
        return np.where((others == ZERO).any(axis=1), 0.0, -np.inf)

    def entries(self, values: Floats) -> Floats:
        """The values at each place of each window; minus infinity where there is none."""
        constants = np.broadcast_to([-np.inf, 0.0], (*values.shape[:-1], 2))
        return np.take(np.concatenate([values, constants], axis=-1), self.windows, axis=-1)

    def matrix(self, shares: Floats, n_values: int) -> Matrix:
        """The linear map in which each activation takes these shares of its window."""
        activation, place = np.nonzero((shares != 0) & (self.windows >= 0))
        entries = (shares[activation, place], (activation, self.windows[activation, place]))
        return sparse.csr_array(entries, shape=(len(self.windows), n_values), dtype=np.float64)


@dataclass(frozen=True, eq=False)
class Network:
    """`layers[0]`, `activations[0]`, `layers[1]`, and so on to the last layer, which gives the scores."""

    layers: tuple[Affine, ...]
    activations: tuple[Activations, ...]
    precision: np.dtype[Any]
    """The coarsest in which the library may compute."""

    @classmethod
    def chain(cls, n_inputs: int, steps: Iterable[Affine | Activations], precision: Any) -> Self:
        merged: list[Any] = [Affine.identity(n_inputs)]  # stands for the cast of the input
        for step in steps:
            merged.append(merged.pop().then(step) if type(step) is type(merged[-1]) else step)
        if isinstance(merged[-1], Activations):
            merged.append(Affine.identity(len(merged[-1].windows)))
        return cls(tuple(merged[::2]), tuple(merged[1::2]), np.dtype(precision))

    def clipped(self, limit: float) -> "Network":
        """With each score held within this much of 0, as `x + relu(-limit - x) - relu(x - limit)`."""
        same, count = np.eye(len(self.layers[-1].bias)), len(self.layers[-1].bias)
        parts = Affine.of(np.vstack([same, -same, same]), np.repeat([0, -limit, -limit], count))
        relus = Activations.relu(np.arange(2 * count))
        layers = (*self.layers[:-1], self.layers[-1].then(parts), Affine.of(np.hstack([same, same, -same])))
        last = Activations.stacked([Activations.passing(count), relus], [count, 2 * count])
        return Network(layers, (*self.activations, last), self.precision)

    def passing_on(self, places: Ints) -> "Network":
        """With these of its inputs as further outputs, so that conditions on outputs can speak of them."""
        count, first = len(places), self.layers[0]
        layers = [Affine.stacked([first, Affine.of(picking(places, first.weights.shape[1]))])]
        activations = []
        for before, layer, group in zip(self.layers, self.layers[1:], self.activations, strict=False):
            width = len(group.windows)
            activations.append(
                Activations.stacked([group, Activations.passing(count)], [len(before.bias), count])
            )
            passed = Affine.of(picking(width + np.arange(count), width + count))
            layers.append(Affine.stacked([layer.reading(np.arange(width), width + count), passed]))
        return Network(tuple(layers), tuple(activations), self.precision)

    @property
    def widest(self) -> int:
        return int(max(max(layer.weights.shape) for layer in self.layers))

    @property
    def own_rounding(self) -> float:
        return own_rounding_for(self.widest, len(self.layers))

    def error(self, depth: int, magnitudes: Floats) -> Floats:
        """How far a layer's computed results can be from its exact ones, for inputs up to these sizes."""
        return self.relative_error(depth) * self.layers[depth].sizes(magnitudes)

    def relative_error(self, depth: int) -> float:
        drift = self.layers[depth].roundings * float(np.finfo(self.precision).eps) / 2
        return drift / (1 - drift) + self.own_rounding if drift < 1 else np.inf

    def forward(self, rows: Floats) -> tuple[Floats, list[Array]]:
        """Each row's scores, and for each layer, what `Activations.apply` says of its winners."""
        values, winners = self.layers[0].apply(rows), list[Array]()
        for activations, layer in zip(self.activations, self.layers[1:], strict=True):
            values, places = activations.apply(values)
            values = layer.apply(values)
            winners.append(places)
        return values, winners

    def gradients(self, directions: Floats, winners: list[Array]) -> Floats:
        """Of each row's `direction @ scores` by its input, given what `forward` found."""
        slopes = self.layers[-1].pull_back(directions)
        backwards = zip(self.layers[-2::-1], self.activations[::-1], winners[::-1], strict=True)
        for layer, activations, places in backwards:
            slopes = layer.pull_back(activations.pull_back(slopes, places, len(layer.bias)))
        return slopes
