"""One module a library: the only code that knows a library's habits."""

import contextlib
import copy
import numbers
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from boxwood.errors import InputError, ModelError
from boxwood.formulas.parser import read_number_formula
from boxwood.formulas.terms import Formula
from boxwood.importers.changes import check_unchanged, note_attributes
from boxwood.importers.check import check_import
from boxwood.importers.derived_columns import (
    check_shown_formula,
    read_derived,
    with_derived_columns,
    with_names,
)
from boxwood.importers.files import ModelFile, read_model_file
from boxwood.importers.forms import require_trees
from boxwood.importers.hints import FurtherValues, Hints
from boxwood.importers.objects import import_object
from boxwood.importers.outputs import SeveralOutputsError, read_target
from boxwood.importers.thresholds import read_cuts, with_stated_threshold
from boxwood.model.columns import has_its_own_order, loose_name, numpy_dtype_of
from boxwood.model.model import Model
from boxwood.model.network_model import NetworkModel
from boxwood.model.polars_frames import to_polars

_MEANT_FOR = {
    "base_score": "base_score= (--base-score) is for an XGBoost dump",
    "n_classes": "n_classes= (--classes) is for an XGBoost dump",
    "plain_trees": "plain_trees= (--plain-trees) is for an XGBoost dump",
    "missing": "missing= (--missing) is for an XGBoost file, dump or Booster",
    "threshold": "threshold= (--threshold) is for an estimator or a file",
    "rounds": "rounds= (--rounds) is for an XGBoost or LightGBM file, dump or Booster",
    "target": "target= (--output-index) is for an estimator or a file with several outputs",
}


