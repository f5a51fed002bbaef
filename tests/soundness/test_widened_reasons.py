"""Widened reasons, their words, their order and their marks, against the library on a whole grid."""

import itertools
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier, VotingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier, XGBRegressor

import boxwood as bw
from boxwood.tasks.reasons.job import ReasonJob

pytestmark = pytest.mark.filterwarnings("ignore")
JOBS, DUMMIES = ["clerk", "cook", "nurse", "pilot"], ["north", "south", "west"]
MARK = " (which by itself counts against this prediction)"


def grid_of(jobs):
    values = itertools.product([*range(8), np.nan], np.arange(6.0), jobs, [False, True], DUMMIES)
    frame = pd.DataFrame(values, columns=["pay", "debt", "job", "owns", "town"]).astype({"job": object})
    return frame.assign(**{name: (frame.town == name) * 1.0 for name in DUMMIES})


GRID = grid_of(JOBS)
X = GRID.drop(columns="town")
RISK = (
    X.debt * 0.8
    - X.pay.fillna(2.5) * 0.6
    + X.job.map(dict(zip(JOBS, [0.9, -1, 0.7, -0.6], strict=True))).astype(float)
    - X.owns
    + X.south
    + np.random.default_rng(0).normal(0, 0.5, len(X))
)
ROWS = np.array([5, 170, 333, 480, 611, 790, 905, 1100, 1190, 1281])


def encoded(estimator, *, fills=False):
    numbers = SimpleImputer() if fills else "passthrough"
    encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    steps = make_column_transformer((encoder, ["job"]), (numbers, ["pay"]), remainder="passthrough")
    return make_pipeline(steps, estimator)


def boosted():
    return XGBClassifier(n_estimators=12, max_depth=3, n_jobs=1)


def forest():
    return RandomForestClassifier(5, max_depth=5, random_state=0)


def mixed():
    return VotingClassifier([("trees", boosted()), ("line", LogisticRegression())], voting="soft")


def with_load(frame):
    return frame.assign(load=frame.debt / (frame.pay + 1))


CASES = {
    "xgboost": (encoded(boosted()), {}),
    "cross-checked": (encoded(boosted()), {"cross_check": "highs", "rows": 2}),
    "z3": (encoded(forest()), {"backend": "z3", "rows": 1}),
    "smallest": (encoded(forest()), {"smallest": True}),
    "fixed": (encoded(forest()), {"fixed": ["debt", "job"]}),
    "three classes": (encoded(LGBMClassifier(n_estimators=6, num_leaves=6, verbose=-1, n_jobs=1)), {}),
    "committee": (encoded(VotingClassifier([("a", boosted()), ("b", forest())], voting="soft")), {"rows": 3}),
    "linear": (encoded(LogisticRegression(), fills=True), {"rows": 4}),
    "network": (encoded(MLPClassifier((4,), solver="lbfgs", random_state=0), fills=True), {"rows": 2}),
    "terms": (encoded(mixed(), fills=True), {"rows": 2}),
    "regressor": (encoded(XGBRegressor(n_estimators=10, max_depth=3, n_jobs=1)), {"within": 1.5}),
    "probability": (encoded(boosted()), {"within": 0.2, "cross_check": "box", "rows": 3}),
    "constraint": (encoded(boosted()), {"constraints": ["debt <= 3 or job != 'cook'"], "rows": 4}),
    "derived": (encoded(boosted()), {"rows": 4}),
}


def meets(frame, text):
    """Reads a sentence as a person would."""
    inside = pd.Series(True, frame.index)
    for part in (
        text.replace(MARK, "").partition(" whenever ")[2].split(" and ") if "whenever" in text else ()
    ):
        name, words = part.split(" is ")
        if name.removeprefix("one of ").split(", ")[0] in DUMMIES:
            inside &= frame[name.removeprefix("one of ").split(", ")].sum(axis=1) == 1
        else:
            inside &= np.any([holds(frame[name], each) for each in words.split(" or ")], axis=0)
    return inside


