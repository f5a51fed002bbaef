"""skrub's TableVectorizer and Cleaner, column by column, and its SquashingScaler."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from boxwood.arrays import Floats
from boxwood.errors import ModelError
from boxwood.importers.sklearn.features import Feature, Lineage
from boxwood.importers.sklearn.transformers import UnsupportedStepError
from boxwood.model.floats import FLOAT64_MAX, last_true
from boxwood.model.steps import Step, cast_to


def follow(lineage: Lineage, step: Any, features: list[Feature]) -> list[Feature]:
    kind = type(step).__name__
    if kind in ("TableVectorizer", "Cleaner"):
        check, *stages = (stage for _, stage in step._pipeline.steps)
        if check.module_name_ != "pandas" or check.feature_names_in_ != check.feature_names_out_:
            raise ModelError(f"fit the {kind} on a pandas frame whose columns have distinct strings as names")
        for stage in stages:
            features = list(_follow_each_column(lineage, stage, features))
        return features
    if kind == "SquashingScaler":
        return list(_squash(lineage, step, features))
    if kind == "Drop" or (kind == "DropUninformative" and step.drop_):
        lineage.drop(features)
        return []
    if kind in ("PassThrough", "DropUninformative"):
        return features
    if kind == "ToFloat":
        return [_to_float(lineage, step, feature) for feature in features]
    if kind == "CleanNullStrings":
        return [_without_null_strings(lineage, step, feature) for feature in features]
    if kind in ("ToStr", "CleanCategories", "ToCategorical"):
        return [_to_text(lineage, kind, feature) for feature in features]
    raise UnsupportedStepError(kind)


def _follow_each_column(lineage: Lineage, stage: Any, features: list[Feature]) -> Iterator[Feature]:
    for name, feature in zip(stage.all_inputs_, features, strict=True):
        if name in stage.transformers_:
            lineage.header, n_outputs = [name], len(stage.input_to_outputs_[name])
            yield from lineage.follow_or_hold(stage.transformers_[name], [feature], n_outputs)
        else:
            yield feature


def _to_float(lineage: Lineage, step: Any, feature: Feature) -> Feature:
    is_text = feature.is_numeric and feature.may_be_text and any(map(_is_text, lineage.values_in(feature)))
    if is_text or step._needs_str_replace:
        raise UnsupportedStepError("ToFloat on text")
    lineage.precision([replace(feature, is_cast=True)])
    casts = [] if feature.is_cast and feature.dtype == np.float32 else [cast_to(np.float32)]
    return feature.then(*casts, dtype=np.dtype(np.float32), is_cast=True, is_scaled=True)


def _without_null_strings(lineage: Lineage, cleaner: Any, feature: Feature) -> Feature:
    """Any run of spaces is a gap too, so only the spellings that tables or other models have count."""
    if not feature.is_numeric:
        return feature
    values = dict.fromkeys([*lineage.values_in(feature), *lineage.hints.peer_categories(feature.column)])
    texts = filter(_is_text, values)
    spellings = [text for text in texts if text.isspace() or text in cleaner.null_strings_]
    # They become None among objects and NaN among strings, and stay as they are in a `category`.
    for series in lineage.hints.columns(lineage.names[feature.column], feature.column) if spellings else ():
        if isinstance(series.dtype, pd.StringDtype | pd.ArrowDtype):
            lineage.text_dtypes[feature.column] = series.dtype
        elif isinstance(series.dtype, pd.CategoricalDtype):
            lineage.text_dtypes[feature.column] = pd.CategoricalDtype()
    return feature.then(sentinels=(*feature.sentinels, *spellings), may_be_text=True)


def _to_text(lineage: Lineage, kind: str, feature: Feature) -> Feature:
    """How another value is spelled as text, such as 1 or 1.0, depends on the rest of its batch."""
    if feature.is_numeric and not all(map(_is_text, lineage.values_in(feature))):
        raise UnsupportedStepError(f"{kind} on values that are not text")
    return feature.then(none_is_a_gap=True)


def _is_text(value: Any) -> bool:
    return isinstance(value, str)


def _squash(lineage: Lineage, scaler: Any, features: list[Feature]) -> Iterator[Feature]:
    precision = lineage.precision(features)
    for position, feature in enumerate(features):
        if feature.is_numeric:
            squashing = _Squashing.of(scaler, position, precision)
            feature = feature.then(Step(squashing, squashing.breaks(), wobbles_in=precision), is_scaled=True)
        yield replace(feature, dtype=precision)


@dataclass(frozen=True)
class _Squashing:
    """One column of a SquashingScaler. The constants are NumPy's scalars, in the types that it stores."""

    centre: Any
    factor: Any
    divides: bool
    bound: Any
    precision: Any

    @classmethod
    def of(cls, scaler: Any, position: int, precision: Any) -> "_Squashing":
        bound = scaler.max_absolute_value
        if scaler.robust_cols_[position]:
            robust, place = scaler.robust_scaler_, scaler.robust_cols_[:position].sum()
            return cls(robust.center_[place], robust.scale_[place], True, bound, precision)
        if scaler.minmax_cols_[position]:
            min_max, place = scaler.minmax_scaler_, scaler.minmax_cols_[:position].sum()
            return cls(min_max.median_[place], min_max.scale_[place], False, bound, precision)
        return cls(precision(0), precision(0), False, bound, precision)

    def __call__(self, values: Floats) -> Floats:
        values = values.astype(self.precision)
        scaled = self._scaled(values)
        squashed = scaled / np.sqrt(1 + (scaled / self.bound) ** 2)
        return np.asarray(np.where(np.isinf(values), np.sign(values) * self.bound, squashed))

    def breaks(self) -> tuple[float, ...]:
        """Going outwards, the square overflows and gives 0; then the scaled value does; then the input."""
        levels = np.arange(-3, 3)
        tops = last_true(lambda values: self._overflows(values) <= levels, len(levels))
        return tuple(np.unique(tops[np.abs(tops) < FLOAT64_MAX]).tolist())

    def _overflows(self, values: Floats) -> Floats:
        """How many of the three overflow, with the sign of the side on which they do."""
        values = values.astype(self.precision)
        scaled = self._scaled(values)
        count = np.isinf([scaled, (scaled / self.bound) ** 2]).sum(axis=0)
        return np.asarray(np.where(np.isinf(values), 3, count) * np.sign(values - self.centre))

    def _scaled(self, values: Floats) -> Floats:
        if self.divides:  # a RobustScaler works in place, and so rounds each result
            scaled = (values - self.centre).astype(self.precision) / self.factor
        else:
            scaled = self.factor * (values - self.centre)
        return np.asarray(scaled, dtype=self.precision)
