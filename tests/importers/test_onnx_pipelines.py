"""Exports as people ship them, held to brute force through a session of ONNX Runtime."""

import itertools
from functools import cache

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from catboost import CatBoostClassifier, CatBoostRegressor
from lightgbm import LGBMClassifier
from sklearn import preprocessing as steps
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from xgboost import XGBClassifier

import boxwood as bw

skl2onnx = pytest.importorskip("skl2onnx", exc_type=ImportError)

RANDOM = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "net-pay": RANDOM.integers(0, 40, 400).astype(np.float32) / 4,
        "age": RANDOM.integers(-10, 20, 400),
        "zone": RANDOM.choice([1, 2, 5], 400),
        "job": RANDOM.choice(["clerk", "chef", "café", ""], 400),
        "owns": RANDOM.random(400) < 0.5,
    }
)
SCORE = X["net-pay"] / 3 + X.age / 8 + (X.zone == 2) - (X.job == "chef") + X.owns + RANDOM.normal(0, 0.5, 400)
Y = (SCORE.rank() > 200).to_numpy(int)
ONE_HOT = steps.OneHotEncoder(handle_unknown="ignore")
ORDINAL = steps.OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
FRONTS = {
    "one-hot": [
        (make_pipeline(SimpleImputer(), steps.StandardScaler()), ["net-pay"]),
        (steps.OneHotEncoder(drop="first"), ["zone"]),
        (ONE_HOT, ["job"]),
        ("passthrough", ["age", "owns"]),
    ],
    "ordinal": [
        (steps.MinMaxScaler(clip=True), ["net-pay"]),
        (ORDINAL, ["zone"]),
        (make_pipeline(SimpleImputer(missing_values="", strategy="most_frequent"), ORDINAL), ["job"]),
        (steps.RobustScaler(), ["age"]),
    ],
    "bins": [
        (steps.KBinsDiscretizer(6, encode="onehot-dense", strategy="uniform"), ["net-pay"]),
        (steps.Binarizer(threshold=4.0), ["net-pay"]),
        (steps.TargetEncoder(), ["job"]),
        (make_pipeline(steps.MaxAbsScaler(), SelectKBest(k=2)), ["zone", "net-pay", "age"]),
        (ONE_HOT, ["age"]),
    ],
}
TREES = {
    "forest": RandomForestClassifier(7, max_depth=4, random_state=0),
    "boosting": GradientBoostingClassifier(n_estimators=10, random_state=0),
    "xgboost": XGBClassifier(n_estimators=10, max_depth=3, n_jobs=1),
    "lightgbm": LGBMClassifier(n_estimators=10, num_leaves=8, verbose=-1, n_jobs=1),
}


@cache
def register_boosters():
    from onnxmltools.convert.lightgbm.operator_converters.LightGbm import convert_lightgbm
    from onnxmltools.convert.xgboost.operator_converters.XGBoost import convert_xgboost
    from skl2onnx.common.shape_calculator import calculate_linear_classifier_output_shapes as shapes

    options = {"nocl": [True, False], "zipmap": [True, False]}
    for kind, convert in ((XGBClassifier, convert_xgboost), (LGBMClassifier, convert_lightgbm)):
        skl2onnx.update_registered_converter(kind, kind.__name__, shapes, convert, options=options)


def exported(branches, trees="boosting", rows=X, types=None):
    register_boosters()
    front = make_column_transformer(*branches, sparse_threshold=0)
    source = make_pipeline(front, TREES[trees]).fit(rows, Y)
    given = {"initial_types": types} if types else {"X": rows[:1]}
    return source, skl2onnx.to_onnx(source, target_opset={"": 17, "ai.onnx.ml": 3}, **given)


