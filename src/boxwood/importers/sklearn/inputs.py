"""A pipeline's input columns: what each may hold, and how the library wants it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from boxwood.importers.chains import check_by, with_domain
from boxwood.importers.hints import Hints
from boxwood.importers.sklearn.encoders import Known
from boxwood.importers.sklearn.features import DERIVED, Feature, Lineage
from boxwood.model.columns import Column, PassedAs

Use = tuple[Feature, Column]
"""A feature, and the model's column that it becomes."""


def input_columns(
    columns: Sequence[Column], lineage: Lineage, uses: Sequence[Use], hints: Hints
) -> list[Column]:
    """`columns` have only their names and dtypes so far."""
    by_column: list[list[Use]] = [[] for _ in columns]
    for feature, target in (*uses, *((feature, Column()) for feature in lineage.dropped)):
        if feature.column != DERIVED:
            by_column[feature.column].append((feature, target))
            if target.categories is not None and feature.is_numeric:
                lineage.add_categories(feature, Known(target.categories, False, False, False))
    described = []
    for index, (column, used) in enumerate(zip(columns, by_column, strict=True)):
        if index in lineage.held_by:
            column = _held(column, index, lineage, hints)
        elif index in lineage.known:
            column = _categorical(column, lineage.known[index], index in lineage.knows_gap, used)
        elif used or index in lineage.read:
            chains = [(*f.steps, *([] if f.is_encoded else [check_by(target)])) for f, target in used]
            column = replace(
                with_domain(column, list(dict.fromkeys(chains))),
                gap_is_category=index in lineage.knows_gap,
                refuses_small_types=index in lineage.in_ufuncs,
            )
        else:
            column = Column(column.name, ignored=True)
        described.append(column)
    return described


def _held(column: Column, index: int, lineage: Lineage, hints: Hints) -> Column:
    """Its categories are the values in the tables, and for reading files, those that an encoder knows."""
    given, own = hints.columns(column.name, index), hints.categories(column.name, index)
    nones = [None] * any(value is None for series in given if series.dtype == object for value in series)
    known = (value for encoder in lineage.known.get(index, ()) for value in encoder.categories)
    return Column(
        column.name,
        tuple(dict.fromkeys([*own, *nones, *known])),
        "given",
        accepts_missing=any(series.isna().any() for series in given),
        accepts_unseen=False,
        none_is_a_value=True,
        dtype=given[-1].dtype if given else None,
        held_by=lineage.held_by[index],
    )


def _categorical(column: Column, known: list[Known], has_indicator: bool, used: list[Use]) -> Column:
    direct = [target for feature, target in used if feature.is_numeric or feature.is_binned]
    plain: PassedAs = "objects" if any(own.as_objects for own in known) else "values"
    passed_as = next((target.passed_as for target in direct if target.passed_as != "values"), plain)
    categories: dict[Any, None] = dict.fromkeys(value for own in known for value in own.categories)
    if len({own.none_is_a_gap for own in known}) > 1:
        categories[None] = None
    hashed = [target for target in direct if target.recognises]
    return Column(
        column.name,
        tuple(categories),
        passed_as,
        none_is_a_value=passed_as == plain and not all(own.none_is_a_gap for own in known),
        # As a number, each unseen value would act in its own way.
        accepts_unseen=all(target.categories is not None for target in direct) and not hashed,
        gap_is_category=has_indicator
        or any(own.has_gap for own in known)
        or next((t.gap_is_category for t in direct if t.gap_is_category is not False), False),
        stores_categories=not any(own.lists_some for own in known)
        and all(t.stores_categories for t in direct),
        dtype=column.dtype if column.dtype == np.float32 else None,
        recognises=hashed[0].recognises if hashed else None,
        names_all_categories=all(target.names_all_categories for target in direct),
        held_by=max((target.held_by for target in direct), default=""),
    )
