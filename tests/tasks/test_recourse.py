"""Robust advice, alternatives and `until`, against brute force on a grid of whole numbers."""

import itertools
import json

import joblib
import lightgbm
import numpy as np
import pandas as pd
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_iris
from sklearn.ensemble import (
    GradientBoostingRegressor,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
    VotingClassifier,
)
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer, OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier
from zoo import xgb

import boxwood as bw

NAMES, LOW, HIGH, MARGIN = ["a", "b", "c"], 3, 12, 3
"""Advice stays from LOW to HIGH, and its box reaches at most MARGIN beyond."""
SIDE = np.arange(LOW - MARGIN + 1, HIGH + MARGIN + 1)
GRID = pd.DataFrame(itertools.product(SIDE * 1.0, repeat=3), columns=NAMES)
MOVES = {"integer": NAMES, "clip": (LOW, HIGH)}
RANDOM = np.random.default_rng(0)
TRAIN = GRID.sample(500, random_state=0)
SCORE = TRAIN.a - TRAIN.b + 0.5 * TRAIN.c + 3 * np.sin(TRAIN.a) + RANDOM.normal(0, 2, 500)
ROWS = pd.DataFrame(RANDOM.integers(LOW, HIGH + 1, (5, 3)) * 1.0, columns=NAMES)


def with_ratio(X):
    return X.assign(ratio=X.a / X.b)


def scorecard():
    bins = make_column_transformer((KBinsDiscretizer(4, strategy="uniform"), ["a"]), remainder="passthrough")
    return make_pipeline(bins, LogisticRegression())


def fitted(kind):
    """Return what Boxwood is given, and the library's own labels on the grid."""
    labels = np.digitize(SCORE, [1, 7]) if kind == "three classes" else SCORE > 4
    if kind == "formula":
        model = xgb().fit(with_ratio(TRAIN), labels)
        return bw.load_model(model, derived={"ratio": "a / b"}), model.predict(with_ratio(GRID))
    model = {
        "xgboost": xgb,
        "forest": lambda: RandomForestClassifier(5, max_depth=4, random_state=0),
        "three classes": lambda: lightgbm.LGBMClassifier(n_estimators=5, num_leaves=6, verbose=-1, n_jobs=1),
        "calibrated": lambda: CalibratedClassifierCV(xgb(), cv=2),
        "linear": lambda: make_pipeline(StandardScaler(), LogisticRegression()),
        "bins and lines": scorecard,
    }[kind]().fit(TRAIN, labels)
    return model, model.predict(GRID)


def robust_points(is_wanted, reach):
    """`reach` gives a value's lowest and highest neighbour, for each column."""
    cube = is_wanted.reshape((len(SIDE),) * 3)
    for axis, name in enumerate(NAMES):
        ends = [reach.get(name, lambda v: (v, v))(value) for value in SIDE]
        cube = np.stack(
            [cube.compress((low <= SIDE) & (high >= SIDE), axis).all(axis) for low, high in ends], axis
        )
    return cube.ravel() & ((LOW <= GRID) & (GRID <= HIGH)).all(axis=1).to_numpy()


def distances(row, norm):
    return np.linalg.norm((GRID - row).to_numpy(), float(norm), axis=1)


def place_of(example):
    return int(np.flatnonzero((example[NAMES].astype(float) == GRID).all(axis=1))[0])


def assert_nearest(found, position, is_good, norm):
    least = distances(ROWS.iloc[position], norm)[is_good].min(initial=np.inf)
    assert found.statuses[position] == ("minimal" if least < np.inf else "no flip")
    assert found.lower[position] <= least * (1 + 1e-9) and found.upper[position] == pytest.approx(
        least, 0.011
    )
    assert least == np.inf or is_good[place_of(found.examples.iloc[position])]


BOXES = {
    "amounts": ({"a": 1, "b": 1.5}, {"a": lambda v: (v - 1, v + 1), "b": lambda v: (v - 1.5, v + 1.5)}),
    "a share": ({"a": "20%"}, {"a": lambda v: (8 * v / 10, 12 * v / 10)}),
}
KINDS = ["xgboost", "forest", "three classes", "calibrated", "linear", "bins and lines", "formula"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("box", "norm"), [("amounts", 1), ("a share", "inf")])
def test_robust_advice_is_the_nearest_whose_whole_box_flips(kind, box, norm):
    (model, labels), (robust_to, reach) = fitted(kind), BOXES[box]
    found = bw.minimal_adversarial(model, ROWS, norm=norm, robust_to=robust_to, **MOVES)
    for position, (_, row) in enumerate(ROWS.iterrows()):
        assert_nearest(found, position, robust_points(labels != labels[place_of(row)], reach), norm)


