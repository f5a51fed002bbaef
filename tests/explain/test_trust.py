import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import scale
from zoo import forest, numeric_data, people, xgb

import boxwood as bw

IRIS, SPECIES = load_iris(return_X_y=True)
IRIS = scale(IRIS)
KNOWN = [
    2.57427128,
    2.1630335,
    3.16294054,
    2.72584945,
    2.54174803,
    1.40287828,
    1.94107306,
    2.06017254,
    2.17811215,
]


@pytest.mark.parametrize("predicted", [[2] * 9, np.eye(3)[[2] * 9], np.tile([0.1, 0.3, 0.6], (9, 1))])
@pytest.mark.parametrize("labels", [SPECIES[:140], np.eye(3)[SPECIES[:140]]])
def test_the_known_answer(labels, predicted):
    trust = clone(bw.TrustScore(alpha=0.05, filter_type="distance_knn")).fit(IRIS[:140], labels, classes=3)
    scores, closest = trust.score(IRIS[141:], predicted)
    assert scores == pytest.approx(KNOWN, abs=1e-6)
    assert closest.tolist() == [1] * 9


@pytest.mark.parametrize("dist_type", ["point", "mean"])
@pytest.mark.parametrize(("metric", "width"), [("euclidean", 3), ("euclidean", 40), ("cityblock", 3)])
def test_agrees_with_all_pairs_distances_far_from_the_origin(dist_type, metric, width):
    random = np.random.default_rng(0)
    rows, labels = 1e9 + random.normal(size=(90, width)), random.choice(["b", "a", "c"], 90)
    scores, closest = (
        bw.TrustScore(metric=metric).fit(rows[:60], labels[:60]).score(rows[60:], labels[60:], 3, dist_type)
    )
    for row, own, score, other in zip(rows[60:], labels[60:], scores, closest, strict=True):
        near = {c: np.sort(cdist([row], rows[:60][labels[:60] == c], metric)[0])[:3] for c in "abc"}
        to = {c: d[-1] if dist_type == "point" else d.mean() for c, d in near.items()}
        to_own = to.pop(own)
        assert (score, other) == (pytest.approx(min(to.values()) / to_own), min(to, key=to.get))


@pytest.mark.parametrize("filter_type", ["distance_knn", "probability_knn"])
def test_a_filter_drops_a_stray_row(filter_type):
    rows = np.array([[*np.arange(10) / 10, *10 + np.arange(10) / 10, 9.7]]).T
    labels = [0] * 10 + [1] * 10 + [0]
    plain, filtered = (bw.TrustScore(3, alpha, filter_type).fit(rows, labels) for alpha in (0, 0.05))
    assert plain.score([[9.7]], [1], k=1)[0] == 0
    assert filtered.score([[9.7]], [1], k=1)[0] == pytest.approx(8.8 / 0.3)


def test_duplicates_and_ties():
    trust = bw.TrustScore().fit(np.tile([[0], [0], [4], [8]], 30), ["a", "b", "c", "a"])
    scores, closest = trust.score(np.tile([[0], [4], [4], [2]], 30), ["b", "c", "a", "c"], k=1)
    assert scores.tolist() == [1, np.inf, 0, 1]
    assert closest.tolist() == ["a", "a", "c", "a"]


def test_frames_match_by_name_and_dummies_name_the_classes():
    frame, names = pd.DataFrame(IRIS, columns=list("wxyz")), np.array(["se", "ve", "vi"])[SPECIES]
    trust = bw.TrustScore().fit(frame, pd.get_dummies(names))
    expected = bw.TrustScore().fit(IRIS, SPECIES).score(IRIS, SPECIES)[0]
    for predicted in (names, pd.get_dummies(names).iloc[:, ::-1]):
        assert trust.score(frame.iloc[:, ::-1], predicted)[0].tolist() == expected.tolist()
    assert len(trust.score(frame[:0], names[:0])[0]) == 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda: bw.TrustScore().fit(IRIS[:51], SPECIES[:51]).score(IRIS[:1], [0]),
            "class 1 has 1 training rows",
        ),
        (
            lambda: bw.TrustScore(alpha=0.1, filter_type="distance_knn").fit(IRIS[:60], SPECIES[:60]),
            "k_filter=10",
        ),
        (lambda: bw.TrustScore().fit(IRIS, SPECIES).score(IRIS[:1], [7]), "label 7"),
        (lambda: bw.TrustScore().fit(IRIS[:50], SPECIES[:50]), "1 classes"),
        (lambda: bw.TrustScore().fit(IRIS * np.nan, SPECIES), "row 0, column 0"),
        (lambda: bw.TrustScore(filter_type="knn").fit(IRIS, SPECIES), "filter_type"),
        (lambda: bw.TrustScore(alpha=1).fit(IRIS, SPECIES), "alpha"),
        (lambda: bw.TrustScore(metric="near").fit(IRIS, SPECIES), "metric"),
    ],
)
def test_clear_errors(call, message):
    with pytest.raises(bw.InputError, match=message):
        call()


def test_precision_curves_start_at_the_accuracy_and_rise():
    X, y = numeric_data(0, n_rows=400)
    curves = bw.precision_curves(forest(n_estimators=20), X, y, percentiles=[0, 70])
    precision = curves.pivot(index=["finding", "percentile"], columns="signal", values="precision")
    assert set(precision) == {"trust score", "model confidence", "distance to a flip"}
    assert (precision.loc["correct", 0] + precision.loc["wrong", 0]).tolist() == pytest.approx([1] * 3)
    for finding in ("correct", "wrong"):
        assert (precision.loc[finding, 70] > precision.loc[finding, 0]).all()
    assert (curves.standard_error[curves.percentile == 0] > 0).all()
    assert set(bw.precision_curves(LogisticRegression(), X, y).signal) == {"trust score", "model confidence"}


def test_precision_curves_on_categories_and_gaps():
    frame, labels = people()
    curves = bw.precision_curves(
        xgb(enable_categorical=True), frame.astype({"job": "category"}), labels, folds=2
    )
    trust = curves.query("finding == 'correct' and signal == 'trust score'").precision
    assert curves.signal.nunique() == 3 and trust.iloc[10] > trust.iloc[0]
