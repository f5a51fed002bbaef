"""The trust score of Jiang, Kim, Guan and Gupta (2018)."""

import numbers
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.neighbors import NearestNeighbors
from sklearn.utils.validation import check_is_fitted

from boxwood.arrays import Array, Bools, Floats, Ints
from boxwood.data.containers import unpack
from boxwood.data.reading import read_labels, read_table
from boxwood.errors import InputError
from boxwood.model.columns import Column, numeric_columns
from boxwood.model.model import InputHabits

_FILTERS = (None, "distance_knn", "probability_knn")
_DISTANCE_TYPES = ("point", "mean")


class TrustScore(BaseEstimator):  # type: ignore[misc]
    """A row's distance to the nearest other class, divided by its distance to the predicted class.

    Args:
        k_filter: The number of neighbours by which a training row is judged an outlier.
        alpha: The share of the training rows to drop as outliers.
        filter_type: `"distance_knn"` drops each class's most isolated rows; `"probability_knn"` drops
            the rows whose neighbours agree least on a label; None keeps them all.
        leaf_size: Of the neighbour index. It changes the speed alone.
        metric: Any that scikit-learn's `NearestNeighbors` takes.
        dist_filter_type: `"point"` judges by the last of the neighbours, `"mean"` by their mean.

    Notes:
        The score is that of Jiang, Kim, Guan and Gupta (2018), and the names are those of Alibi's
        `TrustScore`. The training rows must be finite numbers on comparable scales. Rows that tie with the
        filter's cut are kept, and for `"probability_knn"` a row is one of its own neighbours.

        `fit(X, y)` builds the indexes. `score(X, predicted, k=2, dist_type="point")` returns the scores
        and the closest other classes. Labels may also be one-hot, or probabilities. Equal distances score
        1, even if both are 0. A distance of 0 to the predicted class alone scores infinity. A class with
        fewer than `k` rows is an error.
    """

    classes_: Array
    _columns: tuple[Column, ...]
    _indexes: list["_Neighbours"]

    def __init__(
        self,
        k_filter: int = 10,
        alpha: float = 0.0,
        filter_type: str | None = None,
        leaf_size: int = 40,
        metric: Any = "euclidean",
        dist_filter_type: str = "point",
    ) -> None:
        self.k_filter = k_filter
        self.alpha = alpha
        self.filter_type = filter_type
        self.leaf_size = leaf_size
        self.metric = metric
        self.dist_filter_type = dist_filter_type

    def fit(self, X: Any, y: Any, classes: int | None = None) -> Self:
        """`y` holds labels, or one column a class. `classes`, if given, is how many there must be."""
        if self.filter_type not in _FILTERS:
            raise InputError(f"filter_type must be one of {_FILTERS}, not {self.filter_type!r}")
        if not (isinstance(self.alpha, numbers.Real) and 0 <= self.alpha < 1):
            raise InputError(f"alpha must be a share from 0 up to, but not including, 1; got {self.alpha!r}")
        _check_neighbours(self.k_filter, "k_filter", self.dist_filter_type, "dist_filter_type")
        container = unpack(X, InputHabits())
        names = None if container.frame is None else list(container.frame.columns)
        self.n_features_in_ = container.array.shape[1] if names is None else len(names)
        if not self.n_features_in_:
            raise InputError("the table has no columns")
        self._columns = numeric_columns(self.n_features_in_, names)
        rows = self._read(X)
        self.classes_ = _classes_in(y)
        if len(self.classes_) < 2 or classes not in (None, len(self.classes_)):
            raise InputError(
                f"the labels have {len(self.classes_)} classes; expected {classes or '2 or more'}"
            )
        labels = self._class_indices(y, len(rows))
        kept = self._inliers(rows, labels)
        self._indexes = []
        for index, name in enumerate(self.classes_.tolist()):
            if not (members := kept & (labels == index)).any():
                raise InputError(f"no training row of class {name!r} is left; lower alpha, or add some")
            self._indexes.append(_Neighbours(rows[members], self.leaf_size, self.metric))
        return self

    def score(self, X: Any, predicted: Any, k: int = 2, dist_type: str = "point") -> tuple[Floats, Array]:
        """Each row's score, and the nearest class other than its predicted one.

        The distance to a class is that of its `k`-th nearest row (`"point"`), or the mean over the
        first `k`. Equal distances score 1, even if both are 0; a distance of 0 to the predicted class
        alone scores infinity. Of equally near classes, the first is returned.
        """
        check_is_fitted(self)
        _check_neighbours(k, "k", dist_type, "dist_type")
        rows = self._read(X)
        expected, each = self._class_indices(predicted, len(rows)), np.arange(len(rows))
        distances = np.empty((len(rows), len(self.classes_)))
        for place, (name, index) in enumerate(zip(self.classes_.tolist(), self._indexes, strict=True)):
            if len(index) < k:
                raise InputError(f"class {name!r} has {len(index)} training rows, fewer than k={k}; lower k")
            distances[:, place] = _summarised(index.distances(rows, k), dist_type)
        to_own = distances[each, expected]
        distances[each, expected] = np.inf
        to_other = distances.min(axis=1)
        with np.errstate(divide="ignore", invalid="ignore"):
            scores = np.where(to_other == to_own, 1.0, to_other / to_own)
        return scores, self.classes_[distances.argmin(axis=1)]

    def _read(self, X: Any) -> Floats:
        table = read_table(X, self._columns, InputHabits())
        table.refuse(~np.isfinite(table.values), "distances need finite numbers; fill the gaps first")
        return table.rows(slice(None))

    def _class_indices(self, labels: Any, n_rows: int) -> Ints:
        if _has_a_column_a_class(labels):
            shares = np.asarray(labels, dtype=np.float64)
            if shares.shape[1] != len(self.classes_) or np.isnan(shares).any():
                raise InputError(
                    f"expected one number for each of the {len(self.classes_)} classes in each row"
                )
            is_named = isinstance(labels, pd.DataFrame) and set(labels) == set(self.classes_.tolist())
            labels = (np.array(list(labels)) if is_named else self.classes_)[shares.argmax(axis=1)]
        return read_labels(labels, self.classes_, n_rows)

    def _inliers(self, rows: Floats, labels: Ints) -> Bools:
        kept, k = np.ones(len(rows), dtype=bool), self.k_filter
        if self.filter_type == "distance_knn" and self.alpha:
            for index, name in enumerate(self.classes_.tolist()):
                members = rows[labels == index]
                if len(members) <= k:
                    raise InputError(
                        f"class {name!r} has {len(members)} rows, too few for k_filter={k}; lower it"
                    )
                # The first is the row itself or a duplicate, at the same distance of zero.
                to_others = _Neighbours(members, self.leaf_size, self.metric).distances(members, k + 1)[:, 1:]
                isolation = _summarised(to_others, self.dist_filter_type)
                kept[labels == index] = isolation <= np.quantile(isolation, 1 - self.alpha)
        elif self.filter_type == "probability_knn" and self.alpha:
            if len(rows) < k:
                raise InputError(f"there are {len(rows)} rows, too few for k_filter={k}; lower it")
            votes = labels[_Neighbours(rows, self.leaf_size, self.metric).nearest(rows, k)[1]]
            agreement = np.max([(votes == index).sum(axis=1) for index in range(len(self.classes_))], axis=0)
            kept = agreement >= np.quantile(agreement, self.alpha)
        return kept


