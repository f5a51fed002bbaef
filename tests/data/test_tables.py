import io

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, OneHotEncoder, StandardScaler
from zoo import boosting, forest, hand_made, numeric_data, people, xgb

import boxwood as bw

FRAME, LABELS = people()
BOX = {"epsilon": {"age": 2, "pay": 0.3}, "free": ["job", "owner"]}


def pipeline(frame=FRAME, **encoding):
    columns = make_column_transformer(
        (OneHotEncoder(**encoding), ["job", "zone"]),
        (StandardScaler(), ["age", "pay"]),
        ("passthrough", ["owner"]),
    )
    return make_pipeline(columns, forest(max_depth=6)).fit(frame, LABELS)


MODEL = pipeline()
EXPECTED = bw.verify(MODEL, FRAME, LABELS, **BOX)


def test_columns_match_by_name_and_extras_are_carried_through():
    table = FRAME.iloc[:, ::-1].assign(id=np.arange(300) + 500, outcome=LABELS).set_axis(FRAME.index + 7)
    result = bw.verify(MODEL, table, "outcome", **BOX)
    assert (result.verdicts == EXPECTED.verdicts).all()
    assert result.to_frame()["id"].equals(table["id"])
    examples, violated = result.counterexamples, result.verdicts == "violated"
    assert examples.columns.equals(table.columns) and examples.index.equals(table.index)
    assert examples[~violated].isna().all(axis=None)
    assert examples["id"][violated].tolist() == table["id"][violated].tolist()


def test_one_epsilon_a_column_follows_the_tables_order():
    X, y = numeric_data(0)
    frame = pd.DataFrame(X, columns=list("abc"))
    result = bw.verify(forest().fit(frame, y), frame[["c", "b", "a"]], epsilon=[0, 0, 2])
    assert set(result.changes()["column"]) == {"a"}


def test_a_column_that_the_pipeline_drops_may_be_absent_or_hold_anything():
    model = pipeline(FRAME.assign(name="someone"))
    for table in (FRAME, FRAME.assign(name="another")):
        assert (bw.verify(model, table, LABELS, **BOX).verdicts == EXPECTED.verdicts).all()


def test_counterexamples_survive_a_csv_file():
    violated = EXPECTED.verdicts == "violated"
    again = pd.read_csv(io.StringIO(EXPECTED.counterexamples[violated].to_csv(index=False)))
    assert (MODEL.predict(again) != LABELS[violated]).all()


def test_a_scalar_epsilon_leaves_categories_and_booleans_alone():
    assert set(bw.verify(MODEL, FRAME, epsilon=20).changes()["column"]) == {"age", "pay"}


@pytest.mark.parametrize(("column", "value"), [("job", "cook"), ("zone", 20), ("owner", True)])
def test_bounds_may_not_differ_on_a_categorical_column(column, value):
    with pytest.raises(bw.InputError, match=f"column '{column}': the bounds differ on a categorical"):
        bw.verify_boxes(MODEL, FRAME, FRAME.assign(**{column: value}))
    with pytest.raises(bw.InputError, match=f"column '{column}': it is categorical"):
        bw.verify(MODEL, FRAME, epsilon={column: 1})


def test_verify_boxes_takes_what_boxes_around_makes():
    lower, upper = bw.boxes_around(FRAME.assign(outcome=LABELS), epsilon=BOX["epsilon"])
    assert (
        bw.verify_boxes(MODEL, lower, upper, "outcome", free=BOX["free"]).verdicts == EXPECTED.verdicts
    ).all()


def test_unseen_categories_are_treated_as_the_model_treats_them():
    rows = FRAME[:40].assign(job=["diver", "judge"] * 20)
    with pytest.raises(bw.InputError, match="row 0, column 'job': the model refuses the category 'diver'"):
        bw.verify(MODEL, rows, epsilon=0)
    lenient = pipeline(handle_unknown="ignore")
    result = bw.verify(lenient, rows, epsilon={"age": 3})
    assert (result.predictions == lenient.predict(rows)).all()
    assert set(result.counterexamples.job.dropna()) == {"diver", "judge"}


