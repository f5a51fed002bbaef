"""The set that is searched is the set that was asked for, or the call is refused."""

import json
import re
import unicodedata

import numpy as np
import pandas as pd
import polars as pl
import pytest
import skops.io
from nets import perceptron
from oracle import BACKENDS
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier
from zoo import catboost, forest, hand_made, hist, lgbm, numeric_data, xgb

import boxwood as bw

TOWNS = ["01", "02", "03", "04", "Zürich"]
X = pd.DataFrame({"income": np.repeat(np.arange(10.0), 10), "town": TOWNS * 20})
Y = (X.income > X.town.map(dict(zip(TOWNS, [1, 7, 3, 9, 5], strict=True)))).astype(int)
ENCODER = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["town"]), remainder="passthrough")
MODEL = make_pipeline(ENCODER, DecisionTreeClassifier(random_state=0)).fit(X, Y)


def verdicts(*arguments, **options):
    return bw.verify(*arguments, **{"epsilon": 0} | options).verdicts.tolist()


@pytest.mark.parametrize(
    "row",
    [
        pd.DataFrame({"x": [0.0], "smoker": pd.array([None], dtype="boolean")}),
        pd.DataFrame({"x": [0.0, 0.0], "smoker": [None, False]}),
        pd.DataFrame({"x": [0.0, 0.0], "smoker": pd.Categorical([None, False])}),
        pl.DataFrame({"x": [0.0], "smoker": pl.Series([None], dtype=pl.Boolean)}),
        np.array([[0.0, np.nan], [0.0, False]], dtype=object),
        [[0.0, np.nan], [0.0, False]],
    ],
)
@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_a_free_boolean_leaves_its_gap(row):
    frame = pd.DataFrame({"x": 0.0, "smoker": pd.array([True, False, None] * 20, dtype="boolean")})
    model = forest().fit(frame, [1, 0, 0] * 20)
    result = bw.verify(model, row, epsilon=0, free=["smoker"])
    assert result.changes(0)["to"].tolist() == [True]
    assert verdicts(model, row, free={"smoker": [False]})[0] == "verified"


@pytest.mark.parametrize(
    "make",
    [
        lambda: make_pipeline(OneHotEncoder(), forest()),
        lambda: make_pipeline(OrdinalEncoder(), forest()),
        lambda: hist(categorical_features=["job"]),
    ],
)
def test_free_covers_a_gap_that_the_model_knows(make):
    jobs = pd.DataFrame({"job": ["a", "b", np.nan] * 20})
    model = make().fit(jobs, [0, 0, 1] * 20)
    assert bw.verify(model, jobs[:1], epsilon=0, free=["job"]).changes()["to"].isna().tolist() == [True]
    assert verdicts(model, jobs[:1], free={"job": ["b"]}) == ["verified"]
    assert verdicts(model, jobs[:1], free={"job": [np.nan]}) == ["violated"]


def test_xgboost_cannot_say_whether_it_met_gaps_so_a_table_does():
    jobs = pd.DataFrame({"job": pd.Categorical(["a", "b", np.nan] * 20)})
    model = xgb(enable_categorical=True).fit(jobs, [0, 0, 1] * 20)
    assert verdicts(model, jobs[:3], free=["job"])[0] == "violated"
    assert verdicts(bw.load_model(model, like=jobs), jobs[:1], free=["job"]) == ["violated"]


def test_free_covers_the_codes_that_lightgbm_does_not_list():
    codes = pd.DataFrame({"c": [*[0, 1, 2] * 400, 7]})
    model = lgbm(max_cat_to_onehot=9, n_estimators=30).fit(codes, codes.c == 7, categorical_feature=["c"])
    result = bw.verify(model, codes[:1], epsilon=0, free=["c"])
    assert set(result.covered(0).categories["c"]) > {0, 1, 2}
    stand_in = max(bw.verify(model, codes, epsilon=0, free=["c"]).covered(0).categories["c"])
    assert np.array_equal(*model.predict_proba(pd.DataFrame({"c": [stand_in, 7]})))


