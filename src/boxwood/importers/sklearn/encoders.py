"""What each encoder knows of its columns, and which column each of its outputs comes from."""

import contextlib
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from boxwood.importers.sklearn.transformers import UnsupportedStepError
from boxwood.importers.sklearn.trees import without_nan
from boxwood.model.columns import Column
from boxwood.quiet import quietly

# Each reads a category as a whole, and treats all unseen ones alike.
_CATEGORY_ENCODERS = (
    "BackwardDifference BaseN Binary CatBoost Count GLMM Gray Helmert JamesStein LeaveOneOut MEstimate "
    "OneHot Ordinal Polynomial Quantile RankHot Sum Summary Target WOE"
)


class Known(NamedTuple):
    """An encoder's categories for one column."""

    categories: tuple[Any, ...]
    has_gap: bool
    as_objects: bool
    """It fails on plain numbers."""
    lists_some: bool
    """It was told its categories, so training may have had others."""
    none_is_a_gap: bool = False
    may_know_gaps: bool = False
    """It was set up for gaps, but does not store whether it met any."""


class Encoding(NamedTuple):
    known: dict[int, Known]
    """By input. Any other is passed through."""
    sources: list[int]
    """Each output's input."""
    reads_none_by_batch: bool = False


def encoding_of(encoder: Any) -> Encoding | None:
    package, kind = type(encoder).__module__.partition(".")[0], type(encoder).__name__
    if package == "sklearn" and kind in ("OneHotEncoder", "OrdinalEncoder", "TargetEncoder"):
        return _of_scikit_learn(encoder)
    if package == "category_encoders" and kind.removesuffix("Encoder") in _CATEGORY_ENCODERS.split():
        return _of_category_encoders(encoder)
    return None


def _of_scikit_learn(encoder: Any) -> Encoding:
    lists_some = not isinstance(encoder.categories, str) and getattr(encoder, "handle_unknown", "") != "error"
    known = {}
    for index, stored in enumerate(encoder.categories_):
        categories = without_nan(stored)
        known[index] = Known(categories, len(categories) < len(stored), stored.dtype == object, lists_some)
    width = len(encoder.classes_) if getattr(encoder, "target_type_", "") == "multiclass" else 1
    return Encoding(known, np.repeat(list(known), getattr(encoder, "_n_features_outs", width)).tolist())


def _of_category_encoders(encoder: Any) -> Encoding:
    names, kind = list(encoder.feature_names_in_), type(encoder).__name__
    # Lumped categories are stored under one name, and a composite is made of several columns.
    lumps = getattr(encoder, "min_group_size", None) and kind != "CountEncoder"
    if lumps or set(encoder.cols) - set(names):
        raise UnsupportedStepError(f"{kind} with min_group_size or combined columns")
    if any(callable(getattr(encoder, option, None)) for option in ("handle_unknown", "handle_missing")):
        raise UnsupportedStepError(f"{kind} with a function for unknown or missing values")
    first = getattr(encoder, "encoder_list", None) or [encoder]
    numbered = getattr(first[0], "ordinal_encoder", None) or first[0]
    mappings = numbered.mapping or {}
    if not isinstance(mappings, dict):
        mappings = {entry["col"]: pd.Series(entry["mapping"]) for entry in mappings}
    known, lists_some = {}, getattr(numbered, "mapping_supplied", False)
    for name in encoder.cols:
        mapping = mappings[name]
        gaps = mapping[mapping.index.isna()]
        has_gap = len(gaps) > 0 and not (gaps.ndim == 1 and (gaps == -2).all())  # -2 marks an unseen gap
        # With any other setting, that mark also replaces the code of a gap that it has seen.
        may_know_gaps = not has_gap and getattr(numbered, "handle_missing", "value") not in ("value", "error")
        may_know_gaps |= bool(lists_some and len(gaps) and not has_gap)  # the user chose that number
        categories = tuple(mapping.index.dropna().tolist())
        known[names.index(name)] = Known(categories, has_gap, False, lists_some, True, may_know_gaps)
    return Encoding(
        known, _sources_by_trial(encoder, names, known), _reads_none_by_batch(encoder, names, known)
    )


def _reads_none_by_batch(encoder: Any, names: list[Any], known: dict[int, Known]) -> bool:
    """Some read None as the gap of their training only beside certain other values."""

    def first_output(gap: Any, count: int) -> Any:
        rows = pd.DataFrame(dict.fromkeys(names, 0.0), index=[0, 1])
        for index, column in known.items():
            usual = next(iter(column.categories), np.nan)
            rows[names[index]] = pd.Series([gap if column.has_gap else usual, usual], dtype=object)
        return np.asarray(encoder.transform(rows[:count]), dtype=float)[0]

    with contextlib.suppress(ValueError, TypeError), quietly():
        of_nan = first_output(np.nan, 2)
        return not all(np.array_equal(first_output(None, count), of_nan, equal_nan=True) for count in (1, 2))
    return False


def _sources_by_trial(encoder: Any, names: list[Any], known: dict[int, Known]) -> list[int]:
    """Output names do not say, so each column is run through its values while the others stay."""
    passed = {name: index for index, name in enumerate(names) if index not in known}
    outputs = list(encoder.feature_names_out_)
    sources = np.array([passed.get(name, -1) for name in outputs])
    firsts = {index: next(iter(column.categories), np.nan) for index, column in known.items()}
    start = {name: firsts.get(index, 0.0) for index, name in enumerate(names)}
    for index, column in known.items():
        for values in (column.categories, [np.nan], [Column(categories=column.categories).unseen_value()]):
            with contextlib.suppress(ValueError), quietly():
                table = pd.DataFrame(start | {names[index]: [start[names[index]], *values]})
                changes = pd.DataFrame(encoder.transform(table)).nunique(dropna=False).to_numpy() > 1
                sources[changes] = index
    return np.where(sources < 0, next(iter(known), 0), sources).tolist()  # type: ignore[no-any-return]
