"""What both encodings need of a network query: only the activations that the box leaves open.

The variables are the columns that can move and the open activations, each scaled to run from 0. Everything
between them is linear, and is multiplied out.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from boxwood.arrays import Bools, Floats, Ints
from boxwood.model.network import Matrix
from boxwood.query.networks.crown import LayerRelaxation
from boxwood.query.networks.query import BoundedNetwork, NetworkQuery

_ENTRIES_AT_A_TIME = 1 << 19
_NEGLIGIBLE = 1e-8  # solvers drop smaller coefficients, so count them as slack
# An activation that is only just open would have coefficients from 1e-14 to 1e14, at which CBC reports false
# infeasibility. So its unit is at least this share of what feeds it, and each big-M this share of its unit.
_LEAST_SHARE = 1e-3
_WIDEST_WHOLE = 1024  # a wider column would need tiny coefficients, so it is relaxed, and rounded afterwards


class Forms(NamedTuple):
    """Values that each lie within `slack` of `matrix @ variables + offset`."""

    matrix: sparse.csr_array
    offset: Floats
    slack: Floats


class PossibleMaxima(NamedTuple):
    """The values that may be each open activation's maximum, in turn, in that activation's scale."""

    activation: Ints
    """Its variable."""
    forms: Forms
    shortfall: Floats
    """How far below the activation it can be."""
    holds_up: Bools
    """The activation has to be at least this."""
    holds_down: Bools
    """The activation has to be at most one of its contenders. Only this takes a choice."""


def input_variables(region: BoundedNetwork) -> tuple[Ints, Floats, Bools]:
    """The columns that can move, what 1 stands for in each one's variable, and which of those are whole."""
    moving = np.flatnonzero(region.lower < region.upper)
    widths = (region.upper - region.lower)[moving]
    is_whole = region.whole[moving] & (widths <= _WIDEST_WHOLE)
    return moving, np.where(is_whole, 1.0, widths), is_whole


