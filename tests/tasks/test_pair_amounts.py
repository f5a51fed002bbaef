"""How far two inputs' or two models' probabilities and predictions are apart, against brute force."""

import itertools
import json
from functools import cache

import numpy as np
import pandas as pd
import pytest
import skops.io
from lightgbm import LGBMRegressor
from scipy.special import expit
from sklearn.base import is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import HistGradientBoostingRegressor, VotingClassifier
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeRegressor
from xgboost import XGBRegressor
from zoo import encoded, forest, lgbm, numeric_data, people, xgb

import boxwood as bw
from boxwood.search.pairs.curves import Frontier

pytestmark = pytest.mark.filterwarnings("ignore")
TREES = {"n_estimators": 6, "max_depth": 3, "n_jobs": 1}
MODELS = {
    "xgboost": lambda: xgb(n_estimators=8),
    "lightgbm": lambda: lgbm(n_estimators=6),
    "forest": lambda: forest(max_depth=4),
    "calibrated": lambda: CalibratedClassifierCV(xgb(), cv=2, ensemble=False),
    "voting": lambda: VotingClassifier([("a", xgb()), ("b", forest(max_depth=3))], voting="soft"),
    "three": lambda: xgb(n_estimators=4),
    "three, lightgbm": lambda: lgbm(n_estimators=3),
    "squares": lambda: LGBMRegressor(num_leaves=6, verbose=-1, learning_rate=0.4, **TREES),
    "squares, xgboost": lambda: XGBRegressor(**TREES),
    "tweedie": lambda: XGBRegressor(objective="reg:tweedie", **TREES),
    "logistic": LogisticRegression,
    "poisson": lambda: PoissonRegressor(alpha=0.01),
}
LINEAR = ("logistic", "poisson")


@cache
def table(gaps):
    """With all the inputs of its domain."""
    frame, labels = people(0, gaps=gaps)
    frame = frame.assign(
        pay=(2 * frame.pay).clip(upper=2),
        zone=frame.zone.clip(upper=20),
        job=frame.job.replace({"smith": "clerk", "pilot": "cook"}),
    )
    grid = pd.DataFrame(itertools.product(*(frame[c].unique() for c in frame)), columns=frame.columns)
    return frame, labels, grid.astype(frame.dtypes)


@cache
def fitted(name):
    frame, labels, _ = table(name not in LINEAR)
    inner = MODELS[name]()
    if not is_classifier(inner):
        labels = 3 * labels + (frame.age % 3) + (0.5 if "squares" not in name else -1.3)
    return encoded(OneHotEncoder(), inner).fit(frame, labels + ("three" in name) * (frame.age > 27))


def setting(*names):
    frame, _, grid = table(not set(names) & set(LINEAR))
    return frame, grid, {"domain": frame, "integer": ["age", "pay"], "timeout": 20}


def values(model, rows):
    """Rows x the probabilities or the prediction that count without a target."""
    rows = rows.astype(table(True)[0].dtypes)
    if not is_classifier(model):
        return model.predict(rows)[:, None].astype(float)
    found = model.predict_proba(rows).astype(float)
    return found[:, 1:] if found.shape[1] == 2 else found


def either_side(size):
    if size == np.inf:  # a share of a probability of 0
        return [(1e6, "violated")]
    if size <= 0:
        return [(0, "verified")]
    return (float(size * 0.998), "violated"), (float(size * 1.002), "verified")


def two_inputs(grid, model, column):
    """Every two inputs that differ only in the column, with the last class's value at each."""
    rest, scored = [c for c in grid if c != column], grid.assign(value=values(model, grid)[:, -1])
    return scored.merge(scored, on=rest, suffixes=("_1", "_2"))


