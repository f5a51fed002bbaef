"""Options, tables and formulas that could be read in another way than their user and the library do."""

from collections import namedtuple
from pathlib import Path

import joblib
import lightgbm
import numpy as np
import onnxmltools
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from catboost import CatBoost, CatBoostRegressor
from category_encoders import HashingEncoder
from onnxmltools.convert.common.data_types import FloatTensorType
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, VotingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier
from zoo import catboost, xgb

import boxwood as bw

DUMMIES = pd.DataFrame(np.eye(3), columns=list("abc"))


def tree():
    return DecisionTreeClassifier(random_state=0)


def booster(**options):
    return lightgbm.LGBMClassifier(n_estimators=10, verbose=-1, n_jobs=1, min_data_per_group=5, **options)


@pytest.fixture(scope="module")
def loans():
    draw = np.random.default_rng(0)
    X = pd.DataFrame({"Amount": draw.uniform(100, 1000, 300), "Income": draw.uniform(20, 90, 300)})
    X = X.assign(Term=draw.choice([12.0, 24, 36], 300))
    return X, make_pipeline(make_column_transformer(("passthrough", list(X))), tree()).fit(X, X.Amount > 500)


ROW = pd.DataFrame({"Amount": [450.0], "Income": 50.0, "Term": 12.0})
STEPS = {"Term": 0.0, "Income": 1.0, "Amount": 100.0}


@pytest.mark.parametrize(
    "steps",
    [pd.DataFrame([STEPS]), pl.DataFrame([STEPS]), namedtuple("Steps", STEPS)(**STEPS), [pd.Series(STEPS)]],
    ids=["pandas", "polars", "named tuple", "list of a series"],
)
def test_one_row_of_an_option_is_read_by_name(loans, steps):
    assert loans[1].predict(ROW) != loans[1].predict(ROW.assign(Amount=550.0))
    assert bw.verify(loans[1], ROW, epsilon=steps).verdicts[0] == "violated"


def test_the_ends_of_a_domain_are_read_by_name(loans):
    train = pl.DataFrame({name: loans[0][name].to_numpy() for name in STEPS})
    assert bw.verify_invariance(loans[1], ["Amount"], domain=(train.min(), train.max())).verdict == "violated"
    with pytest.raises(bw.InputError, match="a frame of 3 rows"):
        bw.verify(loans[1], ROW, epsilon=loans[0].std().to_frame())
    with pytest.raises(bw.InputError, match=r"must be \(low, high\)"):
        bw.verify(loans[1], ROW, epsilon=1, clip=train[:3, :2])


def test_an_arrow_table_is_refused_by_name(loans):
    for model in (loans[1], bw.load_model(tree().fit(loans[0], loans[0].Amount > 500))):
        with pytest.raises(bw.InputError, match="pyarrow Table is not read"):
            bw.verify(model, pa.table(ROW), epsilon=1)


@pytest.mark.parametrize("levels", [["12", "24", "36", "60"], ["lo", "mid", "hi", "top"]])
def test_a_list_of_categories_is_not_given_to_a_column_of_codes(levels):
    draw = np.random.default_rng(0)
    grade = pd.Categorical(draw.choice(levels, 400), levels, ordered=True)
    X = pd.DataFrame({"grade": grade, "zone": draw.integers(0, 3, 400)})
    y = (X.grade <= levels[1]) & (X.zone == 1)
    model = booster().fit(X, y, categorical_feature=["zone"])
    with pytest.raises(bw.ModelError, match="like="):
        bw.verify_invariance(model, ["zone"])
    assert not bw.audit(model=model, data=X, check=[{"kind": "invariance", "columns": ["zone"]}]).passed
    as_it_is = make_column_transformer(("passthrough", list(X)), verbose_feature_names_out=False)
    pipeline = make_pipeline(as_it_is.set_output(transform="pandas").fit(X), model)
    assert set(bw.verify_invariance(pipeline, ["zone"], domain=X).witness.zone) <= {0, 1, 2}


def test_an_audits_table_settles_whose_list_it_is():
    draw = np.random.default_rng(0)
    grade = pd.Categorical(draw.choice(list("pqr"), 400), ordered=True)
    X = pd.DataFrame({"grade": grade, "zone": draw.integers(0, 3, 400)})
    model = booster().fit(X, (X.grade == "p") & (X.zone == 1), categorical_feature=["zone"])
    assert not bw.audit(model=model, data=X, check=[{"kind": "invariance", "columns": ["zone"]}]).passed


def test_polars_integers_are_not_taken_for_the_names_of_categories():
    draw = np.random.default_rng(0)
    X = pd.DataFrame({"kids": pd.Categorical(draw.choice([0, 1, 2, 4], 400)), "x": draw.random(400)})
    model = booster().fit(X, np.where(X.kids == 4, X.x > 0.2, X.x > 0.6))
    with pytest.raises(bw.InputError, match="as codes"):
        bw.verify(model, pl.DataFrame({"kids": [4], "x": [0.55]}), epsilon=0.1)


