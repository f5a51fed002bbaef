"""What all imported models have in common."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import Any, Literal

import joblib
import numpy as np

from boxwood.arrays import Array, Bools, Floats, Ints
from boxwood.errors import FormulaMismatchError, ModelError
from boxwood.model.columns import Column, Unseen, library_input
from boxwood.model.derivation import with_derived_values
from boxwood.model.recoding import Recoding
from boxwood.model.scoring import Link


@dataclass(frozen=True)
class Library:
    """The user's own object. Its functions take what `library_input` builds."""

    predict: Callable[[Any], Any]
    """Labels, from the model's `classes`."""
    scores: Callable[[Any], Any]
    """What `Link.scores` mirrors."""
    probabilities: Callable[[Any], Any] | None = None
    """Its `predict_proba`, if it has one."""

    def wrapped(self, wrap: Callable[[Callable[[Any], Any]], Any]) -> "Library":
        return Library(*(call and wrap(call) for call in vars(self).values()))


@dataclass(frozen=True)
class Derived:
    """Further columns, after the model's own, that follow from columns which are `held_by` something."""

    count: int
    compute: Callable[[Any], Floats]
    """Takes what `library_input` builds."""
    is_exact: bool = False
    """False if the last bits may depend on the platform, or on the other rows of a batch."""


@dataclass(frozen=True)
class InputHabits:
    """Ways in which the container or dtype of a table changes what the library computes."""

    absent_is_missing: bool | None = False
    """Entries that a sparse matrix leaves out are gaps, not zeros. None if only to some of its members."""
    reads_category_codes: bool = False
    """A pandas `category` column is read by its codes, not its values."""
    sparse_rows: Literal["allowed", "refused", "required"] = "allowed"
    """A pipeline's arithmetic differs between dense and sparse rows, and only one is mirrored."""
    sparse_rows_need_no_gaps: bool = False
    depends_on_table: bool = False
    """The import took something from the user's table, so it must be redone for another."""
    learns_only_category_names: bool = False
    """All that it took from the table is the names of hashed categories. True of CatBoost on its own."""
    computes_in_input_precision: bool = False
    """float32 columns are scaled in float32, so the import has to know which those are."""
    casts_integer_arrays_to_float32: bool = False
    truncates_fills_to_integers: bool = False
    """An imputer writes a fraction into the rows, which an integer column cannot hold."""
    reads_gaps_as_text: bool = False
    """Among texts, a gap is the text that it prints as, so `pd.NA` is not NaN."""
    reads_by_position: bool = False
    """It takes a frame's columns in their order, whatever their names."""
    takes_more_columns: bool = False
    """The file does not say how many columns there are, only which ones the trees use."""


