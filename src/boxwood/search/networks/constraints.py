"""Linear conditions on a network's inputs, as conditions on further outputs that repeat those inputs."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from boxwood.arrays import Bools
from boxwood.errors import InputError
from boxwood.formulas.linear import inequalities
from boxwood.formulas.terms import NUMBER, Formula
from boxwood.model.network_model import NetworkModel
from boxwood.query.networks.query import NetworkQuery

_ROUNDING = 1e-14


class InputConditions:
    def __init__(
        self, model: NetworkModel, constraints: Sequence[Formula], whole: Bools, further: Sequence[int]
    ) -> None:
        """The `further` columns are passed on first, for the goals' own conditions."""
        rows, sizes, has_fractions = [], [], []
        for constraint in constraints:
            is_plain = (
                model.inputs is None or model.inputs.columns[i].is_plain for i in constraint.term.columns()
            )
            are_numbers = all(is_plain) and all(
                model.columns[i].categories is None for i in constraint.term.columns()
            )
            if (found := inequalities(constraint.term)) is None or not are_numbers:
                raise InputError(
                    f"the constraint {constraint.text!r} is not linear in numbers that the {model.kind} "
                    "takes as they are, or scaled; "
                    "a network takes only comparisons of such sums, joined by `and`"
                )
            numbers = np.array([term.value for term in constraint.term.walk() if term.operator == NUMBER])
            rows += found
            sizes += [np.abs(numbers).sum()] * len(found)
            has_fractions += [
                (numbers % 1).any() or any(t.operator == "divide" for t in constraint.term.walk())
            ] * len(found)
        self.columns = list(dict.fromkeys([*further, *(i for row in rows for i in row.weights)]))
        self._weights = np.array([[row.weights.get(i, 0.0) for i in self.columns] for row in rows]).reshape(
            len(rows), len(self.columns)
        )
        self._constants = np.array([row.constant for row in rows])
        is_whole = ((self._weights % 1 == 0) & (whole[self.columns] | (self._weights == 0))).all(axis=1)
        is_whole &= ~np.array(has_fractions, dtype=bool)  # in floats, 4.1 - 0.1 is below 4
        is_strict = np.array([row.is_strict for row in rows], dtype=bool)
        # A sum of whole numbers can be held to the last whole number that meets the condition.
        last = np.where(is_strict, np.ceil(self._constants) - 1, np.floor(self._constants))
        self._constants = np.where(
            is_whole, last, self._constants + _ROUNDING * (np.abs(self._constants) + sizes)
        )

    def passed_on_by(self, model: NetworkModel) -> NetworkModel:
        if not self.columns:
            return model
        if (key := ("passing on", *self.columns)) not in model.remembered:
            places = np.array(self.columns) if model.inputs is None else model.inputs.starts[self.columns]
            model.remembered[key] = replace(model, network=model.network.passing_on(places))
        return model.remembered[key]  # type: ignore[no-any-return]

    def added_to(self, query: NetworkQuery) -> NetworkQuery:
        if not len(self._constants):
            return query
        width = len(query.region.network.layers[-1].bias)
        directions = np.pad(query.directions, ((0, 0), (0, width - query.directions.shape[1])))
        further = np.pad(self._weights, ((0, 0), (width - len(self.columns), 0)))
        return replace(
            query,
            directions=np.vstack([directions, further]),
            constants=np.append(query.constants, self._constants),
        )
