"""Additive models, and committees with one, get the answers of brute force on a grid of whole numbers."""

import copy
import itertools
import os
from functools import cache

import numpy as np
import pandas as pd
import pytest
import skl2onnx
import skrub
from optbinning import BinningProcess, Scorecard
from scipy import optimize
from sklearn import ensemble, linear_model
from sklearn.base import clone, is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, KBinsDiscretizer, OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC
from xgboost import XGBClassifier, XGBRegressor

import boxwood as bw

NUMBERS = ["a", "b", "c"]
VALUES = {"a": range(-2, 5), "b": range(7), "c": range(1, 6), "town": ["x", "y", "z"]}
GRID = pd.DataFrame(itertools.product(*VALUES.values()), columns=list(VALUES))
GRID = GRID.astype(dict.fromkeys(NUMBERS, float))
CLIP = {name: (VALUES[name][0], VALUES[name][-1]) for name in NUMBERS}
WHOLE = {"integer": NUMBERS, "timeout": 4}

LOGISTIC, RIDGE = linear_model.LogisticRegression(), linear_model.Ridge()
BOOSTER, FOREST = XGBClassifier(n_estimators=4, max_depth=2), ensemble.RandomForestClassifier(3, max_depth=3)
REGRESSORS = [
    ("a", XGBRegressor(n_estimators=4, max_depth=2)),
    ("b", ensemble.ExtraTreesRegressor(2, max_depth=3)),
]
SCALED, BINNED = [(StandardScaler(), NUMBERS)], [(KBinsDiscretizer(3, strategy="uniform"), NUMBERS)]
CURVED = [(StandardScaler(), NUMBERS), (FunctionTransformer(np.log), ["c"]), (BINNED[0][0], ["a"])]
FAMILIES = {
    "logistic": (SCALED, LOGISTIC, 2),
    "binned logistic": (BINNED, LOGISTIC, 2),
    "logistic with a log and bins": (CURVED, LOGISTIC, 2),
    "multinomial": (SCALED, LOGISTIC, 3),
    "svm": (SCALED, LinearSVC(), 3),
    "ridge": (CURVED, RIDGE, 0),
    "poisson": (SCALED, linear_model.PoissonRegressor(alpha=0.01), 0),
    "binned gamma": (BINNED, linear_model.GammaRegressor(alpha=0.01), 0),
    "scorecard": (None, Scorecard(BinningProcess(list(GRID), categorical_variables=["town"]), LOGISTIC), 2),
    "calibrated logistic": (SCALED, CalibratedClassifierCV(LOGISTIC, cv=2), 2),
    "soft vote": (SCALED, ensemble.VotingClassifier([("a", LOGISTIC), ("b", BOOSTER)], voting="soft"), 2),
    "stack": (SCALED, ensemble.StackingClassifier([("a", BOOSTER), ("b", FOREST)], cv=2), 2),
    "stack of three classes": (SCALED, ensemble.StackingClassifier([("a", BOOSTER), ("b", FOREST)], cv=2), 3),
    "stack with a linear member": (
        SCALED,
        ensemble.StackingClassifier([("a", LinearSVC()), ("b", FOREST)], cv=2),
        2,
    ),
    "stacked regressors": (SCALED, ensemble.StackingRegressor(REGRESSORS, cv=2), 0),
    "voting regressor": (SCALED, ensemble.VotingRegressor([*REGRESSORS, ("c", RIDGE)], weights=[1, 2, 3]), 0),
    "logistic on a ratio": ([(StandardScaler(), ["a", "b", "ratio"])], LOGISTIC, 2),
}
SEEDS = range(*map(int, os.environ.get("BOXWOOD_SEEDS", "0,1").split(",")))
each_world = pytest.mark.parametrize(("family", "seed"), list(itertools.product(FAMILIES, SEEDS)))


def with_ratio(rows):
    return rows[list(GRID)].assign(ratio=rows.b / rows.c)


