"""Fails if a call needs a kernel, or a type of argument, that `boxwood compile` did not ask for.

It watches what is asked of the cache, not what is found there, so the cache need not be empty.
It needs a process of its own, since a process asks only once.
"""

import pickle
import re
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
from nets import perceptron
from sklearn.base import clone
from sklearn.ensemble import AdaBoostClassifier, GradientBoostingRegressor, RandomForestClassifier
from zoo import numeric_data

import boxwood as bw
from boxwood import compiled
from boxwood.cli import app


def read_only(value):
    """As joblib hands large arrays to a worker."""
    buffers = []
    pickled = pickle.dumps(value, protocol=5, buffer_callback=buffers.append)
    return pickle.loads(pickled, buffers=[bytes(buffer.raw()) for buffer in buffers])


def make_calls(rows, labels, stored):
    few, domain = rows[:4], (-3, 3)
    for estimator in (RandomForestClassifier(5, max_depth=4), AdaBoostClassifier(n_estimators=5)):
        model = stored(bw.load_model(estimator.set_params(random_state=0).fit(rows, labels)))
        with tempfile.TemporaryDirectory() as folder:
            bw.verify(model, few, epsilon=0.1, certificate=Path(folder, "proof.zip"))
        bw.verify(model, few, epsilon=1, norm=2)
        bw.verify(model, few, epsilon=1, backend="highs", cross_check=True)
        for norm in ("inf", 0, 1):
            bw.minimal_adversarial(model, few, norm=norm)
            bw.minimal_adversarial(model, few, norm=norm, target=2)
        bw.score_ranges(model, few, epsilon=1)
        bw.sufficient_reasons(model, few, domain=domain, smallest=True)
        bw.verify_invariance(model, [0], domain=domain)
        bw.verify_agreement(model, clone(estimator).fit(rows[::2], labels[::2]), domain=domain)
    raw = pd.DataFrame(rows[:, :2], columns=["a", "b"], dtype=float)
    forest = RandomForestClassifier(3, max_depth=4).fit(raw.assign(product=raw.a * raw.b), labels)
    linked = stored(bw.load_model(forest, derived={"product": "a * b"}))
    bw.verify(linked, raw[:4], epsilon=1, constraints=["a + b < 100"])
    bw.minimal_adversarial(linked, raw[:4], norm=1)
    regressor = stored(bw.load_model(GradientBoostingRegressor(n_estimators=5).fit(rows, labels)))
    bw.verify(regressor, few, epsilon=1, within=0.1)
    bw.verify_monotonicity(regressor, {0: "up"}, domain=domain)
    bw.largest_effect(regressor, [0], domain=domain)
    stored(bw.RobustForestClassifier(n_estimators=2, epsilon=0.1, refit_steps=1).fit(rows, labels)).predict(
        few
    )
    network = stored(bw.load_model(perceptron(dtype=rows.dtype, width=rows.shape[1])[0]))
    bw.verify(network, few, epsilon=0.5, backend="branch")
    bw.minimal_adversarial(network, few)


asked, load_or_compile = set(), compiled.load_or_compile


def watch(function, signature, **options):
    asked.add((function.__name__, function.__module__, signature))
    return load_or_compile(function, signature, **options)


compiled.load_or_compile = watch
app(["compile"], standalone_mode=False)
by_the_command = set(asked)

sources = "".join(path.read_text("utf-8") for path in Path(bw.__file__).parent.rglob("*.py"))
entry_points = Counter(re.findall(r"@entry_point\ndef (\w+)", sources))
missed = entry_points - Counter(name for name, _ in {entry[:2] for entry in by_the_command})
assert entry_points and not missed, missed

X, y = numeric_data(0, 3)
make_calls(X, y, lambda model: model)
make_calls(read_only(np.asfortranarray(X, np.float32)), y.astype(np.int8), read_only)
bw.check_backend("box", count=3)
assert asked == by_the_command, asked - by_the_command
