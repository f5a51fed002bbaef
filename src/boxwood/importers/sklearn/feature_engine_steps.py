"""feature-engine's steps that make each of their outputs from one column."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import special, stats

from boxwood.arrays import Floats
from boxwood.errors import ModelError
from boxwood.importers.sklearn.encoders import Known
from boxwood.importers.sklearn.features import Feature, Lineage
from boxwood.importers.sklearn.transformers import (
    BELOW_ZERO,
    Place,
    UnsupportedStepError,
    curve_of,
    inexact_curve,
    scaling,
)
from boxwood.model.columns import is_number, numpy_dtype_of
from boxwood.model.floats import FLOAT64_MAX, TINY
from boxwood.model.steps import FINITE, Rescaling, Step, cast_to, filling, indicating, singling_out

Table = dict[Any, Feature]
"""A frame's features, in order, by their names."""

_FINITE_NUMBERS = Step(limits=FINITE, accepts_missing=False)
_POSITIVE = Step(limits=(TINY, FLOAT64_MAX))
_IN_FLOAT64 = Place(0, np.float64, is_sparse=False, may_store_zeros=False)


def follow(lineage: Lineage, step: Any, features: list[Feature]) -> list[Feature]:
    kind = type(step).__name__
    if kind in ("DropMissingData", "OutlierTrimmer"):
        raise ModelError(f"the pipeline step {kind} drops rows; apply it before the Pipeline instead")
    if kind == "RandomSampleImputer" and step.seed == "general":
        raise ModelError(
            f"the pipeline step {kind} fills a gap by its place in the batch; use another imputer"
        )
    is_selector = type(step).__module__.startswith("feature_engine.selection.")
    if (follower := _select if is_selector else _FOLLOWERS.get(kind)) is None:
        raise UnsupportedStepError(kind)
    return follower(lineage, step, dict(zip(step.feature_names_in_, features, strict=True)))


def _select(lineage: Lineage, selector: Any, table: Table) -> list[Feature]:
    lineage.drop([table.pop(name) for name in dict.fromkeys(selector.features_to_drop_)])
    return list(table.values())


def _wrapped(lineage: Lineage, wrapper: Any, table: Table) -> list[Feature]:
    if hasattr(wrapper, "features_to_drop_"):
        return _select(lineage, wrapper, table)
    names = wrapper.variables_
    made = lineage.follow(wrapper.transformer_, [table[name] for name in names])
    if type(wrapper.transformer_).__name__ == "OneHotEncoder":
        return [feature for name, feature in table.items() if name not in names] + made
    return list((table | dict(zip(names, made, strict=True))).values())


def _impute(lineage: Lineage, imputer: Any, table: Table) -> list[Feature]:
    for name, fill in imputer.imputer_dict_.items():
        feature, steps = table[name], []
        if is_number(fill):
            _require_room(lineage, feature, fill)
            steps = [filling(np.nan, fill)]
        is_a_constant = getattr(imputer, "imputation_method", "missing") == "missing"
        table[name] = feature.filled(fill, *steps, is_a_constant=is_a_constant, none_is_a_gap=True)
    return list(table.values())


def _indicate(lineage: Lineage, indicator: Any, table: Table) -> list[Feature]:
    marked = [table[name] for name in indicator.variables_]
    if indicator.missing_only:
        lineage.knows_gap.update(feature.column for feature in marked)
    traits = {"is_scaled": True, "is_indicator": True, "none_is_a_gap": True, "dtype": np.dtype(np.int8)}
    return [*table.values(), *(feature.then(indicating(np.nan), **traits) for feature in marked)]


def _encode(lineage: Lineage, encoder: Any, table: Table) -> list[Feature]:
    for name in encoder.variables_:
        table[name] = lineage.encoded(table[name], _known(encoder, name))
    return list(table.values())


def _one_hot(lineage: Lineage, encoder: Any, table: Table) -> list[Feature]:
    dummies = []
    for name in encoder.variables_:
        known = _known(encoder, name)._replace(
            lists_some=bool(encoder.top_categories or encoder.drop_last or encoder.drop_last_binary)
        )
        dummies += [lineage.encoded(table.pop(name), known, np.int64)] * len(encoder.encoder_dict_[name])
    return [*table.values(), *dummies]


