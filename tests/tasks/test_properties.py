"""Monotonicity, invariance, effects and agreement, against brute force through the libraries' own calls."""

import itertools
from functools import cache

import numpy as np
import pandas as pd
import pytest
import skops.io
from lightgbm import LGBMRegressor
from oracle import BACKENDS
from sklearn.base import is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import RandomForestRegressor, VotingClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler
from sklearn.tree import DecisionTreeRegressor
from xgboost import XGBRegressor
from zoo import AS_CATEGORY, NAMED, catboost, encoded, forest, hand_made, lgbm, numeric_data, people, xgb

import boxwood as bw
from boxwood.search.pairs.queries import PairBox

pytestmark = pytest.mark.filterwarnings("ignore")
MODELS = {
    "forest": lambda: encoded(OneHotEncoder(), forest(max_depth=5), numbers=StandardScaler()),
    "xgboost": lambda: encoded(OrdinalEncoder(), xgb(n_estimators=12)),
    "lightgbm": lambda: lgbm(min_data_per_group=2, cat_smooth=1, max_cat_to_onehot=1, n_estimators=8),
    "catboost": lambda: catboost(cat_features=NAMED, iterations=8),
    "three classes": lambda: encoded(OneHotEncoder(), xgb()),
    "three classes, forest": lambda: encoded(OrdinalEncoder(), forest(max_depth=4)),
    "calibrated": lambda: encoded(
        OneHotEncoder(), CalibratedClassifierCV(xgb(), cv=2, method="isotonic", ensemble=False)
    ),
    "voting": lambda: encoded(
        OrdinalEncoder(), VotingClassifier([("a", xgb()), ("b", forest(max_depth=3))], voting="soft")
    ),
    "regressor": lambda: encoded(
        OneHotEncoder(), LGBMRegressor(n_estimators=6, num_leaves=8, verbose=-1, learning_rate=0.4)
    ),
    "regressor, forest": lambda: encoded(
        OneHotEncoder(), RandomForestRegressor(3, max_depth=4, random_state=0)
    ),
    "regressor, poisson": lambda: encoded(
        OrdinalEncoder(), XGBRegressor(n_estimators=5, max_depth=3, objective="count:poisson")
    ),
}
JOBS = ["clerk", "cook", "nurse", "pilot", "smith"]


@cache
def fitted(name, seed=0):
    """With all the inputs of its table's domain, and the model's score for each class at each."""
    frame, labels = people(seed, gaps=name != "catboost")
    frame = frame.assign(pay=2 * frame.pay).astype(AS_CATEGORY if name == "lightgbm" else {})
    estimator = MODELS[name]().fit(frame, labels + ("three" in name) * (frame.age > 27))
    grid = pd.DataFrame(itertools.product(*(frame[c].unique() for c in frame)), columns=frame.columns).astype(
        frame.dtypes
    )
    return estimator, frame, grid, scores_of(name, estimator, grid)


def scores_of(name, estimator, rows):
    if not is_classifier(estimator) and name != "catboost":
        return estimator.predict(rows)[:, None]
    raw = {"lightgbm": {"raw_score": True}, "catboost": {"prediction_type": "RawFormulaVal"}}
    raw |= {"xgboost": {"output_margin": True}, "three classes": {"output_margin": True}}
    scores = estimator.predict(rows, **raw[name]) if name in raw else estimator.predict_proba(rows)
    return scores.reshape(len(rows), -1)[:, -1:] if "three" not in name else scores


def by_the_rest(grid, values, columns):
    rest = [grid[c] for c in grid if c not in columns]
    return pd.DataFrame(values).groupby(rest, dropna=False, observed=True)


def options(frame, **more):
    return {"domain": frame, "integer": ["age", "pay"], "timeout": 10} | more


def typed(witness, frame):
    return witness.astype(frame.dtypes)


def assert_differs_only_in(witness, columns):
    assert set(witness.columns[witness.nunique(dropna=False) > 1]) <= set(columns)


