"""Follows a pipeline's columns through its transformers, to the features that its trees see."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from boxwood.arrays import Floats
from boxwood.errors import ModelError
from boxwood.importers.sklearn.trees import without_nan

Step = Callable[[Floats], Floats]


@dataclass(frozen=True)
class Feature:
    """One column of a transformer's output, which depends on one column of the pipeline's input."""

    column: int
    steps: tuple[Step, ...] = ()
    """For a numeric column. Each never falls, apart from at `sentinels` and at NaN."""
    sentinels: tuple[Any, ...] = ()
    """Values that an imputer takes for gaps."""
    is_scaled: bool = False
    is_encoded: bool = False
    """It is past an encoder, so it is tabulated by calling the pipeline, and `steps` do not apply."""
    steps_until_sparse: int | None = None
    """Set while it is in a sparse matrix, which leaves out what was zero after that many steps."""

    def then(self, step: Step, **changes: Any) -> "Feature":
        return replace(self, steps=(*self.steps, step), **changes)

    def values(self, inputs: Floats, n_steps: int | None = None) -> Floats:
        with np.errstate(all="ignore"):
            for step in self.steps[:n_steps]:
                inputs = step(inputs)
        return inputs

    def trend(self, inputs: Floats, n_steps: int | None = None) -> Floats:
        """Like `values`, but as if no value were a sentinel, so that it never falls."""
        for sentinel in self.sentinels:
            inputs = np.where(inputs == sentinel, np.nextafter(sentinel, np.inf), inputs)
        return self.values(inputs, n_steps)


@dataclass
class Lineage:
    categories: dict[int, dict[Any, None]] = field(default_factory=dict)
    """For each encoded column of the input, the categories that its encoders know, in order."""
    as_objects: set[int] = field(default_factory=set)
    """The columns whose encoder was fitted on objects, and fails on plain numbers."""
    knows_gap: set[int] = field(default_factory=set)
    """The columns in which an encoder or a missing indicator met gaps in training."""
    lists_some: set[int] = field(default_factory=set)
    """The columns whose encoder was told its categories, so that training may have had others."""
    truncates_fills: bool = False
    read: set[int] = field(default_factory=set)
    """The columns that some transformer looks at."""

    def follow(self, transformer: Any, features: list[Feature]) -> list[Feature]:
        if transformer is None or transformer == "passthrough":
            return features
        kind = type(transformer).__name__
        if not type(transformer).__module__.startswith("sklearn."):
            raise ModelError(f"the pipeline step {kind} is not supported")
        if kind == "Pipeline":
            for _, step in transformer.steps:
                features = self.follow(step, features)
            return features
        if kind == "ColumnTransformer":
            return self._follow_branches(transformer, features)
        self.read.update(feature.column for feature in features)
        if kind == "FunctionTransformer" and transformer.func is None:
            return features
        if kind in ("OneHotEncoder", "OrdinalEncoder"):
            return list(self._encode(transformer, features))
        if kind == "SimpleImputer":
            return self._impute(transformer, features)
        if kind in _SCALERS:
            return [
                feature.then(
                    _SCALERS[kind](transformer, i, feature.steps_until_sparse is not None), is_scaled=True
                )
                for i, feature in enumerate(features)
            ]
        raise ModelError(f"the pipeline step {kind} is not supported; docs/models.md lists those that are")

    def _follow_branches(self, transformer: Any, features: list[Feature]) -> list[Feature]:
        if transformer.transformer_weights:
            raise ModelError("a ColumnTransformer with transformer_weights is not supported")
        outputs = []
        for name, branch, _ in transformer.transformers_:
            chosen = [features[index] for index in transformer._transformer_to_input_indices[name]]
            if chosen and branch != "drop":
                outputs += self.follow(branch, chosen)
        if not transformer.sparse_output_:
            return [replace(feature, steps_until_sparse=None) for feature in outputs]
        return [
            f if f.steps_until_sparse is not None else replace(f, steps_until_sparse=len(f.steps))
            for f in outputs
        ]

    def _impute(self, imputer: Any, features: list[Feature]) -> list[Feature]:
        outputs = _imputed(imputer, features)
        if imputer.missing_values != imputer.missing_values:
            marked = imputer.indicator_.features_ if imputer.add_indicator else ()
            self.knows_gap.update(features[index].column for index in marked)
        elif imputer.strategy in ("most_frequent", "constant"):  # the others convert their rows to floats
            fills = imputer.statistics_.tolist()
            self.truncates_fills |= any(isinstance(fill, float) and fill % 1 > 0 for fill in fills)
        return outputs

    def _encode(self, encoder: Any, features: list[Feature]) -> Iterator[Feature]:
        widths = getattr(encoder, "_n_features_outs", [1] * len(features))
        for feature, known, width in zip(features, encoder.categories_, widths, strict=True):
            if not feature.is_encoded:
                self.add_categories(feature, without_nan(known))
                if len(without_nan(known)) < len(known):
                    self.knows_gap.add(feature.column)
                if not isinstance(encoder.categories, str) and encoder.handle_unknown != "error":
                    self.lists_some.add(feature.column)
                if known.dtype == object:
                    self.as_objects.add(feature.column)
            yield from [Feature(feature.column, is_encoded=True)] * width

    def add_categories(self, feature: Feature, known: tuple[Any, ...]) -> None:
        if feature.is_scaled:
            raise ModelError(
                "categories made of a scaler's or a missing indicator's output are not supported"
            )
        self.categories.setdefault(feature.column, {}).update(dict.fromkeys((*known, *feature.sentinels)))


def _imputed(imputer: Any, features: list[Feature]) -> list[Feature]:
    gap = imputer.missing_values
    is_nan = isinstance(gap, float) and np.isnan(gap)
    if type(gap).__name__ == "NAType":
        raise ModelError("a SimpleImputer with missing_values=pd.NA is not supported")
    for feature in features:
        if not feature.is_encoded and (
            feature.steps_until_sparse is not None or (feature.steps and not is_nan)
        ):
            raise ModelError(
                "a SimpleImputer is supported on dense columns, and with missing_values= only first"
            )
    marked = features if is_nan else [replace(feature, sentinels=(gap,)) for feature in features]
    outputs = []
    for feature, statistic in zip(marked, imputer.statistics_, strict=True):
        if statistic == statistic or imputer.keep_empty_features:
            fill = np.array([statistic]).astype(getattr(imputer, "_fill_dtype", object))[0]
            outputs.append(feature.then(partial(_fill, gap=gap, fill=fill)))
    if imputer.add_indicator:
        outputs += [
            marked[i].then(partial(_indicate, gap=gap), is_scaled=True) for i in imputer.indicator_.features_
        ]
    return outputs


def _fill(values: Floats, gap: Any, fill: Any) -> Floats:
    return np.where(_indicate(values, gap), float(fill), values)


def _indicate(values: Floats, gap: Any) -> Floats:
    return np.asarray(np.isnan(values) if gap != gap else values == gap, dtype=np.float64)


def _shift_and_divide(center: Any, scale: Any, index: int, is_sparse: bool, limit: float = np.inf) -> Step:
    shift = 0.0 if center is None else float(center[index])
    if scale is not None and is_sparse:
        factor = float(1 / scale[index])
        return lambda values: np.clip(values * factor, -limit, limit)
    divisor = 1.0 if scale is None else float(scale[index])
    return lambda values: np.clip((values - shift) / divisor, -limit, limit)


def _min_max(scaler: Any, index: int, is_sparse: bool) -> Step:
    low, high = scaler.feature_range if scaler.clip else (-np.inf, np.inf)
    return lambda values: np.clip(values * float(scaler.scale_[index]) + float(scaler.min_[index]), low, high)


# Each scaler's own operations in its own order: an algebraic inverse would be off by an ulp.
_SCALERS: dict[str, Callable[[Any, int, bool], Step]] = {
    "StandardScaler": lambda s, *where: _shift_and_divide(s.mean_ if s.with_mean else None, s.scale_, *where),
    "RobustScaler": lambda s, *where: _shift_and_divide(s.center_, s.scale_, *where),
    "MaxAbsScaler": lambda s, index, is_sparse: _shift_and_divide(
        None, s.scale_, index, is_sparse, limit=1.0 if getattr(s, "clip", False) else np.inf
    ),
    "MinMaxScaler": _min_max,
}
