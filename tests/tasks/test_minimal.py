import numpy as np
import pytest
from oracle import box_and_a_solver, candidates, table_grid
from zoo import FAMILIES, forest, hand_made, hard_case, numeric_data, people, xgb

import boxwood as bw

CLIP = (-2.5, 2.5)


def nearest_by_brute_force(estimator, row, norm, *, target=None, scale=1, lower=-2.5):
    lows = np.broadcast_to(lower, 3)
    axes = [
        np.append(candidates(estimator, i, lows[i], 2.5), value) if value == value else [value]
        for i, value in enumerate(row)
    ]
    inputs = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 3)
    predicted = np.ravel(estimator.predict(inputs))
    flips = predicted != np.ravel(estimator.predict(row[None])) if target is None else predicted == target
    return np.linalg.norm(np.nan_to_num(inputs[flips] - row) / scale, ord=float(norm), axis=1).min(
        initial=np.inf
    )


@pytest.mark.many_cases
@pytest.mark.parametrize("norm", ["inf", 0, 1, 2])
@pytest.mark.parametrize(
    ("family", "n_classes"),
    [
        ("forest", 2),
        ("shallow forest", 3),
        ("xgboost", 2),
        ("xgboost", 3),
        ("lightgbm zero as missing", 2),
        ("imputer", 3),
    ],
)
def test_distances_agree_with_brute_force(family, n_classes, norm):
    estimator = FAMILIES[family][0]().fit(*numeric_data(0, n_classes, gaps=True))
    model, rows, scale = (
        bw.load_model(estimator),
        numeric_data(1, gaps=True, n_rows=6)[0],
        np.array([1, 0.3, 2]),
    )
    for target in [None, 2] if n_classes == 3 else [None]:
        expected = [nearest_by_brute_force(estimator, row, norm, target=target, scale=scale) for row in rows]
        for backend in box_and_a_solver(family, n_classes, norm):
            result = bw.minimal_adversarial(
                model, rows, norm=norm, target=target, clip=CLIP, scale=scale, backend=backend
            )
            np.testing.assert_allclose(result.upper, expected, rtol=1e-6, atol=1e-15, err_msg=backend)
            assert (result.lower == result.upper).all()
            found = np.isfinite(result.upper)
            moved = np.nan_to_num(result.examples - rows)[found] / scale
            np.testing.assert_allclose(
                np.linalg.norm(moved, ord=float(norm), axis=1), result.upper[found], atol=1e-15
            )
            labels = estimator.predict(result.examples[found])
            assert (labels != estimator.predict(rows[found]) if target is None else labels == target).all()


@pytest.mark.parametrize("target", [None, 0, 3])
def test_deep_forests_agree_with_brute_force(target):
    random = np.random.default_rng(0)
    rows = random.integers(-8, 8, (500, 3)) / 4
    estimator = forest(n_estimators=30).fit(rows, random.choice(4, 500, p=[0.1, 0.55, 0.25, 0.1]))
    rows = random.uniform(-2, 2, (12, 3))
    result = bw.minimal_adversarial(estimator, rows, clip=CLIP, target=target, backend="box")
    np.testing.assert_allclose(
        result.lower, [nearest_by_brute_force(estimator, r, "inf", target=target) for r in rows]
    )


@pytest.mark.parametrize("scale", [None, [0.3, 7, 1.1]])
def test_the_curve_agrees_with_verify_at_every_distance_and_just_below(scale):
    X, y = numeric_data(0, 3)
    model, X = bw.load_model(xgb().fit(X, y)), X + np.random.default_rng(0).normal(0, 0.1, X.shape)
    result = bw.minimal_adversarial(model, X, y, scale=scale)
    assert (result.upper[result.misclassified] == 0).all() and result.misclassified.any()
    radii = np.concatenate([result.upper, np.nextafter(result.upper, 0), [np.inf]])
    expected = [bw.verify(model, X, y, epsilon=radius, scale=scale).adversarial_accuracy for radius in radii]
    assert np.transpose(result.accuracy_at(radii)).tolist() == [list(pair) for pair in expected]


