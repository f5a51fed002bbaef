"""interpret's EBMs, held to brute force through their own predict()."""

import copy
import itertools
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from interpret.glassbox import ExplainableBoostingClassifier, ExplainableBoostingRegressor, merge_ebms
from interpret.privacy import DPExplainableBoostingClassifier, DPExplainableBoostingRegressor
from oracle import assert_matches_brute_force, awkward_boxes
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import boxwood as bw
from boxwood.errors import InputError, ModelError

pytestmark = pytest.mark.filterwarnings("ignore:::interpret")

QUICK = {"outer_bags": 1, "max_rounds": 15, "learning_rate": 0.3, "smoothing_rounds": 0, "n_jobs": 1}
QUICK |= {"max_bins": 12, "max_interaction_bins": 6, "interaction_smoothing_rounds": 0, "interactions": 2}
PRIVATE = {
    "max_rounds": 15,
    "learning_rate": 0.3,
    "max_bins": 8,
    "epsilon": 8,
    "n_jobs": 1,
    "random_state": 0,
}

RANDOM, COUNT = np.random.default_rng(0), 400
X = pd.DataFrame(
    {
        "age": RANDOM.integers(0, 12, COUNT).astype(float),
        "debt": np.where(RANDOM.random(COUNT) < 0.1, np.nan, RANDOM.normal(size=COUNT)),
        "flag": RANDOM.integers(0, 2, COUNT).astype(float),
        "job": RANDOM.choice(np.array(["clerk", "cook", "1", np.nan], dtype=object), COUNT),
    }
)
RISK = np.sin(X.age) + 2 * X.debt.fillna(1.5) + 2 * X.flag - 1 + (X.job == "cook") - X.job.isna()
LABEL, GRADE = RISK > 0.3, pd.qcut(RISK, 3, labels=["a", "b", "c"]).astype(str)
JOBS, ROWS = ["clerk", "cook", "1", np.nan], X[:60]


def classifier(**options):
    return ExplainableBoostingClassifier(**QUICK | options)


def regressor(**options):
    return ExplainableBoostingRegressor(**QUICK | options)


def one_hot():
    return make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["job"]), remainder="passthrough")


@pytest.fixture(scope="module")
def ebm():
    """It takes `flag` as nominal because it has fewer than three values."""
    terms = [(0, 1), (1, 2), (0, 3), (0, 2, 3)]
    return classifier(interactions=terms, feature_types=[None, None, 3, None]).fit(X, LABEL)


def outcomes(model, rows, steps=(-1, 0, 1), **choices):
    """Moves x rows: the predictions as `age` takes these steps and other columns take these values."""
    moved = [
        rows.assign(age=rows.age + step, **dict(zip(choices, values, strict=True)))
        for step, *values in itertools.product(steps, *choices.values())
    ]
    return model.predict(pd.concat(moved)).reshape(len(moved), -1)


def assert_verdicts(result, model, rows, reached):
    holds = (reached == model.predict(rows)).all(axis=0)
    assert 0 < holds.sum() < len(rows)
    assert result.verdicts.tolist() == np.where(holds, "verified", "violated").tolist()
    assert (model.predict(result.counterexamples[~holds]) != model.predict(rows)[~holds]).all()


def assert_right_about_age_and_job(model):
    result = bw.verify(model, ROWS, epsilon={"age": 1}, integer=["age"], free=["job"])
    assert_verdicts(result, model, ROWS, outcomes(model, ROWS, job=JOBS))


BUILDS = {
    "three classes": lambda ebm: classifier(interactions=[(0, 3)]).fit(X, GRADE),
    "as fitted": lambda ebm: ebm,
    "monotonized": lambda ebm: ebm.monotonize("age", increasing=True, passthrough=0.5),
    "scaled": lambda ebm: ebm.scale("debt", -2.0),
    "without its own term": lambda ebm: ebm.remove_terms(["job", "flag"]),
    "merged": lambda ebm: merge_ebms([ebm, classifier(max_bins=7).fit(X[200:], LABEL[200:])]),
    "ordinal": lambda ebm: classifier(feature_types=[[2.0, 5.0], None, ["1", "0"], JOBS[:3]]).fit(X, LABEL),
    "scaled dummies": lambda ebm: make_pipeline(
        one_hot(), StandardScaler(), classifier(feature_types=[3] * 7)
    ).fit(X, LABEL),
    "calibrated": lambda ebm: CalibratedClassifierCV(classifier(), cv=2).fit(X, LABEL),
}