def test_none_is_not_nan_to_an_imputer():
    steps = SimpleImputer(strategy="most_frequent"), OneHotEncoder(handle_unknown="ignore"), forest()
    jobs = pd.DataFrame({"job": ["cook"] * 9 + ["clerk", "nurse", "pilot"] * 2}, dtype=object)
    model = make_pipeline(*steps).fit(jobs, jobs.job == "cook")
    rows = pd.DataFrame({"job": [None, np.nan]}, dtype=object)
    assert (
        bw.verify(model, rows, epsilon=0).predictions.tolist()
        == model.predict(rows).tolist()
        == [False, True]
    )


def test_polars_in_and_out():
    frame = pl.from_pandas(FRAME.assign(job=FRAME.job.fillna("cook")))
    model = pipeline(frame, sparse_output=False)
    result = bw.verify(model, frame.with_columns(outcome=LABELS.to_numpy()), "outcome", **BOX)
    assert (result.verdicts == bw.verify(model, frame.to_pandas(), LABELS, **BOX).verdicts).all()
    violated = result.verdicts == "violated"
    assert (model.predict(result.counterexamples.filter(violated).drop("outcome")) != LABELS[violated]).all()


@pytest.mark.parametrize("make", [forest, xgb, lambda: make_pipeline(MaxAbsScaler(), forest())])
def test_sparse_rows_are_read_as_the_library_reads_them(make):
    X, y = numeric_data(0)
    rows = sparse.csr_matrix(X)
    model = make().fit(rows, y)
    result = bw.verify(bw.load_model(model), rows, model.predict(rows), epsilon=0.6)
    violated = result.verdicts == "violated"
    assert violated.any() and not result.misclassified.any()
    assert (model.predict(result.counterexamples[violated]) != result.labels[violated]).all()


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (FRAME.drop(columns="pay"), "lacks the model's column 'pay'"),
        (FRAME.assign(age="old"), "row 0, column 'age': 'old' is not a number"),
        (pd.concat([FRAME, FRAME.age], axis=1), "'age' could be any of"),
    ],
)
def test_a_table_that_does_not_fit_names_the_column(table, message):
    with pytest.raises(bw.InputError, match=message):
        bw.verify(MODEL, table, epsilon=1)


def test_a_gap_that_the_model_refuses_names_its_place():
    with pytest.raises(bw.InputError, match="row 0, column 1: the value is missing"):
        bw.verify(boosting().fit(*numeric_data(0)), [[0, np.nan, 0]], epsilon=1)


def test_integer_columns_skip_cells_without_a_whole_number():
    model = hand_made([(0, 1.2, -1.0, (0, 1.8, 1.0, -1.0))])
    assert bw.verify(model, [[1]], epsilon=3).verdicts == "violated"
    assert bw.verify(model, [[1]], epsilon=3, integer=[0]).verdicts == "verified"
    with pytest.raises(bw.InputError, match="no whole number"):
        bw.verify_boxes(model, [[1.2]], [[1.9]], integer=[0])


def test_boxes_are_computed_in_float64():
    rows = np.array([[0.1, 0.95, np.nan]], dtype=np.float32)
    lower, upper = bw.boxes_around(rows, epsilon=0.1, clip=(0, 1))
    np.testing.assert_array_equal(lower, np.clip(rows.astype(float) - 0.1, 0, 1))
    np.testing.assert_array_equal(upper, np.clip(rows.astype(float) + 0.1, 0, 1))


@pytest.mark.parametrize(("scale", "unit"), [("iqr", 2), ("range", 4), ("std", 2.5**0.5), ({"a": 3}, 3)])
def test_scale_direction_and_clip_by_column(scale, unit):
    reference = pd.DataFrame({"b": 1.0, "a": [0, 1, 2, 3, 4, np.nan]}) if isinstance(scale, str) else None
    row = pd.DataFrame({"a": [10.0], "b": [5.0], "note": ["kept"]})
    lower, upper = bw.boxes_around(
        row,
        epsilon=0.5,
        scale=scale,
        reference=reference,
        direction={"a": "up"},
        clip={"b": (0, None)},
        fixed=["b"],
    )
    assert (lower.iloc[0].tolist(), upper.iloc[0].tolist()) == ([10, 5, "kept"], [10 + unit / 2, 5, "kept"])


@pytest.mark.parametrize("fixed", [[False, True], True])
def test_booleans_are_not_positions(fixed):
    with pytest.raises(bw.InputError, match="fixed names the column"):
        bw.boxes_around(np.eye(2), epsilon=1, fixed=fixed)