def test_free_covers_the_categories_that_catboost_does_not_store():
    jobs = pd.DataFrame({"job": ["clerk", "nurse"] * 50 + list("uvwxyz") * 20})
    labels = jobs.job.isin(["clerk", "nurse"]).astype(int)
    model = catboost(cat_features=["job"], one_hot_max_size=10, depth=2).fit(jobs, labels)
    result = bw.verify(model, jobs[:2], epsilon=0, free=["job"])
    assert model.predict(result.counterexamples).tolist() == [0, 0]
    assert verdicts(model, jobs[:1], free={"job": ["nurse"]}) == ["verified"]
    assert verdicts(bw.load_model(model, like=jobs), jobs[:1], free={"job": ["nurse", "w"]}) == ["violated"]


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("listed", [["01"], ["02", "04"], ["01", "Zürich"], ["03"]])
def test_a_list_means_those_categories_and_the_rows_own(listed, backend):
    flips = np.any([MODEL.predict(X.assign(town=town)) != Y for town in listed], axis=0)
    result = bw.verify(MODEL, X, epsilon=0, free={"town": listed}, backend=backend)
    assert (result.verdicts == "violated").tolist() == flips.tolist()
    assert set(result.changes()["to"]) <= set(listed)
    assert set(result.covered(1).categories["town"]) == {"02", *listed}


@pytest.mark.parametrize("norm", ["inf", 0, 1])
def test_distances_and_ranges_keep_to_the_list(norm):
    free = {"town": ["02", "Zürich"]}
    nearest = bw.minimal_adversarial(MODEL, X, norm=norm, fixed=["income"], free=free)
    flips = np.array(verdicts(MODEL, X, free=free)) == "violated"
    assert np.isfinite(nearest.upper).tolist() == flips.tolist()
    assert set(nearest.changes()["to"]) == {"02", "Zürich"}
    ranges = bw.score_ranges(MODEL, X, X, free=free)
    assert (ranges.upper > ranges.lower).any(axis=1).tolist() == flips.tolist()


def test_options_may_be_generators():
    once = bw.minimal_adversarial(MODEL, X, free=(name for name in ["town"]), fixed=iter(["income"]))
    assert (once.upper == bw.minimal_adversarial(MODEL, X, free=["town"], fixed=["income"]).upper).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fixed": {"income": False}}, "fixed takes a list"),
        ({"fixed": pd.Series({"income": 0})}, "fixed takes a list"),
        ({"integer": {"income": False}}, "integer takes a list"),
        ({"free": {"town": True}}, "a list of values"),
        ({"free": {"town": "01"}}, "a list of values"),
        ({"free": {"town": []}}, "a list of values"),
        ({"free": {"town": ["05"]}}, "'05' is not one of"),
        ({"free": {"income": [1, 2]}}, "takes this one as a number"),
        ({"free": ["town"], "fixed": ["town"]}, "both `fixed` and `free`"),
        ({"free": ["town"], "direction": {"town": "up"}}, "not a direction"),
        ({"free": ["town"], "clip": {"town": (1, 2)}}, "not limits"),
        ({"epsilon": {"income": 5, "Income": 0}}, "twice"),
        ({"epsilon": {"income": (1, 2)}}, "must be a number"),
        ({"epsilon": {"income": True}}, "must be a number"),
        ({"clip": {"income": {-9: 0, 99: 0}}}, "a range is two numbers"),
        ({"X": X.assign(id=0)[["id", "income", "town"]], "epsilon": {0: 1}}, "use its name"),
        ({"X": X[:1].assign(town=[["01"]])}, "one category"),
        ({"epsilon": None}, "say what may change"),
        ({"scale": {"income": 0}}, "'income': its scale is 0 or left out"),
        ({"scale": {}}, "'income': its scale is 0 or left out"),
        ({"scale": "std", "reference": X.assign(income=0.1)}, "'income': its std is 0"),
        ({"X": X.assign(income=np.nan), "epsilon": {"income": 1}}, "'income': it is blank in every row"),
    ],
)
def test_an_option_that_would_be_half_read_is_refused(options, message):
    with pytest.raises(bw.InputError, match=message):
        bw.verify(MODEL, **{"X": X, "epsilon": 1} | options)


def test_a_spread_of_zero_matters_only_in_a_column_that_the_model_uses():
    frame = pd.DataFrame({"gain": [0.0] * 19 + [9.0], "age": np.arange(20.0), "unused": 1.0})
    model = forest(bootstrap=False, n_estimators=20).fit(frame, frame.gain > 0)
    for call in (bw.minimal_adversarial, lambda *rows, **options: bw.verify(*rows, epsilon=1, **options)):
        with pytest.raises(bw.InputError, match=r"'gain': its iqr is 0.*`fixed`"):
            call(model, frame, scale="iqr")
        assert set(call(model, frame, scale="iqr", fixed="gain").changes()["column"]) <= {"age"}


