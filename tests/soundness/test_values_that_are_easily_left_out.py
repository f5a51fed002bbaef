"""Gaps, cells and float32 ends that a plain reader counts among the inputs."""

import joblib
import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pytest
from category_encoders import CatBoostEncoder, HashingEncoder, TargetEncoder
from feature_engine.imputation import AddMissingIndicator
from interpret.glassbox import ExplainableBoostingClassifier
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.ensemble import VotingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, OrdinalEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier
from zoo import catboost, lgbm, xgb

import boxwood as bw
from boxwood.files.read import Reading, read_data

TOWNS = pd.DataFrame({"town": pd.Series(["a", "a", "b", np.nan] * 30, dtype=object), "x": 1.0})


def tree():
    return DecisionTreeClassifier(random_state=0)


def imputed(**options):
    steps = make_pipeline(SimpleImputer(**options), OneHotEncoder(sparse_output=False))
    return make_pipeline(make_column_transformer((steps, ["town"]), remainder="passthrough"), tree())


@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(AddMissingIndicator(False, ["town"]), imputed(strategy="most_frequent")),
        VotingClassifier(
            [("a", imputed(strategy="most_frequent")), ("b", imputed(strategy="constant"))],
            voting="soft",
            weights=[1, 3],
        ),
    ],
)
def test_free_covers_a_gap_that_only_an_imputer_met(model):
    model.fit(TOWNS, TOWNS.town.isna())
    assert model.predict(TOWNS[:4]).tolist() == [False, False, False, True]
    assert (bw.verify(model, TOWNS[:3], free=["town"]).verdicts != "verified").all()


def test_a_cell_that_an_unmirrored_step_could_read_in_two_ways_is_refused(tmp_path):
    hashing = make_column_transformer((HashingEncoder(max_process=1), ["town"]), remainder="passthrough")
    model = bw.load_model(make_pipeline(hashing, tree()).fit(TOWNS, TOWNS.town == "a"))
    for cell in ("NA", " a"):
        (path := tmp_path / "rows.csv").write_text(f"x,town\n1,{cell}\n1,b\n")
        with pytest.raises(bw.InputError, match="line 2, column 'town'"):
            read_data(path, model, Reading())
    path.write_text("x,town\n1,9007199254740993\n1,2\n")
    assert read_data(path, model, Reading())[0].town.tolist() == [9007199254740993, 2]


def test_na_is_a_gap_to_an_imputer_before_catboost(tmp_path):
    filling = SimpleImputer(strategy="constant", fill_value="unknown")
    steps = make_column_transformer((filling, ["town"]), remainder="passthrough")
    joblib.dump(
        make_pipeline(steps, catboost(cat_features=[0])).fit(TOWNS, TOWNS.town.isna()), tmp_path / "m.joblib"
    )
    (path := tmp_path / "rows.csv").write_text("town,x\nNA,1\na,1\n")
    model = bw.load_model(tmp_path / "m.joblib", trust_pickle=True)
    assert read_data(path, model, Reading())[0].town.isna().tolist() == [True, False]


def test_a_float32_row_reaches_the_decimal_that_it_stands_for_only_on_a_step():
    X = pd.DataFrame({"x": np.float32([0.9, 1.1, 1.2] * 20)})
    model = xgb().fit(X, X.x > 1.15)
    assert model.predict(X[:1] + 0.3) != model.predict(X[:1])
    assert bw.verify(model, X[:1], epsilon=0.3, step=0.1).verdicts[0] == "violated"
    assert bw.verify(model, X[:1], epsilon=0.3).verdicts[0] == "verified"


def test_like_shows_float32_to_every_form_of_a_model_and_to_either_of_two():
    X = pd.DataFrame({"r": np.float32([0.7, 0.8, 0.9] * 20)})
    domain, only = {"r": list(X.r.unique())}, ["r >= 0.7"]
    linear = LogisticRegression(C=1e6).fit(X, X.r > 0.75)
    found = bw.verify_invariance(bw.load_model(linear, like=X), ["r"], domain=domain, constraints=only)
    assert found.verdict == "violated"
    old, new = tree().fit(X, X.r > 0.85), bw.load_model(tree().fit(X, (X.r < 0.75) | (X.r > 0.85)), like=X)
    assert bw.verify_agreement(old, new, domain=domain, constraints=only).verdict == "violated"