@pytest.mark.parametrize("options", [{"zero_as_missing": True}, {"use_missing": False}])
def test_free_covers_a_gap_that_lightgbm_did_not_record(options):
    n_flips = 0
    for seed in range(6):
        draw = np.random.default_rng(seed)
        X = pd.DataFrame(
            {"c": pd.Categorical(draw.choice(["a", "b", "c", None], 600)), "x": draw.random(600)}
        )
        model = booster(**options).fit(X, draw.random(600) < 0.5 + 0.3 * np.sin(9 * X.x + X.c.cat.codes * 2))
        rows = X.dropna()[:100]
        flips = model.predict(rows.assign(c=rows.c.where(rows.x < 0))) != model.predict(rows)
        assert not (flips & (bw.verify(model, rows, free=["c"]).verdicts == "verified")).any()
        n_flips += flips.sum()
    assert n_flips


def test_examples_for_an_array_of_objects_flip_a_booster(tmp_path):
    draw = np.random.default_rng(0)
    X = np.c_[draw.integers(0, 3, 300), draw.random(300)]
    model = booster().fit(X, (X[:, 1] > 0.5) ^ (X[:, 0] == 1), categorical_feature=[0]).booster_
    model.save_model(tmp_path / "model.txt")
    examples = bw.minimal_adversarial(tmp_path / "model.txt", X[:10].astype(object)).examples
    assert ((model.predict(examples) > 0.5) != (model.predict(X[:10]) > 0.5)).all()


def test_agreement_on_a_share_of_rows_moves_dummies_only_with_an_epsilon():
    new, old = tree().fit(DUMMIES, [1, 0, 0]), tree().fit(DUMMIES, [1, 0, 1])
    check = {"kind": "agreement", "old": old, "at_least": 0.9, "one_hot": [list("abc")]}
    assert bw.audit(model=new, data=DUMMIES[:2], check=[check]).passed
    assert not bw.audit(model=new, data=DUMMIES[:2], check=[check | {"epsilon": 1}]).passed


def test_bounds_do_not_hold_one_dummy_in_silence():
    model, lower = tree().fit(DUMMIES, [0, 0, 1]), DUMMIES[:1] * 0
    boxes, options = (
        (lower, lower.assign(a=1.0, b=1.0)),
        {"unperturbed": DUMMIES[:1], "one_hot": [list("abc")]},
    )
    with pytest.raises(bw.InputError, match=r"column 'c'.*leave it out"):
        bw.verify_boxes(model, *boxes, **options)
    assert bw.verify_boxes(model, *boxes, **options | {"one_hot": [list("ab")]}).verdicts[0] == "verified"


@pytest.mark.parametrize("count", [0, 1, 2, -1, np.nan])
def test_a_column_alone_is_true_as_in_python(loans, count):
    row, constraints = ROW.assign(Guarantors=count), ["Guarantors or Amount <= 460"]
    verdict = bw.verify(loans[1], row, epsilon={"Amount": 100}, constraints=constraints).verdicts[0]
    assert verdict == ("violated" if count else "verified")


def test_a_derived_column_may_be_float32_only_if_the_model_rounds_it_too(loans):
    X = loans[0].assign(Ratio=(loans[0].Amount / loans[0].Income).astype("float32"))
    rounding, exact = (
        bw.load_model(model.fit(X, X.Ratio > 10), derived={"Ratio": "Amount / Income"})
        for model in (tree(), booster())
    )
    assert (bw.verify(rounding, X, X.Ratio > 10, epsilon=0).verdicts == "verified").all()
    with pytest.raises(bw.InputError, match="stored as float32"):
        bw.verify(exact, X, epsilon=0)


def test_a_column_that_a_step_makes_and_another_drops_still_follows_its_formula(loans):
    creation, X = pytest.importorskip("feature_engine.creation"), loans[0]

    def after(step):
        kept = make_column_transformer(("passthrough", ["Amount", "Income"]))
        return make_pipeline(step, kept, tree()).fit(X, X.Amount > 500)

    model = after(creation.MathFeatures(["Amount", "Income"], ["sum"], new_variables_names=["Total"]))
    for constraint, verdict in (("Total <= 510", "verified"), ("Amount <= 0.97 * Total", "violated")):
        result = bw.verify(model, model[0].transform(ROW), epsilon={"Amount": 200}, constraints=[constraint])
        assert result.verdicts[0] == verdict
    model = after(creation.RelativeFeatures(["Amount"], ["Term"], ["div"]))
    assert bw.verify(model, ROW, epsilon={"Amount": 20}).verdicts[0] == "verified"


