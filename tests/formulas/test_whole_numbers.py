"""With derived columns and constraints, every answer is that of brute force on a grid of whole numbers.

The oracle computes the derived columns and the constraints with pandas, and asks the library.
"""

import itertools
import random
from functools import cache

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from xgboost import XGBClassifier

import boxwood as bw

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore:X does not have valid")

NUMBERS = ["a", "b", "c"]
VALUES = {"a": range(-2, 6), "b": range(7), "c": range(1, 6), "town": ["x", "y", "z"]}
GRID = pd.DataFrame(itertools.product(*VALUES.values()), columns=list(VALUES)).astype(
    dict.fromkeys(NUMBERS, float)
)
CLIP = {name: (VALUES[name][0], VALUES[name][-1]) for name in NUMBERS}
FORMULAS = {
    "a / b": lambda t: t.a / t.b,
    "b / c": lambda t: t.b / t.c,
    "a / c / (b + 1)": lambda t: t.a / t.c / (t.b + 1),
    "a * b - c": lambda t: t.a * t.b - t.c,
    "a / (a + c)": lambda t: t.a / (t.a + t.c),
    "abs(a - c)": lambda t: (t.a - t.c).abs(),
    "min(a, b) + max(b, c)": lambda t: np.minimum(t.a, t.b) + np.maximum(t.b, t.c),
    "sqrt(a) * c": lambda t: np.sqrt(t.a) * t.c,
    "log1p(b) + log(c)": lambda t: np.log1p(t.b) + np.log(t.c),
    "round(b / c, 1)": lambda t: (t.b / t.c).round(1),
    "(town == 'y') * b - (a > c)": lambda t: (t.town == "y") * t.b - (t.a > t.c),
}
CONSTRAINTS = {
    "a <= c": lambda t: t.a <= t.c,
    "a + b < 7": lambda t: t.a + t.b < 7,
    "town != 'z' or b > 2": lambda t: (t.town != "z") | (t.b > 2),
    "b not in (2, 3)": lambda t: ~t.b.isin((2, 3)),
    "not (town in ['x', 'y'] and a * c == 4)": lambda t: ~(t.town.isin(["x", "y"]) & (t.a * t.c == 4)),
}
MODELS = {
    "lightgbm": lambda: LGBMClassifier(n_estimators=6, learning_rate=0.8, num_leaves=6, verbose=-1),
    "xgboost": lambda: XGBClassifier(n_estimators=6, max_depth=3),
    "forest": lambda: RandomForestClassifier(3, max_depth=4, random_state=0),
    "calibrated": lambda: CalibratedClassifierCV(XGBClassifier(n_estimators=3, max_depth=2), cv=2),
    "regressor": lambda: LGBMRegressor(n_estimators=6, learning_rate=0.8, num_leaves=6, verbose=-1),
}


