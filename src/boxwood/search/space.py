"""The columns that a search sees: the model's own, and then its derived ones."""

import numpy as np

from boxwood.arrays import Floats
from boxwood.data.boxes import Block
from boxwood.model.model import Model
from boxwood.query.box import Box


class Space:
    def __init__(self, model: Model, block: Block) -> None:
        self.n_columns, self.allowed = len(model.columns), block.allowed
        self.bounds, self.whole = Box(block.lower, block.upper, block.anchor), block.whole
        """Encoded values, one line a row."""
        if model.derived:
            derived = model.with_derived(block.anchor)[:, self.n_columns :]
            self.bounds = Box(*(np.hstack([own, derived]) for own in self.bounds))
            self.whole = np.pad(block.whole, (0, derived.shape[1]))

    def units(self, units: Floats) -> Floats:
        return np.pad(units, (0, len(self.whole) - len(units))) if len(self.whole) > len(units) else units

    def rows(self, values: Floats) -> Floats:
        """Back in the model's columns."""
        return values[:, : self.n_columns]