@pytest.mark.many_cases
@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("columns", [["owner"], ["job"], ["pay", "zone"]], ids="+".join)
def test_effects_and_invariance(name, columns):
    estimator, frame, grid, scores = fitted(name)
    groups = by_the_rest(grid, scores, columns)
    truth = (groups.max() - groups.min()).to_numpy().max()
    for backend in BACKENDS if columns == ["owner"] and name == "xgboost" else ["auto"]:
        effect = bw.largest_effect(estimator, columns, **options(frame, backend=backend))
        assert (
            effect.exact
            and effect.lower == pytest.approx(truth, abs=1e-5)
            and truth - 1e-6 <= effect.upper < truth + 1e-4
        )
        assert np.diff(
            scores_of(name, estimator, typed(effect.witness, frame)), axis=0
        ).max() == pytest.approx(truth, abs=1e-5)
        assert_differs_only_in(effect.witness, columns)
        if "regressor" in name:
            continue
        chances = by_the_rest(grid, estimator.predict_proba(grid), columns)
        edge = np.minimum(chances.max(), 1 - chances.min()).to_numpy().max()
        flips = (by_the_rest(grid, np.ravel(estimator.predict(grid)), columns).nunique() > 1).any(axis=None)
        for confidence, is_violated in ((None, flips), (edge - 1e-4, True), (edge + 1e-4, False)):
            if confidence is None or 0.5 < confidence < 1:
                found = bw.verify_invariance(
                    estimator,
                    columns,
                    confidence=confidence and float(confidence),
                    **options(frame, backend=backend),
                )
                assert found.verdict == ("violated" if is_violated else "verified"), (backend, confidence)
                if is_violated:
                    assert_differs_only_in(found.witness, columns)
                    before, after = estimator.predict_proba(typed(found.witness, frame))
                    assert (
                        before.argmax() != after.argmax()
                        if confidence is None
                        else np.minimum(after, 1 - before).max() >= confidence
                    )


@pytest.mark.many_cases
@pytest.mark.parametrize(("name", "score"), [*((name, None) for name in MODELS), ("three classes", "raw")])
def test_monotonicity(name, score):
    estimator, frame, grid, _ = fitted(name)
    is_a_probability = name == "three classes" and score is None
    score_at = estimator.predict_proba if is_a_probability else lambda rows: scores_of(name, estimator, rows)
    scores = score_at(grid)
    orders = {
        "age": range(20, 30),
        "pay": [4, 3, 2, 1, 0],
        "owner": [False, True],
        "job": JOBS[::-1],
        "zone": [10, 20, 30],
    }
    directions = {"age": "up", "pay": "down", "owner": "up", "job": JOBS[::-1], "zone": "up"}
    for backend in ["box", "highs"] if name == "xgboost" else ["auto"]:
        found = bw.verify_monotonicity(
            estimator,
            directions,
            target=2 if "three" in name else None,
            score=score,
            **options(frame, backend=backend),
        )
        for line, (column, order) in zip(found.to_frame().itertuples(), orders.items(), strict=True):
            rest = [c for c in grid if c != column]
            table = (
                grid.astype(str)
                .fillna("")
                .assign(score=scores[:, -1], key=grid[column])
                .pivot(index=rest, columns="key", values="score")
            )
            along = np.column_stack([table.loc[:, table.columns == value] for value in order])
            largest, steps = (
                (np.maximum.accumulate(along, axis=1) - along).max(),
                (np.diff(along) < 0).any(axis=0),
            )
            assert line.verdict == ("violated" if largest else "verified"), column
            assert (
                line.largest_fall == pytest.approx(largest, abs=1e-5)
                and len(found.thresholds[column]) == steps.sum()
            )
            if largest:
                witness = typed(found.witness_for(column), frame)
                assert_differs_only_in(witness, [column])
                assert np.diff([list(order).index(value) for value in witness[column]]) > 0
                assert -np.diff(score_at(witness)[:, -1]) == pytest.approx(largest, abs=1e-5)
                assert bw.plot.score_along(found, column).get_xlabel() == column