@pytest.mark.many_cases
@pytest.mark.parametrize(
    "names",
    [("xgboost", "lightgbm"), ("forest", "voting"), ("three", "three, lightgbm"),
     ("squares", "squares, xgboost"), ("poisson", "tweedie")],
    ids=" and ".join,
)  # fmt: skip
def test_two_models(names):
    (old, new), (_, grid, options) = map(fitted, names), setting(*names)
    before, after = values(old, grid), values(new, grid)
    for relative in (False, True):
        truth = (abs(after - before) / (abs(before) if relative else 1)).max()
        found = bw.largest_difference(old, new, relative=relative, **options)
        assert found.exact and found.lower == pytest.approx(truth, rel=1e-3)
        assert truth * (1 - 1e-5) <= found.upper <= truth * 1.002
        first, second = values(old, found.witness), values(new, found.witness)
        assert (abs(second - first) / (abs(first) if relative else 1)).max() == pytest.approx(
            found.lower, 1e-4
        )
        for amount, verdict in either_side(truth):
            within = f"{100 * amount}%" if relative else amount
            assert bw.verify_agreement(old, new, within=within, **options).verdict == verdict
    target = {"target": 0} if is_classifier(old) else {}
    if target:
        before, after = old.predict_proba(grid), new.predict_proba(grid)
    for direction, sign in (("up", -1), ("down", 1)):
        for amount, verdict in either_side((sign * (after - before))[:, 0].max()):
            found = bw.verify_agreement(old, new, within=amount, direction=direction, **target, **options)
            assert found.verdict == verdict
            if target and verdict == "violated":
                line, witness = found.to_frame().iloc[0], found.witness.astype(grid.dtypes)
                assert line.old_probability == pytest.approx(old.predict_proba(witness)[0, 0], abs=1e-6)
                assert line.new == new.predict(witness)[0] and "new probability" in repr(found)
                assert sign * (line.new_probability - line.old_probability) > amount


@pytest.mark.parametrize("names", [("xgboost", "lightgbm"), ("logistic", "xgboost")], ids=" and ".join)
def test_two_models_on_rows(names):
    (old, new), rows = map(fitted, names), setting(*names)[0][:15]
    moved = [rows.assign(age=rows.age + step) for step in (0, 1)]
    drops = np.max([values(old, each) - values(new, each) for each in moved], axis=0)[:, 0]
    moves = {"epsilon": {"age": 1}, "integer": ["age"], "within": 0.05}
    found = bw.verify_agreement(old, new, rows, direction={"age": "up"}, **moves)
    apart = np.max([abs(values(old, each) - values(new, each)) for each in moved], axis=0)[:, 0]
    assert ((found.verdicts == "verified") == (apart <= 0.05)).all()
    lower = rows.assign(age=rows.age - 1)
    drops = np.maximum(drops, (values(old, lower) - values(new, lower))[:, 0])
    frame = bw.verify_agreement(old, new, rows, direction="up", **moves).to_frame()
    assert frame.verdict.tolist() == np.where(drops > 0.05, "violated", "verified").tolist()
    assert (frame.old_probability - frame.new_probability > 0.05).tolist() == (drops > 0.05).tolist()


def test_quantiles_are_proved_not_to_cross():
    frame, labels, grid = table(True)
    noisy = labels + np.random.default_rng(0).normal(0, 2, len(labels))
    low, high = (
        encoded(OneHotEncoder(), LGBMRegressor(objective="quantile", alpha=alpha, verbose=-1, **TREES)).fit(
            frame, noisy
        )
        for alpha in (0.1, 0.9)
    )
    assert (high.predict(grid) >= low.predict(grid)).all()
    options = {"domain": frame, "within": 0, "direction": "up"}
    assert bw.verify_agreement(low, high, **options).verdict == "verified"
    assert bw.verify_agreement(high, low, **options).verdict == "violated"


@pytest.mark.many_cases
@pytest.mark.parametrize(
    "name",
    ["xgboost", "calibrated", "three", "squares", "logistic"],
)
def test_two_inputs(name):
    model, (_, grid, options) = fitted(name), setting(name)
    options |= {"target": 2} if name == "three" else {}
    jobs = two_inputs(grid, model, "job")
    for is_share in (False, True):
        sizes = abs(jobs.value_2 - jobs.value_1) / (abs(jobs.value_1) if is_share else 1)
        for amount, verdict in either_side(sizes.max()):
            within = f"{100 * amount}%" if is_share else amount
            assert bw.verify_invariance(model, ["job"], within=within, **options).verdict == verdict

    ages, score = two_inputs(grid, model, "age"), {"score": "probability"} if is_classifier(model) else {}
    ages = ages.assign(rise=ages.value_2 - ages.value_1, step=ages.age_2 - ages.age_1)
    for epsilon, reach in ((1, 1), ({"age": "9%"}, 0.09 * np.maximum(ages.age_1, ages.age_2))):
        truth = ages.rise[abs(ages.step) <= reach].max()
        found = bw.largest_effect(model, ["age"], epsilon=epsilon, **score, **options)
        assert found.exact and (found.lower, found.upper) == pytest.approx((truth, truth), abs=1e-4)
        assert np.diff(values(model, found.witness)[:, -1]) == pytest.approx(truth, abs=1e-4)

    truth = ages.rise[ages.step > 0].max()
    for tolerance, verdict in either_side(truth):
        found = bw.verify_monotonicity(model, {"age": "down"}, tolerance=tolerance, **options)
        assert found.verdict == verdict and (found.witness is None) == (verdict == "verified")
        assert ("never rises by more than" if found.witness is None else " as age rises") in repr(found)
        if found.witness is not None:
            line, kind = found.to_frame().iloc[0], "probability" if score else "prediction"
            shown = [line[f"first_{kind}"], line[f"second_{kind}"]]
            assert shown == pytest.approx(values(model, found.witness)[:, -1], abs=1e-5)
            assert shown[0] - shown[1] > tolerance


