"""Rules, probabilities, grades, `where` and `sample`, against brute force with categories and gaps."""

import itertools
import os
import zipfile
from functools import cache, partial

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMRegressor
from scipy import stats
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import AdaBoostClassifier, RandomForestClassifier, VotingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier, XGBRegressor
from zoo import catboost, lgbm, numeric_data, xgb

import boxwood as bw

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.ConvergenceWarning", "ignore:X does not have"
)

NUMBERS = ["a", "b", "c"]
VALUES = {"a": range(8), "b": [*range(6), np.nan], "c": range(1, 6), "town": ["x", "y", "z"]}
GRID = pd.DataFrame(itertools.product(*VALUES.values()), columns=list(VALUES))
GRID = GRID.astype(dict.fromkeys(NUMBERS, float))
DOMAIN = {"a": (0, 7), "b": {"range": (0, 5), "gap": True}, "c": (1, 5), "town": VALUES["town"]}
CLIP = {"a": (0, 7), "b": (0, 5), "c": (1, 5)}
WHOLE = {"integer": NUMBERS, "timeout": 20}
BOOSTER, FOREST = XGBClassifier(n_estimators=6, max_depth=3), RandomForestClassifier(4, max_depth=4)
FAMILIES = {
    "booster": (BOOSTER, 2),
    "booster on a ratio": (BOOSTER, 2),
    "forest": (FOREST, 2),
    "three classes": (BOOSTER, 3),
    "one calibrator": (CalibratedClassifierCV(BOOSTER, method="isotonic", cv=2, ensemble=False), 2),
    "calibrated": (CalibratedClassifierCV(BOOSTER, cv=2), 2),
    "vote with a linear member": (
        VotingClassifier([("a", FOREST), ("b", LogisticRegression())], voting="soft"),
        2,
    ),
    "logistic": (LogisticRegression(), 2),
    "network": (MLPClassifier((4,), solver="lbfgs", max_iter=30), 2),
    "regressor": (LGBMRegressor(n_estimators=6, learning_rate=0.5, objective="poisson", verbose=-1), 0),
}
ZOO = {
    "AdaBoost": (partial(AdaBoostClassifier, n_estimators=6, random_state=0), 2),
    "CatBoost": (catboost, 3),
    "LightGBM": (lgbm, 3),
    "XGBoost": (xgb, 2),
    "XGBoost's softmax": (partial(xgb, objective="multi:softmax"), 3),
    "calibrated line": (partial(CalibratedClassifierCV, LogisticRegression(), cv=2), 2),
}
WHENS = {
    None: lambda t: t.a >= 0,
    "a < 3 and town != 'y'": lambda t: (t.a < 3) & (t.town != "y"),
    "isna(b) and 2 <= c": lambda t: t.b.isna() & (t.c >= 2),
    "not (b > 1.5) and a <= c": lambda t: ~(t.b > 1.5) & (t.a <= t.c),
    "(a < 2 or a > 5) and (town == 'z' or b == 2)": lambda t: (
        ((t.a < 2) | (t.a > 5)) & ((t.town == "z") | (t.b == 2))
    ),
}
SEEDS = range(*map(int, os.environ.get("BOXWOOD_SEEDS", "0,1").split(",")))


def each_world(without=()):
    return pytest.mark.parametrize(
        ("family", "seed"), [(f, s) for f in FAMILIES for s in SEEDS if f not in without]
    )


