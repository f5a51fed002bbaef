import numpy as np
import pytest
from catboost import CatBoostRegressor
from lightgbm import LGBMRegressor
from oracle import BACKENDS, awkward_boxes, grid
from sklearn import ensemble
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor
from xgboost import XGBRegressor
from zoo import boosting, catboost, forest, hand_made, hard_case, lgbm, numeric_data, xgb

import boxwood as bw

CLASSIFIERS = [
    (forest(max_depth=4), lambda model, X: model.predict_proba(X)),
    (boosting(), lambda model, X: model.decision_function(X)),
    (xgb(), lambda model, X: model.predict(X, output_margin=True)),
    (lgbm(), lambda model, X: model.predict(X, raw_score=True)),
    (catboost(), lambda model, X: model.predict(X, prediction_type="RawFormulaVal")),
]
REGRESSORS = [
    DecisionTreeRegressor(),
    ensemble.RandomForestRegressor(4, random_state=0),
    ensemble.BaggingRegressor(n_estimators=3, random_state=0),
    ensemble.GradientBoostingRegressor(n_estimators=5),
    ensemble.HistGradientBoostingRegressor(max_iter=5, min_samples_leaf=3),
    make_pipeline(StandardScaler(), XGBRegressor(n_estimators=5, max_depth=3)),
    LGBMRegressor(n_estimators=5, min_child_samples=3, verbose=-1),
    CatBoostRegressor(iterations=5, depth=3, verbose=0, allow_writing_files=False),
]


def assert_exact(estimator, scores, backends):
    lower, upper = awkward_boxes(estimator, numeric_data(1, n_rows=4)[0], np.random.default_rng(0))
    every = [scores(grid(estimator, *box)) for box in zip(lower, upper, strict=True)]
    lowest, highest = (np.array([end(values, axis=0) for values in every]) for end in (np.min, np.max))
    for backend in backends:
        ranges = bw.score_ranges(estimator, lower, upper, backend=backend)
        assert ranges.exact.all()
        assert (ranges.lower.tolist(), ranges.upper.tolist()) == (lowest.tolist(), highest.tolist())
        for index, label in enumerate(ranges.classes):
            assert (scores(ranges.lowest_inputs(label))[:, index] == lowest[:, index]).all()
            assert (scores(ranges.highest_inputs(label))[:, index] == highest[:, index]).all()
    cheap = bw.score_ranges(estimator, lower, upper, exact=False)
    assert (cheap.lower <= lowest).all() and (highest <= cheap.upper).all()


@pytest.mark.many_cases
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(("estimator", "raw"), CLASSIFIERS, ids=lambda value: type(value).__name__)
def test_classifiers_agree_with_brute_force_to_the_bit(estimator, raw, n_classes):
    estimator = type(estimator)(**estimator.get_params()).fit(*numeric_data(0, n_classes))

    def scores(X):
        values = raw(estimator, X)
        return np.column_stack([-values, values]) if values.ndim == 1 else values

    assert_exact(estimator, scores, BACKENDS)


@pytest.mark.parametrize("estimator", REGRESSORS, ids=lambda value: type(value).__name__)
def test_regressors_agree_with_brute_force_to_the_bit(estimator):
    X, y = numeric_data(0, 10)
    estimator.fit(X, y * 1.37)
    assert_exact(estimator, lambda rows: estimator.predict(rows)[:, None], ["box", "highs"])


def test_a_binary_models_probabilities():
    X, y = numeric_data(0)
    model = xgb().fit(X, y)
    ranges = bw.score_ranges(model, X[:5] - 0.5, X[:5] + 0.5)
    lower, upper = ranges.probabilities
    np.testing.assert_allclose(upper[:, 1], model.predict_proba(ranges.highest_inputs(1))[:, 1], rtol=1e-6)
    np.testing.assert_allclose(lower[:, 0], 1 - upper[:, 1])
    with pytest.raises(bw.InputError, match="probability"):
        _ = bw.score_ranges(xgb().fit(*numeric_data(0, 3)), X[:1], X[:1]).probabilities


def test_a_million_points_within_rounding_of_the_best_are_bounded_together():
    model = hand_made(
        [(column, 0.5, *leaves) for column in range(20) for leaves in ((0.1, 0.3), (0.3, 0.1))], n_features=20
    )
    ranges = bw.score_ranges(model, np.zeros((1, 20)), np.ones((1, 20)), backend="highs")
    assert ranges.exact.all()
    assert ranges.reached_upper[0, 1] <= ranges.upper[0, 1] == pytest.approx(8, abs=1e-4)


def test_a_time_limit_gives_outer_bounds():
    model, lower, upper = hard_case(n_trees=100)
    ranges = bw.score_ranges(model, lower, upper, timeout=0.3)
    assert (ranges.exact[0], ranges.reasons[0]) == (False, "time limit")
    assert (ranges.lower < ranges.reached_lower).all() and (ranges.reached_upper < ranges.upper).all()


def test_with_no_time_left_the_ranges_are_those_of_the_whole_model():
    X, y = numeric_data(0, 3)
    model = xgb(n_estimators=30).fit(X, y)
    ranges, scores = (
        bw.score_ranges(model, X[:2], epsilon=9, timeout=1e-9),
        model.predict(X, output_margin=True),
    )
    assert not ranges.exact.any() and np.isfinite([ranges.lower, ranges.upper]).all()
    assert (ranges.lower <= scores.min(axis=0)).all() and (scores.max(axis=0) <= ranges.upper).all()