def _group_rare_labels(lineage: Lineage, encoder: Any, table: Table) -> list[Feature]:
    """It stores only the frequent labels. It leaves NaN alone, but None is a label to it."""
    for name in encoder.variables_:
        known = _known(encoder, name)._replace(
            as_objects=isinstance(encoder.replace_with, str), lists_some=True, none_is_a_gap=False
        )
        if any(label is None for label in encoder.encoder_dict_[name]):
            known = known._replace(categories=(*known.categories, None))
        table[name] = lineage.encoded(table[name], known)
    return list(table.values())


def _known(encoder: Any, name: Any) -> Known:
    stored = [
        value.item() if isinstance(value, np.generic) else value for value in encoder.encoder_dict_[name]
    ]
    categories = tuple(value for value in stored if not pd.isna(value))
    takes_gaps = getattr(encoder, "missing_values", "raise") == "ignore"
    return Known(
        categories,
        has_gap=len(categories) < len(stored),
        as_objects=False,
        lists_some=False,
        none_is_a_gap=True,
        may_know_gaps=takes_gaps,
    )


def _discretise(lineage: Lineage, discretiser: Any, table: Table) -> list[Feature]:
    for name in discretiser.variables_:
        lineage.precision([table[name]])
        table[name] = table[name].binned(_FINITE_NUMBERS, *_bins(discretiser, name))
    return list(table.values())


def _bins(discretiser: Any, name: Any) -> list[Step]:
    bins = discretiser.binner_dict_[name]
    if hasattr(bins, "best_estimator_"):
        tree = bins.best_estimator_.tree_
        thresholds = np.unique(tree.threshold[tree.children_left != -1])
        return [cast_to(np.float32), _FINITE_NUMBERS, Step(breaks=tuple(thresholds.tolist()))]
    if np.ndim(bins) != 1 or not all(map(is_number, bins)):  # a count of bins would span each batch's range
        raise ModelError(f"{type(discretiser).__name__} needs a list of edges for the column {name!r}")
    edges = np.asarray(bins, dtype=np.float64)
    tops = np.append(np.nextafter(edges[0], -np.inf), edges[1:])  # only the first bin holds its lower edge
    step = Step(breaks=tuple(tops[np.isfinite(tops)].tolist()))
    is_strict = getattr(discretiser, "errors", "ignore") == "raise"
    return [replace(step, limits=(edges[0], edges[-1])) if is_strict else step]


def _cap(lineage: Lineage, capper: Any, table: Table) -> list[Feature]:
    indicators = []
    for name in capper.variables_:
        low, high = capper.left_tail_caps_.get(name, np.nan), capper.right_tail_caps_.get(name, np.nan)
        caps = [cap for cap in (low, high) if not np.isnan(cap)]
        _require_room(lineage, table[name], *caps)
        feature = table[name].then(_FINITE_NUMBERS) if capper.missing_values == "raise" else table[name]
        table[name] = feature.then(Step(partial(_clip, low, high)), is_scaled=True)
        if getattr(capper, "add_indicators", False):
            indicators += [feature.binned(singling_out(caps))] * (2 if capper.tail == "both" else 1)
    return [*table.values(), *indicators]


def _clip(low: float, high: float, values: Floats) -> Floats:
    """The upper cap comes first, and a cap that is NaN does nothing."""
    values = np.where(values > high, high, values)
    return np.where(values < low, low, values)


def _compute(lineage: Lineage, transformer: Any, table: Table) -> list[Feature]:
    kind = type(transformer).__name__
    for name in transformer.variables_:
        feature = table[name]
        lineage.precision([feature])
        if kind not in _CONVERT_TO_FLOAT64 and feature.is_numeric and _is_narrow_float(feature):
            raise lineage.too_narrow(feature)
        if kind not in (*_CONVERT_TO_FLOAT64, "MeanNormalizationScaler"):
            lineage.refuse_short_integers(transformer, [feature])
        steps = _CURVES[kind](transformer, name)
        table[name] = feature.then(_FINITE_NUMBERS, *steps, is_scaled=True, dtype=np.float64)
    return list(table.values())