@pytest.mark.parametrize("constraints", [["Amount == 500"], ["Amount <= 500", "Amount >= 500"]])
@pytest.mark.parametrize("has_domain", [False, True])
def test_constraints_that_leave_one_value_leave_nothing_to_check(loans, constraints, has_domain):
    options = {"domain": loans[0] if has_domain else None, "constraints": constraints}
    with pytest.raises(bw.InputError, match="could not fail"):
        bw.verify_invariance(loans[1], ["Amount"], **options)
    with pytest.raises(bw.InputError, match="could not fail"):
        bw.verify_monotonicity(loans[1], {"Amount": "down"}, **options)
    assert bw.verify_invariance(loans[1], ["Income"], **options).verdict == "verified"


def test_another_models_category_may_be_a_gap_to_skrub():
    skrub, draw = pytest.importorskip("skrub"), np.random.default_rng(0)
    X = pd.DataFrame({"a": draw.integers(0, 10, 300) * 1.0, "job": draw.choice(["x", "y", "?"], 300)})
    encoder = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["job"]), remainder="passthrough"
    )
    old, new = make_pipeline(encoder, tree()), make_pipeline(skrub.TableVectorizer(), tree())
    special, domain = (X.job == "?") & (X.a == 5), {"a": (0, 9), "job": ["x", "y", "?"]}
    result = bw.verify_agreement(old.fit(X, X.a > 8), new.fit(X, (X.a > 8) | special), domain=domain)
    assert set(result.witness.job) == {"?"}
    vote = VotingClassifier([("old", old), ("new", new)], voting="soft", weights=[1, 2]).fit(X, special)
    example = bw.verify(vote, X[special][:1].assign(job="x"), free=["job"]).counterexamples
    assert vote.predict(example).all()


def test_a_summary_names_the_numbers_that_one_epsilon_leaves_out(loans):
    X = loans[0]
    encoder = make_column_transformer((OneHotEncoder(), ["Term"]), remainder="passthrough")
    model = make_pipeline(encoder, tree()).fit(X, X.Term > 12)
    assert "in `free`: Term." in " ".join(str(bw.verify(model, ROW, epsilon=12).summary()).split())
    for options in ({"epsilon": {"Amount": 12}}, {"epsilon": 12, "fixed": ["Term"]}):
        assert "categories" not in str(bw.verify(model, ROW, **options).summary())


def test_a_gap_that_onnx_runtime_would_spell_otherwise_is_refused(tmp_path):
    skl2onnx = pytest.importorskip("skl2onnx")
    X = pd.DataFrame({"job": pd.Series(["x", "y", "nan"], dtype=object), "a": np.float32(1)})
    encoder = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["job"]), remainder="passthrough"
    )
    model = make_pipeline(encoder, tree()).fit(X, [0, 0, 1])
    (tmp_path / "model.onnx").write_bytes(skl2onnx.to_onnx(model, X).SerializeToString())
    rows = [X[:1].assign(job=pd.Series([gap], dtype=object)) for gap in (np.nan, pd.NA)]
    assert bw.verify(tmp_path / "model.onnx", rows[0], [1], epsilon=0).verdicts[0] == "verified"
    with pytest.raises(bw.InputError, match="'<NA>'"):
        bw.verify(tmp_path / "model.onnx", rows[1], [1], epsilon=0)


@pytest.fixture(scope="module")
def towns():
    """Only a blank town changes the label, which XGBoost does not store that it met."""
    draw = np.random.default_rng(0)
    X = pd.DataFrame({"town": pd.Categorical(draw.choice(["a", "b", None], 200)), "x": draw.random(200)})
    return X, (X.x > 0.5) | X.town.isna(), X[X.town.notna() & (X.x < 0.3)][:1]


def test_each_of_two_models_learns_the_gaps_of_like(towns):
    X, labels, row = towns
    old, new = (xgb(enable_categorical=True).fit(X, y) for y in (X.x > 0.5, labels))
    check = {"kind": "agreement", "old": old, "free": ["town"]}
    assert not bw.audit(model=new, data=row, like=X, check=[check]).passed


def test_the_gaps_of_like_outlast_another_import(towns):
    X, labels, row = towns
    steps = make_column_transformer((StandardScaler(), ["x"]), remainder="passthrough")
    fitted = make_pipeline(steps.set_output(transform="pandas"), xgb(enable_categorical=True)).fit(X, labels)
    model = bw.load_model(bw.load_model(fitted), like=X)
    assert bw.verify(model, row.astype({"x": "float32"}), free=["town"]).verdicts[0] == "violated"


