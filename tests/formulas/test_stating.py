"""How formulas are typed, found, checked and handed on."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from feature_engine.creation import MathFeatures, RelativeFeatures
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.tree import DecisionTreeClassifier

import boxwood as bw

RAW = pd.DataFrame(
    np.random.default_rng(0).integers(1, 50, (200, 3)), columns=["debt", "income", "age"], dtype=float
)
TABLE = RAW.assign(dti=RAW.debt / RAW.income)
IS_BAD = TABLE.dti > 1
TREE = DecisionTreeClassifier(random_state=0).fit(TABLE, IS_BAD)
DTI = {"dti": "debt / income"}
MOVES = {"epsilon": {"income": "10%"}}


def add_dti(rows):
    return rows.assign(dti=rows.debt / rows.income)


def assert_is_right(result, predict):
    """The label changes at most once along `income`, so the ends of the box decide."""
    ends = [predict(RAW.assign(income=RAW.income * share)) for share in (0.9, 1.1)]
    flips = ends[0] != ends[1]
    assert 0 < flips.sum() < len(RAW)
    assert result.verdicts.tolist() == np.where(flips, "violated", "verified").tolist()
    assert (predict(result.counterexamples[flips]) != predict(RAW[flips])).all()


@pytest.mark.parametrize(
    ("text", "cause", "place"),
    [
        ("debt / / income", "cannot be read", 7),
        ("debt ** 2", "a product", 8),
        ("debt + exp(income)", "no function 'exp'", 7),
        ("__import__('os').getcwd()", "a formula has only", 0),
        ("debt.real", "a formula has only", 0),
        ("debt = income", "write ==", 5),
        ("debt # income", "backticks", 5),
        ("1 + 2", "names no column", 0),
    ],
)
def test_an_error_points_at_its_place(text, cause, place):
    with pytest.raises(bw.InputError, match=cause) as raised:
        bw.load_model(TREE, derived={"dti": text})
    assert str(raised.value).splitlines()[-1] == " " * (2 + place) + "^"


@pytest.mark.parametrize(
    ("derived", "cause"),
    [
        ({"dti": "debt + " * 400 + "1"}, "limit is 2,000"),
        ({"dti": "-" * 60 + "debt"}, "nested over 50"),
        ({"dti": "(" * 900 + "debt" + ")" * 900}, "cannot be read|nested over 50"),
        ({"dti": "dti + 1"}, "depends on itself"),
        ({"dit": "debt / income"}, "does not read"),
        ({"dti": "x20", "x0": "debt"} | {f"x{i + 1}": f"x{i} + x{i}" for i in range(20)}, "10,000 terms"),
    ],
)
def test_limits_and_slips_are_refused(derived, cause):
    with pytest.raises(bw.InputError, match=cause):
        bw.load_model(TREE, derived=derived)


def test_a_table_may_hold_the_derived_column_if_it_matches():
    model = bw.load_model(TREE, derived=DTI)
    for rows in (RAW, TABLE):
        assert_is_right(bw.verify(model, rows, **MOVES), lambda rows: TREE.predict(add_dti(rows)))
    with pytest.raises(bw.InputError, match="dti"):
        bw.verify(model, TABLE.assign(dti=TABLE.dti.round(1)), **MOVES)


@pytest.mark.parametrize("moves", [{"epsilon": {"dti": 1}}, {"may_blank": ["dti"]}])
def test_a_derived_column_cannot_be_moved(moves):
    with pytest.raises(bw.InputError, match="dti"):
        bw.verify(bw.load_model(TREE, derived=DTI), TABLE, **moves)


@pytest.mark.parametrize("formula", ["debt / income", "debt * income", "debt + income", "debt - income"])
def test_a_relation_that_was_not_stated_stops_the_call(formula):
    table = RAW.assign(made=RAW.eval(formula))
    model = DecisionTreeClassifier(random_state=0).fit(table, table.made > table.made.median())
    with pytest.raises(bw.InputError, match="derived=") as raised:
        bw.verify(model, table, **MOVES)
    printed = str(raised.value).partition("derived={'made': '")[2].partition("'")[0]
    assert np.array_equal(RAW.eval(printed), table.made)
    with pytest.raises(bw.InputError, match="derived="):
        bw.verify_monotonicity(model, {"income": "up"}, domain=table)
    assert bw.verify(model, table, epsilon={"age": 1}).summary().verified == len(table)
    assert bw.verify(bw.load_model(model, derived={}), table, **MOVES).summary().verified == len(table)


def test_a_relation_is_found_whatever_stands_around_it():
    total = RAW.debt + RAW.age
    table = pd.DataFrame({"total": total, **RAW, "load": total / RAW.income})
    on_total, on_load = (
        DecisionTreeClassifier(max_depth=1).fit(table, table[name] > table[name].median())
        for name in ("total", "load")
    )
    loaded, on_parts = bw.load_model(TREE), DecisionTreeClassifier().fit(table[["debt", "total"]], total > 50)
    bw.verify(loaded, pd.concat([TABLE.assign(dti=0.5), TABLE]), **MOVES)
    for call in (
        lambda: bw.verify(on_total, table, epsilon={"debt": 1}),
        lambda: bw.verify(bw.load_model(on_load, derived={"total": "debt + age"}), table, **MOVES),
        lambda: bw.verify(TREE, pd.DataFrame({"gross": RAW.income, **TABLE}), **MOVES),
        lambda: bw.verify(loaded, TABLE.assign(key=b"\xff", **{f"word{i}": "no" for i in range(5)}), **MOVES),
        lambda: bw.verify(
            on_parts, table[["debt", "total"]].assign(age=RAW.age.map("{:,.2f}".format)), epsilon=1
        ),
        lambda: bw.verify_agreement(
            bw.load_model(on_parts, derived={}), TREE, TABLE.assign(total=1.0), **MOVES
        ),
        lambda: bw.verify(on_parts, table[["debt", "total", "age"]], epsilon={"debt": 1}),
        lambda: bw.verify_boxes(TREE, TABLE, TABLE.assign(income=TABLE.income + 5), IS_BAD),
        lambda: bw.audit(
            model=TREE, data=TABLE, check={"kind": "invariance", "columns": ["income"], "domain": "any"}
        ),
    ):
        with pytest.raises(bw.InputError, match="in every row"):
            call()


def test_a_constraint_may_name_a_derived_column_that_the_model_does_not_read():
    model = bw.load_model(TREE, derived={"twice": "2 * debt", "dti": "twice / 2 / income"})
    row = pd.DataFrame({"debt": [10.0], "income": 20.0, "age": 30.0})
    for rows in (row, row.assign(twice=20.0)):
        for constraint, verdict in (("debt <= twice", "violated"), ("twice <= 30", "verified")):
            assert (
                bw.verify(model, rows, epsilon={"debt": 20}, constraints=[constraint]).verdicts[0] == verdict
            )
    with pytest.raises(bw.InputError, match="already"):
        bw.load_model(model, derived={"dti": "age / income"})


def test_a_formula_does_not_pick_one_of_two_names_that_differ_in_case():
    rows = RAW.assign(Income=RAW.age)
    with pytest.raises(bw.InputError, match="spelled much alike"):
        bw.verify(bw.load_model(TREE, derived={"dti": "debt / Income"}), rows, **MOVES)
    with pytest.raises(bw.InputError, match="names both"):
        bw.load_model(TREE, derived={"dti": "income / Income"})


def test_a_step_may_not_read_a_column_that_is_derived_before_it():
    model = make_pipeline(RelativeFeatures(["dti"], ["age"], ["div"]), DecisionTreeClassifier()).fit(
        TABLE, IS_BAD
    )
    with pytest.raises(bw.ModelError, match="only raw columns"):
        bw.load_model(model, derived=DTI)


def test_a_constraint_may_read_dummies_that_stay():
    table = RAW.assign(p=[0.0, 1.0] * 100, q=[1.0, 0.0] * 100)
    check = {"kind": "monotonicity", "directions": {"debt": "up"}, "at_least": 0.9, "one_hot": [["p", "q"]]}
    model = DecisionTreeClassifier().fit(table, table.debt > 20)
    assert bw.audit(model=model, data=table, check=check | {"constraints": ["p == 0 or debt > 0"]}).passed


@pytest.mark.parametrize("constraint", ["a + 0.1 <= 4.1", "3.9 - a > -0.1 - 1e-15", "a < 5"])
def test_a_networks_constraint_keeps_its_last_whole_number(constraint):
    X = pd.DataFrame({"a": np.arange(8.0)})
    model, moves = LogisticRegression().fit(X, X.a > 3.5), {"epsilon": 3, "integer": ["a"]}
    assert bw.verify(model, X[2:3], constraints=[constraint], **moves).verdicts[0] != "verified"


def test_a_total_that_the_model_does_not_read_stops_the_call_only_if_a_part_may_be_the_derived_one():
    model = DecisionTreeClassifier(random_state=0).fit(RAW, IS_BAD)
    with pytest.raises(bw.InputError, match="total - "):
        bw.verify(model, RAW.assign(total=RAW.debt + RAW.income), **MOVES)
    thirds = RAW / 3  # only the total is right to the last bit
    assert len(bw.verify(model, thirds.assign(total=thirds.debt + thirds.income), **MOVES)) == len(RAW)


def test_the_domain_of_reasons_can_show_a_relation():
    with pytest.raises(bw.InputError, match="in every row"):
        bw.sufficient_reasons(TREE, TABLE[:2], domain=TABLE)


def test_constants_copies_and_dummies_are_no_relation():
    old, rich = RAW.age > 25, RAW.income > 25
    table = RAW.assign(
        zero=0.0, one=1.0, copy=RAW.debt, old=old, young=~old, rich=rich, both=old & rich
    ).astype(float)
    model = DecisionTreeClassifier(random_state=0).fit(table, np.arange(len(table)) % 2)
    assert len(bw.verify(model, table, epsilon=0.1).verdicts) == len(table)


@pytest.mark.parametrize(
    ("step", "derived"),
    [
        (FunctionTransformer(add_dti), DTI),
        (RelativeFeatures(["debt"], ["income"], ["div"]), None),
        (MathFeatures(["debt", "income"], ["sum", "mean", "prod", "max"]), None),
    ],
)
def test_a_step_that_adds_columns(step, derived):
    labels = RAW.debt * RAW.income > 500 if isinstance(step, MathFeatures) else IS_BAD
    model = make_pipeline(step, StandardScaler(), DecisionTreeClassifier(random_state=0)).fit(RAW, labels)
    assert_is_right(bw.verify(bw.load_model(model, derived=derived), RAW, **MOVES), model.predict)


def add_capped_dti(rows):
    return rows.assign(dti=(rows.debt / rows.income).clip(upper=60))


def add_finite_dti(rows):
    return rows.assign(dti=(rows.debt / rows.income).replace(np.inf, 0))


@pytest.mark.parametrize("function", [add_capped_dti, add_finite_dti])
def test_a_step_is_held_to_its_formula(function):
    model = make_pipeline(FunctionTransformer(function), DecisionTreeClassifier()).fit(RAW, IS_BAD)
    loaded = bw.load_model(model, derived=DTI)
    assert_is_right(bw.verify(loaded, RAW, **MOVES), model.predict)
    with pytest.raises(bw.BoxwoodError, match="must say just what the step adds"):
        bw.verify(loaded, RAW, epsilon={"income": 1})


def test_a_row_or_a_domain_that_breaks_a_constraint_is_an_error():
    model, first = bw.load_model(TREE, derived=DTI), int((RAW.debt > RAW.age).argmax())
    with pytest.raises(bw.InputError, match=f"row {first} breaks the constraint 'debt <= age'"):
        bw.verify(model, RAW, constraints=["debt <= age"], **MOVES)
    with pytest.raises(bw.InputError, match="no input meets"):
        bw.verify_invariance(model, ["age"], domain=RAW, constraints=["debt < age", "age < debt"])


def test_a_network_takes_linear_constraints():
    model = LogisticRegression(C=100, max_iter=500).fit(RAW, RAW.debt > RAW.income)
    rows = RAW[(RAW.debt <= RAW.income - 2) & (RAW.debt > RAW.income - 9)][:6]
    assert bw.verify(model, rows, epsilon=5).summary().violated == len(rows)
    assert bw.verify(model, rows, epsilon=5, constraints=["debt <= income - 2"]).summary().verified == len(
        rows
    )
    found = bw.verify(model, rows, epsilon=20, constraints=["debt <= income + 3"]).counterexamples
    assert model.predict(found).all()
    assert (found.debt <= found.income + 3).all()
    with pytest.raises(bw.InputError, match="not linear"):
        bw.verify(model, rows, epsilon=5, constraints=["debt * age >= 0"])


def test_exports_say_what_they_relax_and_certificates_refuse(tmp_path):
    model, held = bw.load_model(TREE, derived=DTI), {"constraints": ["debt <= 60"]}
    bw.verify_invariance(model, ["income"], domain=RAW, export_to=tmp_path, **held)
    texts = [path.read_text() for path in tmp_path.iterdir()]
    assert texts
    assert all("Relaxed" in text and "debt / income" in text and "debt <= 60" in text for text in texts)
    with pytest.raises(bw.BoxwoodError, match="derived"):
        bw.verify(model, RAW, certificate=tmp_path / "proof.zip", **MOVES)
    with pytest.raises(bw.BoxwoodError, match="constraints"):
        bw.verify(bw.load_model(TREE, derived={}), TABLE, certificate=tmp_path / "proof.zip", **held, **MOVES)


def test_a_files_other_columns_are_read_for_constraints_and_relations(boxwood):
    table = TABLE[["income", "dti"]]
    Path("m.pkl").write_bytes(pickle.dumps(DecisionTreeClassifier(max_depth=1).fit(table, IS_BAD)))
    TABLE.to_csv("table.csv", index=False)
    call = ["verify", "m.pkl", "--trust-pickle", "--epsilon", "income=50%"]
    assert "debt / income" in boxwood(*call, "table.csv").stderr

    Path("row.csv").write_text("income;debt;cap;guarantor\n10;12,5;10,5;\n")
    call += ["row.csv", "--derived", "dti=debt / income", "--constraint"]
    assert boxwood(*call, "isna(guarantor) or guarantor == 'yes' or income <= cap").returncode == 1
    assert boxwood(*call, "guarantor == 'yes' or income <= cap").returncode == 0


def test_commands_and_audits_give_what_python_does(boxwood):
    Path("m.pkl").write_bytes(pickle.dumps(TREE))
    TABLE.to_csv("table.csv", index=False)
    expected = bw.verify(
        bw.load_model(TREE, derived=DTI), RAW, constraints=["income <= 49"], **MOVES
    ).verdicts
    call = ["verify", "m.pkl", "table.csv", "--trust-pickle", "--epsilon", "income=10%"]
    assert "--derived 'dti=debt / income'" in boxwood(*call).stderr
    assert boxwood(*call, "--independent").returncode == 0
    call += ["--constraint", "income <= 49", "--out", "out.csv", "--json"]
    printed = json.loads(boxwood(*call, "--derived", "dti=debt / income").stdout)
    assert [row["verdict"] for row in printed["rows"]] == expected.tolist()
    assert boxwood(*call, "--independent", "--resume").returncode == 2

    Path("a.toml").write_text(
        'model = "m.pkl"\ndata = "table.csv"\nderived = { dti = "debt / income" }\n'
        '[[check]]\nkind = "robustness"\nepsilon = { income = "10%" }\nconstraints = ["income <= 49"]\n'
    )
    printed = json.loads(boxwood("audit", "a.toml", "--trust-pickle", "--json", "--out", "a.html").stdout)
    assert [row["verdict"] for row in printed["checks"][0]["rows"]] == expected.tolist()
    assert "debt / income" in Path("a.html").read_text()
    assert "income &lt;= 49" in Path("a.html").read_text()


def test_a_relation_with_a_column_that_the_model_drops_stops_the_call():
    table = RAW.assign(load=RAW.debt / RAW.income)
    keep = make_column_transformer(("passthrough", ["age", "load"]))
    model = make_pipeline(keep, DecisionTreeClassifier(random_state=0)).fit(table, IS_BAD)
    for call in (
        lambda: bw.verify(model, table, epsilon={"income": "10%"}),
        lambda: bw.minimal_adversarial(model, table, scale={"income": 1, "age": 1}),
        lambda: bw.verify_boxes(
            model, table, table.assign(income=table.income + 5, age=table.age + 1), unperturbed=table
        ),
    ):
        with pytest.raises(bw.InputError, match="in every row"):
            call()


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize(
    ("n_rows", "share", "formula"), [(500, 0.45, "c0 + c1"), (20_000, 0.004, "c0 / base")]
)
def test_a_relation_of_columns_that_are_mostly_zero_is_found(seed, n_rows, share, formula):
    draw = np.random.default_rng(seed)
    table = pd.DataFrame(draw.uniform(1, 9, (n_rows, 14)) * (draw.random((n_rows, 14)) < share)).add_prefix(
        "c"
    )
    table = table.assign(base=draw.uniform(1, 9, n_rows)).eval(f"made = {formula}")
    model = DecisionTreeClassifier(max_depth=1).fit(table, table.made > 1)
    with pytest.raises(bw.InputError, match="in every row"):
        bw.verify(model, table, epsilon={"c0": 1})
