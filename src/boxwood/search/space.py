"""The columns that a search sees: the model's own, its derived ones, and those of a `Recoding`."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from boxwood.arrays import Floats, Ints
from boxwood.data.tables import Table
from boxwood.model.columns import MISSING_CODE, Column
from boxwood.model.derivation import derived_indices
from boxwood.model.floats import floor_to_float32
from boxwood.model.model import Model
from boxwood.model.recoding import Recoding
from boxwood.model.tree_model import TreeModel
from boxwood.query.box import Box
from boxwood.region.region import Block, Metric

_LAST_BITS = "a step's last bits, which differ between platforms and batches"
_ROUNDED_END = "the float32 number just beyond an end of the box"
_UNSURE_GAP = "a gap, which the model may not have met in training; name the column in `may_blank` if it did"


class Space:
    def __init__(self, model: Model, block: Block, derived_gaps: Sequence[int] = ()) -> None:
        """`derived_gaps` are the derived columns that may be a number or NaN within one row's box."""
        choices, self.n_columns, self._model = block.choices, len(model.columns), model
        self.recoding = recoding = Recoding(
            model.width, tuple(sorted({*block.switches, *derived_gaps})), choices.groups
        )
        self.bounds = Box(block.lower, block.upper, block.anchor)
        """Encoded values, one line a row."""
        self.allowed, self.whole, self.grid = dict(choices.allowed), choices.whole, choices.grid
        self._unsure_gaps = list(choices.unsure_gaps)
        self._cost = np.full(self.n_columns, np.nan)
        for index in choices.allowed:
            self._cost[index] = choices.cost[index]
        if model.has_formulas:  # they follow at no cost
            self._cost[derived_indices(model.columns)] = 0.0
        if model.width == self.n_columns and not (recoding.switched or recoding.groups):
            return
        owners = recoding.owners
        added = len(owners) - self.n_columns
        source = np.where(owners < self.n_columns, owners, 0)
        is_added = np.arange(len(owners)) >= self.n_columns
        self.bounds = Box(*(np.pad(bound, ((0, 0), (0, added))) for bound in self.bounds))
        self.whole, self.grid = np.pad(choices.whole, (0, added)), choices.grid.take(source)
        self.grid.numerator[is_added & ~np.isin(np.arange(len(owners)), recoding.alternatives)] = 0
        self._cost = np.append(self._cost, choices.cost[source[is_added]])
        self._cost[recoding.alternatives] = self._cost[np.isin(owners, derived_gaps)] = 0.0
        if model.derived:
            derived = model.with_derived(block.anchor)[:, self.n_columns :]
            for bound in self.bounds:
                bound[:, self.n_columns : model.width] = derived
        self._add_switches(model, block)
        self._add_groups(block)

    def rows(self, values: Floats) -> Floats:
        """Back in the model's columns."""
        return self.recoding.resolve(values)[:, : self.n_columns]

    @cached_property
    def model_columns(self) -> dict[int, Column]:
        """By column of the space, the model's column whose values it holds."""
        return self._model.columns_in(self.recoding)

    @cached_property
    def _float32(self) -> list[int]:
        """The columns of float32 numbers, unless the user has said which values they take."""
        if not self._model.has_float32:
            return []
        columns = self.model_columns.items()
        numbers = (index for index, column in columns if column.is_float32 and not column.categories)
        return [index for index in numbers if index not in self.allowed and not self.grid.has_step[index]]

    @cached_property
    def edge_causes(self) -> list[str]:
        """Why a proof may cover values that no example can use."""
        causes = (
            (self._model.has_doubt, _LAST_BITS),
            (self._float32, _ROUNDED_END),
            (self._unsure_gaps, _UNSURE_GAP),
        )
        return [cause for applies, cause in causes if applies]

    def fit_for_examples(self, values: Floats, boxes: Box) -> Floats:
        """The nearest values that surely lie in these boxes, in the user's own dtypes."""
        lower, upper, anchor = boxes
        values = np.clip(values, lower, upper)
        if columns := self._float32:
            low, high = -floor_to_float32(-lower[:, columns]), floor_to_float32(upper[:, columns])
            with np.errstate(over="ignore"):
                nearest = values[:, columns].astype(np.float32)
            values[:, columns] = np.where(low <= high, np.clip(nearest, low, high), values[:, columns])
        for index in self._unsure_gaps:
            values[:, index] = np.where(values[:, index] == MISSING_CODE, anchor[:, index], values[:, index])
        return values

    def across_doubt(self, lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
        """These bounds, moved across each threshold that a platform's last bits could cross."""
        model, recoding, lower, upper = self._model, self.recoding, lower.copy(), upper.copy()
        assert isinstance(model, TreeModel)
        of_model, switched = slice(model.width), list(recoding.switched)
        if switched:  # an alternative is read as its column is
            low, high = lower[:, of_model].copy(), upper[:, of_model].copy()
            others = recoding.alternatives
            low[:, switched], high[:, switched] = lower[:, others], upper[:, others]
            lower[:, others], upper[:, others] = (end[:, switched] for end in model.across_doubt(low, high))
        lower[:, of_model], upper[:, of_model] = model.across_doubt(lower[:, of_model], upper[:, of_model])
        return np.where(self.whole, np.floor(lower), lower), np.where(self.whole, np.ceil(upper), upper)

    def units(self, row: int | slice | Ints, metric: Metric) -> Floats:
        units = metric.units
        if metric.is_share.any():
            sizes = np.nan_to_num(np.abs(self.bounds.anchor[row, : self.n_columns]))
            units = np.where(metric.is_share, units * sizes, units)
        added = len(self.whole) - units.shape[-1]
        return np.concatenate([units, np.zeros((*units.shape[:-1], added))], axis=-1) if added else units

    def spare(self, row: int, is_a_ball: bool) -> Floats:
        """A multiple that a ball misses by only this much counts, as it does in a box."""
        anchor = self.bounds.anchor[row]
        return self.grid.spare(anchor) if is_a_ball and self.grid.has_step.any() else np.zeros(len(anchor))

    def costs(self, norm: float) -> Floats:
        """What any change of each column costs, apart from its distance."""
        return np.where(np.isnan(self._cost), float(norm == 0), self._cost)

    def describe(self, column: int, table: Table) -> str:
        """For a column that is not the model's own."""
        name, recoding = ascii(table.names[self.recoding.owners[column]])[:100], self.recoding
        if column in recoding.group_columns:
            return f"the position of the 1 among the dummies from {name}"
        if column in recoding.switches:
            return f"whether column {name} is replaced"
        return f"what replaces column {name}"

    def _add_switches(self, model: Model, block: Block) -> None:
        recoding, (lower, upper, anchor) = self.recoding, self.bounds
        places = zip(recoding.switched, recoding.switches, recoding.alternatives, strict=True)
        for column, switch, other in places:
            if column not in block.switches:  # it is derived, and its switch is 1 wherever it is NaN
                anchor[:, switch] = np.isnan(anchor[:, column])
                anchor[:, column] = np.where(anchor[:, switch] > 0, 0.0, anchor[:, column])
                lower[:, other] = upper[:, other] = anchor[:, other] = np.nan
                self.whole[switch] = True
                continue
            is_coded = model.columns[column].categories is not None
            upper[:, switch] = block.switches[column]
            self.whole[[switch, other]] = True, is_coded or self.whole[column]
            lower[:, other] = upper[:, other] = anchor[:, other] = MISSING_CODE if is_coded else np.nan
            if (values := block.choices.fill.get(column)) is not None:
                fills = block.switches[column] & (is_coded | np.isnan(anchor[:, column]))
                lower[fills, other], upper[fills, other] = block.choices.ends_of(column, values)
                if column in block.choices.listed_fills:
                    anchor[fills, other], self.allowed[int(other)] = values[-1], values
                else:
                    anchor[fills, other] = self._some_value(model.columns[column], other, values)

    def _some_value(self, column: Column, index: int, ends: Floats) -> float:
        """One in this range that the column accepts."""
        values = np.clip([0.0, 1.0, *ends], *ends)
        values = np.where(self.grid.take(index).floor(values) == values, values, values[0])
        return float(values[np.argmax((column.accepted(values) == values) & np.isfinite(values))])

    def _add_groups(self, block: Block) -> None:
        lower, upper, anchor = self.bounds
        for column, members in zip(self.recoding.group_columns, map(list, self.recoding.groups), strict=True):
            may_be_one = block.upper[:, members] > 0
            lower[:, column] = may_be_one.argmax(axis=1)
            upper[:, column] = len(members) - 1 - may_be_one[:, ::-1].argmax(axis=1)
            anchor[:, column] = anchor[:, members].argmax(axis=1)
            lower[:, members] = upper[:, members] = anchor[:, members]
            self.whole[column] = True
            self.allowed[column] = np.flatnonzero(~(block.choices.pinned | block.choices.barred)[members])
