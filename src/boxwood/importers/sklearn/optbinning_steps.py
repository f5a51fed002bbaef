"""optbinning's BinningProcess: where its bins end, and which categories it knows."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from boxwood.importers.sklearn.encoders import Known
from boxwood.importers.sklearn.features import Feature, Lineage
from boxwood.importers.sklearn.transformers import UnsupportedStepError
from boxwood.model.columns import is_number
from boxwood.model.steps import Step, singling_out

_BINNINGS = ("OptimalBinning", "ContinuousOptimalBinning", "MulticlassOptimalBinning")


def follow(lineage: Lineage, process: Any, features: list[Feature]) -> Iterator[Feature]:
    """What each bin becomes is found by calling the pipeline, so the metrics need no mirror."""
    if (kind := type(process).__name__) != "BinningProcess":
        raise UnsupportedStepError(kind)
    names, header = list(process.variable_names), list(lineage.header)
    # It reads a frame by name and an array by position, and does not store which of them it gets.
    if header != names and set(header) == set(names):
        raise UnsupportedStepError(f"{kind} with variable_names in another order than its columns")
    for name, feature, is_selected in zip(names, features, process.get_support(), strict=True):
        if not is_selected:
            lineage.drop([feature])
            continue
        binning = process.get_binned_variable(name)
        package, binning_kind = type(binning).__module__.partition(".")[0], type(binning).__name__
        if package != "optbinning" or binning_kind not in _BINNINGS:
            raise UnsupportedStepError(f"{kind} with {binning_kind}")
        if getattr(binning, "dtype", "numerical") == "numerical":
            lineage.precision([feature])
            yield feature.binned(_bins(binning))
        else:
            yield lineage.encoded(feature, _known(binning))


def _bins(binning: Any) -> Step:
    """A split belongs to the bin above it, and each special code is a bin of its own."""
    tops = np.nextafter(np.asarray(binning.splits, dtype=np.float64), -np.inf)
    special = singling_out(filter(is_number, _special_codes(binning)))
    return Step(breaks=tuple(np.union1d(tops, special.breaks).tolist()))


def _known(binning: Any) -> Known:
    categories = [_plain(value) for group in binning.splits for value in group]
    # The counts are of each bin, then of the special codes, and last of the gaps.
    is_continuous = type(binning).__name__ == "ContinuousOptimalBinning"
    counts = binning._n_records if is_continuous else binning._n_event + binning._n_nonevent
    met_special_codes = np.any(counts[len(binning.splits) : -1])
    # All columns share the process's codes, so a column of text would otherwise gain numbers.
    kinds = set(map(is_number, categories))
    special = [code for code in _special_codes(binning) if met_special_codes or is_number(code) in kinds]
    return Known(
        tuple(dict.fromkeys([*categories, *special])),
        has_gap=bool(counts[-1]),
        as_objects=False,
        lists_some=binning.user_splits is not None,
        none_is_a_gap=True,
    )


def _special_codes(binning: Any) -> list[Any]:
    codes = [] if binning.special_codes is None else binning.special_codes
    if isinstance(codes, dict):
        groups = (group if isinstance(group, list | np.ndarray) else [group] for group in codes.values())
        codes = [code for group in groups for code in group]
    return [_plain(code) for code in codes if not pd.isna(code)]


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value