def load_model(
    source: Any,
    *,
    like: Any = None,
    trust_pickle: bool = False,
    base_score: float | Sequence[float] | None = None,
    n_classes: int | None = None,
    plain_trees: bool = False,
    missing: float | None = None,
    threshold: float | Sequence[float] | None = None,
    rounds: int | None = None,
    target: int | None = None,
    derived: Mapping[str, str | None] | None = None,
) -> Model:
    """Import a fitted estimator or a model file once, to query it many times.

    Args:
        source: An estimator, the path of a model file, or a model that is loaded already.
        like: A table that the model runs on, for what some models do not store about their columns.
        trust_pickle: Allow a pickle or joblib file, or a skops file with types that are not known to be
            safe. Loading one runs the code inside it.
        base_score: For an XGBoost dump, the `base_score` with which it was trained.
        n_classes: For an XGBoost dump, its number of classes.
        plain_trees: For an XGBoost dump, states that it has no dart weights, no parallel trees, and no
            integer columns with gaps or split by `tree_method="exact"`.
        missing: For an XGBoost file, dump or Booster, the value that stands for a gap.
        threshold: For two classes: predict the second if its probability is at least this. A list of cuts
            makes grades: the label is then the number of cuts that the probability reaches.
        rounds: For an XGBoost or LightGBM file, dump or Booster: predict with only this many rounds.
        target: For a model with several outputs, such as targets or quantiles: the one to ask about,
            counted from 0. An ONNX network is then a regressor of that output.
        derived: Maps columns that the model reads to formulas of others, such as `"Debt / Income"`. Tables,
            options and examples are then in those raw columns. `{}` states that no column follows from
            others, and None in place of a formula states it of that one.

    Raises:
        ModelError: The model is unfitted or damaged, or cannot be mirrored exactly.
        InputError: An option does not apply to this model.

    Notes:
        **Files.** A file is recognised by its content. XGBoost, LightGBM and CatBoost files load without
        their library, apart from .cbm. Save a scikit-learn model with `skops.io.dump`. A pickle or joblib
        file runs code when it is loaded, so it needs `trust_pickle=True`, or `--trust-pickle`. So does a
        skops file with types that are not known to be safe; those of the scikit-learn, imbalanced-learn,
        XGBoost, LightGBM and CatBoost models above are, and Boxwood's robust ones. An MLflow model's
        folder stands for the file in it, if it has the sklearn, xgboost, lightgbm, catboost or onnx
        flavour. It needs PyYAML, and its signature is not read.

        A file is read once. After fitting an estimator again, load it again. What a file cannot show, you
        state here, and each summary repeats:

        - A cut other than 0.5: With `threshold=0.2`, the second of two classes is predicted from that
          probability up.
        - Rating grades: With a list, such as `threshold=[0.05, 0.1, 0.3]`, the label is the number of cuts
          that this probability reaches, here 0 to 3. Every question about labels is then about grades.
          With two cuts or more, a booster's score is that probability too.
        - XGBoost file with early stopping: It predicts as whatever saved it: a wrapper stops at its best
          iteration, and a Booster uses every tree. Summaries name an earlier `best_iteration`. With
          `rounds=`, an XGBoost or LightGBM file, dump or Booster predicts with that many rounds.
        - XGBoost with `missing=`: Files since 2.0, dumps and Boosters do not hold it, so give `missing=`.
          An older wrapper's file holds it. That value moves like any other number, as an imputer's
          `missing_values` does; write NaN for a gap that should stay.
        - XGBoost file of an older release: It predicts as that release did, with its wrapper's own labels.
        - XGBoost dump: Give `base_score=` and `n_classes=`. With `plain_trees=True`, state that it has no
          dart weights, no parallel trees, and no integer columns that have gaps or were split by
          `tree_method="exact"`. It is read as logistic or softprob, with all its trees, and may not have
          categorical splits, vector leaves or integer thresholds beyond 32 bits.
        - A dump's columns: `f0`, `f1`, ... are positions, unless the table has all the names that the
          trees use. If your own columns were called `f1`, `f2`, ..., pass a table with those names, not an
          array. Other names need a table too.
        - LightGBM with pandas categories that are ordered, or left out of `categorical_feature`: The model
          does not say which columns had them. Give `load_model` a frame with the training dtypes as
          `like=`. On the command line, DATA or `--like` must be Parquet. It is also asked for if some
          categories are numbers or digits, and a column of small numbers could have had them.
        - LightGBM with `zero_as_missing` or `use_missing=False`, and most dumps: It does not show whether
          training had gaps among categories. A proof for `free` covers the gap, and a row that only the
          gap flips is `unproven`.
        - LightGBM dump: A threshold of 1e300 that parts gaps from numbers is read as infinite, and
          summaries say so. Refused: other clipped thresholds, a dump with `start_iteration`, and formats
          before v3. With pandas categories and an unused column, give `like=`.
        - CatBoost file with a custom loss: It does not say whether a classifier saved it, so it is a
          regressor of the raw score. For labels, pass the classifier.
        - A CatBoost file with a Poisson or Tweedie loss: It is read as a CatBoostRegressor's, which
          predicts the exponential. For the raw score of a plain `CatBoost`, pass the object.
        - CatBoost with categories: The model stores only their hashes. `free` without a list is refused if
          the model tests or counts a category that is neither in your table nor in `like=` (`--like`). So
          is a listed value that neither the model nor those tables have, since it may be misspelt.

        **Kinds of output.** A booster with a ranking, survival or custom loss is a regressor of what its
        `predict()` returns. XGBClassifier and CatBoostClassifier still return labels, and stay
        classifiers; LGBMClassifier does not. An IsolationForest's labels are -1 and 1, at its own
        `offset_`. Its raw score is the relative path length: `score_samples` is `-2 ** -score`, and rises
        with it.

        Of several outputs, `load_model(model, target=1)` picks one, counted from 0, and so does the
        `target` of a call on one model. Commands take `--output-index`, and audits `output_index`.

        **What is refused.** A subclass is refused, because it may predict in another way. So are these:

        - scikit-learn ensembles: An `init` that is not constant; native categories in GradientBoosting,
          AdaBoost and Bagging; AdaBoostRegressor.
        - scikit-learn wrappers: Temperature calibration; members that are networks; a hard vote over
          committees; stacking with `passthrough`, or over members' labels; regressors with a link as
          members.
        - scikit-learn linear models: Several labels a row.
        - interpret: Other links; a nominal column of intervals, or of both text and numbers, unless it is
          converted to text; digits as text that a Pipeline passes on to a nominal column.
        - imbalanced-learn: EasyEnsemble.
        - Pipeline: CatBoost with `cat_features` that an encoder or a scaler has made; on sparse features,
          a nested Pipeline that ends in XGBoost.
        - XGBoost: The old binary format; gblinear; several quantiles from 3.4, which sorts them; several
          expectiles; an XGBClassifier with an exponential link; softprob with two classes; `missing=` with
          categories; `missing=-inf`; non-ASCII category names stored before 3.4; categorical splits from
          before 1.7.6; logitraw from before 1.3.3.
        - LightGBM: `linear_tree`; `pred_early_stop`; `cross_entropy_lambda`; multiclassova whose
          probabilities may saturate; random forests from 2.1; a column of codes that some trees split as
          numbers.
        - CatBoost: Text and embedding features; MultiLogloss and MultiCrossEntropy; the variance of
          RMSEWithUncertainty; a classifier with a custom loss whose classes are not 0, 1, ....
        - Regressors: TransformedTargetRegressor with several targets; an inverse that is not known to
          rise, such as `square` where the model may go below 0.
        - ONNX trees, with the `onnx` extra: Several ensembles; steps that mix columns, such as PCA; a Cast
          that changes the results; outputs other than the label, its probabilities and the classes; two
          classes with SOFTMAX on one score, or with two scores that are not opposite; `*_as_tensor`
          attributes; trees on DOUBLE or integer features; opset 5's TreeEnsemble.
        - scikit-learn: Other activations; several labels a row; `free` on a boolean column that has gaps.
        - ONNX, from opset 7, with the `onnx` extra: Any other operator; functions; sparse tensors; an
          output beside the label that is not its scores; a product of two values that both vary; filters,
          slopes or bounds that vary; padding with minus infinity, except before a max-pool; `ceil_mode`
          over a partial window; `auto_pad` with pads, dilations or a stride far beyond the kernel; inputs
          that are not FLOAT or DOUBLE; a fixed batch size above 1.

        **Limits.** A model may have at most:

        - Trees: 500,000.
        - Nodes, at any depth: 30,000,000.
        - Classes: 4,096.
        - Columns of an XGBoost or LightGBM model; its category codes, over all columns: 1,048,576 each.
        - Combinations of free categories in one of CatBoost's statistics; in all those that also read a
          fixed one: 2,000,000; 200,000.

        **Derived columns.** These hold for `derived`:

        - The model need not read the raw columns. A formula may name another derived column. Letter case
          does not matter, so two columns that differ only in it are refused.
        - If a table has the derived column too, it must match: rows, a domain, an audit's data or `like`.
          Bounds are checked where the formula is plain arithmetic. Without that column, a formula is taken
          as you typed it, even if it compares with a text that no row has; only another case or spacing is
          refused. It may be float32 only if the model rounds it to float32 anyway. To ask that a derived
          column move is an error.
        - An input for which the model refuses a derived value, such as an infinite ratio, is not part of
          the question.
        - It needs a tree model or an additive one, with column names, and raw columns of float64 or int64.
        - An encoded column of numbers that a formula reads is a number. A table as `domain` gives it its
          range, so list its values if only those occur.
        - For agreement, load both models with their formulas. On the command line they share them, so both
          must read each derived column.

        **Inside a Pipeline,** `derived` describes the columns that its first step adds, from raw columns,
        if that is a FunctionTransformer or your own class. The step runs on the rows, on the guard's
        probes, which include zeros, gaps and the boxes' ends, and on every example. If it differs from the
        formula in one bit, or changes another column, the call stops. A step that differs only on inputs
        that were never tried is not noticed: the proof is about the formula. feature-engine's
        RelativeFeatures (`add`, `sub`, `mul`, `div`, `truediv`) and MathFeatures (`sum`, `mean`, `prod`,
        `min`, `max`) need no statement as the first step; a sum or a mean may have up to 7 columns.

        **A relation that you did not state stops the call.** That is so if a column that the model uses is
        the ratio, product, sum or difference of two others in every row of a named table, and one of the
        three may move. The error prints the `derived=` that states it. `derived={}`, or `--independent`,
        says that all columns are independent; `None` in place of a formula says it of one. The check is a
        safety net, and no proof that there is no relation. It looks in a sample of the rows or the
        `domain`, and needs 8 distinct rows and at most 300 numeric columns. It leaves out constant,
        repeated and two-valued columns, and does not find rounded ones, or formulas of three columns.
        Bounds seldom show a relation, so give `verify_boxes` the rows as `unperturbed`.
    """
    if missing is not None and (isinstance(missing, bool) or not isinstance(missing, numbers.Real)):
        raise InputError(f"missing must be one number, not {missing!r}")
    if plain_trees not in (True, False):
        raise InputError(f"plain_trees must be True or False, not {plain_trees!r}")
    is_whole = isinstance(rounds, numbers.Integral) and not isinstance(rounds, bool)
    if rounds is not None and not (is_whole and int(rounds) >= 1):
        raise InputError(f"rounds must be a whole number, at least 1, not {rounds!r}")
    hints = Hints(
        target=read_target(target),
        rounds=None if rounds is None else int(rounds),
        threshold=None if threshold is None else read_cuts(threshold),
        base_score=base_score,
        n_classes=n_classes,
        plain_trees=True if plain_trees else None,
        missing=None if missing is None else float(missing),
        trust_pickle=trust_pickle,
    )
    if isinstance(like, str | os.PathLike):
        raise InputError("like must be a table, not a path; read the file first, as with pandas.read_parquet")
    formulas = {} if derived is None else read_derived(derived)
    if isinstance(source, Model):
        _refuse_unread(hints, (), "a model that is loaded already")
        model = _for_table(source, like)
    else:
        stated = {name: formula for name, formula in formulas.items() if formula}
        hints = replace(hints, formulas=stated, as_trees=bool(stated))
        model = _load(source, hints, like, may_change=not isinstance(source, str | os.PathLike))
    if derived is not None:
        model = _with_derived(_named_like(like, model) if formulas else model, formulas)
    if like is not None:
        _check_like(like, model)
        model = _remembering(like, model)
    return model


