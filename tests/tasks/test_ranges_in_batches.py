"""The ranges that the compiled loop finds are the library's own, to the last bit."""

import numpy as np
import pytest
from lightgbm import LGBMRegressor
from oracle import grid
from sklearn.ensemble import RandomForestRegressor
from xgboost import XGBRegressor
from zoo import numeric_data

import boxwood as bw
from boxwood.tasks.ranges import RangeJob


@pytest.mark.parametrize(
    ("estimator", "offset"),
    [
        (XGBRegressor(n_estimators=12, max_depth=3), 0),
        (XGBRegressor(n_estimators=12, max_depth=2, learning_rate=0.1), 2e5),  # rounding decides the best
        (LGBMRegressor(n_estimators=12, min_child_samples=3, zero_as_missing=True, verbose=-1), 0),
        (RandomForestRegressor(6, max_depth=4, random_state=0), 0),
    ],
)
def test_they_are_those_of_brute_force(estimator, offset, monkeypatch):
    X, y = numeric_data(1, 9, gaps=True, n_rows=120)
    model, left = bw.load_model(estimator.fit(X, y + offset)), []
    one_at_a_time = RangeJob._lowest_of_each
    monkeypatch.setattr(RangeJob, "_lowest_of_each", lambda *given: left.append(1) or one_at_a_time(*given))
    lower, upper = X[:40] - 0.8, X[:40] + 0.8
    result = bw.score_ranges(model, lower, upper)
    scores = [estimator.predict(grid(model, low, high)) for low, high in zip(lower, upper, strict=True)]
    assert result.lower[:, 0].tolist() == [each.min() for each in scores]
    assert result.upper[:, 0].tolist() == [each.max() for each in scores]
    assert np.array_equal(estimator.predict(result.highest_inputs()), result.upper[:, 0])
    assert len(left) < 20
