"""Habits of the libraries that mislead a verifier. Each is either mirrored or refused by name."""

import re

import lightgbm
import numpy as np
import pandas as pd
import pytest
from oracle import BACKENDS, assert_matches_brute_force, awkward_boxes
from sklearn.compose import make_column_transformer
from sklearn.ensemble import BaggingClassifier, VotingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures, StandardScaler
from sklearn.tree import DecisionTreeClassifier
from zoo import boosting, catboost, forest, hand_made, hist, lgbm, numeric_data, xgb

import boxwood as bw


def verdict(model, low, high, label):
    """The verdict on one interval of one feature, which every backend must share."""
    verdicts = {bw.verify_boxes(model, [[low]], [[high]], [label], backend=b).verdicts[0] for b in BACKENDS}
    assert len(verdicts) == 1
    return verdicts.pop()


def assert_right(estimator, X, model=None):
    boxes = awkward_boxes(estimator, X[:30], np.random.default_rng(0))
    assert_matches_brute_force(estimator, *boxes, ["box"], model=model)


def test_sklearn_flips_where_the_float32_cast_does():
    tree = DecisionTreeClassifier().fit([[0], [1]], [0, 1])
    assert verdict(tree, 0, 0.5000000298023224, 0) == "verified"
    assert verdict(tree, 0, 0.5000000298023225, 0) == "violated"


def test_sklearn_threshold_between_neighbouring_float32s():
    low = np.nextafter(np.float32(1000), np.float32(2000))
    tree = DecisionTreeClassifier().fit([[low], [np.nextafter(low, np.float32(2000))]], [0, 1])
    threshold = tree.tree_.threshold[0]
    assert tree.predict([[threshold]]) == 1
    assert verdict(tree, 0, threshold, 0) == "violated"
    assert verdict(tree, 0, np.nextafter(threshold, 0), 0) == "verified"


def test_tied_votes_go_to_the_first_class():
    X, y = numeric_data(0)
    model = forest(n_estimators=2).fit(X + np.random.default_rng(0).normal(0, 0.01, X.shape), y)
    rows = numeric_data(1)[0]
    assert (model.predict_proba(rows)[:, 0] == 0.5).any()
    assert_right(model, rows)


@pytest.mark.parametrize(
    ("model", "label"), [(boosting(), 1), (hist(), 0), (FixedThresholdClassifier(hist(), threshold=0.5), 1)]
)
def test_a_score_of_exactly_zero(model, label):
    model.fit(np.zeros((8, 1)), [0, 1] * 4)
    assert model.predict([[0]]) == label
    assert (verdict(model, -1, 1, label), verdict(model, -1, 1, 1 - label)) == ("verified", "violated")


@pytest.mark.parametrize("model", [DecisionTreeClassifier(), hist(), xgb(), lgbm(), catboost()])
def test_a_split_on_being_missing(model):
    X = np.array([[1.0], [2.0], [np.nan], [np.nan]] * 10)
    model.fit(X, np.isnan(X[:, 0]).astype(int))
    assert verdict(model, 1, 2, 0) == verdict(model, np.nan, np.nan, 1) == "verified"
    everywhere = np.ravel(model.predict(np.array([[-3e38], [0], [3e38]])))
    assert verdict(model, -3e38, 3e38, 0) == ("violated" if everywhere.any() else "verified")


def test_an_infinite_threshold_is_never_crossed():
    tree = DecisionTreeClassifier().fit([[1.0], [np.nan]], [0, 1])
    assert verdict(tree, -np.inf, np.inf, 0) == "verified"


def test_histogram_model_with_its_last_column_categorical():
    random = np.random.default_rng(0)
    X = np.column_stack([random.random(200), random.choice([10, 20, 30], 200)])
    model = hist(categorical_features=[1]).fit(X, X[:, 1] == 20)
    assert set(bw.verify(model, X[:20], epsilon=1.0).verdicts) == {"verified"}
    changed = bw.verify(model, X[:20], epsilon=0, free=[1]).counterexamples
    assert ((changed[:, 1] == 20) != (X[:20, 1] == 20)).all()
    assert bw.verify(model, [[0.5, 25]], epsilon=0).predictions == model.predict([[0.5, 25]])


def test_bagging_with_one_column_drawn_twice():
    X, y = numeric_data(0)
    model = BaggingClassifier(n_estimators=5, max_features=3, bootstrap_features=True, random_state=0).fit(
        X, y
    )
    assert any(len(set(features)) < 3 for features in model.estimators_features_)
    assert_right(model, X)