class World:
    def __init__(self, family, seed):
        (estimator, self.n_classes), draw = FAMILIES[family], np.random.default_rng(seed)
        self.derived = {"ratio": "a / c"} if "ratio" in family else {}
        parts = np.column_stack([GRID.a, GRID.b.fillna(8), GRID.c, GRID.a / GRID.c, 2 * (GRID.town == "y")])
        signal = parts @ draw.normal(size=5) + draw.normal(size=len(GRID))
        y = (
            pd.qcut(signal, self.n_classes, labels=False)
            if self.n_classes
            else np.exp(signal / signal.std() / 2)
        )
        estimator, read = clone(estimator), ["b", "c", "ratio"] if self.derived else NUMBERS
        estimator.set_params(**{name: seed for name in estimator.get_params() if "random_state" in name})
        numbers = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
        steps = make_column_transformer((OneHotEncoder(), ["town"]), (numbers, read), sparse_threshold=0)
        self.model = make_pipeline(steps, estimator).fit(self.table(GRID), y)
        self.loaded = bw.load_model(self.model, derived=self.derived)
        self.labels, self.scores = self.model.predict(self.table(GRID)), self.score(GRID)
        self.target = {"target": 1} if self.n_classes > 2 else {}
        self.positions = draw.choice(np.flatnonzero(GRID.b.notna()), 4)
        self.whens = list(WHENS)[: 3 if family in ("network", "logistic") else None]

    def table(self, rows):
        rows = rows[list(GRID)]
        return rows.assign(ratio=rows.a / rows.c) if self.derived else rows

    def score(self, rows):
        table = self.table(rows)
        return (
            self.model.predict_proba(table)[:, 1] if self.n_classes else self.model.predict(table)
        ).astype(float)

    def near(self, position):
        return ((GRID[NUMBERS] - GRID[NUMBERS].iloc[position]).abs() <= 1).all(axis=1).to_numpy()


world = cache(World)
MOVES = {"epsilon": 1, "clip": CLIP, "free": ["town"], **WHOLE}


def between(scores, share):
    """A number that no score is near."""
    distinct = np.unique(scores.round(4))
    place = int(share * (len(distinct) - 1))
    return float(
        distinct[place] + (np.append(distinct, distinct[-1] + 0.01)[place + 1] - distinct[place]) / 2
    )


def rules(w, meets):
    name, scores = "probability" if w.n_classes else "prediction", w.scores
    low, high, top = (between(scores[meets], share) for share in (0.1, 0.4, 1))
    yield f"{name} >= {low}", scores >= low, w.target
    yield f"{name} < {low} or {name} > {high}", (scores < low) | (scores > high), w.target
    if top < 1 or not w.n_classes:
        yield f"{name} <= {top}", scores <= top, w.target
    if w.n_classes:
        yield "label == 0", w.labels == 0, {}


@pytest.mark.many_cases
@each_world()
def test_rules_and_where_they_fail(family, seed):
    w = world(family, seed)
    for number, when in enumerate(w.whens):
        meets = WHENS[when](GRID).to_numpy()
        for then, holds, target in rules(w, meets):
            domain, broken = GRID if number % 2 else DOMAIN, GRID[meets & ~holds]
            found = bw.verify_rule(w.loaded, when=when, then=then, domain=domain, **target, **WHOLE)
            assert found.verdict == ("violated" if len(broken) else "verified"), (when, then, found)
            if domain is GRID:
                assert (found.rows_meeting == meets).all()
                assert (found.rows_breaking == (meets & ~holds)).all()
            box = found.where()
            if not len(broken):
                assert box.empty
                continue
            assert len(found.witness[list(GRID)].merge(broken)) == 1
            assert not box.reason, (when, then, box)
            for name in NUMBERS:
                ends = box.loc[name, ["lower", "upper"]].to_numpy(float)
                np.testing.assert_array_equal(
                    ends, [broken[name].min(), broken[name].max()], f"{when} {then} {name}"
                )
            assert set(box.loc["town", "categories"]) == set(broken.town)
            if box.condition and when is None and w.whens == list(WHENS):
                outside = {"when": f"not ({box.condition})", "then": then, "domain": domain}
                assert bw.verify_rule(w.loaded, **outside, **target, **WHOLE).verdict == "verified"