def test_polars_float32_is_checked_as_polars():
    X = pl.DataFrame({"x": np.arange(200) % 40}).cast(pl.Float32)
    model = make_pipeline(SimpleImputer(strategy="most_frequent"), StandardScaler(), xgb()).fit(X, X["x"] > 8)
    try:
        assert bw.verify(model, X[[0, 8]], epsilon=1).verdicts.tolist() == ["verified", "violated"]
    except bw.ModelError as error:  # which of the two depends on the last bit of a threshold
        assert "cannot mirror" in str(error)


def test_integers_that_lightgbm_would_round_at_a_threshold_are_refused():
    X = 2**24 + np.arange(-20, 20)[:, None]
    model = lightgbm.train(
        {"min_data_in_leaf": 1, "verbose": -1}, lightgbm.Dataset(X * 1.0, X[:, 0] > 2**24 + 2), 2
    )
    with pytest.raises(bw.InputError, match=r"beyond 2\*\*24"):
        bw.verify(model, X[:1], epsilon=30, within=0.01)


def test_rows_that_a_constraint_pins_are_counted_apart():
    X = pd.DataFrame({"x": [1.0, 2.0, 3.0], "cap": [1.0, 2.0, 9.0]})
    model = tree().fit(X, [0, 1, 1])
    moves = {"epsilon": {"x": 1}, "direction": {"x": "up"}, "constraints": ["x <= cap"]}
    assert bw.verify(model, X, **moves).unmoved.tolist() == [True, True, False]
    with pytest.raises(bw.InputError, match="nothing can move"):
        bw.verify(model, X[:2], **moves)
    with pytest.raises(bw.InputError, match="nothing can move"):
        bw.verify_boxes(model, X - 0.4, X + 0.4, unperturbed=X, integer=["x", "cap"])


def test_the_columns_that_catboost_ignores_stay_out_of_an_audit(tmp_path):
    X = pd.DataFrame(
        {"x": np.arange(40.0), "name": [f"Secret{i}" for i in range(40)], "tax": 7654000 + np.arange(40)}
    )
    model = catboost(cat_features=["name"], ignored_features=["name", "tax"]).fit(X, X.x < 20)
    check = {"kind": "monotonicity", "directions": {"x": "up"}}
    assert not bw.audit(model=model, data=X, check=[check], out=tmp_path / "a.json").passed
    assert not any(word in (tmp_path / "a.json").read_text() for word in ("Secret", "76540"))


def test_a_column_that_only_a_constraint_reads_moves_no_row():
    X = pd.DataFrame({"x": [0.0, 0.0, 3.0], "cap": 20.0})
    found = bw.verify(tree().fit(X[["x"]], [0, 0, 1]), X, epsilon="5%", constraints=["x <= cap"])
    assert found.unmoved.tolist() == [True, True, False]
    assert found.summary(by="cap").unmoved.tolist() == [2]


@pytest.mark.parametrize("epsilon", ["2", np.array(2.0)])
def test_one_number_is_a_radius_however_it_is_spelled(epsilon):
    model = imputed(strategy="most_frequent").fit(TOWNS, TOWNS.town == "b")
    assert (
        bw.verify(model, TOWNS[:1], epsilon=epsilon, free=["town"], cost={"town": 1.5}).verdicts[0]
        == "violated"
    )


def test_a_named_column_beyond_those_that_a_dump_reads_is_not_the_models(tmp_path):
    X = pd.DataFrame({"x": np.arange(40.0), "tax": 7654000.0 + np.arange(40)})
    xgb(base_score=0.5).fit(X[["x"]].to_numpy(), X.x < 20).get_booster().dump_model(
        tmp_path / "m.json", dump_format="json"
    )
    model = bw.load_model(tmp_path / "m.json", base_score=0.5, n_classes=2, plain_trees=True)
    check = {"kind": "monotonicity", "directions": {"x": "up"}}
    assert not bw.audit(model=model, data=X, check=[check], out=tmp_path / "a.json").passed
    assert "76540" not in (tmp_path / "a.json").read_text()


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("rows.csv", 'a,b,note\n1,2,"call back\n3,4,done\n', "a quote on line 2 is never closed"),
        ("rows.csv", "a,b\n1,2\n3,4\na,b,c\n5,6,7\n", "lines 1 and 4 are both headers"),
        ("rows.svm", "0 0:1 1:1\n1 1:2\n", "computes differently on sparse rows"),
    ],
)
def test_a_file_that_would_lose_rows_or_zeros_is_refused(tmp_path, name, text, words):
    X = pd.DataFrame({"a": [1.0, 2.0], "b": [1.0, 2.0]})
    model = bw.load_model(make_pipeline(StandardScaler(), xgb()).fit(X, [0, 1]))
    (tmp_path / name).write_text(text)
    with pytest.raises(bw.InputError, match=words):
        read_data(tmp_path / name, model, Reading())


