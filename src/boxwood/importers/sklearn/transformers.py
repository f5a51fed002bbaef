"""The transformers that make one number of each number, as steps in their own arithmetic."""

import copy
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special, stats

from boxwood.arrays import Floats
from boxwood.errors import ModelError
from boxwood.model.floats import TINY, cut_after_float32_cast
from boxwood.model.steps import ANY, FINITE, Rescaling, Step, cast_to, in_precision
from boxwood.quiet import quietly


class UnsupportedStepError(ModelError):
    """Inside a ColumnTransformer such a step is accepted, while the columns that it reads stay fixed."""

    def __init__(self, step: str) -> None:
        super().__init__(
            f"the pipeline step {step} is not mirrored; docs/models.md lists those that are, and any other "
            "may be a branch of a ColumnTransformer whose columns stay fixed"
        )
        self.step = step

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.step,)


class Place(NamedTuple):
    """One of a transformer's inputs."""

    position: int
    precision: Any
    is_sparse: bool
    may_store_zeros: bool
    """In sparse rows, a zero may be a stored entry, which a step or a model can tell from an absent one."""


BELOW_ZERO, _BELOW_MINUS_ONE = (-TINY,), (float(np.nextafter(-1, -2)),)
# The inputs up to which each is NaN or falls. Those that are rounded exactly cannot wobble.
EXACT_FUNCTIONS: dict[Any, tuple[float, ...]] = {
    **dict.fromkeys([np.positive, np.negative, np.sign, np.floor, np.ceil, np.rint, np.trunc], ()),
    **dict.fromkeys([np.round, np.around, np.clip], ()),
    **dict.fromkeys([np.sqrt, np.absolute, np.fabs], BELOW_ZERO),
}
INEXACT_FUNCTIONS: dict[Any, tuple[float, ...]] = {
    **dict.fromkeys([np.exp, np.exp2, np.expm1, special.expm1, special.expit], ()),
    **dict.fromkeys([np.cbrt, np.sinh, np.arcsinh, np.tanh, np.arctan], ()),
    **dict.fromkeys([np.log, np.log2, np.log10], BELOW_ZERO),
    **dict.fromkeys([np.log1p, special.log1p], _BELOW_MINUS_ONE),
    np.arctanh: (*_BELOW_MINUS_ONE, 1.0),
    special.logit: (*BELOW_ZERO, 1.0),
}
_KEYWORDS = {"a_min", "a_max", "min", "max", "decimals"}
_PLATFORM_ULPS = 4
"""NumPy's bound on the error of its SIMD functions."""


def check_of(transformer: Any) -> Step:
    """What the transformer refuses, found by calling it."""

    def accepts(value: float) -> bool:
        row = np.full((1, transformer.n_features_in_), value)
        names = getattr(transformer, "feature_names_in_", None)
        try:
            with quietly():
                transformer.transform(row if names is None else pd.DataFrame(row, columns=names))
        except ValueError:
            return False
        return True

    return Step(limits=ANY if accepts(np.inf) else FINITE, accepts_missing=accepts(np.nan), line=Rescaling())


def _scale(
    before: Any, operation: Any, factor: Any, after: Any, limits: Any, precision: Any, values: Floats
) -> Floats:
    """In place, as the scalers do, so that each result is rounded to the table's precision."""
    values = values.astype(precision)
    values += before
    operation(values, factor, out=values)
    values += after
    return values if limits == ANY else np.clip(values, *limits, out=values)


def scaling(place: Place, centre: Any, divisor: Any, limits: Any = ANY, precision: Any = np.float64) -> Step:
    """`precision` is that of the constants. On sparse rows the scalers multiply where they would divide."""
    before = np.float64(0.0 if centre is None else -centre[place.position])
    factor, operation = np.float64(1.0) if divisor is None else divisor[place.position], np.divide
    line = Rescaling(float(before), 1 / float(factor)) if limits == ANY else None
    if place.is_sparse:
        factor, operation, precision = 1 / factor, np.multiply, np.float64  # type: ignore[assignment]
    constants = (precision(before), operation, precision(factor), 0.0, limits, place.precision)
    return Step(partial(_scale, *constants), line=line)


def _standard(scaler: Any, place: Place) -> list[Step]:
    centre = scaler.mean_ if scaler.with_mean else None
    rounds_first = place.precision == np.float32 and _rounds_its_constants(scaler)
    return [scaling(place, centre, scaler.scale_, precision=np.float32 if rounds_first else np.float64)]


def _rounds_its_constants(scaler: Any) -> bool:
    """Releases of scikit-learn differ."""
    trial = copy.copy(scaler)
    vars(trial).update(mean_=np.array([0.1]), scale_=None, with_mean=True, with_std=False, n_features_in_=1)
    vars(trial).pop("feature_names_in_", None)
    return not np.asarray(trial.transform(np.full((1, 1), 0.1, dtype=np.float32))).item()


def _min_max(scaler: Any, place: Place) -> list[Step]:
    scale, after = scaler.scale_[place.position], scaler.min_[place.position]
    limits = tuple(scaler.feature_range) if scaler.clip else ANY
    line = None if scaler.clip else Rescaling(0.0, float(scale), float(after))
    return [Step(partial(_scale, 0.0, np.multiply, scale, after, limits, place.precision), line=line)]


