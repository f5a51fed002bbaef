"""Follows a pipeline's columns through its transformers, to the features that its model sees."""

import contextlib
import copy
import pkgutil
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.feature_selection import SelectorMixin
from sklearn.utils._set_output import _get_output_config

from boxwood.errors import InputError
from boxwood.importers.hints import Hints
from boxwood.importers.sklearn.encoders import Encoding, Known, encoding_of
from boxwood.importers.sklearn.transformers import (
    BINNING,
    NUMERIC,
    Place,
    UnsupportedStepError,
    check_of,
)
from boxwood.model.columns import is_number, numpy_dtype_of
from boxwood.model.steps import Rescaling, Step, filling, indicating, singling_out

DERIVED = -1
"""In place of a column, for what comes out of a step that is not mirrored."""

_LIBRARIES = ("feature_engine", "optbinning", "skrub")
"""Those whose steps are followed by a module of their own."""


@dataclass(frozen=True)
class Feature:
    """One column of a transformer's output, which depends on one column of the pipeline's input."""

    column: int
    steps: tuple[Step, ...] = ()
    dtype: Any = np.float64
    """NumPy's, or while it is in a frame, perhaps one of pandas' nullable ones."""
    sentinels: tuple[Any, ...] = ()
    """Values that an imputer takes for gaps."""
    fills: tuple[Any, ...] = ()
    """Values that an imputer puts in their place."""
    fills_a_constant: bool = False
    """The first of those was set by hand, so an encoder knows it only if training had a gap."""
    none_is_a_gap: bool = False
    is_scaled: bool = False
    is_indicator: bool = False
    """It says only whether there was a gap."""
    is_encoded: bool = False
    """It is past an encoder, so it is tabulated by calling the pipeline."""
    is_binned: bool = False
    """It is encoded, by the intervals between the edges of its `steps`."""
    may_be_text: bool = False
    """It was text in training, which a later step may parse as a number."""
    is_cast: bool = False
    """A step has made it float32, whatever its column's type."""
    steps_until_sparse: int | None = None
    """Set while it is in a sparse matrix, which leaves out what was zero after that many steps."""

    @property
    def is_numeric(self) -> bool:
        return not self.is_encoded and self.column != DERIVED

    def then(self, *steps: Step, **changes: Any) -> "Feature":
        if self.is_numeric:
            return replace(self, steps=(*self.steps, *steps), **changes)
        return replace(self, dtype=changes.get("dtype", self.dtype))

    def filled(self, fill: Any, *steps: Step, is_a_constant: bool, **changes: Any) -> "Feature":
        is_a_constant = self.fills_a_constant if self.fills else is_a_constant and not self.sentinels
        return self.then(*steps, fills=(*self.fills, fill), fills_a_constant=is_a_constant, **changes)

    def binned(self, *steps: Step, dtype: Any = np.float64) -> "Feature":
        """What a step makes of it, if that is constant between the breaks of the last of these steps."""
        return self.then(*steps, is_encoded=True, is_binned=True, dtype=dtype)

    def singling_out(self, numbers: Iterable[Any]) -> "Feature":
        """What an encoder makes of a column that stays a number: each category is a bin of its own."""
        return self.then(singling_out(numbers), is_encoded=True, is_binned=True)

    def as_sparse(self, is_sparse: bool) -> "Feature":
        since = len(self.steps) if self.steps_until_sparse is None else self.steps_until_sparse
        return replace(self, steps_until_sparse=since if is_sparse else None)


