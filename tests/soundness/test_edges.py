"""Where a last bit or a rounded end decides, a proof holds either way, and an example is inside and flips."""

from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pytest
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

import boxwood as bw


def one_at_a_time(model, rows):
    return np.array([model.predict(rows.iloc[[row]].copy())[0] for row in range(len(rows))])


@pytest.fixture(scope="module", params=[np.float64, np.float32])
def reversed_view(request):
    """The columns are picked in reverse, so NumPy leaves its SIMD loop for some layouts of the table."""
    X = pd.DataFrame(
        np.random.default_rng(0).lognormal(size=(200, 2)), columns=["p", "q"], dtype=request.param
    )
    steps = make_column_transformer((FunctionTransformer(np.cbrt), ["q", "p"]))
    forest = RandomForestClassifier(3, max_depth=4, random_state=0)
    model = make_pipeline(steps, forest).fit(X, np.sin(3 * X.p) + np.sin(3 * X.q) > 0)
    return model, X[:40], bw.minimal_adversarial(model, X[:40])


def test_a_nearest_example_flips_alone_and_in_a_batch(reversed_view):
    model, X, nearest = reversed_view
    assert (nearest.statuses == "minimal").all()
    assert (model.predict(nearest.examples) != model.predict(X)).all()
    assert (one_at_a_time(model, nearest.examples) != model.predict(X)).all()
    distances = (nearest.examples.astype(float) - X.astype(float)).abs().max(axis=1)
    assert (nearest.lower < distances).all() and (distances <= nearest.upper).all()
    assert np.allclose(nearest.lower, nearest.upper, rtol=0, atol=1e-4)


def test_no_box_is_verified_whose_end_flips_by_a_last_bit(reversed_view):
    model, X, nearest = reversed_view
    ends = nearest.examples
    for _ in range(6):  # float by float, from where every platform flips to where some do
        ends = np.nextafter(ends, X)
        result = bw.verify_boxes(model, np.minimum(X, ends), np.maximum(X, ends), unperturbed=X)
        assert not (result.verdicts == "verified").any()
    assert "last bits" in " ".join(result.reasons)


def test_a_row_on_a_threshold_is_not_proved_to_stay_on_its_side():
    X = pd.DataFrame({"a": np.linspace(1.5, 9, 40), "b": 0.0}, dtype=np.float32)
    model = make_pipeline(FunctionTransformer(np.log1p), XGBClassifier(n_estimators=3, n_jobs=1))
    result = bw.verify(model.fit(X, np.arange(40) >= 20), X[18:23], epsilon={"b": 0.5})
    assert result.verdicts.tolist() == ["verified", "verified", "unproven", "verified", "verified"]


def test_whole_results_are_beyond_doubt():
    X = np.float32([[0], [1], [2]] * 9)
    model = make_pipeline(FunctionTransformer(np.log), XGBClassifier(n_estimators=3, n_jobs=1))
    model.fit(X + 0.5 * (X != 1), X[:, 0] >= 1)
    assert bw.verify(model, X[1:2], epsilon=0.2, direction={0: "up"}).verdicts[0] == "verified"


@pytest.mark.parametrize("last", [LogisticRegression(), DecisionTreeClassifier(random_state=0)])
def test_float32_examples_lie_in_their_boxes(last):
    X = np.random.default_rng(0).normal(size=(80, 3)).astype(np.float32)
    model = make_pipeline(StandardScaler(), last).fit(X, X[:, 0] > X[:, 1])
    result = bw.verify(model, X, epsilon=0.3)
    found = result.verdicts == "violated"
    examples, rows = result.counterexamples[found], X[found].astype(float)
    assert found.any() and "unproven" not in result.verdicts
    assert ((rows - 0.3 <= examples.astype(float)) & (examples.astype(float) <= rows + 0.3)).all()
    assert (model.predict(examples) != model.predict(X[found])).all()


def test_the_float32_just_beyond_an_end_is_neither_an_example_nor_ruled_out():
    X = np.float32([[0.1], [0.2], [0.3], [0.4]] * 9)
    model = make_pipeline(StandardScaler(), XGBClassifier(n_estimators=3, n_jobs=1)).fit(X, X[:, 0] > 0.25)
    assert float(X[2, 0]) > float(X[1, 0]) + 0.1 and model.predict(X[1:2] + np.float32(0.1))[0] == 1
    result = bw.verify(model, X[1:2], epsilon=0.1)
    assert result.verdicts[0] == "unproven" and "just beyond an end" in result.reasons[0]
    assert bw.verify(model, X[1:2], epsilon=0.1001).verdicts[0] == "violated"


def test_float32_examples_stay_inside_a_ball_and_a_pairs_box():
    X = pd.DataFrame(np.random.default_rng(0).normal(5, 1, (300, 2)).round(1), columns=["p", "q"], dtype="f4")
    old, new = (
        make_pipeline(StandardScaler(), XGBClassifier(n_estimators=count)).fit(X, np.sin(5 * X.p) > X.q - 5)
        for count in (3, 9)
    )
    ball, pair = bw.verify(new, X, epsilon=0.2, norm=1), bw.verify_agreement(old, new, X, epsilon=0.1)
    for result, norm, radius in ((ball, 1, 0.2), (pair, np.inf, 0.1)):
        moves = (result.counterexamples.astype(float) - X.astype(float)).dropna()
        assert len(moves) > 20
        assert (np.linalg.norm(moves, norm, axis=1) <= radius * (1 + 1e-9)).all()


def test_a_far_example_is_a_multiple_of_its_step():
    """CatBoost reads the lowest floats as it reads a gap, and nothing else flips this row."""
    X = pd.DataFrame({"b": [np.nan, 1, 2, 3] * 9})
    model = CatBoostClassifier(9, 1, 1, verbose=0, allow_writing_files=False).fit(X, X.b.isna() * 1)
    example = bw.verify(model, X[1:2], epsilon=1, norm=0, step=0.3).counterexamples
    assert model.predict(example) == 1
    assert Fraction(str(example.b.item())) % Fraction("0.3") == 0


def test_an_example_at_zero_flips_lightgbm_on_a_polars_table():
    X = pl.DataFrame({"a": [-1.0, 0, 1] * 20})
    model = LGBMClassifier(n_estimators=3, learning_rate=1, verbose=-1).fit(X, X["a"].to_numpy() < 0)
    examples = bw.minimal_adversarial(model, X[:3]).examples
    assert (model.predict(examples) != model.predict(X[:3])).all()
