"""A Pipeline, as trees that split on its input columns, in their own units and categories."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from boxwood.arrays import Bools, Floats, Ints
from boxwood.errors import ModelError
from boxwood.importers.hints import Hints
from boxwood.importers.objects import import_object
from boxwood.importers.sklearn.features import Feature, Lineage
from boxwood.importers.sklearn.networks import after_scalers
from boxwood.importers.sklearn.tabulate import tabulate
from boxwood.model.columns import Column, PassedAs
from boxwood.model.floats import FLOAT64_MAX, last_true
from boxwood.model.model import InputHabits, Library, Model
from boxwood.model.network_model import NetworkModel
from boxwood.model.tree_model import TreeModel
from boxwood.model.trees import LEAF, FlatEnsemble, Route, groups_of


def import_pipeline(pipeline: Any, hints: Hints) -> Model:
    steps = [step for _, step in pipeline.steps[:-1] if step is not None and step != "passthrough"]
    inner = import_object(pipeline.steps[-1][1], replace(hints, tables=()) if steps else hints)
    if not steps:
        return inner
    if isinstance(inner, NetworkModel):
        return after_scalers(inner, steps, _library_after(partial(_transform, steps, False), inner))
    assert isinstance(inner, TreeModel)
    if any(not column.names_all_categories for column in inner.columns):
        raise ModelError(f"a {inner.kind} with cat_features is not supported inside a Pipeline")
    # On sparse rows the scalers multiply where they would divide. XGBoost would also lose their zeros.
    takes_sparse = hints.rows_are_sparse and not inner.habits.absent_is_missing
    if not hasattr(steps[0], "n_features_in_"):
        raise ModelError(f"the pipeline step {type(steps[0]).__name__} is not supported")
    lineage = Lineage()
    features = [
        Feature(i, steps_until_sparse=0 if takes_sparse else None) for i in range(steps[0].n_features_in_)
    ]
    for step in steps:
        features = lineage.follow(step, features)
    if len(features) != len(inner.columns):
        raise ModelError(
            f"the pipeline makes {len(features)} features, but its model has {len(inner.columns)}"
        )

    if inner.habits.sparse_rows_need_no_gaps and any(f.steps_until_sparse is not None for f in features):
        inner = replace(
            inner, columns=tuple(replace(column, accepts_missing=False) for column in inner.columns)
        )
    transform = partial(_transform, steps, takes_sparse)
    draft = _input_columns(
        getattr(steps[0], "feature_names_in_", None), steps[0].n_features_in_, lineage, features, inner
    )
    columns, tables = tabulate(transform, draft, features, inner)
    habits = InputHabits(
        sparse_rows="required" if takes_sparse else "refused",
        computes_in_input_precision=any(f.steps and columns[f.column].categories is None for f in features),
        reads_category_codes=inner.habits.reads_category_codes
        and any(column.name for column in inner.columns),
        truncates_fills_to_integers=lineage.truncates_fills,
        casts_integer_arrays_to_float32=inner.habits.casts_integer_arrays_to_float32,
    )
    library = _library_after(transform, inner)
    trees = _on_input_columns(inner, features, tables)
    return TreeModel(
        f"Pipeline of {inner.kind}",
        columns,
        inner.classes,
        trees,
        inner.scoring,
        library=library,
        habits=habits,
    )


def _transform(steps: Sequence[Any], as_sparse: bool, rows: Any) -> Any:
    rows = sparse.csr_matrix(rows) if as_sparse else rows
    for step in steps:
        rows = step.transform(rows)
    return rows


def _library_after(transform: Any, inner: Model) -> Library:
    assert inner.library is not None
    return Library(
        partial(_after, inner.library.predict, transform), partial(_after, inner.library.scores, transform)
    )


def _after(function: Any, transform: Any, rows: Any) -> Any:
    return function(transform(rows))


def _input_columns(
    names: Any, count: int, lineage: Lineage, features: list[Feature], inner: TreeModel
) -> list[Column]:
    uses: list[list[tuple[Feature, Column]]] = [[] for _ in range(count)]
    for feature, target in zip(features, inner.columns, strict=True):
        uses[feature.column].append((feature, target))
        if target.categories is not None and not feature.is_encoded:
            lineage.add_categories(feature, target.categories)
    columns = []
    for index, used in enumerate(uses):
        column = Column(
            None if names is None else str(names[index]), ignored=not used and index not in lineage.read
        )
        direct = [target for feature, target in used if not feature.is_encoded]
        if index in lineage.categories:
            plain: PassedAs = "objects" if index in lineage.as_objects else "values"
            passed_as = next((t.passed_as for t in direct if t.passed_as != "values"), plain)
            column = replace(
                column,
                categories=tuple(lineage.categories[index]),
                passed_as=passed_as,
                none_is_a_value=passed_as == plain,
                # As a number, each unseen value would act in its own way.
                accepts_unseen=all(target.categories is not None for target in direct),
                gap_is_category=index in lineage.knows_gap
                or next((t.gap_is_category for t in direct if t.gap_is_category is not False), False),
                stores_categories=index not in lineage.lists_some
                and all(target.stores_categories for target in direct),
            )
        else:
            gap = np.array([np.nan])
            accepts_missing = all(
                not feature.sentinels and (target.accepts_missing or not np.isnan(feature.values(gap)[0]))
                for feature, target in used
            )
            lows, highs = zip((-np.inf, np.inf), *(_limits(*use) for use in used), strict=True)
            column = replace(column, accepts_missing=accepts_missing, limits=(max(lows), min(highs)))
            column = replace(column, gap_is_category=index in lineage.knows_gap)
        columns.append(column)
    return columns


def _limits(feature: Feature, target: Column) -> tuple[float, float]:
    """The inputs at which no step overflows, and which the last one leaves within the model's own limits."""
    if not feature.steps:
        return target.limits
    finite = [(-FLOAT64_MAX, FLOAT64_MAX)] * (len(feature.steps) - 1)
    lowest, highest = -FLOAT64_MAX, FLOAT64_MAX
    for n_steps, (low, high) in enumerate([*finite, target.limits], start=1):
        ends = feature.trend(np.array([lowest, highest]), n_steps)
        if ends[0] < low or ends[1] > high:
            below, top = _cuts(feature, np.array([np.nextafter(low, -np.inf), high]), n_steps)
            lowest, highest = max(lowest, float(np.nextafter(below, np.inf))), min(highest, float(top))
    return lowest, highest


