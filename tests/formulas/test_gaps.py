"""Gaps in the inputs of a formula, and those that it makes, against brute force."""

import itertools

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.tree import DecisionTreeClassifier

import boxwood as bw


def grid_of(**values):
    return pd.DataFrame(itertools.product(*values.values()), columns=list(values)).astype(float)


def largest_rise(scores, count):
    """Along the grid's first column."""
    lines = scores.reshape(count, -1).T
    return np.triu(lines[:, None, :] - lines[:, :, None], 1).max()


@pytest.mark.parametrize("seed", range(4))
def test_a_blank_column_that_only_a_formula_reads(seed):
    grid = grid_of(wage=range(7), bonus=[0, 1, 2, 3, np.nan], kids=range(2))
    table = grid.assign(total=grid.wage + grid.bonus).drop(columns="bonus")
    y = table.total.fillna(3) + grid.kids + np.random.default_rng(seed).normal(0, 1.5, len(grid)) > 5
    tree = DecisionTreeClassifier(max_depth=3, random_state=0).fit(table, y)
    model = bw.load_model(tree, derived={"total": "wage + bonus"})
    found = bw.verify_monotonicity(model, {"wage": "up"}, domain=grid, integer=list(grid))
    assert found.to_frame().at_most[0] >= largest_rise(-tree.predict_proba(table)[:, 1], 7) - 1e-9

    full, labels = grid.bonus.notna(), tree.predict(table)
    clip = {"wage": (0, 6), "bonus": (0, 3), "kids": (0, 1)}
    moves = {"integer": list(grid), "clip": clip, "may_blank": ["bonus"], "cost": {"bonus": 20}}
    for row in grid[full].index[::7]:
        distances = (grid - grid.loc[row]).abs().fillna(20).sum(axis=1)
        nearest = bw.minimal_adversarial(model, grid.loc[[row]], norm=1, **moves)
        assert nearest.upper[0] == pytest.approx(distances[labels != labels[row]].min())


@pytest.mark.parametrize("seed", [3, 66, 204])
def test_only_the_lower_income_can_give_zero_over_zero(seed):
    grid = grid_of(income=range(9), debt=range(6), kids=range(3))
    table = grid.assign(load=grid.debt / grid.income)
    X, noise = (
        table.sample(300, replace=True, random_state=seed),
        np.random.default_rng(seed).normal(0, 0.3, 300),
    )
    y = X.load.clip(0, 2).fillna(1) - X.income / 8 + X.kids / 4 + noise > 0.6
    shape = {"n_estimators": 1 + seed % 3, "num_leaves": 4 + seed % 5, "min_child_samples": 5}
    booster = LGBMClassifier(**shape, learning_rate=0.5, verbose=-1).fit(X, y)
    model, domain = bw.load_model(booster, derived={"load": "debt / income"}), (0, grid.max())
    found = bw.verify_monotonicity(model, {"income": "down"}, domain=domain, integer=list(grid))
    assert found.verdict == "violated"
    assert found.to_frame().at_most[0] >= largest_rise(booster.predict(table, raw_score=True), 9) - 1e-9