def _check_like(like: Any, model: Model) -> None:
    """It must hold each column that the model has to learn something about."""
    shown = Hints(tables=(like,))
    for index, column in enumerate(model.columns):
        if column.formula:
            check_shown_formula(model, index, shown)
        elif not column.ignored and (column.gap_is_category is None or column.recognises):
            if column.name is not None and hasattr(like, "columns") and not shown.columns(column.name, index):
                raise InputError(f"the table given as like lacks the column {column.name!r}; add it")
            is_by_position = column.name is None or not hasattr(like, "columns")
            if (
                is_by_position
                and np.shape(like)[1:] != (len(model.columns),)
                and not model.habits.takes_more_columns
            ):
                raise InputError(
                    "the table given as like is read by position, so it must have the model's "
                    f"{len(model.columns)} columns and no others"
                )


def _with_derived(model: Model, formulas: Mapping[str, Formula | None]) -> Model:
    """The formulas that no step of a Pipeline has taken are worked out before the model."""
    if any(formulas.values()):
        model = require_trees(model, "derived columns are for")
    again = model.with_table and partial(_derived_again, model.with_table, formulas)
    columns = {loose_name(column.name): column for column in model.columns}
    stated = {name: formula for name, formula in formulas.items() if formula}
    for name in stated:
        others = (read_number_formula(other.text, "derived") for key, other in stated.items() if key != name)
        is_an_input = any(loose_name(name) in map(loose_name, other.term.columns()) for other in others)
        if loose_name(name) not in columns and not is_an_input and model.columns[0].name is not None:
            raise InputError(f"derived names the column {name!r}, which this {model.kind} does not read")
    taken = {key: column.formula.text for key, column in columns.items() if column.formula}
    for name, formula in stated.items():
        if (earlier := taken.get(loose_name(name), formula.text)) != formula.text:
            raise InputError(f"column {name!r} is {earlier} already; load the model itself with `derived`")
    if before := {name: formula for name, formula in stated.items() if loose_name(name) not in taken}:
        model = with_derived_columns(model, before)
    typed = {name: formula and formula.text for name, formula in formulas.items()}
    independent = frozenset(map(loose_name, formulas.keys() - stated.keys())) if formulas else None
    model = replace(
        model, with_table=again, independent=independent, stated=(*model.stated, f"derived={typed}")
    )
    if isinstance(model, NetworkModel) and model.as_trees:
        model = replace(model, as_trees=partial(_trees_with_derived, model.as_trees, formulas))
    if model.users_object is not None:
        note_attributes(model)
    return model


