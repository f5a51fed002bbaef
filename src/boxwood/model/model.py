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
    reads_none_by_batch: bool = False
    """An encoder reads None otherwise in a row alone than beside other values."""
    reads_gaps_as_text: bool = False
    """Among texts, a gap is the text that it prints as, so `pd.NA` is not NaN."""
    reads_by_position: bool = False
    """It takes a frame's columns in their order, whatever their names."""
    has_no_order: bool = False
    """The order of the columns is Boxwood's own, as for a dump with names."""
    takes_more_columns: bool = False
    """The file does not say how many columns there are, only which ones the trees use."""


@dataclass(frozen=True, eq=False, repr=False)
class Model(ABC):
    """A fitted model, imported: what `load_model` returns.

    When Boxwood has the library's own object, it checks each import against that object on rows one float
    either side of thresholds. It also runs that object on your table as you gave it, and stops if the
    scores or labels are not its own.

    **The guard.** Before any proof about a model's object, Boxwood runs it on each kind of value that the
    question allows, in your own container and dtypes: each end, each category (200 of them if there are
    more), unseen ones, and each spelling of a gap, alone and mixed. It also tries the numbers that it
    leaves out of a box because the model fails on them. If the object and Boxwood's reading of it differ,
    the call stops with a `ModelError` that names the column. A loaded model remembers that it has passed
    for the same options and dtypes. A file has no object to ask.

    **Tables.** Columns may be numeric, integer, boolean, string or categorical, with gaps. A gap or an
    unseen category is treated as the model treats it, and is an error where the model would refuse it. A
    value that is a known category but for leading zeros, float32's digits, Unicode form or mojibake is
    refused, and not taken for an unseen one. Extra columns are carried through to the results if the model
    knows its columns' names. If not, the table must hold just the features, in order, and perhaps the
    label.

    Some containers change what a library computes. Boxwood follows the library, or asks for another
    container:

    - Sparse rows for XGBoost: Absent entries are missing, not zero. Refused if a Pipeline comes first.
    - float32 columns for a Pipeline: Its steps are mirrored in float32, and examples come back in float32,
      as do booleans and short integers that share a step with them. A proof also covers the float32
      nearest to each end of a box; if only that one flips, and it lies outside, the row is `unproven`.
    - float32 columns for feature-engine: Refused where a fill or a cap is not a float32, since pandas then
      widens the column in some batches only. Also refused for its scaler and its LogCp, Arcsin, BoxCox and
      YeoJohnson transformers; those four refuse booleans and short integers too.
    - Booleans or 8- and 16-bit integers for a FunctionTransformer: Refused: NumPy would compute in a lower
      precision.
    - Integers beyond 2^53, such as dates, or beyond 2^24 in an array for LightGBM: The model rounds them,
      so they are taken only in a frame's column that stays fixed.
    - Integer columns for an imputer whose fill is a fraction: Refused: it would cut the fill to an
      integer.
    - A frame in another order, for a LightGBM object: Refused: its `predict()` takes columns by position.
      A file's columns are matched by name, so the proof is about rows in the training order.
    - polars numbers where training had a pandas `category`: Refused unless the categories are 0, 1, ...:
      the library reads them as codes.
    - An array of objects for a LightGBM Booster: It would be rounded to float32, so examples come back as
      float64. Give a file's Booster float64 too.
    - A pyarrow table, or another library's: Refused: convert it to pandas or polars.
    - Values too large for the model: An error in a row. A box is cut down to what the model accepts.

    An EBM looks a category up by its text, so 1, 1.0, True and "1" are one category. A private EBM makes a
    column nominal if it had only two numbers in training. Unless you declared it nominal, or give it as
    text or as a `category`, such a column stays a number, and every other number in it is unseen to the
    model. Name it in `integer` or `fixed` to leave those out.

    A scikit-learn forest with `n_jobs` above 1 adds its trees in no fixed order, and so may ONNX Runtime.
    A box that hangs on a near-tie of rounded sums is then `unproven`; set a forest's `n_jobs` to 1. Tied
    whole votes are always decided.

    **Pipelines.** Encoders may follow bins, but not a scaler. Those of category_encoders must read one
    whole column, without a function for unknown or missing values. In optbinning's BinningProcess, a
    special code that is a number, in a column of text, is covered only if training met it there. After
    another step, its `variable_names` must be in the columns' order. A Scorecard is read as its
    `predict()` decides; the points of `score()` may be rounded. An EBM is read as it predicts without an
    `init_score`.

    A step that is not mirrored may stand in a branch of a ColumnTransformer, whose columns may hold
    anything that it takes. Asking to move one is an error that names the step, and so is one `epsilon` for
    all columns unless its numbers are in `fixed`. A step that gives a row other features in another batch
    is refused. From a CSV, such a column is read as numbers if all its cells are, and otherwise as text.

    In skrub's steps, a column stays fixed in the same way if it goes through a text or date encoder, holds
    numbers as text, or has categories that are not text. A null string such as `"N/A"` is read as skrub
    reads it, and counts as a category only if your table has it, or another member or compared model knows
    it.

    A column that one branch, member or model encodes and another reads as a number is a number: it takes
    an `epsilon`, and `domain` gives it a range. If the one that encodes it is LightGBM, XGBoost or
    CatBoost, it stays categorical, and you name it in `fixed` or list its values.

    Where a step is undefined, Boxwood does as the model does: a log below zero is a gap to a model that
    takes gaps. Values on which the model fails, as a forest does at a log of 0 or a strict encoder at an
    empty bin, are an error in a row, and are left out of a box. A network's box may not reach across such
    a value.

    **Last bits.** Some last bits differ between platforms, and even between two layouts of one table. A
    proof holds for either bit, and an example flips for both. A row that hangs on one is `unproven`, and
    its reason says so. These are allowed for:

    - NumPy's and SciPy's inexact functions, and Yeo-Johnson: 4 ulps, unless the result is a whole number.
      A row on a threshold is common only with float32 columns before XGBoost; float64 avoids it.
    - The features of a step that is not mirrored: 16 ulps of the feature's largest threshold.
    - `log` and `exp` inside a booster, if only its file is given: Either neighbouring float. Pass the
      object to decide such a row.

    The first two apply to calls about rows. Properties and certificates are about the steps as this
    machine computes them on a contiguous array. A function such as `log` need not be monotone to the last
    bit either, so the floats around each place where it crosses a threshold are tried one by one, until it
    is 8 ulps clear or for 8,192 floats each way.

    **Linear terms.** The library takes a product of matrices, whose rounding depends on the batch. A proof
    allows for any order of adding, and an example flips for all of them. A row within that rounding of a
    tie is `unproven`. On a domain without limits the rounding is as large as the terms are, so give a
    `domain` for effects and `confidence`. No box or domain reaches a feature beyond 1e140 in size, or
    beyond float32's range if the weights are float32.

    Alone, a linear model's boxes, L-infinity distances, ranges and reasons are those of a network with no
    hidden layer, and take a network's backends. All other questions, and all on a committee or with
    `derived`, take the backends for trees.

    The backend decides a relaxed question, with each term at its highest in each cell. An exported file
    holds that question: no solution is a proof, but a solution may be no real input. If it finds cells, a
    small linear or quadratic program suggests an input in them, which is replayed. If there is none, the
    program's multipliers give one more condition for the backend, or the box is halved. So every proof is
    the backend's own.

    **ONNX trees** are one TreeEnsembleClassifier or TreeEnsembleRegressor on FLOAT features. A regressor
    may end in Exp, perhaps times a positive number. Inputs may be STRING, INT64, INT32, BOOL, FLOAT or
    DOUBLE. Before the trees there may be one-hot, ordinal and target encoders, bins, imputers, scalers,
    casts, selectors and Concat.

    If there are several inputs of one column each, the columns take their names. skl2onnx writes `net-pay`
    as `net_pay`; pass your table as `like=` to keep your own spelling. Otherwise the table must hold just
    the inputs' columns, in order. An input of integers takes only whole numbers, and no gaps. It is
    categorical if only encoders read it. A FLOAT input is always a number. In a STRING input, NaN is the
    text `nan` and None is `None`, as they are to ONNX Runtime; `pd.NA` is refused.

    For CatBoost's two-class export, ONNX Runtime gives the labels 0 and 1 whatever the integer classes
    were, and may reverse them if the model has a bias. Summaries say so.

    ONNX Runtime adds trees in no fixed order, so the agreement of a faithful classifier with its source
    often ends `unproven`, with the reason that the two can differ only at a near-tie. Any larger
    difference is `violated`.

    **Networks.** An ONNX model's label is its label output if it has one, and otherwise the position of
    its largest output, as ONNX Runtime computes it on the CPU for one row at a time. One output after a
    Sigmoid gives class 1 above 0.5. Without a Sigmoid it is a regressor's, unless you state a `threshold`,
    which reads it as a logit. With `target=`, an MLPRegressor, or an ONNX network that ends in no softmax,
    sigmoid or label, is a regressor of that output.

    Rows may have gaps only if an imputer or an encoder fills them. Boxwood checks its reading of the
    scores against the model's own, on random rows and on each of yours. A network may have 500 layers of
    activations, and a layer 50 million connections, with a convolution's counted at every position. An
    ONNX graph may have 10,000 nodes, a million inputs, and 100 million more connections than it stores
    weights. A layer after an average pool is connected to each value that is pooled. For one input, a
    graph's nodes may give 20 million values, plus four times as many as it stores. Its file and its
    external data are read only while it loads.
    """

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
