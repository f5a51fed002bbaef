"""Holds a fitted pipeline to its own predict(), on a small table of loans."""

import itertools
import warnings

import numpy as np
import pandas as pd
from xgboost import XGBClassifier

import boxwood as bw

NUMBERS, WORDS = ["pay", "age"], ["job", "home"]


def loans(gaps=False):
    random, count = np.random.default_rng(0), 500
    X = pd.DataFrame(
        {
            "job": random.choice(list("abcde"), count, p=[0.4, 0.3, 0.22, 0.04, 0.04]),
            "pay": random.integers(1, 60, count).astype(float),
            "home": random.choice(["own", "rent", "other"], count),
            "age": random.integers(18, 70, count).astype(float),
        }
    )
    risk = X.pay / 15 - X.age / 25 + X.job.isin(["b", "d"]) - (X.home == "own") + random.normal(0, 0.7, count)
    if gaps:
        X = X.mask(random.random(X.shape) < 0.08)
        risk += X.pay.isna() * 2.0 - X.job.isna() * 2.0
    return X, risk


def booster():
    return XGBClassifier(n_estimators=12, max_depth=3, n_jobs=1)


def assert_verdicts(model, rows, jobs=("a", "b"), stranger="new", reach=4):
    """Every whole `pay` within reach is tried with each of the jobs, and with the row's own."""
    rows = rows[~(rows.pay <= reach)].head(40)
    if stranger:
        rows = rows.assign(job=rows.job.mask(np.arange(len(rows)) % 5 == 0, stranger))
    free = {"job": list(jobs)} if jobs else None
    result = bw.verify(model, rows, epsilon={"pay": reach}, integer=["pay"], free=free)
    moves = itertools.product(range(-reach, reach + 1), [rows.job, *jobs])
    moved = pd.concat([rows.assign(pay=rows.pay + step, job=job) for step, job in moves], ignore_index=True)
    with warnings.catch_warnings(action="ignore"):
        labels = model.predict(rows)
        holds = (model.predict(moved).reshape(-1, len(rows)) == labels).all(axis=0)
        assert holds.any() and not holds.all()
        assert list(result.verdicts) == list(np.where(holds, "verified", "violated"))
        assert (model.predict(result.counterexamples[~holds]) != labels[~holds]).all()


def assert_range(model, row, values):
    """As `pay` runs from the first value to the last, the extreme predictions are at or beside these."""
    values = np.concatenate([values, np.nextafter(values[1:], -np.inf), np.nextafter(values[:-1], np.inf)])
    predictions = model.predict(row.iloc[[0] * len(values)].assign(pay=values).reset_index(drop=True))
    found = bw.score_ranges(model, row, epsilon={"pay": 1e9}, clip={"pay": (values.min(), values.max())})
    np.testing.assert_allclose(np.ravel([found.lower, found.upper]), [predictions.min(), predictions.max()])