@pytest.mark.parametrize("build", BUILDS)
def test_verdicts_are_those_of_brute_force(ebm, build):
    assert_right_about_age_and_job(BUILDS[build](copy.deepcopy(ebm)))


def test_boxes_that_end_on_the_cuts_of_a_model_fitted_on_an_array():
    rows = X[["age", "debt", "flag"]].to_numpy()
    model = classifier(interactions=[(0, 1), (0, 1, 2)]).fit(rows, LABEL)
    lower, upper = awkward_boxes(model, rows[:40], np.random.default_rng(0))
    assert len(set(assert_matches_brute_force(model, lower, upper, ["box", "highs"]))) == 2


@pytest.mark.parametrize("objective", ["rmse", "poisson_deviance"])
def test_a_regressors_range_is_in_its_own_units(objective):
    model = regressor(objective=objective).fit(X, np.exp(RISK / 2))
    ranges = bw.score_ranges(model, ROWS, epsilon={"age": 1}, integer=["age"], free=["job"])
    reached = outcomes(model, ROWS, job=JOBS)
    assert np.ravel(ranges.lower) == pytest.approx(reached.min(axis=0))
    assert np.ravel(ranges.upper) == pytest.approx(reached.max(axis=0))


def test_a_private_models_rare_categories_are_free_too():
    table = X.fillna({"debt": 0, "job": "none"})
    table.loc[30:60, "job"] = [f"rare {index}" for index in range(31)]
    target, rows = RISK + 9 * table.job.str.startswith("rare"), table[:30]
    model = DPExplainableBoostingRegressor(**PRIVATE).fit(table, target)
    assert len(model.bins_[3][0]) < table.job.nunique()
    ranges = bw.score_ranges(model, rows, free=["job"])
    assert np.ravel(ranges.upper) == pytest.approx(
        outcomes(model, rows, [0], job=table.job.unique()).max(axis=0)
    )

    model = DPExplainableBoostingClassifier(**PRIVATE).fit(table, LABEL)
    assert_verdicts(
        bw.verify(model, rows, epsilon={"age": 1}, integer=["age"]), model, rows, outcomes(model, rows)
    )


def test_the_numbers_between_a_columns_only_two_are_unseen(ebm):
    reached = np.array([ebm.predict(ROWS.assign(flag=ROWS.flag + step)) for step in (0, 0.1)])
    assert_verdicts(bw.verify(ebm, ROWS, epsilon={"flag": 0.1}), ebm, ROWS, reached)


@pytest.mark.parametrize("declared", [3, "nominal"])
def test_a_range_holds_the_unseen_numbers_between_the_known_ones(declared):
    model = regressor(interactions=0, feature_types=[declared]).fit(X[["flag"]], X.flag)
    model.term_scores_[0][-1] = 5.0
    domain = {"flag": (0, 1)}
    assert (
        bw.verify_monotonicity(model, {"flag": "up"}, domain=domain, integer=["flag"]).verdict == "verified"
    )
    found = bw.verify_monotonicity(model, {"flag": "up"}, domain=domain)
    assert np.diff(model.predict(found.witness.sort_values("flag")))[0] < 0
    if declared == "nominal":
        with pytest.raises(InputError, match="flag"):
            bw.verify(model, ROWS, epsilon={"flag": 0.1}, within=1)


SPELLINGS = {
    "integers": lambda flag: flag.astype(int),
    "floats": lambda flag: flag,
    "booleans": lambda flag: flag.astype(bool),
    "text": lambda flag: flag.astype(int).astype(str),
    "category": lambda flag: flag.astype(int).astype("category"),
}


@pytest.fixture(scope="module")
def declared_ebm():
    return classifier(feature_types=[None, None, "nominal", None]).fit(X, LABEL)


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("is_declared", [False, True])
def test_a_number_is_one_category_in_any_spelling(ebm, declared_ebm, is_declared, spelling, tmp_path):
    model, rows = declared_ebm if is_declared else ebm, ROWS.assign(flag=SPELLINGS[spelling](ROWS.flag))
    is_a_number = not is_declared and spelling in ("integers", "floats")
    as_a_number = {"epsilon": {"flag": 1}, "integer": ["flag"], "clip": {"flag": (0, 1)}}
    path = tmp_path / "proof.zip"
    result = bw.verify(model, rows, certificate=path, **as_a_number if is_a_number else {"free": ["flag"]})
    assert_verdicts(result, model, rows, outcomes(model, ROWS, [0], flag=[0, 1]))
    assert bw.check_certificate(path, model=model if is_declared else bw.load_model(model, like=rows)).valid