class World:
    """A model on some raw and derived columns, and the grid's allowed inputs that it accepts."""

    def __init__(self, seed):
        self.draw = draw = random.Random(seed)
        self.kind = list(MODELS)[seed % len(MODELS)]
        self.derived = dict(zip(("p", "q"), draw.sample(list(FORMULAS), 2), strict=True))
        constraints = draw.sample(list(CONSTRAINTS), draw.choice([0, 1, 2]))
        read = [*draw.sample(NUMBERS, draw.choice([2, 3])), "p", "q"]
        scaler = draw.choice(["passthrough", StandardScaler()])
        table = self.with_derived(GRID)
        takes_infinity = (
            self.kind in ("lightgbm", "regressor", "xgboost", "calibrated") and scaler == "passthrough"
        )
        is_finite = ~np.isinf(table[["p", "q"]]).any(axis=1)
        noise = np.random.default_rng(seed).normal(size=(len(table), 1))
        y = (
            (table[read].rank(pct=True).fillna(0.3) @ [draw.gauss(0, 1) for _ in read])
            + 0.15 * noise[:, 0]
            + 0.3 * (table.town == "y")
        )
        y = y if self.kind == "regressor" else (y > y.median()) * 1

        def fit(rows):
            steps = make_column_transformer((OneHotEncoder(), ["town"]), (scaler, read), sparse_threshold=0)
            return make_pipeline(steps, MODELS[self.kind]()).fit(
                table[is_finite].iloc[rows], y[is_finite].iloc[rows]
            )

        self.model, self.other = fit(slice(None, None, 2)), fit(slice(1, None, 2))
        self.loaded = bw.load_model(self.model, derived=self.derived)
        is_allowed = np.all(
            [is_finite | takes_infinity, *(CONSTRAINTS[text](GRID) for text in constraints)], axis=0
        )
        self.inputs = GRID[is_allowed].reset_index(drop=True)
        self.outcomes = self.predict(self.inputs)
        self.positions = draw.sample(range(len(self.inputs)), 5)
        self.rows = self.inputs.iloc[self.positions]
        self.options = {"integer": NUMBERS, "constraints": constraints}
        self.within = {"within": 0.4} if self.kind == "regressor" else {}

    def with_derived(self, rows):
        return rows.assign(**{name: FORMULAS[text](rows) for name, text in self.derived.items()})

    def predict(self, rows, model=None):
        return (model or self.model).predict(self.with_derived(rows[list(GRID)]))

    def scores(self, rows):
        table = self.with_derived(rows[list(GRID)])
        return (
            self.model.predict(table) if self.within else self.model.predict_proba(table)[:, 1].astype(float)
        )

    def breaks(self, position, outcomes):
        return np.abs(outcomes - self.outcomes[position]) > self.within.get("within", 0)

    def distances(self, position, inputs, norm):
        row = self.inputs.iloc[position]
        moves = (inputs[NUMBERS] - row[NUMBERS].astype(float)).abs().to_numpy()
        moves = np.column_stack([moves, (inputs.town != row.town) * (norm == 0)])
        return np.linalg.norm(moves, norm, axis=1)

    def holds(self, rows):
        return len(rows[list(GRID)].merge(self.inputs)) == len(rows)


world = cache(World)
SEEDS = range(len(MODELS))


@pytest.mark.parametrize("seed", SEEDS)
def test_verdicts(seed):
    w = world(seed)
    for norm, radius, backend in [
        (np.inf, 1, "auto"),
        (np.inf, 2, "highs"),
        (1, 2, "auto"),
        (2, 1.5, "z3"),
        (0, 1, "auto"),
    ]:
        moves = {"epsilon": radius, "norm": norm, "clip": CLIP, "free": ["town"]}
        result = bw.verify(
            w.loaded, w.rows, backend=backend, cross_check=norm == 1, **moves, **w.options, **w.within
        )
        for row, position in enumerate(w.positions):
            flips = w.breaks(position, w.outcomes) & (w.distances(position, w.inputs, norm) <= radius)
            assert result.verdicts[row] == ("violated" if flips.any() else "verified"), (
                norm,
                row,
                result.reasons[row],
            )
            if flips.any():
                example = result.counterexamples.iloc[[row]]
                assert w.holds(example) and w.breaks(position, w.predict(example))[0]
                assert w.distances(position, example, norm)[0] <= radius


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("norm", [np.inf, 0, 1, 2])
def test_distances(seed, norm):
    w = world(seed)
    result = bw.minimal_adversarial(
        w.loaded, w.rows, norm=norm, clip=CLIP, free=["town"], **w.options, **w.within
    )
    for row, position in enumerate(w.positions):
        least = w.distances(position, w.inputs[w.breaks(position, w.outcomes)], norm).min(initial=np.inf)
        assert (result.lower[row], result.upper[row]) == pytest.approx((least, least)), (
            row,
            result.reasons[row],
        )
        if least < np.inf:
            example = result.examples.iloc[[row]]
            assert w.holds(example) and w.breaks(position, w.predict(example))[0]
            assert w.distances(position, example, norm)[0] == pytest.approx(least)