def holds(values, words):
    if words in ("missing", "not missing"):
        return values.isna() == (words == "missing")
    if words == "an unseen category":
        return values.notna() & ~values.isin(JOBS)
    if values.dtype.kind != "f":
        return values.astype(str).isin(words.removeprefix("one of ").split(", "))
    tests = {"at most": "le", "to": "le", "at least": "ge", "from": "ge", "below": "lt", "above": "gt"}
    ends = re.findall(rf"({'|'.join(tests)}) (\S+)", words)
    met = [getattr(values, tests[word])(float(end)) for word, end in ends]
    return np.all(met, axis=0) if ends else values == float(words)


def field_of(item):
    return "town" if item.column in DUMMIES else item.column


def within_item(frame, item):
    values = frame[field_of(item)]
    inside = (
        values.between(item.lower, item.upper) if item.categories is None else values.isin(item.categories)
    )
    return inside | (values.isna() & item.may_be_gap)


def additions(frame, item):
    """Each category that the item lacks, its gap, and the next value past each end."""
    values = frame[field_of(item)]
    outside = values[~within_item(frame, item)]
    if item.categories is None and not np.isnan(item.lower):
        outside = outside[outside.isna() | outside.isin([item.lower - 1, item.upper + 1])]
    return [values.isna() if pd.isna(value) else values == value for value in outside.unique()]