@pytest.mark.parametrize(("kind", "norm"), [("xgboost", 0), ("three classes", 2), ("formula", 1)])
def test_going_further_never_undoes_advice(kind, norm):
    model, labels = fitted(kind)
    moves = {**MOVES, "direction": {"a": "up"}, "fixed": ["b"]}
    found = bw.minimal_adversarial(model, ROWS, norm=norm, target=1, robust_to={"a": "inf"}, **moves)
    is_good = robust_points(labels == 1, {"a": lambda v: (v, np.inf)})
    for position, (_, row) in enumerate(ROWS.iterrows()):
        assert_nearest(
            found, position, is_good & (GRID.a >= row.a).to_numpy() & (GRID.b == row.b).to_numpy(), norm
        )


@pytest.mark.parametrize("kind", ["xgboost", "linear", "formula"])
def test_robust_advice_on_real_numbers_passes_verify_and_lies_on_the_edge(kind):
    model, _ = fitted(kind)
    found = bw.minimal_adversarial(model, ROWS, norm=1, robust_to={"a": "3%"}, clip=(1, 15))
    assert (found.statuses == "minimal").all()
    wanted = found.example_labels.tolist()
    assert (bw.verify(model, found.examples, wanted, epsilon={"a": "3%"}).verdicts == "verified").all()
    nearer = ROWS + (found.examples - ROWS) * 0.98
    assert (bw.verify(model, nearer, wanted, epsilon={"a": "3%"}).verdicts == "violated").all()


def test_steps_and_costs_apply_to_the_advice_and_not_to_its_box():
    X = pd.DataFrame(itertools.product(np.arange(21.0), ["p", "q"]), columns=["x", "job"])
    y = np.where(X.job == "q", X.x >= 4, (X.x >= 9) & (X.x != 11))
    encoder = make_column_transformer((OneHotEncoder(), ["job"]), remainder="passthrough")
    model = make_pipeline(encoder, DecisionTreeClassifier()).fit(X, y)
    for cost, x, job in ((3, 5, "q"), (20, 15, "p")):
        moves = {"step": 5, "free": ["job"], "cost": {"job": cost}}
        found = bw.minimal_adversarial(model, X[:1], norm=1, robust_to={"x": 1}, **moves)
        assert found.examples.iloc[0].tolist() == [x, job]


def test_a_time_limit_leaves_robust_examples_with_bounded_distances():
    X = RANDOM.random((1500, 12))
    model = xgb(n_estimators=60, max_depth=5).fit(X, np.sin(9 * X).sum(axis=1) + 4 * X[:, 0] > 4)
    found = bw.minimal_adversarial(model, X[:2], norm=1, robust_to=0.02, timeout=0.7, clip=(0, 1))
    has_one = found.upper < np.inf
    assert (found.lower <= found.upper).all() and not (found.statuses == "no flip").any()
    checked = bw.verify(model, found.examples[has_one], 1 - model.predict(X[:2])[has_one], epsilon=0.02)
    assert (checked.verdicts == "verified").all()


@pytest.mark.parametrize("robust_to", [None, {"a": 1}])
def test_until_reaches_a_prediction_or_a_probability(robust_to):
    regressor = GradientBoostingRegressor(n_estimators=15, random_state=0).fit(TRAIN, SCORE)
    predictions, (booster, _), (calibrated, _) = (
        regressor.predict(GRID),
        fitted("xgboost"),
        fitted("calibrated"),
    )
    for model, until, target, is_wanted in (
        (regressor, "prediction >= 8", None, predictions >= 8),
        (regressor, "3 < prediction <= 6", None, (predictions > 3) & (predictions <= 6)),
        (booster, "probability <= 0.2", None, booster.predict_proba(GRID)[:, 1] <= 0.2),
        (calibrated, "probability > 0.8", False, calibrated.predict_proba(GRID)[:, 0] > 0.8),
    ):
        found = bw.minimal_adversarial(
            model, ROWS, norm=1, until=until, target=target, robust_to=robust_to, **MOVES
        )
        is_good = robust_points(is_wanted, {"a": lambda v: (v - 1, v + 1)} if robust_to else {})
        for position in range(len(ROWS)):
            assert_nearest(found, position, is_good, 1)


@pytest.mark.parametrize("kind", ["xgboost", "linear", "formula"])
@pytest.mark.parametrize(("norm", "robust_to"), [("inf", None), (1, {"a": 1})])
def test_alternatives_are_the_cheapest_that_differ_and_end_only_when_there_are_no_more(kind, norm, robust_to):
    model, labels = fitted(kind)
    found = bw.minimal_adversarial(model, ROWS[:2], norm=norm, robust_to=robust_to, **MOVES)
    for position, (_, row) in enumerate(ROWS[:2].iterrows()):
        reach = {"a": lambda v: (v - 1, v + 1)} if robust_to else {}
        is_good = is_left = robust_points(labels != labels[place_of(row)], reach)
        for _, line in found.alternatives(position, count=8).iterrows():
            assert is_left[place_of(line)]
            assert line.distance == pytest.approx(distances(row, norm)[is_left].min(), 0.011)
            changed = [name for name in NAMES if line[name] != row[name]]
            assert not any(is_good[place_of(pd.Series({**line, name: row[name]}))] for name in changed)
            is_left = is_left & (GRID[changed] == row[changed]).any(axis=1).to_numpy()
        assert not is_left.any()