@each_world(without=["regressor"])
def test_a_probability_stays_within_an_amount(family, seed):
    w = world(family, seed)
    rows, moves = (
        GRID.iloc[w.positions],
        [np.abs(w.scores[w.near(p)] - w.scores[p]).max() for p in w.positions],
    )
    within = between(np.array(moves), 0.5)
    result = bw.verify(w.loaded, rows, within=within, **w.target, **MOVES)
    assert result.verdicts.tolist() == ["violated" if move > within else "verified" for move in moves], result
    frame = result.to_frame()[result.verdicts == "violated"]
    examples = result.counterexamples[result.verdicts == "violated"]
    if len(frame):
        np.testing.assert_allclose(frame.counterexample_probability, w.score(examples), rtol=1e-6)
        assert (frame.counterexample_label == w.model.predict(w.table(examples))).all()
    moves = {**MOVES, "norm": "inf" if family == "network" else 1}
    nearest = bw.minimal_adversarial(w.loaded, rows, within=within, **w.target, **moves)
    for position, distance in zip(w.positions, nearest.upper, strict=True):
        apart = np.linalg.norm(GRID[NUMBERS] - GRID[NUMBERS].iloc[position], float(moves["norm"]), axis=1)
        is_far = (np.abs(w.scores - w.scores[position]) > within) & GRID.b.notna()
        assert distance == pytest.approx(apart[is_far].min(initial=np.inf), rel=0.011)


@each_world(without=["regressor"])
def test_only_a_change_to_the_target_counts(family, seed):
    w = world(family, seed)
    result = bw.verify(w.loaded, GRID.iloc[w.positions], target=1, **MOVES)
    changes = [w.labels[p] != 1 and (w.labels[w.near(p)] == 1).any() for p in w.positions]
    assert result.verdicts.tolist() == np.where(changes, "violated", "verified").tolist()


@each_world(without=["regressor", "three classes"])
def test_grades(family, seed):
    w = world(family, seed)
    cuts = sorted({between(w.scores, share) for share in (0.2, 0.5, 0.8)})
    model, grades = bw.load_model(w.model, derived=w.derived, threshold=cuts), np.searchsorted(cuts, w.scores)
    result = bw.verify(model, GRID.iloc[w.positions], **MOVES | {"free": None, "epsilon": {"a": 1}})
    is_near = [w.near(p) & (GRID.iloc[p] == GRID).drop(columns="a").all(axis=1) for p in w.positions]
    assert result.predictions.tolist() == grades[w.positions].tolist()
    assert result.verdicts.tolist() == [
        "violated" if np.ptp(grades[near]) else "verified" for near in is_near
    ]
    for when, worst in itertools.product(w.whens[1:3], range(len(cuts))):
        found = bw.verify_rule(model, when, f"label != {worst + 1}", domain=DOMAIN, **WHOLE)
        assert found.verdict == ("violated" if (grades[WHENS[when](GRID)] == worst + 1).any() else "verified")
    if family != "network":
        found = bw.verify_invariance(model, ["town"], domain=DOMAIN, **WHOLE)
        assert found.verdict == ("violated" if np.ptp(grades.reshape(-1, 3), axis=1).any() else "verified")


@pytest.mark.parametrize("family", ["one calibrator", "calibrated", "vote with a linear member"])
@pytest.mark.parametrize("seed", SEEDS)
def test_ranges_of_a_committee(family, seed):
    w = world(family, seed)
    ranges = bw.score_ranges(w.loaded, GRID.iloc[w.positions], **MOVES)
    ends = np.array([[w.scores[w.near(p)].min(), w.scores[w.near(p)].max()] for p in w.positions])
    assert ranges.exact.all()
    np.testing.assert_allclose(np.column_stack([ranges.lower[:, 1], ranges.upper[:, 1]]), ends, atol=1e-5)
    np.testing.assert_allclose(1 - ranges.upper[:, 0], ends[:, 0], atol=1e-5)
    np.testing.assert_allclose(w.score(ranges.highest_inputs(1)), ranges.reached_upper[:, 1], atol=1e-7)