class _Neighbours:
    def __init__(self, rows: Floats, leaf_size: int, metric: Any) -> None:
        # In many dimensions scikit-learn gets Euclidean distances from dot products, which lose their
        # digits far from the origin and put duplicates slightly apart. So centre them, and measure again.
        self._is_euclidean = metric in ("euclidean", "l2", "minkowski")
        self._rows, self._centre = rows, rows.mean(axis=0) * self._is_euclidean
        try:
            self._index = NearestNeighbors(leaf_size=leaf_size, metric=metric).fit(rows - self._centre)
        except ValueError as error:
            raise InputError(str(error)) from error

    def __len__(self) -> int:
        return len(self._rows)

    def nearest(self, rows: Floats, k: int) -> tuple[Floats, Ints]:
        if not len(rows):
            return np.empty((0, k)), np.empty((0, k), dtype=np.intp)
        distances, places = self._index.kneighbors(rows - self._centre, k)
        return distances, places

    def distances(self, rows: Floats, k: int) -> Floats:
        """Rows x k, nearest first."""
        distances, places = self.nearest(rows, k)
        if self._is_euclidean:
            for rank in range(k):
                distances[:, rank] = np.linalg.norm(rows - self._rows[places[:, rank]], axis=1)
        return np.sort(distances, axis=1)


def _summarised(distances: Floats, kind: str) -> Floats:
    return distances[:, -1] if kind == "point" else distances.mean(axis=1)


def _check_neighbours(k: Any, k_name: str, kind: Any, kind_name: str) -> None:
    if not (isinstance(k, numbers.Integral) and int(k) >= 1):
        raise InputError(f"{k_name} must be a whole number above 0, not {k!r}")
    if kind not in _DISTANCE_TYPES:
        raise InputError(f"{kind_name} must be 'point' or 'mean', not {kind!r}")


def _has_a_column_a_class(labels: Any) -> bool:
    return np.ndim(labels) == 2 and np.shape(labels)[1] > 1


def _classes_in(labels: Any) -> Array:
    if _has_a_column_a_class(labels):
        return np.array(list(labels) if isinstance(labels, pd.DataFrame) else range(np.shape(labels)[1]))
    if (gaps := pd.isna(np.ravel(labels))).any():
        raise InputError(f"row {gaps.argmax()}: the label is missing")
    return np.unique(np.ravel(labels))
