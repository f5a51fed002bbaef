"""Encoders, steps that are not mirrored, links, linear models and exported files, against brute force."""

import itertools

import category_encoders
import numpy as np
import pandas as pd
import pytest
import skops.io
from catboost import CatBoostRegressor
from lightgbm import LGBMRegressor
from oracle import assert_matches_brute_force, awkward_boxes, edges, grid
from sklearn import preprocessing
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from xgboost import XGBRegressor
from zoo import NAMED, boosting, catboost, encoded, forest, hist, lgbm, numeric_data, people, xgb

import boxwood as bw
from boxwood.importers.chains import Rewriting
from boxwood.model.steps import Step
from boxwood.model.trees import LEAF, FlatEnsemble, SourceTree

pytestmark = pytest.mark.filterwarnings("ignore")


def over_the_box(predict, rows, choices):
    """Moves x rows: age moves by up to 2, and each of the other columns takes each of its choices."""
    moves = itertools.product(range(-2, 3), *choices.values())
    tables = (rows.assign(age=rows.age + a, **dict(zip(choices, rest, strict=True))) for a, *rest in moves)
    return np.array([np.ravel(predict(table.astype(rows.dtypes))) for table in tables])


def assert_right(estimator, frame, free=(), model=None, **options):
    rows = frame[:40]
    labels = np.ravel(estimator.predict(rows))
    holds = (
        over_the_box(estimator.predict, rows, {name: frame[name].unique() for name in free}) == labels
    ).all(axis=0)
    model = bw.load_model(model or estimator, like=frame)
    result = bw.verify(model, rows, epsilon={"age": 2}, integer=["age"], free=list(free), **options)
    assert result.verdicts.tolist() == np.where(holds, "verified", "violated").tolist()
    assert not holds.all()
    assert (np.ravel(estimator.predict(result.counterexamples[~holds])) != labels[~holds]).all()


ENCODERS = [
    name
    for name in category_encoders.__all__
    if name not in ("HashingEncoder", "GLMMEncoder", "MultiHotEncoder", "CountTargetEncoder")
]


@pytest.mark.parametrize("name", ENCODERS)
def test_category_encoders(name):
    frame, labels = people()
    estimator = make_pipeline(getattr(category_encoders, name)(cols=NAMED), xgb(n_estimators=10)).fit(
        frame, labels
    )
    assert_right(estimator, frame, ["job"])
    strange = frame[:9].astype({"job": object})
    strange.loc[:2, "job"] = ["baker", None, np.nan]
    if name in ("CatBoostEncoder", "LeaveOneOutEncoder"):
        # How these encode None depends on the other rows.
        with pytest.raises(bw.BoxwoodError, match=r"on the table as given|only in some batches"):
            bw.verify(estimator, strange, epsilon=0)
        strange.loc[1, "job"] = np.nan
    assert (bw.verify(estimator, strange, epsilon=0).predictions == estimator.predict(strange)).all()


def test_a_count_encoder_that_lumps_rare_categories_is_right_or_refused():
    frame, labels = people(gaps=False)
    estimator = make_pipeline(category_encoders.CountEncoder(cols=["job"], min_group_size=60), xgb()).fit(
        frame, labels
    )
    try:
        model = bw.load_model(estimator)
    except bw.ModelError as error:
        assert "min_group_size" in str(error)
    else:
        assert set(model.columns[1].categories) >= set(frame.job)
        assert_right(estimator, frame, ["job"])


@pytest.mark.parametrize("free", [[], ["job"]], ids=len)
def test_catboost_categories_after_an_imputer(free):
    frame, labels = people()
    steps = make_column_transformer(
        (SimpleImputer(strategy="constant", fill_value="none"), ["job"]),
        (StandardScaler(), ["age", "pay"]),
        remainder="passthrough",
        verbose_feature_names_out=False,
    ).set_output(transform="pandas")
    estimator = make_pipeline(steps, catboost(cat_features=NAMED, iterations=200, learning_rate=0.1)).fit(
        frame, labels
    )
    assert_right(estimator, frame, free)
    assert_right(
        estimator,
        frame.assign(job=frame.job.where(frame.index % 2 == 0, "baker")),
        model=bw.load_model(estimator),
    )


