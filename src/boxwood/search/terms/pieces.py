"""Linear terms on one box, cut into pieces on each of which they lie in a band around a line."""

import math
from typing import NamedTuple

import numpy as np

from boxwood.arrays import Bools, Floats, Ints
from boxwood.model.ensemble import RankedEnsemble
from boxwood.model.tree_model import TreeModel
from boxwood.query.box import Box
from boxwood.search.space import Space
from boxwood.search.terms.lattice import Lattice, Ruler

NO_SWITCH = NO_POSITION = -1
_PIECES_OF_A_CURVE = 512


class Layout:
    """Where each term reads its value in a space. With a switch it has two *readings*, and one counts."""

    def __init__(self, model: TreeModel, space: Space, cells: RankedEnsemble, lattice: Lattice) -> None:
        """The `cells` enclose all the values that may lie in them."""
        self.chains, self.cells, self.lattice = [term.chain for term in model.terms], cells, lattice
        self.weights = np.array([term.weights for term in model.terms])
        self.errors = np.array([term.errors for term in model.terms])
        self.slope, self.intercept, self.size = np.array([chain.line for chain in self.chains]).T
        self.roundoff = np.array([chain.roundoff for chain in self.chains])
        self.is_affine = np.array([chain.is_affine for chain in self.chains])

        recoding, readings = space.recoding, []
        self.switch = np.full(len(space.whole), NO_SWITCH)
        """For each column of the space, the one that says whether it is read."""
        self.switch[[*recoding.switched, *recoding.alternatives]] = np.tile(recoding.switches, 2)
        self.is_alternative = np.isin(np.arange(len(space.whole)), recoding.alternatives)
        alternative_of = dict(zip(recoding.switched, recoding.alternatives.tolist(), strict=True))
        group_of = {
            member: (column, position)
            for column, group in zip(recoding.group_columns, recoding.groups, strict=True)
            for position, member in enumerate(group)
        }
        for number, term in enumerate(model.terms):
            readings.append((number, *group_of.get(term.column, (term.column, NO_POSITION))))
            if term.column in alternative_of:
                readings.append((number, alternative_of[term.column], NO_POSITION))
        self.term, self.source, self.position = np.array(readings).T
        """For a dummy, `source` is its group's column, and `position` the value there at which it is 1."""
        self.is_source = np.isin(np.arange(len(space.whole)), self.source)
        self.is_curved = np.isin(np.arange(len(space.whole)), self.source[~self.is_affine[self.term]])

    def are_read(self, lower: Floats, upper: Floats) -> Bools:
        """Return the columns that count somewhere between these bounds, whatever their switches do."""
        is_on = np.where(self.is_alternative, upper[self.switch] > 0, lower[self.switch] == 0)
        return np.asarray((self.switch == NO_SWITCH) | is_on)

    def features(self, readings: Ints, values: Floats) -> Floats:
        """Return what each reading makes of its values, which run along the last axis in their order."""
        position, terms = self.position[readings], self.term[readings]
        values = np.where(position == NO_POSITION, values, values == position)
        with np.errstate(all="ignore"):
            features = self.slope[terms] * values + self.intercept[terms]
        needs_its_steps = ~self.is_affine[terms] | np.isnan(values).reshape(-1, len(terms)).any(axis=0)
        for term in np.unique(terms[needs_its_steps]).tolist():
            given = values[..., terms == term]
            features[..., terms == term] = self.chains[term](given.ravel()).reshape(given.shape)
        return np.where(np.isfinite(features), features, 0.0)  # the model refuses any other


class _Bands(NamedTuple):
    """For each reading on each of its pieces: the feature is `slope * x` plus from `least` to `most`."""

    piece: Ints
    term: Ints
    slope: Floats
    least: Floats
    most: Floats


