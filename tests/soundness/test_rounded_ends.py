"""An end or a category that a user writes as a decimal is covered, however floats round it."""

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostClassifier
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

import boxwood as bw

WHOLE = pd.DataFrame({"x": np.arange(101)})


def tree():
    return DecisionTreeClassifier(random_state=0)


def encoded(**options):
    steps = make_column_transformer((OneHotEncoder(**options), ["c"]), remainder="passthrough")
    return make_pipeline(steps, tree())


@pytest.mark.parametrize("norm", ["inf", 1, 2])
@pytest.mark.parametrize("scale", [{"scale": 100}, {"scale": "range", "reference": WHOLE}])
def test_a_share_of_a_scale_reaches_its_whole_end(norm, scale):
    model = tree().fit(WHOLE, WHOLE.x >= 30)
    result = bw.verify(model, WHOLE[1:2], epsilon=0.29, norm=norm, integer=["x"], **scale)
    assert result.counterexamples.x.tolist() == [30]


@pytest.mark.parametrize("norm", ["inf", 1, 2])
def test_float32_rows_reach_the_next_step(norm):
    X = pd.DataFrame({"x": np.arange(21) / 10}, dtype="float32")
    for position in range(1, 20):
        model = tree().fit(X, np.arange(21) == position)
        for row in (position - 1, position + 1):
            assert (
                bw.verify(model, X[row : row + 1], epsilon=0.1, step=0.1, norm=norm).verdicts[0] == "violated"
            )


@pytest.mark.parametrize("step", [1 / 3, np.float32(0.1)])
def test_a_step_is_the_fraction_that_it_stands_for(step):
    model = tree().fit(WHOLE, WHOLE.x >= 1)
    assert bw.verify(model, WHOLE[:1], epsilon=2, step=step, integer=["x"]).verdicts[0] == "violated"
    with pytest.raises(bw.InputError, match="hardly a multiple"):
        bw.verify(model, WHOLE[:1], epsilon=2, step=0.333333, integer=["x"])


def test_the_curve_proves_no_more_than_a_box_does():
    nearest = bw.minimal_adversarial(
        tree().fit(WHOLE, WHOLE.x <= 27), WHOLE[90:91], scale="100%", integer=["x"]
    )
    assert nearest.accuracy_at([0.69, 0.7])[0].tolist() == [1, 0]


def test_float32_values_are_named_by_their_decimals():
    X = pd.DataFrame({"c": np.float32([0.1, 0.2, 0.3] * 4), "z": np.float32(np.arange(12))})
    model = encoded().fit(X, X.c > 0.25)
    assert bw.verify_invariance(model, ["c"], domain={"c": (0.1, 0.3)}).verdict == "violated"
    for values in ((0.1, 0.3), [0.1, 0.2, 0.3]):
        assert bw.verify(model, X[:1], free={"c": values}).verdicts[0] == "violated"
    by_number = bw.verify(tree().fit(X, X.c > 0.25), X[:3], epsilon=0.06, clip={"c": (0.1, 0.3)})
    assert by_number.verdicts.tolist() == ["verified", "violated", "violated"]


DATES = pd.to_datetime(["2020-01-01", "2020-02-01"])
CATBOOST = CatBoostClassifier(30, 0.5, 2, verbose=0, cat_features=["c"], allow_writing_files=False)


@pytest.mark.parametrize(
    ("values", "cell", "model"),
    [
        (DATES, "2020-02-01", None),
        (DATES, "2020-02-01T00:00:00", None),
        (np.float32([0.1, 0.3]), "0.3", None),
        ([1, 7000], '"7,000"', CATBOOST),
    ],
)
def test_a_known_category_in_a_file_is_not_read_as_an_unseen_one(tmp_path, values, cell, model):
    X = pd.DataFrame(
        {"c": pd.Series(values).iloc[[0, 1] * 10].to_numpy(), "z": np.repeat(np.arange(10.0), 2)}
    )
    model = (model or encoded(handle_unknown="ignore", drop="first")).fit(X, (X.index % 2) * (X.z > 4))
    path, keys = tmp_path / "rows.csv", {"check": {"kind": "robustness", "epsilon": {"z": 2}}, "decimal": "."}
    path.write_text(f"c,z\n{cell},4\n")
    assert not bw.audit(model=model, data=path, **keys).passed
    if values is DATES:
        path.write_text("c,z\n01/02/2020,4\n")
        with pytest.raises(bw.InputError, match="is not written like"):
            bw.audit(model=model, data=path, **keys)


def test_a_blanked_column_of_text_stays_one():
    X = pd.DataFrame({"c": pd.Series(["a", "b", np.nan] * 4).infer_objects(), "z": np.arange(12.0)})
    model = encoded().fit(X, X.c.isna())
    assert model.predict(bw.verify(model, X[:2], may_blank=["c"]).counterexamples).all()


@pytest.mark.parametrize("limit", [{"free": {"c": [0]}}, {"clip": {"c": (0, 0)}}])
def test_a_limit_on_a_dummy_is_not_dropped(limit):
    X = pd.DataFrame(np.eye(3), columns=list("abc"))
    with pytest.raises(bw.InputError, match="name it in `fixed`"):
        bw.verify(tree().fit(X, [0, 0, 1]), X[:1], one_hot=[list(X)], **limit)