def test_a_label_before_the_columns_of_like_does_not_shift_them(towns, tmp_path):
    X, labels, _ = towns
    codes = X.assign(town=X.town.cat.codes.replace(-1, np.nan))
    model = xgb(enable_categorical=True, feature_types=["c", "q"]).fit(codes.to_numpy(), labels)
    table = pd.concat([labels.astype(int).rename("y"), codes], axis=1)
    table.to_csv(tmp_path / "like.csv", index=False)
    table[table.y == 0][:1].to_csv(tmp_path / "row.csv", index=False)
    files = {"data": tmp_path / "row.csv", "like": tmp_path / "like.csv"}
    assert not bw.audit(
        model=model, **files, label="y", check=[{"kind": "robustness", "free": ["town"]}]
    ).passed


def test_a_model_of_codes_is_not_given_the_names_of_another(towns):
    X = towns[0].dropna().assign(town=lambda rows: rows.town.cat.rename_categories([12, 24]))
    old = xgb(enable_categorical=True, feature_types=["c", "q"]).fit(
        X.assign(town=X.town.cat.codes), X.town == 24
    )
    with pytest.raises(bw.ModelError, match="only their codes"):
        bw.verify_agreement(old, xgb(enable_categorical=True).fit(X, X.x > 0.5))


def test_ends_in_a_list_are_no_table_of_two_rows(loans):
    X = np.column_stack([np.arange(50) % 5 + 1, np.arange(50)])
    steps = make_column_transformer((OneHotEncoder(), [0]), remainder="passthrough")
    model = make_pipeline(steps, tree()).fit(X, X[:, 0] == 3)
    assert bw.verify_invariance(model, [0], domain=[X.min(axis=0), X.max(axis=0)]).verdict == "violated"
    turned = pl.DataFrame(loans[0].iloc[:, ::-1].to_dict("list"))
    assert (
        bw.verify_invariance(loans[1], ["Amount"], domain=[turned.min(), turned.max()]).verdict == "violated"
    )


def test_a_named_tuple_with_a_share_keeps_its_names(loans):
    reach = namedtuple("Reach", "Term Income Amount")(0, 0, "20%")
    assert bw.verify(loans[1], ROW, epsilon=reach).verdicts[0] == "violated"


def test_a_baseline_knows_the_numbers_of_an_option_that_is_a_frame(loans):
    check = {"kind": "robustness", "epsilon": pd.DataFrame([STEPS])}
    assert (
        bw.audit(model=loans[1], data=ROW, check=[check]).to_dict()["checks"][0]["stated"]["epsilon"] == STEPS
    )


@pytest.mark.parametrize("listed", [["zug"], [" Zug"], ["Bern,Zug"]])
def test_catboost_refuses_a_category_that_nothing_has(listed):
    X = pd.DataFrame({"town": ["Bern", "Zug", "Chur"] * 10, "x": np.arange(30.0)})
    model = catboost(cat_features=["town"], one_hot_max_size=5).fit(X, (X.town == "Zug") * 1)
    assert bw.verify(model, X[:1], free={"town": ["Zug"]}).verdicts[0] == "violated"
    with pytest.raises(bw.InputError, match="check its spelling"):
        bw.verify(model, X[:1], free={"town": listed})


def test_a_boolean_has_no_direction():
    X = pd.DataFrame({"owner": [False, True] * 5, "x": np.arange(10.0)})
    with pytest.raises(bw.InputError, match="list its values in `free`"):
        bw.verify(tree().fit(X, X.owner), X[:1], epsilon=1, direction={"owner": "up"})


@pytest.mark.parametrize(
    "domain",
    [
        {"Amount": (0, np.nan)},
        {"Amount": [np.nan, np.nan]},
        [[0, 0, 0], [np.nan, 99, 99]],
        [[0, 0, 0], [None, 9, 9]],
    ],
)
def test_an_end_that_is_no_number_is_not_a_gap(loans, domain):
    with pytest.raises(bw.InputError, match="end"):
        bw.verify_invariance(loans[1], ["Amount"], domain=domain)


@pytest.mark.parametrize("names", [["a", "b"], [12, 24]])
def test_codes_are_not_matched_with_an_encoders_categories(names, tmp_path):
    X = pd.DataFrame({"town": pd.Categorical(names * 20), "x": np.arange(40.0)})
    old = xgb(enable_categorical=True, feature_types=["c", "q"])
    old.fit(X.assign(town=X.town.cat.codes), X.town == names[1])
    steps = make_column_transformer((OneHotEncoder(), ["town"]), remainder="passthrough")
    with pytest.raises(bw.ModelError, match="only their codes"):
        bw.verify_agreement(old, make_pipeline(steps, tree()).fit(X, X.x > 9))
    X.to_parquet(tmp_path / "rows.parquet")
    with pytest.raises(bw.InputError, match="pass the codes"):
        bw.audit(
            model=old, data=tmp_path / "rows.parquet", check=[{"kind": "invariance", "columns": ["town"]}]
        )