@dataclass
class Lineage:
    names: list[str | None]
    """Those of the input's columns."""
    hints: Hints
    stay_numbers: frozenset[int] = frozenset()
    """The columns that are read both as categories and as numbers."""
    known: dict[int, list[Known]] = field(default_factory=dict)
    """For each encoded column of the input, what its encoders know."""
    knows_gap: set[int] = field(default_factory=set)
    """The columns in which a missing indicator, or an encoder behind an imputer, met gaps in training."""
    encoded_after: dict[int, list[Feature]] = field(default_factory=dict)
    """By column, each feature that reaches an encoder, with what imputers have done to it."""
    held_by: dict[int, str] = field(default_factory=dict)
    """The columns that reach a step which is not mirrored."""
    read: set[int] = field(default_factory=set)
    """The columns that some transformer looks at."""
    precisions: list[Any] = field(default_factory=list)
    """That of each computation, in order."""
    in_float32: set[int] = field(default_factory=set)
    """The columns on which some step computes in float32."""
    dropped: list[Feature] = field(default_factory=list)
    """Features that go no further, but on which a step may fail all the same."""
    truncates_fills: bool = False
    reads_none_by_batch: bool = False
    depends_on_table: bool = False
    text_dtypes: dict[int, Any] = field(default_factory=dict)
    """The columns of text that a step reads differently as objects, each with the user's type."""
    header: Sequence[Any] = ()
    """The names of the features that the next step gets, as far as the steps before it say."""

    def follow_all(self, steps: Sequence[Any], features: list[Feature]) -> list[Feature]:
        for step in steps:
            features = self.follow(step, features)
            with contextlib.suppress(AttributeError, TypeError, ValueError):
                self.header = step.get_feature_names_out()
        return features

    def follow(self, transformer: Any, features: list[Feature]) -> list[Feature]:
        if transformer is None or transformer == "passthrough":
            return features
        package, kind = type(transformer).__module__.partition(".")[0], type(transformer).__name__
        if package in ("sklearn", "imblearn") and kind == "Pipeline":
            return self.follow_all(at_prediction(transformer.steps), features)
        if package in _LIBRARIES:
            follow = pkgutil.resolve_name(f"{__package__}.{package}_steps.follow")
            return list(follow(self, transformer, features))
        if package == "sklearn" and kind == "FrozenEstimator":
            return self.follow(transformer.estimator, features)
        if package == "sklearn" and kind in ("ColumnTransformer", "FeatureUnion"):
            return self._follow_branches(transformer, features)
        is_a_function = package == "sklearn" and kind == "FunctionTransformer"
        if is_a_function and transformer.func is None and not transformer.validate:
            return features
        self.read.update(feature.column for feature in features)
        if (encoding := encoding_of(transformer)) is not None:
            return self._encode(transformer, encoding, features)
        is_selector = isinstance(transformer, SelectorMixin)
        if package != "sklearn" or not (is_selector or kind in (*NUMERIC, *BINNING, "SimpleImputer")):
            raise UnsupportedStepError(kind)
        if is_selector:
            return self._select(transformer, features)
        if kind == "SimpleImputer":
            return self._impute(transformer, features)
        return list(self._compute(transformer, features))

    def add_categories(self, feature: Feature, known: Known) -> None:
        if feature.is_scaled:
            raise UnsupportedStepError("that makes categories of a scaler's or a missing indicator's output")
        if feature.fills_a_constant and feature.fills[0] in known.categories:
            self.knows_gap.add(feature.column)
        self.encoded_after.setdefault(feature.column, []).append(feature)
        readers = [known._replace(categories=(*known.categories, *feature.sentinels))]
        if feature.none_is_a_gap:
            readers = [readers[0]._replace(none_is_a_gap=True)]
        elif feature.fills and known.none_is_a_gap:  # the imputer before it fills NaN, and leaves None
            readers.append(Known((), has_gap=False, as_objects=False, lists_some=False))
        self.known[feature.column] = [*self.known.get(feature.column, ()), *readers]

    def encoded(self, feature: Feature, known: Known, dtype: Any = np.float64) -> Feature:
        """What an encoder that knows these categories makes of a feature."""
        if feature.is_numeric:
            self.add_categories(feature, known)
            if feature.column in self.stay_numbers:
                feature = feature.singling_out(known.categories)
            else:
                feature = Feature(feature.column, is_encoded=True)
        return replace(feature, dtype=dtype)

    def values_in(self, feature: Feature) -> list[Any]:
        """The values of its column in the user's tables, on which the import then depends."""
        self.depends_on_table = True
        return self.hints.categories(self.names[feature.column], feature.column)

    def drop(self, features: Iterable[Feature]) -> None:
        self.dropped += [feature for feature in features if feature.steps]

    def known_numbers(self) -> dict[int, float]:
        """For each encoded column that stays a number, the value that most of its encoders know."""
        counts = {
            i: Counter(v for known in self.known[i] for v in known.categories) for i in self.stay_numbers
        }
        return {index: float(count.most_common(1)[0][0]) for index, count in counts.items() if count}

    def _follow_branches(self, transformer: Any, features: list[Feature]) -> list[Feature]:
        outputs, is_union = [], not hasattr(transformer, "transformers_")
        header = dict(enumerate(self.header if is_union else getattr(transformer, "feature_names_in_", ())))
        for name, branch, *_ in transformer.transformer_list if is_union else transformer.transformers_:
            indices = range(len(features)) if is_union else transformer._transformer_to_input_indices[name]
            chosen = [features[index] for index in indices]
            if not chosen or branch == "drop":
                self.drop(chosen)
                continue
            self.header = [header.get(index) for index in indices]
            if is_union:
                made = self.follow(branch, chosen)
            else:
                places = transformer.output_indices_[name]
                made = self.follow_or_hold(branch, chosen, int(places.stop - places.start))
            if (weight := (transformer.transformer_weights or {}).get(name)) is not None:
                if isinstance(weight, int | np.integer):
                    self.refuse_short_integers(np.multiply, [f for f in made if f.dtype != np.bool_])
                step = Step(_Weighting(weight, self.precision(made)), line=Rescaling(scale=float(weight)))
                made = [feature.then(step, is_scaled=True) for feature in made]
            outputs += made
        has_sparse_part = any(feature.steps_until_sparse is not None for feature in outputs)
        is_sparse = has_sparse_part if is_union else transformer.sparse_output_
        if _get_output_config("transform", transformer)["dense"] == "default":
            outputs = _in_one_array(outputs)
        return [feature.as_sparse(is_sparse) for feature in outputs]

    def follow_or_hold(self, branch: Any, chosen: list[Feature], n_outputs: int) -> list[Feature]:
        """If the branch is not mirrored, the columns that it reads have to stay fixed."""
        before = {name: copy.copy(value) for name, value in vars(self).items()}
        try:
            return self.follow(branch, chosen)
        except UnsupportedStepError as error:
            vars(self).update(before)
            self.held_by.update({f.column: error.step for f in chosen if f.column != DERIVED})
            return [Feature(DERIVED)] * n_outputs

    def _select(self, selector: Any, features: list[Feature]) -> list[Feature]:
        check = check_of(selector)
        keeps_frame = _get_output_config("transform", selector)["dense"] != "default"
        checked = [feature.then(check) for feature in (features if keeps_frame else _in_one_array(features))]
        kept = selector.get_support()
        self.dropped += [feature for feature, is_kept in zip(checked, kept, strict=True) if not is_kept]
        return [feature for feature, is_kept in zip(checked, kept, strict=True) if is_kept]

    def _compute(self, transformer: Any, features: list[Feature]) -> Iterator[Feature]:
        kind = type(transformer).__name__
        is_ufunc = kind == "FunctionTransformer" and not transformer.validate  # each column keeps its type
        if kind == "FunctionTransformer":
            self.refuse_short_integers(transformer.func, features if is_ufunc else _in_one_array(features))
        check = Step() if is_ufunc else check_of(transformer)
        common = None if is_ufunc else self.precision(features)
        for position, feature in enumerate(features):
            precision = common or self.precision([replace(feature, dtype=numpy_dtype_of(feature.dtype))])
            since = feature.steps_until_sparse
            is_changed = any(step.function for step in feature.steps[since:])
            place = Place(position, precision, since is not None, is_changed)
            if kind in NUMERIC:
                dtype = feature.dtype if is_ufunc and precision == np.float32 else precision
                yield feature.then(check, *NUMERIC[kind](transformer, place), is_scaled=True, dtype=dtype)
                continue
            steps, encode = BINNING[kind](transformer, place), getattr(transformer, "encode", "ordinal")
            dtype = getattr(transformer, "dtype", None) or precision
            binned = feature.binned(check, *steps, dtype=dtype)
            width = 1 if encode == "ordinal" else int(transformer.n_bins_[position])
            yield from [binned.as_sparse(place.is_sparse or encode == "onehot")] * width

    def refuse_short_integers(self, function: Any, features: list[Feature]) -> None:
        """NumPy computes their functions in float16 or float32, or lets them wrap around."""
        for feature in features if function else ():
            dtype = np.dtype(numpy_dtype_of(feature.dtype))
            is_short = dtype.kind in "biu" and dtype.itemsize < 4
            if feature.is_numeric and (is_short or (dtype.kind == "u" and function is np.negative)):
                raise self.too_narrow(feature)

    def too_narrow(self, feature: Feature) -> InputError:
        name, dtype = self.names[feature.column] or feature.column, np.dtype(numpy_dtype_of(feature.dtype))
        return InputError(
            f"column {name!r} is {dtype}, in which the model's pipeline rounds differently; "
            "convert it to float64, both here and where the model runs"
        )

    def _impute(self, imputer: Any, features: list[Feature]) -> list[Feature]:
        takes_na = imputer.missing_values is pd.NA
        gap = np.nan if takes_na else imputer.missing_values
        marked = imputer.indicator_.features_ if imputer.add_indicator else ()
        keeps_dtype = imputer.strategy in ("most_frequent", "constant")  # the others convert rows to floats
        takes_objects = imputer._fit_dtype.kind == "O"
        precision = np.float64 if takes_objects else self.precision(features)
        dtype = _common_type(features) if keeps_dtype and not takes_objects else precision
        if gap != gap:
            self.knows_gap.update(features[index].column for index in marked)
        elif keeps_dtype:
            fills = imputer.statistics_.tolist()
            self.truncates_fills |= any(isinstance(fill, float) and fill % 1 > 0 for fill in fills)
        if precision == np.float32 and is_number(gap):  # NumPy compares with Python's numbers in float32
            gap = np.result_type(np.float32, gap).type(gap).item()
        check, sentinels = check_of(imputer), () if gap != gap else (gap,)
        features = [f.then(check, sentinels=(*f.sentinels, *sentinels), dtype=dtype) for f in features]
        if takes_na:
            features = [feature.then(none_is_a_gap=True) for feature in features]
        outputs = []
        for feature, statistic in zip(features, imputer.statistics_, strict=True):
            if not pd.isna(statistic) or imputer.keep_empty_features:
                fill = np.array([statistic]).astype(getattr(imputer, "_fill_dtype", object))[0]
                step = filling(gap, np.float32(fill) if precision == np.float32 else fill)
                outputs.append(feature.filled(fill, step, is_a_constant=imputer.strategy == "constant"))
            else:
                self.dropped.append(feature)
        for feature in map(features.__getitem__, marked):
            indicator = feature.then(indicating(gap), is_scaled=True, is_indicator=True)
            outputs.append(indicator.as_sparse(False).as_sparse(feature.steps_until_sparse is not None))
        return outputs

    def _encode(self, encoder: Any, encoding: Encoding, features: list[Feature]) -> list[Feature]:
        features, is_sparse = list(features), bool(getattr(encoder, "sparse_output", False))
        self.reads_none_by_batch |= encoding.reads_none_by_batch
        for index, known in encoding.known.items():
            dtype = getattr(encoder, "dtype", np.float64)
            features[index] = self.encoded(features[index], known, dtype).as_sparse(is_sparse)
        self.dropped += [features[index] for index in set(range(len(features))) - set(encoding.sources)]
        outputs = [features[index] for index in encoding.sources]
        return outputs if getattr(encoder, "return_df", True) else _in_one_array(outputs)

    def precision(self, features: list[Feature]) -> Any:
        """That in which a transformer computes on these inputs."""
        precision = np.float32 if _common_type(features) == np.float32 else np.float64
        self.precisions.append(precision)
        if precision == np.float32:
            self.in_float32.update(f.column for f in features if f.is_numeric and not f.is_cast)
        return precision


def at_prediction(steps: list[tuple[str, Any]]) -> list[Any]:
    """A pipeline's steps, without the samplers that act only in training."""
    return [s for _, s in steps if not (s is None or s == "passthrough" or hasattr(s, "fit_resample"))]


@dataclass(frozen=True)
class _Weighting:
    weight: Any
    precision: Any

    def __call__(self, values: Any) -> Any:
        return values.astype(self.precision) * self.weight


def _in_one_array(features: list[Feature]) -> list[Feature]:
    common = _common_type(features)
    return [replace(feature, dtype=common) for feature in features]


def _common_type(features: list[Feature]) -> Any:
    """scikit-learn converts objects and pandas' nullable types to float64."""
    dtypes = {feature.dtype for feature in features}
    if any(numpy_dtype_of(dtype) is not dtype or np.dtype(dtype).kind == "O" for dtype in dtypes):
        return np.dtype(np.float64)
    return np.result_type(np.bool_, *dtypes)
