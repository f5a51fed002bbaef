"""A pipeline's input columns: what each may hold, and how the library wants it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from boxwood.importers.chains import check_by, with_domain
from boxwood.importers.hints import Hints
from boxwood.importers.sklearn.encoders import Known
from boxwood.importers.sklearn.features import DERIVED, Feature, Lineage
from boxwood.model.columns import Column, PassedAs, are_booleans, are_plain_numbers

Use = tuple[Feature, Column]
"""A feature, and the model's column that it becomes."""


def reads_a_number(feature: Feature, target: Column) -> bool:
    """Whether two values that no encoder knows could act differently through this feature."""
    if feature.is_binned:
        return True
    is_a_number = target.categories is None or target.is_also_a_number
    return feature.is_numeric and is_a_number and not (feature.is_indicator or target.ignored)


def add_native_categories(lineage: Lineage, uses: Sequence[Use]) -> None:
    """A model that takes categories itself counts as one more encoder."""
    for feature, target in uses:
        if target.categories is not None and feature.is_numeric and feature.column not in lineage.held_by:
            known = Known(target.categories, False, False, False, not target.none_is_a_value)
            lineage.add_categories(feature, known)


def encoded_numbers(lineage: Lineage, uses: Sequence[Use]) -> frozenset[int]:
    """The columns that are both encoded and read as numbers, and whose categories are single numbers."""
    as_numbers = {feature.column for feature, target in uses if reads_a_number(feature, target)}
    by_codes_or_hashes = {f.column for f, target in uses if f.is_numeric and not target.matches_by_value}
    return frozenset(
        index
        for index in (as_numbers & lineage.known.keys()) - by_codes_or_hashes - lineage.held_by.keys()
        if all(are_plain_numbers(known.categories) for known in lineage.known[index])
    )


def input_columns(
    columns: Sequence[Column], lineage: Lineage, uses: Sequence[Use], hints: Hints
) -> list[Column]:
    """`columns` have only their names and dtypes so far."""
    by_column: list[list[Use]] = [[] for _ in columns]
    for feature, target in (*uses, *((feature, Column(ignored=True)) for feature in lineage.dropped)):
        if feature.column != DERIVED:
            by_column[feature.column].append((feature, target))
    described = []
    for index, (column, used) in enumerate(zip(columns, by_column, strict=True)):
        known = lineage.known.get(index, [])
        if index in lineage.held_by:
            column = _held(column, index, lineage, hints)
        elif known and index not in lineage.stay_numbers:
            column = replace(column, dtype=lineage.text_dtypes.get(index, column.dtype))
            column = _categorical(column, known, index in lineage.knows_gap, used)
        elif used or index in lineage.read:
            chains = [(*f.steps, *([] if f.is_encoded else [check_by(target)])) for f, target in used]
            column = replace(
                with_domain(column, list(dict.fromkeys(chains))),
                gap_is_category=index in lineage.knows_gap,
                is_also_a_number=bool(known),
                dtype=np.dtype(object) if any(encoder.as_objects for encoder in known) else column.dtype,
            )
        else:
            column = replace(column, ignored=True)
        described.append(_with_imputers(column, lineage.encoded_after.get(index, []), used))
    return described


def _with_imputers(column: Column, encoded: list[Feature], used: list[Use]) -> Column:
    """Two readers that fill a gap with different categories read it unlike any one category."""
    features, targets = [*encoded, *(feature for feature, _ in used)], [target for _, target in used]
    markers = [each for feature in features for each in feature.sentinels]
    markers += [each for target in targets for each in target.gap_markers]
    is_filled = column.categories is not None and (
        any(feature.fills for feature in encoded) or any(target.gap_is_filled for target in targets)
    )
    if not (markers or is_filled):
        return column
    return replace(
        column,
        gap_markers=tuple(dict.fromkeys(markers)),
        gap_is_filled=is_filled,
        may_know_gaps=column.may_know_gaps or (is_filled and len(encoded) > 1),
    )


def _held(column: Column, index: int, lineage: Lineage, hints: Hints) -> Column:
    """Its categories are the values in the tables, and for reading files, those that an encoder knows."""
    given, values = hints.columns(column.name, index), hints.categories(column.name, index)
    if any(value is None for series in given if series.dtype == object for value in series):
        values.append(None)
    known = (value for encoder in lineage.known.get(index, ()) for value in encoder.categories)
    return Column(
        column.name,
        tuple(dict.fromkeys([*values, *known])),
        "given",
        accepts_missing=any(series.isna().any() for series in given),
        accepts_unseen=False,
        none_is_a_value=True,
        dtype=given[-1].dtype if given else None,
        held_by=lineage.held_by[index],
    )


def _categorical(column: Column, known: list[Known], knows_gap: bool, used: list[Use]) -> Column:
    direct = [target for feature, target in used if feature.is_numeric]
    plain: PassedAs = "objects" if any(encoder.as_objects for encoder in known) else "values"
    passed_as = next((target.passed_as for target in direct if target.passed_as != "values"), plain)
    categories: dict[Any, None] = dict.fromkeys(value for encoder in known for value in encoder.categories)
    categories |= dict.fromkeys(sentinel for feature, _ in used for sentinel in feature.sentinels)
    # None needs a code of its own where some readers take it for a gap and others do not.
    none_is_a_gap = {encoder.none_is_a_gap for encoder in known}
    none_is_a_gap |= {f.none_is_a_gap for f, _ in used if f.is_indicator}
    none_is_a_gap |= {True for feature, target in used if reads_a_number(feature, target)}
    lists_none = any(None in encoder.categories for encoder in known)
    knows_none = lists_none and not any(target.none_is_added for target in direct)
    if len(none_is_a_gap) > 1 and not are_plain_numbers(categories):
        categories[None] = None
    may_know_gaps = any(encoder.may_know_gaps for encoder in known) or any(t.may_know_gaps for t in direct)
    met_gaps = knows_gap or any(encoder.has_gap for encoder in known)
    # These readers tell a gap from each category that the others know, and store nothing about training.
    is_told_apart = len(known) > 1 and any(encoder.lists_some for encoder in known)
    may_know_gaps |= not met_gaps and (is_told_apart or any(feature.is_indicator for feature, _ in used))
    answers = (target.gap_is_category for target in direct if target.gap_is_category is not False)
    hashed = [target for target in direct if target.recognises]
    is_also_a_number = any(reads_a_number(*use) for use in used)
    lists_some = any(encoder.lists_some for encoder in known) or bool(hashed and len(used) > 1)
    lists_all = not lists_some and all(target.stores_categories for target in direct)
    return Column(
        column.name,
        tuple(categories),
        passed_as,
        none_is_a_value=passed_as == plain and False in none_is_a_gap,
        accepts_unseen=not (hashed or is_also_a_number),
        gap_is_category=met_gaps or next(answers, None if may_know_gaps else False),
        stores_categories=is_also_a_number or are_booleans(categories) or lists_all,
        dtype=column.dtype,
        recognises=hashed[0].recognises if hashed else None,
        names_all_categories=all(target.names_all_categories for target in direct),
        held_by=max((target.held_by for target in direct), default=""),
        is_also_a_number=is_also_a_number,
        is_truncated_in_part=passed_as == "codes" and any(feature.is_encoded for feature, _ in used),
        none_is_added=None in categories and not knows_none,
        may_know_gaps=may_know_gaps,
    )