def planted():
    X = pd.DataFrame(np.random.default_rng(0).uniform(0, 100, (4000, 3)), columns=["age", "pay", "debt"])
    return X, DecisionTreeClassifier(random_state=0).fit(X, X.age.between(20, 30) & (X.pay > 80))


def test_where_is_tight_on_a_planted_failure():
    X, model = planted()
    box = bw.verify_rule(model, then="label == False", domain=X).where()
    np.testing.assert_allclose(box.lower, [20, 80, X.debt.min()], atol=0.3)
    np.testing.assert_allclose(box.upper, [30, X.pay.max(), X.debt.max()], atol=0.3)
    assert str(box).startswith("Every violation has age >= ")
    assert "debt" not in str(box)
    found = bw.verify_invariance(model, ["pay"], domain=X).where()
    assert found.loc["age", "lower"] == box.loc["age", "lower"]
    assert "pay" not in str(found)


def test_at_a_time_limit_where_still_holds_every_violation():
    X, model = planted()
    box = bw.verify_rule(model, then="label == False", domain=X).where(timeout=1e-9)
    broken = X[model.predict(X)]
    assert (box.lower <= broken.min()).all() and (broken.max() <= box.upper).all()
    assert "wider than it need be (time limit)" in str(box)


def test_where_a_linear_model_fails():
    X, _ = planted()
    model = LogisticRegression().fit(X, X.age + X.pay > 170)
    found = bw.verify_rule(model, then="label == False", domain=(0, 100))
    (weights,), (bias,) = model.coef_, model.intercept_
    lowest_age = -(bias + 100 * weights[1] + max(100 * weights[2], 0)) / weights[0]
    assert lowest_age - 0.01 < found.where().loc["age", "lower"] <= lowest_age


def test_a_sample_has_an_exact_bound_and_changes_no_verdict():
    _, model = planted()
    found = bw.verify_rule(model, "age < 50", "label == False", domain=(0, 100))
    sample = found.sample(20_000)
    assert sample.share == pytest.approx(0.2 * 0.2, abs=0.006)
    assert stats.binom.cdf(sample.failures, 20_000, sample.upper) == pytest.approx(0.01)
    assert bw.verify_invariance(model, ["pay"], domain=(0, 100)).sample().share == pytest.approx(
        0.032, abs=0.003
    )
    with pytest.raises(bw.InputError, match="has no limits"):
        bw.verify_rule(model, then="label == False").sample()

    rows = pd.DataFrame({"age": [25.0, 70.0], "pay": 80.0, "debt": 50.0})
    for norm, share in (("inf", 0.25), (2, 0.3045), (1, 0.375)):
        result = bw.verify(model, rows.assign(pay=79.5), epsilon={"age": 10, "pay": 500}, norm=norm)
        np.testing.assert_allclose(result.sample(4000).share, [share, 0], atol=0.03)
        assert result.verdicts.tolist() == ["violated", "verified"]


def test_draws_are_uniform_on_whole_numbers_categories_and_gaps():
    w = world("booster", SEEDS[0])
    weights = np.where(GRID.b.isna(), 0.1, 0.9 / 6)
    found = bw.verify_rule(w.loaded, "a <= c", "label == 0", domain=GRID, **WHOLE)
    expected = np.average(w.labels == 1, weights=weights * (GRID.a <= GRID.c))
    assert found.sample(20_000).share == pytest.approx(expected, abs=0.015)


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        ({"when": "a > 7", "then": "label == 0"}, "no input meets"),
        ({"when": "a > c + 9", "then": "label == 0"}, "no input meets"),
        ({"when": "town == 'x' and town == 'y'", "then": "label == 0"}, "no input meets"),
        ({"then": "label != 2"}, "does not name the model's classes"),
        ({"then": "label != 'approved'"}, "does not name the model's classes"),
        ({"then": "probability <= 5"}, "could not fail"),
        ({"then": "prediction <= 5"}, "only of `label` or `probability`"),
        ({"then": "probability < a"}, "put conditions on columns in `when`"),
        ({"then": "abs(probability - 0.5) < 0.1"}, "itself with numbers"),
        ({"when": "a > 1"}, "say what the rule demands"),
    ],
)
def test_a_rule_that_says_nothing_is_an_error(rule, cause):
    with pytest.raises(bw.InputError, match=cause):
        bw.verify_rule(world("booster", SEEDS[0]).loaded, domain=GRID, **rule)


