"""A pipeline's steps before a network: its inputs, and one affine layer from those to the features."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse

from boxwood.importers.sklearn.features import DERIVED, Feature
from boxwood.importers.sklearn.tabulate import Lookup
from boxwood.model.network import Affine, Network
from boxwood.model.network_inputs import ColumnInputs, Curve, NetworkInputs
from boxwood.model.network_model import NetworkModel
from boxwood.model.steps import Rescaling, Step, apply, edges, indicating

_IS_GAP = Curve((indicating(np.nan),), np.zeros(0))
_ROUNDINGS_A_STEP = 4


def network_on_columns(
    model: NetworkModel, features: Sequence[Feature], lookups: Mapping[int, Lookup]
) -> NetworkModel:
    """`model` has the pipeline's columns already, but its network still takes the features."""
    by_column: list[list[int]] = [[] for _ in range(model.width)]
    for position, feature in enumerate(features):
        if feature.column != DERIVED:
            by_column[feature.column].append(position)
    layer, columns = _Layer(len(features)), []
    for index, positions in enumerate(by_column):
        chains = {j: features[j].steps for j in positions if j not in lookups}
        takes_gaps = index < len(model.columns) and model.columns[index].accepts_missing
        looked_up = {j: lookups[j] for j in positions if j in lookups}
        columns.append(layer.add_column(chains, looked_up, takes_gaps))
    network, inputs = model.network, NetworkInputs(columns)
    is_narrow = any(column.dtype == np.float32 for column in model.columns)
    first = layer.affine(max(len(feature.steps) for feature in features)).then(network.layers[0])
    precision = np.dtype(np.float32) if is_narrow else network.precision
    network = Network((first, *network.layers[1:]), network.activations, precision)
    is_identity = len(inputs.simple) == len(model.columns) == model.width
    return replace(model, network=network, inputs=None if is_identity else inputs)


class _Layer:
    """Each weight and bias comes with the size of the numbers from which the library works it out."""

    def __init__(self, n_features: int) -> None:
        self._entries: list[tuple[int, int, float, float]] = []
        self._bias, self._n_inputs, self._growth = np.zeros((2, n_features)), 0, 1.0

    def add_column(
        self, chains: Mapping[int, Sequence[Step]], lookups: Mapping[int, Lookup], takes_gaps: bool
    ) -> ColumnInputs:
        affine = {j: steps for j, steps in chains.items() if all(s.line or not s.function for s in steps)}
        curves = {j: Curve(tuple(steps), edges(steps)) for j, steps in chains.items() if j not in affine}
        gap_curves = [_IS_GAP] if takes_gaps and affine else []
        cuts = next((lookup.cuts for lookup in lookups.values()), None)
        inputs = ColumnInputs(bool(affine), (*gap_curves, *curves.values()), cuts)
        start, self._n_inputs = self._n_inputs, self._n_inputs + inputs.size
        for feature, steps in affine.items():
            weight, bias, size = self._compose([step.line for step in steps if step.line])
            self._entries.append((feature, start, weight, abs(weight)))
            self._bias[:, feature] = bias, size
            if takes_gaps:
                fill = float(apply(steps, np.array([np.nan]))[0])
                self._entries.append((feature, start + 1, fill - bias, abs(fill) + size))
        for place, feature in enumerate(curves, start + inputs.first_indicator - len(curves)):
            self._entries.append((feature, place, 1.0, 1.0))
        for feature, lookup in lookups.items():
            values = np.nan_to_num(lookup.values)  # the column does not accept a level that gives NaN
            first = start + inputs.first_indicator
            for level in np.flatnonzero(values).tolist():
                self._entries.append((feature, first + level, values[level], abs(values[level])))
        return inputs

    def affine(self, n_steps: int) -> Affine:
        features, inputs, *numbers = np.array(self._entries).reshape(-1, 4).T
        places, shape = (features.astype(int), inputs.astype(int)), (self._bias.shape[1], self._n_inputs)
        weights, sizes = (sparse.csr_array((entries, places), shape=shape) for entries in numbers)
        growth = max(self._growth, float(np.max(sizes.max(axis=1).toarray().ravel() * 2 + self._bias[1])))
        return Affine(weights, self._bias[0], sizes, self._bias[1], _ROUNDINGS_A_STEP * (n_steps + 2), growth)

    def _compose(self, lines: Sequence[Rescaling]) -> tuple[float, float, float]:
        weight, bias, size = 1.0, 0.0, 0.0
        for before, scale, after in lines:
            self._growth = max(self._growth, abs(weight) + size + abs(before))
            weight, bias = weight * scale, (bias + before) * scale + after
            size = (size + abs(before)) * abs(scale) + abs(after)
        return weight, bias, size
