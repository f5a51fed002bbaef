"""A model made of trees and, if it is linear in some columns, of their terms."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from boxwood.arrays import Array, Bools, Floats, Ints
from boxwood.errors import ModelError
from boxwood.model.columns import MISSING_CODE, Column
from boxwood.model.decision import Decision, Grades
from boxwood.model.ensemble import RankedEnsemble
from boxwood.model.floats import FLOAT32_MAX, cut_after_float32_cast
from boxwood.model.linear_terms import Terms, cuts_for, on_columns, with_terms
from boxwood.model.model import Model
from boxwood.model.recoding import Recoding
from boxwood.model.scoring import Argmax, Link, Scoring
from boxwood.model.steps import cast_to, looking_up
from boxwood.model.trees import LEAF, FlatEnsemble, Route, groups_of
from boxwood.texts import counted

MAX_CLASSES = 4096
_DERIVED_ULPS = 16


@dataclass(frozen=True, eq=False, repr=False)
class TreeModel(Model):
    trees: FlatEnsemble
    scoring: Scoring
    gap_if_absent: Bools | None = field(default=None, kw_only=True)
    """In a committee: the trees to which an entry that sparse rows leave out is a gap."""
    terms: Terms = field(default=(), kw_only=True)
    """They add to the same sums as the leaves. With any, the model varies inside its cells."""
    _ensembles: dict[Hashable, RankedEnsemble] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        n_outputs, outputs = len(self.scoring.base), self.trees.outputs
        if outputs.min() < 0 or outputs.max() + self.trees.values.shape[1] > n_outputs:
            raise ModelError("the model is damaged: a tree scores a class that the model lacks")
        if not np.isfinite(self.scoring.base).all():
            raise ModelError("the model is damaged: its base score is not finite")
        if n_outputs > MAX_CLASSES:
            raise ModelError(f"the model has {n_outputs:,} classes; the limit is {MAX_CLASSES:,}")

    @property
    def n_outputs(self) -> int:
        return len(self.scoring.base)

    @property
    def link(self) -> Link:
        return self.scoring.link

    def ensemble(
        self, integer: frozenset[int] = frozenset(), recoding: Recoding | None = None
    ) -> RankedEnsemble:
        """The ranked trees, when the columns in `integer` take whole values only."""
        key = integer, (recoding := recoding or Recoding(self.width))
        if key not in self._ensembles:
            whole = np.zeros(len(recoding.owners), dtype=bool)
            coded = [index for index, column in enumerate(self.columns) if column.categories is not None]
            whole[[*integer, *coded]] = True
            undefined = [(i, *gap) for i, gaps in self.undefined(recoding).items() for gap in gaps]
            trees, cuts = recoding.trees(self.trees), list(cuts_for(self.terms, recoding))
            self._ensembles[key] = RankedEnsemble.rank(trees, self.scoring, whole, undefined, cuts)
        return self._ensembles[key]

    def labels_of(self, sums: Floats) -> Ints:
        return self.scoring.labels(sums)

    def sums(self, rows: Floats) -> Floats:
        if self.terms:
            return self.sums_and_rounding(rows)[0]
        return self.ensemble().sums(self.ensemble().cells(self.with_derived(rows)))

    def sums_and_rounding(self, rows: Floats) -> tuple[Floats, Floats]:
        """The sums, and how far the library's may be from them where it takes a product of matrices."""
        rows = self.with_derived(rows)
        sums, errors = with_terms(self.terms, rows, self.ensemble().sums(self.ensemble().cells(rows)))
        return sums, errors + self.scoring.doubt

    def possible_sums(self, rows: Floats) -> list[Floats]:
        rows = self.with_derived(rows)
        ways = self.ensemble().possible_sums(self.ensemble().cells(rows))
        return [with_terms(self.terms, rows, sums)[0] for sums in ways] if self.terms else ways

    def possible_outcomes(self, sums: Floats) -> list[Array]:
        """An object answers for its own platform, but a file may run on any."""
        if self.library is None:
            return self.scoring.possible_outcomes(sums)
        return [self.link.predictions(sums)[:, 0] if self.classes is None else self.labels_of(sums)]

    @property
    def scores_are_probabilities(self) -> bool:
        is_a_vote = self.link.squash == "none" and self.link.has_probabilities
        return self.classes is not None and is_a_vote and self.n_outputs == len(self.classes)

    @cached_property
    def has_thresholds(self) -> bool:
        return bool((self.trees.column != LEAF).any())

    @property
    def has_grades(self) -> bool:
        return isinstance(self.scoring.rule, Grades)

    def scores_differ(self, rows: Floats, scores: Floats, sums: Floats) -> Bools:
        low, high = self._around(rows, sums)
        if isinstance(rule := self.scoring.rule, Decision):
            least, most = (end[:, -scores.shape[1] :] for end in rule.response.enclose(low, high))
            return np.asarray(~((least - 1e-12 <= scores) & (scores <= most + 1e-12)).all(axis=1))
        ours = np.clip(scores, self.link.scores(low), self.link.scores(high))
        return np.asarray(~np.isclose(scores, ours, rtol=1e-12, atol=1e-12).all(axis=1))

    def are_near_a_tie(self, rows: Floats, sums: Floats) -> Bools:
        if self.scoring.fixed_order:
            return super().are_near_a_tie(rows, sums)
        room = 2 * (self._around(rows, sums)[1] - sums).max(axis=1, keepdims=True) + 1e-12
        labels = np.array([self.labels_of(nudged) for nudged in each_moved(sums, room)])
        return np.asarray((labels != self.labels_of(sums)).any(axis=0))

    def _around(self, rows: Floats, sums: Floats) -> tuple[Floats, Floats]:
        if self.scoring.fixed_order or not (self.terms or np.any(self.scoring.doubt)):
            return sums, sums
        rounding = self.sums_and_rounding(rows)[1] if self.terms else self.scoring.doubt
        return sums - rounding, sums + rounding

    def trees_that_read_absent_as_gap(self) -> Bools:
        if self.gap_if_absent is None:
            return np.full(len(self.trees.roots), bool(self.habits.absent_is_missing))
        return self.gap_if_absent

    @cached_property
    def has_doubt(self) -> bool:
        is_inexact = self.derived is not None and not self.derived.is_exact
        return is_inexact or any(column.doubtful is not None for column in self.columns)

    def doubts(self, rows: Floats) -> Bools:
        if not self.has_doubt:
            return super().doubts(rows)
        rows = self.with_derived(rows)
        lower, upper = self.across_doubt(rows, rows)
        return np.asarray((lower < upper).any(axis=1))

    def across_doubt(self, lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
        """Bounds with their derived columns, moved across each threshold that a last bit could cross."""
        ensemble, low, high = self.ensemble(), lower.copy(), upper.copy()
        for index, column in enumerate(self.columns):
            if column.doubtful is not None:
                low[:, index] = column.around_doubt(lower[:, index])[0].clip(*column.limits)
                high[:, index] = column.around_doubt(upper[:, index])[1].clip(*column.limits)
        if self.derived and not self.derived.is_exact:
            derived = slice(len(self.columns), None)
            tops = np.abs(np.where(np.abs(ensemble.cell_top) < FLOAT32_MAX, ensemble.cell_top, 0.0))
            sizes = np.maximum.reduceat(tops, ensemble.first_cell[:-1])[derived]
            doubt = _rounding_of(lower[:, derived], sizes)
            low[:, derived], high[:, derived] = lower[:, derived] - doubt, upper[:, derived] + doubt
        crosses_down = ensemble.cells(low) < ensemble.cells(lower)
        crosses_up = ensemble.cells(high) > ensemble.cells(upper)
        return np.where(crosses_down, low, lower), np.where(crosses_up, high, upper)

    def used_columns(self) -> Bools:
        is_held = [bool(column.held_by) for column in self.columns]
        is_used: Bools = (np.diff(self.ensemble().first_cell) > 1)[: len(self.columns)] | is_held
        is_used[[term.column for term in self.terms if term.column < len(self.columns)]] = True
        for index, column in enumerate(self.columns) if self.has_formulas else ():
            if column.formula and is_used[index]:
                is_used[column.formula.term.columns()] = True
        return is_used

    def with_boolean_categories(self, indices: Sequence[int]) -> "TreeModel":
        """The model with False and True as these columns' categories, so that a gap has a code too."""
        columns, traits = list(self.columns), {"accepts_unseen": False, "limits": Column().limits}
        for index in indices:
            column = replace(columns[index], categories=(False, True), passed_as="booleans", **traits)  # type: ignore[arg-type]
            # Formulas tell a gap from both values, and nothing says whether training had one.
            knows_gaps = column.only_in_formulas or column.gap_is_category
            columns[index] = replace(column, stores_categories=True, gap_is_category=knows_gaps)
        return self.with_columns(columns)

    def with_columns(self, columns: Sequence[Column]) -> "TreeModel":
        """The same model, on columns that may have other categories, or categories in place of numbers."""
        trees, changes, steps = self.trees, [], {}
        for index, (old, new) in enumerate(zip(self.columns, columns, strict=False)):
            if old.ignored or (old.categories == new.categories and old.is_float32 >= new.is_float32):
                continue
            splits = np.flatnonzero(trees.column == index)
            if old.categories is None and new.categories is None:  # it now gets the numbers in float32
                threshold = trees.threshold.copy()
                threshold[splits] = cut_after_float32_cast(threshold[splits])
                trees, steps[index] = replace(trees, threshold=threshold), cast_to(np.float32)
                continue
            cuts, read_as = _as_read_by(old, new)
            steps[index] = looking_up(cuts, read_as)
            for alike in groups_of(splits, trees.threshold, trees.missing_left):
                sides = trees.goes_left(alike[0], read_as)
                changes.append((alike, Route(index, cuts, sides[:-1], bool(sides[-1]))))
        trees, n_added = trees.rerouted(changes), len(columns) - len(self.columns)
        trees = replace(trees, column=trees.column + n_added * (trees.column >= len(self.columns)))
        terms = tuple(term.after(steps[term.column]) if term.column in steps else term for term in self.terms)
        terms = on_columns(terms, lambda index: index + n_added * (index >= len(self.columns)))
        return replace(self, columns=tuple(columns), trees=trees, terms=terms)

    def size(self) -> str:
        trees = f"{counted(len(self.trees.roots), 'tree')}, {len(self.trees.values):,} leaves"
        return f"{trees}, {counted(len(self.terms), 'linear term')}" if self.terms else trees

    def parameters(self) -> list[Array]:
        if isinstance(self.scoring.rule, Decision):  # by what it computes: it holds the library's objects
            sums = np.tile(np.linspace(-20, 20, 4001)[:, None], self.n_outputs)
            rule = [*self.scoring.rule.response.values(sums).ravel(), *self.scoring.labels(sums)]
            rule += getattr(self.scoring.rule, "cuts", ())
        else:
            rule = [n for n in vars(self.scoring.rule or Argmax()).values() if not isinstance(n, str)]
        link = [self.link.divisor, self.link.scale, self.link.steepness, *np.ravel(self.link.bias)]
        terms = [np.r_[t.column, t.weights, t.chain(np.geomspace(1e-3, 1e6, 10))] for t in self.terms]
        return [*vars(self.trees).values(), self.scoring.base, np.array([*rule, *link]), *terms]

    def widened(self, width: int, *, ignored: bool = False) -> Model:
        is_open = self.habits.takes_more_columns and self.columns[0].name is None
        if not is_open or width <= len(self.columns):
            return self
        return replace(self, columns=self.columns + (Column(ignored=ignored),) * (width - len(self.columns)))


def each_moved(sums: Floats, room: Floats) -> Iterator[Floats]:
    """Yield the sums with each in turn moved down by its room, and up."""
    for output in np.eye(sums.shape[1]):
        yield from (sums - output * room, sums + output * room)


def _as_read_by(old: Column, new: Column) -> tuple[Floats, Floats]:
    """Cuts in the new column, and what the old one holds up to each of them, above them all, and at a gap."""
    if new.categories is None:
        numbers = np.array([value for value in old.categories or () if value is not None], dtype=np.float64)
        tops, tops_as_read = new.singling_out(numbers)
        return tops[:-1], np.append(old.codes_of(tops_as_read.tolist()), MISSING_CODE)
    cuts = np.arange(new.n_codes - 1) + 0.5
    if old.categories is None:
        return cuts, np.array([np.nan, *new.categories, np.nan, np.nan], dtype=np.float64)
    return cuts, np.r_[MISSING_CODE, old.codes_of(new.categories), old.n_codes - 1, MISSING_CODE]


def _rounding_of(values: Floats, sizes: Floats) -> Floats:
    """How far what a step worked out from numbers of these sizes may be off. Whole results are exact."""
    with np.errstate(all="ignore"):
        epsilon = np.where(values.astype(np.float32) == values, np.finfo(np.float32).eps, np.finfo(float).eps)
        return np.where(values % 1 > 0, _DERIVED_ULPS * epsilon * np.maximum(np.abs(values), sizes), 0.0)