def test_a_scaled_column_moves_past_the_float32_maximum():
    model = make_pipeline(StandardScaler(), forest()).fit(
        [[1.0], [2.0], [1e40], [2e40]] * 5, [0, 0, 1, 1] * 5
    )
    for epsilon in (1e41, np.inf):
        assert model.predict(bw.verify(model, [[1.0]], epsilon=epsilon).counterexamples) == 1


def test_an_infinite_value_moves_by_an_infinite_epsilon():
    assert (
        verdicts(hand_made([(0, 0.5, -1.0, 1.0)]), [[np.inf], [-np.inf]], epsilon=np.inf) == ["violated"] * 2
    )


def test_summaries_count_gaps_and_unseen_categories(boxwood):
    rows = X[:6].assign(income=[np.nan, np.nan, 1, 2, 3, 4], town=["x", "y", "x", "01", "01", "01"])
    lower, upper = bw.boxes_around(rows, epsilon=1)
    for result in (
        bw.verify(MODEL, rows, epsilon=1),
        bw.minimal_adversarial(MODEL, rows),
        bw.score_ranges(MODEL, lower, upper),
        bw.compare_backends(MODEL, lower, upper, backends=["box"]),
    ):
        assert "In 2 rows a gap kept a column from moving." in repr(result)
        assert "The rows hold 2 unseen categories." in repr(result)
    assert bw.verify(MODEL, rows, epsilon=0).summary().held_by_gaps == 0
    skops.io.dump(MODEL, "model.skops")
    rows.to_csv("rows.csv", index=False)
    summary = json.loads(boxwood("verify", "model.skops", "rows.csv", "--epsilon", 1, "--json").stdout)[
        "summary"
    ]
    assert (summary["held_by_gaps"], summary["unseen_categories"]) == (2, 2)


MANGLED = ["1", 1, 1.0, unicodedata.normalize("NFD", "Zürich"), "Zürich".encode().decode("cp1252")]


@pytest.mark.parametrize("town", MANGLED)
def test_a_mangled_category_does_not_pass_as_unseen(town):
    with pytest.raises(bw.InputError, match="spell it that way"):
        bw.verify(MODEL, X[:1].assign(town=pd.Series([town], dtype=object)), epsilon=1)


@pytest.mark.parametrize("town", ["1", 1, *MANGLED[3:]])
def test_nor_for_catboost_which_knows_only_hashes(town):
    model = catboost(cat_features=["town"], one_hot_max_size=9).fit(X, X.town.isin(["01", "Zürich"]) * 1)
    with pytest.raises(bw.InputError, match="spell it that way"):
        bw.verify(model, X[:1].assign(town=pd.Series([town], dtype=object)), epsilon=1)


def test_catboost_hashes_true_as_1(tmp_path):
    frame = pd.DataFrame({"member": [True, False] * 20})
    catboost(cat_features=["member"]).fit(frame, frame.member * 1).save_model(
        str(tmp_path / "m.json"), format="json"
    )
    result = bw.verify(tmp_path / "m.json", frame[:2], epsilon=0, free=["member"])
    assert (result.predictions.tolist(), result.changes()["to"].tolist()) == ([1, 0], [False, True])


def test_a_sum_of_catboost_models(tmp_path):
    from catboost import sum_models, to_classifier

    rows, labels = numeric_data(0)
    model = to_classifier(sum_models([catboost(random_seed=seed).fit(rows, labels) for seed in (0, 1)]))
    assert (bw.verify(model, rows, epsilon=0).predictions == model.predict(rows)).all()


def test_a_boxs_centre_is_not_its_row():
    upper = X.assign(income=X.income + 6)
    with_rows = bw.verify_boxes(MODEL, X, upper, Y, unperturbed=X)
    without = bw.verify_boxes(MODEL, X, upper, Y)
    assert with_rows.verdicts.tolist() == without.verdicts.tolist()
    assert not with_rows.misclassified.any() and not without.misclassified.any()
    assert "misclassified" not in repr(without)
    assert with_rows.changes()["from"].tolist() == X.income[with_rows.verdicts == "violated"].tolist()
    assert without.changes()["from"].isna().all()
    assert without.changes()["to"].tolist() == without.counterexamples.income.dropna().tolist()


