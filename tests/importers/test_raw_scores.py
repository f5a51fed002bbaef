"""Boosters with any loss, models with several outputs, isolation forests and LightGBM's dumps."""

import json
from functools import partial

import numpy as np
import pandas as pd
import pytest
import skops.io
import xgboost
from catboost import CatBoostClassifier, CatBoostRanker, CatBoostRegressor
from lightgbm import LGBMClassifier, LGBMRanker, LGBMRegressor
from nets import chain, run
from oracle import assert_matches_brute_force, awkward_boxes, grid
from scipy import sparse
from sklearn.ensemble import ExtraTreesRegressor, IsolationForest, RandomForestClassifier
from sklearn.multioutput import MultiOutputRegressor
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor
from xgboost import XGBClassifier, XGBRanker, XGBRegressor
from zoo import numeric_data

import boxwood as bw
from boxwood.importers import model_for_target

X, GRADES = numeric_data(0, 3, gaps=True)
FULL = np.nan_to_num(X)
LABELS, TIMES, QUERIES = 1 * (GRADES > 0), GRADES + 1.0, np.arange(len(X)) // 10
TARGETS = np.column_stack([TIMES, FULL[:, 2], FULL[:, 1] ** 2])
XGB = {"n_estimators": 3, "max_depth": 2, "n_jobs": 1}
LGBM = {"n_estimators": 3, "num_leaves": 4, "min_child_samples": 3, "n_jobs": 1, "verbose": -1}
CAT = {"iterations": 3, "depth": 2, "thread_count": 1, "verbose": 0, "allow_writing_files": False}
SORTS_QUANTILES = tuple(map(int, xgboost.__version__.split(".")[:2])) >= (3, 4)


pytestmark = pytest.mark.filterwarnings(
    "ignore:Cannot compute class prob", "ignore:Failed to optimize method"
)


def squared(truth, raw):
    truth = np.eye(raw.shape[1])[truth.astype(int)] if raw.ndim == 2 else truth
    return raw - truth, np.ones_like(raw)


class Squared:
    def calc_ders_range(self, raw, truth, weights):
        return [(2 * truth[i] - 1 - raw[i], -1.0) for i in range(len(raw))]


def custom_catboost(kind, metric):
    return kind(loss_function=Squared(), eval_metric=metric, learning_rate=1, **CAT).fit(X, LABELS)


def aft():
    rows = xgboost.DMatrix(X, label_lower_bound=TIMES, label_upper_bound=TIMES + 1)
    return xgboost.train({"objective": "survival:aft", "max_depth": 2, "nthread": 1}, rows, 3)


def predict(estimator, rows, target=None):
    found = estimator.predict(xgboost.DMatrix(rows) if isinstance(estimator, xgboost.Booster) else rows)
    return found if target is None else found[:, target]


def files_of(estimator, folder):
    booster, path = getattr(estimator, "booster_", None), folder / "model.json"
    if booster is not None:
        booster.save_model(folder / "model.txt")
        path.write_text(json.dumps(booster.dump_model()))
        return [folder / "model.txt", path]
    if type(estimator).__name__.startswith("CatBoost"):
        estimator.save_model(path, format="json")
        estimator.save_model(folder / "model.cbm")
        return [path, folder / "model.cbm"]
    if hasattr(estimator, "save_model"):
        estimator.save_model(path)
        return [path]
    return []


def assert_ranges_are_true(estimator, source, target=None, rows=X[:4]):
    model = bw.load_model(source, target=target)
    ranges = bw.score_ranges(model, rows - 0.8, rows + 0.8)
    truth = [predict(estimator, grid(model, row - 0.8, row + 0.8), target) for row in rows]
    lowest, highest = (np.array([end(values) for values in truth]) for end in (np.min, np.max))
    assert model.classes is None
    assert (lowest < highest).any()
    assert (ranges.lower.ravel() <= lowest).all() and (highest <= ranges.upper.ravel()).all()
    assert ranges.lower.ravel() == pytest.approx(lowest, abs=1e-4)
    assert ranges.upper.ravel() == pytest.approx(highest, abs=1e-4)
    assert (f"target={target}" in str(ranges)) == (target is not None)


