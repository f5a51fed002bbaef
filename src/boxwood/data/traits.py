"""What a model's columns are like, whatever table fills them."""

from collections.abc import Hashable, Sequence
from itertools import chain

import numpy as np

from boxwood.arrays import Bools
from boxwood.model.columns import Column
from boxwood.model.derivation import derived_indices
from boxwood.model.model import Model


class Traits:
    """Each array has one entry a column. All the tables of one model share them, so none is written to."""

    def __init__(self, columns: Sequence[Column], used: Bools | None = None) -> None:
        self.columns = columns
        self.used = np.array([not column.ignored for column in columns]) if used is None else used
        self.categorical = np.array([column.categories is not None for column in columns])
        self.ignored = np.array([column.is_unread for column in columns])
        self.given = np.array([column.passed_as == "given" for column in columns])
        self.are_read = np.array([not column.only_in_constraints for column in columns])
        self.refuse_gaps = np.array([not (column.accepts_missing or column.is_unread) for column in columns])
        self.derived_indices = derived_indices(columns)
        self.derived = np.array([bool(column.formula) for column in columns])
        ends = chain.from_iterable(column.limits for column in columns)
        self.limits = np.fromiter(ends, float).reshape(-1, 2).T
        self.names: list[Hashable] = [i if c.name is None else c.name for i, c in enumerate(columns)]
        self.are_named_apart = len(set(self.names)) == len(columns)
        self.with_undefined = [i for i, c in enumerate(columns) if c.undefined and not c.formula]
        """The columns that a table gives, and that have numbers on which the model fails."""
        self.are_numbers = not self.categorical.any()
        self.strictest = max(columns, key=lambda column: not column.ignored)
        """The column by which the dtype of an array is judged."""


def traits_of(model: Model) -> Traits:
    if "traits" not in model.remembered:
        model.remembered["traits"] = Traits(model.columns, model.used_columns())
    traits: Traits = model.remembered["traits"]
    return traits
