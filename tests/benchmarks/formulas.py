"""Questions through three ratios. docs/performance.md holds the results.

python tests/benchmarks/formulas.py CREDIT.csv
"""

import os

os.environ["OMP_NUM_THREADS"] = "1"

import sys

import pandas as pd
from properties import timed
from xgboost import XGBClassifier

import boxwood as bw

RATIOS = {"LTV": "Amount / Price", "PTI": "Amount / Time / Income", "DTI": "Debt / Income"}
MOVING = ["Income", "Amount", "Debt", "Price", "Expenses"]


def main(path):
    loans = pd.read_csv(path).sample(frac=1, random_state=0, ignore_index=True)
    raw, is_bad = loans.select_dtypes("number").astype(float), loans.Status == "bad"
    table, rows = raw.assign(**{name: raw.eval(text) for name, text in RATIOS.items()}), raw[-1000:]

    def fitted(trees, depth, **options):
        booster = XGBClassifier(n_estimators=trees, max_depth=depth, learning_rate=0.1, n_jobs=1, **options)
        model = bw.load_model(booster.fit(table[:-1000], is_bad[:-1000]), derived=RATIOS)
        bw.verify(model, rows[:50], epsilon={"Income": "10%"})  # this loads the kernels
        return model

    small, large = fitted(150, 4), fitted(500, 6)
    for model in (small, large):
        for count in (1, 3, 5):
            result, seconds = timed(bw.verify, model, rows, epsilon=dict.fromkeys(MOVING[:count], "10%"))
            counts = result.summary()
            print(
                f"{model.size()}, {count} moving: {counts.verified} verified,",
                f"{counts.unproven} unproven, {seconds:.2f} s",
            )
    for count in (1, 3):
        moves = {
            "scale": dict.fromkeys(MOVING[:count], "100%"),
            "clip": dict.fromkeys(MOVING[:count], (0, None)),
        }
        result, seconds = timed(bw.minimal_adversarial, small, rows[:100], norm=1, **moves)
        print(f"100 L1 distances, {count} moving: {result.summary().bounded} only bounded, {seconds:.2f} s")
    constrained = fitted(500, 6, monotone_constraints={"Income": -1, "PTI": 1, "DTI": 1})
    found, seconds = timed(bw.verify_monotonicity, constrained, {"Income": "down"}, domain=raw)
    print(f"Monotone in Income: {found.verdict}, {seconds:.2f} s")


if __name__ == "__main__":
    main(sys.argv[1])
