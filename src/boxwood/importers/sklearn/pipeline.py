"""A Pipeline, as a model that takes its input columns, in their own units and categories."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from boxwood.errors import DtypesNeededError, InputError, ModelError
from boxwood.importers.derived_columns import with_derived_columns
from boxwood.importers.hints import FurtherValues, Hints
from boxwood.importers.objects import import_object
from boxwood.importers.sklearn.creation import formulas_of, with_refusals_of
from boxwood.importers.sklearn.derived import Read, derived_columns
from boxwood.importers.sklearn.features import DERIVED, Feature, Lineage, at_prediction
from boxwood.importers.sklearn.first_layer import network_on_columns
from boxwood.importers.sklearn.inputs import add_native_categories, encoded_numbers, input_columns
from boxwood.importers.sklearn.rewritten_trees import trees_on_columns
from boxwood.importers.sklearn.tabulate import tabulate
from boxwood.importers.sklearn.transformers import UnsupportedStepError
from boxwood.model.columns import Column, numpy_dtype_of
from boxwood.model.model import InputHabits, Model
from boxwood.model.network_model import NetworkModel
from boxwood.model.steps import cast_to
from boxwood.model.tree_model import TreeModel


def import_pipeline(pipeline: Any, hints: Hints) -> Model:
    return import_steps(_flattened(pipeline), hints)


def import_steps(every_step: list[Any], hints: Hints) -> Model:
    """Import fitted transformers and the model after them, as if they were the steps of a Pipeline."""
    *steps, last = every_step
    if steps and (formulas := formulas_of(steps[0], hints.formulas)):
        others = {name: formula for name, formula in hints.formulas.items() if name not in formulas}
        rest = import_steps(every_step[1:], replace(hints, formulas=others, as_trees=True))
        model = with_derived_columns(rest, formulas, steps[0])
        kind = model.kind if steps[1:] else f"Pipeline of {model.kind}"
        return replace(
            model.with_columns(with_refusals_of(steps[0], model.columns)), kind=kind, with_table=None
        )
    if not steps:
        return import_object(last, hints)
    inner = _import_last(steps, last, hints)
    if (
        any(column.passed_as == "given" for column in inner.columns)
        or getattr(inner, "inputs", None)
        or inner.has_formulas
    ):
        raise ModelError(f"a {inner.kind} with table steps of its own is not supported after other steps")
    # On sparse rows the scalers multiply where they would divide. XGBoost would also lose their zeros.
    absent_is_zero = inner.habits.absent_is_missing is False
    takes_sparse = hints.rows_are_sparse and absent_is_zero and isinstance(inner, TreeModel)
    transform, names = partial(_transform, steps, takes_sparse), _input_names(steps)
    follow = partial(_follow, steps, names, hints, takes_sparse)
    draft, lineage, features = follow(frozenset())
    if len(features) != len(inner.columns):
        raise ModelError(
            f"the pipeline makes {len(features)} features, but its model has {len(inner.columns)}"
        )
    takes_categories = any(column.recognises for column in inner.columns)
    inner = _for_features(last, inner, features, partial(_tables_after, transform, draft, hints), hints)
    add_native_categories(lineage, list(zip(features, inner.columns, strict=True)))
    if numbers := encoded_numbers(lineage, list(zip(features, inner.columns, strict=True))):
        draft, lineage, features = follow(numbers)
        add_native_categories(lineage, uses := list(zip(features, inner.columns, strict=True)))
        for position, (feature, target) in enumerate(uses):
            if feature.column in numbers and target.categories:
                features[position] = feature.singling_out(target.categories)

    # All that comes of a column which stays fixed is found by running the pipeline on the rows.
    features = [Feature(DERIVED) if feature.column in lineage.held_by else feature for feature in features]
    draft = input_columns(draft, lineage, list(zip(features, inner.columns, strict=True)), hints)
    columns, lookups = tabulate(transform, draft, features, inner, lineage.known_numbers())
    habits = InputHabits(
        sparse_rows="required" if takes_sparse else "refused" if isinstance(inner, TreeModel) else "allowed",
        depends_on_table=bool(lineage.held_by) or lineage.depends_on_table or takes_categories,
        computes_in_input_precision=inner.habits.computes_in_input_precision
        or bool(lineage.precisions)
        or any(column.is_float32 for column in columns),
        reads_category_codes=inner.habits.reads_category_codes and any(c.name for c in inner.columns),
        truncates_fills_to_integers=lineage.truncates_fills or inner.habits.truncates_fills_to_integers,
        reads_none_by_batch=lineage.reads_none_by_batch or inner.habits.reads_none_by_batch,
        casts_integer_arrays_to_float32=inner.habits.casts_integer_arrays_to_float32,
    )
    assert inner.library is not None
    library = inner.library.wrapped(lambda call: partial(_after, call, transform))
    common: dict[str, Any] = {"kind": f"Pipeline of {inner.kind}", "library": library, "habits": habits}
    if isinstance(inner, NetworkModel):
        if any(feature.is_cast for feature in features):
            inner = replace(inner, network=replace(inner.network, precision=np.dtype(np.float32)))
        used = inner.used_columns()
        reads = [Read(j) for j, is_used in enumerate(used) if is_used or features[j].column != DERIVED]
        sources, derived = derived_columns(transform, reads, features, inner, len(columns))
        for read, source in zip(reads, sources, strict=True):
            features[read.position] = source
        network = replace(inner, columns=columns, derived=derived, **common)
        return network_on_columns(network, features, lookups)
    assert isinstance(inner, TreeModel)
    return replace(trees_on_columns(inner, transform, columns, features, lookups), **common)


def _import_last(steps: Sequence[Any], last: Any, hints: Hints) -> Model:
    """A model that does not store its columns' dtypes gets them from a table, as that reaches it."""
    try:
        return import_object(last, replace(hints, tables=(), formulas={}))
    except DtypesNeededError as error:
        names = _input_names(steps)
        for table in (table for table in hints.tables if isinstance(table, pd.DataFrame)):
            with contextlib.suppress(KeyError, TypeError, ValueError, DtypesNeededError):
                after = _transform(steps, False, (table if names[0] is None else table[names])[:1].copy())
                return import_object(last, replace(hints, tables=(after,), formulas={}))
        raise error


