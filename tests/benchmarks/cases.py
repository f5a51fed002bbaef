"""Benchmark cases: from a folder, or fitted here."""

import importlib.util
import sys
from dataclasses import dataclass

import numpy as np
from sklearn.datasets import load_breast_cancer, load_digits, make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.preprocessing import minmax_scale
from xgboost import XGBClassifier


@dataclass
class Case:
    """Features are in [0, 1]. `verdicts` and `radii` are known answers for the first rows, if any."""

    name: str
    model: object
    X: np.ndarray
    y: np.ndarray
    epsilon: float
    verdicts: tuple = ()
    radii: tuple = ()


def load_cases(folder, names=None):
    """A folder holds a `cases.py` with `names()` and `load(name)`, which returns something like a `Case`."""
    if folder is None:
        yield from _fitted_here(names)
        return
    sys.dont_write_bytecode = True
    spec = importlib.util.spec_from_file_location("folder_of_cases", folder / "cases.py")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    yield from map(module.load, names or module.names())


def synthetic_rows(count):
    X, y = make_classification(count, 20, n_informative=10, random_state=0)
    return minmax_scale(X).clip(0, 1), y


def _fitted_here(names):
    for name, (X, y), epsilon in [
        ("cancer", load_breast_cancer(return_X_y=True), 0.08),
        ("digits", load_digits(return_X_y=True), 0.05),
        ("synthetic", synthetic_rows(6000), 0.03),
    ]:
        order = np.random.default_rng(0).permutation(len(X))
        X, y = minmax_scale(X[order], axis=0).clip(0, 1), y[order]
        forest = RandomForestClassifier(100, max_depth=10, random_state=0)
        for kind, model in (("rf", forest), ("xgb", XGBClassifier(n_estimators=100, max_depth=5))):
            if not names or f"{name}-{kind}" in names:
                yield Case(f"{name}-{kind}", model.fit(X[200:], y[200:]), X[:200], y[:200], epsilon)