@pytest.mark.parametrize("name", ["voting", "tweedie", "logistic"])
def test_each_row(name):
    model, (frame, _, options) = fitted(name), setting(name)
    rows, falls = frame[:25], [np.zeros(25)]
    own = values(model, rows)[:, 0]
    for column, way in (("age", -1), ("pay", 1)):
        for value in frame[column].dropna().unique():
            moved = values(model, rows.assign(**{column: value}))[:, 0]
            falls.append(np.nan_to_num(way * np.sign(value - rows[column].to_numpy()) * (own - moved)))
    worst = np.max(falls, axis=0)
    tolerance = float(np.median(worst)) * 1.001
    found = bw.verify_monotonicity(
        model, {"age": "down", "pay": "up"}, rows=rows, tolerance=tolerance, **options
    )
    is_violated = worst > tolerance
    assert found.verdicts.tolist() == np.where(is_violated, "violated", "verified").tolist()
    assert found.to_frame().largest_fall.to_numpy() == pytest.approx(worst, abs=1e-5)
    at_examples = values(model, found.counterexamples[is_violated])[:, 0]
    assert abs(at_examples - own[is_violated]) == pytest.approx(worst[is_violated], abs=1e-5)
    sizes = found.summary()["median_fall"], found.summary()["largest_fall"]
    assert sizes == pytest.approx((np.median(worst[is_violated]), worst.max()), abs=1e-5)

    moved = np.array([model.predict(rows.assign(age=age)) for age in range(20, 30)])
    reach = abs(moved - model.predict(rows)).max(axis=0)
    within = None if is_classifier(model) else float(np.median(reach)) * 1.001
    found = bw.verify_invariance(model, ["age"], rows=rows, within=within, **options)
    assert found.verdicts.tolist() == np.where(reach > (within or 0), "violated", "verified").tolist()


@pytest.mark.parametrize("kind", ["trees", "terms"])
def test_formulas_and_constraints(kind):
    grid = pd.DataFrame(itertools.product(range(1, 9), repeat=2), columns=["debt", "income"], dtype=float)
    labels = (grid.debt / grid.income + np.random.default_rng(0).normal(0, 0.5, len(grid)) > 1).astype(int)

    def whole(rows):
        return rows.assign(ratio=rows.debt / rows.income)

    first = (xgb() if kind == "trees" else LogisticRegression()).fit(whole(grid), labels)
    second = xgb(n_estimators=3).fit(whole(grid), labels)
    old, new = (bw.load_model(each, derived={"ratio": "debt / income"}) for each in (first, second))
    grid = grid[grid.debt <= grid.income + 2]
    options = {"domain": grid, "integer": list(grid), "constraints": ["debt <= income + 2"], "timeout": 20}
    scored = grid.assign(value=first.predict_proba(whole(grid))[:, 1])
    truth = abs(scored.value - second.predict_proba(whole(grid))[:, 1]).max()
    found = bw.largest_difference(old, new, **options)
    assert (found.lower, found.upper) == pytest.approx((truth, truth), abs=1e-4)
    both = scored.merge(scored, on="debt", suffixes=("_1", "_2"))
    falls, steps = both.value_1 - both.value_2, both.income_2 - both.income_1
    found = bw.largest_effect(old, ["income"], epsilon=1, score="probability", **options)
    assert (found.lower, found.upper) == pytest.approx([falls[abs(steps) <= 1].max()] * 2, abs=1e-4)
    for amount, verdict in either_side(falls[steps > 0].max()):
        assert bw.verify_monotonicity(old, {"income": "up"}, tolerance=amount, **options).verdict == verdict
    for amount, verdict in either_side(falls.max()):
        assert bw.verify_invariance(old, ["income"], within=amount, **options).verdict == verdict