def _trees_with_derived(as_trees: Any, formulas: Mapping[str, Formula | None]) -> Model:
    return _with_derived(as_trees(), formulas)


def _derived_again(with_table: Any, formulas: Mapping[str, Formula | None], table: Any) -> Model:
    return _with_derived(with_table(table), formulas)


def _named_like(table: Any, model: Model) -> Model:
    """A model without column names takes those of a table of its columns, so that formulas can name them."""
    if model.columns[0].name is not None or len(getattr(table, "columns", ())) != len(model.columns):
        return model
    return with_names(model, list(map(str, table.columns)))


def model_for_table(source: Any, table: Any) -> Model:
    """Like `load_model`, for the rows of a question."""
    return _for_table(source, table) if isinstance(source, Model) else _load(source, Hints(), table)


def model_for_target(source: Any, table: Any, target: Any) -> tuple[Any, Any]:
    """Return a call's model and its `target`, which is None if it picked one of several outputs."""
    if target is None or isinstance(source, Model):
        return source, target
    try:
        return model_for_table(source, table), target
    except SeveralOutputsError:
        return _load(source, Hints(target=read_target(target)), table), None


def _for_table(model: Model, table: Any) -> Model:
    if model.with_table and table is not None:
        if model.habits.depends_on_table:
            if not _has_nothing_new(table, model):
                return model.with_table(table)
        elif (form := _form_of(table, model)) != (
            model.narrow_dtypes,
            model.habits.sparse_rows == "required",
        ):
            if form not in model.remembered:
                model.remembered[form] = model.with_table(table)
            model = model.remembered[form]
    if model.users_object is not None:
        check_unchanged(model)
    return model