RAW = {
    "xgboost custom": lambda: XGBRegressor(objective=squared, **XGB).fit(X, TIMES),
    "xgboost ndcg": lambda: XGBRanker(**XGB).fit(X, GRADES, qid=QUERIES),
    "xgboost map": lambda: XGBRanker(objective="rank:map", min_child_weight=0, **XGB).fit(
        X, LABELS, qid=QUERIES
    ),
    "xgboost cox": lambda: XGBRegressor(objective="survival:cox", **XGB).fit(X, TIMES),
    "xgboost aft": aft,
    "lightgbm custom": lambda: LGBMRegressor(objective=squared, **LGBM).fit(X, TIMES),
    "lightgbm custom classifier": lambda: LGBMClassifier(objective=squared, **LGBM).fit(X, LABELS),
    "lightgbm lambdarank": lambda: LGBMRanker(**LGBM).fit(X, GRADES, group=[10] * 6),
    "lightgbm ranking forest": lambda: LGBMRanker(
        objective="rank_xendcg", boosting_type="rf", subsample=0.8, subsample_freq=1, **LGBM
    ).fit(X, GRADES, group=[10] * 6),
    "catboost custom": partial(custom_catboost, CatBoostRegressor, "RMSE"),
    "catboost ranker": lambda: CatBoostRanker(**CAT).fit(X, LABELS, group_id=QUERIES),
    "catboost cox": lambda: CatBoostRegressor(loss_function="Cox", **CAT).fit(X, TIMES),
    "catboost aft": lambda: CatBoostRegressor(loss_function="SurvivalAft", **CAT).fit(
        X, np.c_[TIMES, TIMES + 1]
    ),
}


@pytest.mark.parametrize("name", RAW)
def test_a_booster_is_a_regressor_of_what_it_predicts(name, tmp_path):
    estimator = RAW[name]()
    for source in (estimator, *files_of(estimator, tmp_path)):
        assert_ranges_are_true(estimator, source)


CLASSIFIERS = {
    "xgboost custom": lambda: XGBClassifier(objective=squared, base_score=0.5, learning_rate=1, **XGB).fit(
        X, LABELS
    ),
    "xgboost custom, three classes": lambda: XGBClassifier(objective=squared, **XGB).fit(X, GRADES),
    "xgboost ranking": lambda: XGBClassifier(objective="rank:pairwise", learning_rate=1, **XGB).fit(
        X, LABELS
    ),
    "xgboost reg:logistic": lambda: XGBClassifier(objective="reg:logistic", **XGB).fit(X, LABELS),
    "catboost custom": partial(custom_catboost, CatBoostClassifier, "Logloss"),
    "catboost focal": lambda: CatBoostClassifier(
        loss_function="Focal:focal_alpha=0.5;focal_gamma=2", **CAT
    ).fit(X, LABELS),
}


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_a_wrapper_that_predicts_labels_stays_a_classifier(name, tmp_path):
    estimator = CLASSIFIERS[name]()
    files = files_of(estimator, tmp_path)
    if name == "catboost custom":
        assert "For labels, pass the classifier" in bw.load_model(files.pop()).notes[0]
        assert bw.load_model(files.pop()).classes is None
        estimator.set_probability_threshold(0.6)
    boxes = awkward_boxes(estimator, X[:20], np.random.default_rng(0))
    for source in (estimator, *files):
        assert len(set(assert_matches_brute_force(estimator, *boxes, ["box"], source))) == 2


