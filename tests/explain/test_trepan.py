import pickle

import numpy as np
import pytest
from oracle import BACKENDS, assert_matches_brute_force, awkward_boxes, table_grid
from sklearn.base import clone
from zoo import forest, numeric_data, people, xgb

import boxwood as bw
from boxwood.explain.densities import Densities
from boxwood.model import rules


def two_of_three(rows):
    return np.where((np.asarray(rows)[:, [0, 2, 3]] > 0.5).sum(axis=1) >= 2, "yes", "no")


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("kind", ["binary", "real"])
def test_recovers_two_of_three_as_one_node(kind, seed):
    rows = np.random.default_rng(seed).random((2200, 6))
    rows = rows.round() if kind == "binary" else rows
    tree = bw.TrepanClassifier(two_of_three, random_state=seed).fit(rows[:200])
    assert tree.n_nodes_ == 1
    assert (tree.tree_.test.needed, [c.column for c in tree.tree_.test.conditions]) == (2, [0, 2, 3])
    assert tree.fidelity(rows[200:]) >= (1 if kind == "binary" else 0.98)


def test_rules_use_the_tables_names_and_the_oracle_gets_its_dtypes():
    frame = people(gaps=False)[0].astype({"job": "category"})

    def oracle(rows):
        assert rows.dtypes.equals(frame.dtypes)
        return (rows.age > 24).astype(int) + (rows.job == "cook") + rows.owner >= 2

    tree = bw.TrepanClassifier(oracle, random_state=0).fit(frame)
    assert tree.rules().splitlines()[0] in (
        "if at least 2 of {age > 24.5, job is cook, owner is True}:",
        "if at least 2 of {age <= 24.5, job is not cook, owner is False}:",
    )
    assert tree.fidelity(frame) == 1
    assert tree.predict(frame.iloc[:, ::-1]).tolist() == oracle(frame).tolist()


def test_drawn_rows_follow_a_narrow_path_and_spread_over_it():
    real = np.random.default_rng(0).random((500, 3))
    above = [rules.Condition(column, ">", 0.9) for column in range(3)]
    path = [(rules.Test(2, tuple(above)), True), (rules.Test(3, tuple(above)), False)]
    densities = Densities(real, np.zeros(3, dtype=bool), np.random.RandomState(0))
    rows = densities.draw(2000, real, path, np.array([[0.95, 0.95, 0.1]]))
    assert ((rows > 0.9).sum(axis=1) == 2).all()
    assert len(np.unique(rows, axis=0)) > 1900
    assert rows[:, 2].mean() == pytest.approx(0.45, abs=0.05)


def test_limits_clone_and_seed():
    X, y = numeric_data(0, 3, n_rows=200)
    calls = []
    model = forest(n_estimators=20).fit(X, y)
    tree = bw.TrepanClassifier(model, max_nodes=4, min_samples=400, max_terms=1, random_state=0).fit(X)
    assert 1 < tree.n_nodes_ <= 4
    assert clone(tree).fit(X).rules() == pickle.loads(pickle.dumps(tree)).rules() == tree.rules()
    assert "of {" not in tree.rules()
    clone(tree).set_params(oracle=lambda rows: calls.append(len(rows)) or model.predict(rows)).fit(X)
    assert calls[:2] == [200, 200] and len(calls) <= 2 + 2 * 4
    for node, _ in tree.tree_.walk():
        assert not node.children or len({n.shares.argmax() for n, _ in node.walk() if not n.children}) > 1


def test_a_constant_oracle_gives_one_leaf():
    tree = bw.TrepanClassifier(lambda rows: ["same"] * len(rows)).fit(np.eye(4))
    assert tree.rules() == "same  (100.0% of rows, 100% agree)"
    assert bw.verify(tree, np.eye(4), epsilon=9).verdicts.tolist() == ["verified"] * 4


@pytest.mark.parametrize("seed", range(3))
def test_verdicts_about_a_surrogate_agree_with_brute_force(seed):
    X, y = numeric_data(seed, 3, gaps=True, n_rows=200)
    tree = bw.TrepanClassifier(forest(n_estimators=30).fit(X, y), max_nodes=6, random_state=seed).fit(X)
    assert "of {" in tree.rules()
    verdicts = assert_matches_brute_force(tree, *awkward_boxes(tree, X[:25], np.random.default_rng(seed)))
    assert len(set(verdicts)) == 2


def test_the_nearest_flip_of_an_m_of_n_test():
    tree = bw.TrepanClassifier(two_of_three, random_state=0).fit(
        np.random.default_rng(0).integers(0, 2, (99, 4))
    )
    for backend in BACKENDS:
        for norm, expected in (("inf", 0.3), (0, 2), (1, 0.4)):
            result = bw.minimal_adversarial(tree, [[0.4, 0.5, 0.0, 0.2]], norm=norm, backend=backend)
            assert (result.lower[0], result.example_labels[0]) == (pytest.approx(expected), "yes")


def test_free_categories_of_a_surrogate_and_its_command(boxwood):
    frame, labels = people()
    frame = frame.astype({"job": "category"})
    model = xgb(enable_categorical=True, n_estimators=20).fit(frame, labels)
    tree = bw.TrepanClassifier(bw.load_model(model), random_state=0).fit(frame)
    rows = frame.dropna()[:40]
    grids = (table_grid(rows[i : i + 1], {"job": frame.job.cat.categories}) for i in range(len(rows)))
    expected = [len(set(tree.predict(grid))) == 1 for grid in grids]
    assert (bw.verify(tree, rows, epsilon=0, free=["job"]).verdicts == "verified").tolist() == expected

    model.save_model("model.json")
    frame.assign(id=frame.index).to_csv("rows.csv", index=False)
    finished = boxwood("surrogate", "model.json", "rows.csv", "--max-nodes", 3, "--out", "tree.svg")
    assert finished.returncode == 0
    assert "job is" in finished.stdout and "of 60 held-out rows" in finished.stdout
    assert "--overwrite" in boxwood("surrogate", "model.json", "rows.csv", "--out", "tree.svg").stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"oracle": 3}, "fitted model or a function"),
        ({"oracle": lambda rows: rows[:, 0] / 3}, "not scores"),
        ({"oracle": two_of_three, "max_nodes": 0}, "max_nodes"),
    ],
)
def test_clear_errors(options, message):
    with pytest.raises(bw.InputError, match=message):
        bw.TrepanClassifier(**options).fit(np.eye(4))
