"""Nothing passes for want of something to check, and the property is the one that a reader means."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.pipeline import make_pipeline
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