def test_a_rule_has_exports_a_second_opinion_and_a_certificate(tmp_path):
    X, model = planted()
    rule, path = (
        {"when": "age > 40 and pay >= 10", "then": "label == False", "domain": X},
        tmp_path / "proof.zip",
    )
    assert (
        bw.verify_rule(model, **rule, cross_check=True, export_to=tmp_path, certificate=path).verdict
        == "verified"
    )
    assert bw.check_certificate(path, model=model).valid
    assert sorted(file.suffix for file in tmp_path.glob("part0-*")) == [".lp", ".smt2"]
    with pytest.raises(bw.InputError, match="whose `when` is a box"):
        bw.verify_rule(model, **rule | {"when": "age > pay + 40"}, certificate=tmp_path / "other.zip")


@pytest.mark.parametrize("family", ZOO)
def test_a_rule_at_the_last_bit_of_the_librarys_own_probability(family):
    make, n_classes = ZOO[family]
    X, y = numeric_data(0, n_classes)
    fitted = make().fit(X, y)
    model = bw.load_model(fitted)
    for row, target in itertools.product(X[:4], range(n_classes)):
        own, point = (
            float(fitted.predict_proba(row[None])[0, target]),
            {"domain": row[None], "target": target},
        )
        for broken, kept in (("<", "<="), (">", ">=")) if 0 < own < 1 else ():
            assert bw.verify_rule(model, then=f"probability {broken} {own!r}", **point).verdict == "violated"
            assert bw.verify_rule(model, then=f"probability {kept} {own!r}", **point).verdict != "violated"
            ends = {"domain": (row, row), "target": target}
            assert bw.verify_rule(model, then=f"probability {broken} {own!r}", **ends).verdict != "verified"


def test_a_certificate_holds_no_row_of_the_domain(tmp_path):
    X = pd.DataFrame({"age": [47.0, 12, 15, 60], "income": [51234.5, 100, 90000, 200]})
    model, path = DecisionTreeClassifier().fit(X, X.age > 18), tmp_path / "proof.zip"
    assert bw.verify_rule(model, "age < 16", "label == 0", domain=X, certificate=path).verdict == "verified"
    assert bw.check_certificate(path, model).valid
    with zipfile.ZipFile(path) as files:
        assert not any(np.float64(51234.5).tobytes() in files.read(name) for name in files.namelist())


def test_when_compares_float32_as_pandas_does():
    X = pd.DataFrame({"a": np.float32([0.5, 0.7, 0.9])})
    result = bw.verify_rule(DecisionTreeClassifier().fit(X, [0, 0, 1]), "a >= 0.7", "label == 1", domain=X)
    assert result.rows_meeting.tolist() == (X.a >= 0.7).tolist() == [False, True, True]
    assert result.rows_breaking.tolist() == [False, True, False]


def test_no_sample_takes_all_unseen_numbers_for_one():
    X = pd.DataFrame({"code": [1, 2, 3, 9] * 3})
    encoder = OneHotEncoder(handle_unknown="ignore", categories=[[1, 2, 3]])
    model = make_pipeline(encoder, DecisionTreeClassifier()).fit(X, X.code == 9)
    with pytest.raises(bw.InputError, match="a table of its values"):
        bw.verify_rule(model, then="label == 0", domain={"code": (1, 100)}).sample()
    listed = bw.verify_rule(model, then="label == 0", domain=pd.DataFrame({"code": range(1, 101)})).sample(
        2000
    )
    assert listed.share == pytest.approx(0.97, abs=0.02)