def test_a_step_that_hands_on_another_order_of_columns_is_caught():
    X = pd.DataFrame(np.random.default_rng(0).random((200, 2)), columns=["a", "b"])
    model = make_pipeline(FunctionTransformer(np.log1p), lgbm()).fit(X, X.a > 0.5)
    with pytest.raises(bw.BoxwoodError):
        bw.verify(model, pd.DataFrame({"b": [0.45], "a": [0.1]}), epsilon=0.1)


def test_float16_is_refused_where_its_last_bits_matter():
    X = pd.DataFrame({"r": np.float16([0.1, 0.2])})
    with pytest.raises(bw.InputError, match="float16"):
        bw.verify_rule(tree().fit(X, [0, 1]), when="r >= 0.1", then="label == 1", domain=X)


def test_a_gap_in_a_file_is_nan_unless_training_had_none(tmp_path):
    steps = make_pipeline(SimpleImputer(strategy="constant").set_output(transform="pandas"), TargetEncoder())
    model = make_pipeline(make_column_transformer((steps, ["town"]), remainder="passthrough"), tree())
    loaded = bw.load_model(model.fit(TOWNS, TOWNS.town.isna() * 1))
    TOWNS.to_csv(tmp_path / "rows.csv", index=False)
    TOWNS.to_parquet(tmp_path / "rows.parquet")
    for name in ("rows.csv", "rows.parquet"):
        assert read_data(tmp_path / name, loaded, Reading())[0].town[3] is not None


def test_a_rows_own_spelling_of_a_gap_is_tried_across_its_box():
    X = pd.concat([TOWNS.assign(x=x) for x in (0.0, 1.0)], ignore_index=True)
    encoder = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["town"]), remainder="passthrough"
    )
    model = bw.load_model(make_pipeline(encoder, tree()).fit(X, X.town.isna() & (X.x > 0.5)))
    rows = X[:120].fillna("a")
    assert (bw.verify(model, rows, epsilon={"x": 1}).verdicts == "verified").all()
    rows.loc[1, "town"] = pd.NA  # to the encoder, an unseen category
    with pytest.raises(bw.ModelError, match="does not read this dtype"):
        bw.verify(model, rows, epsilon={"x": 1})


def test_a_result_notices_that_its_estimator_was_fitted_again():
    X = pd.DataFrame({"x": np.arange(10.0)})
    model = tree().fit(X, X.x > 6)
    rule, nearest = bw.verify_rule(model, then="label == 0", domain=X), bw.minimal_adversarial(model, X)
    model.fit(X, X.x < 3)
    for later in (rule.where, rule.sample, lambda: nearest.alternatives(0)):
        with pytest.raises(bw.ModelError, match="has changed since"):
            later()


def test_questions_with_two_readings_are_refused():
    X = pd.DataFrame({"rating": pd.Categorical([1, 2, 3] * 9, [3, 2, 1], ordered=True), "x": 1.0})
    model = xgb(enable_categorical=True).fit(X, X.rating == 1)
    with pytest.raises(bw.InputError, match="an order of its own"):
        bw.verify_rule(model, when="rating >= 2", then="label == 0", domain=X)
    rows = np.random.default_rng(0).random((30, 2))
    with pytest.raises(bw.InputError, match="name the columns"):
        bw.verify_invariance(tree().fit(rows, rows[:, 0] > 0.5), [0], domain=[[0, 8], [1, 10]])
    with pytest.raises(bw.InputError, match="score='raw'"):
        bw.verify_monotonicity(SGDClassifier("log_loss").fit(rows, np.arange(30) % 3), {0: "up"}, target=1)


def test_rows_that_only_rounding_or_a_gap_could_move_are_counted_apart():
    X = pd.DataFrame({"x": np.float32([0.7, 0.7, 0.2])})
    moves = {"epsilon": 0.1, "clip": (0, 0.7), "direction": {"x": "up"}}
    assert bw.verify(tree().fit(X, [0, 0, 1]), X, **moves).unmoved.tolist() == [True, True, False]
    X = pd.DataFrame({"a": [1.0, np.nan, 3.0], "lo": [1.0, 0.0, 0.0], "hi": [1.0, 9.0, 9.0]})
    model, only = tree().fit(X, [0, 0, 1]), ["isna(a) or lo <= a <= hi"]
    found = bw.verify_monotonicity(model, {"a": "up"}, rows=X, domain=X, constraints=only)
    assert found.unmoved.tolist() == [True, True, False]