def test_the_command_takes_lists_and_unperturbed_rows(boxwood):
    skops.io.dump(MODEL, "model.skops")
    X.to_csv("rows.csv", index=False)
    X.assign(income=X.income + 1).to_csv("upper.csv", index=False)
    words = "verify model.skops --lower rows.csv --upper upper.csv --unperturbed rows.csv --json"
    rows = json.loads(boxwood(*words.split(), "--free", "town=02", "--free", "town=04").stdout)["rows"]
    expected = verdicts(MODEL, X, epsilon=1, direction={"income": "up"}, free={"town": ["02", "04"]})
    assert [row["verdict"] for row in rows] == expected


def test_boxes_around_numbers_that_are_held_as_objects_or_text():
    lower, _ = bw.boxes_around(X.astype({"income": object}), epsilon=1)
    assert lower.income.tolist() == (X.income - 1).tolist()
    with pytest.raises(bw.InputError, match="'income': the bounds hold text"):
        bw.verify_boxes(MODEL, *bw.boxes_around(X.astype({"income": str}), epsilon=1))


def test_sparse_boxes_and_references_keep_xgboosts_gaps():
    dense, labels = numeric_data(0)
    rows, blanked = sparse.csr_matrix(dense), np.where(dense == 0, np.nan, dense)
    model = xgb().fit(rows, labels)
    with pytest.raises(bw.InputError, match="model="):
        bw.boxes_around(rows, epsilon=1)
    ours = bw.boxes_around(rows, epsilon=1, scale="std", reference=rows, model=model)
    np.testing.assert_array_equal(ours, bw.boxes_around(blanked, epsilon=1, scale="std"))
    np.testing.assert_array_equal(
        bw.boxes_around(rows, epsilon=0, model=forest().fit(rows, labels))[0], dense
    )


def test_lightgbm_takes_a_frame_by_position():
    frame = pd.DataFrame(numeric_data(0)[0], columns=list("abc"))
    model = lgbm().fit(frame, frame.a > 0)
    with pytest.raises(bw.InputError, match="by position"):
        bw.verify(model, frame[["b", "a", "c"]].assign(b=frame.a), epsilon=1)


def test_an_imputer_would_cut_its_fill_to_an_integer():
    imputer = SimpleImputer(missing_values=-1, strategy="most_frequent")
    model = make_pipeline(imputer, DecisionTreeClassifier()).fit([[2], [2.5], [2.5], [-1]], [0, 1, 1, 1])
    with pytest.raises(bw.InputError, match="cut its fill"):
        bw.verify(model, np.array([[-1]]), epsilon=0)


def test_any_other_way_in_which_a_table_changes_predict_stops_the_call():
    rows, labels = numeric_data(0)
    model = forest().fit(rows, labels)
    own = model.predict
    model.predict = lambda given: own(given) ^ (np.asarray(given).dtype == np.float32)
    with pytest.raises(bw.InputError, match=r"row 0: .* computes something else on the table as given"):
        bw.verify(model, rows.astype(np.float32), epsilon=0)


def test_the_users_rows_are_not_written_to():
    rows, labels = numeric_data(0)
    model = make_pipeline(StandardScaler(copy=False), forest()).fit(pd.DataFrame(rows.copy()), labels)
    frame = pd.DataFrame(rows.copy())
    bw.verify(model, frame, epsilon=1)
    np.testing.assert_array_equal(frame, rows)