def test_a_model_with_other_steps_in_questions_about_two_inputs():
    estimator, frame, labels = with_other_steps(xgb())
    estimator, other, rows = (
        estimator.fit(frame, labels),
        forest().fit(frame[["age", "pay"]], labels),
        frame[:30],
    )
    differ = over_the_box(lambda t: estimator.predict(t) != other.predict(t[["age", "pay"]]), rows, {}).any(
        axis=0
    )
    found = bw.verify_agreement(estimator, other, rows, epsilon={"age": 2}, integer=["age"])
    assert ((found.verdicts == "violated") == differ).all()
    with pytest.raises(bw.InputError, match="the step PCA"):
        bw.verify_monotonicity(estimator, {"age": "up"}, domain=frame)
    held = {name: [frame[name][1]] for name in ("pay", "zone", "note", "since")}
    effect = bw.largest_effect(estimator, ["age"], domain=held)
    assert np.diff(estimator.predict(effect.witness, output_margin=True)) == pytest.approx(effect.lower)


def test_target_encoder_of_three_classes():
    frame, labels = people()
    assert_right(
        encoded(preprocessing.TargetEncoder(), hist()).fit(frame, labels + (frame.age > 27)), frame, NAMED
    )


def test_a_step_that_falls_back_across_a_threshold_gets_every_crossing():
    above = np.nextafter(1.0, 2) + np.arange(3) * 2.0**-52
    step = Step(lambda x: np.where(x == above[2], 1.0, x), wobbles_in=np.float64)
    stump = SourceTree(
        np.array([0, LEAF, LEAF]),
        np.ones(3),
        np.array([1, 0, 0]),
        np.array([2, 0, 0]),
        np.zeros(3, bool),
        np.eye(3)[:, 2:],
    )
    rewriting = Rewriting(FlatEnsemble.join([stump], 1))
    rewriting.follow(0, 0, [step], (-np.inf, np.inf))
    trees = rewriting.finish()
    assert sorted(trees.threshold[trees.column == 0]) == [1.0, above[1], above[2]]


def test_a_box_is_cut_down_to_a_domain_and_leaves_out_a_hole_in_it():
    X, y = numeric_data(0)
    X += 2.5
    cut = make_pipeline(preprocessing.PowerTransformer("box-cox"), forest()).fit(X, y)
    assert (bw.minimal_adversarial(cut, X[:9]).examples > 0).all()
    with pytest.raises(bw.InputError, match="outside a step's domain"):
        bw.verify(cut, -X, epsilon=0)
    holed = make_pipeline(FunctionTransformer(np.log), forest()).fit(X, y)
    nearest = bw.minimal_adversarial(holed, X, norm=0).examples
    assert (holed.predict(nearest) != holed.predict(X)).all()
    upper = np.where([True, False, False], 0.4, X)
    flips = [
        holed.predict(np.where([True, False, False], value, X)) != holed.predict(upper)
        for value in (-1, 1e-9)
    ]
    found = bw.verify_boxes(holed, np.where([True, False, False], -1, X), upper, holed.predict(upper))
    assert ((found.verdicts == "violated") == np.any(flips, axis=0)).all() and np.any(flips)
    with pytest.raises(bw.InputError, match="undefined here"):
        bw.verify(holed, 0 * X, epsilon=1)
    line = make_pipeline(FunctionTransformer(np.log), SimpleImputer(), LogisticRegression()).fit(X, y)
    with pytest.raises(bw.InputError, match=r"reaches 0, .* `clip`"):
        bw.verify(line, X, epsilon=1)
    assert (bw.verify(holed, -X, epsilon=0.1).predictions == holed.predict(-X)).all()
    with pytest.raises(bw.InputError, match="int16"):
        bw.verify(holed, np.ceil(X).astype(np.int16), epsilon=0.1)