@pytest.mark.parametrize("name", CASES)
def test_a_widened_reason_is_sound_widest_ordered_and_marked(name):
    estimator, options = CASES[name][0], dict(CASES[name][1])
    table, grid = (with_load(X) if name == "derived" else X), GRID
    target = RISK if name == "regressor" else np.digitize(RISK, [-1, 1] if name == "three classes" else [0])
    model = estimator.fit(table, target)
    if name == "derived":
        model = bw.load_model(estimator, derived={"load": "debt / (pay + 1)"})
    if name == "constraint":
        grid = GRID[(X.debt <= 3) | (X.job != "cook")]
    rows = [row for row in ROWS[::-1] if row in grid.index]
    rows = rows[1 :: len(rows) // options.pop("rows", len(rows))]
    found = bw.sufficient_reasons(
        model,
        X.loc[rows],
        domain=X.loc[grid.index],
        integer=["pay", "debt"],
        one_hot=[DUMMIES],
        widen=True,
        **options,
    )
    assert found.widest.all() and found.minimal.all(), found.reasons
    outcomes = pd.Series(estimator.predict(table), X.index)[grid.index]
    if name == "probability":
        outcomes = pd.Series(estimator.predict_proba(table)[:, 1])
    is_a_number = "within" in options
    np.testing.assert_allclose(found.predictions, outcomes[rows], atol=1e-6)
    scores = outcomes if is_a_number else pd.DataFrame(estimator.predict_proba(table)).loc[grid.index]
    fixed = options.get("fixed", [])
    for position, row in enumerate(rows):
        flips = (outcomes - outcomes[row]).abs() > options.get("within", 0)
        items, text = list(found.items(position).itertuples()), found.text(position)
        masks = [within_item(grid, item) for item in items]
        box = np.all([grid.index >= 0, *masks], axis=0)
        assert box[grid.index.get_loc(row)] and not flips[box].any()
        assert (meets(grid, text) == box).all(), text
        assert text.endswith(found.to_frame().because.iloc[position])
        score = scores if is_a_number else scores[outcomes[row]]
        for place, item in enumerate(items):
            if item.column in fixed:
                assert grid[item.column][masks[place]].nunique() == 1 and not item.counts_against
                continue
            rest = np.all([grid.index >= 0, *masks[:place], *masks[place + 1 :]], axis=0)
            assert all(flips[rest & added].any() for added in additions(grid, item)), (text, item)
            others = grid[["pay", "debt", "job", "owns", "town"]].drop(columns=field_of(item)).fillna(-1)
            moves = (score - score[row])[(others == others.loc[row]).all(axis=1)]
            assert item.effect == pytest.approx(moves.abs().max(), abs=1e-5)
            outside = moves[~masks[place]]
            is_against = not is_a_number and outside.min() > -1e-9 and outside.max() > 1e-9
            assert item.counts_against == is_against
        assert text.count(MARK) == sum(item.counts_against for item in items)
        assert [item.effect for item in items] == sorted((item.effect for item in items), reverse=True)
        for column in ("pay", "debt"):
            ends = found.lower_bounds[column].iloc[position], found.upper_bounds[column].iloc[position]
            np.testing.assert_array_equal(ends, grid[column][box].agg(["min", "max"]))


def test_an_item_can_be_needed_and_count_against_the_label():
    frame = pd.DataFrame(itertools.product([0.0, 1, 2], [0.0, 1], range(10)), columns=["late", "pay", "draw"])
    share = np.select([frame.late == 0, frame.pay == 0], [0.6, 0.9], 0.1)
    share[(frame.late == 0) & (frame.pay == 1)] = 0.7
    rows = frame[["pay", "late"]]
    tree = DecisionTreeClassifier().fit(rows, np.where(frame.draw < 10 * share, "declined", "approved"))
    found = bw.sufficient_reasons(tree, rows[:1], domain=rows, integer=["late", "pay"], widen=True)
    assert found.text(0) == f"Predicted declined whenever late is 0{MARK}"


def test_a_hard_vote_is_ordered_without_probabilities():
    estimator = encoded(VotingClassifier([("a", boosted()), ("b", forest())])).fit(X, RISK > 0)
    found = bw.sufficient_reasons(estimator, X.loc[[611]], domain=X, one_hot=[DUMMIES], widen=True)
    assert found.items(0).effect.is_monotonic_decreasing and found.items(0).effect[0] > 0
    assert set(estimator.predict(X[meets(X, found.text(0))])) == {found.predictions[0]}


def test_unseen_categories_and_gaps_join_a_set():
    estimator = encoded(boosted()).fit(X, RISK > 0)
    options = {"domain": {"pay": (0, 7), "debt": (0, 5)}, "integer": ["pay", "debt"], "one_hot": [DUMMIES]}
    found = bw.sufficient_reasons(estimator, X[:1152:29], widen=True, **options)
    grid = grid_of([*JOBS, "smith", np.nan]).dropna(subset="pay")
    labels, texts = estimator.predict(grid[X.columns]), [found.text(row) for row in range(len(found))]
    assert any("an unseen category or missing" in text for text in texts)
    for text, label in zip(texts, found.predictions, strict=True):
        assert set(labels[meets(grid, text)]) == {label}


@pytest.mark.parametrize("domain", [None, {"a": (-3, 3), "b": {"range": (-3, 0), "values": [1.5, 9]}}])
@pytest.mark.parametrize("kind", ["xgboost", "lightgbm", "forest", "terms", "derived", "derived terms"])
def test_ends_between_whole_numbers_are_sound_as_printed(kind, domain):
    frame = pd.DataFrame(np.random.default_rng(1).uniform(-3, 0, (300, 2)).round(1), columns=["a", "b"])
    makers = {"lightgbm": lambda: LGBMClassifier(n_estimators=8, verbose=-1, n_jobs=1), "forest": forest}
    estimator = mixed() if "terms" in kind else makers.get(kind, boosted)()
    complete = (lambda rows: rows.assign(c=rows.a + rows.b)) if "derived" in kind else (lambda rows: rows)
    estimator.fit(complete(frame), frame.a + frame.b > -3)
    model = bw.load_model(estimator, derived={"c": "a + b"}) if "derived" in kind else estimator
    is_flat = kind in ("xgboost", "lightgbm", "forest")
    domain = domain or (None if is_flat else {"a": (-3, 0), "b": (-3, 0)})
    found = bw.sufficient_reasons(model, frame[: 4 if is_flat else 1], domain=domain, widen=True)
    assert found.widest.all(), found.reasons
    for row, label in enumerate(found.predictions):
        text, items = found.text(row), list(found.items(row).itertuples())
        ends = np.array([end for item in items for end in (item.lower, item.upper) if abs(end) < 1e9])
        printed = np.array(re.findall(r"-?\d[\d.]*", text), dtype=float)
        assert max(map(len, text.split(" whenever ")[1].split())) < 11, text
        values = np.concatenate([np.arange(-3, 3, 0.05), ends, printed, [0, 1.5, 9]])
        beside = [np.nextafter(ends, way * np.inf) if is_flat else ends + way * 1e-3 for way in (-1, 1)]
        values = np.unique(np.concatenate([values, *beside]))
        grid = pd.DataFrame(itertools.product(values, values), columns=["a", "b"])
        if domain:
            is_listed = grid.b.isin([1.5, 9]) & isinstance(domain["b"], dict)
            grid = grid[grid.a.between(*domain["a"]) & (grid.b.between(-3, 0) | is_listed)]
        flips = estimator.predict(complete(grid)) != label
        masks = [within_item(grid, item) for item in items]
        assert not flips[np.all(masks, axis=0)].any() and not flips[meets(grid, text)].any()
        assert meets(frame, text)[row]
        for place, item in enumerate(items) if domain else ():
            rest, column = (
                np.all([grid.index >= 0, *masks[:place], *masks[place + 1 :]], axis=0),
                grid[item.column],
            )
            for way, end in ((-1, item.lower), (1, item.upper)):
                if len(beyond := way * column[way * column > way * end]):
                    reach = beyond.min() + (0 if is_flat else 1.1e-3)
                    assert flips[rest & (way * column).between(way * end, reach)].any(), (text, item)


def test_at_a_time_limit_a_reason_is_proved_and_says_that_it_may_not_be_widest(monkeypatch):
    estimator, asked, ask = encoded(boosted()).fit(X, RISK > 0), [], ReasonJob._ask_within
    monkeypatch.setattr(ReasonJob, "_ask_within", lambda *given: asked.append(1) or ask(*given))
    monkeypatch.setattr(ReasonJob, "_time_left", lambda *_: 60.0 * (len(asked) < 3))
    found = bw.sufficient_reasons(estimator, X.loc[[611]], domain=X, one_hot=[DUMMIES], widen=True)
    assert not found.widest[0] and found.reasons[0].startswith("not proved widest")
    assert "may not be the widest" in repr(found.summary())
    text, ending = found.text(0).rsplit(" (", 1)
    assert ending == "not proved widest)"
    assert set(estimator.predict(X[meets(X, text)])) == {found.predictions[0]}


def test_the_command_widens_and_resumes(boxwood):
    rows = X[["pay", "debt"]]
    boosted().fit(rows, RISK > 0).save_model("model.json")
    rows.loc[ROWS].to_csv("rows.csv", index=False)
    words, journal = ["explain", "model.json", "rows.csv", "--out", "why.csv"], Path("why.csv.journal")
    first = boxwood(*words, "--widen", "--json")
    because = [row["because"] for row in json.loads(first.stdout)["rows"]]
    assert first.returncode == 0 and any("at most" in text for text in because)
    stored = journal.read_text()
    assert boxwood(*words, "--widen", "--resume").returncode == 0 and journal.read_text() == stored
    assert pd.read_csv("why.csv").because.tolist() == because
    assert "--widen changed" in boxwood(*words, "--resume").stderr

    assert boxwood(*words, "--overwrite").returncode == 0
    header, *lines = map(json.loads, journal.read_text().splitlines())
    assert "--widen" not in header
    for line in lines:  # as it was before there were widened reasons
        del line["fields"]["widened"], line["fields"]["widest"]
    journal.write_text("".join(f"{json.dumps(line)}\n" for line in (header, *lines)))
    before = Path("why.csv").read_text()
    assert boxwood(*words, "--resume").returncode == 0 and Path("why.csv").read_text() == before
