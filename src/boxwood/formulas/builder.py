"""Compiles terms into a `Program`, in which a term that occurs twice is worked out once."""

from collections.abc import Sequence

import numpy as np

from boxwood.arrays import Bools, Floats
from boxwood.formulas.intervals import NODE, OPERATORS, Program
from boxwood.formulas.narrowing import STACK_DEPTH
from boxwood.formulas.terms import COLUMN, NUMBER, Term

ANCHOR = "anchor"
"""The operator that gives a column's value in the row itself."""


def program_for(
    variables: Sequence[int], results: Sequence[Term], gap_slots: Sequence[int], whole: Bools, step: Floats
) -> Program:
    """`variables` are the columns that the terms read. Each result has a slot after theirs."""
    nodes: list[tuple[float, ...]] = [(OPERATORS.index("variable"), 0, 0, 0, 0.0)] * len(variables)
    node_of = {Term(COLUMN, value=name): index for index, name in enumerate(variables)}

    def add(term: Term) -> int:
        if term not in node_of:
            operands = [*map(add, term.operands)] or [0]
            operands += operands[-1:] * (3 - len(operands))
            nodes.append(
                (OPERATORS.index(term.operator), *operands, term.value if term.operator == NUMBER else 0.0)
            )
            node_of[term] = len(nodes) - 1
        return node_of[term]

    slots = np.array([*range(len(variables)), *map(add, results)], dtype=np.int32)
    return Program(
        nodes=np.array([(*node, 0.0, 0.0, False) for node in nodes], dtype=NODE),
        node_of=slots,
        gap_slot=np.array(gap_slots, dtype=np.int32),
        whole=np.array(whole, dtype=bool),
        step=np.array(step, dtype=np.float64, order="C"),
        anchor=np.zeros(len(variables)),
        stack=np.zeros((STACK_DEPTH, 2, len(slots))),
    )