def _has_nothing_new(table: Any, model: Model) -> bool:
    """Whether the model learns only the names of its hashed categories from tables, and knows this one's."""
    coded = {index: column for index, column in enumerate(model.columns) if column.categories is not None}
    is_plain = model.habits.learns_only_category_names and model.habits.sparse_rows == "allowed"
    if isinstance(table, FurtherValues) or not (is_plain and all(c.recognises for c in coded.values())):
        return False
    shown = Hints(tables=(table,))
    return all(
        {(type(v), v) for v in shown.categories(column.name, index)}
        <= {(type(v), v) for v in column.categories or ()}
        for index, column in coded.items()
    )


def _form_of(table: Any, model: Model) -> tuple[tuple[tuple[int, str], ...], bool]:
    """What changes this model's arithmetic: the table's narrow dtypes, and whether it is sparse."""
    dtypes = model.narrow_dtypes
    if model.habits.computes_in_input_precision:
        dtypes = Hints(tables=(table,)).narrow_dtypes([column.name for column in model.columns])
    return dtypes, sparse.issparse(table) and model.habits.sparse_rows != "allowed"


def _with_gaps_of(table: Any, model: Model) -> Model:
    """Where a model cannot say whether it met gaps among its categories, a table of its rows can."""
    if table is None or not any(column.gap_is_category is None for column in model.columns):
        return model
    shown, columns = Hints(tables=(table,)), list(model.columns)
    for index, column in enumerate(columns):
        if column.gap_is_category is None and any(c.isna().any() for c in shown.columns(column.name, index)):
            columns[index] = replace(column, gap_is_category=True)
    is_marked = any(new is not old for new, old in zip(columns, model.columns, strict=True))
    return replace(model, columns=tuple(columns)) if is_marked else model


def _with_dtypes_of(like: Any, model: Model) -> Model:
    """The table may also have columns that the model does not read, which a constraint can name."""
    names = [*(column.name for column in model.columns), *getattr(like, "columns", ())]
    dtypes = Hints(tables=(like,)).dtypes(names)
    if any(dtype == np.float16 for dtype in dtypes[: len(model.columns)]):
        raise InputError("like has float16; convert it to float64, both here and where the model runs")
    shown = frozenset(
        index if name is None else loose_name(name)
        for index, (name, dtype) in enumerate(zip(names, dtypes, strict=True))
        if numpy_dtype_of(dtype) == np.float32
    )
    typed = like.dtypes.items() if isinstance(like, pd.DataFrame) else ()
    ordered = frozenset(loose_name(name) for name, dtype in typed if has_its_own_order(dtype))
    if (shown, ordered) == (model.shown_as_float32, model.shown_in_own_order):
        return model
    return replace(model, shown_as_float32=shown, shown_in_own_order=ordered)