def _require_room(lineage: Lineage, feature: Feature, *numbers: Any) -> None:
    """pandas widens a column that cannot hold a number, but only in a batch that gets that number."""
    lineage.precision([feature])
    if feature.is_numeric and _is_narrow_float(feature):
        exact = np.array(numbers, dtype=np.float64)
        if (exact.astype(numpy_dtype_of(feature.dtype)) != exact).any():
            raise lineage.too_narrow(feature)


def _is_narrow_float(feature: Feature) -> bool:
    return numpy_dtype_of(feature.dtype) in (np.float16, np.float32)


def _log(transformer: Any, name: Any) -> list[Step]:
    return [
        _POSITIVE,
        inexact_curve(np.log if transformer.base == "e" else np.log10, _IN_FLOAT64, BELOW_ZERO),
    ]


def _shifted_log(transformer: Any, name: Any) -> list[Step]:
    shift = float(transformer.C_[name] if isinstance(transformer.C_, dict) else transformer.C_)
    return [Step(partial(np.add, shift), line=Rescaling(shift)), *_log(transformer, name)]


def _power(transformer: Any, name: Any) -> list[Step]:
    return [inexact_curve(partial(_with_exponent, np.power, transformer.exp), _IN_FLOAT64, (-TINY, 0.0))]


def _reciprocal(transformer: Any, name: Any) -> list[Step]:
    return [Step(partial(np.divide, 1.0), (-TINY, 0.0), undefined=((0.0, 0.0),))]


def _arcsin(transformer: Any, name: Any) -> list[Step]:
    root = Step(np.sqrt, BELOW_ZERO, limits=(0.0, 1.0))
    return [root, inexact_curve(np.arcsin, _IN_FLOAT64, (float(np.nextafter(-1, -2)), 1.0))]


def _arcsinh(transformer: Any, name: Any) -> list[Step]:
    return [_standardising(transformer.loc, transformer.scale), inexact_curve(np.arcsinh, _IN_FLOAT64)]


def _box_cox(transformer: Any, name: Any) -> list[Step]:
    function = partial(_with_exponent, special.boxcox, transformer.lambda_dict_[name])
    return [_POSITIVE, curve_of(function, _IN_FLOAT64, BELOW_ZERO)]


def _yeo_johnson(transformer: Any, name: Any) -> list[Step]:
    return [
        inexact_curve(partial(_with_exponent, stats.yeojohnson, transformer.lambda_dict_[name]), _IN_FLOAT64)
    ]


def _with_exponent(function: Any, exponent: float, values: Floats) -> Floats:
    return np.asarray(function(values, exponent))


def _normalise(scaler: Any, name: Any) -> list[Step]:
    return [_standardising(scaler.mean_[name], scaler.range_[name])]


def _standardising(centre: float, divisor: float) -> Step:
    return scaling(_IN_FLOAT64, [np.float64(centre)], [np.float64(divisor)])


_CURVES: dict[str, Callable[[Any, Any], list[Step]]] = {
    "LogTransformer": _log,
    "LogCpTransformer": _shifted_log,
    "PowerTransformer": _power,
    "ReciprocalTransformer": _reciprocal,
    "ArcsinTransformer": _arcsin,
    "ArcSinhTransformer": _arcsinh,
    "BoxCoxTransformer": _box_cox,
    "YeoJohnsonTransformer": _yeo_johnson,
    "MeanNormalizationScaler": _normalise,
}
_CONVERT_TO_FLOAT64 = ("LogTransformer", "PowerTransformer", "ReciprocalTransformer", "ArcSinhTransformer")
_KINDS = {
    _impute: "MeanMedianImputer ArbitraryNumberImputer EndTailImputer CategoricalImputer",
    _indicate: "AddMissingIndicator",
    _encode: "OrdinalEncoder CountFrequencyEncoder MeanEncoder WoEEncoder DecisionTreeEncoder",
    _one_hot: "OneHotEncoder",
    _group_rare_labels: "RareLabelEncoder",
    _discretise: (
        "EqualFrequencyDiscretiser EqualWidthDiscretiser GeometricWidthDiscretiser ArbitraryDiscretiser "
        "DecisionTreeDiscretiser"
    ),
    _cap: "Winsorizer ArbitraryOutlierCapper",
    _compute: " ".join(_CURVES),
    _wrapped: "SklearnTransformerWrapper",
}
_FOLLOWERS = {kind: follower for follower, kinds in _KINDS.items() for kind in kinds.split()}