@pytest.mark.parametrize("norm", ["inf", 1, 2])
def test_advice_changes_no_category_that_it_need_not(norm):
    X = pd.DataFrame({name: RANDOM.choice(list("pqr"), 400) for name in "uvw"}).assign(x=RANDOM.random(400))
    encoder = make_column_transformer((OneHotEncoder(), list("uvw")), remainder="passthrough")
    model = make_pipeline(encoder, xgb()).fit(X, X.x + (X.u == "p") / 5 + RANDOM.normal(0, 0.2, 400) > 0.6)
    found = bw.minimal_adversarial(model, X[:30], norm=norm, free=list("uvw"))
    changes = found.changes()
    taken_back = found.examples.iloc[changes.row].reset_index(drop=True)
    for line, change in changes.iterrows():
        taken_back.loc[line, change.column] = change["from"]
    assert (model.predict(taken_back) == model.predict(X.iloc[changes.row])).all()


@pytest.mark.parametrize("norm", ["inf", 1, 2])
@pytest.mark.parametrize(("start", "end", "moves"), [(8, 9, {"integer": [0]}), (0.2, 0.3, {"step": 0.1})])
def test_a_whole_step_is_a_round_distance(norm, start, end, moves):
    model = DecisionTreeClassifier().fit([[start], [end]], [0, 1])
    found = bw.minimal_adversarial(model, [[start]], norm=norm, **moves)
    assert found.lower[0] == found.upper[0] == moves.get("step", 1)


def test_what_cannot_be_asked_is_refused_by_name():
    model, _ = fitted("xgboost")
    for options, words in (
        ({"robust_to": {"d": 1}}, "robust_to"),
        ({"robust_to": 0}, "nothing move"),
        ({"robust_to": "100%"}, "below 100%"),
        ({"robust_to": 1, "within": 0.1}, "`until`"),
        ({"robust_to": 1, "certificate": "proof.zip"}, "certificate"),
        ({"until": "probability <= 2"}, "single out"),
        ({"until": "probability < 0.1 or probability > 0.9"}, "single out"),
        ({"until": "a > 1"}, "constraints"),
    ):
        with pytest.raises(bw.InputError, match=words):
            bw.minimal_adversarial(model, ROWS, **options)
    network = MLPClassifier(2, tol=10, n_iter_no_change=1).fit(TRAIN, SCORE > 4)
    with pytest.raises(bw.ModelError, match="`robust_to` is for tree models"):
        bw.minimal_adversarial(network, ROWS, robust_to=1)


def test_the_command_gives_what_the_call_gives(tmp_path, boxwood):
    model, _ = fitted("xgboost")
    joblib.dump(model, tmp_path / "model.joblib")
    ROWS.to_csv(tmp_path / "rows.csv", index=False)
    words = ["attack", f"{tmp_path}/model.joblib", f"{tmp_path}/rows.csv", "--trust-pickle", "--norm", "1"]
    words += ["--until", "probability >= 0.7", "--robust-to", "a=10%", "--alternatives", "2"]
    found = bw.minimal_adversarial(model, ROWS, norm=1, until="probability >= 0.7", robust_to={"a": "10%"})
    rows = json.loads(boxwood(*words, "--json").stdout)["rows"]
    assert [row["upper"] for row in rows] == found.upper.tolist()
    assert [each["changes"] for each in rows[0]["alternatives"]] == found.alternatives(0, 2).changes.tolist()
    assert found.alternatives(0, 2).changes.iloc[-1] in boxwood(*words).stdout


def test_a_direction_holds_for_the_box_of_a_column_that_advice_leaves_alone():
    X = pd.DataFrame(itertools.product([20.0, 40.0, 60.0], [10.0, 50.0]), columns=["age", "income"])
    model = DecisionTreeClassifier().fit(X, (X.age > 30) & (X.income > 30))
    moves = {"direction": {"age": "up"}, "fixed": ["age"], "step": 10}
    found = bw.minimal_adversarial(model, X[2:3], robust_to={"age": "inf"}, **moves)
    assert found.examples.iloc[0].tolist() == [40, 40]