SEVERAL = {
    "xgboost": lambda: XGBRegressor(num_parallel_tree=2, **XGB).fit(X, TARGETS),
    "xgboost dart": lambda: XGBRegressor(booster="dart", rate_drop=0.5, **XGB).fit(X, TARGETS),
    "xgboost vector leaves": lambda: XGBRegressor(multi_strategy="multi_output_tree", **XGB).fit(X, TARGETS),
    "xgboost poisson": lambda: (
        XGBRegressor(objective="count:poisson", **XGB).fit(X, abs(TARGETS)).get_booster()
    ),
    "lightgbm custom": lambda: LGBMClassifier(objective=squared, **LGBM).fit(X, GRADES),
    "catboost": lambda: CatBoostRegressor(loss_function="MultiRMSE", **CAT).fit(X, TARGETS),
    "catboost quantiles": lambda: CatBoostRegressor(
        loss_function="MultiQuantile:alpha=0.2,0.5,0.8", **CAT
    ).fit(X, TIMES + FULL[:, 1]),
    "forest": lambda: ExtraTreesRegressor(3, max_depth=3, random_state=0).fit(X, TARGETS),
    "pipeline": lambda: make_pipeline(StandardScaler(), DecisionTreeRegressor(max_depth=4)).fit(X, TARGETS),
    "a model each": lambda: MultiOutputRegressor(XGBRegressor(**XGB)).fit(X, TARGETS),
    "a linked model each": lambda: MultiOutputRegressor(LGBMRegressor(objective="poisson", **LGBM)).fit(
        X, abs(TARGETS)
    ),
}


@pytest.mark.parametrize("name", SEVERAL)
def test_target_picks_one_output(name, tmp_path):
    estimator = SEVERAL[name]()
    for source in (estimator, *files_of(estimator, tmp_path)):
        with pytest.raises(bw.ModelError, match="from 0 to 2, with load_model's target="):
            bw.load_model(source)
        for target in (0, 2):
            assert_ranges_are_true(estimator, source, target)


def test_xgboost_quantiles_are_read_only_where_they_are_not_sorted(tmp_path):
    estimator = XGBRegressor(objective="reg:quantileerror", quantile_alpha=[0.4, 0.6], **XGB).fit(
        X, TIMES + FULL[:, 1]
    )
    (path,) = files_of(estimator, tmp_path)
    if not SORTS_QUANTILES:
        assert_ranges_are_true(estimator, estimator, 1)
        assert "sort a row's quantiles" in bw.load_model(path, target=1).notes[0]
        path.write_text(json.dumps(json.loads(path.read_text()) | {"version": [3, 4, 0]}))
    with pytest.raises(bw.ModelError, match="each depends on the others"):
        bw.load_model(path, target=1)


def test_only_the_mean_of_catboosts_uncertainty_is_read():
    estimator = CatBoostRegressor(loss_function="RMSEWithUncertainty", **CAT).fit(X, TIMES)
    assert_ranges_are_true(estimator, estimator, 0)
    with pytest.raises(bw.ModelError, match="variance"):
        bw.load_model(estimator, target=1)


@pytest.mark.parametrize("threshold", [None, 0.3])
@pytest.mark.parametrize("kind", ["forest", "xgboost"])
def test_target_picks_one_of_several_labels(kind, threshold):
    if kind == "forest":
        estimator = RandomForestClassifier(3, max_depth=3, random_state=0).fit(
            X, np.c_[GRADES, FULL[:, 1] > 0]
        )
    else:
        estimator = XGBClassifier(**XGB).fit(X, np.c_[LABELS, FULL[:, 1] > 0])

    def label(rows):
        if threshold is None:
            return estimator.predict(rows)[:, 1]
        probabilities = estimator.predict_proba(rows)
        return (probabilities[1] if kind == "forest" else probabilities)[:, 1] >= threshold

    model, rows = bw.load_model(estimator, target=1, threshold=threshold), X[:20]
    holds = [len(set(label(grid(model, row - 0.6, row + 0.6)))) == 1 for row in rows]
    assert (bw.verify(model, rows, epsilon=0.6).verdicts == "verified").tolist() == holds
    assert len(set(holds)) == 2
    with pytest.raises(bw.ModelError, match="target="):  # a call's own target is a class here
        model_for_target(estimator, rows, 1)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("kind", ["perceptron", "onnx"])