def test_a_difference_in_cents_is_noticed_whichever_way_its_floats_fit():
    cents = np.random.default_rng(0).integers([200_000, 20_000], [900_000, 150_000], (200, 2))
    X = pd.DataFrame({"Gross": cents[:, 0], "Tax": cents[:, 1], "Net": cents[:, 0] - cents[:, 1]}) / 100
    with pytest.raises(bw.InputError, match="'Net' is Gross - Tax"):
        bw.verify(tree().fit(X, X.Net > 4000), X, epsilon={"Gross": "10%"})


def test_a_row_at_the_limit_of_a_sum_or_with_no_fill_cannot_move():
    X = pd.DataFrame({"a": [2.0, np.nan, 1.0], "b": 8.0})
    moves = {"epsilon": {"a": 1}, "direction": {"a": "up"}, "may_fill": {"a": (6, 10)}}
    found = bw.verify(tree().fit(X, [0, 0, 1]), X, constraints=["isna(a) or a + b <= 10"], **moves)
    assert found.unmoved.tolist() == [True, True, False]


def test_the_guard_tries_a_gap_where_the_model_reads_it_and_not_only_near_the_rows():
    X = pd.concat([TOWNS.assign(x=x) for x in (0.0, 1.0)], ignore_index=True)
    encoder = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["town"]), remainder="passthrough"
    )
    model = make_pipeline(encoder, tree()).fit(X, X.town.isna() & (X.x > 0.5))
    with pytest.raises(bw.ModelError, match="column 'town'"):
        bw.verify(model, X[:3].astype({"town": "string"}), may_blank=["town"])


def test_a_linear_models_new_threshold_is_noticed():
    X = np.arange(20.0)[:, None]
    model = FixedThresholdClassifier(LogisticRegression(), threshold=0.5).fit(X, X[:, 0] > 9)
    loaded = bw.load_model(model)
    model.set_params(threshold=0.52)
    with pytest.raises(bw.ModelError, match="has changed"):
        bw.verify(loaded, X, epsilon=0.1)


def test_a_step_before_lightgbm_is_held_to_its_formula_under_a_name_with_a_space():
    X = pd.DataFrame(np.random.default_rng(0).uniform(1, 9, (99, 2)), columns=["Debt", "Net income"])
    step = FunctionTransformer(lambda X: X.assign(**{"Debt ratio": X.Debt / (X["Net income"] + 1e-6)}))
    model = make_pipeline(step, lgbm()).fit(X, X.Debt > X["Net income"])
    bw.load_model(model, derived={"Debt ratio": "Debt / (`Net income` + 1e-6)"})
    with pytest.raises(bw.BoxwoodError, match="must say just what the step adds"):
        bw.load_model(model, derived={"Debt ratio": "Debt / `Net income`"})


def test_a_loaded_dump_is_matched_to_the_names_of_each_table(tmp_path):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 3)), columns=["f1", "f2", "f3"])
    booster = XGBClassifier(n_estimators=5, max_depth=2, base_score=0.5, n_jobs=1).fit(X, X.f1 > 0)
    booster.get_booster().dump_model(tmp_path / "dump.json", dump_format="json")
    model = bw.load_model(tmp_path / "dump.json", base_score=0.5, n_classes=2, plain_trees=True)
    row = pd.DataFrame([[0.05, 2.0, 2.0]], columns=X.columns)
    assert bw.verify(model, row, epsilon=0.5).verdicts[0] == "violated"
    assert bw.verify_invariance(model, ["f1"], domain=X).verdict == "violated"


def test_a_loaded_ebm_takes_two_numbers_as_categories_where_the_table_does():
    X = pd.DataFrame({"flag": pd.Categorical([1, 3] * 50), "x": np.arange(100.0)})
    ebm = ExplainableBoostingClassifier(outer_bags=1, interactions=0, max_rounds=50, n_jobs=1)
    found = bw.verify_invariance(bw.load_model(ebm.fit(X, X.flag == 3)), ["flag"], domain=X)
    assert found.verdict == "violated" and set(found.witness.flag) == {1, 3}


def test_a_widened_range_says_that_it_leaves_out_a_sparse_zero():
    counts = np.random.default_rng(0).integers(0, 10, (500, 2)).astype(float)
    rows = sparse.csr_matrix(counts)
    booster = XGBClassifier(n_estimators=10, n_jobs=1).fit(rows, (counts[:, 0] < 5) & (counts[:, 0] != 0))
    row = rows[np.flatnonzero(counts[:, 0] == 2)[:1]]
    assert bw.sufficient_reasons(booster, row, domain=rows, widen=True).text(0).endswith("and not 0")


