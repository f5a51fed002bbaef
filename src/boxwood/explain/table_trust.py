"""Trust scores for a model's own table, with its categories, gaps and mixed units."""

from typing import Any

import numpy as np
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from boxwood.analysis.question import read_rows, require_classifier
from boxwood.arrays import Array, Floats
from boxwood.errors import InputError
from boxwood.explain.trust import TrustScore
from boxwood.model.model import Model
from boxwood.query.tables import Table

_MOST_CATEGORIES = 50


class TableTrust:
    """Numbers are standardised, with the median in their gaps, and categories are one-hot encoded."""

    def __init__(self, model: Model, training: Any) -> None:
        if not (isinstance(training, tuple | list) and len(training) == 2 and training[1] is not None):
            raise InputError("trust scores need the training rows with their labels, as (rows, labels)")
        _, table, labels = read_rows(model, *training)
        assert labels is not None
        classes = require_classifier(model)
        counts = np.bincount(labels, minlength=len(classes))
        if not counts.all():
            raise InputError(f"the training rows have none of class {classes.tolist()[counts.argmin()]!r}")
        read = np.array([not column.ignored for column in table.columns])
        numbers = make_pipeline(SimpleImputer(strategy="median", keep_empty_features=True), StandardScaler())
        one_hot = OneHotEncoder(handle_unknown="ignore", max_categories=_MOST_CATEGORIES, sparse_output=False)
        self._encoder = make_column_transformer(
            (numbers, read & ~table.categorical), (one_hot, read & table.categorical)
        )
        self._trust = TrustScore().fit(self._encoder.fit_transform(_finite(table)), classes[labels])
        self._k = min(2, int(counts.min()))

    def scores(self, table: Table, predictions: Array) -> Floats:
        return self._trust.score(self._encoder.transform(_finite(table)), predictions, k=self._k)[0]


def _finite(table: Table) -> Floats:
    return np.where(np.isinf(table.values), np.nan, table.rows(slice(None)))