class World:
    def __init__(self, family, seed):
        (steps, estimator, n_classes), draw = FAMILIES[family], np.random.default_rng(seed)
        self.table = with_ratio if "ratio" in family else lambda rows: rows[list(GRID)]
        parts = np.column_stack(
            [GRID[NUMBERS], np.sin(GRID.a), (GRID.c - 3) ** 2 / 2, 2 * (GRID.town == "y")]
        )
        signal = parts @ draw.normal(size=6) + draw.normal(size=len(GRID))
        y = pd.qcut(signal, n_classes, labels=False) if n_classes else np.exp(signal / signal.std() / 2)

        def fitted(estimator):
            estimator = clone(estimator)
            estimator.set_params(**{name: seed for name in estimator.get_params() if "random_state" in name})
            if steps is not None or not isinstance(estimator, Scorecard):
                branches = [(clone(step), names) for step, names in steps or SCALED]
                encode = make_column_transformer((OneHotEncoder(), ["town"]), *branches, sparse_threshold=0)
                estimator = make_pipeline(encode, estimator)
            rows = draw.choice(len(GRID), 300)
            return estimator.fit(self.table(GRID.iloc[rows]), y[rows])

        self.model = fitted(estimator)
        self.others = [
            fitted(other) for other in ([BOOSTER, LOGISTIC] if n_classes else [REGRESSORS[0][1], RIDGE])
        ]
        self.derived = {"ratio": "b / c"} if "ratio" in family else {}
        self.loaded = bw.load_model(self.model, derived=self.derived)
        self.outcomes, self.n_classes = self.predict(GRID), n_classes
        self.positions = draw.choice(len(GRID), 4)
        self.rows = GRID.iloc[self.positions]
        self.within = {} if n_classes else {"within": 0.25}

    def predict(self, rows, model=None):
        return (model or self.model).predict(self.table(rows))

    def scores(self, rows):
        for method in ("predict_proba", "decision_function") if self.n_classes else ():
            if hasattr(self.model, method):
                return getattr(self.model, method)(self.table(rows))[:, 1]
        return self.predict(rows)

    def breaks(self, position, outcomes):
        return np.abs(outcomes - self.outcomes[position]) > self.within.get("within", 0)

    def distances(self, position, inputs, norm):
        moves = (inputs[NUMBERS] - GRID[NUMBERS].iloc[position]).abs().to_numpy()
        town = (inputs.town != GRID.town[position]) * (1 if norm == 0 else 1.5)
        return np.linalg.norm(np.column_stack([moves, town]), norm, axis=1)


world = cache(World)


def moves_for(norm):
    return {"norm": norm, "clip": CLIP, "free": ["town"], "cost": {"town": 1.5 if norm else 1}, **WHOLE}


@pytest.mark.many_cases
@each_world
def test_verdicts_and_distances(family, seed):
    w = world(family, seed)
    for norm, radius in [(np.inf, 1), (1, 2), (2, 1.6), (0, 1)]:
        backend = (
            "highs"
            if norm == 1 and not hasattr(w.model[-1] if family != "scorecard" else 0, "estimators_")
            else "auto"
        )
        result = bw.verify(w.loaded, w.rows, epsilon=radius, backend=backend, **moves_for(norm), **w.within)
        nearest = bw.minimal_adversarial(w.loaded, w.rows, **moves_for(norm), **w.within)
        for row, position in enumerate(w.positions):
            least = w.distances(position, GRID, norm)[w.breaks(position, w.outcomes)].min(initial=np.inf)
            assert result.verdicts[row] == ("violated" if least <= radius else "verified"), (
                norm,
                result.reasons,
            )
            assert nearest.statuses[row] != "bounded", (norm, nearest.reasons)
            assert (
                nearest.lower[row] <= least * (1 + 1e-9) <= nearest.upper[row] * (1 + 2e-9) <= least * 1.011
            )
            if least < np.inf:
                example = nearest.examples.iloc[[row]]
                assert w.breaks(position, w.predict(example))
                assert w.distances(position, example, norm) == pytest.approx(nearest.upper[row])