def test_linear_models_that_read_different_numbers_of_columns_are_compared():
    X = pd.DataFrame(np.indices((4, 4, 4)).reshape(3, -1).T, columns=["debt", "income", "age"], dtype=float)
    y, fewer = X.debt - X.income + X.age > 1, X[["debt", "income"]]
    old, new = LogisticRegression().fit(fewer, y), LogisticRegression().fit(X, y)
    on_the_grid = np.abs(old.predict_proba(fewer) - new.predict_proba(X)).max()
    assert bw.largest_difference(old, new, domain=X, timeout=5).upper >= on_the_grid - 1e-9
    assert bw.verify_agreement(old, new, domain=X).verdict == "violated"


def encoded_tree(column, X, y):
    step = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), [column]), remainder="passthrough"
    )
    return make_pipeline(step, tree()).fit(X, y)


def test_one_range_for_all_columns_is_refused_beside_encoded_numbers():
    X = pd.DataFrame({"code": [0, 2, 10] * 5, "x": 1.0})
    with pytest.raises(bw.InputError, match="give `domain` by column"):
        bw.verify_monotonicity(encoded_tree("code", X, X.code == 10), {"code": "up"}, domain=(0, 12))


def test_a_category_outside_the_order_is_no_room_to_move():
    X = pd.DataFrame({"grade": [*"uvw"] * 5, "x": 1.0})
    model, rows = encoded_tree("grade", X, X.grade == "u"), X[:2]
    result = bw.verify_monotonicity(model, {"grade": ["u", "v"]}, domain={"grade": ["v", "w"]}, rows=rows)
    assert result.unmoved.tolist() == [False, True]


def test_naming_a_dropped_column_leaves_held_rows_counted_apart():
    X = pd.DataFrame({"a": np.arange(11.0), "b": 9.0, "dropped": 1.0})
    model = make_pipeline(make_column_transformer(("passthrough", ["a", "b"])), tree()).fit(X, X.a < 3)
    rows = pd.DataFrame({"a": 2.0, "b": [2.0, 9.0], "dropped": 1.0})
    result = bw.verify(
        model, rows, epsilon={"a": 4, "dropped": 1}, direction={"a": "up"}, constraints=["a <= b"]
    )
    assert result.unmoved.tolist() == [True, False]


def test_ranges_given_as_an_array_are_not_taken_for_a_domain_of_one_point():
    X = np.indices((11, 11)).reshape(2, -1).T.astype(float)
    old, new = tree().fit(X, X[:, 0] < 3), tree().fit(X, X[:, 0] < 5)
    with pytest.raises(bw.InputError, match="a range a column"):
        bw.verify_agreement(old, new, domain=np.array([[0, 10], [0, 10]]))


def test_an_unseen_code_is_not_rounded_onto_a_known_one():
    codes = np.tile(np.array([20240100, 20240200, 20240300], dtype=np.float32), 300)
    X = pd.DataFrame({"code": codes, "x": np.linspace(0, 1, 900)})
    encoder = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
    model = make_pipeline(make_column_transformer((encoder, ["code"]), remainder="passthrough"), tree())
    model.fit(X, X.x > np.tile([0.25, 0.5, 0.75], 300))
    rows = pd.DataFrame({"code": np.array([20240100, 20240400] + [20240100] * 60, np.float32), "x": 0.2})
    assert model.predict(rows)[1] != model.predict(rows.assign(x=0.29))[1]
    assert bw.verify(model, rows, epsilon={"x": 0.1}).verdicts[1] == "violated"


@pytest.mark.parametrize("options", [{"may_blank": ["town", "job"]}, {"epsilon": {"x": 0.1}}])
def test_a_none_that_an_encoder_reads_otherwise_in_a_row_alone_is_refused(options):
    rng = np.random.default_rng(0)
    values, (town, job) = np.array(["a", "b", "c", np.nan], dtype=object), rng.integers(4, size=(2, 3000))
    X = pd.DataFrame({"town": values[town], "job": values[job]}, dtype=object).assign(x=rng.random(3000))
    model = make_pipeline(CatBoostEncoder(), lgbm()).fit(X, X.x > np.array([0.2, 0.6, 0.8, 0.45])[town])
    rows = X.dropna()[:20].copy()
    if "epsilon" in options:
        rows.iloc[1:, 0] = None
    with pytest.raises(bw.ModelError, match="nothing could be proved"):
        bw.verify(model, rows, **options)