def run(proto, rows):
    """The first output, with the table's columns given to the inputs in order."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    feed, start = {}, 0
    for value in proto.graph.input:
        tensor = value.type.tensor_type
        stop, dtype = (
            start + tensor.shape.dim[1].dim_value,
            onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type),
        )
        feed[value.name], start = rows.iloc[:, start:stop].to_numpy(dtype), stop
    return np.ravel(onnxruntime.InferenceSession(proto.SerializeToString(), options).run(None, feed)[0])


def assert_matches_brute_force(proto, rows, changes, **options):
    """`changes` has, for each column that may change, all that it may become."""
    result = bw.verify(proto, rows, **options)
    moved = [
        rows.assign(**dict(zip(changes, values, strict=True)))
        for values in itertools.product(*changes.values())
    ]
    labels = run(proto, rows)
    holds = (run(proto, pd.concat(moved)).reshape(len(moved), -1) == labels).all(axis=0)
    assert 0 < holds.sum() < len(rows)
    assert result.verdicts.tolist() == np.where(holds, "verified", "violated").tolist()
    assert (run(proto, result.counterexamples[~holds]) != labels[~holds]).all()


def around(column, reach, step=1):
    return [column + shift for shift in np.arange(-reach, reach + step, step)]


@pytest.mark.parametrize(
    ("front", "trees"),
    [("one-hot", "xgboost"), ("one-hot", "forest"), ("ordinal", "lightgbm"), ("bins", "boosting")],
)
def test_a_pipeline_with_an_input_for_each_column(front, trees):
    _, proto = exported(FRONTS[front], trees)
    rows = X[:80]
    changes = {"net-pay": around(rows["net-pay"], 0.5, 1 / 16), "age": around(rows.age, 1), "job": set(X.job)}
    # An input of integers takes no fractions, so 1.9 reaches no further than 1 does.
    assert_matches_brute_force(proto, rows, changes, epsilon={"net-pay": 0.5, "age": 1.9}, free=["job"])
    if front != "bins":
        assert_matches_brute_force(proto, rows, {"zone": [1, 2, 5]}, free=["zone"])


def test_gaps_and_unseen_texts_are_read_as_the_runtime_reads_them():
    table = X.assign(job=X.job.astype(object).where(X.job != "chef", np.nan))
    _, proto = exported(FRONTS["one-hot"], rows=table.fillna({"job": "nan"}))
    rows = table[:80].copy()
    rows.loc[::7, "job"], rows.loc[1::7, "job"] = "pilot", None
    changes = {"job": [rows.job, np.nan, None], "net-pay": [rows["net-pay"], np.nan]}
    assert_matches_brute_force(proto, rows, changes, may_blank=["job", "net-pay"])
    with pytest.raises(bw.InputError, match="refuses the category 3"):
        bw.verify(proto, rows.assign(zone=3), free=["job"])
    with pytest.raises(bw.InputError, match=r"'age'.*missing"):
        bw.verify(proto, rows.assign(age=np.nan), free=["job"])


def test_inputs_of_several_columns_take_the_table_in_order():
    from skl2onnx.common.data_types import FloatTensorType, StringTensorType

    table = X[["net-pay", "age", "zone", "job"]].assign(town=np.where(X.owns, "here", "there"))
    types = [("numbers", FloatTensorType([None, 3])), ("words", StringTensorType([None, 2]))]
    branches = [(steps.StandardScaler(), [0, 1]), (ONE_HOT, [2]), (ONE_HOT, [3, 4])]
    _, proto = exported(branches, rows=table, types=types)
    rows = table[:80]
    changes = {"zone": around(rows.zone, 0.5, 0.25), "town": ["here", "there"]}
    assert_matches_brute_force(proto, rows, changes, epsilon={"zone": 0.5}, free=["town"])


def test_doubles_are_scaled_before_they_are_cast():
    from skl2onnx.sklapi import CastTransformer

    table = pd.DataFrame({"pay": X["net-pay"].astype(float) + 1e9, "age": X.age.astype(float)})
    _, proto = exported([(make_pipeline(steps.StandardScaler(), CastTransformer()), [0, 1])], rows=table)
    assert_matches_brute_force(
        proto, table[:80], {"pay": around(table.pay[:80], 1, 1 / 16)}, epsilon={"pay": 1}
    )
    with pytest.raises(bw.ModelError, match="FLOAT values, not float64"):
        bw.load_model(exported([(steps.StandardScaler(), [0, 1])], rows=table)[1])


@pytest.mark.parametrize(
    ("step", "named"),
    [(PCA(), "MatMul"), (steps.Normalizer(), "Normalizer"), (steps.PolynomialFeatures(), "before")],
)
def test_a_step_that_mixes_columns_is_refused(step, named):
    with pytest.raises(bw.ModelError, match=named):
        bw.load_model(exported([(step, [0, 1])], rows=X[["net-pay", "age"]].astype(np.float32))[1])


def test_the_release_check(boxwood):
    source, proto = exported([(ONE_HOT, ["job"]), ("passthrough", ["net-pay", "age"])], "xgboost")
    assert bw.verify_agreement(source, proto, domain=X).verdict == "verified"
    assert bw.verify_agreement(source, proto, X[:50], epsilon={"age": 2}).summary().verified == 50

    onnx.save(proto, "model.onnx")
    X[:80].rename(columns={"net-pay": "net_pay"}).to_csv("rows.csv", index=False)
    assert boxwood("verify", "model.onnx", "rows.csv", "--free", "job").returncode == 1

    # The export takes the zeros for numbers, which the sparse features left out in training.
    source[0].set_params(sparse_threshold=1.0)
    proto = skl2onnx.to_onnx(source.fit(X, Y), X[:1], target_opset={"": 17, "ai.onnx.ml": 3})
    witness = bw.verify_agreement(source, proto, domain=X).witness
    assert run(proto, witness) != source.predict(witness)


NUMBERS = X[["net-pay", "age"]].astype(float)


def from_catboost(kind, labels, tmp_path, **options):
    source = kind(
        **{"iterations": 8, "depth": 4} | options, verbose=0, allow_writing_files=False, thread_count=1
    )
    source.fit(NUMBERS, labels).save_model(str(tmp_path / "model.onnx"), format="onnx")
    return source, onnx.load(tmp_path / "model.onnx")


@pytest.mark.parametrize(
    ("labels", "options", "noted"),
    [
        (Y, {}, ""),
        (np.array(["no", "yes"])[Y], {}, ""),
        (3 * Y + 2, {}, "labels 0 and 1 for the classes 2 and 5"),
        (SCORE > 3, {"boost_from_average": True}, "reverse"),
        (Y, {"loss_function": "MultiClass"}, ""),
        (np.digitize(SCORE, [2, 3.5]), {"depth": 6}, ""),
    ],
)
def test_catboosts_own_classifier(labels, options, noted, tmp_path):
    _, proto = from_catboost(CatBoostClassifier, labels * 1 if noted else labels, tmp_path, **options)
    rows = NUMBERS[:80]
    assert_matches_brute_force(proto, rows, {"age": around(rows.age, 2, 0.25)}, epsilon={"age": 2})
    notes = " ".join(bw.load_model(proto).notes)
    assert noted in notes if noted else not notes


def test_catboosts_own_regressor(tmp_path):
    source, proto = from_catboost(CatBoostRegressor, SCORE, tmp_path)
    assert bw.verify_agreement(source, proto, domain=NUMBERS, within=1e-4).verdict == "verified"
    assert bw.verify_agreement(source, proto, domain=NUMBERS, within=0).verdict == "violated"


def test_no_witness_hangs_on_the_order_of_an_exports_sums():
    """Ten trees give 0.1 each, so their sum at a tied vote is off by a rounding."""
    noise = np.random.default_rng(1).integers(0, 2, 60)
    rows = NUMBERS[:60].astype(np.float32)
    source = RandomForestClassifier(10, random_state=0).fit(rows, noise)
    result = bw.verify_agreement(source, skl2onnx.to_onnx(source, rows[:1].to_numpy()), domain=rows)
    assert result.verdict == "unproven"
    assert "only at a near-tie" in repr(result)
