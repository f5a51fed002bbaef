"""A set of values means the same however it is spelled, in Python, in an audit file and as flags.

The oracle keeps each set as ranges, values and a gap, expands it on a grid that has a value on either side of
every threshold, and asks the library.
"""

import itertools
import json
import random
from dataclasses import dataclass
from decimal import Decimal

import joblib
import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

import boxwood as bw

TRAINED_ON = {"x": [*range(9), np.nan], "grade": [1, 2, 3, 4, 5], "town": ["a", "1:2", "c"], "sex": [0, 1]}
GRID = TRAINED_ON | {"x": [*np.arange(-1, 9.25, 0.25), np.nan]}
MODELS = {
    "tree": lambda: DecisionTreeClassifier(random_state=0),
    "forest": lambda: RandomForestClassifier(3, bootstrap=False, random_state=0),
    "lightgbm": lambda: LGBMClassifier(n_estimators=8, learning_rate=1, min_child_samples=1, verbose=-1),
}


@dataclass
class Typed:
    ranges: list
    values: list
    gap: bool

    @classmethod
    def draw(cls, draw, column):
        known = [value for value in TRAINED_ON[column] if value == value]
        n_ranges = 0 if column == "town" else draw.choice([0, 1, 1, 2])
        ranges = [sorted(draw.sample(known, 2)) for _ in range(n_ranges)]
        values = draw.sample(known, draw.choice([0, 0, 1, 2] if ranges else [1, 2, 3]))
        return cls(ranges, values, column == "x" and draw.random() < 0.3)

    def holds(self, value):
        if pd.isna(value):
            return self.gap
        return value in self.values or any(low <= value <= high for low, high in self.ranges)

    def in_python(self, draw):
        if len(self.ranges) == 1 and not (self.values or self.gap):
            return draw.choice([tuple, list, lambda ends: {"range": ends}])(self.ranges[0])
        if not self.ranges and len(listed := self.values + [np.nan] * self.gap) != 2:
            return listed
        parts = {"range": self.ranges, "values": self.values, "gap": self.gap}
        return {key: part for key, part in parts.items() if part}

    def as_flags(self, flag, column):
        words = [f"{low}:{high}" for low, high in self.ranges] + self.values + [""] * self.gap
        return [f"{flag}={column}={word}" for word in words]


def table(**columns):
    frame = pd.DataFrame(itertools.product(*columns.values()), columns=list(columns))
    return frame.astype({"x": float, "sex": float})


def fitted(name, draw):
    """Sex matters in a few small places, which a set that is read too narrowly would miss."""
    X = table(**TRAINED_ON)
    y = X.x > 5
    for x, grade in zip(draw.sample(TRAINED_ON["x"], 4), draw.choices(TRAINED_ON["grade"], k=4), strict=True):
        y ^= X.x.isin([x]) & (X.grade == grade) & (X.sex == 1) & (X.town != draw.choice(TRAINED_ON["town"]))
    encoder = OneHotEncoder(sparse_output=False)
    steps = make_column_transformer((encoder, ["grade", "town"]), remainder="passthrough")
    return make_pipeline(steps, MODELS[name]()).fit(X, y.astype(int))


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {toml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(toml, value)) + "]"
    return "nan" if value != value else json.dumps(value)


@pytest.mark.many_cases
@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize("name", MODELS)
def test_a_domain_is_the_set_that_was_typed(name, boxwood, tmp_path):
    draw = random.Random(name)
    model, verdicts = fitted(name, draw), []
    joblib.dump(model, "model.joblib")
    loaded, inputs = bw.load_model(model), table(**GRID)
    labels = model.predict(inputs).reshape(-1, 2)
    breaking = inputs[::2][labels[:, 0] != labels[:, 1]]
    for way in ["python"] * 14 + ["audit", "command"] * 3:
        typed = {column: Typed.draw(draw, column) for column in ("x", "grade", "town")}
        domain = {column: values.in_python(draw) for column, values in typed.items()} | {"sex": [0, 1]}
        witness = None
        if way == "python":
            result = bw.verify_invariance(loaded, ["sex"], domain=domain)
            verdict, witness = result.verdict, result.witness
        elif way == "audit":
            check = {"kind": "invariance", "columns": ["sex"], "domain": domain}
            (tmp_path / "audit.toml").write_text(f"check = [{toml(check)}]")
            verdict = bw.audit("audit.toml", model=loaded).verdict
        else:
            flags = [f for column in typed for f in typed[column].as_flags("--domain-column", column)]
            done = boxwood("invariance", "model.joblib", "--trust-pickle", "--column=sex", "--json", *flags)
            verdict = json.loads(done.stdout)["summary"]["verdict"]
        is_inside = np.all([breaking[column].map(typed[column].holds) for column in typed], axis=0)
        assert verdict == ("violated" if is_inside.any() else "verified"), (way, domain)
        if witness is not None:
            assert all(witness[column].map(typed[column].holds).all() for column in typed), (domain, witness)
            assert len(set(model.predict(witness))) == 2
        verdicts.append(verdict)
    assert set(verdicts) == {"verified", "violated"}