def _flattened(pipeline: Any) -> list[Any]:
    last = pipeline.steps[-1][1]
    kind = type(last)
    is_nested = kind.__name__ == "Pipeline" and kind.__module__.startswith(("sklearn.", "imblearn."))
    return [*at_prediction(pipeline.steps[:-1]), *(_flattened(last) if is_nested else [last])]


def _input_names(steps: Sequence[Any]) -> list[str | None]:
    """From the first step that saw the rows. A FeatureUnion would ask a branch that may be dropped."""
    first = steps[0]
    if branches := getattr(first, "transformer_list", None):
        fitted = [branch for _, branch in branches if not isinstance(branch, str)]
        return _input_names(fitted) if fitted else _input_names(steps[1:] or [None])
    if type(first).__module__.startswith("skrub.") and hasattr(first, "_pipeline"):
        first = first._pipeline[0]  # a Cleaner does not store them itself
    names = list(getattr(first, "feature_names_in_", getattr(first, "variable_names", ())))
    if not names and not hasattr(first, "n_features_in_"):
        if inner_steps := at_prediction(getattr(first, "steps", [])):
            return _input_names(inner_steps)
        raise UnsupportedStepError(type(first).__name__)
    is_named = names and all(isinstance(name, str) for name in names)
    return [str(name) for name in names] if is_named else [None] * (len(names) or first.n_features_in_)