@pytest.mark.parametrize("norm", ["inf", 0, 1, 2])
def test_the_example_is_the_nearest_float_and_no_flip_is_said(norm):
    model = hand_made([(0, 0.5, -1.0, 1.0)])
    result = bw.minimal_adversarial(model, [[0.0], [1.0]], norm=norm, direction={0: "up"})
    assert model.predict([result.examples[0], np.nextafter(result.examples[0], 0)]).tolist() == [1, 0]
    assert result.statuses.tolist() == ["minimal", "no flip"]
    assert result.lower[1] == np.inf and np.isnan(result.examples[1])
    assert result.accuracy_at(np.inf) == (0.5, 0.5)


@pytest.mark.parametrize("norm", ["inf", 0, 1])
def test_integer_fixed_and_free_columns(norm):
    frame, labels = people()
    frame = frame.astype({"job": "category"})
    model, rows = xgb(enable_categorical=True).fit(frame, labels), frame[:10]
    result = bw.minimal_adversarial(
        model, rows, norm=norm, integer=["age"], fixed=["pay", "zone"], free=["job"]
    )
    for index, distance in enumerate(result.upper):
        row = rows.iloc[[index]]
        inputs = table_grid(
            row, {"age": range(15, 35), "job": frame.job.cat.categories.tolist() + row.job.tolist()}
        )
        flips = inputs[model.predict(inputs) != model.predict(row)]
        years, new_job = (flips.age - row.age.item()).abs(), flips.job.cat.codes != row.job.cat.codes.item()
        assert distance == pytest.approx(
            min(1 * (years > 0) + new_job if norm == 0 else years, default=np.inf)
        )
    assert set(result.column_counts().index) == {"age", "job"}
    assert result.column_counts().sum() == len(result.changes())


@pytest.mark.parametrize(
    ("norm", "backend"), [("inf", "auto"), ("inf", "highs"), (1, "highs"), (0, "cbc"), (2, "z3")]
)
def test_a_time_limit_leaves_an_example_and_a_proved_bound(norm, backend):
    model, lower, _ = hard_case(n_trees=100, offset=0.9)
    result = bw.minimal_adversarial(model, lower + 0.5, norm=norm, backend=backend, timeout=0.5)
    assert (result.statuses[0], result.reasons[0]) == ("bounded", "time limit")
    assert 0 <= result.lower[0] < result.upper[0]
    assert np.isinf(result.upper[0]) or model.predict(result.examples) == 1


def test_a_solvers_optimum_is_not_taken_on_trust():
    from boxwood.backends.highs import HighsBackend

    class NeverProves(HighsBackend):
        def solve(self, query, deadline):
            answer = super().solve(query, deadline)
            return (
                bw.Answer(bw.Status.UNKNOWN, reason="no proof") if answer.status is bw.Status.NONE else answer
            )

    model = hand_made([(0, 0.5, -1.0, 0.5), (1, 0.5, -1.0, 0.5)], n_features=2)
    result = bw.minimal_adversarial(model, [[0, 0]], norm=1, backend=NeverProves())
    assert (result.statuses[0], result.upper[0]) == ("bounded", pytest.approx(1))


@pytest.mark.parametrize("norm", ["inf", 1])
def test_cross_check(norm):
    X, y = numeric_data(0)
    result = bw.minimal_adversarial(xgb().fit(X, y), X[:5], norm=norm, cross_check=True)
    assert set(result.statuses) == {"minimal"} and all("+" in name for name in result.backends)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"norm": 3}, "norm must be"),
        ({"target": 5}, "label 5"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(bw.InputError, match=message):
        bw.minimal_adversarial(hand_made([1.0]), [[0.0]], **options)
