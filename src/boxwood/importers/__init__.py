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
