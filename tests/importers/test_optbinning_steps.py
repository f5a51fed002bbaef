"""optbinning's BinningProcess as a step."""

import numpy as np
import pytest
from optbinning import BinningProcess, OptimalPWBinning
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeRegressor
from swept import WORDS, assert_range, assert_verdicts, booster, loans

import boxwood as bw

pytestmark = pytest.mark.filterwarnings("ignore:Setting an item of incompatible dtype")

X, RISK = loans(gaps=True)
EMPIRICAL = {"metric_special": "empirical", "metric_missing": "empirical"}


def process(transform=None, **options):
    by_column = transform and dict.fromkeys(X, transform)
    return BinningProcess(
        list(X), max_n_prebins=6, categorical_variables=WORDS, binning_transform_params=by_column, **options
    )


STEPS = {
    "woe": lambda: [process(), booster()],
    "logistic": lambda: [process(EMPIRICAL, special_codes=[30, "e"]), LogisticRegression()],
    "named codes": lambda: [
        process({"metric": "event_rate", "metric_special": 1}, special_codes={"x": [10, 20], "y": "d"}),
        booster(),
    ],
    "others": lambda: [
        process({"metric": "indices"}, binning_fit_params={"job": {"cat_cutoff": 0.1}}),
        booster(),
    ],
    "names of bins": lambda: [process({"metric": "bins"}), OneHotEncoder(handle_unknown="ignore"), booster()],
    "selected": lambda: [process(selection_criteria={"iv": {"strategy": "highest", "top": 3}}), booster()],
    "in a branch": lambda: [
        make_column_transformer((BinningProcess(["pay", "job"], max_n_prebins=6), ["pay", "job"])),
        booster(),
    ],
}


@pytest.mark.parametrize("name", STEPS)
def test_verdicts_are_those_of_brute_force(name):
    assert_verdicts(make_pipeline(*STEPS[name]()).fit(X, RISK > 0), X, jobs=("a", "d", np.nan))


def test_three_classes():
    rows = X.assign(job=X.job.map({"a": 1, "b": 2, "c": 3, "d": 4}))[["job", "pay", "age"]]
    model = make_pipeline(BinningProcess(list(rows), max_n_prebins=5), booster())
    assert_verdicts(model.fit(rows, np.digitize(RISK, [-1, 1])), rows, jobs=(), stranger=None)


def test_a_special_code_is_one_point_of_a_range():
    model = make_pipeline(process(EMPIRICAL, special_codes=[30]), DecisionTreeRegressor(max_depth=4))
    model.fit(X, RISK + 50 * (X.pay == 30))
    for ends in ([25, 30, 35], [30.5, 31]):
        assert_range(model, X.dropna().head(1).assign(pay=30.5), np.array(ends, dtype=float))


def test_names_in_another_order_are_refused():
    step = make_column_transformer((BinningProcess(["age", "pay"], max_n_prebins=3), ["pay", "age"]))
    with pytest.raises(bw.InputError, match="another order"):
        bw.verify(make_pipeline(step, booster()).fit(X, RISK > 0), X.head(), epsilon={"pay": 1})


def test_a_piecewise_binning_is_refused():
    model = make_pipeline(process(), booster()).fit(X, RISK > 0)
    model[0].update_binned_variable("pay", OptimalPWBinning("pay"))
    with pytest.raises(bw.ModelError, match="OptimalPWBinning"):
        bw.load_model(model)