@dataclass(frozen=True, eq=False, repr=False)
class Model(ABC):
    """A fitted model, imported: what `load_model` returns."""

    kind: str
    """The model's class or file type, for people."""
    columns: tuple[Column, ...]
    classes: Array | None
    """None for a regressor."""
    _: KW_ONLY
    library: Library | None = None
    """None if only a file was given."""
    habits: InputHabits = InputHabits()
    with_table: Callable[[Any], "Model"] | None = None
    """Imports the model again for another table, where the table matters."""
    graded_classes: tuple[Any, ...] = field(default=(), kw_only=True)
    """If its labels are grades: the two classes that it had before."""
    stated: tuple[str, ...] = ()
    """What its file cannot show and the user stated, such as `base_score=0.5`. Results repeat it."""
    notes: tuple[str, ...] = ()
    """Sentences on choices that the import made and the user may not expect. Results repeat them."""
    users_object: Any = None
    """The estimator, if the user still holds it and could fit it again."""
    derived: Derived | None = None
    independent: frozenset[str] | None = frozenset()
    """The columns that were stated to follow from no others; None if that was stated of all."""
    narrow_dtypes: tuple[tuple[int, str], ...] = ()
    """Those of the table that it was imported for; see `Hints.narrow_dtypes`."""
    shown_as_float32: frozenset[str | int] = frozenset()
    """The columns of `like` that are float32, by `loose_name` or else by position. A domain takes that."""
    shown_in_own_order: frozenset[str] = frozenset()
    """Those that are ordered categories, and not in the order of their values."""
    remembered: dict[Hashable, Any] = field(default_factory=dict, init=False)
    """Work that need not be done again for this model: its imports for other dtypes, and passed checks."""

    @property
    @abstractmethod
    def n_outputs(self) -> int: ...

    @property
    @abstractmethod
    def link(self) -> Link: ...

    @abstractmethod
    def labels_of(self, sums: Floats) -> Ints: ...

    def mirror(self, rows: Floats) -> Ints:
        """Each encoded row's class index, by Boxwood's own evaluator."""
        return self.labels_of(self.sums(rows))

    @abstractmethod
    def sums(self, rows: Floats) -> Floats:
        """Encoded rows x outputs, before the link."""

    @abstractmethod
    def scores_differ(self, rows: Floats, scores: Floats, sums: Floats) -> Bools:
        """The encoded rows on which these scores of the library's are not what their sums give."""

    @abstractmethod
    def used_columns(self) -> Bools:
        """The columns in which a change of value can change a score."""

    @abstractmethod
    def size(self) -> str: ...

    @abstractmethod
    def parameters(self) -> list[Array]:
        """All the numbers that decide its predictions."""

    @property
    def scores_are_probabilities(self) -> bool:
        return False

    @property
    def has_thresholds(self) -> bool:
        """Whether the last bit of an input can change its score by more than rounding."""
        return False

    @property
    def has_grades(self) -> bool:
        """Whether its labels count the cuts that a probability reaches."""
        return False

    @abstractmethod
    def with_columns(self, columns: Sequence[Column]) -> "Model":
        """The same model on columns that are described anew. It reads none that come after its own."""

    def widened(self, width: int, *, ignored: bool = False) -> "Model":
        """The model for rows of this width, if its file left the width open."""
        return self

    @property
    def width(self) -> int:
        """The number of columns, with the derived ones."""
        return len(self.columns) + (self.derived.count if self.derived else 0)

    def columns_in(self, recoding: Recoding) -> dict[int, Column]:
        """By column of the recoding, the model's column whose values it holds."""
        alternatives = zip(recoding.alternatives.tolist(), recoding.switched, strict=True)
        return dict(enumerate(self.columns)) | {other: self.columns[index] for other, index in alternatives}

    def undefined(self, recoding: Recoding) -> dict[int, tuple[tuple[float, float], ...]]:
        """By column of the recoding, the intervals on which the library fails."""
        return {i: column.undefined for i, column in self.columns_in(recoding).items() if column.undefined}

    def with_derived(self, rows: Floats) -> Floats:
        """Encoded rows with their formulas worked out, and then the columns of unmirrored steps."""
        rows = with_derived_values(self.columns, rows) if self.has_formulas else rows
        if self.derived is None or not len(rows):
            return rows if self.derived is None else np.zeros((0, self.width))
        return np.hstack([rows, self.derive(self.without_unseen(rows))])

    def without_unseen(self, rows: Floats) -> Floats:
        """For `derive`: any value will do in the other columns, and an unseen one would need its name."""
        return np.minimum(rows, [len(c.categories) if c.categories else np.inf for c in self.columns])

    def derive(self, rows: Floats, unseen: Unseen | None = None) -> Floats:
        """The derived columns of these encoded rows, worked out as one batch."""
        assert self.derived is not None
        return np.asarray(self._call(self.derived.compute, rows, unseen))

    def replay(self, rows: Floats, unseen: Unseen | None = None) -> Array:
        """Each encoded row's class index or predicted number, from the user's object if there is one."""
        if self.classes is None:
            if self.library is None or not len(rows):
                return self.link.predictions(self.sums(rows))[:, 0].astype(np.float64)
            return np.ravel(self._call(self.library.predict, rows, unseen)).astype(np.float64)
        if self.library is None or not len(rows):
            return self.mirror(rows)
        return self.class_indices(self._call(self.library.predict, rows, unseen))

    def class_indices(self, labels: Any) -> Ints:
        assert self.classes is not None
        order = np.argsort(self.classes)
        return order[np.searchsorted(self.classes, np.ravel(labels).astype(self.classes.dtype), sorter=order)]

    def replay_scores(self, rows: Floats, unseen: Unseen | None = None) -> Floats:
        assert self.library is not None
        return np.reshape(self._call(self.library.scores, rows, unseen), (len(rows), -1))

    def replay_probabilities(self, rows: Floats, unseen: Unseen | None = None) -> Floats | None:
        """Rows x classes, or None unless the user's object has `predict_proba`."""
        if self.library is None or self.library.probabilities is None or not len(rows):
            return None
        return np.asarray(self._call(self.library.probabilities, rows, unseen), dtype=np.float64)

    def contradicts(self, rows: Floats, unseen: Unseen | None = None) -> Bools:
        differs = self.scores_differ(rows, self.replay_scores(rows, unseen), self.sums(rows))
        return self.beyond_doubt(rows, differs)

    @property
    def has_doubt(self) -> bool:
        return False

    @cached_property
    def has_formulas(self) -> bool:
        return any(column.formula for column in self.columns)

    @cached_property
    def has_float32(self) -> bool:
        return any(column.is_float32 for column in self.columns)

    def doubts(self, rows: Floats) -> Bools:
        """The encoded rows whose leaves depend on last bits that the platform or the batch may change."""
        return np.zeros(len(rows), dtype=bool)

    def are_near_a_tie(self, rows: Floats, sums: Floats) -> Bools:
        """The encoded rows whose label may change with the order in which the library adds."""
        return np.zeros(len(rows), dtype=bool)

    def beyond_doubt(self, rows: Floats, differs: Bools) -> Bools:
        """Of the rows on which the library differs from the mirror, those on which it should not."""
        if differs.any():
            differs[differs] = ~self.doubts(rows[differs])
        return differs

    def contradiction(self, row: int) -> ModelError:
        return ModelError(
            f"row {row}: the {self.kind} contradicts Boxwood's reading of it; "
            "if the model has changed, load it again"
        )

    def digest(self) -> str:
        """A SHA-256 of the imported model."""
        described = repr((self.columns, None if self.classes is None else self.classes.tolist()))
        formulas = "".join(repr(column.formula.term) for column in self.columns if column.formula)
        digest = hashlib.sha256((described + formulas).encode())
        for numbers in self.parameters():
            digest.update(np.asarray(numbers, dtype="<f8").tobytes())
        return digest.hexdigest()

    def __repr__(self) -> str:
        task = "regressor" if self.classes is None else f"{len(self.classes)} classes"
        return f"<boxwood.Model: {self.kind}, {self.size()}, {len(self.columns)} columns, {task}>"

    def _call(self, function: Callable[[Any], Any], rows: Floats, unseen: Unseen | None) -> Any:
        try:
            return call_library(function, library_input(self.columns, rows, unseen))
        except FormulaMismatchError:
            raise
        except Exception as error:
            raise ModelError(
                f"the {self.kind} itself fails on inputs that it should accept: {error}"
            ) from error


def call_library(function: Callable[[Any], Any], table: Any) -> Any:
    # A forest with n_jobs=None would take the caller's setting, and add its trees in another order.
    with joblib.parallel_config(backend="threading", n_jobs=1):
        return function(table)