def test_a_linear_models_jump_between_real_numbers():
    X, y = numeric_data(0, n_rows=200)
    model = LogisticRegression().fit(X, y)
    jump = 0.01 * abs(model.coef_[0, :2]).sum()
    for score, truth in (("raw", jump), ("probability", np.tanh(jump / 4))):
        found = bw.largest_effect(model, [0, 1], domain=X, epsilon=0.01, score=score)
        assert found.exact and (found.lower, found.upper) == pytest.approx((truth, truth), rel=1e-5)
        assert abs(np.diff(found.witness, axis=0)).max() <= 0.01 * (1 + 1e-8)


@pytest.mark.parametrize("is_exp", [False, True])
@pytest.mark.parametrize(("factor", "gap"), [(1, 1e-4), (1, 0.3), (1.001, 0), (3, 0)])
def test_the_closed_forms_lose_no_pair(is_exp, factor, gap):
    frontier, function = Frontier(is_exp, factor, gap), np.exp if is_exp else expit
    random = np.random.default_rng(0)
    low = random.uniform(-9, 9, 50_000)
    high = low + 10 ** random.uniform(-4, 1.2, len(low))
    low, high = np.array([low, high])[:, function(high) >= factor * function(low) + gap]
    for start, end, lead in zip(
        random.uniform(-9, 0, 9), random.uniform(-3, 9, 9), np.geomspace(1e-3, 9, 9), strict=True
    ):
        is_inside, is_near = (start <= low) & (low <= end), high - low <= lead
        assert ((high - low)[is_inside] >= frontier.least_lead(function(start), function(end))).all()
        highest, lowest = frontier.window(lead)
        assert (low[is_near] <= highest).all() and (high[is_near] >= lowest).all()
        weight, least = frontier.tangent_near(start, start)
        assert (high - weight * low).min() >= least > start - weight * start


@pytest.mark.parametrize("n_classes", [2, 3])
def test_an_export_passes_a_release_gate(n_classes, tmp_path):
    from skl2onnx import to_onnx
    from sklearn.ensemble import GradientBoostingClassifier

    X, y = numeric_data(0, n_classes, n_rows=300)
    X = X.astype(np.float32)
    source, other = (GradientBoostingClassifier(n_estimators=n, random_state=0).fit(X, y) for n in (20, 19))
    (tmp_path / "model.onnx").write_bytes(to_onnx(source, X[:1]).SerializeToString())
    found = bw.verify_agreement(source, tmp_path / "model.onnx", domain=X, within=1e-4)
    assert found.verdict == "verified"
    assert bw.verify_agreement(other, tmp_path / "model.onnx", domain=X, within=1e-4).verdict == "violated"


def test_what_cannot_be_asked_names_its_cause():
    model, three, (frame, _, options) = fitted("xgboost"), fitted("three"), setting()
    for call, arguments, keywords, message in (
        (bw.verify_agreement, (model, model), {"direction": "up"}, "give `within`"),
        (bw.verify_agreement, (model, model), {"direction": "left", "within": 0}, "'up' or 'down'"),
        (bw.verify_agreement, (three, three), {"direction": "up", "within": 0}, "`target`"),
        (bw.verify_invariance, (model, ["job"]), {"target": 1}, "`within`"),
        (bw.verify_invariance, (model, ["job"]), {"confidence": 0.7, "rows": frame}, "`confidence`"),
        (bw.largest_effect, (model, ["job"]), {"epsilon": 1}, "categorical"),
        (bw.largest_effect, (model, ["age", "pay"]), {"epsilon": {"age": 1}}, "'pay'.*could not move"),
        (bw.largest_effect, (model, ["age"]), {"epsilon": {"age": 1, "pay": 1}}, "not among"),
        (bw.largest_effect, (model, ["age"]), {"epsilon": 0.5}, "whole values"),
        (bw.verify_monotonicity, (model, {"age": "up"}), {"tolerance": -1}, "zero or more"),
    ):
        with pytest.raises(bw.InputError, match=message):
            call(*arguments, **keywords, **options)
    X, y = numeric_data(0)
    with pytest.raises(bw.ModelError, match="no probabilities"):
        bw.verify_agreement(LinearSVC().fit(X, y), xgb().fit(X, y), domain=X, within=0.1)


