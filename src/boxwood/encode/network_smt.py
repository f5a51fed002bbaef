"""The SMT formula for a query about a network. encodings/networks.md has the mathematics."""

import numpy as np

from boxwood.arrays import Floats
from boxwood.encode.circuit import Circuit, Forms
from boxwood.encode.smt import Formula, Values, declare, joined, real, total
from boxwood.errors import InputError
from boxwood.query.network_query import NetworkQuery

MAX_TERMS = 100_000


def encode_network_smt(query: NetworkQuery) -> Formula:
    circuit = Circuit(query)
    n_terms = circuit.margins.matrix.nnz + sum(layer.forms.matrix.nnz for layer in circuit.layers)
    if n_terms > MAX_TERMS:
        raise InputError(
            f"an SMT formula takes a network of up to {MAX_TERMS:,} terms, but this box leaves {n_terms:,}; "
            "use the MILP"
        )
    inputs = [f"x{index}" for index in range(circuit.n_inputs)]
    names = [*inputs, *(f"gate{index}" for index in range(len(circuit.upper) - len(inputs)))]
    commands = []
    for name, upper in zip(names, circuit.upper.tolist(), strict=True):
        commands += [declare(name, "Real"), f"(assert (<= 0.0 {name} {real(upper)}))"]
    commands += [f"(assert (is_int {inputs[index]}))" for index in np.flatnonzero(circuit.is_whole)]

    def form(forms: Forms, row: int, sign: int) -> str:
        entries = slice(forms.matrix.indptr[row], forms.matrix.indptr[row + 1])
        pairs = zip(forms.matrix.data[entries].tolist(), forms.matrix.indices[entries], strict=True)
        constants = [real(float(value)) for value in (forms.offset[row], sign * forms.slack[row]) if value]
        return total([*(f"(* {real(weight)} {names[variable]})" for weight, variable in pairs), *constants])

    for layer in circuit.layers:
        for row in np.flatnonzero(layer.holds_up).tolist():
            commands.append(f"(assert (>= {names[layer.gate[row]]} {form(layer.forms, row, -1)}))")
        choices: dict[int, list[str]] = {}
        for row in np.flatnonzero(layer.holds_down).tolist():
            gate = int(layer.gate[row])
            choices.setdefault(gate, []).append(f"(<= {names[gate]} {form(layer.forms, row, 1)})")
        commands += [f"(assert {joined('or', options, 'false')})" for options in choices.values()]
    commands += [f"(assert (>= {form(circuit.margins, row, 1)} 0.0))" for row in range(len(query.constants))]

    def decode(values: Values) -> Floats:
        return circuit.point(np.array([values.real(name) for name in inputs]))

    return Formula("QF_LIRA" if circuit.is_whole.any() else "QF_LRA", commands, decode)