def test_a_like_that_shows_nothing_is_refused(towns):
    X, labels, _ = towns
    model = xgb(enable_categorical=True).fit(X, labels)
    for like, fault in (("rows.csv", "not a path"), (X[["x"]], "lacks"), (np.zeros((3, 3)), "by position")):
        with pytest.raises(bw.InputError, match=fault):
            bw.load_model(model, like=like)


def test_catboost_covers_an_unseen_category_beside_one_that_it_never_tests():
    X = pd.DataFrame({"region": ["east", "north"] * 20, "x": np.arange(40.0)})
    fitted = catboost(cat_features=["region"]).fit(X, (X.region == "north") * 1)
    model, label = bw.load_model(fitted, like=X), fitted.predict(X[:1].assign(region="south"))[0]
    rule = f"region != {'north' if label else 'east'!r}", f"label == {1 - label}"
    assert bw.verify_rule(model, *rule).verdict == "violated"
    with pytest.raises(bw.InputError, match="check its spelling"):
        bw.verify_invariance(model, ["region"], domain={"region": ["North", "east"]})


def test_a_condition_names_a_float32_category_as_it_was_written():
    X = pd.DataFrame({"ltv": np.float32([0.5, 0.7, 0.9] * 3)})
    model = make_pipeline(OneHotEncoder(), tree()).fit(X, X.ltv == 0.7)
    assert bw.verify_rule(model, "ltv >= 0.7", "label == 0").verdict == "violated"


def test_a_model_without_names_takes_rows_and_domain_in_one_order(loans):
    X = loans[0]
    with pytest.raises(bw.InputError, match="one order"):
        bw.verify_invariance(tree().fit(X.values, X.Amount > 500), ["Amount"], rows=X, domain=X.iloc[:, ::-1])


def test_a_constraint_may_demand_that_a_ratio_is_a_gap(loans):
    raw = loans[0].assign(Amount=loans[0].Amount.mask(loans[0].index % 4 == 1))
    X = raw.assign(Ratio=raw.Amount / raw.Income)[["Term", "Ratio"]]
    model = bw.load_model(tree().fit(X, X.Ratio.isna() & (X.Term > 20)), derived={"Ratio": "Amount / Income"})
    assert (
        bw.verify_invariance(model, ["Term"], domain=raw, constraints=["isna(Amount)"]).verdict == "violated"
    )


def test_whole_values_up_to_a_constraints_end_are_tried():
    X = pd.DataFrame({"Amount": np.arange(10, 100), "Price": 110})
    model, between = LogisticRegression().fit(X, X.Amount < 50), "0.2 * Price <= Amount <= 0.8 * Price"
    options = {"domain": X, "integer": ["Amount"], "constraints": [between]}
    result = bw.verify_monotonicity(model, {"Amount": "up"}, rows=X.query("45 < Amount < 55"), **options)
    assert set(result.verdicts) == {"violated"}


def test_a_ratio_that_only_a_condition_reads_is_noticed(loans):
    X = loans[0].assign(Ratio=loans[0].Amount / loans[0].Income)
    with pytest.raises(bw.InputError, match=r"write \(Amount / Income\)"):
        bw.verify_rule(loans[1], "Ratio < 5", "label == 0", domain=X)
    assert bw.verify_rule(loans[1], "Amount / Income < 5", "label == 0", domain=X).verdict == "verified"


def test_like_shows_that_a_ratio_is_rounded(loans):
    X = pd.DataFrame({"Ratio": (loans[0].Amount / loans[0].Income).astype("float32")})
    with pytest.raises(bw.InputError, match="stored as float32"):
        bw.load_model(
            LogisticRegression().fit(X.astype(float), X.Ratio > 9),
            like=X,
            derived={"Ratio": "Amount / Income"},
        )


def test_an_onnx_export_has_no_floor_that_its_runtime_rounds_away():
    X = np.random.default_rng(0).normal(size=(2000, 1)).astype(np.float32)
    options = {"num_leaves": 2, "learning_rate": 0.15, "min_child_weight": 0}
    source = booster(**options).set_params(n_estimators=100).fit(X, (X[:, 0] > 1) * 1)
    export = onnxmltools.convert_lightgbm(source, initial_types=[("x", FloatTensorType([None, 1]))])
    assert bw.verify_rule(export, then="probability > 0", domain=X).verdict != "verified"
    margins = xgb(objective="multi:softmax").fit(X, np.digitize(X[:, 0], [-0.5, 0.5]))
    export = onnxmltools.convert_xgboost(margins, initial_types=[("x", FloatTensorType([None, 1]))])
    with pytest.raises(bw.ModelError, match="gives no probabilities"):
        bw.verify_rule(export, then="probability > 0.1", target=2)


