"""The SMT formula for a query about a network. encodings/networks.md has the mathematics."""

from collections.abc import Callable

import numpy as np

from boxwood.arrays import Floats
from boxwood.encode.circuit import Circuit, Forms
from boxwood.encode.smt import Formula, Values, declare, joined, real, total
from boxwood.errors import InputError
from boxwood.query.networks.query import NetworkQuery

MAX_TERMS = 100_000
_GRID = 2.0**-24


def encode_network_smt(query: NetworkQuery, is_late: Callable[[], bool] = lambda: False) -> Formula:
    circuit = Circuit(query, is_late)
    n_terms = circuit.margins.matrix.nnz + sum(layer.forms.matrix.nnz for layer in circuit.layers)
    if n_terms > MAX_TERMS:
        raise InputError(
            f"an SMT formula takes a network of up to {MAX_TERMS:,} terms, but this box leaves {n_terms:,}; "
            "use the MILP"
        )
    inputs = [f"x{index}" for index in range(circuit.n_inputs)]
    names = [*inputs, *(f"activation{index}" for index in range(len(circuit.upper) - len(inputs)))]
    commands = []
    for name, upper in zip(names, circuit.upper.tolist(), strict=True):
        commands += [declare(name, "Real"), f"(assert (<= 0.0 {name} {real(upper)}))"]
    commands += [f"(assert (is_int {inputs[index]}))" for index in np.flatnonzero(circuit.is_whole)]
    commands += [f"(assert (= {total([inputs[index] for index in group])} 1.0))" for group in circuit.groups]

    def form(forms: Forms, row: int, sign: int) -> str:
        """With short fractions, which a solver's exact arithmetic handles much faster, and slack for that."""
        entries = slice(forms.matrix.indptr[row], forms.matrix.indptr[row + 1])
        exact, variables = forms.matrix.data[entries], forms.matrix.indices[entries]
        weights = np.round(exact / _GRID) * _GRID
        slack = forms.slack[row] + np.abs(exact - weights) @ circuit.upper[variables]
        constant = sign * (np.floor((sign * forms.offset[row] + slack) / _GRID) + 1) * _GRID
        terms = [f"(* {real(w)} {names[v]})" for w, v in zip(weights.tolist(), variables, strict=True) if w]
        return total([*terms, real(float(constant))])

    for layer in circuit.layers:
        for row in np.flatnonzero(layer.holds_up).tolist():
            commands.append(f"(assert (>= {names[layer.activation[row]]} {form(layer.forms, row, -1)}))")
        choices: dict[int, list[str]] = {}
        for row in np.flatnonzero(layer.holds_down).tolist():
            activation = int(layer.activation[row])
            choices.setdefault(activation, []).append(f"(<= {names[activation]} {form(layer.forms, row, 1)})")
        commands += [f"(assert {joined('or', options, 'false')})" for options in choices.values()]
    commands += [f"(assert (>= {form(circuit.margins, row, 1)} 0.0))" for row in range(len(query.constants))]

    def decode(values: Values) -> Floats:
        return circuit.point(np.array([values.real(name) for name in inputs]))

    return Formula("QF_LIRA" if circuit.is_whole.any() else "QF_LRA", commands, decode)
