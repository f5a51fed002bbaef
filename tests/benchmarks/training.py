"""The figures of docs/training.md: settings are chosen on training rows, and then tested on five seeds.

python tests/benchmarks/training.py FOLDER [mnist26] [wisconsin] [diabetes] [growth] [--choose-only]

FOLDER/data/NAME.npz holds `X_train`, `y_train`, the test rows `X` and `y`, and the `scale` to divide by.
"""

import os

os.environ["OMP_NUM_THREADS"] = "1"

import argparse
import time
import tracemalloc
from pathlib import Path

import numpy as np
from cases import synthetic_rows
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import ParameterGrid, RepeatedStratifiedKFold, StratifiedShuffleSplit

import boxwood as bw

FOLDS = RepeatedStratifiedKFold(n_splits=5, n_repeats=3, random_state=0)
HOLD_OUT = StratifiedShuffleSplit(1, test_size=0.25, random_state=0)
SMALL = {
    "min_samples_leaf": [2, 5, 20],
    "max_features": ["sqrt", 0.7],
    "bootstrap": [True, False],
    "refit_steps": [0, 20],
}
LARGE = {"min_samples_leaf": [1, 5], "max_features": ["sqrt", 0.1], "refit_steps": [0, 20]}
CASES = {
    "mnist26": (0.3, HOLD_OUT, LARGE),
    "wisconsin": (0.3, FOLDS, SMALL),
    "diabetes": (0.05, FOLDS, SMALL),
}


def proved(model, X, y, epsilon):
    """In %. A box is clipped to [0, 1], or to its row where that lies outside."""
    lower, upper = np.minimum((X - epsilon).clip(0, 1), X), np.maximum((X + epsilon).clip(0, 1), X)
    return 100 * np.mean(bw.verify_boxes(model, lower, upper, y, timeout=10).verdicts == "verified")


def fitted(model, X, y):
    start = time.process_time()
    return model.fit(X, y), time.process_time() - start


def choose(X, y, epsilon, splitter, grid):
    def validated(settings):
        scores = []
        for seed, (train, held) in enumerate(splitter.split(X, y)):
            forest = bw.RobustForestClassifier(epsilon, **settings, random_state=seed).fit(X[train], y[train])
            scores.append(proved(forest, X[held], y[held], epsilon))
        print(f"  validation {np.mean(scores):.2f}  {settings}", flush=True)
        return np.mean(scores)

    return max(ParameterGrid(grid), key=validated)


def run_case(path, epsilon, splitter, grid, choose_only):
    data = np.load(path)
    train, test = (data["X_train"] / data["scale"], data["y_train"]), (data["X"] / data["scale"], data["y"])
    chosen = choose(*train, epsilon, splitter, grid)
    print(f"{path.stem} at {epsilon}: chose {chosen}")
    models = {
        "chosen": bw.RobustForestClassifier(epsilon, **chosen),
        "default": bw.RobustForestClassifier(epsilon),
        "tree": bw.RobustTreeClassifier(epsilon, max_depth=5),
        "plain forest": RandomForestClassifier(),
    }
    for name, model in {} if choose_only else models.items():
        runs = []
        for seed in range(5):
            model, seconds = fitted(model.set_params(random_state=seed), *train)
            runs.append((proved(model, *test, epsilon), 100 * model.score(*test), seconds))
        (robust, accurate, seconds), low, high = np.mean(runs, axis=0), min(runs)[0], max(runs)[0]
        print(
            f"  {name}: proved {robust:.2f} ({low:.1f}-{high:.1f}), right {accurate:.1f}, {seconds:.2f} s",
            flush=True,
        )


def growth():
    for n_rows in (10_000, 100_000):
        X, y = synthetic_rows(n_rows)
        forest, seconds = fitted(bw.RobustForestClassifier(0.03, random_state=0), X, y)
        tracemalloc.start()
        forest.set_params(n_estimators=5).fit(X, y)
        megabytes = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        print(f"{n_rows:,} x 20: {seconds:.1f} s; {megabytes:.0f} MB to work in", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=[*CASES, "growth"])
    parser.add_argument("--choose-only", action="store_true", help="leave the test rows unseen")
    arguments = parser.parse_args()
    bw.RobustForestClassifier(n_estimators=1, refit_steps=1).fit(*synthetic_rows(50))  # compiles
    for name in arguments.names:
        if name == "growth":
            growth()
        else:
            run_case(arguments.folder / "data" / f"{name}.npz", *CASES[name], arguments.choose_only)