@pytest.mark.many_cases
@each_world
def test_properties(family, seed):
    w, domain = world(family, seed), {"domain": GRID, **WHOLE}
    scores = w.scores(GRID).reshape([len(values) for values in VALUES.values()])
    target = {"target": 1} if w.n_classes else {}
    for axis, (name, way) in itertools.chain(
        *(enumerate(zip(NUMBERS, [way] * 3, strict=True)) for way in (1, -1))
    ):
        found = bw.verify_monotonicity(w.loaded, {name: "up" if way > 0 else "down"}, **target, **domain)
        falls = (way * np.diff(scores, axis=axis) < -1e-7).any()
        assert found.verdict == ("violated" if falls else "verified"), (name, way, str(found))
        if falls:
            assert np.diff(w.scores(found.witness)) < 0 < way * np.diff(found.witness[name])
    if w.n_classes:
        found, labels = bw.verify_invariance(w.loaded, ["town"], **domain), w.outcomes.reshape(-1, 3)
        assert found.verdict == ("violated" if np.ptp(labels, axis=1).any() else "verified"), str(found)
        assert found.witness is None or len(set(w.predict(found.witness))) == 2
    else:
        effect, largest = bw.largest_effect(w.loaded, ["b"], **domain), np.ptp(scores, axis=1).max()
        assert effect.exact, str(effect)
        assert (effect.lower, effect.upper) == pytest.approx((largest, largest), abs=1e-3)


@pytest.mark.many_cases
@each_world
def test_agreement_and_reasons(family, seed):
    w = world(family, seed)
    for other in w.others:
        differs = np.abs(w.predict(GRID, other) - w.outcomes) > w.within.get("within", 0)
        other = bw.load_model(other, derived=w.derived)
        found = bw.verify_agreement(w.loaded, other, domain=GRID, **WHOLE, **w.within)
        assert found.verdict == ("violated" if differs.any() else "verified"), str(found)
        by_row = bw.verify_agreement(other, w.loaded, w.rows, epsilon=1, clip=CLIP, **WHOLE, **w.within)
        expected = [differs[w.distances(position, GRID, np.inf) <= 1].any() for position in w.positions]
        assert by_row.verdicts.tolist() == np.where(expected, "violated", "verified").tolist(), by_row.reasons
    reasons = bw.sufficient_reasons(w.loaded, w.rows[:2], domain=GRID, **WHOLE, **w.within)
    for kept, position in zip(reasons.kept, w.positions, strict=False):
        names = [name for name, is_kept in zip(reasons.columns, kept, strict=True) if is_kept]
        is_same = GRID[names] == GRID[names].iloc[position]
        assert not w.breaks(position, w.outcomes)[is_same.all(axis=1)].any()
        assert all(w.breaks(position, w.outcomes)[is_same.drop(columns=n).all(axis=1)].any() for n in names)


@pytest.mark.parametrize("family", ["logistic with a log and bins", "multinomial", "logistic on a ratio"])
def test_monotonicity_by_row(family):
    w = world(family, SEEDS[0])
    check = {"kind": "monotonicity", "directions": {"c": "up"}, "domain": {"c": CLIP["c"]}, "at_least": 0.5}
    result = bw.audit(
        model=w.loaded, data=w.rows, check=check | {"integer": NUMBERS, "target": 1}
    ).verification
    scores = w.scores(GRID)
    for row, position in enumerate(w.positions):
        is_on_the_line = (GRID.iloc[position] == GRID).drop(columns="c").all(axis=1)
        falls = (GRID.c - GRID.c[position]) * (scores - scores[position]) < 0
        assert result.verdicts[row] == ("violated" if falls[is_on_the_line].any() else "verified")


@pytest.mark.parametrize("norm", [1, 2])
@pytest.mark.parametrize("n_classes", [2, 4])
def test_real_valued_distances_are_those_of_a_convex_program(norm, n_classes):
    draw = np.random.default_rng(n_classes)
    X = draw.uniform(0, 1, (300, 6))
    model = clone(LOGISTIC).fit(
        X,
        ((X - 0.5) @ draw.normal(size=(6, n_classes))).argmax(axis=1)
        if n_classes > 2
        else X[:, 0] > X[:, 1:].mean(axis=1),
    )
    target = model.classes_[-1]
    rows = X[model.predict(X) != target][:5]
    weights, bias = (
        part if n_classes > 2 else np.concatenate([0 * part, part])
        for part in (model.coef_, model.intercept_)
    )
    nearest = bw.minimal_adversarial(model, rows, norm=norm, target=target, clip=(0, 1))
    assert (nearest.statuses == "minimal").all()
    assert (model.predict(nearest.examples) == target).all()
    for row, distance in zip(rows, nearest.upper, strict=True):
        leads = (weights[-1] - weights[:-1]) @ np.hstack([-np.eye(6), np.eye(6)])
        needed = (weights[:-1] - weights[-1]) @ row + bias[:-1] - bias[-1]
        best = optimize.minimize(
            lambda moves: np.sum(moves**norm),
            np.zeros(12),
            bounds=optimize.Bounds(0, np.append(row, 1 - row)),
            constraints=optimize.LinearConstraint(leads, needed),
            tol=1e-12,
        )
        assert distance == pytest.approx(best.fun ** (1 / norm), rel=1e-5)


