"""The command that fills the cache of kernels, by asking one small question of each kind."""

import itertools
import tempfile
from dataclasses import replace
from pathlib import Path

import boxwood as bw

_SECONDS = 60
_COLUMNS = 40  # With few columns, a search for reasons skips one of its kernels.


def compile() -> None:
    """Compile all kernels now, as for a container image, so that no later call has to."""
    _ask_about_a_forest()
    _ask_the_box_search()
    _ask_with_formulas()
    bw.check_backend("branch", count=10)
    print("The kernels are compiled.")


def _ask_about_a_forest() -> None:
    import numpy as np

    rows = np.random.default_rng(0).random((60, _COLUMNS))
    labels = rows.mean(axis=1) > 0.5
    forest = bw.RobustForestClassifier(n_estimators=15, epsilon=0.01, refit_steps=1, random_state=0)
    forest.fit(rows, labels)
    with tempfile.TemporaryDirectory() as folder:
        bw.verify(forest, rows, epsilon=0.1, certificate=Path(folder, "proof.zip"))
    bw.verify(forest, rows[:5], epsilon=0.3, backend="highs", presolve=False)
    for norm in ("inf", 1):
        bw.minimal_adversarial(forest, rows[:5], norm=norm)
    bw.score_ranges(forest, rows[:5], epsilon=0.1)
    bw.sufficient_reasons(forest, rows[:5], domain=(0, 1))
    bw.verify_monotonicity(forest, {0: "up"}, domain=(0, 1))


def _ask_with_formulas() -> None:
    import numpy as np
    import pandas as pd
    from sklearn.tree import DecisionTreeClassifier

    rows = pd.DataFrame(np.random.default_rng(0).uniform(1, 2, (60, 2)), columns=["a", "b"])
    table = rows.assign(ratio=rows.a / rows.b)
    tree = DecisionTreeClassifier(random_state=0).fit(table, np.arange(60) % 2)
    model = bw.load_model(tree, derived={"ratio": "a / b"})
    bw.verify(model, rows, epsilon=0.1)
    bw.verify_monotonicity(model, {"a": "up"}, domain=rows)


def _ask_the_box_search() -> None:
    """Take each step of each kind of search, since it is chance which of them a model's rows need."""
    import numpy as np

    lower, upper = np.array([[0], [1]], np.int32)
    splits = np.zeros(2, bw.SPLIT)
    splits["gain"][1] = -1, 1
    plain = bw.TreeQuery(splits, np.array([1], np.uint32), 0, lower, upper, anchor=lower)
    for also, cost in itertools.product([(), (plain,)], [None, np.array([0.0, 1.0])]):
        search = bw.BoxBackend().incremental(replace(plain, also=also, cost=cost, budget=2.0))
        if cost is not None:
            search.repair(bw.Deadline(_SECONDS))
        search.solve(bw.Deadline(_SECONDS))
        search.raise_margin(1)
