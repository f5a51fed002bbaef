"""A loaded model remembers what it can between calls. Each call must still answer as a first one does."""

import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeClassifier

import boxwood as bw
from boxwood.tasks.properties.breaches import Breaches
from boxwood.tasks.properties.hull import Hull

GRID = pd.DataFrame([(a, b) for a in range(10) for b in range(10)], columns=["a", "b"], dtype=float)
ROW = pd.DataFrame({"a": [3.0], "b": [3.0]})


@pytest.fixture
def tree():
    """Its label is 1 where `a` is above 4.5."""
    return DecisionTreeClassifier(random_state=0).fit(GRID, GRID.a > 4.5)


def verdict(model, row=ROW, **options):
    return bw.verify(model, row, **options).verdicts[0]


@pytest.mark.parametrize(
    ("name", "given", "key", "changed"),
    [
        ("epsilon", {"a": 1.0}, "a", 2.0),
        ("epsilon", np.array([1.0, 1.0]), 0, 2.0),
        ("scale", [0.5, 1.0], 0, 1.0),
        ("fixed", ["a"], 0, "b"),
        ("direction", {"a": "down"}, "a", "up"),
        ("clip", {"a": [0, 4]}, "a", [0, 5]),
        ("step", {"a": 4}, "a", 5),
    ],
)
def test_an_option_that_is_changed_in_place_is_read_again(tree, name, given, key, changed):
    model, options = bw.load_model(tree), {"epsilon": 2.0, name: given}
    assert [verdict(model, **options) for _ in range(2)] == ["verified"] * 2
    given[key] = changed
    result = bw.verify(model, ROW, **options)
    assert result.verdicts[0] == "violated"
    assert tree.predict(result.counterexamples)[0] != tree.predict(ROW)[0]


def test_the_same_options_follow_each_table(tree):
    model = bw.load_model(tree)
    assert verdict(model, epsilon=[1.0, 2.0]) == "verified"
    assert verdict(model, ROW[["b", "a"]], epsilon=[1.0, 2.0]) == "violated"
    for spread, expected in ((1, "verified"), (2, "violated")):
        rows = pd.concat([ROW, ROW - spread])
        assert verdict(model, rows, epsilon=1.0, scale="range") == expected


@pytest.mark.parametrize(
    ("options", "row", "message"),
    [
        ({"epsilon": 1.0, "clip": (0, 5)}, ROW + 4, "outside `clip`"),
        ({"epsilon": {"a": 1.0, "b": 1.0}}, ROW.assign(a=np.nan), "blank in every row"),
        ({"epsilon": 1.0, "integer": ["a"]}, ROW + 0.5, "not whole"),
        ({"epsilon": "5%"}, ROW * 0, "nothing can move"),
    ],
)
def test_a_later_row_is_refused_as_a_first_one_is(tree, options, row, message):
    model = bw.load_model(tree)
    assert verdict(model, **options) == "verified"
    with pytest.raises(bw.InputError, match=message):
        verdict(model, row, **options)


def test_equal_values_of_other_types_are_not_mistaken(tree):
    model = bw.load_model(tree)
    assert verdict(model, epsilon={"a": 1}) == "verified"
    with pytest.raises(bw.InputError, match="must be a number"):
        verdict(model, epsilon={"a": True})


@pytest.mark.parametrize("in_place", [False, True])
def test_a_model_that_changed_between_calls_is_noticed(tree, in_place):
    model = bw.load_model(tree)
    assert [verdict(model, epsilon=1.0) for _ in range(2)] == ["verified"] * 2
    if in_place:
        tree.tree_.threshold[0] = 1.5
    else:
        tree.fit(GRID, GRID.a > 1.5)
    with pytest.raises(bw.ModelError, match="load it again"):
        verdict(model, epsilon=1.0)


def test_where_searches_again_if_the_model_rejects_a_violation(tree, monkeypatch):
    """The model itself rules out what the first search took for violations, as it may at a near-tie."""
    result, searches, shrink = bw.verify_rule(tree, then="label == False", domain=GRID), [], Hull.shrink
    monkeypatch.setattr(Hull, "shrink", lambda *arguments: searches.append(shrink(*arguments)))
    assert (result.where().condition, len(searches)) == ("a >= 4.5", 1)
    monkeypatch.setattr(Breaches, "are_confirmed", lambda _, inputs: np.zeros(len(inputs), dtype=bool))
    assert (result.where().condition, len(searches)) == ("a >= 4.5", 3)