def _follow(
    steps: Sequence[Any], names: list[str | None], hints: Hints, is_sparse: bool, numbers: frozenset[int]
) -> tuple[list[Column], Lineage, list[Feature]]:
    """The input's columns, what the steps know of them, and the model's features."""

    def follow(dtypes: list[Any]) -> tuple[list[Column], Lineage, list[Feature]]:
        columns, features, lineage = [], [], Lineage(names, hints, numbers, header=names)
        for index, (name, dtype) in enumerate(zip(names, dtypes, strict=True)):
            column = Column(name, dtype=dtype if numpy_dtype_of(dtype) == np.float32 else None)
            columns.append(column)
            cast = (cast_to(np.float32),) if column.is_float32 else ()
            features.append(Feature(index, cast, dtype).as_sparse(is_sparse))
        return columns, lineage, lineage.follow_all(steps, features)

    columns, lineage, features = follow(dtypes := hints.dtypes(names))
    if all(columns[index].is_float32 for index in lineage.in_float32):
        return columns, lineage, features
    # Short integers that are computed on beside float32 columns have to change as float32 ones.
    narrowed = [
        np.dtype(np.float32) if i in lineage.in_float32 and columns[i].dtype is None else dtype
        for i, dtype in enumerate(dtypes)
    ]
    columns, as_narrowed, features = follow(narrowed)
    if as_narrowed.precisions != lineage.precisions:
        raise InputError(
            "a pipeline step gets float32 columns with booleans or short integers, which another step "
            "reads in float64; convert those to float32, both here and where the model runs"
        )
    return columns, as_narrowed, features


def _for_features(last: Any, inner: Model, features: list[Feature], tables_after: Any, hints: Hints) -> Model:
    """The model imported again, if it depends on the categories, the dtypes or the sparseness of its rows."""
    is_sparse = any(feature.steps_until_sparse is not None for feature in features)
    tables = tables_after(features, inner) if any(column.recognises for column in inner.columns) else []
    if inner.habits.computes_in_input_precision or inner.habits.sparse_rows != "allowed":
        names = [column.name or position for position, column in enumerate(inner.columns)]
        series = (pd.Series(dtype=feature.dtype) for feature in features)
        empty = pd.DataFrame(dict(zip(names, series, strict=True)))
        tables.append(sparse.csr_matrix(empty.shape, dtype=features[0].dtype) if is_sparse else empty)
    if tables:
        inner = import_object(last, replace(hints, tables=tuple(tables)))
    if is_sparse and inner.habits.sparse_rows == "refused":
        raise ModelError(f"a {inner.kind} is not mirrored on sparse rows; put all the steps in one Pipeline")
    if is_sparse and inner.habits.sparse_rows_need_no_gaps:
        inner = replace(inner, columns=tuple(replace(c, accepts_missing=False) for c in inner.columns))
    return inner


def _tables_after(
    transform: Any, columns: list[Column], hints: Hints, features: list[Feature], inner: Model
) -> list[Any]:
    """For a model that knows its categories only from tables: the tables as they reach it."""
    coded = {j: features[j] for j, column in enumerate(inner.columns) if column.recognises}
    if any(not feature.is_numeric or feature.is_scaled for feature in coded.values()):
        raise ModelError(f"a {inner.kind}'s cat_features must be columns of the table, at most imputed")
    tables: list[Any] = []
    for table in hints.tables:
        if isinstance(table, FurtherValues):
            tables.append(type(table)({j: table[f.column] for j, f in coded.items() if f.column in table}))
            continue
        found = {c.name or i: Hints((table,)).columns(c.name, i) for i, c in enumerate(columns)}
        frame = pd.DataFrame({name: series[0] if series else np.nan for name, series in found.items()})
        try:
            tables += [transform(frame if columns[0].name else frame.to_numpy())] if len(frame) else []
        except (TypeError, ValueError) as error:
            raise InputError(f"the pipeline fails on this table: {error}") from error
    return [*tables, FurtherValues({j: list(f.fills) for j, f in coded.items()})] if tables else []


def _transform(steps: Sequence[Any], as_sparse: bool, rows: Any) -> Any:
    rows = sparse.csr_matrix(rows) if as_sparse else rows
    with np.errstate(all="ignore"):
        for step in steps:
            rows = step.transform(rows)
    return rows


def _after(function: Any, transform: Any, rows: Any) -> Any:
    return function(transform(rows))
