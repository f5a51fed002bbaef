"""What a time limit leaves, on a clock that the tests move themselves."""

import threading

import numpy as np
import pandas as pd
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import RandomForestClassifier, StackingClassifier, VotingClassifier
from zoo import catboost, lgbm, xgb

import boxwood as bw
from boxwood.backends.base import TIME_LIMIT, Answer, Deadline, Status
from boxwood.compiled import clock
from boxwood.search.turns import in_turns
from boxwood.tasks.options import Options
from boxwood.tasks.properties import parts

RANDOM = np.random.default_rng(0)
X = pd.DataFrame(RANDOM.integers(0, 8, (400, 3)) * 1.0, columns=list("abc"))
Y = np.sin(X.a) + X.b / 4 + RANDOM.normal(0, 0.5, 400) > 1
GRID = pd.DataFrame(np.indices((8, 8, 8)).reshape(3, -1).T * 1.0, columns=list("abc"))


@pytest.fixture
def now(monkeypatch):
    seconds = [0.0]
    monkeypatch.setattr(clock, "now", lambda: seconds[0])
    return seconds


def test_preparation_comes_out_of_the_rows_limits_once(now):
    options = Options(timeout=2)
    solving, options.preparation.n_rows, now[0] = options.for_model(None), 4, 1.0
    assert solving.after_preparation(4).timeout == 1.75
    assert solving.after_preparation(4).timeout == 2


def test_a_question_that_needs_more_than_its_share_gets_what_the_others_left(now):
    deadline, needs = Deadline(60, threading.Event()), [21, 1, 1, 1]

    def ask(question, share):
        allowed = share * deadline.remaining()
        now[0] += min(allowed, needs[question])
        return (
            Answer(Status.NONE) if needs[question] <= allowed else Answer(Status.UNKNOWN, reason=TIME_LIMIT)
        )

    answers = dict(in_turns(range(4), ask, deadline, 4))
    assert [answers[question].status for question in range(4)] == [Status.NONE] * 4


def test_a_model_too_large_to_pair_in_time_still_shows_a_real_fall_and_a_sound_effect(monkeypatch):
    monkeypatch.setattr(parts, "_SECONDS_A_NODE", 1e3)
    model = RandomForestClassifier(5, random_state=0).fit(X, Y)
    found = bw.verify_monotonicity(model, {"a": "up"}, domain=X)
    before, after = model.predict_proba(found.witness)[:, 1]
    assert found.verdict == "violated" and found.witness.a.is_monotonic_increasing and after < before
    effect, scores = bw.largest_effect(model, ["a"], domain=X), model.predict_proba(GRID)[:, 1].reshape(8, -1)
    assert effect.lower == pytest.approx(np.diff(model.predict_proba(effect.witness)[:, 1])[0])
    assert effect.verdict == "bounded" and effect.upper >= np.ptp(scores, axis=0).max()
    assert bw.verify_invariance(model, ["a"], domain=X).verdict == "unproven"


def test_constrained_members_prove_a_committee_monotone_without_a_search():
    model = CalibratedClassifierCV(xgb(monotone_constraints={"b": 1}), cv=2).fit(X, Y)
    assert (np.diff(model.predict_proba(GRID)[:, 1].reshape(8, 8, 8), axis=1) >= 0).all()
    assert bw.verify_monotonicity(model, {"b": "up"}, domain=X).verdict == "verified"
    assert bw.verify_monotonicity(model, {"b": "down"}, domain=X).verdict == "violated"


@pytest.mark.parametrize(
    "model",
    [
        CalibratedClassifierCV(xgb(), cv=3),
        CalibratedClassifierCV(lgbm(), cv=3, method="isotonic"),
        VotingClassifier([("a", xgb()), ("b", RandomForestClassifier(3, max_depth=4))], voting="soft"),
        StackingClassifier([("a", xgb()), ("b", lgbm())], cv=2),
    ],
)
@pytest.mark.parametrize("norm", ["inf", 1])
def test_the_box_search_of_a_whole_committee_agrees_with_brute_force(model, norm):
    labels, rows = model.fit(X, Y).predict(GRID), X[:25]
    found = bw.minimal_adversarial(model, rows, norm=norm, integer=list("abc"), clip=(0, 7))
    apart = np.linalg.norm(GRID.to_numpy() - rows.to_numpy()[:, None], float(norm), axis=2)
    nearest = np.where(labels != model.predict(rows)[:, None], apart, np.inf).min(axis=1)
    assert found.lower.tolist() == found.upper.tolist() == nearest.tolist()


def test_a_table_with_no_new_category_needs_no_new_import():
    table = X.assign(c=X.c.astype(int).astype(str))
    loaded = bw.load_model(catboost(cat_features=["c"]).fit(table, Y), like=table[table.c != "7"])
    assert bw.verify(loaded, table[table.c != "7"], epsilon=1).model is loaded
    assert "7" in bw.verify(loaded, table, epsilon=1).model.columns[2].categories