@pytest.mark.parametrize(
    "seed", [seed for seed in SEEDS if list(MODELS)[seed % 5] in ("forest", "regressor")]
)
def test_ranges(seed):
    w = world(seed)
    result, scores = (
        bw.score_ranges(w.loaded, w.rows, epsilon=1, clip=CLIP, free=["town"], **w.options),
        w.scores(w.inputs),
    )
    for row, position in enumerate(w.positions):
        inside = scores[w.distances(position, w.inputs, np.inf) <= 1]
        assert (result.lower[row, -1], result.upper[row, -1]) == pytest.approx((inside.min(), inside.max()))
    highest = result.highest_inputs(None if w.within else 1)
    assert w.holds(highest) and w.scores(highest) == pytest.approx(result.upper[:, -1])


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("smallest", [False, True])
def test_reasons(seed, smallest):
    w = world(seed)
    result = bw.sufficient_reasons(w.loaded, w.rows, domain=CLIP, smallest=smallest, **w.options, **w.within)
    assert result.columns == list(GRID) and result.minimal.all()
    for row, position in enumerate(w.positions):
        differs = (w.inputs != w.inputs.iloc[position])[w.breaks(position, w.outcomes)].to_numpy()
        subsets = np.array(list(itertools.product([False, True], repeat=4)))
        sufficient = subsets[[differs[:, kept].any(axis=1).all() for kept in subsets]]
        inside = sufficient[(sufficient <= result.kept[row]).all(axis=1)]
        assert inside.tolist() == [result.kept[row].tolist()]
        assert not smallest or result.sizes[row] == sufficient.sum(axis=1).min()
        if result.sizes[row]:
            witnesses = result.witnesses(row)
            assert w.holds(witnesses) and w.breaks(position, w.predict(witnesses)).all()
            assert (
                (witnesses != w.inputs.iloc[position]).to_numpy()[:, result.kept[row]].sum(axis=1) == 1
            ).all()


@pytest.mark.parametrize("seed", SEEDS)
def test_properties(seed):
    w, domain = world(seed), {"domain": CLIP}
    table = w.inputs.assign(score=w.scores(w.inputs), outcome=w.outcomes)
    for name in ("a", "b", "town"):
        lines = table.groupby([other for other in GRID if other != name])
        direction = VALUES[name] if name == "town" else "up"
        fall = (lines.score.cummax() - table.score).max()
        found = bw.verify_monotonicity(w.loaded, {name: direction}, **domain, **w.options)
        assert found.verdict == ("violated" if fall > 1e-7 else "verified"), found
        if found.witness is not None:
            assert w.holds(found.witness) and found.witness[name].is_monotonic_increasing
            assert np.diff(w.scores(found.witness))[0] < 0
        if w.within:
            effect = bw.largest_effect(w.loaded, [name], **domain, **w.options)
            assert effect.lower == pytest.approx((lines.score.max() - lines.score.min()).max(), abs=1e-9)
            assert effect.exact and w.holds(effect.witness)
            assert found.to_frame().largest_fall[0] == pytest.approx(fall, abs=1e-9)
        else:
            found = bw.verify_invariance(w.loaded, [name], **domain, **w.options)
            assert found.verdict == ("violated" if lines.outcome.nunique().max() > 1 else "verified")
            assert found.witness is None or (
                w.holds(found.witness) and len(set(w.predict(found.witness))) == 2
            )


@pytest.mark.parametrize("seed", SEEDS)
def test_agreement(seed):
    w = world(seed)
    other = bw.load_model(w.other, derived=w.derived)
    differs = np.abs(w.predict(w.inputs, w.other) - w.outcomes) > w.within.get("within", 0)
    found = bw.verify_agreement(other, w.loaded, domain=CLIP, **w.options, **w.within)
    assert found.verdict == ("violated" if differs.any() else "verified")
    assert found.witness is None or w.holds(found.witness)
    by_row = bw.verify_agreement(
        other, w.loaded, w.rows, epsilon=1, clip=CLIP, free=["town"], **w.options, **w.within
    )
    expected = [differs[w.distances(position, w.inputs, np.inf) <= 1].any() for position in w.positions]
    assert by_row.verdicts.tolist() == np.where(expected, "violated", "verified").tolist()


@pytest.mark.parametrize("seed", SEEDS)
def test_monotonicity_by_row(seed):
    w = world(seed)
    check = {"kind": "monotonicity", "directions": {"b": "up"}, "domain": {"b": CLIP["b"]}, "at_least": 0.5}
    result = bw.audit(model=w.loaded, data=w.rows, check=check | w.options).verification
    scores = w.scores(w.inputs)
    for row, position in enumerate(w.positions):
        is_on_the_line = (w.inputs == w.inputs.iloc[position]).drop(columns="b").all(axis=1)
        falls = (w.inputs.b - w.inputs.b[position]) * (scores - scores[position]) < 0
        assert result.verdicts[row] == ("violated" if falls[is_on_the_line].any() else "verified")
