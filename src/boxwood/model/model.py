"""An imported model: what `load_model` returns."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from boxwood.arrays import Array, Floats, Ints
from boxwood.errors import ModelError
from boxwood.model.columns import Column, Unseen, library_input
from boxwood.model.ensemble import Ensemble
from boxwood.model.scoring import Link, Scoring
from boxwood.model.trees import Trees

MAX_CLASSES = 4096


@dataclass(frozen=True)
class Library:
    """The user's own object. Both functions take what `library_input` builds."""

    predict: Callable[[Any], Any]
    """Labels, from the model's `classes`."""
    scores: Callable[[Any], Any]
    """What `Link.scores` mirrors."""


@dataclass(frozen=True)
class InputHabits:
    """Ways in which the container or dtype of a table changes what the library computes."""

    absent_is_missing: bool = False
    """Entries that a sparse matrix leaves out are gaps, not zeros."""
    reads_category_codes: bool = False
    """A pandas `category` column is read by its codes, not its values."""
    sparse_rows: Literal["allowed", "refused", "required"] = "allowed"
    """A pipeline's arithmetic differs between dense and sparse rows, and only one is mirrored."""
    sparse_rows_need_no_gaps: bool = False
    depends_on_table: bool = False
    """The import took something from the user's table, so it must be redone for another."""
    computes_in_input_precision: bool = False
    """float32 columns would be scaled in float32, which the trees' thresholds do not describe."""
    casts_integer_arrays_to_float32: bool = False
    takes_more_columns: bool = False
    """The file does not say how many columns there are, only which ones the trees use."""

    def dense(self, matrix: Any) -> Array:
        """A sparse matrix, as the library reads it."""
        if not self.absent_is_missing:
            return np.asarray(matrix.toarray())
        entries = matrix.tocoo(copy=True)
        entries.sum_duplicates()
        array = np.full(matrix.shape, np.nan)
        array[entries.coords] = entries.data
        return array


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    kind: str
    """The model's class or file type, for people."""
    columns: tuple[Column, ...]
    classes: Array | None
    """None for a regressor."""
    trees: Trees
    scoring: Scoring
    library: Library | None = None
    """None if only a file was given."""
    habits: InputHabits = field(default_factory=InputHabits)
    with_table: Callable[[Any], "Model"] | None = None
    """Imports the model again for another table, where the table matters."""
    _ensembles: dict[frozenset[int], Ensemble] = field(default_factory=dict, init=False)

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

    def ensemble(self, integer: frozenset[int] = frozenset()) -> Ensemble:
        """The ranked trees, when the columns in `integer` take whole values only."""
        if integer not in self._ensembles:
            whole = [i in integer or column.categories is not None for i, column in enumerate(self.columns)]
            self._ensembles[integer] = Ensemble.rank(self.trees, self.scoring, np.array(whole))
        return self._ensembles[integer]

    def widened(self, width: int) -> "Model":
        """The model for rows of this width, if its file left the width open."""
        if (
            not self.habits.takes_more_columns
            or width <= len(self.columns)
            or self.columns[0].name is not None
        ):
            return self
        return replace(self, columns=self.columns + (Column(),) * (width - len(self.columns)))

    def replay(self, rows: Floats, unseen: Unseen | None = None) -> Ints:
        """Each encoded row's class index, from the user's own object if there is one."""
        assert self.classes is not None
        if self.library is None or not len(rows):
            return self.ensemble().labels(self.ensemble().cells(rows))
        try:
            labels = np.ravel(self.library.predict(library_input(self.columns, rows, unseen)))
        except Exception as error:
            raise ModelError(f"the {self.kind}'s own predict() failed on these rows: {error}") from error
        order = np.argsort(self.classes)
        return order[np.searchsorted(self.classes, labels.astype(self.classes.dtype), sorter=order)]

    def __repr__(self) -> str:
        task = "regressor" if self.classes is None else f"{len(self.classes)} classes"
        size = f"{len(self.trees.roots):,} trees, {len(self.trees.values):,} leaves"
        return f"<boxwood.Model: {self.kind}, {size}, {len(self.columns)} columns, {task}>"
