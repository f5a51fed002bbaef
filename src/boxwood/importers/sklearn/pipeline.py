"""A Pipeline, as a model that takes its input columns, in their own units and categories."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from boxwood.arrays import Floats
from boxwood.errors import InputError, ModelError
from boxwood.importers.chains import Rewriting
from boxwood.importers.hints import Hints, ListedCategories
from boxwood.importers.objects import import_object
from boxwood.importers.sklearn.features import DERIVED, Feature, Lineage, at_prediction
from boxwood.importers.sklearn.first_layer import network_on_columns
from boxwood.importers.sklearn.inputs import input_columns
from boxwood.importers.sklearn.tabulate import Lookup, feature_values, tabulate
from boxwood.importers.sklearn.transformers import UnsupportedStepError
from boxwood.model.columns import Column
from boxwood.model.model import Derived, InputHabits, Library, Model
from boxwood.model.network_model import NetworkModel
from boxwood.model.steps import cast_to, filling
from boxwood.model.tree_model import TreeModel
from boxwood.model.trees import FlatEnsemble


def import_pipeline(pipeline: Any, hints: Hints) -> Model:
    *steps, last = _flattened(pipeline)
    inner = import_object(last, replace(hints, tables=()) if steps else hints)
    if not steps:
        return inner
    if any(column.passed_as == "given" for column in inner.columns) or getattr(inner, "inputs", None):
        raise ModelError(f"a {inner.kind} with table steps of its own is not supported after other steps")
    # On sparse rows the scalers multiply where they would divide. XGBoost would also lose their zeros.
    takes_sparse = (
        hints.rows_are_sparse and not inner.habits.absent_is_missing and isinstance(inner, TreeModel)
    )
    draft, features = _start(steps[0], hints, takes_sparse)
    lineage = Lineage()
    for step in steps:
        features = lineage.follow(step, features)
    if len(features) != len(inner.columns):
        raise ModelError(
            f"the pipeline makes {len(features)} features, but its model has {len(inner.columns)}"
        )
    transform = partial(_transform, steps, takes_sparse)
    if takes_categories := any(column.recognises for column in inner.columns):
        inner = import_object(last, _hints_after(transform, draft, features, inner, hints))
    if inner.habits.sparse_rows_need_no_gaps and any(f.steps_until_sparse is not None for f in features):
        inner = replace(inner, columns=tuple(replace(c, accepts_missing=False) for c in inner.columns))

    # All that comes of a column which stays fixed is found by running the pipeline on the rows.
    features = [Feature(DERIVED) if feature.column in lineage.held_by else feature for feature in features]
    draft = input_columns(draft, lineage, list(zip(features, inner.columns, strict=True)), hints)
    columns, lookups = tabulate(transform, draft, features, inner)
    used = inner.used_columns()
    derived = [j for j, feature in enumerate(features) if feature.column == DERIVED and used[j]]
    for column, position in enumerate(derived, len(columns)):
        features[position] = Feature(column)
    n_derived = len(derived) + inner.width - len(features)
    features += map(Feature, range(len(columns) + len(derived), len(columns) + n_derived))

    assert inner.library is not None
    common: dict[str, Any] = {
        "kind": f"Pipeline of {inner.kind}",
        "columns": columns,
        "library": Library(*(partial(_after, call, transform) for call in vars(inner.library).values())),
        "derived": Derived(n_derived, partial(_derive, transform, derived, inner)) if n_derived else None,
        "habits": InputHabits(
            sparse_rows="required"
            if takes_sparse
            else "refused"
            if isinstance(inner, TreeModel)
            else "allowed",
            depends_on_table=bool(lineage.held_by) or takes_categories,
            computes_in_input_precision=inner.habits.computes_in_input_precision
            or any(step.function or step.breaks for feature in features for step in feature.steps),
            reads_category_codes=inner.habits.reads_category_codes and any(c.name for c in inner.columns),
            truncates_fills_to_integers=lineage.truncates_fills,
            casts_integer_arrays_to_float32=inner.habits.casts_integer_arrays_to_float32,
        ),
    }
    if isinstance(inner, NetworkModel):
        return network_on_columns(replace(inner, **common), features, lookups)
    assert isinstance(inner, TreeModel)
    return replace(inner, trees=_trees_on_columns(inner, columns, features, lookups), **common)


def _flattened(pipeline: Any) -> list[Any]:
    last = pipeline.steps[-1][1]
    is_nested = type(last).__name__ == "Pipeline" and type(last).__module__.startswith(
        ("sklearn.", "imblearn.")
    )
    return [*at_prediction(pipeline.steps[:-1]), *(_flattened(last) if is_nested else [last])]


def _start(first: Any, hints: Hints, is_sparse: bool) -> tuple[list[Column], list[Feature]]:
    if not hasattr(first, "n_features_in_"):
        raise UnsupportedStepError(type(first).__name__)
    names: list[Any] = list(getattr(first, "feature_names_in_", ()))
    if not (names and all(isinstance(name, str) for name in names)):
        names = [None] * first.n_features_in_
    columns, features = [], []
    for index, (name, dtype) in enumerate(zip(names, hints.dtypes(names), strict=True)):
        is_narrow = dtype == np.float32
        columns.append(Column(name and str(name), dtype=dtype if is_narrow else None))
        features.append(Feature(index, (cast_to(np.float32),) * is_narrow, dtype).as_sparse(is_sparse))
    return columns, features


def _hints_after(
    transform: Any, columns: list[Column], features: list[Feature], inner: Model, hints: Hints
) -> Hints:
    """For a model that knows its categories only from tables: the tables as they reach it."""
    coded = {j: features[j] for j, column in enumerate(inner.columns) if column.recognises}
    if any(not feature.is_numeric or feature.is_scaled for feature in coded.values()):
        raise ModelError(f"a {inner.kind}'s cat_features must be columns of the table, at most imputed")
    tables = []
    for table in hints.tables:
        if isinstance(table, ListedCategories):
            tables.append(
                ListedCategories({j: table[f.column] for j, f in coded.items() if f.column in table})
            )
            continue
        found = [Hints((table,)).columns(column.name, index) for index, column in enumerate(columns)]
        frame = pd.DataFrame(
            {
                c.name or i: own[0] if own else np.nan
                for i, (c, own) in enumerate(zip(columns, found, strict=True))
            }
        )
        try:
            tables.append(transform(frame if columns[0].name else frame.to_numpy()))
        except (TypeError, ValueError) as error:
            raise InputError(f"the pipeline fails on this table: {error}") from error
    return replace(hints, tables=tuple(tables))


def _transform(steps: Sequence[Any], as_sparse: bool, rows: Any) -> Any:
    rows = sparse.csr_matrix(rows) if as_sparse else rows
    with np.errstate(all="ignore"):
        for step in steps:
            rows = step.transform(rows)
    return rows


def _after(function: Any, transform: Any, rows: Any) -> Any:
    return function(transform(rows))


def _derive(transform: Any, positions: list[int], inner: Model, rows: Any) -> Floats:
    output = transform(rows.copy())
    values, alone = (feature_values(own, positions, inner) for own in (output, transform(rows[-1:].copy())))
    size = np.nanmax(np.abs(alone), initial=0)
    if not np.allclose(values[-1:], alone, rtol=1e-5, atol=1e-5 * size, equal_nan=True):
        raise ValueError("a step gives a row other features when it is alone, so it has no one prediction")
    return np.hstack([values, inner.derived.compute(output)]) if inner.derived else values


def _trees_on_columns(
    inner: TreeModel, columns: Sequence[Column], features: list[Feature], lookups: dict[int, Lookup]
) -> FlatEnsemble:
    rewriting = Rewriting(inner.trees)
    for index in rewriting.nodes:
        feature = features[index]
        if index in lookups:
            rewriting.look_up(index, feature.column, *lookups[index])
        elif feature.column >= len(columns):
            rewriting.rename(index, feature.column)
        else:
            steps = list(feature.steps)
            if inner.habits.absent_is_missing and feature.steps_until_sparse is not None:
                steps.insert(feature.steps_until_sparse, filling(0.0, np.nan))
            rewriting.follow(index, feature.column, steps, columns[feature.column].limits)
    return rewriting.finish()
