"""skrub's tabular_pipeline, TableVectorizer and Cleaner."""

import numpy as np
import pandas as pd
import pytest
import skrub
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from swept import assert_range, assert_verdicts, booster, loans

import boxwood as bw

pytestmark = pytest.mark.filterwarnings("ignore:Found unknown categories")

X, RISK = loans(gaps=True)


def boosting():
    return skrub.tabular_pipeline(
        HistGradientBoostingClassifier(max_iter=10, categorical_features="from_dtype")
    )


MODELS = {
    "boosting": boosting,
    "forest": lambda: skrub.tabular_pipeline(RandomForestClassifier(5, max_depth=5, random_state=0)),
    "logistic": lambda: skrub.tabular_pipeline(LogisticRegression()),
    "squashed": lambda: skrub.tabular_pipeline(DecisionTreeClassifier(max_depth=5, random_state=0)),
    "cleaned": lambda: make_pipeline(skrub.Cleaner(), skrub.TableVectorizer(), booster()),
}


@pytest.mark.parametrize("name", MODELS)
def test_verdicts_are_those_of_brute_force(name):
    rows = X.assign(blank=np.nan, job=X.job.astype(object))
    model = MODELS[name]().fit(rows, RISK > 0)
    rows.loc[[1, 2, 3, 4], "job"] = ["?", "  ", None, "N/A"]
    assert_verdicts(model, rows, jobs=("a", "d"))


@pytest.mark.parametrize("dtype", ["str", object, "category"])
def test_what_a_null_string_becomes_depends_on_its_columns_type(dtype):
    encoder = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["job"]), ("passthrough", ["pay"])
    )
    model = make_pipeline(skrub.Cleaner(), encoder, booster()).fit(X, RISK > 0)
    assert_verdicts(model, X.assign(job="?").astype({"job": dtype}), jobs=(), stranger=None, reach=12)


def test_null_strings_are_gaps_in_a_table_that_comes_after_loading():
    model = MODELS["forest"]().fit(X, RISK > 0)
    rows, loaded = X.dropna().head(40), bw.load_model(model)
    blank, spelled = (
        bw.score_ranges(loaded, rows.assign(job=job), epsilon={"pay": 2}) for job in (None, "?")
    )
    np.testing.assert_array_equal(blank.lower, spelled.lower)


def test_text_dates_and_parsed_numbers_stay_fixed():
    rows = X.assign(
        note=[f"note {index % 50}" for index in X.index],
        day=pd.date_range("2020-01-01", periods=len(X)),
        age=X.age.astype(str),
        grade=pd.Categorical(X.index % 3),
    )
    model = boosting()
    model[0].set_params(high_cardinality=skrub.MinHashEncoder(n_components=2))
    assert_verdicts(model.fit(rows, RISK > 0), rows)
    with pytest.raises(bw.InputError, match="MinHashEncoder"):
        bw.verify(model, rows.head(), free=["note"])


def test_numbers_are_rounded_to_float32():
    rows = pd.DataFrame({"pay": 2.0**24 + np.repeat([0, 4], 30)})
    model = skrub.tabular_pipeline("regressor").fit(rows, rows.pay - 2**24)
    for reach in (3, 3.5):
        assert_range(model, rows.head(1), 2**24 + np.array([0, reach - 0.1]))


def test_a_squashed_number_falls_to_zero_where_its_square_overflows():
    rows = X[["pay"]].dropna()
    model = skrub.tabular_pipeline(DecisionTreeRegressor(max_depth=3)).fit(rows, rows.pay)
    ends = rows.head(1).assign(pay=1e3), rows.head(1).assign(pay=1e30)
    with np.errstate(over="ignore"):
        high, low = model.predict(pd.concat(ends))
    assert bw.score_ranges(model, *ends).lower.item() == low < high