def test_gaps_steps_and_dummies_change_as_they_do_for_trees():
    dummies = ["town_x", "town_y", "town_z"]
    grid = pd.get_dummies(
        pd.concat([GRID, GRID[GRID.b == 0].assign(b=np.nan)], ignore_index=True), dtype=float
    )
    y = grid.a - grid.b.fillna(9) / 2 + 2 * grid.town_y + grid.c > 2
    model = make_pipeline(SimpleImputer(add_indicator=True), clone(LOGISTIC)).fit(grid, y)
    options = {"may_blank": ["b"], "may_fill": {"b": (0, 6)}, "one_hot": [dummies], "step": 1, "clip": CLIP}
    rows, labels = grid.iloc[[*range(3, 735, 97), -1, -50]], model.predict(grid)
    nearest = bw.minimal_adversarial(model, rows, norm=1, cost={"b": 2.5, "town_x": 1.25}, **options)
    for (position, row), distance in zip(rows.iterrows(), nearest.upper, strict=True):
        apart = (grid - row).abs()
        of_b = np.where(grid.b.isna() != np.isnan(row.b), 2.5, apart.b.fillna(0))
        costs = apart.a + apart.c + of_b + 1.25 * apart[dummies].any(axis=1)
        assert distance == pytest.approx(costs[labels != labels[position]].min())


def test_real_valued_properties_on_all_inputs():
    w = world("logistic", SEEDS[0])
    weights = dict(zip(["x", "y", "z", *NUMBERS], w.model[-1].coef_[0], strict=True))
    ways = {name: "up" if weights[name] > 0 else "down" for name in NUMBERS}
    assert bw.verify_monotonicity(w.model, ways).verdict == "verified"
    assert (
        bw.verify_monotonicity(w.model, {"a": {"up": "down", "down": "up"}[ways["a"]]}).verdict == "violated"
    )
    for found in (bw.verify_invariance(w.model, ["town"]), bw.verify_agreement(w.model, w.others[1])):
        assert found.verdict == "violated"
        assert found.witness[NUMBERS].abs().max(axis=None) < 1e4
    assert (
        bw.verify_agreement(w.model, clone(w.model).fit(GRID, w.outcomes), domain=GRID).verdict == "violated"
    )
    assert bw.verify_agreement(w.model, w.model).verdict == "verified"
    effect = bw.largest_effect(w.model, ["town"], domain=GRID)
    assert effect.exact
    assert effect.upper == pytest.approx(np.ptp([weights[town] for town in "xyz"]))
    reach = 1 / (1 + np.exp(-effect.upper / 2))
    for confidence, verdict in ((reach - 1e-4, "violated"), (reach + 1e-4, "verified")):
        assert bw.verify_invariance(w.model, ["town"], domain=GRID, confidence=confidence).verdict == verdict


def test_terms_that_pull_both_ways_are_not_proved_monotone_by_their_ends():
    X = pd.DataFrame({"x": np.linspace(1, 100, 200)})
    steps = make_column_transformer(("passthrough", ["x"]), (FunctionTransformer(np.log), ["x"]))
    model = make_pipeline(steps, linear_model.LinearRegression()).fit(X, X.x - 1.01 * np.log(X.x))
    assert np.diff(model.predict(pd.DataFrame({"x": [1, 1.01]}))) < 0
    assert bw.verify_monotonicity(model, {"x": "up"}, domain=X).verdict != "verified"


