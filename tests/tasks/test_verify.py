import pickle

import numpy as np
import pandas as pd
import pytest
from oracle import BACKENDS, assert_matches_brute_force, awkward_boxes
from sklearn.ensemble import RandomForestRegressor
from sklearn.tree import DecisionTreeClassifier
from vega_datasets import local_data
from zoo import forest, hand_made, hard_case, numeric_data, xgb

import boxwood as bw

X, y = numeric_data(0, 3)
FOREST = forest(n_estimators=8, max_depth=4).fit(X, y)
STUMP = hand_made([(0, 0.5, -1.0, 1.0)])


class Always:
    """A user's backend that gives one answer to everything."""

    name = "always"

    def __init__(self, answer):
        self._answer = answer

    def accepts(self, query):
        return True

    def solve(self, query, deadline):
        return self._answer(query)


def test_summary_tells_misclassified_rows_from_flipped_ones():
    result = bw.verify(STUMP, [[0.0], [0.4], [0.9]], [0, 0, 0], epsilon=0.2)
    summary = result.summary()
    assert (summary.verified, summary.flipped, summary.misclassified, summary.violated) == (1, 1, 1, 2)
    assert result.adversarial_accuracy == (1 / 3, 1 / 3)
    assert result.counterexamples[2] == 0.9
    assert result.counterexample_labels.tolist() == [None, 1, 1]
    assert result.backends.tolist() == ["presolve", "box", "presolve"]
    assert result.changes().to_dict("records") == [{"row": 1, "column": 0, "from": 0.4, "to": 0.55}]
    assert "1 flipped by a change, 1 misclassified to begin with" in repr(result)


def test_without_labels_the_prediction_must_be_stable():
    assert bw.verify(STUMP, [[0.0], [0.4], [0.9]], epsilon=0.2).verdicts.tolist() == [
        "verified",
        "violated",
        "verified",
    ]


def test_unproven_rows_widen_the_accuracy():
    model, lower, upper = hard_case(n_trees=100)
    result = bw.verify_boxes(model, np.vstack([lower, lower]), np.vstack([lower, upper]), [0, 0], exact=False)
    assert result.adversarial_accuracy == (0.5, 1.0)
    assert "exact=False" in result.reasons[1]


def test_inexact_mode_never_contradicts_the_exact_one():
    exact, cheap = (bw.verify(FOREST, X, y, epsilon=0.6, exact=mode).verdicts for mode in (True, False))
    assert ((cheap == exact) | (cheap == "unproven")).all()
    assert {"verified", "violated"} <= set(cheap)


@pytest.mark.parametrize("seed", range(4))
def test_deep_forests_that_need_dividing_agree_with_brute_force(seed):
    random = np.random.default_rng(seed)
    rows = random.integers(0, 12, (600, 3)) / 4
    model = forest(n_estimators=40, min_samples_leaf=1 + seed % 2).fit(rows, random.random(600) < 0.25)
    boxes = awkward_boxes(model, rows[:60], random)
    assert len(set(assert_matches_brute_force(model, *boxes, ["box"]))) == 2


@pytest.mark.parametrize("backend", ["auto", *BACKENDS])
def test_cross_check_agrees(backend):
    checked = bw.verify(FOREST, X[:15], y[:15], epsilon=0.6, backend=backend, cross_check=True)
    assert checked.verdicts.tolist() == bw.verify(FOREST, X[:15], y[:15], epsilon=0.6).verdicts.tolist()
    assert any("box" in name.split("+") and "+" in name for name in checked.backends)


def test_cross_check_catches_a_false_proof():
    with pytest.raises(bw.DisagreementError, match="row 0: always proved") as error:
        bw.verify(
            STUMP, [[0.4]], epsilon=0.2, backend=Always(lambda _: bw.Answer(bw.Status.NONE)), cross_check=True
        )
    assert error.value.query.margin(error.value.query.upper) >= 0


def test_a_proof_that_the_cross_check_cannot_confirm_is_unproven():
    unsure = Always(lambda _: bw.Answer(bw.Status.UNKNOWN, reason="no idea"))
    result = bw.verify(STUMP, [[0.0], [0.4]], epsilon=0.2, cross_check=unsure, presolve=False)
    assert result.verdicts.tolist() == ["unproven", "violated"]
    assert "no idea" in result.reasons[0]


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (lambda query: bw.Answer(bw.Status.FOUND, query.upper + 1), "outside"),
        (lambda query: bw.Answer(bw.Status.FOUND, query.anchor), "ruled out"),
        (lambda query: bw.Answer(bw.Status.FOUND), "without a point"),
        (lambda query: False, "must return"),
    ],
)
def test_a_backend_that_breaks_its_contract_is_named(answer, message):
    with pytest.raises(bw.BackendError, match=f"'always'.*{message}"):
        bw.verify(STUMP, [[0.4]], epsilon=0.2, backend=Always(answer))


def test_a_model_that_changed_after_loading_is_caught():
    tree = DecisionTreeClassifier().fit([[0], [1]], [0, 1])
    model = bw.load_model(tree)
    tree.fit([[0], [1]], [1, 0])
    with pytest.raises(bw.ModelError, match="load it again"):
        bw.verify(model, [[0.0]], [0], epsilon=0.1)


@pytest.mark.parametrize(("n_jobs", "expected"), [(1, {"verified"}), (2, {"unproven", "violated"})])
def test_a_near_tie_that_threads_could_tip_is_not_verified(n_jobs, expected):
    model = forest(n_estimators=3, n_jobs=n_jobs).fit([[0], [0]], [0, 1])
    for member, share in zip(model.estimators_, (1 / 3, 1 / 2, 2 / 3), strict=True):
        member.tree_.value[0, 0] = share, 1 - share
    # It is violated when the threads really do tip the replay.
    assert bw.verify(model, [[0.0]], epsilon=1).verdicts[0] in expected