def _on_input_columns(inner: TreeModel, features: list[Feature], tables: dict[int, Floats]) -> FlatEnsemble:
    trees = inner.trees
    column, threshold, missing_left = trees.column.copy(), trees.threshold.copy(), trees.missing_left.copy()
    changes: list[tuple[Ints, Route]] = []
    for nodes in groups_of(np.flatnonzero(trees.column != LEAF), trees.column):
        index = int(trees.column[nodes[0]])
        feature = features[index]
        loses_zeros = inner.habits.absent_is_missing and feature.steps_until_sparse is not None
        if index in tables:
            for alike in groups_of(nodes, trees.threshold, trees.missing_left):
                changes.append(
                    (alike, Route.of_codes(feature.column, _goes_left(trees, alike[0], tables[index])))
                )
        elif feature.sentinels or loses_zeros:
            changes.extend(_routes_with_exceptions(trees, nodes, feature, loses_zeros))
        else:
            column[nodes], threshold[nodes] = feature.column, _cuts(feature, trees.threshold[nodes])
            missing_left[nodes] = _goes_left(trees, nodes, feature.values(np.array([np.nan])))
    return replace(trees, column=column, threshold=threshold, missing_left=missing_left).rerouted(changes)


def _goes_left(trees: FlatEnsemble, nodes: Any, values: Floats) -> Bools:
    goes_left: Bools = np.where(np.isnan(values), trees.missing_left[nodes], values <= trees.threshold[nodes])
    return goes_left


def _cuts(feature: Feature, thresholds: Floats, n_steps: int | None = None) -> Floats:
    """The largest input whose feature is at most each threshold."""
    if not feature.steps[:n_steps]:
        return thresholds
    distinct, inverse = np.unique(thresholds, return_inverse=True)
    cuts = last_true(lambda inputs: feature.trend(inputs, n_steps) <= distinct, len(distinct))
    return np.asarray(cuts[inverse])


def _routes_with_exceptions(
    trees: FlatEnsemble, nodes: Ints, feature: Feature, loses_zeros: bool
) -> Iterator[tuple[Ints, Route]]:
    """Splits on a feature that never falls, but for a sentinel or for the inputs that become zero."""
    breaks = [edge for value in feature.sentinels for edge in (np.nextafter(value, -np.inf), value)]
    if loses_zeros:
        breaks.extend(_cuts(feature, np.array([np.nextafter(0, -1), 0.0]), feature.steps_until_sparse))
    groups = groups_of(nodes, trees.threshold, trees.missing_left)
    for alike, cut in zip(
        groups, _cuts(feature, trees.threshold[[group[0] for group in groups]]), strict=True
    ):
        cuts = np.unique([edge for edge in (cut, *breaks) if np.isfinite(edge)])
        samples = np.array([*cuts, FLOAT64_MAX, np.nan])
        values = feature.values(samples)
        if loses_zeros:
            values = np.where(feature.values(samples, feature.steps_until_sparse) == 0, np.nan, values)
        goes_left = _goes_left(trees, alike[0], values)
        yield alike, Route(feature.column, cuts, goes_left[:-1], bool(goes_left[-1]))