def test_a_formula_is_compared_with_every_table_that_has_its_column(loans):
    X = loans[0].assign(Ratio=100 * loans[0].Amount / loans[0].Income)
    fitted, derived = tree().fit(X, X.Ratio > 900), {"Ratio": "Amount / Income"}
    model, check = bw.load_model(fitted, derived=derived), {"kind": "invariance", "columns": ["Term"]}
    for call in (
        lambda: bw.load_model(fitted, like=X, derived=derived),
        lambda: bw.verify_invariance(model, ["Term"], rows=loans[0], domain=X),
        lambda: bw.verify_boxes(model, X.assign(Term=12.0), X.assign(Term=36.0)),
        lambda: bw.verify_boxes(model, X, X.assign(Income=X.Income + 1)),
        lambda: bw.audit(model=fitted, data=X, derived=derived, check=[check | {"domain": "any"}]),
    ):
        with pytest.raises(bw.InputError, match="correct the formula"):
            call()


def test_an_option_by_position_does_not_drop_a_derived_column(loans):
    X = loans[0].assign(Ratio=loans[0].Amount / loans[0].Income)
    model = bw.load_model(tree().fit(X, X.Ratio > 9), derived={"Ratio": "Amount / Income"})
    assert len(bw.verify(model, X, epsilon=[0, 0, 1, 0])) == len(X)
    with pytest.raises(bw.InputError, match="which follows from"):
        bw.verify(model, X, epsilon=[0, 0, 1, 0.1])


def test_a_table_in_another_order_of_operations_is_refused_where_that_matters():
    X = pd.DataFrame({"Debt": [54.0, 53], "Income": 95.0})
    X["Share"] = X.Debt / X.Income * 100
    typed = 100 * X.Debt / X.Income
    row = int((X.Share != typed).argmax())
    training = pd.DataFrame({"Share": sorted([X.Share[row], typed[row]]) * 50})
    fitted = HistGradientBoostingClassifier(max_iter=2).fit(training, [0, 1] * 50)
    with pytest.raises(bw.InputError, match="last digits"):
        bw.verify(bw.load_model(fitted, derived={"Share": "100 * Debt / Income"}), X, epsilon={"Debt": 1})


def test_two_texts_in_a_tuple_could_be_a_range():
    X = pd.DataFrame({"grade": list("ABCDE") * 2})
    model = make_pipeline(OneHotEncoder(), tree()).fit(X, X.grade == "C")
    with pytest.raises(bw.InputError, match="could be a range"):
        bw.verify_invariance(model, ["grade"], domain={"grade": ("A", "E")})
    assert bw.verify_invariance(model, ["grade"], domain={"grade": ["A", "E"]}).verdict == "verified"
    with pytest.raises(bw.InputError, match="twice"):
        bw.verify_monotonicity(model, {"grade": list("ABCA")}, rows=X[:1], domain=X)


def test_an_end_holds_what_float32_data_makes_of_it():
    X = pd.DataFrame({"ltv": np.float32([0.7, 0.7, 0.8, 0.8] * 30), "sex": np.float32([0, 1] * 60)})
    model = booster().fit(X.astype(float), (X.ltv < 0.75) & (X.sex > 0))
    for options in ({"domain": {"ltv": [0.7, 0.7]}}, {"domain": "any", "constraints": ["ltv == 0.7"]}):
        check = {"kind": "invariance", "columns": ["sex"], **options}
        assert not bw.audit(model=model, data=X[:2], check=[check]).passed


def test_a_domain_may_list_values_of_a_column_that_only_a_condition_reads(loans):
    domain = {"Amount": (100, 400), "region": ["N", "S"]}
    assert bw.verify_rule(loans[1], "region != 'N'", "label == 0", domain=domain).verdict == "verified"


def test_a_formulas_text_must_be_spelled_as_the_table_does(loans):
    X = loans[0].assign(Job=["Fixed", "Free", "None"] * 100)
    with pytest.raises(bw.InputError, match="spell them alike"):
        bw.verify_rule(loans[1], "Job == 'fixed' or Amount < 200", "label == 0", domain=X)
    with pytest.raises(bw.InputError, match="is not one of"):
        bw.verify_rule(loans[1], "Job != 'Fixed'", "label == 0", domain={"Job": ["Fixed,Free"]})


def test_a_category_may_hold_a_formulas_text():
    X = pd.DataFrame({"is_male": [0.0, 1.0]})
    model = bw.load_model(tree().fit(X, [0, 1]), derived={"is_male": "sex == 'male'"})
    domain = {"sex": ["male", "female"]}
    assert bw.verify_invariance(model, ["sex"], domain=domain).verdict == "violated"
    assert bw.verify_rule(model, "sex == 'female'", "label == 0", domain=domain).verdict == "verified"
    assert bw.verify_rule(model, "sex != 'female'", "label == 0", domain=domain).verdict == "violated"