def test_positions_are_refused_where_the_order_of_the_columns_is_boxwoods_own(tmp_path):
    X = pd.DataFrame(np.random.default_rng(0).random((200, 3)), columns=["age", "income", "debt"])
    y, ends = (X.income > 0.5) & (X.age > 0.2), ([0, 0, 0], [1, 1, 1])
    old, new = tree().fit(X[["age", "debt"]], y), tree().fit(X, y)
    with pytest.raises(bw.InputError, match="goes by position"):
        bw.verify_agreement(old, new, domain=ends)
    with pytest.raises(bw.InputError, match="goes by position"):
        bw.verify_agreement(old, new, integer=[1])
    assert (
        bw.verify_agreement(tree().fit(X[["age", "income"]], X.age > 0.5), new, domain=ends).verdict
        == "violated"
    )

    booster = XGBClassifier(n_estimators=3, base_score=0.5, n_jobs=1).fit(X, y).get_booster()
    booster.dump_model(tmp_path / "dump.json", dump_format="json")
    dump = bw.load_model(tmp_path / "dump.json", base_score=0.5, n_classes=2, plain_trees=True, like=X)
    with pytest.raises(bw.InputError, match="goes by position"):
        bw.verify_invariance(dump, [1])
    assert bw.verify_invariance(dump, [1], domain=X).verdict == "violated"


def test_a_range_on_float32_categories_holds_the_numbers_between_them():
    X = pd.DataFrame(
        {"rate": np.tile(np.array([0.1, 0.2, 0.3], np.float32), 300), "x": np.linspace(0, 1, 900)}
    )
    encoder = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
    model = make_pipeline(make_column_transformer((encoder, ["rate"]), remainder="passthrough"), tree())
    model.fit(X, X.x > np.tile([0.25, 0.5, 0.75], 300))
    row = pd.DataFrame({"rate": [np.float32(0.2)], "x": 0.35})
    assert model.predict(row) != model.predict(row.assign(rate=np.float32(0.22)))
    assert bw.verify(model, row, free={"rate": (0.2, 0.25)}).verdicts[0] == "violated"


def test_a_category_that_is_blank_already_has_not_moved():
    model = encoded_tree("town", TOWNS, TOWNS.town == "a")
    assert bw.verify(model, TOWNS[2:4], may_blank=["town"]).unmoved.tolist() == [False, True]


def test_a_range_beyond_the_booleans_of_the_rows_is_refused():
    X = pd.DataFrame({"flag": [0, 1, 2] * 5, "x": 1.0})
    with pytest.raises(bw.InputError, match="hold booleans"):
        bw.verify_invariance(
            tree().fit(X, X.flag == 2), ["flag"], domain={"flag": (0, 2)}, rows=X[:2].astype({"flag": bool})
        )


def test_an_array_is_refused_for_two_models_whose_columns_stand_in_other_orders():
    X = pd.DataFrame(np.random.default_rng(0).random((50, 2)), columns=["age", "income"])
    old, new = tree().fit(X[["income", "age"]], X.age > 0.5), tree().fit(X, X.age > 0.5)
    with pytest.raises(bw.InputError, match="give a table with names"):
        bw.verify_agreement(old, new, domain=X.to_numpy())


@pytest.mark.parametrize("backend", ["box", "highs"])
def test_a_flip_that_the_model_itself_denies_is_no_proof(backend, monkeypatch):
    X = np.array([(a, b) for a in range(9) for b in range(9)], dtype=float)
    model = bw.load_model(tree().fit(X, (X == [6, 2]).all(axis=1).astype(int)))
    monkeypatch.setattr(type(model), "replay", lambda _, rows, *__: np.zeros(len(rows), dtype=int))
    found = bw.verify(model, [[4.0, 4.0]], epsilon=4, backend=backend)
    assert found.verdicts[0] == "unproven" and "differs from Boxwood's reading" in found.reasons[0]


@pytest.mark.parametrize(
    "rows",
    [
        TOWNS[2:4].astype({"town": "string"}),
        TOWNS[2:4].assign(town=pd.Series({2: "b", 3: pd.NA}, dtype=object)),
        pl.DataFrame({"town": pl.Series(["b", None], dtype=pl.Categorical), "x": 1.0}),
    ],
)
def test_a_gap_that_the_encoder_takes_for_a_category_is_refused(rows):
    with pytest.raises(bw.BoxwoodError, match="does not read this dtype's gaps as NaN"):
        bw.verify(encoded_tree("town", TOWNS, TOWNS.town == "a"), rows, epsilon=1)


GRID = pd.DataFrame([(a, b) for a in range(11) for b in range(0, 110, 10)], columns=["a", "b"], dtype=float)
TURNED = GRID[["b", "a"]]


