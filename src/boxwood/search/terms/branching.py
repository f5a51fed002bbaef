"""Branch and bound over boxes of inputs, in which the backend decides each box's relaxed question."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from boxwood.arrays import Floats, Ints
from boxwood.backends.base import TIME_LIMIT, Answer, Status
from boxwood.formulas.intervals import LOW
from boxwood.formulas.narrowing import FOUND, find_all
from boxwood.model.floats import FLOAT64_MAX
from boxwood.model.tree_model import TreeModel
from boxwood.query.box import Box
from boxwood.query.trees.cells import beside_doubt
from boxwood.query.trees.query import TreeQuery, all_of
from boxwood.query.trees.relaxation import SumBounds
from boxwood.region.region import Block
from boxwood.search.attempt import Attempt
from boxwood.search.refinement import Refinement
from boxwood.search.searcher import Budget
from boxwood.search.terms.conditions import Condition, combined, relaxed
from boxwood.search.terms.inputs import FoundCells
from boxwood.search.terms.lattice import Lattice, Ruler
from boxwood.search.terms.pieces import Layout, Pieces
from boxwood.search.terms.program import Suggestion
from boxwood.search.trees.searcher import TreeSearcher

NEAR_TIE = "the margin is so near zero that rounding could decide it"

_MOST_NEAR_TIES, _MULTIPLIERS_KEPT, _DRAWS, _NODES_FOR_AN_INPUT = 16, 3, 64, 100
_TURNS_IN_A_DIVE = 8
_WINDOWS = (1e2, 1e7)
"""In a very wide box, inputs are first looked for where each term moves the sums by only this much."""
_VERY_WIDE = 1e3


class Target(NamedTuple):
    """What a search looks for."""

    conditions: Callable[[Pieces], Sequence[Condition] | None]
    """Every input that it wants meets all of these. None if bounds show that there is no such input."""
    choose: Callable[[Floats], Floats | None]
    """Returns one of these inputs that it wants, if there is any. They come in order of cost."""
    is_tight: bool = True
    """Whether an input that meets the conditions can miss only by rounding."""


class Branching:
    """For one block. Its boxes and inputs are in the columns of the space."""

    def __init__(self, model: TreeModel, block: Block, cells: TreeSearcher, *, minds_doubt: bool) -> None:
        """`cells` is the searcher of the model's trees alone."""
        self._model, self._block, self._space, self._links = model, block, cells.space, cells.links
        self._ensemble, self._pruner = cells.ensemble, cells.pruner
        self._has_doubt = minds_doubt and model.has_doubt
        self._sure = possible = cells.ensemble
        if self._has_doubt:
            self._sure, possible = beside_doubt(cells.ensemble, cells.space.model_columns)
        self.lattice = Lattice(cells.space, block.choices)
        self.layout = Layout(model, cells.space, possible, self.lattice)
        self._every = np.arange(len(cells.space.whole))
        self._is_a_variable = np.isin(self._every, self._links.variables if self._links else [])
        self.exported: list[TreeQuery] | None = None
        """If set, gets the first query of each search."""
        self.more_inputs: Callable[[Floats, Box], Floats] | None = None
        """If set, makes further inputs of the search's box from those that are tried."""

    def pieces(self, box: Box, ruler: Ruler | None = None) -> Pieces:
        ends = self._space.across_doubt(box.lower[None], box.upper[None]) if self._has_doubt else box[:2]
        lower, upper, anchor = self._ensemble.cells(np.vstack([*ends, box.anchor]))
        return Pieces(self.layout, box, Box(lower, upper, np.clip(anchor, lower, upper)), ruler)

    def narrowed(self, box: Box) -> Box | None:
        """Return the box from its first allowed values to its last; None if it holds no input."""
        lower, upper = box.lower.copy(), box.upper.copy()
        if (links := self._links) is not None:
            limits = links.limits_of(Box(*(side[None] for side in box)))
            if not links.narrow(limits, np.ascontiguousarray(box.anchor[None, links.variables]))[0]:
                return None
            low, high = limits[0][:, links.slots]
            is_a_number = (low <= high) & ~np.isnan(box.anchor[links.columns])
            lower[links.columns[is_a_number]], upper[links.columns[is_a_number]] = (
                low[is_a_number],
                high[is_a_number],
            )
        lower, upper = (
            self.lattice.ceil(lower, self._every, box.anchor),
            self.lattice.floor(upper, self._every, box.anchor),
        )
        return None if (lower > upper).any() else Box(lower, upper, box.anchor)

    def search(
        self,
        box: Box,
        target: Target,
        attempt: Attempt,
        budget: Budget | None = None,
        *,
        is_plain: bool = True,
    ) -> Answer:
        """Return an input of the box that the target wants, or the proof that there is none."""
        attempt, doubt = replace(attempt, incremental=False, theory=None), ""
        search = _Search(box, target, attempt, budget, is_plain and budget is None, [])
        nodes, turn = deque([(box, True), *((window, False) for window in self._windows(box))]), 0
        while nodes:
            # Depth first, but now and then the oldest box, since a dive may never end.
            node, counts = nodes.popleft() if (turn := turn + 1) % _TURNS_IN_A_DIVE == 0 else nodes.pop()
            if turn > 1 and attempt.deadline.expired():
                return Answer(Status.UNKNOWN, reason=TIME_LIMIT)
            if isinstance(answer := self._solve(node, search), list):
                nodes += [(half, True) for half in answer] if counts else []
            elif answer.status is Status.FOUND:
                return answer
            elif answer.status is Status.UNKNOWN and counts:
                doubt = answer.reason
                if len(search.ties) >= _MOST_NEAR_TIES:
                    break
        return Answer(Status.UNKNOWN, reason=doubt) if doubt else Answer(Status.NONE)

    def _windows(self, box: Box) -> list[Box]:
        """The narrowest comes last. They only serve to find an input: the whole box is searched as well."""
        layout, windows = self.layout, []
        sizes = np.abs(layout.weights).sum(axis=1) * np.abs(layout.slope) * layout.is_affine
        with np.errstate(all="ignore"):
            unit = 1 / np.bincount(layout.source, sizes[layout.term], len(box.anchor))
            unit = np.where(layout.is_curved, 1 + np.abs(box.anchor), unit)
            for size in _WINDOWS[::-1]:
                centre, reach = np.clip(box.anchor, box.lower, box.upper), size * unit
                if (box.upper - box.lower > _VERY_WIDE * reach).any():
                    windows.append(
                        Box(
                            np.fmax(box.lower, centre - reach), np.fmin(box.upper, centre + reach), box.anchor
                        )
                    )
        return windows

    def _solve(self, node: Box, search: "_Search") -> Answer | list[Box]:
        """Return the box's answer, or the boxes that replace it."""
        budget = search.budget
        ruler: Ruler | None = budget and budget.ruler
        if (box := self.narrowed(node)) is None:
            return []
        pieces, amount = self.pieces(box, ruler), budget.amount if budget else 0.0
        if (conditions := search.target.conditions(pieces)) is None:
            return []

        def cut(multipliers: Floats, price: float) -> TreeQuery:
            return relaxed(combined(conditions, multipliers), pieces, price, amount)

        parts = [relaxed(condition, pieces) for condition in conditions]
        if search.attempt.presolve and self.exported is None and any(part.bound() < 0 for part in parts):
            return []
        if ruler is not None:
            known = [each for each in ruler.multipliers if len(each[0]) == len(conditions)]
            parts += [cut(*each) for each in (*known[-_MULTIPLIERS_KEPT:], (np.zeros(len(conditions)), 1.0))]
        if self.exported is not None and node is search.box:
            self.exported.append(all_of(*parts))
        refinement = Refinement(all_of(*parts), search.attempt)
        for point in refinement:
            cells = FoundCells(self.layout, self._sure, box, point, conditions, is_plain=search.is_plain)
            is_simple = len(conditions) == 1 and ruler is None
            suggestion = None if is_simple else cells.suggestion(ruler, amount)
            best = cells.corner if suggestion is None else cells.start + suggestion.move
            if (found := self._chosen(self._inputs(cells, box, suggestion, search), search)) is not None:
                return Answer(Status.FOUND, found)
            if suggestion is not None and suggestion.multipliers.any():
                multipliers, price = suggestion.multipliers, 1 / amount if ruler else 0.0
                if (further := cut(multipliers, price)).margin(point) < 0:
                    if ruler is not None:
                        ruler.multipliers.append((multipliers, price))
                    refinement.require([further])
                    continue
            if halves := self._halves(box, pieces.cells, point, cells, best, search):
                return halves
            search.ties.append(point)
            if len(search.ties) >= _MOST_NEAR_TIES:
                return Answer(Status.UNKNOWN, reason=NEAR_TIE)
            lowers, uppers = zip(*(part.region_of(point) for part in parts), strict=True)
            refinement.exclude((np.max(lowers, axis=0), np.min(uppers, axis=0)), NEAR_TIE)
        return refinement.outcome

    def _inputs(
        self, cells: FoundCells, box: Box, suggestion: Suggestion | None, search: "_Search"
    ) -> Floats:
        inputs = [*([] if suggestion is None else [cells.near(suggestion.move)]), cells.towards_the_corner()]
        if not search.target.is_tight:
            inputs.append(cells.drawn(cells.start, cells.spreads > 0, _DRAWS))
        if (links := self._links) is not None:
            best = inputs[0][min(4, len(inputs[0]) - 1)] if suggestion else cells.corner
            inputs.append(cells.drawn(best, self._is_a_variable, _DRAWS))
            limits, status = (
                links.limits_of(Box(cells.low[None], cells.high[None], box.anchor[None])),
                np.zeros(1, np.int32),
            )
            follows = links.slots[links.slots >= len(links.variables)]
            ends = np.array([cells.low, cells.high])[:, links.columns[links.slots >= len(links.variables)]]
            limits[0][:, follows] = np.where(np.isnan(ends), limits[0][:, follows], ends)
            anchors = np.ascontiguousarray(box.anchor[None, links.variables])
            find_all(links.program, limits, anchors, _NODES_FOR_AN_INPUT, 1, status)
            if status[0] == FOUND:
                inputs.append(admitted := np.array([cells.start, best]))
                admitted[:, links.variables] = limits[0, LOW, : len(links.variables)]
        return np.vstack(inputs)

    def _chosen(self, inputs: Floats, search: "_Search") -> Floats | None:
        if self.more_inputs is not None:
            inputs = np.vstack([inputs, self.more_inputs(inputs, search.box)])
        if self._space.edge_causes:
            inputs = self._space.fit_for_examples(inputs, Box(*(side[None] for side in search.box)))
        if self._links is not None:
            inputs = inputs[self._block.admits(self._space.rows(inputs))]
        if search.budget is not None:
            costs = search.budget.ruler.total(inputs)
            inputs = inputs[np.argsort(costs, kind="stable")[: np.sum(costs < search.budget.best)]]
        return search.target.choose(inputs) if len(inputs) else None

    def _halves(
        self, box: Box, cell_box: Box, point: Ints, cells: FoundCells, best: Floats, search: "_Search"
    ) -> list[Box]:
        """Split where the relaxed question is furthest from the real one. The likelier half comes last."""
        ruler: Ruler | None = search.budget and search.budget.ruler
        is_partway = (cells.low < best) & (best < cells.high)
        is_fractional = is_partway & cells.is_between_values(best)
        if ruler is not None:  # a flat cost was shared out along the column
            is_flat = (
                (ruler.units == 0) & (ruler.flat > 0) & (cells.low <= box.anchor) & (box.anchor <= cells.high)
            )
            if (is_shared := is_flat & (cells.spreads > 0) & (best != box.anchor)).any():
                column = int(np.argmax(is_shared * cells.spreads * np.where(is_partway, 1e9, 1)))
                return self._split(box, column, box.anchor[column], best[column], singles_out=True)
        if is_fractional.any():
            column = int(np.argmax(is_fractional * cells.spreads))
            return self._split(box, column, best[column], best[column])

        whole_width, width = search.box.upper - search.box.lower, box.upper - box.lower
        is_loose = self.layout.is_curved | self.lattice.is_discrete | (not search.target.is_tight)
        with np.errstate(all="ignore"):
            is_loose |= np.isin(self._every, self._very_wide(cells))
            looseness = np.where(is_loose, cells.spreads, 0.0)
            shares = np.nan_to_num(
                np.where(self._is_a_variable & (width > 0), width / whole_width, 0.0), nan=1.0
            )
        if self._links is not None:
            looseness[self._links.derived] = 0
            is_at_fault = self._links.derived or not self._block.admits(self._space.rows(best[None]))[0]
            column = int(np.argmax(looseness))
            if (
                is_at_fault
                and shares.any()
                and (not looseness.any() or shares.max() >= width[column] / whole_width[column])
            ):
                column = int(np.argmax(shares))
                return self._split(box, column, middle_of(box.lower[column], box.upper[column]), best[column])
        if not search.target.is_tight and self._trees_matter_more(cell_box, looseness):
            halves = self._pruner.halves(cell_box, point, self._ensemble.cells(box.anchor[None])[0])
            return [self._within(box, half) for half in halves]
        if not looseness.any():
            return []
        column = int(np.argmax(looseness))
        return self._split(box, column, middle_of(cells.low[column], cells.high[column]), best[column])

    def _very_wide(self, cells: FoundCells) -> Ints:
        """Return the columns whose terms are so large that their rounding hides the others."""
        return np.flatnonzero(cells.spreads > _VERY_WIDE * _WINDOWS[0])

    def _trees_matter_more(self, cell_box: Box, looseness: Floats) -> bool:
        sums = SumBounds(self._pruner, cell_box)
        low, high = sums.ends
        n_columns = len(np.unique(self._pruner.open_splits(cell_box)["column"]))
        return bool(n_columns and (high - low).sum() >= looseness.max() * np.sqrt(n_columns))

    def _within(self, box: Box, cells: Box) -> Box:
        """A value in doubt counts as being where this machine puts it, so that the halves share none."""
        bottom, top = self._ensemble.cell_bottom[cells.lower], self._ensemble.cell_top[cells.upper]
        return Box(np.clip(bottom, box.lower, box.upper), np.clip(top, box.lower, box.upper), box.anchor)

    def _split(
        self, box: Box, column: int, at: float, liked: float, *, singles_out: bool = False
    ) -> list[Box]:
        low, high = box.lower[column], box.upper[column]
        at = min(at, np.nextafter(high, -np.inf)) if not singles_out else at
        ranges = [(low, np.nextafter(at, -np.inf)), (at, at)] if singles_out else [(low, at)]
        halves = []
        for ends in sorted(
            [*ranges, (np.nextafter(at, np.inf), high)], key=lambda r: bool(r[0] <= liked <= r[1])
        ):
            if ends[0] <= ends[1]:
                halves.append(half := Box(box.lower.copy(), box.upper.copy(), box.anchor))
                half.lower[column], half.upper[column] = ends
        return halves


class _Search(NamedTuple):
    box: Box
    target: Target
    attempt: Attempt
    budget: Budget | None
    is_plain: bool
    """Whether an input is to be fit to be written down, and not the nearest one."""
    ties: list[Ints]


def middle_of(low: float, high: float) -> float:
    """Return the middle of a range or, if its ends differ by orders of magnitude, of their exponents."""
    low, high = max(low, -FLOAT64_MAX), min(high, FLOAT64_MAX)
    if max(-low, high) <= _VERY_WIDE * _VERY_WIDE * (1 + max(low, -high, 0)):
        return low / 2 + high / 2
    return float(np.sinh(np.arcsinh(low) / 2 + np.arcsinh(high) / 2))
