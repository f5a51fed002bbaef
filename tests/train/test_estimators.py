"""The robust classifiers as scikit-learn estimators, and as models in Boxwood's calls."""

import pickle

import numpy as np
import pandas as pd
import pytest
import skops.io
from sklearn.exceptions import NotFittedError
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils.estimator_checks import parametrize_with_checks
from zoo import encoded, numeric_data, people, robust

import boxwood as bw


@parametrize_with_checks([bw.RobustTreeClassifier(), bw.RobustForestClassifier(n_estimators=5)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.fixture
def table():
    X, y = numeric_data(0, gaps=True, n_rows=120)
    return pd.DataFrame(X, columns=["a", "b", "c"]), np.array(["no", "yes"])[y]


def test_the_forest_depends_on_its_seed_but_not_on_threads_or_the_order_of_rows(table):
    X, y = table
    scores = robust().fit(X, y).predict_proba(X)
    assert (robust(n_jobs=2).fit(X[::-1], y[::-1]).predict_proba(X) == scores).all()
    assert (robust(random_state=1).fit(X, y).predict_proba(X) != scores).any()


@pytest.mark.parametrize("in_pipeline", [False, True])
def test_it_loads_from_files(table, boxwood, in_pipeline):
    X, y = people() if in_pipeline else table
    model = (encoded(OneHotEncoder(), robust(), sparse=True) if in_pipeline else robust()).fit(X, y)
    skops.io.dump(model, "model.skops")
    verdicts = bw.verify(model, X, epsilon=0.3).verdicts.tolist()
    assert set(verdicts) == {"verified", "violated"}
    for copy in (bw.load_model("model.skops"), pickle.loads(pickle.dumps(model))):
        assert bw.verify(copy, X, epsilon=0.3).verdicts.tolist() == verdicts
    X.to_csv("rows.csv", index=False)
    assert boxwood("verify", "model.skops", "rows.csv", "--epsilon", 0.3, "--out", "out.csv").returncode == 1
    assert pd.read_csv("out.csv").verdict.tolist() == verdicts


@pytest.mark.parametrize(("field", "value"), [("left", 0), ("left", 10**6), ("column", 3), ("column", -2)])
def test_a_damaged_tree_is_refused(table, field, value):
    model = robust().fit(*table)
    model.trees_[0].nodes[field][0] = value
    for use in (bw.load_model, lambda own: own.predict(table[0])):
        with pytest.raises(bw.ModelError, match="damaged"):
            use(model)


def test_every_call_takes_it(table, tmp_path):
    X, y = table
    model, rows = robust().fit(X, y), X.dropna()[:5]
    nearest = bw.minimal_adversarial(model, rows)
    assert (model.predict(nearest.examples) != model.predict(rows)).all()
    assert bw.score_ranges(model, rows, rows).lower == pytest.approx(model.predict_proba(rows))
    assert bw.sufficient_reasons(model, rows).kept.any(axis=1).all()
    assert bw.verify_monotonicity(model, {"a": "down"}).verdict == "violated"
    assert len(set(model.predict(bw.verify_invariance(model, ["a"]).witness))) == 2
    assert bw.verify_agreement(model, robust().fit(X, y)).verdict == "verified"
    bw.write_report(model, rows, epsilon=0.3, out=tmp_path / "report.html")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"epsilon": None}, "give an `epsilon`"),
        ({"epsilon": -1}, "zero or more"),
        ({"epsilon": {"d": 1}}, "'d'"),
        ({"clip": (0, 1)}, "outside `clip`"),
        ({"max_depth": 0}, "max_depth"),
        ({"max_features": "all"}, "max_features"),
        ({"min_samples_leaf": 2.0}, "min_samples_leaf"),
        ({"max_bins": 70_000}, "max_bins"),
        ({"bootstrap": "no"}, "bootstrap"),
        ({"n_jobs": 0}, "n_jobs"),
    ],
)
def test_a_bad_option_is_named_and_leaves_no_model(table, options, words):
    model = robust().fit(*table).set_params(**options)
    with pytest.raises(bw.InputError, match=words):
        model.fit(*table)
    with pytest.raises(NotFittedError):
        model.predict(table[0])


def test_what_training_cannot_honour_is_refused(table):
    with pytest.raises(TypeError, match="free"):
        robust(free=["a"])
    with pytest.raises(bw.InputError, match=r"'job' holds text.*encoder"):
        robust().fit(*people())
    with pytest.raises(bw.InputError, match="'day' holds dates"):
        robust().fit(table[0].assign(day=pd.Timestamp("2020")), table[1])
    with pytest.raises(bw.InputError, match="epsilon=0"):
        robust().fit(table[0] > 0, table[1])
    with pytest.raises(bw.InputError, match="negative"):
        robust().fit(*table, sample_weight=np.arange(120) - 1)
