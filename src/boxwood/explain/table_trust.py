"""Trust scores for a table with categories, gaps and mixed units."""

import numpy as np
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from boxwood.arrays import Array, Floats
from boxwood.data.tables import Table
from boxwood.explain.trust import TrustScore

_MOST_CATEGORIES = 50


class TableTrust:
    """Numbers are standardised, with the median in their gaps, and categories are one-hot encoded."""

    def __init__(self, table: Table, labels: Array, trust: TrustScore) -> None:
        read = ~table.ignored
        numbers = make_pipeline(SimpleImputer(strategy="median", keep_empty_features=True), StandardScaler())
        one_hot = OneHotEncoder(handle_unknown="ignore", max_categories=_MOST_CATEGORIES, sparse_output=False)
        branches = (numbers, read & ~table.categorical), (one_hot, read & table.categorical)
        self._encoder = make_column_transformer(*branches)
        self._trust = trust.fit(self._encoder.fit_transform(_finite(table)), labels)
        self._k = min(2, int(np.unique(labels, return_counts=True)[1].min()))

    def scores(self, table: Table, predictions: Array) -> Floats:
        rows = _finite(table)[:, : self._encoder.n_features_in_]  # constraints may have added columns
        return self._trust.score(self._encoder.transform(rows), predictions, k=self._k)[0]


def _finite(table: Table) -> Floats:
    return np.where(np.isinf(table.values), np.nan, table.rows(slice(None)))