@pytest.mark.parametrize(
    ("ask", "fault"),
    [
        (lambda m: bw.verify(m, GRID, epsilon=3, clip=[(0, 10), (4, 100)]), "or a range a column"),
        (lambda m: bw.verify_invariance(m, ["a"], domain=[np.r_[0, 10], np.r_[0, 100]]), "a range a column"),
        (lambda m: bw.verify_invariance(m, ["a"], rows=TURNED, domain=TURNED.to_numpy()), "give it names"),
        (
            lambda m: bw.verify(m, TURNED, epsilon=1, scale="std", reference=TURNED.to_numpy()),
            "give it names",
        ),
        (lambda m: bw.verify_boxes(m, TURNED, TURNED.to_numpy() + 100, GRID.a == 5), "give it names"),
        (lambda m: bw.verify_invariance(m, ["a"], domain=(np.r_[0, 10], np.r_[0, 100])), "a range a column"),
        (lambda m: bw.verify_invariance(m, ["a"], domain=[(0, 10)]), "one row, or a range"),
        (lambda m: bw.verify_invariance(m, ["a"], domain=np.array([[0, 10]])), "one row, or a range"),
        (lambda m: bw.sufficient_reasons(m, GRID, domain=np.array([[0, 10], [5, 5]])), "a range a column"),
        (lambda m: bw.verify_invariance(m, ["a"], domain=GRID.describe()), "is a summary"),
        (lambda m: bw.verify(m, GRID, epsilon=1, fixed=[0, 0, 1]), "not a mask"),
    ],
)
def test_spellings_with_two_readings_are_refused(ask, fault):
    with pytest.raises(bw.InputError, match=fault):
        ask(tree().fit(GRID, GRID.a == 5))


@pytest.mark.parametrize(
    "summary", [GRID.agg(["min", "max"]), np.array([GRID.min(), GRID.max()]), pl.DataFrame(GRID).describe()]
)
def test_a_summary_is_no_domain_for_an_encoded_number(summary):
    model = encoded_tree("a", GRID, GRID.a == 5)
    with pytest.raises(bw.InputError, match=r"is a summary|could be two rows"):
        bw.verify_rule(model, then="label == False", domain=summary)


def test_a_sample_of_an_invariance_speaks_of_pairs():
    result = bw.verify_invariance(tree().fit(GRID, GRID.a > 5), ["a"], domain=GRID)
    assert "of the pairs of inputs" in repr(result.sample(100))


def test_lightgbm_takes_a_witness_with_its_integer_categories():
    X = pd.concat([GRID] * 3).astype({"a": int})
    model = lightgbm.LGBMClassifier(n_estimators=20, verbose=-1).fit(X, X.a == 5, categorical_feature=["a"])
    witness = bw.verify_rule(model, then="label == False", domain={"a": [4, 5, 6], "b": (0, 9)}).witness
    assert model.predict(witness).all()


def test_a_reason_names_the_one_spelling_of_a_gap_that_it_proves():
    model = with_the_mode(tree()).fit(TOWNS, TOWNS.town != "b")
    assert bw.sufficient_reasons(model, TOWNS[3:4]).text(0).endswith("town is missing as NaN")


def test_a_zero_in_sparse_rows_is_said_to_be_stored():
    rows = sparse.csr_array(GRID.to_numpy())
    model = xgb().fit(rows, GRID.a > 5)
    assert "counts as stored" in str(bw.verify(model, rows, epsilon=1))
    with pytest.raises(bw.InputError, match="robust_to may reach 0"):
        bw.minimal_adversarial(model, rows[20:21], robust_to=3)


def with_the_mode(last):
    steps = make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder(handle_unknown="ignore"))
    return make_pipeline(make_column_transformer((steps, ["town"])), last)


def test_free_covers_a_gap_that_members_fill_differently():
    def member(towns):
        X = pd.DataFrame({"town": pd.Series([*towns, np.nan], dtype=object)})
        return with_the_mode(tree()).fit(X, [1, 1, 0, 0])

    members = [("a", FrozenEstimator(member("aab"))), ("b", FrozenEstimator(member("bba")))]
    model = VotingClassifier(members, voting="soft").fit(TOWNS[["town"]], TOWNS.town.isna().astype(int))
    assert model.predict(TOWNS[["town"]][:4]).tolist() == [0, 0, 0, 1]
    assert "hangs on a gap" in bw.verify(model, TOWNS[["town"]][:1], free=["town"]).reasons[0]


