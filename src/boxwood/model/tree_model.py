"""A model made of trees."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from boxwood.arrays import Array, Bools, Floats, Ints
from boxwood.errors import ModelError
from boxwood.model.columns import FIRST_CATEGORY_CODE, MISSING_CODE, Column
from boxwood.model.decision import Decision
from boxwood.model.ensemble import RankedEnsemble
from boxwood.model.model import Model
from boxwood.model.recoding import Recoding
from boxwood.model.scoring import Argmax, Link, Scoring
from boxwood.model.trees import FlatEnsemble, Route, groups_of

MAX_CLASSES = 4096


@dataclass(frozen=True, eq=False, repr=False)
class TreeModel(Model):
    trees: FlatEnsemble
    scoring: Scoring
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
            whole[
                [*integer, *(i for i, column in enumerate(self.columns) if column.categories is not None)]
            ] = True
            undefined = [(i, *gap) for i, gaps in self.undefined(recoding).items() for gap in gaps]
            self._ensembles[key] = RankedEnsemble.rank(
                recoding.trees(self.trees), self.scoring, whole, undefined
            )
        return self._ensembles[key]

    def labels_of(self, sums: Floats) -> Ints:
        return self.scoring.labels(sums)

    def sums(self, rows: Floats) -> Floats:
        return self.ensemble().sums(self.ensemble().cells(self.with_derived(rows)))

    def possible_sums(self, rows: Floats) -> list[Floats]:
        return self.ensemble().possible_sums(self.ensemble().cells(self.with_derived(rows)))

    def possible_outcomes(self, sums: Floats) -> list[Array]:
        """An object answers for its own platform, but a file may run on any."""
        if self.library is None:
            return self.scoring.possible_outcomes(sums)
        return [self.link.predictions(sums)[:, 0] if self.classes is None else self.labels_of(sums)]

    @property
    def scores_are_probabilities(self) -> bool:
        return self.classes is not None and self.link.squash == "none" and self.n_outputs == len(self.classes)

    def scores_differ(self, rows: Floats, scores: Floats, sums: Floats) -> Bools:
        if isinstance(rule := self.scoring.rule, Decision):
            least, most = (end[:, -scores.shape[1] :] for end in rule.response.enclose(sums, sums))
            return np.asarray(~((least - 1e-12 <= scores) & (scores <= most + 1e-12)).all(axis=1))
        ours = self.link.scores(sums)
        return np.asarray(~np.isclose(scores, ours, rtol=1e-12, atol=1e-12).all(axis=1))

    def used_columns(self) -> Bools:
        is_held = [bool(column.held_by) for column in self.columns]
        return np.asarray((np.diff(self.ensemble().first_cell) > 1)[: len(self.columns)] | is_held)

    def with_boolean_categories(self, indices: Sequence[int]) -> "TreeModel":
        """The model with False and True as these columns' categories, so that a gap has a code too."""
        columns, traits = list(self.columns), {"accepts_unseen": False, "limits": Column().limits}
        for index in indices:
            columns[index] = replace(columns[index], categories=(False, True), passed_as="booleans", **traits)  # type: ignore[arg-type]
        return self.with_columns(columns)

    def with_columns(self, columns: Sequence[Column]) -> "TreeModel":
        """The same model, with other categories in some columns, or with categories where it had numbers."""
        trees, changes = self.trees, []
        for index, (old, new) in enumerate(zip(self.columns, columns, strict=True)):
            if old.categories == new.categories or old.ignored:
                continue
            if old.categories is None:
                read_as = np.array([np.nan, *(new.categories or ()), np.nan], dtype=np.float64)
            else:
                code_of = {value: code for code, value in enumerate(old.categories, FIRST_CATEGORY_CODE)}
                gap = old.n_codes - 1 if old.none_is_a_value else MISSING_CODE
                codes = (code_of.get(v, gap if v is None else old.n_codes - 1) for v in new.categories or ())
                read_as = np.array([MISSING_CODE, *codes, old.n_codes - 1], dtype=np.float64)
            for alike in groups_of(
                np.flatnonzero(trees.column == index), trees.threshold, trees.missing_left
            ):
                sides = np.where(
                    np.isnan(read_as), trees.missing_left[alike[0]], read_as <= trees.threshold[alike[0]]
                )
                changes.append((alike, Route.of_codes(index, sides)))
        return replace(self, columns=tuple(columns), trees=trees.rerouted(changes))

    def size(self) -> str:
        n_trees = len(self.trees.roots)
        return f"{n_trees:,} tree{'s' * (n_trees > 1)}, {len(self.trees.values):,} leaves"

    def parameters(self) -> list[Array]:
        if isinstance(self.scoring.rule, Decision):  # by what it computes: it holds the library's objects
            sums = np.tile(np.linspace(-20, 20, 4001)[:, None], self.n_outputs)
            rule = [*self.scoring.rule.response.values(sums).ravel(), *self.scoring.labels(sums)]
        else:
            rule = [n for n in vars(self.scoring.rule or Argmax()).values() if not isinstance(n, str)]
        link = [self.link.divisor, self.link.scale, self.link.steepness, *np.ravel(self.link.bias)]
        return [*vars(self.trees).values(), self.scoring.base, np.array([*rule, *link])]

    def widened(self, width: int) -> Model:
        is_open = self.habits.takes_more_columns and self.columns[0].name is None
        if not is_open or width <= len(self.columns):
            return self
        return replace(self, columns=self.columns + (Column(),) * (width - len(self.columns)))