def test_a_report_moves_no_column_that_it_calls_fixed(tmp_path):
    bw.write_report(MODEL, X, epsilon=0, free=["town"], out=tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert set(re.findall(r"(\w+) \S+ (?:→|\\u2192)", page)) == {"town"}


class Silent:
    name = "silent"

    def accepts(self, query):
        return True

    def solve(self, query, deadline):
        return bw.Answer(bw.Status.UNKNOWN, reason="no answer")


@pytest.mark.parametrize("norm", ["inf", 0, 1, 2])
def test_a_lower_bound_comes_only_from_the_backend_that_was_named(norm):
    rows, labels = numeric_data(0)
    result = bw.minimal_adversarial(
        forest().fit(rows, labels), rows[:9], norm=norm, presolve=False, backend=Silent()
    )
    assert not result.lower.any()


def test_so_does_a_networks():
    network, rows = perceptron()
    assert not bw.minimal_adversarial(network, rows[:3], presolve=False, backend=Silent()).lower.any()


def test_lightgbm_rounds_an_integer_array_beside_category_codes_too():
    rows = np.c_[np.arange(60) % 3, 2**24 + np.arange(60)]
    model = lgbm().fit(rows.astype(float), np.arange(60) > 30, categorical_feature=[0])
    with pytest.raises(bw.InputError, match=r"beyond 2\*\*24"):
        bw.verify(model, rows, epsilon=0)


def with_gaps(gap):
    jobs = pd.DataFrame({"job": pd.Series(["a", "b", gap] * 20, dtype=object)})
    return make_pipeline(OneHotEncoder(handle_unknown="ignore"), forest()).fit(jobs, jobs.job.isna()), jobs


def test_a_gap_in_a_file_or_an_option_is_the_gap_that_the_encoder_knows(boxwood):
    model, jobs = with_gaps(None)
    skops.io.dump(model, "model.skops")
    jobs[:3].to_parquet("rows.parquet")
    rows = json.loads(boxwood("verify", "model.skops", "rows.parquet", "--free", "job=", "--json").stdout)[
        "rows"
    ]
    assert [(row["prediction"], row["verdict"]) for row in rows[1:]] == [
        (False, "violated"),
        (True, "verified"),
    ]


def test_an_example_keeps_its_gap_in_the_users_container():
    model, jobs = with_gaps(None)
    for rows in (jobs[:2].astype("category"), pl.DataFrame({"job": ["a", "b"]})):
        assert model.predict(bw.verify(model, rows, epsilon=0, free=["job"]).counterexamples).all()
    assert verdicts(with_gaps(np.nan)[0], pl.DataFrame({"job": ["a"]}), free=["job"]) == ["verified"]


def test_free_covers_what_an_encoder_was_not_told_of_and_what_an_indicator_knows():
    jobs = with_gaps(np.nan)[1]
    told = make_pipeline(OneHotEncoder(categories=[["a", "b"]], handle_unknown="ignore"), forest())
    assert verdicts(told.fit(jobs, jobs.job.isna()), jobs[:1], free=["job"]) == ["violated"]
    flags = pd.DataFrame({"s": pd.array([True, False, None] * 20, dtype="boolean")})
    marked = make_pipeline(SimpleImputer(add_indicator=True), forest()).fit(flags, flags.s.isna())
    assert (
        verdicts(marked, flags[:1], free=["s"])
        == verdicts(marked, flags[:1], free={"s": [None]})
        == ["violated"]
    )


def test_a_listed_code_may_be_text():
    codes = pd.DataFrame({"c": np.arange(800) % 8})
    model = lgbm(max_cat_to_onehot=9).fit(codes, codes.c == 7, categorical_feature=["c"])
    assert verdicts(model, codes[:1], free={"c": ["07"]}) == ["violated"]


@pytest.mark.parametrize("jobs", [[" clerk", " nurse"], [True, False], ["01", "02"], [2**53 + 1, 2**53 + 5]])
def test_a_csv_file_gives_catboost_the_categories_that_it_knows(jobs, boxwood):
    frame = pd.DataFrame({"x": 0.5 * np.arange(40), "job": jobs * 20})
    for labels in ([0, 1] * 20, [1, 0] * 20):
        catboost(cat_features=["job"]).fit(frame, labels).save_model("model.cbm")
        frame.assign(y=labels).to_csv("rows.csv", index=False)
        assert boxwood("verify", "model.cbm", "rows.csv", "--label", "y", "--epsilon", 0).returncode == 0


def test_unperturbed_rows_count_for_gaps_and_for_sparse_arithmetic():
    jobs = pd.DataFrame({"job": pd.Categorical(["a", "b", np.nan] * 20)})
    model, bounds = xgb(enable_categorical=True).fit(jobs, [0, 0, 1] * 20), jobs.iloc[[0, 0]]
    assert (
        bw.verify_boxes(model, bounds, bounds, unperturbed=jobs[1:3], free=["job"]).verdicts[0] == "violated"
    )
    rows, labels = sparse.csr_matrix(numeric_data(0)[0]), numeric_data(0)[1]
    model = make_pipeline(StandardScaler(with_mean=False), forest()).fit(rows, labels)
    result = bw.verify_boxes(model, *bw.boxes_around(rows, epsilon=0.3, model=model), unperturbed=rows)
    assert result.verdicts.tolist() == verdicts(model, rows, epsilon=0.3)