@pytest.mark.many_cases
@pytest.mark.parametrize(
    "names",
    [("forest", "xgboost"), ("lightgbm", "voting"), ("catboost", "calibrated"),
     ("three classes", "three classes, forest"), ("regressor", "regressor, forest"),
     ("regressor, poisson", "regressor")],
    ids=" and ".join,
)  # fmt: skip
def test_agreement(names):
    (old, frame, *_), (new, *_) = map(fitted, names)
    frame = frame.dropna(subset=["job"])

    def apart(rows):
        before, after = np.ravel(old.predict(typed(rows, frame))), np.ravel(new.predict(typed(rows, frame)))
        return abs(after - before) > 0.3 * abs(before) if within else before != after

    within, rows = "30%" if "regressor" in names[0] else None, frame[:25]
    truth = np.any(
        [apart(rows.assign(age=rows.age + a, job=job)) for a in (-1, 0, 1) for job in JOBS], axis=0
    )
    for backend in ("auto", "highs"):
        found = bw.verify_agreement(
            old,
            new,
            rows,
            epsilon={"age": 1},
            integer=["age"],
            free={"job": JOBS},
            within=within,
            backend=backend,
        )
        assert found.verdicts.tolist() == np.where(truth, "violated", "verified").tolist()
        assert apart(found.counterexamples[truth]).all() and (found.misclassified == apart(rows)).all()
    assert apart(bw.verify_agreement(old, new, within=within, **options(frame)).witness).all()
    assert bw.verify_agreement(new, new, within=within and 0, **options(frame)).verdict == "verified"
    if within:
        grid = fitted(names[0])[2].dropna(subset=["job"])
        gap = abs(old.predict(grid) - new.predict(grid)).max()
        verdicts = [
            bw.verify_agreement(old, new, within=float(gap + by), **options(frame)).verdict
            for by in (-1e-4, 1e-4)
        ]
        assert verdicts == ["violated", "verified"]


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_planted_violation_one_cell_wide_is_found(backend, tmp_path):
    above = float(np.nextafter(np.float32(0.3), np.float32(1)))
    rest = [(0, 0.5, -1.0, 1.0), (1, 0.5, (0, 0.2, 0.0, 0.25), 0.5)]
    planted = (1, 0.3, 0.0, (1, above, (0, 0.7, 0.0, (2, 0.5, 0.0, -3.0)), 0.0))
    clean, faulty = (hand_made(trees, n_features=3) for trees in (rest, [*rest, planted]))
    common = {"domain": (0, 1), "backend": backend, "cross_check": True}
    found = bw.verify_monotonicity(clean, {0: "up"}, **common)
    assert (found.verdict, found.rounding, found.witness) == ("verified", 0, None)
    assert bw.verify_invariance(clean, [2], **common).verdict == "verified"
    assert bw.largest_effect(clean, [2], **common).upper == 0
    results = [
        bw.verify_monotonicity(faulty, {0: "up"}, export_to=tmp_path, **common),
        bw.verify_invariance(faulty, [2], **common),
        bw.largest_effect(faulty, [2], **common),
        bw.verify_agreement(clean, faulty, **common),
    ]
    assert all((np.float32(result.witness[:, 1]) == np.float32(0.3)).all() for result in results)
    assert results[0].thresholds == {0: [pytest.approx(0.7)]} and results[2].lower == 3
    assert {path.suffix for path in tmp_path.iterdir()} == {".lp", ".smt2"}


def test_an_export_agrees_with_its_source_without_a_search(tmp_path):
    estimator = xgb(n_estimators=60, max_depth=6).fit(*numeric_data(0, 3, gaps=True, n_rows=500))
    estimator.save_model(tmp_path / "model.json")
    found = bw.verify_agreement(estimator, tmp_path / "model.json")
    assert (found.verdict, found.to_frame().backend.item()) == ("verified", "presolve")


def test_columns_are_matched_by_name_and_a_witness_prefers_a_row():
    frame, labels = people()
    frame = frame.drop(columns="job")
    old, new = (
        xgb().fit(frame, labels),
        forest().fit(frame[["owner", "age"]], np.array(["no", "yes"])[labels]),
    )
    found = bw.verify_agreement(old, new, domain=frame)
    assert found.witness.astype(float).equals(
        frame.iloc[[found.near_row]].reset_index(drop=True).astype(float)
    )
    assert ["no", "yes"][old.predict(typed(found.witness, frame)).item()] != new.predict(
        found.witness[["owner", "age"]]
    ).item()


