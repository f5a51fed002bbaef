"""How well each signal tells correct predictions from wrong ones."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.model_selection import StratifiedKFold
from sklearn.utils import _safe_indexing

from boxwood.arrays import Array, Floats
from boxwood.errors import InputError, ModelError
from boxwood.explain.any_table import read_without_a_model
from boxwood.explain.table_trust import TableTrust
from boxwood.explain.trust import TrustScore
from boxwood.importers import load_model
from boxwood.model.tree_model import TreeModel
from boxwood.tasks.minimal import minimal_adversarial


def precision_curves(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    trust: TrustScore | None = None,
    folds: int = 5,
    percentiles: Iterable[float] = range(0, 100, 5),
    scale: Any = None,
    timeout: float | None = 60,
    random_state: Any = 0,
) -> pd.DataFrame:
    """The precision among the held-out rows at or above each percentile of each signal.

    Copies of `estimator` and `trust` are fitted on each stratified fold. The signals are the trust
    score, the model's confidence and, for trees, the L-infinity distance to a flip, to which `scale`
    and `timeout` apply. For finding wrong predictions, each signal is reversed.

    Returns one line for each `finding`, `signal` and `percentile`, with the mean `precision` over the
    folds and its `standard_error`.

    For the trust score of a table with categories or gaps, numbers are standardised, gaps get the median,
    and categories are one-hot encoded.
    """
    labels, levels = np.ravel(y), np.array(list(percentiles), dtype=np.float64)
    if not hasattr(estimator, "get_params"):
        raise InputError("precision curves fit the model again on each fold, so pass the estimator itself")
    if not ((levels >= 0) & (levels <= 100)).all() or not len(levels):
        raise InputError("percentiles must be numbers from 0 to 100")
    try:
        splits = list(StratifiedKFold(folds, shuffle=True, random_state=random_state).split(X, labels))
    except ValueError as error:
        raise InputError(f"cannot make {folds!r} stratified folds: {error}") from error
    table, lines = read_without_a_model(X), []
    for train, test in splits:
        known, rows = _safe_indexing(X, train), _safe_indexing(X, test)
        model = clone(estimator).fit(known, labels[train])
        predicted = np.ravel(model.predict(rows))
        scorer = clone(trust or TrustScore())
        if table.categorical.any() or not np.isfinite(table.values).all():
            scores = TableTrust(table.take(train), labels[train], scorer).scores(table.take(test), predicted)
        else:
            scores = scorer.fit(known, labels[train]).score(rows, predicted)[0]
        signals = {"trust score": scores}
        signals.update(_own_signals(model, rows, scale, known, timeout))
        outcomes = ("correct", 1, predicted == labels[test]), ("wrong", -1, predicted != labels[test])
        for finding, sign, hits in outcomes:
            for name, values in signals.items():
                precisions = _precisions(sign * values, hits, levels)
                lines += [(finding, name, *pair) for pair in zip(levels, precisions, strict=True)]
    keys = ["finding", "signal", "percentile"]
    by_fold = pd.DataFrame(lines, columns=[*keys, "precision"]).groupby(keys, sort=False)["precision"]
    return by_fold.agg(precision="mean", standard_error="sem").reset_index()


def _own_signals(
    model: Any, rows: Any, scale: Any, known: Any, timeout: float | None
) -> Iterator[tuple[str, Floats]]:
    if hasattr(model, "predict_proba"):
        yield "model confidence", np.max(model.predict_proba(rows), axis=1)
    try:
        imported = load_model(model, like=rows)
    except ModelError:  # any classifier may be given; only those that Boxwood mirrors have a distance
        return
    if isinstance(imported, TreeModel):
        reference = known if isinstance(scale, str) else None
        result = minimal_adversarial(imported, rows, scale=scale, reference=reference, timeout=timeout)
        yield "distance to a flip", result.lower


def _precisions(signal: Floats, hits: Array, levels: Floats) -> list[float]:
    """Rows that tie with a percentile are all counted, so their order cannot matter."""
    ordered = np.sort(signal)
    cuts = ordered[np.ceil(levels / 100 * (len(signal) - 1)).astype(int)]
    return [float(hits[signal >= cut].mean()) for cut in cuts]