def test_images_keep_their_shape():
    random = np.random.default_rng(0)
    images = random.integers(0, 256, (30, 2, 3), dtype=np.uint8)
    model = forest().fit(images.reshape(30, -1), images[:, 0, 0] > 128)
    result = bw.verify(model, images, epsilon=np.full((2, 3), 60), clip=(0, 255))
    examples = result.counterexamples[result.verdicts == "violated"]
    assert examples.shape[1:] == (2, 3)
    assert len(examples) and examples.min() >= 0 and examples.max() <= 255


def test_zero_rows():
    result = bw.verify(FOREST, X[:0], y[:0], epsilon=1, clip=(-2, 2))
    assert (result.counterexamples.shape, len(result.to_frame()), result.summary().rows) == ((0, 3), 0, 0)
    assert "0 rows" in repr(result)


def test_infinite_bounds_give_finite_counterexamples():
    for model in (FOREST, xgb().fit(X, y)):
        result = bw.verify_boxes(model, np.full((1, 3), -np.inf), np.full((1, 3), np.inf))
        assert np.abs(result.counterexamples).max() < 10


def test_cars_flip_at_a_quarter_of_the_interquartile_range():
    cars = local_data.cars().assign(Origin=lambda cars: cars.Origin == "USA")
    numeric = ["Acceleration", "Displacement", "Horsepower", "Miles_per_Gallon", "Weight_in_lbs"]
    tree = DecisionTreeClassifier(min_samples_split=10, random_state=0).fit(
        cars[[*numeric, "Origin"]], cars.Cylinders
    )
    spread = cars[numeric].quantile(0.75) - cars[numeric].quantile(0.25)
    boxes = [
        bw.boxes_around(cars.iloc[[4]], epsilon=spread * share) for share in (0.05, 0.1, 0.15, 0.2, 0.25)
    ]
    lower, upper = (pd.concat(side) for side in zip(*boxes, strict=True))
    assert bw.verify_boxes(tree, lower, upper, "Cylinders").verdicts.tolist() == ["verified"] * 4 + [
        "violated"
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"epsilon": -1}, "epsilon must be zero or more"),
        ({"epsilon": np.nan}, "epsilon must be zero or more"),
        ({"epsilon": [0, np.nan, 0]}, "column 1: epsilon"),
        ({"epsilon": [1, 2]}, "2 values for 3 columns"),
        ({"epsilon": "big"}, "must be a number"),
        ({"epsilon": {"age": 1}}, "names the column 'age'"),
        ({"clip": (0, 1)}, "row 0, column 0: the value lies outside `clip`"),
        ({"clip": (9, -9)}, "low end"),
        ({"clip": 1}, r"must be \(low, high\)"),
        ({"y": [0, 1]}, "60 rows, but the labels"),
        ({"y": [0] * 59 + [7]}, "row 59: the label 7 is not one"),
        ({"y": "label"}, "not a DataFrame"),
        ({"X": X[:, :2]}, "3 features, but each row has 2"),
        ({"X": X[0], "y": None}, r"X\[None\]"),
        ({"X": [[1, 2, 3], [1, 2]], "y": None}, "differ in length"),
        ({"X": [[1, "a", 3]], "y": None}, "row 0, column 1: 'a' is not a number"),
        ({"X": [[1, 2, np.inf]], "y": None}, "row 0, column 2: the model refuses this value"),
        ({"integer": [0]}, "not whole"),
        ({"free": [0]}, "column 0: `free` is for categorical"),
        ({"direction": {0: "left"}}, "'up' or 'down'"),
        ({"scale": "mad"}, "scale must be"),
        ({"backend": "gurobi"}, "no backend 'gurobi'"),
        ({"backend": object()}, "a backend is a name"),
        ({"timeout": 0}, "timeout"),
        ({"n_jobs": 0}, "n_jobs"),
    ],
)
def test_bad_input_names_its_cause(options, message):
    with pytest.raises(bw.InputError, match=message):
        bw.verify(FOREST, **{"X": X, "y": y, "epsilon": 0.1} | options)


@pytest.mark.parametrize(
    ("upper", "message"),
    [
        ([[1, 1, 1], [1, -1, 1]], "row 1, column 1: the lower bound is above"),
        ([[1, 1, np.nan], [1, 1, 1]], "row 0, column 2: one bound is missing"),
        ([[1, 1, 1]], "2 rows, but the upper bounds have 1"),
    ],
)
def test_bad_boxes_name_their_row_and_column(upper, message):
    with pytest.raises(bw.InputError, match=message):
        bw.verify_boxes(FOREST, np.zeros((2, 3)), upper)


def test_a_regressor_has_no_label_to_verify():
    with pytest.raises(bw.ModelError, match="regressor"):
        bw.verify(RandomForestRegressor(2).fit(X, y), X, epsilon=1)


def test_changes_take_a_mask_and_results_can_be_pickled():
    X, y = numeric_data(0)
    model = forest().fit(X, y)
    for result in (bw.verify(model, X, epsilon=0.6), bw.verify_boxes(model, X - 0.6, X + 0.6)):
        late = (result.verdicts == "violated") & (np.arange(len(X)) > 30)
        assert (
            pickle.loads(pickle.dumps(result)).changes(late).row.unique().tolist()
            == np.flatnonzero(late).tolist()
        )
        assert dict(result.summary())["rows"] == len(X)
        with pytest.raises(bw.InputError, match="by position"):
            result.changes(len(X))