def test_dummies_and_whole_numbers_are_checked_in_every_table():
    X = pd.DataFrame({"b": [1.0, 0, 0], "c": [0.0, 1, 0], "x": [1.0, 1, 1.5]})
    model, check = tree().fit(X, [0, 0, 1]), {"kind": "invariance", "columns": ["b"], "domain": {"x": [0, 2]}}
    for stated, fault in (({"one_hot": [["b", "c"]]}, "exactly one"), ({"integer": ["x"]}, "not whole")):
        with pytest.raises(bw.InputError, match=fault):
            bw.audit(model=model, data=X, check=[check | stated])
        with pytest.raises(bw.InputError, match=fault):
            bw.verify_invariance(model, ["b"], rows=X[:2], domain=X, **stated)


@pytest.mark.parametrize("loss", ["Poisson", "Tweedie:variance_power=1.5"])
def test_a_plain_catboost_object_predicts_its_raw_score(loss, tmp_path):
    X, options = np.arange(20.0)[:, None], {"iterations": 3, "verbose": 0, "allow_writing_files": False}
    model = CatBoost({"loss_function": loss, **options}).fit(X, np.arange(20) // 4)
    model.save_model(str(path := tmp_path / "model.cbm"))
    from_bytes = CatBoostRegressor().load_model(blob=path.read_bytes())
    for source, expected in (
        (model, model.predict(X)),
        (path, np.exp(model.predict(X))),
        (from_bytes, from_bytes.predict(X)),
    ):
        assert bw.verify(source, X, epsilon=0, within=1).predictions == pytest.approx(expected)


def test_a_changed_bias_is_noticed():
    X = np.arange(20.0)[:, None]
    model = bw.load_model(fitted := catboost().fit(X, np.arange(20) // 10))
    bw.verify(model, X, epsilon=1)
    fitted.set_scale_and_bias(1, 0.01)
    with pytest.raises(bw.ModelError, match="load it again"):
        bw.verify(model, X, epsilon=1)


def test_a_files_first_row_and_its_decimal_commas_are_not_lost(boxwood):
    X = np.array([["north", 1.0, 1.0], ["south", 2.0, np.nan]] * 2, dtype=object)
    steps = make_column_transformer((OneHotEncoder(), [0]), remainder="passthrough")
    joblib.dump(make_pipeline(steps, tree()).fit(X, [0, 1] * 2), "plain.joblib")
    Path("plain.csv").write_text("north,1,\nsouth,2,1\n")
    options = ["--trust-pickle", "--epsilon", 0]
    assert "2 rows" in boxwood("verify", "plain.joblib", "plain.csv", "--no-header", *options).stdout
    named = pd.DataFrame({"rooms": [1.5, 2.5], "age": [1, 2]})
    steps = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["rooms"]), remainder="passthrough"
    )
    joblib.dump(make_pipeline(steps, tree()).fit(named, [0, 1]), "named.joblib")
    named.to_csv("named.csv", sep=";", decimal=",", index=False)
    assert "--decimal" in boxwood("verify", "named.joblib", "named.csv", *options).stderr
    assert boxwood("verify", "named.joblib", "named.csv", "--decimal", ",", *options).returncode == 0


def test_repeated_entries_of_a_sparse_row_are_not_added_for_xgboost():
    model = xgb().fit(sparse.csr_array(np.arange(1.0, 21)[:, None]), np.arange(20) // 10)
    with pytest.raises(bw.InputError, match="sum_duplicates"):
        bw.verify(model, sparse.csr_array(([6.0, 7.0], [0, 0], [0, 2]), shape=(1, 1)), epsilon=1)


def test_a_step_that_reads_text_gets_a_files_integers_as_integers(boxwood):
    X = pd.DataFrame({"branch": [12, 12, 7, 7], "x": [0.7, 0.99] * 2})
    hashing = make_column_transformer(
        (HashingEncoder(cols=["branch"], max_process=1), ["branch"]), remainder="passthrough"
    )
    joblib.dump(make_pipeline(hashing, tree()).fit(X, [0, 1, 0, 0]), "model.joblib")
    X[:1].to_csv("rows.csv", index=False)
    finished = boxwood(
        "verify", "model.joblib", "rows.csv", "--trust-pickle", "--epsilon", "x=0.3", "--out", "out.csv"
    )
    assert finished.returncode == 1


def test_a_step_reaches_the_multiples_that_float32_ends_stand_for():
    X = pd.DataFrame({"ltv": np.float32([0.5, 0.8, 0.9, np.nan])})
    model, step = tree().fit(X[:3], [0, 0, 1]), {"step": {"ltv": 0.1}}
    assert bw.verify(model, X[:1], epsilon=0.5, clip=(X.min(), X.max()), **step).verdicts[0] == "violated"
    gap = X[3:].astype(float)
    assert model.predict(gap) != model.predict(gap.fillna(0.9))
    assert bw.verify(model, X[3:], may_fill={"ltv": [0.5, 0.8, 0.9]}, **step).verdicts[0] == "violated"


def test_a_notch_is_no_misspelling():
    model = bw.load_model(
        tree().fit(pd.DataFrame({"edge": [0, 1]}), [0, 1]), derived={"edge": "rating == 'BBB-'"}
    )
    assert bw.verify(model, pd.DataFrame({"rating": ["BBB"]}), free=["rating"]).verdicts[0] == "violated"


def test_free_covers_the_gap_that_a_formula_tests_for():
    fitted = tree().fit(pd.DataFrame({"no_job": [0, 0, 1], "fixed": [0, 1, 0]}), [0, 0, 1])
    model = bw.load_model(fitted, derived={"no_job": "isna(job)", "fixed": "job == 'fixed'"})
    assert bw.verify(model, pd.DataFrame({"job": ["fixed"]}), free=["job"]).verdicts[0] == "violated"


def test_a_boolean_that_only_formulas_read_has_two_values_and_a_gap():
    fitted = tree().fit(pd.DataFrame({"secured": [0, 10, 20]}), [0, 0, 1])
    rows = pd.DataFrame({"owns": pd.array([True, None], dtype="boolean"), "income": 10.0})
    model = bw.load_model(fitted, derived={"secured": "owns * income"})
    assert set(bw.verify(model, rows, free=["owns"]).verdicts) == {"verified"}


def test_a_far_end_does_not_widen_the_near_one():
    model = tree().fit([[990.0], [1010.0]], [0, 1])
    assert bw.verify(model, [[1008.0]], epsilon=np.inf, clip=(1001, 1e9), step=12).verdicts[0] == "verified"


@pytest.mark.parametrize("convert", [lambda X: X, lambda X: X.to_numpy()])
def test_a_domain_takes_float32_from_like_or_from_the_data_of_an_audit(tmp_path, convert):
    X = pd.DataFrame({"ltv": np.float32([0.7, 0.7, 0.8, 0.8] * 30), "sex": np.float32([0, 1] * 60)})
    y = (X.ltv < 0.75) & (X.sex == 1)
    rows = convert(X)
    model = HistGradientBoostingClassifier(max_iter=20).fit(rows, y)
    # Its threshold lies halfway, so move it to just above float32's 0.7 and below float64's.
    for (tree,) in model._predictors:
        is_on_ltv = (tree.nodes["feature_idx"] == 0) & (tree.nodes["is_leaf"] == 0)
        tree.nodes["num_threshold"][is_on_ltv] = float(np.float32(0.7))
    assert (model.predict(rows) == y).all()
    ltv, sex = X.columns if rows is X else (0, 1)
    loaded = bw.load_model(model, like=rows)
    assert bw.verify_invariance(loaded, [sex], domain={ltv: (0.7, 1)}).verdict == "violated"
    pd.DataFrame({"ltv": [0.7, 1], "sex": [0, 1]}).to_csv(tmp_path / "domain.csv", index=False)
    check = {"kind": "invariance", "columns": [sex], "domain": tmp_path / "domain.csv"}
    assert not bw.audit(model=model, data=rows, check=[check]).passed


@pytest.mark.parametrize(
    ("constraint", "step", "wide"),
    [("a + b <= 1", None, []), ("100 * a <= 80", None, []), ("a <= b", 0.1, []), ("a <= b", None, ["b"])],
)
def test_a_constraint_that_float32_would_settle_otherwise_is_refused(constraint, step, wide):
    X = pd.DataFrame(np.float32([[0.2, 0.5], [0.1, 0.7]]), columns=["a", "b"])
    model = DecisionTreeClassifier().fit(X, [0, 1])
    assert len(bw.verify(model, X, epsilon=0.3, constraints=["a <= b", "b < 0.9"])) == 2
    with pytest.raises(bw.InputError, match="is float32, in which the constraint"):
        bw.verify(model, X.astype(dict.fromkeys(wide, float)), epsilon=0.3, step=step, constraints=constraint)


@pytest.mark.parametrize("last", [DecisionTreeClassifier(), LogisticRegression()])
def test_float32_arithmetic_is_refused_on_a_grid_for_every_kind_of_model(last):
    X = pd.DataFrame(np.float32([[0.2, 0.2], [0.7, 0.2]]), columns=["a", "b"])
    model = make_pipeline(StandardScaler(), last).fit(X, [0, 1])
    with pytest.raises(bw.InputError, match="is float32, in which the constraint"):
        bw.verify(model, X, epsilon=0.3, step=0.1, constraints=["a + b <= 1"])
