"""Nothing passes for want of something to check, and the property is the one that a reader means."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

import boxwood as bw


def column(*values):
    return pd.DataFrame({"x": np.array(values, dtype=float)})


def cut_between(low, high, labels=(0, 1)):
    return HistGradientBoostingClassifier(min_samples_leaf=1, max_iter=20).fit(column(low, high), labels)


@pytest.mark.parametrize(
    ("rows", "options"),
    [
        (column(1, 2), {"epsilon": {}}),
        (column(1, 2), {"epsilon": 1, "fixed": ["x"]}),
        (column(0, 0), {"epsilon": "5%"}),
        (column(np.nan), {"epsilon": 1}),
        (column(1, 2), {"epsilon": 0.4, "integer": ["x"]}),
        (column(1, 2), {"epsilon": 0.5, "norm": 0}),
        (column(1, 1), {"epsilon": 1, "clip": (1, 1)}),
    ],
)
def test_a_question_in_which_nothing_can_move_is_an_error(rows, options):
    with pytest.raises(bw.InputError, match="nothing can move"):
        bw.verify(cut_between(0, 10), rows, **options)


def test_a_question_about_the_rows_themselves_is_answered():
    model, rows = cut_between(0, 10), column(1, 9)
    for result in (bw.verify(model, rows, [0, 0], epsilon=0), bw.verify_boxes(model, rows, rows, [0, 0])):
        assert list(result.verdicts) == ["verified", "violated"]
        assert result.summary().unmoved == 0


def test_rows_in_which_nothing_can_move_are_counted_apart():
    model, rows = cut_between(0, 10), column(0, np.nan, 4.9, 1)
    results = [
        bw.verify(model, rows, epsilon="5%"),
        bw.minimal_adversarial(model, rows, scale="100%"),
        bw.score_ranges(model, rows, epsilon="5%"),
        bw.verify_agreement(model, model, rows, epsilon="5%"),
    ]
    for result in results:
        assert result.unmoved.tolist() == [True, True, False, False]
        assert "In 2 rows nothing could move" in repr(result.summary())


@pytest.mark.parametrize(
    "check", [{"kind": "robustness", "epsilon": "5%"}, {"kind": "monotonicity", "directions": {"x": "up"}}]
)
def test_rows_in_which_nothing_can_move_do_not_help_a_share(check, tmp_path):
    data = column(4.9, 5.1, *[np.nan] * 98).assign(branch=["north"] * 50 + ["south"] * 50)
    model, page = cut_between(0, 10, (1, 0)), tmp_path / "page.html"
    audit = bw.audit(model=model, data=data, group_by="branch", check=check | {"at_least": 0.5}, out=page)
    assert audit.verdict == "violated"
    assert "0 of 2 rows" in audit.summary()
    assert "In 98 more rows nothing could move" in audit.summary()
    assert "branch = north (0 of 2)" in audit.summary()
    assert "50 that cannot move" in page.read_text()


def test_a_column_with_one_value_in_the_domain_is_an_error():
    X = pd.DataFrame({"x": [0.0, 1, 0, 1], "sex": [0.0, 0, 1, 1]})
    model = DecisionTreeClassifier().fit(X, X.sex)
    for domain in (X[:2], {"sex": [1]}, {"sex": (1, 1)}):
        for call in (bw.verify_invariance, bw.largest_effect):
            with pytest.raises(bw.InputError, match="one value"):
                call(model, ["sex"], domain=domain)
        with pytest.raises(bw.InputError, match="one value"):
            bw.verify_monotonicity(model, {"sex": "down"}, domain=domain)


def test_monotonicity_on_several_classes_is_about_the_probability():
    X = column(*range(60))
    model = XGBClassifier(n_estimators=20, monotone_constraints=(1,)).fit(X, X.x // 20)
    result = bw.verify_monotonicity(model, {"x": "up"}, domain=X, target=1)
    before, after = model.predict_proba(result.witness)[:, 1]
    assert result.verdict == "violated"
    assert before - after == pytest.approx(result.to_frame().largest_fall[0], abs=1e-6)
    assert bw.verify_monotonicity(model, {"x": "up"}, domain=X, target=1, score="raw").verdict == "verified"


def test_a_named_scale_prints_its_units_and_its_rows():
    summary = bw.verify(cut_between(0, 10), column(1), epsilon=0.1, scale="range", reference=column(0, 5, 20))
    assert "range in the 3 rows of `reference`: x 20." in repr(summary)


@pytest.mark.parametrize("norm", ["inf", 1, 2])
def test_an_edge_that_is_a_short_decimal_is_inside(norm):
    assert bw.verify(cut_between(26, 28), column(90), epsilon="70%", norm=norm).verdicts[0] == "violated"
    model = cut_between(52000.14, 52000.15)
    assert bw.verify(model, column(52000.1), epsilon=0.05, step=0.01, norm=norm).verdicts[0] == "violated"


def test_a_gap_gives_a_column_no_room_in_an_order():
    model, check = cut_between(0, 10, (1, 0)), {"kind": "monotonicity", "directions": {"x": "up"}}
    with pytest.raises(bw.InputError, match="nothing can move"):
        bw.audit(model=model, data=column(1, 1, np.nan), check=check | {"at_least": 0.5})
    with pytest.raises(bw.InputError, match="one value"):
        bw.verify_monotonicity(model, {"x": "up"}, domain=column(1, np.nan).astype("boolean"))


def test_a_dropped_column_counts_as_moving_only_if_it_is_asked_to():
    X = column(0, 10).assign(note=1.0)
    model = make_pipeline(make_column_transformer(("passthrough", ["x"])), DecisionTreeClassifier()).fit(
        X, [0, 1]
    )
    assert bw.verify(model, X[:1], epsilon={"note": 1}).verdicts[0] == "verified"
    with pytest.raises(bw.InputError, match="nothing can move"):
        bw.verify(model, X[:1], epsilon={"x": "5%", "note": 0})


def every(**values):
    return pd.MultiIndex.from_product(values.values(), names=list(values)).to_frame(index=False)


def encoded(X, y, name):
    encoder = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), [name]), remainder="passthrough"
    )
    return make_pipeline(encoder, DecisionTreeClassifier()).fit(X, y)


def monotone(model, data, directions, **keys):
    return bw.audit(model=model, data=data, check={"kind": "monotonicity", "directions": directions, **keys})


@pytest.mark.parametrize(("scale", "cause"), [({"a": 1}, "left out"), ("100%", "a share would hold")])
def test_a_scale_holds_no_column_in_l0(scale, cause):
    X = every(a=[1.0, 2.0], b=[0.0, 1.0])
    with pytest.raises(bw.InputError, match=cause):
        bw.verify(DecisionTreeClassifier().fit(X, X.b > 0), X, norm=0, epsilon=1, scale=scale)


def test_a_table_that_lacks_a_dummy_does_not_bar_it():
    X = pd.DataFrame([[sex, *dummies] for sex in (0, 1) for dummies in np.eye(3)], columns=["sex", *"abc"])
    model = DecisionTreeClassifier().fit(X, (X.sex == 1) & (X.c == 1))
    assert bw.verify_invariance(model, ["sex"], domain=X[X.c == 0], one_hot=[[*"abc"]]).verdict == "violated"


def test_an_order_takes_in_the_domains_categories_and_the_rows_own():
    X = every(g=[1, 2, 3], z=[0.0, 1.0])
    rows = X[X.g < 3].astype({"g": pd.CategoricalDtype([1, 2], ordered=True)})
    assert not monotone(
        encoded(X, X.g == 2, "g"), rows, {"g": "up"}, domain={"g": [1, 3]}, at_least=0.9
    ).passed
    both = {"g": "up", "z": "up"}
    assert not monotone(encoded(X, X.g == 1, "g"), X, both, domain={"g": [2, 3]}, at_least=0.9).passed


def test_the_datas_own_order_is_not_replaced_by_that_of_numbers():
    X = every(g=[1, 2, 3], z=[0.0, 1.0]).astype({"g": pd.CategoricalDtype([3, 2, 1], ordered=True)})
    model = encoded(X, X.g == 3, "g")
    assert not monotone(model, X, {"g": "up"}).passed
    with pytest.raises(bw.InputError, match="only the data orders it"):
        monotone(model, X, {"g": "up"}, domain="any")
    fewer = X[X.g != 2].astype({"g": pd.CategoricalDtype([3, 1], ordered=True)})
    with pytest.raises(bw.InputError, match="order lacks 2"):
        monotone(model, fewer, {"g": "up"}, domain="any", at_least=0.9)


def test_an_unread_column_does_not_make_blank_rows_count():
    X = every(x=[0.0, 1.0, 2.0], d=[0.0, 1.0])
    model = make_pipeline(make_column_transformer(("passthrough", ["x"])), DecisionTreeClassifier())
    rows = pd.DataFrame({"x": [0.0, 2.0] + [np.nan] * 38, "d": [0.0, 1.0] * 20})
    assert not monotone(model.fit(X, X.x < 1), rows, {"x": "up", "d": "up"}, at_least=0.9).passed


def test_a_rows_example_falls_in_probability_too():
    X = pd.DataFrame(np.random.default_rng(0).random((200, 2)), columns=["x", "z"]).astype("float32")
    model = HistGradientBoostingClassifier(max_iter=4).fit(X, np.sin(12 * X.x) > 0)
    rows = monotone(model, X[:40], {"x": "up"}, domain={"x": [-1, 2]}, at_least=0.9).verification
    before, after = (frame[rows.verdicts == "violated"] for frame in (X[:40], rows.counterexamples))
    rise = model.predict_proba(after)[:, 1] - model.predict_proba(before)[:, 1]
    assert len(rise) > 20
    assert (rise * np.sign(after.x - before.x) < 0).all()


def test_a_networks_row_outside_the_domain_is_refused():
    model = MLPClassifier((2,), solver="lbfgs", random_state=0).fit(column(0, 9), [0, 1])
    check = {"kind": "invariance", "columns": ["x"], "domain": {"x": [8, 10]}, "at_least": 0.9}
    with pytest.raises(bw.InputError, match="must hold each row's value"):
        bw.audit(model=model, data=column(0, 9), check=check)


def test_a_series_of_values_does_not_hand_over_its_index():
    X = every(town=["a", "b"], z=[0.0, 1.0]).set_axis([f"secret {i}" for i in range(4)])
    found = bw.audit(
        model=encoded(X, X.z > 0, "town"), data=X, check={"kind": "robustness", "free": {"town": X.town}}
    )
    assert found.to_dict()["checks"][0]["stated"]["free"] == {"town": ["a", "b"]}


def test_a_baseline_notices_another_old_model(tmp_path):
    X = every(a=[0.0, 1.0], b=[0.0, 1.0])
    new, old = (DecisionTreeClassifier().fit(X, X[name] > 0) for name in "ab")
    bw.audit(model=new, data=X, check={"kind": "agreement", "old": old}, out=tmp_path / "first.html")
    for other, is_worse in ((old, False), (new, True)):
        check = {"kind": "agreement", "old": other}
        assert (
            bool(bw.audit(model=new, data=X, check=check, baseline=tmp_path / "first.json").worse) == is_worse
        )