@pytest.mark.parametrize(("trained", "other"), [(None, np.nan), (np.nan, None)])
def test_where_holds_the_spelling_of_a_gap_that_the_model_never_met(trained, other):
    X = pd.DataFrame({"c": pd.Series(["p", "q", trained] * 5, dtype=object)})
    model = make_pipeline(OneHotEncoder(handle_unknown="ignore"), Ridge(1e-9, fit_intercept=False))
    assert model.fit(X, np.ones(15)).predict(pd.DataFrame({"c": pd.Series([other], dtype=object)})) < 0.5
    assert bw.verify_rule(model, then="prediction > 0.5").where().condition == "not (c in ['p', 'q'])"


def test_grades_do_not_hide_other_classes():
    X, labels = np.arange(4.0)[:, None], (["bad", "bad", "good", "good"], ["good", "good", "lost", "lost"])
    old, new = (bw.load_model(DecisionTreeClassifier().fit(X, y), threshold=[0.2, 0.6]) for y in labels)
    with pytest.raises(bw.InputError, match="cut from the classes"):
        bw.verify_agreement(old, new)
    assert "probability of the class 'good'" in repr(bw.largest_effect(old, [0]))


def test_a_sample_counts_each_value_once():
    X = pd.DataFrame({"a": [0.0, 59, 61, 100], "c": pd.Series(["p", "q", None, "p"], dtype=object)})
    steps = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["c"]), remainder="passthrough")
    domain = {"a": {"range": [(0, 60), (0, 100)]}, "c": {"values": ["p", "q"], "gap": True}}
    for labels, share in ((X.a > 60, 0.4), (X.c == "q", 1 / 3)):
        model = make_pipeline(steps, DecisionTreeClassifier()).fit(X, labels)
        drawn = bw.verify_rule(model, then="label == 0", domain=domain).sample(10_000)
        assert drawn.share == pytest.approx(share, abs=0.02)


def test_where_names_no_unseen_number_as_if_it_were_the_only_one():
    X = pd.DataFrame({"code": [1, 2, 3, 9] * 3})
    encoder = OneHotEncoder(handle_unknown="ignore", categories=[[1, 2, 3]])
    model = make_pipeline(encoder, DecisionTreeClassifier()).fit(X, X.code == 9)
    box = bw.verify_rule(model, then="label == 0", domain={"code": (1, 20)}).where()
    assert box.categories["code"] == ["(any other)"]


def test_then_compares_a_float32_prediction_as_numpy_does():
    X = np.arange(4.0)[:, None]
    model = XGBRegressor(n_estimators=1, base_score=0.7).fit(X, [0.7] * 4)
    assert (model.predict(X) == 0.7).all()
    assert bw.verify_rule(model, then="prediction < 0.7", domain=X).verdict == "violated"
    assert bw.verify_rule(model, then="prediction >= 0.7", domain=X).verdict == "verified"


@pytest.mark.parametrize("backend", ["auto", "highs"])
@pytest.mark.parametrize("barred", [0, 1])
def test_a_rule_on_a_committee_with_a_cut_fails_wherever_its_search_starts(backend, barred):
    from sklearn.calibration import CalibratedClassifierCV
    from zoo import xgb

    X = pd.DataFrame({"debt": np.tile(np.arange(20.0), 6)})
    model = CalibratedClassifierCV(xgb(), cv=3).fit(X, (X.debt < 10) == barred)
    assert (model.predict_proba(X[:2])[:, 1] >= 0.6).tolist() == [barred] * 2
    loaded = bw.load_model(model, threshold=0.6)
    found = bw.verify_rule(loaded, then=f"label != {bool(barred)}", domain={"debt": (0, 19)}, backend=backend)
    assert found.verdict == "violated" and 8 <= found.where().upper["debt"] <= 11
