"""Every public call and command on a small and a large input, and how well calls keep their limits.

python tests/benchmarks/sweep.py [calls] [rules_and_recourse] [commands] [time_limits] [memory_limit]
"""

import os

os.environ["OMP_NUM_THREADS"] = "1"

import resource
import shlex
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from large import timed as on_the_clock
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier, VotingClassifier
from sklearn.neural_network import MLPClassifier
from xgboost import XGBClassifier

import boxwood as bw

SIZES = {"small": (100, 8, 20, 3), "large": (5000, 30, 200, 6)}
"""Rows, columns, trees and depth."""


def timed(function, *arguments, **options):
    """Its result and its CPU seconds, with those of any process that it waits for."""

    def spent():
        return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    started = spent()
    result = function(*arguments, **options)
    return result, spent() - started


def fitted(rows, width, trees, depth):
    """Three classes, and an older model of fewer rows."""
    X, y = make_classification(4000 + rows, width, n_informative=width // 2, n_classes=3, random_state=1)
    X = pd.DataFrame(X, columns=[f"x{index}" for index in range(width)])
    new, old = (
        XGBClassifier(n_estimators=trees // 3, max_depth=depth).fit(X[:n], y[:n]) for n in (4000, 3000)
    )
    return new, old, X[4000:], y[4000:]


def calls():
    _print_times(_calls)


def rules_and_recourse():
    _print_times(_rules_and_recourse)


def _print_times(calls_for):
    lines = {}
    for size, shape in SIZES.items():
        for name, (rows, call) in calls_for(*fitted(*shape)).items():
            if size == "small":
                call()  # loads its kernels
            lines.setdefault(name, {}).update({f"{size}: rows": rows, f"{size}: s": timed(call)[1]})
    print(pd.DataFrame.from_dict(lines, orient="index").to_string(float_format="{:.3f}".format))


def _calls(estimator, old, X, y):
    """Each with its number of rows: the dearer ones get a tenth or a fiftieth of the large table."""
    model, some, few = bw.load_model(estimator), X[:500], X[:100]
    box, wide, limit = bw.boxes_around(X, epsilon=0.05), {"epsilon": 0.05}, {"timeout": 1}
    with warnings.catch_warnings(action="ignore"):
        network = MLPClassifier((32, 32), max_iter=50, random_state=0).fit(X, y)
    members = [("a", RandomForestClassifier(20, max_depth=5, random_state=0)), ("b", old)]
    committee = VotingClassifier(members, voting="soft").fit(X, y)
    result, folder = bw.verify(model, X, y, **wide), Path(tempfile.mkdtemp())
    checks = [
        {"kind": "robustness", **wide},
        {"kind": "monotonicity", "directions": {"x0": "up"}, "target": 0},
        {"kind": "invariance", "columns": ["x0"]},
        {"kind": "agreement", "old": old},
    ]
    single_rows = [few[row : row + 1] for row in range(len(few))]
    files = {"out": folder / "audit.html", "overwrite": True}
    return {
        "load_model": (0, lambda: bw.load_model(estimator)),
        "verify": (len(X), lambda: bw.verify(model, X, y, **wide)),
        "  a row at a time": (len(few), lambda: [bw.verify(model, row, **wide) for row in single_rows]),
        "  its frames": (len(X), lambda: (result.to_frame(), result.changes(), repr(result))),
        "  in L2": (len(some), lambda: bw.verify(model, some, epsilon=0.2, norm=2, **limit)),
        "  soft voting": (len(some), lambda: bw.verify(committee, some, **wide, **limit)),
        "  a network": (len(some), lambda: bw.verify(network, some, epsilon=0.02, **limit)),
        "  with a certificate": (
            len(X),
            lambda: bw.verify(model, X, y, **wide, certificate=folder / "p.zip"),
        ),
        "check_certificate": (len(X), lambda: bw.check_certificate(folder / "p.zip", model)),
        "boxes_around": (len(X), lambda: bw.boxes_around(X, **wide)),
        "verify_boxes": (len(X), lambda: bw.verify_boxes(model, *box, y)),
        "minimal_adversarial": (len(some), lambda: bw.minimal_adversarial(model, some, **limit)),
        "  in L0": (len(few), lambda: bw.minimal_adversarial(model, few, norm=0, **limit)),
        "  in L1": (len(few), lambda: bw.minimal_adversarial(model, few, norm=1, **limit)),
        "  with a target": (len(few), lambda: bw.minimal_adversarial(model, few, target=0, **limit)),
        "score_ranges": (len(some), lambda: bw.score_ranges(model, some, **wide, **limit)),
        "sufficient_reasons": (len(few), lambda: bw.sufficient_reasons(model, few, domain=X, **limit)),
        "verify_monotonicity": (0, lambda: bw.verify_monotonicity(model, {"x0": "up"}, target=0, domain=X)),
        "verify_invariance": (0, lambda: bw.verify_invariance(model, ["x0"], domain=X)),
        "largest_effect": (0, lambda: bw.largest_effect(model, ["x0"], target=0, domain=X, timeout=5)),
        "verify_agreement": (0, lambda: bw.verify_agreement(old, model, domain=X)),
        "  by row": (len(some), lambda: bw.verify_agreement(old, model, some, **wide, **limit)),
        "compare_backends": (20, lambda: bw.compare_backends(model, X[:20], **wide, **limit)),
        "write_report": (
            len(X),
            lambda: bw.write_report(model, X, y, out=folder / "r.html", overwrite=True, **wide),
        ),
        "audit": (len(X), lambda: bw.audit(model=model, data=X, label=y, check=checks, **files)),
        "TrustScore": (len(X), lambda: bw.TrustScore().fit(X, y).score(X, y)),
        "TrepanClassifier": (len(some), lambda: bw.TrepanClassifier(estimator, max_nodes=5).fit(some)),
    }


RULE = {"when": "x0 > 2 and x1 < x2", "then": "label != 0"}
DERIVED = {"product": "x0 * x1", "gap": "x2 - x3"}


def _rules_and_recourse(estimator, old, X, y):
    """The questions that take formulas, probabilities or a demand on their examples."""
    model, some, few, limit = bw.load_model(estimator), X[:500], X[:20], {"timeout": 1}
    features = X.assign(**{name: X.eval(text) for name, text in DERIVED.items()})
    with_formulas = bw.load_model(clone(estimator).fit(features, y), derived=DERIVED)
    ordered, wide = some[some.x0 <= some.x1], {"epsilon": 0.05, **limit}
    broken = bw.verify_rule(model, **RULE, domain=X, timeout=5)
    verdicts, nearest = bw.verify(model, few, epsilon=0.3), bw.minimal_adversarial(model, few[:1], norm=1)
    return {
        "verify_rule": (0, lambda: bw.verify_rule(model, **RULE, domain=X, timeout=5)),
        "  on a probability": (
            0,
            lambda: bw.verify_rule(model, "x0 > 2", "probability < 0.99", target=0, domain=X, timeout=5),
        ),
        "  where": (0, broken.where),
        "  sample": (0, broken.sample),
        "largest_difference": (0, lambda: bw.largest_difference(old, model, target=0, domain=X, timeout=5)),
        "verify, derived": (len(some), lambda: bw.verify(with_formulas, some, **wide)),
        "  constraints": (len(ordered), lambda: bw.verify(model, ordered, constraints=["x0 <= x1"], **wide)),
        "  within": (len(some), lambda: bw.verify(model, some, within=0.2, target=0, **wide)),
        "  sample of each row": (len(few), verdicts.sample),
        "minimal_adversarial, robust_to": (
            len(few),
            lambda: bw.minimal_adversarial(model, few, norm=1, robust_to={"x0": 0.05, "x1": 0.05}, **limit),
        ),
        "  until": (
            len(few),
            lambda: bw.minimal_adversarial(model, few, until="probability >= 0.6", target=0, **limit),
        ),
        "  derived": (len(few), lambda: bw.minimal_adversarial(with_formulas, few, norm=1, **limit)),
        "  alternatives": (1, lambda: nearest.alternatives(0)),
        "sufficient_reasons, widen": (
            len(few),
            lambda: bw.sufficient_reasons(model, few, domain=X, widen=True, **limit),
        ),
    }


COMMANDS = {
    "verify": "verify new.json all.csv --label y --epsilon 0.05 --out v.csv",
    "  --certificate": "verify new.json all.csv --label y --epsilon 0.05 --certificate p.zip",
    "check": "check p.zip --model new.json",
    "attack": "attack new.json some.csv --label y --out a.csv",
    "ranges": "ranges new.json some.csv --label y --epsilon 0.05 --out r.csv",
    "explain": "explain new.json few.csv --domain all.csv --timeout 1 --out e.csv",
    "monotonicity": "monotonicity new.json all.csv --up x0 --target 0",
    "invariance": "invariance new.json all.csv --column x0",
    "effect": "effect new.json all.csv --column x0 --target 0 --timeout 5",
    "agreement": "agreement old.json new.json all.csv",
    "rule": "rule new.json all.csv --when 'x0 > 2 and x1 < x2' --then 'label != 0' --timeout 5",
    "  --where --sample": "rule new.json all.csv --then 'label != 0' --where --sample 100000 --timeout 5",
    "difference": "difference old.json new.json all.csv --target 0 --timeout 5",
    "compare": "compare new.json few.csv --epsilon 0.05 --timeout 1",
    "export": "export new.json few.csv --epsilon 0.05 --row 0 --out queries",
    "report": "report new.json all.csv --label y --epsilon 0.05 --out report.html",
    "audit": "audit audit.toml --out audit.html",
    "  JSON only": "audit audit.toml --out gate.json",
    "surrogate": "surrogate new.json some.csv --max-nodes 5",
}
AUDIT = """
model = "new.json"
data = "all.csv"
label = "y"
check = [
    { kind = "robustness", epsilon = 0.05 },
    { kind = "monotonicity", directions = { x0 = "up" }, target = 0 },
    { kind = "invariance", columns = ["x0"] },
    { kind = "agreement", old = "old.json" },
]
"""


def commands():
    """The whole process, with its files."""
    lines = {}
    for size, shape in SIZES.items():
        new, old, X, y = fitted(*shape)
        with tempfile.TemporaryDirectory() as folder:
            for name, estimator in {"new": new, "old": old}.items():
                estimator.save_model(Path(folder, f"{name}.json"))
            for name, count in {"all": None, "some": 500, "few": 100}.items():
                X.assign(y=y)[:count].to_csv(Path(folder, f"{name}.csv"), index=False)
            Path(folder, "audit.toml").write_text(AUDIT)
            for name, words in COMMANDS.items():
                command = [sys.executable, "-m", "boxwood", *shlex.split(words)]
                done, seconds = timed(subprocess.run, command, cwd=folder, capture_output=True, text=True)
                assert "error" not in done.stderr.lower(), done.stderr
                lines.setdefault(name, {})[f"{size}: s"] = seconds
    print(pd.DataFrame.from_dict(lines, orient="index").to_string(float_format="{:.2f}".format))


def time_limits():
    """The surest row of a deep forest. Times include what a call prepares before its limit starts."""
    X, y = make_classification(20_000, 40, n_informative=30, n_classes=20, random_state=0)
    model, old = (bw.load_model(RandomForestClassifier(n, random_state=n).fit(X, y)) for n in (50, 10))
    row = X[[model.sums(X).max(axis=1).argmax()]]
    reach = {norm: bw.minimal_adversarial(model, row, norm=norm, timeout=2).upper[0] for norm in (1, "inf")}
    for name, call in {
        "verify in L1": lambda **limit: bw.verify(model, row, epsilon=0.9 * reach[1], norm=1, **limit),
        "verify by highs": lambda **limit: bw.verify(
            model, row, epsilon=0.95 * reach["inf"], backend="highs", **limit
        ),
        "verify by cbc": lambda **limit: bw.verify(
            model, row, epsilon=0.95 * reach["inf"], backend="cbc", **limit
        ),
        "verify by z3": lambda **limit: bw.verify(
            model, row, epsilon=0.95 * reach["inf"], backend="z3", **limit
        ),
        "minimal_adversarial": lambda **limit: bw.minimal_adversarial(model, row, **limit),
        "  in L0": lambda **limit: bw.minimal_adversarial(model, row, norm=0, **limit),
        "  in L2, with a target": lambda **limit: bw.minimal_adversarial(
            model, row, norm=2, target=3, **limit
        ),
        "score_ranges": lambda **limit: bw.score_ranges(model, row, epsilon=3, **limit),
        "sufficient_reasons": lambda **limit: bw.sufficient_reasons(model, row, **limit),
        "largest_effect": lambda **limit: bw.largest_effect(model, [0], target=0, **limit),
        "verify_invariance": lambda **limit: bw.verify_invariance(model, [0], confidence=0.6, **limit),
        "verify_agreement": lambda **limit: bw.verify_agreement(old, model, row, epsilon=0.01, **limit),
    }.items():
        call(timeout=0.1)
        times = [f"{limit} s takes {on_the_clock(call, timeout=limit)[1]:.2f}" for limit in (0.1, 1)]
        print(f"{name:<24} {'; '.join(times)}")


def memory_limit():
    """Last, since the cap stays on the process."""
    random = np.random.default_rng(0)
    X, y = random.random((100_000, 20), dtype=np.float32), random.integers(2, size=100_000)
    forest = (
        RandomForestClassifier(150, max_features=1, random_state=0, n_jobs=2).fit(X, y).set_params(n_jobs=1)
    )
    resource.setrlimit(resource.RLIMIT_AS, (6 << 30, 6 << 30))
    started = time.perf_counter()
    found = bw.minimal_adversarial(forest, X[:2], norm=0, timeout=20)
    nodes, peak = (
        sum(tree.tree_.node_count for tree in forest),
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss,
    )
    print(f"L0 on {nodes:,} nodes under 6 GB: {time.perf_counter() - started:.0f} s, {peak / 1e6:.1f} GB")
    print(found.to_frame().to_string())


if __name__ == "__main__":
    for part in (calls, rules_and_recourse, commands, time_limits, memory_limit):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