@pytest.mark.many_cases
@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize("name", MODELS)
def test_free_and_may_fill_take_the_same_spellings(name, boxwood):
    draw = random.Random(name)
    model, verdicts = fitted(name, draw), []
    joblib.dump(model, "model.joblib")
    rows = table(**TRAINED_ON | {"x": [np.nan, 2, 7], "sex": [1]}).sample(12, random_state=0)
    rows.to_csv("rows.csv", index=False)
    loaded = bw.load_model(model)
    for way in ["python"] * 10 + ["command"] * 4:
        grade, fill = Typed.draw(draw, "grade"), Typed.draw(draw, "x")
        fill.gap = False
        if way == "python":
            spelled = grade.in_python(draw)
            is_ambiguous = isinstance(spelled, list) and len(spelled) == 2
            options = {"free": {"grade": tuple(spelled) if is_ambiguous else spelled}}
            found = list(bw.verify(loaded, rows, **options, may_fill={"x": fill.in_python(draw)}).verdicts)
        else:
            flags = [*grade.as_flags("--free", "grade"), *fill.as_flags("--may-fill", "x")]
            done = boxwood("verify", "model.joblib", "rows.csv", "--trust-pickle", "--json", *flags)
            found = [row["verdict"] for row in json.loads(done.stdout)["rows"]]
        for row, verdict in zip(rows.itertuples(), found, strict=True):
            xs = [row.x, *(filter(fill.holds, GRID["x"]) if np.isnan(row.x) else ())]
            grades = [row.grade, *filter(grade.holds, GRID["grade"])]
            labels = model.predict(table(x=xs, grade=grades, town=[row.town], sex=[row.sex]))
            assert verdict == ("violated" if len(set(labels)) > 1 else "verified"), (way, grade, fill, row)
        verdicts += found
    assert set(verdicts) == {"verified", "violated"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"free": {"grade": [1, 5]}}, "could be a range or two categories"),
        ({"free": {"town": (1, 5)}}, "not numbers"),
        ({"may_fill": {"x": [5, 1]}}, "two numbers are a range"),
        ({"may_fill": {"x": {"ranges": [1, 5]}}}, "'ranges' is not one of the keys"),
        ({"may_fill": {"x": (1.2, 1.8)}, "integer": ["x"]}, "holds no whole number"),
    ],
)
def test_a_set_that_is_unclear_or_empty_is_refused(options, message):
    with pytest.raises(bw.InputError, match=message):
        bw.verify(fitted("tree", random.Random(0)), table(**TRAINED_ON), **options)


def test_a_repeated_flag_does_not_replace_the_first(boxwood):
    done = boxwood("verify", "model.json", "rows.csv", "--epsilon=1", "--clip", 0, 9, "--clip", 0, 1)
    assert (done.returncode, done.stderr) == (2, "error: give --clip only once\n")


def sex_matters_in_the_middle():
    X = pd.DataFrame(itertools.product([*range(11), np.nan], (0, 1)), columns=["x", "sex"], dtype=float)
    return DecisionTreeClassifier(random_state=0).fit(X, X.x.between(4, 6) & (X.sex == 1)), X


@pytest.mark.parametrize("spell", [np.array, pd.Series, lambda ends: tuple(map(Decimal, ends))])
def test_any_two_numbers_in_order_are_a_range(spell):
    model, _ = sex_matters_in_the_middle()
    assert bw.verify_invariance(model, ["sex"], domain={"x": spell([0, 10])}).verdict == "violated"


def test_a_domain_may_hold_only_a_gap():
    result = bw.verify_invariance(sex_matters_in_the_middle()[0], ["sex"], domain={"x": {"gap": True}})
    assert result.verdict == "verified"


def test_a_row_outside_an_audits_domain_does_not_stretch_it():
    model, X = sex_matters_in_the_middle()
    check = {"kind": "invariance", "columns": ["x"], "at_least": 0.9}
    for domain, verdict in (([0, 2], "verified"), ([0, 4], "violated")):
        assert (
            bw.audit(model=model, data=X[X.x > 8], check=check | {"domain": {"x": domain}}).verdict == verdict
        )


def test_unseen_numbers_in_a_range_have_their_places_in_the_order():
    X = pd.DataFrame({"grade": [1, 2, 3]})
    model = make_pipeline(OneHotEncoder(handle_unknown="ignore"), DecisionTreeClassifier()).fit(X, [0, 0, 1])
    assert model.predict(X + 1).tolist() == [0, 1, 0]
    for ends, verdict in (((0, 3), "verified"), ((0, 5), "violated")):
        assert bw.verify_monotonicity(model, {"grade": "up"}, domain={"grade": ends}).verdict == verdict


def test_ends_for_each_column_hold_for_dummies():
    X = pd.DataFrame([[sex, *dummies] for sex in (0, 1) for dummies in np.eye(3)], columns=["sex", *"abc"])
    model, seen = DecisionTreeClassifier().fit(X, (X.sex == 1) & (X.c == 1)), X[X.c == 0]
    result = bw.verify_invariance(model, ["sex"], domain=(seen.min(), seen.max()), one_hot=[[*"abc"]])
    assert result.verdict == "verified"