def test_scaler_near_1000_is_right_in_float64_and_in_float32():
    X, y = numeric_data(0)
    X = 1000 + X / 7
    model = make_pipeline(StandardScaler(), DecisionTreeClassifier(max_depth=4)).fit(X, y)
    assert_right(model, X)
    narrow = X.astype(np.float32)
    result = bw.verify(bw.load_model(model), narrow, epsilon=0.1)
    violated = result.verdicts == "violated"
    assert result.counterexamples.dtype == np.float32 and violated.any()
    assert (model.predict(result.counterexamples[violated]) != model.predict(narrow[violated])).all()


def test_sparse_one_hot_makes_zeros_missing_for_xgboost():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"level": random.integers(20, size=400), "amount": random.integers(-1, 3, 400) * 1.0}
    )
    labels = ((frame.level % 3 == 0) ^ (frame.amount == 0)).astype(int)
    model = make_pipeline(
        make_column_transformer((OneHotEncoder(), ["level"]), remainder="passthrough"), xgb(n_estimators=30)
    )
    model.fit(frame, labels)
    assert (model[-1].predict(model[0].transform(frame).toarray()) != model.predict(frame)).any()
    assert (bw.verify(model, frame, epsilon=0).predictions == model.predict(frame)).all()
    near_zero = pd.DataFrame({"level": [1], "amount": [0.25]})
    assert bw.verify(model, near_zero, epsilon=0.25).counterexamples.amount.item() == 0


def test_xgboost_json_threshold_is_a_strict_float32(tmp_path):
    model = hand_made([(0, 0.1, -1.0, 1.0)])
    model.save_model(tmp_path / "model.json")
    lowest_right = (float(np.float32(0.1)) + float(np.nextafter(np.float32(0.1), np.float32(0)))) / 2
    lowest_right = np.nextafter(lowest_right, 1)
    assert model.predict([[lowest_right], [np.nextafter(lowest_right, 0)]]).tolist() == [1, 0]
    assert verdict(tmp_path / "model.json", 0, lowest_right, 0) == "violated"
    assert verdict(tmp_path / "model.json", 0, np.nextafter(lowest_right, 0), 0) == "verified"


@pytest.mark.parametrize(("margin", "expected"), [(5e-8, "verified"), (2e-7, "violated")])
def test_xgboost_sigmoid_rounds_a_tiny_margin_away(margin, expected):
    assert verdict(hand_made([(0, 0.5, -1.0, margin)]), 0, 1, 0) == expected


@pytest.mark.parametrize(
    ("objective", "expected"), [("multi:softprob", "verified"), ("multi:softmax", "violated")]
)
def test_xgboost_softmax_rounds_a_tiny_lead_away(objective, expected):
    model = hand_made([0.0, (0, 0.5, -1.0, 2e-8), -1.0], objective=objective, base_score=0, n_classes=3)
    assert verdict(model, 0, 1, 0) == expected


def test_xgboost_logitraw_cuts_at_a_half():
    assert (
        verdict(hand_made([(0, 0.5, -1.0, 0.3)], objective="binary:logitraw", base_score=0), 0, 1, 0)
        == "verified"
    )


@pytest.mark.parametrize("suffix", [".json", ".ubj"])
def test_xgboost_early_stopping_holds_for_the_wrapper_only(tmp_path, suffix):
    X, y = numeric_data(0)
    model = xgb(n_estimators=50, learning_rate=1, early_stopping_rounds=8)
    model.fit(X, y, eval_set=[numeric_data(1)], verbose=False)
    model.save_model(tmp_path / f"wrapper{suffix}")
    assert len(bw.load_model(model).trees.roots) == model.best_iteration + 1
    assert len(bw.load_model(model.get_booster()).trees.roots) == model.best_iteration + 9
    assert_right(model, X, model=tmp_path / f"wrapper{suffix}")


def test_xgboost_parallel_trees_on_unbalanced_classes():
    X, y = numeric_data(0, n_classes=6)
    assert_right(xgb(num_parallel_tree=2, subsample=0.8).fit(X, np.minimum(y, 2)), X)


def test_xgboost_missing_value_inside_the_box(tmp_path):
    X = np.array([[-2000.0], [-999.0], [5.0]] * 10)
    model = xgb(missing=-999).fit(X, [0, 1, 1] * 10)
    result = bw.verify_boxes(model, [[-1000.0]], [[-998.0]], [0])
    assert np.float32(result.counterexamples.item()) == -999
    model.save_model(tmp_path / "model.json")  # the file does not keep `missing`
    assert verdict(tmp_path / "model.json", -1000, -998, 0) == "verified"