def test_target_picks_one_output_of_a_network(kind):
    normal = np.random.default_rng(0).normal
    if kind == "onnx":
        network = chain([1, 3], ("MatMul", normal(size=(3, 4))), ("Relu",), ("MatMul", normal(size=(4, 3))))
        outputs = partial(run, network)
    else:
        network = MLPRegressor(hidden_layer_sizes=4, max_iter=5, random_state=0).fit(FULL, TARGETS)
        outputs = network.predict
    row, steps = FULL[:1], np.linspace(-1, 1, 201)[:, None] * [1, 0, 0]
    reach = np.abs(outputs(row + steps)[:, 2] - outputs(row)[0, 2]).max()
    ask = partial(bw.verify, bw.load_model(network, target=2), row, epsilon=[1, 0, 0])
    assert [ask(within=share * reach).verdicts[0] for share in (0.98, 1.02)] == ["violated", "verified"]


@pytest.mark.parametrize(
    ("make", "target", "message"),
    [
        (SEVERAL["forest"], 3, "from 0 to 2"),
        (SEVERAL["forest"], -1, "counted from 0"),
        (SEVERAL["forest"], True, "counted from 0"),
        (RAW["xgboost cox"], 0, "with several outputs, not for this XGBRegressor"),
        (CLASSIFIERS["xgboost custom, three classes"], 1, "with several outputs"),
        (lambda: bw.load_model(SEVERAL["forest"](), target=0), 1, "loaded already"),
        (lambda: chain([1, 3], ("Relu",), ("Softmax",)), 1, "plain output"),
    ],
)
def test_a_target_that_picks_nothing_is_refused(make, target, message):
    with pytest.raises(bw.BoxwoodError, match=message):
        bw.load_model(make(), target=target)


def test_a_calls_target_picks_an_output_or_is_handed_back(tmp_path):
    estimator = SEVERAL["xgboost"]()
    for source in (estimator, *files_of(estimator, tmp_path)):
        model, left = model_for_target(source, X, 1)
        assert left is None and (model.replay(X) == estimator.predict(X)[:, 1]).all()
    assert model_for_target(CLASSIFIERS["xgboost custom"](), X, 1)[1] == 1


def test_commands_and_audits_pick_an_output(boxwood, tmp_path):
    rows = pd.DataFrame(FULL, columns=list("abc"))
    rows.to_csv("rows.csv", index=False)
    skops.io.dump(DecisionTreeRegressor().fit(rows, np.c_[rows.a, -rows.a]), "model.skops")
    words = ("verify", "model.skops", "rows.csv", "--epsilon", "0.1", "--within", "5")
    assert "--output-index" in boxwood(*words).stderr
    assert "target=1" in boxwood(*words, "--output-index", 1).stdout
    check = '[[check]]\nkind = "monotonicity"\ndirections = { a = "up" }'
    for index in (0, 1):
        audit = f'model = "model.skops"\ndata = "rows.csv"\noutput_index = {index}\n{check}'
        (tmp_path / "audit.toml").write_text(audit)
        assert boxwood("audit", "audit.toml", "--overwrite").returncode == index


@pytest.mark.parametrize(
    "options", [{}, {"max_features": 2, "contamination": 0.3}, {"bootstrap": True, "contamination": 0.5}]
)
@pytest.mark.parametrize("training", [X, FULL[:41]], ids=["gaps", "no gaps"])
def test_an_isolation_forest_keeps_its_own_cut(options, training):
    forest = IsolationForest(n_estimators=4, max_samples=16, random_state=0, **options).fit(training)
    boxes = awkward_boxes(forest, X[:20], np.random.default_rng(0))
    assert len(set(assert_matches_brute_force(forest, *boxes, ["box"]))) == 2
    if options and training is not X:  # a row lies exactly on the cut
        rows = training[forest.decision_function(training) == 0]
        assert len(rows)
        assert_matches_brute_force(forest, rows - 1e-9, rows + 1e-9, ["box"])