class Pieces:
    def __init__(self, layout: Layout, box: Box, cells: Box, ruler: Ruler | None) -> None:
        """With a ruler, the columns that no term reads have pieces too, for their cost."""
        self.layout, self.cells, self._anchor, self._ruler = layout, cells, box.anchor, ruler
        self.box = box
        has_a_cost = (ruler is not None) & ((box.lower != box.anchor) | (box.upper != box.anchor))
        self.columns = np.flatnonzero((layout.is_source | has_a_cost) & layout.are_read(box.lower, box.upper))
        self.n_cells = (cells.upper - cells.lower + 1)[self.columns]
        column, offset = np.repeat(self.columns, self.n_cells), _places_in_runs(self.n_cells)
        cell, lower, upper = cells.lower[column] + offset, box.lower[column], box.upper[column]
        low = np.clip(layout.cells.cell_bottom[cell], lower, upper)
        high = np.clip(layout.cells.cell_top[cell], lower, upper)

        shares = np.maximum(_PIECES_OF_A_CURVE // np.repeat(self.n_cells, self.n_cells), 1)
        n_pieces = np.where(layout.is_curved[column] & (low < high), shares, 1)
        owner, place = np.repeat(np.arange(len(cell)), n_pieces), _places_in_runs(n_pieces)
        low, high = (_between(low[owner], high[owner], (place + end) / n_pieces[owner]) for end in (0, 1))
        first = layout.lattice.ceil(low, column[owner], box.anchor)
        last = layout.lattice.floor(high, column[owner], box.anchor)
        is_empty = first > last
        kept = np.flatnonzero(~is_empty | (place == 0))  # a cell with no value is a hole, but needs an entry
        self._column = column[owner[kept]]
        self._low, self._high = np.where(is_empty, low, first)[kept], np.where(is_empty, low, last)[kept]
        self._first_of_cell = np.flatnonzero(place[kept] == 0)
        self._bands = self._bands_of_readings()

    def _bands_of_readings(self) -> _Bands:
        layout = self.layout
        counts = np.bincount(self._column, minlength=len(layout.switch))
        starts, ends = (np.cumsum(counts) - counts)[layout.source], np.cumsum(counts)[layout.source]
        reading = np.repeat(np.arange(len(starts)), ends - starts)
        piece, term = starts[reading] + _places_in_runs(ends - starts), layout.term[reading]
        low, high = self._low[piece], self._high[piece]
        is_a_line = layout.is_affine[term] & (layout.position[reading] == NO_POSITION) & ~np.isnan(low)
        at_ends = np.tile(layout.intercept[term], (2, 1))
        if not is_a_line.all():
            at_ends[:, ~is_a_line] = layout.features(
                reading[~is_a_line], np.array([low, high])[:, ~is_a_line]
            )
        return _Bands(piece, term, layout.slope[term] * is_a_line, at_ends.min(axis=0), at_ends.max(axis=0))

    def highest(self, direction: Floats, rounding: Floats, price: float = 0.0) -> Floats:
        """Return, for each cell of each of `columns`, the most that the terms add less the price of its cost.

        `direction` weighs each sum, and `rounding` the most by which the library's arithmetic may move it.
        """
        layout, bands, count = self.layout, self._bands, len(self._column)
        weight = (layout.weights @ direction)[bands.term]
        of_steps = (np.abs(layout.weights) @ rounding * layout.roundoff)[bands.term]
        error = of_steps + (layout.errors @ rounding)[bands.term]
        level = np.maximum(weight * bands.least, weight * bands.most)
        level += error * np.maximum(-bands.least, bands.most) + 2 * of_steps * layout.size[bands.term]
        level, slope, error_slope = (
            np.bincount(bands.piece, each, count)
            for each in (level, weight * bands.slope, error * np.abs(bands.slope))
        )
        ends = np.array([self._low, self._high])
        numbers = np.nan_to_num(ends, posinf=0.0, neginf=0.0)  # no term reads a gap or an infinity as a line
        if not price:
            gains = (slope * numbers + error_slope * np.abs(numbers)).max(axis=0)
        else:
            assert self._ruler is not None
            tried = np.vstack([ends, *self._inner_peaks(slope / price)])
            costs = np.minimum(self._ruler.costs(tried, self._column), 1e100)
            gains = (slope * np.nan_to_num(tried, posinf=0.0, neginf=0.0) - price * costs).max(axis=0)
            gains += error_slope * np.abs(numbers).max(axis=0)
        return np.asarray(np.maximum.reduceat(level + gains, self._first_of_cell))

    def total(self, by_cell: Floats) -> float:
        """Return the most that these gains can add up to."""
        best = np.maximum.reduceat(by_cell, np.cumsum(self.n_cells) - self.n_cells)
        switch = self.layout.switch[self.columns]
        owners = np.where(switch == NO_SWITCH, self.columns, len(self.layout.switch) + switch)
        order = np.argsort(owners, kind="stable")
        firsts = np.flatnonzero(np.diff(owners[order], prepend=-1))
        return math.fsum(np.maximum.reduceat(best[order], firsts))

    def _inner_peaks(self, slope: Floats) -> list[Floats]:
        """Return the values, other than a piece's ends, at which a line less the cost may be highest."""
        ruler, column, lattice = self._ruler, self._column, self.layout.lattice
        assert ruler is not None
        anchor, peaks = ruler.anchor[column], []
        with np.errstate(all="ignore"):
            reach = np.sign(slope) * ruler.spare[column] + slope * ruler.units[column] ** 2 / 2 * (
                ruler.norm == 2
            )
        for move in (0.0, np.nan_to_num(reach)):
            peak = np.clip(anchor + move, self._low, self._high)
            peaks += [lattice.floor(peak, column, self._anchor), lattice.ceil(peak, column, self._anchor)]
        return [np.clip(peak, self._low, self._high) for peak in peaks]


def _places_in_runs(lengths: Ints) -> Ints:
    return np.asarray(np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths))


def _between(low: Floats, high: Floats, share: Floats) -> Floats:
    with np.errstate(invalid="ignore"):
        inner = np.clip(low * (1 - share) + high * share, low, high)
    return np.where(share == 0, low, np.where(share == 1, high, inner))