def _remembering(like: Any, model: Model) -> Model:
    """Return the model with what this table shows of its columns, which each later import keeps too."""
    if (marked := _with_dtypes_of(like, _with_gaps_of(like, model))) is model:
        return model
    marked = replace(marked, with_table=model.with_table and partial(_again_like, like, model.with_table))
    if isinstance(marked, NetworkModel) and marked.as_trees:
        marked = replace(marked, as_trees=partial(_again_like, like, marked.as_trees))
    if marked.users_object is not None:
        note_attributes(marked)
    return marked


def _again_like(like: Any, import_again: Any, *table: Any) -> Model:
    return _remembering(like, import_again(*table))


def _refuse_unread(hints: Hints, read: tuple[str, ...], what: str) -> None:
    for option, purpose in _MEANT_FOR.items():
        if not set(hints.stated(option)) <= set(read):
            raise InputError(f"{purpose}, not for {what}; leave it out")


def _load(source: Any, hints: Hints, like: Any, *, may_change: bool = False) -> Model:
    if like is not None:
        hints = replace(hints, tables=(*hints.tables, like))
    if isinstance(source, str | os.PathLike):
        source = ModelFile.at(source)
    found = read_model_file(source, hints) if isinstance(source, ModelFile) else source
    if not isinstance(found, Model):  # another table needs only the estimator that the file held
        source = found
    try:
        model = found if isinstance(found, Model) else _in_its_best_form(found, hints)
    except (AttributeError, IndexError, KeyError, TypeError) as error:
        raise ModelError(
            f"this {type(found).__name__} is damaged or comes from an unsupported release: {error!r}"
        ) from error
    if model.library and model.classes is not None and hints.target is None:
        probabilities = getattr(found, "predict_proba", None)
        model = replace(model, library=replace(model.library, probabilities=probabilities))
    if hints.threshold is not None:
        # The estimator's own probabilities would be those of all its outputs.
        model = with_stated_threshold(model, hints.threshold, found if hints.target is None else None)
        model = replace(model, with_table=model.with_table and partial(_load, source, hints))
    _refuse_unread(hints, model.stated, f"this {model.kind}")
    for table in hints.tables:
        model = _with_gaps_of(table, model)
    if model.habits.computes_in_input_precision:
        model = replace(model, narrow_dtypes=hints.narrow_dtypes([column.name for column in model.columns]))
        if model.library and hints.rows_are_polars and model.has_float32:
            # Some steps widen polars' Float32 and others do not, so checks and replays get the real thing.
            model = replace(model, library=model.library.wrapped(partial(partial, _called_on_polars)))
    habits = model.habits
    varies = habits.depends_on_table or habits.computes_in_input_precision or habits.sparse_rows != "allowed"
    if varies and not model.with_table:
        model = replace(model, with_table=partial(_load, source, hints))
    if may_change and model.library:
        if model.with_table:  # later imports read a copy, which the user cannot fit again
            with contextlib.suppress(TypeError):  # a step that cannot be copied
                model = replace(model, with_table=partial(_load, copy.deepcopy(source), hints))
        model = replace(model, users_object=source)
    if isinstance(model, NetworkModel) and model.as_trees:
        model = replace(model, as_trees=partial(_load, source, replace(hints, as_trees=True), None))
    if model.users_object is not None:
        note_attributes(model)
    check_import(model)
    return model


def _in_its_best_form(estimator: Any, hints: Hints) -> Model:
    """A linear model is a network, whose searches are the faster, unless all its columns are binned."""
    model = import_object(estimator, hints := replace(hints, outermost=estimator))
    if isinstance(model, NetworkModel) and model.as_trees and model.is_piecewise_constant:
        return import_object(estimator, replace(hints, as_trees=True))
    return model


def _called_on_polars(function: Any, table: Any) -> Any:
    return function(to_polars(table.rename(columns=str)) if isinstance(table, pd.DataFrame) else table)
