"""The big-M MILP for a query about a network. encodings/networks.md has the mathematics."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from boxwood.arrays import Array, Floats, Ints
from boxwood.encode.circuit import Circuit, PossibleMaxima
from boxwood.encode.milp import Milp, MilpBuilder
from boxwood.query.networks.query import NetworkQuery

# As a share of each row's size, so that no solver's tolerance has a tight bound to decide.
_SOLVER_SLACK = 1e-6


def encode_network_milp(query: NetworkQuery, is_late: Callable[[], bool] = lambda: False) -> Milp:
    circuit, milp = Circuit(query, is_late), MilpBuilder()
    matrix, offset, slack = circuit.margins
    inputs, activations = np.split(-matrix[[0]].toarray()[0] * query.wants_best, [circuit.n_inputs])
    widths = circuit.upper[: len(inputs)]
    milp.variables("x", len(inputs), upper=widths, integer=circuit.is_whole, cost=inputs)
    milp.variables("activation", len(activations), cost=activations)
    if not len(circuit.upper):  # solvers and LP files need a variable, even where the box is a point
        milp.variables("unused", 1)
    if circuit.groups:
        rows = np.repeat(np.arange(len(circuit.groups)), list(map(len, circuit.groups)))
        members = (rows, np.concatenate(circuit.groups), 1)
        milp.rows("category", len(circuit.groups), members, lower=1, upper=1)
    for contenders in circuit.layers:
        _hold_up(milp, contenders)
        _hold_down(milp, contenders)
    milp.rows("margin", len(offset), _terms(matrix), lower=-np.clip(offset + slack + _SOLVER_SLACK, -2, 2))
    return replace(milp.build(circuit.point), is_delicate=True)


def _hold_up(milp: MilpBuilder, contenders: PossibleMaxima) -> None:
    chosen = np.flatnonzero(contenders.holds_up)
    matrix, offset, slack = (part[chosen] for part in contenders.forms)
    activations = (np.arange(len(chosen)), contenders.activation[chosen], 1)
    milp.rows("above", len(chosen), activations, _terms(-matrix), lower=offset - slack - _room(matrix, 1.0))


def _hold_down(milp: MilpBuilder, contenders: PossibleMaxima) -> None:
    """A binary for each contender but an activation's last, which is the pick when no other is."""
    chosen = np.flatnonzero(contenders.holds_down)
    matrix, offset, slack = (part[chosen] for part in contenders.forms)
    activation, shortfall = contenders.activation[chosen], contenders.shortfall[chosen]
    is_last = np.diff(activation, append=-1) != 0
    earlier = np.flatnonzero(~is_last)
    last = np.flatnonzero(is_last)[np.cumsum(is_last)[earlier]]
    pick = milp.variables("pick", len(earlier), integer=True)
    picks = (earlier, pick, shortfall[earlier]), (last, pick, -shortfall[last])
    activations = (np.arange(len(chosen)), activation, 1)
    upper = offset + slack + _room(matrix, shortfall) + shortfall * ~is_last
    milp.rows("below", len(chosen), activations, _terms(-matrix), *picks, upper=upper)
    several = np.bincount(last)[last] > 1
    pools, row = np.unique(last[several], return_inverse=True)
    milp.rows("one", len(pools), (row, pick[several], 1), upper=1)


def _room(matrix: sparse.csr_array, other_term: Any) -> Floats:
    return np.asarray(_SOLVER_SLACK * np.maximum(abs(matrix).sum(axis=1), np.maximum(other_term, 1.0)))


def _terms(matrix: sparse.csr_array) -> tuple[Ints, Ints, Array]:
    entries = matrix.tocoo()
    return entries.row, entries.col, entries.data
