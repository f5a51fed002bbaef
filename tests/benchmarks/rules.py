"""Business rules, and where they fail. docs/performance.md holds the results.

python tests/benchmarks/rules.py CREDIT.csv
"""

import os

os.environ["OMP_NUM_THREADS"] = "1"

import sys

import pandas as pd
from properties import timed
from xgboost import XGBClassifier

import boxwood as bw

SETTLED = (
    "Seniority >= 15 and Home == 'owner' and Records == 'no_rec' and Job == 'fixed' "
    "and Income >= 150 and Amount <= 800"
)
RULES = [
    (None, "probability >= 0.0003"),
    ("Income >= 200 and Records == 'no_rec'", "label == 0"),
    ("Income < 50 and Records == 'yes_rec' and Seniority < 1 and Amount > 1500", "label == 1"),
    ("Amount > 0.9 * Price and Job == 'partime'", "probability > 0.001"),
    (SETTLED, "probability < 0.9"),
    (SETTLED, "probability < 0.99"),
    (SETTLED, "probability < 0.999"),
    (None, "probability < 0.9999999"),
]


def main(path):
    loans = pd.read_csv(path)
    table = loans.drop(columns="Status")
    table = table.astype(dict.fromkeys(table.select_dtypes(exclude="number"), "category"))
    booster = XGBClassifier(
        n_estimators=500, max_depth=6, learning_rate=0.1, enable_categorical=True, n_jobs=1
    )
    model = bw.load_model(booster.fit(table, loans.Status == "bad"))
    bw.verify_rule(model, "Amount > Price", "label == 0", domain=table).where(timeout=1)  # loads the kernels
    for when, then in RULES:
        result, seconds = timed(bw.verify_rule, model, when, then, domain=table, timeout=10)
        box, where_seconds = timed(result.where)
        print(f"If {when}, then {then}: {result.verdict}, {seconds:.2f} s; where, {where_seconds:.2f} s")
        print(f"  {box.sentence}")


if __name__ == "__main__":
    main(sys.argv[1])