def test_the_ends_of_several_ranges_are_covered():
    X = pd.DataFrame({"x": np.linspace(0, 30, 100), "z": 1.0})
    model = linear_model.LinearRegression().fit(X, X.x)
    domain = {"x": {"range": [(0, 10), (20, 30)]}, "z": [1]}
    assert bw.largest_effect(model, ["x"], domain=domain).lower == pytest.approx(30)
    forest = clone(FOREST).fit(X.x.to_frame("ratio"), X.x > 29)
    assert (
        bw.verify_invariance(bw.load_model(forest, derived={"ratio": "x / z"}), ["x"], domain=domain).verdict
        == "violated"
    )


@pytest.mark.parametrize("family", ["binned logistic", "scorecard", "stacked regressors"])
def test_a_piecewise_constant_model_gets_a_certificate(family, tmp_path):
    w, path = world(family, SEEDS[0]), tmp_path / "proof.zip"
    result = bw.verify(w.loaded, GRID[::20], epsilon=1, certificate=path, **w.within)
    assert result.summary().verified
    assert bw.check_certificate(path, model=w.loaded).valid
    with pytest.raises(bw.InputError, match="a certificate covers"):
        bw.verify(world("logistic", SEEDS[0]).loaded, w.rows, epsilon=1, certificate=tmp_path / "other.zip")


def test_a_scorecards_own_values_for_gaps_are_used():
    X = GRID.assign(b=GRID.b.where(GRID.b > 0))
    card = clone(FAMILIES["scorecard"][1]).fit(X, X.b.isna() | (X.a > 3), metric_missing="empirical")
    rows = X[(X.a < 0) & X.b.notna()][:5]
    assert (bw.verify(card, rows, may_blank=["b"]).verdicts == "violated").all()


@pytest.mark.parametrize(
    ("estimator", "cause"),
    [
        (ensemble.StackingClassifier([("a", FOREST)], passthrough=True, cv=2), "passthrough"),
        (ensemble.StackingClassifier([("a", FOREST)], FOREST, cv=2), "under a linear model"),
        (ensemble.VotingRegressor([("a", linear_model.PoissonRegressor())]), "with a link"),
    ],
)
def test_other_stacks_are_refused_by_name(estimator, cause):
    y = GRID.a > 1 if is_classifier(estimator) else GRID.b
    with pytest.raises(bw.ModelError, match=cause):
        bw.load_model(clone(estimator).fit(GRID[NUMBERS], y))


def test_a_calls_target_picks_one_of_several_outputs():
    model = clone(RIDGE).fit(GRID[NUMBERS], np.column_stack([GRID.a, -GRID.a]))
    verdicts = [bw.verify_monotonicity(model, {"a": "up"}, target=output).verdict for output in (0, 1)]
    assert verdicts == ["verified", "violated"]
    nearest = bw.minimal_adversarial(model, GRID[NUMBERS][:1], target=1, within=1, norm=1)
    assert nearest.upper == pytest.approx(1 / abs(model.coef_[1, 0]))


def test_float32_members_that_saturate_may_tie():
    X = np.random.default_rng(0).normal(size=(200, 60)).astype(np.float32)
    vote = ensemble.VotingClassifier([("a", LOGISTIC), ("b", LOGISTIC)], voting="soft").fit(X, X[:, 0] > 0)
    signs = np.resize(np.float32([1, -1]), (1, 60))
    for member, weights, bias in zip(vote.estimators_, (0 * signs, signs), (25, 20.5), strict=True):
        member.coef_, member.intercept_ = weights, np.float32([bias])
    row = np.zeros((1, 60), np.float32)
    assert vote.predict(row) != vote.predict(row - signs * np.float32(0.66))
    assert bw.verify(vote, row, epsilon=0.66, timeout=1).verdicts[0] != "verified"


def test_equal_weights_after_other_steps_are_not_the_same_model():
    X = pd.DataFrame({"time": 1.7e9 + np.arange(50.0) * 7, "size": np.arange(50.0) % 7})
    line = linear_model.LinearRegression().fit(X, X.time + X["size"] - 1.7e9)
    served = make_pipeline(skrub.TableVectorizer().fit(X), line)
    assert np.abs(served.predict(X) - line.predict(X)).max() > 0.01
    assert bw.verify_agreement(line, served, domain=X, within=0.01, timeout=1).verdict != "verified"
    assert bw.verify_agreement(line, copy.deepcopy(line), domain=X, within=0).verdict == "verified"