def test_an_isolation_forests_score_rises_with_score_samples(tmp_path):
    forest = IsolationForest(n_estimators=4, max_samples=16, random_state=0).fit(FULL)
    skops.io.dump(forest, tmp_path / "model.skops")
    model, row = bw.load_model(tmp_path / "model.skops"), FULL[:1]
    ranges, scores = (
        bw.score_ranges(model, row, epsilon=1),
        forest.score_samples(grid(model, row[0] - 1, row[0] + 1)),
    )
    assert -(2 ** -np.r_[ranges.lower[0, -1], ranges.upper[0, -1]]) == pytest.approx(
        [scores.min(), scores.max()]
    )
    pair = np.asarray(bw.verify_monotonicity(forest, {0: "up"}, domain=FULL).witness)
    assert np.diff(forest.score_samples(pair[np.argsort(pair[:, 0])]))[0] < 0
    dense, thin = (bw.verify(forest, rows, epsilon=0.5).verdicts for rows in (FULL, sparse.csr_matrix(FULL)))
    assert dense.tolist() == thin.tolist()


def test_an_isolation_forest_with_a_new_cut_must_be_loaded_again():
    model = bw.load_model(forest := IsolationForest(n_estimators=4, random_state=0).fit(X))
    forest.offset_ += 1e-9
    with pytest.raises(bw.ModelError, match="has changed"):
        bw.verify(model, X, epsilon=0.1)


def dumped(booster, folder, **options):
    (folder / "dump.json").write_text(json.dumps(booster.dump_model(**options)))
    return folder / "dump.json"


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"zero_as_missing": True},
        {"use_missing": False, "sigmoid": 2},
        {"boosting_type": "rf", "subsample": 0.7, "subsample_freq": 1},
        {"min_child_samples": 100},
    ],
)
def test_a_lightgbm_dump_predicts_as_its_model(options, tmp_path):
    labels = np.isnan(X[:, 0]) | (X[:, 1] > 0) if "sigmoid" in options or not options else GRADES
    estimator = LGBMClassifier(**LGBM | options).fit(X, 1 * labels)
    boxes = awkward_boxes(estimator, X[:20], np.random.default_rng(0))
    path = dumped(estimator.booster_, tmp_path)
    assert_matches_brute_force(estimator, *boxes, ["box"], path)
    assert (bw.load_model(path).sums(X) == bw.load_model(estimator).sums(X)).all()


def test_a_lightgbm_dump_keeps_categories_and_splits_on_gaps(tmp_path):
    rows = pd.DataFrame({"size": X[:, 0], "kind": pd.Categorical(np.array(list("xyz"))[GRADES])})
    labels = 1 * (rows["size"].isna() | (rows.kind == "y"))
    estimator = LGBMClassifier(**LGBM, learning_rate=1, min_data_per_group=1, cat_smooth=0).fit(rows, labels)
    model = bw.load_model(dumped(estimator.booster_, tmp_path))
    assert "read as infinite" in model.notes[0]
    others = [rows.assign(kind=pd.Categorical([kind] * len(rows), list("xyz"))) for kind in "xyz"]
    holds = np.all([estimator.predict(other) == estimator.predict(rows) for other in others], axis=0)
    assert (
        bw.verify(model, rows, free={"kind": list("xyz")}).verdicts == "verified"
    ).tolist() == holds.tolist()
    huge = rows.assign(size=1e305)
    assert (
        bw.verify(model, huge, estimator.predict(huge), epsilon={"size": "1%"}).verdicts == "verified"
    ).all()


def test_what_a_lightgbm_dump_cannot_show_is_refused(tmp_path):
    def refused(message, rows, values=TIMES, start=0, categories="auto", **options):
        estimator = LGBMRegressor(**LGBM, **options).fit(rows, values, categorical_feature=categories)
        with pytest.raises(bw.BoxwoodError, match=message):
            bw.load_model(dumped(estimator.booster_, tmp_path, start_iteration=start))

    refused("linear_tree", FULL, linear_tree=True)
    refused("lacks some trees", X, start=1)
    refused("lost a threshold", TIMES[:, None] * 1e301)
    # The list of categories is the unused column's, and would fit the other's codes.
    rows = pd.DataFrame({"unused": pd.Categorical(["a"] * len(X), list("abc")), "codes": GRADES})
    refused("which columns had pandas categories", rows, categories=["unused", "codes"])