def test_a_gap_has_no_box_to_be_moved_in():
    X = pd.DataFrame({"a": [1.0, 2.0, 3.0, np.nan] * 9, "b": 2.0})
    model = xgb().fit(X.assign(ratio=X.a / X.b)[["ratio"]], X.a.isna())
    loaded = bw.load_model(model, derived={"ratio": "a / b"})
    found = bw.minimal_adversarial(loaded, X[:1], robust_to={"a": "inf"}, may_blank=["a"], fixed=["b"])
    assert found.statuses[0] == "minimal" and np.isnan(found.examples.a[0])


def test_a_row_with_no_way_has_an_empty_table_of_alternatives():
    members = [("a", DecisionTreeClassifier(max_depth=1)), ("b", DecisionTreeClassifier(max_depth=2))]
    model = VotingClassifier(members, voting="soft").fit(TRAIN, np.digitize(SCORE, [1, 7]))
    assert (
        bw.minimal_adversarial(model, ROWS[:1], until="probability > 0.999", target=1).alternatives(0).empty
    )


def test_a_reason_quotes_a_category_that_could_be_read_as_its_own_words():
    X = pd.DataFrame({"job": ["missing", "Sales, Retail", "Sales"] * 3})
    model = make_pipeline(OneHotEncoder(), DecisionTreeClassifier()).fit(X, X.job == "Sales")
    assert (
        bw.sufficient_reasons(model, X[:1], domain=X, widen=True)
        .text(0)
        .endswith("'Sales, Retail', 'missing'")
    )


@pytest.mark.parametrize("share", [0.03, 0.7])
def test_a_share_holds_however_its_end_is_worked_out(share):
    X = pd.DataFrame({"income": np.arange(100.0, 400.0)})
    for cut in (151, 214, 333):
        model = HistGradientBoostingClassifier(max_iter=5).fit(X, X.income > cut)
        advice = bw.minimal_adversarial(model, X[:1], robust_to=f"{100 * share:g}%").examples
        assert model.predict(advice * (1 - share))[0] and model.predict(advice - share * advice)[0]


@pytest.mark.parametrize(
    ("formula", "columns"), [("(income - debt) / income", ["income"]), ("debt / income", ["income", "debt"])]
)
def test_going_further_stops_short_of_infinity_where_a_ratio_is_a_gap(formula, columns):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {"income": rng.uniform(20, 300, 600).round(1), "debt": rng.uniform(0, 100, 600).round(1)}
    )
    booster = HistGradientBoostingClassifier(max_iter=20, max_depth=1)
    booster.fit(X.assign(ratio=X.eval(formula)), X.debt / X.income < 0.25)
    found = bw.minimal_adversarial(
        bw.load_model(booster, derived={"ratio": formula}),
        pd.DataFrame({"income": [100.0], "debt": [40.0]}),
        norm=1,
        robust_to=dict.fromkeys(columns, "inf"),
        step=1,
        direction={"income": "up", "debt": "down"},
        clip=(0, 500),
    )
    assert found.lower[0] == found.upper[0] == 16


@pytest.mark.parametrize(("options", "most"), [({"norm": 1, "fixed": ["debt"]}, 4), ({"norm": 0}, 1)])
def test_a_share_of_an_unchanged_value_may_end_just_on_a_split(options, most):
    X = pd.DataFrame(
        [*itertools.product(range(40, 61), range(10))] * 3, columns=["debt", "income"], dtype=float
    )
    model = HistGradientBoostingClassifier(max_iter=20).fit(X, (X.debt <= 51) & (X.income > 4))
    assert model.predict(pd.DataFrame({"debt": [48.5, 51.5], "income": 5.0})).all()
    row = pd.DataFrame({"debt": [50.0], "income": 1.0})
    found = bw.minimal_adversarial(model, row, robust_to={"debt": "3%"}, **options)
    assert found.lower[0] == found.upper[0] <= most


def test_no_distance_is_proved_past_an_input_that_just_reaches_the_probability():
    X = pd.DataFrame(itertools.product(range(10), repeat=2), columns=["a", "b"], dtype=float)
    model = lightgbm.LGBMClassifier(n_estimators=6, min_child_samples=3, verbose=-1, n_jobs=1)
    chances = model.fit(X, X.a + 2 * X.b + (X.a * X.b) % 5 > 14).predict_proba(X)[:, 1]
    for level in np.unique(chances)[1:].tolist():
        until = f"probability >= {level!r}"
        found = bw.minimal_adversarial(model, X[:1], norm=1, integer=["a", "b"], clip=(0, 9), until=until)
        assert found.lower[0] <= X.sum(axis=1)[chances >= level].min()


def test_robust_advice_is_proved_nearest_among_several_classes():
    X, y = load_iris(return_X_y=True)
    model = RandomForestClassifier(20, random_state=0).fit(X, y)
    assert set(bw.minimal_adversarial(model, X[100::10], norm=1, robust_to="2%").statuses) == {"minimal"}