def test_a_probability_of_one_of_three_classes_of_a_linear_model():
    X = np.arange(9.0)[:, None]
    model = linear_model.LogisticRegression().fit(X, np.arange(9) // 3)
    most = model.predict_proba(np.linspace(0, 8, 801)[:, None])[:, 1].max()
    for room, verdict in ((0.01, "verified"), (-0.01, "violated")):
        assert (
            bw.verify_rule(model, then=f"probability < {most + room}", target=1, domain=X).verdict == verdict
        )
    assert bw.verify(model, X[:1], epsilon=0.01, within=0.1, target=1).verdicts[0] == "verified"


def test_two_spellings_of_a_column_are_not_two_columns():
    X = pd.DataFrame({"net-pay": np.float32([0, 1]), "age": np.float32([1, 1])})
    steps = make_column_transformer(("passthrough", list(X)))
    source = make_pipeline(steps, ensemble.RandomForestClassifier(1)).fit(X, [0, 1])
    with pytest.raises(bw.InputError, match="as an export spells it"):
        bw.verify_agreement(source, skl2onnx.to_onnx(source, X))


def test_equal_weights_on_dummies_of_another_precision_are_not_the_same_model():
    X = pd.DataFrame(itertools.product("abc", "xyz"), columns=["first", "second"])
    old = make_pipeline(OneHotEncoder(dtype=np.float32, sparse_output=False), linear_model.Ridge())
    old.fit(X, np.float32(3e6 + 1e5 * np.arange(9.0) ** 1.5))
    new = make_pipeline(OneHotEncoder(sparse_output=False).fit(X), old[-1])
    assert np.abs(old.predict(X) - new.predict(X)).max() > 0.01
    assert bw.verify_agreement(old, new, domain=X, within=0.01, timeout=1).verdict != "verified"


def test_equal_points_for_two_groups_may_still_round_apart():
    X = pd.DataFrame(itertools.product("uv", "abc", "xyz"), columns=["group", "first", "second"])
    model = make_pipeline(OneHotEncoder(dtype=np.float32, sparse_output=False), linear_model.Ridge())
    model.fit(X, np.arange(len(X), dtype=np.float32))[-1].coef_[:] = [3e5, 3e5, 0.3, 7e5, 1.1, 0.7, 9e4, 2.3]
    assert bw.largest_effect(model, ["group"], domain=X).upper > 0
    model[-1].coef_[:2] = 0
    assert bw.largest_effect(model, ["group"], domain=X).upper == 0


def test_a_row_on_a_scorecards_cut_off_is_unproven():
    X = pd.DataFrame(itertools.product("ab", "xy"), columns=["first", "second"])
    model = make_pipeline(OneHotEncoder(), linear_model.LogisticRegression()).fit(X, [0, 0, 1, 1])
    model[-1].coef_[:], model[-1].intercept_[:] = [0.1, 0.7, 0.2, 0.9], -0.3
    assert bw.verify(model, X, epsilon=0).verdicts.tolist() == ["unproven", *["verified"] * 3]
    assert bw.verify_agreement(model, copy.deepcopy(model), domain=X[1:2]).verdict == "verified"


def test_no_row_at_a_tie_is_its_own_counterexample():
    X = np.random.default_rng(0).integers(0, 3, (400, 9)).astype(float)
    model = linear_model.LogisticRegression().fit(X, X[:, 0] > 0)
    model.coef_[:], model.intercept_[:] = [0.1, 0.2, 0.3, 0.7, 0.1, 0.6, 0.3, 0.2, 0.4], -2.9
    assert "violated" not in bw.verify(model, X, epsilon=0).verdicts


def test_a_row_on_an_isolation_forests_cut_is_decided():
    X = np.random.default_rng(0).normal(size=(201, 2))
    forest = ensemble.IsolationForest(n_estimators=10, contamination=0.1, random_state=0).fit(X)
    assert (forest.decision_function(X) == 0).any()
    assert set(bw.verify(forest, X, epsilon=0).verdicts) == {"verified"}