def test_float32_and_padded_categories_are_not_the_numbers_that_they_resemble():
    table = X.assign(flag=(X.flag / 10 + 0.1).astype(np.float32), job=np.where(X.job == "cook", "01", "2"))
    model, rows = classifier(feature_types=[None, None, "nominal", "nominal"]).fit(table, LABEL), table[:60]
    reached = outcomes(model, rows, [0], flag=table.flag.unique(), job=["01", "2"])
    assert_verdicts(bw.verify(model, rows, free=["flag", "job"]), model, rows, reached)
    with pytest.raises(InputError, match="knows '01'"):
        bw.verify(model, rows.assign(job=1), epsilon={"age": 1})


def test_a_number_that_the_model_knows_as_text_is_not_taken_for_an_unseen_one(ebm):
    with pytest.raises(ModelError, match="row 0"):
        bw.verify(ebm, ROWS.assign(job=True), epsilon={"age": 1})


def test_an_ignored_column_may_hold_anything(ebm):
    model = copy.deepcopy(ebm).remove_terms([i for i, term in enumerate(ebm.term_features_) if 1 in term])
    model.feature_types_in_[1] = "ignore"
    result = bw.verify(model, ROWS.assign(debt="?"), epsilon={"age": 1}, integer=["age"])
    assert_verdicts(result, model, ROWS, outcomes(model, ROWS))


def test_a_pickle_and_a_csv_on_the_command_line(declared_ebm, boxwood):
    Path("ebm.pkl").write_bytes(pickle.dumps(declared_ebm))
    ROWS.astype({"flag": int}).to_csv("rows.csv", index=False)
    words = ["--trust-pickle", "--free", "job", "--free", "flag=0", "--free", "flag=1", "--out", "out.csv"]
    finished = boxwood("verify", "ebm.pkl", "rows.csv", *words)
    assert finished.returncode == 1, finished.stderr
    reached = outcomes(declared_ebm, ROWS, [0], job=JOBS, flag=[0, 1])
    holds = (reached == declared_ebm.predict(ROWS)).all(axis=0)
    assert (pd.read_csv("out.csv").verdict == "verified").tolist() == holds.tolist()


def test_agreement_with_a_boosters_pipeline(ebm):
    booster = make_pipeline(one_hot(), HistGradientBoostingClassifier(max_iter=10)).fit(X, LABEL)
    row = bw.verify_agreement(ebm, booster, domain=X).witness
    assert ebm.predict(row[list(X)]) != booster.predict(row[list(X)])
    assert bw.verify_agreement(ebm, copy.deepcopy(ebm), domain=X).verdict == "verified"


def test_monotonize_gives_a_monotone_model():
    model = classifier(interactions=[(1, 2)]).fit(X, LABEL)
    assert bw.verify_monotonicity(model, {"age": "up"}, domain=X).verdict == "violated"
    model.monotonize("age", increasing=True)
    assert bw.verify_monotonicity(model, {"age": "up"}, domain=X).verdict == "verified"


def test_a_model_that_is_scaled_after_loading_is_noticed():
    rows = X[["age", "debt"]].to_numpy()
    model = classifier().fit(rows, LABEL)
    loaded = bw.load_model(model)
    model.scale(0, 2.0)
    with pytest.raises(ModelError, match="has changed since it was loaded"):
        bw.verify(loaded, rows[:5], epsilon=0.1)


def test_refusals(ebm):
    changed = copy.deepcopy(ebm)
    changed.bins_[0][0] = changed.bins_[0][0][::-1].copy()
    with pytest.raises(ModelError, match="cuts of the column 'age'"):
        bw.load_model(changed)
    changed.link_ = "probit"
    with pytest.raises(ModelError, match="link 'probit'"):
        bw.load_model(changed)
    with pytest.raises(ModelError, match="only one class"):
        bw.load_model(classifier().fit(X, np.zeros(COUNT)))