def test_what_cannot_be_asked_names_its_cause():
    estimator, frame, *_ = fitted("three classes")
    with pytest.raises(bw.ModelError, match="MLPClassifier is read as a network"):
        bw.verify_invariance(MLPClassifier((2,), solver="lbfgs", tol=1).fit(*numeric_data(0)), [0])
    for directions, message in (
        ({"age": "up"}, "`target`"),
        ({"job": "up"}, "no order"),
        ({"age": "left"}, "'up', 'down'"),
    ):
        with pytest.raises(bw.InputError, match=message):
            bw.verify_monotonicity(estimator, directions, target=None if message == "`target`" else 1)
    with pytest.raises(bw.InputError, match="classes"):
        bw.verify_agreement(estimator, fitted("forest")[0], domain=frame)


def test_the_commands(boxwood):
    (old, frame, *_), (new, *_) = fitted("forest"), fitted("xgboost")
    skops.io.dump(old, "old.skops")
    skops.io.dump(new, "new.skops")
    frame.to_csv("rows.csv", index=False)
    done = boxwood(
        "monotonicity",
        "old.skops",
        "rows.csv",
        "--down",
        "age",
        "--order",
        "job=cook",
        "--order",
        "job=clerk",
        "--picture",
        "p.png",
        "--out",
        "m.csv",
    )
    assert done.returncode == 1 and len(pd.read_csv("m.csv")) == 4 and "age down: violated" in done.stdout
    assert boxwood("invariance", "new.skops", "--column", "owner", "--confidence", 0.99).returncode == 0
    assert (
        boxwood(
            "invariance", "new.skops", "--column", "age", "--domain-column", "age=20:29", "--json"
        ).returncode
        == 1
    )
    assert boxwood("effect", "new.skops", "rows.csv", "--column", "job").returncode == 0
    assert boxwood("agreement", "old.skops", "old.skops").returncode == 0
    assert boxwood("agreement", "old.skops", "new.skops", "rows.csv").returncode == 1
    assert (
        boxwood(
            "agreement", "old.skops", "new.skops", "rows.csv", "--epsilon", "age=1", "--out", "a.csv"
        ).returncode
        == 1
    )
    assert (
        pd.read_csv("a.csv").verdict == bw.verify_agreement(old, new, frame, epsilon={"age": 1}).verdicts
    ).all()


@pytest.mark.parametrize("kind", ["ordered", "numbers"])
def test_an_order_holds_the_domains_categories_that_the_model_never_saw(kind):
    levels = ["low", "mid", "high"] if kind == "ordered" else [1, 2, 3]
    domain = pd.DataFrame({"grade": pd.Categorical(levels, levels, True) if kind == "ordered" else levels})
    encoder = OrdinalEncoder(categories=[levels[::2]], handle_unknown="use_encoded_value", unknown_value=-1)
    seen = domain.iloc[[0, 2]]
    training = pd.concat([seen, domain.iloc[[1]]])
    estimator = make_pipeline(encoder, DecisionTreeRegressor()).fit(training, [1.0, 2.0, 0.0])
    assert estimator.predict(domain).tolist() == [1, 0, 2]
    found = bw.verify_monotonicity(estimator, {"grade": "up"}, domain=domain)
    assert found.verdict == "violated"
    assert found.thresholds == {"grade": [tuple(levels[:2])]}
    assert bw.verify_monotonicity(estimator, {"grade": "up"}, domain=seen).verdict == "verified"


def test_many_classes_make_no_queries_once_the_time_is_up(monkeypatch):
    X = np.random.default_rng(0).random((600, 4))
    model, made = forest().fit(X, np.arange(600) % 30), []
    side = PairBox.side
    monkeypatch.setattr(PairBox, "side", lambda *arguments: made.append(1) or side(*arguments))
    assert bw.verify_invariance(model, [0], timeout=1e-9).verdict == "unproven" and not made
