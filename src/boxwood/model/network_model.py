"""A model that is a ReLU network."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from boxwood.arrays import Array, Bools, Floats, Ints
from boxwood.model.columns import Column
from boxwood.model.model import Model
from boxwood.model.network import Network
from boxwood.model.network_inputs import ColumnInputs, NetworkInputs
from boxwood.model.scoring import NO_OUTPUT, Contest, Link

_VALUES_AT_A_TIME = 1 << 21
_CREDIBLE_ERROR = 1e-3
_SQUASH_ULPS = 64
_SATURATED = 8.0


@dataclass(frozen=True, eq=False, repr=False)
class NetworkModel(Model):
    """Its library's `scores` are what the network puts out, after any softmax or sigmoid."""

    network: Network
    squash: Link
    inputs: NetworkInputs | None = None
    """None if the network takes the columns themselves."""
    cut: float = 0.0
    """With one output: the score above which the second class is predicted."""
    further_cuts: tuple[float, ...] = ()
    """For grades: the higher scores from which each next class is predicted."""
    input_type: type[np.floating] = np.float64
    """To which an ONNX graph rounds its input."""
    input_shape: tuple[int, ...] = ()
    output_shape: tuple[int, ...] = ()
    """Those of an ONNX graph's input and scores, for one row."""
    gives_scores_first: bool = False
    """Whether an ONNX graph's first output is the raw scores, which are then VNN-LIB's `Y`."""
    as_trees: Callable[[], Model] | None = None
    """For a linear model: imports it as trees and terms, the form that the other questions take."""

    @property
    def n_outputs(self) -> int:
        return len(self.network.layers[-1].bias)

    @property
    def link(self) -> Link:
        return self.squash

    @property
    def is_piecewise_constant(self) -> bool:
        """Whether each column reaches the first layer through bins or categories alone."""
        columns = () if self.inputs is None else self.inputs.columns
        return bool(columns) and not any(column.is_plain or column.curves for column in columns)

    @property
    def tie_band(self) -> float:
        """Scores this close may have equal probabilities, or even reversed ones."""
        flattest = (
            _SATURATED
            if self._has_several_sigmoids
            else np.abs([self.cut, *self.further_cuts]).max() * self.link.steepness
        )
        band = _SQUASH_ULPS * float(np.finfo(self.network.precision).eps) * float(np.cosh(flattest / 2)) ** 2
        return 0.0 if self.link.squash == "none" else band

    @cached_property
    def for_labels(self) -> "NetworkModel":
        """A sigmoid rounds large scores to the same probability, so only their part near 0 can rank them."""
        return replace(self, network=self.network.clipped(_SATURATED)) if self._has_several_sigmoids else self

    @property
    def _has_several_sigmoids(self) -> bool:
        return self.link.squash == "sigmoid" and self.n_outputs > 1

    @property
    def has_grades(self) -> bool:
        return bool(self.further_cuts)

    @property
    def contest(self) -> Contest:
        if self.has_grades:
            edges = np.array([-np.inf, self.cut, *self.further_cuts, np.inf]).clip(-1e30, 1e30)
            label, rival = np.indices((len(edges) - 1,) * 2)
            lead = np.where(rival > label, edges[rival], np.where(rival < label, -edges[rival + 1], -1e30))
            outputs = np.where(np.arange(len(lead)) == 1, 0, NO_OUTPUT)
            return Contest(outputs, lead - self.tie_band, pairwise=True, is_ordered=True)
        outputs = np.arange(self.n_outputs) if self.n_outputs > 1 else np.array([NO_OUTPUT, 0])
        lead = self.cut * np.sign(outputs - outputs[:, None]) - self.tie_band
        return Contest(outputs, lead, pairwise=True)

    def sums(self, rows: Floats) -> Floats:
        return self.forward(self.with_derived(rows))

    def forward(self, rows: Floats) -> Floats:
        """In float64, for rows that have their derived columns."""
        with np.errstate(all="ignore"):
            return np.concatenate([self.network.forward(part)[0] for part in self._parts(rows)])

    def labels_of(self, sums: Floats) -> Ints:
        if self.n_outputs == 1:
            return np.searchsorted([self.cut, *self.further_cuts], sums[:, 0])
        return np.asarray(sums.argmax(axis=1))

    def scores_differ(self, rows: Floats, scores: Floats, sums: Floats) -> Bools:
        rows, ours = self.with_derived(rows), self.link.probabilities(sums)
        allowed = np.concatenate([self._credible_error(part) for part in self._parts(rows)])
        return np.asarray(~(np.abs(ours - scores[:, -self.n_outputs :]).max(axis=1) <= allowed))

    def used_columns(self) -> Bools:
        sizes = self.network.layers[0].weight_sizes.sum(axis=0)
        if self.inputs is not None:
            sizes = np.bincount(self.inputs.owners, sizes, self.width)[: len(self.columns)]
        return np.asarray(sizes > 0)

    def with_columns(self, columns: Sequence[Column]) -> "NetworkModel":
        """A further column, or one that is no longer dropped, becomes an input with no weight."""
        old = [ColumnInputs(True)] * self.width if self.inputs is None else list(self.inputs.columns)
        n_columns, n_added = len(self.columns), len(columns) - len(self.columns)
        new = [*old[:n_columns], *[ColumnInputs(True)] * n_added, *old[n_columns:]]
        for index, (before, after) in enumerate(zip(self.columns, columns, strict=False)):
            if before.ignored and not after.ignored and not old[index].size:
                new[index] = ColumnInputs(True)
        inputs, kept = NetworkInputs(new), [*range(n_columns), *range(len(columns), len(new))]
        places = np.concatenate(
            [inputs.starts[at] + np.arange(was.size) for at, was in zip(kept, old, strict=True)]
        )
        first = self.network.layers[0].reading(places, len(inputs.owners))
        network = replace(self.network, layers=(first, *self.network.layers[1:]))
        return replace(self, columns=tuple(columns), network=network, inputs=self.inputs and inputs)

    def size(self) -> str:
        n_activations = sum(len(activations.windows) for activations in self.network.activations)
        return f"{len(self.network.layers)} affine layers, {n_activations:,} activations"

    def parameters(self) -> list[Array]:
        matrices = [sparse.csr_array(layer.weights).sorted_indices() for layer in self.network.layers]
        weights = [part for matrix in matrices for part in (matrix.indptr, matrix.indices, matrix.data)]
        biases = [layer.bias for layer in self.network.layers]
        windows = [activations.windows for activations in self.network.activations]
        return [
            *weights,
            *biases,
            *windows,
            np.array([self.cut, *self.further_cuts] if self.cut or self.further_cuts else []),
        ]

    def _credible_error(self, rows: Floats) -> Floats:
        """The worst case of rounding, unless that is so wide that a misread model could hide in it."""
        network, values, error = self.network, rows, np.zeros_like(rows)
        for depth, layer in enumerate(network.layers):
            if depth:
                activations = network.activations[depth - 1]
                values, error = (activations.entries(part).max(axis=-1) for part in (values, error))
            sizes = layer.sizes(np.abs(values))
            carried = (layer.weight_sizes @ error.T).T
            error = carried + network.relative_error(depth) * (sizes + carried)
            values = layer.apply(values)
        return np.asarray(np.minimum(2 * error, _CREDIBLE_ERROR * sizes).max(axis=1) + self.tie_band)

    def _parts(self, rows: Floats) -> Iterator[Floats]:
        """The network's inputs, for a few rows at a time."""
        parts = np.array_split(rows, 1 + min(len(rows), len(rows) * self.network.widest // _VALUES_AT_A_TIME))
        return iter(parts) if self.inputs is None else map(self.inputs.of, parts)