def _function(transformer: Any, place: Place) -> list[Step]:
    function, options = transformer.func, transformer.kw_args or {}
    if function is None:
        return []
    breaks = next((b for f, b in (EXACT_FUNCTIONS | INEXACT_FUNCTIONS).items() if f is function), None)
    name = f"FunctionTransformer({getattr(function, '__name__', 'func')})"
    if breaks is None or options.keys() - _KEYWORDS or any(map(np.ndim, options.values())):
        raise UnsupportedStepError(name)
    is_inexact, function = function in INEXACT_FUNCTIONS, partial(function, **options)
    curve = (inexact_curve if is_inexact else partial(curve_of, wobbles=False))(function, place, breaks)
    if place.is_sparse and curve(np.zeros(1)) != 0:  # SciPy applies it to the stored entries alone
        raise UnsupportedStepError(f"{name} on sparse rows")
    return [curve]


def inexact_curve(function: Any, place: Place, breaks: tuple[float, ...] = ()) -> Step:
    """A function whose last bits depend on the platform."""
    curve = curve_of(function, place, breaks)
    extremes = tuple(partial(_extreme, function, place.precision, way) for way in (-1, 1))
    return replace(curve, extremes=extremes)


def _extreme(function: Any, precision: Any, way: int, values: Floats) -> Floats:
    """The furthest that NumPy may take a function one way, in any of its SIMD and scalar loops."""
    values = values.astype(precision)
    usual, on_a_reversed_view = function(values), function(values[::-1].copy()[::-1])
    moved = usual * (1 + way * _PLATFORM_ULPS * np.finfo(precision).eps * np.sign(usual))
    # Whole results such as log(1), log10(100) and tanh(99) are exact wherever both loops find them so.
    moved = np.where(np.abs(usual) < 2**20, moved.clip(np.floor(usual), np.ceil(usual)), moved)
    return np.asarray((np.maximum if way > 0 else np.minimum)(moved, on_a_reversed_view), dtype=precision)


def curve_of(function: Any, place: Place, breaks: tuple[float, ...] = (), *, wobbles: bool = True) -> Step:
    if place.precision == np.float32:
        breaks = tuple(cut_after_float32_cast(breaks).tolist())
    wobbles_in = place.precision if wobbles else None
    return Step(partial(in_precision, function, place.precision), breaks, wobbles_in=wobbles_in)


def _power(transformer: Any, place: Place) -> list[Step]:
    exponent = transformer.lambdas_[place.position]
    if transformer.method == "box-cox":
        function = partial(_box_cox, exponent)
        curve = replace(curve_of(function, place, BELOW_ZERO), limits=(TINY, np.inf))
    else:
        method = getattr(transformer, "_yeo_johnson_transform", stats.yeojohnson)
        function = partial(_yeo_johnson, method, exponent)
        curve = inexact_curve(function, place)
    scaler = transformer._scaler if transformer.standardize else None
    return [curve, *([Step(limits=FINITE), *_standard(scaler, place)] if scaler else [])]


def _box_cox(exponent: Any, values: Floats) -> Floats:
    return np.asarray(special.boxcox(values, exponent), dtype=values.dtype)


def _yeo_johnson(function: Any, exponent: Any, values: Floats) -> Floats:
    return np.asarray(function(values, exponent), dtype=values.dtype)


def _quantile(transformer: Any, place: Place) -> list[Step]:
    rank = partial(_rank, transformer, transformer.quantiles_[:, place.position])
    if not place.is_sparse:
        return [curve_of(rank, place)]
    if place.may_store_zeros:
        raise UnsupportedStepError("QuantileTransformer on sparse rows that another step has changed")
    curve = curve_of(partial(_of_stored_entries, rank), place, (-TINY, 0.0))
    return [curve if transformer.ignore_implicit_zeros else replace(curve, limits=(0.0, np.inf))]


def _of_stored_entries(function: Any, values: Floats) -> Floats:
    return np.where(values == 0, values, function(values.copy()))


def _rank(transformer: Any, quantiles: Floats, values: Floats) -> Floats:
    return np.asarray(transformer._transform_col(values, quantiles, False), dtype=values.dtype)


def _bins(transformer: Any, place: Place) -> list[Step]:
    cast = [cast_to(transformer.dtype), Step(limits=FINITE)] if transformer.dtype else []
    inner = transformer.bin_edges_[place.position][1:-1].astype(np.float64)
    return [*cast, Step(breaks=tuple(np.nextafter(inner, -np.inf)))]


def _binary(transformer: Any, place: Place) -> list[Step]:
    return [Step(breaks=(float(transformer.threshold), float(place.precision(transformer.threshold))))]


NUMERIC: dict[str, Callable[[Any, Place], list[Step]]] = {
    "StandardScaler": _standard,
    "RobustScaler": lambda scaler, place: [scaling(place, scaler.center_, scaler.scale_)],
    "MaxAbsScaler": lambda scaler, place: [
        scaling(place, None, scaler.scale_, (-1.0, 1.0) if getattr(scaler, "clip", False) else ANY)
    ],
    "MinMaxScaler": _min_max,
    "FunctionTransformer": _function,
    "PowerTransformer": _power,
    "QuantileTransformer": _quantile,
}
BINNING: dict[str, Callable[[Any, Place], list[Step]]] = {"KBinsDiscretizer": _bins, "Binarizer": _binary}
"""Their steps only say where the outputs may change. The outputs are found by calling the pipeline."""