@pytest.mark.parametrize(
    "step",
    [
        StandardScaler(),
        preprocessing.MinMaxScaler(),
        preprocessing.RobustScaler(),
        preprocessing.PowerTransformer(),
        FunctionTransformer(np.log1p),
    ],
)
def test_float32_tables_flip_at_the_librarys_own_float(step):
    X, y = numeric_data(0)
    X = (30 + X / 7).astype(np.float32)
    # scikit-learn 1.6 fails to fit a Yeo-Johnson step on these float32 values.
    fitted_on = X.astype(np.float64) if isinstance(step, preprocessing.PowerTransformer) else X
    estimator = make_pipeline(step, lgbm()).fit(fitted_on, y)
    model = bw.load_model(estimator, like=X)
    for column, edge in [(c, e) for c in range(3) for e in edges(model, c)]:
        rows = X[:8].astype(np.float64)
        rows[:, column] = edge
        assert (model.sums(rows)[:, 0] == estimator.predict(rows.astype(np.float32), raw_score=True)).all()
    lower, upper = bw.boxes_around(X, epsilon=0.05)
    assert (
        bw.verify_boxes(estimator, lower, upper, unperturbed=X).verdicts
        == bw.verify(estimator, X, epsilon=0.05).verdicts
    ).all()


def weekday(dates):
    return dates.apply(lambda column: pd.to_datetime(column).dt.weekday)


