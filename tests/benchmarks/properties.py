"""Properties of all inputs. docs/performance.md holds the results.

python tests/benchmarks/properties.py MODELS ADULT.csv
"""

import os

os.environ["OMP_NUM_THREADS"] = "1"

import gzip
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit
from xgboost import XGBClassifier

import boxwood as bw

PROTECTED = ("sex", "race", "PersonalStatusSex", "ForeignWorker")
SHARES = (0.5, 0.8, 0.9, 0.95, 0.99, 1.01)


def timed(call, *arguments, **options):
    started = time.perf_counter()
    return call(*arguments, **options), time.perf_counter() - started


def effects_and_confidences(name, model, domain, columns):
    """A flip at a confidence needs an effect of twice its logit, which gives the highest there can be."""
    for column in columns:
        effect, seconds = timed(bw.largest_effect, model, [column], domain=domain, timeout=30)
        print(
            f"{name}, {column}: {effect.verdict} {effect.lower:.5f} to {effect.upper:.5f} in {seconds:.2f} s"
        )
        for share in SHARES if column in ("sex", "race") else ():
            confidence = float(expit(share * effect.upper / 2))
            found, seconds = timed(
                bw.verify_invariance, model, [column], domain=domain, confidence=confidence, timeout=10
            )
            print(f"  at {confidence:.4f}: {found.verdict} in {seconds:.2f} s")


def published(folder):
    for path in sorted(folder.glob("*.json.gz")):
        estimator, numbers = XGBClassifier(), (-np.inf, np.inf)
        estimator.load_model(bytearray(gzip.decompress(path.read_bytes())))
        model = bw.load_model(estimator)
        names = [column.name for column in model.columns]
        bw.largest_effect(model, names[:1], timeout=0.1)  # these two load the kernels
        bw.verify_invariance(model, names[:1])
        flips = [timed(bw.verify_invariance, model, [name], domain=numbers, confidence=0.7) for name in names]
        times, found = [seconds for _, seconds in flips], sum(flip.verdict == "violated" for flip, _ in flips)
        print(f"{path.name}: {found} of {len(names)} flip, in {np.median(times):.2f} to {max(times):.2f} s")
        effects_and_confidences(path.name, model, numbers, [name for name in names if name in PROTECTED])


def adult(path):
    table = pd.read_csv(path)
    X, y = table.iloc[:, :-1], pd.factorize(table.iloc[:, -1], sort=True)[0]
    words = [name for name in X if X[name].dtype.kind not in "if"]
    X = X.assign(**{name: X[name].astype("category").cat.codes for name in words})
    rising, size = ["age", "hours_per_week", "capital_gain"], {"n_estimators": 800, "max_depth": 8}
    model = bw.load_model(XGBClassifier(**size, monotone_constraints=dict.fromkeys(rising, 1)).fit(X, y))
    print(bw.verify_monotonicity(model, dict.fromkeys(rising, "up"), domain=X))
    effects_and_confidences(
        "800 trees", bw.load_model(XGBClassifier(**size).fit(X, y)), X, ["sex", "race", "age"]
    )


if __name__ == "__main__":
    published(Path(sys.argv[1]))
    adult(sys.argv[2])
