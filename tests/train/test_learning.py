"""Splits, pruning and refitting against brute force."""

import itertools

import numpy as np
import pytest
from scipy.optimize import minimize
from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier
from zoo import numeric_data, people

import boxwood as bw


def gini(*sides):
    return sum(side.sum() - side @ side / side.sum() for side in sides if side.sum() > 1e-12)


def worst_gain(total, least, most):
    found = minimize(
        lambda left: -gini(left, total - left),
        (least + most) / 2,
        bounds=list(zip(least, most, strict=True)),
        tol=1e-13,
    )
    return gini(total) + found.fun


def gain_at(lower, upper, weights, threshold, gaps_left):
    """`weights` is rows x classes. It is 0 if one side has no row that must go there."""
    must, may = (np.where(np.isnan(end), gaps_left, end <= threshold) for end in (upper, lower))
    return worst_gain(weights.sum(0), must @ weights, may @ weights) if must.any() and not may.all() else 0.0


def assert_root_is_best(tree, lower, upper, weights):
    best = max(
        gain_at(low, high, weights, threshold, gaps_left)
        for low, high in zip(lower.T, upper.T, strict=True)
        for threshold in np.unique(high[~np.isnan(high)])
        for gaps_left in {False, np.isnan(low).any()}
    )
    root = tree.trees_[0].nodes[0]
    ends = lower[:, root["column"]], upper[:, root["column"]]
    assert best > 0.01
    assert root["gain"] == pytest.approx(best, rel=1e-5)
    assert gain_at(*ends, weights, root["threshold"], root["missing_left"]) == pytest.approx(best, rel=1e-5)


@pytest.mark.parametrize(("n_classes", "gaps", "seed"), list(itertools.product([2, 3, 5], [0, 1], [0, 1])))
def test_the_split_is_the_best_in_the_worst_case(n_classes, gaps, seed):
    X, y = numeric_data(seed, n_classes, gaps, n_rows=40)
    weights = np.random.default_rng(seed).uniform(0.2, 2, len(y))
    tree = bw.RobustTreeClassifier(0.6, max_depth=1, prune=False).fit(X, y, weights)
    assert_root_is_best(tree, X - 0.6, X + 0.6, np.eye(n_classes)[y] * weights[:, None])


@pytest.mark.parametrize(
    "options",
    [
        {"epsilon": {"age": "5%", "pay": 0.6}},
        {"epsilon": [2, 0.6, 3, 0], "direction": {"age": "up", "pay": "down"}},
        {"epsilon": 0.6, "scale": "std", "clip": {"pay": (0, 2)}, "fixed": ["zone"]},
        {"epsilon": 1.9, "integer": ["age"], "step": {"pay": 1}},
    ],
)
def test_options_mean_the_boxes_that_they_mean_in_verify(options):
    frame, y = people(n_rows=60)
    frame = frame.drop(columns="job")
    tree = bw.RobustTreeClassifier(**options, max_depth=1, prune=False).fit(frame, y)
    block = bw.verify(tree, frame, **options).question.region.block(np.arange(len(y)))
    assert_root_is_best(tree, block.lower, block.upper, np.eye(2)[y])


def test_with_no_epsilon_it_is_an_ordinary_tree():
    random = np.random.default_rng(0)
    X, y, weights = random.random((200, 4)), random.integers(3, size=200), random.random(200)
    limits = {"max_depth": 4, "min_samples_leaf": 7, "min_samples_split": 20}
    ours, theirs = bw.RobustTreeClassifier(0, **limits), DecisionTreeClassifier(**limits)
    assert ours.fit(X, y, weights).predict_proba(X) == pytest.approx(
        theirs.fit(X, y, weights).predict_proba(X)
    )
    assert ours.feature_importances_ == pytest.approx(theirs.feature_importances_)


def test_few_bins_keep_the_cuts_beside_a_common_value():
    x = np.r_[np.linspace(-1, -0.1, 300), np.zeros(400), np.linspace(0.1, 1, 300)][:, None]
    tree = bw.RobustTreeClassifier(0.01, max_bins=8).fit(x, x[:, 0] == 0)
    assert bw.verify(tree, x, x[:, 0] == 0, epsilon=0.01).verdicts.tolist() == ["verified"] * 1000


@pytest.mark.parametrize("pair", [(1.0, np.nextafter(1, 2)), (-1.7e308, 1.7e308), (0.0, 5e-324), (1, np.nan)])
def test_any_two_values_are_told_apart(pair):
    X = np.array(pair)[:, None]
    tree = bw.RobustTreeClassifier(0).fit(X, [0, 1])
    assert tree.predict(X).tolist() == [0, 1]
    assert bw.verify(tree, X, [0, 1], epsilon=0).verdicts.tolist() == ["verified"] * 2


@pytest.mark.parametrize("n_classes", [2, 3])
def test_pruning_keeps_the_subtrees_that_lower_the_worst_loss(n_classes):
    random = np.random.default_rng(0)
    X, weights = random.random((300, 3)), random.random(300)
    y = (X[:, 0] + X[:, 1] + random.normal(0, 0.3, 300)).argsort().argsort() * n_classes // 300
    (nodes, values), pruned = (
        bw.RobustTreeClassifier(0.04, prune=prune, random_state=0).fit(X, y, weights).trees_[0]
        for prune in (False, True)
    )

    def cut(at, inside):
        """Each row's worst loss below, and the thresholds that stay."""
        node, own = nodes[at], inside * np.square(values[at] - np.eye(n_classes)[y]).sum(axis=1)
        if node["column"] < 0:
            return own, []
        x, threshold = X[:, node["column"]], node["threshold"]
        left, kept_left = cut(node["left"], inside & (x - 0.04 <= threshold))
        right, kept_right = cut(node["left"] + 1, inside & (x + 0.04 > threshold))
        worst = np.maximum(left, right)
        return (worst, [threshold, *kept_left, *kept_right]) if weights @ (own - worst) > 0 else (own, [])

    assert 3 < len(pruned.nodes) < len(nodes)
    kept = pruned.nodes["threshold"][pruned.nodes["column"] >= 0]
    assert sorted(kept) == sorted(cut(0, np.ones(300, bool))[1])


def test_robust_training_and_refitting_each_prove_more_rows():
    X, y = load_digits(n_class=4, return_X_y=True)
    options = {"n_estimators": 10, "max_depth": 4, "random_state": 0}
    refitted = bw.RobustForestClassifier(4, refit_steps=20, **options)
    plain, robust, best = (
        np.mean(bw.verify(model.fit(X, y), X[::3], y[::3], epsilon=4).verdicts == "verified")
        for model in (RandomForestClassifier(**options), bw.RobustForestClassifier(4, **options), refitted)
    )
    assert plain + 0.2 < robust < best - 0.02
    for _, values in refitted.trees_:
        assert values.min() >= 0 and values.sum(axis=1) == pytest.approx(1)