def test_a_models_own_marker_is_not_passed_over():
    X = GRID.replace({"a": {0: -999}})
    booster = xgb(missing=-999).fit(X, X.a == 5)
    with pytest.raises(bw.InputError, match="is a gap to the model"):
        bw.verify(booster, X[:1], epsilon={"b": 1}, may_fill=["a"])
    check = {"kind": "monotonicity", "directions": {"a": "up"}, "at_least": 0.9}
    with pytest.raises(bw.InputError, match="would help the share"):
        bw.audit(model=booster, data=X, check=check)
    imputed = make_pipeline(SimpleImputer(missing_values=-999), tree()).fit(X, X.a == 5)
    with pytest.raises(bw.InputError, match="list its own marker"):
        bw.verify_invariance(imputed, ["a"], domain={"a": {"range": (0, 10), "gap": True}})


def test_an_example_keeps_the_dtypes_that_make_a_model_compute_in_float32():
    X = pd.DataFrame({"a": GRID.a.astype("float32"), "flag": GRID.b > 50})
    model = make_pipeline(StandardScaler(), tree()).fit(X, X.a > 5)
    result = bw.verify(model, X, epsilon=1)
    assert set(result.verdicts) == {"verified", "violated"}
    assert result.counterexamples.flag.dtype == bool


def test_a_sample_draws_single_values_or_says_that_it_cannot():
    model = tree().fit(GRID, GRID.a == 0)
    domain = {"a": {"range": (2, 10), "values": [0]}, "b": (0, 9)}
    share = bw.verify_rule(model, then="label == False", domain=domain).sample(4000).share
    assert share == pytest.approx(0.1, abs=0.02)
    with pytest.raises(bw.InputError, match="names single values"):
        bw.verify_rule(model, "a == 0 or a >= 4", "label == False", domain=GRID).sample(100)


def test_two_ends_are_not_two_categories():
    with pytest.raises(bw.InputError, match="could be a range"):
        bw.verify_monotonicity(encoded_tree("a", GRID, GRID.a == 5), {"a": [0, 10]}, domain=GRID)
    X = TOWNS.fillna("c")
    model, ends = encoded_tree("town", X, X.town == "b"), X.town.agg(["min", "max"])
    with pytest.raises(bw.InputError, match="could be a range"):
        bw.verify_rule(model, then="label == False", domain={"town": ends})


def test_a_null_among_polars_booleans_is_refused_for_an_encoder():
    X = pl.DataFrame({"flag": [True, False, None] * 9, "x": 1.0})
    with pytest.raises(bw.ModelError, match="does not read this dtype's gaps as NaN"):
        bw.verify(encoded_tree("flag", X, [0, 0, 1] * 9), X[:2], may_blank=["flag"])


def test_catboost_takes_an_example_with_a_blanked_boolean():
    X = pd.DataFrame({"x": np.arange(40.0) % 7, "flag": [True, False] * 20})
    model = catboost().fit(X, X.flag * 1)
    assert model.predict(bw.verify(model, X[:1], may_blank=["flag"]).counterexamples) == 0


def test_one_range_does_not_hold_a_boolean_still():
    X = pd.DataFrame({"age": GRID.b, "flag": GRID.a > 5})
    with pytest.raises(bw.InputError, match="only between 0 and 1"):
        bw.verify_rule(tree().fit(X, ~X.flag & (X.age > 50)), then="label == False", domain=(18, 90))


def test_ends_by_name_leave_another_column_its_gap():
    X = pd.DataFrame({"a": 1.0, "c": [0, 1, np.nan]})
    found = bw.verify_rule(tree().fit(X, [0, 0, 1]), then="label == 0", domain=({"a": 0}, {"a": 10}))
    assert found.verdict == "violated"


def test_a_free_tick_box_may_be_false():
    X = pd.DataFrame({"tick": pd.Series([True, np.nan] * 5, dtype=object), "x": 1.0})
    encoder = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["tick"]))
    model = make_pipeline(encoder, LogisticRegression()).fit(X, [0, 1] * 5)
    model[-1].coef_[:], model[-1].intercept_[:] = -2, 1
    assert model.predict(X[:3].assign(tick=pd.Series([True, np.nan, False]))).tolist() == [0, 0, 1]
    assert bw.verify(model, X[:1].astype({"tick": bool}), free=["tick"]).verdicts[0] == "violated"


def test_an_empty_cell_is_not_taken_for_a_blank_category(tmp_path):
    X = TOWNS.replace("b", " ")
    (tmp_path / "rows.csv").write_text("town,x\n,1\n")
    with pytest.raises(bw.InputError, match="gap or the model's blank category"):
        read_data(tmp_path / "rows.csv", bw.load_model(encoded_tree("town", X, X.town.isna())), Reading())