def test_lightgbm_reads_tiny_values_as_zero():
    X = np.array([[-1.0], [0.0], [1.0]] * 10)
    model, tiny = lgbm().fit(X, (X[:, 0] < 0).astype(int)), float(np.float32(1e-35))
    assert verdict(model, -tiny, 1, 0) == "verified"
    assert verdict(model, np.nextafter(-tiny, -1), 1, 0) == "violated"


def test_lightgbm_zero_goes_against_both_neighbours():
    X = np.array([[-1.0], [0.0], [1.0], [2.0]] * 10)
    model = lgbm(zero_as_missing=True).fit(X, [0, 1, 0, 1] * 10)
    assert (verdict(model, -1, 1, 0), verdict(model, 1e-30, 1, 0)) == ("violated", "verified")


def test_lightgbm_rounds_large_integers_in_arrays():
    X = np.array([[2**24], [2**24 + 1]] * 10)
    model = lgbm().fit(X.astype(float), [0, 1] * 10)
    assert verdict(model, 2.0**24 + 1, 2.0**25, 1) == "verified"
    with pytest.raises(bw.InputError, match=r"beyond 2\*\*24"):
        bw.verify(model, X, epsilon=0)


def test_lightgbm_one_against_all_that_saturates_is_refused():
    X, y = numeric_data(0, n_classes=3)
    text = lgbm(objective="multiclassova", n_estimators=1).fit(X, y).booster_.model_to_string()
    values = iter(["38", "50", "0"])
    text = re.sub(
        r"leaf_value=(.*)", lambda m: "leaf_value=" + " ".join([next(values)] * len(m[1].split())), text
    )
    with pytest.raises(bw.ModelError, match="multiclassova"):
        bw.load_model(lightgbm.Booster(model_str=re.sub(r"tree_sizes=.*\n", "", text)))


@pytest.mark.parametrize("library", ["xgboost", "lightgbm"])
def test_category_codes_that_were_never_seen(library):
    X = np.array([[0.0], [1.0], [2.0], [3.0]] * 30)
    y = [1, 0, 1, 0] * 30
    if library == "xgboost":
        model = xgb(enable_categorical=True, feature_types=["c"]).fit(X, y)
    else:
        model = lgbm(min_data_per_group=2).fit(X, y, categorical_feature=[0])
    odd = np.array([[99.0], [-1.0], [np.nan], [0.0]])
    assert bw.verify(model, odd, model.predict(odd), epsilon=0).summary().verified == 4
    with pytest.raises(bw.InputError, match="not a whole number"):
        bw.verify(model, [[-0.5]], epsilon=0)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_catboost_scale_and_bias(n_classes):
    X, y = numeric_data(0, n_classes)
    model = catboost().fit(X, y)
    model.set_scale_and_bias(-2, [0.3, -0.1, 0.3][: 1 if n_classes == 2 else 3])
    assert_right(model, X)


def test_catboost_probability_threshold():
    X, y = numeric_data(0)
    model = catboost().fit(X, y)
    model.set_probability_threshold(0.7)
    assert_right(model, X)


@pytest.mark.parametrize(
    ("model", "named"),
    [
        (boosting(init=LogisticRegression()), "init=LogisticRegression"),
        (VotingClassifier([("forest", forest()), ("bayes", GaussianNB())]), "GaussianNB"),
        (BaggingClassifier(LogisticRegression(), n_estimators=2), "LogisticRegression"),
        (make_pipeline(PolynomialFeatures(), forest()), "PolynomialFeatures"),
        (xgb(booster="gblinear", max_depth=None, min_child_weight=None), "gblinear"),
        (lgbm(linear_tree=True), "linear_tree"),
        (lgbm(pred_early_stop=True), "pred_early_stop"),
        (type("MyTree", (DecisionTreeClassifier,), {"__module__": "mine"})(), "MyTree"),
    ],
)
def test_what_cannot_be_mirrored_is_refused_by_name(model, named):
    with pytest.raises(bw.ModelError, match=named):
        bw.load_model(model.fit(*numeric_data(0)))


def test_an_import_that_differs_from_the_library_is_refused():
    model = forest().fit(*numeric_data(0))
    honest = model.predict_proba
    model.predict_proba = lambda rows: honest(rows + 1e-6)
    with pytest.raises(bw.ModelError, match="cannot mirror"):
        bw.load_model(model)