def test_the_commands(boxwood):
    (old, new), (frame, *_) = (fitted("forest"), fitted("xgboost")), setting()
    skops.io.dump(old, "old.skops")
    skops.io.dump(new, "new.skops")
    frame.to_csv("rows.csv", index=False)
    both, one = ("old.skops", "new.skops", "rows.csv"), ("new.skops", "rows.csv")
    (line,) = json.loads(boxwood("difference", *both, "--json").stdout)["rows"]
    assert line["lower"] == pytest.approx(abs(line["new_probability"] - line["old_probability"]))
    assert boxwood("agreement", *both, "--within", line["upper"], "--target", 1).returncode == 0
    assert boxwood("agreement", *both, "--within", 0, "--direction", "up").returncode == 1
    near = ("--column", "age", "--epsilon", "age=1", "--score", "probability", "--json")
    first, _ = json.loads(boxwood("effect", *one, *near).stdout)["rows"]
    assert first["lower"] == pytest.approx(first["second_probability"] - first["first_probability"])
    assert boxwood("invariance", *one, "--column", "age", "--within", first["lower"] / 2).returncode == 1
    assert "300 rows" in boxwood("invariance", *one, "--column", "age", "--rows").stdout
    along = ("monotonicity", *one, "--down", "age", "--tolerance", 0.3, "--rows", "--out", "falls.csv")
    assert boxwood(*along).returncode == 1
    truth = bw.verify_monotonicity(new, {"age": "down"}, rows=frame, domain=frame, tolerance=0.3)
    assert pd.read_csv("falls.csv").largest_fall.to_numpy() == pytest.approx(truth.largest_falls)
    resumed = json.loads(boxwood(*along, "--resume", "--json").stdout)["summary"]
    assert resumed["median_fall"] == truth.summary()["median_fall"]


def test_a_share_above_the_whole_reaches_across_zero():
    X = np.array([[-2.0], [-0.2], [0.2], [0.7]])
    model = DecisionTreeRegressor().fit(X, [0, 5, 5, 10])
    assert bw.largest_effect(model, [0], epsilon="110%").upper == pytest.approx(10)


def test_rows_of_a_linear_model_with_dummies_that_stay():
    X = pd.DataFrame({"a": [0.0, 1, 0, 1], "b": [1.0, 0, 1, 0], "age": [1.0, 2, 3, 4]})
    model = Ridge(1e-9).fit(X, X.age)
    for within, verdict in ((3.5, "verified"), (1, "violated")):
        result = bw.verify_invariance(model, ["age"], rows=X, domain=X, one_hot=[["a", "b"]], within=within)
        assert set(result.verdicts) == {verdict}


def test_a_step_of_one_crosses_one_of_two_thresholds_that_are_one_apart():
    X = np.arange(3.0)[:, None]
    effect = bw.largest_effect(DecisionTreeRegressor().fit(X, [0, 100, 200]), [0], epsilon=1, domain=X)
    assert effect.lower == pytest.approx(100)
    assert np.ptp(effect.witness) <= 1


@pytest.mark.parametrize(
    ("ends", "epsilon"),
    [
        ((0.18, 0.68), 0.5),
        ((5000000.02, 5000000.03), 0.01),
        (np.float32([0.2, 0.3]), 0.1),
        (np.float32([0.9, 1]), 0.1),
        (np.float32([0.9, 1]), "10%"),
        ((-0.34, 0.16), 0.5),
    ],
)
def test_listed_decimals_that_are_epsilon_apart_are_neighbours(ends, epsilon):
    low, high = map(float, ends)
    model = HistGradientBoostingRegressor(max_iter=1, learning_rate=1, min_samples_leaf=1)
    model.fit(pd.DataFrame({"rate": [low, high]}), [0, 100])
    for stated in (
        {"domain": {"rate": {"values": [low, high]}}},
        {"constraints": [f"rate in {[low, high]}"]},
    ):
        assert bw.largest_effect(model, ["rate"], epsilon=epsilon, **stated).lower == pytest.approx(100)