def with_other_steps(last):
    frame, labels = people(gaps=False)
    frame["note"] = np.where(labels & (frame.index % 2), "pays on time", "late " + frame.job)
    frame["since"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(frame.index % 7 + labels, unit="D")
    steps = make_column_transformer(
        (PCA(2), ["pay", "zone"]),
        (TfidfVectorizer(), "note"),
        (FunctionTransformer(weekday), ["since"]),
        (OneHotEncoder(), ["job", "zone"]),
        (StandardScaler(), ["age"]),
    )
    return make_pipeline(steps, last), frame, labels


@pytest.mark.many_cases
@pytest.mark.parametrize(
    "last", [forest(), xgb(), LogisticRegression(), "calibrated"], ids=["forest", "xgb", "line", "folds"]
)
def test_other_steps_are_accepted_while_their_columns_stay(last):
    estimator, frame, labels = with_other_steps(lgbm() if last == "calibrated" else last)
    estimator = (CalibratedClassifierCV(estimator, cv=2) if last == "calibrated" else estimator).fit(
        frame, labels
    )
    assert_right(estimator, frame, ["job"])
    model = bw.load_model(estimator)
    nearest = bw.minimal_adversarial(model, frame[:5], fixed=["pay", "zone"], free=["job"])
    assert set(nearest.changes()["column"]) <= {"age", "job"}
    for options in ({"epsilon": 1}, {"epsilon": {"pay": 1}}, {"epsilon": 0, "free": ["zone"]}):
        with pytest.raises(bw.InputError, match="the step PCA"):
            bw.verify(model, frame, **options)
    with pytest.raises(bw.InputError, match="the step PCA"):
        bw.verify_boxes(model, *bw.boxes_around(frame, epsilon={"pay": 1}))


def test_other_steps_from_the_command_line(boxwood):
    estimator, frame, labels = with_other_steps(forest())
    skops.io.dump(estimator.fit(frame, labels), "model.skops")
    frame.to_csv("rows.csv", index=False)
    done = boxwood(
        "verify", "model.skops", "rows.csv", "--epsilon", "age=2", "--trust-pickle", "--out", "out.csv"
    )
    assert (
        pd.read_csv("out.csv").verdict.tolist()
        == bw.verify(estimator, frame, epsilon={"age": 2}).verdicts.tolist()
    ), done


def test_a_step_that_looks_at_other_rows_is_refused():
    frame, labels = people(gaps=False)
    steps = make_column_transformer(
        (FunctionTransformer(pd.DataFrame.rank), ["pay"]), ("passthrough", ["age"])
    )
    with pytest.raises(bw.ModelError, match="in another batch"):
        bw.verify(make_pipeline(steps, forest()).fit(frame, labels), frame, epsilon={"age": 1})


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("free", [[], ["job"], NAMED], ids=len)
def test_catboost_statistics_with_combinations(free, n_classes, tmp_path):
    frame, labels = people(gaps=False, n_rows=120)
    frame["owner"], labels = (
        frame.owner.map({True: "y", False: "n"}),
        labels + (frame.age > 27) * (n_classes - 2),
    )
    estimator = catboost(cat_features=[*NAMED, "owner"], iterations=200, depth=4, learning_rate=0.1).fit(
        frame, labels
    )
    for form in ("json", "cbm"):
        estimator.save_model(str(tmp_path / form), format=form)
        assert_right(estimator, frame, free, tmp_path / form)
    assert 'float_feature"' in (tmp_path / "json").read_text()
    strange = frame.assign(job=frame.job.where(frame.index % 2 == 0, "baker"))
    assert_right(estimator, strange)
    with pytest.raises(bw.InputError, match="list them in `free`"):
        bw.verify(estimator, frame[frame.job != "cook"], epsilon=0, free=["job"])


QUIET = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
LINKED = [
    *(
        XGBRegressor(n_estimators=5, objective=o, n_jobs=1)
        for o in ("count:poisson", "reg:gamma", "reg:tweedie", "reg:logistic")
    ),
    *(
        LGBMRegressor(n_estimators=5, min_child_samples=3, verbose=-1, **o)
        for o in ({"objective": "gamma"}, {"reg_sqrt": True})
    ),
    HistGradientBoostingRegressor(max_iter=5, loss="poisson", min_samples_leaf=3),
    CatBoostRegressor(iterations=5, depth=3, loss_function="Tweedie:variance_power=1.5", **QUIET),
    TransformedTargetRegressor(RandomForestRegressor(3), func=np.sqrt, inverse_func=np.square),
    TransformedTargetRegressor(XGBRegressor(n_estimators=5), transformer=preprocessing.PowerTransformer()),
    TransformedTargetRegressor(
        RandomForestRegressor(3), transformer=preprocessing.QuantileTransformer(n_quantiles=9)
    ),
]


@pytest.mark.parametrize("estimator", LINKED, ids=lambda estimator: type(estimator).__name__)
def test_ranges_are_in_the_predictions_units(estimator):
    X, y = numeric_data(0, n_classes=9)
    model = bw.load_model(estimator.fit(X, (y + 1) / 10))
    lower, upper = awkward_boxes(estimator, X[:8], np.random.default_rng(0))
    found = bw.score_ranges(model, lower, upper)
    for row, box in enumerate(zip(lower, upper, strict=True)):
        values = estimator.predict(grid(model, *box))
        assert found.lower[row] <= values.min() <= values.max() <= found.upper[row]
        assert np.allclose([found.lower[row], found.upper[row]], [[values.min()], [values.max()]], rtol=1e-5)


NUMBERS = {
    "scaled": make_pipeline(SimpleImputer(add_indicator=True), StandardScaler()),
    "curved": make_pipeline(SimpleImputer(), FunctionTransformer(np.log1p), StandardScaler()),
    "twice": make_pipeline(
        SimpleImputer(), make_union(StandardScaler(), preprocessing.KBinsDiscretizer(3, strategy="uniform"))
    ),
}


NETWORK = MLPClassifier((6,), solver="lbfgs", max_iter=60, random_state=0)


@pytest.mark.many_cases
@pytest.mark.parametrize(
    ("numbers", "last"), [("scaled", LogisticRegression()), ("curved", NETWORK), ("twice", NETWORK)]
)
def test_networks_after_table_steps(numbers, last):
    frame, labels = people()
    estimator = encoded(OneHotEncoder(), last, numbers=NUMBERS[numbers]).fit(frame, labels)
    for backend in ("auto", "z3" if numbers == "scaled" else "highs"):
        assert_right(
            estimator, frame, ["job", "zone", "owner"][: 3 if backend == "auto" else 1], backend=backend
        )
    assert_right(FixedThresholdClassifier(estimator, threshold=0.8), frame, ["zone"])

    rows = frame[:6]
    found = bw.score_ranges(
        estimator, *bw.boxes_around(rows, epsilon={"age": 2}), integer=["age"], free=["job"]
    )
    chances = over_the_box(
        lambda table: estimator.predict_proba(table)[:, 1], rows, {"job": frame.job.unique()}
    )
    assert np.allclose(
        np.array(found.probabilities)[:, :, 1], [chances.min(axis=0), chances.max(axis=0)], atol=5e-3
    )
    nearest = bw.minimal_adversarial(estimator, rows, fixed=["pay"], clip={"age": (0, 99)})
    assert (
        estimator.predict(nearest.examples[nearest.upper < 99]) != estimator.predict(rows[nearest.upper < 99])
    ).all()
    assert "bounded" not in nearest.statuses


class Session:
    def __init__(self, proto):
        self._session = pytest.importorskip("onnxruntime").InferenceSession(proto.SerializeToString())

    def predict(self, rows):
        return np.array(self._session.run(None, {"X": rows.astype(np.float32)})[0])


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("family", ["forest", "boosting", "scaled", "xgboost", "lightgbm", "categories"])
def test_onnx_trees(family, n_classes, tmp_path):
    skl2onnx, tools = (
        pytest.importorskip(name, exc_type=ImportError) for name in ("skl2onnx", "onnxmltools")
    )
    X, y = numeric_data(0, n_classes, gaps=family in ("xgboost", "lightgbm", "scaled"), n_rows=200)
    types = [("X", tools.convert.common.data_types.FloatTensorType([None, 3]))]
    if family == "xgboost":
        proto = tools.convert_xgboost(xgb().fit(X, y), initial_types=types)
    elif family in ("lightgbm", "categories"):
        X[:, 0] = 2 * X[:, 0] + 4
        fitted = lgbm(min_data_per_group=2).fit(X, y, categorical_feature=[0] * (family == "categories"))
        proto = tools.convert_lightgbm(fitted, initial_types=types)
    else:
        shallow = forest(max_depth=3)
        source = {"forest": shallow, "boosting": boosting()}.get(
            family, make_pipeline(SimpleImputer(), StandardScaler(), shallow)
        )
        proto = skl2onnx.to_onnx(source.fit(X, np.array(["a", "b", "c"])[y]), X[:1].astype(np.float32))
    (path := tmp_path / "model.onnx").write_bytes(proto.SerializeToString())
    lower, upper = awkward_boxes(path, X[:15], np.random.default_rng(0))
    assert len(set(assert_matches_brute_force(Session(proto), lower, upper, ["box", "z3"], model=path))) == 2


@pytest.mark.parametrize("flavour", ["sklearn", "xgboost"])
def test_an_mlflow_folder_and_a_threshold(flavour, boxwood, tmp_path):
    X, y = numeric_data(0)
    estimator = make_pipeline(StandardScaler(), lgbm()).fit(X, y) if flavour == "sklearn" else xgb().fit(X, y)
    (folder := tmp_path / "model").mkdir()
    if flavour == "sklearn":
        skops.io.dump(estimator, folder / "model.skops")
    else:
        estimator.save_model(folder / "model.ubj")
    entry = "pickled_model: model.skops" if flavour == "sklearn" else "data: model.ubj"
    (folder / "MLmodel").write_text(f"flavors:\n  {flavour}:\n    {entry}\n")
    np.save("rows.npy", X)
    boxwood("verify", "model", "rows.npy", "--epsilon", 0.3, "--threshold", 0.7, "--out", "out.csv")
    expected = bw.verify(FixedThresholdClassifier(estimator, threshold=0.7), X, epsilon=0.3)
    assert pd.read_csv("out.csv").verdict.tolist() == expected.verdicts.tolist()
    assert (expected.predictions != estimator.predict(X)).any()
    (folder / "MLmodel").write_text("flavors:\n  xgboost:\n    data: ../rows.npy\n")
    with pytest.raises(bw.ModelError, match="outside its folder"):
        bw.load_model(folder)