class Circuit:
    def __init__(self, query: NetworkQuery, is_late: Callable[[], bool]) -> None:
        """Raises TimeoutError once it is late."""
        self._is_late = is_late
        region = self._region = query.region
        self._bounds = region.bounds
        relaxations = self._bounds.relaxations
        self._moving, self._units, self.is_whole = input_variables(region)
        widths = (region.upper - region.lower)[self._moving]
        self.n_inputs, n_activations = len(widths), sum(int(r.is_open.sum()) for r in relaxations)
        self.upper = np.concatenate([widths / self._units, np.ones(n_activations)])
        """Of each variable."""
        self.groups = [np.searchsorted(self._moving, group) for group in region.groups]
        """Variables that add up to 1."""

        # What goes into layer `d` is `feeds[d] @ variables + bases[d]`, and what linear activations pass.
        self._first = np.cumsum([0, self.n_inputs, *(r.is_open.sum() for r in relaxations)])
        self._feeds = [self._feed(0, self._moving, self._units, len(region.lower))]
        self._bases, self._passes = [region.lower], list[Matrix]()
        pulls = self._pulls(query.directions)
        self.layers = [self._add_activations(depth, r, *pulls[depth]) for depth, r in enumerate(relaxations)]

        margins = self._forms(query.directions, len(relaxations))
        self.margins = self._scaled(margins, -query.constants, np.maximum(self._spread(margins), 1e-300))

    def point(self, variables: Floats) -> Floats:
        point = self._region.lower.copy()
        point[self._moving] += variables[: self.n_inputs] * self._units
        return self._region.nearest(point)

    def _feed(self, depth: int, which: Ints, units: Floats, size: int) -> sparse.csr_array:
        variables = np.arange(self._first[depth], self._first[depth + 1])
        return sparse.csr_array((units, (which, variables)), shape=(size, len(self.upper)))

    def _forms(self, coefficients: Matrix, last: int) -> Forms:
        """`coefficients @ (the results of layer last)`, in the variables."""
        if (count := coefficients.shape[0]) > (most := 1 + _ENTRIES_AT_A_TIME // self._region.network.widest):
            parts = [self._forms(coefficients[start : start + most], last) for start in range(0, count, most)]
            matrices, *others = zip(*parts, strict=True)
            return Forms(sparse.vstack(matrices, format="csr"), *map(np.concatenate, others))
        if self._is_late():
            raise TimeoutError
        matrix, offset, slack = sparse.csr_array((count, len(self.upper))), np.zeros(count), np.zeros(count)
        for depth in range(last, -1, -1):
            layer = self._region.network.layers[depth]
            offset += coefficients @ layer.bias
            slack += abs(coefficients) @ self._bounds.errors[depth]
            coefficients = coefficients @ layer.weights
            offset += coefficients @ self._bases[depth]
            matrix += sparse.csr_array(coefficients @ self._feeds[depth])
            if depth:
                coefficients = coefficients @ self._passes[depth - 1]
        return Forms(matrix, offset, slack)

    def _scaled(self, forms: Forms, origin: Floats, unit: Floats) -> Forms:
        matrix = sparse.csr_array(sparse.diags_array(1 / unit) @ forms.matrix)
        negligible = matrix.copy()
        negligible.data *= np.abs(matrix.data) < _NEGLIGIBLE
        slack = forms.slack / unit + abs(negligible) @ self.upper
        return Forms(matrix - negligible, (forms.offset - origin) / unit, slack)

    def _pulls(self, directions: Floats) -> list[tuple[Bools, Bools]]:
        """For each layer, the activations whose rising could help a margin, and whose falling could."""
        up, down, pulls = (directions > 0).any(axis=0), (directions < 0).any(axis=0), []
        backwards = zip(self._region.network.layers[:0:-1], self._bounds.relaxations[::-1], strict=True)
        for layer, relaxation in backwards:
            with_it, against = (1.0 * (layer.weights > 0)).T, (1.0 * (layer.weights < 0)).T
            up, down = with_it @ up + against @ down > 0, with_it @ down + against @ up > 0
            pulls.append((up, down))
            members = relaxation.matrix(relaxation.contenders).T
            up, down = members @ up > 0, members @ down > 0
        return pulls[::-1]

    def _add_activations(
        self, depth: int, relaxation: LayerRelaxation, up: Bools, down: Bools
    ) -> PossibleMaxima:
        is_open = relaxation.is_open
        activation, place = np.nonzero(relaxation.contenders & is_open[:, None])
        neuron = relaxation.activations.windows[activation, place]
        is_neuron = neuron >= 0  # a variable's own lower bound already covers the constant zero
        entries = (np.ones(is_neuron.sum()), (np.flatnonzero(is_neuron), neuron[is_neuron]))
        forms = self._forms(sparse.csr_array(entries, shape=(len(activation), relaxation.n_values)), depth)
        shortfall = relaxation.others_high[activation, place] - relaxation.lows[activation, place]
        unit = relaxation.high - relaxation.low
        np.maximum.at(unit, activation, _LEAST_SHARE * np.maximum(shortfall, self._spread(forms)))

        self._feeds.append(self._feed(depth + 1, np.flatnonzero(is_open), unit[is_open], len(unit)))
        self._bases.append(np.where(is_open, relaxation.low, 0.0))
        self._passes.append(relaxation.matrix(relaxation.contenders & ~is_open[:, None]))
        return PossibleMaxima(
            self._first[depth + 1] + np.cumsum(is_open)[activation] - 1,
            self._scaled(forms, relaxation.low[activation], unit[activation]),
            np.maximum(shortfall / unit[activation], _LEAST_SHARE),
            down[activation] & is_neuron,
            up[activation],
        )

    def _spread(self, forms: Forms) -> Floats:
        return np.asarray(abs(forms.matrix) @ self.upper + forms.slack)
